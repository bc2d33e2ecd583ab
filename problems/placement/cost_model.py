"""The numbers of a placement, from `moosearch.simulators.placement`."""

from collections.abc import Iterator

import numpy as np

from moosearch.arrays import Genes, Values
from moosearch.search.cost_model import VIOLATION, CostModel, Description
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.simulators.metrics import accuracy_from_kl, accuracy_from_penalty, objectives

from ..demand import demand_metrics, with_demand
from ..describing import kl_errors, table_rows
from .report import device_report, layer_choices, layer_rows, reasons
from .space import PlacementSpace


class PlacementCostModel(CostModel):
    space: PlacementSpace

    def __init__(self, space: PlacementSpace) -> None:
        self._described = described = space.described
        self._simulator, self._settings = described.simulator, described.settings
        self._study = described.stored.study
        self._accuracy_from = accuracy_from_kl if described.stored.language else accuracy_from_penalty
        #: A language model has two phases, prefill and decode. Any other network has one.
        self._generates_tokens = len(self._simulator.costs.repeats) > 1
        metrics = standard_metrics(self._study.loss)
        if self._generates_tokens:
            metrics += [Metric("ttft_ms", "ms"), Metric("tpot_ms", "ms")]
        super().__init__(space, metrics + demand_metrics(self._settings.requests_per_second))

    def measure(self, genes: Genes) -> Values:
        outcome = self._simulator.evaluate(*self.space.split(genes))
        totals = vars(outcome) | {
            "first_s": outcome.phase_s[:, 0],
            "step_s": outcome.phase_s[:, -1],
            "memory_bytes": outcome.memory_bytes.sum(axis=1),
        }
        return self.from_totals(totals) | {VIOLATION: outcome.violation + len(self._study.refusals)}

    def from_totals(self, totals: Values) -> Values:
        """Every metric, from the simulator's totals or the relaxation's."""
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
        values[self._study.loss] = totals["loss"]
        if self._generates_tokens:
            values |= {"ttft_ms": 1000 * totals["first_s"], "tpot_ms": 1000 * totals["step_s"]}
        return with_demand(values, self._settings.requests_per_second)

    def explain(self, genes: Genes) -> Description:
        devices, formats, levels = self.space.split(self.space.canonical(np.atleast_2d(genes)))
        outcome = self._simulator.evaluate(devices, formats, levels)
        return Description(
            layers=layer_rows(self._described, devices, formats, levels),
            details=device_report(self._described, outcome, devices, levels),
            reasons=reasons(self._described, outcome, levels[0]),
            errors=kl_errors(self._study.loss_error, outcome.loss[0]),
            warnings=list(self._study.warnings),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        choices = self.space.split(self.space.canonical(genes))
        losses = self._simulator.evaluate(*choices).loss
        for columns, loss in zip(layer_choices(self._described, *choices), losses.tolist(), strict=True):
            yield Description(table_rows(columns), errors=kl_errors(self._study.loss_error, loss))

    def notes(self) -> list[str]:
        return list(self._study.notes)
