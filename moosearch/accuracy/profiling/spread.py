"""How far the real KL may lie from a profile's prediction."""

import math
from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats

#: The standard deviation of the logarithm of measured over predicted KL on other text of the same kind: a
#: little above what `benchmarks/profile_accuracy.py` finds.
METHOD_SPREAD = 0.2
#: Assumed between windows where each text has only one.
_UNSEEN_WINDOW_SPREAD = 0.2


def text_levels(window_levels: Floats, text_of_window: Sequence[int]) -> Floats:
    """The mean over each text's windows."""
    return np.asarray(np.bincount(text_of_window, window_levels) / np.bincount(text_of_window))


def log_spread(window_levels: Floats, text_of_window: Sequence[int]) -> float:
    """The standard deviation of the logarithm of the real KL, on text like any one of the profile's.

    ``window_levels`` are each window's KL over the mean. More windows make that mean surer. More texts do not
    make them more alike, so their spread counts in full.

    >>> round(log_spread(np.array([0.5, 0.5, 2, 2]), [0, 0, 1, 1]), 2)
    0.72
    """
    logs = np.log(np.maximum(window_levels, 1e-9))
    means = text_levels(logs, text_of_window)
    freedom = len(logs) - len(means)
    within = (
        np.square(logs - means[list(text_of_window)]).sum() / freedom if freedom else _UNSEEN_WINDOW_SPREAD**2
    )
    return math.sqrt(METHOD_SPREAD**2 + within / len(logs) + np.var(means))
