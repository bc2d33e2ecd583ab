# Speculative decoding: what each engine can draft with, the heads that are published, and how much is accepted.

# An engine that is not listed does not speculate. The releases are those of engines.yaml.
#   mtp, eagle3        the architectures for which it runs that kind of head; a draft model and n-grams need none
#   splits             the splits beside which it drafts, by method
#   vocabulary_slack   by how many tokens a draft model's vocabulary may differ from the model's
#   converts_to        the format of a draft that has to be converted for it
#   pads_drafts        whether a step in which no n-gram matched still checks a whole draft
#   separate_buffers   whether the draft has working memory of its own, and does not reuse the model's
#   beside_prompts     by method, the tokens that a request gains in a step that carries a prompt, if it drafts none there
#   replays_after      the methods after whose rejected draft it restores a recurrent state, and runs the pass again
engines:
  llama.cpp:
    source: "src/models/*.cpp (graph_mtp, t_layer_inp), common/speculative.cpp, common/common.h (need_n_rs_seq)"
    mtp: [deepseek_v3, deepseek_v32, deepseek_v4, glm4_moe, glm4_moe_lite, glm_moe_dsa, glm5_next_text, nemotron_h,
          qwen3_next, qwen3_5_text, qwen3_5_moe_text, qwen4_exp_text]
    eagle3: [llama, mistral, granite, gpt_oss, gemma4_text, minimax_m2, qwen3, qwen3_moe, qwen3_next, qwen3_5_text,
             qwen3_5_moe_text, qwen3_vl_text]
    splits: {mtp: [layer], eagle3: [layer], draft: [layer], ngram: [layer, tensor]}
    vocabulary_slack: 128
    converts_to: Q8_0
    separate_buffers: true
    replays_after: [draft, ngram]
  vllm:
    source: "vllm/config/speculative.py, and the models that are SupportsEagle3"
    mtp: &mtp [deepseek_v3, deepseek_v32, deepseek_v4, glm4_moe, glm4_moe_lite, glm_moe_dsa, glm5_next_text, nemotron_h,
               qwen3_next, qwen3_5_text, qwen3_5_moe_text, qwen4_exp_text]
    eagle3: [llama, llama4_text, mistral, granite, granitemoe, deepseek_v2, deepseek_v3, kimi_k2, gpt_oss, gemma4_text,
             minimax_m2, nemotron_h, qwen2, qwen3, qwen3_moe, qwen3_next, qwen3_5_text, qwen3_5_moe_text, qwen3_vl_text]
    splits: {mtp: [tensor, expert], eagle3: [tensor, expert], draft: [tensor], ngram: [tensor, expert]}
  sglang:
    source: "srt/configs/model_config.py, srt/arg_groups/speculative_hook.py, and the models with set_eagle3_layers_to_capture"
    mtp: *mtp
    eagle3: [llama, llama4_text, mistral, deepseek_v2, deepseek_v3, kimi_k2, glm4_moe, glm4_moe_lite, gpt_oss, gemma3_text,
             gemma4_text, minimax_m2, qwen2, qwen2_moe, qwen3, qwen3_moe, qwen3_next, qwen3_5_text, qwen3_5_moe_text,
             qwen3_vl_text]
    splits: {mtp: [tensor, expert], eagle3: [tensor, expert], draft: [tensor], ngram: [tensor]}
    pads_drafts: true
    # srt/speculative/spec_info.py (supports_mixed_chunk)
    beside_prompts: {mtp: 1, eagle3: 1, draft: 0, ngram: 0}
  tensorrt-llm:
    source: "NVIDIA/TensorRT-LLM 00458fc, docs/source/models/supported-models.md and features/speculative-decoding.md"
    mtp: [deepseek_v3, deepseek_v32, deepseek_v4, glm4_moe, glm_moe_dsa, nemotron_h, qwen3_5_moe_text, qwen4_exp_text]
    eagle3: [llama, llama4_text, gpt_oss, qwen3_moe]
    splits: {mtp: [tensor, expert], eagle3: [tensor, expert], draft: [tensor], ngram: [tensor]}
    pads_drafts: true

# The architectures whose releases come with an MTP head that their configs do not mention. A user who names the method is
# believed, but auto does not count on it, since fine-tunes may lack the head.
unstated_mtp_heads: [qwen3_next]

