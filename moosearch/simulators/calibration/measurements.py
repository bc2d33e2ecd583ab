"""Measurements of real serving, and what the simulator predicts for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar, Literal

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.design.engines import Engine
from moosearch.design.plan import Plan
from moosearch.design.pruning import NONE
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving import roofline
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.fitted import Calibration, Case, Quantity, case_of
from moosearch.simulators.serving.offload import held_on_host, host_operations
from moosearch.simulators.serving.parameters import Scope, scope_of
from moosearch.simulators.serving.roofline import Operations
from moosearch.simulators.serving.simulator import ServingSimulator

#: The time to the first token, for each later token, and of a whole request, in ms; and watts.
Measured = Literal["prefill", "decode", "request", "power"]


@dataclass(frozen=True, eq=False)
class Subject:
    """A model as an engine stores it: the thing that is measured."""

    model: LanguageModel
    engine: Engine
    #: What its source calls its mix of formats, and the format of each of the model's tensors.
    precision: str
    formats: tuple[str, ...]

    @cached_property
    def simulator(self) -> ServingSimulator:
        return _simulator(self.model, self.engine)

    @cached_property
    def uses(self) -> Parts:
        """How often it uses each cell of the simulator's tables."""
        return self.simulator.work.uses(self._plan)

    @cached_property
    def _plan(self) -> Plan:
        return Plan.unpruned(self.model, map(self.engine.format, self.formats))

    def hosted_uses(self, offload: Offload | None) -> Floats:
        """How many of those uses are in the host's memory, in the order of the cells' numbers."""
        if not offload:
            return np.zeros(self.simulator.work.fixed + 1)
        return (
            self.simulator.work.uses(self._plan, *held_on_host(self.model, offload))
            ._replace(fixed=0.0)
            .flat()
        )

    def memory_bytes(self, deployment: Deployment, workload: Workload) -> dict[str, float]:
        """The parts of its memory, and ``resident``."""
        parts = self.simulator.memory.parts(deployment, workload)
        return {name: part.total(self.uses) for name, part in parts.items()}

    def spare_bytes(self, deployment: Deployment, workload: Workload) -> float:
        """What is left of the devices' memory: less than 0 if it does not fit."""
        cap_bytes = self.simulator.memory.cap_bytes(deployment, workload)
        return cap_bytes - self.memory_bytes(deployment, workload)["resident"]

    def running(self, deployment: Deployment, workload: Workload) -> Deployment:
        """``deployment`` with only the requests whose KV cache fits. A server makes the others wait."""
        missing_bytes = -self.spare_bytes(deployment, workload)
        if missing_bytes <= 0 or deployment.batch == 1 or deployment.offload:
            return deployment
        each_bytes = self.memory_bytes(deployment, workload)["kv_cache"] / deployment.batch
        return replace(deployment, batch=max(int(deployment.batch - missing_bytes / each_bytes), 1))


@lru_cache(maxsize=64)
def _simulator(model: LanguageModel, engine: Engine) -> ServingSimulator:
    return ServingSimulator(model, engine, list(engine.formats), [NONE], Calibration.unfitted())


@dataclass(frozen=True, eq=False)
class Measurement:
    subject: Subject
    deployment: Deployment
    workload: Workload
    quantity: Measured
    value: float
    #: Where it stands in its file, and the collection that it belongs to.
    place: str = ""
    dataset: str = ""
    #: False for one that a fit only predicts.
    is_fitted: bool = True
    #: How far a right model would still miss it, as a standard deviation of the logarithm.
    scatter: float = 0.05
    #: False for the time of a part of the model, which vouches for no design.
    is_whole_model: ClassVar[bool] = True

    @property
    def scope(self) -> Scope:
        return scope_of(self.subject.engine.name, self.deployment.device)

    @property
    def error_quantity(self) -> Quantity:
        """The error that it counts towards. A whole request is mostly decoding."""
        return "decode" if self.quantity == "request" else self.quantity

    @property
    def case(self) -> Case:
        return case_of(self.subject.model, self.deployment)

    @cached_property
    def operations(self) -> dict[Scope, Operations]:
        """The operations that its subject really has, each counted as often as it has them.

        They are those of the device, and those of the host if that holds part of the model.
        """
        subject, deployment, offload = self.subject, self.deployment, self.deployment.offload
        work, batches = subject.simulator.work, np.array([deployment.batch], dtype=float)
        scope = scope_of(subject.engine.name, deployment.device, subject.model)
        hosted = subject.hosted_uses(offload)
        on_device = self._counted(
            work.operations(deployment, batches, self.workload), subject.uses.flat() - hosted
        )
        if not offload or not hosted.any():
            return {scope: on_device}
        computed, streamed = host_operations(work, deployment, offload, batches, self.workload)
        return {
            scope: Operations.joined([on_device, self._counted(streamed, hosted)]),
            scope_of(subject.engine.name, offload.host, subject.model): self._counted(computed, hosted),
        }

    def _counted(self, groups: Sequence[Operations], uses: Floats) -> Operations:
        every = Operations.joined(groups)
        counts = uses[every.cell.astype(np.intp)]
        counted = {
            name: getattr(every, name) * counts
            for name in ("runs_in_ttft", "runs_in_tpot", "waiting_w", "working_w")
        }
        runs = counted["runs_in_ttft"] * (self.quantity != "decode")
        runs = runs + counted["runs_in_tpot"] * (self.quantity != "prefill")
        return replace(every, **counted).take(runs > 0)


