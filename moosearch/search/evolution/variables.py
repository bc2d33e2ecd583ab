"""Translating between a pymoo problem's variables, of any kind, and genes.

The search knows only genes, which are whole numbers from 0. So one archive, one memory and one checkpoint
serve every kind of variable. A variable's value is::

    value = lowest + gene * step

For an integer or a boolean the step is 1. A real variable takes 2**40 even steps between its bounds. For a
choice among listed values, that formula gives the index in the list.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.errors import InputError
from moosearch.inputs.names import quoted

#: A step is then about 1e-12 of the range, and a float still holds every gene exactly.
REAL_STEPS = 2**40
# Genes pass through floats, which hold whole numbers exactly up to this.
_WIDEST_INTEGER_RANGE = 2**53
# A lower bound further down than this only says that a permutation's variables are unbounded.
_LOWEST_MEANINGFUL_BOUND = -(2**31)


@dataclass(frozen=True)
class Variables:
    """The variables of one problem. Each array has one entry for each gene."""

    #: The number of options.
    options: Indices
    #: The value of the first option, and the distance from one option to the next.
    lowest: Floats
    step: Floats
    is_real: Mask
    #: The type of the values. ``object`` means that a design is a dict, as in pymoo's mixed problems.
    vtype: type
    names: tuple[str, ...] = ()
    #: For a mixed problem: the listed values of each Choice or Binary, and None for each other variable.
    choices: tuple[tuple[Any, ...] | None, ...] = ()
    #: For a permutation: the whole numbers that every design holds in some order, here in rising order.
    items: Indices | None = None

    @property
    def is_mixed(self) -> bool:
        """Whether a design's values are a dict by name, rather than a row of numbers."""
        return self.vtype is object

    @staticmethod
    def permuting(items: Any, lower_bounds: Any = None) -> "Variables":
        """Variables that hold ``items``, a sorted array of whole numbers, in some order.

        Genes count from the problem's lower bound, if it states one that no item is under. Otherwise they
        count from 0, or from the first item if that is negative.
        """
        lowest = min(items[0], 0)
        if lower_bounds is not None:
            bound = np.ceil(np.min(lower_bounds))
            if _LOWEST_MEANINGFUL_BOUND < bound <= items[0]:
                lowest = bound
        count = len(items)
        vtype = float if items.dtype.kind == "f" else int
        integers = _bounded(_numbered_names(count), [(lowest, items[-1])] * count, [False] * count, vtype)
        return replace(integers, items=items.astype(np.int64))

    @staticmethod
    def counting(options: Indices) -> "Variables":
        """Variables whose values are the genes themselves."""
        count = len(options)
        is_real = np.zeros(count, dtype=bool)
        return Variables(options, lowest=np.zeros(count), step=np.ones(count), is_real=is_real, vtype=int)

    @staticmethod
    def of(problem: Any) -> "Variables":
        """The variables of a pymoo problem. They are real unless its ``vtype`` or ``vars`` say otherwise.

        >>> from pymoo.core.problem import Problem
        >>> Variables.of(Problem(n_var=2, xl=-1, xu=2, vtype=int)).values(np.array([[0, 3]])).tolist()
        [[-1, 2]]
        """
        known = getattr(problem, "variables", None)
        if isinstance(known, Variables):
            return known
        if getattr(problem, "vars", None):
            return _mixed(problem.vars)

        count = problem.n_var
        # NumPy's kinds are b for boolean, i and u for integers, and f for reals.
        kind = np.dtype(problem.vtype or float).kind
        if kind not in "biuf" or count < 1:
            raise InputError(
                "problem: its variables must be real, integer or boolean, and n_var must count them. For a "
                "choice among objects, give vars.",
                "problem",
            )
        names = _numbered_names(count)
        if kind == "b":
            return _bounded(names, [(0, 1)] * count, [False] * count, bool)
        lower = np.broadcast_to(np.array(problem.xl, dtype=float), count)
        upper = np.broadcast_to(np.array(problem.xu, dtype=float), count)
        bounds = list(zip(lower, upper, strict=True))
        is_real = kind == "f"
        return _bounded(names, bounds, [is_real] * count, float if is_real else int)

    def values(self, genes: Genes) -> Any:
        """What the problem evaluates for ``genes``: an array [design, variable], or an array of dicts."""
        numbers = self.lowest + genes * self.step
        if not self.is_mixed:
            return numbers.astype(self.vtype)
        columns = [self._mixed_values(gene, numbers[:, gene]) for gene in range(len(self.names))]
        designs = np.empty(len(genes), dtype=object)
        for row, values in enumerate(zip(*columns, strict=True)):
            designs[row] = dict(zip(self.names, values, strict=True))
        return designs

    def genes(self, values: Any) -> Genes:
        """The inverse of `values`.

        The nearest genes are taken, because pymoo's operators may give fractions or overstep the bounds.
        """
        if self.is_mixed:
            values = [self._mixed_numbers(design) for design in values]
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
        order = np.argsort(genes, axis=1, kind="stable")
        ranks = np.argsort(order, axis=1)
        return np.asarray(self.items[ranks] - self.lowest, dtype=genes.dtype)

    def named(self, genes: Genes) -> dict[str, list[Any]]:
        """Each variable's value in every design, by the variable's name."""
        values = self.values(genes)
        if self.is_mixed:
            return {name: [design[name] for design in values] for name in self.names}
        return dict(zip(self.names, values.T.tolist(), strict=True))

    def _mixed_values(self, gene: int, numbers: Floats) -> list[Any]:
        """The Python values of one variable of a mixed problem, from its number in each design."""
        listed = self.choices[gene]
        if listed is not None:
            return [listed[int(number)] for number in numbers]
        if self.is_real[gene]:
            return [float(number) for number in numbers]
        return [int(number) for number in numbers]

    def _mixed_numbers(self, design: Mapping[str, Any]) -> list[float]:
        """One design of a mixed problem as numbers. The number of a listed value is its index."""
        numbers: list[float] = []
        for name, listed in zip(self.names, self.choices, strict=True):
            value = design[name]
            if listed is None:
                numbers.append(float(value))
            elif value in listed:
                numbers.append(listed.index(value))
            else:
                # pymoo draws choices through NumPy, which turns a list of numbers and words into words.
                words = [str(option) for option in listed]
                numbers.append(words.index(str(value)))
        return numbers


