"""Seeds and answers under traffic. `search` sizes the fleets, and this keeps what it has found."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.exact.additive import Within
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer
from moosearch.simulators.queueing.load import is_long_trace

from .cost_model import SchedulerVerifier, TrafficCostModel
from .search import TrafficSearch
from .space import TrafficSpace

#: As many as the seeds of a fixed batch, shared among the deployments, but at least a population for each.
_SEEDS_WANTED, _LEAST_SEEDS_FOR_A_DEPLOYMENT = 3000, 24


class TrafficProposer(Proposer):
    space: TrafficSpace

    def __init__(self, model: TrafficCostModel, verifier: SchedulerVerifier) -> None:
        super().__init__(model.space)
        self._model, self._verifier = model, verifier
        self._search: TrafficSearch | None = None
        #: By the need, and by whether only plain formats were open. None where no design was found.
        self._answers: dict[tuple[Need, bool], Genes | None] = {}

    def __getstate__(self) -> dict[str, object]:
        """A worker needs none of what the search has remembered."""
        return vars(self) | {"_search": None}

    @property
    def search(self) -> TrafficSearch:
        if self._search is None:
            self._search = TrafficSearch(self._model, self._verifier)
        return self._search

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterator[Genes]:
        by_deployment = list(self.search.sites(limits, self.space.additive.everything))
        for plans, caps in by_deployment:
            seeds = self.space.in_usual_fleets(np.unique(plans.spread()[0], axis=0), caps)
            count = max(_SEEDS_WANTED // len(by_deployment), _LEAST_SEEDS_FOR_A_DEPLOYMENT)
            # One generator for each deployment keeps its seeds the same whatever comes before.
            yield np.random.default_rng(plans.deployment).permutation(seeds)[:count]

    def baselines(self, need: Need) -> list[tuple[str, Genes]]:
        best = self._answer(need, is_plain=True)
        if best is None:
            return []
        candidate, design = self.space.choices_of(best)
        plain = self.space.plain_options(candidate)
        return [(next(name for name, options in plain if (options == design.options[0]).all()), best[None])]

    def bound(self, need: Need) -> Bound:
        """Only the bill has a bound, from the capacity that any plan can have."""
        within = self.space.within(need.conditions)
        found = self._found(need)
        reached = min((self._rank(need, genes) for genes in found), default=np.inf)
        if not found:
            nearest = self.search.nearest(need, within)
            found = [] if nearest is None else [nearest]
        least = self.search.least_rank(need, within, reached)
        # The search compares ranks in single precision, which a gap must not show.
        if least >= reached * (1 - 1e-6):
            least = reached
        return Bound(least if abs(least) < 1e29 else np.nan, self._rows(found), impossible=least == np.inf)

    def rivals(self, need: Need, most: int | None) -> Genes:
        """Each group that is found is closed, and the search repeated. With ``most``, it is a brief one."""
        is_open, loads = self.space.within(need.conditions)
        groups, found = self.space.rival_groups, self._found(need)[-1:]
        while found and len(found) != most:
            is_open = is_open & (groups != groups[self.space.deployment_numbers(found[-1][None])[0]])
            search = self.search.best if most is None else self.search.first_that_meets
            following = search(need, Within(is_open, loads))
            if following is None:
                break
            found.append(following.genes)
        return self._rows(found)

    def _found(self, need: Need) -> list[Genes]:
        """The best plain design and the best of all, as far as there are any."""
        answers = [self._answer(need, is_plain=True), self._answer(need, is_plain=False)]
        return [genes for genes in answers if genes is not None]

    def _answer(self, need: Need, *, is_plain: bool) -> Genes | None:
        key = (need, is_plain)
        if key in self._answers:
            earlier = self._answers[key]
            # What was found on a sample of a trace may since have been played all of it, and have missed.
            if earlier is None or self._rank(need, earlier) < np.inf:
                return earlier
        to_beat = np.inf
        plain = None if is_plain else self._answer(need, is_plain=True)
        if plain is not None:
            to_beat = self.search.simulate(plain).rank(need)
            # A mix that ties may be more accurate, but that is not worth playing a long trace again.
            if not is_long_trace(self.space.fleet.traffic):
                to_beat = math.nextafter(to_beat, math.inf)
        best = self.search.best(need, self.space.within(need.conditions), is_plain=is_plain, to_beat=to_beat)
        self._answers[key] = best.genes if best else None
        return self._answers[key]

    def _rank(self, need: Need, genes: Genes) -> float:
        """One design's rank in a simulation, or infinity if it misses ``need``."""
        trial = self.search.simulate(genes)
        if not trial.meets(need):
            return np.inf
        return float(need.rank(trial.estimate.nominal(need.metric.name))[0])

    def _rows(self, designs: Sequence[Genes]) -> Genes:
        return np.array(designs, dtype=np.int16).reshape(-1, len(self.space.options))
