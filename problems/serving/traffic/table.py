"""The closed form's numbers for the designs on one deployment, measured as a search comes near them.

A design here is a plan, a cap and a count of replicas. There are far too many to measure all, so the table
starts with a coarse grid, and *climbs*: it measures the neighbours of its best row, until the best row is one
whose neighbours it has.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from moosearch.arrays import Genes, Indices, Values
from moosearch.search.estimate import Estimate
from moosearch.search.need import Need
from moosearch.uncertainty import Uncertainty

from .cost_model import TrafficCostModel
from .fleet import Sized
from .plans import Plans, Weighting
from .standing import Factors, Standing, corrected, optimism

#: A climb ends after this many steps. It only chooses what to simulate, so it need not reach the very top.
_MOST_STEPS = 8
#: The caps that are tried around any design: 1, 2, 3, 4, 6, 8, 12 and so on.
_CAP_LADDER = np.array([1, *(first * 2**power for power in range(20) for first in (2, 3))])
#: The fleets that are tried around a design, as multiples of its own. Times change most in the first.
FLEET_LADDER = np.array([1.0, 1.15, 1.3, 1.6, 2.0, 3.0, 5.0])
#: More replicas than any design can have. Asked for these, it gets its most.
ALL_REPLICAS = 10**9

#: Plans, caps and counts of replicas, which broadcast against each other.
_Grid = tuple[ArrayLike, ArrayLike, ArrayLike]


class DesignTable:
    """A row for each design that has been measured. Plans are numbered as they are added.

    Args:
        model: The closed form.
        plans: Gives the optimal mixes on the deployment.
        caps: The caps that are allowed, rising.
        is_plain: Whether only uniform formats and presets are wanted.
        has_chance: Whether the need has a chance, for which plans must keep a margin from its limits.
    """

    def __init__(
        self, model: TrafficCostModel, plans: Plans, caps: Indices, *, is_plain: bool, has_chance: bool
    ) -> None:
        self._model, self._fleet, self._plans, self._caps = model, model.space.fleet, plans, caps
        self.deployment = plans.deployment
        #: A row that misses a need even at these factors is not worth a simulation.
        self.optimism = optimism(self._fleet.traffic)
        #: Each metric of each row.
        self.values: Values = {}
        #: Each row's plan and cap.
        self.plan_of_row, self.cap_of_row = np.zeros((2, 0), dtype=np.intp)
        self._row_of_request: dict[tuple[int, ...], int] = {}
        self._uncertainties: Mapping[str, Uncertainty] | None = None
        self._climbed_from: set[tuple[int, bool]] = set()

        self._plan_genes = np.zeros((0, len(self._fleet.additive.options)), dtype=np.int16)
        #: Where each plan lies on its path. None for a plain one.
        self._weightings: list[Weighting | None] = []
        self._plan_totals: Values = {}
        self._top_caps = np.zeros(0, dtype=np.intp)
        plain = model.space.plain_on(plans.deployment, plans.layout)
        self._add_plans(plain, [None] * len(plain))
        if not is_plain:
            self._add_plans(*plans.spread(with_margins=has_chance))
        if self._weightings:
            self._measure([self._every_plan(cap_divisors=[1, 8], replicas=1)])

    def __len__(self) -> int:
        return len(self.plan_of_row)

    def standing(self, need: Need, factors: Factors) -> Standing:
        """That of every row, with its times multiplied by ``factors``."""
        if need.chance is not None and self._uncertainties is None:
            self._uncertainties = self._model.uncertainties(self.genes(np.arange(len(self))), self.values)
        return Standing.of(need, Estimate(corrected(self.values, factors), self._uncertainties or {}))

    def estimate(self, row: int, factors: Factors) -> Estimate:
        """One row's numbers, with its times multiplied by ``factors``."""
        values = {name: column[[row]] for name, column in self.values.items()}
        return self._model.estimate(self.genes([row]), corrected(values, factors))

    def genes(self, rows: Indices | list[int]) -> Genes:
        additive = self._fleet.additive
        plan_genes = self._plan_genes[self.plan_of_row[rows]]
        options, levels = additive.split(plan_genes, additive.tables_of[self.deployment])
        loads = np.searchsorted(additive.loads, self.cap_of_row[rows])
        designs = additive.join(self.deployment, options, levels, loads, self._plans.layout)
        return np.column_stack([designs, self.values["spare"][rows].astype(np.int16)])

    def useful_caps(self, plan: int) -> Indices:
        """The caps with which the plan's server starts, and which its cache can fill."""
        return self._caps[self._caps <= int(self._top_caps[plan])]

    def row_of(self, plan: int, cap: int, replicas: int) -> int | None:
        """That design's row, or None if it cannot have so many replicas, or would not keep up with so few."""
        self._measure([(plan, cap, replicas)])
        row = self._row_of_request[plan, cap, replicas]
        return row if self.values["replicas"][row] == replicas else None

    def best_row(self, need: Need, factors: Callable[[], Factors]) -> tuple[int, Standing]:
        """Climb to the best design for ``need``. ``factors`` corrects the rows that there are by then."""
        for _ in range(_MOST_STEPS):
            standing = self.standing(need, factors())
            order = standing.best_first()
            leads = order[:1].tolist()
            if need.chance is not None:
                # The plans were made for the limits on paper. The best one for a chance lies between the best
                # row that has the chance and the better-ranked row that lacks least of it, so step from
                # each in turn.
                leads += order[standing.rank[order] < standing.rank[order[0]]][:1].tolist()
            if not any(self._step_from(row, varies_fleet=True) for row in leads):
                return int(order[0]), standing
        standing = self.standing(need, factors())
        return int(standing.best_first()[0]), standing

    def rows_with(self, replicas: int, need: Need, factors: Callable[[], Factors]) -> tuple[int, int] | None:
        """Among the designs with so many replicas, climb to the roomiest by the corrected numbers.

        Returns:
            The best row and the roomiest row, or None if no row meets ``need`` even with `optimism`.
        """
        self._measure([self._every_plan(cap_divisors=[1, 4, 16, 64], replicas=replicas)])
        for step in range(_MOST_STEPS + 1):
            rows = np.flatnonzero(self.values["replicas"] == replicas)
            if not len(rows):
                return None
            hopeful_miss = self.standing(need, self.optimism).miss[rows]
            standing = self.standing(need, factors()).take(rows)._replace(miss=hopeful_miss)
            roomiest = standing.roomiest_first()[0]
            if step == _MOST_STEPS or not self._step_from(int(rows[roomiest]), varies_fleet=False):
                break
        if standing.miss[roomiest] > 0:
            return None
        return int(rows[standing.best_first()[0]]), int(rows[roomiest])

    def _step_from(self, row: int, *, varies_fleet: bool) -> bool:
        """Measure the neighbours of a row, unless that has been done. It tells whether it has done so now."""
        if (row, varies_fleet) in self._climbed_from:
            return False
        self._climbed_from.add((row, varies_fleet))
        plan, cap, replicas = self.plan_of_row[row], self.cap_of_row[row], self.values["replicas"][row]
        weighting = self._weightings[plan]
        nearby = Plans.around(weighting) if weighting else []
        if nearby:
            self._add_plans(self._plans.solve(nearby), nearby)

        top_cap = self._top_caps[plan]
        plans, top_caps = np.arange(len(self._top_caps))[:, None], self._top_caps[:, None]
        caps = np.append(
            _CAP_LADDER[top_cap >= _CAP_LADDER], [top_cap, cap - 1, cap + 1, 0.9 * cap, 1.1 * cap]
        )
        if not varies_fleet:
            self._measure([(plans, np.minimum(cap, top_caps), replicas), (plan, caps, replicas)])
            return True
        same_or_fewer = np.array([replicas - 1, replicas])
        fleets = [*replicas * FLEET_LADDER, *replicas / 2 * FLEET_LADDER, *replicas + np.arange(-3, 4)]
        self._measure(
            [
                (plans, np.minimum(cap, top_caps), same_or_fewer),
                (plans, top_caps, same_or_fewer),
                (plan, caps[:, None], replicas + np.arange(-1, 2)),
                (plan, [[cap], [top_cap]], [*fleets, ALL_REPLICAS]),
            ]
        )
        return True

    def _every_plan(self, cap_divisors: list[int], replicas: int) -> _Grid:
        """Each plan at some fractions of its largest useful cap."""
        plans = np.arange(len(self._top_caps))
        return plans[:, None], self._top_caps[:, None] // np.array(cap_divisors), replicas

    def _add_plans(self, genes: Genes, weightings: Sequence[Weighting | None]) -> None:
        known = {plan.tobytes() for plan in self._plan_genes}
        fresh = []
        for plan, weighting in zip(genes, weightings, strict=True):
            if plan.tobytes() not in known:
                known.add(plan.tobytes())
                fresh.append(plan)
                self._weightings.append(weighting)
        if not fresh:
            return
        self._plan_genes = np.vstack([self._plan_genes, fresh])
        totals = self._fleet.additive.totals(np.array(fresh))
        self._plan_totals = _appended(self._plan_totals, totals)
        designs = Sized(np.full(len(fresh), self.deployment), totals, np.ones(len(fresh)))
        self._top_caps = np.append(self._top_caps, self._fleet.largest_useful_caps(designs, self._caps))

    def _measure(self, grids: Sequence[_Grid]) -> None:
        """Add the rows that are new. Each gets the nearest cap and count of replicas that it can have."""
        points = np.vstack([np.stack(np.broadcast_arrays(*grid), axis=-1).reshape(-1, 3) for grid in grids])
        points = np.maximum(points.astype(np.intp), [0, 1, 1])
        points[:, 1] = caps_at_most(self._caps, points[:, 1])
        requests = dict.fromkeys(map(tuple, points.tolist()))
        fresh = [request for request in requests if request not in self._row_of_request]
        if not fresh:
            return
        plans, caps, replicas = np.array(fresh).T
        totals = {name: of_each_plan[plans] for name, of_each_plan in self._plan_totals.items()}
        designs = Sized(np.full(len(fresh), self.deployment), totals, caps.astype(float))
        self._row_of_request |= {request: row for row, request in enumerate(fresh, start=len(self))}
        self.values = _appended(self.values, self._fleet.measure(designs, wanted=replicas.astype(float)))
        self.plan_of_row = np.append(self.plan_of_row, plans)
        self.cap_of_row = np.append(self.cap_of_row, caps)
        self._uncertainties = None


def caps_at_most(caps: Indices, wanted: Indices) -> Indices:
    """For each wanted cap, the largest of ``caps`` that is no larger, or else the first.

    >>> caps_at_most(np.array([2, 8, 32]), np.array([1, 8, 31])).tolist()
    [2, 8, 8]
    """
    return caps[np.maximum(np.searchsorted(caps, wanted, side="right") - 1, 0)]


def _appended(columns: Values, added: Values) -> Values:
    return {name: np.append(columns.get(name, []), column) for name, column in added.items()}
