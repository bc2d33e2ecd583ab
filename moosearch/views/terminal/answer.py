"""A pick as an answer on one screen, and designs side by side."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from moosearch.design.published import PUBLISHED
from moosearch.runs.design import Design
from moosearch.runs.picking.advice import Advice
from moosearch.runs.picking.pick import THIN_MARGIN
from moosearch.views.terminal.console import cell_text, print_frame, print_lines, print_table
from moosearch.views.terminal.tables import print_design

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
#: Every speed and price rests on the size of a request, which the user may never have chosen.
_REQUEST_NOTES = ("A request has ", "The traffic is ")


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
    notes = [design[key] for key in ("headroom_note", "gap_note", "chance_note") if design.details.get(key)]
    verdict = [plain_text(pick, advice)] if design is pick else no_mix_sentences(pick, advice)
    print_lines([*notes, "", *verdict])
    _print_runners_up(design, advice)
    metric = advice.need.metric
    binding = [
        f"{own.limit} binds: with {own.loosened}, {metric.name} would be {metric.format(own.value)}."
        for own in advice.relaxations
    ]
    command = shlex.join(["moosearch", "export", str(folder), design.name, "--out", _unused_folder()])
    print_lines(["", *binding, *[""] * bool(binding), f"Next: {command}"])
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
    ends = [1e3 * end for end in design.intervals.get(name, (0.0, 0.0))]
    metrics = {name: replace(metric, unit="MB")}
    return replace(design, values={name: 1e3 * value}, metrics=metrics, intervals={name: ends}).number_text(
        name
    )


def _print_runners_up(design: Design, advice: Advice) -> None:
    """Only with the columns in which one of them differs from ``design``."""
    if not len(table := advice.runners_up):
        return
    own = design.labels | design.values
    where = [key for key in _SETUP if key in table and (key == "hardware" or (table[key] != own[key]).any())]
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
    replicas = design.values.get("replicas", 1)
    where = f"{labels.get('devices', 1)} x {labels['hardware']}"
    parts = [f"{labels.get('model', design.name)} on {f'{replicas:.0f} copies of ' * (replicas > 1)}{where}"]
    parts += [str(labels["engine"])] * ("engine" in labels) + [f"batch {labels.get('batch')}"] * (
        "batch" in labels
    )
    return ", ".join([*parts, *settings_words(design)])


def settings_words(design: Design) -> list[str]:
    """Its split, its KV cache and its offload, where they are not the usual ones."""
    labels = design.labels
    parts = [f"{labels.get('split')} split"] * ("split" in labels and labels["devices"] > 1)
    parts += [f"{labels.get('kv_cache')} KV cache"] * (labels.get("kv_cache", "F16") != "F16")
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
    where = (
        [f"{plain.labels.get('devices', 1)} x {plain.labels['hardware']}"]
        if "hardware" in plain.labels
        else []
    )
    where += [
        f"{key} {plain[key]}"
        for key in ("model", "engine", "batch")
        if plain.labels.get(key) != design.labels.get(key)
    ]
    place = f" ({', '.join(where)})" if where else ""
    text = f"The best plain format is {plain['baseline']}{place}: "
    text += f"{metric.name} {metric.format(plain[metric.name])}. The mix {_gain_text(advice)}"
    return text + (", so the plain one will do." if advice.plain_will_do else ".")


def no_mix_sentences(pick: Design, advice: Advice) -> list[str]:
    """Why a plain format takes the place of ``pick``, and the proof that no mix does much better."""
    assert advice.plain is not None
    return [
        f"This is {_plain_name(advice.plain)}. The best mix, {pick.name}, {_gain_text(advice)}, "
        "so it is not worth building.",
        pick["gap_note"].replace("Proven: its ", "Proven: that mix's "),
    ]


def _plain_name(plain: Design) -> str:
    return "the checkpoint as published" if plain["baseline"] == PUBLISHED else f"plain {plain['baseline']}"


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
    print_table(
        ["", *headings], ([key, *(cell_text(own.labels.get(key)) for own in designs)] for key in labels)
    )
    rows = []
    for key, metric in designs[0].metrics.items():
        first, last = designs[0].values[key], designs[-1].values[key]
        change = last / first - 1 if first else 0.0
        cells = [design.values[key] for design in designs]
        rows.append([key, *cells, metric.unit, f"{change:+.1%}" * (abs(change) >= _LEAST_CHANGE_SHOWN)])
    header = ["", *headings, "unit", *["change"] * (len(designs) == 2)]
    print_lines([""])
    print_table(header, (row[: len(header)] for row in rows))


def _name_and_mix(design: Design) -> str:
    return f"{design.name}: {design.labels['mix']}" if design.labels.get("mix") else design.name


def _caveats(design: Design) -> Iterator[str]:
    """What may go wrong with this need, and what the numbers rest on."""
    margins = [own for own in design.warnings if own.startswith(THIN_MARGIN)]
    limits = [own.removeprefix(THIN_MARGIN).partition(" is ")[0] for own in margins]
    thin = [
        f"The real design may miss {' and '.join(limits)}: the margin is within the typical error."
    ] * bool(limits and not design.details.get("chance_note"))
    if risks := [*thin, *(own for own in design.warnings if own not in margins)]:
        yield " ".join(risks)
    yield from (note for note in design.notes if note.startswith(_REQUEST_NOTES))
    basis = {
        "prior": "accuracy is a prior until you run `moosearch profile`",
        "profile": "accuracy is profiled",
    }
    parts = [f"Speed is simulated ({design.labels['confidence']})" if "confidence" in design.labels else ""]
    parts += [basis.get(design.labels.get("sensitivity", ""), "")]
    parts += [
        {"own": "prices are for owning", "rent": "prices are for renting"}.get(
            design.details.get("pricing", ""), ""
        )
    ]
    yield f"{'; '.join(filter(None, parts))}. --verbose has the rest.".lstrip(". ")
