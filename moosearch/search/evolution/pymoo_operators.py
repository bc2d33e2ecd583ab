"""Our operators and our seeding as pymoo objects, for any pymoo algorithm and any kind of variable.

Each one translates pymoo's values into genes, calls the functions of `operators.py`, and translates back.
"""

from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.sampling import Sampling
from pymoo.core.selection import Selection
from pymoo.core.variable import get

from moosearch.search.evolution import operators
from moosearch.search.evolution.seeding import all_seeds
from moosearch.search.evolution.variables import Variables

# The share of mutated children in which an option is also spread. It is a choice that lies between the shares
# that `operators.breed` uses early and late in a search.
_SPREAD_SHARE = 0.2


class VariedSampling(Sampling):  # type: ignore[misc]
    """Random designs in which anything from none to all of the like genes agree.

    Example::

        SPEA2(sampling=ms.VariedSampling())
    """

    def _do(self, problem: Any, n_samples: int, *args: Any, random_state: Any, **kwargs: Any) -> Any:
        variables = Variables.of(problem)
        genes = operators.varied_genes(variables.options, n_samples, random_state)
        return variables.values(variables.valid(genes))


class SeededSampling(Sampling):  # type: ignore[misc]
    """The problem's seeds and baselines.

    Under `optimize` and `compare` all are evaluated and paid for, and the best start the population. pymoo's
    ``minimize`` asks for just a population, and gets a random choice of them.

    Args:
        rest: The sampling that fills the population where seeds are too few. Default: `VariedSampling`.

    Example::

        SPEA2(sampling=ms.SeededSampling())
    """

    def __init__(self, rest: Any = None) -> None:
        super().__init__()
        self.rest = rest or VariedSampling()

    def _do(self, problem: Any, n_samples: int, *args: Any, random_state: Any, **kwargs: Any) -> Any:
        distinct_seeds = np.unique(all_seeds(problem), axis=0)
        chosen_seeds = random_state.permutation(distinct_seeds)[:n_samples]
        values = Variables.of(problem).values(chosen_seeds)
        return topped_up(values, self.rest, problem, n_samples, random_state)


def topped_up(values: Any, sampling: Any, problem: Any, count: int, random: np.random.Generator) -> Any:
    """The designs in ``values``, followed by as many from the pymoo ``sampling`` as make ``count`` in all."""
    if len(values) >= count:
        return values
    sampled = sampling(problem, count - len(values), random_state=random)
    return np.concatenate([values, sampled.get("X")])


class NeighbourSelection(Selection):  # type: ignore[misc]
    """Parents at random, each with mates that are near it in the first objective.

    Example::

        SPEA2(selection=ms.NeighbourSelection())
    """

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *args: Any, random_state: Any, **_: Any
    ) -> Any:
        parents = random_state.integers(len(pop), size=n_select)
        first_objective = pop.get("F")[:, 0]
        mates = [operators.neighbours(first_objective, random_state)[parents] for _ in range(n_parents - 1)]
        return np.column_stack([parents, *mates])


class GeneCrossover(Crossover):  # type: ignore[misc]
    """One child of two parents: each choice from either of them, and each real number a blend.

    Args:
        prob: The share of pairs that are crossed. The others give a copy of the first parent.

    Example::

        SPEA2(crossover=ms.GeneCrossover())
    """

    #: This tells `permutations.py` that the operator keeps whatever form the variables have.
    follows_variables = True

    def __init__(self, prob: float = 0.85) -> None:
        super().__init__(n_parents=2, n_offsprings=1, prob=prob)

    # This replaces ``do`` rather than ``_do``, because pymoo's ``do`` cannot hold a mixed problem's dicts.
    def do(
        self, problem: Any, pop: Any, parents: Any = None, *args: Any, random_state: Any = None, **kwargs: Any
    ) -> Any:
        random = np.random.default_rng(random_state)
        variables = _variables(problem, kwargs.get("algorithm"))
        # pymoo passes either the pairs themselves, or a population and the rows of each pair.
        pairs = pop if parents is None else [pop[rows] for rows in parents]
        first = variables.genes([pair[0].X for pair in pairs])
        second = variables.genes([pair[1].X for pair in pairs])
        is_crossed = random.random((len(first), 1)) < get(self.prob, size=(len(first), 1))
        crossed = operators.cross(first, second, variables.options, random)
        children = np.where(is_crossed, crossed, first)
        return Population.new(X=variables.values(variables.valid(children)))


class GeneMutation(Mutation):  # type: ignore[misc]
    """Steps a gene, copies or swaps like genes' options, or spreads one option over many.

    Args:
        prob: The share of children that are mutated.

    Example::

        SPEA2(mutation=ms.GeneMutation())
    """

    #: This tells `permutations.py` that the operator keeps whatever form the variables have.
    follows_variables = True

    def __init__(self, prob: float = 1.0) -> None:
        super().__init__(prob=prob)

    def _do(self, problem: Any, x: Any, *args: Any, random_state: Any, **kwargs: Any) -> Any:
        variables = _variables(problem, kwargs.get("algorithm"))
        genes = variables.genes(x)
        operators.vary(genes, np.arange(len(genes)), variables.options, random_state)
        is_spread = random_state.random(len(genes)) < _SPREAD_SHARE
        operators.spread(genes, np.flatnonzero(is_spread), variables.options, random_state)
        return variables.values(variables.valid(genes))


def _variables(problem: Any, algorithm: Any) -> Variables:
    """The problem's variables. In pymoo's ``minimize``, only our algorithm knows of a permutation."""
    known = getattr(algorithm, "variables", None)
    return known if isinstance(known, Variables) else Variables.of(problem)
