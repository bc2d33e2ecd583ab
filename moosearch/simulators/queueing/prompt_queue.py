"""The time to the first token of a traffic, tabulated for any server whose steps are linear in their tokens.

With seats to spare, only two numbers then matter: the share of its time that a server spends on prompts, and
how long a bare step is beside the mean prompt's work. The table has the traffic's own gaps and lengths.
"""

from functools import lru_cache

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.arrivals import gap_quantiles
from moosearch.design.traffic import Requests, Traffic
from moosearch.simulators.queueing.simulation import PERCENTILES
from moosearch.simulators.queueing.steps import between_knots

_REQUESTS = 3000
#: Dealt out to so many lanes, a steady stretch gives each one gaps that are nearly even.
_EVEN_LANES = 8
#: The share of the time that goes to prompts, and the base 4 logarithm of a step over a prompt's work.
_LOADS = np.array([0.002, 0.01, 0.03, 0.07, 0.13, 0.2, 0.3, 0.4, 0.5, 0.6, 0.68, 0.75, 0.82, 0.88, 0.94])
_STEPS = np.arange(-4, 4.5, 0.75)


def first_token_ms(
    traffic: Traffic,
    step_tokens: int,
    works_ahead: bool,
    lanes: int,
    load: Floats,
    step_ms: Floats,
    work_ms: Floats,
) -> Floats:
    """[design, statistic]: the mean and the `PERCENTILES`, on a server that is always stepping.

    ``work_ms`` is what the mean prompt adds to the steps that carry it. The arrays are [design, 1].
    """
    table = _table(traffic, step_tokens, works_ahead, min(lanes, _EVEN_LANES) if traffic.swings else lanes)
    place = np.clip(np.log(step_ms / work_ms) / np.log(4), _STEPS[0], _STEPS[-1])
    below = np.minimum(np.searchsorted(_STEPS, place[:, 0], side="right") - 1, len(_STEPS) - 2)
    share = (place - _STEPS[below, None]) / (_STEPS[1] - _STEPS[0])
    found = [
        between_knots(
            _LOADS, own[below] * (1 - share) + own[below + 1] * share, np.clip(load, _LOADS[0], 1.0)
        )
        for own in table
    ]
    return np.asarray(np.exp(np.hstack(found)) * (step_ms + work_ms))


def _lane_requests(traffic: Traffic, lanes: int) -> Requests:
    """Some of the requests that one of ``lanes`` receives, at a steady rate."""
    if not traffic.trace:
        return traffic.sample(_REQUESTS)
    recorded = traffic.requests
    if not traffic.swings:
        stride = min(lanes, max(len(recorded) // 200, 1))
        return recorded.take(slice(0, stride * _REQUESTS, stride))
    # The closed form accounts for swings itself, so here the lengths get gaps that are only as bursty as the
    # local ones. A lane's gap is the sum of one for each lane.
    spread = recorded.take(slice(None, None, max(len(recorded) // _REQUESTS, 1)))
    shares = (np.arange(len(spread)) + 0.5) / len(spread)
    gaps = np.random.default_rng(0).permutation(gap_quantiles(shares, traffic.burstiness / lanes**0.5))
    return Requests(np.cumsum(gaps), spread.prompt_tokens, spread.output_tokens)


@lru_cache(maxsize=64)
def _table(traffic: Traffic, step_tokens: int, works_ahead: bool, lanes: int) -> Floats:
    """[statistic, step, load]: the logarithm of the time, in units of a step plus a mean prompt's work."""
    requests = _lane_requests(traffic, lanes)
    tokens = requests.prompt_tokens - traffic.cached_tokens(requests.prompt_tokens)
    span_s = max(requests.arrival_s[-1] - requests.arrival_s[0], 1e-9)
    arrivals = (requests.arrival_s - requests.arrival_s[0]) * (len(requests) - 1) / span_s
    step, load = (grid.ravel() for grid in np.meshgrid(4.0**_STEPS, _LOADS, indexing="ij"))
    # Time is in units of the mean prompt's work, and so are the tokens.
    work, most = tokens / tokens.mean(), step_tokens / tokens.mean()
    arrived = arrivals[:, None] / load
    # Where in a bare step a request lands would repeat itself under even arrivals, and on no real server.
    phases = (np.arange(len(work)) * (5**0.5 - 1) / 2) % 1

    # For each request: the start of the step that ends its prompt, and that step's work so far.
    starts, fills = np.empty((2, *arrived.shape))
    start, fill, planned = np.full_like(step, -np.inf), np.zeros_like(step), np.full_like(step, -np.inf)
    for at, (now, own, phase) in enumerate(zip(arrived, work.tolist(), phases.tolist(), strict=True)):
        joins, end = now <= planned, start + step + fill
        fixed = np.where(now <= start, start, end) if works_ahead else end
        fixed = np.where(now > end + step, now + phase * step, np.where(now > end, end + step, fixed))
        opened = np.where(now <= start, end, fixed + step) if works_ahead else fixed
        spilled, fill = np.divmod(np.where(joins, fill, 0.0) + (own - 1e-9), most)
        start = np.where(joins, start, opened) + spilled * (step + most)
        planned = np.where(spilled > 0, start - works_ahead * (step + most), np.where(joins, planned, fixed))
        starts[at], fills[at] = start, fill
    ends = starts + step + fills
    for at in range(len(ends) - 2, -1, -1):
        # A step ends when those who joined it later are done too.
        filled = np.where(starts[at + 1] == starts[at], ends[at + 1], ends[at])
        is_overrun = (starts[at + 1] > starts[at]) & (fills[at + 1] < work[at + 1] % most - 1e-6)
        ends[at] = np.where(is_overrun, starts[at] + step + most, filled)
    times = (ends - arrived) / (step + 1)
    statistics = np.vstack([times.mean(axis=0), np.percentile(times, PERCENTILES, axis=0)])
    return np.asarray(np.log(statistics).reshape(-1, len(_STEPS), len(_LOADS)))
