"""Users' own functions of a design, as further objectives or in a simulator's place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Values
from moosearch.errors import InputError, blame
from moosearch.inputs.names import match, quoted
from moosearch.runs.describing import describe_design
from moosearch.runs.design import Design
from moosearch.search.cost_model import Description
from moosearch.search.estimate import VIOLATION
from moosearch.search.evaluator import measured
from moosearch.search.metrics import Metric
from moosearch.search.problem import Formulation, Problem
from moosearch.search.proposer import Proposer

OwnSimulator = Callable[[Design], Mapping[str, float]]


@dataclass(frozen=True)
class Objective:
    """A function of a `Design` as an objective. A bare function is minimised, under its own name.

    With the name of a number that the problem reports, it replaces that number and keeps its direction.
    """

    function: Callable[[Design], float]
    name: str = ""
    maximize: bool = False
    unit: str = ""


def with_functions(
    build: Callable[[list[str] | None, list[str] | None], Problem],
    objectives: Sequence[Any] | None,
    constraints: list[str],
    simulator: OwnSimulator | None,
) -> Problem:
    """The problem that ``build(objectives, constraints)`` gives, extended by any functions of the user's."""
    entries = [entry for item in objectives or () for entry in _entries(item)]
    names = [entry if isinstance(entry, str) else entry.name for entry in entries] or None
    functions = [entry for entry in entries if isinstance(entry, Objective)]
    if simulator is not None and not callable(simulator):
        raise InputError("simulator: must be a Python function of a design.", "simulator")
    if not functions and simulator is None:
        return build(names, constraints)
    # The problem beneath does not know the functions' names, so it is not given the limits on them.
    added_names = tuple(function.name.casefold() for function in functions)
    base = build(None, [text for text in constraints if not text.strip().casefold().startswith(added_names)])
    return WithFunctions(base, functions, simulator, names, constraints)


def _entries(item: Any) -> list[str | Objective]:
    if isinstance(item, Mapping) and all(map(callable, item.values())):
        return [Objective(function, str(name)) for name, function in item.items()]
    objective = Objective(item) if callable(item) else item
    if not isinstance(objective, Objective):
        return [str(item)]
    name = objective.name or getattr(objective.function, "__name__", "own").strip("<>")
    return [replace(objective, name=name)]


class WithFunctions(Problem):
    """A problem with some numbers added or replaced. The functions are opaque, so it has no bound."""

    def __init__(
        self,
        base: Problem,
        functions: Sequence[Objective],
        simulator: OwnSimulator | None,
        objectives: list[str] | None,
        constraints: list[str],
    ) -> None:
        self.base, self._functions, self._simulator = base, functions, simulator
        # A pymoo algorithm breeds the variables of the user's own problem, and may read its attributes.
        for name in ("users_problem", "variables"):
            if hasattr(base, name):
                setattr(self, name, getattr(base, name))
        # A replaced accuracy would no longer follow from the loss that it names.
        metrics = {name: replace(metric, loss=None) for name, metric in base.metrics.items()}
        added = [
            Metric(function.name, function.unit, function.maximize)
            for function in functions
            if function.name not in metrics
        ]
        super().__init__(
            base.options,
            [*metrics.values(), *added],
            objectives=objectives or [metric.name for metric in base.objectives],
            constraints=constraints,
            floors=[str(limit) for limit in base.limits],
        )

    @property
    def formulation(self) -> Formulation:
        space = self.base.formulation.space
        return replace(super().formulation, space=space, proposer=Proposer(space))

    def canonical(self, genes: Genes) -> Genes:
        return self.base.canonical(genes)

    def seeds(self) -> Iterable[Genes]:
        return self.base.seeds()

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        return self.base.labels(genes)

    def measure(self, genes: Genes) -> Values:
        table = measured(self.base, genes)
        values = {name: np.full(len(genes), np.nan) for name in self.metrics}
        values |= dict(zip([*self.base.metrics, VIOLATION], table.T.copy(), strict=True))
        # A design that cannot run is never handed to the user's code, which may well try to build it.
        for row in np.flatnonzero(table[:, -1] <= 0):
            design = describe_design(self.base, genes[row], table[row])
            for name, value in self._users_values(design).items():
                values[name][row] = value
        return values

    def _users_values(self, design: Design) -> dict[str, float]:
        results = {} if self._simulator is None else self._simulator(design)
        if not isinstance(results, Mapping):
            raise InputError('simulator: must return numbers by name, like {"latency": 12.5}.')
        with blame("simulator"):
            values = {
                match(name, self.metrics, "metric"): _number(name, value) for name, value in results.items()
            }
        simulated = replace(design, metrics=design.metrics | {name: self.metrics[name] for name in values})
        simulated = simulated.with_values(values)
        for objective in self._functions:
            values[objective.name] = _number(objective.name, objective.function(simulated))
        return values

    def describe(self, genes: Genes) -> Description:
        return replace(self.base.describe(genes), errors={})

    def notes(self) -> list[str]:
        names = [function.name for function in self._functions]
        if self._simulator is not None:
            names.append("whatever your simulator returns")
        return [
            f"Your own code gives {' and '.join(names)}. The other numbers do not follow it.",
            *self.base.notes(),
        ]


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"Your function gave {quoted(value)} for {quoted(name)}, not a number. NaN stands for a blank."
        ) from None
