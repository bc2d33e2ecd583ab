"""Users' own problem objects, in whichever of the accepted forms, as a `Problem`."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pymoo.core.problem import Problem as PymooProblem

from moosearch.arrays import Genes, Values
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.search.evolution.equalities import TOLERANCE
from moosearch.search.evolution.permutations import variables_under
from moosearch.search.evolution.variables import Variables
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound, Description, Problem

Names = Sequence[str] | None


def as_problem(
    own: Any, objectives: Names = None, constraints: Names = None, algorithms: Sequence[Any] = ()
) -> Problem:
    """``own`` with other ``objectives`` and further ``constraints``, if they are given.

    It is a `Problem`, any pymoo problem, or any object with ``options`` and ``evaluate(genes)``.
    ``algorithms`` are the pymoo algorithms that will search it, which tell whether it takes permutations.
    """
    if isinstance(own, Problem):
        aimed = copy.copy(own)
        aimed.aim(objectives or [metric.name for metric in own.objectives], constraints, own.limits)
        return aimed
    if isinstance(own, PymooProblem):
        return _FromPymoo(own, variables_under(own, algorithms), objectives, constraints)
    if hasattr(own, "options") and hasattr(own, "evaluate") and not isinstance(own, type):
        return _FromObject(own, objectives, constraints)
    raise InputError(
        "problem: must be a name, a moosearch.Problem, a pymoo Problem, or an object with "
        f"options and evaluate(genes), not a {type(own).__name__}.",
        "problem",
    )


class _Adapter(Problem):
    """Passes on whichever optional methods the user's object has, in terms of its own ``variables``."""

    own: Any
    variables: Variables

    def seeds(self) -> Iterable[Genes]:
        seeds = self.own.seeds() if hasattr(self.own, "seeds") else ()
        return (self.variables.genes([batch] if isinstance(batch, Mapping) else batch) for batch in seeds)

    def bound(self, need: Need) -> Bound | None:
        bound = self.own.bound(need) if hasattr(self.own, "bound") else None
        if bound is None or isinstance(bound, Bound):
            return bound
        return Bound(float(bound), np.zeros((0, self.n_var), dtype=self.gene_type))

    def describe(self, genes: Genes) -> Description:
        values = self.variables.values(genes[None])[0]
        told = self.own.describe(values) if hasattr(self.own, "describe") else {}
        if isinstance(told, Description):
            return told
        details = told if isinstance(told, Mapping) else {"description": told}
        shown = (
            {name: _cell(value) for name, value in values.items()}
            if isinstance(values, dict)
            else values.tolist()
        )
        return Description(details={"genes": shown, **details})


def _cell(value: Any) -> Any:
    """A variable's value as a table can hold it. A choice may be any object."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str) else str(value)


class _FromPymoo(_Adapter):
    """Its objectives f1, f2 and so on are minimised. The residuals of its equalities are h1 and so on."""

    spans_decades = False

    def __init__(self, own: Any, variables: Variables, objectives: Names, constraints: Names) -> None:
        self.own, self.variables = own, variables
        self._scored = [f"f{number}" for number in range(1, own.n_obj + 1)]
        self.equalities = [f"h{number}" for number in range(1, own.n_eq_constr + 1)]
        metrics = map(Metric, [*self._scored, *self.equalities])
        super().__init__(
            self.variables.options, metrics, objectives=objectives or self._scored, constraints=constraints
        )

    def canonical(self, genes: Genes) -> Genes:
        return self.variables.valid(genes)

    def measure(self, genes: Genes) -> Values:
        out = self.own.evaluate(self.variables.values(self.canonical(genes)), return_as_dictionary=True)
        inequalities, residuals = (out.get(key, np.zeros((len(genes), 0))) for key in "GH")
        misses = np.maximum(np.hstack([inequalities, np.abs(residuals) - TOLERANCE]), 0)
        columns = np.hstack([out["F"], residuals]).T
        return dict(zip(self.metrics, columns, strict=True)) | {VIOLATION: misses.sum(axis=1)}

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        taken = {"name", *self.metrics}
        return {"name": ["design"] * len(genes)} | {
            f"x_{name}" if name in taken else str(name): list(map(_cell, column))
            for name, column in self.variables.named(genes).items()
        }


class _FromObject(_Adapter):
    """``evaluate`` gives named columns, or a matrix whose columns are called f1, f2 and so on.

    The standard names keep their units and directions. Others are minimised unless listed in ``maximize``.
    """

    def __init__(self, own: Any, objectives: Names, constraints: Names) -> None:
        self.own = own
        self.variables = Variables.counting(np.asarray(own.options))
        # One evaluation tells the names. It is kept, since no design may be evaluated twice.
        self._first = self._evaluate_own(np.zeros((1, len(own.options)), dtype=int))
        standard = {metric.name: metric for metric in standard_metrics("kl")}
        standard["accuracy"] = Metric("accuracy", "%", maximize=True)
        maximized = getattr(own, "maximize", ())
        metrics = [
            standard.get(name, Metric(name, maximize=name in maximized))
            for name in self._first
            if name != VIOLATION
        ]
        super().__init__(own.options, metrics, objectives=objectives, constraints=constraints)

    def measure(self, genes: Genes) -> Values:
        values = {name: np.repeat(first, len(genes)) for name, first in self._first.items()}
        others = genes.any(axis=1)
        if others.any():
            for name, column in self._evaluate_own(genes[others].astype(int)).items():
                values[name][others] = column
        return values

    def _evaluate_own(self, genes: Genes) -> Values:
        result = self.own.evaluate(genes)
        if not hasattr(result, "items"):
            columns = np.asarray(result, dtype=float).reshape(len(genes), -1).T
            result = {f"f{number}": column for number, column in enumerate(columns, start=1)}
        values = {str(name): np.asarray(column, dtype=float) for name, column in result.items()}
        for name, column in values.items():
            if column.shape != (len(genes),):
                raise InputError(
                    f"evaluate(genes) must give {quoted(name)} as one number for each row of genes."
                )
        return values
