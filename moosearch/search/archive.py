"""The archive: the non-dominated designs found so far, up to a fixed number.

The result of a search is its archive, and not its last population. A front in seven objectives is far too
large to keep whole, so `thin` chooses the designs that stand for it.

Throughout, ``scores`` is an array [design, objective] in which less is better. A *niche* is a kind of design,
such as those on one device, as `SearchSpace.niches` numbers them. It is not a niche of NSGA-III.
"""

import itertools
from collections.abc import Callable

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.search.batch import Batch, nondominated
from moosearch.search.scale import Scale

#: The most designs in an archive. It is a choice: more give a finer front, and make each migration slower.
CAPACITY = 6000
# An archive that has been thinned may hold a few less than its capacity.
_NEARLY_FULL = 0.95 * CAPACITY

# A grid has 2 ** exponent cells along each objective. The coarsest is a single cell, and the finest has more
# cells along one objective than an archive has designs. Six bisections find the exponent to within 0.22.
_COARSEST_EXPONENT = -1.0
_FINEST_EXPONENT = 13.0
_GRID_BISECTIONS = 6


def merge(
    archive: Batch, found: Batch, niches: Callable[[Genes], Indices], capacity: int = CAPACITY
) -> Batch:
    """The feasible non-dominated designs of both batches, thinned to ``capacity``.

    If no design is feasible, the result is the one that misses the limits least.
    """
    merged = Batch.concatenate([archive, found]).best()
    if len(merged) <= capacity:
        return merged
    return merged[thin(merged.scores, niches(merged.genes), capacity)]


def is_nearly_full(archive: Batch) -> bool:
    return len(archive) > _NEARLY_FULL


def thin(scores: Floats, niches: Indices, capacity: int) -> Indices:
    """The rows, in rising order, of at most ``capacity`` designs that stand for a whole front.

    Three kinds of design are kept:

    1. The best in each objective, in each niche. These are kept even if they alone exceed the capacity.
    2. The front of each pair of objectives, which is what a plot shows. The pairs share half of the remaining
       room, or all of it if there are just two objectives.
    3. The best design in each cell of an even grid, in the room that is then left.

    Args:
        scores: [design, objective], for two objectives or more.
        niches: The number of each design's niche.
    """
    scale = Scale.of(scores)
    positions = scale(scores)
    # With the designs in this order, the first of any equals is the best overall.
    by_merit = best_first(positions)
    scores = scores[by_merit]
    positions = positions[by_merit]
    is_kept = np.zeros(len(scores), dtype=bool)

    is_kept[best_in_each_niche(scores, niches[by_merit])] = True

    pairs = list(itertools.combinations(range(scores.shape[1]), 2))
    room = capacity - int(is_kept.sum())
    room_per_pair = room if len(pairs) == 1 else room // (2 * len(pairs))
    # A pair's front is of no use without its two ends.
    if room_per_pair >= 2:
        columns, orders = columns_and_orders(scores)
        for first, second in pairs:
            rows = _pair_front(columns[first], columns[second], orders[first])
            curve = positions[rows][:, [first, second]]
            is_kept[rows[_thin_curve(curve, room_per_pair)]] = True

    if len(pairs) > 1:
        room = capacity - int(is_kept.sum())
        others = np.flatnonzero(~is_kept)
        is_kept[others[first_in_each_cell(positions[others], room)]] = True
    return np.sort(by_merit[is_kept])


def best_first(positions: Floats) -> Indices:
    """The rows in the order of their summed ``positions`` on a `Scale`."""
    return np.argsort(positions.sum(axis=1), kind="stable")


def best_in_each_niche(scores: Floats, niches: Indices) -> Indices:
    """For each niche and each objective, the first row with the least score."""
    by_niche = np.argsort(niches, kind="stable")
    niche_starts = 1 + np.flatnonzero(np.diff(niches[by_niche]))
    best_rows = [rows[scores[rows].argmin(axis=0)] for rows in np.split(by_niche, niche_starts)]
    return np.concatenate(best_rows)


def columns_and_orders(scores: Floats) -> tuple[Floats, Indices]:
    """The scores as [objective, design], and the rows that sort each objective but the last.

    One sort then serves all the pairs in which an objective comes first. The last never comes first.
    """
    columns = scores.T.copy()
    return columns, np.argsort(columns[:-1], axis=1)


