# What each engine can load, and how it runs a model. The fields are those of engines.Engine.
# `read_from` gives each rule's file within the release or its package, or says that it is measured or assumed.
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
  # Llama 4 Maverick has no norm on its queries and keys.
  variant_expert_counts: {llama4_text: [128]}
  # A cached row is one head wide, and its blocks hold 32 values.
  kv_bits: {F16: 16, Q8_0: 8.5, Q4_0: 4.5}
  kv_group: 32
  splits: [layer, tensor]
  vendors: [nvidia, amd, intel, apple, cpu]
  refused_architectures: [opt]
  other_names: [llamacpp]
  largest_batch: 256
  # llama-server fills a logical batch (-b) with prompts, and cuts it into passes (-ub).
  scheduler: {least_step_tokens: 2048, request_ms: 2, saves_states: never, windows_are_rings: true,
              checkpoints: 4, checkpoint_tokens_from_end: 4, host_cache: evicted, usual_host_cache_gib: 8,
              host_save_gb_s: 1.3}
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
    variant_expert_counts: src/models/llama4.cpp
    kv_bits: common/arg.cpp, ggml/src/ggml-common.h
    kv_group: src/llama-context.cpp
    splits: common/arg.cpp, docs/multi-gpu.md
    vendors: docs/build.md
    refused_architectures: src/llama-arch.cpp
    largest_batch: src/llama-cparams.h
    places_layers: common/arg.cpp
    scheduler.least_step_tokens: common/common.h, tools/server/server-context.cpp
    scheduler.request_ms: "assumed: for HTTP and the tokeniser"
    scheduler.saves_states: tools/server/server-context.cpp, apart from its checkpoints
    scheduler.checkpoints: "assumed: exported in place of its 32, to hold those of a conversation's last two turns"
    scheduler.checkpoint_tokens_from_end: tools/server/server-context.cpp
    scheduler.host_cache: tools/server/server-task.cpp
    scheduler.usual_host_cache_gib: common/common.h
    scheduler.host_save_gb_s: "measured: the middle of three users' logs, which show 0.7 to 2.5, such as mostlygeek/llama-swap#560"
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

