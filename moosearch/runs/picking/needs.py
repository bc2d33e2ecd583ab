"""A need from what the user typed."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import as_list
from moosearch.search.need import USUAL_CHANCE, Need, overridden, parse_condition
from moosearch.search.problem import Problem

Texts = str | Sequence[str] | None


def read_need(
    problem: Problem,
    *,
    minimize: Texts,
    maximize: Texts,
    where: Texts,
    chance: Any = None,
    nominal: bool = False,
) -> Need:
    """The arguments are those of `pick`. The problem's limits hold too, unless ``where`` replaces them."""
    names = [*as_list(minimize or []), *as_list(maximize or [])]
    if len(names) != 1:
        raise InputError("Give one number to minimize or one to maximize, such as --minimize cost.")
    least_chance = _least_chance(chance, nominal)
    metric = problem.metric(str(names[0]))

    fixable_labels = problem.formulation.space.fixable_labels()
    conditions, limit_texts = [], []
    for text in map(str, as_list(where or [])):
        condition = parse_condition(text, fixable_labels)
        if condition is None:
            limit_texts.append(text)
        else:
            conditions.append(condition)
    limits = overridden(problem.limits, problem.parse_limits(limit_texts))
    return Need(metric, bool(maximize), limits, tuple(conditions), least_chance)


def _least_chance(chance: Any, nominal: bool) -> float | None:
    if chance is None:
        return None if nominal else USUAL_CHANCE
    if nominal:
        raise InputError("Give a chance or nominal, not both: with nominal the limits hold on paper only.")
    if not (isinstance(chance, Real) and 0 < float(chance) < 1):
        raise InputError(f"chance: must be between 0 and 1, such as 0.9, not {quoted(chance)}.")
    return float(chance)
