"""Our NSGA-II and NSGA-III as pymoo algorithms, which take pymoo's operators.

Such an object can run in two ways. Given to `optimize` without any of pymoo's objects, it only supplies its
settings to the islands, through `ArrayNSGA.generations`. Otherwise it runs in pymoo's loop, which calls the
hooks of `ArrayNSGA`: ``_setup`` once, then ``_infill`` for children and ``_advance`` for survival in each
generation, and ``_finalize`` at the end. Those hooks keep the population twice, as pymoo's individuals for
the user's operators and callback, and as a `Batch` for our breeding and survival.
"""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2 as PymooNSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3 as PymooNSGA3
from pymoo.core.crossover import Crossover
from pymoo.core.duplicate import NoDuplicateElimination
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.repair import Repair
from pymoo.core.sampling import Sampling
from pymoo.core.selection import Selection

from moosearch.arrays import Floats, Genes, Indices
from moosearch.errors import InputError
from moosearch.search.archive import merge
from moosearch.search.batch import Batch
from moosearch.search.evolution.generations import Generations, reference_directions
from moosearch.search.evolution.permutations import variables_under
from moosearch.search.evolution.pymoo_operators import (
    GeneCrossover,
    GeneMutation,
    NeighbourSelection,
    VariedSampling,
)
from moosearch.search.evolution.seeding import all_seeds
from moosearch.search.evolution.survival import crowding_distances, ranks
from moosearch.search.problem import Problem

_OPERATOR_TYPES: dict[str, tuple[type, ...]] = {
    "sampling": (Sampling, Population, np.ndarray),
    "selection": (Selection,),
    "crossover": (Crossover,),
    "mutation": (Mutation,),
    "repair": (Repair,),
}


