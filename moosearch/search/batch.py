"""Evaluated designs, held as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import moocore
import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, NamedArrays


@dataclass(frozen=True)
class Batch:
    genes: Genes
    #: [design, metric], in the order of the problem's metrics.
    values: Floats
    #: [design, objective], less is better.
    scores: Floats
    #: 0 for a design that meets every limit.
    violation: Floats

    def __len__(self) -> int:
        return len(self.genes)

    def __getitem__(self, rows: Indices | Mask | slice) -> "Batch":
        return Batch(self.genes[rows], self.values[rows], self.scores[rows], self.violation[rows])

    @staticmethod
    def concatenate(batches: Sequence["Batch"]) -> "Batch":
        return Batch(*(np.concatenate([getattr(b, name) for b in batches]) for name in Batch.__annotations__))

    def best(self) -> "Batch":
        """The feasible non-dominated designs, the first of any equals; failing any, the nearest miss."""
        feasible = np.flatnonzero(self.violation <= 0)
        if not len(feasible):
            return self[np.argsort(self.violation, kind="stable")[:1]]
        return self[feasible[nondominated(self.scores[feasible])]]

    def to_arrays(self, prefix: str) -> NamedArrays:
        return {f"{prefix}.{name}": getattr(self, name) for name in Batch.__annotations__}

    @staticmethod
    def from_arrays(arrays: NamedArrays, prefix: str) -> "Batch":
        return Batch(*(arrays[f"{prefix}.{name}"] for name in Batch.__annotations__))


def nondominated(scores: Floats) -> Mask:
    """Which rows no other row dominates, keeping the first of equal rows.

    >>> nondominated(np.array([[1.0, 2.0], [2.0, 1.0], [2.0, 2.0], [1.0, 2.0]])).tolist()
    [True, True, False, False]
    """
    if len(scores) < 2:
        return np.ones(len(scores), dtype=bool)
    if scores.shape[1] == 1:
        return np.asarray(np.arange(len(scores)) == scores.argmin())
    return np.asarray(moocore.is_nondominated(scores, keep_weakly=False), dtype=bool)
