"""The best design for a need, with its proven gap and what to beware of."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from moosearch.design.published import published_notes, published_refusal
from moosearch.errors import InputError, NoDesignError
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import as_list
from moosearch.runs.describing import describe_design, missed_limits, nearest_miss_sentences
from moosearch.runs.design import Design
from moosearch.runs.specification import Specification
from moosearch.search.batch import Batch
from moosearch.search.budget import Budget
from moosearch.search.evaluator import Evaluator
from moosearch.search.focus import Answer, Focus, chances_of
from moosearch.search.need import Limit, Need, overridden, parse_condition
from moosearch.search.problem import Problem

THIN_MARGIN = "Warning: the margin on "
#: What a pick adds to its design's details.
PICK_DETAILS = ("need", "gap", "gap_note", "chance", "chance_note", "without_chance")
_WORTH_ASKING_MORE = 0.8
_WITH_CHANCE = " with chance "
Texts = str | Sequence[str] | None


def read_need(problem: Problem, minimize: Texts, maximize: Texts, where: Texts, chance: Any = None) -> Need:
    names = [*as_list(minimize or []), *as_list(maximize or [])]
    if len(names) != 1:
        raise InputError("Give one number to minimize or one to maximize, such as --minimize cost.")
    if chance is not None and not (isinstance(chance, Real) and 0 < float(chance) < 1):
        raise InputError(f"chance: must be between 0 and 1, such as 0.9, not {quoted(chance)}.")
    metric = problem.metric(str(names[0]))
    texts, choices = list(map(str, as_list(where or []))), problem.fixable_labels()
    conditions = [parse_condition(text, choices) for text in texts]
    limits = problem.parse_limits([text for text, found in zip(texts, conditions, strict=True) if not found])
    return Need(
        metric,
        bool(maximize),
        overridden(problem.limits, limits),
        tuple(filter(None, conditions)),
        None if chance is None else float(chance),
    )


def need_text(need: Need) -> str:
    terms = ", ".join(map(str, (*need.limits, *need.conditions)))
    return (
        f"{'maximize' if need.maximize else 'minimize'} {need.metric.name}{f' where {terms}' * bool(terms)}"
        + f"{_WITH_CHANCE}{need.chance}" * (need.chance is not None)
    )


def stated_need(problem: Problem, text: str) -> Need:
    """The inverse of `need_text`."""
    text, _, chance = text.partition(_WITH_CHANCE)
    goal, _, terms = text.partition(" where ")
    direction, _, name = goal.partition(" ")
    minimize, maximize = (None, name) if direction == "maximize" else (name, None)
    return read_need(
        problem, minimize, maximize, terms.split(", ") if terms else None, float(chance) if chance else None
    )


def pick_design(focus: Focus, need: Need, budget: Budget | None) -> tuple[Batch, Design]:
    answer = focus.answer(need, budget)
    while answer.is_met and not focus.holds_in_full(answer.design, need):
        # The problem now knows that design's full numbers, and how far its sample was off.
        answer = focus.answer(need, budget)
    if not answer.is_met and need.chance is not None:
        bold = pick_design(focus, replace(need, chance=None), budget)[1]
        raise NoDesignError(
            f"No design {'meets' if answer.is_impossible else 'was found that meets'} "
            f"{' and '.join(map(str, need.limits))} with a chance of {100 * need.chance:g} %. "
            f"The best that meets them on paper has a chance of {_percent(bold['chance'])}. "
            "Ask for less, or narrow the errors with `moosearch profile` and `moosearch calibrate`."
        )
    if not answer.is_met:
        raise NoDesignError(_why_none(focus, need, answer))
    design = _described(focus, answer.design)
    if np.isnan(design.values[need.metric.name]):
        raise NoDesignError(
            f"No design that meets the limits has a known {need.metric.name}. {_skipped(focus, need)}"
        )
    gap_note = _gap_note(answer, focus.problem.ranges_over(need))
    gap_note = f"{gap_note} {focus.problem.gap_remark(need, answer.gap)}".rstrip()
    details = {"need": need_text(need), "gap": answer.gap, "gap_note": gap_note}
    picked = replace(answer.design, values=answer.design.values.copy())
    picked.values[0, : len(design.values)] = list(design.values.values())
    return picked, with_risks(focus, need, picked, replace(design, details=design.details | details))


def with_risks(focus: Focus, need: Need, found: Batch, design: Design) -> Design:
    """``design`` with its margins, its chance of meeting the limits, and what to beware of."""
    details = focus.problem.margins(found.genes[0], need.limits) | _odds(focus, need, found)
    warnings = [_thin_margin(design, limit) for limit in need.limits if need.chance is None]
    warnings += [_skipped(focus, need), *_other_weights(design), *focus.problem.hints(need, found.genes[0])]
    warnings = [*design.warnings, *filter(None, warnings)]
    return replace(design, details=design.details | details, warnings=warnings)


def _odds(focus: Focus, need: Need, picked: Batch) -> dict[str, Any]:
    """The chance that the real design meets the limits, and what asking for one has cost."""
    problem, metric = focus.problem, need.metric
    chance = float(chances_of(problem, picked, need.limits)[0])
    known = problem.uncertainties(picked.genes, dict(zip(problem.metrics, picked.values.T, strict=False)))
    unknown = " and ".join(
        own.metric.name for own in need.limits if own.metric.name not in (*known, *problem.errorless)
    )
    if not any(limit.metric.name in known for limit in need.limits):
        note = f"The chance that was asked for changes nothing, since no error is known for {unknown}."
        return {"chance": chance, "chance_note": note * bool(need.chance and unknown), "without_chance": None}
    note, without = f"The chance that the real design meets the limits is {_percent(chance)}.", None
    if unknown:
        note += f" That takes {unknown} as exact, since no error is known."
    if need.chance is not None:
        bold = focus.answer(replace(need, chance=None), roughly=True)
        value, own = (float(focus.value(design, metric)[0]) for design in (bold.design, picked))
        without = {metric.name: value, "chance": float(chances_of(problem, bold.design, need.limits)[0])}
        note += (
            f" That safety costs {abs(own - value) / (abs(value) or 1):.1%}: at a chance of "
            f"{_percent(without['chance'])}, {metric.name} would be {metric.format(value)}."
            if own != value
            else " That safety costs nothing."
        )
    elif chance < _WORTH_ASKING_MORE:
        note += " --chance 0.9 finds a safer one."
    return {"chance": chance, "chance_note": note, "without_chance": without}


def _percent(chance: float) -> str:
    return "over 99 %" if chance >= 0.995 else f"{100 * chance:.0f} %"


def _described(focus: Focus, found: Batch) -> Design:
    return describe_design(focus.problem, found.genes[0], found.values[0])


def _gap_note(answer: Answer, ranged_over: str) -> str:
    name, over = answer.measured_on.name, f" over {ranged_over}" * bool(ranged_over)
    if answer.gap is None:
        return f"No bound is valid for {name} on this problem, so the gap to the optimum is unknown."
    if answer.gap == 0:
        return f"Proven: its {name} is the simulator's optimum{over}."
    gap = np.ceil(answer.gap * 1e4) / 1e4
    return f"Proven: its {name} is within {gap:.2%} of the simulator's optimum{over}."


def _other_weights(design: Design) -> list[str]:
    """A warning where the design is not of the quantised files that were named."""
    spec = design.specification
    if isinstance(spec, Specification) and published_refusal(spec.model, spec.engine):
        return [f"Warning: {note}" for note in published_notes(spec.model, spec.engine)]
    return []


def _thin_margin(design: Design, limit: Limit) -> str:
    metric = limit.metric
    value = design.values[metric.name]
    error = design.errors.get(metric.name, 0.0) * abs(value)
    if abs(limit.value - value) >= error:
        return ""
    return (
        f"{THIN_MARGIN}{limit} is {metric.format(abs(limit.value - value), 2)}, "
        f"inside the typical error of {metric.format(error, 2)}. The real design may miss this limit."
    )


def _skipped(focus: Focus, need: Need) -> str:
    """Name the hardware on which a number that the need rests on is blank."""
    for metric in (need.metric, *(limit.metric for limit in need.limits)):
        blank = focus.known[np.isnan(focus.value(focus.known, metric))]
        if len(blank):
            examples = blank.genes[np.unique(focus.problem.niches(blank.genes), return_index=True)[1]]
            labels = focus.problem.labels(blank.genes if metric.name == "score" else examples)
            names = labels.get("model" if metric.name == "score" else "hardware", ["some designs"])
            return (
                f"Skipped, since their {metric.name} is unknown: {', '.join(sorted(set(map(str, names))))}."
            )
    return ""


def _why_none(focus: Focus, need: Need, answer: Answer) -> str:
    opening = "No design meets" if answer.is_impossible else "No design was found that meets"
    nearest = focus.nearest_miss(need)
    if (
        nearest is None
        and need.conditions
        and not focus.problem.meets_conditions(answer.design.genes, need.conditions)[0]
    ):
        terms = " and ".join(map(str, (*need.conditions, *need.limits)))
        return f"{opening} {terms}. {_blocking_default(focus.problem, need)}".rstrip()
    if nearest is None:
        miss, limits = answer.design, " and ".join(map(str, need.limits)) or "the problem's own constraints"
    else:
        limit, miss = nearest
        others = " and ".join(str(other) for other in need.limits if other is not limit)
        limits = f"{limit} together with {others}" if others else str(limit)
    design = _described(focus, miss)
    if not design.feasible and not missed_limits(design, need.limits):
        # No limit is to blame: the design's reasons say what is.
        opening = (
            "No design can run within" if answer.is_impossible else "No design was found that runs within"
        )
    sentences = nearest_miss_sentences(design, need.limits)
    limits += "".join(f", where {condition}" for condition in need.conditions)
    parts = [f"{opening} {limits}.", _blocking_default(focus.problem, need), sentences, _skipped(focus, need)]
    return " ".join(filter(None, parts))


def _blocking_default(problem: Problem, need: Need) -> str:
    """Name a default that the user never chose, and without which the need can be met."""
    for setting, wider in problem.widened():
        focus = Focus(wider, Evaluator(wider).empty())
        if (answer := focus.answer(need, roughly=True)).is_met:
            design = _described(focus, answer.design)
            value = need.metric.format(design.values[need.metric.name])
            assignment = shlex.quote(setting.replace(": ", "=", 1))
            return (
                f'A default is what blocks it: with "{setting}" (--set {assignment}), '
                f"{design.name} meets the need, at {need.metric.name} {value}."
            )
    return ""
