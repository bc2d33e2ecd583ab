# The modelled architectures, by the model_type of a Hugging Face config. Module names and the defaults of
# omitted keys are those of transformers 5; roles are GGUF's tensor names.
#   norms, final_norms  vectors of the hidden size, in each block and after the last
#   qk_norm             a norm on queries and keys, over one "head" or over "all" of them
#   biases              the roles that always have one
#   bias_keys           config keys that switch the biases of some roles on
llama: &llama
  embedding: model.embed_tokens
  head: lm_head
  block: model.layers
  norms: 2
  final_norms: 1
  attention: {attn_q: self_attn.q_proj, attn_k: self_attn.k_proj, attn_v: self_attn.v_proj, attn_output: self_attn.o_proj}
  mlp: {ffn_gate: mlp.gate_proj, ffn_up: mlp.up_proj, ffn_down: mlp.down_proj}
  bias_keys:
    attention_bias: [attn_q, attn_k, attn_v, attn_output]
    mlp_bias: [ffn_gate, ffn_up, ffn_down]
granite: *llama
mistral:
  <<: *llama
  bias_keys: {}
  defaults: {num_key_value_heads: 8, sliding_window: 4096}
mixtral:
  <<: *llama
  bias_keys: {}
  experts:
    ffn_gate_exps: block_sparse_moe.experts.*.w1
    ffn_up_exps: block_sparse_moe.experts.*.w3
    ffn_down_exps: block_sparse_moe.experts.*.w2
  defaults: {num_key_value_heads: 8}
qwen2:
  <<: *llama
  bias_keys: {}
  biases: [attn_q, attn_k, attn_v]
  defaults: {num_key_value_heads: 32, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28}
qwen3: &qwen3
  <<: *llama
  qk_norm: head
  bias_keys: &attention_bias {attention_bias: [attn_q, attn_k, attn_v, attn_output]}
  defaults: {num_key_value_heads: 32, head_dim: 128, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28}
qwen3_moe:
  <<: *qwen3
  expert_width_key: moe_intermediate_size
  experts: &experts
    ffn_gate_exps: mlp.experts.*.gate_proj
    ffn_up_exps: mlp.experts.*.up_proj
    ffn_down_exps: mlp.experts.*.down_proj
  defaults: {num_key_value_heads: 4, use_sliding_window: false, sliding_window: 4096}
gemma: &gemma
  <<: *llama
  bias_keys: *attention_bias
  defaults: {num_key_value_heads: 16, head_dim: 256, tie_word_embeddings: true}
gemma2:
  <<: *gemma
  norms: 4
  defaults: {num_key_value_heads: 4, head_dim: 256, tie_word_embeddings: true, sliding_window: 4096, sliding_window_pattern: 2}
gemma3_text:
  <<: *gemma
  norms: 4
  qk_norm: head
  defaults:
    num_attention_heads: 8
    num_key_value_heads: 4
    head_dim: 256
    vocab_size: 262208
    max_position_embeddings: 131072
    tie_word_embeddings: true
    sliding_window: 4096
    sliding_window_pattern: 6
olmo2:
  <<: *llama
  qk_norm: all
  bias_keys: *attention_bias
stablelm:
  <<: *llama
  norms: 4
  final_norms: 2
  bias_keys: {use_qkv_bias: [attn_q, attn_k, attn_v]}
  defaults: {num_key_value_heads: 32}
phi3:
  <<: *llama
  bias_keys: {}
  attention: {attn_qkv: self_attn.qkv_proj, attn_output: self_attn.o_proj}
  mlp: {ffn_up: mlp.gate_up_proj, ffn_down: mlp.down_proj}
  up_holds_gate: true
gpt_oss:
  <<: *llama
  attention_sinks: true
  bias_keys: *attention_bias
  biases: [ffn_gate_inp, ffn_gate_exps, ffn_up_exps, ffn_down_exps]
  experts:
    ffn_gate_exps: mlp.experts.gate_up_proj
    ffn_up_exps: mlp.experts.gate_up_proj
    ffn_down_exps: mlp.experts.down_proj
  defaults: {num_key_value_heads: 8, head_dim: 64, attention_bias: true, sliding_window: 128, sliding_window_pattern: 2}
deepseek_v2: &deepseek
  <<: *llama
  attention:
    attn_q: self_attn.q_proj
    attn_q_a: self_attn.q_a_proj
    attn_q_b: self_attn.q_b_proj
    attn_kv_a_mqa: self_attn.kv_a_proj_with_mqa
    attn_kv_b: self_attn.kv_b_proj
    attn_output: self_attn.o_proj
  experts:
    <<: *experts
    ffn_gate_shexp: mlp.shared_experts.gate_proj
    ffn_up_shexp: mlp.shared_experts.up_proj
    ffn_down_shexp: mlp.shared_experts.down_proj
  expert_width_key: moe_intermediate_size
  bias_keys: {attention_bias: [attn_q_a, attn_kv_a_mqa, attn_output]}
  defaults: {q_lora_rank: 1536, n_shared_experts: 2}
deepseek_v3:
  <<: *deepseek
  router_correction: true
  defaults: {q_lora_rank: 1536, n_shared_experts: 1, first_k_dense_replace: 3}
falcon:
  embedding: transformer.word_embeddings
  head: lm_head
  block: transformer.h
  norms: 4
  final_norms: 2
  attention: {attn_qkv: self_attention.query_key_value, attn_output: self_attention.dense}
  mlp: {ffn_up: mlp.dense_h_to_4h, ffn_down: mlp.dense_4h_to_h}
  mlp_ratio: 4
  bias_keys: {bias: [attn_qkv, attn_output, ffn_up, ffn_down]}
  defaults: {tie_word_embeddings: true, max_position_embeddings: 2048, multi_query: true, parallel_attn: true}
gpt_neox:
  embedding: gpt_neox.embed_in
  head: embed_out
  block: gpt_neox.layers
  norms: 4
  final_norms: 2
  attention: {attn_qkv: attention.query_key_value, attn_output: attention.dense}
  mlp: {ffn_up: mlp.dense_h_to_4h, ffn_down: mlp.dense_4h_to_h}
  biases: [ffn_up, ffn_down]
  bias_keys: {attention_bias: [attn_qkv, attn_output]}
  defaults: {attention_bias: true}
opt:
  embedding: model.decoder.embed_tokens
  head: lm_head
  block: model.decoder.layers
  norms: 4
  final_norms: 2
  extra_positions: 2
  attention: {attn_q: self_attn.q_proj, attn_k: self_attn.k_proj, attn_v: self_attn.v_proj, attn_output: self_attn.out_proj}
  mlp: {ffn_up: fc1, ffn_down: fc2}
  bias_keys: {enable_bias: [attn_q, attn_k, attn_v, attn_output, ffn_up, ffn_down]}
  defaults: {tie_word_embeddings: true, enable_bias: true}
gpt2:
  embedding: transformer.wte
  head: lm_head
  block: transformer.h
  norms: 4
  final_norms: 2
  extra_positions: 0
  attention: {attn_qkv: attn.c_attn, attn_output: attn.c_proj}
  mlp: {ffn_up: mlp.c_fc, ffn_down: mlp.c_proj}
  mlp_ratio: 4
  biases: [attn_qkv, attn_output, ffn_up, ffn_down]
  defaults: {tie_word_embeddings: true}
