"""A run whose front has been refined: its problem with the measured KL, its tables, and its picks.

The measured front is stored beside the searched one, with the findings that it came from. From those a later
process rebuilds the corrections, so a pick needs neither the weights nor the text.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Values
from moosearch.errors import InputError, NoDesignError
from moosearch.runs.describing import design_table
from moosearch.runs.design import Design
from moosearch.runs.picking.pick import describe_answer, recommend
from moosearch.runs.specification import Specification
from moosearch.runs.stored.folder import RefinedResults, Results, RunFolder
from moosearch.search.alternatives import WORTHWHILE_GAIN
from moosearch.search.batch import Batch
from moosearch.search.budget import Budget
from moosearch.search.cost_model import Verifier
from moosearch.search.evaluator import Evaluator
from moosearch.search.exact.additive import Additive
from moosearch.search.judge import Judge, Known
from moosearch.search.measured.corrected import CorrectedModel, CorrectedProblem
from moosearch.search.measured.findings import Findings
from moosearch.search.measured.terms import LossTerms, Plans
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.problem import Formulation, Problem
from moosearch.search.proposer import Bound, Proposer
from moosearch.search.recommendation import Recommendation
from moosearch.wording.refining import NOT_MEASURED

PREDICTED_KL, MEASURED_KL, CORRECTED_KL = "kl", "measured_kl", "corrected_kl"

#: A design that was not measured must save more of the KL than of any other number to lead a pick: the
#: corrected tables miss a new plan's measurement by about this share.
_LEAST_KL_SAVING = 0.1
#: Under traffic each proposed design is simulated, so only this many measured ones are proposed for a need.
_MOST_PROPOSED = 8
_NOT_REFINABLE = "refine needs a run of the serving problem, without your own code."


class RefinedFront:
    """A stored run's measured front. ``base`` gives the run's own problem, which is slow to build."""

    def __init__(self, folder: RunFolder, stored: RefinedResults, base: Callable[[], Problem]) -> None:
        self._folder, self._findings, self._base = folder, stored.findings, base
        self.results, self.summary = stored.results, stored.summary

    @staticmethod
    def stored_in(folder: RunFolder, base: Callable[[], Problem]) -> "RefinedFront | None":
        stored = folder.read_refined()
        return None if stored is None else RefinedFront(folder, stored, base)

    @cached_property
    def problem(self) -> CorrectedProblem:
        base = self._base()
        findings = Findings(loss_terms(base), base.options)
        with self._folder.reading():
            findings.restore(self._findings)
        return _refined_problem(base, findings, self.results.designs.genes)

    @staticmethod
    def with_measured(
        metrics: dict[str, Metric], objectives: tuple[Metric, ...]
    ) -> tuple[dict[str, Metric], tuple[Metric, ...]]:
        """A run's metrics and objectives once it is refined."""
        metrics = metrics | {name: Metric(name) for name in (MEASURED_KL, CORRECTED_KL)}
        return metrics, tuple(
            metrics[MEASURED_KL] if each.name == PREDICTED_KL else each for each in objectives
        )

    def pick(self, need: Need, budget: Budget | None, *, or_likeliest: bool) -> tuple[Batch, Design]:
        """The best measured design for ``need``, unless one that was not measured is clearly better.

        The arguments are as for `recommend`.
        """
        known = Known(self.results.designs)
        answer = _recommended(self.problem, need, known, budget, or_likeliest=or_likeliest)
        design = describe_answer(self.problem, answer, known)
        if np.isnan(design.values[MEASURED_KL]):
            design = replace(design, cautions=[*design.cautions, NOT_MEASURED])
        return answer.design, design


def store_refined_front(
    folder: RunFolder, base: Problem, findings: Findings, front: Genes, summary: dict[str, Any]
) -> None:
    """Save the measured ``front`` of the run in ``folder``, whose problem is ``base``."""
    problem, searched = _refined_problem(base, findings, front), folder.read_results()
    evaluator = Evaluator(problem)
    designs = evaluator(front)
    designs = designs[np.lexsort(designs.scores.T[::-1])]

    # A run of an early release has not stored the choices of its baselines, and then has none here.
    plain, labels = evaluator.empty(), []
    if searched.baseline_designs is not None:
        plain, labels = evaluator(searched.baseline_designs.genes), searched.baselines["baseline"].tolist()
    baselines = design_table(problem, plain).assign(baseline=labels, meets_limits=plain.violation <= 0)

    on_the_front, measured = set(findings.terms.keys(front)), findings.held_out_genes
    beaten = evaluator(measured[[key not in on_the_front for key in findings.terms.keys(measured)]])
    tables = (design_table(problem, designs), baselines, design_table(problem, beaten), searched.progress)
    folder.write_refined(RefinedResults(Results(designs, *tables, plain), summary, findings.to_record()))


def is_refined_pick(design: Design) -> bool:
    return design.recommendation is not None and MEASURED_KL in design.metrics


def example_specifications(problem: Problem) -> list[Specification]:
    """A design of each set of tables: of each model on each engine, and of each narrower form of it."""
    additive = _sums_of(problem)
    genes = np.zeros((len(additive.all_tables), problem.n_var), dtype=problem.gene_type)
    genes[:, : len(additive.grid.options)] = additive.grid.genes[additive.first_deployment]
    specs = [problem.formulation.space.decode(row) for row in genes]
    if not all(isinstance(spec, Specification) for spec in specs):
        raise InputError(_NOT_REFINABLE)
    return specs


