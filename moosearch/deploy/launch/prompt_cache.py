"""llama-server's prompt cache and checkpoints, at the sizes for which the host has room."""

import math
from typing import NamedTuple

import numpy as np

from moosearch.deploy.launch.server_memory import ServerMemory
from moosearch.design.deployment import Deployment
from moosearch.design.pruning import DROP
from moosearch.hardware.device import GIB
from moosearch.models.blocks import Mixer
from moosearch.runs.specification import Specification
from moosearch.simulators.queueing.host_cache import HostCache
from moosearch.simulators.queueing.load import Service
from moosearch.simulators.queueing.prefix import host_memory, needs_checkpoints
from moosearch.simulators.serving.cache import RequestCache
from moosearch.simulators.serving.offload import held_on_host

_MIB = 2**20


class PromptCache(NamedTuple):
    """What one server keeps in its host's memory for later prompts."""

    cache_bytes: float
    #: The checkpoints of each slot, or None for a model that makes none, and the size of those of all slots.
    checkpoints: int | None
    checkpoint_bytes: float

    @classmethod
    def of(cls, spec: Specification, deployment: Deployment) -> "PromptCache":
        """Under traffic, what the design was priced with. Else what is usual, as far as there is room."""
        if isinstance(spec.service, Service):
            kept = spec.service.server.host_cache
        else:
            wanted = host_memory(spec.model, spec.engine, deployment, None)
            kept = HostCache.within(
                room_bytes=np.array(_room(spec, deployment)),
                wanted_bytes=wanted.wanted_host_bytes,
                checkpoints=wanted.checkpoints,
                states_bytes=np.array(deployment.batch * _bytes_of_a_checkpoint(spec, deployment)),
            )
        checkpoints = int(kept.checkpoints.item()) if needs_checkpoints(spec.model, spec.engine) else None
        return cls(kept.size_bytes.item(), checkpoints, kept.checkpoint_bytes.item())

    @property
    def options(self) -> dict[str, object]:
        return {"--cache-ram": self._cache_mib, "--ctx-checkpoints": self.checkpoints}

    @property
    def environment(self) -> dict[str, str]:
        """By default idle slots are emptied into the cache, and then lose a short shared prefix.

        As a flag, this would stop a build that lacks it.
        """
        return {"LLAMA_ARG_CACHE_IDLE_SLOTS": "0"} if self._cache_mib else {}

    def note(self, spec: Specification) -> str:
        kept_gib = (self._cache_mib * _MIB + self.checkpoint_bytes) / GIB
        if self._cache_mib:
            return (
                f"It keeps earlier prompts in up to {kept_gib:.3g} GiB of the host's memory (kv_offload_gib)."
            )
        if spec.deployment is not None and spec.deployment.kv_offload_gib == 0:
            return "The prompt cache in the host's memory is off, as kv_offload_gib says."
        if isinstance(spec.service, Service) and not np.any(spec.service.server.wanted_host_bytes):
            return (
                "The prompt cache in the host's memory is off, since this traffic would only wait for its "
                "copies. For conversations, give traffic.cached_share."
            )
        return "The prompt cache in the host's memory is off, since the design leaves no room for it."

    @property
    def _cache_mib(self) -> int:
        return math.floor(self.cache_bytes / _MIB)


def _room(spec: Specification, deployment: Deployment) -> float:
    """The bytes that a fixed batch leaves of the host's memory. One that is not described has room."""
    if spec.placement is not None:
        on_host = [device == 0 for device in spec.placement.of_tensors]
        blocks_on_host = [device == 0 for device in spec.placement.of_blocks]
        return spec.placement.devices[0].usable_bytes - _held_bytes(spec, deployment, on_host, blocks_on_host)
    die = deployment.device.die
    if die.shared_memory:
        return ServerMemory(spec, deployment).unused_share * die.visible_bytes
    if deployment.offload is None:
        return math.inf
    tensors, blocks = held_on_host(spec.model, deployment.offload)
    return deployment.offload.host.usable_bytes - _held_bytes(
        spec, deployment, tensors.tolist(), blocks.tolist()
    )


def _held_bytes(
    spec: Specification, deployment: Deployment, tensors: list[bool], blocks: list[bool]
) -> float:
    """The weights and the cache that the host holds, from whether it has each tensor and each block."""
    names = {tensor.name for tensor, is_held in zip(spec.model.tensors, tensors, strict=True) if is_held}
    weight_bytes = sum(
        fmt.stored_bytes(tensor.shape) for tensor, fmt in spec.plan.stored() if tensor.name in names
    )
    cache = _request_cache(spec, deployment)
    mixers = [block.mixer for block, is_held in zip(spec.model.blocks, blocks, strict=True) if is_held]
    return weight_bytes + deployment.batch * sum(map(cache.block_bytes, mixers))


def _bytes_of_a_checkpoint(spec: Specification, deployment: Deployment) -> float:
    """One request's recurrent states and sliding windows."""
    cache = _request_cache(spec, deployment)

    def in_checkpoint(mixer: Mixer) -> float:
        return cache.block_bytes(mixer) if mixer.window else cache.state_bytes(mixer)

    blocks = zip(spec.model.blocks, spec.plan.levels, strict=True)
    return sum(in_checkpoint(block.mixer) for block, level in blocks if level != DROP)


def _request_cache(spec: Specification, deployment: Deployment) -> RequestCache:
    return RequestCache(spec.model, spec.engine, deployment, spec.workload.reserved_tokens)
