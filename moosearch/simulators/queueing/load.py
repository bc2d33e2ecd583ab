"""One design at other rates than its own: the curve of its times, and how much more it can take."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from moosearch.design.traffic import Traffic
from moosearch.simulators.queueing.closed_form import ClosedForm, Statistics
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.simulation import simulate

#: Other rates are simulated on fewer requests, and scaled to agree with the full simulation at the demand.
_FEWER_REQUESTS = 2500
_BISECTIONS = 6


@dataclass(frozen=True, eq=False)
class Service:
    """All the replicas of one design, and their traffic."""

    server: Servers
    traffic: Traffic
    _known: dict[float, dict[str, float]] = field(default_factory=dict, repr=False)

    @cached_property
    def capacity_per_s(self) -> float:
        """The rate at which it no longer keeps up."""
        each = ClosedForm(self.server, Statistics(self.traffic)).capacity_per_s
        return float(each[0] * self.server.replicas.item())

    @cached_property
    def times(self) -> dict[str, float]:
        """The `simulation.TIMES` at the traffic's own rate."""
        return simulate(self.server, self.traffic)

    def at(self, requests_per_second: float) -> dict[str, float]:
        """The times and the ``utilization`` at another rate."""
        found = self._roughly(requests_per_second)
        scaled = {name: time * self._scales[name] for name, time in found.items()}
        return scaled | {"utilization": requests_per_second / self.capacity_per_s}

    def most_requests_per_second(self, is_met: Callable[[dict[str, float]], bool]) -> float:
        """The highest rate, up to its capacity, at which ``is_met`` holds of what `at` gives."""
        rate, capacity = self.traffic.requests_per_second, self.capacity_per_s
        holds_now = rate < capacity and is_met(self.times | {"utilization": rate / capacity})
        low, high = (rate, capacity) if holds_now else (0.0, min(rate, capacity))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if is_met(self.at(middle)) else (low, middle)
        return low

    @cached_property
    def _scales(self) -> dict[str, float]:
        if self.traffic.requests_per_second >= self.capacity_per_s:
            return dict.fromkeys(self.times, 1.0)
        rough = self._roughly(self.traffic.requests_per_second)
        return {name: time / rough[name] for name, time in self.times.items()}

    def _roughly(self, requests_per_second: float) -> dict[str, float]:
        if requests_per_second not in self._known:
            traffic = replace(self.traffic, requests_per_second=requests_per_second)
            self._known[requests_per_second] = simulate(self.server, traffic, _FEWER_REQUESTS)
        return self._known[requests_per_second]
