"""A pick as an answer on one screen.

From top to bottom it says what to deploy, what that costs, how likely it is to hold, and the next command.
Then come its main numbers, the advice, the runners-up, the limits that bind, and the caveats.
"""

import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.refined import MEASURED_KL
from moosearch.search.need import Need
from moosearch.views.answer_text import (
    advice_sentences,
    bill_sentences,
    caveats,
    opening_sentences,
    risk_sentences,
)
from moosearch.views.terminal.console import print_frame, print_lines, print_table
from moosearch.views.terminal.tables import print_design
from moosearch.wording.answers import EACH_MODEL_HAS_ITS_OWN_ACCURACY, relaxation_sentence
from moosearch.wording.numbers import number_text

#: The numbers that an answer shows, beside those of its need, where its problem has them.
_HEADLINE = (
    "accuracy",
    "tokens_per_second",
    "usd_per_million_tokens",
    "latency",
    "throughput",
    "memory",
    "replicas",
    "prefill_replicas",
    "total_throughput",
    "utilization",
    "usd_per_month",
)
#: What the rows of some metrics are called in place of their names.
_WORDS = {"tokens_per_second": "speed for each user", "usd_per_million_tokens": "price of output"}
_WORDS_WITH_COPIES = {"throughput": "throughput of each copy", "memory": "memory of each copy"}
_WORDS_WITH_TWO_POOLS = {
    "replicas": "decode replicas",
    "prefill_replicas": "prefill replicas",
    "throughput": "throughput per decode copy",
    "memory": "memory of a decode copy",
}
_PARTS_ON_THE_HOST = {"host_memory_gb": "offloaded", "looked_up_on_host_gb": "on the host"}
#: The columns that may say where another design runs.
_SETUP = (
    "model",
    "engine",
    "hardware",
    "devices",
    "replicas",
    "prefill_hardware",
    "prefill_replicas",
    "batch",
    "draft_tokens",
    "mlp_kept",
    "experts_kept",
)
#: The numbers that another design shows, beside the one that was asked for.
_OF_OTHER_DESIGNS = ("accuracy", "tokens_per_second")
#: A smaller size, such as that of a phone's network, is shown in megabytes.
_LEAST_GB_SHOWN = 0.1


def print_answer(design: Design, folder: Path, *, verbose: bool) -> None:
    """Print the answer to a need.

    Args:
        design: A design that was picked for a need. Unless it is from a refined front, it has advice.
        folder: The run's folder, for the next command.
        verbose: Whether the whole design follows, with its proof, in place of the caveats.
    """
    assert design.recommendation is not None
    print_lines(opening_sentences(design), style="bold")
    command = shlex.join(["moosearch", "export", str(folder), design.name, "--out", _unused_folder()])
    print_lines([*risk_sentences(design), f"Next: {command}", ""])
    print_table(None, _number_rows(design, design.recommendation.need))
    if isinstance(design.advice, Advice):
        _print_advice(design, design.advice)
    else:
        print_lines([""])
    if verbose:
        print_design(design, already_said=risk_sentences(design))
    else:
        *others, last = caveats(design) or [""]
        print_lines([*others, f"{last} --verbose has the rest.".strip()])


def _print_advice(design: Design, advice: Advice) -> None:
    print_lines(["", *advice_sentences(design, advice)])

    if len(advice.best_of_each_model):
        _print_others(design, advice.best_of_each_model, "The best of each model", ["score"])
        print_lines([EACH_MODEL_HAS_ITS_OWN_ACCURACY])
    elif len(advice.runners_up):
        _print_others(design, advice.runners_up, "Runners-up", [])
    binding = [relaxation_sentence(relaxation, advice.need.metric) for relaxation in advice.relaxations]
    print_lines(["", *binding])


def _number_rows(design: Design, need: Need) -> Iterator[list[str]]:
    """A row for the need's objective, for each of its limits, and for each headline number."""
    limited = [limit.metric.name for limit in need.limits]
    has_copies = design.values.get("replicas", 1) > 1
    headline = list(_HEADLINE)
    if not has_copies:
        # With one copy it would repeat the throughput.
        headline.remove("total_throughput")
    if bill_sentences(design):
        # Those price input and output apart, and this charges the whole bill to the output.
        headline.remove("usd_per_million_tokens")
    measured = [] if math.isnan(design.values.get(MEASURED_KL, math.nan)) else [MEASURED_KL]
    names = [need.metric.name, *limited, *measured, *headline]
    words = _WORDS | _WORDS_WITH_COPIES if has_copies else _WORDS
    if design.labels.get("disaggregated"):
        words = words | _WORDS_WITH_TWO_POOLS
    elif "prefill_replicas" not in (need.metric.name, *limited):
        names.remove("prefill_replicas")
    for name in dict.fromkeys(names):
        if name not in design.values:
            continue
        yield [f"  {words.get(name, name)}", _number_text(design, name)]
        for key, words_for_it in _PARTS_ON_THE_HOST.items():
            if name == "memory" and design.details.get(key):
                yield [f"  of which {words_for_it}", design.metrics[name].format(design.details[key])]


def _number_text(design: Design, name: str) -> str:
    """A metric's value with its unit and its interval."""
    metric, value = design.metrics[name], design.values[name]
    if metric.unit == "GB" and value < _LEAST_GB_SHOWN:
        interval_mb = [1e3 * end for end in design.intervals[name]] if name in design.intervals else None
        return number_text(replace(metric, unit="MB"), 1e3 * value, interval_mb)
    return design.number_text(name)


def _print_others(design: Design, others: pd.DataFrame, title: str, more_numbers: list[str]) -> None:
    """Print their hardware, any other setting in which one differs from ``design``, and a few numbers."""
    assert design.recommendation is not None
    facts = design.labels | design.values
    columns = []
    for key in _SETUP:
        if key not in others or key not in facts:
            continue
        # With two pools, the count of one alone would mislead.
        is_always_shown = key == "hardware" or (key.endswith("replicas") and facts.get("disaggregated"))
        if is_always_shown or (others[key] != facts[key]).any():
            columns.append(key)
    numbers = [design.recommendation.need.metric.name, *more_numbers, *_OF_OTHER_DESIGNS]
    columns += [name for name in numbers if name in design.values]
    print_lines([""])
    print_frame(others[list(dict.fromkeys(columns))], title=title)


def _unused_folder() -> str:
    """The name of a folder that holds no earlier export, whose files would mix with this one's."""
    name, number = "deploy", 1
    while Path(name).exists():
        number += 1
        name = f"deploy-{number}"
    return name
