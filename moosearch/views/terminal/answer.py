"""A pick as an answer on one screen.

From top to bottom it says what to deploy, its main numbers, whether a mix of formats is worth building, the
runners-up, the limits that bind, the next command, and the caveats. A *plain* format is a uniform format or a
preset, which needs no mix to be built.
"""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from moosearch.design.published import PUBLISHED
from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.specification import Specification
from moosearch.views.terminal.console import print_frame, print_lines, print_table
from moosearch.views.terminal.tables import print_design
from moosearch.wording.answers import proof_text, relaxation_sentence, thin_margins_sentence
from moosearch.wording.numbers import number_text
from moosearch.wording.serving import request_sentence, traffic_sentences

#: The numbers that an answer shows, beside those of its need, where its problem has them.
_HEADLINE = (
    "accuracy",
    "tokens_per_second",
    "usd_per_million_tokens",
    "latency",
    "throughput",
    "memory",
    "replicas",
    "total_throughput",
    "utilization",
    "usd_per_month",
)
#: What the rows of some metrics are called in place of their names.
_WORDS = {"tokens_per_second": "speed for each user", "usd_per_million_tokens": "price of output"}
_WORDS_WITH_COPIES = {"throughput": "throughput of each copy", "memory": "memory of each copy"}
#: The columns that may say where a runner-up runs.
_SETUP = ("model", "engine", "hardware", "devices", "replicas", "batch")
#: A smaller change would be printed as 0.0%.
LEAST_CHANGE_SHOWN = 0.0005
#: The numbers that a runner-up shows, beside the one that was asked for.
_OF_RUNNERS_UP = ("accuracy", "tokens_per_second")
#: A smaller size, such as that of a phone's network, is shown in megabytes.
_LEAST_GB_SHOWN = 0.1
_ACCURACY_BASES = {
    "prior": "accuracy is a prior until you run `moosearch profile`",
    "profile": "accuracy is profiled",
}
_PRICE_BASES = {"own": "prices are for owning", "rent": "prices are for renting"}


def print_answer(pick: Design, folder: Path, *, verbose: bool, by_name: bool = False) -> None:
    """Print the answer for ``pick``, or for the plain format that does nearly as well.

    Args:
        pick: A design that was picked for a need, and so has advice.
        folder: The run's folder, for the next command.
        verbose: Whether the whole design follows, in place of the caveats.
        by_name: Whether the pick was asked for by its name. It is then shown even if a plain format will do.
    """
    advice = pick.advice
    assert isinstance(advice, Advice)
    design = pick if by_name else advice.recommended(pick)
    print_lines([setup_text(design)], style="bold")
    print_lines([name_and_mix(design)])
    print_table(None, _number_rows(design, advice))
    about_the_mix = [plain_text(pick, advice)] if design is pick else no_mix_sentences(pick, advice)
    print_lines([*design.verdicts(), "", *about_the_mix])
    _print_runners_up(design, advice)
    if advice.relaxations:
        sentences = [relaxation_sentence(relaxation, advice.need.metric) for relaxation in advice.relaxations]
        print_lines(["", *sentences])
    command = shlex.join(["moosearch", "export", str(folder), design.name, "--out", _unused_folder()])
    print_lines(["", f"Next: {command}"])
    if verbose:
        print_lines([""])
        print_design(design)
    else:
        print_lines(_caveats(design))


def _number_rows(design: Design, advice: Advice) -> Iterator[list[str]]:
    """A row for the need's objective, for each of its limits, and for each headline number."""
    limited = [limit.metric.name for limit in advice.need.limits]
    has_copies = design.values.get("replicas", 1) > 1
    names = [advice.need.metric.name, *limited, *_HEADLINE]
    if not has_copies:
        # With one copy it would repeat the throughput. If the need names it too, one mention stays.
        names.remove("total_throughput")
    words = _WORDS | _WORDS_WITH_COPIES if has_copies else _WORDS
    offloaded_gb = design.details.get("host_memory_gb")
    for name in dict.fromkeys(names):
        if name not in design.values:
            continue
        yield [f"  {words.get(name, name)}", _number_text(design, name)]
        if name == "memory" and offloaded_gb:
            yield ["  of which offloaded", design.metrics[name].format(offloaded_gb)]


def _number_text(design: Design, name: str) -> str:
    """A metric's value with its unit and its interval."""
    metric, value = design.metrics[name], design.values[name]
    if metric.unit == "GB" and value < _LEAST_GB_SHOWN:
        interval_mb = [1e3 * end for end in design.intervals[name]] if name in design.intervals else None
        return number_text(replace(metric, unit="MB"), 1e3 * value, interval_mb)
    return design.number_text(name)


def _print_runners_up(design: Design, advice: Advice) -> None:
    """Print their hardware, any other setting in which one differs from ``design``, and a few numbers."""
    table = advice.runners_up
    if len(table) == 0:
        return
    facts = design.labels | design.values
    columns = []
    for key in _SETUP:
        if key in table and (key == "hardware" or (table[key] != facts[key]).any()):
            columns.append(key)
    columns.append(advice.need.metric.name)
    columns += [name for name in _OF_RUNNERS_UP if name in design.values]
    print_lines([""])
    print_frame(table[list(dict.fromkeys(columns))], title="Runners-up")


