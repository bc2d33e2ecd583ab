# The modelled architectures, by the model_type of a Hugging Face config. Module names and the defaults of
# omitted keys are those of transformers 5; roles are GGUF's tensor names.
#   norms, final_norms  vectors of the hidden size, in each block and after the last
#   qk_norm             a norm on queries and keys, over one "head" or over "all" of them
#   biases              the roles that always have one
#   nested_defaults     sizes that only a text_config may leave out
#   recurrent, others   the modules of a recurrent mixer, and of what joins tables or streams to the hidden state
#   bias_keys           config keys that switch the biases of some roles on
granite: &llama
  embedding: model.embed_tokens
  head: lm_head
  block: model.layers
  norms: 2
  final_norms: 1
  attention: &attention {attn_q: self_attn.q_proj, attn_k: self_attn.k_proj, attn_v: self_attn.v_proj, attn_output: self_attn.o_proj}
  mlp: {ffn_gate: mlp.gate_proj, ffn_up: mlp.up_proj, ffn_down: mlp.down_proj}
  bias_keys:
    attention_bias: [attn_q, attn_k, attn_v, attn_output]
    mlp_bias: [ffn_gate, ffn_up, ffn_down]
llama:
  <<: *llama
  nested_defaults: &sizes {hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, num_attention_heads: 32,
    vocab_size: 32000, max_position_embeddings: 2048}
smollm3:
  <<: *llama
  defaults: {num_key_value_heads: 4, tie_word_embeddings: true, use_sliding_window: false}
ministral3: {<<: *llama, bias_keys: {}, defaults: {num_key_value_heads: 8, head_dim: 128}}
mistral:
  <<: *llama
  bias_keys: {}
  defaults: {num_key_value_heads: 8, sliding_window: 4096}
  nested_defaults: {<<: *sizes, intermediate_size: 14336, max_position_embeddings: 131072}
mixtral: &mixtral
  expert_width_key: intermediate_size
  <<: *llama
  bias_keys: {}
  experts: &numbered_experts
    ffn_gate_exps: block_sparse_moe.experts.*.w1
    ffn_up_exps: block_sparse_moe.experts.*.w3
    ffn_down_exps: block_sparse_moe.experts.*.w2
  defaults: {num_key_value_heads: 8}
minimax_m2: {<<: *mixtral, qk_norm: all, router_correction: true, defaults: {num_key_value_heads: 8, head_dim: 128}}
qwen2: &qwen2
  <<: *llama
  bias_keys: {}
  biases: [attn_q, attn_k, attn_v]
  defaults: {num_key_value_heads: 32, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28}
  nested_defaults: {<<: *sizes, intermediate_size: 22016, vocab_size: 151936, max_position_embeddings: 32768}
qwen2_vl_text: *qwen2
qwen2_5_vl_text: *qwen2
qwen3: &qwen3
  <<: *llama
  qk_norm: head
  bias_keys: &attention_bias {attention_bias: [attn_q, attn_k, attn_v, attn_output]}
  defaults: {num_key_value_heads: 32, head_dim: 128, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28}
qwen3_vl_text: *qwen3
qwen3_moe: &qwen3_moe
  <<: *qwen3
  experts: &experts
    ffn_gate_exps: mlp.experts.*.gate_proj
    ffn_up_exps: mlp.experts.*.up_proj
    ffn_down_exps: mlp.experts.*.down_proj
  defaults: {num_key_value_heads: 4, use_sliding_window: false, sliding_window: 4096}
qwen3_vl_moe_text:
  <<: *qwen3_moe
  experts: &stacked_experts {ffn_gate_exps: mlp.experts.gate_up_proj, ffn_up_exps: mlp.experts.gate_up_proj, ffn_down_exps: mlp.experts.down_proj}
qwen2_moe:
  <<: *qwen2
  biases: []
  bias_keys: {qkv_bias: [attn_q, attn_k, attn_v]}
  gates_shared_experts: true
  experts: &qwen_experts
    <<: *experts
    ffn_gate_shexp: mlp.shared_expert.gate_proj
    ffn_up_shexp: mlp.shared_expert.up_proj
    ffn_down_shexp: mlp.shared_expert.down_proj
  defaults: {num_key_value_heads: 16, qkv_bias: true, use_sliding_window: false}