class ArrayNSGA:
    """What the two algorithms share. It comes before pymoo's class among their bases."""

    # pymoo's base classes set these.
    pop_size: Any
    n_offsprings: Any
    termination: Any
    callback: Any
    problem: Any
    pop: Any
    mating: Any
    initialization: Any
    repair: Any
    random_state: np.random.Generator
    ref_dirs: Floats | None = None

    def _configure(self, *, seeded: bool | None, **pymoo_objects: Any) -> dict[str, Any]:
        """Check and note which of pymoo's objects the user gave, and return the keywords for its constructor.

        Our operators stand in for those that are None.
        """
        given = {name: value for name, value in pymoo_objects.items() if value is not None}
        for name, types in _OPERATOR_TYPES.items():
            if name in given and not isinstance(given[name], types):
                raise InputError(
                    f"{name} must be an instance of pymoo's {types[0].__name__}, not {given[name]!r}.", name
                )
        if seeded is None:
            seeded = "sampling" not in given
        self.seeded = seeded
        #: Whether the algorithm must run in pymoo's loop, with an object for each individual.
        self.needs_pymoos_loop = bool(given)
        self._uses_pymoos_mating = any(name in given for name in ("selection", "crossover", "mutation"))
        defaults = {
            "sampling": VariedSampling(),
            "selection": NeighbourSelection(),
            "crossover": GeneCrossover(),
            "mutation": GeneMutation(),
            "eliminate_duplicates": NoDuplicateElimination(),
        }
        return defaults | given

    def generations(self, problem: Any) -> Generations:
        """The settings of the algorithm on arrays, with default sizes that suit ``problem``."""
        if self.ref_dirs is not None and self.ref_dirs.shape[1] != problem.n_obj:
            raise InputError(
                f"ref_dirs has {self.ref_dirs.shape[1]} columns, and the problem {problem.n_obj} objectives.",
                "algorithm",
            )
        has_niches = isinstance(self, PymooNSGA3)
        return Generations.of(
            problem, self.pop_size, self.n_offsprings, has_niches=has_niches, directions=self.ref_dirs
        )

    def _setup(self, problem: Any, **kwargs: Any) -> None:
        self.variables = variables_under(problem, [self])
        self._generations = self.generations(problem)
        self.pop_size = self._generations.pop_size
        self.n_offsprings = self._generations.n_offsprings
        if self._generations.has_niches and self.ref_dirs is None:
            self.ref_dirs = reference_directions(problem.n_obj, self.pop_size)

    def _initialize_infill(self) -> Any:
        """The first individuals to evaluate: all the seeds, if the algorithm is seeded, and a sample."""
        sampled = self.initialization.do(
            self.problem, self.pop_size, algorithm=self, random_state=self.random_state
        )
        if not self.seeded:
            return sampled
        seeds = all_seeds(self.problem)
        if not len(seeds):
            return sampled
        return Population.merge(self._repaired_individuals(seeds), sampled)

    def _initialize_advance(self, infills: Any = None, **kwargs: Any) -> None:
        """Select the first population, as if the first individuals were the children of an empty one."""
        no_designs = self._to_batch(infills)[:0]
        self._population = no_designs
        self._archive = no_designs
        self.pop = infills[:0]
        self._advance(infills)

    def _infill(self) -> Any:
        """The children of the next generation."""
        if self._uses_pymoos_mating:
            return self.mating.do(
                self.problem, self.pop, self.n_offsprings, algorithm=self, random_state=self.random_state
            )
        genes = self._generations.offspring(
            self._population, self._archive, self.variables.options, self.random_state, self.n_offsprings
        )
        return self._repaired_individuals(genes)

    def _advance(self, infills: Any = None, **kwargs: Any) -> None:
        """Select the next population from the present one and ``infills``, the evaluated children."""
        children = self._to_batch(infills)
        contenders = Batch.concatenate([self._population, children])
        # Copies of one design would crowd out the others, so only the first competes.
        _, first_rows = np.unique(contenders.genes, axis=0, return_index=True)
        distinct_rows = np.sort(first_rows)
        surviving_rows = distinct_rows[self._generations.survivors(contenders[distinct_rows])]
        self._population = contenders[surviving_rows]
        self.pop = Population.merge(self.pop, infills)[surviving_rows]
        # pymoo's tournament selection reads each individual's rank and crowding distance.
        scores = self._population.scores
        self.pop.set(rank=ranks(scores), crowding=crowding_distances(scores))
        self._archive = merge(self._archive, children, self._niches)

    def _set_optimum(self) -> None:
        self.opt = self._to_individuals(self._population.best())

    def _finalize(self) -> None:
        # The result is the archive, and not just the best of the last population.
        self.opt = self._to_individuals(self._archive)

    def _niches(self, genes: Genes) -> Indices:
        """`SearchSpace.niches`, or one niche for all the designs of a plain pymoo problem."""
        if not isinstance(self.problem, Problem):
            return np.zeros(len(genes), dtype=np.intp)
        return self.problem.formulation.space.niches(genes)

    def _repaired_individuals(self, genes: Genes) -> Any:
        """pymoo's unevaluated individuals for ``genes``, after the user's repair."""
        individuals = Population.new(X=self.variables.values(self.variables.valid(genes)))
        return self.repair(self.problem, individuals, random_state=self.random_state)

    def _to_batch(self, individuals: Any) -> Batch:
        """pymoo's evaluated individuals as a batch, whose ``values`` hold their constraints."""
        return Batch(
            genes=self.variables.genes(individuals.get("X")),
            values=np.hstack([individuals.get("G"), individuals.get("H")]),
            scores=individuals.get("F"),
            violation=individuals.get("CV")[:, 0],
        )

    def _to_individuals(self, batch: Batch) -> Any:
        """The inverse of `_to_batch`."""
        inequalities, equalities = np.split(batch.values, [self.problem.n_ieq_constr], axis=1)
        return Population.new(
            X=self.variables.values(batch.genes), F=batch.scores, G=inequalities, H=equalities
        )


