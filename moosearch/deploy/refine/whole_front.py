"""Refining a whole front: the run's objectives and limits, with the measured KL in place of the predicted."""

from typing import Any

import numpy as np

from moosearch.arrays import Genes
from moosearch.deploy.refine.gauge import KlGauge
from moosearch.errors import InputError, NoDesignError
from moosearch.runs.config import RunKeys
from moosearch.runs.refine_keys import RefineKeys
from moosearch.runs.refined import MEASURED_KL, example_specifications, loss_terms, store_refined_front
from moosearch.runs.run import Run, load
from moosearch.runs.specification import Specification
from moosearch.runs.stored.folder import RunFolder
from moosearch.search.algorithms import algorithm_keys
from moosearch.search.judge import column
from moosearch.search.measured.search import MeasuredSearch
from moosearch.search.measured.verifier import MeasuredProblem
from moosearch.search.problem import Problem
from moosearch.search.workers import Workers


class WholeFront:
    """What `refine` does with ``run`` when it is given no design."""

    usual_budget = "10m"
    # For the same tokens, many plans on short windows teach more than few on long ones.
    usual_tokens = 256

    def __init__(self, run: Run) -> None:
        self.run = run
        self.specifications = _specifications_of_one_model(run.problem)
        self._terms = loss_terms(run.problem)
        self._folder = RunFolder(run.folder)
        searched = self._folder.read_results()
        self._starts = searched.designs.genes[: len(searched.front)]
        if not len(self._starts):
            raise NoDesignError(f"{run.folder}: no design meets the limits, so there is no front to refine.")
        if not self._terms.plan_loss(self._starts).any():
            raise InputError(
                f"{run.folder}: no design of the front loses anything, so there is nothing to refine."
            )
        self._folder.require_refinable()

    def problem(self, gauge: KlGauge) -> MeasuredProblem:
        base = self.run.problem
        return MeasuredProblem(
            base, self._terms, gauge, objectives=base.objectives, limits=base.limits, starts=self._starts
        )

    def kept(self, search: MeasuredSearch, gauge: KlGauge, keys: RunKeys) -> Run:
        """Save the measured front in the run, and open that again."""
        front, findings = search.front, search.findings
        if not len(front):
            least = np.nanmin(
                column(search.problem, search.evaluator(search.chosen), search.problem.objectives[0])
            )
            limits = ", ".join(map(str, self.run.limits))
            raise NoDesignError(
                f"No plan that was measured meets the limits ({limits}): the least KL is {least:.4g}. The "
                "run is as it was. A larger budget goes further."
            )
        comparisons = [_comparison(search, design, start) for design, start in search.comparisons]
        summary = {
            "gain": float(np.median([each["gain"] for each in comparisons])) if comparisons else None,
            "comparisons": sorted(comparisons, key=lambda each: each["size"]),
            "front_size": len(front),
            "front_plans": len(set(self._terms.keys(front.genes))),
            "held_out_tokens": len(next(iter(findings.held_out.values())).losses) * gauge.window_tokens,
            "measurements": len(findings.samples),
            "plans": findings.sampled_plan_count,
            "seconds": findings.sampling_seconds + findings.held_out_seconds,
            "algorithm": algorithm_keys(keys.algorithm)["name"],
            "seed": keys.seed,
            "text": gauge.text_name,
            "warnings": gauge.warnings,
        }
        self.run.refuse_if_replaced()
        store_refined_front(self._folder, self.run.problem, findings, front.genes, summary)
        return load(self.run.folder)


def measured_problem(base: Problem, keys: RefineKeys) -> MeasuredProblem:
    """``base`` on the real model's KL, for a comparison. Its algorithms start from the seeds of ``base``."""
    keys = keys.with_usual_tokens(WholeFront.usual_tokens)
    gauge = KlGauge.of(base.formulation.space, _specifications_of_one_model(base), keys, Workers())
    return MeasuredProblem(base, loss_terms(base), gauge, objectives=base.objectives, limits=base.limits)


def _specifications_of_one_model(problem: Problem) -> list[Specification]:
    specs = example_specifications(problem)
    names = list(dict.fromkeys(spec.model.name for spec in specs))
    if len(names) > 1:
        raise InputError(
            f"A front is measured on one model, and this one has {', '.join(names)}. Search with one "
            "of them, or name a design to refine."
        )
    return specs


def _comparison(search: MeasuredSearch, design: Genes, start: Genes) -> dict[str, Any]:
    """A chosen design beside the tables' best of at least its size."""
    problem = search.problem
    both = search.evaluator(np.array([design, start]))
    size, size_before = column(problem, both, problem.metrics["size"]).tolist()
    after, before = column(problem, both, problem.metrics[MEASURED_KL]).tolist()
    return {
        "size": size,
        "size_before": size_before,
        "kl_before": before,
        "kl_after": after,
        "gain": 1 - after / before if before else 0.0,
    }
