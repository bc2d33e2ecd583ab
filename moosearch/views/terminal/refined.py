"""What `refine` found, on the terminal."""

import shlex
from pathlib import Path

import numpy as np

from moosearch.runs.design import Design
from moosearch.runs.refined import MEASURED_KL, PREDICTED_KL
from moosearch.runs.run import Run
from moosearch.views.front_data import best_rows
from moosearch.views.terminal.console import print_lines, print_table
from moosearch.wording.refining import design_verdict, front_headline, front_note

_MOST_ROWS = 10


def print_refined_design(design: Design, folder: Path) -> None:
    summary = design.details["refinement"]
    spent = f"{summary['measurements']} measurements of {summary['plans']} plans"
    print_lines(
        [
            f"{design.name}: {design.labels['mix']}",
            design_verdict(summary),
            f"It was chosen by {spent}, within: {', '.join(summary['limits']) or 'the memory'}.",
            *design.warnings,
            f"show, export and verify know it by its name in {folder}.",
        ]
    )


def print_refined_front(run: Run) -> None:
    """The gain, and some designs from all over the front of size against measured KL."""
    assert run.refinement is not None
    points = run.front[["size", MEASURED_KL]].to_numpy(float)
    rows = best_rows(points, run.metrics["size"], run.metrics[MEASURED_KL])
    shown = np.unique(np.linspace(0, len(rows) - 1, _MOST_ROWS).round().astype(int))
    table = run.front.iloc[rows[shown]][["name", "size", MEASURED_KL, PREDICTED_KL, "accuracy"]]
    print_lines([*front_headline(run.folder, run.refinement), ""])
    print_table(
        ["name", "size\nGB", "measured\nKL", "predicted\nKL", "accuracy\n%"], table.to_numpy().tolist()
    )
    folder = shlex.quote(str(run.folder))
    print_lines(
        [
            "",
            front_note(run.refinement),
            f"`moosearch pick {folder}` now uses these measurements. `moosearch plot {folder}` draws them.",
        ]
    )