class NSGA2(ArrayNSGA, PymooNSGA2):  # type: ignore[misc]
    """NSGA-II, for `optimize`, `compare` and pymoo's ``minimize``.

    By default it runs on islands, in arrays. Given any of pymoo's objects, it runs one population in pymoo's
    loop, which is slower. Our own operators stand in for those that are not given.

    Args:
        pop_size: Default: 300, or 24 for an expensive problem, such as any of pymoo's.
        n_offsprings: Default: twice the population, or for an expensive problem as many.
        seeded: Whether to start from the problem's seeds and baselines. Default: unless given ``sampling``.
        sampling: A pymoo ``Sampling``, a ``Population`` or an array.
        selection: A pymoo ``Selection``.
        crossover: A pymoo ``Crossover``.
        mutation: A pymoo ``Mutation``.
        repair: A pymoo ``Repair``.
        callback: Called with the algorithm after each generation.
        termination: A pymoo ``Termination``, or a pair such as ``("n_gen", 50)``. The budget still holds.

    Example::

        ms.optimize(model="llama-3.2-1b", algorithm=ms.NSGA2(crossover=TwoPointCrossover()), budget="5s")
    """

    def __init__(
        self,
        *,
        pop_size: int | None = None,
        n_offsprings: int | None = None,
        seeded: bool | None = None,
        sampling: Any = None,
        selection: Any = None,
        crossover: Any = None,
        mutation: Any = None,
        repair: Any = None,
        callback: Any = None,
        termination: Any = None,
    ) -> None:
        keywords = self._configure(
            seeded=seeded,
            sampling=sampling,
            selection=selection,
            crossover=crossover,
            mutation=mutation,
            repair=repair,
            callback=callback,
            termination=termination,
        )
        PymooNSGA2.__init__(self, **keywords)
        # pymoo's constructor has put in its defaults for these. Our sizes wait until the problem is known.
        self.pop_size = pop_size
        self.n_offsprings = n_offsprings
        self.termination = termination


class NSGA3(ArrayNSGA, PymooNSGA3):  # type: ignore[misc]
    """NSGA-III. It takes all that `NSGA2` takes, and runs in the same two ways.

    Args:
        ref_dirs: [direction, objective]. With them, the population is as large unless ``pop_size`` is given.
            Default: the finest Das-Dennis lattice that the population can fill.

    Example::

        ms.NSGA3(ref_dirs=get_reference_directions("energy", 7, 200), mutation=ms.GeneMutation(prob=0.5))
    """

    def __init__(
        self,
        ref_dirs: Any = None,
        *,
        pop_size: int | None = None,
        n_offsprings: int | None = None,
        seeded: bool | None = None,
        sampling: Any = None,
        selection: Any = None,
        crossover: Any = None,
        mutation: Any = None,
        repair: Any = None,
        callback: Any = None,
        termination: Any = None,
    ) -> None:
        keywords = self._configure(
            seeded=seeded,
            sampling=sampling,
            selection=selection,
            crossover=crossover,
            mutation=mutation,
            repair=repair,
            callback=callback,
            termination=termination,
        )
        PymooNSGA3.__init__(self, ref_dirs=None, survival=None, **keywords)
        if ref_dirs is not None:
            self.ref_dirs = _checked_directions(ref_dirs)
            pop_size = pop_size or len(self.ref_dirs)
        # pymoo's constructor has put in its defaults for these. Our sizes wait until the problem is known.
        self.pop_size = pop_size
        self.n_offsprings = n_offsprings
        self.termination = termination


def _checked_directions(ref_dirs: Any) -> Floats:
    directions = np.asarray(ref_dirs, dtype=float)
    is_table_of_weights = directions.ndim == 2 and (directions >= 0).all()
    if not is_table_of_weights or not directions.any(axis=1).all():
        raise InputError("ref_dirs must be rows of weights, none negative and not all 0.", "ref_dirs")
    return directions
