"""Score every stored cell of a comparison, and gather the scores into its two tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from moosearch.runs.comparing.cell import Outcome
from moosearch.runs.comparing.folder import ComparisonFolder
from moosearch.runs.comparing.grid import Cell, Grid
from moosearch.runs.comparing.scores import Reference, Score, reference_of
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.workers import Workers

_RESULT_COLUMNS = [
    "algorithm",
    "hardware",
    "seed",
    "hypervolume",
    "igd_plus",
    "regret",
    "evaluations",
    "seconds",
    "regret_p90",
    "unanswered",
    "front_size",
    "seed_evaluations",
    "error",
]
_CURVE_COLUMNS = ["algorithm", "hardware", "seed", "seconds", "evaluations", "hypervolume"]


@dataclass(frozen=True)
class _ReferenceTask:
    """A worker's task: find the reference for the cells of one hardware target."""

    outcomes: Sequence[Outcome]
    objectives: Sequence[Metric]
    limits: Sequence[Limit]

    def run(self) -> Reference:
        return reference_of(self.outcomes, self.objectives, self.limits)


@dataclass(frozen=True)
class _ScoreTask:
    """A worker's task: score one cell."""

    reference: Reference
    outcome: Outcome

    def run(self) -> Score:
        return self.reference.score(self.outcome)


def judge(
    grid: Grid, errors: Mapping[Cell, str], folder: ComparisonFolder, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of results, with a row for each cell, and the table of curves, with a row for each moment.

    Args:
        grid: The comparison's cells.
        errors: Why each of the failed cells failed. Their results are blank, and they have no curve.
        folder: Where all the other cells are stored.
        workers: The workers that do the scoring.
    """
    cells_by_hardware: dict[str, list[Cell]] = {}
    for cell in grid.cells:
        if cell not in errors:
            cells_by_hardware.setdefault(cell.hardware, []).append(cell)

    # A cell takes up to a few MB, so only as many targets are read at once as there are workers.
    names = list(cells_by_hardware)
    scores: dict[Cell, Score] = {}
    for start in range(0, len(names), workers.jobs):
        chunk = {name: cells_by_hardware[name] for name in names[start : start + workers.jobs]}
        scores |= _scores(grid, chunk, folder, workers)
    return _results_table(grid.cells, scores, errors), _curves_table(grid.cells, scores)


def _scores(
    grid: Grid, cells_by_hardware: Mapping[str, Sequence[Cell]], folder: ComparisonFolder, workers: Workers
) -> dict[Cell, Score]:
    """Score the cells of some hardware targets, each against the reference of its target."""
    problems = grid.problems
    outcomes: dict[Cell, Outcome] = {}
    reference_tasks = []
    for name, cells in cells_by_hardware.items():
        for cell in cells:
            outcomes[cell] = folder.read_cell(cell)
        # A reference rests on the final fronts alone, so the snapshots need not travel to the worker.
        endings = [replace(outcomes[cell], snapshots=[]) for cell in cells]
        reference_tasks.append(_ReferenceTask(endings, problems[name].objectives, problems[name].limits))
    references = workers.map(_ReferenceTask.run, reference_tasks)
    reference_by_hardware = dict(zip(cells_by_hardware, references, strict=True))

    score_tasks = [_ScoreTask(reference_by_hardware[cell.hardware], outcomes[cell]) for cell in outcomes]
    scores = workers.map(_ScoreTask.run, score_tasks)
    return dict(zip(outcomes, scores, strict=True))


def _results_table(
    cells: Sequence[Cell], scores: Mapping[Cell, Score], errors: Mapping[Cell, str]
) -> pd.DataFrame:
    rows = []
    for cell in cells:
        indicators = scores[cell].indicators if cell in scores else {}
        rows.append(asdict(cell) | indicators)
    results = pd.DataFrame(rows)
    results["error"] = pd.Series([errors.get(cell) for cell in cells], dtype=object)
    if not errors:
        # A failed cell's counts are NaN, which a column of integers cannot hold.
        results = results.astype({"evaluations": np.int64, "front_size": np.int64})
    return results[_RESULT_COLUMNS]


def _curves_table(cells: Sequence[Cell], scores: Mapping[Cell, Score]) -> pd.DataFrame:
    rows = []
    for cell in cells:
        if cell not in scores:
            continue
        for seconds, evaluations, hypervolume in scores[cell].curve:
            moment = {"seconds": seconds, "evaluations": int(evaluations), "hypervolume": hypervolume}
            rows.append(asdict(cell) | moment)
    return pd.DataFrame(rows, columns=_CURVE_COLUMNS)
