# vLLM, SGLang and TensorRT-LLM. The fields are those of engines.Engine.
vllm: &vllm
  summary: batched serving on NVIDIA, AMD and Intel GPUs
  source: vLLM 0.35.0 and compressed-tensors ac8e2ba8; which integer schemes run on AMD and Intel was not checked
  family: compressed-tensors
  container: safetensors
  uncompressed: BF16
  unsearched_formats: [F16, FP8_BLOCK, MXFP4A16, W4A16_ASYM]
  other_spellings: {FP16: F16, INT8: W8A8, FP8_DYNAMIC: FP8}
  # Published checkpoints leave a delta net's step sizes and an indexer's head weights alone too.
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
  # As for Marlin, in fused_moe/oracle/mxfp4.py. Its other kernels pad about as much.
  expert_padding: {MXFP4: [256, 128], MXFP4A16: [256, 128]}
  pruning: [none, drop]
  kv_bits: {F16: 16, FP8: 8}
  # The two times are fitted by benchmarks/open_loop.py.
  scheduler: {usual_cap: 256, paged_cache: true, works_ahead: true, prompt_token_us: 0.2}
  splits: [tensor, pipeline, expert]
  vendors: [nvidia, amd, intel]
  least_compute_capability: 7.5
  # Before 8.9, FP8 loads as weight-only through the Marlin kernel, which is NVIDIA's alone.
  weight_only_fp8_vendors: [nvidia]
  refused_from_compute_capability: {W8A8: 10.0}
  needs_compute_capability: {MXFP4: 8.0, MXFP4A16: 8.0}
  # Elsewhere NVFP4 is only emulated.
  format_vendors: {NVFP4: [nvidia], NVFP4A16: [nvidia]}
  # vllm/config/model.py, _FLOAT16_NOT_SUPPORTED_MODELS. It loads gpt-oss's experts beside BF16 alone.
  bf16_architectures: [gemma2, gemma3, gemma3_text, glm4, gpt_oss]
  # Where FlashAttention and FlashInfer cannot serve, Triton's kernels do, and they need FP8 arithmetic.
  narrow_kv: {least: 8.0, least_for_latent: 8.9, least_for_sinks: 8.9}
  # The server's defaults: vllm/engine/arg_utils.py, get_batch_defaults. It keeps the A100 and GB10 at the least.
  # Logits and collectives are from vLLM's own start-up reports: see docs/validation/memory.md. The indexer's keys are
  # FP8 with a scale for each 128. Pages: platforms/interface.py.
  traits: &vllm_traits {pass_tokens: 2048, pass_tokens_from_gib: [[70, 8192], [160, 16384]],
                        small_pass_architectures: [sm80, sm121], runtime_mib: 1024, logit_bytes: 15,
                        collective_mib: [[pcie, 256], [other, 1900]], window_holds_pass: once, index_bits: 8.25,
                        pages_match_state: true, keeps_expert_buffers: true}

sglang:
  <<: *vllm
  summary: batched serving on NVIDIA and AMD GPUs, with a prefix tree for its cache
  source: SGLang 1.0.1, srt/layers/quantization and srt/arg_groups; its memory and cache rules are taken to be vLLM's
  vendors: [nvidia, amd]
  # Each of its compressed-tensors schemes asks for 8.0 or more, and it has no weight-only way to run NVFP4.
  least_compute_capability: 8.0
  needs_compute_capability: {NVFP4: 10.0}
  divides_experts_evenly: true
  traits: {<<: *vllm_traits, pass_tokens_from_gib: [[20, 4096], [60, 8192], [160, 16384]], small_pass_architectures: []}

tensorrt-llm:
  <<: *vllm
  summary: batched serving on NVIDIA GPUs
  source: vLLM's storage and fusion rules, taken to hold here too; the device limits are unverified
  vendors: [nvidia]
  least_compute_capability: 8.0
  weight_only_fp8_vendors: []
  refused_from_compute_capability: {}
  needs_compute_capability: {NVFP4: 10.0, NVFP4A16: 10.0, MXFP4: 9.0, MXFP4A16: 9.0}
  divides_experts_evenly: true
  other_names: [trtllm]
  traits: {pass_tokens: 8192, runtime_mib: 1024, memory_share: 0.95, collective_mib: [[pcie, 256], [other, 1900]]}
