"""The rows of a tensor that are rounded to learn what a format costs.

Rounding every row to every format would take longer than all else in a profile: some formats search for each
scale. Rows round independently, so a sample that favours those that matter gives the same sum.
"""

import numpy as np

from moosearch.arrays import Floats, Indices

FEWEST_ROWS = 64
SAMPLED_WEIGHTS = 2**18
#: The embedding and the head are large, cost much, and have rows that differ more.
_TIMES_MORE_AT_ENDS = 8


def sample_size(columns: int, *, is_end: bool) -> int:
    return max(FEWEST_ROWS, SAMPLED_WEIGHTS // columns) * (_TIMES_MORE_AT_ENDS if is_end else 1)


def sample_rows(stakes: Floats, rng: np.random.Generator, size: int) -> tuple[Indices, Floats]:
    """Rows, drawn in proportion to their ``stakes``, and the weights that make their sum unbiased.

    >>> rows, weights = sample_rows(np.ones(1024), np.random.default_rng(0), 256)
    >>> len(rows), set(weights.tolist())
    (256, {4.0})
    """
    candidates = np.flatnonzero(stakes > 0)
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
