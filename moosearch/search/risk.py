"""A bound for a need with a chance, from bounds for needs with plain limits.

With independent sources of error, a design meets its limits with the product of each source's probability.
Write each factor as ``chance ** share``. The design then has the chance exactly if its *shares* of the risk
sum to at most 1. For given shares, each limit must hold a known number of standard deviations past its
source's median, and that is a plain limit again.

The shares are not known, so `share_risk` is a branch and bound over boxes of them. No design whose shares lie
in a box beats the best one that is allowed the box's largest shares all at once. That design takes too much
risk, and shows where: the box is cut at its shares, scaled down to a sum of 1. So a source that puts nothing
at risk, as memory on a large card, costs no work.

A bound takes the least errors that any design can have. Where errors differ much, as they do between batches,
a box is first cut into *parts* of the space, in each of which they are alike.
"""

import heapq
import math
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Generic, Protocol, TypeVar

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.estimate import Estimate, is_at_risk
from moosearch.search.need import Need

#: Each cut costs up to three solves, so this limits the wait. What it leaves shows in the stated gap.
_MOST_CUTS = 12
#: The work stops once the best design is within this share of the bound.
_CLOSE_ENOUGH = 0.005
#: No source is held to a smaller share, which would be three standard deviations for a chance of 0.8.
_LEAST_SHARE = 0.005
#: A box is cut at least this share of its side from either end, so that every split makes headway.
_THINNEST_CUT = 0.2


Part = TypeVar("Part")


class PlainSolver(Protocol[Part]):
    """Solves one need for given shares of its risk. Shares are [source], and a design is one row of genes."""

    @property
    def best_rank(self) -> float:
        """The rank of the best design so far that truly has the chance, or infinity."""

    def relaxed(self, part: Part, shares: Floats) -> tuple[float, Genes | None]:
        """A bound on the rank of the designs within ``part`` and ``shares``, and the best that was found."""

    def improve(self, like: Genes) -> None:
        """Look for a better design that has the chance, starting from one that lacks it."""

    def shares_of(self, design: Genes) -> Floats:
        """The shares that a design really takes."""

    def smaller_parts(self, part: Part, design: Genes) -> list[Part]:
        """``part``, cut so that ``design`` is among designs with errors like its own. Empty if it is."""


@dataclass(order=True)
class _Box(Generic[Part]):
    #: No design of the part, with shares in the box, has a lower rank.
    bound: float
    part: Part = field(compare=False)
    #: The least and the largest share of each source.
    low: Floats = field(compare=False)
    high: Floats = field(compare=False)
    #: The best design within the largest shares.
    design: Genes | None = field(compare=False)


def deviations_for(chance: float, shares: Floats) -> list[float]:
    """For each share of the risk, the standard deviations within which its source must stay.

    >>> np.round(deviations_for(0.81, np.array([0.5, 0.5])), 2).tolist()
    [1.28, 1.28]
    """
    return [NormalDist().inv_cdf(min(chance**share, 1 - 1e-15)) for share in shares.tolist()]


def with_margins(need: Need, like: Estimate) -> Need:
    """A need on paper whose designs have the chance of ``need``, if they err ``like`` one design.

    Each source of error that bears on a limit gets an equal share of the risk.
    """
    assert need.chance is not None
    errors = {limit: like.uncertainties.get(limit.metric.name) for limit in need.limits}
    at_risk = {limit: error for limit, error in errors.items() if error and is_at_risk(limit, error)}
    source_count = max(len({error.source for error in at_risk.values()}), 1)
    (deviations,) = deviations_for(need.chance, np.array([1 / source_count]))
    limits = []
    for limit in need.limits:
        if limit in at_risk:
            error = at_risk[limit]
            predicted = error.real(np.array([limit.value]), 1 / np.maximum(error.ratio_at(deviations), 1.0))
            limits.append(replace(limit, value=float(predicted[0])))
        else:
            limits.append(limit)
    return replace(need, limits=tuple(limits), chance=None)


def share_risk(solver: PlainSolver[Part], whole: Part, sources: int) -> float:
    """A bound on the rank of the designs in ``whole`` that have the chance. ``solver`` keeps those found."""

    def bounded(part: Part, low: Floats, high: Floats, parent_bound: float) -> _Box[Part]:
        bound, design = solver.relaxed(part, high)
        return _Box(max(bound, parent_bound), part, low, high, design)

    def is_settled(box: _Box[Part]) -> bool:
        best = solver.best_rank
        return box.bound == math.inf or (best < math.inf and best - box.bound <= _CLOSE_ENOUGH * abs(best))

    boxes = [bounded(whole, np.zeros(sources), np.ones(sources), -math.inf)]
    for cuts in range(_MOST_CUTS + 1):
        box = boxes[0]
        if is_settled(box) or box.design is None:
            break
        solver.improve(box.design)
        if is_settled(box) or cuts == _MOST_CUTS:
            break
        taken = np.clip(solver.shares_of(box.design), box.low, box.high)
        pieces = [(part, box.low, box.high) for part in solver.smaller_parts(box.part, box.design)]
        takes_too_much = taken.sum() > 1 + sources * _LEAST_SHARE
        if not pieces and takes_too_much:
            most_over = int(np.argmax(taken - box.low))
            pieces = [
                (box.part, low, high) for low, high in _cut(box, most_over, with_a_sum_of_one(taken, box.low))
            ]
        if not pieces:
            # Only the errors of its own formats keep the design out, and no cut would tell those apart.
            break
        heapq.heappop(boxes)
        for part, low, high in pieces:
            heapq.heappush(boxes, bounded(part, low, high, box.bound))
    return boxes[0].bound


def with_a_sum_of_one(taken: Floats, low: Floats | float = 0.0) -> Floats:
    """The shares on the line from ``low`` through ``taken`` that sum to 1."""
    beyond = np.maximum(taken - low, _LEAST_SHARE)
    return np.asarray(low + beyond * (1 - np.sum(low)) / beyond.sum())


def _cut(box: _Box[Part], source: int, shares: Floats) -> list[tuple[Floats, Floats]]:
    """A box cut at one source's share. Each half is trimmed to the shares that can sum to at most 1."""
    margin = _THINNEST_CUT * (box.high[source] - box.low[source])
    middle = np.clip(shares[source], box.low[source] + margin, box.high[source] - margin)
    is_cut = np.arange(len(shares)) == source
    lower_half = (box.low, np.where(is_cut, middle, box.high))
    upper_half = (np.where(is_cut, middle, box.low), box.high)
    halves = []
    for low, high in (lower_half, upper_half):
        if low.sum() < 1:
            left_by_the_others = 1 - (low.sum() - low)
            halves.append((low, np.minimum(high, left_by_the_others)))
    return halves
