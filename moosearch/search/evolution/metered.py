"""Our problem as a pymoo algorithm sees it, with every evaluation charged to the budget and recorded.

`MeteredProblem` also makes up for what some algorithms lack. All limits arrive as one inequality, or as a
penalty if the algorithm takes no constraints. Objectives are scaled if the algorithm does not scale them.
"""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.ctaea import CTAEA
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.core.mixed import MixedVariableMating
from pymoo.core.problem import Problem as PymooProblem

from moosearch.arrays import Floats, Genes
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.nsga import ArrayNSGA
from moosearch.search.evolution.permutations import permuted_items, require_permutations
from moosearch.search.evolution.variables import Variables
from moosearch.search.problem import Problem
from moosearch.search.scale import Scale

# Scaled scores are capped at the first number, and penalties start at the second. Their sizes are arbitrary.
# What matters is that the cap is far above the first population's scores, and any penalty far above the cap.
_WORST_SCALED_SCORE = 100.0
_LEAST_PENALTY = 10_000.0
# These algorithms compare objectives as they come, so dollars would drown joules.
_WITHOUT_NORMALISATION = (MOEAD, CTAEA, RVEA)
# Attributes that are never taken from the user's problem. With its seeds, for example, an algorithm would
# evaluate again what the search has paid for.
_NOT_FORWARDED = ("shown", "vars", "seeds", "formulation")


class BudgetSpentError(Exception):
    """Leaves pymoo's loop in the middle of a generation."""


class MeteredProblem(PymooProblem):  # type: ignore[misc]
    """The problem of ``evaluator``, in the form that suits ``algorithm``.

    Args:
        has_constraint: Whether the violation is given as an inequality, rather than as a penalty.
    """

    def __init__(self, evaluator: Evaluator, algorithm: Any, *, has_constraint: bool) -> None:
        problem = evaluator.problem
        #: The object that the user gave as the problem. Their operators may read its attributes through this.
        self.shown: Any = getattr(problem, "users_problem", problem)
        self.variables = _variables_for(algorithm, problem)
        # An algorithm that breeds permutations is checked. The rows of any other are made into permutations.
        self._breeds_permutations = (
            self.variables.items is not None and permuted_items(self.shown, algorithm) is not None
        )
        super().__init__(
            n_obj=len(evaluator.objectives),
            n_ieq_constr=1 if has_constraint else 0,
            **self._variable_keywords(),
        )
        self.evaluator = evaluator
        self.expensive = problem.expensive
        #: What evaluations are charged to. `PymooLoop` sets it for each epoch.
        self.allowance: Allowance | None = None
        #: The designs evaluated in this epoch.
        self.found: list[Batch] = []
        #: Designs that the search has paid for already, with which the algorithm's first population starts.
        self.paid: Batch | None = None
        self._is_scaled = not has_constraint or isinstance(algorithm, _WITHOUT_NORMALISATION)
        self._scale: Scale | None = None

    def _variable_keywords(self) -> dict[str, Any]:
        """The keywords that describe the variables to pymoo's ``Problem``."""
        variables = self.variables
        if variables.is_mixed:
            return {"vars": self.shown.vars}
        if self._breeds_permutations:
            lower, upper = self.shown.xl, self.shown.xu
        else:
            lower = variables.lowest
            upper = variables.lowest + (variables.options - 1) * variables.step
        return {"n_var": len(variables.options), "xl": lower, "xu": upper, "vtype": variables.vtype}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in _NOT_FORWARDED:
            raise AttributeError(name)
        return getattr(self.shown, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "MeteredProblem":
        # pymoo's history copies the whole algorithm in each generation, and the problem with it.
        return self

    def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if self._breeds_permutations:
            require_permutations(x, self.variables.items)
        batch = self._evaluate_genes(self.variables.genes(x))
        if len(batch) < len(x):
            raise BudgetSpentError
        out["F"] = self._scaled_scores(batch) if self._is_scaled else batch.scores
        if self.n_ieq_constr:
            out["G"] = batch.violation

    def _evaluate_genes(self, genes: Genes) -> Batch:
        """Evaluate and record the designs. If the `paid` ones come first, they are taken as they are."""
        paid = self.paid
        if paid is not None and np.array_equal(genes[: len(paid)], paid.genes):
            others = self.evaluator(genes[len(paid) :], self.allowance)
            self.found.append(others)
            self.paid = None
            return Batch.concatenate([paid, others])
        batch = self.evaluator(genes, self.allowance)
        self.found.append(batch)
        return batch

    def _scaled_scores(self, batch: Batch) -> Floats:
        """The scores as positions on the scale of the first population.

        Where there is no constraint, a design that misses a limit gets a penalty in every objective instead.
        The penalty grows with the violation, which leads the algorithm towards feasible designs.
        """
        if self._scale is None:
            self._scale = Scale.of(batch.scores)
        scores = np.minimum(self._scale(batch.scores), _WORST_SCALED_SCORE)
        if self.n_ieq_constr:
            return scores
        violation = batch.violation[:, None]
        penalty = _LEAST_PENALTY * (1 + np.log1p(violation))
        return np.where(violation > 0, penalty, scores)


def _variables_for(algorithm: Any, problem: Problem) -> Variables:
    """The problem's variables, or its plain genes if those are mixed and ``algorithm`` cannot breed dicts."""
    variables = Variables.of(problem)
    mating = getattr(algorithm, "mating", None)
    breeds_dicts = isinstance(algorithm, ArrayNSGA) or isinstance(mating, MixedVariableMating)
    if variables.is_mixed and not breeds_dicts:
        return Variables.counting(problem.options)
    return variables
