"""One generation of NSGA-II or NSGA-III on arrays.

pymoo's object for each individual would take nearly all of the time, and its algorithms take long to import,
so the islands use this. `nsga.py` makes pymoo algorithms of it.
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

#: Past this many objectives nearly every design is non-dominated, and a search is tuned differently.
FEW_OBJECTIVES = 3
_POP_SIZE, _OFFSPRING_PER_MEMBER = 300, 2
_POP_SIZE_IF_EXPENSIVE = 24


@lru_cache(maxsize=64)
def reference_directions(objectives: int, pop_size: int) -> Floats:
    """The finest Das-Dennis lattice that has no more directions than the population has members.

    >>> reference_directions(2, 3).tolist()
    [[0.0, 1.0], [0.5, 0.5], [1.0, 0.0]]
    """
    partitions = 1
    while objectives > 1 and math.comb(partitions + objectives, objectives - 1) <= pop_size:
        partitions += 1
    cuts = itertools.combinations_with_replacement(range(partitions + 1), objectives - 1)
    return np.asarray(np.diff([(0, *cut, partitions) for cut in cuts]) / partitions)


@dataclass(frozen=True)
class Generations:
    """The two algorithms differ only in how they cut the last front."""

    pop_size: int
    n_offsprings: int
    #: NSGA-III's niches, or else NSGA-II's crowding.
    has_niches: bool = False
    #: The niches' directions. Default: to suit the objectives and the population.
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
        """The algorithm to suit ``problem``, which is ours or any of pymoo's."""
        # Sizes that are not given are small where evaluations are dear.
        is_expensive = getattr(problem, "expensive", True)
        pop_size = pop_size or (_POP_SIZE_IF_EXPENSIVE if is_expensive else _POP_SIZE)
        n_offsprings = n_offsprings or pop_size * (1 if is_expensive else _OFFSPRING_PER_MEMBER)
        is_linear = not getattr(problem, "spans_decades", False)
        return Generations(pop_size, n_offsprings, has_niches, directions, is_linear)

    def survivors(self, batch: Batch) -> Indices:
        tie_break = self._tie_break(batch.scores.shape[1])
        return survivors(batch, self.pop_size, tie_break, is_linear=self.is_linear)

    def survive(self, batch: Batch) -> Batch:
        return batch[self.survivors(batch)]

    def offspring(
        self, population: Batch, archive: Batch, options: Indices, random: np.random.Generator, count: int
    ) -> Genes:
        """``count`` children; or, where there is no population yet, a random one."""
        if not len(population):
            return varied_genes(options, self.pop_size, random)
        return breed(population, archive, options, count, random)

    def _tie_break(self, objectives: int) -> TieBreak:
        if not self.has_niches:
            return least_crowded
        own = self.directions
        directions = reference_directions(objectives, self.pop_size) if own is None else own
        return partial(emptiest_niches, directions=directions)
