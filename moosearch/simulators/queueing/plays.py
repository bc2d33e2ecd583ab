"""Which requests a simulation plays to a micro-batch, and how many of the traffic's requests each stands for.

Described traffic is a sample, played in a loop so that no counted request meets an empty server. A trace is
dealt out to the micro-batches in turn, and played at its recorded times. Where a search cannot afford all of
a long trace, `trace_sample` keeps stretches of it, with the busiest ones over-represented and weighted down.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.traffic import Requests, Traffic
from moosearch.simulators.queueing.backlog import backlog_s

#: These shares of a described traffic's sample are also played before and after it.
_WARM_UP_SHARE, _COOL_DOWN_SHARE = 0.15, 0.05
#: A server that starts empty has filled after this many stays of a request. At 90 % of its capacity the
#: mean time per token is then within 1 % of where it ends.
_STAYS_TO_FILL = 10
#: A trace that lasts this many stays or more is played as it is, since the start is a small part of it.
_STAYS_OF_A_LONG_TRACE = 20
#: A loop of a trace is played to only so many micro-batches that it has about this many requests.
_MOST_LOOPED_REQUESTS = 500_000
_LEAST_STRETCH_REQUESTS, _LEAST_STRETCHES = 400, 10


@dataclass(frozen=True)
class MicroBatch:
    """What the choice of requests must know of the design."""

    #: The micro-batches of all replicas together.
    count: int
    #: The requests that one finishes in a second when it is kept full, and how many then run at once.
    capacity_per_s: float
    max_running: int
    #: The share of its time that goes to prompts when it is kept full.
    prompt_share: float
    #: The mean time from a request's first token to its last.
    stay_s: float


class Play(NamedTuple):
    """Shares of requests, one after another. Each is for a micro-batch that starts empty."""

    requests: Requests
    #: For each request, how many it stands for. It is 0 for one that is played only to load the server.
    weights: Floats
    #: The count of requests in each share.
    share_sizes: Indices
    #: For each request, how long it had already waited behind earlier ones that are not played.
    waited_s: Floats

    @classmethod
    def of_one_share(cls, requests: Requests, weights: Floats) -> "Play":
        return cls(requests, weights, np.array([len(requests)]), np.zeros(len(requests)))

    @classmethod
    def joined(cls, plays: Sequence["Play"]) -> "Play":
        return cls(
            Requests.joined([play.requests for play in plays]),
            weights=np.concatenate([play.weights for play in plays]),
            share_sizes=np.concatenate([play.share_sizes for play in plays]),
            waited_s=np.concatenate([play.waited_s for play in plays]),
        )

    def shares(self) -> Iterator["Play"]:
        ends = np.cumsum(self.share_sizes)
        for share in map(slice, ends - self.share_sizes, ends):
            yield Play.of_one_share(self.requests.take(share), self.weights[share])


def described_play(traffic: Traffic, micro_batches: int, request_count: int | None) -> Play:
    """Each micro-batch gets the described pattern at its share of the rate, so one stands for all."""
    play = _at_one_request_a_second(traffic, request_count or len(traffic.requests))
    return play._replace(requests=play.requests.slowed(micro_batches / traffic.requests_per_second))


def dealt(requests: Requests, weights: Floats, micro_batches: int, most_requests: float = math.inf) -> Play:
    """Each micro-batch's share of ``requests``. Past ``most_requests``, only evenly spaced ones play."""
    used = min(micro_batches, len(requests))
    played = math.ceil(used * min(most_requests / len(requests), 1))
    firsts = np.linspace(0, used, played, endpoint=False).astype(int)
    # [share, turn]: the request that each micro-batch gets in each turn. The last turn may not reach all.
    numbers = firsts[:, None] + np.arange(0, len(requests), micro_batches)
    exists = numbers < len(requests)
    chosen = numbers[exists]
    return Play(requests.take(chosen), weights[chosen], exists.sum(axis=1), np.zeros(len(chosen)))


def whole_trace(traffic: Traffic, micro_batch: MicroBatch) -> Play:
    """Every request of the trace."""
    requests, weights = _settled_trace(traffic, micro_batch)
    return dealt(requests, weights, micro_batch.count, max(len(traffic.requests), _MOST_LOOPED_REQUESTS))


