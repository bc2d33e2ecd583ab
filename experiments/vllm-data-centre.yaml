# Which rented GPUs serve 50 requests a second with vLLM for the least money a month?
#   moosearch run experiments/vllm-data-centre.yaml --out runs/data-centre
#   moosearch pick runs/data-centre --minimize usd_per_month --where "accuracy >= 98" --where "tpot_ms <= 25"
model: llama-3.1-8b
engine: vllm
hardware: [NVIDIA Datacenter, mi300x]
devices: [1, 2, 4, 8]
prompt_tokens: 1024
output_tokens: 256
kv_cache: [F16, FP8]
requests_per_second: 50
pricing: rent
objectives: [accuracy, usd_per_month, latency, energy]
constraints: ["accuracy >= 90", "ttft_ms <= 1s", "tpot_ms <= 50ms"]
budget: 15s
seed: 1
