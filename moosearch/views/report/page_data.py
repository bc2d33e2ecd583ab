"""What the report's script draws, as plain data."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.search.metrics import Metric
from moosearch.search.problem import Description
from moosearch.views.front_data import choose_pair, groups_of, knee_name, numbers_of
from moosearch.views.layer_map import choice_colours, choice_columns, choices_in, layer_names, layout_of
from moosearch.views.style import COLOURS, GREY, MARKERS, axis_title, is_wide
from moosearch.views.terminal.console import cell_text
from moosearch.views.terminal.details import detail_sections

#: Designs times layers. Past this, the discovered models and the picks keep their layers, and others may not.
MOST_LAYERS_IN_A_REPORT = 8_000_000
# Enough to tell apart accuracies that are all but 100 %.
_DIGITS = 10


def report_data(run: Run, picks: Sequence[Design]) -> dict[str, Any]:
    """The designs are the rows of the front, and then those ``picks`` that are not on it."""
    on_front = set(run.front["name"])
    beyond = [pick for pick in picks if pick.name not in on_front]
    table = pd.DataFrame([*run.front.to_dict("records"), *(pick.labels | pick.values for pick in beyond)])
    row_of = {name: row for row, name in enumerate(table["name"])}
    numbers = numbers_of(run)
    x, y = choose_pair(numbers, run.objectives, None, None) if len(numbers) > 1 else [*numbers.values()] * 2
    groups = groups_of(table, None)
    featured = {
        row_of[design.name]: design for design in [*map(run.design, run.discovered()["name"]), *picks]
    }
    return {
        "numbers": [_number(metric, table, run) for metric in numbers.values()],
        "objectives": [metric.name for metric in run.objectives],
        "start": {"x": x.name, "y": y.name, "design": row_of[knee_name(run)]},
        "labels": {name: list(map(cell_text, table[name])) for name in table if name not in numbers},
        "frontSize": len(run.front),
        "picks": [[row_of[pick.name], _pick_remarks(pick)] for pick in picks],
        "groups": {"column": groups.column, "names": groups.names, "ofDesign": groups.of_design.tolist()},
        "baselines": {
            "names": list(map(str, run.baselines["baseline"])),
            "meetsLimits": run.baselines["meets_limits"].tolist(),
            "groups": _groups_in(run.baselines, groups.column, groups.names),
        },
        "dominatedGroups": _groups_in(run.dominated, groups.column, groups.names),
        "progress": {name: _rounded(column) for name, column in run.progress.items()},
        "style": {"colours": COLOURS, "symbols": [name for _, name in MARKERS], "grey": GREY},
        **_described(itertools.chain(run.outlines(), [Description()] * len(beyond)), featured),
    }


def _number(metric: Metric, table: pd.DataFrame, run: Run) -> dict[str, Any]:
    return {
        "name": metric.name,
        "unit": metric.unit,
        "title": axis_title(metric),
        "maximize": metric.maximize,
        "isWide": is_wide(table[metric.name].to_numpy(float)),
        "values": _rounded(table[metric.name]),
        "baselines": _rounded(run.baselines[metric.name]),
        "dominated": _rounded(run.dominated[metric.name]),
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


def _pick_remarks(pick: Design) -> list[str]:
    return [f"Picked to {pick.details['need']}.", pick.details["gap_note"], *pick.warnings]


def _described(descriptions: Iterable[Description], featured: Mapping[int, Design]) -> dict[str, Any]:
    plans, errors, sections = _Plans(), [], []
    for row, description in enumerate(descriptions):
        if design := featured.get(row):
            description = Description(design.plan, design.details, errors=design.errors)
        has_room = row in featured or plans.layers < MOST_LAYERS_IN_A_REPORT
        plans.add(description.layers if has_room else [])
        errors.append(
            {name: round(float(error), 4) for name, error in description.errors.items() if error > 0}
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
