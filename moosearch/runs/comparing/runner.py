"""Running a grid of searches into a folder, and judging them."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from moosearch.errors import MoosearchError, WorkerError
from moosearch.inputs.text import PathLike
from moosearch.runs.comparing.cell import CellTask, Outcome
from moosearch.runs.comparing.comparison import Comparison
from moosearch.runs.comparing.folder import ComparisonFolder, copies_of
from moosearch.runs.comparing.grid import Cell, Grid, read_grid
from moosearch.runs.comparing.scores import NEEDS, Score, Yardstick, regret_objectives, yardstick
from moosearch.runs.config import read_experiment
from moosearch.runs.runner import folder_stem, package_versions
from moosearch.runs.stored.folder import locked, unused_path
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.workers import Workers

#: Called with the cells that have ended and the cells in all.
CellWatcher = Callable[[int, int], None]

_RESULT_COLUMNS = (
    *("algorithm", "hardware", "seed", "hypervolume", "igd_plus", "regret", "evaluations", "seconds"),
    *("regret_p90", "unanswered", "front_size", "seed_evaluations", "error"),
)


def compare(
    config: PathLike | Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    watch: CellWatcher | None = None,
    **keys: Any,
) -> Comparison:
    """Search once for each ``algorithm``, ``hardware`` and ``seed``, at equal budgets, and judge the fronts.

    Args:
        config: A config file, or its keys as a mapping.
        out: The folder. If it holds the same grid, or a part of it, only the missing cells are run. Default:
            a new one under ``runs``.
        overwrite: Whether to replace a comparison that is already in ``out``. Your own files and edits stay.
        watch: Called as each cell ends.
        **keys: Config keys, which take precedence over the file's. `init` lists them.

    Example::

        ms.compare(model="llama-3.2-1b", algorithm=["nsga2", "random"], seed=[1, 2, 3], budget="2s")
    """
    experiment = read_experiment(config, keys)
    grid = read_grid(experiment)
    folder = ComparisonFolder(unused_path(folder_stem(config, experiment)) if out is None else out)
    info = _info(grid)
    folder.adopt_earlier_comparison(lambda: copies_of(Comparison(folder)))
    folder.refuse_if_taken(info["grid"], overwrite=overwrite)
    with grid.keys.workers() as workers, locked(folder.path):
        folder.refuse_if_taken(info["grid"], overwrite=overwrite)
        folder.start(info | {"status": "running"}, overwrite=overwrite)
        missing = [cell for cell in grid.cells if not folder.has_cell(cell)]
        try:
            errors = _run_cells(grid, missing, folder, workers, watch or (lambda done, count: None))
            if len(errors) == len(grid.cells):
                raise MoosearchError(f"Every cell failed. The first: {next(iter(errors.values()))}")
            folder.write_scores(*_judged(grid, errors, folder, workers))
        except KeyboardInterrupt:
            flags = f"--out {shlex.quote(str(folder.path))}" + " and without --overwrite" * overwrite
            raise KeyboardInterrupt(f"Stopped. To go on, give the same command with {flags}") from None
        notes = [*_cautions(grid, len(grid.cells) - len(missing)), *info["notes"]]
        folder.write_info(info | {"status": "finished", "notes": notes})
        comparison = Comparison(folder)
        folder.write_copies(comparison)
    return comparison


def _run_cells(
    grid: Grid, missing: Sequence[Cell], folder: ComparisonFolder, workers: Workers, watch: CellWatcher
) -> dict[Cell, str]:
    """Store each cell as it ends, and return why the others failed."""
    problems, count = grid.problems, len(grid.cells)
    errors = {cell: str(grid.targets[cell.hardware]) for cell in missing if cell.hardware not in problems}
    # Block by block, so that a change in the machine's load falls on all algorithms alike.
    cells = sorted(
        (cell for cell in missing if cell not in errors), key=lambda cell: (cell.seed, cell.hardware)
    )
    tasks = [
        CellTask(problems[c.hardware], grid.algorithms[c.algorithm], c.seed, grid.keys.budget) for c in cells
    ]
    watch(count - len(cells), count)
    for ended, (index, outcome) in enumerate(_outcomes(tasks, workers), start=1):
        if isinstance(outcome, str):
            errors[cells[index]] = outcome
        else:
            folder.write_cell(cells[index], outcome)
        watch(count - len(cells) + ended, count)
    return errors


def _outcomes(tasks: Sequence[CellTask], workers: Workers) -> Iterator[tuple[int, Outcome | str]]:
    """A cell that kills its worker takes its neighbours along, so after that the rest run one by one."""
    pending = dict.fromkeys(range(len(tasks)))
    try:
        for index, outcome in workers.as_completed(CellTask.run, tasks):
            del pending[index]
            yield index, outcome
    except WorkerError:
        for index in pending:
            try:
                yield index, workers.map(CellTask.run, [tasks[index]])[0]
            except WorkerError:
                yield index, "Its worker died each time, perhaps for want of memory."


def _judged(
    grid: Grid, errors: Mapping[Cell, str], folder: ComparisonFolder, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The results and the curves. Only as many hardware targets are in memory as there are workers."""
    cells_of: dict[str, list[Cell]] = {}
    for cell in grid.cells:
        if cell not in errors:
            cells_of.setdefault(cell.hardware, []).append(cell)
    names, problems = list(cells_of), grid.problems
    scores: dict[Cell, Score] = {}
    for start in range(0, len(names), workers.jobs):
        chunk = names[start : start + workers.jobs]
        outcomes = {cell: folder.read_cell(cell) for name in chunk for cell in cells_of[name]}
        ends = {cell: replace(outcome, snapshots=[]) for cell, outcome in outcomes.items()}
        fronts = [
            ([ends[cell] for cell in cells_of[name]], problems[name].objectives, problems[name].limits)
            for name in chunk
        ]
        yardsticks = dict(zip(chunk, workers.map(_yardstick, fronts), strict=True))
        judged = workers.map(
            _score, [(yardsticks[cell.hardware], outcome) for cell, outcome in outcomes.items()]
        )
        scores |= dict(zip(outcomes, judged, strict=True))
    rows = [asdict(cell) | (scores[cell].indicators if cell in scores else {}) for cell in grid.cells]
    results = pd.DataFrame(rows).assign(
        error=pd.Series([errors.get(cell) for cell in grid.cells], dtype=object)
    )
    if not errors:
        results = results.astype({"evaluations": np.int64, "front_size": np.int64})
    curves = pd.DataFrame(
        [
            (cell.algorithm, cell.hardware, cell.seed, seconds, int(evaluations), volume)
            for cell in grid.cells
            if cell in scores
            for seconds, evaluations, volume in scores[cell].curve
        ],
        columns=["algorithm", "hardware", "seed", "seconds", "evaluations", "hypervolume"],
    )
    return results[list(_RESULT_COLUMNS)], curves


