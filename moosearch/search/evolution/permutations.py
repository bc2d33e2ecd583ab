"""Finding out whether a pymoo problem's variables are a permutation.

pymoo has no type for permutations. They are made by the algorithm's sampling and kept by its operators, which
never read the problem's ``vtype`` or bounds, so problems often leave those out or state them wrongly. We
therefore let a copy of the algorithm draw and breed a few individuals, and look at them. None is evaluated.
"""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from moosearch.errors import InputError
from moosearch.search.evolution.variables import Variables

_TRIAL_INDIVIDUALS = 32


def variables_under(problem: Any, algorithms: Iterable[Any]) -> Variables:
    """The variables of a pymoo problem: a permutation if one of these pymoo algorithms searches it as one."""
    if isinstance(getattr(problem, "variables", None), Variables) or getattr(problem, "vars", None):
        return Variables.of(problem)
    for algorithm in algorithms:
        items = permuted_items(problem, algorithm)
        if items is not None:
            return Variables.permuting(items, problem.xl)
    return Variables.of(problem)


def permuted_items(problem: Any, algorithm: Any) -> Any:
    """The whole numbers that ``algorithm`` rearranges, in rising order. None if it does anything else."""
    random = np.random.default_rng(0)
    # Users' operators may need what only a running algorithm has. A real fault shows again in the search.
    try:
        trial = copy.deepcopy(algorithm, {id(algorithm.callback): None})
        parents = trial.initialization.do(problem, _TRIAL_INDIVIDUALS, algorithm=trial, random_state=random)
        rows = np.asarray(parents.get("X"))
    except Exception:
        return None
    if rows.dtype.kind not in "iuf" or rows.shape[1:] != (problem.n_var,) or (rows == rows[:1]).all():
        return None
    items = np.sort(rows[0])
    if not (items % 1 == 0).all() or not _are_rearrangements(rows, items).all():
        return None
    try:
        children = _children(problem, trial, parents, random)
    except Exception:
        return items
    return items if _are_rearrangements(children, items).all() else None


def require_permutations(rows: Any, items: Any) -> None:
    """Refuse what is no permutation, since the problem would be evaluated on something else in its place."""
    is_permutation = _are_rearrangements(rows, items)
    if not is_permutation.all():
        faulty = np.array2string(np.asarray(rows)[~is_permutation][0], threshold=20, separator=", ")
        raise InputError(
            f"algorithm: it samples permutations, but its operators gave {faulty}, which is none. Give it a "
            "crossover and a mutation that keep permutations, or a repair.",
            "algorithm",
        )


def _are_rearrangements(rows: Any, items: Any) -> Any:
    return (np.sort(rows, axis=1) == items).all(axis=1)


def _children(problem: Any, algorithm: Any, parents: Any, random: np.random.Generator) -> Any:
    """Rows of values from the algorithm's crossover, mutation and repair."""
    mating, options = algorithm.mating, {"algorithm": algorithm, "random_state": random}
    children = parents
    # Our own operators keep permutations once they know of them.
    if not getattr(mating.crossover, "follows_variables", False):
        mates = random.integers(len(parents), size=(_TRIAL_INDIVIDUALS, mating.crossover.n_parents))
        children = mating.crossover(problem, parents, mates, **options)
    if not getattr(mating.mutation, "follows_variables", False):
        children = mating.mutation(problem, children, **options)
    return mating.repair(problem, children, **options).get("X")
