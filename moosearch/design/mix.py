"""Shares of a whole, in words."""

from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats


def largest_shares(names: Sequence[str], amounts: Floats, most: int = 3) -> list[str]:
    """For each row of ``amounts``, the ``most`` largest as percentages of the row.

    >>> largest_shares(["Q4_K", "Q6_K", "F16"], np.array([[1.0, 3.0, 0.0], [0.0, 0.0, 0.0]]))
    ['Q6_K 75%, Q4_K 25%', '']
    """
    totals = amounts.sum(axis=1, keepdims=True)
    percents = np.rint(100 * amounts / np.where(totals > 0, totals, 1.0)).astype(int)
    largest = np.argsort(-percents, axis=1, kind="stable")[:, :most]
    words = [[f"{name} {percent}%" for percent in range(101)] for name in names]
    rows = zip(largest.tolist(), np.take_along_axis(percents, largest, axis=1).tolist(), strict=True)
    return [", ".join([words[at][n] for at, n in zip(*row, strict=True) if n]) for row in rows]
