"""The best design for a need under traffic.

Deployments are taken best first. On each, the closed form chooses a plan, a cap and the replicas, giving
every time the benefit of the doubt. A simulation then decides, and what it finds corrects the closed form.

On a trace the closed form is too rough to rule a fleet out, so smaller fleets are then bisected by
simulation alone.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.cost_model import VIOLATION
from moosearch.search.estimate import Estimate
from moosearch.search.exact.additive import Within
from moosearch.search.exact.allowances import Allowances
from moosearch.search.need import Limit, Need
from moosearch.simulators.queueing.load import is_long_trace
from moosearch.simulators.queueing.simulation import TIMES
from moosearch.uncertainty import Uncertainty

from .fleet import BILLED, SIMULATED, Sized
from .traffic_model import SchedulerVerifier, TrafficCostModel
from .traffic_plans import Plans, Weighting

#: Until a design like it is simulated, a time may be this share of what the closed form says.
_DOUBT = 0.75
#: Once a fleet within this share of its size has been, the doubt is less.
_NEAR_FLEET_SHARE, _DOUBT_OF_A_NEAR_FLEET = 0.5, 0.9
#: A fleet within this share of a simulated one's size is taken to err as that one did.
_LIKE_FLEET_SHARE = 0.05
#: Up to this many replicas one more is dear, so a design that just misses leaves its neighbours this doubt.
_SMALL_FLEET, _DOUBT_OF_A_SMALL_FLEET = 10, 0.97
#: Below this share of its limits and its capacity a design is comfortable, and accuracy breaks ties.
_COMFORTABLE = 0.8
#: Effort is limited by counts, so that the same need always gets the same answer.
_MOST_SIMULATIONS, _MOST_TO_IMPROVE, _TRIES_FOR_A_FLEET, _MOST_MOVES = 60, 6, 3, 8
#: For a runner-up, which is not worth a long wait.
_FEW_SIMULATIONS = 4
#: Among the scales: 1 for a design that has been simulated, or whose fleet has had all its tries.
_SPENT = "spent"
#: On the burstiest published trace, Azure's code service, the closed form's waits were up to 3.5 times the
#: simulated ones, and its times per token 1.5 times. Only a design that misses by more is ruled out unseen.
_HOPES_ON_A_TRACE: Values = {name: np.array(0.6 if "tpot" in name else 0.25) for name in TIMES}
_HOPES_ON_A_TRACE["tokens_per_second"] = 1 / _HOPES_ON_A_TRACE["tpot_ms"]
#: By how much the percentiles of a whole trace pass those of its sample, on a server that keeps up.
_SAMPLING_ERROR = 0.04
_PER_TOKEN = {name for name in SIMULATED if name.startswith(("tpot", "tokens_per"))}
_CAPS = np.array([1, *(n * 2**power for power in range(20) for n in (2, 3))])
_FLEET_GROWTH = np.array([1.0, 1.15, 1.3, 1.6, 2.0, 3.0, 5.0])

Uncertainties = Mapping[str, Uncertainty]


class Found(NamedTuple):
    rank: float
    genes: Genes
    #: Where it was found.
    options: "_Options"


class _Trial(NamedTuple):
    """One row of `_Options` in a simulation."""

    row: int
    replicas: float
    #: Each simulated number over the closed form's.
    ratios: Values


class _Start(NamedTuple):
    """Where a bisection over caps starts: a plan's number in `_Options`, a cap, and the caps it may have."""

    plan: int
    cap: int
    caps: Indices