class Predictor:
    """Predicts many measurements at once, for any values of the parameters.

    A *site* is what one measurement does in one scope. Values are given as [site, parameter].
    """

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self.measured = np.array([entry.value for entry in measurements])
        found = [
            (at, scope, operations)
            for at, entry in enumerate(measurements)
            for scope, operations in entry.operations.items()
            if len(operations.cell)
        ]
        self.sites = [(measurements[at], scope) for at, scope, _ in found]
        self.operations = Operations.joined([operations for *_, operations in found])
        #: The measurement of each site, and the first site of each measurement.
        self.owner: Indices = np.array([at for at, *_ in found])
        self.first_sites = np.searchsorted(self.owner, np.arange(len(measurements)))
        #: The site and the measurement of each operation.
        self.site: Indices = np.repeat(np.arange(len(found)), [len(its.cell) for *_, its in found])
        self.row: Indices = self.owner[self.site]
        quantity = np.array([entry.quantity for entry in measurements])[self.row]
        steps = np.array([entry.workload.output_tokens - 1 for entry in measurements])[self.row]
        in_ttft, in_tpot = self.operations.runs_in_ttft, self.operations.runs_in_tpot
        self._runs = np.select(
            [quantity == "prefill", quantity == "decode"], [in_ttft, in_tpot], in_ttft + steps * in_tpot
        )
        self._is_power = quantity == "power"
        self._batch = np.array([entry.deployment.batch for entry in measurements])[self.row]

    def values(self, calibration: Calibration) -> Floats:
        by_scope = {scope: calibration.values(scope) for scope in {scope for _, scope in self.sites}}
        return np.array([by_scope[scope] for _, scope in self.sites])

    def predict(self, values: Floats) -> Floats:
        return np.bincount(self.row, self.by_operation(values)).astype(float)

    def by_operation(self, values: Floats) -> Floats:
        """What each operation adds to its measurement's own quantity."""
        operations, by_name = self.operations, roofline.Values(values, self.site)
        seconds, working_s = roofline.run(operations, by_name)
        waiting_s = by_name["idle_power"] * seconds
        return self.from_runs(seconds, waiting_s * operations.waiting_w + working_s * operations.working_w)

    def from_runs(self, seconds: Floats, joules: Floats) -> Floats:
        """The same, from one run of each."""
        seconds = seconds * self._runs
        if not self._is_power.any():
            return np.asarray(1e3 * seconds)
        watts = joules * self._batch / np.maximum(np.bincount(self.row, seconds)[self.row], 1e-15)
        return np.asarray(np.where(self._is_power, watts, 1e3 * seconds))


def ratios(measurements: Sequence[Measurement], calibration: Calibration) -> Floats:
    """Each prediction over its measurement, in time or in watts."""
    predictor = Predictor(measurements)
    return np.asarray(predictor.predict(predictor.values(calibration)) / predictor.measured)


def plain_roofline_ratios(measurements: Sequence[Measurement]) -> Floats:
    """The same operations at the data sheet's peaks, with no overhead and no communication; power is TDP."""
    predictor = Predictor(measurements)
    seconds = roofline.plain_seconds(predictor.operations)
    each = predictor.from_runs(seconds, seconds * predictor.operations.waiting_w)
    return np.asarray(np.bincount(predictor.row, each) / predictor.measured)
