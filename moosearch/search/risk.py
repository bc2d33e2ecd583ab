"""A bound for a need with a chance, from bounds for needs with plain limits.

With independent sources of error, a design meets its limits with the product of each source's probability.
Write each factor as ``chance ** share``. The design then has the chance exactly if its shares sum to at most
1. For given shares, each limit must hold a known number of standard deviations past its source's median, and
that is a plain limit again.

The shares are not known, so `share_risk` is a branch and bound over boxes of them. No design whose shares lie
in a box beats the best one that is allowed the box's largest shares all at once.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes

#: Each split costs up to three solves, so this limits the wait. What it leaves shows in the stated gap.
_MOST_SPLITS = 6
#: The work stops once the best design is within this share of the bound.
_CLOSE_ENOUGH = 0.005


class _Box(NamedTuple):
    #: No design with shares in the box has a lower rank.
    bound: float
    #: The least and the largest share of each source.
    low: list[float]
    high: list[float]


def deviations_for(chance: float, shares: Sequence[float]) -> list[float]:
    """For each share of the risk, the standard deviations within which its source must stay.

    >>> np.round(deviations_for(0.81, [0.5, 0.5]), 2).tolist()
    [1.28, 1.28]
    """
    return [NormalDist().inv_cdf(min(chance**share, 1 - 1e-15)) for share in shares]


def share_risk(
    chance: float,
    sources: int,
    solve: Callable[[Sequence[float], bool], tuple[float, Genes]],
    best_rank: Callable[[Genes], float],
) -> tuple[float, Genes]:
    """A bound on the rank of designs that meet their limits with ``chance``, and the designs found.

    Args:
        chance: The least probability of meeting all the limits.
        sources: How many independent sources of error bear on the limits.
        solve: ``solve(deviations, cautiously)`` gives a bound and designs for limits that must hold that far
            past each source's median. ``cautiously`` asks for designs that surely do, and no valid bound.
        best_rank: Gives the rank of the best among some designs that truly has the chance.
    """
    found: list[Genes] = []

    def solve_at(shares: Floats, *, cautiously: bool = False) -> float:
        bound, genes = solve(deviations_for(chance, shares.tolist()), cautiously)
        found.append(genes)
        return bound

    def is_settled() -> bool:
        best, bound = best_rank(np.vstack(found)), boxes[0].bound
        return bound == math.inf or (best < math.inf and best - bound <= _CLOSE_ENOUGH * abs(best))

    boxes = [_Box(solve_at(np.ones(sources)), [0.0] * sources, [1.0] * sources)]
    for _ in range(_MOST_SPLITS):
        if is_settled():
            break
        box = boxes[0]
        low, high = np.array(box.low), np.array(box.high)
        # Where the box's diagonal crosses a sum of 1, the designs that are found do have the chance.
        solve_at(low + (high - low) * (1 - low.sum()) / (high - low).sum(), cautiously=True)
        if sources == 1 or is_settled():
            break
        heapq.heappop(boxes)
        for half_low, half_high in _halves(low, high):
            bound = box.bound if (half_high == high).all() else max(box.bound, solve_at(half_high))
            heapq.heappush(boxes, _Box(bound, half_low.tolist(), half_high.tolist()))
    return boxes[0].bound, np.vstack(found)


def _halves(low: Floats, high: Floats) -> list[tuple[Floats, Floats]]:
    """A box cut across its widest side. Each half is trimmed to the shares that can sum to at most 1."""
    is_widest = np.arange(len(low)) == np.argmax(high - low)
    middle = (low + high) / 2
    halves = []
    for least, most in ((low, np.where(is_widest, middle, high)), (np.where(is_widest, middle, low), high)):
        if least.sum() < 1:
            left_by_the_others = 1 - (least.sum() - least)
            halves.append((least, np.minimum(most, left_by_the_others)))
    return halves
