"""Capacity, energy and times under traffic for many designs at once, fast enough for a search.

The requests in a lane are a birth-death chain, whose rate of leaving is that of a closed loop of so many.
It gives the time per token and the wait for a seat. The wait behind other prompts comes from `prompt_queue`.

Those formulas are for a steady rate. Where a trace's rate swings, they are taken at its typical, busy and
peak loads, and the fluid backlog of the stretches that overload the server is added to the waits.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Values
from moosearch.design.traffic import Traffic
from moosearch.simulators.queueing.backlog import backlog_s
from moosearch.simulators.queueing.prompt_queue import first_token_ms
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.simulation import MEANS, PERCENTILES
from moosearch.simulators.queueing.steps import RUNNING_KNOTS, between_knots

#: The columns of an array of statistics.
_MEAN, _P50, _P90, _P99 = range(4)
_SHARES = np.array(PERCENTILES) / 100
_SCORES = np.array([NormalDist().inv_cdf(share) for share in _SHARES])
#: The chain's states: every number at first, and then strides well inside a Poisson count's spread.
_STATES = np.union1d(np.arange(1, 16), np.round(np.arange(4, 256.1, 0.3) ** 2))
#: Past this the times only serve to rank designs that cannot keep up.
_FULLEST = 0.999
#: The correlation of a request's two waits, for its first token and for the rest. It matches simulations.
_TOGETHER = 0.5
#: The 99th percentile of all requests is at least the 90th of the busiest tenth, and the median of the
#: busiest fiftieth.
_BUSY_SHARE, _PEAK_SHARE = 0.1, 0.02
#: A stretch does not last long enough for the steady queue of a higher load. The backlog stands for that.
_FULLEST_IN_A_STRETCH = 0.9


@dataclass(frozen=True)
class Statistics:
    """The statistics of a traffic that the formulas need."""

    traffic: Traffic

    @cached_property
    def _prompts(self) -> tuple[Floats, Floats]:
        """Each request's tokens to compute, and the pairs of tokens in their attention."""
        prompts = self.traffic.requests.prompt_tokens
        cached = self.traffic.cached_tokens(prompts)
        return prompts - cached, (prompts**2 - cached**2) / 2

    @cached_property
    def means(self) -> tuple[float, float, float, float]:
        """Tokens and pairs of a prompt, the tokens after the first, and a running request's context."""
        later = float(self.traffic.requests.output_tokens.mean() - 1)
        tokens, pairs = (float(own.mean()) for own in self._prompts)
        return tokens, pairs, later, self.traffic.running_context_tokens

    @cached_property
    def percentiles(self) -> Floats:
        """[tokens, pairs or later tokens; 1; percentile]"""
        rows = [*self._prompts, self.traffic.requests.output_tokens - 1]
        return np.asarray(np.percentile(rows, PERCENTILES, axis=1).T[:, None])

    @cached_property
    def typical(self) -> Floats:
        """[tokens or pairs; 1; sample]: a few prompts that stand for all."""
        groups = [np.array_split(np.sort(own), min(8, len(own))) for own in self._prompts]
        return np.array([[[group.mean() for group in own]] for own in groups])

    @cached_property
    def variations(self) -> tuple[float, float, float]:
        """The squared coefficients of variation of the gaps, of the prompts' tokens and of the replies'."""
        spreads = (self._prompts[0], self.traffic.requests.output_tokens)
        prompts, replies = (float(own.var() / own.mean() ** 2) for own in spreads)
        return self.traffic.burstiness**2, prompts, replies

    @cached_property
    def peakedness(self) -> float:
        """The variance of the number in service over its mean, were there no limit to it (Borovkov)."""
        lives = np.sort(self.traffic.requests.output_tokens)
        overlap = float(np.diff(lives, prepend=0) @ np.linspace(1, 0, len(lives), endpoint=False) ** 2)
        return max(1 + (self.variations[0] - 1) * overlap / float(lives.mean()), 0.02)

    @cached_property
    def load_levels(self) -> list[float]:
        """Of the `Traffic.relative_loads`: the median, and the middles of the busy and the peak share."""
        shares = [0.5, 1 - _BUSY_SHARE / 2, 1 - _PEAK_SHARE / 2]
        return [float(load) for load in np.quantile(self.traffic.relative_loads, shares)]

    def backlog_ms(self, utilization: Floats) -> Floats:
        """[design, statistic]: the fluid backlog that requests find, at each mean ``utilization``."""
        utilizations, table_ms = self._backlog_table
        return np.hstack([np.interp(utilization, utilizations, row_ms) for row_ms in table_ms])

    @cached_property
    def _backlog_table(self) -> tuple[Floats, Floats]:
        """Utilisations from where the peak first overloads a server, and [statistic, utilisation] in ms."""
        loads = np.array(self.traffic.relative_loads)
        mean_duration_s = len(self.traffic.requests) / self.traffic.requests_per_second / len(loads)
        starts_s = np.append(0.0, np.cumsum(mean_duration_s / loads))
        utilizations = np.geomspace(1 / loads.max(), 1.0, 200)
        work_s = np.outer(utilizations, np.full(len(starts_s), mean_duration_s))
        # Each stretch is given the backlog at its end.
        found_ms = 1e3 * backlog_s(starts_s, work_s)[:, 1:]
        return utilizations, np.vstack([found_ms.mean(axis=1), np.percentile(found_ms, PERCENTILES, axis=1)])


