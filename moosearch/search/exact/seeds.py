"""Seeds for an additive problem: the exact optima of weighted sums, solved layer by layer."""

from collections.abc import Iterator, Sequence

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.knapsack import Allowances, Knapsack
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit

SEEDS_WANTED = 3000
_FIRST_ROUND = 4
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
    deployments = np.flatnonzero(allowances.open)
    if not len(deployments):
        yield from _nearest_misses(additive, allowances)
        return
    each = SEEDS_WANTED // len(deployments)
    exponents: dict[int, tuple[float, float]] = {}
    for count in (_FIRST_ROUND, each - _FIRST_ROUND) if each > _FIRST_ROUND else (_FIRST_ROUND,):
        for deployment in random.permutation(deployments).tolist():
            knapsack = Knapsack(additive, deployment, allowances.rows(deployment))
            if knapsack.is_empty:
                continue
            totals = [additive.loss, *traded]
            ranges = np.array(
                [allowances.most[t][deployment] - allowances.least[t][deployment] for t in totals]
            )
            scaled = np.array([knapsack.parts(total) for total in totals])
            scaled /= np.where(ranges > 0, ranges, np.inf)[:, None, None, None]
            which = int(additive.tables_of[deployment])
            if which not in exponents:
                exponents[which] = _useful_exponents(knapsack, scaled)
            yield from _solve(knapsack, scaled, _weights(count, len(traded), exponents[which], random))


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
        knapsack = Knapsack(additive, deployment, [])
        if rows := allowances.rows(deployment):
            options, levels, _ = knapsack.cheapest(
                np.array([row.sign * knapsack.parts(row.total) for row in rows])
            )
            yield knapsack.genes(options, levels)
