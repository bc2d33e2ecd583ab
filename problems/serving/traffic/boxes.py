"""Boxes of designs on one site: a range of plans, a range of caps and a range of replicas.

Within a box, each metric is taken to move one way along each side. Its best value is then at a corner, and a
box is ruled out if all its corners miss the same limit. Which way a metric moves need not be known, and it
may differ between boxes: on llama.cpp a higher cap first shortens the waits and then lengthens them.

That holds only if boxes are small enough to begin with. A step's time is linear between caps that are powers
of two, so the first boxes end at those, and `Plans.mixed` cuts each path where its costs turn.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices

from .bounds import Site
from .plans import Span
from .table import DesignTable

#: No cap is looked for between two that are this close. Up to 33 that still leaves every cap.
_CLOSEST_CAPS = 1.03
#: A latency is a wait that falls with the cap plus a reply that lengthens with it, so it can be least inside
#: a box. Where the requests that run at once can double, a box must miss by this much more. The dip of a
#: smooth curve falls with the square of the width.
_DIP_IN_A_DOUBLING = 0.15
#: A design's errors change in steps with its cap, so its chance can be highest just before one. A box that
#: reaches across a step must miss by this much more.
_DIP_AT_A_STEP = 0.1


class Side(IntEnum):
    """The values are the axes of `corners`, after that of the boxes."""

    PLANS = 1
    CAPS = 2
    REPLICAS = 3


class Box(NamedTuple):
    """Each range includes both its ends."""

    site: Site
    plans: Span
    caps: tuple[int, int]
    replicas: tuple[int, int]


def first_boxes(site: Site, spans: Sequence[Span], replicas: tuple[int, int]) -> list[Box]:
    """Boxes that together hold every design of the ``spans``."""
    ladder = cap_ladder(site.caps)
    ranges = list(pairwise(ladder)) or [(ladder[0], ladder[0])]
    return [Box(site, span, caps, replicas) for span in spans for caps in ranges]


def cap_ladder(caps: Indices) -> list[int]:
    """The first and the last of the rising ``caps``, and the first from each power of two.

    >>> cap_ladder(np.arange(3, 21)), cap_ladder(np.array([5, 6, 7, 100]))
    ([3, 4, 8, 16, 20], [5, 7, 100])
    """
    powers = 2 ** np.arange(int(caps[-1]).bit_length())
    at_or_below = np.searchsorted(caps, powers, side="right") - 1
    at_or_above = np.searchsorted(caps, powers)
    places = np.clip([*at_or_below, *at_or_above, len(caps) - 1], 0, len(caps) - 1)
    return list(np.unique(caps[places]).tolist())


def corners(table: DesignTable, boxes: Sequence[Box], *, with_fewest: bool) -> Indices:
    """[box, plan, cap, replicas]: the rows of the designs at both ends of each side.

    Without ``with_fewest``, more replicas do no harm, so only the corners with the most are of interest.
    """
    places = [(box.site, box.plans.path, step) for box in boxes for step in (box.plans.first, box.plans.last)]
    distinct = list(dict.fromkeys(places))
    genes = [
        site.plans.at([(path, step) for _, path, step in of_site])
        for site, of_site in groupby(distinct, key=lambda place: place[0])
    ]
    number_at = dict(zip(distinct, table.plan_numbers(np.vstack(genes)).tolist(), strict=True))
    plans = np.array([number_at[place] for place in places]).reshape(-1, 2, 1, 1)
    caps = np.array([box.caps for box in boxes]).reshape(-1, 1, 2, 1)
    replicas = np.array([box.replicas for box in boxes]).reshape(-1, 1, 1, 2)
    return table.rows(plans, caps, replicas if with_fewest else replicas[..., [1, 1]])


def possible_dips(table: DesignTable, corner_rows: Indices, error_steps: Indices) -> Floats:
    """[box]: by how much a design inside may miss less than the corners do, as `goal.Misses` counts.

    ``error_steps`` are the caps from which the errors differ, or none if the need has no chance.
    """
    at_low_cap, at_high_cap = np.moveaxis(table.traits["reach"][corner_rows], Side.CAPS, 0)
    doublings = np.abs(np.log2(at_high_cap / at_low_cap)).max(axis=(1, 2))
    low_step, high_step = np.searchsorted(error_steps, table.caps[corner_rows[:, 0, :, 0]], side="right").T
    dips = np.maximum(_DIP_IN_A_DOUBLING * doublings**2, _DIP_AT_A_STEP * (low_step != high_step))
    # Where the host runs out of room for checkpoints, the best design may be the last that has them.
    crosses_an_edge = np.ptp(table.traits["checkpoints"][corner_rows], axis=(1, 2, 3)) > 0
    return np.where(crosses_an_edge, np.inf, dips)


def halves(box: Box, side: Side, error_steps: Indices) -> list[Box]:
    """Two boxes that share their middle, or the box's two ends if nothing lies between those.

    Caps are first parted at the `possible_dips`' ``error_steps``.
    """
    site = box.site
    if side is Side.PLANS:
        path, first, last = box.plans
        ranges = _cut(first, (first + last) // 2, last)
        return [box._replace(plans=Span(path, *steps)) for steps in ranges]
    # Caps and replicas act by their ratios, so the middle is the geometric one.
    low, high = box.caps if side is Side.CAPS else box.replicas
    middle = math.isqrt(low * high)
    if side is Side.REPLICAS:
        return [box._replace(replicas=counts) for counts in _cut(low, max(middle, low + 1), high)]
    steps_inside = error_steps[(error_steps > low) & (error_steps <= high)]
    if len(steps_inside):
        after = np.searchsorted(site.caps, steps_inside[0])
        return [
            box._replace(caps=(low, int(site.caps[after - 1]))),
            box._replace(caps=(int(site.caps[after]), high)),
        ]
    between = site.caps[(site.caps > low) & (site.caps < high)]
    has_middle = len(between) and high > _CLOSEST_CAPS * low
    middle = int(between[np.abs(between - middle).argmin()]) if has_middle else low
    return [box._replace(caps=caps) for caps in _cut(low, middle, high)]


def _cut(low: int, middle: int, high: int) -> list[tuple[int, int]]:
    return [(low, middle), (middle, high)] if low < middle < high else [(low, low), (high, high)]
