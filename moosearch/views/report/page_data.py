"""What the report's script draws, as data that can be written as JSON.

The script sees one table of designs, stored column by column, and refers to a design by its row. The rows are
the front, then the answers and alternatives that are not on the front, and then the baselines that meet the
run's limits.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from moosearch.arrays import Floats
from moosearch.inputs.units import spellings
from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.search.cost_model import Description
from moosearch.views.front_data import Groups, choose_pair, groups_of, numbers_of
from moosearch.views.report.answers import Answer
from moosearch.views.report.plan_codes import PlanCodes
from moosearch.views.report.wording import Number, folder_word, leading_names, shown_numbers
from moosearch.views.style import COLOURS, GREY, MARKERS, is_wide
from moosearch.views.terminal.console import cell_text
from moosearch.views.terminal.details import detail_sections
from moosearch.wording.numbers import INTERVAL_DIGITS
from moosearch.wording.serving import NOT_SIMULATED

#: The most layers that a report holds, summed over its designs. Past this, only the discovered models, the
#: answers and their alternatives keep their layers. It is a choice that bounds the size of the file.
MOST_LAYERS_IN_A_REPORT = 8_000_000
# This many digits tell apart accuracies that are all but 100 %.
_SIGNIFICANT_DIGITS = 10
# The list of designs has a column for each of these labels in which the designs differ.
_LISTED_LABELS = ("model", "engine", "hardware", "placed", "devices", "batch")
# Beside a design's numbers, these labels' own names would not say which number they are about.
_LABEL_HEADINGS = {"confidence": "calibration of speed", "sensitivity": "source of accuracy"}
# The script's code for a dominated design whose group has no design on the front.
_NO_GROUP = -1


@dataclass(frozen=True)
class _Rows:
    """The designs that the page knows, in the order that the module's docstring gives."""

    #: The labels and numbers of every row, under the front's columns.
    table: pd.DataFrame
    #: The row of each design by its name. The baselines are not in it.
    row_of: dict[str, int]
    first_baseline: int
    #: The baselines within the limits, as the run has them.
    baselines: pd.DataFrame
    #: The designs that the page's text names, by row. The page describes these in full.
    featured: dict[int, Design]
    #: What a row is, where it is more than a design of the front: a pick, an alternative or a baseline.
    roles: dict[int, str]


def report_data(run: Run, answers: Sequence[Answer]) -> dict[str, Any]:
    """The object that the report's scripts know as ``data``.

    Args:
        run: A run whose front is not empty.
        answers: The answers that the page shows. It opens on the first.
    """
    rows = _rows_of(run, answers)
    table = rows.table
    numbers = shown_numbers(run)
    groups = groups_of(table, None)
    varying_labels = [name for name in _LISTED_LABELS if name in table and table[name].nunique() > 1]

    labels = {}
    for name in table.columns:
        if name not in numbers:
            labels[_label_heading(name, table)] = [cell_text(value) for value in table[name]]

    picks = [answer for answer in answers if answer.is_pick]
    remarks = {rows.row_of[pick.design.name]: [f"{pick.title}.", *pick.remarks] for pick in picks}
    start = _first_axes(run, answers[0].objective_name)
    baseline_outlines = run.baseline_outlines(rows.baselines.index)
    intervals = _intervals(run, rows)
    return {
        "numbers": [_number_column(number, table, intervals, run) for number in numbers.values()],
        "objectives": [metric.name for metric in run.objectives],
        "leading": leading_names(run),
        "listed": list(dict.fromkeys(["name", *varying_labels, *leading_names(run)])),
        # These labels each get a drop-down filter. The label that sets the colours has check boxes instead.
        "chosenBy": [
            name for name in ("model", "engine") if name in varying_labels and name != groups.column
        ],
        "start": start | {"design": rows.row_of[answers[0].design.name]},
        "folder": folder_word(run),
        "labels": labels,
        "frontSize": len(run.front),
        "firstBaseline": rows.first_baseline,
        # A run that has not stored its baselines' choices cannot show or export their layers.
        "firstWithoutChoices": rows.first_baseline if baseline_outlines is None else len(table),
        "kinds": rows.roles,
        "picks": [rows.row_of[pick.design.name] for pick in picks],
        "remarks": remarks,
        "notSimulated": NOT_SIMULATED,
        "groups": {
            "column": _label_heading(groups.column, table),
            "names": groups.names,
            "ofDesign": groups.of_design.tolist(),
        },
        "dominatedGroups": _group_indices(run.dominated, groups),
        "progress": _progress(run, numbers),
        "style": {"colours": COLOURS, "symbols": [name for _, name in MARKERS], "grey": GREY},
        **_description_columns(_outlines(run, rows, baseline_outlines), rows.featured),
    }


