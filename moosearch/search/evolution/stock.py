"""pymoo's own algorithms by name, each with the operators that pymoo's manual gives for the variables."""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.ctaea import CTAEA
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.survival import Survival
from pymoo.decomposition.tchebicheff import Tchebicheff
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.crossover.ux import UX
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import BinaryRandomSampling, IntegerRandomSampling

from moosearch.arrays import Floats, Indices
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.search.batch import Batch
from moosearch.search.evolution.generations import FEW_OBJECTIVES, reference_directions
from moosearch.search.evolution.survival import survivors
from moosearch.search.evolution.variables import Variables
from moosearch.search.problem import Problem

_POP_SIZE = 100
_CONTRIBUTION_SAMPLES = 4096


def stock_algorithm(name: str, problem: Problem, pop_size: int | None, n_offsprings: int | None) -> Any:
    pop_size = pop_size or _POP_SIZE
    settings = _operators(Variables.of(problem).vtype)
    directions = reference_directions(problem.n_obj, pop_size).copy()
    if name in ("moead", "rvea", "ctaea", "agemoea") and problem.n_obj < 2:
        raise InputError(f"{name} needs two objectives or more.", "algorithm")
    if name in ("moead", "ctaea"):
        if n_offsprings:
            raise InputError(f"{name} breeds one child for each direction: set pop_size alone.", "algorithm")
        if name == "ctaea":
            return CTAEA(directions, **settings)
        # pymoo's 20 neighbours are a fifth of its population. Among more, one child would replace nearly all.
        neighbours = max(2, min(20, len(directions) // 5))
        return MOEAD(directions, n_neighbors=neighbours, decomposition=Tchebicheff(), **settings)
    settings |= {"pop_size": pop_size, "n_offsprings": n_offsprings}
    if name == "agemoea":
        require("numba", "agemoea")
        from pymoo.algorithms.moo.age import AGEMOEA

        return AGEMOEA(**settings)
    if name == "sms-emoa":
        many = {"survival": SampledContributionSurvival()} if problem.n_obj > FEW_OBJECTIVES else {}
        return SMSEMOA(**settings, **many)
    if name == "nsga2-stock":
        return NSGA2(**settings)
    return {"nsga3-stock": NSGA3, "rvea": RVEA}[name](directions, **settings)


def _operators(vtype: type) -> dict[str, Any]:
    if vtype is float:
        return {}
    if vtype is bool:
        return {"sampling": BinaryRandomSampling(), "crossover": UX(), "mutation": BitflipMutation()}
    return {
        "sampling": IntegerRandomSampling(),
        "crossover": SBX(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
        "mutation": PM(prob=1.0, eta=3.0, vtype=float, repair=RoundingRepair()),
    }


class SampledContributionSurvival(Survival):  # type: ignore[misc]
    """SMS-EMOA's survival with hypervolume contributions from a sample.

    The exact ones take minutes for one generation in seven objectives.
    """

    def __init__(self) -> None:
        super().__init__(filter_infeasible=True)

    def _do(
        self, problem: Any, pop: Any, *args: Any, n_survive: int, random_state: Any, **kwargs: Any
    ) -> Any:
        def most_contributing(_: Floats, tied: Floats, count: int) -> Indices:
            samples = 1.1 * random_state.random((tied.shape[1], _CONTRIBUTION_SAMPLES))
            covers = np.all(
                [column[:, None] <= line for column, line in zip(tied.T, samples, strict=True)], axis=0
            )
            rows, covered_by = np.arange(len(tied)), covers.sum(axis=0)
            while len(rows) > count:
                worst = covers[:, covered_by == 1][rows].sum(axis=1).argmin()
                covered_by -= covers[rows[worst]]
                rows = np.delete(rows, worst)
            return rows

        scores = pop.get("F")
        batch = Batch(np.zeros((len(pop), 0), dtype=int), scores, scores, np.zeros(len(pop)))
        return pop[survivors(batch, n_survive, most_contributing)]