def staircase_rows(second: Floats, by_first: Indices) -> Indices:
    """The rows on the staircase of two objectives, in the order ``by_first``, which sorts the first of them.

    A row is on the staircase if no earlier row has a lower ``second`` score. The staircase holds the pair's
    front, and where scores are tied also some dominated rows.

    >>> staircase_rows(np.array([5.0, 6.0, 3.0, 4.0]), np.arange(4)).tolist()
    [0, 2]
    """
    ordered = second[by_first]
    return by_first[ordered <= np.minimum.accumulate(ordered)]


def _pair_front(first: Floats, second: Floats, by_first: Indices) -> Indices:
    """The rows that are non-dominated in two objectives. ``by_first`` sorts the first of them."""
    rows = np.sort(staircase_rows(second, by_first))
    return rows[nondominated(np.column_stack([first[rows], second[rows]]))]


def _thin_curve(points: Floats, count: int) -> Indices:
    """The rows of at most ``count`` points of a front in two objectives, with both of its ends among them.

    The points that go are those with the least hypervolume contribution, which is the rectangle that a point
    alone dominates. Dropping a point changes only the contributions of its two neighbours. So each round
    drops many points, of which no two are neighbours.
    """
    rows = np.lexsort((-points[:, 1], points[:, 0]))
    while len(rows) > count:
        x, y = points[rows].T
        inner_contributions = (x[2:] - x[1:-1]) * (y[:-2] - y[1:-1])
        contributions = np.concatenate([[np.inf], inner_contributions, [np.inf]])
        candidates = _droppable_points(contributions)

        # Half of the candidates go, so that the others are judged again beside their new neighbours. More go
        # while the curve is far too long, which saves rounds.
        excess = len(rows) - count
        drop_count = max(len(candidates) // 2, excess - count // 2, 1)
        drop_count = min(drop_count, excess)
        least_first = candidates[np.argsort(contributions[candidates], kind="stable")]
        rows = np.delete(rows, least_first[:drop_count])
    return rows


def _droppable_points(contributions: Floats) -> Indices:
    """Inner points of a curve of which no two are neighbours: as a rule, the local minima."""
    # Ranks have no ties, so even equal contributions have a minimum.
    rank = contributions.argsort(kind="stable").argsort()
    is_minimum = (rank[1:-1] < rank[:-2]) & (rank[1:-1] < rank[2:])
    minima = 1 + np.flatnonzero(is_minimum)
    # A smooth curve has so few minima that it would take a round for each point. Every other point serves.
    if len(minima) < len(contributions) // 8:
        return np.arange(1, len(contributions) - 1, 2)
    return minima


def first_in_each_cell(positions: Floats, count: int) -> Indices:
    """At most ``count`` rows that are spread evenly over ``positions``, [design, objective] on a `Scale`.

    Bisection finds the finest grid in which at most ``count`` cells are occupied, and the first row in each
    cell is taken. Any room that is left is filled in the same way from the next finer grid.
    """
    if count <= 0:
        return np.zeros(0, dtype=np.intp)
    # A cell is known by a hash, which is the sum of its coordinates times fixed random numbers. The terms are
    # whole numbers and the sum is under 2**53, so it is exact.
    multipliers = np.random.default_rng(0).integers(1, 2**31, positions.shape[1]).astype(float)

    def cell_hashes(exponent: float) -> Floats:
        return np.asarray(np.floor(positions * 2**exponent) @ multipliers)

    coarse = _COARSEST_EXPONENT
    fine = _FINEST_EXPONENT
    for _ in range(_GRID_BISECTIONS):
        middle = (coarse + fine) / 2
        sorted_hashes = np.sort(cell_hashes(middle))
        occupied_cells = 1 + np.count_nonzero(np.diff(sorted_hashes))
        if occupied_cells <= count:
            coarse = middle
        else:
            fine = middle

    _, coarse_rows = np.unique(cell_hashes(coarse), return_index=True)
    _, fine_rows = np.unique(cell_hashes(fine), return_index=True)
    further_rows = np.setdiff1d(fine_rows, coarse_rows)[: count - len(coarse_rows)]
    return np.concatenate([coarse_rows, further_rows])
