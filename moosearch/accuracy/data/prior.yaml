# The figures of the accuracy prior. In `benchmarks/`, prior.py, mix_gain.py and recovery.py refit them.
# Sources: the KL of whole formats and of single tensors for Qwen's models is by Thireus, GGUF Tool Suite and its
# contributors. Llama's is from llama.cpp's examples/perplexity/README.md. The small models were measured here.

# The scale: KL for a unit of rounding noise at the reference size, falling as the size to this power.
reference_parameters: 8030261248
kl_per_noise: 4.79
size_exponent: 0.323
# What an importance matrix leaves of a format's noise, and the same for the IQ2 and IQ3 formats.
imatrix_factor: 0.721
codebook_factor: 0.91
# The noise that even 8 bits keep. With experts it is larger, since any change flips some routing.
floor_noise: {dense: 7.51e-5, experts: 3.94e-4}

# Each role's KL beside that of a mean MLP matrix in its block. Roles that are not listed go by `counts_as` in
# roles.yaml, and tensors with the same job share its weight by their active parameters to this power.
role_weight: {attn_q: 0.7, attn_k: 0.355, attn_v: 1.9, attn_output: 0.861, ffn_gate: 0.77, ffn_up: 1.09,
  ffn_down: 1.11, ssm_qkv: 0.813, attn_gate: 0.511, ssm_out: 0.759, ssm_alpha: 0.0221, ssm_beta: 0.0454}
sharing_exponent: 0.564
# The KL of the embedding, of the head, and of the two in one tensor, beside that of all blocks together.
end_weight: {looked_up: 0.0495, multiplied: 0.182, tied: 0.272}
# From the profile of GPT-2: how many times that a tied embedding costs in a model with no gated MLP.
fragile_head: 13.4
first_block_excess: 0.247
last_block_excess: 1.27
# Assumed: how many blocks each excess lasts for.
first_blocks: 2.0
last_blocks: 1.0
# The power of the differences between tensors that is kept. At 1 the mixes for dense models gained less than was
# stated, with their maker left out of the fit. This was chosen on those errors, before SmolLM2 1.7B and Granite
# were measured.
contrast: 0.75

# The sizes, in effective parameters, and the kinds of model whose whole KL is measured.
measured_parameters: {least: 1.24e+8, most: 7.06e+10}
measured_kinds: [attention, attention + recurrent, attention + recurrent + experts]
# Standard deviations of the logarithm of real over predicted KL. See kl_errors.py for how they combine.
spreads:
  # Fitted with each family left out in turn: from model to model at 4 bits, and what each factor of e in the KL
  # adds to that on either side.
  model: 0.581
  bits: 0.102
  # Fitted with each maker left out in turn: a mix beside the preset of its size.
  mix: 0.192
  # Assumed, so that no gain counts as established where `fragile_head`, which rests on one model, decides it.
  mix_with_fragile_head: 1.0
  # For a model whose own KL is published. Its formats scatter by 0.14 around its scale. Other texts and sources
  # move that by 0.27: by 0.17 over three texts for Llama 3.1 8B, and by 0 and 0.53 for two of Qwen's models.
  published_model: 0.3
  # Assumed: for each factor of e beyond the measured sizes, and for a kind of model that is not measured.
  size: 0.15
  other_kinds: 0.6
  # Assumed: for formats other than llama.cpp's. Beside Q4_0 in a profile of SmolLM2 135M, W4A16, FP8 and NVFP4
  # cost 1.3 times the prior's figure, MXFP4 2.3 times, and W8A8 0.7 times.
  other_formats: 0.35
  # Assumed: a quantised cache, beyond the error of the model's scale. In the profiles of the four small models it
  # costs 0.3 to 1.2 times the prior's figure. In Llama 3 8B, by llama.cpp's pull request 7412, a Q8_0 cache costs
  # about 2 times that beside Q8_0 weights, and 8 times beside 16-bit ones.
  cache: 0.9
  # Assumed: pruning. The middle blocks of SmolLM2 135M cost 0.3 to 3 times their mean to drop.
  pruning: 0.9
# The least and the largest share by which a built mix from a profile had less KL than the preset of its size,
# both with an importance matrix: SmolLM2 1.7B beside IQ4_XS, and SmolLM2 135M beside Q4_K_M.
profile_gain: {low: 0.03, high: 0.55}

# Fitted to the task scores that Qwen, Meta, NVIDIA and Neural Magic publish for quantised models: what each
# quantiser leaves of plain rounding's KL, and the fields of recovery.RecoveryCurve.
quantizer_factor: {gptq: 0.661, awq: 0.654}
recovery: {scale: 2.62, exponent: 1.48, ratio: {low: 0.1, high: 1.77}}

# int8 is fitted to SmoothQuant's perplexity for Llama 3 8B, and int16 is that over 256 squared. fp8 has the
# same relative error on any values.
activation_noise: {int8: 1.47e-3, int16: 2.2e-8, fp8: 7.0e-4, nvfp4: 8.69e-3, mxfp4: 1.38e-2}
quantisers:
  ggml: llama-quantize without an importance matrix
  ggml with imatrix: llama-quantize with an importance matrix
  compressed-tensors: plain rounding of the weights unless `quantizer` names another way, and SmoothQuant for W8A8
  qnn: plain rounding of each channel, which a calibrated quantiser can beat, and smoothed 8-bit activations
  affine: plain rounding, smoothed 8-bit activations for INT8, and no retraining after pruning

# Assumed: rounding the cache costs about twice as much as rounding the key and value
# projections, since keys have outlying channels.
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
