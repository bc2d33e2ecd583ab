"""The loop that takes an algorithm from epoch to epoch until the budget is spent.

In each epoch the algorithm's `Strategy` evaluates some designs, and the driver merges them into the archive.
That merge is the *migration*. Between two epochs a caller can watch the search, save it or stop it.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.search.algorithms import strategy_for
from moosearch.search.archive import merge
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.evaluator import Evaluator, Memory, RememberingEvaluator
from moosearch.search.evolution.strategy import Context, State
from moosearch.search.problem import Problem
from moosearch.search.workers import Workers

_LOG = logging.getLogger(__name__)

# The sample that plots show has at most this many designs, and an epoch adds at most a tenth of them.
_SAMPLE_SIZE = 2000
_SAMPLED_PER_EPOCH = 200
# An expensive problem is not charged for designs that it has seen before, so a search that finds no new ones
# would never spend its budget. The number is a choice. It is generous, because such epochs cost little.
_IDLE_EPOCHS_BEFORE_GIVING_UP = 200

# The prefixes under which a checkpoint holds the two states of a `Search`. Stored runs depend on them.
_RESULT = "result"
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
    """A checkpoint from which a search goes on with ``designs`` as its archive, and with new populations.

    ``evaluations`` and ``seconds`` are what the search has spent already.
    """
    state = State(archive=designs, sample=designs[:0], evaluations=evaluations)
    return state.to_arrays(_RESULT) | state.to_arrays(_RESUME_POINT) | {"seconds": np.array(seconds)}


class Search:
    """One search, which is new or goes on from a `checkpoint`.

    It keeps two states. `state` is the result so far, and includes a last epoch that the budget cut short.
    The *resume point* is the state after the last whole epoch. A search goes on from the resume point, and so
    repeats the epoch that was cut. That is why any split of a budget ends in the same front as the whole.

    Args:
        algorithm: Anything that `algorithms.strategy_for` takes.
        workers: A pool that has been entered. By default all work is done in this process.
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
        if checkpoint:
            self.state = State.from_arrays(checkpoint, _RESULT)
            self._resume_point = State.from_arrays(checkpoint, _RESUME_POINT)
            self._earlier_seconds = float(checkpoint["seconds"])
        else:
            no_designs = self.evaluator.empty()
            self.state = State(archive=no_designs, sample=no_designs)
            self._resume_point = self.state
            self._earlier_seconds = 0.0
        self._running_since: float | None = None

    @property
    def seconds(self) -> float:
        """The time spent searching, which leaves out any time for which the search was stopped."""
        if self._running_since is None:
            return self._earlier_seconds
        return self._earlier_seconds + (time.monotonic() - self._running_since)

    @property
    def front(self) -> Batch:
        """The feasible designs of the archive."""
        archive = self.state.archive
        return archive[archive.violation <= 0]

    def charge(self, seconds: float) -> None:
        """Count work done outside the search, such as building the problem, against the time budget."""
        self._earlier_seconds += seconds

    def checkpoint(self) -> NamedArrays:
        """The arrays from which a new `Search` of the same problem, algorithm and seed goes on."""
        states = self.state.to_arrays(_RESULT) | self._resume_point.to_arrays(_RESUME_POINT)
        return states | self.memory.to_arrays() | {"seconds": np.array(self.seconds)}

    def run(self, budget: Budget, on_epoch: Callable[["Search"], Stop | None] = lambda search: None) -> Stop:
        """Search until there is a reason to stop, and return it. Ctrl-C is one, and raises nothing.

        Args:
            budget: The total for the whole search, with earlier calls and the checkpoint counted in.
            on_epoch: Called after each epoch. It ends the search by returning a reason.
        """
        self._running_since = time.monotonic()
        try:
            return self._run(budget, on_epoch)
        except KeyboardInterrupt:
            return Stop.INTERRUPTED
        finally:
            self._earlier_seconds = self.seconds
            self._running_since = None

    def _run(self, budget: Budget, on_epoch: Callable[["Search"], Stop | None]) -> Stop:
        self.strategy.restart()
        if isinstance(self.evaluator, RememberingEvaluator):
            self.evaluator.rewind(self._resume_point.evaluations)

        idle_epochs = 0
        while idle_epochs < _IDLE_EPOCHS_BEFORE_GIVING_UP:
            before = self._resume_point
            left = Budget(budget.seconds - self.seconds, budget.evaluations - before.evaluations)
            has_result = len(self.state.archive) > 0
            if self.state.evaluations >= budget.evaluations:
                return Stop.EVALUATIONS
            if left.seconds <= 0 and has_result:
                return Stop.TIME

            allowance = Allowance(left, grants_first=not has_result)
            advanced = self.strategy.advance(before, self._context, allowance)
            if advanced is None:
                break
            state, found = advanced
            after = self._migrate(state, found, allowance.spent)
            self._keep(after, is_whole_epoch=not allowance.is_cut)
            idle_epochs = 0 if allowance.spent else idle_epochs + 1

            if allowance.is_interrupted:
                return Stop.INTERRUPTED
            callers_stop = on_epoch(self)
            if callers_stop:
                return callers_stop
            if allowance.is_cut:
                return Stop.EVALUATIONS if after.evaluations >= budget.evaluations else Stop.TIME
        return Stop.TERMINATED if self.strategy.has_terminated else Stop.EXHAUSTED

    def _migrate(self, state: State, found: Batch, evaluations: int) -> State:
        """The state after an epoch that spent ``evaluations`` on the ``found`` designs."""
        stride = max(1, math.ceil(len(found) / _SAMPLED_PER_EPOCH))
        sampled = found[::stride]
        sample = Batch.concatenate([state.sample, sampled[sampled.violation <= 0]])
        return replace(
            state,
            archive=merge(state.archive, found, self.problem.formulation.space.niches),
            sample=sample[-_SAMPLE_SIZE:],
            epochs=state.epochs + 1,
            evaluations=state.evaluations + evaluations,
        )

    def _keep(self, after: State, *, is_whole_epoch: bool) -> None:
        """Make the state ``after`` an epoch the result and the resume point, where it qualifies."""
        _LOG.debug("Epoch %d: %d evaluations, %d kept.", after.epochs, after.evaluations, len(after.archive))
        # A repeated epoch may be cut even earlier than it was the first time.
        if after.evaluations >= self.state.evaluations:
            self.state = after
        # An algorithm that cannot repeat an epoch goes on from wherever it stopped.
        if is_whole_epoch or not self.strategy.resumes_exactly:
            self._resume_point = after