@lru_cache(maxsize=16)
def statistics_of(traffic: Traffic) -> Statistics:
    """They are kept, since those of a long trace take a moment to work out."""
    return Statistics(traffic)


@dataclass(frozen=True)
class _Chain:
    """The chance of each number of requests in a lane. All seats taken, with any queue, is one state."""

    states: Floats
    chances: Floats
    idle: Floats

    @classmethod
    def of(cls, states: Floats, leaving: Floats, load: Floats, peakedness: Floats | float) -> "_Chain":
        """``states`` end in repeats of the full one. Bursts widen the distribution, as in Hayward's rule."""
        widths = np.diff(states, prepend=0.0)
        before = np.hstack([leaving[:, :1], leaving[:, :-1]])
        over_stride = leaving + (before - leaving) * (1 - 1 / np.maximum(widths, 1)) / 2
        logarithms = np.cumsum(widths * np.log(load * leaving[:, -1:] / over_stride), axis=1)
        top = np.maximum(logarithms.max(axis=1, keepdims=True), 0.0)
        queued = ((widths - 1) / 2 + 1 / (1 - load ** (1 / peakedness))) * (widths > 0)
        chances = np.exp((logarithms - top) / peakedness) * np.where(states == states[:, -1:], queued, widths)
        idle = np.exp(-top / peakedness)
        total = idle + chances.sum(axis=1, keepdims=True)
        return cls(states, chances / total, idle / total)

    def mean(self, in_states: Any, when_idle: Floats | float) -> Floats:
        return np.asarray((self.chances * in_states).sum(axis=1, keepdims=True) + self.idle * when_idle)