def trace_sample(traffic: Traffic, micro_batch: MicroBatch, request_count: int) -> Play:
    """About ``request_count`` requests that stand for the trace, at their recorded times.

    With many micro-batches these are the whole shares of some, and with few, stretches of one's share.
    """
    requests, weights = _settled_trace(traffic, micro_batch)
    play = dealt(requests, weights, micro_batch.count, request_count)
    neighbours = max(micro_batch.max_running, _LEAST_STRETCH_REQUESTS // 4)
    length = max(2 * neighbours, _LEAST_STRETCH_REQUESTS)
    wanted = max(request_count // (length + neighbours), _LEAST_STRETCHES)
    if play.share_sizes.max() <= wanted * (length + 2 * neighbours) or not weights.all():
        return play
    stretches: list[Play] = []
    for share in play.shares():
        stretches += _stretches(share.requests, micro_batch, length, neighbours, wanted)
    return Play.joined(stretches)


@lru_cache(maxsize=8)
def _at_one_request_a_second(traffic: Traffic, request_count: int) -> Play:
    """A described traffic's sample in its loop. A search plays it to every design, so it is kept."""
    requests = traffic.sample(request_count)
    count = len(requests)
    before, after = int(_WARM_UP_SHARE * count), int(_COOL_DOWN_SHARE * count)
    return Play.of_one_share(*_looped(requests, count, before, after))


def _settled_trace(traffic: Traffic, micro_batch: MicroBatch) -> tuple[Requests, Floats]:
    """The trace in seconds, and each request's weight.

    A trace that is short beside a request's stay would end before the server has filled. It is repeated until
    the server has, and its last lap is counted. A server that cannot keep up never settles, and gets one lap.
    """
    requests, rate = traffic.requests, traffic.requests_per_second
    weights, requests_in_a_stay = np.ones(len(requests)), math.ceil(rate * micro_batch.stay_s)
    keeps_up = rate < micro_batch.count * micro_batch.capacity_per_s
    if keeps_up and len(requests) < _STAYS_OF_A_LONG_TRACE * requests_in_a_stay:
        before, after = _STAYS_TO_FILL * requests_in_a_stay, 2 * requests_in_a_stay
        requests, weights = _looped(requests, len(requests), before, after)
    return requests.slowed(1 / rate), weights


def _looped(requests: Requests, lap_s: float, before: int, after: int) -> tuple[Requests, Floats]:
    """One counted lap of ``requests``, with so many more of the endless loop before and after it."""
    laps, index = np.divmod(np.arange(-before, len(requests) + after), len(requests))
    looped = requests.take(index)
    arrival_s = looped.arrival_s + lap_s * (laps - laps[0]) - looped.arrival_s[0]
    return replace(looped, arrival_s=arrival_s), (laps == 0).astype(float)


def _stretches(
    requests: Requests, micro_batch: MicroBatch, length: int, neighbours: int, wanted: int
) -> Iterator[Play]:
    """A stratified sample of a micro-batch's stretches of ``length`` requests.

    The stretches are ranked by how hard they press the server. Each of the first few is played, and then one
    of each ever larger group, so that the sample is densest where the tail of the times comes from. A stretch
    is played with so many real ``neighbours`` on each side, and behind the backlog that it would have found.
    """
    prompts, outputs = requests.prompt_tokens - requests.cached_with(0), requests.output_tokens
    prompt_share = micro_batch.prompt_share
    sizes = prompt_share * prompts / prompts.mean() + (1 - prompt_share) * outputs / outputs.mean()
    work_s = sizes / micro_batch.capacity_per_s
    backlog = backlog_s(requests.arrival_s, work_s)
    # The running requests hold some of the work that is ahead, and only the rest waits in the queue.
    queued_s = np.maximum(backlog - micro_batch.max_running / micro_batch.capacity_per_s, 0.0)

    starts = np.arange(0, len(requests), length)
    ends = np.minimum(starts + length, len(requests))
    duration_s = np.maximum(requests.arrival_s[ends - 1] - requests.arrival_s[starts], 1e-9)
    load = np.add.reduceat(work_s, starts) / duration_s
    hardest_first = np.lexsort([-load, -np.maximum.reduceat(queued_s, starts)])

    for group in _growing_groups(hardest_first, wanted):
        chosen = group[len(group) // 2]
        first, last = max(starts[chosen] - neighbours, 0), min(ends[chosen] + neighbours, len(requests))
        played, weights = requests.take(slice(first, last)), np.zeros(last - first)
        stood_for = (ends[group] - starts[group]).sum()
        weights[starts[chosen] - first : ends[chosen] - first] = stood_for / (ends[chosen] - starts[chosen])
        ready_s = np.maximum(played.arrival_s, played.arrival_s[0] + queued_s[first])
        late = replace(played, arrival_s=ready_s)
        yield Play.of_one_share(late, weights)._replace(waited_s=ready_s - played.arrival_s)


def _growing_groups(ranked: Indices, count: int) -> list[Indices]:
    """``ranked`` in about ``count`` groups, whose ends grow as the cube of their number.

    With 30 groups, the first 1 % of the ranks then has six, and the last group holds a tenth.

    >>> [len(group) for group in _growing_groups(np.arange(64), 4)]
    [1, 7, 19, 37]
    """
    ends = np.ceil(len(ranked) * (np.arange(1, count) / count) ** 3).astype(int)
    return [group for group in np.split(ranked, np.unique(ends)) if len(group)]