def _rows_of(run: Run, answers: Sequence[Answer]) -> _Rows:
    # A design that is both a pick and an alternative to another pick is called a pick.
    answer_designs: dict[str, Design] = {}
    role_of: dict[str, str] = {}
    for answer in answers:
        for alternative in answer.alternatives:
            answer_designs[alternative.design.name] = alternative.design
            role_of[alternative.design.name] = alternative.role
    for answer in answers:
        if answer.is_pick or answer.design.name not in run.front["name"].to_numpy():
            answer_designs[answer.design.name] = answer.design
            role_of[answer.design.name] = "saved pick"
    featured = {name: run.design(name) for name in run.discovered()["name"]} | answer_designs

    records: list[Any] = run.front.to_dict("records")
    for record in records:
        if record["name"] in featured:
            # Under traffic, the front's times come from a closed form and a design's from a simulation.
            # The plot must agree with the page's text, which gives the design's.
            record.update(featured[record["name"]].labels | featured[record["name"]].values)
    names_on_front = set(run.front["name"])
    for name, design in answer_designs.items():
        if name not in names_on_front:
            records.append(design.labels | design.values)
    row_of = {record["name"]: row for row, record in enumerate(records)}

    baselines = run.baselines[run.baselines["meets_limits"]]
    first_baseline = len(records)
    roles = {row_of[name]: role for name, role in role_of.items()}
    for row, baseline in enumerate(baselines["baseline"], start=first_baseline):
        roles[row] = str(baseline)
    return _Rows(
        table=pd.DataFrame(records + baselines.to_dict("records"), columns=run.front.columns),
        row_of=row_of,
        first_baseline=first_baseline,
        baselines=baselines,
        featured={row_of[name]: design for name, design in featured.items()},
        roles=roles,
    )


def _label_heading(name: str, table: pd.DataFrame) -> str:
    """What the page calls a label. A placed design need not use all of its hardware, so that is a machine."""
    return "machine" if name == "hardware" and "placed" in table else _LABEL_HEADINGS.get(name, name)


def _intervals(run: Run, rows: _Rows) -> dict[str, Floats]:
    """For each metric, the 10th and the 90th percentile of every row, [end, row]. NaN is not known."""
    intervals = {name: np.full((2, len(rows.table)), np.nan) for name in run.metrics}
    for name, ends in run.front_estimate.intervals().items():
        if name in intervals:
            intervals[name][:, : len(run.front)] = ends
    of_baselines = run.baseline_estimate(rows.baselines.index)
    for name, ends in of_baselines.intervals().items() if of_baselines else ():
        if name in intervals:
            intervals[name][:, rows.first_baseline :] = ends
    for row, design in rows.featured.items():
        for name, of_rows in intervals.items():
            of_rows[:, row] = design.intervals.get(name, np.nan)
    return intervals


def _first_axes(run: Run, objective_name: str) -> dict[str, str]:
    """The plot's axes and the list's order when the page opens. They show what the answer was picked for."""
    numbers = numbers_of(run)
    sort = objective_name if objective_name in leading_names(run) else run.objectives[0].name
    if len(numbers) == 1:
        return {"x": sort, "y": sort, "sort": sort}
    # Accuracy belongs on the vertical axis, where `choose_pair` puts it by default.
    goes_across = objective_name in numbers and objective_name != "accuracy"
    x, y = choose_pair(numbers, run.objectives, x=objective_name if goes_across else None, y=None)
    return {"x": x.name, "y": y.name, "sort": sort}


