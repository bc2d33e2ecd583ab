"""One HTML file in which to explore a run, offline.

The text and the tables are plain HTML. The plots are drawn by plotly.js, which travels inside the file with
the data, both compressed: that is a third of their size, and leaves no user's text inside a script.
"""

import base64
import gzip
import html
import json
import string
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from plotly.offline import get_plotlyjs

from moosearch.errors import InputError
from moosearch.inputs.storage import write_text
from moosearch.inputs.text import PathLike
from moosearch.runs.design import Design
from moosearch.runs.run import Run, as_run
from moosearch.runs.stored.folder import reading
from moosearch.views.front_data import front_of
from moosearch.views.report.page_data import report_data
from moosearch.views.style import axis_title
from moosearch.views.terminal.console import cell_text
from moosearch.views.terminal.details import confidence_text, discovered_title, makeup_text

_VERIFICATION_COLUMNS = ("subject", "quantity", "unit", "predicted", "measured", "standard_error")


def report(run: Run | PathLike, out: PathLike | None = None) -> Path:
    """Write a run's report: one HTML file that needs no network.

    Args:
        run: A run, or its folder.
        out: The file. Default: ``report.html`` in the run's folder.

    Example::

        ms.report("runs/demo")
    """
    run = as_run(run)
    path = run.folder / "report.html" if out is None else Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report is an HTML file, so its name must end in .html.")
    front = front_of(run)
    picks = [run.design(name) for name in run.attachments("picks")]
    models = front["model"].dropna().unique() if "model" in front else []
    with reading(run.folder, "run"):
        sections = "\n".join([*_discovered(run), *_picks(run, picks), *_verifications(run)])
        data = report_data(run, picks)
    page = string.Template(_asset("report.html")).substitute(
        title=html.escape(str(models[0]) if len(models) == 1 else run.folder.resolve().name),
        headline=_paragraphs(line.removeprefix(f"{run.folder}: ") for line in run.headline()),
        sections=sections,
        assumptions="".join(
            f"<li>{html.escape(note)}</li>" for note in run.notes or ["The problem states none."]
        ),
        config=html.escape(
            yaml.safe_dump(run.config, sort_keys=False, default_flow_style=None, allow_unicode=True)
        ),
        versions=html.escape(
            ", ".join(f"{name} {version}" for name, version in run.info["versions"].items())
        ),
        data=_packed(json.dumps(data, separators=(",", ":"))),
        plotly=_packed(get_plotlyjs()),
        style=_asset("report.css"),
        script=_asset("report_design.js") + _asset("report.js"),
    )
    write_text(path, page)
    return path


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("data", name).read_text(encoding="utf-8")


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{html.escape(str(line))}</p>" for line in lines)


def _cell(value: Any) -> str:
    kind = ' class="number"' if isinstance(value, int | float) else ""
    return f"<td{kind}>{html.escape(cell_text(value))}</td>"


def _table(header: Iterable[str], rows: Iterable[str]) -> str:
    heads = "".join(f"<th>{html.escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table><thead><tr>{heads}</tr></thead><tbody>{body}</tbody></table></div>'


def _design_table(run: Run, purpose: str, designs: Sequence[tuple[Design, str, list[str]]]) -> str:
    """A row for each design, from the design, what it is for, and remarks on it."""
    rows = []
    for design, reason, remarks in designs:
        name = html.escape(design.name)
        facts = filter(None, [makeup_text(design), confidence_text(design), *remarks])
        first = f'<td><button data-design="{name}">{name}</button>{_paragraphs(facts)}</td>'
        rows.append(first + "".join(map(_cell, [reason, *(design.values[m.name] for m in run.objectives)])))
    return _table(["design", purpose, *map(axis_title, run.objectives)], rows)


def _discovered(run: Run) -> Iterator[str]:
    designs = [
        (run.design(row["name"]), row["best_for"], list[str]()) for row in run.discovered().to_dict("records")
    ]
    table = _design_table(run, "best for", designs)
    yield f'<section id="discovered"><h2>{discovered_title(run)}</h2>{table}</section>'


def _picks(run: Run, picks: Sequence[Design]) -> Iterator[str]:
    if picks:
        designs = [(pick, pick.details["need"], [pick.details["gap_note"], *pick.warnings]) for pick in picks]
        yield f'<section id="picks"><h2>Saved picks</h2>{_design_table(run, "need", designs)}</section>'


def _verifications(run: Run) -> Iterator[str]:
    parts = []
    for record in run.attachments("verifications").values():
        method = "Measured by {measured_by} on {tokens:,} tokens of {text}, on {machine}."
        if "requests" in record:
            method = (
                "Measured by {measured_by} on {requests:,} requests, at {requests_per_second:.3g} a second."
            )
        method = method.format(**record)
        rows = ("".join(_cell(row[column]) for column in _VERIFICATION_COLUMNS) for row in record["rows"])
        parts += [
            f"<h3>{html.escape(record['design'])}</h3>",
            _paragraphs([method]),
            _table((column.replace("_", " ") for column in _VERIFICATION_COLUMNS), rows),
            _paragraphs([*record["warnings"], *record["notes"]]),
        ]
    if parts:
        yield f'<section id="verifications"><h2>Predicted beside measured</h2>{"".join(parts)}</section>'
