# DeepSeek-V3 as it is published, on one or two servers of eight H200s: which engine, split and batch?
#   moosearch pick experiments/deepseek-v3-h200.yaml --minimize cost --where "tokens_per_second >= 25"
model: deepseek-v3
engine: [vllm, sglang, tensorrt-llm]
hardware: h200
devices: [8, 16]
split: auto
kv_cache: auto
prompt_tokens: 1024
output_tokens: 1024
objectives: [cost, tokens_per_second, ttft_ms]
budget: 15s
seed: 1
