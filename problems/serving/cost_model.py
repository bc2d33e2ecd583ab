"""The numbers of serving a fixed batch: sums over layers, from the tables of a calibrated roofline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from moosearch.arrays import Genes, Values
from moosearch.search.cost_model import CostModel, Description
from moosearch.search.estimate import VIOLATION
from moosearch.search.metrics import Metric
from moosearch.simulators.confidence import Confidence
from moosearch.uncertainty import Uncertainty
from moosearch.wording.serving import request_sentence

from ..describing import kl_errors, table_rows
from .candidate import Candidate
from .errors import ServingErrors
from .explaining import layer_rows, reasons_against
from .metrics import DERIVED, and_derived
from .notes import serving_notes
from .settings import ServingSettings
from .space import ServingSpace
from .stored import ServingInputs


class ServingCostModel(CostModel):
    space: ServingSpace
    exact_metrics: Sequence[str] = and_derived(["size", "usd_per_hour", "usd_per_month", "replicas"])

    def __init__(
        self, space: ServingSpace, metrics: Iterable[Metric], stored: ServingInputs, settings: ServingSettings
    ) -> None:
        super().__init__(space, metrics)
        self._stored, self._settings = stored, settings
        self.errors = ServingErrors(space, [*self._uncertain_metrics(), "memory_share"], stored.recovery)

    def measure(self, genes: Genes) -> Values:
        values = self.space.additive.measure(genes)
        values[VIOLATION] += len(self._stored.refusals)
        return values

    def uncertainties(self, genes: Genes, values: Values) -> Mapping[str, Uncertainty]:
        return self.errors.uncertainties(genes)

    def explain(self, genes: Genes) -> Description:
        candidate, design = self.space.choices_of(genes)
        (confidence,) = self.space.graders[candidate].confidences(design)
        totals, memory_parts = design.totals(candidate.tables), design.totals(candidate.memory_parts)
        details: dict[str, Any] = {
            "memory_parts": {name: float(part[0]) / 1e9 for name, part in memory_parts.items()},
            "pricing": self._stored.pricing.basis,
            "confidence_parts": dict(confidence.parts),
            "confidence_note": confidence.describe(),
        }
        if candidate.offloads:
            details["host_memory_gb"] = float(totals["host_bytes"][0]) / 1e9
        return Description(
            layers=layer_rows(candidate, design),
            details=details,
            reasons=[*self._stored.refusals, *reasons_against(candidate, design)],
            errors=self._typical_errors(candidate, confidence, totals["kl"][0]),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        kl = self.measure(genes)["kl"]
        choices_by_row = {}
        for candidate, rows, designs in self.space.by_candidate(genes):
            confidences = self.space.graders[candidate].confidences(designs)
            for place, row in enumerate(rows.tolist()):
                choices_by_row[row] = (
                    candidate,
                    designs.options[place],
                    designs.levels[place],
                    confidences[place],
                )
        # A report may stop early, so each plan is spelled out only when it is asked for.
        for row in range(len(genes)):
            candidate, options, levels, confidence = choices_by_row[row]
            layers = table_rows(candidate.choices.plan(options, levels).columns())
            yield Description(layers, errors=self._typical_errors(candidate, confidence, kl[row]))

    def notes(self) -> list[str]:
        return serving_notes(self._stored, self.space.candidates, [request_sentence(self._settings.workload)])

    def _uncertain_metrics(self) -> list[str]:
        """With a demand, even the count of copies is uncertain, since it follows the speed."""
        return list(self.metrics)

    def _typical_errors(self, candidate: Candidate, confidence: Confidence, kl: float) -> dict[str, float]:
        errors = confidence.errors | kl_errors(candidate.sensitivity.error, kl)
        errors |= {"score": errors["accuracy"], "total_throughput": errors["throughput"]}
        errors |= {derived.metric.name: errors[derived.base] for derived in DERIVED if derived.base in errors}
        if not self._settings.requests_per_second:
            del errors["replicas"]
        return {name: error for name, error in errors.items() if name in self.metrics}
