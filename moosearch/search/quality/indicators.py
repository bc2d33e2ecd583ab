"""How good a front is: its hypervolume, its IGD+ and its regret.

A front is given as ``scores``, an array [design, objective] in which less is better. Hypervolume and IGD+ are
taken on the positions of a `Scale`, so two fronts can be compared only on the same scale.
"""

from collections.abc import Sequence

import moocore
import numpy as np

from moosearch.arrays import Floats
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.scale import Scale

#: The position of the hypervolume's reference point in each objective. It lies a tenth past the worst, as is
#: customary, so that the ends of a front add some volume too.
REFERENCE = 1.1
# The time for an exact hypervolume grows steeply with the number of objectives.
_MOST_OBJECTIVES_FOR_EXACT_VOLUME = 3


def limited_scale(scores: Floats, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Scale:
    """The scale of ``scores``, except that an objective's worst is its tightest limit, if it has any.

    Only a limit on the bad side counts, such as a floor under the accuracy or a ceiling over the latency.
    """
    scale = Scale.of(scores)
    worst = scale.worst.copy()
    for column, metric in enumerate(objectives):
        limit_values = [
            limit.value for limit in limits if limit.metric == metric and limit.is_upper != metric.maximize
        ]
        if limit_values:
            tightest = metric.minimized(np.array(limit_values)).min()
            worst[column] = max(tightest, scale.best[column])
    return Scale(scale.best, worst)


def hypervolume(scores: Floats, scale: Scale, samples: int = 16_384) -> float:
    """The volume that ``scores`` dominate, as a share of the box from the scale's best to the reference.

    More is better. It is exact up to three objectives, and past that it is estimated from ``samples`` fixed
    directions.

    >>> round(hypervolume(np.array([[-1.0, -1.0]]), Scale(np.array([-1.0, -1.0]), np.array([1.0, 1.0]))), 9)
    1.0
    """
    objective_count = scores.shape[1]
    # In these units the box is the unit cube.
    reference = np.ones(objective_count)
    positions = scale(scores) / REFERENCE
    positions = positions[(positions < reference).all(axis=1)]
    if not len(positions):
        return 0.0
    if objective_count == 1:
        return float(1 - positions.min())
    if objective_count <= _MOST_OBJECTIVES_FOR_EXACT_VOLUME:
        return float(moocore.hypervolume(positions, ref=reference))
    return float(moocore.hv_approx(positions, ref=reference, nsamples=samples))


def igd_plus(scores: Floats, reference_front: Floats, scale: Scale) -> float:
    """The mean distance by which ``scores`` fall short of a reference front (Ishibuchi et al., 2015).

    Less is better. Only the objectives in which a design a is worse than a reference point r count::

        IGD+ = the mean over r of the minimum over a of norm(max(a - r, 0))
    """
    if not len(scores):
        return float("inf")
    positions = scale(scores)
    reference_positions = scale(reference_front)
    if scores.shape[1] == 1:
        return float(np.maximum(positions.min() - reference_positions, 0).mean())
    return float(moocore.igd_plus(positions, ref=reference_positions))


def regret(scores: Floats, objective: int, ceilings: Floats, optimum: float) -> float:
    """How much worse than ``optimum`` a front's answer to one need is, as a share of that optimum.

    It is infinite if no design meets the need.

    Args:
        objective: The column of ``scores`` that the need minimises.
        ceilings: The highest score that the need allows in each objective.
        optimum: The best score in ``objective`` that is known under those ceilings.

    >>> regret(np.array([[1.0, 5.0], [2.0, 3.0]]), 1, np.array([2.0, np.inf]), optimum=2.0)
    0.5
    """
    meets_need = (scores <= ceilings).all(axis=1)
    best = float(scores[meets_need, objective].min(initial=np.inf))
    if best <= optimum:
        return 0.0
    if optimum == 0:
        return float("inf")
    return (best - optimum) / abs(optimum)
