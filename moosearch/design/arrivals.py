"""How requests are spread over time: slow swings of the rate, and the bursts within them."""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats

#: The relative loads of traffic whose rate does not swing.
STEADY = (1.0,)

#: Over a thousand requests, chance moves a Poisson rate by only 3 %.
_STRETCH_REQUESTS = 1000
#: Stretches whose gaps vary more than this still hold swings, and are halved, down to the least size.
_MOST_BURSTINESS, _LEAST_STRETCH_REQUESTS = 2.0, 30
_MOST_STRETCHES = 4000
#: Up to this load on its busiest stretch, which is five such standard deviations, a trace is steady.
_MOST_STEADY_LOAD = 1.15


class ArrivalPattern(NamedTuple):
    #: The requests are cut into successive stretches of equal work. Each entry is the rate at which work
    #: arrives in one of them, over the mean rate.
    relative_loads: tuple[float, ...]
    #: The coefficient of variation of the gaps within a stretch.
    burstiness: float


def arrival_pattern(arrival_s: Floats, prompt_tokens: Floats, output_tokens: Floats) -> ArrivalPattern:
    """The pattern of recorded requests. A prompt and a reply each count as half of a request's work.

    >>> gaps_s = np.repeat([3.0, 1.0], 1000)
    >>> pattern = arrival_pattern(np.cumsum(gaps_s), np.ones(2000), np.ones(2000))
    >>> np.round(pattern.relative_loads, 2).tolist()
    [0.67, 2.0]
    """
    gaps_s = np.diff(arrival_s)
    size = min(_STRETCH_REQUESTS, len(arrival_s))
    while _local_burstiness(gaps_s, size) > _MOST_BURSTINESS and size // 2 >= _LEAST_STRETCH_REQUESTS:
        size //= 2
    count = min(len(arrival_s) // size, _MOST_STRETCHES)

    work_so_far = np.cumsum(prompt_tokens / prompt_tokens.mean() + output_tokens / output_tokens.mean())
    edges_s = np.interp(np.linspace(0, work_so_far[-1], count + 1), work_so_far, arrival_s)
    mean_duration_s = (arrival_s[-1] - arrival_s[0]) / count
    # Requests that all carry one time stamp would make a stretch of no length.
    loads = mean_duration_s / np.maximum(np.diff(edges_s), 1e-6 * mean_duration_s)
    if loads.max() <= _MOST_STEADY_LOAD:
        return ArrivalPattern(STEADY, float(gaps_s.std() / gaps_s.mean()))
    return ArrivalPattern(tuple(loads.tolist()), _local_burstiness(gaps_s, size))


def _local_burstiness(gaps_s: Floats, size: int) -> float:
    """The coefficient of variation of the gaps in the median stretch of ``size`` of them."""
    size = min(size, len(gaps_s))
    stretches = gaps_s[: len(gaps_s) - len(gaps_s) % size].reshape(-1, size)
    return float(np.median(stretches.std(axis=1) / np.maximum(stretches.mean(axis=1), 1e-12)))


def gap_quantiles(shares: Floats, burstiness: float) -> Floats:
    """Quantiles of a gamma distribution, of which Poisson arrivals' exponential gaps are a case."""
    if burstiness < 1e-3:
        return np.ones_like(shares)
    if burstiness == 1:
        return -np.log1p(-shares)
    from scipy.special import gammaincinv

    return np.asarray(gammaincinv(burstiness**-2, shares))
