"""The sweep over a Lagrange multiplier, which trades one sum over layers against another.

The cheapest plan with ``use <= room`` is hard to find, because the limit ties all layers together. Giving the
use a price instead, the multiplier, lets each group of layers choose by itself::

    W(multiplier) = min over plans of (cost + multiplier * use)

Three facts about ``W`` are used (Everett, "Generalized Lagrange multiplier method for solving problems of
optimum allocation of resources", Operations Research 11, 1963):

1. The plan that attains it is Pareto optimal: no plan that uses as little costs less. So a scan of
   multipliers traces the convex hull of the front of cost against use. That is `Sweep.at`.
2. That plan's use never rises with the multiplier. So the least multiplier whose plan fits can be bisected.
   That is `Sweep.bisect`.
3. For any multiplier of at least 0, no plan that fits costs less than ``W(multiplier) - multiplier * room``.
   That is `dual_bound`. It is tightest where the use crosses the room, which `least_costs` finds by fact 2.

Useful multipliers span many decades, so a sweep names each by its *exponent*, a power of ten.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Mask
from moosearch.search.exact.choices import Choices, Optima
from moosearch.search.exact.knapsack import Knapsack, Row

# A bound looks for its multiplier within six decades of the one that gives cost and use the same range. Seven
# halvings narrow those twelve decades to 0.09, or a factor of 1.24. Both are choices that trade time against
# tightness: the bound is valid at any multiplier.
_BOUND_EXPONENTS = (-6.0, 6.0)
_BOUND_HALVINGS = 7


class Bisection(NamedTuple):
    """What `Sweep.bisect` found for each trade."""

    #: [trade]: the largest exponent whose plan did not fit, or the start of the range if all fitted.
    too_low: Floats
    #: [trade]: the least exponent whose plan fitted, or the end of the range, which is never tried.
    enough: Floats
    #: [halving, trade]: the multipliers that were tried, and ``W`` at each.
    multipliers: Floats
    weighted_sums: Floats


class Sweep:
    """Several trades of a cost against a use, over the same choices, which are solved together.

    Args:
        choices: What plans are made from.
        costs: [trade, layer, level, option]: what each choice costs. Infinity bars it from that trade.
        uses: What each choice uses, in the same shape. Either array may lack the first axis.
        unit: The multiplier at exponent 0, for all trades or for each. It must be above 0.

    Here two layers can each pay to save one unit of use, the first a price of 3 and the second of 30:

    >>> choices = Choices(np.ones((2, 1, 2), dtype=bool), group=np.arange(2), group_count=2)
    >>> costs = np.array([[[0.0, 3.0]], [[0.0, 30.0]]])
    >>> uses = np.array([[[1.0, 0.0]], [[1.0, 0.0]]])
    >>> Sweep(choices, costs, uses).at(np.array([0.0, 1.0, 2.0])).options.tolist()
    [[0, 0], [1, 0], [1, 1]]
    """

    def __init__(self, choices: Choices, costs: Floats, uses: Floats, unit: Floats | float = 1.0) -> None:
        self._choices = choices
        self._costs = costs
        # A multiplier is above 0, so an infinite use keeps a choice out of every weighted sum.
        self._uses = choices.masked(uses)
        self._unit = unit

    def at(self, exponents: Floats) -> Optima:
        """The plan that attains ``W`` at each exponent. Its ``cost`` is ``W``.

        There is an exponent for each trade, or any number of them for a single trade.
        """
        weighted = self._multipliers(exponents)[:, None, None, None] * self._uses
        weighted += self._costs
        return self._choices.cheapest_of_masked(weighted)

    def bisect(
        self, fits: Callable[[Optima], Mask], between: tuple[float, float], halvings: int
    ) -> Bisection:
        """Close in on the least exponent at which each trade's plan fits.

        Args:
            fits: Tells for each trade's plan whether it uses little enough.
            between: The range of exponents to search.
            halvings: How often the range is halved.
        """
        trade_count = len(self._costs) if self._costs.ndim == 4 else 1
        too_low = np.full(trade_count, between[0])
        enough = np.full(trade_count, between[1])
        multipliers, weighted_sums = [], []
        for _ in range(halvings):
            middle = (too_low + enough) / 2
            plans = self.at(middle)
            multipliers.append(self._multipliers(middle))
            weighted_sums.append(plans.cost)
            has_fitted = fits(plans)
            too_low = np.where(has_fitted, too_low, middle)
            enough = np.where(has_fitted, middle, enough)
        return Bisection(too_low, enough, np.array(multipliers), np.array(weighted_sums))

    def _multipliers(self, exponents: Floats) -> Floats:
        return np.asarray(self._unit * 10**exponents)


def dual_bound(weighted_sums: Floats, multipliers: Floats, room: Floats | float) -> Floats:
    """A cost that no plan with ``use <= room`` is below: the largest ``W - multiplier * room``.

    The first axis of both arrays is the multiplier. ``weighted_sums`` is ``W`` or a lower bound on it.

    >>> float(dual_bound(np.array([2.0, 13.0, 33.0]), np.array([1.0, 10.0, 100.0]), room=1.0))
    3.0
    """
    return np.asarray((weighted_sums - multipliers * room).max(axis=0))


def least_costs(knapsack: Knapsack, costs: Floats, rows: Iterable[Row]) -> Floats:
    """For each array in ``costs``, a sum that no plan within the ``rows`` is below.

    It is the best of the dual bounds that the rows give one at a time, and leaves out any fixed part.
    ``costs`` is [cost, layer, level, option].
    """
    unlimited = knapsack.cheapest(costs)
    bounds = unlimited.cost
    for row in rows:
        uses = knapsack.parts(row.total, row.sign)
        room = knapsack.room(row)
        # Where the cheapest plan of all meets the row, the best multiplier is 0 and there is nothing to gain.
        binding = np.flatnonzero(knapsack.sums(uses, unlimited) > room)
        if len(binding):
            bounds[binding] = np.maximum(
                bounds[binding], _bounds_by_one_row(knapsack, costs[binding], uses, room)
            )
    return bounds


def _bounds_by_one_row(choices: Choices, costs: Floats, uses: Floats, room: float) -> Floats:
    """[cost]: the best dual bound that a bisection meets."""
    # A cost or a use that is the same for every choice has no range, and any unit serves for it.
    cost_ranges = np.ptp(costs[:, choices.allowed], axis=1)
    use_range = np.ptp(uses[choices.allowed])
    unit = np.where(cost_ranges > 0, cost_ranges, 1.0) / (use_range or 1.0)

    def fits(plans: Optima) -> Mask:
        return choices.sums(uses, plans) <= room

    found = Sweep(choices, costs, uses, unit).bisect(fits, _BOUND_EXPONENTS, _BOUND_HALVINGS)
    return dual_bound(found.weighted_sums, found.multipliers, room)
