# The demo: Llama 3.1 8B with llama.cpp on all 18 hardware targets, over all seven objectives.
#   moosearch run experiments/llama-3.1-8b.yaml --out runs/demo
#   moosearch pick runs/demo --minimize cost --where "accuracy >= 97" --where "latency <= 3s"
model: llama-3.1-8b
engine: llama.cpp
hardware: targets
devices: [1, 2]
batch: auto
prompt_tokens: 512
output_tokens: 256
pricing: own
budget: 20s
seed: 1