qwen3_5_text: &qwen3_5
  <<: *qwen3
  queries_hold_gate: true
  recurrent: {attn_qkv: linear_attn.in_proj_qkv, attn_gate: linear_attn.in_proj_z, ssm_beta: linear_attn.in_proj_b,
    ssm_alpha: linear_attn.in_proj_a, ssm_out: linear_attn.out_proj}
  defaults: {full_attention_interval: 4, head_dim: 256, linear_conv_kernel_dim: 4, linear_key_head_dim: 128,
    linear_value_head_dim: 128, linear_num_key_heads: 16, linear_num_value_heads: 32}
qwen3_5_moe_text: &qwen3_5_moe {<<: *qwen3_5, experts: *qwen_experts, gates_shared_experts: true}
qwen3_next:
  <<: *qwen3_5_moe
  recurrent: {attn_qkv_gate: linear_attn.in_proj_qkvz, ssm_ba: linear_attn.in_proj_ba, ssm_out: linear_attn.out_proj}
qwen4_exp_text:
  <<: *qwen3_5_moe
  norms: 0
  final_norms: 0
  attention: {<<: *attention, indexer.attn_qk: self_attn.indexer.index_qk_proj}
  others:
    hc_attn_down: attn_hyper_connection.input_mix_weight_down
    hc_attn_up: attn_hyper_connection.input_mix_weight_up
    hc_ffn_down: mlp_hyper_connection.input_mix_weight_down
    hc_ffn_up: mlp_hyper_connection.input_mix_weight_up
    ple_key: ple.key_proj
    ple_value: ple.value_proj
gemma: &gemma
  <<: *llama
  bias_keys: *attention_bias
  defaults: {num_key_value_heads: 16, head_dim: 256, tie_word_embeddings: true}
  nested_defaults: {vocab_size: 256000, max_position_embeddings: 8192}
gemma2:
  <<: *gemma
  norms: 4
  defaults: {num_key_value_heads: 4, head_dim: 256, tie_word_embeddings: true, sliding_window: 4096, sliding_window_pattern: 2}
gemma3_text:
  nested_defaults: {}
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
gemma4_text: &gemma4
  <<: *gemma
  norms: 4
  qk_norm: head
  optional_experts: true
  mlp_beside_experts: true
  experts: {ffn_gate_exps: experts.gate_up_proj, ffn_up_exps: experts.gate_up_proj, ffn_down_exps: experts.down_proj}
  others: {inp_gate: per_layer_input_gate, proj: per_layer_projection}
  defaults: &gemma4_defaults {num_key_value_heads: 4, head_dim: 256, global_head_dim: 512, tie_word_embeddings: true, sliding_window: 512,
    sliding_window_pattern: 6, enable_moe_block: false, hidden_size_per_layer_input: 256, vocab_size_per_layer_input: 262144}
gemma4_unified_text: {<<: *gemma4, others: {}, defaults: {<<: *gemma4_defaults, sliding_window: 1024}}
olmo2: &olmo2
  <<: *llama
  qk_norm: all
  bias_keys: *attention_bias
olmo3: {<<: *olmo2, defaults: {sliding_window: 4096, sliding_window_pattern: 4}}
stablelm:
  <<: *llama
  norms: 4
  final_norms: 2
  bias_keys: {use_qkv_bias: [attn_q, attn_k, attn_v]}
  defaults: {num_key_value_heads: 32}
phi3: &phi3
  <<: *llama
  bias_keys: {}
  attention: {attn_qkv: self_attn.qkv_proj, attn_output: self_attn.o_proj}
  mlp: {ffn_up: mlp.gate_up_proj, ffn_down: mlp.down_proj}
  up_holds_gate: true
phi3_v: *phi3
gpt_oss:
  expert_width_key: intermediate_size
  <<: *llama
  attention_sinks: true
  bias_keys: *attention_bias
  biases: [ffn_gate_inp, ffn_gate_exps, ffn_up_exps, ffn_down_exps]
  experts: *stacked_experts
  defaults: {num_key_value_heads: 8, head_dim: 64, attention_bias: true, sliding_window: 128, sliding_window_pattern: 2,
    rope_parameters: {rope_type: yarn, factor: 32, original_max_position_embeddings: 4096}}
