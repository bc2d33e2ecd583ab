"""The numbers that the serving problem reports, and how each follows from its tables' totals.

To add a metric, list it in `serving_metrics` and give its formula in `Finish`. If it rises or falls with a
single total, name that in `_DRIVERS`, and a pick will be proven for it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.accuracy.recovery import RecoveryCurve
from moosearch.arrays import Floats, Indices, Values
from moosearch.design.deployment import Deployment
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.simulators.metrics import accuracy_from_kl, objectives

from ..demand import demand_metrics, with_demand
from .candidate import Candidate
from .inputs import ServingInputs
from .settings import ServingSettings
from .tables import MS_PER_REQUEST

# On one deployment each metric follows from a single total. Power is a ratio of two, and so has no bound.
_DRIVERS = {
    **dict.fromkeys(("accuracy", "kl", "score"), "kl"),
    **dict.fromkeys(("throughput", "total_throughput", "replicas"), MS_PER_REQUEST),
    **dict.fromkeys(("cost", "usd_per_month", "usd_per_million_tokens"), MS_PER_REQUEST),
    **dict.fromkeys(("size", "usd_per_hour"), "size"),
    **dict.fromkeys(("tpot_ms", "tokens_per_second"), "tpot_ms"),
    "latency": "latency",
    "memory": "memory",
    "energy": "joules",
    "ttft_ms": "ttft_ms",
}


def serving_metrics(settings: ServingSettings, scores: Floats) -> list[Metric]:
    # MMLU is in percent, but a user's own scores may be fractions, or on any other scale.
    is_percent = bool((scores > 1).any() and not (scores <= 1).any() and not (scores > 100).any())
    metrics = [*standard_metrics("kl"), Metric("score", "%" * is_percent, maximize=True)]
    metrics += [
        Metric("ttft_ms", "ms"),
        Metric("tpot_ms", "ms"),
        *demand_metrics(settings.requests_per_second),
    ]
    if not settings.requests_per_second and (settings.inventory or settings.replicas):
        metrics.append(Metric("replicas"))
    return [
        *metrics,
        Metric("tokens_per_second", "tokens/s", maximize=True),
        Metric("total_throughput", "requests/s", maximize=True),
        Metric("usd_per_million_tokens", "USD/1M tokens"),
    ]


def drivers_of(metrics: Iterable[Metric], settings: ServingSettings) -> dict[str, str]:
    # Whole copies meet a demand, so their throughput together falls each time that one fewer is needed.
    undriven = ["total_throughput"] if settings.requests_per_second else []
    names = [metric.name for metric in metrics if metric.name not in undriven]
    return {name: _DRIVERS[name] for name in names if name in _DRIVERS}


@dataclass(frozen=True)
class Finish:
    """Every metric from the totals. The arrays have an entry for each deployment."""

    #: The requests in one unit of load.
    batch: Floats
    usd_per_hour: Floats
    score: Floats
    #: Where there is no demand.
    replicas: Floats
    output_tokens: int
    requests_per_second: float | None
    recovery: RecoveryCurve

    @classmethod
    def of(
        cls, candidates: Sequence[Candidate], stored: ServingInputs, settings: ServingSettings
    ) -> "Finish":
        deployments = [entry for candidate in candidates for entry in candidate.deployments]
        owned = [stored.inventory.get(entry.device.id, 0) // entry.devices for entry in deployments]
        return cls(
            batch=np.array([entry.batch for entry in deployments], dtype=float),
            usd_per_hour=np.array([hourly_usd(entry, stored.pricing, stored.host) for entry in deployments]),
            score=np.array([candidate.score for candidate in candidates for _ in candidate.deployments]),
            replicas=np.array([settings.replicas or count or 1 for count in owned], dtype=float),
            output_tokens=settings.output_tokens,
            requests_per_second=settings.requests_per_second,
            recovery=stored.recovery,
        )

    def __call__(self, deployment: Indices, totals: Values) -> Values:
        values = objectives(
            accuracy_from_kl(totals["kl"]),
            stored_bytes=totals["size"],
            memory_bytes=totals["memory"],
            latency_ms=totals["latency"],
            requests_per_s=1000 * self.batch[deployment] / totals[MS_PER_REQUEST],
            joules_per_request=totals["joules"],
            usd_per_hour=self.usd_per_hour[deployment],
        )
        values |= {name: totals[name] for name in ("kl", "ttft_ms", "tpot_ms")}
        values["score"] = self.score[deployment] * self.recovery.share(totals["kl"])
        values = with_demand(values | {"replicas": self.replicas[deployment]}, self.requests_per_second)
        return values | {
            # A reply of one token has no time between tokens.
            "tokens_per_second": 1000 / np.where(totals["tpot_ms"] > 0, totals["tpot_ms"], np.nan),
            "total_throughput": values["replicas"] * values["throughput"],
            "usd_per_million_tokens": values["cost"] / self.output_tokens,
        }


def hourly_usd(deployment: Deployment, pricing: Pricing, host: Device | None) -> float:
    """One copy's. A host with a price of its own takes the place of the allowance for one."""
    if host is None or (host.purchase_usd is None and host.usd_per_hour is None):
        return deployment.devices * pricing.usd_per_hour(deployment.device)
    bare = replace(pricing, host_usd=0.0)
    of_host = 0.0 if deployment.device.shared_memory else bare.usd_per_hour(host)
    return deployment.devices * bare.usd_per_hour(deployment.device) + (0.0 if np.isnan(of_host) else of_host)
