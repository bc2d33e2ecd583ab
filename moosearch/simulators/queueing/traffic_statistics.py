"""The statistics of a traffic that the closed form needs. They are the same for every design.

A *variability* is a squared coefficient of variation: the variance over the square of the mean. It is 0 for a
constant, and 1 for an exponential distribution such as that of the gaps between Poisson arrivals.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.traffic import Traffic
from moosearch.simulators.queueing.backlog import backlog_s
from moosearch.simulators.queueing.simulation import PERCENTILES
from moosearch.simulators.queueing.summaries import summary_of

#: A prompt's cost is not linear in its length, so means are taken over this many typical prompts. The count
#: is a choice: more would follow the lengths more closely, and each is costed for every design.
_TYPICAL_PROMPTS = 8
#: Even arrivals of equal requests have a peakedness of 0, and the formulas divide by it. The floor is a
#: choice.
_LEAST_PEAKEDNESS = 0.02
#: The backlog is tabulated at this many utilisations, and interpolated between them.
_BACKLOG_KNOTS = 200


class Prompts(NamedTuple):
    """The work in some prompts, less that of any cached prefix. Both arrays have the same shape."""

    #: The tokens that pass through the matrices.
    tokens: Floats
    #: The pairs of a token and an earlier one that attention computes.
    pairs: Floats


@dataclass(frozen=True)
class TrafficStatistics:
    """Each statistic is worked out from the traffic's requests when it is first asked for."""

    traffic: Traffic

    @cached_property
    def mean_prefill_tokens(self) -> float:
        """The tokens of a prompt that are computed, and not found in the cache."""
        return float(self._prompts.tokens.mean())

    @cached_property
    def mean_decode_tokens(self) -> float:
        """The tokens of a reply after its first, which the prompt's last step gives. Each takes one step."""
        return float(self.traffic.requests.output_tokens.mean() - 1)

    @cached_property
    def decode_token_percentiles(self) -> Floats:
        """[1, percentile]: the tokens of a reply after its first."""
        return _percentiles(self.traffic.requests.output_tokens - 1)

    @cached_property
    def percentile_prompts(self) -> Prompts:
        """[1, percentile]: the prompt at each of the `PERCENTILES` of length."""
        return Prompts(_percentiles(self._prompts.tokens), _percentiles(self._prompts.pairs))

    @cached_property
    def typical_prompts(self) -> Prompts:
        """[1, prompt]: a few prompts, from short to long, each of which stands for an equal share of all."""
        return Prompts(_group_means(self._prompts.tokens), _group_means(self._prompts.pairs))

    @property
    def gap_variability(self) -> float:
        """The variability of the gaps between arrivals."""
        return self.traffic.burstiness**2

    @property
    def randomness(self) -> float:
        """The weight of an effect of Poisson arrivals: 0 for even gaps, and 1 for Poisson or burstier."""
        return min(self.gap_variability, 1.0)

    @cached_property
    def prompt_variability(self) -> float:
        return _variability(self._prompts.tokens)

    @cached_property
    def reply_variability(self) -> float:
        return _variability(self.traffic.requests.output_tokens)

    @cached_property
    def peakedness(self) -> float:
        """The variance of the number of running requests over its mean, if there were no cap on it.

        In heavy traffic it is ``1 + (gap variability - 1) * integral(P(S > t)^2 dt) / mean(S)``, where ``S``
        is a request's time in service, here taken to follow its reply's length. Poisson arrivals give 1. The
        result is Borovkov's ("On limit laws for service processes in multi-channel systems", 1967).
        """
        lengths = np.sort(self.traffic.requests.output_tokens)
        share_longer = np.linspace(1, 0, len(lengths), endpoint=False)
        integral = float(np.diff(lengths, prepend=0) @ share_longer**2)
        return max(1 + (self.gap_variability - 1) * integral / float(lengths.mean()), _LEAST_PEAKEDNESS)

    def backlog_ms(self, utilization: Floats) -> Floats:
        """[design, statistic]: the unfinished work that an arrival finds because the trace's rate swings.

        ``utilization`` is [design, 1], and is that of the mean rate. The work is taken as a fluid, so there
        is no backlog unless some stretch of the trace overloads the server.
        """
        utilizations, table_ms = self._backlog_table
        return np.hstack([np.interp(utilization, utilizations, row_ms) for row_ms in table_ms])

    @cached_property
    def _backlog_table(self) -> tuple[Floats, Floats]:
        """The utilisations at which the peak overloads a server, and [statistic, utilisation] in ms."""
        # The stretches hold equal work, so the higher a stretch's load, the shorter it lasts.
        loads = np.array(self.traffic.relative_loads)
        mean_duration_s = len(self.traffic.requests) / self.traffic.requests_per_second / len(loads)
        edges_s = np.append(0.0, np.cumsum(mean_duration_s / loads))

        utilizations = np.geomspace(1 / loads.max(), 1.0, _BACKLOG_KNOTS)
        work_s = np.outer(utilizations, np.full(len(edges_s), mean_duration_s))
        at_ends_ms = 1e3 * backlog_s(edges_s, work_s)[:, 1:]
        return utilizations, summary_of(at_ends_ms, axis=1)

    @cached_property
    def _prompts(self) -> Prompts:
        """[request]"""
        lengths = self.traffic.requests.prompt_tokens
        cached = self.traffic.cached_tokens(lengths)
        return Prompts(tokens=lengths - cached, pairs=(lengths**2 - cached**2) / 2)


def _variability(samples: Floats) -> float:
    return float(samples.var() / samples.mean() ** 2)


def _percentiles(samples: Floats) -> Floats:
    return np.asarray(np.percentile(samples, PERCENTILES)[None])


def _group_means(samples: Floats) -> Floats:
    """[1, group]: the means of the sorted ``samples``, cut into groups of equal size."""
    groups = np.array_split(np.sort(samples), min(_TYPICAL_PROMPTS, len(samples)))
    return np.array([[group.mean() for group in groups]])
