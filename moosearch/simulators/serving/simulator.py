"""The serving simulator: what each choice for a layer adds to time, energy and memory on one deployment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.design.engines import Engine
from moosearch.hardware.device import Device
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.drafting import SHARED_RUNS, Drafting, Overheads
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.memory import MEMORY_PARTS, ServingMemory
from moosearch.simulators.serving.offload import host_operations
from moosearch.simulators.serving.timing import TIMED, Timer
from moosearch.simulators.serving.work import ServingWork

#: Joules are for one request. Memory is in bytes, summed over devices; ``resident`` is what must fit.
TOTALS = (*TIMED, *MEMORY_PARTS, "resident")
#: The same for what lives in the host's memory, where ``host_bytes`` is what must fit.
HOST_TOTALS = (*TIMED, *MEMORY_PARTS, "host_bytes")


@dataclass(frozen=True)
class ServingCosts:
    #: Each of `TOTALS` is its fixed part, plus one cell for each tensor and one for each block.
    parts: dict[str, Parts]
    #: A design fits if its ``resident`` is no more than this.
    cap_bytes: float
    #: With an offload, each of `HOST_TOTALS`: the cells to take for a tensor or a block that the host holds.
    #: Their fixed parts are 0, and they are the same whatever the offload's two counts.
    on_host: dict[str, Parts] = field(default_factory=dict)
    host_cap_bytes: float = 0.0

    def at(self, batch: int) -> "ServingCosts":
        """The costs of one of several batch sizes, by its position."""
        parts, on_host = (
            {name: its.at(batch) for name, its in of.items()} for of in (self.parts, self.on_host)
        )
        return ServingCosts(parts, self.cap_bytes, on_host, self.host_cap_bytes)


class ServingSimulator:
    """One model on one engine. It gives numbers for any deployment; the engine says which would load."""

    def __init__(
        self,
        model: LanguageModel,
        engine: Engine,
        formats: Sequence[str],
        levels: Sequence[str],
        calibration: Calibration,
        *,
        overheads: Overheads | None = None,
    ) -> None:
        """``overheads`` replace the engine's fitted costs of speculation."""
        self.work = ServingWork(model, engine, [engine.format(name) for name in formats], levels)
        self.memory = ServingMemory(self.work, levels)
        self._timer = Timer(self.work, calibration)
        self._drafting = Drafting(self.work, self.memory.drafters, calibration, overheads)
        self._shared_prompts = lru_cache(maxsize=SHARED_RUNS)(self._prompt_alone_ms)

    def costs(self, deployment: Deployment, workload: Workload) -> ServingCosts:
        return self.costs_by_batch(deployment, [deployment.batch], workload).at(0)

    def costs_by_batch(
        self, deployment: Deployment, batches: Sequence[float] | Floats, workload: Workload
    ) -> ServingCosts:
        """The costs with each of ``batches`` in place of the deployment's own, along a first axis."""
        sizes, offload = np.asarray(batches, dtype=float), deployment.offload
        parts = self.times_by_batch(deployment, sizes, workload) | self.memory.parts_by_batch(
            deployment, sizes, workload
        )
        cap_bytes = self.memory.cap_bytes(deployment, workload)
        if not offload:
            return ServingCosts(parts, cap_bytes)
        on_host = self._on_host(deployment, offload, sizes, workload, with_handovers=True)
        return ServingCosts(parts, cap_bytes, on_host, offload.host.usable_bytes)

    def times_by_batch(
        self, deployment: Deployment, batches: Floats, workload: Workload, *, on_host: bool = False
    ) -> dict[str, Parts]:
        """Only the totals in `TIMED`: those of `ServingCosts.parts`, or else of `ServingCosts.on_host`."""
        if on_host and deployment.offload:
            return self._on_host(deployment, deployment.offload, batches, workload, with_handovers=True)
        groups = self.work.operations(deployment, batches, workload)
        timed = self._timer.timed(groups, deployment.device, len(batches))
        if deployment.speculation:
            timed += self._drafting.added(deployment, deployment.speculation, batches, workload)
        return self._tables(timed)

    def prompt_alone_ms(self, deployment: Deployment, workload: Workload, *, on_host: bool = False) -> Parts:
        """The ``ttft_ms`` of one request, as a batch of one. It is the same for drafts of any length."""
        if deployment.speculation:
            deployment = replace(deployment, speculation=deployment.speculation.for_prompts)
        return self._shared_prompts(deployment, workload, on_host)

    def _prompt_alone_ms(self, deployment: Deployment, workload: Workload, on_host: bool) -> Parts:
        return self.times_by_batch(deployment, np.ones(1), workload, on_host=on_host)["ttft_ms"]

    def offloaded_work(self, deployment: Deployment, host: Device, workload: Workload) -> dict[str, Parts]:
        """`ServingCosts.on_host` without the hand-overs, for a caller that counts its own copies."""
        offload, sizes = Offload(host), np.array([deployment.batch], dtype=float)
        offloading = replace(deployment, offload=offload)
        on_host = self._on_host(offloading, offload, sizes, workload, with_handovers=False)
        return {total: parts.at(0) for total, parts in on_host.items()}

    def _on_host(
        self,
        deployment: Deployment,
        offload: Offload,
        sizes: Floats,
        workload: Workload,
        with_handovers: bool,
    ) -> dict[str, Parts]:
        computed, streamed = host_operations(
            self.work, deployment, offload, sizes, workload, with_handovers=with_handovers
        )
        by_cpu = self._timer.timed(computed, offload.host, len(sizes))
        by_gpu = self._timer.timed(streamed, deployment.device, len(sizes))
        return self._tables(by_cpu + by_gpu) | self.memory.host_parts_by_batch(deployment, sizes, workload)

    def _tables(self, timed: Floats) -> dict[str, Parts]:
        return dict(zip(TIMED, map(self.work.split, timed), strict=True))
