"""The numbers of designs under traffic, from their tables' totals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices, Values
from moosearch.design.scheduling import Scheduler
from moosearch.design.traffic import Traffic
from moosearch.hardware.pricing import HOURS_PER_MONTH
from moosearch.search.exact.additive import Additive
from moosearch.search.metrics import Metric
from moosearch.search.problem import VIOLATION
from moosearch.simulators.queueing.closed_form import ClosedForm, statistics_of
from moosearch.simulators.queueing.prefix import with_cached_prefix
from moosearch.simulators.queueing.servers import Servers, idle_watts, step_tokens
from moosearch.simulators.queueing.simulation import MEANS, TIMES
from moosearch.simulators.queueing.steps import StepCosts, lanes_of

from .candidate import Candidate
from .metrics import Finish

#: What a simulation gives otherwise than the closed form does.
SIMULATED = (*TIMES, "tokens_per_second")
#: A search may add up to four times the replicas that just keep up with the peak, and seven more.
_SPARE_FACTOR, _SPARE_COUNT = 4, 7
SPARE_OPTIONS = 4096
REPLICAS_SEARCHED = "up to five times the replicas that keep up"


def traffic_metrics(others: Sequence[Metric]) -> list[Metric]:
    """``others`` with what traffic adds."""
    added = [Metric("replicas"), Metric("usd_per_month", "USD/month"), Metric("utilization", is_share=True)]
    added += [Metric(name, "ms") for name in TIMES if name not in MEANS.values()]
    return [*others, *(metric for metric in added if metric not in others)]


class Sized(NamedTuple):
    """Designs, each as its deployment's number, its totals and its cap."""

    deployment: Indices
    totals: Values
    cap: Floats

    def take(self, rows: Any) -> "Sized":
        totals = {name: own[rows] for name, own in self.totals.items()}
        return Sized(self.deployment[rows], totals, self.cap[rows])


class _Kind(NamedTuple):
    """What designs must share for one closed form to measure them all."""

    scheduler: Scheduler
    #: With the part of its shared prefix that they have cached.
    traffic: Traffic


