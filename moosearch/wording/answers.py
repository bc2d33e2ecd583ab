"""What is said of a design that meets a need: its proof, its chance, and what to beware of."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from moosearch.search.alternatives import Relaxation
from moosearch.search.metrics import Metric
from moosearch.search.need import Condition, Limit, Need
from moosearch.search.recommendation import Proof, Recommendation
from moosearch.search.space import Scope
from moosearch.wording.numbers import chance_text, counts_text, names_text

#: Below this chance, an answer tells how to ask for a safer design.
_WORTH_ASKING_MORE = 0.8
#: How a list of names is spoken of: the noun for many, and what follows the phrase.
_SCOPE_NAMES = {
    "model": ("models", ""),
    "engine": ("engines", ""),
    "hardware": ("kinds of hardware", ""),
    "split": ("splits", " split"),
    "kv_cache": ("kinds of", " KV cache"),
}
_UNLIMITED = {"plan": "every plan", "offload": "offload", "replicas": "any replicas"}


def need_text(need: Need) -> str:
    text = f"{'maximize' if need.maximize else 'minimize'} {need.metric.name}"
    if need.limits or need.conditions:
        text += " where " + ", ".join(map(str, [*need.limits, *need.conditions]))
    if need.chance is not None:
        text += f" with chance {need.chance}"
    return text


def proof_text(proof: Proof, *, whose: str = "its") -> str:
    """How far the answer can be from the best design, and why no more is proven."""
    name = proof.metric.name
    over = f" over {_scope_text(proof.scope)}" if proof.scope else ""
    if proof.gap is None:
        text = f"No bound is valid for {name} on this problem, so the gap to the optimum is unknown."
        if proof.is_verified:
            text += (
                " A queue's percentiles are no sums over layers, so only the bill has a bound. It is the "
                "best of every preset and of the optimal trades of accuracy against time and bytes."
            )
        return text
    if proof.gap == 0:
        return f"Proven: {whose} {name} is the simulator's optimum{over}."
    rounded_up = math.ceil(proof.gap * 1e4) / 1e4
    text = f"Proven: {whose} {name} is within {rounded_up:.2%} of the simulator's optimum{over}."
    if proof.is_verified:
        text += " The bound leaves out queueing, so the true gap may well be none."
    return text


def _scope_text(scope: Scope) -> str:
    phrases = []
    for label, values in scope.items():
        listed: Sequence[Any] = values
        if not listed:
            phrases.append(_UNLIMITED.get(label, f"any {label}"))
        elif isinstance(listed[0], int):
            phrases.append(counts_text(listed, label))
        else:
            plural_noun, ending = _SCOPE_NAMES.get(label, (f"kinds of {label}", ""))
            phrases.append(names_text(listed, plural_noun) + ending)
    return "; ".join(phrases)


def chance_sentences(answer: Recommendation) -> str:
    """The chance that the real design meets the limits, and what asking for one has cost. It may be empty."""
    need, estimate = answer.need, answer.estimate
    limited = [limit.metric.name for limit in need.limits]
    taken_as_exact = " and ".join(name for name in limited if not estimate.has_known_error(name))
    if not answer.has_uncertain_limits:
        if need.chance is not None and taken_as_exact:
            return (
                "The chance that was asked for changes nothing, "
                f"since no error is known for {taken_as_exact}."
            )
        return ""
    sentences = [f"The chance that the real design meets the limits is {chance_text(answer.chance)}."]
    if taken_as_exact and answer.stored_chance is None:
        sentences.append(f"That takes {taken_as_exact} as exact, since no error is known.")
    if answer.on_paper is not None:
        sentences.append(_price_of_safety(need.metric, answer.value(need.metric), *answer.on_paper))
    elif answer.chance < _WORTH_ASKING_MORE:
        sentences.append("--chance 0.9 finds a safer one.")
    return " ".join(sentences)


def _price_of_safety(metric: Metric, value: float, value_on_paper: float, chance_on_paper: float) -> str:
    if value == value_on_paper:
        return "That safety costs nothing."
    share = abs(value - value_on_paper) / (abs(value_on_paper) or 1)
    return (
        f"That safety costs {share:.1%}: at a chance of {chance_text(chance_on_paper)}, "
        f"{metric.name} would be {metric.format(value_on_paper)}."
    )


def loosened_text(relaxation: Relaxation) -> str:
    if isinstance(relaxation.binding, Condition):
        return f"any {relaxation.binding.label}"
    return str(relaxation.loosened)


def relaxation_sentence(relaxation: Relaxation, metric: Metric) -> str:
    value = metric.format(relaxation.value)
    return f"{relaxation.binding} binds: with {loosened_text(relaxation)}, {metric.name} would be {value}."


def thin_margin_warning(limit: Limit, value: float, typical_error: float) -> str:
    """``typical_error`` is in the metric's own unit."""
    metric = limit.metric
    margin = abs(limit.value - value)
    margin_text = metric.format(margin, 2) if margin >= typical_error / 1000 else "next to nothing"
    return (
        f"Warning: the margin on {limit} is {margin_text}, "
        f"inside the typical error of {metric.format(typical_error, 2)}. The real design may miss this limit."
    )


def thin_margins_sentence(limits: Iterable[Limit]) -> str:
    """All the `thin_margin_warning` of a design in short."""
    return (
        f"The real design may miss {' and '.join(map(str, limits))}: the margin is within the typical error."
    )


def skipped_sentence(metric: Metric, names: Iterable[str]) -> str:
    return f"Skipped, since their {metric.name} is unknown: {', '.join(sorted(set(names)))}."


def missed_limit_sentence(limit: Limit, value: float) -> str:
    return f"Its {limit.metric.name} is {limit.metric.format(value, 5)}, which misses {limit}."