def _yardstick(task: tuple[Sequence[Outcome], Sequence[Metric], Sequence[Limit]]) -> Yardstick:
    return yardstick(*task)


def _score(task: tuple[Yardstick, Outcome]) -> Score:
    return task[0].score(task[1])


def _info(grid: Grid) -> dict[str, Any]:
    problem = next(iter(grid.problems.values()))
    wanted = [problem.objectives[column] for column in regret_objectives(problem.objectives)]
    method = [
        "On each hardware, all cells share one scale and one reference: the best designs that any found.",
        f"Regret is the median excess in {', '.join(metric.loss or metric.name for metric in wanted)} over "
        f"{NEEDS} seeded needs, against the best known answer and not a proven bound. It is infinite where "
        "half of the needs or more have no answer.",
        f"Limits: {', '.join(map(str, problem.limits)) or 'none'}.",
    ]
    return {
        "grid": grid.identity(),
        "seeded": grid.seeded,
        "objectives": [asdict(metric) for metric in problem.objectives],
        "versions": package_versions(),
        "notes": list(
            dict.fromkeys([*method, *(note for each in grid.problems.values() for note in each.notes())])
        ),
    }


def _cautions(grid: Grid, reused: int) -> list[str]:
    cautions = []
    if reused and grid.has_own_code:
        cautions.append(
            f"Cells taken from an earlier call: {reused}. Your own code is not stored, so if it has changed "
            "since, pass overwrite=True."
        )
    cores, keys = os.cpu_count() or 1, grid.keys
    if np.isfinite(keys.budget.seconds) and not keys.scheduler and keys.jobs > cores:
        cautions.append(f"{keys.jobs} jobs shared {cores} cores, so no cell had a core for its whole time.")
    return cautions
