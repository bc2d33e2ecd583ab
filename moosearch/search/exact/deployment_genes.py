"""Deployments as separate variables: one gene for each field in which they differ."""

from collections.abc import Hashable, Sequence

import numpy as np

from moosearch.arrays import Genes, Indices


class DeploymentGenes:
    """Turns a deployment's number into its genes, and back.

    Not every combination of fields exists. The genes of a missing one stand for its neighbour.

    >>> grid = DeploymentGenes([("t4", 1), ("t4", 2), ("h100", 1)])
    >>> grid.options.tolist(), grid.numbers(np.array([[0, 1], [1, 0], [1, 1]])).tolist()
    ([2, 2], [1, 2, 2])
    """

    def __init__(self, deployments: Sequence[Sequence[Hashable]]) -> None:
        """``deployments`` has the fields of each, of which the first matter most to who is a neighbour."""
        columns = []
        for values in zip(*deployments, strict=True):
            option_of = {value: option for option, value in enumerate(dict.fromkeys(values))}
            columns.append([option_of[value] for value in values])
        #: [deployment, gene]
        self.genes = np.array([column for column in columns if any(column)] or columns[:1]).T
        self.options = self.genes.max(axis=0) + 1
        codes = self._codes(self.genes)
        self._by_code = np.argsort(codes)
        self._sorted_codes = codes[self._by_code]

    def numbers(self, genes: Genes) -> Indices:
        """The deployment of each row, whose first genes are the grid's."""
        at = np.searchsorted(self._sorted_codes, self._codes(genes), side="right") - 1
        return np.asarray(self._by_code[at])

    def _codes(self, genes: Genes) -> Indices:
        return np.asarray(np.ravel_multi_index(tuple(genes.T[: len(self.options)]), self.options))