class ClosedForm:
    """``servers`` under a traffic. Results have an entry for each design."""

    def __init__(self, servers: Servers, statistics: Statistics) -> None:
        self.servers, self.statistics, self.traffic = servers, statistics, statistics.traffic
        self.seats = np.minimum(servers.seats(self.traffic), servers.step_tokens)
        self._knot_work_ms = self._work_ms(RUNNING_KNOTS[None].astype(float))
        #: A lane's requests a millisecond when it is kept full.
        self._full_rate = self.seats / self._stay_ms(self.seats)

    @property
    def capacity_per_s(self) -> Floats:
        """Of one replica."""
        return np.asarray(1e3 * self._full_rate * self.servers.lanes)[:, 0]

    @property
    def prompt_share(self) -> Floats:
        """[design, 1]: the share of a full lane's time that goes to prompts."""
        work_ms = np.where(self.seats > 1, self._prompt_work_ms(self.seats), self._alone_ms[:, :1])
        return np.asarray(np.minimum(self._full_rate * work_ms, 1.0))

    def values(self, replicas: Floats) -> Values:
        """The `simulation.TIMES`, ``utilization`` and a request's ``joules``, on so many replicas."""
        lanes = replicas[:, None] * self.servers.lanes
        utilization = self.traffic.requests_per_second / 1e3 / lanes / self._full_rate
        load = np.minimum(utilization, _FULLEST)
        times_ms = (
            self._swinging_times(load, lanes) if self.traffic.swings else self._steady_times(load, lanes)
        )
        found = {"utilization": utilization[:, 0], "joules": self._joules(load)[:, 0]}
        for time, figures in zip(MEANS, times_ms, strict=True):
            names = [MEANS[time], *(f"{time}_p{share}_ms" for share in PERCENTILES)]
            found |= dict(zip(names, figures.T, strict=True))
        return found

    def _swinging_times(self, load: Floats, lanes: Floats) -> Floats:
        """As `_steady_times`, for a traffic whose mean is ``load``."""
        fullest = np.maximum(load, _FULLEST_IN_A_STRETCH)
        typical, busy, peak = (
            self._steady_times(np.minimum(load * factor, fullest), lanes)
            for factor in self.statistics.load_levels
        )
        times_ms = typical.copy()
        times_ms[..., _MEAN] += _BUSY_SHARE * (busy[..., _MEAN] - typical[..., _MEAN])
        times_ms[..., _P99] = np.max([typical[..., _P99], busy[..., _P90], peak[..., _P50]], axis=0)
        # The running requests hold some of the backlog, and only the rest is a wait for the first token.
        queued_ms = np.maximum(self.statistics.backlog_ms(load) - self.seats / self._full_rate, 0.0)
        times_ms[[0, 2]] += queued_ms
        return times_ms

    def _steady_times(self, load: Floats, lanes: Floats) -> Floats:
        """[ttft, tpot or latency; design; the mean, then each of the `PERCENTILES`], in ms."""
        later = self.statistics.means[2]
        chain, crowded = self._chains(load)

        # A request runs beside those that it finds.
        beside = np.minimum(chain.states + 1, self.seats)
        token_ms = np.where(
            beside == self.seats, self._token_ms(self.seats), self._token_ms(self._ladder + 1)
        )
        alone_ms = self._token_ms(np.ones((1, 1)))
        running, mean_ms = np.maximum(chain.mean(beside, 1.0), 1.0), chain.mean(token_ms, alone_ms)
        tpot = self._tpot_ms(
            running, mean_ms, chain.mean((token_ms - mean_ms) ** 2, (alone_ms - mean_ms) ** 2)
        )
        seated = self._ttft_ms(load * self._full_rate, running, chain.idle, lanes)
        ttft = _added(seated, self._seat_wait_ms(crowded.mean(chain.states == self.seats, 0.0), load))
        replies = np.hstack([[[later]], self.statistics.percentiles[2]]) * mean_ms
        latency = _added(_added(replies, later * (tpot - mean_ms)), ttft, together=_TOGETHER)
        return np.array([ttft, tpot, latency])

    def least_times(self) -> Values:
        """What the times to the first token and per token cannot be below: those of a request alone."""
        first_ms, step_ms = self._alone_ms, self.servers.steps.decode_ms[:, 0]
        found = {f"ttft_p{share}_ms": first_ms[:, 1 + at] for at, share in enumerate(PERCENTILES)}
        return found | {"tpot_ms": step_ms} | {f"tpot_p{share}_ms": step_ms for share in PERCENTILES}

    @cached_property
    def _ladder(self) -> Floats:
        return _STATES[None, : np.searchsorted(_STATES, self.seats.max()) + 1]

    @cached_property
    def _closed_stays_ms(self) -> Floats:
        return np.where(self._ladder < self.seats, self._stay_ms(self._ladder), self.seats / self._full_rate)

    def _chains(self, load: Floats) -> tuple[_Chain, _Chain]:
        """What arrivals find: as the company that they run in, and as the chance that no seat is free."""
        (gaps, prompts, _), states = self.statistics.variations, np.minimum(self._ladder, self.seats)
        rate, work_ms = load * self._full_rate, self._prompt_work_ms(self._ladder)
        # In a closed loop prompts take turns. Here they also pile up, as Kingman's formula has it.
        on_prompts = np.minimum(rate * work_ms, load)
        piled_ms = on_prompts / (1 - on_prompts) * work_ms * (gaps + prompts) / 2
        stays_ms = self._closed_stays_ms + piled_ms * (1 - states / self.seats)
        # A long prompt holds up all who run, and arrivals gather meanwhile.
        on_prompts = np.minimum(rate * self._prompt_work_ms(self.seats), load) * (1 - 1 / self.seats)
        # And where the cache sets the number of seats, that number swings with the prompts' lengths.
        is_cache_bound = self.seats < self.servers.cap // self.servers.lanes
        peakedness = self.statistics.peakedness + prompts * on_prompts * min(gaps, 1)
        crowded = _Chain.of(states, states / stays_ms, load, peakedness + prompts * is_cache_bound / 2)
        return _Chain.of(states, states / stays_ms, load, peakedness), crowded

    def _joules(self, load: Floats) -> Floats:
        """The power of a lane, idle time included, over its rate."""
        servers, states = self.servers, np.minimum(self._ladder, self.seats)
        chain = _Chain.of(states, states / self._closed_stays_ms, load, 1.0)
        in_a_stay = between_knots(RUNNING_KNOTS, servers.steps.joules * RUNNING_KNOTS, states)
        idle_per_ms = servers.idle_w / servers.lanes / 1e3
        return chain.mean(in_a_stay / self._closed_stays_ms, idle_per_ms) / (load * self._full_rate)

    def _step_ms(self, running: Floats) -> Floats:
        steps = self.servers.steps
        return steps.decoding_ms(running) + steps.context_ms * running * self.statistics.means[3]

    def _added_ms(
        self, others: Floats, tokens: Floats, pairs: Floats | float, company: Floats | float = 1.0
    ) -> Floats:
        """What a prompt adds to the steps of ``others``, when ``company`` such prompts share a step."""
        steps, room = self.servers.steps, np.maximum(self.servers.step_tokens - others, 1.0)
        chunk = np.minimum(tokens * company, room)
        added_ms = steps.mixed_ms(others, chunk) - steps.decoding_ms(others)
        return np.asarray(np.maximum(added_ms, 0.0) * tokens / chunk + pairs * steps.pair_ms)

    def _work_ms(self, running: Floats) -> Floats:
        """What the mean prompt adds to the others' steps, in a closed loop of ``running`` requests."""
        (gaps, _, _), later = self.statistics.variations, self.statistics.means[2]
        in_a_step = (running - 1) / max(later, 1.0)
        company = np.maximum(1 + min(gaps, 1.0) * in_a_step / 2, in_a_step)
        others = np.maximum(running - 1, 1.0) if later else np.ones_like(running)
        tokens, pairs = np.repeat(self.statistics.typical, running.shape[1], axis=2)
        others, company = (np.tile(own, self.statistics.typical.shape[2]) for own in (others, company))
        added_ms = self._added_ms(others, tokens, pairs, company)
        return np.asarray(added_ms.reshape(len(added_ms), -1, running.shape[1]).mean(axis=1))

    def _prompt_work_ms(self, running: Floats) -> Floats:
        return between_knots(RUNNING_KNOTS, self._knot_work_ms, np.minimum(running, RUNNING_KNOTS[-1]))

    @cached_property
    def _alone_ms(self) -> Floats:
        """[design, statistic]: a prompt on an idle server."""
        steps, most = self.servers.steps, self.servers.step_tokens

        def alone_ms(tokens: Floats, pairs: Floats) -> Floats:
            passes = np.ceil(tokens / most)
            return passes * steps.mixed_ms(np.zeros_like(passes), tokens / passes) + pairs * steps.pair_ms

        mean_ms = alone_ms(*self.statistics.typical).mean(axis=1, keepdims=True)
        return np.hstack([mean_ms, alone_ms(*self.statistics.percentiles[:2])])

    def _stay_ms(self, running: Floats) -> Floats:
        """How long a request keeps its seat in a closed loop of ``running``."""
        tokens, _, later, _ = self.statistics.means
        others_ms = (running - 1) * (work_ms := self._prompt_work_ms(running))
        stay_ms = self._alone_ms[:, :1] + later * self._step_ms(running) + others_ms
        # With more prompts than steps to carry them, the prompts need steps of their own.
        carrying = np.minimum(running, np.maximum(self.servers.step_tokens * later / (tokens + later), 1.0))
        least_steps = running * (tokens + later) / self.servers.step_tokens
        bound_ms = least_steps * self._step_ms(carrying) + running * work_ms
        return np.maximum(stay_ms, bound_ms)

    def _token_ms(self, running: Floats) -> Floats:
        tokens, _, later, _ = self.statistics.means
        if not later:
            return self._step_ms(np.ones_like(running))
        # Requests beyond those that full steps can feed wait with their prompts, and slow nobody.
        running = np.minimum(running, np.maximum(self.servers.step_tokens * later / (tokens + later), 1.0))
        return self._step_ms(running) + (running - 1) * self._prompt_work_ms(running) / (later + 1)

    def _tpot_ms(self, running: Floats, mean_ms: Floats, variance: Floats) -> Floats:
        """[design, statistic], from the mean and the variance that the company gives it."""
        gaps, prompts, replies = self.statistics.variations
        later, work_ms = max(self.statistics.means[2], 1.0), self._prompt_work_ms(running)
        # Prompts differ in how long they hold a reply up, and a short reply does not even that out.
        interruptions = (running - 1) * prompts * (work_ms / later) ** 2 * (1 + replies)
        least_ms = self._step_ms(np.ones((1, 1)))
        # What others add is skewed, as a gamma distribution is (Wilson and Hilferty's approximation).
        added_ms = np.maximum(mean_ms - least_ms, 1e-9)
        ninth = np.minimum((variance + 2 * interruptions) / added_ms**2, 4.0) / 9
        tails = least_ms + added_ms * np.maximum(1 - ninth + _SCORES * np.sqrt(ninth), 0.0) ** 3
        # With every seat taken, only the prompts that a reply meets still vary.
        met = min(gaps, 1) * (running - 1) * (work_ms / later) ** 2 / 2
        most_ms = self._token_ms(self.seats) + 1.5 * _SCORES * np.sqrt(interruptions + met)
        return np.hstack([mean_ms, np.minimum(tails, np.maximum(most_ms, mean_ms))])

    def _ttft_ms(self, rate: Floats, running: Floats, idle: Floats, lanes: Floats) -> Floats:
        """[design, statistic], given a seat."""
        servers, scheduler, (tokens, _, _, _) = self.servers, self.servers.scheduler, self.statistics.means
        others = np.maximum(running - 1, 1.0)
        step_ms, work_ms = self._step_ms(others), np.maximum(self._prompt_work_ms(running), 1e-6)
        sharing = 1 - 1 / self.seats
        busy_ms = np.empty((len(servers), 1 + len(PERCENTILES)))
        dealt = 2 ** np.floor(np.log2(lanes)) if self.traffic.trace else np.ones_like(lanes)
        kinds, kind_of = np.unique(np.hstack([servers.step_tokens, dealt]), axis=0, return_inverse=True)
        for kind, (most, among) in enumerate(kinds.astype(int).tolist()):
            rows = kind_of.ravel() == kind
            shape = ((rate * work_ms * sharing)[rows], step_ms[rows], work_ms[rows])
            busy_ms[rows] = first_token_ms(self.traffic, most, scheduler.works_ahead, among, *shape)
        # The table takes a prompt's work to follow its tokens, and attention makes that of a long one more.
        sizes, pairs, _ = self.statistics.percentiles
        busy_ms[:, 1:] += self._added_ms(others, sizes, pairs) - work_ms * sizes / tokens
        busy_ms = np.maximum(busy_ms, self._alone_ms)
        # Those who find the server idle are the quickest, so they count for a percentile only when most do.
        busy = np.where(self.seats > 1, 1 - idle, 0.0)
        weights = np.hstack(
            [busy, np.maximum(1 - (1 - busy) / (1 - 0.6 * (1 - _SHARES)), 0) ** (2 - 2 * _SHARES)]
        )
        prompts = np.hstack(
            [
                [[self.traffic.prompt_tokens.mean]],
                self.statistics.percentiles[0] + self.traffic.cached_prefix_tokens,
            ]
        )
        return np.asarray(
            self._alone_ms + weights * (busy_ms - self._alone_ms) + scheduler.admission_ms(prompts)
        )

    def _seat_wait_ms(self, full: Floats, load: Floats) -> Floats:
        """[design, statistic]. The mean is Allen and Cunneen's, which for one seat is exact."""
        gaps, prompts, replies = self.statistics.variations
        on_prompts = self.prompt_share
        service = on_prompts**2 * prompts + (1 - on_prompts) ** 2 * replies
        # In light traffic on many seats, the wait is for the first to leave, however regular the service is.
        service = service + np.maximum(1 - service, 0) * np.minimum(
            (1 - load) * np.sqrt(self.seats - 1), 1
        ) * min(gaps, 1)
        each_ms = (gaps + service) / 2 / (self._full_rate * (1 - load))
        return np.hstack([full * each_ms, each_ms * np.log(np.maximum(full / (1 - _SHARES), 1.0))])


def _added(one: Floats, other: Floats, together: float = 0.0) -> Floats:
    """The mean and the percentiles of a sum of two times, from those of each and their correlation."""
    mean = one[:, :1] + other[:, :1]
    first, second = (np.maximum(own[:, 2:] - own[:, :1], 0.0) for own in (one, other))
    tails = mean + np.sqrt(first**2 + second**2 + 2 * together * first * second)
    # The median of a sum lies nearer its mean than those of its parts do.
    first, second = (own[:, 1:2] - own[:, :1] for own in (one, other))
    median = mean + np.where(np.abs(first) > np.abs(second), first, second)
    return np.hstack([mean, median, tails])
