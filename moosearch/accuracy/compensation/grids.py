"""The values that llama.cpp's scalar formats can hold, in one form for all of them.

A weight is ``scale x level - offset``. A *group* of 16 or 32 weights shares the scale and the offset. Each of
the two is a whole multiple of a 16-bit *unit*, which a *block* of groups shares. The formats of one group to
a block store a 16-bit scale outright. They fit the same form with a power of two as the unit and multiples of
up to 11 bits, since every such product is a 16-bit float.

Source: the block layouts in llama.cpp's ``ggml-common.h``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The uneven levels of IQ4_NL and IQ4_XS.
UNEVEN_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_ANY_HALF = 2047
_TRIALS, _TRIALS_WITH_OFFSET = 24, 48
_GOLDEN_SECTION = (5**0.5 - 1) / 2


class Grid(NamedTuple):
    block: int
    group: int
    lowest_level: int
    highest_level: int
    #: The range of the scale's multiple. A negative scale mirrors the levels.
    lowest_scale: int
    highest_scale: int
    #: The largest multiple for the offset, or 0 where there is none.
    highest_offset: int
    #: The search for a scale puts a group's extreme weight from this many steps inside the last level ...
    most_inside: float
    #: ... to this many outside it, where it is clipped.
    most_outside: float
    is_uneven: bool = False


GRIDS = {
    "Q8_0": Grid(32, 32, -127, 127, -_ANY_HALF, _ANY_HALF, 0, 8.0, 0.5),
    "Q6_K": Grid(256, 16, -32, 31, -128, 127, 0, 4.0, 0.7),
    "Q5_1": Grid(32, 32, 0, 31, 0, _ANY_HALF, _ANY_HALF, 1.4, 0.9),
    "Q5_K": Grid(256, 32, 0, 31, 0, 63, 63, 1.4, 0.9),
    "Q5_0": Grid(32, 32, -16, 15, -_ANY_HALF, _ANY_HALF, 0, 1.5, 1.2),
    "Q4_1": Grid(32, 32, 0, 15, 0, _ANY_HALF, _ANY_HALF, 0.8, 0.9),
    "Q4_K": Grid(256, 32, 0, 15, 0, 63, 63, 0.8, 0.9),
    "Q4_0": Grid(32, 32, -8, 7, -_ANY_HALF, _ANY_HALF, 0, 0.7, 1.5),
    "IQ4_NL": Grid(32, 32, -127, 113, -_ANY_HALF, _ANY_HALF, 0, 1.0, 1.0, is_uneven=True),
    "IQ4_XS": Grid(256, 32, -127, 113, -32, 31, 0, 1.0, 1.0, is_uneven=True),
    "Q3_K": Grid(256, 16, -4, 3, -32, 31, 0, 0.6, 1.2),
    "Q2_K": Grid(256, 16, 0, 3, 0, 15, 15, 0.2, 0.9),
}


def trials(grid: Grid) -> NDArray[np.float32]:
    """[trial, 2]: the levels at which the search tries to put a group's extremes.

    With an offset, those are the levels of its least and its greatest weight, spread evenly over the plane.
    Without one, the first is the level of its weight of largest magnitude, at either end of the grid.
    """
    low, high = grid.lowest_level, grid.highest_level
    if grid.highest_offset:
        numbers = np.arange(_TRIALS_WITH_OFFSET) + 0.5
        shares = np.stack([numbers / len(numbers), numbers * _GOLDEN_SECTION % 1], axis=1)
        beyond = shares * (grid.most_inside + grid.most_outside) - grid.most_inside
        return np.asarray([low, high] + beyond * [-1, 1], np.float32)
    step = UNEVEN_LEVELS[1] - UNEVEN_LEVELS[0] if grid.is_uneven else 1
    beyond = step * np.linspace(-grid.most_inside, grid.most_outside, _TRIALS // 2)
    # Where the levels are symmetric, the two ends would try the same scales, so one is shifted between them.
    shift = (beyond[1] - beyond[0]) / 2
    levels = np.concatenate([low - beyond, high + beyond - shift])
    return np.stack([levels, levels], axis=1).astype(np.float32)
