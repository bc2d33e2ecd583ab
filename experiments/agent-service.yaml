# A service for coding agents, which send their whole history again at every turn. Which GPUs, and what is the bill?
#   moosearch pick experiments/agent-service.yaml --minimize usd_per_month
model: glm-4.5-air
engine: sglang
hardware: [h200, b200]
devices: 4
split: auto
kv_cache: FP8
pruning: none
speculative: auto
disaggregated: auto
kv_offload_gib: 512
traffic:
  requests_per_second: 40   # in the busiest hour
  prompt_tokens: {mean: 24000, p99: 80000, max: 120000}
  output_tokens: {mean: 400, p99: 2500}
  shared_prefix_tokens: 6000   # the system prompt and the tools
  cached_share: 0.9
  reuse_after_s: 20   # while a tool runs
  hourly: [0.2, 0.15, 0.1, 0.1, 0.1, 0.1, 0.2, 0.4, 0.7, 0.9, 1, 1, 0.9, 1, 1, 1, 0.9, 0.7, 0.5, 0.4, 0.4, 0.3, 0.3, 0.2]
autoscale: true
api_price: {input: 0.2, cached_input: 0.03, output: 1.1}   # an example: give your provider's
objectives: [accuracy, usd_per_month, tpot_p90_ms]
constraints: [accuracy >= 97, ttft_p90_ms <= 3s, tpot_p90_ms <= 25ms]
budget: 20000evals
