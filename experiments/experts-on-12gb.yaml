# A recent mixture of experts on a 12 GB card, with 64 GB of host memory for the experts that do not fit.
#   moosearch pick experiments/experts-on-12gb.yaml --maximize tokens_per_second --where "accuracy >= 97"
model: qwen3.5-35b-a3b
engine: llama.cpp
hardware: rtx-3080-ti
host: {memory_gib: 64, bandwidth_gb_s: 89.6, fp16_tflops: 2.3, tdp_w: 170}
batch: 1
prompt_tokens: 2048
output_tokens: 512
context_tokens: 16384
kv_cache: [F16, Q8_0]
reserve_gib: 1
objectives: [accuracy, tokens_per_second, ttft_ms]
budget: 15s
seed: 1
