"""One search of a comparison, run in a worker. It returns all that it found, as workers may share no disk."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.arrays import Floats, NamedArrays
from moosearch.errors import MoosearchError
from moosearch.search.batch import Batch
from moosearch.search.budget import Budget
from moosearch.search.configurable import ConfigurableProblem
from moosearch.search.driver import Search, Stop
from moosearch.search.problem import Problem

_GROWTH_BETWEEN_SNAPSHOTS = 1.3


@dataclass(frozen=True)
class Outcome:
    #: The final front: [design, objective], less is better.
    scores: Floats
    #: The same, but with accuracy as its loss. Regret is measured on these.
    losses: Floats
    #: [moment, (seconds, evaluations)]. The last is the end of the search.
    moments: Floats
    #: The front at each moment before the last. Their scale is known only once all cells have run.
    snapshots: list[NDArray[np.float32]]
    #: How many of the evaluations were the problem's seeds. A cell of format 1 does not say.
    seed_evaluations: float = np.nan

    def to_arrays(self) -> NamedArrays:
        snapshots = {f"snapshot{index}": scores for index, scores in enumerate(self.snapshots)}
        arrays = {"scores": self.scores, "losses": self.losses, "moments": self.moments}
        return arrays | snapshots | {"seed_evaluations": np.array(self.seed_evaluations)}

    @staticmethod
    def from_arrays(arrays: NamedArrays) -> "Outcome":
        snapshots = [arrays[f"snapshot{index}"] for index in range(len(arrays["moments"]) - 1)]
        seeds = float(arrays.get("seed_evaluations", np.nan))
        return Outcome(arrays["scores"], arrays["losses"], arrays["moments"], snapshots, seeds)


@dataclass(frozen=True)
class CellTask:
    problem: Problem
    algorithm: Any
    seed: int
    budget: Budget

    def run(self) -> Outcome | str:
        """The outcome, or what went wrong: a fault in one cell must not end the others."""
        try:
            return self._search()
        except Exception as error:
            return str(error) if isinstance(error, MoosearchError) else f"{type(error).__name__}: {error}"

    def _search(self) -> Outcome:
        # A copy, so that no cell gains time from what an earlier one has cached in the problem.
        problem = (
            copy.deepcopy(self.problem) if isinstance(self.problem, ConfigurableProblem) else self.problem
        )
        search = Search(problem, self.algorithm, seed=self.seed)
        moments: list[tuple[float, int]] = []
        fronts: list[NDArray[np.float32]] = []
        seeds = 0

        def note(search: Search) -> None:
            nonlocal seeds
            seeds = search.state.evaluations if search.state.seed_rounds > 0 else seeds
            if not moments or search.state.evaluations > _GROWTH_BETWEEN_SNAPSHOTS * moments[-1][1]:
                moments.append((search.seconds, search.state.evaluations))
                fronts.append(search.front.scores.astype(np.float32))

        if search.run(self.budget, note) == Stop.INTERRUPTED:
            raise KeyboardInterrupt
        front = search.front
        if moments and moments[-1][1] == search.state.evaluations:
            del moments[-1], fronts[-1]
        moments.append((search.seconds, search.state.evaluations))
        return Outcome(front.scores, _losses(problem, front), np.array(moments, dtype=float), fronts, seeds)


def _losses(problem: Problem, front: Batch) -> Floats:
    losses = front.scores.copy()
    for column, metric in enumerate(problem.objectives):
        if metric.loss in problem.metrics:
            values = front.values[:, list(problem.metrics).index(metric.loss)]
            losses[:, column] = problem.metrics[metric.loss].minimized(values)
    return losses