def loss_terms(problem: Problem) -> LossTerms:
    """The terms of the KL of a problem of language models."""
    narrowing_kls = [spec.sensitivity.narrowing_kl for spec in example_specifications(problem)]
    return LossTerms(_sums_of(problem), narrowing_kls)


def _sums_of(problem: Problem) -> Additive:
    additive = getattr(problem, "additive", None)
    if not isinstance(additive, Additive):
        raise InputError(_NOT_REFINABLE)
    return additive


def _refined_problem(base: Problem, findings: Findings, front: Genes) -> CorrectedProblem:
    """``base`` with the KL that the ``findings`` give. ``front`` has the designs of the measured front."""
    difficulty = cache(findings.held_out_difficulty)

    def log_loss(plans: Plans) -> Floats:
        """On the held-out text, so that it can be compared with what was measured there."""
        return findings.corrections.mean.log_loss(plans) + difficulty()

    beneath = base.formulation
    model = CorrectedModel(beneath.model, findings.terms, log_loss, findings.held_out_loss)
    by_the_model = CorrectedProblem(
        Formulation(beneath.space, model, Proposer(beneath.space)), base.objectives, ()
    )
    proposer = _RefinedProposer(beneath.proposer, by_the_model, front)
    verifier = None if beneath.verifier is None else _CorrectedVerifier(beneath.verifier, model)
    return CorrectedProblem(
        Formulation(beneath.space, model, proposer, verifier), base.objectives, base.limits
    )


def _recommended(
    problem: CorrectedProblem, need: Need, known: Known, budget: Budget | None, *, or_likeliest: bool
) -> Recommendation:
    overall = recommend(problem, need, known, budget, or_likeliest=or_likeliest)
    measured_kl = problem.metrics[MEASURED_KL]
    if not np.isnan(overall.value(measured_kl)):
        return overall
    # A blank meets no limit. Evolution finds no measured plan, so it gets the least budget that there is.
    is_measured = Limit(measured_kl, ">=", 0.0)
    of_measured = replace(overall.need, limits=(*need.limits, is_measured))
    try:
        measured = recommend(problem, of_measured, known, Budget(evaluations=1))
    except NoDesignError:
        return overall
    measured = replace(measured, need=overall.need, wanted_chance=overall.wanted_chance)
    return overall if _is_clearly_better(problem, overall, measured) else measured


def _is_clearly_better(
    problem: CorrectedProblem, unmeasured: Recommendation, measured: Recommendation
) -> bool:
    need, least_saving = unmeasured.need, WORTHWHILE_GAIN
    if need.metric.name in problem.model.following:
        # The accuracy and the score fall as the KL grows.
        need = replace(need, metric=problem.metrics[CORRECTED_KL], maximize=not need.maximize)
    if need.metric.name == CORRECTED_KL:
        least_saving = _LEAST_KL_SAVING
    rank, to_beat = (need.rank(each.estimate.nominal(need.metric.name)) for each in (unmeasured, measured))
    return bool(to_beat - rank > least_saving * np.abs(to_beat))


class _RefinedProposer(Proposer):
    """Proposes the best measured designs, and what the tables' own proposer finds. It proves nothing."""

    def __init__(self, beneath: Proposer, by_the_model: CorrectedProblem, front: Genes) -> None:
        super().__init__(beneath.space)
        self._beneath, self._by_the_model, self._front = beneath, by_the_model, front
        self._measured: Batch | None = None

    def bound(self, need: Need) -> Bound:
        judge = Judge(self._by_the_model, need)
        everywhere = self._on_every_deployment()
        measured = judge.measured_before(everywhere.genes, everywhere.values)
        proposed = [measured.genes[np.lexsort((measured.scores[:, 0], measured.violation))[:_MOST_PROPOSED]]]
        if not self._asks_for_a_measurement(need):
            of_tables = self._beneath.bound(self._by_the_model.model.in_terms_of_tables(need))
            proposed += [of_tables.candidates] if of_tables else []
        return Bound(np.nan, np.vstack(proposed))

    def baselines(self, need: Need) -> Iterable[tuple[str, Genes]]:
        if self._asks_for_a_measurement(need):
            return ()
        return self._beneath.baselines(self._by_the_model.model.in_terms_of_tables(need))

    def _on_every_deployment(self) -> Batch:
        """The front, and its plans wherever else they run, which a need on other numbers may prefer."""
        if self._measured is None:
            terms = self._by_the_model.model.terms
            one_of_each_plan = dict(zip(terms.keys(self._front), self._front, strict=True)).values()
            variants = [self.space.variants(design) for design in one_of_each_plan]
            self._measured = Evaluator(self._by_the_model)(np.vstack([self._front, *variants]))
        return self._measured

    @staticmethod
    def _asks_for_a_measurement(need: Need) -> bool:
        return MEASURED_KL in [
            metric.name for metric in (need.metric, *(limit.metric for limit in need.limits))
        ]


class _CorrectedVerifier(Verifier):
    """The verifier of the problem beneath, such as the scheduler under traffic, with the KL of ``model``."""

    def __init__(self, beneath: Verifier, model: CorrectedModel) -> None:
        self._beneath, self._model = beneath, model

    def measure(self, genes: Genes) -> Values:
        return self._model.with_corrections(genes, self._beneath.measure(genes))

    def measure_in_full(self, genes: Genes) -> bool:
        return self._beneath.measure_in_full(genes)
