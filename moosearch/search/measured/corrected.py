"""A problem whose loss is corrected by measurements.

It has the metrics of the problem beneath it, with two more. If that problem's loss is ``kl``:

- ``kl`` stays the tables' prediction.
- ``measured_kl`` is the loss on held-out text, and is blank for a plan that was not measured there.
- ``corrected_kl`` is the best that is known: the measured loss, or else the tables' with their corrections.

What follows from the loss, such as the accuracy, follows from the last of these.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.cost_model import CostModel, Description
from moosearch.search.estimate import Estimate
from moosearch.search.measured.error_factors import SMALLEST_LOSS
from moosearch.search.measured.terms import LossTerms, Plans
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.problem import Formulation, Problem
from moosearch.uncertainty import Z_90

#: Given plans, the logarithm of each one's loss.
LogLoss = Callable[[Plans], Floats]
#: Given designs, as `Findings.held_out_loss`.
HeldOutLoss = Callable[[Genes], tuple[Floats, Floats]]

#: The least standard error of a measured loss, as a share of it. A few windows may agree by chance, and an
#: engine's arithmetic is not quite that of the measurement.
_LEAST_RELATIVE_ERROR = 0.04


def _none_held_out(genes: Genes) -> tuple[Floats, Floats]:
    return np.full(len(genes), np.nan), np.full(len(genes), np.nan)


class CorrectedModel(CostModel):
    """The cost model ``base``, with ``log_loss`` for the plans that have no ``held_out_loss``."""

    def __init__(
        self,
        base: CostModel,
        terms: LossTerms,
        log_loss: LogLoss,
        held_out_loss: HeldOutLoss = _none_held_out,
    ) -> None:
        self._base, self.terms = base, terms
        self._log_loss, self._held_out_loss = log_loss, held_out_loss
        additive = terms.additive
        self.predicted, self.measured, self.corrected = (
            f"{prefix}{additive.loss}" for prefix in ("", "measured_", "corrected_")
        )
        #: The metrics that are functions of the loss, such as the accuracy.
        self.following = [
            name for name, total in additive.drivers.items() if total == additive.loss and name != total
        ]
        metrics = [
            replace(metric, loss=self.corrected) if metric.loss == self.predicted else metric
            for metric in base.metrics.values()
        ]
        super().__init__(base.space, [*metrics, Metric(self.measured), Metric(self.corrected)])
        self.exact_metrics = base.exact_metrics

    def measure(self, genes: Genes) -> Values:
        return self.with_corrections(genes, self._base.measure(genes))

    def with_corrections(self, genes: Genes, values: Values) -> Values:
        """``values``, which are those of the problem beneath, as this model reports them."""
        terms, additive = self.terms, self.terms.additive
        genes = self.space.canonical(genes)
        of_deployment = terms.deployment_loss(genes)
        measured = self._held_out_loss(genes)[0]
        expected = np.maximum(np.exp(self._log_loss(terms.plans(genes))) - SMALLEST_LOSS, 0.0)
        expected[values[self.predicted] <= of_deployment] = 0.0
        corrected = np.where(np.isnan(measured), expected, measured) + of_deployment

        # The metrics that are wanted here rest on the loss alone, so any value will do for the other totals.
        totals = {name: np.ones(len(genes)) for tables in additive.all_tables for name in tables.names}
        finished = additive.finish(additive.grid.numbers(genes), totals | {additive.loss: corrected})
        following = {name: finished[name] for name in self.following}
        return values | following | {self.measured: measured + of_deployment, self.corrected: corrected}

    def estimate(self, genes: Genes, values: Values | None = None) -> Estimate:
        """A measured loss has the error of its mean. A corrected one is as unsure as the tables'."""
        if values is None:
            values = self.measure(genes)
        estimate = self._base.estimate(genes, values)
        uncertainties = dict(estimate.uncertainties)
        of_tables = uncertainties.pop(self.predicted, None)
        if of_tables is None:
            return estimate
        genes = self.space.canonical(genes)
        measured, standard_error = self._held_out_loss(genes)
        spread = np.maximum(standard_error / (measured + SMALLEST_LOSS), _LEAST_RELATIVE_ERROR)
        # What the deployment adds is not measured, and keeps its error.
        measured_share = measured / (measured + self.terms.deployment_loss(genes) + SMALLEST_LOSS)

        def end_of_measured(end_of_tables: Floats, deviations: float) -> Floats:
            end = measured_share * np.exp(deviations * spread) + (1 - measured_share) * end_of_tables
            return np.where(np.isnan(measured), end_of_tables, end)

        low, high = end_of_measured(of_tables.low, -Z_90), end_of_measured(of_tables.high, Z_90)
        of_measurement = replace(of_tables, low=low, high=high)
        # A narrowed model loses far more on unlike text, which the tables' interval allows for.
        high = np.where(self.terms.has_fixed_loss(genes), np.maximum(high, of_tables.high), high)
        of_loss = replace(of_tables, low=low, high=high)
        for name in self.following:
            # One with an error beyond that of the loss, as a score on a task has, keeps its wide interval.
            if name in uncertainties and np.array_equal(uncertainties[name].high, of_tables.high):
                uncertainties[name] = replace(uncertainties[name], low=of_loss.low, high=of_loss.high)
        uncertainties |= {self.measured: of_measurement, self.corrected: of_loss}
        return replace(estimate, uncertainties=uncertainties)

    def with_spare_copies(self, genes: Genes, values: Values, need: Need) -> Values:
        sized = self._base.with_spare_copies(genes, values, self.in_terms_of_tables(need))
        return values if sized is values else self.with_corrections(genes, sized)

    def spare_copies(self, values: Values) -> Indices:
        return self._base.spare_copies(values)

    def explain(self, genes: Genes) -> Description:
        return self._base.explain(genes)

    def outlines(self, genes: Genes) -> Iterable[Description]:
        return self._base.outlines(genes)

    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._base.notes()))

    def in_terms_of_tables(self, need: Need) -> Need:
        """``need`` as the problem beneath can read it, with the tables' loss for any other."""

        def beneath(metric: Metric) -> Metric:
            return self._base.metrics.get(metric.name, self._base.metrics[self.predicted])

        limits = tuple(replace(limit, metric=beneath(limit.metric)) for limit in need.limits)
        return replace(need, metric=beneath(need.metric), limits=limits)


