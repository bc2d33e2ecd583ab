"""The cheapest two pools that meet a need, by the search of a single fleet on each pool in turn.

The need nearly falls apart. The first token is mostly the prefill pool's doing, the time per token is the
decode pool's, and the bills add up. So no pair of deployments is ever searched as such:

1. The cheapest decode pool that meets the need alone, with any plan, is a floor under that pool's bill.
2. Prefill pools that meet the need alone are taken one for each plan: first for the floor's, and then from
   the cheapest up, until one with that floor would cost more than the best design so far.
3. Each is paired with the cheapest decode pool for its plan. If the two together meet the need, no design
   with that plan is cheaper.
4. Otherwise they have both used up the room within one limit, such as that on the first token. Each is then
   searched again beside the other, and the counts of prefill replicas between those two designs are tried.

Mixes are too many for the second step, so a few stand for them: the cheapest of each pool, and those that the
first step has met on its way. The mix that decodes best is often slow to read prompts.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Indices, Values
from moosearch.search.need import Limit

from ...pairing import with_plans
from ..bench import Found
from ..bounds import Site
from ..boxes import cap_ladder
from ..fleet import BILLED
from ..goal import CLOSE_ENOUGH, Goal, Misses
from ..plans import Span
from ..search import Search
from ..ties import MOST_TRIALS, in_order_of_preference
from .benches import Checkpoint, PairedBench, Pool, Reading, joined_estimate, limits_of_a_pool
from .space import TwoPoolSpace

#: So many further plain formats are paired at most. The floor nearly always ends the search sooner.
_MOST_CHECKPOINTS = 8
#: A prefill pool first grows by this share, and then by twice as much each time, at most so often.
_FIRST_GROWTH, _MOST_GROWTHS = 0.02, 8


class Pair(NamedTuple):
    """Two pools that have met a need together in their simulations."""

    prefill: Found
    decode: Found
    #: The design's numbers, as a batch of one.
    values: Values


class PairSearch:
    """One search. `best` is the cheapest design so far.

    Args:
        space: The designs.
        prefill: The prefill pools that are open, with their evidence.
        decode: The same for decode pools.
        goal: What the first design must meet. It is on the bill, which for replicas counts both pools'.
        roughly: Whether a design that is a few percent from the best will do.
    """

    def __init__(
        self, space: TwoPoolSpace, prefill: Pool, decode: Pool, goal: Goal, *, roughly: bool
    ) -> None:
        self._space, self._prefill, self._decode = space, prefill, decode
        self._goal, self._roughly = goal, roughly
        self.best: Pair | None = None
        #: The cheapest pool of each kind that has met the need alone, whether or not it led to a design.
        self.cheapest_prefill: Found | None = None
        self.cheapest_decode: Found | None = None

    def run(self, *, is_plain: bool) -> Pair | None:
        """The best design among the plain formats, or else among the mixes."""
        goal = self._goal_of(self._decode, self._least_prefill_bill(), is_alone=True)
        decodes = Search(self._decode.bench, goal, is_plain=is_plain)
        floor = self.cheapest_decode = decodes.run(self._decode.sites, roughly=self._roughly or not is_plain)
        if floor is None:
            return None
        pool, checkpoint = self._prefill, self._decode.checkpoint(self._decode.genes(floor))
        self._complete(self._cheapest_with(pool, checkpoint, floor.values), floor)
        paired = {checkpoint}

        def not_yet_paired(site: Site) -> list[Span]:
            plans = [site.plans.at([(span.path, span.first)]) for span in site.plans.plain]
            return list(compress(site.plans.plain, [pool.checkpoint(plan) not in paired for plan in plans]))

        for _ in range(_MOST_CHECKPOINTS if is_plain and not self._roughly else 1):
            spans = not_yet_paired if is_plain else None
            prefill = self._cheapest(pool, pool.sites, floor.values, is_plain=is_plain, spans=spans)
            if prefill is None or pool.checkpoint(pool.genes(prefill)) in paired:
                break
            paired.add(pool.checkpoint(pool.genes(prefill)))
            self._complete(prefill, floor)
        for decode in [] if is_plain else decodes.improvements[-2::-1][:_MOST_CHECKPOINTS]:
            checkpoint = self._decode.checkpoint(self._decode.genes(decode))
            if checkpoint not in paired:
                paired.add(checkpoint)
                self._complete(self._cheapest_with(pool, checkpoint, decode.values), decode)
        return self.best

    def _complete(self, prefill: Found | None, floor: Found) -> None:
        """Find the best design with the plan of ``prefill``, which is the cheapest such pool alone."""
        if prefill is None:
            return
        self.cheapest_prefill = self.cheapest_prefill or prefill
        checkpoint = self._prefill.checkpoint(self._prefill.genes(prefill))
        decode: Found | None = floor
        if self._decode.checkpoint(self._decode.genes(floor)) != checkpoint:
            decode = self._cheapest_with(self._decode, checkpoint, prefill.values)
        if decode is None or not self._may_win(prefill, decode) or self._keep(prefill, decode):
            return
        # The same pool with another cap is often enough, so this comes first.
        self._keep(prefill, self._cheapest_beside(self._decode, checkpoint, prefill))
        if self._may_win(prefill, decode):
            self._keep(self._cheapest_beside(self._prefill, checkpoint, decode), decode)
        if self._may_win(prefill, decode):
            self._try_larger(prefill, checkpoint, decode)

    def _try_larger(self, prefill: Found, checkpoint: Checkpoint, floor: Found) -> None:
        """Give ``prefill`` more replicas in growing steps, and then close in on the best count."""
        table, first = self._prefill.bench.table, int(prefill.values["replicas"][0])
        alone = replace(self._goal_of(self._prefill, {}, is_alone=True), to_beat=math.inf)
        tried = {first}

        def is_affordable(count: int) -> bool:
            rows = table.rows(table.plans[prefill.row], table.caps[prefill.row], np.array([count]))
            as_planned = Found(int(rows[0]), table.take(rows))
            return as_planned.values["replicas"][0] == count and self._may_win(as_planned, floor)

        def wins(count: int) -> bool:
            if count in tried or count < first or not is_affordable(count):
                return False
            tried.add(count)
            row = int(table.rows(table.plans[prefill.row], table.caps[prefill.row], count))
            larger = self._prefill.bench.simulate(alone, row)
            return larger is not None and self._keep(
                larger, self._cheapest_beside(self._decode, checkpoint, larger)
            )

        best_count, stride = first, math.ceil(_FIRST_GROWTH * first)
        for _ in range(_MOST_GROWTHS):
            if not is_affordable(first + stride):
                break
            if wins(first + stride):
                best_count = first + stride
            stride *= 2
        stride = max(best_count - first, stride // 2) // 2
        while stride >= max(CLOSE_ENOUGH * first, 1) and not self._roughly:
            better = [count for count in (best_count - stride, best_count + stride) if wins(count)]
            best_count = better[-1] if better else best_count
            stride //= 2
        if best_count != first and self.best is not None:
            decode = self.best.decode
            self._keep(self._cheapest_beside(self._prefill, checkpoint, decode), decode)

    # Searching one pool

    def _cheapest_with(self, pool: Pool, checkpoint: Checkpoint, other_bill: Values) -> Found | None:
        """The cheapest such pool with ``checkpoint`` that meets the need alone."""
        return self._cheapest(pool, pool.sites_for(checkpoint), other_bill, spans=_only(checkpoint))

    def _cheapest_beside(self, pool: Pool, checkpoint: Checkpoint, other: Found) -> Found | None:
        """The cheapest such pool that meets the need together with ``other``."""
        other_pool, pairing = self._other_than(pool), self._space.pairing
        fixed, replicas = other_pool.deployment(other), float(other.values["replicas"][0])
        if pool.is_prefill:
            sites = [site for site in pool.sites_for(checkpoint) if pairing.feeds(site.deployment, fixed)]
            most = pairing.most_beside_decode(fixed, replicas)
        else:
            sites = [site for site in pool.sites_for(checkpoint) if pairing.feeds(fixed, site.deployment)]
            most = pairing.most_beside_prefill(fixed, replicas)
        bench = PairedBench(
            **vars(pool.bench),
            joiner=self._space.joiner,
            is_prefill=pool.is_prefill,
            other_bench=other_pool.bench,
            other=other,
        )
        goal = replace(self._goal_of(pool, other.values, is_alone=False), most_by_deployment=tuple(most))
        return Search(bench, goal, is_plain=False, spans=_only(checkpoint)).run(sites, roughly=self._roughly)

    def _cheapest(
        self,
        pool: Pool,
        sites: Sequence[Site],
        other_bill: Values,
        *,
        is_plain: bool = True,
        spans: Callable[[Site], Sequence[Span]] | None = None,
    ) -> Found | None:
        """The cheapest pool that meets the need alone, and that beside ``other_bill`` could still win."""
        goal = self._goal_of(pool, other_bill, is_alone=True)
        return Search(pool.bench, goal, is_plain=is_plain, spans=spans).run(sites, roughly=self._roughly)

    def _goal_of(self, pool: Pool, other_bill: Values, *, is_alone: bool) -> Goal:
        goal = self._goal

        def of_the_pool(limits: Sequence[Limit]) -> tuple[Limit, ...]:
            return limits_of_a_pool(limits, other_bill, is_prefill=pool.is_prefill, is_alone=is_alone)

        to_beat = goal.to_beat
        if other_bill and to_beat < math.inf:
            to_beat -= float(goal.ranks(other_bill)[0])
        return Goal(
            replace(goal.need, limits=of_the_pool(goal.need.limits)), to_beat, of_the_pool(goal.on_paper)
        )

    def _least_prefill_bill(self) -> Values:
        """What one replica costs on the cheapest prefill deployment, by each measure of the bill."""
        deployments = np.array([site.deployment for site in self._prefill.sites], dtype=np.intp)
        bills = self._prefill.space.fleet.bill(deployments, np.ones(len(deployments)))
        return {name: np.fmin.reduce(bill, keepdims=True, initial=np.inf) for name, bill in bills.items()}

    def _other_than(self, pool: Pool) -> Pool:
        return self._decode if pool.is_prefill else self._prefill

    # Judging a pair

    def _rank(self, prefill: Found, decode: Found) -> float:
        return float(self._goal.ranks(prefill.values)[0] + self._goal.ranks(decode.values)[0])

    def _may_win(self, prefill: Found, decode: Found) -> bool:
        """Whether a design that costs as much as these two would be the best, and within the limits."""
        for limit in limits_of_a_pool(self._goal.need.limits, decode.values, is_prefill=True, is_alone=True):
            if limit.metric.name in BILLED and limit.excess(prefill.values[limit.metric.name])[0] > 0:
                return False
        return self._rank(prefill, decode) < self._goal.to_beat

    def _keep(self, prefill: Found | None, decode: Found | None) -> bool:
        """Make these the best design, if they meet the need together and are cheaper than it."""
        if prefill is None or decode is None or not self._may_win(prefill, decode):
            return False
        pair = self._paired(prefill, decode)
        if pair is not None:
            self.best, self._goal = pair, self._goal.better_than(self._rank(prefill, decode))
        return pair is not None

    def _paired(self, prefill: Found, decode: Found) -> Pair | None:
        """The design, if it meets the need whatever it costs."""
        if not self._space.pairing.feeds(self._prefill.deployment(prefill), self._decode.deployment(decode)):
            return None
        pools = Reading.of(self._prefill.bench, prefill), Reading.of(self._decode.bench, decode)
        estimate = joined_estimate(self._space.joiner, self._goal.need, *pools)
        is_met = Misses(replace(self._goal, to_beat=math.inf), estimate).of_each()[0] <= 0
        return Pair(prefill, decode, estimate.values) if is_met else None

    def best_for_the_bill(self, pair: Pair, *, is_plain: bool) -> Pair:
        """The design that `ties` prefers, among ``pair`` and other plans and caps on its replicas."""
        prefill, decode = self._prefill.bench, self._decode.bench
        prefill_rows, decode_rows = self._on_the_same_replicas(pair, is_plain=is_plain)
        goal = replace(self._goal, to_beat=math.inf)
        alone = [
            replace(self._goal_of(pool, {}, is_alone=True), to_beat=math.inf)
            for pool in (self._prefill, self._decode)
        ]
        for _ in range(MOST_TRIALS):
            pools = [
                Reading(bench, rows, bench.evidence.expected(rows))
                for bench, rows in ((prefill, prefill_rows), (decode, decode_rows))
            ]
            estimate = joined_estimate(self._space.joiner, goal.need, *pools)
            is_current = (prefill_rows == pair.prefill.row) & (decode_rows == pair.decode.row)
            is_hopeful = (Misses(goal, estimate).of_each() <= 0) | is_current
            preferred = next(place for place in in_order_of_preference(goal, estimate) if is_hopeful[place])
            if is_current[preferred]:
                break
            of_prefill = prefill.simulate(alone[0], int(prefill_rows[preferred]))
            of_decode = of_prefill and decode.simulate(alone[1], int(decode_rows[preferred]))
            if of_prefill and of_decode:
                pair = self._paired(of_prefill, of_decode) or pair
        return pair

    def _on_the_same_replicas(self, pair: Pair, *, is_plain: bool) -> tuple[Indices, Indices]:
        """The rows of each pool, for ``pair`` and for some plans and caps that keep up on its replicas."""
        prefill, decode = self._prefill.bench.table, self._decode.bench.table
        (site,) = [
            site for site in self._decode.sites if site.deployment == self._decode.deployment(pair.decode)
        ]
        plans = [site.plans.at([(span.path, span.first) for span in site.plans.plain])]
        plans.append(
            self._decode.space.additive.at_loads(self._decode.genes(pair.decode)[:, :-1], np.zeros(1, int))
        )
        if not is_plain:
            plans.append(site.plans.outline())
        genes = np.unique(np.vstack(plans), axis=0)
        deployments = np.full(len(genes), self._prefill.deployment(pair.prefill))
        on_prefill = with_plans(self._prefill.space.additive, deployments, self._decode.space.additive, genes)

        counts = int(pair.prefill.values["replicas"][0]), int(pair.decode.values["replicas"][0])
        caps = np.append(cap_ladder(site.caps), decode.caps[pair.decode.row])
        decode_rows = decode.rows(decode.plan_numbers(genes)[:, None], caps, counts[1])
        of_each_plan = prefill.rows(
            prefill.plan_numbers(on_prefill), prefill.caps[pair.prefill.row], counts[0]
        )
        prefill_rows = np.broadcast_to(of_each_plan[:, None], decode_rows.shape)
        keeps_up = prefill.values["replicas"][prefill_rows] == counts[0]
        keeps_up &= decode.values["replicas"][decode_rows] == counts[1]
        return np.append(prefill_rows[keeps_up], pair.prefill.row), np.append(
            decode_rows[keeps_up], pair.decode.row
        )


def _only(checkpoint: Checkpoint) -> Callable[[Site], list[Span]]:
    """Gives the one plan to search on a site."""
    options, levels = np.array(checkpoint.options, np.int16), np.array(checkpoint.levels, np.int16)
    return lambda site: site.plans.given(options, levels)