deepseek_v2: &deepseek
  <<: *llama
  attention: &latent
    attn_q: self_attn.q_proj
    attn_q_a: self_attn.q_a_proj
    attn_q_b: self_attn.q_b_proj
    attn_kv_a_mqa: self_attn.kv_a_proj_with_mqa
    attn_kv_b: self_attn.kv_b_proj
    attn_output: self_attn.o_proj
  experts: &shared_experts
    <<: *experts
    ffn_gate_shexp: mlp.shared_experts.gate_proj
    ffn_up_shexp: mlp.shared_experts.up_proj
    ffn_down_shexp: mlp.shared_experts.down_proj
  bias_keys: {attention_bias: [attn_q_a, attn_kv_a_mqa, attn_output]}
  defaults: {q_lora_rank: 1536, n_shared_experts: 2}
deepseek_v3: &deepseek_v3
  <<: *deepseek
  router_correction: true
  defaults: {q_lora_rank: 1536, n_shared_experts: 1, first_k_dense_replace: 3}
kimi_k2: *deepseek_v3
glm4_moe_lite: {<<: *deepseek_v3, defaults: {q_lora_rank: 768, n_shared_experts: 1, first_k_dense_replace: 1}}
mistral4: {<<: *deepseek, defaults: {q_lora_rank: 1024, n_shared_experts: 1}}
deepseek_v32: &deepseek_v32
  <<: *deepseek_v3
  attention:
    <<: *latent
    indexer.attn_q_b: self_attn.indexer.wq_b
    indexer.attn_k: self_attn.indexer.wk
    indexer.proj: self_attn.indexer.weights_proj
glm_moe_dsa: *deepseek_v32
deepseek_v4:
  <<: *deepseek_v3
  attention_sinks: true
  attention:
    attn_q: self_attn.q_proj
    attn_q_a: self_attn.q_a_proj
    attn_q_b: self_attn.q_b_proj
    attn_kv: self_attn.kv_proj
    attn_output_a: self_attn.o_a_proj
    attn_output_b: self_attn.o_b_proj
    attn_compressor_kv: self_attn.compressor.kv_proj
    attn_compressor_gate: self_attn.compressor.gate_proj
    indexer_compressor_kv: self_attn.compressor.indexer.kv_proj
    indexer_compressor_gate: self_attn.compressor.indexer.gate_proj
    indexer.attn_q_b: self_attn.compressor.indexer.q_b_proj
    indexer.proj: self_attn.compressor.indexer.scorer.weights_proj
  defaults: {q_lora_rank: 1024, n_shared_experts: 1, sliding_window: 128, hc_mult: 4}
glm5_next_text:
  <<: *deepseek_v32
  bias_keys: {}
  recurrent: &kda
    <<: *attention
    ssm_f_a: self_attn.f_a_proj
    ssm_f_b: self_attn.f_b_proj
    ssm_g_a: self_attn.g_a_proj
    ssm_g_b: self_attn.g_b_proj
    ssm_g: self_attn.g_proj
    ssm_beta: self_attn.b_proj
kimi_linear:
  <<: *deepseek_v3
  bias_keys: {}
  attention: {<<: *latent, attn_gate: self_attn.g_proj}
  recurrent: *kda
  experts:
    <<: *numbered_experts
    ffn_gate_shexp: block_sparse_moe.shared_experts.gate_proj
    ffn_up_shexp: block_sparse_moe.shared_experts.up_proj
    ffn_down_shexp: block_sparse_moe.shared_experts.down_proj
    ffn_routed_down: block_sparse_moe.routed_expert_down_proj
    ffn_routed_up: block_sparse_moe.routed_expert_up_proj
  defaults: {first_k_dense_replace: 1}
glm4_moe:
  <<: *llama
  qk_norm: head
  router_correction: true
  experts: *shared_experts
  bias_keys: {attention_bias: [attn_q, attn_k, attn_v]}
  defaults: {num_key_value_heads: 8, use_qk_norm: false, n_shared_experts: 1, first_k_dense_replace: 1}
llama4_text:
  <<: *llama
  bias_keys: *attention_bias
  mlp_width_key: intermediate_size_mlp
  expert_width_key: intermediate_size
  mlp: {ffn_gate: feed_forward.gate_proj, ffn_up: feed_forward.up_proj, ffn_down: feed_forward.down_proj}
  experts:
    ffn_gate_exps: feed_forward.experts.gate_up_proj
    ffn_up_exps: feed_forward.experts.gate_up_proj
    ffn_down_exps: feed_forward.experts.down_proj
    ffn_gate_shexp: feed_forward.shared_expert.gate_proj
    ffn_up_shexp: feed_forward.shared_expert.up_proj
    ffn_down_shexp: feed_forward.shared_expert.down_proj
  defaults: {num_key_value_heads: 8, head_dim: 128, n_shared_experts: 1, attention_chunk_size: 8192, sliding_window_pattern: 4}
