"""A design as the arguments of ``llama-server``."""

from pathlib import Path

from moosearch.deploy.launch.command import Command, Variable, flags, node_count
from moosearch.deploy.launch.override_tensor import placement_arguments
from moosearch.deploy.llama_programs import kv_cache_flags
from moosearch.design.deployment import Deployment
from moosearch.models.readers.headers import gguf_architectures
from moosearch.runs.specification import Specification

_PORT = 8080
# A pass is cut from a logical batch, whose default would cap it.
_LOGICAL_BATCH_TOKENS = 2048


def llama_server(spec: Specification, deployment: Deployment, source: str) -> Command:
    """``source`` is a GGUF file, or a Hub id with its quantisation."""
    pass_tokens, slot_tokens = spec.engine.pass_tokens(deployment), spec.workload.reserved_tokens
    is_file = Path(source).is_absolute() or source.lower().endswith(".gguf")
    options: dict[str, object] = {
        "--model" if is_file else "--hf-repo": source,
        # From the Hub, a vision tower would be loaded too.
        "--no-mmproj": not is_file,
        "--ctx-size": deployment.batch * slot_tokens,
        "--parallel": deployment.batch,
    }
    unpriced_off: dict[str, object] = {"--cache-ram": 0, "--ctx-checkpoints": 0, "--fit": "off"}
    passes: dict[str, object] = {
        "--ubatch-size": pass_tokens,
        "--batch-size": pass_tokens > _LOGICAL_BATCH_TOKENS and pass_tokens,
    }
    words = ["llama-server", *flags(options), *kv_cache_flags(spec.kv_cache), *flags(passes | unpriced_off)]
    if spec.model.is_stretched:
        # A slot is capped at the context that the file states, whatever its YaRN.
        keys = (
            f"{name}.context_length=int:{spec.model.max_context}" for name in gguf_architectures(spec.model)
        )
        words += ["--override-kv", ",".join(keys)]
    notes = [
        f"A request may have {slot_tokens:,} tokens, with its answer; for more, search with a larger "
        "context_tokens. The prompt caches in host memory are off, since they were not priced."
    ]
    if node_count(deployment) > 1:
        words += ["--rpc", Variable("RPC_SERVERS")]
        notes.append(
            f"It spans {node_count(deployment)} machines. Build llama.cpp with GGML_RPC, start rpc-server on "
            "all but this one, and set RPC_SERVERS to their HOST:PORT list."
        )
    return Command([*words, *_placed(spec, deployment)], _PORT, notes=notes)


def _placed(spec: Specification, deployment: Deployment) -> list[str]:
    if spec.placement:
        return placement_arguments(spec.plan, spec.placement)
    if deployment.device.vendor == "cpu":
        return ["--n-gpu-layers", "0", "--device", "none"]
    if (offload := deployment.offload) is None:
        return ["--n-gpu-layers", "999"]
    kept = spec.plan.new_numbers
    whole = sum(block < offload.cpu_blocks for block in kept)
    experts = sum(block < offload.cpu_expert_blocks for block in kept)
    # The head counts as one more layer.
    return flags({"--n-gpu-layers": len(kept) + 1 - whole, "--n-cpu-moe": experts > whole and experts})