def _numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def _mixed(pymoo_variables: Mapping[str, Any]) -> Variables:
    """The variables of a problem that declares them in ``vars``."""
    from pymoo.core.variable import Binary, Choice, Integer, Real

    bounds = []
    choices: list[tuple[Any, ...] | None] = []
    for name, variable in pymoo_variables.items():
        if isinstance(variable, Binary | Choice):
            listed = (False, True) if isinstance(variable, Binary) else tuple(variable.options)
            bounds.append((0, len(listed) - 1))
            choices.append(listed)
        elif isinstance(variable, Real | Integer):
            bounds.append(variable.bounds)
            choices.append(None)
        else:
            raise InputError(
                f"problem: the variable {quoted(name)} must be a Real, Integer, Binary or Choice.", "problem"
            )
    is_real = [isinstance(variable, Real) for variable in pymoo_variables.values()]
    variables = _bounded(tuple(pymoo_variables), bounds, is_real, object)
    return replace(variables, choices=tuple(choices))


def _bounded(names: tuple[str, ...], bounds: Sequence[Any], is_real: list[bool], vtype: type) -> Variables:
    """Real and integer variables, each with a pair of bounds that it may reach."""
    ends = np.array(bounds, dtype=float)
    lower: Floats = ends[:, 0]
    upper: Floats = ends[:, 1]
    lowest: Floats = np.where(is_real, lower, np.ceil(lower))
    highest: Floats = np.where(is_real, upper, np.floor(upper))
    widths = highest - lowest
    for gene, name in enumerate(names):
        widest = np.inf if is_real[gene] else _WIDEST_INTEGER_RANGE
        # A missing bound is NaN, which fails this test too.
        if not 0 <= widths[gene] < widest:
            raise InputError(
                f"problem: the variable {quoted(name)} needs finite bounds, with a value between them. A "
                "permutation needs none, but an algorithm that samples and keeps permutations.",
                "problem",
            )
    # A real variable whose bounds are equal has one option, as such an integer has.
    is_continuous = np.array(is_real) & (highest > lowest)
    options = np.where(is_continuous, REAL_STEPS, widths).astype(np.int64) + 1
    step = np.where(is_continuous, widths / REAL_STEPS, 1.0)
    return Variables(options, lowest, step, np.array(is_real), vtype, names)
