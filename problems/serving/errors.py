"""How far the real numbers of a serving design may lie from the predicted ones.

There are four independent sources of error: the KL (see `accuracy_errors`), the speed, the power and the
memory. Every metric follows from one of them. All the times share one source, as they do on a machine that is
slower than its like. `moosearch.simulators.confidence` has the sizes for speed and power.

Of the memory, the weights and the cache are counted exactly, and the activations nearly so. What errs is the
allowance for the engine's own runtime on each device, so the error does not grow with the model.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.accuracy.recovery import RecoveryCurve
from moosearch.arrays import Floats, Genes, Indices
from moosearch.simulators.confidence import ERRING, as_uncertainty
from moosearch.uncertainty import Ratio, Uncertainty

from .accuracy_errors import AccuracyErrors
from .candidate import Candidate
from .grading import Grader
from .metrics import DERIVED, MEMORY_SHARE
from .space import ServingSpace
from .tables import SIMULATED_BATCHES

#: An engine's real runtime memory over our allowance for it. vLLM's start-up reports give 0.75 to 2.1 GiB
#: where we allow 1 GiB. On llama.cpp this is 77 MiB less to 256 MiB more, which holds the fragmentation that
#: its dry runs show. docs/validation/memory.md has both.
RUNTIME_MEMORY = Ratio(0.7, 2.0)


class _ByDeployment(NamedTuple):
    #: What the real power cannot pass.
    most_watts: Floats
    #: The allowance for the engine's runtime on all devices, and the memory that may be filled.
    runtime_bytes: Floats
    room_bytes: Floats


@dataclass(frozen=True, eq=False)
class ServingErrors:
    space: ServingSpace
    #: The names of the metrics to give distributions for.
    metrics: Collection[str]
    recovery: RecoveryCurve
    #: What to take as measured, to show what measuring it would be worth. "accuracy" stands for a profile,
    #: and "speed" for a calibration on each design's own device, model, formats and batch.
    measured: Collection[str] = ()

    @cached_property
    def accuracy(self) -> AccuracyErrors:
        """The errors of the KL and of what follows from it, which turn on each design's plan."""
        return AccuracyErrors(self.space.candidates, self.recovery, is_measured="accuracy" in self.measured)

    def uncertainties(self, genes: Genes) -> dict[str, Uncertainty]:
        """The distribution of each of the `metrics` that has one, at a fixed batch."""
        return self.of_metrics(self.of_machines(genes) | self.accuracy.uncertainties(self.space, genes))

    def of_machines(self, genes: Genes) -> dict[str, Uncertainty]:
        """Those of speed, power and memory, whether or not they are among the `metrics`."""
        ratios = np.empty((len(genes), len(ERRING), 3))
        for candidate, rows, designs in self.space.by_candidate(genes):
            ratios[rows] = self._graders[candidate].ratios(designs)
        return self._from_ratios(self.space.deployment_numbers(genes), ratios)

    def of_prefill_pools(self, genes: Genes) -> dict[str, Uncertainty]:
        """`of_machines`, for the prefill pools of designs that have one."""
        return self.of_prefill_space.of_machines(self.space.on_prefill(genes))

    @cached_property
    def of_prefill_space(self) -> "ServingErrors":
        assert self.space.prefill is not None
        return replace(self, space=self.space.prefill)

    def of_metrics(self, found: dict[str, Uncertainty]) -> dict[str, Uncertainty]:
        """Those of the `metrics`, from ``found``. A derived metric is off by the same ratio as its base."""
        found = dict(found)
        for derived in DERIVED:
            base = found[derived.base]
            rises_when_worse = base.rises_when_worse != derived.is_inverse
            found[derived.metric.name] = replace(base, acts="times" if rises_when_worse else "over")
        return {name: uncertainty for name, uncertainty in found.items() if name in self.metrics}

    @cached_property
    def possible(self) -> dict[str, Uncertainty]:
        """Every distribution that a design can have, as [case, deployment].

        A design's errors also turn on its batch, its formats and its offload. A bound must hold for them all.
        """
        return self.possible_between(1, math.inf)

    def possible_between(self, least_load: float, most_load: float) -> dict[str, Uncertainty]:
        """`possible`, for the designs whose `Designs.load`, which is their batch, lies in this range."""
        loads = self.space.additive.loads
        loads = loads[(least_load <= loads) & (loads <= most_load)]
        step_of_load = np.searchsorted(SIMULATED_BATCHES, loads, "right")
        _, first_of_each_step = np.unique(step_of_load, return_index=True)
        # [load, deployment]
        batches = np.outer(loads[first_of_each_step], [entry.batch for entry in self.space.deployments])
        table = self._possible_ratios
        steps = np.minimum(np.searchsorted(SIMULATED_BATCHES, batches, "right"), table.shape[2]) - 1
        deployments = np.arange(len(self.space.deployments))
        ratios = table[:, deployments, steps].reshape(-1, len(deployments), len(ERRING), 3)
        return self.of_metrics(self._from_ratios(deployments, ratios) | self.accuracy.possible)

    @cached_property
    def batch_steps(self) -> Indices:
        """The batches at which errors change. A design has those of the step at or below its batch."""
        return max((grader.batch_steps for grader in self._graders.values()), key=len)

    @cached_property
    def _graders(self) -> dict[Candidate, Grader]:
        if "speed" not in self.measured:
            return self.space.graders
        workload = self.space.workload
        return {entry: Grader(entry, workload, as_if_calibrated=True) for entry in self.space.candidates}

    @cached_property
    def _possible_ratios(self) -> Floats:
        """[case, deployment, batch step, metric, percentile]."""
        tables = [
            grader.possible_ratios(number)
            for candidate, grader in self._graders.items()
            for number in range(len(candidate.deployments))
        ]
        # A deployment with fewer cases repeats them, and one with fewer steps repeats its last.
        cases, steps = np.arange(max(map(len, tables))), np.arange(len(self.batch_steps))
        padded = [table[cases % len(table)][:, np.minimum(steps, table.shape[1] - 1)] for table in tables]
        return np.stack(padded, axis=1)

    def _from_ratios(self, deployment: Indices, ratios: Floats) -> dict[str, Uncertainty]:
        """``deployment`` is [design], and ``ratios`` is [any axes, design, metric, percentile]."""
        by_metric = dict(zip(ERRING, np.moveaxis(ratios, -2, 0), strict=True))
        found = {name: as_uncertainty("time", by_metric[name]) for name in ("tpot_ms", "ttft_ms", "latency")}
        # A batch of requests is done in one latency.
        found |= dict.fromkeys(("cost", "utilization"), found["latency"])
        found |= dict.fromkeys(("throughput", "total_throughput"), replace(found["latency"], acts="over"))

        most_watts, runtime_bytes, room_bytes = (column[deployment] for column in self._by_deployment)
        found["power"] = replace(as_uncertainty("power", by_metric["power"]), most=most_watts)
        energy = _product_of_independent(by_metric["latency"], by_metric["power"])
        found["energy"] = as_uncertainty("time", energy)
        ones = np.ones(ratios.shape[:-2])
        memory = Uncertainty("memory", RUNTIME_MEMORY.low * ones, RUNTIME_MEMORY.high * ones, middle=ones)
        found["memory"] = replace(memory, erring=runtime_bytes / 1e9)
        found[MEMORY_SHARE] = replace(memory, erring=runtime_bytes / room_bytes)
        return found

    @cached_property
    def _by_deployment(self) -> _ByDeployment:
        candidates = self.space.candidates
        pairs = [(candidate.engine, entry) for candidate in candidates for entry in candidate.deployments]
        watts = np.array([entry.devices * entry.device.tdp_w for _, entry in pairs], dtype=float)
        # A host draws power of its own, so the cards' rating is then no limit.
        has_host = any(candidate.offloads for candidate in candidates)
        runtime_mib = np.array([entry.ranks * engine.traits.runtime_mib for engine, entry in pairs])
        return _ByDeployment(
            most_watts=np.where(np.isnan(watts) | has_host, math.inf, watts),
            runtime_bytes=runtime_mib * 2.0**20,
            room_bytes=np.maximum(self.space.additive.caps["resident"], 1.0),
        )


def _product_of_independent(first: Floats, second: Floats) -> Floats:
    """The percentiles of a product of two ratios, from each one's. All three are along the last axis."""
    first_median, second_median = first[..., [1]], second[..., [1]]
    distances = np.hypot(np.log(first / first_median), np.log(second / second_median))
    return np.asarray(first_median * second_median * np.exp(distances * [-1, 0, 1]))
