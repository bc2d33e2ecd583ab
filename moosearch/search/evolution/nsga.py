"""NSGA-II and NSGA-III with their state in arrays and operators that suit choices among options.

Both are pymoo algorithms, so `pymoo.optimize.minimize` runs them. The islands call `offspring` and `survive`
directly, without pymoo's object for each individual, which otherwise takes nearly all of the time.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2 as PymooNSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3 as PymooNSGA3
from pymoo.core.population import Population
from pymoo.util.ref_dirs import get_reference_directions

from moosearch.arrays import Floats, Genes, Indices
from moosearch.search import archive as archives
from moosearch.search.batch import Batch
from moosearch.search.evolution.operators import breed, random_genes
from moosearch.search.evolution.survival import TieBreak, emptiest_niches, least_crowded, survivors

POP_SIZE = 300
OFFSPRING_PER_MEMBER = 2
#: Past this many objectives nearly every design is non-dominated, and a search is tuned differently.
FEW_OBJECTIVES = 3


def reference_directions(objectives: int, pop_size: int) -> Floats:
    """The finest Das-Dennis lattice that has no more directions than the population has members."""
    partitions = 1
    while objectives > 1 and math.comb(partitions + objectives, objectives - 1) <= pop_size:
        partitions += 1
    return np.asarray(get_reference_directions("das-dennis", objectives, n_partitions=partitions))


class ArrayNSGA:
    """What the two algorithms share. They differ only in how they cut the last front."""

    pop_size: int
    n_offsprings: int
    seeded: bool
    problem: Any
    random_state: np.random.Generator

    def tie_break(self, objectives: int) -> TieBreak:
        raise NotImplementedError

    def survive(self, batch: Batch) -> Batch:
        rows = survivors(batch, self.pop_size, self.tie_break(batch.scores.shape[1]))
        return batch[rows]

    def offspring(
        self, population: Batch, archive: Batch, options: Indices, random: np.random.Generator, count: int
    ) -> Genes:
        """``count`` children; or, where there is no population yet, a random one."""
        if not len(population):
            return random_genes(options, self.pop_size, random)
        return breed(population, archive, options, count, random)

    # From here on: pymoo's own loop.

    def _options(self) -> Indices:
        return np.asarray(self.problem.xu - self.problem.xl + 1, dtype=np.intp)

    def _individuals(self, genes: Genes) -> Any:
        return Population.new(X=genes + self.problem.xl.astype(int))

    def _initialize_infill(self) -> Any:
        seeds = list(self.problem.seeds()) if self.seeded and hasattr(self.problem, "seeds") else []
        return self._individuals(
            np.vstack([*seeds, random_genes(self._options(), self.pop_size, self.random_state)])
        )

    def _initialize_advance(self, infills: Any = None, **kwargs: Any) -> None:
        self._population = self._archive = self._batch(infills)[:0]
        self._advance(infills)

    def _infill(self) -> Any:
        return self._individuals(
            self.offspring(
                self._population, self._archive, self._options(), self.random_state, self.n_offsprings
            )
        )

    def _advance(self, infills: Any = None, **kwargs: Any) -> None:
        children = self._batch(infills)
        self._population = self.survive(Batch.concatenate([self._population, children]))
        niches = getattr(self.problem, "niches", lambda genes: np.zeros(len(genes), dtype=np.intp))
        self._archive = archives.merge(self._archive, children, niches)
        self.pop = self._evaluated(self._population)

    def _set_optimum(self) -> None:
        self.opt = self._evaluated(self._population.best())

    def _finalize(self) -> None:
        self.opt = self._evaluated(self._archive)

    def _batch(self, individuals: Any) -> Batch:
        x, scores, constraints, violation = individuals.get("X", "F", "G", "CV")
        return Batch((x - self.problem.xl).astype(np.int64), constraints, scores, violation[:, 0])

    def _evaluated(self, batch: Batch) -> Any:
        individuals = self._individuals(batch.genes)
        individuals.set(F=batch.scores, G=batch.values)
        return individuals


class NSGA2(ArrayNSGA, PymooNSGA2):  # type: ignore[misc]
    """NSGA-II. ``seeded`` starts it from the problem's seeds and baselines."""

    def __init__(
        self, *, pop_size: int = POP_SIZE, n_offsprings: int | None = None, seeded: bool = True
    ) -> None:
        PymooNSGA2.__init__(
            self, pop_size=pop_size, n_offsprings=n_offsprings or OFFSPRING_PER_MEMBER * pop_size
        )
        self.seeded = seeded

    def tie_break(self, objectives: int) -> TieBreak:
        return least_crowded


class NSGA3(ArrayNSGA, PymooNSGA3):  # type: ignore[misc]
    """NSGA-III, with reference directions to suit the objectives and the population."""

    def __init__(
        self, *, pop_size: int = POP_SIZE, n_offsprings: int | None = None, seeded: bool = True
    ) -> None:
        PymooNSGA3.__init__(
            self,
            ref_dirs=np.eye(2),  # pymoo wants some now; the real ones follow from the problem
            survival=None,
            pop_size=pop_size,
            n_offsprings=n_offsprings or OFFSPRING_PER_MEMBER * pop_size,
        )
        self.seeded = seeded
        self.ref_dirs: Floats | None = None

    def _setup(self, problem: Any, **kwargs: Any) -> None:
        self.tie_break(problem.n_obj)

    def tie_break(self, objectives: int) -> TieBreak:
        if self.ref_dirs is None or self.ref_dirs.shape[1] != objectives:
            self.ref_dirs = reference_directions(objectives, self.pop_size)
        return partial(emptiest_niches, directions=self.ref_dirs)
