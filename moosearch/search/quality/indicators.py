"""How good a front is: hypervolume, IGD+ and regret. Fronts are given as scores, where less is better."""

from collections.abc import Sequence

import moocore
import numpy as np

from moosearch.arrays import Floats
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.scale import Scale

#: The reference point's position in each objective, on a `Scale`.
REFERENCE = 1.1
_MOST_OBJECTIVES_FOR_EXACT_VOLUME = 3


def limited_scale(scores: Floats, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Scale:
    """The scale of ``scores``, with each limited objective's worst at its limit, such as the floor."""
    scale = Scale.of(scores)
    worst = scale.worst.copy()
    for column, metric in enumerate(objectives):
        ends = [
            limit.value for limit in limits if limit.metric == metric and limit.is_upper != metric.maximize
        ]
        if ends:
            worst[column] = max(metric.minimized(np.array(ends)).min(), scale.best[column])
    return Scale(scale.best, worst)


def hypervolume(scores: Floats, scale: Scale, samples: int = 16_384) -> float:
    """The volume that ``scores`` dominate, as a share of the box from the scale's best to the reference.

    It is exact up to three objectives, and past that estimated from ``samples`` fixed directions.

    >>> round(hypervolume(np.array([[-1.0, -1.0]]), Scale(np.array([-1.0, -1.0]), np.array([1.0, 1.0]))), 9)
    1.0
    """
    positions = scale(scores) / REFERENCE
    positions = positions[(positions < 1).all(axis=1)]
    reference = np.ones(scores.shape[1])
    if not len(positions) or len(reference) == 1:
        return float(1 - positions.min(initial=1.0))
    if len(reference) <= _MOST_OBJECTIVES_FOR_EXACT_VOLUME:
        return float(moocore.hypervolume(positions, ref=reference))
    return float(moocore.hv_approx(positions, ref=reference, nsamples=samples))


def igd_plus(scores: Floats, reference_front: Floats, scale: Scale) -> float:
    """The mean distance by which ``scores`` fall short of each reference point (Ishibuchi et al., 2015)."""
    if not len(scores):
        return float("inf")
    if scores.shape[1] == 1:
        return float(np.maximum(scale(scores).min() - scale(reference_front), 0).mean())
    return float(moocore.igd_plus(scale(scores), ref=scale(reference_front)))


def regret(scores: Floats, objective: int, ceilings: Floats, optimum: float) -> float:
    """How much worse than ``optimum`` the best design under ``ceilings`` is, as a share. Infinite if none is.

    >>> regret(np.array([[1.0, 5.0], [2.0, 3.0]]), 1, np.array([2.0, np.inf]), optimum=2.0)
    0.5
    """
    best = float(scores[(scores <= ceilings).all(axis=1), objective].min(initial=np.inf))
    if best <= optimum:
        return 0.0
    return (best - optimum) / abs(optimum) if optimum else float("inf")
