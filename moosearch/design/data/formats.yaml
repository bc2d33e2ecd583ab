# How weights are stored, by family. The fields are those of formats.Format.
# `noise` is measured on weights drawn from Student's t with 8 degrees of freedom, in rows of 4,096: with
# llama.cpp's own quantisers for ggml, and by plain rounding for the rest.

# Source: llama.cpp, gguf-py (block sizes) and src/llama-quant.cpp (fallbacks). `scale_bytes` is a block's
# size less its codes: Q4_K stores 256 weights in 144 bytes, of which 128 are codes.
ggml:
  F32: {bits: 32, number: float, arithmetic: fp32, quantiser: none, noise: 0, scheme: gguf}
  F16: {bits: 16, number: float, arithmetic: fp16, quantiser: none, noise: 0, scheme: gguf}
  BF16: {bits: 16, number: float, arithmetic: fp16, quantiser: none, noise: 0, scheme: gguf}
  Q8_0: {bits: 8, group: 32, scale_bytes: 2, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 3.74e-5, scheme: gguf}
  Q6_K: {bits: 6, group: 256, scale_bytes: 18, arithmetic: int8, fallback: Q8_0,
    quantiser: ggml, noise: 3.91e-4, scheme: gguf, arithmetic_cost: 1.25}
  Q5_1: {bits: 5, group: 32, scale_bytes: 4, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 1.69e-3, scheme: gguf, arithmetic_cost: 1.15}
  Q5_K: {bits: 5, group: 256, scale_bytes: 16, arithmetic: int8, fallback: Q5_1,
    quantiser: ggml, noise: 1.56e-3, scheme: gguf, arithmetic_cost: 1.2}
  Q5_0: {bits: 5, group: 32, scale_bytes: 2, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 2.36e-3, scheme: gguf, arithmetic_cost: 1.15}
  Q4_1: {bits: 4, group: 32, scale_bytes: 4, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 7.19e-3, scheme: gguf, arithmetic_cost: 1.05}
  Q4_K: {bits: 4, group: 256, scale_bytes: 16, arithmetic: int8, fallback: Q5_0,
    quantiser: ggml, noise: 6.08e-3, scheme: gguf, arithmetic_cost: 1.1}
  Q4_0: {bits: 4, group: 32, scale_bytes: 2, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 9.55e-3, scheme: gguf}
  IQ4_NL: {bits: 4, group: 32, scale_bytes: 2, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 6.86e-3, scheme: gguf, arithmetic_cost: 1.1}
  IQ4_XS: {bits: 4, group: 256, scale_bytes: 8, arithmetic: int8, fallback: IQ4_NL,
    quantiser: ggml, noise: 6.98e-3, scheme: gguf, arithmetic_cost: 1.1}
  MXFP4: {bits: 4, number: float, group: 32, scale_bytes: 1, arithmetic: int8, fallback: F16,
    quantiser: ggml, noise: 1.48e-2, scheme: gguf, arithmetic_cost: 1.1}
  Q3_K: {bits: 3, group: 256, scale_bytes: 14, arithmetic: int8, fallback: Q4_0,
    quantiser: ggml, noise: 2.72e-2, scheme: gguf, arithmetic_cost: 1.4}
  # The noise of IQ1 to IQ3 is with an even importance matrix. IQ3_S alone can be built without one, but is then
  # worse than Q3_K at the same size (3.16e-2).
  IQ3_S: {bits: 3, group: 256, scale_bytes: 14, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 2.14e-2, scheme: gguf, arithmetic_cost: 1.3}
  IQ3_XXS: {bits: 3, group: 256, scale_bytes: 2, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 3.56e-2, scheme: gguf, arithmetic_cost: 1.3}
  Q2_K: {bits: 2, group: 256, scale_bytes: 20, arithmetic: int8, fallback: Q4_0,
    quantiser: ggml, noise: 1.01e-1, scheme: gguf, arithmetic_cost: 1.5}
  IQ2_S: {bits: 2, group: 256, scale_bytes: 18, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 7.18e-2, scheme: gguf, arithmetic_cost: 1.4}
  IQ2_XS: {bits: 2, group: 256, scale_bytes: 10, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 9.70e-2, scheme: gguf, arithmetic_cost: 1.4, fallback_for_ends: Q2_K}
  IQ2_XXS: {bits: 2, group: 256, scale_bytes: 2, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 1.30e-1, scheme: gguf, arithmetic_cost: 1.3, fallback_for_ends: Q2_K}
  IQ1_M: {bits: 1, group: 256, scale_bytes: 24, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 2.26e-1, scheme: gguf, arithmetic_cost: 1.3, published_only: true}
  IQ1_S: {bits: 1, group: 256, scale_bytes: 18, arithmetic: int8, fallback: IQ4_NL, needs_imatrix: true,
    quantiser: ggml, noise: 2.75e-1, scheme: gguf, arithmetic_cost: 1.3, published_only: true}

