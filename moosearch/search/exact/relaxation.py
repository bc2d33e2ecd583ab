"""A proven bound for a need: best-first branch and bound over the deployments of an additive problem."""

import heapq
from collections import Counter
from enum import IntEnum
from functools import lru_cache

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.knapsack import Allowances, Knapsack
from moosearch.search.exact.programs import Duals, Program
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound

#: Work stops once the best plan is this close to the bound.
TARGET_GAP = 0.004


class _Step(IntEnum):
    """What is done next to tighten a deployment's bound. Each costs more than the one before."""

    SINGLE_ROWS = 0
    CONFLICTS = 1
    LINEAR = 2
    SMALL_CORE = 3
    LARGE_CORE = 4
    NOTHING = 5


# Effort is limited by counts, not by the clock, so that the same need always gets the same answer.
_MOST_USES = {_Step.LINEAR: 40, _Step.SMALL_CORE: 4, _Step.LARGE_CORE: 2}
_CORE_ALTERNATIVES = {_Step.SMALL_CORE: 24, _Step.LARGE_CORE: 300}
_CORE_NODES = 50
_DUALS_SHARED = 2
_KNAPSACKS_KEPT = 128


def relaxation_bound(additive: Additive, need: Need) -> Bound | None:
    """The bound for ``need`` and the plans found on the way, or None if its metric has no driver."""
    return _BranchAndBound(additive, need).run() if need.metric.name in additive.drivers else None


class _BranchAndBound:
    def __init__(self, additive: Additive, need: Need) -> None:
        self.additive, self.need = additive, need
        self.allowances = allowances = Allowances(additive, need.limits)
        self.total = additive.drivers[need.metric.name]
        least, most = self.allowances.least[self.total], self.allowances.most[self.total]
        at_least, at_most = (
            need.rank(self.allowances.metric_at(need.metric.name, end)) for end in (least, most)
        )
        self.signs = np.where(at_least <= at_most, 1.0, -1.0)
        #: [deployment]: a lower bound on ``sign * total``.
        self.bounds = np.where(self.signs > 0, least, -most)
        ranks = np.minimum(at_least, at_most)
        self.queue = [
            (float(ranks[d]), _Step.SINGLE_ROWS, int(d)) for d in np.flatnonzero(self.allowances.open)
        ]
        heapq.heapify(self.queue)
        self.knapsack = lru_cache(_KNAPSACKS_KEPT)(lambda d: Knapsack(additive, d, allowances.rows(d)))
        self.duals: dict[int, Duals] = {}
        self.duals_seen: dict[int, int] = {}
        self.uses: Counter[_Step] = Counter()
        self.plans: list[Genes] = [np.zeros((0, len(additive.options)), dtype=np.int16)]
        self.best_rank = np.inf

    def run(self) -> Bound:
        settled = np.inf
        while self.queue and not self._is_close(self.queue[0][0]):
            rank, step, deployment = heapq.heappop(self.queue)
            # Without any plan the work goes on, since "no design meets it" needs proof on every deployment.
            if step == _Step.NOTHING or (
                self.uses[step] >= _MOST_USES.get(step, np.inf) and self.best_rank < np.inf
            ):
                settled = min(settled, rank)
                continue
            bound, following = self._tighten(deployment, step)
            if bound < np.inf:
                self.bounds[deployment] = max(self.bounds[deployment], bound)
                heapq.heappush(self.queue, (self._rank(deployment), following, deployment))
        rank = min(settled, self.queue[0][0] if self.queue else np.inf, self.best_rank)
        value = -rank if self.need.maximize else rank
        return Bound(value if abs(value) < 1e29 else np.nan, np.vstack(self.plans), impossible=rank == np.inf)

    def _tighten(self, deployment: int, step: _Step) -> tuple[float, _Step]:
        knapsack = self.knapsack(deployment)
        if knapsack.is_empty:
            return np.inf, step
        program = Program(knapsack, self.total, self.signs[deployment])
        if step <= _Step.LINEAR and self.duals_seen.get(deployment, 0) < len(self.duals):
            # Deployments are much alike, so another one's duals often settle this one at no cost.
            self.duals_seen[deployment] = len(self.duals)
            return max(map(program.dual_bound_at, list(self.duals.values())[-_DUALS_SHARED:])), step
        self.uses[step] += 1
        if step == _Step.SINGLE_ROWS:
            return program.single_row_bound(), _Step.CONFLICTS
        if step == _Step.CONFLICTS:
            return (np.inf if self._rows_conflict(knapsack) else -np.inf), _Step.LINEAR
        if step == _Step.LINEAR:
            duals = program.best_duals(self.bounds[deployment])
            if duals is None:
                return np.inf, step
            self.duals[deployment] = duals
            bound = program.dual_bound_at(duals)
            if self.best_rank < np.inf or bound == np.inf:
                return bound, _Step.SMALL_CORE
            # A first plan, found at once, closes the many deployments that tie with this one.
            self.bounds[deployment] = max(self.bounds[deployment], bound)
            step = _Step.SMALL_CORE
        bound, plan = program.solve_core(
            self.duals[deployment], _CORE_ALTERNATIVES[step], TARGET_GAP / 2, _CORE_NODES
        )
        self._offer(plan)
        return bound, _Step(step + 1)

    def _rows_conflict(self, knapsack: Knapsack) -> bool:
        """Whether the limit on loss alone keeps some other total from its own limit."""
        loss = [row for row in knapsack.rows if row.total == self.additive.loss != self.total]
        others = [row for row in knapsack.rows if row.total not in (self.additive.loss, self.total)]
        return bool(loss) and any(
            Program(knapsack, row.total, row.sign).single_row_bound(loss) == np.inf for row in others
        )

    def _offer(self, plan: Genes) -> None:
        if not len(plan):
            return
        self.plans.append(plan)
        values = self.additive.measure(plan)
        # Limits without a driver are not in the relaxation, so they do not count against its own best plan.
        driven = [limit for limit in self.need.limits if limit.metric.name in self.additive.drivers]
        if values[VIOLATION][0] <= 0 and all(
            limit.excess(values[limit.metric.name])[0] <= 0 for limit in driven
        ):
            self.best_rank = min(self.best_rank, float(self.need.rank(values[self.need.metric.name])[0]))

    def _rank(self, deployment: int) -> float:
        total = np.array([self.signs[deployment] * self.bounds[deployment]])
        metric = self.allowances.metric_at(self.need.metric.name, total, np.array([deployment]))
        return float(self.need.rank(metric)[0])

    def _is_close(self, rank: float) -> bool:
        return self.best_rank < np.inf and rank >= self.best_rank - TARGET_GAP * abs(self.best_rank)
