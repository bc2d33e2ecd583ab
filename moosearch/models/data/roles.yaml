# What each weight matrix is for, by its GGUF name. The fields are those of tensors.Purpose.
token_embd: {part: ends}
output: {part: ends}

attn_q: {part: mixer}
attn_k: {part: mixer, is_cached: true}
attn_v: {part: mixer, is_cached: true}
attn_qkv: {part: mixer, holds_keys_too: true, counts_as: [attn_q, attn_k, attn_v]}
attn_output: {part: mixer, is_last: true}
# Latent attention
attn_q_a: {part: mixer, feeds: attn_q_b, is_replicated: true, counts_as: [attn_q]}
attn_q_b: {part: mixer, counts_as: [attn_q]}
attn_kv_a_mqa: {part: mixer, feeds: attn_kv_b, is_cached: true, is_replicated: true, counts_as: [attn_k, attn_v]}
attn_kv_b: {part: mixer, halves: [attn_k_b, attn_v_b], counts_as: [attn_k, attn_v]}
attn_k_b: {part: mixer, counts_as: [attn_k, attn_v]}
attn_v_b: {part: mixer, counts_as: [attn_k, attn_v]}

ffn_gate: {part: feed_forward, feeds: ffn_down, is_gate: true}
ffn_up: {part: feed_forward, feeds: ffn_down}
ffn_down: {part: feed_forward, is_last: true}
# Routed experts
ffn_gate_exps: {part: feed_forward, feeds: ffn_down_exps, is_gate: true, counts_as: [ffn_gate]}
ffn_up_exps: {part: feed_forward, feeds: ffn_down_exps, counts_as: [ffn_up]}
ffn_down_exps: {part: feed_forward, is_last: true, counts_as: [ffn_down]}
# Shared experts
ffn_gate_shexp: {part: feed_forward, feeds: ffn_down_shexp, is_gate: true, counts_as: [ffn_gate]}
ffn_up_shexp: {part: feed_forward, feeds: ffn_down_shexp, counts_as: [ffn_up]}
ffn_down_shexp: {part: feed_forward, is_last: true, counts_as: [ffn_down]}
