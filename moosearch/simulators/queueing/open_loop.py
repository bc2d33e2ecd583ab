"""The times and the energy of a request in a micro-batch that receives requests at a steady rate.

In an *open loop* requests arrive whether or not earlier ones have finished, so the occupancy varies. At each
occupancy the micro-batch is taken to work as the `closed_loop` of that size does, and `occupancy` gives the
share of the time that it spends there. A request's times are then put together from four parts:

1. It waits for admission if it finds the micro-batch full (Allen and Cunneen's formula).
2. Its prompt waits behind other prompts and is computed (the table of `prompt_queue`).
3. Each later token takes a time that depends on the occupancy, and on the prompts that interrupt it.
4. Its latency is the sum of those, over a reply whose length varies too.

Continuous batching has no exact theory, so this joins classical approximations with a few corrections of its
own. The constants below are choices, and none is derived. What supports them is the agreement of the whole
with the simulation, which ``benchmarks/traffic.py`` measures and ``docs/validation/traffic.md`` reports.

A ``load`` is [design, 1]: the rate of arrivals over the capacity, which must be below 1.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.queueing.closed_loop import ClosedLoop
from moosearch.simulators.queueing.occupancy import Occupancy, occupancy_grid, steady_occupancy
from moosearch.simulators.queueing.prompt_queue import first_token_ms
from moosearch.simulators.queueing.steps import RUNNING_KNOTS, between_knots
from moosearch.simulators.queueing.summaries import MEAN, NORMAL_SCORES, P50, PROBABILITIES, summary_of_sum

#: The correlation between a request's time to the first token and the time of the rest of its reply, both of
#: which are long in a busy spell. It was set to match simulations. More lengthens the tail of the latency.
_PHASE_CORRELATION = 0.5
#: Where the cache bounds the occupancy, that bound swings with the lengths of the prompts. This share of
#: their variability is then added to the peakedness. More makes a wait for admission likelier.
_CACHE_SWING_SHARE = 0.5
#: The weight of the interruptions in the variance of the time per token. It would be 1 if they were
#: independent of the occupancy, but a long prompt also lets arrivals gather. More lengthens the tail.
_INTERRUPTION_WEIGHT = 2.0
#: Wilson and Hilferty's approximation fails for a very skewed distribution, so the variability is cut off
#: here.
_MOST_GAMMA_VARIABILITY = 4.0
#: The ceiling on the tail of the time per token lies this many times as far out as a normal distribution
#: would put it, since interruptions are skewed. More loosens the ceiling.
_CEILING_WIDENING = 1.5
#: How soon a percentile of the time to the first token leaves that of an idle server: see `_busy_weights`. At
#: 0 it does so with the first traffic, and at 1 only when as many requests find the server busy as lie above
#: it.
_IDLE_TAIL_SHARE = 0.6

_ALONE = np.ones((1, 1))


class Times(NamedTuple):
    """The summaries of a request's times, each [design, statistic] in ms."""

    ttft: Floats
    tpot: Floats
    latency: Floats


