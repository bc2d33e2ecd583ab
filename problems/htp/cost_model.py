"""The numbers of a network on an HTP, from the stored cost of each layer's options.

Every total is a sum over layers, with two exceptions. Activations share a memory pool, whose peak depends on
which are alive together. And where two neighbouring layers differ in precision, a conversion takes time.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from moosearch.arrays import Genes, Indices, Values
from moosearch.search.cost_model import Description
from moosearch.search.estimate import VIOLATION
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.tables import Tables
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.search.need import Limit
from moosearch.simulators.metrics import objectives
from moosearch.wording import reasons as reason_texts

from ..demand import DemandCostModel, demand_metrics, with_demand
from .budgets import Budgets
from .report import layer_choices, layer_report, savings_report
from .settings import HTPSettings
from .space import HTPSpace

#: The total from which each metric follows. The reward has none, since it jumps at each budget.
_DRIVERS = {
    **dict.fromkeys(("accuracy", "penalty"), "penalty"),
    **dict.fromkeys(("latency", "throughput", "cost", "energy", "power", "usd_per_hour"), "latency_ms"),
    **dict.fromkeys(("replicas", "usd_per_month"), "latency_ms"),
    "size": "size_mb",
    "memory": "memory_mb",
}


class HTPCostModel(DemandCostModel):
    """Measures and describes HTP designs. ``limits`` set the budgets that ``reward`` is judged against."""

    space: HTPSpace

    def __init__(self, space: HTPSpace, settings: HTPSettings, limits: Sequence[Limit]) -> None:
        metrics = [*standard_metrics("penalty"), Metric("reward", maximize=True)]
        super().__init__(
            space, metrics + demand_metrics(settings.requests_per_second), settings.requests_per_second
        )
        self._settings = settings
        self._costed = space.costed
        self._stored = space.costed.stored
        devices = self._stored.devices
        self._usd_per_hour = np.array([self._stored.pricing.usd_per_hour(device) for device in devices])
        self._power_w = np.array([device.tdp_w for device in devices], dtype=float)
        self._usable_mb = np.array([device.usable_bytes / 1e6 for device in devices])
        self._base_latency_ms = self._costed.costs.base_latency_ms.sum(axis=1)
        #: The sums over layers, which leave out the pool and the conversions.
        self.sums = Additive([self._tables()], self._from_totals, drivers=_DRIVERS, loss="penalty")
        self._budgets = Budgets(limits, self._stored.accuracy)

    def _tables(self) -> Tables:
        """Each device is a deployment. There is one level, since an option includes its pruning."""
        costs, layer_count = self._costed.costs, len(self._stored.table.layers)
        device_count = len(self._stored.devices)
        on_any_device = {"penalty": costs.penalty, "size_mb": costs.size_mb, "memory_mb": costs.memory_mb}
        by_device = {}
        if device_count == 1:
            on_any_device["latency_ms"] = costs.latency_ms[0]
        else:
            by_device["latency_ms"] = costs.latency_ms
        fixed = {total: np.zeros(device_count) for total in on_any_device | by_device}
        fixed["memory_mb"] += self._stored.runtime_mb
        return Tables(
            options=np.full(layer_count, len(self._stored.options)),
            levels=np.zeros(0, dtype=np.intp),
            group=np.full(layer_count, -1),
            kind=np.arange(layer_count),
            fixed=fixed,
            by_kind={total: table[..., None] for total, table in by_device.items()},
            by_layer={total: table[..., None] for total, table in on_any_device.items()},
            caps={"memory_mb": self._usable_mb},
        )

    def measure(self, genes: Genes) -> Values:
        """The violation is the share by which a design overfills the pool's cap and the device's memory."""
        device, choices = genes[:, 0].astype(np.intp), genes[:, 1:]
        pool, conversions = self._costed.pool, self._costed.conversions
        totals = self.sums.totals(genes)
        violation = np.zeros(len(genes))
        if pool is not None:
            peak_mb = pool.peak_mb(choices)
            totals["memory_mb"] = totals["size_mb"] + peak_mb + self._stored.runtime_mb
            if self._settings.pool_cap_mb:
                violation += np.maximum(peak_mb / self._settings.pool_cap_mb - 1, 0.0)
        if conversions is not None:
            totals["latency_ms"] += conversions.charges_ms(device, choices).sum(axis=1)
        violation += np.maximum(totals["memory_mb"] / self._usable_mb[device] - 1, 0.0)
        values = self._from_totals(device, totals)
        reward = self._budgets.reward(values, self._base_latency_ms[device])
        return values | {"reward": reward, VIOLATION: violation}

    def _from_totals(self, device: Indices, totals: Values) -> Values:
        """The metrics of these totals. A device runs one request at a time, at its thermal design power."""
        values = objectives(
            self._stored.accuracy(totals["penalty"]),
            stored_bytes=1e6 * totals["size_mb"],
            memory_bytes=1e6 * totals["memory_mb"],
            latency_ms=totals["latency_ms"],
            requests_per_s=1000 / totals["latency_ms"],
            joules_per_request=self._power_w[device] * totals["latency_ms"] / 1000,
            usd_per_hour=self._usd_per_hour[device],
        )
        # Worked back from the energy, the power would differ by rounding, and designs would not tie on it.
        values |= {"power": self._power_w[device], "penalty": totals["penalty"]}
        return with_demand(values, self._settings.requests_per_second)

    def explain(self, genes: Genes) -> Description:
        row = np.atleast_2d(genes)
        device, values = int(row[0, 0]), self.measure(row)
        base_memory_mb = sum(layer.base_memory_mb for layer in self._stored.table.layers)
        base_memory_mb += self._stored.runtime_mb
        report = self._budgets.report(values, float(self._base_latency_ms[device]), base_memory_mb)
        return Description(
            layers=layer_report(self._costed, row[0]),
            details={"report": report} | savings_report(self._costed, row[0], is_fused=self._settings.fusion),
            reasons=self._reasons(row, memory_mb=1000 * float(values["memory"][0])),
            errors=self._stored.errors[device],
            warnings=list(self._stored.warnings),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        for row in genes:
            yield Description(layer_choices(self._costed, row), errors=self._stored.errors[row[0]])

    def _reasons(self, row: Genes, memory_mb: float) -> list[str]:
        """Why the one design in ``row`` cannot run. ``row`` is [1, gene]."""
        reasons = []
        device, usable_mb = self._stored.devices[row[0, 0]], self._usable_mb[row[0, 0]]
        if memory_mb > usable_mb:
            reasons.append(reason_texts.htp_out_of_memory(device, memory_mb, usable_mb))
        pool, cap_mb = self._costed.pool, self._settings.pool_cap_mb
        if pool is not None and cap_mb:
            peak_mb = pool.peak_mb(row[:, 1:])[0]
            if peak_mb > cap_mb:
                reasons.append(reason_texts.pool_exhausted(peak_mb, cap_mb))
        return reasons

    def notes(self) -> list[str]:
        return list(self._stored.notes)