def _unused_folder() -> str:
    """The name of a folder that holds no earlier export, whose files would mix with this one's."""
    name, number = "deploy", 1
    while Path(name).exists():
        number += 1
        name = f"deploy-{number}"
    return name


def setup_text(design: Design) -> str:
    """Where a design runs, in words."""
    labels = design.labels
    if "hardware" not in labels:
        return design.name
    where = f"{labels.get('devices', 1)} x {labels['hardware']}"
    if design.values.get("replicas", 1) > 1:
        where = f"{design.values['replicas']:.0f} copies of {where}"
    parts = [f"{labels.get('model', design.name)} on {where}"]
    if "engine" in labels:
        parts.append(str(labels["engine"]))
    if "batch" in labels:
        parts.append(f"batch {labels['batch']}")
    return ", ".join([*parts, *settings_words(design)])


def settings_words(design: Design) -> list[str]:
    """A design's split, KV cache and offload, where they are not the usual ones."""
    labels = design.labels
    parts = []
    if "split" in labels and labels["devices"] > 1:
        parts.append(f"{labels['split']} split")
    if labels.get("kv_cache", "F16") != "F16":
        parts.append(f"{labels['kv_cache']} KV cache")
    if labels.get("cpu_expert_blocks"):
        parts.append(f"the experts of {labels['cpu_expert_blocks']} blocks on the host")
    if labels.get("cpu_blocks"):
        parts.append(f"{labels['cpu_blocks']} blocks on the host")
    return parts


def plain_text(design: Design, advice: Advice) -> str:
    """The best plain format for the same need, and whether the mix is worth building."""
    plain, saving, metric = advice.plain, advice.saving, advice.need.metric
    if plain is None or saving is None:
        return "No plain format meets this need: only a mix does."
    if plain.name == design.name:
        return f"This is {_plain_name(plain)}, so there is no mix to build."
    text = (
        f"The best plain format is {plain.baseline}{_plain_setup(plain, design)}: "
        f"{metric.name} {metric.format(plain[metric.name])}. The mix {_gain_text(advice)}"
    )
    return f"{text}, so the plain one will do." if advice.plain_will_do else f"{text}."


def _plain_setup(plain: Design, mix: Design) -> str:
    """In brackets, the hardware of ``plain`` and the settings in which it differs from ``mix``."""
    parts = []
    if "hardware" in plain.labels:
        parts.append(f"{plain.labels.get('devices', 1)} x {plain.labels['hardware']}")
    for key in ("model", "engine", "batch"):
        if plain.labels.get(key) != mix.labels.get(key):
            parts.append(f"{key} {plain[key]}")
    return f" ({', '.join(parts)})" if parts else ""


def no_mix_sentences(pick: Design, advice: Advice) -> list[str]:
    """Why a plain format takes the place of ``pick``, and the proof that no mix does much better."""
    assert advice.plain is not None and pick.recommendation and pick.recommendation.proof
    return [
        f"This is {_plain_name(advice.plain)}. The best mix, {pick.name}, {_gain_text(advice)}, "
        "so it is not worth building.",
        proof_text(pick.recommendation.proof, whose="that mix's"),
    ]


def _plain_name(plain: Design) -> str:
    return "the checkpoint as published" if plain.baseline == PUBLISHED else f"plain {plain.baseline}"


def _gain_text(advice: Advice) -> str:
    """What the mix gains over the best plain format, as the predicate of a sentence."""
    need, saving = advice.need, advice.saving or 0.0
    if saving < LEAST_CHANGE_SHOWN:
        return "gains nothing"
    if need.metric.loss:
        return f"has {saving:.1%} {'less' if need.maximize else 'more'} {need.metric.loss}"
    return f"{'adds' if need.maximize else 'saves'} {saving:.1%}"


def name_and_mix(design: Design) -> str:
    """A design's name, followed by its mix of formats if its problem gives one."""
    return f"{design.name}: {design.labels['mix']}" if design.labels.get("mix") else design.name


def _caveats(design: Design) -> Iterator[str]:
    """What may go wrong with this need, and what the numbers rest on."""
    risks = [*design.explanation.warnings, *design.cautions]
    # Where the chance is stated, it says more than the margins would.
    if design.thin_margins and not design.details["chance_note"]:
        risks.insert(0, thin_margins_sentence(design.thin_margins))
    if risks:
        yield " ".join(risks)

    # Every speed and price rests on the size of a request, which the user may never have chosen.
    spec = design.specification
    if isinstance(spec, Specification) and spec.service is not None:
        yield traffic_sentences(spec.service.traffic)
    elif isinstance(spec, Specification) and spec.deployment is not None:
        yield request_sentence(spec.workload)

    yield _basis_text(design)


def _basis_text(design: Design) -> str:
    """What the speed, the accuracy and the prices rest on, as far as the design's problem says."""
    bases = []
    if "confidence" in design.columns:
        bases.append(f"Speed is simulated ({design.columns['confidence']})")
    if design.columns.get("sensitivity") in _ACCURACY_BASES:
        bases.append(_ACCURACY_BASES[design.columns["sensitivity"]])
    if design.details.get("pricing") in _PRICE_BASES:
        bases.append(_PRICE_BASES[design.details["pricing"]])
    return f"{'; '.join(bases)}. --verbose has the rest." if bases else "--verbose has the rest."
