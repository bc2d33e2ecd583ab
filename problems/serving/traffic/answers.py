"""The searches that answer a need: first among plain formats, then among mixes, and last among `ties`."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.exact.additive import Within
from moosearch.search.exact.allowances import Allowances
from moosearch.search.need import Limit, Need
from moosearch.simulators.queueing.load import is_long_trace

from .bench import Bench, Found
from .bounds import Site
from .cost_model import SchedulerVerifier, TrafficCostModel
from .evidence import Evidence
from .goal import Goal
from .plans import Plans
from .search import Search
from .table import DesignTable
from .ties import best_for_the_bill, cheapest_goal


class Answer(NamedTuple):
    """The best uniform format or preset, and the best design of all. None where nothing meets the need."""

    plain: Found | None
    best: Found | None
    is_rough: bool


class Answers:
    """Answers needs on one problem. It keeps its sites and its table, which serve the next need too."""

    def __init__(self, model: TrafficCostModel, verifier: SchedulerVerifier) -> None:
        self._model, self._verifier, self._space = model, verifier, model.space
        self._table = DesignTable(model)
        self._allowances = cache(partial(Allowances, model.space.additive))
        self._plans = cache(partial(Plans, model.space))
        self._site = cache(self._new_site)
        self._answers: dict[Need, Answer] = {}

    def with_model(self, model: TrafficCostModel) -> "Answers":
        """Answers for a model of the same designs with other errors. The sites serve both."""
        other = Answers(model, self._verifier)
        other._allowances, other._plans, other._site = self._allowances, self._plans, self._site
        return other

    def to(self, need: Need, *, roughly: bool = False) -> Answer:
        """The answer, which is searched for only once. A rough one may be a few percent from the best."""
        earlier = self._answers.get(need)
        if earlier is None or (earlier.is_rough and not roughly) or not self._still_holds(need, earlier):
            self._answers[need] = self.within(need, self._space.within(need.conditions), roughly=roughly)
        return self._answers[need]

    def has_only_rough(self, need: Need) -> bool:
        return need in self._answers and self._answers[need].is_rough

    def within(self, need: Need, within: Within, *, roughly: bool) -> Answer:
        """The answer in a part of the space.

        A rough search starts from the answers to earlier needs. A thorough one falls back on those only if
        it finds nothing, so that its answer does not turn on what was asked before.
        """
        bench, sites = self.bench(need), self.sites(need.limits, within)
        plain = self._earlier(bench, need, within, is_plain=True) if roughly else None
        plain = self._search(bench, need, sites, plain, is_plain=True, roughly=roughly)
        best = self._search(bench, need, sites, plain, is_plain=False, roughly=roughly)
        return Answer(plain, best or self._earlier(bench, need, within, is_plain=False), roughly)

    def beating(
        self, need: Need, within: Within, rank: float, *, is_plain: bool, roughly: bool
    ) -> Found | None:
        """The best plain design, or else the best mix, of those that are ahead of ``rank``."""
        goal = Goal(need) if rank == math.inf else Goal(need).better_than(rank)
        search = Search(self.bench(need), goal, is_plain=is_plain)
        return search.run(self.sites(need.limits, within), roughly=roughly)

    def genes(self, found: Sequence[Found]) -> Genes:
        return self._table.genes(np.array([design.row for design in found], dtype=np.intp))

    def sites(self, limits: Sequence[Limit], within: Within) -> list[Site]:
        """Each deployment and layout on which some plan may be within the limits on plans."""
        additive = self._space.additive
        allowances = self._allowances(
            tuple(limit for limit in limits if limit.metric.name in additive.drivers)
        )
        first_load, last_load = within.loads
        sites = []
        for deployment in np.flatnonzero(within.deployments).tolist():
            candidate = additive.tables_of[deployment]
            end_load = min(last_load + 1, int(additive.load_counts[candidate]))
            is_out_of_reach = any(ceiling[deployment] == -np.inf for ceiling in allowances.ceiling.values())
            if first_load >= end_load or is_out_of_reach:
                continue
            for layout in range(additive.layout_counts[candidate]):
                plans = self._plans(allowances, deployment, layout)
                if not plans.knapsack.is_empty:
                    sites.append(self._site(plans, first_load, end_load))
        return sites

    def _search(
        self,
        bench: Bench,
        need: Need,
        sites: Sequence[Site],
        start: Found | None,
        *,
        is_plain: bool,
        roughly: bool,
    ) -> Found | None:
        """The best of ``start`` and either the plain designs or the mixes."""
        goal = Goal(need)
        if start is not None:
            goal = goal.better_than(goal.ranks(start.values)[0])
        best = Search(bench, goal, is_plain=is_plain).run(sites, roughly=roughly) or start
        # A mix that only ties with a plain format is not worth playing a long trace again.
        if best is None or roughly or (best is start and is_long_trace(self._space.fleet.traffic)):
            return best
        if goal.is_on_the_bill:
            return best_for_the_bill(bench, need, best, sites, is_plain=is_plain)
        return (
            Search(bench, cheapest_goal(bench, need, best), is_plain=is_plain).run(sites, roughly=True)
            or best
        )

    def _earlier(self, bench: Bench, need: Need, within: Within, *, is_plain: bool) -> Found | None:
        """The best of the answers to other needs that meets this one too."""
        goal, meeting = Goal(need), []
        designs = [answer.plain if is_plain else answer.best for answer in self._answers.values()]
        for design in {design.row: design for design in designs if design is not None}.values():
            deployment, load, _ = self._space.additive.points(self.genes([design]))
            if within.deployments[deployment[0]] and within.loads[0] <= load[0] <= within.loads[1]:
                meeting.append(bench.simulate(goal, design.row))
        return min(filter(None, meeting), key=lambda design: goal.ranks(design.values)[0], default=None)

    def _still_holds(self, need: Need, answer: Answer) -> bool:
        """What was found on a sample of a trace may since have been played all of it, and have missed."""
        if not is_long_trace(self._space.fleet.traffic):
            return True
        bench = self.bench(need)
        return all(bench.simulate(Goal(need), design.row) for design in (answer.plain, answer.best) if design)

    def bench(self, need: Need) -> Bench:
        """One with no evidence yet. What has been simulated before is not simulated again."""
        evidence = Evidence(self._table, self._space.fleet.traffic, need)
        return Bench(self._model, self._verifier, self._table, evidence)

    def _new_site(self, plans: Plans, first_load: int, end_load: int) -> Site:
        return Site(self._space.fleet, plans, self._space.additive.loads[first_load:end_load])
