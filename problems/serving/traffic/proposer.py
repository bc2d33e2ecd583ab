"""What the core asks of a proposer, under traffic: seeds, a bound, and the `answers` to needs."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.exact.additive import Within
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer

from .answers import Answers
from .cost_model import SchedulerVerifier, TrafficCostModel
from .goal import Goal
from .search import least_rank_of_sites
from .space import TrafficSpace

#: As many as the seeds of a fixed batch, shared among the deployments, but at least a population for each.
_SEEDS_WANTED, _LEAST_SEEDS_FOR_A_DEPLOYMENT = 3000, 24


class TrafficProposer(Proposer):
    space: TrafficSpace
    knows_chances = True

    def __init__(self, model: TrafficCostModel, verifier: SchedulerVerifier) -> None:
        super().__init__(model.space)
        self._model, self._verifier = model, verifier

    def __getstate__(self) -> dict[str, object]:
        """A worker needs none of what the searches have remembered."""
        return {name: value for name, value in vars(self).items() if name != "answers"}

    @cached_property
    def answers(self) -> Answers:
        return Answers(self._model, self._verifier)

    def with_model(self, model: TrafficCostModel) -> "TrafficProposer":
        """The same for a model of the same designs with other errors."""
        other = TrafficProposer(model, self._verifier)
        other.answers = self.answers.with_model(model)
        return other

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterator[Genes]:
        sites = self.answers.sites(limits, self.space.additive.everything)
        for site in sites:
            seeds = self.space.in_usual_fleets(np.unique(site.plans.outline(), axis=0), site.caps)
            count = max(_SEEDS_WANTED // len(sites), _LEAST_SEEDS_FOR_A_DEPLOYMENT)
            # One generator for each deployment keeps its seeds the same whatever comes before.
            yield np.random.default_rng(site.deployment).permutation(seeds)[:count]

    def good_designs(self, need: Need) -> Genes:
        best = self.answers.to(need, roughly=True).best
        return self.answers.genes([] if best is None else [best])

    def baselines(self, need: Need) -> list[tuple[str, Genes]]:
        """The plain design of the latest answer to ``need``, whether that was a rough one or not."""
        best = self.answers.to(need, roughly=self.answers.has_only_rough(need)).plain
        if best is None:
            return []
        genes = self.answers.genes([best])
        return [(str(self.space.baseline_name(genes[0])), genes)]

    def bound(self, need: Need) -> Bound:
        """Only the bill has a bound, from the capacity that any plan can have."""
        best = self.answers.to(need).best
        reached = math.inf if best is None else float(need.rank(best.values[need.metric.name])[0])
        least = self.least_rank(need, reached)
        # Ranks are in single precision, which a gap must not show.
        if math.isclose(least, reached, rel_tol=1e-6):
            least = reached
        candidates = self._nearest(need) if best is None else self.answers.genes([best])
        return Bound(least if math.isfinite(least) else math.nan, candidates, impossible=least == math.inf)

    def rivals(self, need: Need, most: int | None) -> Genes:
        """Each group that is found is closed, and the search repeated. With ``most``, it is a rough one."""
        is_open, loads = self.space.within(need.conditions)
        groups, found = self.space.rival_groups, []
        following = self.answers.to(need).best
        while following is not None:
            found.append(following)
            if len(found) == most:
                break
            deployment = self.space.deployment_numbers(self.answers.genes([following]))[0]
            is_open = is_open & (groups != groups[deployment])
            following = self.answers.within(need, Within(is_open, loads), roughly=most is not None).best
        return self.answers.genes(found)

    def least_rank(self, need: Need, at_most: float) -> float:
        """A proven bound on the rank of a design that meets ``need``, or ``at_most`` if that is lower."""
        sites = self.answers.sites(need.limits, self.space.within(need.conditions))
        return least_rank_of_sites(self.space.fleet, Goal(need), sites, at_most)

    def usual_designs(self, need: Need) -> Genes:
        """The plain formats in usual fleets, wherever the need's conditions allow and whatever its limits.

        A narrowed model has no plain designs, so a few of its mixes stand in.
        """
        space, designs = self.space, [self.answers.genes([])]
        for site in self.answers.sites((), space.within(need.conditions)):
            plain = space.plain_on(site.deployment, site.plans.layout)
            designs.append(space.in_usual_fleets(plain if len(plain) else site.plans.outline(), site.caps))
        return np.vstack(designs)

    def _nearest(self, need: Need) -> Genes:
        """For a need that nothing meets, the usual design that comes nearest by the closed form, if any."""
        genes = self.usual_designs(need)
        if not len(genes):
            return genes
        values = self.space.closed_form_values(genes)
        return genes[[np.argmin(values[VIOLATION] + Estimate(values).shortfall(need.on_paper))]]