class Fleet:
    """Sizes and measures designs. ``replica_range`` is [least or most, deployment]."""

    def __init__(
        self, candidates: Sequence[Candidate], additive: Additive, traffic: Traffic, replica_range: Floats
    ) -> None:
        self.additive, self.traffic, self.replica_range = additive, traffic, replica_range
        self._output_tokens = float(traffic.requests.output_tokens.mean())
        pairs = [(own, where) for own in candidates for where in own.deployments]
        assert isinstance(additive.finish, Finish)
        self._usd_per_hour = additive.finish.usd_per_hour
        kinds: dict[_Kind, int] = {}
        #: [deployment, whether the cap is above 1]: the place in `_kinds`.
        self._kind_numbers = np.empty((len(pairs), 2), dtype=np.intp)
        for number, (candidate, deployment) in enumerate(pairs):
            for cap in (1, 2):
                met = with_cached_prefix(
                    traffic, candidate.model, candidate.engine, replace(deployment, batch=cap)
                )
                kind = _Kind(candidate.engine.scheduler, met)
                self._kind_numbers[number, cap - 1] = kinds.setdefault(kind, len(kinds))
        self._kinds = list(kinds)
        self._step_tokens, self._stages, self._idle_w = np.array(
            [
                (
                    step_tokens(own.engine, where),
                    lanes_of(where),
                    idle_watts(own.engine, where, own.calibration),
                )
                for own, where in pairs
            ],
            dtype=float,
        ).T

    def servers(self, designs: Sized) -> Servers:
        """One replica of each of ``designs``, which have the same scheduler."""
        at, totals = designs.deployment, designs.totals
        spare_bytes = self.additive.caps["resident"][at] - totals["resident"]
        figures = (
            designs.cap,
            self._step_tokens[at],
            np.ones(len(at)),
            self._stages[at],
            spare_bytes,
            self._idle_w[at],
        )
        scheduler = self._kinds[self._kind_numbers[at[0], 0]].scheduler
        return Servers(scheduler, StepCosts.from_totals(totals), *np.array(figures, dtype=float)[..., None])

    def traffic_of(self, designs: Sized) -> Traffic:
        """The traffic as the first of ``designs`` meets it."""
        return self._kinds[self._kinds_of(designs)[0]].traffic

    def queue(self, designs: Sized) -> ClosedForm:
        """For designs on one deployment, with the prefix cached that the first of them has."""
        return ClosedForm(self.servers(designs), statistics_of(self.traffic_of(designs)))

    def _kinds_of(self, designs: Sized) -> Indices:
        return np.asarray(self._kind_numbers[designs.deployment, (designs.cap > 1).astype(np.intp)])

    def least_replicas(self, queue: ClosedForm, relative_load: float = 1.0) -> Floats:
        """The fewest that keep up with so many times the mean rate."""
        return np.floor(relative_load * self.traffic.requests_per_second / queue.capacity_per_s) + 1

    def measure(
        self, designs: Sized, *, spare: Indices | None = None, wanted: Floats | None = None
    ) -> Values:
        """Every metric, by the closed form, and each design's ``spare`` gene.

        Give that gene, or the ``wanted`` replicas, of which each design gets the nearest that it can have.
        """
        values: Values = {}
        kinds = self._kinds_of(designs)
        for kind in np.unique(kinds):
            own = designs.take(rows := np.flatnonzero(kinds == kind))
            queue = self.queue(own)
            least = self.least_replicas(queue)
            at_peak = self.least_replicas(queue, self.traffic.peak_load)
            options = np.minimum(at_peak - least + _SPARE_FACTOR * at_peak + _SPARE_COUNT + 1, SPARE_OPTIONS)
            if wanted is not None:
                added = np.clip(wanted[rows] - least, 0, options - 1)
            else:
                added = np.asarray((0 if spare is None else spare[rows]) % options, dtype=float)
            replicas = np.clip(least + added, *self.replica_range[:, own.deployment])
            for name, found in (self._values(own, queue, replicas) | {"spare": added}).items():
                values.setdefault(name, np.empty(len(kinds)))[rows] = found
        return values

    def bill(self, deployment: Indices, replicas: Floats, served_per_s: Floats | None = None) -> Values:
        """What whole replicas cost, idle time and all."""
        usd_per_hour = replicas * self._usd_per_hour[deployment]
        cost = (
            1e6
            * usd_per_hour
            / 3600
            / (self.traffic.requests_per_second if served_per_s is None else served_per_s)
        )
        return {
            "replicas": replicas,
            "cost": cost,
            "usd_per_month": usd_per_hour * HOURS_PER_MONTH,
            "usd_per_million_tokens": cost / self._output_tokens,
        }

    def _values(self, designs: Sized, queue: ClosedForm, replicas: Floats) -> Values:
        servers, (deployment, totals, _), rate = queue.servers, designs, self.traffic.requests_per_second
        values, found = self.additive.finish(deployment, totals), queue.values(replicas)
        served = np.minimum(rate, capacity := replicas * queue.capacity_per_s)
        values |= self.bill(deployment, replicas, served)
        added_bytes = servers.working_bytes + servers.added_cache_bytes(queue.traffic)
        missing = np.maximum(servers.missing_bytes[:, 0], 0) / np.maximum(
            self.additive.caps["resident"][deployment], 1
        )
        behind = np.where(found["utilization"] < 1, 0.0, 1e-9 + 1 - 1 / found["utilization"])
        return (
            values
            | {name: found[name] for name in (*TIMES, "utilization")}
            | {
                "peak_utilization": found["utilization"] * self.traffic.peak_load,
                "throughput": queue.capacity_per_s,
                "total_throughput": capacity,
                "memory": values["memory"] + added_bytes[:, 0] / 1e9,
                "energy": found["joules"],
                "power": found["joules"] * served / replicas,
                "tokens_per_second": 1000 / found["tpot_ms"],
                VIOLATION: sum(self.additive.overflows(deployment, totals), missing + behind),
            }
        )
