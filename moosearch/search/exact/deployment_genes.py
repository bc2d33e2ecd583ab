"""Deployments as separate variables: one gene for each field in which they differ.

With a single gene for the deployment's number, a mutation would change the hardware, the count of devices and
the cache's format all at once. With a gene for each, a child can keep all of its parent's fields but one.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from moosearch.arrays import Genes, Indices


class DeploymentGenes:
    """Turns a deployment's number into its genes, and back.

    ``deployments`` has the fields of each deployment. Not every combination of fields exists. The genes of a
    missing one stand for the last deployment before it in dictionary order, so earlier fields are kept first.

    >>> grid = DeploymentGenes([("t4", 1), ("t4", 2), ("h100", 1)])
    >>> grid.options.tolist(), grid.numbers(np.array([[0, 1], [1, 0], [1, 1]])).tolist()
    ([2, 2], [1, 2, 2])
    """

    def __init__(self, deployments: Sequence[Sequence[Hashable]]) -> None:
        # A field's values are numbered in the order in which they first appear.
        columns = []
        for values in zip(*deployments, strict=True):
            option_of = {value: option for option, value in enumerate(dict.fromkeys(values))}
            columns.append([option_of[value] for value in values])
        varying = [column for column in columns if any(column)]
        #: [deployment, gene]. A single deployment, in which no field varies, still has one gene.
        self.genes = np.array(varying or columns[:1]).T
        #: [gene]: its number of options.
        self.options = self.genes.max(axis=0) + 1
        codes = self._codes(self.genes)
        self._deployments_by_code = np.argsort(codes)
        self._sorted_codes = codes[self._deployments_by_code]

    def numbers(self, genes: Genes) -> Indices:
        """[design]: the number of each design's deployment, whose genes come first in its row."""
        position = np.searchsorted(self._sorted_codes, self._codes(genes), side="right") - 1
        return np.asarray(self._deployments_by_code[position])

    def _codes(self, genes: Genes) -> Indices:
        """[design]: its deployment's genes, read as the digits of one number."""
        digits = tuple(genes.T[: len(self.options)])
        return np.asarray(np.ravel_multi_index(digits, self.options))
