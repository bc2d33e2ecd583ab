# What each engine can load, and how it runs a model. The fields are those of engines.Engine.
llama.cpp:
  summary: GGUF files on GPUs, Apple silicon and CPUs
  source: llama.cpp f5e6915c2, src/llama-quant.cpp and gguf-py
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
  # src/models: DeepSeek's "lite" and GLM's gating, Gemma 27B's attention scale, EXAONE 32B's window.
  variant_block_counts: {deepseek_v2: [26, 27], deepseek_v3: [26, 27, 48], glm4_moe_lite: [47, 48], gemma2: [46],
                         gemma3_text: [62], exaone4: [64]}
  # A cached row is one head wide, and its blocks hold 32 values.
  kv_bits: {F16: 16, Q8_0: 8.5, Q4_0: 4.5}
  kv_group: 32
  splits: [layer]
  vendors: [nvidia, amd, intel, apple, cpu]
  refused_architectures: [opt]
  other_names: [llamacpp]
  largest_batch: 256
  # llama-server fills a logical batch (-b) with prompts, and cuts it into passes (-ub).
  scheduler: {least_step_tokens: 2048, request_ms: 2}
  places_layers: true
  # The cache: src/llama-context.cpp and llama-kv-cache-iswa.cpp. Only these of src/models keep a window.
  traits: {pass_tokens: 512, activation_bytes: 4, runtime_mib: 256, cache_step_tokens: 256, window_holds_pass: each,
           window_architectures: [afmoe, cohere2, cohere2moe, cohere2_moe, deepseek_v4, exaone4, exaone_moe, gemma2, gemma3_text,
             gemma3n_text, gemma4_text, gemma4_unified_text, gpt_oss, laguna, lfm2, llama4_text, mellum, mimo2, mimo_v2_flash,
             olmo2, olmo3, plamo3, smallthinker, step35],
           embedding_on_host: true, accumulates_in_fp16: true, least_streamed_tokens: 32, blocks_in_order: true}

qnn:
  summary: fixed graphs on a Snapdragon's HTP
  source: pytorch/executorch 004c2a67, backends/qualcomm; aimet-onnx 2.42.0
  family: qnn
  uncompressed: FP16
  other_spellings: {F16: FP16, INT8: W8A8}
  pruning: [none, drop]
  kv_bits: {F16: 16, INT8: 8}
  splits: []
  vendors: [qualcomm]
  traits: {pass_tokens: 128, runtime_mib: 128, fixed_shapes: true}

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
