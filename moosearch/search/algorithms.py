"""The algorithms that a config can name, and the `Strategy` that runs each of them.

A user gives an algorithm in one of three forms, and every function here takes all three:

- a name, such as ``"nsga3"``;
- a pymoo algorithm object, such as ``SPEA2(pop_size=20)``;
- keys with either of those as the ``name``, such as ``{"name": "nsga3", "pop_size": 200}``.

pymoo's algorithms take long to import, so the modules that need them are imported only when one is asked for.
"""

import copy
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from moosearch.errors import InputError, blame
from moosearch.inputs.names import match
from moosearch.inputs.schema import Schema, Text, validate
from moosearch.search.baselines import OptunaTPE, RandomSearch
from moosearch.search.evolution.generations import Generations
from moosearch.search.evolution.islands import Islands
from moosearch.search.evolution.seeding import Seeded, Seeding
from moosearch.search.evolution.strategy import Strategy
from moosearch.search.problem import Problem

#: A short description of each algorithm, by its name.
ALGORITHMS = {
    "nsga3": "NSGA-III on islands, with seeds and tailored operators",
    "nsga2": "NSGA-II on islands, with seeds and tailored operators",
    "nsga3-unseeded": "nsga3 from a random start",
    "nsga2-unseeded": "nsga2 from a random start",
    "nsga3-stock": "NSGA-III as pymoo ships it, with integer SBX and polynomial mutation",
    "nsga2-stock": "NSGA-II as pymoo ships it, with integer SBX and polynomial mutation",
    "sms-emoa": "pymoo's SMS-EMOA; past three objectives, with sampled hypervolume contributions",
    "moead": "pymoo's MOEA/D, with Tchebycheff decomposition",
    "rvea": "pymoo's RVEA, whose horizon is the budget",
    "agemoea": "pymoo's AGE-MOEA (the agemoea extra)",
    "ctaea": "pymoo's C-TAEA",
    "random": "uniform random designs",
    "weighted-sum": "the seeds and baselines alone",
    "tpe": "Optuna's tree-structured Parzen estimator (the optuna extra)",
}
_ON_ISLANDS = ("nsga3", "nsga2", "nsga3-unseeded", "nsga2-unseeded")
_WITHOUT_POPULATION = ("random", "weighted-sum", "tpe")
_SEEDED_BY_DEFAULT = ("nsga3", "nsga2", "weighted-sum")


class _AlgorithmKeys(Schema):
    name: Text
    pop_size: Annotated[int, Field(ge=4, le=5000)] | None = None
    n_offsprings: Annotated[int, Field(ge=1, le=10_000)] | None = None
    seeded: bool | None = None
    label: Text | None = None


def pymoo_object(algorithm: Any) -> Any:
    """The pymoo algorithm object that the user gave, or None if they gave a name."""
    candidate = algorithm.get("name") if isinstance(algorithm, Mapping) else algorithm
    if isinstance(candidate, type):
        raise InputError(
            f"algorithm: give an object, such as {candidate.__name__}(), not its class.", "algorithm"
        )
    is_pymoo_algorithm = hasattr(candidate, "setup") and hasattr(candidate, "next")
    return candidate if is_pymoo_algorithm else None


def algorithm_keys(algorithm: Any) -> dict[str, Any]:
    """The algorithm as checked keys that JSON can hold, with a properly spelled ``name``.

    An object gets the name of its class, and the key ``object``.

    >>> algorithm_keys({"name": "NSGA-II", "pop_size": 50})
    {'name': 'nsga2', 'pop_size': 50}
    """
    instance = pymoo_object(algorithm)
    given = dict(algorithm) if isinstance(algorithm, Mapping) else {"name": algorithm}
    if instance is not None:
        given["name"] = type(instance).__name__
    with blame("algorithm"):
        try:
            checked = validate(_AlgorithmKeys, given)
        except InputError as error:
            raise InputError(f"algorithm: {error}") from None
        keys = checked.model_dump(exclude_none=True)
        has_sizes = checked.pop_size is not None or checked.n_offsprings is not None
        if instance is not None:
            if has_sizes:
                raise InputError(f"give the sizes to {checked.name} itself, as it is an object.")
            return keys | {"object": True}

        name = match(_with_digits(checked.name), ALGORITHMS, "algorithm")
        if name in _WITHOUT_POPULATION and has_sizes:
            raise InputError(f"the algorithm {name} has no population to set.")
        if name.endswith("-unseeded") and checked.seeded:
            raise InputError(f"{name} cannot be seeded. Name {name.removesuffix('-unseeded')}.")
        if name == "weighted-sum" and checked.seeded is False:
            raise InputError("weighted-sum is the seeds alone, so it cannot be unseeded.")
    return keys | {"name": name}


def _with_digits(name: str) -> str:
    """``name`` with the Roman numeral of NSGA-II or NSGA-III as a digit.

    >>> _with_digits("NSGA-III-stock")
    'nsga3-stock'
    """
    name = re.sub(r"^nsga\W?iii\b", "nsga3", name, flags=re.IGNORECASE)
    return re.sub(r"^nsga\W?ii\b", "nsga2", name, flags=re.IGNORECASE)


def is_seeded(algorithm: Any) -> bool:
    """Whether the algorithm starts from the problem's seeds and baselines."""
    keys = algorithm_keys(algorithm)
    if "seeded" in keys:
        return bool(keys["seeded"])
    instance = pymoo_object(algorithm)
    if instance is None:
        return keys["name"] in _SEEDED_BY_DEFAULT

    from moosearch.search.evolution.pymoo_loop import samples_seeds

    return bool(getattr(instance, "seeded", False)) or samples_seeds(instance)


def with_default_sizes(algorithm: Any, pop_size: int, n_offsprings: int) -> Any:
    """The algorithm with these sizes, unless it has no population, or the user has set it up themselves.

    >>> with_default_sizes("nsga2", 24, 100)
    {'name': 'nsga2', 'pop_size': 24, 'n_offsprings': 100}
    """
    keys = algorithm_keys(algorithm)
    if keys.get("object") or keys["name"] in _WITHOUT_POPULATION or {"pop_size", "n_offsprings"} & set(keys):
        return algorithm
    return keys | {"pop_size": pop_size, "n_offsprings": n_offsprings}


def strategy_for(algorithm: Any, problem: Problem) -> Strategy:
    """A new strategy that runs ``algorithm`` on ``problem``."""
    keys = algorithm_keys(algorithm)
    name = keys["name"]
    pop_size = keys.get("pop_size")
    n_offsprings = keys.get("n_offsprings")
    instance = pymoo_object(algorithm)
    seeded = is_seeded(algorithm)

    # These evaluate the seeds by themselves.
    if name == "weighted-sum":
        return Seeding()
    if name in _ON_ISLANDS:
        generations = Generations.of(problem, pop_size, n_offsprings, has_niches=name.startswith("nsga3"))
        return Islands(generations, seeded=seeded)
    if instance is not None and not getattr(instance, "needs_pymoos_loop", True):
        # It is our NSGA2 or NSGA3, without any of pymoo's operators.
        return Islands(copy.deepcopy(instance.generations(problem)), seeded=seeded)

    strategy: Strategy
    if name == "random":
        strategy = RandomSearch()
    elif name == "tpe":
        strategy = OptunaTPE()
    else:
        from moosearch.search.evolution.pymoo_loop import PymooLoop
        from moosearch.search.evolution.stock import stock_algorithm

        if instance is None:
            instance = stock_algorithm(name, problem, pop_size, n_offsprings)
        strategy = PymooLoop(instance, problem)
    return Seeded(strategy) if seeded else strategy