# Source: the presets of vllm-project/compressed-tensors (ac8e2ba8), with 16-bit scales. FP8 is its
# FP8_DYNAMIC, which needs no calibration data. A name that ends in _G32, _G64 or _CHANNEL is a preset with other
# groups. AWQ's files are W4A16_ASYM, with a zero point of 4 bits.
compressed-tensors:
  BF16: {bits: 16, number: float, arithmetic: fp16, quantiser: none, noise: 0, scheme: compressed-tensors}
  F16: {bits: 16, number: float, arithmetic: fp16, quantiser: none, noise: 0, scheme: compressed-tensors}
  FP8: {bits: 8, number: float, scale_bytes: 2, arithmetic: fp8, activations: fp8,
    quantiser: fp8, noise: 7.00e-4, scheme: compressed-tensors, preset: FP8_DYNAMIC}
  FP8_BLOCK: {bits: 8, number: float, group: 128, group_rows: 128, scale_bytes: 2, arithmetic: fp8, activations: fp8,
    quantiser: fp8, noise: 7.00e-4, scheme: compressed-tensors, preset: FP8_BLOCK}
  MXFP8: {bits: 8, number: float, group: 32, scale_bytes: 1, arithmetic: fp8, activations: fp8,
    quantiser: mx, noise: 7.00e-4, scheme: compressed-tensors, published_only: true}
  W8A16_G32: {bits: 8, group: 32, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 4.06e-5, scheme: compressed-tensors, published_only: true}
  W8A16: {bits: 8, group: 128, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 6.60e-5, scheme: compressed-tensors, preset: W8A16}
  W8A8: {bits: 8, scale_bytes: 2, arithmetic: int8, activations: int8,
    quantiser: affine-full, noise: 2.03e-4, scheme: compressed-tensors, preset: W8A8}
  W8A16_CHANNEL: {bits: 8, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 1.98e-4, scheme: compressed-tensors, published_only: true}
  W4A16_ASYM_G32: {bits: 4, group: 32, scale_bytes: 2.5, arithmetic: fp16,
    quantiser: affine-offset, noise: 7.70e-3, scheme: compressed-tensors, published_only: true}
  W4A16_G32: {bits: 4, group: 32, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 1.17e-2, scheme: compressed-tensors, published_only: true}
  NVFP4A16: {bits: 4, number: float, group: 16, scale_bytes: 1, arithmetic: fp16,
    quantiser: nvfp4, noise: 8.69e-3, scheme: compressed-tensors, preset: NVFP4A16}
  NVFP4: {bits: 4, number: float, group: 16, scale_bytes: 1, arithmetic: fp4, activations: nvfp4, arithmetic_cost: 1.1,
    quantiser: nvfp4, noise: 8.69e-3, scheme: compressed-tensors, preset: NVFP4}
  W4A16_ASYM_G64: {bits: 4, group: 64, scale_bytes: 2.5, arithmetic: fp16,
    quantiser: affine-offset, noise: 1.06e-2, scheme: compressed-tensors, published_only: true}
  W4A16_G64: {bits: 4, group: 64, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 1.50e-2, scheme: compressed-tensors, published_only: true}
  MXFP4A16: {bits: 4, number: float, group: 32, scale_bytes: 1, arithmetic: fp16,
    quantiser: mx, noise: 1.38e-2, scheme: compressed-tensors, preset: MXFP4A16}
  MXFP4: {bits: 4, number: float, group: 32, scale_bytes: 1, arithmetic: fp4, activations: mxfp4, arithmetic_cost: 1.1,
    quantiser: mx, noise: 1.38e-2, scheme: compressed-tensors, preset: MXFP4}
  W4A16_ASYM: {bits: 4, group: 128, scale_bytes: 2.5, arithmetic: fp16,
    quantiser: affine-offset, noise: 1.41e-2, scheme: compressed-tensors, preset: W4A16_ASYM}
  W4A16: {bits: 4, group: 128, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 1.91e-2, scheme: compressed-tensors, preset: W4A16}
  W4A16_CHANNEL: {bits: 4, scale_bytes: 2, arithmetic: fp16,
    quantiser: affine-full, noise: 5.72e-2, scheme: compressed-tensors, published_only: true}

# Source: AIMET's defaults (aimet-onnx 2.42): symmetric weights with a float scale for each channel. A16 is
# an unsigned integer here.
qnn:
  FP16: {bits: 16, number: float, arithmetic: fp16, quantiser: none, noise: 0, scheme: encodings}
  W8A16: {bits: 8, scale_bytes: 4, activations: int16, arithmetic: fp16, activation_scope: tensor,
    quantiser: affine, noise: 2.03e-4, scheme: encodings}
  W8A8: {bits: 8, scale_bytes: 4, arithmetic: int8, activations: int8, activation_scope: tensor,
    quantiser: affine, noise: 2.03e-4, scheme: encodings}
  W4A16: {bits: 4, scale_bytes: 4, activations: int16, arithmetic: fp16, activation_scope: tensor,
    quantiser: affine, noise: 5.84e-2, scheme: encodings}

# For design studies: the symmetric affine quantiser, with 16-bit scales.
affine:
  FP32: {bits: 32, number: float, arithmetic: fp32, quantiser: none, noise: 0, scheme: null}
  FP16: {bits: 16, number: float, arithmetic: fp16, quantiser: none, noise: 0, scheme: null}
  INT8: {bits: 8, scale_bytes: 2, arithmetic: int8, activations: int8,
    quantiser: affine, noise: 2.03e-4, scheme: null}
  INT4: {bits: 4, group: 128, scale_bytes: 2, arithmetic: fp16, quantiser: affine, noise: 1.91e-2, scheme: null}
