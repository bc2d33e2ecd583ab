"""The times of one design under traffic, from a simulation of its scheduler."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.traffic import Requests, Traffic
from moosearch.simulators.queueing.scheduler import serve
from moosearch.simulators.queueing.servers import Servers

PERCENTILES = (50, 90, 99)
#: The name of each time's mean.
MEANS = {"ttft": "ttft_ms", "tpot": "tpot_ms", "latency": "latency"}
#: The means, then the percentiles.
TIMES = (*MEANS.values(), *(f"{time}_p{share}_ms" for time in MEANS for share in PERCENTILES))

#: These shares of the requests are also played before and after, so that none meets an empty server.
_WARM_UP, _COOL_DOWN = 0.15, 0.05


def simulate(server: Servers, traffic: Traffic, request_count: int | None = None) -> dict[str, float]:
    """The `TIMES` of the only design in ``server``. Fewer requests than the traffic's own are quicker."""
    return _played(server, _shares(traffic, _lane_count(server), request_count), traffic.shared_prefix_tokens)


def replay(server: Servers, requests: Requests, shared_prefix_tokens: int) -> dict[str, float]:
    """The `TIMES` of just these requests, dealt out in turn to replicas that start empty."""
    lanes = _lane_count(server)
    shares = [
        (requests.take(slice(lane, None, lanes)), slice(None)) for lane in range(min(lanes, len(requests)))
    ]
    return _played(server, shares, shared_prefix_tokens)


def _lane_count(server: Servers) -> int:
    return int(server.replicas.item() * server.lanes.item())


def _played(
    server: Servers, shares: Iterable[tuple[Requests, slice]], shared_prefix_tokens: int
) -> dict[str, float]:
    parts = []
    for requests, counted in shares:
        served = serve(server, requests, shared_prefix_tokens)
        parts.append(np.array([served.ttft_ms, served.latency_ms, requests.output_tokens - 1])[:, counted])
    ttft_ms, latency_ms, later = np.hstack(parts)
    tpot_ms = (latency_ms - ttft_ms)[later > 0] / later[later > 0]
    # Where no reply has a second token, it is the time that one would take.
    tpot_ms = tpot_ms if len(tpot_ms) else server.steps.decode_ms[0, :1]
    return summarise({"ttft": ttft_ms, "tpot": tpot_ms, "latency": latency_ms})


def summarise(times_ms: dict[str, Floats]) -> dict[str, float]:
    """The `TIMES`, from each request's ``ttft``, ``tpot`` and ``latency``."""
    found = {MEANS[time]: float(own.mean()) for time, own in times_ms.items()}
    for time, own in times_ms.items():
        names = [f"{time}_p{share}_ms" for share in PERCENTILES]
        found |= dict(zip(names, np.percentile(own, PERCENTILES).tolist(), strict=True))
    return found


def _shares(traffic: Traffic, lanes: int, request_count: int | None) -> Iterator[tuple[Requests, slice]]:
    """What lanes receive, and which of it counts.

    Each gets a described traffic's pattern at its share of the rate. A trace is dealt out to them in turn.
    """
    if traffic.trace:
        requests = traffic.requests.slowed(1 / traffic.requests_per_second)
        played = math.ceil(min(lanes, len(requests)) * min((request_count or math.inf) / len(requests), 1))
        for lane in range(played):
            yield requests.take(slice(lane, None, lanes)), slice(None)
        return
    requests = traffic.sample(request_count) if request_count else traffic.requests
    count, before = len(requests), int(_WARM_UP * len(requests))
    laps, index = np.divmod(np.arange(count - before, 2 * count + int(_COOL_DOWN * count)), count)
    looped = requests.take(index)
    arrival_s = looped.arrival_s + count * laps - looped.arrival_s[0]
    looped = Requests(arrival_s, looped.prompt_tokens, looped.output_tokens)
    yield looped.slowed(lanes / traffic.requests_per_second), slice(before, before + count)
