"""A cheap filter for a large generation, once the archive is full.

With many objectives nearly every child is non-dominated. Testing them all for dominance is slow, and
`archive.thin` would then drop most of them anyway. A screen passes only the three kinds of design that
thinning keeps, and it finds them by sorting.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.search.archive import (
    best_first,
    best_in_each_niche,
    columns_and_orders,
    first_in_each_cell,
    staircase_rows,
)
from moosearch.search.batch import Batch, nondominated
from moosearch.search.scale import Scale

# Both numbers are choices, which trade the evenness of what passes against time.
# The most designs that pass for their cell of the grid. A generation with no more feasible ones passes whole.
_GRID_DESIGNS = 700
# The most designs of a generation that are placed on the grid.
_MOST_DESIGNS_GRIDDED = 8000


@dataclass(frozen=True)
class _Staircase:
    """The archive's trade-off between two objectives."""

    #: The first objective at each step, rising.
    first: Floats
    #: Entry n is the best second objective among the first n steps, so entry 0 is infinite.
    best_second: Floats

    def is_improved_by(self, first: Floats, second: Floats) -> Mask:
        """Which designs are better in the second objective than every step that is as good in the first."""
        steps_as_good = np.searchsorted(self.first, first, side="right")
        return second < self.best_second[steps_as_good]


class Screen:
    """Picks from a large generation the designs that may improve ``archive``."""

    def __init__(self, archive: Batch) -> None:
        columns, orders = columns_and_orders(archive.scores)
        self._staircases: dict[tuple[int, int], _Staircase] = {}
        for first, second in itertools.combinations(range(len(columns)), 2):
            rows = staircase_rows(columns[second], orders[first])
            best_second = np.append(np.inf, columns[second, rows])
            self._staircases[first, second] = _Staircase(columns[first, rows], best_second)

    def __call__(self, found: Batch, niches: Callable[[Genes], Indices]) -> Batch:
        """The designs of ``found`` that pass. ``niches`` is `SearchSpace.niches`.

        A feasible design passes if it is the best of its niche in some objective, if it improves the
        archive's front in some pair of objectives, or if it is the best in its cell of an even grid.
        """
        feasible = np.flatnonzero(found.violation <= 0)
        if len(feasible) <= _GRID_DESIGNS:
            return found
        columns, orders = columns_and_orders(found.scores[feasible])
        scores = columns.T

        passing = [best_in_each_niche(scores, niches(found.genes)[feasible])]
        for (first, second), staircase in self._staircases.items():
            rows = staircase_rows(columns[second], orders[first])
            rows = rows[staircase.is_improved_by(columns[first, rows], columns[second, rows])]
            pair_scores = np.column_stack([columns[first, rows], columns[second, rows]])
            passing.append(rows[nondominated(pair_scores)])
        passing.append(_best_in_each_cell(scores))

        passing_rows = np.unique(np.concatenate(passing))
        return found[feasible[passing_rows]]


def _best_in_each_cell(scores: Floats) -> Indices:
    """The row of the best design in each cell of an even grid."""
    # A generation is in random order, so every n-th design fills the grid nearly as well as all would.
    stride = math.ceil(len(scores) / _MOST_DESIGNS_GRIDDED)
    sampled = scores[::stride]
    scale = Scale.of(sampled)
    positions = scale(sampled)
    by_merit = best_first(positions)
    sampled_rows = by_merit[first_in_each_cell(positions[by_merit], _GRID_DESIGNS)]
    return sampled_rows * stride
