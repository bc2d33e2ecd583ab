"""The best design for one goal under traffic: a branch and bound over `boxes`, whose leaves are simulated.

Sites are taken in the order of their proven bounds. On each, the search keeps the boxes that may still hold a
better design than the best so far, and repeats these steps:

1. Cut each box's replicas down to what would lower the bill, and read its corners from the `evidence`.
2. Drop the boxes whose corners all miss the same limit, even at their least times.
3. Simulate the most promising corner, or halve the boxes. On the bill, a corner's fleet is sized as well.

It ends when no box is left. All sites are first gone through *roughly*, with the expected times taken for the
least. That finds a good design in a few simulations, against which the thorough round has little left to try.
Effort is limited by counts and never by time, so the same need always gets the same answer.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices, Mask

from .bench import Bench, Found, Reading
from .bounds import Site
from .boxes import Box, Side, corners, first_boxes, halves, possible_dips
from .fleet import MOST_SPARE, Fleet
from .goal import CLOSE_ENOUGH, Goal, Misses
from .plans import Span
from .sizing import fewest_replicas

#: Until some design is found, a site is first searched up to these multiples of its proven least replicas.
#: Among idle servers, nothing would tell which plan and cap serve best under load.
_FIRST_FLEETS = (1.6, 4.0)
#: How many simulations may miss in a search. Among plain formats that only guards against an endless wait.
#: Mixes are so many and so alike that the last few tenths of a percent could take hundreds.
_MOST_MISSES_OF_PLAIN, _MOST_MISSES_OF_MIXES = 80, 12
#: The first boxes of so many sites are read together. The groups double from the one size to the other.
_FIRST_GROUP_OF_SITES, _LARGEST_GROUP_OF_SITES = 16, 32


class _Open(NamedTuple):
    """The boxes of a site that may still hold a design which meets the goal."""

    boxes: list[Box]
    #: The rows of their corners, and the misses of those at their least times.
    rows: Indices
    misses: Misses
    #: [box, plan, cap, replicas]: each corner's place in `rows`.
    places: Indices


class Search:
    """One search. `best` is the best design so far, and `goal` what the next one must meet.

    Args:
        bench: Measures the designs.
        goal: What the first design must meet.
        is_plain: Whether to search the uniform formats and presets, or else the mixes.
        spans: Gives the plans to search on a site, in place of all of those.
    """

    def __init__(
        self,
        bench: Bench,
        goal: Goal,
        *,
        is_plain: bool,
        spans: Callable[[Site], Sequence[Span]] | None = None,
    ) -> None:
        self._bench, self._table, self._fleet = bench, bench.table, bench.model.space.fleet
        self._spans = spans or (lambda site: site.plans.plain if is_plain else site.plans.mixed)
        self._misses_left = _MOST_MISSES_OF_PLAIN if is_plain else _MOST_MISSES_OF_MIXES
        self._error_steps = (
            np.zeros(0, np.intp) if goal.need.chance is None else bench.model.errors.batch_steps
        )
        self.goal = goal
        self.best: Found | None = None
        #: Each design that has been the best, in their order.
        self.improvements: list[Found] = []
        self._simulated: set[int] = set()

    def run(self, sites: Sequence[Site], *, roughly: bool = False) -> Found | None:
        """The best design. A rough search becomes a thorough one only if it finds none."""
        evidence = self._bench.evidence
        if self._lacks_a_bill_to_beat:
            for site, fewest in self._hopeful(sites, evidence.expected, most_factor=_FIRST_FLEETS[-1]):
                for factor in _FIRST_FLEETS:
                    if self._lacks_a_bill_to_beat:
                        self._explore(site, (fewest, math.ceil(factor * fewest)), evidence.expected)
                if self.best is not None:
                    break
        for site, fewest in self._hopeful(sites, evidence.expected):
            self._explore(site, (fewest, fewest + MOST_SPARE), evidence.expected)
        if not roughly or self.goal.to_beat == math.inf:
            may_be_lucky = self._fleet.traffic.trace is not None and self.goal.is_on_the_bill
            for site, fewest in self._hopeful(sites, evidence.least, may_be_lucky=may_be_lucky):
                self._explore(site, (fewest, fewest + MOST_SPARE), evidence.least)
                if may_be_lucky:
                    self._explore_lucky_counts(site, fewest)
        return self.best

    @property
    def _lacks_a_bill_to_beat(self) -> bool:
        return self.goal.is_on_the_bill and self.goal.to_beat == math.inf

    def _hopeful(
        self,
        sites: Sequence[Site],
        least: Reading,
        *,
        most_factor: float = math.inf,
        may_be_lucky: bool = False,
    ) -> Iterator[tuple[Site, int]]:
        """Each site that its bound and its first boxes leave open by then, with its least replicas.

        Most sites are ruled out by their first boxes, and the closed form takes little longer for those of
        many sites than for those of one. So they are read in groups, of which the roomiest site comes first.
        The rest of a group is read again once a better design has been found.

        Args:
            sites: Those to go through.
            least: The reading by which boxes are ruled out.
            most_factor: The largest fleet to consider, as a multiple of a site's least replicas.
            may_be_lucky: Whether the next smaller fleet keeps a site open too.
        """
        bounded, group_size = self._by_their_bounds(sites), _FIRST_GROUP_OF_SITES
        while waiting := dict(islice(bounded, group_size)):
            group_size = min(2 * group_size, _LARGEST_GROUP_OF_SITES)
            while waiting and self._misses_left > 0:
                boxes = []
                for site, fewest in waiting.items():
                    boxes += self._first_boxes(site, fewest, most_factor, may_be_lucky)
                waiting = {site: waiting[site] for site in _roomiest_first(self._not_ruled_out(boxes, least))}
                goal_when_read = self.goal
                while waiting and self.goal is goal_when_read:
                    site = next(iter(waiting))
                    yield site, waiting.pop(site)

    def _first_boxes(self, site: Site, fewest: int, most_factor: float, may_be_lucky: bool) -> list[Box]:
        affordable = self.goal.most_replicas(self._fleet, site.deployment)
        counts = [min(affordable, fewest + MOST_SPARE, np.ceil(most_factor * fewest))]
        if may_be_lucky and affordable < math.inf:
            counts.append(_next_smaller(affordable))
        ranges = [(fewest, int(count)) for count in counts if count >= fewest]
        return [box for replicas in ranges for box in first_boxes(site, self._spans(site), replicas)]

    def _by_their_bounds(self, sites: Sequence[Site]) -> Iterator[tuple[Site, int]]:
        """Each site that its bound leaves open by then, with the least replicas that it can need.

        A site waits by the price of one replica, and is bounded only when that comes up.
        """
        queue = [
            (least_rank(self._fleet, self.goal, site, 1), False, number) for number, site in enumerate(sites)
        ]
        heapq.heapify(queue)
        while queue and self._misses_left > 0:
            rank, is_bounded, number = heapq.heappop(queue)
            if rank > self.goal.to_beat:
                return
            site = sites[number]
            if self.goal.most_replicas(self._fleet, site.deployment) < 1 or not self._spans(site):
                continue
            fewest = site.least_replicas(self.goal.limits)
            if fewest is None:
                continue
            if is_bounded:
                yield site, fewest
            else:
                heapq.heappush(queue, (least_rank(self._fleet, self.goal, site, fewest), True, number))

    def _explore(self, site: Site, replicas: tuple[int, int], least: Reading) -> None:
        """Search one site until no box is left. ``least`` is the reading by which boxes are ruled out."""
        if replicas[0] > min(replicas[1], self.goal.most_replicas(self._fleet, site.deployment)):
            return
        boxes = first_boxes(site, self._spans(site), replicas)
        tried: set[int] = set()
        while self._misses_left > 0:
            still_open = self._not_ruled_out(self._affordable(site, boxes), least)
            if still_open is None:
                return
            boxes, rows, at_least, places = still_open
            expected = self._bench.evidence.expected(rows)
            as_expected = self._bench.misses(self.goal, rows, expected)
            is_candidate = (at_least.of_each() <= 0) & ~np.isin(rows, [*tried, *self._simulated])
            # A corner that would fall behind has more replicas than its box, and is only there as a bound.
            is_candidate &= expected["replicas"] <= max(box.replicas[1] for box in boxes)
            lead = self._most_promising(as_expected, expected["utilization"], is_candidate)

            # Halving is cheaper than simulating, so it goes on while a box seems to beat the lead.
            if lead is not None and as_expected.of_each()[lead] <= 0:
                as_expected = self._bench.misses(
                    self.goal.better_than(as_expected.ranks[lead]), rows, expected
                )
            by_box = places.reshape(len(boxes), -1)
            is_promising = (as_expected.at_best(by_box) <= 0) & (np.ptp(by_box, axis=1) > 0)
            if is_promising.any():
                promising, waiting = list(compress(boxes, is_promising)), list(compress(boxes, ~is_promising))
                boxes = waiting + _halved(promising, places[is_promising], as_expected, self._error_steps)
            elif lead is not None:
                tried.add(int(rows[lead]))
                self._try(int(rows[lead]), replicas[0], least)
            else:
                boxes = _halved(boxes, places, at_least, self._error_steps)

    def _explore_lucky_counts(self, site: Site, fewest: int) -> None:
        """On a trace a fleet may meet the goal although a larger one does not, by the luck of the deal.

        So ever smaller fleets are searched, until the evidence rules one out with no further simulation.
        """
        most = self.goal.most_replicas(self._fleet, site.deployment)
        while fewest < most < math.inf:
            simulated_before = len(self._simulated)
            most = min(_next_smaller(most), self.goal.most_replicas(self._fleet, site.deployment))
            self._explore(site, (fewest, int(most)), self._bench.evidence.least)
            if len(self._simulated) == simulated_before:
                return

    def _affordable(self, site: Site, boxes: Sequence[Box]) -> list[Box]:
        most = self.goal.most_replicas(self._fleet, site.deployment)
        return [
            box._replace(replicas=(box.replicas[0], int(min(box.replicas[1], most))))
            for box in boxes
            if box.replicas[0] <= most
        ]

    def _not_ruled_out(self, boxes: list[Box], least: Reading) -> _Open | None:
        """None if all are. The chance is dear to work out, so the limits on paper come first."""
        for on_paper in [True] if self.goal.need.chance is None else [True, False]:
            if not boxes:
                return None
            corner_rows = corners(self._table, boxes, with_fewest=self.goal.suffers_from_replicas)
            rows, places = np.unique(corner_rows, return_inverse=True)
            places = places.reshape(corner_rows.shape)
            misses = self._bench.misses(self.goal, rows, least(rows), on_paper=on_paper)
            dips = possible_dips(self._table, corner_rows, self._error_steps)
            may_meet = misses.at_best(places.reshape(len(boxes), -1)) <= dips
            fewest_at_corners = self._table.values["replicas"][corner_rows].min(axis=(1, 2, 3))
            keeps_up = fewest_at_corners <= [box.replicas[1] for box in boxes]
            is_open = may_meet & keeps_up
            boxes = list(compress(boxes, is_open))
        return _Open(boxes, rows, misses, places[is_open]) if boxes else None

    def _most_promising(self, as_expected: Misses, utilization: Floats, is_candidate: Mask) -> int | None:
        """Of the candidates that seem to meet the goal, the best and then the roomiest. Else the nearest."""
        if not is_candidate.any():
            return None
        misses = as_expected.of_each()
        # The first fleet may be far too large, and then only its capacity tells how far it can shrink.
        fullness = utilization if self.goal.to_beat == math.inf else misses
        return int(np.lexsort([fullness, as_expected.ranks, np.maximum(misses, 0.0), ~is_candidate])[0])

    def _try(self, row: int, fewest: int, least: Reading) -> None:
        """Simulate a corner. On the bill, that is in the smallest fleet with which it meets the goal."""
        if not self.goal.is_on_the_bill:
            self._keep(self._simulate(self.goal, row))
            return
        goal, table = self.goal, self._table
        plan, cap, most = table.plans[row], table.caps[row], int(table.values["replicas"][row])

        def meets(replicas: int) -> bool:
            rows = table.rows(plan, cap, np.array([replicas]))
            if table.values["replicas"][rows[0]] != replicas or not self._bench.passing(goal, rows, least)[0]:
                return False
            found = self._simulate(goal, int(rows[0]))
            self._keep(found)
            return found is not None

        def seem_to_meet(counts: Indices) -> Mask:
            rows = table.rows(plan, cap, counts)
            is_as_asked = table.values["replicas"][rows] == counts
            return np.asarray(is_as_asked & self._bench.passing(goal, rows, self._bench.evidence.expected))

        fewest_replicas(meets, seem_to_meet, fewest, most)

    def _simulate(self, goal: Goal, row: int) -> Found | None:
        self._simulated.add(row)
        found = self._bench.simulate(goal, row)
        if found is None:
            self._misses_left -= 1
        return found

    def _keep(self, found: Found | None) -> None:
        if found is not None:
            self.improvements.append(found)
            self.best, self.goal = found, self.goal.better_than(self.goal.ranks(found.values)[0])


def _roomiest_first(still_open: _Open | None) -> list[Site]:
    """The sites of the open boxes, by the miss of their best corner."""
    if still_open is None:
        return []
    by_box = still_open.misses.of_each()[still_open.places].reshape(len(still_open.boxes), -1).min(axis=1)
    return list(dict.fromkeys(still_open.boxes[place].site for place in np.argsort(by_box, kind="stable")))


def _next_smaller(replicas: float) -> int:
    """The largest fleet that is cheaper by enough to count."""
    return math.ceil((1 - CLOSE_ENOUGH) * replicas) - 1


def least_rank(fleet: Fleet, goal: Goal, site: Site, replicas: int) -> float:
    """The least rank of a fleet of at least so many replicas. Only a goal on the bill has one."""
    if not goal.is_on_the_bill:
        return -math.inf
    return float(goal.ranks(fleet.bill(np.array([site.deployment]), np.array([float(replicas)])))[0])


def least_rank_of_sites(fleet: Fleet, goal: Goal, sites: Sequence[Site], at_most: float = math.inf) -> float:
    """A proven bound on the rank of any design on ``sites``, or ``at_most`` if that is lower."""
    least = at_most
    for site in sorted(sites, key=lambda site: least_rank(fleet, goal, site, 1)):
        if least_rank(fleet, goal, site, 1) >= least:
            break
        # What the caches miss is dear to work out, and is only worth it for a site that would set the bound.
        replicas = site.least_replicas(goal.need.limits)
        if replicas is not None and least_rank(fleet, goal, site, replicas) < least:
            replicas = site.least_replicas(goal.need.limits, with_their_caches=True)
        if replicas is not None:
            least = min(least, least_rank(fleet, goal, site, replicas))
    return least


def _halved(boxes: Sequence[Box], places: Indices, misses: Misses, error_steps: Indices) -> list[Box]:
    """Each box halved across the side along which its checks conflict most. A single design is dropped.

    A box is open although no corner may meet the goal, since each check is passed at some corner. The side to
    halve is the one at whose either end that is furthest from true.
    """
    conflicts: list[Floats] = []
    for side in Side:
        low_end, high_end = (places.take(end, axis=side).reshape(len(boxes), -1) for end in (0, 1))
        conflict = np.minimum(misses.at_best(low_end), misses.at_best(high_end))
        if side is Side.CAPS:
            # A box that is open only for its dip has no conflict, and the dip lies along its caps.
            conflict = np.where(misses.at_best(places.reshape(len(boxes), -1)) > 0, np.inf, conflict)
        conflicts.append(np.where((low_end != high_end).any(axis=1), conflict, -np.inf))
    found = []
    for box, of_each_side in zip(boxes, np.transpose(conflicts), strict=True):
        if of_each_side.max() > -np.inf:
            found += halves(box, list(Side)[of_each_side.argmax()], error_steps)
    return found
