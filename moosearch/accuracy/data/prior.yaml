# The figures of the accuracy prior. `python benchmarks/prior.py` refits those marked "fitted" and prints them.

# Fitted to llama.cpp's published KL for Llama 3 8B, which has the reference size.
reference_parameters: 8030261248
kl_per_noise: 9.64
noise_exponent: 0.971
imatrix_factor: 0.787
# The shares measured on SmolLM2 135M, of which attn_v, attn_output, ffn_down and the two excesses are then
# fitted there too. Its tied embedding had 29.9; how that divides between look-up and head is assumed.
role_weight: {token_embd: 4.9, output: 25.0, attn_q: 3.3, attn_k: 3.0, attn_v: 25.8, attn_output: 3.17,
  ffn_gate: 6.6, ffn_up: 14.8, ffn_down: 29.6}
first_block_excess: 14.0
last_block_excess: 5.37
# Assumed: how many blocks each excess lasts for.
first_blocks: 2.0
last_blocks: 1.0
# Fitted to SmolLM2 135M, GPT-2 and Llama 3 70B: KL goes as the parameter count to minus this power.
size_exponent: 0.204
# The median factor between prior and published KL on Llama 2 7B, to which nothing was fitted.
typical_factor: 2.5

# int8 is fitted to SmoothQuant's perplexity for Llama 3 8B, and int16 is that over 256 squared. fp8 has the
# same relative error on any values.
activation_noise: {int8: 1.47e-3, int16: 2.2e-8, fp8: 7.0e-4, nvfp4: 8.69e-3, mxfp4: 1.38e-2}
quantisers:
  ggml: llama-quantize without an importance matrix
  ggml with imatrix: llama-quantize with an importance matrix
  compressed-tensors: plain rounding of the weights, which GPTQ or AWQ can beat, and SmoothQuant for W8A8
  qnn: plain rounding of each channel, which a calibrated quantiser can beat, and smoothed 8-bit activations
  affine: plain rounding, smoothed 8-bit activations for INT8, and no retraining after pruning

# Assumed, with no measurement behind it: rounding the cache costs about twice as much as rounding the key and
# value projections, since keys have outlying channels.
kv_share: 0.4
kv_noise: {Q8_0: 3.74e-5, Q4_0: 9.55e-3, FP8: 7.0e-4, INT8: 6.6e-5}

# KL of pruning one block without retraining, from `python benchmarks/pruning_prior.py`: for the first three
# blocks, the mean of those in the middle, and the last two. It leans pessimistic: each figure is the larger of
# SmolLM2 135M's and GPT-2's. The channels that go are those with the smallest weights, as without a profile.
pruning:
  low: {first: [4.0, 0.023, 0.028], middle: 0.045, last: [0.58, 1.5]}
  medium: {first: [4.9, 0.042, 0.05], middle: 0.065, last: [0.61, 1.7]}
  high: {first: [5.6, 0.079, 0.076], middle: 0.087, last: [0.63, 1.8]}
  drop: {first: [7.8, 2.9, 0.62], middle: 0.26, last: [1.5, 2.2]}
  # Between 12 and 30 blocks, depth made little difference. Assumed: past that, each block matters less.
  deepest_measured: 30
