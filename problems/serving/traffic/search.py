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
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices, Mask, Values
from moosearch.search.estimate import Estimate

from .bounds import Site
from .boxes import Box, Side, corners, first_boxes, halves, possible_dips
from .cost_model import SchedulerVerifier, TrafficCostModel
from .evidence import Evidence
from .fleet import MOST_SPARE, Fleet
from .goal import CLOSE_ENOUGH, Goal, Misses
from .sizing import fewest_replicas
from .table import DesignTable

#: Until some design is found, a site is first searched up to these multiples of its proven least replicas.
#: Among idle servers, nothing would tell which plan and cap serve best under load.
_FIRST_FLEETS = (1.6, 4.0)
#: How many simulations may miss in a search. Among plain formats that only guards against an endless wait.
#: Mixes are so many and so alike that the last few tenths of a percent could take hundreds.
_MOST_MISSES_OF_PLAIN, _MOST_MISSES_OF_MIXES = 80, 12


class Found(NamedTuple):
    """A design that has met a goal in a simulation."""

    row: int
    #: Its simulated numbers, as a batch of one.
    values: Values


@dataclass
class Bench:
    """Measures the designs of one problem for one need, and keeps what its simulations have shown."""

    model: TrafficCostModel
    verifier: SchedulerVerifier
    table: DesignTable
    evidence: Evidence

    def misses(self, goal: Goal, rows: Indices, values: Values, *, on_paper: bool = False) -> Misses:
        if on_paper or goal.need.chance is None:
            return Misses(goal, Estimate(values))
        return Misses(goal, self.table.with_errors(rows, values, goal.need.limits))

    def passing(self, goal: Goal, rows: Indices, read: Callable[[Indices], Values]) -> Mask:
        """Which rows meet ``goal`` by one reading. The chance is worked out only where the rest holds."""
        passes = self.misses(goal, rows, read(rows), on_paper=True).of_each() <= 0
        if goal.need.chance is not None and passes.any():
            passes[passes] = self.misses(goal, rows[passes], read(rows[passes])).of_each() <= 0
        return passes

    def simulate(self, goal: Goal, row: int) -> Found | None:
        """The design, if it meets ``goal`` in a simulation."""
        rows = np.array([row])
        values = self.verifier.measure(self.table.genes(rows))
        self.evidence.add(row, values)
        return Found(row, values) if self.passing(goal, rows, lambda _: values)[0] else None


