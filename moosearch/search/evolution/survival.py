"""Which designs stay in a population: NSGA-II's crowding and NSGA-III's niching, on arrays."""

from collections.abc import Callable

import moocore
import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.search.batch import Batch, nondominated
from moosearch.search.scale import Scale

#: Given the positions of the designs that stay anyway, those of the last front and a count: which to add.
TieBreak = Callable[[Floats, Floats, int], Indices]

_QUANTA = 1024


def ranks(scores: Floats) -> Indices:
    """Each row's non-dominated front, from 0."""
    if scores.shape[1] == 1 or len(scores) < 2:
        return np.asarray(np.unique(scores[:, 0], return_inverse=True)[1])
    rank = np.asarray(moocore.pareto_rank(scores), dtype=np.intp)
    return np.asarray(rank - rank.min())


def survivors(batch: Batch, count: int, tie_break: TieBreak, *, is_linear: bool = False) -> Indices:
    """The ``count`` best rows: feasible ones front by front, then the least violation.

    ``tie_break`` sees their positions on a `Scale`, or on its linear half.
    """
    feasible = np.flatnonzero(batch.violation <= 0)
    if len(feasible) <= count:
        return np.argsort(batch.violation, kind="stable")[:count]
    scores = batch.scores[feasible]
    # With many objectives the first front alone nearly always fills the population.
    is_first = nondominated(scores)
    rank = (~is_first).astype(np.intp) if is_first.sum() >= count else ranks(scores)
    last = np.partition(rank, count - 1)[count - 1]
    contenders, is_tied = feasible[rank <= last], rank[rank <= last] == last
    scale = Scale.of(batch.scores[contenders])
    positions = (scale.linear if is_linear else scale)(batch.scores[contenders])
    chosen = tie_break(positions[~is_tied], positions[is_tied], count - int((~is_tied).sum()))
    return np.concatenate([contenders[~is_tied], contenders[is_tied][chosen]])


def least_crowded(_: Floats, tied: Floats, count: int) -> Indices:
    return np.argsort(-crowding_distances(tied), kind="stable")[:count]


def crowding_distances(points: Floats) -> Floats:
    """The sum over objectives of the gap between each row's neighbours (Deb et al., 2002)."""
    order = np.argsort(points, axis=0, kind="stable")
    ordered = np.take_along_axis(points, order, axis=0)
    gaps = np.full(points.shape, np.inf)
    gaps[1:-1] = ordered[2:] - ordered[:-2]
    return np.asarray(np.bincount(order.ravel(), weights=gaps.ravel()), dtype=float)


def emptiest_niches(staying: Floats, tied: Floats, count: int, directions: Floats) -> Indices:
    """The rows nearest to the reference directions that have the fewest members (Deb and Jain, 2014)."""
    # Whole numbers make the product exact, so it cannot depend on how many threads compute it.
    units = np.rint(_QUANTA * directions / np.linalg.norm(directions, axis=1, keepdims=True))
    points = np.rint(_QUANTA * np.vstack([staying, tied]))
    along = points.astype(np.float32) @ units.T.astype(np.float32)
    niche = along.argmax(axis=1)
    distance = (points**2).sum(axis=1) - (along[np.arange(len(points)), niche] / _QUANTA) ** 2
    members = np.bincount(niche[: len(staying)], minlength=len(directions))
    niche, distance = niche[len(staying) :], distance[len(staying) :]
    distance = np.maximum(distance, 0) / (1 + 2 * distance.max(initial=0))
    order = np.argsort(niche + distance, kind="stable")
    turn = members[niche[order]] + np.arange(len(order)) - np.searchsorted(niche[order], niche[order])
    return order[np.argsort(turn + distance[order], kind="stable")[:count]]
