"""A pymoo problem's variables, of any kind, as genes and back.

Every gene is a whole number from 0. A real variable is one of 2**40 + 1 evenly spaced values between its
bounds, so one archive, one memory and one checkpoint serve all kinds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.errors import InputError
from moosearch.inputs.names import quoted

REAL_STEPS = 2**40
_BOOLEAN = (False, True)


@dataclass(frozen=True)
class Variables:
    #: Each gene's number of options, the value of its first, and the distance from one to the next.
    options: Indices
    lowest: Floats
    step: Floats
    is_real: Mask
    #: The type of a row of values. With ``object`` it is a dict, as in pymoo's mixed problems.
    vtype: type
    names: tuple[str, ...] = ()
    #: For a mixed problem: the listed values of each variable that has such.
    choices: tuple[tuple[Any, ...] | None, ...] = ()
    #: For a permutation: the whole numbers that every row holds in some order, here in rising order.
    items: Indices | None = None

    @staticmethod
    def permuting(items: Any, lower_bounds: Any = None) -> "Variables":
        """Variables that are ``items`` in some order. Genes count from the bounds, where those hold them."""
        bound = np.nan if lower_bounds is None else np.ceil(np.min(lower_bounds))
        lowest = bound if -(2**31) < bound <= items[0] else min(items[0], 0)
        count, vtype = len(items), float if items.dtype.kind == "f" else int
        numbers = _between(_numbered(count), [(lowest, items[-1])] * count, [False] * count, vtype)
        return replace(numbers, items=items.astype(np.int64))

    @staticmethod
    def counting(options: Indices) -> "Variables":
        """Variables that are the genes themselves."""
        count = len(options)
        return Variables(options, np.zeros(count), np.ones(count), np.zeros(count, dtype=bool), int)

    @staticmethod
    def of(problem: Any) -> "Variables":
        """Those of a pymoo problem. As in pymoo, they are real unless ``vtype`` or ``vars`` say otherwise.

        >>> from pymoo.core.problem import Problem
        >>> Variables.of(Problem(n_var=2, xl=-1, xu=2, vtype=int)).values(np.array([[0, 3]])).tolist()
        [[-1, 2]]
        """
        if isinstance(known := getattr(problem, "variables", None), Variables):
            return known
        if getattr(problem, "vars", None):
            return _mixed(problem.vars)
        count, kind = problem.n_var, np.dtype(problem.vtype or float).kind
        if kind not in "biuf" or count < 1:
            raise InputError(
                "problem: its variables must be real, integer or boolean, and n_var must count them. For a "
                "choice among objects, give vars.",
                "problem",
            )
        names = _numbered(count)
        if kind == "b":
            return _between(names, [(0, 1)] * count, [False] * count, bool)
        ends = [np.broadcast_to(np.array(end, dtype=float), count) for end in (problem.xl, problem.xu)]
        bounds = list(zip(*ends, strict=True))
        return _between(names, bounds, [kind == "f"] * count, float if kind == "f" else int)

    def values(self, genes: Genes) -> Any:
        """What the problem evaluates: a row of values for each row of genes."""
        numbers = self.lowest + genes * self.step
        if self.vtype is not object:
            return numbers.astype(self.vtype)
        columns = [self._column(gene, numbers[:, gene]) for gene in range(len(self.names))]
        rows = np.empty(len(genes), dtype=object)
        rows[:] = [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]
        return rows

    def genes(self, values: Any) -> Genes:
        """The nearest genes. pymoo's default operators give fractions, and some overstep the bounds."""
        if self.vtype is object:
            values = [
                [self._number(gene, row[name]) for gene, name in enumerate(self.names)] for row in values
            ]
        numbers = np.asarray(values, dtype=float).reshape(-1, len(self.options))
        steps = np.nan_to_num((numbers - self.lowest) / self.step)
        return np.asarray(np.clip(np.rint(steps), 0, self.options - 1), dtype=np.int64)

    def valid(self, genes: Genes) -> Genes:
        """Genes that the problem can take. In a permutation, each gene takes the item of its rank.

        That leaves a true permutation as it is. The genes of other variables never change.

        >>> Variables.permuting(np.arange(4)).valid(np.array([[3, 3, 0, 2], [1, 3, 0, 2]])).tolist()
        [[2, 3, 0, 1], [1, 3, 0, 2]]
        """
        if self.items is None:
            return genes
        ranks = np.argsort(np.argsort(genes, axis=1, kind="stable"), axis=1)
        return np.asarray(self.items[ranks] - self.lowest, dtype=genes.dtype)

    def named(self, genes: Genes) -> dict[str, list[Any]]:
        """Each variable's values, by its name."""
        values = self.values(genes)
        if self.vtype is object:
            return {name: [row[name] for row in values] for name in self.names}
        return dict(zip(self.names, values.T.tolist(), strict=True))

    def _column(self, gene: int, numbers: Floats) -> list[Any]:
        if (listed := self.choices[gene]) is not None:
            return [listed[int(number)] for number in numbers]
        return list((numbers if self.is_real[gene] else numbers.astype(int)).tolist())

    def _number(self, gene: int, value: Any) -> float:
        listed = self.choices[gene]
        if listed is None:
            return float(value)
        # pymoo draws choices through NumPy, which turns a list of numbers and words into words.
        return listed.index(value) if value in listed else list(map(str, listed)).index(str(value))


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def _mixed(variables: Mapping[str, Any]) -> Variables:
    from pymoo.core.variable import Binary, Choice, Integer, Real

    choices: list[tuple[Any, ...] | None] = []
    for name, variable in variables.items():
        if isinstance(variable, Binary | Choice):
            choices.append(_BOOLEAN if isinstance(variable, Binary) else tuple(variable.options))
        elif isinstance(variable, Real | Integer):
            choices.append(None)
        else:
            raise InputError(
                f"problem: the variable {quoted(name)} must be a Real, Integer, Binary or Choice.", "problem"
            )
    bounds = [
        variable.bounds if listed is None else (0, len(listed) - 1)
        for variable, listed in zip(variables.values(), choices, strict=True)
    ]
    is_real = [isinstance(variable, Real) for variable in variables.values()]
    return _between(tuple(variables), bounds, is_real, object, tuple(choices))


def _between(
    names: tuple[str, ...],
    bounds: list[Any],
    is_real: list[bool],
    vtype: type,
    choices: tuple[tuple[Any, ...] | None, ...] = (),
) -> Variables:
    ends = np.array(bounds, dtype=float)
    low: Floats = np.where(is_real, ends[:, 0], np.ceil(ends[:, 0]))
    high: Floats = np.where(is_real, ends[:, 1], np.floor(ends[:, 1]))
    for name, width, real in zip(names, high - low, is_real, strict=True):
        if not (0 <= width < (np.inf if real else 2**53)):
            raise InputError(
                f"problem: the variable {quoted(name)} needs finite bounds, with a value between them. A "
                "permutation needs none, but an algorithm that samples and keeps permutations.",
                "problem",
            )
    varies = np.array(is_real) & (high > low)
    options = np.where(varies, REAL_STEPS, high - low).astype(np.int64) + 1
    step = np.where(varies, (high - low) / REAL_STEPS, 1.0)
    return Variables(options, low, step, np.array(is_real), vtype, names, choices)