def _number_column(
    number: Number, table: pd.DataFrame, intervals: Mapping[str, Floats], run: Run
) -> dict[str, Any]:
    """One number's names and units, its value and interval in each row, and the dominated designs' values."""
    low, high = intervals.get(number.name, np.full((2, len(table)), np.nan)) * number.scale
    return {
        "name": number.name,
        "label": number.label,
        "title": number.title,
        "unit": number.unit,
        "units": list(spellings(number.unit).items()),
        "maximize": number.metric.maximize,
        "isEstimated": number.is_estimated,
        "isWide": is_wide(run.front[number.name].to_numpy(float)),
        "values": _rounded(table[number.name] * number.scale),
        "low": _ends(low),
        "high": _ends(high),
        "dominated": _rounded(run.dominated[number.name] * number.scale),
    }


def _progress(run: Run, numbers: Mapping[str, Number]) -> dict[str, list[float | None]]:
    """The columns of the search's progress. Those that follow a metric are in the page's unit for it."""
    columns = {}
    for name in run.progress.columns:
        values = run.progress[name]
        metric_name = name.removeprefix("knee_")
        if metric_name in numbers:
            values = values * numbers[metric_name].scale
        columns[name] = _rounded(values)
    return columns


def _rounded(column: "pd.Series[float]") -> list[float | None]:
    """The values with fewer digits. Whole numbers stay exact, and NaN and infinity become None."""
    values = column.to_numpy(float)
    rounded: list[float | None] = []
    for value, is_finite in zip(values.tolist(), np.isfinite(values).tolist(), strict=True):
        if not is_finite:
            rounded.append(None)
        elif value.is_integer():
            rounded.append(value)
        else:
            rounded.append(float(f"{value:.{_SIGNIFICANT_DIGITS}g}"))
    return rounded


def _ends(ends: Floats) -> list[float | None]:
    """Ends of intervals, rounded as the terminal prints them. One that is not known becomes None."""
    rounded: list[float | None] = []
    for end in ends.tolist():
        if not math.isfinite(end):
            rounded.append(None)
        else:
            rounded.append(round(end) if abs(end) >= 1000 else float(f"{end:.{INTERVAL_DIGITS}g}"))
    return rounded


def _group_indices(table: pd.DataFrame, groups: Groups) -> list[int]:
    """For each row of ``table``, the position of its group in ``groups.names``."""
    if groups.column not in table:
        return [0] * len(table)
    position = {name: index for index, name in enumerate(groups.names)}
    return [position.get(str(name), _NO_GROUP) for name in table[groups.column]]


def _outlines(
    run: Run, rows: _Rows, baseline_outlines: Iterable[Description] | None
) -> Iterable[Description]:
    """A short description of each row. They are made one at a time, as a large front's would fill memory."""
    # The designs beyond the front are all featured, so they are described in full and need no outline.
    count_beyond_front = rows.first_baseline - len(run.front)
    beyond_front = [Description()] * count_beyond_front
    if baseline_outlines is None:
        baseline_outlines = [Description()] * len(rows.baselines)
    return itertools.chain(run.outlines(), beyond_front, baseline_outlines)


def _description_columns(outlines: Iterable[Description], featured: Mapping[int, Design]) -> dict[str, Any]:
    """Each row's tables of details and plan. A featured design replaces its row's outline."""
    plans = PlanCodes()
    sections = []
    for row, description in enumerate(outlines):
        if row in featured:
            design = featured[row]
            description = Description(design.plan, design.details)
        keeps_layers = row in featured or plans.layer_count < MOST_LAYERS_IN_A_REPORT
        plans.add(description.layers if keeps_layers else [])
        sections.append(_detail_tables(description))
    return {"sections": sections, **plans.to_dict()}


def _detail_tables(description: Description) -> list[list[Any]]:
    """Each table of details as its title, its header and its rows of text."""
    tables = []
    for section in detail_sections(description.details):
        rows = [[cell_text(cell) for cell in cells] for cells in section.rows]
        tables.append([section.title, section.header, rows])
    return tables