# Published EAGLE-3 heads, by the Hub id of the model that each was trained on, and then by an engine that is said to run it.
# They are from llama.cpp's docs/speculative.md, the documents of vLLM's speculators library,
# github:justLxy/spec-decode-roofline-5090, github:sgl-project/sgl-cookbook@88fe50c5 docs/benchmarks/SpecBundle.md, and
# TensorRT-LLM's features/speculative-decoding.md.
eagle3_heads:
  meta-llama/Llama-3.1-8B-Instruct:
    llama.cpp: yuhuili/EAGLE3-LLaMA3.1-Instruct-8B
    vllm: yuhuili/EAGLE3-LLaMA3.1-Instruct-8B
    sglang: lmsys/SGLang-EAGLE3-Llama-3.1-8B-Instruct-SpecForge
    tensorrt-llm: yuhuili/EAGLE3-LLaMA3.1-Instruct-8B
  meta-llama/Llama-3.3-70B-Instruct:
    llama.cpp: yuhuili/EAGLE3-LLaMA3.3-Instruct-70B
    vllm: RedHatAI/Llama-3.3-70B-Instruct-speculator.eagle3
    sglang: lmsys/SGLang-EAGLE3-Llama-3.3-70B-Instruct-SpecForge
  meta-llama/Llama-4-Scout-17B-16E-Instruct:
    sglang: lmsys/SGLang-EAGLE3-Llama-4-Scout-17B-16E-Instruct-SpecForge
  moonshotai/Kimi-K2-Instruct:
    sglang: AQ-MedAI/Kimi-K2-Instruct-eagle3
  openai/gpt-oss-20b:
    llama.cpp: RedHatAI/gpt-oss-20b-speculator.eagle3
    vllm: RedHatAI/gpt-oss-20b-speculator.eagle3
    sglang: zhuyksir/EAGLE3-gpt-oss-20b-bf16
  openai/gpt-oss-120b:
    llama.cpp: lmsys/EAGLE3-gpt-oss-120b-bf16
    sglang: lmsys/EAGLE3-gpt-oss-120b-bf16
  Qwen/Qwen3-4B:
    llama.cpp: AngelSlim/Qwen3-4B_eagle3
  Qwen/Qwen3-8B:
    llama.cpp: AngelSlim/Qwen3-8B_eagle3
    vllm: RedHatAI/Qwen3-8B-speculator.eagle3
  Qwen/Qwen3-14B:
    llama.cpp: AngelSlim/Qwen3-14B_eagle3
    vllm: RedHatAI/Qwen3-14B-speculator.eagle3
  Qwen/Qwen3-32B:
    llama.cpp: AngelSlim/Qwen3-32B_eagle3
    vllm: RedHatAI/Qwen3-32B-speculator.eagle3
  Qwen/Qwen3-30B-A3B:
    llama.cpp: AngelSlim/Qwen3-a3B_eagle3
  Qwen/Qwen3-30B-A3B-Instruct-2507:
    sglang: lmsys/SGLang-EAGLE3-Qwen3-30B-A3B-Instruct-2507-SpecForge-Nex
  Qwen/Qwen3-235B-A22B-Instruct-2507:
    sglang: lmsys/SGLang-EAGLE3-Qwen3-235B-A22B-Instruct-2507-SpecForge-Meituan
  Qwen/Qwen3-Coder-30B-A3B-Instruct:
    sglang: lmsys/SGLang-EAGLE3-Qwen3-Coder-30B-A3B-Instruct-SpecForge
  Qwen/Qwen3-Coder-480B-A35B-Instruct:
    sglang: lmsys/SGLang-EAGLE3-Qwen3-Coder-480B-A35B-Instruct-SpecForge-EigenAI
  Qwen/Qwen3-Next-80B-A3B-Instruct-FP8:
    sglang: lmsys/SGLang-EAGLE3-Qwen3-Next-80B-A3B-Instruct-FP8-perfect-blend-regenerated

# The probability that a drafted token is kept, once those before it were: the 10th, the 50th and the 90th percentile
# over published pairs of a draft and a kind of text. benchmarks/speculation.py works them out.
acceptance:
  mtp:
    rates: [0.69, 0.83, 0.89]
    source: "SemiAnalysis InferenceX (SPEED-Bench), thc1006's study on an RTX 3090, and kyuz0's runs on Strix Halo"
  eagle3:
    rates: [0.53, 0.77, 0.90]
    source: "SGLang's SpecBundle, SemiAnalysis InferenceX (SPEED-Bench), and justLxy's sweep on an RTX 5090"
  draft:
    rates: [0.41, 0.65, 0.78]
    source: "one pair of models in thc1006's study; the spread is assumed to be that of EAGLE-3"
  ngram:
    rates: [0.0, 0.0, 0.08]
    source: "thc1006's study, on replies that repeat little: three look-ups hardly drafted, and kept at most 8 % of it"

# The same for the MTP heads of architectures that are known to keep less than the others.
mtp_acceptance:
  deepseek_v3: &deepseek
    rates: [0.54, 0.68, 0.82]
    source: "2.44 tokens a step with drafts of 3, in github:lm-sys/lm-sys.github.io@310092a7 blog/2025-07-17-mtp.md; the
      spread on each side is assumed to be that below the median of all heads"
  # Its head is assumed to do as well as that of the model from which it was trained.
  deepseek_v32: *deepseek
