# The parsers that turn a model's output into tool calls and reasoning, by engine.
#
# The format belongs to a release, not to its shapes: a base model has none, and a fine-tune may have another. So an
# entry needs both one of its `architectures` and its `name`, a regular expression for the whole of the checkpoint's name
# in lower case. The name of a quantised copy may go on with its format, as in Qwen3-8B-FP8.
#
# A parser is left out where it works only with a chat template that the checkpoint does not have (Llama 4, and the tool
# calls of DeepSeek-V3, V3.1 and R1). llama-server derives both parsers from the chat template, and needs no flag.
#
# Sources. vLLM: docs/features/tool_calling.md, and github.com/vllm-project/recipes (August 2026). SGLang 1.0.1: its
# registries, and the rules by which it reads a chat template. TensorRT-LLM: serve/tool_parser/tool_parser_factory.py and
# llmapi/reasoning_parser.py.

- architectures: [llama]
  name: '(meta-)?llama-3\.[123]-\d+b-instruct'
  tools: {vllm: llama3_json, sglang: llama3}
- architectures: [mistral]
  name: 'mistral-7b-instruct-v0\.3|mistral-nemo-instruct-2407'
  tools: {vllm: mistral, sglang: mistral}

- architectures: [qwen2]
  name: 'qwen2\.5-[\d.]+b-instruct'
  tools: &qwen_json {vllm: hermes, sglang: qwen, tensorrt-llm: qwen3}
# These think unless a request says not to, and open their reasoning themselves.
- architectures: [qwen3, qwen3_moe]
  name: 'qwen3-[\d.]+b(-a\d+b)?'
  tools: *qwen_json
  reasoning: {vllm: qwen3, sglang: qwen3, tensorrt-llm: qwen3}
- architectures: &qwen3 [qwen3, qwen3_moe, qwen3_next, qwen3_vl_text, qwen3_vl_moe_text]
  name: 'qwen3-(next-|vl-)?[\d.]+b(-a\d+b)?-instruct(-2507)?'
  tools: *qwen_json
# The template of these opens the reasoning, so the output has only its end.
- architectures: *qwen3
  name: 'qwen3-(next-|vl-)?[\d.]+b(-a\d+b)?-thinking(-2507)?'
  tools: *qwen_json
  reasoning: {vllm: deepseek_r1, sglang: qwen3-thinking, tensorrt-llm: deepseek-r1}
- architectures: [qwen3_moe]
  name: 'qwen3-coder-\d+b-a\d+b-instruct'
  tools: &qwen_xml {vllm: qwen3_coder, sglang: qwen3_coder, tensorrt-llm: qwen3_coder}
- architectures: [qwen3_5_text, qwen3_5_moe_text]
  name: 'qwen3\.[568]-[\d.]+[bt](-a\d+b)?'
  tools: *qwen_xml
  reasoning: {vllm: qwen3, sglang: qwen3}

- architectures: [gemma4_text, gemma4_unified_text]
  name: 'gemma-4-e?\d+b(-a\d+b)?-it'
  tools: {vllm: gemma4, sglang: gemma4, tensorrt-llm: gemma4}
  reasoning: {vllm: gemma4, sglang: gemma4}
- architectures: [gpt_oss]
  name: 'gpt-oss-\d+b'
  tools: {vllm: openai, sglang: gpt-oss}
  reasoning: {vllm: openai_gptoss, sglang: gpt-oss}

- architectures: [deepseek_v3]
  name: 'deepseek-r1(-0528)?'
  reasoning: {vllm: deepseek_r1, sglang: deepseek-r1, tensorrt-llm: deepseek-r1}
- architectures: [deepseek_v3]
  name: 'deepseek-v3\.1(-terminus)?'
  reasoning: {vllm: deepseek_v3, sglang: deepseek-v3}
- architectures: [deepseek_v32]
  name: 'deepseek-v3\.2'
  tools: {vllm: deepseek_v32, sglang: deepseekv32, tensorrt-llm: deepseek_v32}
  reasoning: {vllm: deepseek_v3, sglang: deepseek-v3}
- architectures: [deepseek_v4]
  name: 'deepseek-v4-(flash|pro)'
  tools: {vllm: deepseek_v4, sglang: deepseekv4, tensorrt-llm: deepseek_v4}
  reasoning: {vllm: deepseek_v4, sglang: deepseek-v4}

- architectures: [glm4_moe]
  name: 'glm-4\.[56](-air)?'
  tools: {vllm: glm45, sglang: glm}
  reasoning: &glm {vllm: glm45, sglang: glm45}
- architectures: [glm4_moe, glm4_moe_lite, glm_moe_dsa, glm5_next_text]
  name: 'glm-(4\.7|5|5\.[123])(-flash)?'
  tools: {vllm: glm47, sglang: glm47, tensorrt-llm: glm47}
  reasoning: *glm

- architectures: [kimi_k2, deepseek_v3]
  name: 'kimi-k2-instruct(-0905)?'
  tools: &kimi {vllm: kimi_k2, sglang: kimi_k2, tensorrt-llm: kimi_k2}
- architectures: [kimi_k2, deepseek_v3]
  name: 'kimi-k2(-thinking|\.[56])'
  tools: *kimi
  reasoning: {vllm: kimi_k2, sglang: kimi_k2}
- architectures: [minimax_m2]
  name: 'minimax-m2(\.[157])?'
  tools: {vllm: minimax_m2, sglang: minimax-m2, tensorrt-llm: minimax_m2}
  reasoning: {vllm: minimax_m2, sglang: minimax, tensorrt-llm: minimax_m2}

- architectures: [nemotron_h]
  name: '(nvidia-)?nemotron-3-(nano|super|ultra)-\d+b(-a\d+b)?'
  tools: *qwen_xml
  reasoning: {vllm: nemotron_v3, sglang: nemotron_3}
- architectures: [granite, granitemoe]
  name: 'granite-3\.[123]-\d+b(-a\d+m)?-instruct'
  tools: {vllm: granite}
- architectures: [granitemoehybrid]
  name: 'granite-4\.0-(h-)?(micro|tiny|small)'
  tools: {vllm: granite4}
- architectures: [lfm2]
  name: 'lfm2\.5-1\.2b-instruct'
  tools: &lfm2 {vllm: lfm2, sglang: lfm2}
- architectures: [lfm2, lfm2_moe]
  name: 'lfm2\.5-(1\.2b-thinking|8b-a1b)'
  tools: *lfm2
  reasoning: {vllm: qwen3}
