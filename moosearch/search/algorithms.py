"""The algorithms that a config can name."""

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

# pymoo's algorithms take long to import, so the functions below do that only when one is asked for.

#: Each name, with what it is.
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
_SEEDED_UNASKED = ("nsga3", "nsga2", "weighted-sum")
_SIZES = ("pop_size", "n_offsprings")


class _AlgorithmKeys(Schema):
    name: Text
    pop_size: Annotated[int, Field(ge=4, le=5000)] | None = None
    n_offsprings: Annotated[int, Field(ge=1, le=10_000)] | None = None
    seeded: bool | None = None
    label: Text | None = None


def own_object(algorithm: Any) -> Any:
    """The pymoo algorithm that was given, alone or as the ``name`` among keys. None for a name."""
    named = algorithm.get("name") if isinstance(algorithm, Mapping) else algorithm
    if isinstance(named, type):
        raise InputError(
            f"algorithm: give an object, such as {named.__name__}(), not its class.", "algorithm"
        )
    return named if hasattr(named, "setup") and hasattr(named, "next") else None


def algorithm_keys(algorithm: Any) -> dict[str, Any]:
    """An algorithm as plain keys with a properly spelled ``name``. An object is known by its class's name."""
    own = own_object(algorithm)
    given = dict(algorithm) if isinstance(algorithm, Mapping) else {"name": algorithm}
    with blame("algorithm"):
        try:
            checked = validate(_AlgorithmKeys, given | ({} if own is None else {"name": type(own).__name__}))
        except InputError as error:
            raise InputError(f"algorithm: {error}") from None
        keys = checked.model_dump(exclude_none=True)
        if own is not None:
            if keys.keys() & _SIZES:
                raise InputError(f"give the sizes to {checked.name} itself, as it is an object.")
            return keys | {"object": True}
        name = match(_with_digits(checked.name), ALGORITHMS, "algorithm")
        if name in _WITHOUT_POPULATION and keys.keys() & _SIZES:
            raise InputError(f"the algorithm {name} has no population to set.")
        if name.endswith("-unseeded") and checked.seeded:
            raise InputError(f"{name} cannot be seeded. Name {name.removesuffix('-unseeded')}.")
        if name == "weighted-sum" and checked.seeded is False:
            raise InputError("weighted-sum is the seeds alone, so it cannot be unseeded.")
    return keys | {"name": name}


def is_seeded(algorithm: Any) -> bool:
    """Whether it starts from the problem's seeds and baselines."""
    keys, own = algorithm_keys(algorithm), own_object(algorithm)
    if "seeded" in keys or own is None:
        return bool(keys.get("seeded", keys["name"] in _SEEDED_UNASKED))
    from moosearch.search.evolution.pymoo_loop import samples_seeds

    return bool(getattr(own, "seeded", False)) or samples_seeds(own)


def _with_digits(name: str) -> str:
    """
    >>> _with_digits("NSGA-III-stock")
    'nsga3-stock'
    """
    return re.sub(r"^nsga\W?(iii?)\b", lambda found: f"nsga{len(found[1])}", name, flags=re.IGNORECASE)


def strategy_for(algorithm: Any, problem: Problem) -> Strategy:
    """A fresh strategy from a name, keys such as ``{name: nsga3, pop_size: 200}``, or an algorithm."""
    keys, own, seeded = algorithm_keys(algorithm), own_object(algorithm), is_seeded(algorithm)
    name, sizes = keys["name"], [keys.get(size) for size in _SIZES]
    if name == "weighted-sum":
        return Seeding()
    if name in _ON_ISLANDS:
        return Islands(Generations.of(problem, *sizes, has_niches=name.startswith("nsga3")), seeded=seeded)
    if own is not None and not getattr(own, "needs_pymoos_loop", True):
        return Islands(copy.deepcopy(own.generations(problem)), seeded=seeded)
    strategy: Strategy
    if name in _WITHOUT_POPULATION:
        strategy = RandomSearch() if name == "random" else OptunaTPE()
    else:
        from moosearch.search.evolution.pymoo_loop import PymooLoop
        from moosearch.search.evolution.stock import stock_algorithm

        strategy = PymooLoop(stock_algorithm(name, problem, *sizes) if own is None else own, problem)
    return Seeded(strategy) if seeded else strategy
