"""The fewest replicas with which one plan and cap meet a need. More replicas never slow a request."""

import math
from collections.abc import Callable

import numpy as np

from moosearch.arrays import Indices, Mask

from .goal import CLOSE_ENOUGH

#: The closed form takes about as long for so many counts as for one.
_COUNTS_AT_ONCE = 12


def fewest_replicas(
    meets: Callable[[int], bool], seem_to_meet: Callable[[Indices], Mask], fewest: int, most: int
) -> int | None:
    """The least count from ``fewest`` to ``most`` that ``meets`` the need, to within `CLOSE_ENOUGH`.

    Each trial is at the least count that seems to meet it. Since that guess may be wrong again and again,
    each trial also moves at least twice as far as the one before had to, until that would pass a bisection.

    Args:
        meets: Tests one count, and is dear.
        seem_to_meet: Guesses for several counts, and is cheap. It may learn from each test.
        fewest: The least count to consider.
        most: The largest count to consider. The result is None if that misses too.
    """
    too_few, enough = fewest - 1, most + 1
    replicas, stride = _first_that_seems_to_meet(seem_to_meet, fewest, most), 0
    while True:
        has_met = meets(replicas)
        if has_met:
            enough = replicas
        else:
            too_few = replicas
        is_close = enough <= most and too_few >= (1 - CLOSE_ENOUGH) * enough - 1
        if is_close or too_few == most:
            return enough if enough <= most else None

        stride = 2 * stride or math.floor(CLOSE_ENOUGH * replicas) + 1
        guess, middle = (
            _first_that_seems_to_meet(seem_to_meet, too_few + 1, enough - 1),
            (too_few + enough) // 2,
        )
        if has_met:
            replicas = min(guess, max(enough - stride, middle))
        else:
            replicas = max(guess, min(too_few + stride, middle))


def _first_that_seems_to_meet(seem_to_meet: Callable[[Indices], Mask], fewest: int, most: int) -> int:
    """``most`` if no count does."""
    while fewest < (1 - CLOSE_ENOUGH) * most:
        counts = np.unique(np.geomspace(fewest, most, _COUNTS_AT_ONCE).round().astype(np.intp))[:-1]
        meeting = np.flatnonzero(seem_to_meet(counts))
        first = meeting[0] if len(meeting) else len(counts)
        if first < len(counts):
            most = int(counts[first])
        fewest = int(counts[first - 1]) + 1 if first > 0 else most
    return most