vllm:
  summary: batched serving on NVIDIA, AMD and Intel GPUs
  source: vLLM 0.35.0
  family: compressed-tensors
  container: safetensors
  uncompressed: BF16
  unsearched_formats: [F16, FP8_BLOCK, MXFP4A16, W4A16_ASYM]
  other_spellings: {FP16: F16, INT8: W8A8, FP8_DYNAMIC: FP8}
  kept_roles: [token_embd, per_layer_token_embd, output, ssm_beta, ssm_alpha, ssm_ba, ssm_x, ssm_dt, indexer.attn_k,
               indexer.proj, hc_attn_down, hc_attn_up, hc_ffn_down, hc_ffn_up]
  # Its Falcon-H1 looks both mixers up under names that the checkpoint does not have.
  unmatched_roles: {falcon_h1: [ssm_in, ssm_out, attn_q, attn_k, attn_v, attn_output]}
  fused:
    - [attn_q, attn_k, attn_v]
    - [attn_q_a, attn_kv_a_mqa]
    - [attn_qkv, attn_gate]
    - [ssm_beta, ssm_alpha]
    - [ffn_gate, ffn_up]
    - [ffn_gate_shexp, ffn_up_shexp]
    - [ffn_gate_exps, ffn_up_exps, ffn_down_exps]
  whole_groups: true
  # As for Marlin. Its other kernels pad about as much.
  expert_padding: {MXFP4: [256, 128], MXFP4A16: [256, 128]}
  pruning: [none, drop]
  kv_bits: {F16: 16, FP8: 8}
  splits: [tensor, pipeline, expert]
  disaggregates: true
  handover_ms: 100
  vendors: [nvidia, amd, intel]
  least_compute_capability: 7.5
  # A format that is only emulated, by expanding its weights in every pass, is not listed.
  kernels:
    fp8: {formats: [FP8, FP8_BLOCK, MXFP8], vendors: [nvidia, amd, intel], needs_arithmetic: true}
    fp8_marlin: {formats: [FP8, FP8_BLOCK, MXFP8], vendors: [nvidia], weight_only: true}
    int8: {formats: [W8A8], vendors: [nvidia, amd, intel], below_capability: 10.0}
    integer_weights:
      formats: [W8A16, W8A16_G32, W8A16_CHANNEL, W4A16, W4A16_G32, W4A16_G64, W4A16_CHANNEL, W4A16_ASYM,
                W4A16_ASYM_G32, W4A16_ASYM_G64]
      vendors: [nvidia, amd, intel]
    nvfp4: {formats: [NVFP4, NVFP4A16], vendors: [nvidia]}
    mxfp4: {formats: [MXFP4, MXFP4A16], vendors: [nvidia, intel], least_capability: 8.0}
    mxfp4_aiter: {formats: [MXFP4], vendors: [amd], layers: dense, needs_arithmetic: true}
    mxfp4_quark: {formats: [MXFP4], vendors: [amd], layers: experts, origins: [published], needs_arithmetic: true}
    mxfp4_release: {formats: [MXFP4], vendors: [amd], layers: experts, origins: [original]}
  sparse_attention_generations: [9, 10, 12]
  bf16_architectures: [gemma2, gemma3, gemma3_text, glm4, gpt_oss]
  # Where FlashAttention and FlashInfer cannot serve, Triton's kernels do, and they need FP8 arithmetic.
  narrow_kv: {least: 8.0, least_for_latent: 8.9, least_for_sinks: 8.9}
  skips_tower_of: all
  usual_memory_share: 0.92
  scheduler: {usual_cap: 256, paged_cache: true, works_ahead: true, prompt_token_us: 0.2, gathering_steps: 30,
              gathers_each_pass: true, routes_to_devices: on_one_machine,
              prefix_page_tokens: 64, saves_states: at_pages, host_cache: copies}
  pools: {cap_within_blocks: true, page_step_tokens: 64}
  # It keeps the A100 and the GB10 at the smallest pass. The indexer's keys are FP8 with a scale for each 128.
  traits: {pass_tokens: 2048, pass_tokens_from_gib: [[70, 8192], [160, 16384]], small_pass_architectures: [sm80, sm121],
           runtime_mib: 1024, logit_bytes: 15, collective_mib: [[pcie, 256], [other, 1900]], window_holds_pass: once,
           index_bits: 8.25, pages_match_state: true, keeps_expert_buffers: true}
  read_from:
    family: model_executor/layers/quantization/compressed_tensors/compressed_tensors.py
    container: model_executor/model_loader/default_loader.py
    kept_roles: "assumed: what published recipes leave at 16 bits"
    unmatched_roles: model_executor/models/falcon_h1.py
    fused: model_executor/models/llama.py, model_executor/models/deepseek_v2.py, model_executor/models/qwen3_5.py
    whole_groups: model_executor/layers/quantization/compressed_tensors/schemes/compressed_tensors_wNa16.py
    expert_padding: model_executor/layers/fused_moe/oracle/mxfp4.py
    pruning: "measured: it loads checkpoints with a block dropped, in tests/engines"
    kv_bits: config/cache.py
    splits: config/parallel.py
    disaggregates: distributed/kv_transfer/kv_connector/v1/nixl/connector.py
    handover_ms: "assumed: as for SGLang and TensorRT-LLM"
    vendors: platforms/cuda.py, platforms/rocm.py, platforms/xpu.py
    least_compute_capability: model_executor/layers/quantization/compressed_tensors/schemes/compressed_tensors_wNa16.py
    kernels.fp8: model_executor/kernels/linear/__init__.py, model_executor/layers/fused_moe/experts/triton_moe.py
    kernels.fp8_marlin: model_executor/layers/quantization/compressed_tensors/schemes/compressed_tensors_w8a16_fp8.py
    kernels.int8: model_executor/kernels/linear/__init__.py; the limit of 10.0 is that of its compiled CUTLASS kernel
    kernels.integer_weights: model_executor/kernels/linear/__init__.py; assumed for experts on AMD and for Intel
    kernels.nvfp4: model_executor/kernels/linear/__init__.py
    kernels.mxfp4: model_executor/layers/quantization/compressed_tensors/schemes/compressed_tensors_w4a4_mxfp4.py,
      model_executor/layers/quantization/compressed_tensors/compressed_tensors_moe/compressed_tensors_moe_w4a4_mxfp4.py
    kernels.mxfp4_aiter: model_executor/kernels/linear/mxfp4/aiter.py
    kernels.mxfp4_quark: "assumed: such a checkpoint is in the files of AMD's Quark, which have their own loader"
    kernels.mxfp4_release: "measured: published runs of gpt-oss on the MI300X and the MI355X"
    sparse_attention_generations: v1/attention/backends/mla/flashmla_sparse.py,
      v1/attention/backends/mla/flashinfer_mla_sparse.py
    bf16_architectures: config/model.py, model_executor/layers/quantization/mxfp4.py
    narrow_kv: v1/attention/backends/triton_attn.py, v1/attention/backends/flashinfer.py
    skips_tower_of: config/multimodal.py
    usual_memory_share: "assumed: the default of earlier releases, which refuse a share near 1"
    scheduler.usual_cap: engine/arg_utils.py; the default below 70 GiB, which is 1,024 above
    scheduler.paged_cache: v1/core/block_pool.py
    scheduler.works_ahead: v1/core/sched/async_scheduler.py
    scheduler.gathering_steps: v1/engine/core.py, with the --prefill-schedule-interval that is exported
    scheduler.gathers_each_pass: config/scheduler.py
    scheduler.routes_to_devices: engine/arg_utils.py, with the --data-parallel-multi-port-external-lb that is exported
    scheduler.prefix_page_tokens: config/cache.py
    scheduler.host_cache: distributed/kv_transfer/kv_connector/v1/offloading/scheduler.py
    scheduler.saves_states: platforms/interface.py, v1/core/sched/scheduler.py
    scheduler.prompt_token_us: "measured: fitted to published runs by benchmarks/open_loop.py"
    pools.cap_within_blocks: config/compilation.py, v1/core/kv_cache_planning.py
    pools.page_step_tokens: config/cache.py, platforms/interface.py
    traits.pass_tokens: engine/arg_utils.py
    traits.pass_tokens_from_gib: engine/arg_utils.py
    traits.small_pass_architectures: engine/arg_utils.py
    traits.runtime_mib: "measured: its own start-up reports, as in docs/validation/memory.md"
    traits.logit_bytes: "measured: its own start-up reports, as in docs/validation/memory.md"
    traits.collective_mib: "measured: its own start-up reports, as in docs/validation/memory.md"
    traits.window_holds_pass: v1/core/kv_cache_coordinator.py
    traits.index_bits: v1/attention/backends/mla/indexer.py
    traits.pages_match_state: platforms/interface.py
    traits.keeps_expert_buffers: model_executor/layers/fused_moe/modular_kernel.py

