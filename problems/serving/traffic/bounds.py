"""What is proven about a site before any of its designs is measured.

The proof rests on the *ideal plan*, whose every total is the least that any plan within the limits has. No
real plan is at once the fastest and the smallest, so none does better. The smallest also has the most room
for earlier prompts.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Indices, Values
from moosearch.search.need import Limit
from moosearch.simulators.queueing.closed_form import ClosedForm, statistics_of

from .fleet import Fleet, Sized
from .plans import Plans

#: A fleet that is exactly as full as a limit allows meets it.
_JUST_BELOW = 1 - 1e-9


class _Ideal(NamedTuple):
    #: The most requests that a replica finishes in a second, at any cap with which it starts and with an
    #: unlimited cache. 0 if none starts.
    capacity_per_s: float
    #: The times of a request that has the server to itself.
    least_times: Values


class Site:
    """A deployment in one layout, with the plans and the rising caps that are open on it."""

    def __init__(self, fleet: Fleet, plans: Plans, caps: Indices) -> None:
        self._fleet, self.plans, self.caps = fleet, plans, caps
        self.deployment = plans.deployment
        self._least_by_fullness: dict[float, float] = {}

    def least_replicas(self, limits: tuple[Limit, ...], *, with_their_caches: bool = False) -> int | None:
        """No design with fewer replicas meets the limits. None if no design does.

        The replicas must keep up, and no queue makes a request faster than it is alone. This leaves out all
        waiting, so it does not rest on the closed form's times. Unless it is ``with_their_caches``, it also
        takes every prompt to find all that it repeats.
        """
        capacity_per_s, least_times = self._ideal
        fullest = 1.0
        for limit in limits:
            name = limit.metric.name
            if limit.is_upper and name in least_times and limit.excess(least_times[name])[0] > 0:
                return None
            if limit.is_upper and name == "utilization":
                fullest = min(fullest, limit.value)
        if capacity_per_s * fullest <= 0:
            return None
        fewest, most = self._fleet.replica_range[:, self.deployment]
        replicas = max(np.ceil(self._fleet.traffic.requests_per_second / capacity_per_s / fullest), fewest)
        if with_their_caches and self._fleet.traffic.needs_cache_room and replicas <= most:
            replicas = max(replicas, self._least_with_their_caches(fullest))
        return int(replicas) if replicas <= most else None

    def _least_with_their_caches(self, fullest: float) -> float:
        """The fewest replicas that are no fuller than that, when each finds only what their caches hold."""
        if fullest not in self._least_by_fullness:
            rate = self._fleet.traffic.requests_per_second / fullest * _JUST_BELOW
            queue = self._queue(self._at_each_cap)
            optimistic = np.where(queue.servers.missing_bytes[:, 0] <= 0, rate / queue.capacity_per_s, np.inf)
            least = self._queue(self._at_each_cap.take([optimistic.argmin()])).least_replicas(rate).item()
            # Only a cap that keeps up with one replica less, and so with its cache, can lower that count.
            if least > 1:
                keeps_up = (least - 1) * queue.among(least - 1).capacity_per_s > rate
                rivals = np.flatnonzero(keeps_up & (optimistic < np.inf))
                if len(rivals):
                    least = self._queue(self._at_each_cap.take(rivals)).least_replicas(rate).min()
            self._least_by_fullness[fullest] = least
        return self._least_by_fullness[fullest]

    @cached_property
    def _ideal(self) -> _Ideal:
        at_each_cap = self._at_each_cap
        queue = self._queue(at_each_cap)
        starts = queue.servers.missing_bytes[:, 0] <= 0
        alone = self._queue(at_each_cap.take([0])).least_times()
        return _Ideal(float(queue.capacity_per_s[starts].max(initial=0.0)), alone)

    @property
    def _at_each_cap(self) -> Sized:
        count = len(self.caps)
        totals = {name: np.repeat(least, count) for name, least in self.plans.least_totals.items()}
        return Sized(np.full(count, self.deployment), totals, self.caps.astype(float))

    def _queue(self, designs: Sized) -> ClosedForm:
        """With the rules of the lowest cap, which has the most of a shared prefix cached.

        Copies to and from the host are free here, since a plan with room for more could otherwise be slower.
        """
        fleet = self._fleet
        servers = fleet.servers(designs).sized(replicas=np.inf)
        servers = replace(
            servers, scheduler=replace(servers.scheduler, host_save_gb_s=None), load_ms_per_byte=0.0
        )
        lowest = designs._replace(cap=np.full(len(designs.cap), self.caps[0]))
        return ClosedForm(servers, statistics_of(fleet.traffic_of(lowest)))
