"""One number for how well a design meets a latency budget, a memory budget and a least retention."""

import numpy as np

from moosearch.arrays import Floats, Mask


def reward(
    latency_share: Floats,
    retained: Floats,
    least_retention: float,
    *,
    latency_met: Mask,
    memory_met: Mask,
    retention_met: Mask,
) -> Floats:
    """From 0 to 1. ``latency_share`` is the latency over that of the uncompressed model.

    >>> met = np.array([True])
    >>> half, kept = np.array([0.5]), np.array([0.95])
    >>> reward(half, kept, 0.9, latency_met=met, memory_met=met, retention_met=met).round(9).tolist()
    [0.7]
    """
    saved = np.maximum(1 - latency_share, 0.0)
    # Where nothing may be lost, a design that loses nothing has all the margin that there is.
    margin = (retained - least_retention) / (1 - least_retention) if least_retention < 1 else 1.0
    all_met = latency_met & memory_met & retention_met
    total = 0.4 * saved + 0.3 * memory_met + 0.2 * np.maximum(margin, 0.0) * retention_met + 0.1 * all_met
    return np.asarray(np.minimum(total, 1.0))
