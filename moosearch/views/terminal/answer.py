"""A pick as an answer on one screen, and designs side by side."""

import shlex
from collections.abc import Iterator, Sequence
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


def print_answer(design: Design, folder: Path, *, verbose: bool) -> None:
    """The design, what a plain format would give, the runners-up, the limits that bind, and the next step."""
    advice = design.advice
    assert isinstance(advice, Advice)
    print_lines([setup_text(design)], style="bold")
    print_lines([f"{design.name}: {design.labels['mix']}" if design.labels.get("mix") else design.name])
    names = [advice.need.metric.name, *(limit.metric.name for limit in advice.need.limits), *_HEADLINE]
    if design.values.get("replicas", 1) == 1:
        names.remove("total_throughput")
    shown = [name for name in dict.fromkeys(names) if name in design.values]
    print_table(None, [[f"  {_WORDS.get(name, name)}", design.number_text(name)] for name in shown])
    notes = [design[key] for key in ("headroom_note", "gap_note", "chance_note") if design.details.get(key)]
    print_lines([*notes, "", plain_text(design, advice)])
    if len(runners_up := advice.runners_up):
        columns = [key for key in ("model", "engine", "hardware", "devices", "batch") if key in runners_up]
        numbers = list(
            dict.fromkeys([advice.need.metric.name, *(own for own in _HEADLINE[:2] if own in design.values)])
        )
        print_lines([""])
        print_frame(runners_up[[*columns, *numbers]], title="Runners-up")
    metric = advice.need.metric
    binding = [
        f"{own.limit} binds: with {own.loosened}, {metric.name} would be {metric.format(own.value)}."
        for own in advice.relaxations
    ]
    chosen = advice.plain if advice.plain and advice.plain_will_do else design
    command = shlex.join(["moosearch", "export", str(folder), chosen.name, "--out", "deploy"])
    print_lines(["", *binding, *[""] * bool(binding), f"Next: {command}"])
    if verbose:
        print_lines([""])
        print_design(design)
    else:
        print_lines(_caveats(design))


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
    parts += [f"{labels.get('split')} split"] * ("split" in labels and labels["devices"] > 1)
    parts += [f"{labels.get('kv_cache')} KV cache"] * (labels.get("kv_cache", "F16") != "F16")
    if labels.get("cpu_expert_blocks"):
        parts.append(f"the experts of {labels['cpu_expert_blocks']} blocks on the host")
    if labels.get("cpu_blocks"):
        parts.append(f"{labels['cpu_blocks']} blocks on the host")
    return ", ".join(parts)


def plain_text(design: Design, advice: Advice) -> str:
    """The best plain format for the same need, and whether the mix is worth building."""
    plain, saving, metric = advice.plain, advice.saving, advice.need.metric
    if plain is None or saving is None:
        return "No plain format meets this need: only a mix does."
    if plain.name == design.name:
        what = (
            "the checkpoint as published" if plain["baseline"] == PUBLISHED else f"plain {plain['baseline']}"
        )
        return f"This is {what}, so there is no mix to build."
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
    text += f"{metric.name} {metric.format(plain[metric.name])}. "
    gain = (
        f"has {saving:.1%} less {metric.loss}"
        if metric.loss
        else f"{'adds' if advice.need.maximize else 'saves'} {saving:.1%}"
    )
    return (
        text
        + f"The mix {gain}"
        + (", so the plain one will do: it needs no build." if advice.plain_will_do else ".")
    )


def print_side_by_side(designs: Sequence[Design]) -> None:
    """A column for each design, and for two the change in each number from the first to the second."""
    rows, has_change = [], len(designs) == 2
    for key in designs[0].labels:
        cells = [cell_text(design.labels.get(key)) for design in designs]
        rows += [[key, *cells, *[""] * has_change]] * (key != "name")
    for key, metric in designs[0].metrics.items():
        first, last = designs[0].values[key], designs[-1].values[key]
        change = f"{last / first - 1:+.1%}" if first and abs(last / first - 1) >= 0.0005 else ""
        rows.append([key, *(metric.format(design.values[key]) for design in designs), *[change] * has_change])
    print_table(["", *(design.name for design in designs), *["change"] * has_change], rows)


def _caveats(design: Design) -> Iterator[str]:
    """Two lines: what may go wrong with this need, and what the numbers rest on."""
    margins = [own for own in design.warnings if own.startswith(THIN_MARGIN)]
    limits = [own.removeprefix(THIN_MARGIN).partition(" is ")[0] for own in margins]
    thin = [
        f"The real design may miss {' and '.join(limits)}: the margin is within the typical error."
    ] * bool(limits and not design.details.get("chance_note"))
    if risks := [*thin, *(own for own in design.warnings if own not in margins)]:
        yield " ".join(risks)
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
