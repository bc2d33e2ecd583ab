"""How far the real times under traffic may lie from the predicted ones.

The error of the speed passes through the queue. A machine that is 15 % slower has 15 % longer times while it
is nearly idle, but endless waits if it was 90 % used. So the closed form is worked out again for a machine at
each of several speeds, and each time is set against that at the predicted speed.

The model of the queue errs too, even at a known speed. That error is independent of the speed's, so the two
add in squares. Neither depends on the count of replicas, and so more replicas never make a limit less likely.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.queueing.closed_form import ClosedForm
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.simulation import TIMES
from moosearch.uncertainty import TABULATED_DEVIATIONS, Z_90, TabulatedUncertainty, Uncertainty


class QueueError(NamedTuple):
    """What the model of the queue adds to the error of one time."""

    #: From the median to the 10th and to the 90th percentile, as logarithms.
    below: float
    above: float
    #: What a slow web server or tokeniser adds at the 90th percentile.
    outside_ms: float = 0.0


#: For the times to the first token, and for the others. ``benchmarks/chances.py`` fits them.
QUEUE_ERRORS = {"ttft": QueueError(0.6, 0.3, 5.0), "others": QueueError(0.15, 0.05)}
_MEDIAN = int(np.searchsorted(TABULATED_DEVIATIONS, 0.0))
_STEP_TIMES = ("decode_ms", "prompt_ms", "context_ms", "pair_ms", "sample_ms")
#: The speeds at which the closed form is worked out: as predicted, and at each of the tabulated deviations.
SPEED_COUNT = 1 + len(TABULATED_DEVIATIONS)


def times_by_speed(queue: ClosedForm, replicas: Floats, speed: Uncertainty) -> dict[str, Floats]:
    """Each of the `TIMES` in ms, as [speed, design]. The first speed is the predicted one.

    Args:
        queue: The designs under their traffic.
        replicas: [design]
        speed: The distribution of the factor by which all of a design's steps take longer.
    """
    as_predicted = np.ones((1, len(replicas)))
    factors = np.vstack([as_predicted, speed.ratio_at(TABULATED_DEVIATIONS[:, None])])
    slowed = ClosedForm(_slowed(queue.servers, factors), queue.statistics)
    values = slowed.values(np.tile(replicas, SPEED_COUNT))
    return {name: np.maximum(values[name], 1e-9).reshape(factors.shape) for name in TIMES}


def time_uncertainties(
    by_speed: Mapping[str, Floats],
    queue_errors: Mapping[str, QueueError] = QUEUE_ERRORS,
) -> dict[str, Uncertainty]:
    """The distribution of each time, from its `times_by_speed` and the queue's own error."""
    # [deviation, 1]: -1 at the 10th percentile, and 1 at the 90th.
    reach = TABULATED_DEVIATIONS[:, None] / Z_90
    found: dict[str, Uncertainty] = {}
    for name, times_ms in by_speed.items():
        error = queue_errors["ttft" if name.startswith("ttft") else "others"]
        # The closed form joins several approximations, and must not let a slower machine seem quicker.
        log_ms = np.log(np.maximum.accumulate(times_ms[1:]))
        of_the_queue = reach * np.where(reach > 0, error.above, error.below)
        distance = np.hypot(log_ms - log_ms[_MEDIAN], of_the_queue)
        real_ms = np.exp(log_ms[_MEDIAN] + np.sign(reach) * distance)
        real_ms += error.outside_ms * np.maximum(reach, 0.0)
        found[name] = TabulatedUncertainty.of("time", np.log(real_ms / times_ms[0]))
    return found


def _slowed(servers: Servers, factors: Floats) -> Servers:
    """A copy of the servers for each row of ``factors`` [copy, design], whose steps take that much longer."""

    def copies(owner: object) -> dict[str, Floats]:
        arrays = {name: field for name, field in vars(owner).items() if isinstance(field, np.ndarray)}
        return {name: np.tile(array, (len(factors), 1)) for name, array in arrays.items()}

    steps = copies(servers.steps)
    steps |= {name: steps[name] * factors.reshape(-1, 1) for name in _STEP_TIMES}
    return replace(servers, steps=replace(servers.steps, **steps), **copies(servers))  # type: ignore[arg-type]
