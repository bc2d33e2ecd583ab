# The named mixes of each family. Source: llama.cpp 006639c3, src/llama-quant.cpp; fused attn_qkv and
# attn_kv_b count as attn_v, as they do from f5e6915c2 on.
# Every tensor starts in `base`. The preset's rules then apply in order, and after them the shared ones.
#   tensors  head, value, key, attn_output or ffn_down
#   first    only the first so many blocks; `first_of: 8` is the first eighth; `favoured` is the wider pattern
#   when     a trait that the model must have, or with `unless` must lack
#   from     only tensors that have one of these formats so far
ggml:
  kinds: {output: head, attn_v: value, attn_qkv: value, attn_kv_b: value, attn_k: key, attn_output: attn_output,
    ffn_down: ffn_down, ffn_down_exps: ffn_down, ffn_down_shexp: ffn_down}
  shared:
    - {tensors: head, use: Q6_K, from: [Q5_1, Q5_K, Q5_0, Q4_1, Q4_K, Q4_0, IQ4_NL, IQ4_XS, Q3_K, Q2_K]}
    - {tensors: head, use: Q8_0, when: falcon}
    - {tensors: value, use: Q5_K, when: 70b, from: [Q3_K, Q4_K]}
    - {tensors: value, use: Q8_0, when: 8_experts}
    - {tensors: key, use: Q8_0, when: 8_experts}
  presets:
    Q8_0: {base: Q8_0}
    Q6_K: {base: Q6_K}
    Q5_1: {base: Q5_1}
    Q5_K_M:
      base: Q5_K
      rules:
        - {tensors: value, use: Q6_K, favoured: true}
        - {tensors: ffn_down, use: Q6_K, favoured: true}
    Q5_K_S: {base: Q5_K}
    Q5_0:
      base: Q5_0
      rules:
        - {tensors: ffn_down, use: Q5_1, first_of: 8, when: imatrix}
    Q4_1: {base: Q4_1}
    Q4_K_M:
      base: Q4_K
      rules:
        - {tensors: value, use: Q6_K, favoured: true}
        - {tensors: ffn_down, use: Q6_K, favoured: true}
        - {tensors: ffn_down, use: Q5_K, favoured: true, when: falcon}
        - {tensors: ffn_down, use: Q6_K, first_of: 16, when: falcon}
        - &few_experts {tensors: attn_output, use: Q5_K, when: 8_experts}
    Q4_K_S:
      base: Q4_K
      rules:
        - {tensors: value, use: Q5_K, first: 4}
        - {tensors: ffn_down, use: Q5_K, first_of: 8, unless: falcon}
        - *few_experts
    Q4_0:
      base: Q4_0
      rules:
        - {tensors: ffn_down, use: Q4_1, first_of: 8, when: imatrix}
    IQ4_NL:
      base: IQ4_NL
      rules: &non_linear
        - {tensors: value, use: Q5_K, when: 4_queries_a_key}
        - {tensors: ffn_down, use: Q5_K, first_of: 8, unless: imatrix}
        - *few_experts
    IQ4_XS: {base: IQ4_XS, rules: *non_linear}
    Q3_K_L:
      base: Q3_K
      rules:
        - {tensors: value, use: Q5_K}
        - {tensors: ffn_down, use: Q5_K}
        - {tensors: ffn_down, use: Q4_K, when: falcon}
        - {tensors: attn_output, use: Q5_K, unless: 8_experts}
        - {tensors: attn_output, use: Q4_K, when: falcon}
    Q3_K_M:
      base: Q3_K
      rules:
        - {tensors: value, use: Q4_K}
        - {tensors: value, use: Q5_K, first: 2}
        - {tensors: ffn_down, use: Q4_K, unless: falcon}
        - {tensors: ffn_down, use: Q4_K, favoured: true}
        - {tensors: ffn_down, use: Q5_K, first_of: 16}
        - {tensors: attn_output, use: Q4_K, unless: falcon}
        - *few_experts
    Q3_K_S: {base: Q3_K, rules: [*few_experts]}
    Q2_K:
      base: Q2_K
      rules:
        - {tensors: value, use: Q3_K}
        - {tensors: value, use: Q4_K, when: 4_queries_a_key}
        - {tensors: ffn_down, use: Q3_K}
        - {tensors: attn_output, use: Q3_K, unless: falcon}
        - *few_experts
    Q2_K_S:
      base: Q2_K
      needs_imatrix: true
      rules:
        - {tensors: value, use: Q4_K, when: 4_queries_a_key}
        - {tensors: ffn_down, use: Q4_K, first_of: 8}
