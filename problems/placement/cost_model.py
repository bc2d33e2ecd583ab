"""The numbers of a placement, from `moosearch.simulators.placement`."""

from collections.abc import Iterator

import numpy as np

from moosearch.arrays import Genes, Values
from moosearch.search.cost_model import CostModel, Description
from moosearch.search.estimate import VIOLATION
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.simulators.metrics import accuracy_from_kl, accuracy_from_penalty, objectives

from ..demand import demand_metrics, with_demand
from ..describing import kl_errors, table_rows
from .report import device_report, layer_choices, layer_rows, reasons
from .space import PlacementSpace


class PlacementCostModel(CostModel):
    """Turns the simulator's totals for one batch into the metrics that users see."""

    space: PlacementSpace

    def __init__(self, space: PlacementSpace) -> None:
        self._network = network = space.network
        self._simulator, self._settings = network.simulator, network.settings
        self._info = network.info
        self._accuracy_from = accuracy_from_kl if network.stored.language else accuracy_from_penalty
        #: A language model has two phases, prefill and decode. Any other network has one.
        self._generates_tokens = len(self._simulator.costs.repeats) > 1
        metrics = standard_metrics(self._info.loss)
        if self._generates_tokens:
            metrics += [Metric("ttft_ms", "ms"), Metric("tpot_ms", "ms")]
        super().__init__(space, metrics + demand_metrics(self._settings.requests_per_second))

    def measure(self, genes: Genes) -> Values:
        outcome = self._simulator.evaluate(*self.space.split(genes))
        totals = {
            "latency_s": outcome.latency_s,
            "interval_s": outcome.interval_s,
            "joules": outcome.joules,
            "usd_per_hour": outcome.usd_per_hour,
            "stored_bytes": outcome.stored_bytes,
            "loss": outcome.loss,
            "first_s": outcome.phase_s[:, 0],
            "step_s": outcome.phase_s[:, -1],
            "memory_bytes": outcome.memory_bytes.sum(axis=1),
        }
        return self.from_totals(totals) | {VIOLATION: outcome.violation + len(self._info.refusals)}

    def from_totals(self, totals: Values) -> Values:
        """Every metric, from the simulator's totals or the relaxation's.

        The totals are those of an `Outcome`, with ``memory_bytes`` summed over the devices. ``first_s`` and
        ``step_s`` are the times of its first phase and of its last.
        """
        batch = self._settings.batch
        values = objectives(
            self._accuracy_from(totals["loss"]),
            stored_bytes=totals["stored_bytes"],
            memory_bytes=totals["memory_bytes"],
            latency_ms=1000 * totals["latency_s"],
            requests_per_s=batch / totals["interval_s"],
            joules_per_request=totals["joules"] / batch,
            usd_per_hour=totals["usd_per_hour"],
        )
        values[self._info.loss] = totals["loss"]
        if self._generates_tokens:
            values |= {"ttft_ms": 1000 * totals["first_s"], "tpot_ms": 1000 * totals["step_s"]}
        return with_demand(values, self._settings.requests_per_second)

    def explain(self, genes: Genes) -> Description:
        devices, formats, levels = self.space.split(self.space.canonical(np.atleast_2d(genes)))
        outcome = self._simulator.evaluate(devices, formats, levels)
        return Description(
            layers=layer_rows(self._network, devices, formats, levels),
            details=device_report(self._network, outcome, devices, levels),
            reasons=reasons(self._network, outcome, levels),
            errors=kl_errors(self._info.loss_error, outcome.loss[0]),
            warnings=list(self._info.warnings),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        choices = self.space.split(self.space.canonical(genes))
        losses = self._simulator.evaluate(*choices).loss
        for columns, loss in zip(layer_choices(self._network, *choices), losses.tolist(), strict=True):
            yield Description(table_rows(columns), errors=kl_errors(self._info.loss_error, loss))

    def notes(self) -> list[str]:
        return list(self._info.notes)
