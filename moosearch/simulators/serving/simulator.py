"""The serving simulator: what each choice for a layer adds to time, energy and memory on one deployment."""

from collections.abc import Sequence
from dataclasses import dataclass

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving import roofline
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.memory import MEMORY_PARTS, ServingMemory
from moosearch.simulators.serving.parameters import scope_of
from moosearch.simulators.serving.work import Parts, ServingWork

#: Joules are for one request. Memory is in bytes, summed over devices; ``resident`` is what must fit.
TOTALS = ("ttft_ms", "tpot_ms", "joules", *MEMORY_PARTS, "resident")


@dataclass(frozen=True)
class ServingCosts:
    #: Each of `TOTALS` is its fixed part, plus one cell for each tensor and one for each block.
    parts: dict[str, Parts]
    #: A design fits if its ``resident`` is no more than this.
    cap_bytes: float


class ServingSimulator:
    """One model on one engine. It gives numbers for any deployment; the engine says which would load."""

    def __init__(
        self,
        model: LanguageModel,
        engine: Engine,
        formats: Sequence[str],
        levels: Sequence[str],
        calibration: Calibration,
    ) -> None:
        self.work = ServingWork(model, engine, [engine.format(name) for name in formats], levels)
        self.memory = ServingMemory(self.work, levels)
        self._calibration = calibration

    def costs(self, deployment: Deployment, workload: Workload) -> ServingCosts:
        values = self._calibration.values(scope_of(self.work.engine.name, deployment.device))
        operations = self.work.operations(deployment, workload)
        by_operation = roofline.totals(operations, values[None])
        parts = {total: self.work.split(operations, figures) for total, figures in by_operation.items()}
        parts |= self.memory.parts(deployment, workload)
        return ServingCosts(parts, self.memory.cap_bytes(deployment, workload))
