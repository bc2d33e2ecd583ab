"""The bounded set of the best designs found."""

import itertools
from collections.abc import Callable

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.search.batch import Batch, nondominated
from moosearch.search.scale import Scale

CAPACITY = 6000
_NEARLY_FULL = 0.95 * CAPACITY
_SHORTLIST, _GRIDDED_OF_A_GENERATION = 700, 8000
_GRID_BISECTIONS = 6


def merge(
    archive: Batch, found: Batch, niches: Callable[[Genes], Indices], capacity: int = CAPACITY
) -> Batch:
    """The non-dominated designs of both, thinned to ``capacity``. Failing any, the nearest miss."""
    merged = Batch.concatenate([archive, found]).best()
    return merged if len(merged) <= capacity else merged[thin(merged.scores, niches(merged.genes), capacity)]


def is_nearly_full(archive: Batch) -> bool:
    return len(archive) > _NEARLY_FULL


class Screen:
    """Picks from a large generation what may improve an archive, without the cost of testing for dominance.

    That is: the best of each objective in each niche, what the archive does not beat in the trade-off of some
    pair of objectives, and the best design in each cell of an even grid.
    """

    def __init__(self, archive: Batch) -> None:
        columns = archive.scores.T.copy()
        orders = np.argsort(columns[:-1], axis=1)
        #: For each pair of objectives, the archive's trade-off: the first rising, and the second falling.
        self._stairs: dict[tuple[int, int], tuple[Floats, Floats]] = {}
        for first, second in itertools.combinations(range(len(columns)), 2):
            rows = _stair_rows(columns[second], orders[first])
            self._stairs[first, second] = columns[first, rows], np.append(np.inf, columns[second, rows])

    def __call__(self, found: Batch, niches: Callable[[Genes], Indices]) -> Batch:
        feasible = np.flatnonzero(found.violation <= 0)
        if len(feasible) <= _SHORTLIST:
            return found
        columns = found.scores[feasible].T.copy()
        orders = np.argsort(columns[:-1], axis=1)
        kept = [_best_in_each_niche(columns.T, niches(found.genes)[feasible])]
        for (first, second), (rising, falling) in self._stairs.items():
            rows = _stair_rows(columns[second], orders[first])
            rows = rows[
                columns[second, rows] < falling[np.searchsorted(rising, columns[first, rows], "right")]
            ]
            kept.append(rows[nondominated(columns[:, rows][[first, second]].T)])
        # The generation is in random order, so a part of it fills the grid nearly as well.
        scores = columns.T[:: -(-len(feasible) // _GRIDDED_OF_A_GENERATION)]
        positions = Scale.of(scores)(scores)
        by_merit = np.argsort(positions.sum(axis=1), kind="stable")
        gridded = by_merit[_first_in_each_cell(positions[by_merit], _SHORTLIST)]
        kept.append(gridded * -(-len(feasible) // _GRIDDED_OF_A_GENERATION))
        return found[feasible[np.unique(np.concatenate(kept))]]


def _best_in_each_niche(scores: Floats, niches: Indices) -> Indices:
    """For each objective and niche, the first row with the least score."""
    order = np.argsort(niches, kind="stable")
    groups = np.split(order, 1 + np.flatnonzero(np.diff(niches[order])))
    return np.concatenate([rows[scores[rows].argmin(axis=0)] for rows in groups])


def _stair_rows(second: Floats, order: Indices) -> Indices:
    """The rows, in ``order``, whose ``second`` score none before them beats."""
    ordered = second[order]
    return order[ordered <= np.minimum.accumulate(ordered)]


def thin(scores: Floats, niches: Indices, capacity: int) -> Indices:
    """At most ``capacity`` rows that stand for all, unless the extremes alone are more.

    They are: the best of each objective in each niche; the trade-off of each pair of objectives, in up to
    half of the room; and in the rest the best design in each cell of an even grid.
    """
    positions = Scale.of(scores)(scores)
    by_merit = np.argsort(positions.sum(axis=1), kind="stable")
    scores, positions, niches = scores[by_merit], positions[by_merit], niches[by_merit]
    kept = np.zeros(len(scores), dtype=bool)
    kept[_best_in_each_niche(scores, niches)] = True

    pairs = list(itertools.combinations(range(scores.shape[1]), 2))
    room = capacity - int(kept.sum())
    quota = room if len(pairs) == 1 else room // (2 * len(pairs))
    columns = scores.T.copy()
    orders = np.argsort(columns[:-1], axis=1)
    for pair in pairs if quota >= 2 else ():
        rows = _pair_front(columns[pair[0]], columns[pair[1]], orders[pair[0]])
        kept[rows[_thin_curve(positions[rows][:, pair], quota)]] = True

    if len(pairs) > 1:
        rest = np.flatnonzero(~kept)
        kept[rest[_first_in_each_cell(positions[rest], capacity - int(kept.sum()))]] = True
    return np.sort(by_merit[kept])


def _pair_front(first: Floats, second: Floats, order: Indices) -> Indices:
    """The rows on the front of two objectives. ``order`` sorts the first, and serves all its pairs."""
    rows = np.sort(_stair_rows(second, order))
    return rows[nondominated(np.column_stack([first[rows], second[rows]]))]


def _thin_curve(points: Floats, count: int) -> Indices:
    """``count`` points of a two-objective front, dropping those that alone dominate the least area."""
    rows = np.lexsort((-points[:, 1], points[:, 0]))
    while len(rows) > count:
        x, y = points[rows].T
        area = np.concatenate([[np.inf], (x[2:] - x[1:-1]) * (y[:-2] - y[1:-1]), [np.inf]])
        # Dropping a point changes only its neighbours' areas, so local minima can all go at once.
        order = area.argsort(kind="stable").argsort()
        minima = 1 + np.flatnonzero((order[1:-1] < order[:-2]) & (order[1:-1] < order[2:]))
        if len(minima) < len(rows) // 8:
            minima = np.arange(1, len(rows) - 1, 2)
        excess = len(rows) - count
        dropped = minima[
            np.argsort(area[minima], kind="stable")[
                : min(excess, max(len(minima) // 2, excess - count // 2, 1))
            ]
        ]
        rows = np.delete(rows, dropped)
    return rows


def _first_in_each_cell(positions: Floats, count: int) -> Indices:
    """The first row in each cell of the finest grid that allows ``count``, topped up from the next."""
    if count <= 0:
        return np.zeros(0, dtype=np.intp)
    mixers = np.random.default_rng(0).integers(1, 2**31, positions.shape[1]).astype(float)

    def cells(exponent: float) -> Floats:
        # The sum is of whole numbers under 2**53, so it is exact.
        return np.asarray(np.floor(positions * 2**exponent) @ mixers)

    coarse, fine = -1.0, 13.0
    for _ in range(_GRID_BISECTIONS):
        middle = (coarse + fine) / 2
        occupied = 1 + np.count_nonzero(np.diff(np.sort(cells(middle))))
        coarse, fine = (middle, fine) if occupied <= count else (coarse, middle)
    first, finer = (np.unique(cells(exponent), return_index=True)[1] for exponent in (coarse, fine))
    return np.concatenate([first, np.setdiff1d(finer, first)[: count - len(first)]])
