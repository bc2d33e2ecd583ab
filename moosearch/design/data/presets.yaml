# The named mixes of each family. Source: llama.cpp 006639c3, src/llama-quant.cpp; a fused attn_qkv counts
# as attn_v, as it does from f5e6915c2 on. So would attn_kv_b, but the converter splits it into halves that do not.
# Every tensor starts in `base`. The preset's rules then apply in order, and after them the shared ones,
# unless it says `shared: false`.
#   tensors  one of the `kinds`
#   first    only the first so many blocks; `first_of: 8` is the first eighth; `favoured` is the wider pattern,
#            and `middle` all but the first and last eighths
#   counted  a tensor's place is among those of its kind, and not its block, even in a model with experts
#   when     a trait that the model must have, or with `unless` must lack
#   from     only tensors that have one of these formats so far
ggml:
  kinds: {output: head, attn_v: value, attn_qkv: value, attn_qkv_gate: value, attn_k: key, attn_q: query,
    attn_output: attn_output, ffn_down: ffn_down, ffn_down_exps: ffn_down, ffn_down_shexp: ffn_down,
    ffn_up: ffn_up, ffn_up_exps: ffn_up, ffn_up_shexp: ffn_up, ffn_gate: ffn_gate, ffn_gate_exps: ffn_gate,
    ffn_gate_shexp: ffn_gate, token_embd: embedding, per_layer_token_embd: embedding}
  # What the head gets where the base's blocks do not divide its rows.
  ragged_head: Q8_0
  shared:
    - {tensors: head, use: Q6_K, from: [Q5_1, Q5_K, Q5_0, Q4_1, Q4_K, Q4_0, IQ4_NL, IQ4_XS, Q3_K, IQ3_S, Q2_K]}
    - {tensors: head, use: Q5_K, from: [IQ3_XXS]}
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
    IQ3_M:
      base: IQ3_S
      needs_imatrix: true
      rules:
        - {tensors: value, use: Q4_K}
        - {tensors: ffn_down, use: Q4_K, first_of: 8}
        - {tensors: ffn_down, use: Q4_K, favoured: true, when: 8_experts}
        - {tensors: attn_output, use: Q4_K, unless: falcon}
        - *few_experts
    IQ3_S:
      base: IQ3_S
      needs_imatrix: true
      rules:
        - &shared_values {tensors: value, use: Q4_K, when: 4_queries_a_key}
        - *few_experts
    IQ3_XS:
      base: IQ3_S
      needs_imatrix: true
      rules:
        - *shared_values
        - {tensors: key, use: IQ3_XXS}
        - {tensors: query, use: IQ3_XXS}
        - {tensors: ffn_gate, use: IQ3_XXS, middle: true}
        - {tensors: ffn_up, use: IQ3_XXS, middle: true}
        - *few_experts
    IQ3_XXS:
      base: IQ3_XXS
      needs_imatrix: true
      rules:
        - {tensors: embedding, use: IQ3_S}
        - *shared_values
        - {tensors: key, use: IQ2_S}
        - {tensors: query, use: IQ2_S}
        - {tensors: attn_output, use: IQ3_S, unless: falcon}
        - *few_experts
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
    IQ2_M: &two_bits
      base: IQ2_S
      needs_imatrix: true
      shared: false
      rules:
        - &narrow_head {tensors: head, use: Q5_K}
        - &falcon_head {tensors: head, use: Q8_0, when: falcon}
        - {tensors: embedding, use: IQ3_S}
        - {tensors: value, use: IQ3_S}
        - *shared_values
        - &expert_values {tensors: value, use: Q4_K, when: 4_experts}
        - &expert_keys {tensors: key, use: Q4_K, when: 8_experts}
        - {tensors: ffn_down, use: IQ3_S, first_of: 8, counted: true}
        - {tensors: attn_output, use: IQ3_S}
        - *few_experts
    IQ2_S: {<<: *two_bits, base: IQ2_XS}
    IQ2_XS: &fewest_bits
      base: IQ2_XS
      needs_imatrix: true
      shared: false
      rules:
        - *narrow_head
        - *falcon_head
        - {tensors: embedding, use: Q2_K}
        - {tensors: value, use: Q2_K}
        - *shared_values
        - *expert_values
        - *expert_keys
        - {tensors: ffn_down, use: Q2_K, first_of: 8, counted: true}
        - *few_experts
    IQ2_XXS: {<<: *fewest_bits, base: IQ2_XXS}