class _Options:
    """What has been measured on one deployment: a row for each plan, cap and number of replicas."""

    def __init__(
        self, search: "Search", plans: Plans, caps: Indices, *, is_plain: bool, with_margins: bool = False
    ) -> None:
        self._search, self._fleet, self._plans, self._caps = search, search.fleet, plans, caps
        self._genes = search.plain_plans(plans.deployment, plans.layout)
        self._weightings: list[Weighting | None] = [None] * len(self._genes)
        self._totals = self._fleet.additive.totals(self._genes)
        if not is_plain:
            self._add_plans(*plans.spread(with_margins=with_margins))
        self._points = np.zeros((0, 3), dtype=np.intp)
        self.values: Values = {}
        self._explored: set[int] = set()
        self._known_uncertainties: Uncertainties | None = None
        if len(self._genes):
            every = np.arange(len(self._genes))
            self._measure([(every[:, None], self._top_caps()[:, None] // np.array([1, 8]), 1)])

    def best(self, need: Need, scales: Callable[[Floats], Values]) -> tuple[int, Floats] | None:
        """The best row and its key, after moving to better neighbours while there are any."""
        for _ in range(_MOST_MOVES if self.values else 0):
            keys = self.keys(need, scales(self.values["replicas"]))
            order = np.lexsort(keys[::-1])
            rows = order[:1].tolist()
            if need.chance:
                # The plans stand at the edge of the limits on paper. That of a chance lies between the best
                # design and the better one that lacks least.
                rows += order[keys[1, order] < keys[1, order[0]]][:1].tolist()
            if (row := next((own for own in rows if own not in self._explored), None)) is None:
                break
            self._explore(row)
        if not self.values:
            return None
        keys = self.keys(need, scales(self.values["replicas"]))
        return (row := int(np.lexsort(keys[::-1])[0])), keys[:, row]

    def roomiest(self, need: Need, replicas: int) -> _Start | None:
        """The plan and cap that are least pressed on so many replicas, among those that may meet it."""
        top = self._top_caps()
        self._measure([(np.arange(len(top))[:, None], top[:, None] // 2 ** np.arange(0, 8, 2), replicas)])
        miss, *_, strain = self.keys(need, _HOPES_ON_A_TRACE)
        rows = np.flatnonzero((miss <= 0) & (self.values["replicas"] == replicas))
        if not len(rows):
            return None
        plan, cap, _ = self._points[rows[strain[rows].argmin()]].tolist()
        return _Start(plan, cap, self._caps[self._caps <= top[plan]])

    def genes_of(self, plan: int, cap: int, replicas: int) -> Genes | None:
        """That design, or None if so few replicas would not keep up with that cap."""
        self._measure([(plan, cap, replicas)])
        rows = np.flatnonzero((self._points == [plan, cap, replicas]).all(axis=1))
        return self.genes(rows[:1])[0] if len(rows) else None

    def keys(self, need: Need, scales: Values) -> Floats:
        if need.chance is None:
            return _keys(need, self.values, scales)
        if self._known_uncertainties is None:
            every = self.genes(np.arange(len(self._points)))
            self._known_uncertainties = self._search.uncertainties(every, self.values)
        return _keys(need, self.values, scales, self._known_uncertainties)

    def genes(self, rows: Indices | list[int]) -> Genes:
        additive, (plan, cap, _) = self._fleet.additive, self._points[rows].T
        options, levels = additive.split(self._genes[plan], additive.tables_of[self._plans.deployment])
        load = np.searchsorted(additive.loads, cap)
        joined = additive.join(self._plans.deployment, options, levels, load, self._plans.layout)
        return np.column_stack([joined, self.values["spare"][rows].astype(np.int16)])

    def _add_plans(self, genes: Genes, weightings: Sequence[Weighting]) -> None:
        known = {own.tobytes(): at for at, own in enumerate(self._genes)}
        fresh = []
        for own, weighting in zip(genes, weightings, strict=True):
            if known.setdefault(own.tobytes(), len(self._weightings)) == len(self._weightings):
                self._weightings.append(weighting)
                fresh.append(own)
        if fresh:
            self._genes, totals = (
                np.vstack([self._genes, fresh]),
                self._fleet.additive.totals(np.array(fresh)),
            )
            self._totals = {name: np.append(self._totals[name], own) for name, own in totals.items()}

    def _sized(self, plan: Indices, cap: Indices) -> Sized:
        totals = {name: own[plan] for name, own in self._totals.items()}
        return Sized(np.full(len(plan), self._plans.deployment), totals, cap.astype(float))

    def _top_caps(self) -> Indices:
        every = np.arange(len(self._genes))
        return self._fleet.largest_useful_caps(self._sized(every, 0 * every + 1), self._caps)

    def _explore(self, row: int) -> None:
        self._explored.add(row)
        plan, cap, replicas = self._points[row]
        if (weighting := self._weightings[plan]) and (nearby := Plans.around(weighting)):
            self._add_plans(self._plans.solve(nearby), nearby)
        top = self._top_caps()
        every = np.arange(len(top))[:, None]
        caps = np.append(_CAPS[top[plan] >= _CAPS], [top[plan], cap - 1, cap + 1, cap * 0.9, cap * 1.1])
        fleets = np.append(np.outer([replicas, replicas / 2], _FLEET_GROWTH), replicas + np.arange(-3, 4))
        near = np.array([replicas - 1, replicas])
        self._measure(
            [
                (every, np.minimum(cap, top)[:, None], near),
                (every, top[:, None], near),
                (plan, caps[:, None], np.append(near, replicas + 1)),
                (plan, np.array([[cap], [top[plan]]]), np.append(fleets, 10**9)),
            ]
        )

    def _measure(self, grids: Sequence[tuple[Any, ...]]) -> None:
        """Each grid is plans, caps and replicas, which broadcast against each other."""
        points = np.vstack([np.stack(np.broadcast_arrays(*grid), -1).reshape(-1, 3) for grid in grids])
        points = np.maximum(points.astype(np.intp), [0, 1, 1])
        points[:, 1] = self._caps[np.maximum(np.searchsorted(self._caps, points[:, 1], "right") - 1, 0)]
        known = set(map(tuple, self._points.tolist()))
        points = np.array([own for own in dict.fromkeys(map(tuple, points.tolist())) if own not in known])
        if len(points):
            found = self._fleet.measure(self._sized(points[:, 0], points[:, 1]), wanted=points[:, 2] * 1.0)
            points[:, 2] = found["replicas"]
            self._points = np.vstack([self._points, points])
            self.values = {name: np.append(self.values.get(name, []), own) for name, own in found.items()}
            self._known_uncertainties = None


def _keys(need: Need, values: Values, scales: Values, uncertainties: Uncertainties | None = None) -> Floats:
    """[key, design], the first deciding: the miss, the need's rank, how hard it is pressed, and its KL.

    With ``uncertainties``, a design also misses by what it lacks of the need's chance.
    """
    scaled = values | {name: values[name] * scale for name, scale in scales.items() if name != _SPENT}
    excesses = {limit: limit.excess(scaled[limit.metric.name]) for limit in need.limits}
    miss = sum((np.maximum(own, 0) for own in excesses.values()), values[VIOLATION] + scales.get(_SPENT, 0))
    if uncertainties and need.chance:
        miss = miss + Estimate(scaled, uncertainties).lacking_chance(need)
    pressed = [
        1 + limit.excess(values[limit.metric.name]) for limit in need.limits if limit.metric.name in SIMULATED
    ]
    strain = np.max([values["peak_utilization"], *pressed], axis=0)
    rank = need.rank(scaled[need.metric.name])
    return np.array(
        [
            miss,
            rank.astype(np.float32),
            np.maximum(strain, _COMFORTABLE),
            values["kl"].astype(np.float32),
            strain,
        ]
    )


class Search:
    """Answers needs on one problem, and remembers what serves the next."""

    def __init__(self, model: TrafficCostModel, verifier: SchedulerVerifier) -> None:
        self.uncertainties, self._verifier, self._space = model.uncertainties, verifier, model.space
        fleet = self.fleet = model.space.fleet
        self._allowances = cache(lambda limits: Allowances(fleet.additive, limits))
        self._plans = cache(lambda limits, *at: Plans(fleet, self._allowances(limits), *at))
        self._options: dict[tuple[object, ...], _Options] = {}
        self._hopes: dict[tuple[object, ...], Values] = {}

    def plain_plans(self, deployment: int, layout: int) -> Genes:
        """The uniform formats and presets on one deployment, without the gene of the spare replicas."""
        additive = self.fleet.additive
        candidate = self._space.candidates[additive.tables_of[deployment]]
        options = np.array([options for _, options in self._space.plain_options(candidate)])
        options = options.reshape(-1, len(candidate.choices.units))
        return additive.join(deployment, options, candidate.unpruned, layout=layout)

    def _simulated(self, genes: Genes) -> Values:
        return self._verifier.measure(genes[None])

    def plans(self, limits: Sequence[Limit], within: Within) -> Iterator[tuple[Plans, Indices]]:
        """Those of each deployment and layout where some plan may be within the limits, and the caps."""
        additive, own = self.fleet.additive, self._on_plans(limits)
        for deployment in np.flatnonzero(within.deployments).tolist():
            which = additive.tables_of[deployment]
            caps = additive.loads[within.loads[0] : min(within.loads[1] + 1, additive.load_counts[which])]
            for layout in range(additive.layout_counts[which] if len(caps) else 0):
                if not (plans := self._plans(own, deployment, layout)).knapsack.is_empty:
                    yield plans, caps

    def best(
        self,
        need: Need,
        within: Within,
        *,
        is_plain: bool = False,
        to_beat: float = np.inf,
        is_brief: bool = False,
    ) -> Found | None:
        """The best design that meets ``need`` in a simulation, with a rank below ``to_beat``."""
        asked = {(own.deployment, own.layout): (own, caps) for own, caps in self.plans(need.limits, within)}
        # Each entry is what can be hoped for on a deployment: at first from its price, if anything.
        queue = [(self._least_rank(need, at[0]), -2.0, 0.0, at) for at in asked]
        heapq.heapify(queue)
        trials: dict[tuple[int, int], list[_Trial]] = {at: [] for at in asked}
        is_billed = need.metric.name in BILLED and not need.maximize
        bisects = is_billed and self.fleet.traffic.trace is not None and not is_brief
        explored: dict[tuple[int, int], _Options] = {}
        best, simulations = None, (_MOST_SIMULATIONS - _FEW_SIMULATIONS) * is_brief
        while queue and queue[0][0] < to_beat and simulations < _MOST_SIMULATIONS:
            rank, strain, _, at = heapq.heappop(queue)
            key: tuple[object, ...] = (self._on_plans(need.limits), at, within.loads)
            if strain == -2:
                scales = _HOPES_ON_A_TRACE if bisects else _scales([], np.ones(1))
                keys = _keys(need, self._hope(key, *asked[at]), scales)
                if (keys[0] <= 0).any():
                    heapq.heappush(queue, (max(rank, keys[1, keys[0] <= 0].min()), -1.0, 0.0, at))
                continue
            key = (*key, is_plain, with_margins := need.chance is not None)
            if key not in self._options:
                self._options[key] = _Options(self, *asked[at], is_plain=is_plain, with_margins=with_margins)
            options = explored[at] = self._options[key]
            chosen = options.best(need, partial(_scales, trials[at]))
            if chosen is None or chosen[1][0] > 0:
                continue
            row, keys = chosen
            entry = (keys[1], keys[2], keys[3], at)
            if entry[0] < to_beat and not (queue and queue[0] < entry):
                simulations += 1
                found = self._simulated(genes := options.genes([row])[0])
                ratios = {name: found[name] / options.values[name][row] for name in TIMES}
                trials[at].append(_Trial(row, found["replicas"][0], ratios))
                errors = self.uncertainties(genes[None], found) if need.chance else None
                miss, rank = _keys(need, found, {}, errors)[:2, 0]
                if miss <= 0 and rank < to_beat:
                    if best is None:
                        simulations = max(simulations, _MOST_SIMULATIONS - _MOST_TO_IMPROVE)
                    best, to_beat = Found(rank, genes, options), rank
            heapq.heappush(queue, entry)
        if bisects:
            for (deployment, _), options in explored.items():
                if cheaper := self._fewest_replicas(need, deployment, options, to_beat):
                    best, to_beat = cheaper, cheaper.rank
        if bisects and best and is_long_trace(self.fleet.traffic):
            return self._with_room_for_sampling(need, best)
        return best

    def _with_room_for_sampling(self, need: Need, found: Found) -> Found:
        """For a design that only just meets ``need`` on a sample, one of its fleet with more room, if any.

        That spares playing the whole trace to a design that will probably miss.
        """
        limits = []
        for limit in need.limits:
            is_on_a_time = limit.metric.name in TIMES and limit.is_upper
            limits.append(
                replace(limit, value=limit.value / (1 + _SAMPLING_ERROR)) if is_on_a_time else limit
            )
        values = self._simulated(found.genes)
        if not any(_is_missed(limit, values) for limit in limits):
            return found
        tighter = replace(need, limits=tuple(limits))
        genes = self._design_that_meets(tighter, found.options, int(values["replicas"][0]))
        return found if genes is None else found._replace(genes=genes)

    def _fewest_replicas(
        self, need: Need, deployment: int, options: _Options, to_beat: float
    ) -> Found | None:
        """The smallest fleet with a rank below ``to_beat`` whose roomiest plan meets ``need``.

        More replicas never slow a request. So this steps down from the largest such fleet in doubling
        strides, and bisects once a fleet has missed.
        """
        if not options.values:
            return None
        fleets = np.arange(1.0, options.values["replicas"].max() + 1)
        ranks = need.rank(self.fleet.bill(np.full(len(fleets), deployment), fleets)[need.metric.name])
        missed, enough = 0, int((ranks.astype(np.float32) < to_beat).sum()) + 1
        best, stride = None, 1
        while enough - missed > 1:
            replicas = max(enough - stride, (missed + enough) // 2)
            genes = self._design_that_meets(need, options, replicas)
            if genes is not None:
                best, enough = Found(float(np.float32(ranks[replicas - 1])), genes, options), replicas
                stride *= 2
            else:
                missed = replicas
        return best

    def _design_that_meets(self, need: Need, options: _Options, replicas: int) -> Genes | None:
        """The roomiest plan on so many replicas, at a cap with which it meets ``need`` in a simulation.

        A lower cap makes tokens come faster and requests wait longer. So a miss on only one of the two tells
        which way the cap must go, and a miss on both that no cap will do.
        """
        if (start := options.roomiest(need, replicas)) is None:
            return None
        cap, caps = start.cap, start.caps
        while True:
            is_slow, waits = False, True
            if (genes := options.genes_of(start.plan, cap, replicas)) is not None:
                found = self._simulated(genes)
                errors = self.uncertainties(genes[None], found) if need.chance else None
                if _keys(need, found, {}, errors)[0, 0] <= 0:
                    return genes
                missed = {limit.metric.name for limit in need.limits if _is_missed(limit, found)}
                is_slow, waits = bool(missed & _PER_TOKEN), bool(missed - _PER_TOKEN)
            caps = caps[caps < cap] if is_slow else caps[caps > cap]
            if is_slow == waits or not len(caps):
                return None
            # The geometric middle, since a cap acts by its ratio.
            cap = int(caps[np.searchsorted(caps, np.sqrt(caps[0] * caps[-1]))])

    def nearest(self, need: Need, within: Within) -> Genes | None:
        """For a need that nothing meets, the plain design that comes nearest by the closed form."""
        misses = []
        for plans, caps in self.plans((), within):
            key = ((), (plans.deployment, plans.layout), within.loads, True, False)
            options = self._options.setdefault(
                key, self._options.get(key) or _Options(self, plans, caps, is_plain=True)
            )
            if options.values:
                keys = _keys(need, options.values, {})
                misses.append((keys[0].min(), options.genes([int(keys[0].argmin())])[0]))
        return min(misses, key=lambda miss: miss[0])[1] if misses else None

    def bound(self, need: Need, within: Within, reached: float) -> float:
        """The least rank of any design, for a need on the bill; infinite if none can meet the limits.

        The replicas must keep up, and no queue makes a request faster than it is alone. Both are taken at
        the least that any plan can cost. Deployments whose price alone is past ``reached`` are left there.
        """
        for plans, caps in self.plans(need.limits, within):
            if self._least_rank(need, plans.deployment) >= reached:
                continue
            designs = Sized(np.array([plans.deployment]), plans.least_totals, np.ones(1))
            designs = designs.take(np.zeros(len(caps), dtype=np.intp))._replace(cap=caps.astype(float))
            alone = self.fleet.queue(designs.take([0])).least_times()
            is_too_slow = any(
                limit.is_upper and limit.excess(alone[limit.metric.name])[0] > 0
                for limit in need.limits
                if limit.metric.name in alone
            )
            queue = self.fleet.queue(designs)
            starts = queue.servers.missing_bytes[:, 0] <= 0
            if is_too_slow or not starts.any():
                continue
            fullest = min(
                [
                    1.0,
                    *(own.value for own in need.limits if own.metric.name == "utilization" and own.is_upper),
                ]
            )
            needed = (
                self.fleet.traffic.requests_per_second
                / queue.capacity_per_s[starts].max()
                / max(fullest, 1e-9)
            )
            least, most = self.fleet.replica_range[:, plans.deployment]
            if (replicas := max(np.ceil(needed), least)) <= most:
                reached = min(reached, self._least_rank(need, plans.deployment, replicas))
        return reached

    def _least_rank(self, need: Need, deployment: int, replicas: float = 1.0) -> float:
        if need.maximize or need.metric.name not in BILLED:
            return -np.inf
        return float(
            need.rank(self.fleet.bill(np.array([deployment]), np.array([replicas]))[need.metric.name])[
                0
            ].astype(np.float32)
        )

    def _hope(self, key: tuple[object, ...], plans: Plans, caps: Indices) -> Values:
        """The numbers of a plan that would be the best in everything at once, at many sizes."""
        if key not in self._hopes:
            one = Sized(np.array([plans.deployment]), plans.least_totals, np.ones(1))
            top = self.fleet.largest_useful_caps(one, caps)[0]
            tried = np.unique(
                caps[np.maximum(np.searchsorted(caps, top // 2 ** np.arange(11), "right") - 1, 0)]
            )
            designs = one.take(np.zeros(len(tried), dtype=np.intp))._replace(cap=tried * 1.0)
            least = self.fleet.least_replicas(self.fleet.queue(designs))[:, None]
            wanted = np.hstack([least + np.arange(4), np.ceil(least * _FLEET_GROWTH[1:]) + 3, least + 1e9])
            values = self.fleet.measure(
                designs.take(np.repeat(np.arange(len(tried)), wanted.shape[1])), wanted=wanted.ravel()
            )
            # Between two fleets that were tried, the smaller one's bill may buy the larger one's times.
            replicas = values["replicas"].reshape(wanted.shape)
            before = np.minimum(np.hstack([replicas[:, :1], replicas[:, :-1] + 1]), replicas).ravel()
            self._hopes[key] = values | self.fleet.bill(np.full(len(before), plans.deployment), before)
        return self._hopes[key]

    def _on_plans(self, limits: Sequence[Limit]) -> tuple[Limit, ...]:
        return tuple(limit for limit in limits if limit.metric.name in self.fleet.additive.drivers)


def _is_missed(limit: Limit, one_design: Values) -> bool:
    return bool(limit.excess(one_design[limit.metric.name])[0] > 0)


def _scales(trials: Sequence[_Trial], replicas: Floats) -> Values:
    """What the closed form's times are multiplied by: the last ratio that a like fleet showed."""
    scales = {name: np.full(len(replicas), _DOUBT) for name in TIMES}
    latest = {trial.replicas: trial.ratios for trial in trials}
    for count, ratios in latest.items():
        near = np.abs(replicas - count) <= _NEAR_FLEET_SHARE * count
        for name, scale in scales.items():
            # A bad ratio may be that one design's alone.
            scale[near] = _DOUBT_OF_A_NEAR_FLEET * min(ratios[name][0], 1.0)
    # A nearer fleet's ratio overwrites a farther one's.
    for reach in (_LIKE_FLEET_SHARE, 0.0):
        for count, ratios in latest.items():
            alike = np.abs(replicas - count) <= reach * count
            doubt = _DOUBT_OF_A_SMALL_FLEET if count <= _SMALL_FLEET else 1.0
            for name, scale in scales.items():
                scale[alike] = doubt * ratios[name][0]
    tries = np.equal.outer(replicas, [trial.replicas for trial in trials]).sum(axis=1)
    spent = (tries >= _TRIES_FOR_A_FLEET).astype(float)
    spent[[trial.row for trial in trials]] = 1.0
    return scales | {"tokens_per_second": 1 / scales["tpot_ms"], _SPENT: spent}
