"""The rows of a tensor that are rounded to learn what a format costs.

Rounding every row to every format would take longer than all else in a profile: some formats search for each
scale. Rows round independently, so a sample that favours those that matter gives the same sum.
"""

import math

import numpy as np

from moosearch.arrays import Floats, Indices

FEWEST_ROWS = 256
SHARE_OF_ROWS = 1 / 16


def sample_rows(stakes: Floats, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Rows, drawn in proportion to their ``stakes``, and the weights that make their sum unbiased.

    >>> rows, weights = sample_rows(np.ones(1024), np.random.default_rng(0))
    >>> len(rows), set(weights.tolist())
    (256, {4.0})
    """
    candidates = np.flatnonzero(stakes > 0)
    size = max(FEWEST_ROWS, math.ceil(SHARE_OF_ROWS * len(stakes)))
    if len(candidates) <= size:
        return candidates, np.ones(len(candidates))
    order = candidates[np.argsort(-stakes[candidates], kind="stable")]
    ranked = stakes[order]
    # The largest rows are certain. The others share the remaining draws, in evenly spaced steps.
    remaining = np.cumsum(ranked[::-1])[::-1]
    draws_left = size - np.arange(size)
    certain = int(np.argmax(ranked[:size] * draws_left <= remaining[:size]))
    chances = np.minimum(ranked * (size - certain) / remaining[certain], 1)
    steps = np.floor(np.cumsum(chances) + rng.random())
    is_drawn = np.diff(steps, prepend=0) > 0
    return order[is_drawn], 1 / chances[is_drawn]
