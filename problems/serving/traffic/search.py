"""The best design for a need under traffic, over all deployments.

Deployments wait in a queue, the most promising first. Each is looked at in three stages, and goes back into
the queue after each, so that most never get further than a glance:

1. Its price bounds the bill.
2. The ideal plan of `bounds` screens it for any objective, by the closed form at its most hopeful.
3. Its `DesignTable` says what the closed form expects.

A deployment that comes up again is simulated: by `sizing` if the need is on the bill, and by
`time_corrections` otherwise. One that cannot beat the best design so far even then is dropped. That rests on
the closed form's observed errors, so it proves nothing: only `TrafficSearch.least_rank` is a proof. All
effort is limited by counts and never by time, so the same need always gets the same answer.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Genes, Indices, Values
from moosearch.search.estimate import Estimate
from moosearch.search.exact.additive import Within
from moosearch.search.exact.allowances import Allowances
from moosearch.search.need import Limit, Need
from moosearch.simulators.queueing.load import is_long_trace

from .bounds import ideal_values, is_on_the_bill, least_possible_replicas, most_affordable, rank_by_price
from .cost_model import SchedulerVerifier, TrafficCostModel
from .fleet import SIMULATED
from .plans import Plans
from .sizing import Sizing
from .standing import UNCORRECTED, Standing, corrected, optimism
from .table import ALL_REPLICAS, DesignTable
from .time_corrections import TimeCorrections, trials_toward_the_best
from .trials import Trial, simulate

#: The corrections on one deployment mostly settle in two or three simulations. More only chase their noise.
_MOST_TRIALS_ON_A_DEPLOYMENT = 6
#: Once a design is found for an objective other than the bill, so many more simulations may try to beat it.
_MOST_TRIALS_TO_IMPROVE = 12
#: On a server that keeps up, a whole trace's percentiles have passed its sample's by up to about this share.
_SAMPLING_ERROR = 0.04


class Site(NamedTuple):
    """A deployment in one layout, with the plans and the caps that are open on it."""

    plans: Plans
    caps: Indices

    @property
    def key(self) -> tuple[Plans, int, int]:
        return self.plans, int(self.caps[0]), int(self.caps[-1])


class _Stage(IntEnum):
    PRICED = 1
    SCREENED = 2
    TABLED = 3


@dataclass(order=True)
class _Lead:
    """A site in the queue. The first three fields give its turn."""

    #: The `hope` at first, and then the table's `Standing.place`.
    promise: tuple[float, ...]
    stage: _Stage
    number: int
    site: Site = field(compare=False)
    #: The best rank that can be hoped for on the site.
    hope: float = field(compare=False)
    #: How many replicas the closed form expects it to need.
    replicas: int = field(default=1, compare=False)


class TrafficSearch:
    """Answers needs on one problem. It keeps its plans and tables, which serve the next need too."""

    def __init__(self, model: TrafficCostModel, verifier: SchedulerVerifier) -> None:
        self._model, self._fleet = model, model.space.fleet
        self._optimism = optimism(self._fleet.traffic)
        self.simulate = partial(simulate, model, verifier)
        self._allowances = cache(partial(Allowances, self._fleet.additive))
        self._plans = cache(partial(Plans, self._fleet))
        self._ideal_values: dict[tuple[object, ...], Values] = {}
        self._tables: dict[tuple[object, ...], DesignTable] = {}

    def sites(self, limits: Sequence[Limit], within: Within) -> Iterator[Site]:
        """Each deployment and layout on which some plan may be within the limits on plans."""
        additive = self._fleet.additive
        allowances = self._allowances(
            tuple(limit for limit in limits if limit.metric.name in additive.drivers)
        )
        first_load, last_load = within.loads
        for deployment in np.flatnonzero(within.deployments).tolist():
            candidate = additive.tables_of[deployment]
            caps = additive.loads[first_load : min(last_load + 1, additive.load_counts[candidate])]
            if not len(caps):
                continue
            for layout in range(additive.layout_counts[candidate]):
                plans = self._plans(allowances, deployment, layout)
                if not plans.knapsack.is_empty:
                    yield Site(plans, caps)

    def best(
        self, need: Need, within: Within, *, is_plain: bool = False, to_beat: float = math.inf
    ) -> Trial | None:
        """The best design that meets ``need`` in a simulation, if its rank is below ``to_beat``."""
        best, trials_left = None, _MOST_TRIALS_TO_IMPROVE
        queue = self._queue(need, within)
        while (lead := self._next_to_simulate(queue, need, is_plain, to_beat)) is not None:
            table = self._table(lead.site, need, is_plain=is_plain)
            if is_on_the_bill(need):
                smallest = self._smallest_fleet(need, table, lead.replicas, to_beat)
                if smallest is not None:
                    best, to_beat = smallest, smallest.rank(need)
                continue
            trials = trials_toward_the_best(
                TimeCorrections(table, self.simulate, self._optimism), need, to_beat
            )
            for trial in islice(trials, _MOST_TRIALS_ON_A_DEPLOYMENT):
                if best is not None:
                    trials_left -= 1
                if trial.meets(need) and trial.rank(need) < to_beat:
                    best, to_beat = trial, trial.rank(need)
            if trials_left <= 0:
                break
        return best

    def first_that_meets(self, need: Need, within: Within) -> Trial | None:
        """The closed form's best design that holds in a simulation. That is enough for a runner-up."""
        queue = self._queue(need, within)
        while (lead := self._next_to_simulate(queue, need, is_plain=False, to_beat=math.inf)) is not None:
            table = self._table(lead.site, need, is_plain=False)
            trials = trials_toward_the_best(TimeCorrections(table, self.simulate), need, math.inf)
            for trial in islice(trials, _MOST_TRIALS_ON_A_DEPLOYMENT):
                if trial.meets(need):
                    return trial
        return None

    def nearest(self, need: Need, within: Within) -> Genes | None:
        """For a need that nothing meets, the plain design that comes nearest by the closed form."""
        on_paper = replace(need, chance=None)
        nearest, least_miss = None, math.inf
        for site in self.sites((), within):
            table = self._table(site, on_paper, is_plain=True)
            if not len(table):
                continue
            misses = table.standing(on_paper, UNCORRECTED).miss
            if nearest is None or misses.min() < least_miss:
                nearest, least_miss = table.genes([int(misses.argmin())])[0], misses.min()
        return nearest

    def least_rank(self, need: Need, within: Within, reached: float) -> float:
        """A proven bound on the rank, up to ``reached``. It is infinite if no design can meet the limits."""
        least = reached
        for site in self.sites(need.limits, within):
            deployment = site.plans.deployment
            if rank_by_price(self._fleet, need, deployment) >= least:
                continue
            replicas = least_possible_replicas(self._fleet, need, *site)
            if replicas is not None:
                least = min(least, rank_by_price(self._fleet, need, deployment, replicas))
        return least

    def _queue(self, need: Need, within: Within) -> list[_Lead]:
        """A heap of all the open sites."""
        queue = []
        for number, site in enumerate(self.sites(need.limits, within)):
            hope = rank_by_price(self._fleet, need, site.plans.deployment)
            queue.append(_Lead((hope,), _Stage.PRICED, number, site, hope))
        heapq.heapify(queue)
        return queue

    def _next_to_simulate(
        self, queue: list[_Lead], need: Need, is_plain: bool, to_beat: float
    ) -> _Lead | None:
        """Take sites through their stages, until one comes up that has passed them all."""
        while queue:
            lead = heapq.heappop(queue)
            if lead.hope >= to_beat:
                continue
            if lead.stage is _Stage.TABLED:
                return lead
            if lead.stage is _Stage.PRICED:
                hope = max(lead.hope, self._ideal_rank(need, lead.site))
                heapq.heappush(queue, replace(lead, promise=(hope,), stage=_Stage.SCREENED, hope=hope))
                continue
            table = self._table(lead.site, need, is_plain=is_plain)
            if not len(table):
                continue
            row, standing = table.best_row(need, lambda: UNCORRECTED)
            promise, replicas = standing.place(row), int(table.values["replicas"][row])
            if standing.miss[row] > 0:
                # It comes last, the nearest miss first, and its largest fleet has the best hope.
                promise, replicas = (math.inf, standing.miss[row]), ALL_REPLICAS
            heapq.heappush(queue, replace(lead, promise=promise, stage=_Stage.TABLED, replicas=replicas))
        return None

    def _ideal_rank(self, need: Need, site: Site) -> float:
        """The best rank at which the ideal plan may meet ``need`` on paper, or infinity."""
        if site.key not in self._ideal_values:
            self._ideal_values[site.key] = ideal_values(self._fleet, *site)
        at_best = Estimate(corrected(self._ideal_values[site.key], self._optimism))
        standing = Standing.of(replace(need, chance=None), at_best)
        return float(standing.rank[standing.miss <= 0].min(initial=math.inf))

    def _table(self, site: Site, need: Need, *, is_plain: bool) -> DesignTable:
        has_chance = need.chance is not None
        key = (site.key, is_plain, has_chance)
        if key not in self._tables:
            self._tables[key] = DesignTable(self._model, *site, is_plain=is_plain, has_chance=has_chance)
        return self._tables[key]

    def _smallest_fleet(self, need: Need, table: DesignTable, guess: int, to_beat: float) -> Trial | None:
        most = most_affordable(self._fleet, need, table, to_beat)
        corrections = TimeCorrections(table, self.simulate)
        smallest = Sizing(corrections, need).smallest_fleet(guess, most)
        if smallest is None or not is_long_trace(self._fleet.traffic):
            return smallest
        # A design that only just meets the need on a sample will probably miss it on the whole trace, which
        # takes long to play. So another design of the same fleet is preferred, if it has that much room.
        tighter = _with_room_for_sampling(need)
        if smallest.meets(tighter):
            return smallest
        return Sizing(corrections, tighter).design_with(smallest.replicas) or smallest


def _with_room_for_sampling(need: Need) -> Need:
    limits = []
    for limit in need.limits:
        if limit.metric.name not in SIMULATED:
            limits.append(limit)
        elif limit.is_upper:
            limits.append(replace(limit, value=limit.value / (1 + _SAMPLING_ERROR)))
        else:
            limits.append(replace(limit, value=limit.value * (1 + _SAMPLING_ERROR)))
    return replace(need, limits=tuple(limits))