class CorrectedProblem(Problem):
    """The problem of a ``formulation`` whose cost model is a `CorrectedModel`.

    An objective or a limit on the tables' loss means the corrected loss here.
    """

    expensive = False
    has_short_searches = True

    def __init__(
        self, formulation: Formulation, objectives: Sequence[Metric], limits: Sequence[Limit]
    ) -> None:
        assert isinstance(formulation.model, CorrectedModel)
        self._formulation = formulation
        self.model = formulation.model
        names = [self._meant(metric.name) for metric in objectives]
        super().__init__(
            formulation.space.options, self.model.metrics.values(), objectives=list(dict.fromkeys(names))
        )
        self.limits = tuple(map(self._meant_limit, limits))
        self.n_ieq_constr = len(self.limits) + 1

    @property
    def formulation(self) -> Formulation:
        return self._formulation

    def metric(self, name: str, kind: str = "metric") -> Metric:
        return self.metrics[self._meant(super().metric(name, kind).name)]

    def parse_limits(self, texts: str | Sequence[str] | None) -> list[Limit]:
        return [self._meant_limit(limit) for limit in super().parse_limits(texts)]

    def measure(self, genes: Genes) -> Values:
        return self.model.measure(genes)

    def canonical(self, genes: Genes) -> Genes:
        return self.formulation.space.canonical(genes)

    def seeds(self) -> Iterable[Genes]:
        return self.formulation.proposer.seeds(self.objectives, self.limits)

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        return self.formulation.space.labels(genes)

    def describe(self, genes: Genes) -> Description:
        return self.model.explain(genes)

    def notes(self) -> list[str]:
        return self.model.notes()

    def _meant(self, name: str) -> str:
        return self.model.corrected if name == self.model.predicted else name

    def _meant_limit(self, limit: Limit) -> Limit:
        return replace(limit, metric=self.metrics[self._meant(limit.metric.name)])
