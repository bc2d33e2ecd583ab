"""A proven bound for a need: best-first branch and bound over the regions of an additive problem."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache
from itertools import combinations

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.allowances import Allowances
from moosearch.search.exact.fixed_plan import best_points
from moosearch.search.exact.knapsack import Knapsack, Region
from moosearch.search.exact.programs import Duals, Program
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound

#: Work stops once the best plan is this close to the bound.
TARGET_GAP = 0.004
#: The same for a runner-up.
_ROUGH_GAP = 0.01


class _Step(IntEnum):
    """What is done next to tighten a region's bound. Each costs more than the one before."""

    SINGLE_ROWS = 0
    CONFLICTS = 1
    LINEAR = 2
    SMALL_CORE = 3
    LARGE_CORE = 4
    NOTHING = 5


# Effort is limited by counts, not by the clock, so that the same need always gets the same answer. Points and
# wider regions each have these many uses.
_MOST_USES = {_Step.LINEAR: 40, _Step.SMALL_CORE: 16, _Step.LARGE_CORE: 3}
_MOST_SPLITS = 1500
_CORE_ALTERNATIVES = {_Step.SMALL_CORE: 24, _Step.LARGE_CORE: 300}
_CORE_NODES = 50
_DUALS_SHARED = 2
_KNAPSACKS_KEPT = 128
_NO_GAIN = 0.001


@dataclass(order=True)
class _Node:
    """A region in the queue. Among equals the smallest comes first, which finds a plan soonest."""

    rank: float
    size: int
    region: Region
    #: A lower bound on ``sign * total``, and what that was before the region was split off.
    bound: float = field(compare=False)
    inherited: float = field(default=-np.inf, compare=False)
    step: _Step = field(default=_Step.SINGLE_ROWS, compare=False)
    duals_seen: int = field(default=0, compare=False)
    duals: Duals = field(default_factory=dict, compare=False)


def relaxation_bound(
    additive: Additive, need: Need, within: Within | None = None, known: Genes | None = None
) -> Bound | None:
    """The bound for ``need`` and the plans found on the way, or None if its metric has no driver.

    ``known`` are designs to beat.
    """
    if need.metric.name not in additive.drivers:
        return None
    search = _BranchAndBound(
        Allowances(additive, need.limits), need, within or additive.everything, TARGET_GAP
    )
    return search.run(known)


def best_of_each(
    additive: Additive, need: Need, parts: Iterable[Within], known: Genes, most: int | None = None
) -> Genes:
    """Designs among which is nearly the best of each part, or of each of the ``most`` best parts."""
    if need.metric.name not in additive.drivers:
        return known
    allowances, deployment = Allowances(additive, need.limits), additive.grid.numbers(known)
    searches = [_BranchAndBound(allowances, need, part, _ROUGH_GAP if most else TARGET_GAP) for part in parts]
    for search in searches:
        search.offer(known[search.within.deployments[deployment]])
    for search in sorted(searches, key=lambda search: search.best_rank):
        ranks = sorted(other.best_rank for other in searches if other is not search)
        search.run(cutoff=ranks[most - 1] if most and len(ranks) >= most else np.inf)
    return np.vstack([known[:0], *(search.best for search in searches)])


