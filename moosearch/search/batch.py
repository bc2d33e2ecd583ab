"""Evaluated designs, held as arrays with one row for each design."""

from collections.abc import Sequence
from dataclasses import dataclass

import moocore
import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, NamedArrays


@dataclass(frozen=True)
class Batch:
    """Any set of evaluated designs, such as a generation, a population or the archive."""

    #: [design, gene].
    genes: Genes
    #: [design, column]: the table that `evaluator.measured` gives, with the metrics in their own units.
    values: Floats
    #: [design, objective]: the objectives, turned so that less is better.
    scores: Floats
    #: [design]: by how much a design misses its limits. It is 0 for a *feasible* design, which meets all.
    violation: Floats

    def __len__(self) -> int:
        return len(self.genes)

    def __getitem__(self, rows: Indices | Mask | slice) -> "Batch":
        return Batch(self.genes[rows], self.values[rows], self.scores[rows], self.violation[rows])

    @staticmethod
    def concatenate(batches: Sequence["Batch"]) -> "Batch":
        """The designs of one or more batches, in order."""
        return Batch(
            genes=np.concatenate([batch.genes for batch in batches]),
            values=np.concatenate([batch.values for batch in batches]),
            scores=np.concatenate([batch.scores for batch in batches]),
            violation=np.concatenate([batch.violation for batch in batches]),
        )

    def best(self) -> "Batch":
        """The feasible non-dominated designs, with only the first of any that have equal scores.

        If no design is feasible, the result is the one with the least violation.
        """
        feasible = np.flatnonzero(self.violation <= 0)
        if not len(feasible):
            return self[np.argsort(self.violation, kind="stable")[:1]]
        return self[feasible[nondominated(self.scores[feasible])]]

    def to_arrays(self, prefix: str) -> NamedArrays:
        """The arrays for an ``.npz`` file, under names that start with ``prefix``."""
        return {
            f"{prefix}.genes": self.genes,
            f"{prefix}.values": self.values,
            f"{prefix}.scores": self.scores,
            f"{prefix}.violation": self.violation,
        }

    @staticmethod
    def from_arrays(arrays: NamedArrays, prefix: str) -> "Batch":
        """The inverse of `to_arrays`."""
        return Batch(
            genes=arrays[f"{prefix}.genes"],
            values=arrays[f"{prefix}.values"],
            scores=arrays[f"{prefix}.scores"],
            violation=arrays[f"{prefix}.violation"],
        )


def nondominated(scores: Floats) -> Mask:
    """Which rows of ``scores``, [design, objective], no other row dominates. Of equal rows, the first counts.

    A row dominates another if it is lower in some objective and higher in none.

    >>> nondominated(np.array([[1.0, 2.0], [2.0, 1.0], [2.0, 2.0], [1.0, 2.0]])).tolist()
    [True, True, False, False]
    """
    if len(scores) < 2:
        return np.ones(len(scores), dtype=bool)
    if scores.shape[1] == 1:
        return np.asarray(np.arange(len(scores)) == scores.argmin())
    return np.asarray(moocore.is_nondominated(scores, keep_weakly=False), dtype=bool)
