"""One HTML file in which to explore a run, offline.

The text and the tables are plain HTML. The plots are drawn by plotly.js, which travels inside the file with
the data, both compressed: that is a third of their size, and leaves no user's text inside a script.
"""

import base64
import gzip
import html
import json
import string
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import yaml
from plotly.offline import get_plotlyjs

from moosearch.errors import InputError
from moosearch.inputs.ownership import OutputFile
from moosearch.inputs.storage import named_path
from moosearch.inputs.text import PathLike
from moosearch.runs.design import Design
from moosearch.runs.run import Run, as_run
from moosearch.runs.stored.folder import REPORT_FILE, reading
from moosearch.views.front_data import front_of
from moosearch.views.report.answers import answer_sections, answers_of
from moosearch.views.report.markup import cell, paragraphs, table
from moosearch.views.report.page_data import report_data
from moosearch.views.report.wording import MEANINGS, demand_sentences, folder_word

_VERIFICATION_COLUMNS = ("subject", "quantity", "unit", "predicted", "measured", "standard_error")
_ALWAYS_EXPLAINED = ("front", "knee", "baseline", "hypervolume")
_SCRIPTS = (*(f"report_{part}.js" for part in ("data", "design", "limits", "list", "plots")), "report.js")


def report(run: Run | PathLike, out: PathLike | None = None) -> Path:
    """Write a run's report: one HTML file that needs no network.

    Args:
        run: A run, or its folder.
        out: The file. Default: ``report.html`` in the run's folder.

    Example::

        ms.report("runs/demo")
    """
    run = as_run(run)
    path = run.folder / REPORT_FILE if out is None else named_path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report is an HTML file, so its name must end in .html.")
    output = OutputFile(path, "report")
    front = front_of(run)
    models = front["model"].dropna().unique() if "model" in front else []
    with reading(run.folder, "run"):
        answers = answers_of(run)
        top, verifications = "\n".join(answer_sections(run, answers)), "".join(_verifications(run))
        data = report_data(run, answers)
    searched, limits, *_ = (line.replace(str(run.folder), folder_word(run)) for line in run.headline())
    words = [word for word in MEANINGS if word in front or word in _ALWAYS_EXPLAINED]
    page = string.Template(_asset("report.html")).substitute(
        title=html.escape(str(models[0]) if len(models) == 1 else run.folder.resolve().name),
        demand=paragraphs([*demand_sentences(run), limits]),
        headline=paragraphs([searched]),
        answers=top,
        load=_load(answers[0].design) if run.config.get("traffic") else "",
        verifications=verifications,
        words="".join(f"<dt>{word}</dt><dd>{html.escape(MEANINGS[word])}</dd>" for word in words),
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
        script="".join(map(_asset, _SCRIPTS)),
    )
    output.write(page)
    return path


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("data", name).read_text(encoding="utf-8")


def _packed(text: str) -> str:
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _load(design: Design) -> str:
    """The answer's percentiles against the request rate, as a picture inside the page."""
    from moosearch.views.plots.drawing import picture_bytes
    from moosearch.views.plots.load_plot import plot_load

    content = picture_bytes(plot_load(design), "png")
    return (
        f'<section id="load"><h2>The answer under more or less load</h2><div class="scroll">'
        f'<img alt="Percentiles of time against the request rate" '
        f'src="data:image/png;base64,{base64.b64encode(content).decode()}"></div></section>'
    )


def _verifications(run: Run) -> Iterator[str]:
    parts = []
    for record in run.attachments("verifications").values():
        method = "Measured by {measured_by} on {tokens:,} tokens of {text}, on {machine}."
        if "requests" in record:
            method = (
                "Measured by {measured_by} on {requests:,} requests, at {requests_per_second:.3g} a second."
            )
        method = method.format(**record)
        rows = ("".join(cell(row[column]) for column in _VERIFICATION_COLUMNS) for row in record["rows"])
        parts += [
            f"<h3>{html.escape(record['design'])}</h3>",
            paragraphs([method]),
            table((column.replace("_", " ") for column in _VERIFICATION_COLUMNS), rows),
            paragraphs([*record["warnings"], *record["notes"]]),
        ]
    if parts:
        yield f'<section id="verifications"><h2>Predicted beside measured</h2>{"".join(parts)}</section>'
