"""The log of a search over time, and the test for a stall, which reads that log."""

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.search.budget import Budget
from moosearch.search.driver import Search
from moosearch.search.metrics import SEVEN
from moosearch.search.quality.indicators import hypervolume, limited_scale
from moosearch.search.scale import Scale, knee

#: A search has stalled if its hypervolume grew by no more than this share over the span that the user gave.
STALL_GAIN = 0.001

# The numbers below are choices. A row costs a hypervolume, so they trade the log's detail against time.
# A row is due when the evaluations have grown by this factor. From 100 to 100 million, that gives 100 rows.
_GROWTH_BETWEEN_ROWS = 1.15
# Those rows come ever more rarely, so a search that is watched for a stall also gets one every few epochs.
_EPOCHS_BETWEEN_STALL_CHECKS = 4
_HYPERVOLUME_SAMPLES = 1024

_FIRST_COLUMNS = ("seconds", "evaluations", "front_size", "hypervolume")
_SECONDS = _FIRST_COLUMNS.index("seconds")
_EVALUATIONS = _FIRST_COLUMNS.index("evaluations")
_HYPERVOLUME = _FIRST_COLUMNS.index("hypervolume")


class ProgressLog:
    """A table of how a search's front has grown.

    A row holds the seconds and the evaluations so far, the front's size and hypervolume, the best value of
    each objective, and the values of the knee.

    The hypervolume's scale is set by the limits and by the first feasible front, and then stays. So the
    hypervolume shows growth within one run, may pass 1, and does not compare runs.

    Args:
        stall: The span, in seconds or evaluations, over which `has_stalled` looks for growth.
        checkpoint: Arrays from `to_arrays`, to go on with an earlier log.
    """

    def __init__(
        self, search: Search, stall: Budget | None = None, checkpoint: NamedArrays | None = None
    ) -> None:
        self._search = search
        self._stall = stall

        objective_names = [metric.name for metric in search.problem.objectives]
        standard_names = [name for name in SEVEN if name in search.problem.metrics]
        self._knee_names = standard_names + [name for name in objective_names if name not in standard_names]
        knee_columns = [f"knee_{name}" for name in self._knee_names]
        self.columns = [*_FIRST_COLUMNS, *objective_names, *knee_columns]

        self.rows: list[list[float]] = []
        self._scale: Scale | None = None
        if checkpoint:
            self.rows = checkpoint["progress.rows"].tolist()
            if "progress.scale" in checkpoint:
                best, worst = checkpoint["progress.scale"]
                self._scale = Scale(best, worst)

    def to_arrays(self) -> NamedArrays:
        """The arrays for a checkpoint."""
        arrays = {"progress.rows": np.array(self.rows).reshape(-1, len(self.columns))}
        if self._scale is not None:
            arrays["progress.scale"] = np.array([self._scale.best, self._scale.worst])
        return arrays

    def record(self, *, is_last: bool = False) -> None:
        """Add a row if one is due. The last row of a search is due after any new evaluation."""
        state = self._search.state
        logged_evaluations = self.rows[-1][_EVALUATIONS] if self.rows else 0
        if state.evaluations <= logged_evaluations:
            return
        has_grown = state.evaluations >= _GROWTH_BETWEEN_ROWS * logged_evaluations
        is_stall_check = self._stall is not None and state.epochs % _EPOCHS_BETWEEN_STALL_CHECKS == 0
        if is_last or has_grown or is_stall_check:
            self.rows.append(self._row())

    def has_stalled(self, since_evaluations: int = 0) -> bool:
        """Whether the last row is hardly better than the best of those at least a whole span before it.

        Rows from before ``since_evaluations`` are left out, so that a resumed search gets a new span.
        """
        if self._stall is None or not self.rows:
            return False
        last = self.rows[-1]
        earlier_hypervolumes = []
        for row in self.rows:
            is_a_span_ago = (
                last[_SECONDS] - row[_SECONDS] >= self._stall.seconds
                or last[_EVALUATIONS] - row[_EVALUATIONS] >= self._stall.evaluations
            )
            if is_a_span_ago and row[_EVALUATIONS] >= since_evaluations:
                earlier_hypervolumes.append(row[_HYPERVOLUME])
        if not earlier_hypervolumes:
            return False
        return last[_HYPERVOLUME] <= (1 + STALL_GAIN) * max(earlier_hypervolumes)

    def _row(self) -> list[float]:
        search = self._search
        problem = search.problem
        front = search.front
        row = [search.seconds, search.state.evaluations, len(front)]
        if not len(front):
            blanks = [np.nan] * (len(self.columns) - len(_FIRST_COLUMNS))
            return [*row, 0.0, *blanks]

        if self._scale is None:
            self._scale = limited_scale(front.scores, problem.objectives, problem.limits)
        row.append(hypervolume(front.scores, self._scale, _HYPERVOLUME_SAMPLES))

        values = {name: front.values[:, column] for column, name in enumerate(problem.metrics)}
        for column, metric in enumerate(problem.objectives):
            best_design = front.scores[:, column].argmin()
            row.append(values[metric.name][best_design])
        knee_design = knee(front.scores)
        row.extend(values[name][knee_design] for name in self._knee_names)
        return row