class OpenLoop:
    """One micro-batch of each design, at any load."""

    def __init__(self, closed: ClosedLoop) -> None:
        self._closed = closed
        self._servers = closed.servers
        self._statistics = closed.statistics
        self._prompts = closed.prompts
        self._max_running = closed.max_running
        self._grid = occupancy_grid(closed.max_running)
        #: [design, state]: the states of each design's chain.
        self._states = np.minimum(self._grid, closed.max_running)

    def times(self, load: Floats, micro_batches: Floats) -> Times:
        """The times at ``load``, where the traffic is shared among ``micro_batches`` [design, 1] in all."""
        statistics = self._statistics
        stays_ms = self._open_stays_ms(load)
        peakedness = self._peakedness(load)
        occupancy = steady_occupancy(self._states, stays_ms, load, peakedness)

        # A request runs beside those that it finds, so it meets an occupancy of one more.
        met_running = np.minimum(self._states + 1, self._max_running)
        mean_running = np.maximum(occupancy.mean(met_running, when_idle=1.0), 1.0)
        tpot_ms = self._tpot_ms(occupancy, met_running, mean_running)

        admitted_ms = self._admitted_ttft_ms(load, mean_running, occupancy.idle, micro_batches)
        wait_ms = self._admission_wait_ms(load, self._full_probability(load, stays_ms, peakedness))
        ttft_ms = summary_of_sum(admitted_ms, wait_ms)

        # The rest of a reply varies with its length at the mean pace, and with the pace at the mean length.
        mean_token_ms = tpot_ms[:, [MEAN]]
        lengths = np.hstack([[[statistics.mean_decode_tokens]], statistics.decode_token_percentiles])
        by_pace_ms = statistics.mean_decode_tokens * (tpot_ms - mean_token_ms)
        reply_ms = summary_of_sum(lengths * mean_token_ms, by_pace_ms)
        return Times(ttft_ms, tpot_ms, summary_of_sum(reply_ms, ttft_ms, _PHASE_CORRELATION))

    def joules(self, load: Floats) -> Floats:
        """[design, 1]: a request's energy, which is the mean power, idle time included, over the rate.

        Arrivals are taken to be steady and Poisson here, whatever their bursts.
        """
        servers = self._servers
        occupancy = steady_occupancy(self._states, self._closed_stays_ms, load, peakedness=1.0)
        # In the time of one stay, as many requests finish as run at once.
        joules_per_stay = between_knots(RUNNING_KNOTS, servers.steps.joules * RUNNING_KNOTS, self._states)
        idle_joules_per_ms = servers.idle_w / servers.micro_batches / 1e3
        # That energy is for an unlimited cache. With a smaller one the same power is drawn for longer.
        unlimited = self._closed.with_unlimited_cache()
        stays_ms = (
            self._closed_stays_ms if unlimited is self._closed else OpenLoop(unlimited)._closed_stays_ms
        )
        joules_per_ms = occupancy.mean(joules_per_stay / stays_ms, idle_joules_per_ms)
        return joules_per_ms / (load * self._closed.capacity_per_ms)

    @cached_property
    def _closed_stays_ms(self) -> Floats:
        """[design, state]: a request's stay in a closed loop of that occupancy."""
        full_stay_ms = self._max_running / self._closed.capacity_per_ms
        return np.where(self._grid < self._max_running, self._closed.stay_ms(self._grid), full_stay_ms)

    def _prompt_load(self, load: Floats, work_ms: Floats) -> Floats:
        """The share of the time that goes to prompts of ``work_ms`` each."""
        return np.minimum(load * self._closed.capacity_per_ms * work_ms, load)

    def _open_stays_ms(self, load: Floats) -> Floats:
        """[design, state]: a request's stay, with the time that its prompt waits behind other prompts.

        In a closed loop prompts take turns, but here they also queue. With a share ``u`` of the time going to
        prompts, the wait is ``u / (1 - u) * work * (gap variability + prompt variability) / 2`` (Kingman,
        "The single server queue in heavy traffic", 1961). It is faded out towards the full state, which is a
        closed loop.
        """
        work_ms = self._closed.prompt_work_ms(self._grid)
        prompt_load = self._prompt_load(load, work_ms)
        variability = self._statistics.gap_variability + self._prompts.variability
        wait_ms = prompt_load / (1 - prompt_load) * work_ms * variability / 2
        return self._closed_stays_ms + wait_ms * (1 - self._states / self._max_running)

    def _peakedness(self, load: Floats) -> Floats:
        """[design, 1]: the traffic's peakedness, raised because arrivals gather behind a long prompt."""
        statistics = self._statistics
        prompt_load = self._prompt_load(load, self._closed.prompt_work_ms(self._max_running))
        load_of_others = prompt_load * (1 - 1 / self._max_running)
        return statistics.peakedness + self._prompts.variability * load_of_others * statistics.randomness

    def _full_probability(self, load: Floats, stays_ms: Floats, peakedness: Floats) -> Floats:
        """[design, 1]: the share of the arrivals that find no room.

        This solves a chain of its own. A swinging cache makes requests wait, but to let it also widen the
        occupancy that they run in put the tail of the time per token 14 % too high on a front.
        """
        is_cache_bound = self._max_running < self._servers.cap // self._servers.micro_batches
        cache_swing = np.where(is_cache_bound, _CACHE_SWING_SHARE * self._prompts.variability, 0.0)
        occupancy = steady_occupancy(self._states, stays_ms, load, peakedness + cache_swing)
        return occupancy.mean(self._states == self._max_running, when_idle=0.0)

    def _admission_wait_ms(self, load: Floats, full_probability: Floats) -> Floats:
        """[design, statistic]: the wait for room in the micro-batch.

        A request that finds it full waits
        ``(gap variability + service variability) / 2 / (capacity * (1 - load))`` on average. That is Allen
        and Cunneen's approximation (Allen, "Probability, Statistics, and Queueing Theory", 1978), which is
        exact for Poisson arrivals that run one at a time. The percentiles take that wait to be exponential,
        so that ``P(wait > t) = P(full) * exp(-t / mean wait if full)``.
        """
        statistics, prompt_share = self._statistics, self._closed.prompt_share
        from_prompts = prompt_share**2 * self._prompts.variability
        from_replies = (1 - prompt_share) ** 2 * statistics.reply_variability
        variability = from_prompts + from_replies

        # In light traffic with many running, the wait is for the first of them to finish. That is nearly
        # exponential however regular the service is, so there the variability is moved towards 1.
        lightness = np.minimum((1 - load) * np.sqrt(self._max_running - 1), 1)
        variability = variability + np.maximum(1 - variability, 0) * lightness * statistics.randomness

        spare_per_ms = self._closed.capacity_per_ms * (1 - load)
        if_full_ms = (statistics.gap_variability + variability) / 2 / spare_per_ms
        percentiles_ms = if_full_ms * np.log(np.maximum(full_probability / (1 - PROBABILITIES), 1.0))
        return np.hstack([full_probability * if_full_ms, percentiles_ms])

    def _admitted_ttft_ms(self, load: Floats, running: Floats, idle: Floats, micro_batches: Floats) -> Floats:
        """[design, statistic]: the time to the first token, less any wait for admission.

        It lies between the time on an idle server and that on one which is always stepping. ``running`` is
        the mean occupancy that a request meets, and ``idle`` the probability of an idle server. Both are
        [design, 1].
        """
        traffic = self._statistics.traffic
        alone_ms = self._closed.prompt_alone_ms
        busy_ms = self._busy_ttft_ms(load, running, micro_batches) + self._closed.gathering_ms(running)
        busy_ms = np.maximum(busy_ms, alone_ms)
        # Where requests run one at a time, an admitted one always has the server to itself.
        busy = np.where(self._max_running > 1, 1 - idle, 0.0)
        in_engine_ms = alone_ms + _busy_weights(busy) * (busy_ms - alone_ms)

        # The tokeniser reads the whole prompt, cached or not.
        prompt_tokens = np.hstack([[[traffic.prompt_tokens.mean]], self._statistics.prompt_token_percentiles])
        return np.asarray(in_engine_ms + self._servers.scheduler.admission_ms(prompt_tokens))

    def _busy_ttft_ms(self, load: Floats, running: Floats, micro_batches: Floats) -> Floats:
        """[design, statistic]: the time to the first token on a server that is always stepping."""
        closed, servers, statistics = self._closed, self._servers, self._statistics
        others = np.maximum(running - 1, 1.0)
        step_ms = closed.step_ms(others)
        work_ms = np.maximum(closed.prompt_work_ms(running), 1e-6)
        load_of_others = load * closed.capacity_per_ms * work_ms * (1 - 1 / self._max_running)

        # Each token budget has a table. So has each count of micro-batches among which a trace is dealt out,
        # and that count is rounded down to a power of two to keep the tables few.
        if statistics.traffic.trace:
            dealt_among = 2 ** np.floor(np.log2(micro_batches))
        else:
            dealt_among = np.ones_like(micro_batches)
        table_keys = np.hstack([servers.step_tokens, dealt_among])
        distinct_keys, table_numbers = np.unique(table_keys, axis=0, return_inverse=True)

        # There are tables for all of the history cached and for none, and a design lies between the two.
        held_share = np.broadcast_to(closed.reuse.held_share, work_ms.shape)
        ends = [(statistics.traffic, held_share)]
        if (held_share < 1).any():
            ends.append((statistics.prompts.without_history, 1 - held_share))

        busy_ms = np.zeros((len(servers), 1 + len(PROBABILITIES)))
        for number, (step_tokens, count) in enumerate(distinct_keys.astype(int).tolist()):
            rows = table_numbers.ravel() == number
            for traffic, weight in ends:
                busy_ms[rows] += weight[rows] * first_token_ms(
                    traffic,
                    step_tokens=step_tokens,
                    works_ahead=servers.scheduler.works_ahead,
                    micro_batches=count,
                    prompt_load=load_of_others[rows],
                    step_ms=step_ms[rows],
                    work_ms=work_ms[rows],
                )

        # The table takes a prompt's work to follow its tokens, but attention makes a long prompt dearer than
        # that.
        prompts = self._prompts.percentiles
        linear_ms = work_ms * prompts.tokens / self._prompts.mean_tokens
        busy_ms[:, P50:] += closed.added_ms(others, prompts) - linear_ms
        return busy_ms

    def _tpot_ms(self, occupancy: Occupancy, met_running: Floats, mean_running: Floats) -> Floats:
        """[design, statistic]: a request's mean time per output token.

        It varies between requests with the occupancy that each meets, which is ``met_running`` [design,
        state], and with the prompts that interrupt its reply.
        """
        closed, statistics = self._closed, self._statistics
        alone_ms = closed.token_ms(_ALONE)
        full_ms = closed.token_ms(self._max_running)
        in_states_ms = np.where(met_running == self._max_running, full_ms, closed.token_ms(self._grid + 1))
        mean_ms = occupancy.mean(in_states_ms, alone_ms)
        occupancy_variance = occupancy.mean((in_states_ms - mean_ms) ** 2, (alone_ms - mean_ms) ** 2)

        # A reply meets one prompt for each other running request, and spreads their work over its tokens.
        # Their variances add, and short replies even them out less.
        work_per_token_ms = closed.prompt_work_ms(mean_running) / max(statistics.mean_decode_tokens, 1.0)
        squared_work = (mean_running - 1) * work_per_token_ms**2
        interruption_variance = squared_work * self._prompts.variability * (1 + statistics.reply_variability)

        # No token is quicker than it is alone. What the others add to that is taken to be gamma distributed.
        least_ms = closed.step_ms(_ALONE) * closed.steps_per_token
        added_ms = np.maximum(mean_ms - least_ms, 1e-9)
        variance = occupancy_variance + _INTERRUPTION_WEIGHT * interruption_variance
        percentiles_ms = least_ms + _gamma_percentiles(added_ms, variance)

        # The occupancy cannot pass the full state, where only the lengths and the count of the prompts still
        # vary. The count is given half of the variance of a Poisson count, which is a choice.
        count_variance = statistics.randomness * squared_work / 2
        full_deviation_ms = np.sqrt(interruption_variance + count_variance)
        ceiling_ms = np.maximum(full_ms + _CEILING_WIDENING * NORMAL_SCORES * full_deviation_ms, mean_ms)
        return np.hstack([mean_ms, np.minimum(percentiles_ms, ceiling_ms)])


