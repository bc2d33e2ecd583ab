"""The time to the first token on a busy server that has room for every request, read from a table.

The server is taken to step without pause. A step lasts as long as a *bare* one, which only decodes, plus a
time in proportion to the prompt tokens in it. Prompts fill the steps in order of arrival, up to the token
budget.

Measure time in units of the mean prompt's work, and only two numbers of such a server matter: the share of
its time that goes to prompts, and the length of a bare step. So the traffic's own gaps and lengths are played
once, to a grid of those two numbers, and every design is interpolated in the result. A formula for the mean
wait would not give the percentiles, which depend on the whole distribution of the lengths.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.arrivals import gap_quantiles
from moosearch.design.traffic import Requests, Traffic
from moosearch.simulators.queueing.steps import between_knots
from moosearch.simulators.queueing.summaries import summary_of

# The sizes below are choices that trade the table's precision against the time to build it.
#: The requests that are played. Thirty of them lie above the 99th percentile.
_REQUESTS = 3000
#: A short trace is dealt out among fewer micro-batches than there are, so that each still gets this many
#: requests.
_LEAST_REQUESTS = 200
#: Dealt out among this many micro-batches, the gaps of a steady stretch are nearly even, so larger counts
#: share this one's table.
_MICRO_BATCHES_FOR_EVEN_GAPS = 8
#: The grid's shares of the time that go to prompts.
_LOADS = np.array([0.002, 0.01, 0.03, 0.07, 0.13, 0.2, 0.3, 0.4, 0.5, 0.6, 0.68, 0.75, 0.82, 0.88, 0.94])
#: The grid's bare steps, from 1/256 to 362 times a mean prompt's work, as logarithms to the base 4.
_LOG_STEPS = np.arange(-4, 4.5, 0.75)

#: The multiples of this number, modulo 1, spread evenly over the unit interval and never repeat.
_GOLDEN_SECTION = (5**0.5 - 1) / 2


def first_token_ms(
    traffic: Traffic,
    *,
    step_tokens: int,
    works_ahead: bool,
    micro_batches: int,
    prompt_load: Floats,
    step_ms: Floats,
    work_ms: Floats,
) -> Floats:
    """[design, statistic]: the summary of the time from a request's admission to its first token.

    Args:
        traffic: Its gaps and lengths are used, and its rate is not.
        step_tokens: The token budget of a step.
        works_ahead: Whether the scheduler plans each step while the one before it runs.
        micro_batches: The number among which a trace is dealt out in turn.
        prompt_load: [design, 1]: the share of the time that goes to prompts.
        step_ms: [design, 1]: the time of a bare step.
        work_ms: [design, 1]: the time that the mean prompt adds to the steps that carry it.
    """
    if traffic.swings:
        micro_batches = min(micro_batches, _MICRO_BATCHES_FOR_EVEN_GAPS)
    table = _table(traffic, step_tokens, works_ahead, micro_batches)

    log_step = np.clip(np.log(step_ms / work_ms) / np.log(4), _LOG_STEPS[0], _LOG_STEPS[-1])
    below = np.searchsorted(_LOG_STEPS[1:-1], log_step[:, 0], side="right")
    share = (log_step - _LOG_STEPS[below, None]) / (_LOG_STEPS[1] - _LOG_STEPS[0])
    load = np.clip(prompt_load, _LOADS[0], 1.0)

    log_times = []
    for by_step_and_load in table:
        by_load = by_step_and_load[below] * (1 - share) + by_step_and_load[below + 1] * share
        log_times.append(between_knots(_LOADS, by_load, load))
    return np.asarray(np.exp(np.hstack(log_times)) * (step_ms + work_ms))


@lru_cache(maxsize=64)
def _table(traffic: Traffic, step_tokens: int, works_ahead: bool, micro_batches: int) -> Floats:
    """[statistic, step, load]: the logarithm of the time, in units of a bare step plus a mean prompt's work.

    In that form the entries vary slowly over the grid, so they interpolate well.
    """
    requests = _requests_of_one_micro_batch(traffic, micro_batches)
    tokens = requests.prompt_tokens - traffic.cached_tokens(requests)
    work = tokens / tokens.mean()
    budget = step_tokens / tokens.mean()

    # Each point of the grid is a server. The mean work is 1, so a mean gap of 1 / load gives it that load.
    step_grid, load_grid = np.meshgrid(4.0**_LOG_STEPS, _LOADS, indexing="ij")
    bare_step = step_grid.ravel()
    since_first_s = requests.arrival_s - requests.arrival_s[0]
    in_mean_gaps = since_first_s * (len(requests) - 1) / max(since_first_s[-1], 1e-9)
    arrivals = in_mean_gaps[:, None] / load_grid.ravel()

    last_steps = _schedule(arrivals, work, bare_step, budget, works_ahead)
    times = _step_ends(last_steps, work, bare_step, budget) - arrivals
    summaries = summary_of(times / (bare_step + 1), axis=0)
    return np.asarray(np.log(summaries).reshape(-1, len(_LOG_STEPS), len(_LOADS)))


def _requests_of_one_micro_batch(traffic: Traffic, micro_batches: int) -> Requests:
    """About `_REQUESTS` of the requests that one of ``micro_batches`` receives, at a steady rate."""
    if not traffic.trace:
        return traffic.sample(_REQUESTS)
    recorded = traffic.requests
    if not traffic.swings:
        stride = min(micro_batches, max(len(recorded) // _LEAST_REQUESTS, 1))
        return recorded.take(slice(0, stride * _REQUESTS, stride))

    # `closed_form` accounts for the swings, so lengths from all over the trace get new gaps without them.
    # Dealt out in turn, a gap is the sum of one for each micro-batch, which divides its burstiness by the
    # root of their count.
    stride = max(len(recorded) // _REQUESTS, 1)
    chosen = recorded.take(slice(None, None, stride))
    probabilities = (np.arange(len(chosen)) + 0.5) / len(chosen)
    sorted_gaps = gap_quantiles(probabilities, traffic.burstiness / micro_batches**0.5)
    gaps = np.random.default_rng(0).permutation(sorted_gaps)
    return replace(chosen, arrival_s=np.cumsum(gaps))


class _LastSteps(NamedTuple):
    """The step that computes the last chunk of each prompt. Both arrays are [request, server]."""

    starts: Floats
    #: The prompt work in that step up to the end of this prompt. Later prompts may add to it.
    fills: Floats


def _schedule(
    arrivals: Floats, work: Floats, bare_step: Floats, budget: float, works_ahead: bool
) -> _LastSteps:
    """Put each prompt into steps, on all servers at once. The unit of time is the mean prompt's work.

    Args:
        arrivals: [request, server]: the times of arrival.
        work: [request]: the work of each prompt.
        bare_step: [server]: the time of a step without prompts.
        budget: The most prompt work in one step.
        works_ahead: Whether a step is planned when the one before it starts, and not when that ends.
    """
    full_step = bare_step + budget
    planning_lead = full_step if works_ahead else 0.0
    # A request that finds only bare steps waits for this share of one. Worked out from the clock, the share
    # would repeat itself under even arrivals, as it does on no real server.
    phases = (np.arange(len(work)) * _GOLDEN_SECTION) % 1

    # The latest step that has a prompt in it: when it starts, its prompt work so far, and when it was
    # planned.
    start = np.full_like(bare_step, -np.inf)
    fill = np.zeros_like(bare_step)
    planned = np.full_like(bare_step, -np.inf)

    last_steps = _LastSteps(starts=np.empty_like(arrivals), fills=np.empty_like(arrivals))
    for request, now in enumerate(arrivals):
        # A prompt that is too late for the latest step opens a new one, which is planned at the next boundary
        # between steps. That is the end of the latest step, or of one of the bare steps after it.
        end = start + bare_step + fill
        next_end = end + bare_step
        boundary = np.where(now > end, next_end, end)
        boundary = np.where(now > next_end, now + phases[request] * bare_step, boundary)
        if works_ahead:
            # If the latest step is planned but has not started, its start is the next boundary.
            is_before_start = now <= start
            new_planned = np.where(is_before_start, start, boundary)
            new_start = np.where(is_before_start, end, boundary + bare_step)
        else:
            new_planned = new_start = boundary

        joins_latest = now <= planned
        first_start = np.where(joins_latest, start, new_start)
        first_planned = np.where(joins_latest, planned, new_planned)
        work_ahead = np.where(joins_latest, fill, 0.0)

        # What passes the budget spills into further steps. A hair is taken off the work, so that a prompt
        # which just fills a step ends in it.
        full_steps, fill = np.divmod(work_ahead + (work[request] - 1e-9), budget)
        start = first_start + full_steps * full_step
        planned = np.where(full_steps > 0, start - planning_lead, first_planned)
        last_steps.starts[request] = start
        last_steps.fills[request] = fill
    return last_steps


def _step_ends(last_steps: _LastSteps, work: Floats, bare_step: Floats, budget: float) -> Floats:
    """[request, server]: when each prompt's last step ends, which is when the request gets its first token.

    Later prompts that join a step lengthen it, so the ends are settled from the last request backwards.
    """
    starts, fills = last_steps
    ends = starts + bare_step + fills
    for request in reversed(range(len(work) - 1)):
        following = request + 1
        ends_in_same_step = starts[following] == starts[request]
        end = np.where(ends_in_same_step, ends[following], ends[request])

        # The following prompt may have begun in this step and spilled out of it, which leaves the step full.
        # Its last chunk is then smaller than if it had begun in an empty step.
        has_smaller_last_chunk = fills[following] < work[following] % budget - 1e-6
        is_full = (starts[following] > starts[request]) & has_smaller_last_chunk
        ends[request] = np.where(is_full, starts[request] + bare_step + budget, end)
    return np.asarray(ends)
