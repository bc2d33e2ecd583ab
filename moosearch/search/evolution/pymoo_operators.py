"""Our operators and our seeding as pymoo objects, for any pymoo algorithm and any kind of variable."""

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
        seeds = random_state.permutation(np.unique(all_seeds(problem), axis=0))[:n_samples]
        return topped_up(Variables.of(problem).values(seeds), self.rest, problem, n_samples, random_state)


def topped_up(values: Any, sampling: Any, problem: Any, count: int, random: np.random.Generator) -> Any:
    """``values``, followed by as many from ``sampling`` as make ``count``."""
    if len(values) >= count:
        return values
    return np.concatenate([values, sampling(problem, count - len(values), random_state=random).get("X")])


class NeighbourSelection(Selection):  # type: ignore[misc]
    """Parents at random, each with mates that are near it in the first objective.

    Example::

        SPEA2(selection=ms.NeighbourSelection())
    """

    def _do(
        self, problem: Any, pop: Any, n_select: int, n_parents: int, *args: Any, random_state: Any, **_: Any
    ) -> Any:
        first, scores = random_state.integers(len(pop), size=n_select), pop.get("F")[:, 0]
        mates = [operators.neighbours(scores, random_state)[first] for _ in range(n_parents - 1)]
        return np.column_stack([first, *mates])


class GeneCrossover(Crossover):  # type: ignore[misc]
    """One child of two parents: each choice from either of them, and each real number a blend.

    Args:
        prob: The share of pairs that are crossed. The others give a copy of the first parent.

    Example::

        SPEA2(crossover=ms.GeneCrossover())
    """

    follows_variables = True

    def __init__(self, prob: float = 0.85) -> None:
        super().__init__(n_parents=2, n_offsprings=1, prob=prob)

    # pymoo's own ``do`` cannot hold the dicts of a mixed problem.
    def do(
        self, problem: Any, pop: Any, parents: Any = None, *args: Any, random_state: Any = None, **kwargs: Any
    ) -> Any:
        random, variables = np.random.default_rng(random_state), _variables(problem, kwargs.get("algorithm"))
        pairs = pop if parents is None else [pop[pair] for pair in parents]
        first, second = (variables.genes([pair[side].X for pair in pairs]) for side in (0, 1))
        is_crossed = random.random((len(first), 1)) < get(self.prob, size=(len(first), 1))
        children = np.where(is_crossed, operators.cross(first, second, variables.options, random), first)
        return Population.new(X=variables.values(variables.valid(children)))


class GeneMutation(Mutation):  # type: ignore[misc]
    """Steps a gene, copies or swaps like genes' options, or spreads one option over many.

    Args:
        prob: The share of children that are mutated.

    Example::

        SPEA2(mutation=ms.GeneMutation())
    """

    follows_variables = True

    def __init__(self, prob: float = 1.0) -> None:
        super().__init__(prob=prob)

    def _do(self, problem: Any, x: Any, *args: Any, random_state: Any, **kwargs: Any) -> Any:
        variables = _variables(problem, kwargs.get("algorithm"))
        genes, options = variables.genes(x), variables.options
        operators.vary(genes, np.arange(len(genes)), options, random_state)
        spreading = np.flatnonzero(random_state.random(len(genes)) < _SPREAD_SHARE)
        operators.spread(genes, spreading, options, random_state)
        return variables.values(variables.valid(genes))


def _variables(problem: Any, algorithm: Any) -> Variables:
    """In pymoo's ``minimize``, only our algorithm knows whether the problem takes permutations."""
    known = getattr(algorithm, "variables", None)
    return known if isinstance(known, Variables) else Variables.of(problem)