def _gamma_percentiles(mean: Floats, variance: Floats) -> Floats:
    """[design, percentile] of gamma distributions, whose ``mean`` and ``variance`` are [design, 1].

    The cube root of a gamma variable is nearly normal (Wilson and Hilferty, "The distribution of chi-square",
    1931). With the variability ``v`` and the normal score ``z``, a percentile is
    ``mean * (1 - v/9 + z * sqrt(v/9))^3``. An exponential distribution with a mean of 1 has the percentiles
    0.69, 2.30 and 4.61:

    >>> _gamma_percentiles(np.ones((1, 1)), np.ones((1, 1))).round(2).tolist()
    [[0.7, 2.28, 4.61]]
    """
    root_variance = np.minimum(variance / mean**2, _MOST_GAMMA_VARIABILITY) / 9
    cube_roots = np.maximum(1 - root_variance + NORMAL_SCORES * np.sqrt(root_variance), 0.0)
    return np.asarray(mean * cube_roots**3)


def _busy_weights(busy: Floats) -> Floats:
    """[design, statistic]: how far each statistic lies from an idle server's (0) towards a busy one's (1).

    ``busy`` [design, 1] is the share of the requests that find the server busy, and so is the weight of the
    mean. Those requests are the slowest, so a few of them set a high percentile, while it takes most to move
    the median. The curve for a percentile is a choice with that shape. It is 0 until ``busy`` reaches
    `_IDLE_TAIL_SHARE` of the share above the percentile. Then it rises to 1: along a line for the median, and
    almost at once for the 99th.
    """
    share_above = 1 - PROBABILITIES
    rise = np.maximum(1 - (1 - busy) / (1 - _IDLE_TAIL_SHARE * share_above), 0)
    return np.hstack([busy, rise ** (2 * share_above)])
