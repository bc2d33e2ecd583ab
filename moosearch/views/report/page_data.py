"""What the report's script draws, as plain data."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from moosearch.inputs.units import spellings
from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.search.problem import Description
from moosearch.views.front_data import choose_pair, groups_of, numbers_of
from moosearch.views.layer_map import choice_colours, choice_columns, choices_in, layer_names, layout_of
from moosearch.views.report.answers import Answer
from moosearch.views.report.wording import Number, folder_word, leading_names, shown_numbers
from moosearch.views.style import COLOURS, GREY, MARKERS, is_wide
from moosearch.views.terminal.console import cell_text
from moosearch.views.terminal.details import detail_sections

#: Designs times layers. Past this, the discovered models and the picks keep their layers, and others may not.
MOST_LAYERS_IN_A_REPORT = 8_000_000
# Enough to tell apart accuracies that are all but 100 %.
_DIGITS = 10
_LISTED_LABELS = ("model", "engine", "hardware", "placed", "devices", "batch")


def report_data(run: Run, answers: Sequence[Answer]) -> dict[str, Any]:
    """The rows: the front, the answers and alternatives beyond it, then the baselines within the limits."""
    named = {design.name: (kind, design) for answer in answers for kind, design in answer.alternatives}
    picks = [answer for answer in answers if "need" in answer.design.details]
    named |= {answer.design.name: ("saved pick", answer.design) for answer in picks}
    on_front = set(run.front["name"])
    beyond = [design for name, (_, design) in named.items() if name not in on_front]
    baselines = run.baselines[run.baselines["meets_limits"]]
    featured_designs = {name: run.design(name) for name in run.discovered()["name"]}
    featured_designs |= {name: design for name, (_, design) in named.items()}
    # Under traffic the front's times are from a closed form, and a design's own from a simulation.
    exact = {name: design.values for name, design in featured_designs.items()}
    records: list[Any] = [
        *({**row, **exact.get(row["name"], {})} for row in run.front.to_dict("records")),
        *(design.labels | design.values for design in beyond),
    ]
    row_of = {record["name"]: row for row, record in enumerate(records)}
    table = pd.DataFrame([*records, *baselines.to_dict("records")], columns=run.front.columns)
    featured = {row_of[name]: design for name, design in featured_designs.items()}
    outlines = run.baseline_outlines(baselines.index)
    descriptions = itertools.chain(
        run.outlines(), [Description()] * len(beyond), outlines or [Description()] * len(baselines)
    )
    numbers = shown_numbers(run)
    # A placed design need not use all of its machine.
    renamed = {"hardware": "machine"} if "placed" in table else {}
    labels = {
        renamed.get(name, name): list(map(cell_text, table[name]))
        for name in table.columns
        if name not in numbers
    }
    groups = groups_of(table, None)
    varying = [name for name in _LISTED_LABELS if name in table and table[name].nunique() > 1]
    return {
        "numbers": [_number(number, table, run) for number in numbers.values()],
        "objectives": [metric.name for metric in run.objectives],
        "leading": leading_names(run),
        "listed": list(dict.fromkeys(["name", *varying, *leading_names(run)])),
        "chosenBy": [name for name in ("model", "engine") if name in varying and name != groups.column],
        "start": _start(run, answers[0].sought) | {"design": row_of[answers[0].design.name]},
        "folder": folder_word(run),
        "labels": labels,
        "frontSize": len(run.front),
        "firstBaseline": len(records),
        "firstWithoutChoices": len(records) if outlines is None else len(table),
        "kinds": {row_of[name]: kind for name, (kind, _) in named.items()}
        | dict(enumerate(map(str, baselines["baseline"]), len(records))),
        "picks": [row_of[answer.design.name] for answer in picks],
        "remarks": {row_of[answer.design.name]: [f"{answer.title}.", *answer.remarks] for answer in picks},
        "groups": {
            "column": renamed.get(groups.column, groups.column),
            "names": groups.names,
            "ofDesign": groups.of_design.tolist(),
        },
        "dominatedGroups": _groups_in(run.dominated, groups.column, groups.names),
        "progress": {
            name: _rounded(
                column * number.scale if (number := numbers.get(str(name).removeprefix("knee_"))) else column
            )
            for name, column in run.progress.to_dict("series").items()
        },
        "style": {"colours": COLOURS, "symbols": [name for _, name in MARKERS], "grey": GREY},
        **_described(descriptions, featured),
    }


def _start(run: Run, sought: str) -> dict[str, str]:
    """The first axes and order. They show what the answer was picked for."""
    numbers = numbers_of(run)
    sort = sought if sought in leading_names(run) else run.objectives[0].name
    if len(numbers) == 1:
        return {"x": sort, "y": sort, "sort": sort}
    x, y = choose_pair(
        numbers, run.objectives, sought if sought in numbers.keys() - {"accuracy"} else None, None
    )
    return {"x": x.name, "y": y.name, "sort": sort}


def _number(number: Number, table: pd.DataFrame, run: Run) -> dict[str, Any]:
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
        "dominated": _rounded(run.dominated[number.name] * number.scale),
    }


def _rounded(column: "pd.Series[float]") -> list[float | None]:
    values = column.to_numpy(float)
    return [
        (value if value.is_integer() else float(f"{value:.{_DIGITS}g}")) if is_known else None
        for value, is_known in zip(values.tolist(), np.isfinite(values).tolist(), strict=True)
    ]


def _groups_in(table: pd.DataFrame, column: str, names: list[str]) -> list[int]:
    """The group of each row, or -1 for one that has no design on the front."""
    if column not in table:
        return [0] * len(table)
    position = {name: index for index, name in enumerate(names)}
    return [position.get(str(name), -1) for name in table[column]]


def _described(descriptions: Iterable[Description], featured: Mapping[int, Design]) -> dict[str, Any]:
    plans, errors, sections = _Plans(), [], []
    for row, description in enumerate(descriptions):
        if design := featured.get(row):
            description = Description(design.plan, design.details, errors=design.errors)
        has_room = row in featured or plans.layers < MOST_LAYERS_IN_A_REPORT
        plans.add(description.layers if has_room else [])
        errors.append(
            {name: round(float(error), 4) for name, error in description.errors.items() if error >= 0}
        )
        sections.append(
            [
                [section.title, section.header, [list(map(cell_text, cells)) for cells in section.rows]]
                for section in detail_sections(description.details)
            ]
        )
    return {"errors": errors, "sections": sections, **plans.to_dict()}


class _Plans:
    """Plans as one number for each layer, which stands for a combination of choices."""

    def __init__(self) -> None:
        self.layers = 0
        self._layouts: dict[tuple[tuple[str, ...], tuple[str, ...]], int] = {}
        self._combinations: dict[tuple[int, tuple[str, ...]], int] = {}
        self._plans: list[tuple[int, list[int]] | None] = []

    def add(self, plan: Sequence[Mapping[str, Any]]) -> None:
        columns = choice_columns(plan) if plan else []
        if not columns:
            self._plans.append(None)
            return
        layout = self._layouts.setdefault((tuple(layer_names(plan)), tuple(columns)), len(self._layouts))
        combinations = zip(*(choices_in(plan, column) for column in columns), strict=True)
        known = self._combinations
        self._plans.append((layout, [known.setdefault((layout, each), len(known)) for each in combinations]))
        self.layers += len(plan)

    def to_dict(self) -> dict[str, Any]:
        choices: dict[str, set[str]] = {}
        columns_of = [columns for _, columns in self._layouts]
        for layout, combination in self._combinations:
            for column, choice in zip(columns_of[layout], combination, strict=True):
                choices.setdefault(column, set()).add(choice)
        return {
            "layouts": [
                {"names": names, "choices": columns, **vars(layout_of(names))}
                for names, columns in self._layouts
            ],
            "combinations": [combination for _, combination in self._combinations],
            "colours": [
                [column, list(choice_colours(column, own).items())] for column, own in choices.items()
            ],
            "plans": self._plans,
        }
