"""The contract between the search's driver and an algorithm.

A search runs in *epochs*. In each, the driver hands the `State` to a `Strategy`, which evaluates some designs
and returns them. The driver then merges them into the archive, from where every island can breed from them.
That step is the *migration*, and the state after it is what a checkpoint stores.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evaluator import Evaluator
from moosearch.search.workers import Workers

# A checkpoint holds these fields in one array, in this order, after the number of populations.
_COUNTERS = ("epochs", "evaluations", "seed_rounds", "bred_epochs", "swept")
#: The value of `State.seed_rounds` once every seed has been evaluated. Checkpoints store it in this form.
NO_SEEDS_LEFT = -1


@dataclass(frozen=True)
class State:
    """All that a search needs to go on.

    It holds no random generator, because `Context.random` derives each one from the seed and the epoch.
    """

    #: The best designs so far. While none is feasible, it holds the one that misses the limits least.
    archive: Batch
    #: Some of the latest feasible designs, good or bad, for plots.
    sample: Batch
    #: The population of each island.
    populations: tuple[Batch, ...] = ()
    epochs: int = 0
    evaluations: int = 0
    #: The number of rounds of seeds evaluated so far, or `NO_SEEDS_LEFT`.
    seed_rounds: int = 0
    #: The number of epochs spent on evolution, rather than on seeds or enumeration.
    bred_epochs: int = 0
    #: The number of designs of a small space that have been enumerated.
    swept: int = 0

    @property
    def may_have_seeds_left(self) -> bool:
        return self.seed_rounds != NO_SEEDS_LEFT

    def to_arrays(self, prefix: str) -> NamedArrays:
        """The arrays for a checkpoint, under names that start with ``prefix``."""
        arrays = self.archive.to_arrays(f"{prefix}.archive") | self.sample.to_arrays(f"{prefix}.sample")
        for island, population in enumerate(self.populations):
            arrays |= population.to_arrays(f"{prefix}.island{island}")
        counters = [getattr(self, name) for name in _COUNTERS]
        arrays[f"{prefix}.counters"] = np.array([len(self.populations), *counters])
        return arrays

    @staticmethod
    def from_arrays(arrays: NamedArrays, prefix: str) -> "State":
        """The inverse of `to_arrays`."""
        island_count, *counters = arrays[f"{prefix}.counters"].tolist()
        populations = [Batch.from_arrays(arrays, f"{prefix}.island{index}") for index in range(island_count)]
        return State(
            archive=Batch.from_arrays(arrays, f"{prefix}.archive"),
            sample=Batch.from_arrays(arrays, f"{prefix}.sample"),
            populations=tuple(populations),
            **dict(zip(_COUNTERS, counters, strict=True)),
        )


@dataclass(frozen=True)
class Context:
    """What stays the same throughout a search."""

    evaluator: Evaluator
    workers: Workers
    seed: int

    def random(self, state: State, stream: int = 0) -> np.random.Generator:
        """The generator for the epoch that starts at ``state``. Each ``stream`` is an independent one."""
        return np.random.default_rng([self.seed, state.epochs, stream])


class Strategy(ABC):
    """An algorithm, as the driver runs it."""

    #: Whether a resumed search goes on just as an unbroken one would.
    resumes_exactly = True
    #: Whether the algorithm has stopped at a termination that the user gave it.
    has_terminated = False

    def restart(self) -> None:  # noqa: B027
        """Forget what is kept outside the `State`, because an epoch that was cut short may be repeated."""

    @abstractmethod
    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        """Work for one epoch.

        How much work that is must not depend on the budget or on the number of workers. The allowance may
        only cut it short.

        Returns:
            The state with the strategy's fields updated, and the designs found. The driver updates the
            archive, the sample and the counts of epochs and evaluations. None means that nothing is left to
            try.
        """
