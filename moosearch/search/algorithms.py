"""The algorithms that a config can name."""

import copy
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import Field
from pymoo.algorithms.moo.nsga2 import NSGA2 as PymooNSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3 as PymooNSGA3
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.algorithm import Algorithm
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import IntegerRandomSampling

from moosearch.errors import InputError, blame
from moosearch.inputs.names import match
from moosearch.inputs.schema import Schema, Text, validate
from moosearch.search.baselines import OptunaTPE, PymooLoop, RandomSearch, SampledContributionSurvival
from moosearch.search.evolution.islands import Islands
from moosearch.search.evolution.nsga import (
    FEW_OBJECTIVES,
    NSGA2,
    NSGA3,
    OFFSPRING_PER_MEMBER,
    POP_SIZE,
    ArrayNSGA,
    reference_directions,
)
from moosearch.search.evolution.seeding import Seeding
from moosearch.search.evolution.strategy import Strategy
from moosearch.search.problem import Problem

#: Each name, with what it is.
ALGORITHMS = {
    "nsga3": "NSGA-III on islands, with seeds and tailored operators",
    "nsga2": "NSGA-II on islands, with seeds and tailored operators",
    "nsga3-unseeded": "nsga3 from a random start",
    "nsga2-unseeded": "nsga2 from a random start",
    "nsga3-stock": "NSGA-III as pymoo ships it, with integer SBX and polynomial mutation",
    "nsga2-stock": "NSGA-II as pymoo ships it, with integer SBX and polynomial mutation",
    "sms-emoa": "pymoo's SMS-EMOA; past three objectives, with sampled hypervolume contributions",
    "random": "uniform random designs",
    "weighted-sum": "the seeds and baselines alone",
    "tpe": "Optuna's tree-structured Parzen estimator (the optuna extra)",
}
_WITHOUT_POPULATION: dict[str, Callable[[], Strategy]] = {
    "random": RandomSearch,
    "weighted-sum": Seeding,
    "tpe": OptunaTPE,
}
_STOCK_POP_SIZE = 100
_POP_SIZE_IF_EXPENSIVE = 24


class _AlgorithmKeys(Schema):
    name: Text
    pop_size: Annotated[int, Field(ge=4, le=5000)] | None = None
    n_offsprings: Annotated[int, Field(ge=1, le=10_000)] | None = None


def algorithm_keys(algorithm: Any) -> dict[str, Any]:
    """An algorithm as plain keys with a properly spelled ``name``. An object is known by its class's name."""
    if isinstance(algorithm, Algorithm):
        return {"name": type(algorithm).__name__, "object": True}
    with blame("algorithm"):
        try:
            keys = validate(
                _AlgorithmKeys, algorithm if isinstance(algorithm, Mapping) else {"name": algorithm}
            )
        except InputError as error:
            raise InputError(f"algorithm: {error}") from None
        spelled = keys.model_dump(exclude_none=True) | {
            "name": match(_with_digits(keys.name), ALGORITHMS, "algorithm")
        }
        if spelled["name"] in _WITHOUT_POPULATION and len(spelled) > 1:
            raise InputError(f"the algorithm {spelled['name']} has no population to set.")
    return spelled


def _with_digits(name: str) -> str:
    """
    >>> _with_digits("NSGA-III-stock")
    'nsga3-stock'
    """
    return re.sub(r"^nsga\W?(iii?)\b", lambda found: f"nsga{len(found[1])}", name, flags=re.IGNORECASE)


def strategy_for(algorithm: Any, problem: Problem) -> Strategy:
    """A fresh strategy from a name, keys such as ``{name: nsga3, pop_size: 200}``, or an algorithm."""
    if isinstance(algorithm, ArrayNSGA):
        return Islands(copy.deepcopy(algorithm))
    if isinstance(algorithm, Algorithm):
        return PymooLoop(algorithm)
    keys = algorithm_keys(algorithm)
    name = keys.pop("name")
    if name in _WITHOUT_POPULATION:
        return _WITHOUT_POPULATION[name]()
    if name == "sms-emoa" or name.endswith("-stock"):
        return PymooLoop(_stock(name, problem.n_obj, {"pop_size": _STOCK_POP_SIZE} | keys))
    pop_size = keys.get("pop_size", _POP_SIZE_IF_EXPENSIVE if problem.expensive else POP_SIZE)
    offspring = 1 if problem.expensive else OFFSPRING_PER_MEMBER
    sizes = {"pop_size": pop_size, "n_offsprings": offspring * pop_size} | keys
    return Islands(
        (NSGA2 if name.startswith("nsga2") else NSGA3)(**sizes, seeded=not name.endswith("-unseeded"))
    )


def _stock(name: str, objectives: int, sizes: dict[str, int]) -> Any:
    """The set-up for integer variables that pymoo's manual gives."""
    settings = sizes | {
        "sampling": IntegerRandomSampling(),
        "crossover": SBX(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
        "mutation": PM(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
    }
    if name == "nsga2-stock":
        return PymooNSGA2(**settings)
    if name == "nsga3-stock":
        return PymooNSGA3(reference_directions(objectives, sizes["pop_size"]), **settings)
    if objectives > FEW_OBJECTIVES:
        settings["survival"] = SampledContributionSurvival()
    return SMSEMOA(**settings)
