"""Answers to needs under traffic, where a design may have one pool or two.

A good design with one pool is found first, and two pools must then beat it. `search` finds the cheapest
pair of pools. For any other objective it is asked again and again, with an ever tighter limit on that.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Genes, Mask
from moosearch.search.alternatives import WORTHWHILE_GAIN
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.exact.additive import Within
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer
from moosearch.simulators.queueing.load import is_long_trace

from ...pairing import ONE_POOL
from ..answers import Answer, Answers
from ..bench import Found
from ..goal import CLOSE_ENOUGH, Goal
from ..proposer import TrafficProposer
from ..search import least_rank_of_sites
from .benches import Pool, limits_of_a_pool
from .cost_model import TwoPoolCostModel, TwoPoolVerifier
from .search import Pair, PairSearch
from .space import TwoPoolSpace

#: A rough answer's objective is bisected to within this share.
_ROUGHLY_CLOSE = 0.04
#: The most steps of one bisection, and how often all deployments are then searched for a better design.
_MOST_BISECTIONS, _MOST_ROUNDS = 14, 3
#: Two pools are seeded with one in so many of the plans that seed a single pool.
_SEED_STRIDE = 4
#: So many runners-up are found with every thorough answer, which is as many as a pick shows.
_RUNNERS_UP = 3
#: Two pools that lead by this share are picked whatever the best single pool is.
_CLEAR_LEAD = WORTHWHILE_GAIN + CLOSE_ENOUGH


@dataclass
class Leaders:
    """The deployments that have done best in thorough searches. A rough search looks no further."""

    prefill: set[int] = field(default_factory=set)
    decode: set[int] = field(default_factory=set)


class _Design(NamedTuple):
    #: A batch of one.
    genes: Genes
    rank: float


class _Answer(NamedTuple):
    """The best uniform format or preset, and the best design of all. None where nothing meets the need."""

    plain: _Design | None
    best: _Design | None
    is_rough: bool


class TwoPoolProposer(Proposer):
    space: TwoPoolSpace
    knows_chances = True

    def __init__(
        self, model: TwoPoolCostModel, verifier: TwoPoolVerifier, leaders: Leaders | None = None
    ) -> None:
        super().__init__(model.space)
        self._model, self._verifier, self._pairing = model, verifier, model.space.pairing
        self._leaders = leaders or Leaders()
        self._single = TrafficProposer(model.pools.single, verifier.pools.single)
        self._answers: dict[Need, _Answer] = {}
        self._runners_up: dict[Need, list[_Design]] = {}

    def __getstate__(self) -> dict[str, object]:
        """A worker needs none of what the searches have remembered."""
        return {name: value for name, value in vars(self).items() if name != "_of_pools"}

    @cached_property
    def _of_pools(self) -> tuple[Answers, Answers]:
        """What keeps the sites and the table of the prefill pools, and those of the decode pools."""
        models, verifiers = self._model.pools, self._verifier.pools
        return Answers(models.prefill, verifiers.prefill), Answers(models.decode, verifiers.decode)

    def with_model(self, model: TwoPoolCostModel) -> "TwoPoolProposer":
        """The same for a model of the same designs with other errors."""
        other, (prefill, decode) = TwoPoolProposer(model, self._verifier, self._leaders), self._of_pools
        other._single = self._single.with_model(model.pools.single)
        other._of_pools = prefill.with_model(model.pools.prefill), decode.with_model(model.pools.decode)
        return other

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterator[Genes]:
        for seeds in self._single.seeds(objectives, limits):
            if self._pairing.is_optional:
                yield self.space.with_one_pool(seeds)
            yield self.space.in_two_pools(seeds[::_SEED_STRIDE])

    def good_designs(self, need: Need) -> Genes:
        return self._genes([self._to(need, roughly=True).best])

    def baselines(self, need: Need) -> list[tuple[str, Genes]]:
        """The plain design of the latest answer to ``need``, whether that was a rough one or not."""
        plain = self._to(need, roughly=need in self._answers and self._answers[need].is_rough).plain
        return [] if plain is None else [(str(self.space.baseline_name(plain.genes[0])), plain.genes)]

    def bound(self, need: Need) -> Bound:
        """Only the bill has a bound. With two pools it is the sum of the least that each can cost."""
        best = self._to(need, roughly=False).best
        least = self._least_rank_of_two_pools(need)
        if self._pairing.allows_one_pool(need.conditions):
            least = self._single.least_rank(need, least)
        if best is not None:
            reached = float(need.rank(self._verifier.measure(best.genes)[need.metric.name])[0])
            # Ranks are in single precision, which a gap must not show.
            least = reached if math.isclose(least, reached, rel_tol=1e-6) else min(least, reached)
        candidates = self._nearest(need) if best is None else best.genes
        return Bound(least if math.isfinite(least) else math.nan, candidates, impossible=least == math.inf)

    def rivals(self, need: Need, most: int | None) -> Genes:
        best = self._to(need, roughly=False).best
        if best is None:
            return self._genes([])
        found = [best, *self._runners_up[need]]
        return self._genes(self._with_rivals(need, found, most) if len(found) > _RUNNERS_UP else found[:most])

    def _with_rivals(self, need: Need, leading: list[_Design], most: int | None) -> list[_Design]:
        """``leading``, and then the best design of other groups of decode pools, up to ``most`` in all."""
        is_open, loads = self.space.within(need.conditions)
        groups, found = self.space.rival_groups, list(leading)
        while most is None or len(found) < most:
            taken = groups[self.space.deployment_numbers(self._genes(found))]
            within = Within(is_open & ~np.isin(groups, taken), loads)
            following = self._rough_best(need, within) if within.deployments.any() else None
            if following is None:
                break
            found.append(following)
        return found[:most]

    def _rough_best(self, need: Need, within: Within) -> _Design | None:
        """Two pools come first here, since a rough search for them looks only at the `Leaders`."""
        pair = self._beating(Answer(None, None, is_rough=True), need, within, roughly=True).best
        if not self._pairing.allows_one_pool(need.conditions):
            return pair
        best = pair
        for is_plain in (True, False):
            rank = math.inf if best is None else best.rank
            single = self._single.answers.beating(need, within, rank, is_plain=is_plain, roughly=True)
            best = self._with_one_pool(need, single) or best
        return best

    # Answers

    def _to(self, need: Need, *, roughly: bool) -> _Answer:
        """The answer, which is searched for only once. A rough one may be a few percent from the best."""
        earlier = self._answers.get(need)
        if earlier is None or (earlier.is_rough and not roughly) or not self._still_holds(need, earlier):
            answer = self._searched(need, roughly=roughly)
            self._answers[need] = answer if roughly else self._ahead_of_its_runners_up(need, answer)
        return self._answers[need]

    def _searched(self, need: Need, *, roughly: bool) -> _Answer:
        """Where two pools have a clear lead, the best single one need only be known roughly."""
        within = self.space.within(need.conditions)
        if not self._pairing.allows_one_pool(need.conditions):
            return self._beating(Answer(None, None, roughly), need, within, roughly=roughly)
        answers, of_one_pool = self._single.answers, self._pairing.without_its_conditions(need)
        has_a_choice = bool(self._pairing.allowed_partners(need.conditions).any())
        single = answers.to(of_one_pool, roughly=roughly or has_a_choice)
        answer = self._beating(single, need, within, roughly=roughly)
        if roughly or not has_a_choice or self._beats_every_single_pool(need, within, answer):
            return answer
        single = answers.to(of_one_pool)
        return _Answer(
            _better(self._with_one_pool(need, single.plain), answer.plain),
            _better(self._with_one_pool(need, single.best), answer.best),
            is_rough=False,
        )

    def _beats_every_single_pool(self, need: Need, within: Within, answer: _Answer) -> bool:
        for is_plain, design in ((True, answer.plain), (False, answer.best)):
            if design is None or not self.space.labels(design.genes)["disaggregated"][0]:
                return False
            rank = design.rank + _CLEAR_LEAD * abs(design.rank)
            if self._single.answers.beating(need, within, rank, is_plain=is_plain, roughly=False):
                return False
        return True

    def _ahead_of_its_runners_up(self, need: Need, answer: _Answer) -> _Answer:
        """Few mixes are paired, so a search of other hardware alone may find a better design."""
        if answer.best is None:
            return answer
        found = self._with_rivals(need, [answer.best], 1 + _RUNNERS_UP)
        best, *self._runners_up[need] = sorted(found, key=lambda design: design.rank)
        is_plain = self.space.baseline_name(best.genes[0]) is not None
        return _Answer(best if is_plain else answer.plain, best, is_rough=False)

    def _still_holds(self, need: Need, answer: _Answer) -> bool:
        """What was found on a sample of a trace may since have been played all of it, and have missed."""
        genes = self._genes([answer.plain, answer.best])
        if not is_long_trace(self.space.traffic) or not len(genes):
            return True
        return bool(self._model.estimate(genes, self._verifier.measure(genes)).meets(need).all())

    def _beating(self, single: Answer, need: Need, within: Within, *, roughly: bool) -> _Answer:
        """The answer with one pool, or in its place designs with two that are better."""
        plain, best = (self._with_one_pool(need, found) for found in (single.plain, single.best))
        if not self._pairing.allowed_partners(need.conditions).any():
            return _Answer(plain, best, roughly)
        pools = self._open_pools(need, within, roughly=roughly)
        plain = self._better_pair(need, pools, plain, is_plain=True, roughly=roughly) or plain
        if plain is not None and (best is None or plain.rank < best.rank):
            best = plain
        best = self._better_pair(need, pools, best, is_plain=False, roughly=roughly) or best
        return _Answer(plain, best, roughly)

    def _with_one_pool(self, need: Need, found: Found | None) -> _Design | None:
        if found is None:
            return None
        genes = self.space.with_one_pool(self._single.answers.genes([found]))
        return _Design(genes, float(Goal(need).ranks(found.values)[0]))

    def _better_pair(
        self, need: Need, pools: tuple[Pool, Pool], rival: _Design | None, *, is_plain: bool, roughly: bool
    ) -> _Design | None:
        """The best design with two pools, if it beats ``rival``."""
        goal = Goal(need) if rival is None else Goal(need).better_than(rival.rank)
        if goal.is_on_the_bill:
            pair = self._cheapest_pair(goal, pools, is_plain=is_plain, roughly=roughly)
        else:
            pair = self._best_pair(goal, pools, is_plain=is_plain, roughly=roughly)
        if pair is None:
            return None
        prefill, decode = pools
        genes = self.space.with_two_pools(prefill.genes(pair.prefill), decode.genes(pair.decode))
        rank = float(goal.ranks(pair.values)[0])
        if goal.is_on_the_bill and need.metric.name == "replicas":
            rank += float(pair.prefill.values["replicas"][0])
        return _Design(genes, rank)

    def _cheapest_pair(
        self, goal: Goal, pools: tuple[Pool, Pool], *, is_plain: bool, roughly: bool
    ) -> Pair | None:
        search = PairSearch(self.space, *pools, goal, roughly=roughly)
        pair = search.run(is_plain=is_plain)
        if roughly:
            return pair
        self._remember(pools, search.cheapest_prefill, search.cheapest_decode)
        if pair is None:
            return None
        self._remember(pools, pair.prefill, pair.decode)
        return search.best_for_the_bill(pair, is_plain=is_plain)

    def _best_pair(
        self, goal: Goal, pools: tuple[Pool, Pool], *, is_plain: bool, roughly: bool
    ) -> Pair | None:
        """For an objective other than the bill, which is bisected on the best design's deployments."""
        best, closeness = None, _ROUGHLY_CLOSE if roughly else CLOSE_ENOUGH
        for _ in range(1 if roughly else _MOST_ROUNDS):
            found = self._cheapest_that_beats(goal, pools, is_plain=is_plain, roughly=roughly)
            if found is None:
                break
            best, out_of_reach = found, -math.inf
            prefill, decode = pools
            leading = (
                _on_deployments(prefill, {prefill.deployment(best.prefill)}),
                _on_deployments(decode, {decode.deployment(best.decode)}),
            )
            for _ in range(_MOST_BISECTIONS):
                rank = float(goal.ranks(best.values)[0])
                if rank - out_of_reach <= closeness * abs(rank) or rank == 0:
                    break
                # Until a target has been missed, each is twice as good as the best design.
                target = max(rank / 2 if rank > 0 else 2 * rank, (rank + out_of_reach) / 2)
                found = self._cheapest_that_beats(
                    replace(goal, to_beat=target), leading, is_plain=is_plain, roughly=True
                )
                best, out_of_reach = (best, target) if found is None else (found, out_of_reach)
            goal = goal.better_than(float(goal.ranks(best.values)[0]))
            if not roughly:
                self._remember(pools, best.prefill, best.decode)
        return best

    def _cheapest_that_beats(
        self, goal: Goal, pools: tuple[Pool, Pool], *, is_plain: bool, roughly: bool
    ) -> Pair | None:
        """The cheapest design that meets ``goal``, or that with the fewest replicas if none has a price."""
        beating = goal.limits[len(goal.need.limits) :]
        has_prices = all(_has_a_price(pool) for pool in pools)
        bill = self._model.metrics["usd_per_month" if has_prices else "replicas"]
        need = replace(goal.need, metric=bill, maximize=False)
        # A limit on the plan leaves each deployment other plans.
        prefill, decode = (self._within_limits(pool, goal.limits) for pool in pools)
        return PairSearch(self.space, prefill, decode, Goal(need, on_paper=beating), roughly=roughly).run(
            is_plain=is_plain
        )

    # The pools that are open

    def _open_pools(self, need: Need, within: Within, *, roughly: bool) -> tuple[Pool, Pool]:
        """The prefill pools and the decode pools that the conditions leave, and that have a partner."""
        partners = self._pairing.prefill_of
        is_pair = (partners != ONE_POOL) & self._pairing.allowed_partners(need.conditions)[partners]
        decodes = within.deployments & is_pair.any(axis=1)
        if roughly:
            decodes = _leading_among(decodes, self._leaders.decode)
        prefills = np.isin(np.arange(len(self._pairing.deployments)), partners[decodes][is_pair[decodes]])
        if roughly:
            prefills = _leading_among(prefills, self._leaders.prefill)

        has_prefill = [number for number, candidate in enumerate(self.space.candidates) if candidate.prefill]
        of_prefill, of_decode = self._of_pools
        prefill = Pool(True, of_prefill.bench(need), Within(prefills, (0, 0)), [], has_prefill)
        decode = Pool(
            False, of_decode.bench(need), Within(decodes, within.loads), [], range(len(self.space.candidates))
        )
        return self._within_limits(prefill, need.limits), self._within_limits(decode, need.limits)

    def _within_limits(self, pool: Pool, limits: Sequence[Limit]) -> Pool:
        """``pool`` with the sites on which some plan may be within the limits on plans."""
        answers = self._of_pools[0 if pool.is_prefill else 1]
        alone = limits_of_a_pool(limits, {}, is_prefill=pool.is_prefill, is_alone=True)
        return replace(pool, sites=answers.sites(alone, pool.within))

    def _remember(self, pools: tuple[Pool, Pool], prefill: Found | None, decode: Found | None) -> None:
        if prefill is not None:
            self._leaders.prefill.add(pools[0].deployment(prefill))
        if decode is not None:
            self._leaders.decode.add(pools[1].deployment(decode))

    def _least_rank_of_two_pools(self, need: Need) -> float:
        """Infinite if no pool of some kind can meet the need, and minus infinity if nothing is proven."""
        ranks = []
        for pool in self._open_pools(need, self.space.within(need.conditions), roughly=False):
            limits = limits_of_a_pool(need.limits, {}, is_prefill=pool.is_prefill, is_alone=True)
            ranks.append(
                least_rank_of_sites(pool.space.fleet, Goal(replace(need, limits=limits)), pool.sites)
            )
        if math.inf in ranks:
            return math.inf
        return ranks[1] if need.metric.name == "replicas" else sum(ranks)

    def _nearest(self, need: Need) -> Genes:
        """For a need that nothing meets, the plain design that comes nearest by the closed form, if any."""
        genes = self.space.like(self._single.usual_designs(need))
        genes = genes[self.space.meets(genes, need.conditions)]
        if not len(genes):
            return genes
        values = self._model.measure(genes)
        return genes[[np.argmin(values[VIOLATION] + Estimate(values).shortfall(need.on_paper))]]

    def _genes(self, designs: Sequence[_Design | None]) -> Genes:
        none = np.zeros((0, len(self.space.options)), dtype=np.int16)
        return np.vstack([none, *(design.genes for design in designs if design is not None)])


def _better(first: _Design | None, second: _Design | None) -> _Design | None:
    """The first, if they tie."""
    return min(filter(None, (first, second)), key=lambda design: design.rank, default=None)


def _leading_among(is_open: Mask, leaders: set[int]) -> Mask:
    """The leaders among the open deployments, or all of those if none is a leader."""
    is_leading = is_open & np.isin(np.arange(len(is_open)), list(leaders))
    return is_leading if is_leading.any() else is_open


def _on_deployments(pool: Pool, deployments: set[int]) -> Pool:
    return replace(
        pool, within=Within(_leading_among(pool.within.deployments, deployments), pool.within.loads)
    )


def _has_a_price(pool: Pool) -> bool:
    deployments = np.flatnonzero(pool.within.deployments)
    return not np.isnan(pool.space.fleet.bill(deployments, np.ones(len(deployments)))["usd_per_month"]).all()
