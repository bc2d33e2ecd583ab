"""One number for how well a design meets a latency budget, a memory budget and a least retention.

Retention is the accuracy as a share of 1. The reward is::

      0.4 x the share of the uncompressed latency that is saved
    + 0.3, if the memory budget is met
    + 0.2 x (retention - least) / (1 - least), if the least retention is met
    + 0.1, if all three budgets are met

The weights are a preference and not a measurement. They define the metric, and they sum to 1.
"""

import numpy as np

from moosearch.arrays import Floats, Mask

_LATENCY_WEIGHT = 0.4
_MEMORY_WEIGHT = 0.3
_RETENTION_WEIGHT = 0.2
_ALL_MET_WEIGHT = 0.1


def reward(
    latency_share: Floats,
    retention: Floats,
    least_retention: float,
    *,
    latency_met: Mask,
    memory_met: Mask,
    retention_met: Mask,
) -> Floats:
    """The reward of each design, from 0 to 1. Every array has an entry for each design.

    ``latency_share`` is the design's latency over that of the uncompressed model.

    >>> met = np.array([True])
    >>> half, kept = np.array([0.5]), np.array([0.95])
    >>> reward(half, kept, 0.9, latency_met=met, memory_met=met, retention_met=met).round(9).tolist()
    [0.7]
    """
    saved_share = np.maximum(1 - latency_share, 0.0)
    if least_retention < 1:
        margin = np.maximum((retention - least_retention) / (1 - least_retention), 0.0)
    else:
        # Where nothing may be lost, a design that loses nothing has all the margin that there is.
        margin = np.ones_like(retention)
    all_met = latency_met & memory_met & retention_met
    total = (
        _LATENCY_WEIGHT * saved_share
        + np.where(memory_met, _MEMORY_WEIGHT, 0.0)
        + np.where(retention_met, _RETENTION_WEIGHT * margin, 0.0)
        + np.where(all_met, _ALL_MET_WEIGHT, 0.0)
    )
    return np.asarray(np.minimum(total, 1.0))
