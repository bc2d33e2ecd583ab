"""A precision and a pruning level for each layer of a network on a Snapdragon's HTP."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Indices, Values
from moosearch.design.plan_file import read_plan
from moosearch.errors import InputError, blame
from moosearch.inputs.names import match
from moosearch.inputs.schema import spell_keys
from moosearch.runs.specification import GraphSpecification
from moosearch.search.configurable import Choice, ConfigurableProblem, Inputs, Space
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.exact.tables import Tables
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound, Description
from moosearch.simulators.htp.costs import NO_PRUNING, Buffers, Conversions, LayerCosts, Savings
from moosearch.simulators.htp.kernels import UNCOMPRESSED, htp_formats
from moosearch.simulators.metrics import objectives

from ..demand import WITHOUT_DEMAND, demand_metrics, with_demand
from .budgets import Budgets
from .graph import match_precision
from .inputs import gather_inputs, widest_keys
from .report import design_labels, layer_choices, layer_report, savings_report
from .settings import HTPSettings
from .stored import Costed, HTPInputs

_DRIVERS = {
    **dict.fromkeys(("accuracy", "penalty"), "penalty"),
    **dict.fromkeys(("latency", "throughput", "cost", "energy", "power", "usd_per_hour"), "latency_ms"),
    **dict.fromkeys(("replicas", "usd_per_month"), "latency_ms"),
    "size": "size_mb",
    "memory": "memory_mb",
}


class HTPProblem(ConfigurableProblem[HTPSettings]):
    """The first gene is the device. Each other is a layer's option, from the least compressed to the most.

    Every total is a sum over layers, except the memory pool and the conversions between precisions. The
    tables never overstate those, so bounds that rest on the tables stay valid.
    """

    settings_type = HTPSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        return gather_inputs(self.settings)

    def assemble(self) -> Space:
        stored = self.stored = self.inputs.read(HTPInputs)
        self.table, self.devices, self.layer_options = stored.table, stored.devices, stored.options
        arrays = self.inputs.arrays
        self.costs = LayerCosts.from_arrays(arrays)
        self.pool = Buffers.if_stored(arrays)
        self.conversions = Conversions.if_stored(arrays)
        self._costed = Costed(stored, self.costs, self.pool, self.conversions, Savings.if_stored(arrays))
        self._usd_per_hour = np.array([stored.pricing.usd_per_hour(device) for device in self.devices])
        self._power_w = np.array([device.tdp_w for device in self.devices], dtype=float)
        self._usable_mb = np.array([device.usable_bytes / 1e6 for device in self.devices])
        self._base_latency_ms = self.costs.base_latency_ms.sum(axis=1)
        self.additive = Additive([self._tables()], self._finish, drivers=_DRIVERS, loss="penalty")
        metrics = [*standard_metrics("penalty"), Metric("reward", maximize=True)]
        return Space(self.additive.options, metrics + demand_metrics(self.settings.requests_per_second))

    def _tables(self) -> Tables:
        costs, count = self.costs, len(self.table.layers)
        by_layer = {"penalty": costs.penalty, "size_mb": costs.size_mb, "memory_mb": costs.memory_mb}
        by_kind = {"latency_ms": costs.latency_ms}
        if len(self.devices) == 1:
            by_layer["latency_ms"] = by_kind.pop("latency_ms")[0]
        return Tables(
            options=np.full(count, len(self.layer_options)),
            levels=np.zeros(0, dtype=np.intp),
            group=np.full(count, -1),
            kind=np.arange(count),
            fixed={total: np.zeros(len(self.devices)) for total in by_layer | by_kind},
            by_kind={total: table[..., None] for total, table in by_kind.items()},
            by_layer={total: table[..., None] for total, table in by_layer.items()},
            caps={"memory_mb": self._usable_mb},
        )

    def measure(self, genes: Genes) -> Values:
        device, choices = genes[:, 0].astype(np.intp), genes[:, 1:]
        totals = self.additive.totals(genes)
        violation = np.zeros(len(genes))
        if self.pool is not None:
            peak_mb = self.pool.peak_mb(choices)
            totals["memory_mb"] = totals["size_mb"] + peak_mb
            violation += np.maximum(peak_mb / (self.settings.pool_cap_mb or np.inf) - 1, 0.0)
        if self.conversions is not None:
            totals["latency_ms"] += self.conversions.charges_ms(device, choices).sum(axis=1)
        violation += np.maximum(totals["memory_mb"] / self._usable_mb[device] - 1, 0.0)
        values = self._finish(device, totals)
        reward = Budgets(self.limits, self.stored.accuracy).reward(values, self._base_latency_ms[device])
        return values | {"reward": reward, VIOLATION: violation}

    def _finish(self, device: Indices, totals: Values) -> Values:
        values = objectives(
            self.stored.accuracy(totals["penalty"]),
            stored_bytes=1e6 * totals["size_mb"],
            memory_bytes=1e6 * totals["memory_mb"],
            latency_ms=totals["latency_ms"],
            requests_per_s=1000 / totals["latency_ms"],
            joules_per_request=self._power_w[device] * totals["latency_ms"] / 1000,
            usd_per_hour=self._usd_per_hour[device],
        )
        # Exactly the TDP, so that designs tie on it.
        values |= {"power": self._power_w[device], "penalty": totals["penalty"]}
        return with_demand(values, self.settings.requests_per_second)

    def seeds(self) -> Iterable[Genes]:
        limits = [limit for limit in self.limits if limit.metric.name in _DRIVERS]
        return weighted_seeds(self.additive, self.objectives, limits)

    def baselines(self) -> Iterable[tuple[str, Genes]]:
        for index, option in enumerate(self.layer_options):
            genes = np.full((len(self.devices), len(self.options)), index, dtype=self.gene_type)
            genes[:, 0] = np.arange(len(self.devices))
            yield str(option), genes

    def bound(self, need: Need) -> Bound | None:
        understated = {"memory_mb": self.pool is not None, "latency_ms": self.conversions is not None}

        def is_bounded(metric: Metric, wants_more: bool) -> bool:
            # An understated total says nothing about a wish to be slow or large.
            total = _DRIVERS.get(metric.name)
            return total is not None and (wants_more == metric.maximize or not understated.get(total))

        if not is_bounded(need.metric, need.maximize):
            return None
        limits = tuple(limit for limit in need.limits if is_bounded(limit.metric, not limit.is_upper))
        devices = self.additive.join(np.arange(len(self.devices)), np.zeros(0, int), np.zeros(0, int))
        within = Within(self.meets_conditions(devices, need.conditions), (0, 0))
        return relaxation_bound(self.additive, replace(need, limits=limits), within)

    def fixable_labels(self) -> Mapping[str, Mapping[str, str]]:
        return {"hardware": {name: device.id for device in self.devices for name in (device.id, device.name)}}

    def niches(self, genes: Genes) -> Indices:
        return genes[:, 0].astype(np.intp)

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        return design_labels(self._costed, genes)

    def describe(self, genes: Genes) -> Description:
        row = np.atleast_2d(genes)
        device, values = int(row[0, 0]), self.measure(row)
        base_memory_mb = sum(layer.base_memory_mb for layer in self.table.layers)
        report = Budgets(self.limits, self.stored.accuracy).report(
            values, float(self._base_latency_ms[device]), base_memory_mb
        )
        return Description(
            layers=layer_report(self._costed, row[0]),
            details={"report": report} | savings_report(self._costed, row[0], self.settings.fusion),
            reasons=self._reasons(row, 1000 * float(values["memory"][0])),
            errors=self.stored.errors[device],
            warnings=list(self.stored.warnings),
        )

    def outlines(self, genes: Genes) -> Iterable[Description]:
        errors = self.stored.errors
        return (Description(layer_choices(self._costed, row), errors=errors[row[0]]) for row in genes)

    def _reasons(self, row: Genes, memory_mb: float) -> list[str]:
        reasons, usable_mb, cap_mb = [], self._usable_mb[row[0, 0]], self.settings.pool_cap_mb
        if memory_mb > usable_mb:
            name = self.devices[row[0, 0]].name
            reasons.append(
                f"It needs {memory_mb / 1000:.3g} GB, and {name} offers {usable_mb / 1000:.3g} GB."
            )
        if self.pool is not None and cap_mb and (peak_mb := self.pool.peak_mb(row[:, 1:])[0]) > cap_mb:
            reasons.append(
                f"The memory pool is exhausted: it needs {peak_mb:.4g} MB, and its cap is {cap_mb:g} MB."
            )
        return reasons

    def specification(self, genes: Genes) -> GraphSpecification | None:
        graph = self.stored.graph
        if graph is None or not graph.is_onnx or self.stored.uncompressed != UNCOMPRESSED:
            return None
        formats = [htp_formats()[self.layer_options[choice].precision] for choice in genes[1:]]
        layers = list(zip(graph.layers, formats, strict=True))
        return GraphSpecification(
            {name: fmt for layer, fmt in layers for name in layer.matrices},
            {name: fmt for layer, fmt in layers for name in layer.activations},
        )

    def notes(self) -> list[str]:
        return list(self.stored.notes)

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["HTPProblem", Genes]:
        """With a ``pruning`` key of one level, a ``precision`` is applied at that level."""
        keys = spell_keys(keys, [*HTPSettings.model_fields, "objectives", "constraints", "inputs"])
        widened, only_level = widest_keys(keys)
        problem = cls(**widened)
        if len(problem.devices) > 1:
            raise InputError(f"an estimate is for one device, not {len(problem.devices)}.", "hardware")
        number = {(option.precision, option.pruning): i for i, option in enumerate(problem.layer_options)}
        precisions, levels = ({name: name for name in names} for names in zip(*number, strict=True))
        precision, level = problem.stored.uncompressed, NO_PRUNING
        if choice.precision is not None:
            with blame("precision"):
                precision = match_precision(choice.precision, precisions)
            with blame("pruning"):
                level = match(only_level or NO_PRUNING, levels, "pruning level")
        planned: dict[int, str] = {}
        pruned: dict[int, str] = {}
        names = [layer.layer_id for layer in problem.table.layers]
        if choice.plan is not None or choice.plan_text is not None:
            plan = read_plan(names, path=choice.plan, text=choice.plan_text)
            planned, pruned = (
                plan.choices("precision", precisions),
                plan.choices("pruning", levels, "pruning level"),
            )
        options = [number[planned.get(i, precision), pruned.get(i, level)] for i in range(len(names))]
        return problem, np.array([0, *options], dtype=problem.gene_type)