granitemoe: &granitemoe
  <<: *llama
  bias_keys: *attention_bias
  expert_width_key: intermediate_size
  experts: &granite_experts
    ffn_gate_exps: block_sparse_moe.input_linear
    ffn_up_exps: block_sparse_moe.input_linear
    ffn_down_exps: block_sparse_moe.output_linear
granitemoehybrid:
  <<: *granitemoe
  optional_experts: true
  mlp_width_key: shared_intermediate_size
  mlp: {ffn_gate_up: shared_mlp.input_linear, ffn_down: shared_mlp.output_linear}
  experts: {<<: *granite_experts, ffn_gate_up_shexp: shared_mlp.input_linear, ffn_down_shexp: shared_mlp.output_linear}
  recurrent: &mamba {ssm_in: mamba.in_proj, ssm_out: mamba.out_proj}
  bias_keys: {<<: *attention_bias, mamba_proj_bias: [ssm_in, ssm_out]}
  defaults: {mamba_n_groups: 1, mamba_d_conv: 4, mamba_d_state: 256}
falcon_h1:
  <<: *llama
  parallel_mixers: true
  recurrent: *mamba
  mlp: {ffn_gate: feed_forward.gate_proj, ffn_up: feed_forward.up_proj, ffn_down: feed_forward.down_proj}
  bias_keys: {<<: *attention_bias, mlp_bias: [ffn_gate, ffn_up, ffn_down], mamba_proj_bias: [ssm_in], projectors_bias: [ssm_out]}
  defaults: {num_key_value_heads: 8, mamba_n_groups: 1, mamba_d_conv: 4, mamba_d_state: 256, mamba_d_ssm: 1024, mamba_rms_norm: false}
nemotron_h:
  embedding: backbone.embeddings
  head: lm_head
  block: backbone.layers
  norms: 1
  final_norms: 1
  router_correction: true
  attention: {attn_q: mixer.q_proj, attn_k: mixer.k_proj, attn_v: mixer.v_proj, attn_output: mixer.o_proj}
  recurrent: {ssm_in: mixer.in_proj, ssm_out: mixer.out_proj}
  mlp: {ffn_up: mixer.up_proj, ffn_down: mixer.down_proj}
  experts:
    ffn_up_exps: mixer.experts.*.up_proj
    ffn_down_exps: mixer.experts.*.down_proj
    ffn_up_shexp: mixer.shared_experts.up_proj
    ffn_down_shexp: mixer.shared_experts.down_proj
    ffn_latent_down: mixer.fc1_latent_proj
    ffn_latent_up: mixer.fc2_latent_proj
  bias_keys: {use_bias: [ssm_in, ssm_out], mlp_bias: [ffn_up, ffn_down, ffn_up_shexp, ffn_down_shexp]}
  defaults: {num_key_value_heads: 8, head_dim: 128, n_groups: 8, conv_kernel: 4, ssm_state_size: 128, mamba_ssm_cache_dtype: float32}
lfm2: &lfm2
  <<: *llama
  qk_norm: head
  attention: {<<: *attention, attn_output: self_attn.out_proj}
  recurrent: {shortconv.in_proj: conv.in_proj, shortconv.out_proj: conv.out_proj}
  mlp: {ffn_gate: feed_forward.w1, ffn_up: feed_forward.w3, ffn_down: feed_forward.w2}
  bias_keys: {conv_bias: [shortconv.in_proj, shortconv.out_proj]}
  defaults: {num_key_value_heads: 8, conv_L_cache: 3, tie_word_embeddings: true, block_auto_adjust_ff_dim: true}
lfm2_moe:
  <<: *lfm2
  router_correction: true
  experts: {ffn_gate_exps: feed_forward.experts.*.w1, ffn_up_exps: feed_forward.experts.*.w3, ffn_down_exps: feed_forward.experts.*.w2}
  defaults: {num_key_value_heads: 8, conv_L_cache: 3, tie_word_embeddings: true, num_dense_layers: 2}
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