sglang:
  summary: batched serving on NVIDIA and AMD GPUs, with a prefix tree for its cache
  source: SGLang 1.0.1
  family: compressed-tensors
  container: safetensors
  uncompressed: BF16
  unsearched_formats: [F16, FP8_BLOCK, MXFP4A16, W4A16_ASYM]
  other_spellings: {FP16: F16, INT8: W8A8, FP8_DYNAMIC: FP8}
  kept_roles: [token_embd, per_layer_token_embd, output, ssm_beta, ssm_alpha, ssm_ba, ssm_x, ssm_dt, indexer.attn_k,
               indexer.proj, hc_attn_down, hc_attn_up, hc_ffn_down, hc_ffn_up]
  # Its Falcon-H1 looks the MLP up under another name than the checkpoint's, as well as both mixers.
  unmatched_roles: {falcon_h1: [ssm_in, ssm_out, attn_q, attn_k, attn_v, attn_output, ffn_gate, ffn_up, ffn_down]}
  fused:
    - [attn_q, attn_k, attn_v]
    - [attn_q_a, attn_kv_a_mqa]
    - [attn_qkv, attn_gate]
    - [ssm_beta, ssm_alpha]
    - [ffn_gate, ffn_up]
    - [ffn_gate_shexp, ffn_up_shexp]
    - [ffn_gate_exps, ffn_up_exps, ffn_down_exps]
  whole_groups: true
  expert_padding: {MXFP4: [256, 128], MXFP4A16: [256, 128]}
  pruning: [none, drop]
  kv_bits: {F16: 16, FP8: 8}
  splits: [tensor, pipeline, expert]
  disaggregates: true
  handover_ms: 100
  divides_experts_evenly: true
  vendors: [nvidia, amd]
  least_compute_capability: 8.0
  kernels:
    fp8: {formats: [FP8, FP8_BLOCK], vendors: [nvidia, amd], needs_arithmetic: true}
    fp8_marlin: {formats: [FP8], vendors: [nvidia], layers: dense, weight_only: true}
    fp8_block_marlin: {formats: [FP8_BLOCK], vendors: [nvidia], layers: dense, origins: [published, original],
                       weight_only: true}
    mxfp8: {formats: [MXFP8], vendors: [nvidia], least_capability: 10.0}
    int8: {formats: [W8A8], vendors: [nvidia], layers: dense, below_capability: 10.0}
    integer_marlin:
      formats: [W8A16, W8A16_G32, W8A16_CHANNEL, W4A16, W4A16_G32, W4A16_G64, W4A16_CHANNEL, W4A16_ASYM,
                W4A16_ASYM_G32, W4A16_ASYM_G64]
      vendors: [nvidia]
    integer_triton: {formats: [W4A16, W4A16_G32], vendors: [amd], layers: experts}
    # Before 10.0 it leaves the inputs at 16 bits.
    nvfp4: {formats: [NVFP4, NVFP4A16], vendors: [nvidia]}
    mxfp4_marlin: {formats: [MXFP4, MXFP4A16], vendors: [nvidia], weight_only: true}
    mxfp4_quark: {formats: [MXFP4], vendors: [amd], origins: [published], needs_arithmetic: true}
    mxfp4_release: {formats: [MXFP4], vendors: [amd], layers: experts, origins: [original]}
  sparse_attention_generations: [9, 10, 12]
  bf16_architectures: [gpt_oss]
  narrow_kv: {least: 8.0, least_for_latent: 8.9, least_for_sinks: 8.9}
  # Kimi K3 is read as kimi_linear. Gemma 4's unified models are not among them.
  skips_tower_of: [gemma4_text, deepseek_v4, kimi_linear]
  scheduler: {usual_cap: 256, paged_cache: true, works_ahead: true, prompt_token_us: 0.2, gathering_steps: 30,
              saves_states: at_chunks, state_chunk_tokens: 64, host_cache: copies, routes_to_devices: in_a_prefill_pool}
  # A window is trimmed every 128 tokens, and a page of up to 64 lies at each of its ends.
  pools: {states_per_request: 1, states_with_prefix_cache: 5, float32_states: true, windows_apart: true,
          window_slack_tokens: 256, passes_in_flight: 2}
  static_share:
    fixed_mib: 512
    token_mib: 1.5
    least_tokens: 2048
    rank_mib: 128
    request_mib: 2
    split_request_mib: 3
    large_batch: 300
    large_split_request_mib: 1.5
    graph_sizes: [[4, 32, 4], [48, 256, 16], [288, 512, 32], [576, 1024, 64], [1280, 4096, 256], [4608, 1048576, 512]]
    graph_mib: 8
    latent_graphs_mib: 1536
    large_device_gib: 60
    large_device_least_mib: 10240
    tower_factor: 0.95
    amd_factor: 0.85
    amd_context_tokens: 8192
  # These architectures trim their windows with every attention back end. Gemma 3, for one, does not on an H100.
  traits: {pass_tokens: 2048, pass_tokens_from_gib: [[20, 4096], [60, 8192], [160, 16384]], runtime_mib: 1024,
           logit_bytes: 15, collective_mib: [[pcie, 256], [other, 1900]], window_holds_pass: once, index_bits: 8.25,
           shares_default_pass: true,
           window_architectures: [gpt_oss, llama4_text, gemma4_text, gemma4_unified_text, deepseek_v4, laguna, mellum,
                                  mimo_v2_flash, step3p5],
           keeps_expert_buffers: true}
  read_from:
    family: srt/layers/quantization/compressed_tensors/compressed_tensors.py
    container: srt/model_loader/loader.py
    kept_roles: "assumed: what published recipes leave at 16 bits"
    unmatched_roles: srt/models/falcon_h1.py
    fused: srt/models/qwen3_5.py, srt/models/deepseek_v2.py, srt/layers/quantization/compressed_tensors/compressed_tensors.py
    whole_groups: srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_wNa16.py
    expert_padding: srt/layers/quantization/mxfp4.py
    pruning: "assumed: a checkpoint with a block dropped is an ordinary, shorter one"
    kv_bits: srt/arg_groups/fields/model.py
    splits: srt/arg_groups/fields/parallel.py
    disaggregates: srt/disaggregation/common/conn.py
    handover_ms: "measured: what published runs under light load take longer, by benchmarks/two_pools.py"
    divides_experts_evenly: srt/layers/moe/fused_moe_triton/layer.py
    vendors: srt/configs/model_config.py; its Intel back end is left out
    least_compute_capability: srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_wNa16.py
    kernels.fp8: srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_w8a8_fp8.py,
      srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_w8a8_fp8_moe.py
    kernels.fp8_marlin: srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_w8a16_fp8.py
    kernels.fp8_block_marlin: srt/layers/quantization/fp8.py
    kernels.mxfp8: srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_w8a8_mxfp8.py
    kernels.int8: srt/layers/quantization/compressed_tensors/compressed_tensors.py,
      srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_w8a8_int8.py; the limit of 10.0 is that of
      sgl-kernel's int8_scaled_mm, as its users report it
    kernels.integer_marlin: srt/layers/quantization/compressed_tensors/schemes/compressed_tensors_wNa16.py
    kernels.integer_triton: srt/layers/quantization/compressed_tensors/compressed_tensors.py
    kernels.nvfp4: srt/layers/quantization/compressed_tensors/compressed_tensors.py
    kernels.mxfp4_marlin: srt/layers/quantization/compressed_tensors/compressed_tensors.py
    kernels.mxfp4_quark: "measured: published runs on the MI355X"
    kernels.mxfp4_release: srt/arg_groups/model_overrides/gpt_oss.py
    sparse_attention_generations: srt/arg_groups/overrides.py; it chooses only among kernels of these generations
    bf16_architectures: srt/arg_groups/model_overrides/gpt_oss.py
    narrow_kv: "assumed: before 9.0, latent attention and sinks run on Triton, whose FP8 needs 8.9"
    skips_tower_of: srt/server_args.py
    scheduler.usual_cap: srt/arg_groups/memory_hook.py; the batch that it captures graphs for on an 80 GB device
    scheduler.paged_cache: srt/mem_cache/memory_pool.py
    scheduler.works_ahead: srt/managers/scheduler.py
    scheduler.gathering_steps: srt/arg_groups/fields/schedule.py, with the --enable-prefill-delayer that is exported
    scheduler.routes_to_devices: srt/managers/io_struct.py; only between pools does the exported router name a rank as it reads one
    scheduler.saves_states: srt/mem_cache/common.py
    scheduler.host_cache: srt/arg_groups/fields/memory.py; its default policy is write_through
    scheduler.state_chunk_tokens: srt/runtime_context.py; the chunk of most models
    scheduler.prompt_token_us: "assumed: as measured for vLLM, which has the same tokeniser"
    pools.states_per_request: srt/mem_cache/kv_cache_configurator.py
    pools.states_with_prefix_cache: srt/mem_cache/kv_cache_configurator.py; a few families need only 3
    pools.float32_states: srt/configs/mamba_utils.py
    pools.windows_apart: srt/model_executor/pool_configurator.py
    pools.window_slack_tokens: srt/model_executor/pool_configurator.py, srt/environ.py
    pools.passes_in_flight: srt/model_executor/pool_configurator.py
    static_share: srt/arg_groups/memory_hook.py, srt/arg_groups/cuda_graph_hook.py
    traits.pass_tokens: srt/arg_groups/memory_hook.py
    traits.pass_tokens_from_gib: srt/arg_groups/memory_hook.py
    traits.shares_default_pass: srt/arg_groups/parallel_hook.py
    traits.runtime_mib: "assumed: it lies within what static_share keeps free"
    traits.logit_bytes: "assumed: it lies within what static_share keeps free"
    traits.keeps_expert_buffers: "assumed: it lies within what static_share keeps free"
    traits.collective_mib: "assumed: as measured for vLLM, which also uses NCCL"
    traits.window_holds_pass: srt/model_executor/pool_configurator.py
    traits.window_architectures: srt/configs/model_config.py, srt/arg_groups/model_overrides/gemma2_gemma3.py
    traits.index_bits: srt/model_executor/pool_configurator.py

