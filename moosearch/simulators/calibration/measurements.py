"""Measurements of real serving, and what the simulator predicts for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.plan import Plan
from moosearch.design.pruning import NONE
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving import roofline
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.fitted import Calibration, Case, case_of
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
        return self.simulator.work.uses(Plan.unpruned(self.model, map(self.engine.format, self.formats)))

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
        if missing_bytes <= 0 or deployment.batch == 1:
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

    @property
    def scope(self) -> Scope:
        return scope_of(self.subject.engine.name, self.deployment.device)

    @property
    def case(self) -> Case:
        return case_of(self.subject.model, self.deployment)

    @cached_property
    def operations(self) -> Operations:
        """The operations that its subject really has, each counted as often as it has them."""
        batches = np.array([self.deployment.batch], dtype=float)
        every = Operations.joined(
            self.subject.simulator.work.operations(self.deployment, batches, self.workload)
        )
        counts = self.subject.uses.flat()[every.cell.astype(np.intp)]
        counted = {
            name: getattr(every, name) * counts
            for name in ("runs_in_ttft", "runs_in_tpot", "waiting_w", "working_w")
        }
        runs = counted["runs_in_ttft"] * (self.quantity != "decode")
        runs = runs + counted["runs_in_tpot"] * (self.quantity != "prefill")
        return replace(every, **counted).take(runs > 0)


class Predictor:
    """Predicts many measurements at once, for any values of the parameters."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self.measured = np.array([entry.value for entry in measurements])
        parts = [entry.operations for entry in measurements]
        self.operations = Operations.joined(parts)
        self.row: Indices = np.repeat(np.arange(len(parts)), [len(part.memory_s) for part in parts])
        self._quantity = np.array([entry.quantity for entry in measurements])
        self._steps = np.array([entry.workload.output_tokens - 1 for entry in measurements])
        self._batch = np.array([entry.deployment.batch for entry in measurements])

    def predict(self, values: Floats) -> Floats:
        """``values`` is [measurement, parameter]."""
        return self.from_runs(*roofline.run(self.operations, values, self.row))

    def from_runs(self, seconds: Floats, joules: Floats) -> Floats:
        """Each measurement's own quantity, from one run of each operation."""
        ttft_ms = 1e3 * np.bincount(self.row, seconds * self.operations.runs_in_ttft)
        tpot_ms = 1e3 * np.bincount(self.row, seconds * self.operations.runs_in_tpot)
        latency_ms = ttft_ms + self._steps * tpot_ms
        power_w = 1e3 * np.bincount(self.row, joules) * self._batch / np.maximum(latency_ms, 1e-12)
        chosen = [self._quantity == name for name in ("prefill", "decode", "request")]
        return np.select(chosen, [ttft_ms, tpot_ms, latency_ms], power_w)


def values_for(measurements: Sequence[Measurement], calibration: Calibration) -> Floats:
    """The parameters that hold for each measurement: [measurement, parameter]."""
    by_scope = {scope: calibration.values(scope) for scope in {entry.scope for entry in measurements}}
    return np.array([by_scope[entry.scope] for entry in measurements])


def ratios(measurements: Sequence[Measurement], calibration: Calibration) -> Floats:
    """Each prediction over its measurement, in time or in watts."""
    predictor = Predictor(measurements)
    return np.asarray(predictor.predict(values_for(measurements, calibration)) / predictor.measured)


def plain_roofline_ratios(measurements: Sequence[Measurement]) -> Floats:
    """The same operations at the data sheet's peaks, with no overhead and no communication; power is TDP."""
    predictor = Predictor(measurements)
    operations = predictor.operations
    seconds = roofline.plain_seconds(operations)
    return np.asarray(predictor.from_runs(seconds, seconds * operations.waiting_w) / predictor.measured)
