"""A pick as an answer on one screen, and designs side by side."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from moosearch.design.published import PUBLISHED
from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.specification import Specification
from moosearch.views.terminal.console import cell_text, print_frame, print_lines, print_table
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
_WORDS = {"tokens_per_second": "speed for each user", "usd_per_million_tokens": "price of output"}
_WORDS_WITH_COPIES = {"throughput": "throughput of each copy", "memory": "memory of each copy"}
_SETUP = ("model", "engine", "hardware", "devices", "replicas", "batch")
_LEAST_CHANGE_SHOWN = 0.0005
_LEAST_GB_SHOWN = 0.1
_ACCURACY_BASES = {
    "prior": "accuracy is a prior until you run `moosearch profile`",
    "profile": "accuracy is profiled",
}
_PRICE_BASES = {"own": "prices are for owning", "rent": "prices are for renting"}


def print_answer(pick: Design, folder: Path, *, verbose: bool, by_name: bool = False) -> None:
    """What to deploy, what a mix gains, the runners-up, the limits that bind, and the next step.

    A pick that is asked for ``by_name`` is shown even where a plain format will do.
    """
    advice = pick.advice
    assert isinstance(advice, Advice)
    design = pick if by_name else advice.recommended(pick)
    print_lines([setup_text(design)], style="bold")
    print_lines([_name_and_mix(design)])
    print_table(None, _number_rows(design, advice))
    mix_verdict = [plain_text(pick, advice)] if design is pick else no_mix_sentences(pick, advice)
    print_lines([*design.verdicts(), "", *mix_verdict])
    _print_runners_up(design, advice)
    if advice.relaxations:
        print_lines(["", *(relaxation_sentence(found, advice.need.metric) for found in advice.relaxations)])
    command = shlex.join(["moosearch", "export", str(folder), design.name, "--out", _unused_folder()])
    print_lines(["", f"Next: {command}"])
    if verbose:
        print_lines([""])
        print_design(design)
    else:
        print_lines(_caveats(design))


def _number_rows(design: Design, advice: Advice) -> Iterator[list[str]]:
    names = [advice.need.metric.name, *(limit.metric.name for limit in advice.need.limits), *_HEADLINE]
    has_copies = design.values.get("replicas", 1) > 1
    if not has_copies:
        names.remove("total_throughput")
    words = _WORDS | (_WORDS_WITH_COPIES if has_copies else {})
    for name in dict.fromkeys(names):
        if name in design.values:
            yield [f"  {words.get(name, name)}", _number_text(design, name)]
            if name == "memory" and (on_host := design.details.get("host_memory_gb")):
                yield ["  of which offloaded", design.metrics[name].format(on_host)]


def _number_text(design: Design, name: str) -> str:
    """A phone's network takes megabytes."""
    metric, value = design.metrics[name], design.values[name]
    if metric.unit != "GB" or not value < _LEAST_GB_SHOWN:
        return design.number_text(name)
    interval = [1e3 * end for end in design.intervals[name]] if name in design.intervals else None
    return number_text(replace(metric, unit="MB"), 1e3 * value, interval)


def _print_runners_up(design: Design, advice: Advice) -> None:
    """Only with the columns in which one of them differs from ``design``."""
    if not len(table := advice.runners_up):
        return
    facts = design.labels | design.values
    shown = [key for key in _SETUP if key in table]
    where = [key for key in shown if key == "hardware" or (table[key] != facts[key]).any()]
    numbers = [advice.need.metric.name, *(name for name in _HEADLINE[:2] if name in design.values)]
    print_lines([""])
    print_frame(table[list(dict.fromkeys([*where, *numbers]))], title="Runners-up")


def _unused_folder() -> str:
    """One that holds no earlier export, whose files would mix with this one's."""
    names = chain(["deploy"], (f"deploy-{number}" for number in count(2)))
    return next(name for name in names if not Path(name).exists())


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
    """Its split, its KV cache and its offload, where they are not the usual ones."""
    labels, parts = design.labels, []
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
    where = []
    if "hardware" in plain.labels:
        where.append(f"{plain.labels.get('devices', 1)} x {plain.labels['hardware']}")
    for key in ("model", "engine", "batch"):
        if plain.labels.get(key) != design.labels.get(key):
            where.append(f"{key} {plain[key]}")
    place = f" ({', '.join(where)})" if where else ""
    text = f"The best plain format is {plain.baseline}{place}: "
    text += f"{metric.name} {metric.format(plain[metric.name])}. The mix {_gain_text(advice)}"
    return text + (", so the plain one will do." if advice.plain_will_do else ".")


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
    need, saving = advice.need, advice.saving or 0.0
    if saving < _LEAST_CHANGE_SHOWN:
        return "gains nothing"
    if need.metric.loss:
        return f"has {saving:.1%} {'less' if need.maximize else 'more'} {need.metric.loss}"
    return f"{'adds' if need.maximize else 'saves'} {saving:.1%}"


def print_side_by_side(designs: Sequence[Design]) -> None:
    """A column for each design, and for two the change in each number from the first to the second.

    Names, labels and numbers stand apart, since together they are wider than a terminal.
    """
    headings = [f"#{number}" for number in range(1, len(designs) + 1)]
    for heading, design in zip(headings, designs, strict=True):
        print_lines([f"{heading} {_name_and_mix(design)}"])
    labels = [key for key in designs[0].labels if key not in ("name", "mix")]
    print_lines([""])
    label_rows = [[key, *(cell_text(design.labels.get(key)) for design in designs)] for key in labels]
    print_table(["", *headings], label_rows)
    rows = []
    for key, metric in designs[0].metrics.items():
        first, last = designs[0].values[key], designs[-1].values[key]
        change = last / first - 1 if first else 0.0
        cells = [design.values[key] for design in designs]
        change_text = f"{change:+.1%}" if abs(change) >= _LEAST_CHANGE_SHOWN else ""
        rows.append([key, *cells, metric.unit, change_text])
    header = ["", *headings, "unit"]
    if len(designs) == 2:
        header.append("change")
    print_lines([""])
    print_table(header, (row[: len(header)] for row in rows))


def _name_and_mix(design: Design) -> str:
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

    bases = []
    if "confidence" in design.columns:
        bases.append(f"Speed is simulated ({design.columns['confidence']})")
    if design.columns.get("sensitivity") in _ACCURACY_BASES:
        bases.append(_ACCURACY_BASES[design.columns["sensitivity"]])
    if design.details.get("pricing") in _PRICE_BASES:
        bases.append(_PRICE_BASES[design.details["pricing"]])
    yield f"{'; '.join(bases)}. --verbose has the rest." if bases else "--verbose has the rest."