tensorrt-llm:
  summary: batched serving on NVIDIA GPUs
  source: NVIDIA/TensorRT-LLM 21156a7, or the commit beside a file; it has not been run
  family: compressed-tensors
  container: safetensors
  uncompressed: BF16
  # Block FP8 is searched, since it is the only FP8 that a recipe can give the experts.
  unsearched_formats: [F16, MXFP4A16]
  other_spellings: {FP16: F16, FP8_DYNAMIC: FP8, INT8: W8A8}
  other_names: [trtllm]
  kept_roles: [token_embd, per_layer_token_embd, output, ssm_beta, ssm_alpha, ssm_ba, ssm_x, ssm_dt, indexer.attn_k,
               indexer.proj, hc_attn_down, hc_attn_up, hc_ffn_down, hc_ffn_up]
  fused:
    - [attn_q, attn_k, attn_v]
    - [attn_q_a, attn_kv_a_mqa]
    - [attn_qkv, attn_gate]
    - [ssm_beta, ssm_alpha]
    - [ffn_gate, ffn_up]
    - [ffn_gate_shexp, ffn_up_shexp]
    - [ffn_gate_exps, ffn_up_exps, ffn_down_exps]
  whole_groups: true
  expert_padding: {MXFP4: [128, 128], MXFP4A16: [128, 128]}
  pruning: [none, drop]
  kv_bits: {F16: 16, FP8: 8}
  splits: [tensor, pipeline, expert]
  disaggregates: true
  handover_ms: 100
  divides_experts_evenly: true
  vendors: [nvidia]
  least_compute_capability: 8.0
  kernels:
    fp8: {formats: [FP8], vendors: [nvidia], layers: dense, needs_arithmetic: true}
    # Experts need one scale for a whole matrix, as ModelOpt writes it. A recipe has one for each row.
    fp8_experts: {formats: [FP8], vendors: [nvidia], layers: experts, origins: [published, original],
                  needs_arithmetic: true}
    fp8_block: {formats: [FP8_BLOCK], vendors: [nvidia], least_capability: 9.0}
    nvfp4: {formats: [NVFP4], vendors: [nvidia], least_capability: 10.0}
    mxfp4: {formats: [MXFP4, MXFP4A16], vendors: [nvidia], least_capability: 9.0, weight_only: true}
  sparse_attention_generations: [9, 10, 12]
  bf16_architectures: [gpt_oss]
  narrow_kv: {least: 8.0, least_for_latent: 8.9, least_for_sinks: 8.9}
  scheduler: {usual_cap: 256, paged_cache: true, works_ahead: true, prompt_token_us: 0.2, gathering_steps: 60,
              prefix_page_tokens: 32, saves_states: never, host_cache: evicted}
  pools: {states_per_request: 1}
  traits: {pass_tokens: 8192, runtime_mib: 1024, memory_share: 0.95, collective_mib: [[pcie, 256], [other, 1900]]}
  read_from:
    family: tensorrt_llm/models/quant_config_utils.py
    container: docs/source/features/quantization.md at 03e27c7
    kept_roles: "assumed: what published recipes leave at 16 bits"
    fused: "assumed: it joins the matrices that the other servers join"
    whole_groups: "assumed: a group of weights that shares a scale is not cut between devices"
    expert_padding: tensorrt_llm/_torch/modules/fused_moe/fused_moe_cutlass.py at 004299a
    pruning: "assumed: a checkpoint with a block dropped is an ordinary, shorter one"
    kv_bits: tensorrt_llm/models/quant_config_utils.py
    splits: "assumed: as the flags of trtllm-serve suggest"
    disaggregates: "measured: InferenceX publishes such runs"
    handover_ms: "measured: what published runs under light load take longer, by benchmarks/two_pools.py"
    divides_experts_evenly: "assumed: each device has as many slots for experts"
    vendors: docs/source/features/quantization.md at 03e27c7
    least_compute_capability: docs/source/features/quantization.md at 03e27c7
    kernels.fp8: tensorrt_llm/models/quant_config_utils.py; devices from docs/source/features/quantization.md at 03e27c7
    kernels.fp8_experts: tensorrt_llm/_torch/modules/fused_moe/fused_moe_cutlass.py at 004299a
    kernels.fp8_block: tensorrt_llm/models/quant_config_utils.py; devices from docs/source/features/quantization.md
      at 03e27c7, and assumed for 11.0 and later
    kernels.nvfp4: tensorrt_llm/models/quant_config_utils.py; devices from docs/source/features/quantization.md at 03e27c7
    kernels.mxfp4: tensorrt_llm/models/quant_config_utils.py; assumed for the devices and for dense layers
    sparse_attention_generations: "assumed: the kernels for sparse attention are written for Hopper and Blackwell"
    bf16_architectures: "assumed: weight-only MXFP4 multiplies in BF16"
    narrow_kv: docs/source/features/quantization.md at 03e27c7; assumed for latent attention and sinks
    scheduler.usual_cap: "assumed: a usual batch, and not its default"
    scheduler.paged_cache: docs/source/features/kvcache.md at 0076e93
    scheduler.works_ahead: docs/source/features/overlap-scheduler.md at 081661b
    scheduler.gathering_steps: "assumed: the timeout_iters of attention_dp_config in InferenceX's runs, which is exported"
    scheduler.prefix_page_tokens: "assumed: its usual tokens_per_block"
    scheduler.saves_states: docs/source/features/kvcache.md at 0076e93
    scheduler.host_cache: "assumed: it offloads a block when it evicts it"
    scheduler.prompt_token_us: "assumed: as measured for vLLM, which has the same tokeniser"
    pools.states_per_request: "assumed: each request that may run has a state set aside"
    traits.pass_tokens: "assumed: its usual max_num_tokens"
    traits.runtime_mib: "assumed: as measured for vLLM, which also runs on PyTorch"
    traits.memory_share: "assumed: what published benchmarks give it"
    traits.collective_mib: "assumed: as measured for vLLM, which also uses NCCL"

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
  scheduler: {usual_cap: 256, paged_cache: true, host_cache: evicted}
  kv_bits: {F16: 16, INT8: 8}
  splits: [tensor, pipeline]
  vendors: [nvidia, amd, intel, apple, qualcomm, cpu]
  places_layers: true
  traits: {pass_tokens: 2048, runtime_mib: 256}
