"""Users' own problem objects, in whichever of the accepted forms, as a `Problem`."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pymoo.core.problem import Problem as PymooProblem

from moosearch.arrays import Genes, Values
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound, Description, Problem

Names = Sequence[str] | None


def as_problem(own: Any, objectives: Names = None, constraints: Names = None) -> Problem:
    """``own`` with other ``objectives`` and further ``constraints``, if they are given.

    It is a `Problem`, a pymoo problem over integers, or any object with ``options`` and ``evaluate(genes)``.
    """
    if isinstance(own, Problem):
        aimed = copy.copy(own)
        aimed.aim(objectives or [metric.name for metric in own.objectives], constraints, own.limits)
        return aimed
    if isinstance(own, PymooProblem):
        return _FromPymoo(own, objectives, constraints)
    if hasattr(own, "options") and hasattr(own, "evaluate") and not isinstance(own, type):
        return _FromObject(own, objectives, constraints)
    raise InputError(
        "problem: must be a name, a moosearch.Problem, a pymoo Problem over integers, or an object with "
        f"options and evaluate(genes), not a {type(own).__name__}.",
        "problem",
    )


class _Adapter(Problem):
    """Passes on whichever optional methods the user's object has. Its genes start at ``lowest``, not at 0."""

    own: Any
    lowest: Genes

    def seeds(self) -> Iterable[Genes]:
        seeds = self.own.seeds() if hasattr(self.own, "seeds") else ()
        return (np.atleast_2d(np.asarray(batch, dtype=int)) - self.lowest for batch in seeds)

    def bound(self, need: Need) -> Bound | None:
        bound = self.own.bound(need) if hasattr(self.own, "bound") else None
        if bound is None or isinstance(bound, Bound):
            return bound
        return Bound(float(bound), np.zeros((0, self.n_var), dtype=self.gene_type))

    def describe(self, genes: Genes) -> Description:
        told = self.own.describe(genes + self.lowest) if hasattr(self.own, "describe") else {}
        if isinstance(told, Description):
            return told
        details = told if isinstance(told, Mapping) else {"description": told}
        return Description(details={"genes": (genes + self.lowest).tolist(), **details})


class _FromPymoo(_Adapter):
    """Its objectives are called f1, f2 and so on, and are minimised."""

    def __init__(self, own: Any, objectives: Names, constraints: Names) -> None:
        self.own = own
        if getattr(own, "vars", None) or own.xl is None or own.xu is None:
            raise InputError(
                "problem: a pymoo problem needs whole-number bounds xl and xu, not vars.", "problem"
            )
        ends = np.array([own.xl, own.xu], dtype=float)
        if own.vtype is float or not np.isfinite(ends).all() or (ends % 1).any():
            raise InputError(
                "problem: moosearch chooses among options, so a pymoo problem needs integer variables.",
                "problem",
            )
        self.lowest = ends[0].astype(int)
        metrics = [Metric(f"f{number}") for number in range(1, own.n_obj + 1)]
        super().__init__(
            ends[1].astype(int) - self.lowest + 1, metrics, objectives=objectives, constraints=constraints
        )

    def measure(self, genes: Genes) -> Values:
        out = self.own.evaluate(genes + self.lowest, return_as_dictionary=True)
        misses = [np.maximum(out.get("G", np.zeros((len(genes), 0))), 0)]
        misses.append(np.maximum(np.abs(out.get("H", np.zeros((len(genes), 0)))) - 1e-4, 0))
        return dict(zip(self.metrics, out["F"].T, strict=True)) | {VIOLATION: np.hstack(misses).sum(axis=1)}


class _FromObject(_Adapter):
    """``evaluate`` gives named columns, or a matrix whose columns are called f1, f2 and so on.

    The standard names keep their units and directions. Others are minimised unless listed in ``maximize``.
    """

    def __init__(self, own: Any, objectives: Names, constraints: Names) -> None:
        self.own = own
        self.lowest = np.zeros(len(own.options), dtype=int)
        # One evaluation tells the names. It is kept, since no design may be evaluated twice.
        self._first = self._evaluate_own(self.lowest[None])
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
