"""The plans that are worth sizing on one deployment and offload, and the least that any of them can cost."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Values
from moosearch.search.exact.allowances import Allowances
from moosearch.search.exact.knapsack import Knapsack, Region
from moosearch.simulators.queueing.steps import TOTAL_PREFIX

from .traffic_metrics import Fleet

#: Powers of ten of the weight of KL against a cost, both scaled to their ranges.
_EXPONENTS = np.arange(-4.0, 9.0)
_ZOOM = np.array([-0.75, -0.5, -0.25, 0.25, 0.5, 0.75])
_FINEST_STEP = 0.02
#: How far past the edge of the limits, in those powers of ten, the plans for a chance lie.
_MARGINS = np.arange(1, 11) / 10
#: The running requests at which a step stands for a busy server's.
_BUSY = 32


class Weighting(NamedTuple):
    """Where a plan lies on a path of optimal trades: the cost that is traded, and the weight of KL."""

    cost: int
    exponent: float
    #: How far its neighbours on that path are.
    step: float


class Plans:
    """Plans that are exact optima of KL against a cost: the time of a busy or an idle server, or bytes."""

    def __init__(self, fleet: Fleet, allowances: Allowances, deployment: int, layout: int) -> None:
        self._fleet, self._allowances, self.deployment, self.layout = fleet, allowances, deployment, layout
        region = Region(deployment, layouts=(layout, layout))
        self.knapsack = Knapsack(fleet.additive, region, allowances.rows(deployment))

    def spread(self, *, with_margins: bool = False) -> tuple[Genes, list[Weighting]]:
        """Plans all along each path, and the cheapest on each that keeps within the limits on the plan.

        ``with_margins`` adds those that lose a little less, among which a need with a chance finds its best.
        """
        weightings = [Weighting(cost, own, 1.0) for cost in range(len(self._costs)) for own in _EXPONENTS]
        for cost in range(len(self._costs)):
            edge = self._first_allowed([own for own in weightings if own.cost == cost])
            while edge and edge.step > _FINEST_STEP:
                edge = self._first_allowed([*self.around(edge)[:3], edge._replace(step=edge.step / 4)])
            weightings += [edge] if edge else []
            if edge and with_margins:
                weightings += [Weighting(cost, edge.exponent + own, _MARGINS[0]) for own in _MARGINS]
        return self.solve(weightings), weightings

    @staticmethod
    def around(weighting: Weighting) -> list[Weighting]:
        cost, exponent, step = weighting
        return [Weighting(cost, exponent + step * own, step / 4) for own in _ZOOM if step > _FINEST_STEP]

    def solve(self, weightings: Sequence[Weighting]) -> Genes:
        return self.knapsack.genes(*self._cheapest(weightings))

    @cached_property
    def least_totals(self) -> Values:
        """Totals of which no plan within the limits has less of any, each by Lagrangian duality."""
        knapsack, allowances = self.knapsack, self._allowances
        totals = {name: least[[self.deployment]] for name, least in allowances.least.items()}
        timed = [name for name in totals if name.startswith(TOTAL_PREFIX) and "joules" not in name]
        names = [name for name in (*timed, "resident", "memory", "size") if name in knapsack.tables.by_kind]
        costs = np.array([knapsack.parts(name) for name in names])
        options, levels, least = knapsack.cheapest(costs)
        for row in knapsack.rows:
            parts, room = knapsack.parts(row.total, row.sign), knapsack.room(row)
            binds = np.flatnonzero(knapsack.sums(parts, options, levels) > room)
            if not len(binds) or not (spread := np.ptp(parts[knapsack.allowed])):
                continue
            own = costs[binds]
            scale = np.ptp(own[:, knapsack.allowed], axis=1) / spread
            low, high = np.full(len(own), -4.0), np.full(len(own), 6.0)
            for _ in range(7):
                duals = scale * 10 ** (middle := (low + high) / 2)
                *plan, found = knapsack.cheapest(own + duals[:, None, None, None] * parts)
                least[binds] = np.maximum(least[binds], found - duals * room)
                is_over = knapsack.sums(parts, *plan) > room
                low, high = np.where(is_over, middle, low), np.where(is_over, high, middle)
        fixed = np.array([knapsack.fixed(name, 1.0) for name in names])
        return totals | dict(zip(names, (least + fixed)[:, None], strict=True))

    @cached_property
    def _costs(self) -> Floats:
        """[cost, layer, level, option]"""
        parts, requests = self.knapsack.parts, self._fleet.traffic.requests
        prompt = requests.prompt_tokens.mean() - self._fleet.traffic.mean_cached_tokens
        prompts = parts(f"{TOTAL_PREFIX}prompt_ms.2048") * prompt / 2048
        replies = parts(f"{TOTAL_PREFIX}decode_ms.{_BUSY}") * requests.output_tokens.mean() / _BUSY
        costs = [prompts + replies, prompts + replies / 8, parts("latency"), parts("resident")]
        return np.array([self._scaled(cost) for cost in costs])

    def _scaled(self, parts: Floats) -> Floats:
        least, most = self.knapsack.cheapest(np.array([parts, -parts]))[2]
        return parts / ((-most - least) or 1.0)

    @cached_property
    def _kl(self) -> Floats:
        return self._scaled(self.knapsack.parts("kl"))

    def _cheapest(self, weightings: Sequence[Weighting]) -> tuple[Genes, Genes]:
        costs, exponents, _ = np.array(weightings).T
        weighted = self._costs[costs.astype(int)] + 10 ** exponents[:, None, None, None] * self._kl
        return self.knapsack.cheapest(weighted)[:2]

    def _first_allowed(self, rising: Sequence[Weighting]) -> Weighting | None:
        """The first that loses little enough, and drops few enough blocks."""
        knapsack, plans = self.knapsack, self._cheapest(rising)
        is_allowed = np.ones(len(rising), dtype=bool)
        for row in knapsack.rows:
            if row.total in ("kl", "dropped") and row.sign > 0:
                is_allowed &= knapsack.sums(knapsack.parts(row.total), *plans) <= knapsack.room(row)
        return rising[int(is_allowed.argmax())] if is_allowed.any() else None
