"""The verifier that measures the loss, and the problem that has one."""

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.cost_model import CostModel, Verifier
from moosearch.search.measured.corrected import CorrectedModel, CorrectedProblem
from moosearch.search.measured.findings import Findings
from moosearch.search.measured.terms import LossTerms
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.problem import Formulation, Problem
from moosearch.search.proposer import Proposer
from moosearch.search.space import SearchSpace


class Gauge(Protocol):
    """What measures the real loss. Its windows of text are numbered, with the held-out ones last."""

    @property
    def selection_windows(self) -> int: ...
    @property
    def held_out_windows(self) -> int: ...

    @property
    def identity(self) -> str:
        """A digest of all that a measurement rests on, besides its plan."""

    def opened(self) -> AbstractContextManager[None]:
        """It measures only within this block."""

    def notes(self) -> list[str]:
        """What is measured, and what to beware of, one sentence each."""

    def losses(self, genes: Genes, windows: Sequence[int], seconds: float = math.inf) -> Floats:
        """[design, window]: the loss of each design's plan. It is NaN where the ``seconds`` ran out."""


class LossVerifier(Verifier):
    """Measures plans with ``gauge``, and corrects the cost model ``base`` by what it finds."""

    def __init__(self, base: CostModel, findings: Findings, gauge: Gauge) -> None:
        self.findings, self.gauge = findings, gauge
        self.model = CorrectedModel(base, findings.terms, findings.expected, findings.held_out_loss)
        #: How many of the held-out windows `measure_in_full` takes. It must be the same for all plans.
        self.held_out_windows = gauge.held_out_windows

    def measure(self, genes: Genes) -> Values:
        """The numbers by the samples so far, or by the held-out text for plans that were measured in full."""
        return self.model.measure(genes)

    def sample(self, genes: Genes, window: int, seconds: float) -> int:
        """Measure designs on one window, for about ``seconds`` at most, and return how many were reached."""
        started = time.monotonic()
        losses = self.gauge.losses(genes, [window], seconds)[:, 0]
        is_reached = ~np.isnan(losses)
        if is_reached.any():
            pace = (time.monotonic() - started) / int(is_reached.sum())
            self.findings.seconds_per_sample = min(pace, self.findings.seconds_per_sample or math.inf)
        self.findings.add_samples(genes[is_reached], window, losses[is_reached])
        return int(is_reached.sum())

    def measure_in_full(self, genes: Genes) -> bool:
        """Measure one design, or several, on the held-out text. A plan that is known there costs nothing."""
        genes = np.atleast_2d(genes)
        terms = self.findings.terms
        row_by_key = {key: row for row, key in enumerate(terms.keys(genes))}
        genes = genes[[row for key, row in row_by_key.items() if key not in self.findings.held_out]]
        first = self.gauge.selection_windows
        losses = np.zeros((len(genes), self.held_out_windows))
        is_lossy = terms.plan_loss(genes) > 0
        losses[is_lossy] = self.gauge.losses(genes[is_lossy], range(first, first + self.held_out_windows))
        self.findings.add_held_out(genes, losses)
        return True


class MeasuredProblem(CorrectedProblem):
    """A problem of sums over layers, with the measured loss in place of the tables'.

    Args:
        base: The problem beneath.
        terms: The terms of its loss.
        gauge: What measures the loss.
        objectives: What is traded against the loss. With none, the least loss is sought.
        limits: What a design must meet.
        starts: The designs to start from. Default: the seeds and baselines of ``base``.
        keeps_deployment: Whether only the plan of the first start may change.
    """

    def __init__(
        self,
        base: Problem,
        terms: LossTerms,
        gauge: Gauge,
        *,
        objectives: Sequence[Metric],
        limits: Sequence[Limit],
        starts: Genes | None = None,
        keeps_deployment: bool = False,
    ) -> None:
        self.base, self.terms = base, terms
        self.starts, self.keeps_deployment = starts, keeps_deployment
        self.findings = Findings(terms, base.options)
        self.verifier = LossVerifier(base.formulation.model, self.findings, gauge)
        model = self.verifier.model
        fixed = starts[0] if keeps_deployment and starts is not None else None
        space = _BreedingSpace(base.formulation.space, terms.plan_genes, fixed)
        others = [metric for metric in objectives if metric.name not in (model.predicted, *model.following)]
        # Mates are chosen by their nearness in the first objective, and like losses mean like plans.
        objectives = [model.metrics[model.measured], *others]
        super().__init__(Formulation(space, model, Proposer(space), self.verifier), objectives, limits)

    @property
    def is_front(self) -> bool:
        """Whether the loss is traded against anything."""
        return len(self.objectives) > 1

    def notes(self) -> list[str]:
        return [*self.verifier.gauge.notes(), *super().notes()]


class _BreedingSpace(SearchSpace):
    """The genes of ``base``. If a design is ``fixed``, all have its genes but for the ``plan_genes``."""

    def __init__(self, base: SearchSpace, plan_genes: slice, fixed: Genes | None) -> None:
        super().__init__(base.options)
        self._base, self._plan_genes, self._fixed = base, plan_genes, fixed

    def canonical(self, genes: Genes) -> Genes:
        if self._fixed is not None:
            plans = genes[:, self._plan_genes]
            genes = np.tile(self._fixed.astype(genes.dtype), (len(genes), 1))
            genes[:, self._plan_genes] = plans
        return self._base.canonical(genes)

    def variants(self, genes: Genes) -> Genes:
        """None, since only designs that were measured may be chosen."""
        return genes[None][:0]

    def niches(self, genes: Genes) -> Indices:
        return self._base.niches(genes)