class Search:
    """One search. `best` is the best design so far, and `goal` what the next one must meet.

    Args:
        bench: Measures the designs.
        goal: What the first design must meet.
        is_plain: Whether to search the uniform formats and presets, or else the mixes.
    """

    def __init__(self, bench: Bench, goal: Goal, *, is_plain: bool) -> None:
        self._bench, self._table, self._fleet = bench, bench.table, bench.model.space.fleet
        self._is_plain = is_plain
        self._misses_left = _MOST_MISSES_OF_PLAIN if is_plain else _MOST_MISSES_OF_MIXES
        self.goal = goal
        self.best: Found | None = None
        self._tried: set[int] = set()

    def run(self, sites: Sequence[Site], *, roughly: bool = False) -> Found | None:
        """The best design. A rough search becomes a thorough one only if it finds none."""
        evidence = self._bench.evidence
        for site, fewest in self._hopeful(sites):
            for factor in _FIRST_FLEETS:
                if self.goal.is_on_the_bill and self.goal.to_beat == math.inf:
                    self._explore(site, (fewest, math.ceil(factor * fewest)), evidence.expected)
            self._explore(site, (fewest, fewest + MOST_SPARE), evidence.expected)
        if not roughly or self.goal.to_beat == math.inf:
            for site, fewest in self._hopeful(sites):
                self._explore(site, (fewest, fewest + MOST_SPARE), evidence.least)
                if self._fleet.traffic.trace and self.goal.is_on_the_bill:
                    self._explore_lucky_counts(site, fewest)
        return self.best

    def _hopeful(self, sites: Sequence[Site]) -> Iterator[tuple[Site, int]]:
        """Each site that its bound leaves open by then, with the least replicas that it can need.

        A site waits by the price of one replica, and is bounded only when that comes up.
        """
        queue = [
            (least_rank(self._fleet, self.goal, site, 1), False, number) for number, site in enumerate(sites)
        ]
        heapq.heapify(queue)
        while queue and self._misses_left > 0:
            _, is_bounded, number = heapq.heappop(queue)
            site = sites[number]
            if self.goal.most_replicas(self._fleet, site.deployment) < 1:
                continue
            fewest = site.least_replicas(self.goal.limits)
            if fewest is None:
                continue
            if is_bounded:
                yield site, fewest
            else:
                heapq.heappush(queue, (least_rank(self._fleet, self.goal, site, fewest), True, number))

    def _explore(self, site: Site, replicas: tuple[int, int], least: Callable[[Indices], Values]) -> None:
        """Search one site until no box is left. ``least`` is the reading by which boxes are ruled out."""
        if replicas[0] > min(replicas[1], self.goal.most_replicas(self._fleet, site.deployment)):
            return
        boxes = first_boxes(site, site.plans.plain if self._is_plain else site.plans.mixed, replicas)
        while self._misses_left > 0:
            boxes = self._affordable(site, boxes)
            opened = self._not_ruled_out(site, boxes, least)
            if opened is None:
                return
            boxes, rows, places, at_least = opened
            values = self._bench.evidence.expected(rows)
            expected = self._bench.misses(self.goal, rows, values)
            # A corner that would fall behind has more replicas than its box, and is only there as a bound.
            is_candidate = (at_least.of_each() <= 0) & ~np.isin(rows, list(self._tried))
            is_candidate &= values["replicas"] <= max(box.replicas[1] for box in boxes)
            lead = self._most_promising(expected, values, is_candidate)

            # Halving is cheaper than simulating, so it goes on while a box seems to beat the lead.
            if lead is not None and expected.of_each()[lead] <= 0:
                expected = self._bench.misses(self.goal.better_than(expected.ranks[lead]), rows, values)
            is_promising = expected.at_best(places.reshape(len(boxes), -1)) <= 0
            is_promising &= (places != places[:, :1, :1, :1]).any(axis=(1, 2, 3))
            if is_promising.any():
                waiting = [box for box, promises in zip(boxes, is_promising, strict=True) if not promises]
                promising = [box for box, promises in zip(boxes, is_promising, strict=True) if promises]
                boxes = waiting + _halved(site, promising, places[is_promising], expected)
            elif lead is not None:
                self._try(int(rows[lead]), replicas[0], least)
            else:
                boxes = _halved(site, boxes, places, at_least)

    def _explore_lucky_counts(self, site: Site, fewest: int) -> None:
        """On a trace a fleet may meet the goal although a larger one does not, by the luck of the deal.

        So ever smaller fleets are searched, until the evidence rules one out with no further simulation.
        """
        most, tried_before = self.goal.most_replicas(self._fleet, site.deployment), -1
        while fewest < most < math.inf and len(self._tried) > tried_before:
            most = min(
                math.ceil((1 - CLOSE_ENOUGH) * most) - 1,
                self.goal.most_replicas(self._fleet, site.deployment),
            )
            tried_before = len(self._tried)
            self._explore(site, (fewest, int(most)), self._bench.evidence.least)

    def _affordable(self, site: Site, boxes: Sequence[Box]) -> list[Box]:
        most = self.goal.most_replicas(self._fleet, site.deployment)
        return [
            box._replace(replicas=(box.replicas[0], int(min(box.replicas[1], most))))
            for box in boxes
            if box.replicas[0] <= most
        ]

    def _not_ruled_out(
        self, site: Site, boxes: list[Box], least: Callable[[Indices], Values]
    ) -> tuple[list[Box], Indices, Indices, Misses] | None:
        """The boxes that may hold a design which meets the goal, or None if none may.

        With them come the rows of their corners, each corner's place among those as `corners` lays them out,
        and the rows' misses. The chance is dear to work out, so the limits on paper come first.
        """
        for on_paper in [True] if self.goal.need.chance is None else [True, False]:
            if not boxes:
                return None
            corner_rows = corners(self._table, site, boxes, with_fewest=self.goal.suffers_from_replicas)
            rows, places = np.unique(corner_rows, return_inverse=True)
            places = places.reshape(corner_rows.shape)
            misses = self._bench.misses(self.goal, rows, least(rows), on_paper=on_paper)
            fewest_at_corners = self._table.values["replicas"][corner_rows].min(axis=(1, 2, 3))
            is_open = misses.at_best(places.reshape(len(boxes), -1)) <= possible_dips(
                self._table, corner_rows
            )
            is_open &= fewest_at_corners <= [box.replicas[1] for box in boxes]
            boxes = [box for box, may_hold in zip(boxes, is_open, strict=True) if may_hold]
        return (boxes, rows, places[is_open], misses) if boxes else None

    def _most_promising(self, expected: Misses, values: Values, is_candidate: Mask) -> int | None:
        """Of the candidates that seem to meet the goal, the best and then the roomiest. Else the nearest."""
        if not is_candidate.any():
            return None
        misses = expected.of_each()
        # The first fleet may be far too large, and then only its capacity tells how far it can shrink.
        fullness = values["utilization"] if self.goal.to_beat == math.inf else misses
        return int(np.lexsort([fullness, expected.ranks, np.maximum(misses, 0.0), ~is_candidate])[0])

    def _try(self, row: int, fewest: int, least: Callable[[Indices], Values]) -> None:
        """Simulate a corner. On the bill, that is in the smallest fleet with which it meets the goal."""
        self._tried.add(row)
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
        self._tried.add(row)
        found = self._bench.simulate(goal, row)
        if found is None:
            self._misses_left -= 1
        return found

    def _keep(self, found: Found | None) -> None:
        if found is not None:
            self.best, self.goal = found, self.goal.better_than(self.goal.ranks(found.values)[0])


def least_rank(fleet: Fleet, goal: Goal, site: Site, replicas: int) -> float:
    """The least rank of a fleet of at least so many replicas. Only a goal on the bill has one."""
    if not goal.is_on_the_bill:
        return -math.inf
    return float(goal.ranks(fleet.bill(np.array([site.deployment]), np.array([float(replicas)])))[0])


def _halved(site: Site, boxes: Sequence[Box], places: Indices, misses: Misses) -> list[Box]:
    """Each box halved across the side along which its checks conflict most. A single design is dropped.

    A box is open although no corner may meet the goal, since each check is passed at some corner. The side to
    halve is the one at whose either end that is furthest from true.
    """
    conflicts: list[Floats] = []
    for side in Side:
        low_end, high_end = (places.take(end, axis=side).reshape(len(boxes), -1) for end in (0, 1))
        conflict = np.minimum(misses.at_best(low_end), misses.at_best(high_end))
        conflicts.append(np.where((low_end != high_end).any(axis=1), conflict, -np.inf))
    found = []
    for box, of_each_side in zip(boxes, np.transpose(conflicts), strict=True):
        if of_each_side.max() > -np.inf:
            found += halves(site, box, list(Side)[of_each_side.argmax()])
    return found
