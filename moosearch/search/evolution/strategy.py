"""What a search knows at each migration, and what an algorithm must do to take it to the next."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evaluator import Evaluator
from moosearch.search.workers import Workers

_COUNTERS = ("epochs", "evaluations", "seed_rounds", "bred_epochs", "swept")


@dataclass(frozen=True)
class State:
    """All that is needed to go on. Random numbers follow from the seed and the counters, so none is kept."""

    archive: Batch
    #: Some of the latest designs, whatever their worth, for plots.
    sample: Batch
    populations: tuple[Batch, ...] = ()
    epochs: int = 0
    evaluations: int = 0
    #: Rounds of seeds evaluated so far, or -1 once there are no more.
    seed_rounds: int = 0
    #: Epochs of evolution so far.
    bred_epochs: int = 0
    #: How many designs of a small space have been enumerated.
    swept: int = 0

    def to_arrays(self, prefix: str) -> NamedArrays:
        arrays = self.archive.to_arrays(f"{prefix}.archive") | self.sample.to_arrays(f"{prefix}.sample")
        for island, population in enumerate(self.populations):
            arrays |= population.to_arrays(f"{prefix}.island{island}")
        counters = [len(self.populations), *(getattr(self, name) for name in _COUNTERS)]
        return arrays | {f"{prefix}.counters": np.array(counters)}

    @staticmethod
    def from_arrays(arrays: NamedArrays, prefix: str) -> "State":
        islands, *counters = arrays[f"{prefix}.counters"].tolist()
        return State(
            Batch.from_arrays(arrays, f"{prefix}.archive"),
            Batch.from_arrays(arrays, f"{prefix}.sample"),
            tuple(Batch.from_arrays(arrays, f"{prefix}.island{island}") for island in range(islands)),
            **dict(zip(_COUNTERS, counters, strict=True)),
        )


@dataclass(frozen=True)
class Context:
    """What stays the same throughout a search."""

    evaluator: Evaluator
    workers: Workers
    seed: int

    def random(self, state: State, stream: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, state.epochs, stream])


class Strategy(ABC):
    """An algorithm, as the search drives it."""

    #: Whether a resumed search goes on just as an unbroken one would.
    resumes_exactly = True
    #: Whether it has stopped at a termination of the user's own.
    has_terminated = False

    def restart(self) -> None:  # noqa: B027
        """Forget anything kept outside the state that an unfinished epoch may have moved on."""

    @abstractmethod
    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        """Work for one epoch. Return the state with its own fields moved on, and the designs found.

        How much work that is must not depend on the budget or on the number of workers; the allowance only
        cuts it short. None means that nothing is left to try.
        """
