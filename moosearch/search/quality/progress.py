"""The log of a search over time, and the test for a stall that rests on it."""

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.search.budget import Budget
from moosearch.search.driver import Search
from moosearch.search.metrics import SEVEN
from moosearch.search.quality.indicators import hypervolume, limited_scale
from moosearch.search.scale import Scale, knee

#: A search has stalled if its hypervolume grew by less than this share over the given span.
STALL_GAIN = 0.001

# Rows come at evaluations that grow by this factor, so that hours of search give about a hundred.
_GROWTH = 1.15
_MEETINGS_BETWEEN_STALL_CHECKS = 4
_HYPERVOLUME_SAMPLES = 1024
_SECONDS, _EVALUATIONS, _HYPERVOLUME = 0, 1, 3


class ProgressLog:
    """Seconds, evaluations, the front's size and hypervolume, each objective's best, and the knee's values.

    The hypervolume's scale is set by the limits and the first feasible front, and then stays. It shows growth
    within one run, may pass 1, and does not compare runs.
    """

    def __init__(
        self, search: Search, stall: Budget | None = None, checkpoint: NamedArrays | None = None
    ) -> None:
        self._search, self._stall = search, stall
        problem = search.problem
        names = [metric.name for metric in problem.objectives]
        self._knee_names = list(dict.fromkeys([*(name for name in SEVEN if name in problem.metrics), *names]))
        self.columns = ["seconds", "evaluations", "front_size", "hypervolume", *names]
        self.columns += [f"knee_{name}" for name in self._knee_names]
        self.rows: list[list[float]] = checkpoint["progress.rows"].tolist() if checkpoint else []
        has_scale = checkpoint and "progress.scale" in checkpoint
        self._scale = Scale(*checkpoint["progress.scale"]) if checkpoint and has_scale else None

    def to_arrays(self) -> NamedArrays:
        scale = {"progress.scale": np.array([self._scale.best, self._scale.worst])} if self._scale else {}
        return {"progress.rows": np.array(self.rows).reshape(-1, len(self.columns))} | scale

    def record(self, *, is_last: bool = False) -> None:
        """Add a row, if one is due."""
        state = self._search.state
        logged = self.rows[-1][_EVALUATIONS] if self.rows else 0
        watches_stall = self._stall is not None and state.epochs % _MEETINGS_BETWEEN_STALL_CHECKS == 0
        if state.evaluations > logged and (is_last or watches_stall or state.evaluations >= _GROWTH * logged):
            self.rows.append(self._row())

    def has_stalled(self, since_evaluations: int = 0) -> bool:
        """Whether the last row is hardly better than one a whole span before it, and not before ``since``."""
        if self._stall is None or not self.rows:
            return False
        now = self.rows[-1]
        before = [
            row[_HYPERVOLUME]
            for row in self.rows
            if row[_EVALUATIONS] >= since_evaluations
            and (
                now[_SECONDS] - row[_SECONDS] >= self._stall.seconds
                or now[_EVALUATIONS] - row[_EVALUATIONS] >= self._stall.evaluations
            )
        ]
        return bool(before) and now[_HYPERVOLUME] <= (1 + STALL_GAIN) * max(before)

    def _row(self) -> list[float]:
        search, front = self._search, self._search.front
        start = [search.seconds, search.state.evaluations, len(front)]
        if not len(front):
            return [*start, 0.0, *[np.nan] * (len(self.columns) - len(start) - 1)]
        problem = search.problem
        self._scale = self._scale or limited_scale(front.scores, problem.objectives, problem.limits)
        values = dict(zip(problem.metrics, front.values.T, strict=False))
        best_rows = front.scores.argmin(axis=0)
        knee_row = knee(front.scores)
        return [
            *start,
            hypervolume(front.scores, self._scale, _HYPERVOLUME_SAMPLES),
            *(values[metric.name][row] for metric, row in zip(problem.objectives, best_rows, strict=True)),
            *(values[name][knee_row] for name in self._knee_names),
        ]
