"""What is proven about a site before any of its designs is measured.

The proof rests on the *ideal plan*, whose every total is the least that any plan within the limits has. No
real plan is at once the fastest and the smallest, so none does better.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Indices, Values
from moosearch.search.need import Limit

from .fleet import Fleet, Sized
from .plans import Plans


class _Ideal(NamedTuple):
    #: The most requests that a replica finishes in a second, at any cap with which it starts. 0 if none does.
    capacity_per_s: float
    #: The times of a request that has the server to itself.
    least_times: Values


class Site:
    """A deployment in one layout, with the plans and the rising caps that are open on it."""

    def __init__(self, fleet: Fleet, plans: Plans, caps: Indices) -> None:
        self._fleet, self.plans, self.caps = fleet, plans, caps
        self.deployment = plans.deployment

    def least_replicas(self, limits: tuple[Limit, ...]) -> int | None:
        """No design with fewer replicas meets the limits. None if no design does.

        The replicas must keep up, and no queue makes a request faster than it is alone. This leaves out all
        waiting, so it does not rest on the closed form's times.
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
        return int(replicas) if replicas <= most else None

    @cached_property
    def _ideal(self) -> _Ideal:
        count = len(self.caps)
        totals = {name: np.repeat(least, count) for name, least in self.plans.least_totals.items()}
        at_each_cap = Sized(np.full(count, self.deployment), totals, self.caps.astype(float))
        # The lowest cap has the most of a shared prefix cached, and `queue` gives all that of the first.
        queue = self._fleet.queue(at_each_cap)
        starts = queue.servers.missing_bytes[:, 0] <= 0
        alone = self._fleet.queue(at_each_cap.take([0])).least_times()
        return _Ideal(float(queue.capacity_per_s[starts].max(initial=0.0)), alone)
