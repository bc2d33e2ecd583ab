"""The queue that builds up while work arrives faster than a server does it, taken as a fluid."""

import numpy as np

from moosearch.arrays import Floats


def backlog_s(arrival_s: Floats, work_s: Floats) -> Floats:
    """The seconds of earlier work that each arrival finds undone, along the last axis.

    This is Lindley's recursion, ``backlog = max(0, backlog + work - gap)``, written without a loop: the
    surplus of work over time so far, less the least surplus that there has been.

    >>> backlog_s(np.array([0.0, 1.0, 2.0, 10.0]), np.array([3.0, 3.0, 3.0, 3.0])).tolist()
    [0.0, 2.0, 4.0, 0.0]
    """
    surplus_s = np.cumsum(work_s, axis=-1) - work_s - arrival_s
    return np.asarray(surplus_s - np.minimum.accumulate(surplus_s, axis=-1))
