"""pymoo's algorithms by name, each with the operators that pymoo's manual gives for the kind of variable."""

from functools import partial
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

# These two are pymoo's defaults.
_POP_SIZE = 100
_MOEAD_NEIGHBOURS = 20
# Hypervolume contributions are estimated from this many points. It is a choice of precision against time.
_CONTRIBUTION_SAMPLES = 4096
# Those points fill the box up to this position in each objective, as the hypervolume's reference point does.
_REFERENCE_POSITION = 1.1


def stock_algorithm(name: str, problem: Problem, pop_size: int | None, n_offsprings: int | None) -> Any:
    """The pymoo algorithm for a ``name`` in `algorithms.ALGORITHMS`. A size of None gets pymoo's default."""
    pop_size = pop_size or _POP_SIZE
    operators = _operators(Variables.of(problem).vtype)
    # The directions are cached, so pymoo gets a copy that it may change.
    directions = reference_directions(problem.n_obj, pop_size).copy()
    if name in ("moead", "rvea", "ctaea", "agemoea", "sms-emoa") and problem.n_obj < 2:
        raise InputError(f"{name} needs two objectives or more.", "algorithm")
    if name in ("moead", "ctaea") and n_offsprings:
        raise InputError(f"{name} breeds one child for each direction: set pop_size alone.", "algorithm")

    if name == "ctaea":
        return CTAEA(directions, **operators)
    if name == "moead":
        # pymoo's neighbourhood is a fifth of its default population, and is kept to that share of a smaller
        # one. Otherwise one child could replace nearly every member.
        neighbours = max(2, min(_MOEAD_NEIGHBOURS, len(directions) // 5))
        return MOEAD(directions, n_neighbors=neighbours, decomposition=Tchebicheff(), **operators)

    settings = operators | {"pop_size": pop_size, "n_offsprings": n_offsprings}
    if name == "agemoea":
        require("numba", "agemoea")
        from pymoo.algorithms.moo.age import AGEMOEA

        return AGEMOEA(**settings)
    if name == "sms-emoa":
        if problem.n_obj > FEW_OBJECTIVES:
            settings["survival"] = SampledContributionSurvival()
        return SMSEMOA(**settings)
    if name == "nsga2-stock":
        return NSGA2(**settings)
    if name == "nsga3-stock":
        return NSGA3(directions, **settings)
    if name == "rvea":
        return RVEA(directions, **settings)
    raise KeyError(name)


def _operators(vtype: type) -> dict[str, Any]:
    """The keywords for the operators. Real variables need none, and mixed ones are searched as integers."""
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
    """SMS-EMOA's survival, with hypervolume contributions that are estimated from random points.

    In seven objectives, the exact contributions take minutes for one generation.
    """

    def __init__(self) -> None:
        super().__init__(filter_infeasible=True)

    def _do(
        self, problem: Any, pop: Any, *args: Any, n_survive: int, random_state: Any, **kwargs: Any
    ) -> Any:
        # pymoo has set the infeasible individuals aside, and only the scores of the others matter.
        scores = pop.get("F")
        no_genes = np.zeros((len(pop), 0), dtype=int)
        batch = Batch(genes=no_genes, values=scores, scores=scores, violation=np.zeros(len(pop)))
        return pop[survivors(batch, n_survive, partial(_most_contributing, random=random_state))]


def _most_contributing(staying: Floats, tied: Floats, count: int, random: np.random.Generator) -> Indices:
    """SMS-EMOA's `TieBreak`, which drops the design with the least contribution until ``count`` are left.

    A design's contribution is estimated as the number of random points that it alone dominates.
    """
    objective_count = tied.shape[1]
    points = _REFERENCE_POSITION * random.random((objective_count, _CONTRIBUTION_SAMPLES))
    dominates = np.ones((len(tied), _CONTRIBUTION_SAMPLES), dtype=bool)
    for objective in range(objective_count):
        dominates &= tied[:, objective, None] <= points[objective]

    rows = np.arange(len(tied))
    dominator_counts = dominates.sum(axis=0)
    while len(rows) > count:
        has_one_dominator = dominator_counts == 1
        contributions = dominates[:, has_one_dominator][rows].sum(axis=1)
        least = contributions.argmin()
        dominator_counts -= dominates[rows[least]]
        rows = np.delete(rows, least)
    return rows
