# The roles of a block's weights, by their names in checkpoints and in transformers 5. The first group whose `parent`
# matches and that lists the last part of the name gives the role. After a closed group no other is tried.
groups:
  - parent: '.*(compressor\.indexer|indexer\.compressor)'
    roles: {indexer_compressor_kv: [kv_proj, wkv], indexer_compressor_gate: [gate_proj, wgate], indexer_compressor_norm: [kv_norm, norm]}
  - parent: '.*indexer.*'
    is_closed: true
    roles:
      indexer.attn_q_b: [wq_b, q_b_proj]
      indexer.attn_qk: [index_qk_proj]
      indexer.attn_k: [wk]
      indexer.proj: [weights_proj]
      indexer.k_norm: [k_norm, k_layernorm]
  - parent: '.*compressor'
    is_closed: true
    roles: {attn_compressor_kv: [kv_proj, wkv], attn_compressor_gate: [gate_proj, wgate], attn_compressor_norm: [kv_norm, norm]}
  - parent: attn_hyper_connection
    roles: {hc_attn_down: [input_mix_weight_down], hc_attn_up: [input_mix_weight_up]}
  - parent: mlp_hyper_connection
    roles: {hc_ffn_down: [input_mix_weight_down], hc_ffn_up: [input_mix_weight_up]}
  - parent: ple
    roles: {ple_key: [key_proj], ple_value: [value_proj], ple_conv1d: [conv1d]}
  - parent: '.*'
    roles:
      exp_probs_b: [e_score_correction_bias, expert_bias]
      ffn_gate_tid2eid: [tid2eid]
      layer_output_scale: [layer_scalar]
      inp_gate: [per_layer_input_gate]
      proj: [per_layer_projection]
      ffn_latent_down: [fc1_latent_proj]
      ffn_latent_up: [fc2_latent_proj]
      ffn_routed_down: [routed_expert_down_proj]
      ffn_routed_up: [routed_expert_up_proj]
  - parent: '.*(gate|router)'
    roles: {ffn_gate_inp: [layer, proj, wg]}
  - parent: '.*shared_(experts?|mlp)'
    roles:
      ffn_gate_shexp: [gate_proj, w1]
      ffn_up_shexp: [up_proj, w3]
      ffn_gate_up_shexp: [gate_up_proj, input_linear]
      ffn_down_shexp: [down_proj, w2, output_linear]
  - parent: '.*experts(\.\*)?|block_sparse_moe'
    roles:
      ffn_gate_exps: [gate_proj, w1]
      ffn_up_exps: [up_proj, w3]
      ffn_gate_up_exps: [gate_up_proj, input_linear]
      ffn_down_exps: [down_proj, w2, output_linear]
  - parent: conv
    roles: {shortconv.in_proj: [in_proj], shortconv.out_proj: [out_proj], shortconv.conv: [conv]}
  - parent: linear_attn
    roles: {attn_q: [q_proj], attn_k: [k_proj], attn_v: [v_proj], attn_gate: [g_proj], ssm_alpha: [a_proj], ssm_out: [o_proj]}
  - parent: mamba|mixer|linear_attn
    roles:
      ssm_in: [in_proj]
      ssm_x: [x_proj]
      ssm_dt: [dt_proj]
      ssm_out: [out_proj]
      attn_qkv: [in_proj_qkv]
      attn_gate: [in_proj_z]
      attn_qkv_gate: [in_proj_qkvz]
      ssm_beta: [in_proj_b]
      ssm_alpha: [in_proj_a]
      ssm_ba: [in_proj_ba]
  - parent: mamba|mixer|linear_attn|self_attn(\.forget_gate)?
    roles:
      ssm_conv1d: [conv1d]
      ssm_conv1d_q: [q_conv1d]
      ssm_conv1d_k: [k_conv1d]
      ssm_conv1d_v: [v_conv1d]
      ssm_a: [A_log]
      ssm_beta: [b_proj]
      ssm_f_a: [f_a_proj]
      ssm_f_b: [f_b_proj]
      ssm_g_a: [g_a_proj]
      ssm_g_b: [g_b_proj]
  - parent: (self_)?(attn|attention)(\.attention)?|mixer
    roles:
      attn_q: [q_proj, wq]
      attn_k: [k_proj, wk]
      attn_v: [v_proj, wv]
      attn_qkv: [qkv_proj, query_key_value, c_attn, Wqkv, wqkv, W_pack]
      attn_q_a: [q_a_proj, wq_a]
      attn_q_b: [q_b_proj, wq_b]
      attn_kv_a_mqa: [kv_a_proj_with_mqa]
      attn_kv_b: [kv_b_proj]
      attn_kv: [kv_proj, wkv]
      attn_gate: [gate_proj, g_proj]
      attn_output: [o_proj, out_proj, dense, c_proj, wo]
      attn_output_a: [o_a_proj, wo_a]
      attn_output_b: [o_b_proj, wo_b]
      attn_sinks: [sinks, attn_sink]
  - parent: mlp|ffn|feed_forward|mixer|
    roles:
      ffn_gate: [gate_proj, w1]
      ffn_up: [up_proj, w3, gate_up_proj, fc1, c_fc, fc_in, dense_h_to_4h]
      ffn_down: [down_proj, w2, fc2, c_proj, fc_out, dense_4h_to_h]
