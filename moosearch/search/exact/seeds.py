"""Seeds for an additive problem: the exact optima of weighted sums, solved layer by layer."""

from collections.abc import Iterator, Sequence

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.allowances import Allowances
from moosearch.search.exact.knapsack import Knapsack, Region
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit

SEEDS_WANTED = 3000
_FIRST_ROUND = 4
_POINTS_WANTED, _MOST_LOADS = 200, 40
_CELLS_PER_SOLVE = 400_000
# Powers of ten of the weight of loss, with every total scaled to its own range.
_SCANNED_EXPONENTS = np.linspace(-8, 10, 55)


def weighted_seeds(
    additive: Additive, objectives: Sequence[Metric], limits: Sequence[Limit]
) -> Iterator[Genes]:
    """Batches of seeds for each deployment that may meet the limits.

    A coarse round over all deployments comes first, so that a short budget still sees every one.
    """
    allowances = Allowances(additive, limits)
    names = [metric.name for metric in (*objectives, *(limit.metric for limit in limits))]
    driven = [additive.drivers[name] for name in names if name in additive.drivers]
    traded = [total for total in dict.fromkeys(driven or allowances.least) if total != additive.loss]
    random = np.random.default_rng(0)
    points = _spread_over(additive, allowances.regions(additive.everything), random)
    if not points:
        yield from _nearest_misses(additive, allowances)
        return
    each = SEEDS_WANTED // len(points)
    exponents: dict[int, tuple[float, float]] = {}
    for count in (_FIRST_ROUND, each - _FIRST_ROUND) if each > _FIRST_ROUND else (_FIRST_ROUND,):
        for point in (points[at] for at in random.permutation(len(points))):
            knapsack = Knapsack(additive, point, allowances.rows(point.deployment))
            if knapsack.is_empty:
                continue
            totals = [additive.loss, *traded]
            ranges = np.array([np.ptp(allowances.extent(total, point)) for total in totals])
            scaled = np.array([knapsack.parts(total) for total in totals])
            scaled /= np.where(ranges > 0, ranges, np.inf)[:, None, None, None]
            which = int(additive.tables_of[point.deployment])
            if which not in exponents:
                exponents[which] = _useful_exponents(knapsack, scaled)
            weights = _weights(count, len(traded), exponents[which], random)
            yield from map(additive.fitted, _solve(knapsack, scaled, weights))


def _spread_over(additive: Additive, regions: list[Region], random: np.random.Generator) -> list[Region]:
    """Each region at its two end loads, and at others spread evenly in the logarithm. Layouts stay open."""
    points, count = [], int(np.clip(_POINTS_WANTED // max(len(regions), 1), 2, _MOST_LOADS))
    for region in regions:
        low, high = additive.loads[list(region.loads)]
        shares = (np.arange(count - 2) + random.random(count - 2)) / max(count - 2, 1)
        between = np.searchsorted(additive.loads, low * (high / low) ** shares).tolist()
        few = range(region.loads[0], region.loads[1] + 1)
        loads = few if len(few) <= count else sorted({*region.loads, *between})
        points += [region._replace(loads=(load, load)) for load in loads]
    return points


def _weights(count: int, traded: int, exponents: tuple[float, float], random: np.random.Generator) -> Floats:
    """[count, 1 + traded]: weights of loss spread evenly in the logarithm, each against a sparse mix."""
    low, high = exponents
    loss_weights = 10 ** (low + (high - low) * (np.arange(count) + random.random(count)) / count)
    if count == _FIRST_ROUND:
        loss_weights[-1] = 10 ** _SCANNED_EXPONENTS[-1]
    mixes = random.dirichlet(np.full(traded, 0.3), count) if traded else np.zeros((count, 0))
    return np.column_stack([loss_weights, mixes])


def _useful_exponents(knapsack: Knapsack, scaled: Floats) -> tuple[float, float]:
    """The range of weights in which the plan still changes and its loss is allowed."""
    loss_weights = 10 ** _SCANNED_EXPONENTS[:, None, None, None]
    options, levels, _ = knapsack.cheapest(
        loss_weights * scaled[0] + scaled[1:].sum(axis=0) / max(len(scaled) - 1, 1)
    )
    loss = knapsack.sums(knapsack.parts(knapsack.additive.loss), options, levels)
    rooms = [
        knapsack.room(row) for row in knapsack.rows if row.total == knapsack.additive.loss and row.sign > 0
    ]
    changes = np.flatnonzero((loss[1:] < loss[:-1]) & (loss[1:] <= min(rooms, default=np.inf)))
    if not len(changes):
        return _SCANNED_EXPONENTS[0], _SCANNED_EXPONENTS[-1]
    return _SCANNED_EXPONENTS[max(changes[0] - 1, 0)], _SCANNED_EXPONENTS[min(changes[-1] + 2, len(loss) - 1)]


def _solve(knapsack: Knapsack, scaled: Floats, weights: Floats) -> Iterator[Genes]:
    # Strided slices each span the whole range of weights.
    slices = -(-len(weights) * knapsack.allowed.size // _CELLS_PER_SOLVE)
    for start in range(min(slices, len(weights))):
        options, levels, _ = knapsack.cheapest(np.einsum("wt,tlvo->wlvo", weights[start::slices], scaled))
        genes = knapsack.genes(options, levels)
        yield genes[np.append(True, (genes[1:] != genes[:-1]).any(axis=1))]


def _nearest_misses(additive: Additive, allowances: Allowances) -> Iterator[Genes]:
    """When nothing can be feasible: the least of each bounded total, so that the miss can be named."""
    for deployment in range(len(additive.tables_of)):
        knapsack = Knapsack(additive, Region(deployment), [])
        if rows := allowances.rows(deployment):
            options, levels, _ = knapsack.cheapest(
                np.array([knapsack.parts(row.total, row.sign) for row in rows])
            )
            yield additive.fitted(knapsack.genes(options, levels))