class _BranchAndBound:
    def __init__(self, allowances: Allowances, need: Need, within: Within, gap: float) -> None:
        self.additive, self.allowances = allowances.additive, allowances
        self.need, self.within, self.gap = need, within, gap
        self.total = self.additive.drivers[need.metric.name]
        ends = (allowances.least[self.total], allowances.most[self.total])
        at_least, at_most = (need.rank(allowances.metric_at(need.metric.name, end)) for end in ends)
        self.signs = np.where(at_least <= at_most, 1.0, -1.0)
        self.knapsack = lru_cache(_KNAPSACKS_KEPT)(
            lambda region: Knapsack(self.additive, region, allowances.rows(region.deployment))
        )
        # Limits without a driver are not in the relaxation, so they do not count against its own best plan.
        self.relaxed = replace(
            need, limits=tuple(own for own in need.limits if own.metric.name in self.additive.drivers)
        )
        self.duals: list[Duals] = []
        self.uses: Counter[tuple[_Step, bool]] = Counter()
        self.core_bounds: Counter[float] = Counter()
        self.best: Genes = np.zeros((0, len(self.additive.options)), dtype=np.int16)
        self.plans, self.best_rank, self.splits = [self.best], np.inf, 0
        self.has_solved = self.has_met_conflict = False

    def run(self, known: Genes | None = None, cutoff: float = np.inf) -> Bound:
        """Nothing is proven about regions that cannot beat the rank ``cutoff``."""
        if known is not None:
            self.offer(known)
        queue, settled = sorted(self._nodes(self.allowances.regions(self.within))), np.inf
        while queue and not self._is_close(queue[0].rank, min(self.best_rank, cutoff)):
            node = heapq.heappop(queue)
            is_spent = self.uses[node.step, node.size == 1] >= _MOST_USES.get(node.step, np.inf)
            if self._should_split(node, is_spent):
                self.splits += 1
                for half in self._nodes(self._halves(node.region), node.bound):
                    heapq.heappush(queue, half)
            # Without any plan the work goes on, since "no design meets it" needs proof in every region.
            elif node.step == _Step.NOTHING or (is_spent and self.best_rank < np.inf):
                settled = min(settled, node.rank)
            elif (bound := self._tighten(node)) < np.inf:
                if bound > node.bound:
                    node.bound, node.rank = bound, float(self._ranks([node.region], [bound])[0])
                heapq.heappush(queue, node)
        rank = min(settled, queue[0].rank if queue else np.inf, self.best_rank)
        value = -rank if self.need.maximize else rank
        return Bound(value if abs(value) < 1e29 else np.nan, np.vstack(self.plans), impossible=rank == np.inf)

    def offer(self, designs: Genes) -> None:
        if not len(designs):
            return
        values = self.additive.measure(designs)
        misses = [values[VIOLATION], *(own.excess(values[own.metric.name]) for own in self.relaxed.limits)]
        ranks = np.where(np.max(misses, axis=0) > 0, np.inf, self.need.rank(values[self.need.metric.name]))
        if ranks.min() < self.best_rank:
            self.best_rank, self.best = float(ranks.min()), designs[[ranks.argmin()]]
            self.plans.append(self.best)

    def _nodes(self, regions: list[Region], inherited: float = -np.inf) -> Iterator[_Node]:
        allowances, total = self.allowances, self.total
        bounds = [
            allowances.least_allowed(total, own)
            if self.signs[own.deployment] > 0
            else -allowances.extent(total, own)[1]
            for own in regions
        ]
        bounds = np.maximum(bounds, inherited).tolist()
        for region, bound, rank in zip(regions, bounds, self._ranks(regions, bounds).tolist(), strict=True):
            yield _Node(rank, region.size, region, bound, inherited)

    def _should_split(self, node: _Node, is_spent: bool) -> bool:
        """A region is solved whole once splitting stops raising its bound: its width is not what is loose."""
        if node.size == 1 or node.step < _Step.LINEAR or self.splits >= _MOST_SPLITS:
            return False
        has_gained = node.bound - node.inherited > _NO_GAIN * abs(node.bound)
        return is_spent or node.step > _Step.SMALL_CORE or (node.step == _Step.LINEAR and has_gained)

    def _halves(self, region: Region) -> list[Region]:
        (first, last), (low, high) = region.layouts, self.additive.loads[list(region.loads)]
        # Moving one layout on changes times by a few percent, as does a load that much larger.
        if (last - first) / 16 >= np.log(high / low):
            middle = (first + last) // 2
            return [region._replace(layouts=half) for half in ((first, middle), (middle + 1, last))]
        middle = int(np.searchsorted(self.additive.loads, np.sqrt(low * high), "right")) - 1
        return [
            region._replace(loads=half) for half in ((region.loads[0], middle), (middle + 1, region.loads[1]))
        ]

    def _tighten(self, node: _Node) -> float:
        """Take the node's next step, and give the bound that it proves."""
        knapsack, step = self.knapsack(node.region), node.step
        if knapsack.is_empty:
            return np.inf
        program = Program(knapsack, self.total, self.signs[node.region.deployment])
        if step <= _Step.LINEAR and node.duals_seen < len(self.duals):
            # Regions are much alike, so another one's duals often settle this one at no cost.
            node.duals_seen = len(self.duals)
            return max(map(program.dual_bound_at, self.duals[-_DUALS_SHARED:]))
        self.uses[step, node.size == 1] += 1
        node.step = _Step(step + 1)
        if step == _Step.SINGLE_ROWS:
            return program.single_row_bound()
        if step == _Step.CONFLICTS:
            return np.inf if self._rows_conflict(knapsack) else -np.inf
        bound = -np.inf
        if step == _Step.LINEAR:
            if (duals := program.best_duals(node.bound)) is None:
                self.has_met_conflict = True
                if self.best_rank == np.inf:
                    # Were this counted, an impossible need would be proven on many halves, not on few wholes.
                    self.uses[step, node.size == 1] -= 1
                return np.inf
            node.duals, bound = duals, program.dual_bound_at(duals)
            self.duals.append(duals)
            if self.has_solved or bound == np.inf:
                return bound
            # A first plan, found at once, closes the many regions that tie with this one.
            step, node.step = _Step.SMALL_CORE, _Step.LARGE_CORE
        solved = self._solve_core(program, node, step)
        self.core_bounds[solved] += 1
        if step == _Step.SMALL_CORE and self._has_stalled(solved, node):
            self.uses[_Step.LARGE_CORE, False] += 1
            solved = max(solved, self._solve_core(program, node, _Step.LARGE_CORE))
        return max(bound, solved)

    def _solve_core(self, program: Program, node: _Node, step: _Step) -> float:
        solved, plan = program.solve_core(node.duals, _CORE_ALTERNATIVES[step], self.gap / 2, _CORE_NODES)
        self._offer_plan(plan, node.region)
        return solved

    def _has_stalled(self, solved: float, node: _Node) -> bool:
        """Whether a second region is left open with the very same bound, which no splitting would mend."""
        return (
            solved < np.inf
            and self.core_bounds[solved] == 2
            and self.uses[_Step.LARGE_CORE, False] < _MOST_USES[_Step.LARGE_CORE]
            and not self._is_close(float(self._ranks([node.region], [solved])[0]), self.best_rank)
        )

    def _rows_conflict(self, knapsack: Knapsack) -> bool:
        """Whether one limit alone keeps another from being met.

        That is mostly the limit on loss. Other pairs are tried once a linear program has had no solution.
        """
        loss = self.additive.loss
        rows = sorted(
            (row for row in knapsack.rows if row.total != self.total), key=lambda row: row.total != loss
        )
        return any(
            Program(knapsack, other.total, other.sign).single_row_bound([row]) == np.inf
            for row, other in combinations(rows, 2)
            if row.total != other.total and (row.total == loss or self.has_met_conflict)
        )

    def _offer_plan(self, plan: Genes, region: Region) -> None:
        """Offer a region's plan where it was found, and wherever else it does best."""
        if not len(plan):
            return
        self.has_solved, which = True, int(self.additive.tables_of[region.deployment])
        self.plans.append(plan)
        self.offer(plan)
        placed, ranks = best_points(
            self.additive, self.relaxed, self.within, which, *self.additive.split(plan[0], which)
        )
        self.offer(placed[np.argsort(ranks, kind="stable")[:1]])

    def _ranks(self, regions: list[Region], bounds: list[float]) -> Floats:
        deployments = np.array([region.deployment for region in regions], dtype=np.intp)
        totals = self.signs[deployments] * bounds
        return self.need.rank(self.allowances.metric_at(self.need.metric.name, totals, deployments))

    def _is_close(self, rank: float, best: float) -> bool:
        return best < np.inf and rank >= best - self.gap * abs(best)
