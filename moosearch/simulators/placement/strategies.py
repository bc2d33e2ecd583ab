"""Every way of placing layers without a search: the built-in strategies by name, and a user's function.

The direct strategies build one placement, by a rule of `rules` or as one run of layers. The optimising ones
evaluate a list of candidates, and take the best by their own total. docs/reference/placement.md lists them
all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats, Integers, Mask
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.simulators.placement.constructions import constructed, every_placement, longest_run
from moosearch.simulators.placement.partial import PartialPlacements
from moosearch.simulators.placement.plans import FixedPlans
from moosearch.simulators.placement.rules import RULES, walk
from moosearch.simulators.placement.simulator import Outcome

_DIRECT = (*RULES, "first-n", "last-n")
_OPTIMISING = ("latency", "throughput", "energy", "multi-objective")
STRATEGIES = (*_DIRECT, *_OPTIMISING)

#: Stands for an unknown price, which so ranks last. If every price is unknown, they all tie.
_UNKNOWN_TOTAL = 1e30
#: Stands for a best total of 0, by which the others cannot be divided.
_LEAST_TOTAL = 1e-30


@dataclass(frozen=True)
class Weights:
    """How much a relative change in each total matters to ``multi-objective``."""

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


#: A user's strategy returns one of the devices that it is offered, or a device's name.
CustomStrategy = Callable[[LayerView, list[DeviceView]], DeviceView | str]


class Placer:
    """Places some plans by any strategy. The optimising strategies share their candidates."""

    def __init__(self, plans: FixedPlans, weights: Weights) -> None:
        self.plans = plans
        self.weights = weights
        self._placed: dict[str, Integers] = {}

    def place(self, strategy: str) -> Integers:
        """[plan, layer]: the device that one of `STRATEGIES` gives each layer."""
        if strategy not in self._placed:
            if strategy in RULES:
                self._placed[strategy] = walk(self.plans, RULES[strategy](self.plans))
            elif strategy in _OPTIMISING:
                self._placed[strategy] = self._best_candidate(strategy)
            else:
                self._placed[strategy] = longest_run(self.plans, from_the_end=strategy == "last-n")
        return self._placed[strategy]

    def place_custom(
        self, strategy: CustomStrategy, names: Sequence[str], operations: Sequence[str]
    ) -> Integers:
        """[plan, layer]: the devices that a user's function picks, where there is more than one.

        Args:
            names, operations: Those of each layer, which the function is shown.
        """
        plans, so_far = self.plans, PartialPlacements(self.plans)
        machine, flops = plans.simulator.machine, plans.simulator.costs.flops
        for layer, (name, operation) in enumerate(zip(names, operations, strict=True)):
            allowed = plans.allowed[layer]
            load_s, layer_s = so_far.load_s.tolist(), plans.seconds[layer].tolist()
            free_bytes = (plans.room_bytes - so_far.memory_with(layer)).tolist()
            # Each plan starts with its first allowed device, which stays if it is the only one.
            devices = allowed.argmax(axis=1)
            for plan in np.flatnonzero(allowed.sum(axis=1) > 1):
                offered = [
                    DeviceView(
                        unit.name,
                        unit.kind,
                        load_s[plan][index],
                        layer_s[plan][index],
                        free_bytes[plan][index],
                    )
                    for index, unit in enumerate(machine.units)
                    if allowed[plan, index]
                ]
                moved_bytes = float(plans.moved_bytes[layer, plan])
                answer = strategy(
                    LayerView(layer, name, operation, float(flops[layer]), moved_bytes), offered
                )
                devices[plan] = self._answered_device(answer, name)
            so_far.place(layer, devices)
        return so_far.devices

    def _answered_device(self, answer: DeviceView | str, layer_name: str) -> int:
        device_name = answer.name if isinstance(answer, DeviceView) else str(answer)
        try:
            return self.plans.simulator.machine.find(device_name)
        except InputError as error:
            raise InputError(f"the strategy's answer for the layer {quoted(layer_name)}: {error}") from None

    def _best_candidate(self, strategy: str) -> Integers:
        """Of the candidates that are nearest to fitting, the one of least score. The latency breaks ties."""
        candidates, outcome = self._candidates
        violation = self._by_plan(outcome.violation)
        is_eligible = violation <= violation.min(axis=0)
        if strategy == "multi-objective":
            score = self._weighted_score(outcome, is_eligible)
        else:
            totals = {
                "latency": outcome.latency_s,
                "throughput": outcome.busy_s.max(axis=1),
                "energy": outcome.joules,
            }
            score = self._by_plan(totals[strategy])
        # `lexsort` sorts by its last key first.
        best_first = np.lexsort((self._by_plan(outcome.latency_s), score, ~is_eligible), axis=0)
        return np.asarray(candidates[best_first[0], np.arange(len(self.plans))])

    @cached_property
    def _candidates(self) -> tuple[Integers, Outcome]:
        """Placements [candidate, plan, layer] and their totals. They include the direct strategies'."""
        candidates = every_placement(self.plans)
        if candidates is None:
            weights = self.weights
            energy_share = weights.energy / (weights.time + weights.energy + weights.cost)
            built = constructed(self.plans, energy_shares=sorted({0.0, energy_share, 1.0}))
            direct = [self.place(strategy) for strategy in _DIRECT]
            candidates = np.concatenate([built, direct])
        return candidates, self.plans.evaluate(candidates)

    def _weighted_score(self, outcome: Outcome, is_eligible: Mask) -> Floats:
        """[candidate, plan]: the weighted sum of time, energy and cost, each as a multiple of its best."""
        terms = [
            (self.weights.time, outcome.latency_s),
            (self.weights.energy, outcome.joules),
            (self.weights.cost, outcome.usd_per_hour * outcome.interval_s),
        ]
        score = np.zeros(is_eligible.shape)
        for weight, total in terms:
            values = np.nan_to_num(self._by_plan(total), nan=_UNKNOWN_TOTAL)
            best = np.where(is_eligible, values, np.inf).min(axis=0)
            score += weight * values / np.maximum(best, _LEAST_TOTAL)
        return score

    def _by_plan(self, values: Floats) -> Floats:
        """One of an outcome's flat totals as [candidate, plan]."""
        return values.reshape(-1, len(self.plans))
