# What each engine can load, and how it runs a model. The fields are those of engines.Engine.
# `read_from` gives each rule's file within the release, or says that it is measured or assumed.
llama.cpp:
  summary: GGUF files on GPUs, Apple silicon and CPUs
  source: llama.cpp f5e6915c2
  family: ggml
  container: gguf
  converted_as_they_are: [MXFP4]
  uncompressed: F16
  unsearched_formats: [F32, BF16, MXFP4]
  other_spellings: {FP16: F16, FP32: F32}
  unquantized_bytes: 4
  stores_buffers: true
  pruning: [none, drop]
  drop_renumbers_blocks: true
  # DeepSeek's "lite" and GLM's gating, Gemma 27B's attention scale, EXAONE 32B's window.
  variant_block_counts: {deepseek_v2: [26, 27], deepseek_v3: [26, 27, 48], glm4_moe_lite: [47, 48], gemma2: [46],
                         gemma3_text: [62], exaone4: [64]}
  # A cached row is one head wide, and its blocks hold 32 values.
  kv_bits: {F16: 16, Q8_0: 8.5, Q4_0: 4.5}
  kv_group: 32
  splits: [layer, tensor]
  vendors: [nvidia, amd, intel, apple, cpu]
  refused_architectures: [opt]
  other_names: [llamacpp]
  largest_batch: 256
  # llama-server fills a logical batch (-b) with prompts, and cuts it into passes (-ub).
  scheduler: {least_step_tokens: 2048, request_ms: 2, saves_states: never, windows_are_rings: true}
  places_layers: true
  traits:
    pass_tokens: 512
    activation_bytes: 4
    runtime_mib: 256
    cache_step_tokens: 256
    window_holds_pass: each
    window_architectures: [afmoe, cohere2, cohere2moe, cohere2_moe, deepseek_v4, exaone4, exaone_moe, gemma2, gemma3_text,
      gemma3n_text, gemma4_text, gemma4_unified_text, gpt_oss, laguna, lfm2, llama4_text, mellum, mimo2, mimo_v2_flash,
      olmo2, olmo3, plamo3, smallthinker, step35]
    embedding_on_host: true
    accumulates_in_fp16: true
    least_streamed_tokens: 32
    blocks_in_order: true
    reserves_pass_logits: true
    unifies_slots: true
    experimental_splits: [tensor]
    # By a config's model_type, and then by the name in a GGUF file for those that have no other here.
    unsplit_architectures: [deepseek_v2, deepseek_v3, deepseek_v32, falcon_h1, falcon_mamba, gemma3n_text, glm4_moe_lite,
      glm_moe_dsa, granitemoehybrid, kimi_k2, kimi_linear, minimax_m2, mistral4, nemotron_h, olmo2, olmo3,
      bailingmoe3, bitnet, clover_moe, dots3note, flint, grok, hy_v4, inkling2, inkling2_loop, jamba, kimi-k31, laguna,
      limite, mamba, mamba2, mellum, minicpm3, minimax-01, minimax-m3, mistral-large4, mpt, olmoe, plamo2, qwen3tts, t5,
      xing4_0, zaya1]
    # CUDA, HIP, SYCL, Metal and the CPU.
    back_ends:
      - {vendor: nvidia, mask_bytes: 2, widens_cache: true, head_unpack_bytes: [[Q8_0, 0.8], [Q4_0, 0.8]], gathers_cells: true}
      - {vendor: amd, mask_bytes: 2, widens_cache: true, head_unpack_bytes: [[Q8_0, 0.6], [Q4_0, 1.2]]}
      - {vendor: intel, mask_bytes: 2, widens_cache: true}
      - {vendor: apple, mask_bytes: 2, widens_cache: true, head_unpack_bytes: [[Q8_0, 0.8], [Q4_0, 0.8]], gathers_cells: true}
      - {vendor: cpu, mask_bytes: 4, gathers_cells: true, least_blas_tokens: 32}
  read_from:
    family: src/llama-quant.cpp, gguf-py/gguf/constants.py
    container: src/llama-model-loader.cpp
    converted_as_they_are: conversion/gpt_oss.py
    unquantized_bytes: src/llama-quant.cpp, conversion/base.py
    stores_buffers: conversion/llama.py
    pruning: src/llama-quant.cpp
    drop_renumbers_blocks: src/llama-quant.cpp
    variant_block_counts: src/models/deepseek2.cpp, src/models/gemma2.cpp, src/models/gemma3.cpp, src/models/exaone4.cpp
    kv_bits: common/arg.cpp, ggml/src/ggml-common.h
    kv_group: src/llama-context.cpp
    splits: common/arg.cpp, docs/multi-gpu.md
    vendors: docs/build.md
    refused_architectures: src/llama-arch.cpp
    largest_batch: src/llama-cparams.h
    places_layers: common/arg.cpp
    scheduler.least_step_tokens: common/common.h, tools/server/server-context.cpp
    scheduler.request_ms: "assumed: for HTTP and the tokeniser"
    scheduler.saves_states: tools/server/server-context.cpp, with the --ctx-checkpoints 0 that is exported
    scheduler.windows_are_rings: src/llama-kv-cache-iswa.cpp, src/llama-kv-cache.cpp
    traits.pass_tokens: common/common.h
    traits.activation_bytes: src/llama-graph.cpp
    traits.runtime_mib: "assumed: for a back end's own pools, with two published runs that only just fit in view"
    traits.cache_step_tokens: src/llama-context.cpp
    traits.window_holds_pass: src/llama-kv-cache-iswa.cpp
    traits.window_architectures: src/llama-model.cpp, and each architecture's file in src/models
    traits.embedding_on_host: src/llama-model.cpp, src/llama-arch.cpp
    traits.accumulates_in_fp16: ggml/src/ggml-cuda/ggml-cuda.cu
    traits.least_streamed_tokens: ggml/src/ggml-cuda/ggml-cuda.cu
    traits.blocks_in_order: src/llama-model.cpp
    traits.reserves_pass_logits: >-
      src/llama-context.cpp; measured on build 9222. The llama-server of this release reserves only a row for each slot
    traits.unifies_slots: src/llama-batch.cpp, src/llama-kv-cache.cpp, tools/server/server.cpp
    traits.experimental_splits: docs/multi-gpu.md
    traits.unsplit_architectures: src/llama-arch.cpp
    traits.back_ends: >-
      src/llama-graph.cpp, ggml/src/ggml-cuda/fattn.cu, ggml/src/ggml-sycl/fattn.cpp,
      ggml/src/ggml-metal/ggml-metal-ops.cpp, ggml/src/ggml-blas/ggml-blas.cpp. The CPU's mask is measured on build 9222.
      head_unpack_bytes is measured for Q8_0 on NVIDIA (ik_llama.cpp discussion 357) and for AMD (llama.cpp issue 27796),
      and assumed for the rest

