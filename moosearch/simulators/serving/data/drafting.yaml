# What speculative decoding costs an engine beside its kernels, in microseconds. benchmarks/speculation.py fits these to
# published pairs of runs with and without it.
#   step_us   for each step: judging the draft, and mending the cache and the schedule after it
#   pass_us   for each pass of the draft: preparing it, and choosing its token
llama.cpp: {step_us: 500, pass_us: 500}
vllm: {step_us: 500, pass_us: 200}
sglang: {step_us: 500, pass_us: 200}
# No published pair states its accepted length for another engine.
other: {step_us: 500, pass_us: 200}
