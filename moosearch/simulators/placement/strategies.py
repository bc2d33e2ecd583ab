"""Every way of placing layers without a search, by name, and a user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats, Integers
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.simulators.placement.constructions import constructed, every_placement, longest_run
from moosearch.simulators.placement.ledger import Ledger, Task
from moosearch.simulators.placement.rules import RULES, walk
from moosearch.simulators.placement.simulator import Outcome

_DIRECT = (*RULES, "first-n", "last-n")
STRATEGIES = (*_DIRECT, "latency", "throughput", "energy", "multi-objective")


@dataclass(frozen=True)
class Weights:
    """How much a relative change in each matters to ``multi-objective``."""

    time: float = 1.0
    energy: float = 1.0
    cost: float = 1.0


@dataclass(frozen=True)
class LayerView:
    """The layer that a user's strategy is asked about."""

    index: int
    name: str
    operation: str
    flops: float
    #: Its weights and activations, at the precision being placed.
    bytes: float


@dataclass(frozen=True)
class DeviceView:
    """A device that can run that layer."""

    name: str
    #: ``cpu``, ``gpu`` or ``npu``.
    kind: str
    #: The time of the layers that it has so far, and the time that this one would add.
    load_s: float
    layer_s: float
    #: What would be left with this layer on it. Below 0, the layer does not fit.
    free_bytes: float


CustomStrategy = Callable[[LayerView, list[DeviceView]], DeviceView | str]


class Placer:
    """Places the plans of one task. Each method gives each layer's device: [plan, layer]."""

    def __init__(self, task: Task, weights: Weights) -> None:
        self.task = task
        self.weights = weights
        self._placed: dict[str, Integers] = {}

    def place(self, strategy: str) -> Integers:
        if strategy not in self._placed:
            if strategy in RULES:
                self._placed[strategy] = walk(self.task, RULES[strategy](self.task))
            elif strategy in _DIRECT:
                self._placed[strategy] = longest_run(self.task, from_the_end=strategy == "last-n")
            else:
                self._placed[strategy] = self._best_candidate(strategy)
        return self._placed[strategy]

    def _best_candidate(self, strategy: str) -> Integers:
        candidates, outcome = self._candidates
        violation = self._by_plan(outcome.violation)
        least_unfit = violation <= violation.min(axis=0)
        totals = {
            "latency": outcome.latency_s,
            "throughput": outcome.busy_s.max(axis=1),
            "energy": outcome.joules,
        }
        score = (
            self._by_plan(totals[strategy]) if strategy in totals else self._weighted(outcome, least_unfit)
        )
        best = np.lexsort((self._by_plan(outcome.latency_s), score, ~least_unfit), axis=0)[0]
        return np.asarray(candidates[best, np.arange(len(best))])

    def place_custom(
        self, strategy: CustomStrategy, names: Sequence[str], operations: Sequence[str]
    ) -> Integers:
        """Ask a user's function about each layer that has more than one device to choose from."""
        task, ledger = self.task, Ledger(self.task)
        machine, flops = task.simulator.machine, task.simulator.costs.flops
        for layer, (name, operation) in enumerate(zip(names, operations, strict=True)):
            free_bytes = task.room_bytes - ledger.memory_with(layer)
            figures = np.stack([ledger.load_s, task.seconds[layer], free_bytes], axis=-1).tolist()
            choices = task.allowed[layer].argmax(axis=1)
            for plan in np.flatnonzero(task.allowed[layer].sum(axis=1) > 1):
                offered = {
                    index: DeviceView(unit.name, unit.kind, *figures[plan][index])
                    for index, unit in enumerate(machine.units)
                    if task.allowed[layer, plan, index]
                }
                view = LayerView(
                    layer, name, operation, float(flops[layer]), float(task.moved_bytes[layer, plan])
                )
                answer = strategy(view, list(offered.values()))
                try:
                    choices[plan] = machine.find(
                        answer.name if isinstance(answer, DeviceView) else str(answer)
                    )
                except InputError as error:
                    raise InputError(f"the strategy's answer for the layer {quoted(name)}: {error}") from None
            ledger.place(layer, choices)
        return ledger.device

    @cached_property
    def _candidates(self) -> tuple[Integers, Outcome]:
        """Placements [candidate, plan, layer] and their outcomes. They include the other strategies'."""
        candidates = every_placement(self.task)
        if candidates is None:
            own_share = self.weights.energy / (self.weights.time + self.weights.energy + self.weights.cost)
            built = constructed(self.task, sorted({0.0, own_share, 1.0}))
            candidates = np.concatenate([built, [self.place(strategy) for strategy in _DIRECT]])
        return candidates, self.task.evaluate(candidates)

    def _weighted(self, outcome: Outcome, eligible: np.ndarray) -> Floats:
        """Time, energy and cost, each as a multiple of the best that can run, times its weight."""
        totals = outcome.latency_s, outcome.joules, outcome.usd_per_hour * outcome.interval_s
        score = np.zeros(eligible.shape)
        for weight, total in zip(
            (self.weights.time, self.weights.energy, self.weights.cost), totals, strict=True
        ):
            # An unknown price ranks last, and if every price is unknown it decides nothing.
            values = np.nan_to_num(self._by_plan(total), nan=1e30)
            score += weight * values / np.maximum(np.where(eligible, values, np.inf).min(axis=0), 1e-30)
        return score

    def _by_plan(self, values: Floats) -> Floats:
        return values.reshape(-1, len(self.task.form))
