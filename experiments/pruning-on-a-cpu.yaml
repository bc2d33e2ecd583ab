# Text completion on one processor core: a long document goes in, and a few words come out. Arithmetic limits
# the speed, which fewer bits do not lessen and narrower MLPs do. The profile is of Python's manual and code.
# Pruning wins the first need and loses the second: notebooks/pruning.ipynb has both, built and measured.
#   moosearch pick experiments/pruning-on-a-cpu.yaml --minimize latency --where "accuracy >= 75"
#   moosearch pick experiments/pruning-on-a-cpu.yaml --maximize accuracy --where "size <= 100MB"
model: gpt2
engine: llama.cpp
hardware: {name: One core, vendor: cpu, memory_gib: 4, bandwidth_gb_s: 10, fp16_tflops: 0.05, tdp_w: 10}
batch: 1
prompt_tokens: 512
output_tokens: 4
precisions: [Q8_0, Q6_K, Q5_K, Q4_K, IQ4_XS, Q3_K]
pruning: none
mlp_kept: auto
sensitivity: gpt2-profile.json
objectives: [accuracy, latency, size]
budget: 5s
seed: 1
