# The figures of the accuracy prior. `python benchmarks/prior.py` and `benchmarks/recovery.py` refit them.
# Sources: the KL of whole formats and of single tensors for Qwen's models is by Thireus, GGUF Tool Suite and its
# contributors. Llama's is from llama.cpp's examples/perplexity/README.md. SmolLM2 and GPT-2 were measured here.

# The scale: KL for a unit of rounding noise at the reference size, falling as the size to this power.
reference_parameters: 8030261248
kl_per_noise: 5.71
size_exponent: 0.327
# What an importance matrix leaves of a format's noise, and the same for the IQ2 and IQ3 formats.
imatrix_factor: 0.74
codebook_factor: 0.846
# The noise that even 8 bits keep. With experts it is larger, since any change flips some routing.
floor_noise: {dense: 1.36e-4, experts: 7.04e-4}

# Each role's KL beside that of a mean MLP matrix in its block. Roles that are not listed go by `counts_as` in
# roles.yaml, and tensors with the same job share its weight by their active parameters to this power.
role_weight: {attn_q: 0.423, attn_k: 0.265, attn_v: 0.513, attn_output: 0.388, ffn_gate: 0.707, ffn_up: 0.936,
  ffn_down: 1.26, attn_gate: 0.432, ssm_out: 0.663, ssm_alpha: 0.0624, ssm_beta: 0.082}
sharing_exponent: 0.316
# The embedding's and the head's KL beside that of all blocks together.
end_weight: {looked_up: 0.0386, multiplied: 0.138}
first_block_excess: 2.12
last_block_excess: 2.73
# Assumed: how many blocks each excess lasts for.
first_blocks: 2.0
last_blocks: 1.0

# With each family of models left out of the fit in turn: the median factor between real and predicted KL, and
# the 10th and 90th percentile of real over predicted.
typical_factor: 1.3
ratio: {low: 0.424, high: 1.54}

# Fitted to the task scores that Qwen, Meta, NVIDIA and Neural Magic publish for quantised models: what each
# quantiser leaves of plain rounding's KL, and the fields of recovery.RecoveryCurve.
quantizer_factor: {gptq: 0.663, awq: 0.668}
recovery: {scale: 1.68, exponent: 1.35, ratio: {low: 0.1, high: 1.89}}

# int8 is fitted to SmoothQuant's perplexity for Llama 3 8B, and int16 is that over 256 squared. fp8 has the
# same relative error on any values.
activation_noise: {int8: 1.47e-3, int16: 2.2e-8, fp8: 7.0e-4, nvfp4: 8.69e-3, mxfp4: 1.38e-2}
quantisers:
  ggml: llama-quantize without an importance matrix
  ggml with imatrix: llama-quantize with an importance matrix
  compressed-tensors: plain rounding of the weights unless `quantizer` names another way, and SmoothQuant for W8A8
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
