# What each weight matrix is for, by its GGUF name and in running order. The fields are those of tensors.Purpose.
token_embd: {part: ends}
# A table of which a token reads a few rows: for each block (Gemma), or for each of its n-grams (Qwen).
per_layer_token_embd: {part: ends}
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
attn_kv: {part: mixer, is_cached: true, is_replicated: true, counts_as: [attn_k, attn_v]}
attn_output_a: {part: mixer, counts_as: [attn_output]}
attn_output_b: {part: mixer, is_last: true, counts_as: [attn_output]}
# Sparse attention: the indexer that picks tokens, and the compressors that pool them
indexer.attn_q_b: &picking {part: mixer, is_replicated: true, counts_as: [attn_q]}
indexer.attn_qk: *picking
indexer.q_proj: *picking
indexer.k_proj: *picking
indexer.attn_k: *picking
indexer.proj: *picking
indexer_compressor_kv: *picking
indexer_compressor_gate: *picking
attn_compressor_kv: &pooling {part: mixer, is_replicated: true, counts_as: [attn_k, attn_v]}
attn_compressor_gate: *pooling
# Gated delta nets and KDA, which also use attn_qkv or attn_q, attn_k, attn_v and attn_output
attn_gate: &gating {part: mixer, counts_as: [attn_q]}
attn_qkv_gate: {part: mixer, halves: [attn_qkv, attn_gate], counts_as: [attn_q, attn_k, attn_v]}
ssm_beta: &stepping {part: mixer, counts_as: [attn_k]}
ssm_alpha: *stepping
ssm_ba: *stepping
ssm_beta_alpha: *stepping
ssm_f_a: {part: mixer, feeds: ssm_f_b, is_replicated: true, counts_as: [attn_k]}
ssm_f_b: *stepping
ssm_g_a: {part: mixer, feeds: ssm_g_b, is_replicated: true, counts_as: [attn_q]}
ssm_g_b: *gating
ssm_g: *gating
# Mamba, and LFM2's short convolution
ssm_in: &entering {part: mixer, counts_as: [attn_q, attn_k, attn_v]}
ssm_x: {part: mixer, feeds: ssm_dt, counts_as: [attn_k]}
ssm_dt: *stepping
ssm_out: &leaving {part: mixer, is_last: true, counts_as: [attn_output]}
shortconv.in_proj: *entering
shortconv.out_proj: *leaving

ffn_gate: {part: feed_forward, feeds: ffn_down, is_gate: true}
ffn_up: {part: feed_forward, feeds: ffn_down}
ffn_gate_up: {part: feed_forward, feeds: ffn_down, is_gate: true, halves: [ffn_gate, ffn_up], counts_as: [ffn_gate, ffn_up]}
ffn_down: {part: feed_forward, is_last: true}
# Routed experts
ffn_gate_exps: {part: feed_forward, feeds: ffn_down_exps, is_gate: true, counts_as: [ffn_gate]}
ffn_up_exps: {part: feed_forward, feeds: ffn_down_exps, counts_as: [ffn_up]}
ffn_gate_up_exps: {part: feed_forward, feeds: ffn_down_exps, is_gate: true, counts_as: [ffn_gate, ffn_up]}
ffn_down_exps: {part: feed_forward, is_last: true, counts_as: [ffn_down]}
# Shared experts
ffn_gate_shexp: {part: feed_forward, feeds: ffn_down_shexp, is_gate: true, counts_as: [ffn_gate]}
ffn_up_shexp: {part: feed_forward, feeds: ffn_down_shexp, counts_as: [ffn_up]}
ffn_gate_up_shexp: {part: feed_forward, feeds: ffn_down_shexp, is_gate: true, halves: [ffn_gate_shexp, ffn_up_shexp],
  counts_as: [ffn_gate, ffn_up]}
ffn_down_shexp: {part: feed_forward, is_last: true, counts_as: [ffn_down]}
# Into and out of the narrower space in which latent experts work
ffn_latent_down: &into {part: feed_forward, is_replicated: true, counts_as: [ffn_up]}
ffn_latent_up: &out_of {part: feed_forward, is_replicated: true, counts_as: [ffn_down]}
ffn_routed_down: *into
ffn_routed_up: *out_of
# What mixes a look-up table's rows, or several residual streams, into the hidden state
inp_gate: *into
proj: *out_of
ple_key: *into
ple_value: *out_of
hc_attn_down: *into
hc_attn_up: *out_of
hc_ffn_down: *into
hc_ffn_up: *out_of
