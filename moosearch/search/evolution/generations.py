"""The two halves of a generation of NSGA-II or NSGA-III, on arrays: breeding and survival.

pymoo's object for each individual would take nearly all of the time, and its algorithms take long to import,
so the islands use this instead. `nsga.py` wraps it in pymoo algorithms.
"""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.search.batch import Batch
from moosearch.search.evolution.operators import breed, varied_genes
from moosearch.search.evolution.survival import TieBreak, emptiest_niches, least_crowded, survivors

#: With more objectives than this, nearly every design is non-dominated, and a search is tuned differently.
FEW_OBJECTIVES = 3

# The default sizes are choices. Large generations spread NumPy's overhead over many cheap evaluations, and
# small ones give more rounds of selection for a budget of expensive evaluations.
_POP_SIZE = 300
_OFFSPRING_PER_MEMBER = 2
_POP_SIZE_IF_EXPENSIVE = 24
_OFFSPRING_PER_MEMBER_IF_EXPENSIVE = 1


@lru_cache(maxsize=64)
def reference_directions(objectives: int, pop_size: int) -> Floats:
    """The finest Das-Dennis lattice, [direction, objective], with no more directions than ``pop_size``.

    The lattice with p partitions holds every row of multiples of 1 / p that sums to 1. For m objectives there
    are C(p + m - 1, m - 1) such rows. The coarsest lattice, the axes, is used however small the population.

    >>> reference_directions(2, 3).tolist()
    [[0.0, 1.0], [0.5, 0.5], [1.0, 0.0]]
    """
    partitions = 1
    while objectives > 1 and _lattice_size(objectives, partitions + 1) <= pop_size:
        partitions += 1
    # Each way to cut the line from 0 to p at m - 1 whole numbers gives m pieces, which are one direction.
    all_cuts = itertools.combinations_with_replacement(range(partitions + 1), objectives - 1)
    boundaries = [(0, *cuts, partitions) for cuts in all_cuts]
    return np.asarray(np.diff(boundaries) / partitions)


def _lattice_size(objectives: int, partitions: int) -> int:
    return math.comb(partitions + objectives - 1, objectives - 1)


@dataclass(frozen=True)
class Generations:
    """The settings of NSGA-II or NSGA-III, with the two steps that make up a generation."""

    pop_size: int
    n_offsprings: int
    #: Whether the last front is cut by NSGA-III's niches, rather than by NSGA-II's crowding distance.
    has_niches: bool = False
    #: NSGA-III's reference directions, [direction, objective]. The default is `reference_directions`.
    directions: Floats | None = None
    #: Whether designs are spread evenly over the objectives as they are, and not also over their logarithms.
    is_linear: bool = False

    @staticmethod
    def of(
        problem: Any,
        pop_size: int | None,
        n_offsprings: int | None,
        *,
        has_niches: bool,
        directions: Floats | None = None,
    ) -> "Generations":
        """The settings for ``problem``, which is ours or any of pymoo's. A size of None gets its default."""
        if getattr(problem, "expensive", True):
            pop_size = pop_size or _POP_SIZE_IF_EXPENSIVE
            n_offsprings = n_offsprings or pop_size * _OFFSPRING_PER_MEMBER_IF_EXPENSIVE
        else:
            pop_size = pop_size or _POP_SIZE
            n_offsprings = n_offsprings or pop_size * _OFFSPRING_PER_MEMBER
        is_linear = not getattr(problem, "spans_decades", False)
        return Generations(pop_size, n_offsprings, has_niches, directions, is_linear)

    def offspring(
        self, population: Batch, archive: Batch, options: Indices, random: np.random.Generator, count: int
    ) -> Genes:
        """The genes of ``count`` children. If ``population`` is empty, those of a random first population."""
        if not len(population):
            return varied_genes(options, self.pop_size, random)
        return breed(population, archive, options, count, random)

    def survivors(self, batch: Batch) -> Indices:
        """The rows of ``batch`` that form the next population."""
        tie_break = self._tie_break(objectives=batch.scores.shape[1])
        return survivors(batch, self.pop_size, tie_break, is_linear=self.is_linear)

    def survive(self, batch: Batch) -> Batch:
        """The designs of ``batch`` that form the next population."""
        return batch[self.survivors(batch)]

    def _tie_break(self, objectives: int) -> TieBreak:
        if not self.has_niches:
            return least_crowded
        directions = self.directions
        if directions is None:
            directions = reference_directions(objectives, self.pop_size)
        return partial(emptiest_niches, directions=directions)
