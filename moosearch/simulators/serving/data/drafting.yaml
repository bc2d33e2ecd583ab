# What speculative decoding costs an engine beside its kernels, in microseconds. benchmarks/speculation.py fits these to
# published pairs of runs with and without it.
#   step_us   for each step: judging the draft, and mending the cache and the schedule after it
#   pass_us   for each pass of the draft: preparing it, and choosing its token
llama.cpp: {step_us: 500, pass_us: 309}
# Fitted on vLLM and SGLang together. No pair on TensorRT-LLM states its accepted length.
other: {step_us: 335, pass_us: 123}
