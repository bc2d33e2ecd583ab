# A chat service: which model, on which GPUs and how many of them, for the least monthly bill?
#   moosearch pick experiments/chat-service.yaml --minimize usd_per_month
model: [llama-3.1-8b, qwen2.5-14b, qwen2.5-32b]
engine: vllm
hardware: [l4, l40s, a100-80-sxm, h100-sxm]
devices: [1, 2]
kv_cache: auto
pruning: none
traffic:
  requests_per_second: 20
  arrivals: poisson
  prompt_tokens: {mean: 2000, p99: 8000}
  output_tokens: {mean: 300, p99: 1000}
  shared_prefix_tokens: 1200   # the system prompt
objectives: [score, usd_per_month, ttft_p99_ms]
constraints: [accuracy >= 97, ttft_p99_ms <= 1s, tpot_p99_ms <= 50ms]
budget: 20000evals