qnn:
  summary: fixed graphs on a Snapdragon's HTP
  source: pytorch/executorch 004c2a67; aimet-onnx 2.42.0
  family: qnn
  uncompressed: FP16
  other_spellings: {F16: FP16, INT8: W8A8}
  pruning: [none, drop]
  kv_bits: {F16: 16, INT8: 8}
  splits: []
  vendors: [qualcomm]
  traits: {pass_tokens: 128, runtime_mib: 128, fixed_shapes: true}
  read_from:
    family: backends/qualcomm/quantizer/quantizer.py
    pruning: "assumed: a graph can be compiled from a checkpoint with fewer blocks"
    kv_bits: "assumed: the cache has the width of the activations, or 8 bits"
    splits: "assumed: a phone has one HTP"
    vendors: backends/qualcomm/quantizer/quantizer.py
    traits.pass_tokens: examples/qualcomm/oss_scripts/llama/README.md, whose examples use it, as of commit 0300e224
    traits.runtime_mib: "assumed: for the runtime's libraries and scratch memory"
    traits.fixed_shapes: examples/qualcomm/oss_scripts/llama/README.md, as of commit 0300e224

generic:
  summary: an imagined runtime that runs any mix, for design studies
  source: defined here
  family: affine
  uncompressed: FP16
  other_spellings: {F16: FP16, BF16: FP16, F32: FP32}
  pruning: [none, low, medium, high, drop]
  scheduler: {usual_cap: 256, paged_cache: true}
  kv_bits: {F16: 16, INT8: 8}
  splits: [tensor, pipeline]
  vendors: [nvidia, amd, intel, apple, qualcomm, cpu]
  places_layers: true
  traits: {pass_tokens: 2048, runtime_mib: 256}
