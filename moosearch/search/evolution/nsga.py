"""Our NSGA-II and NSGA-III as pymoo algorithms, which take pymoo's operators."""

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
from moosearch.search import archive as archives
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

_OPERATOR_TYPES: dict[str, tuple[type, ...]] = {
    "sampling": (Sampling, Population, np.ndarray),
    "selection": (Selection,),
    "crossover": (Crossover,),
    "mutation": (Mutation,),
    "repair": (Repair,),
}


class ArrayNSGA:
    """What the two algorithms share."""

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

    def _configure(self, given: dict[str, Any], *, seeded: bool | None) -> dict[str, Any]:
        """Note what was ``given``, and return the keywords of pymoo's constructor."""
        given = {name: value for name, value in given.items() if value is not None}
        for name, types in _OPERATOR_TYPES.items():
            if name in given and not isinstance(given[name], types):
                raise InputError(
                    f"{name} must be an instance of pymoo's {types[0].__name__}, not {given[name]!r}.", name
                )
        self.seeded = "sampling" not in given if seeded is None else seeded
        #: Whether it must run in pymoo's loop, with an object for each individual.
        self.needs_pymoos_loop = bool(given)
        self._has_own_mating = bool({"selection", "crossover", "mutation"} & set(given))
        return {
            "sampling": VariedSampling(),
            "selection": NeighbourSelection(),
            "crossover": GeneCrossover(),
            "mutation": GeneMutation(),
            "eliminate_duplicates": NoDuplicateElimination(),
        } | given

    def generations(self, problem: Any) -> Generations:
        """The algorithm on arrays, sized for ``problem``."""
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
        self.variables, self._generations = variables_under(problem, [self]), self.generations(problem)
        self.pop_size, self.n_offsprings = self._generations.pop_size, self._generations.n_offsprings
        if self._generations.has_niches and self.ref_dirs is None:
            self.ref_dirs = reference_directions(problem.n_obj, self.pop_size)

    def _initialize_infill(self) -> Any:
        options = {"algorithm": self, "random_state": self.random_state}
        sampled = self.initialization.do(self.problem, self.pop_size, **options)
        if not self.seeded or not len(seeds := all_seeds(self.problem)):
            return sampled
        return Population.merge(self._repaired(seeds), sampled)

    def _initialize_advance(self, infills: Any = None, **kwargs: Any) -> None:
        self._population = self._archive = self._batch(infills)[:0]
        self.pop = infills[:0]
        self._advance(infills)

    def _infill(self) -> Any:
        if self._has_own_mating:
            return self.mating.do(
                self.problem, self.pop, self.n_offsprings, algorithm=self, random_state=self.random_state
            )
        return self._repaired(
            self._generations.offspring(
                self._population, self._archive, self.variables.options, self.random_state, self.n_offsprings
            )
        )

    def _advance(self, infills: Any = None, **kwargs: Any) -> None:
        children = self._batch(infills)
        contenders = Batch.concatenate([self._population, children])
        # Equal designs would crowd out the others.
        distinct = np.sort(np.unique(contenders.genes, axis=0, return_index=True)[1])
        rows = distinct[self._generations.survivors(contenders[distinct])]
        self._population, self.pop = contenders[rows], Population.merge(self.pop, infills)[rows]
        # pymoo's tournaments read these.
        scores = self._population.scores
        self.pop.set(rank=ranks(scores), crowding=crowding_distances(scores))
        self._archive = archives.merge(self._archive, children, self._niches)

    def _set_optimum(self) -> None:
        self.opt = self._evaluated(self._population.best())

    def _finalize(self) -> None:
        self.opt = self._evaluated(self._archive)

    def _niches(self, genes: Genes) -> Indices:
        niches = getattr(self.problem, "niches", None)
        return np.asarray(niches(genes)) if niches else np.zeros(len(genes), dtype=np.intp)

    def _repaired(self, genes: Genes) -> Any:
        individuals = Population.new(X=self.variables.values(self.variables.valid(genes)))
        return self.repair(self.problem, individuals, random_state=self.random_state)

    def _batch(self, individuals: Any) -> Batch:
        x, scores, inequalities, equalities, violation = individuals.get("X", "F", "G", "H", "CV")
        constraints = np.hstack([inequalities, equalities])
        return Batch(self.variables.genes(x), constraints, scores, violation[:, 0])

    def _evaluated(self, batch: Batch) -> Any:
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
        operators = (sampling, selection, crossover, mutation, repair)
        given = dict(zip(_OPERATOR_TYPES, operators, strict=True), callback=callback, termination=termination)
        PymooNSGA2.__init__(self, **self._configure(given, seeded=seeded))
        self.pop_size, self.n_offsprings, self.termination = pop_size, n_offsprings, termination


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
        operators = (sampling, selection, crossover, mutation, repair)
        given = dict(zip(_OPERATOR_TYPES, operators, strict=True), callback=callback, termination=termination)
        PymooNSGA3.__init__(self, ref_dirs=None, survival=None, **self._configure(given, seeded=seeded))
        if ref_dirs is not None:
            self.ref_dirs = directions = np.asarray(ref_dirs, dtype=float)
            if directions.ndim != 2 or not (directions >= 0).all() or not directions.any(axis=1).all():
                raise InputError("ref_dirs must be rows of weights, none negative and not all 0.", "ref_dirs")
            pop_size = pop_size or len(directions)
        self.pop_size, self.n_offsprings, self.termination = pop_size, n_offsprings, termination
