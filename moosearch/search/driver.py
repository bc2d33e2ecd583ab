"""The loop that takes a strategy from epoch to epoch until the budget is spent."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.search import archive as archives
from moosearch.search.algorithms import strategy_for
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.evaluator import Evaluator, Memory, RememberingEvaluator
from moosearch.search.evolution.strategy import Context, State
from moosearch.search.problem import Problem
from moosearch.search.workers import Workers

_LOG = logging.getLogger(__name__)
_SAMPLE_SIZE, _SAMPLED_PER_EPOCH = 2000, 200
_IDLE_EPOCHS_BEFORE_GIVING_UP = 200
# The name under which checkpoints keep the state of the last migration.
_RESUME_POINT = "meeting"


class Stop(StrEnum):
    """Why a search ended."""

    TIME = "time budget spent"
    EVALUATIONS = "evaluation budget spent"
    STALLED = "progress stalled"
    EXHAUSTED = "nothing left to try"
    TERMINATED = "the algorithm's termination was met"
    INTERRUPTED = "interrupted"


def checkpoint_from_front(designs: Batch, evaluations: int, seconds: float) -> NamedArrays:
    """A checkpoint from which a search goes on with ``designs`` and new populations."""
    state = State(designs, designs[:0], evaluations=evaluations)
    return state.to_arrays("result") | state.to_arrays(_RESUME_POINT) | {"seconds": np.array(seconds)}


class Search:
    """One search, new or from a `checkpoint`.

    An epoch that the budget cuts short counts towards `state`, which is the result, but the search goes on
    from the migration before it. That is why any split of a budget ends in the same front as the whole.
    """

    def __init__(
        self,
        problem: Problem,
        algorithm: Any = "nsga3",
        *,
        seed: int = 1,
        workers: Workers | None = None,
        checkpoint: NamedArrays | None = None,
    ) -> None:
        self.problem = problem
        self.strategy = strategy_for(algorithm, problem)
        workers = workers or Workers()
        self.memory = Memory(checkpoint)
        self.evaluator = (
            RememberingEvaluator(problem, self.memory, workers) if problem.expensive else Evaluator(problem)
        )
        self._context = Context(self.evaluator, workers, seed)
        nothing = self.evaluator.empty()
        self.state = State.from_arrays(checkpoint, "result") if checkpoint else State(nothing, nothing)
        self._last_migration = State.from_arrays(checkpoint, _RESUME_POINT) if checkpoint else self.state
        self._seconds_before = float(checkpoint["seconds"]) if checkpoint else 0.0
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        """The time spent searching, which leaves out any time stopped."""
        return self._seconds_before + (0.0 if self._started is None else time.monotonic() - self._started)

    @property
    def front(self) -> Batch:
        return self.state.archive[self.state.archive.violation <= 0]

    def charge(self, seconds: float) -> None:
        """Count work done outside the search, such as building the problem, against the time budget."""
        self._seconds_before += seconds

    def checkpoint(self) -> NamedArrays:
        states = self.state.to_arrays("result") | self._last_migration.to_arrays(_RESUME_POINT)
        return states | self.memory.to_arrays() | {"seconds": np.array(self.seconds)}

    def run(self, budget: Budget, on_epoch: Callable[["Search"], Stop | None] = lambda search: None) -> Stop:
        """Search until ``budget``, a total over all calls, is spent or ``on_epoch`` says to stop."""
        self._started = time.monotonic()
        try:
            return self._run(budget, on_epoch)
        except KeyboardInterrupt:
            return Stop.INTERRUPTED
        finally:
            self._seconds_before, self._started = self.seconds, None

    def _run(self, budget: Budget, on_epoch: Callable[["Search"], Stop | None]) -> Stop:
        self.strategy.restart()
        if isinstance(self.evaluator, RememberingEvaluator):
            self.evaluator.paid = min(self._last_migration.evaluations, len(self.memory.position))
        idle_epochs = 0
        while idle_epochs < _IDLE_EPOCHS_BEFORE_GIVING_UP:
            before = self._last_migration
            left = Budget(budget.seconds - self.seconds, budget.evaluations - before.evaluations)
            has_nothing = not len(self.state.archive)
            if self.state.evaluations >= budget.evaluations:
                return Stop.EVALUATIONS
            if left.seconds <= 0 and not has_nothing:
                return Stop.TIME
            allowance = Allowance(left, grants_first=has_nothing)
            advanced = self.strategy.advance(before, self._context, allowance)
            if advanced is None:
                break
            after = self._migrate(*advanced, allowance.spent)
            _LOG.debug(
                "Epoch %d: %d evaluations, %d kept.", after.epochs, after.evaluations, len(after.archive)
            )
            if after.evaluations >= self.state.evaluations:
                self.state = after
            if not allowance.is_cut or not self.strategy.resumes_exactly:
                self._last_migration = after
            idle_epochs = 0 if allowance.spent else idle_epochs + 1
            if stop := Stop.INTERRUPTED if allowance.is_interrupted else on_epoch(self):
                return stop
            if allowance.is_cut:
                return Stop.EVALUATIONS if after.evaluations >= budget.evaluations else Stop.TIME
        return Stop.TERMINATED if self.strategy.has_terminated else Stop.EXHAUSTED

    def _migrate(self, state: State, found: Batch, evaluations: int) -> State:
        sampled = found[:: -(-len(found) // _SAMPLED_PER_EPOCH) or 1]
        return replace(
            state,
            archive=archives.merge(state.archive, found, self.problem.niches),
            sample=Batch.concatenate([state.sample, sampled[sampled.violation <= 0]])[-_SAMPLE_SIZE:],
            epochs=state.epochs + 1,
            evaluations=state.evaluations + evaluations,
        )
