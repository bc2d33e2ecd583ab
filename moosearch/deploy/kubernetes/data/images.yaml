# The container images of the manifests: each project's own, at the release whose flags are exported.
#
# An engine's `images` are looked up by the device's architecture, and then by its vendor; null means that there is none.
# `program` is where the image has the command's first word. Without it, the image's entry point starts the command.
#
# No image was pulled. Each name follows its project's scheme of tags, for a release that is published:
#   vLLM and SGLang  the releases 0.35.0 and 1.0.1 on PyPI, which `make test-engines` checks
#   llama.cpp        docs/docker.md, with a build whose three images are in public use
#   TensorRT-LLM     the release whose manual the command follows
#   the router       the release workflow of github.com/smg-project/smg, and 1.13.0 on PyPI
engines:
  vllm:
    program: vllm
    images:
      nvidia: vllm/vllm-openai:v0.35.0
      amd: vllm/vllm-openai-rocm:v0.35.0
      <<: &jetson {sm87: null, sm110: null}
  sglang:
    program: python3
    images:
      nvidia: lmsysorg/sglang:v1.0.1
      gfx942: lmsysorg/sglang:v1.0.1-rocm10-mi30x
      gfx950: lmsysorg/sglang:v1.0.1-rocm10-mi35x
      <<: *jetson
  tensorrt-llm:
    images:
      nvidia: nvcr.io/nvidia/tensorrt-llm/release:1.4.0rc4
      <<: *jetson
  llama.cpp:
    program: /app/llama-server
    images:
      nvidia: ghcr.io/ggml-org/llama.cpp:server-cuda-b11146
      amd: ghcr.io/ggml-org/llama.cpp:server-rocm-b11146
      cpu: ghcr.io/ggml-org/llama.cpp:server-b11146
      <<: *jetson
router: {program: python3, name: "lightseekorg/smg:1.13.0"}
kubectl: {name: "registry.k8s.io/kubectl:v1.36.2"}
