"""Refining a whole front: the run's objectives and limits, with the measured KL in place of the predicted."""

from typing import Any

import numpy as np

from moosearch.arrays import Genes
from moosearch.deploy.refine.bench import Bench, Materials
from moosearch.errors import InputError, NoDesignError
from moosearch.runs.config import RunKeys
from moosearch.runs.refine_keys import RefineKeys
from moosearch.runs.refined import MEASURED_KL, example_specifications, loss_terms
from moosearch.runs.run import Run, load
from moosearch.runs.specification import Specification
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
        self._starts = run.predicted_genes
        if not len(self._starts):
            raise NoDesignError(f"{run.folder}: no design meets the limits, so there is no front to refine.")
        if not self._terms.plan_loss(self._starts).any():
            raise InputError(
                f"{run.folder}: no design of the front loses anything, so there is nothing to refine."
            )
        run.require_refinable()

    def problem(self, bench: Bench) -> MeasuredProblem:
        base = self.run.problem
        return MeasuredProblem(
            base, self._terms, bench, objectives=base.objectives, limits=base.limits, starts=self._starts
        )

    def kept(self, search: MeasuredSearch, bench: Bench, keys: RunKeys) -> Run:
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
        on_the_front = set(self._terms.keys(front.genes))
        measured = findings.held_out_genes
        others = measured[[key not in on_the_front for key in self._terms.keys(measured)]]
        comparisons = [_comparison(search, design, start) for design, start in search.comparisons]
        summary = {
            "gain": float(np.median([each["gain"] for each in comparisons])) if comparisons else None,
            "comparisons": sorted(comparisons, key=lambda each: each["size"]),
            "front_size": len(front),
            "front_plans": len(on_the_front),
            "held_out_tokens": len(next(iter(findings.held_out.values())).losses) * bench.window_tokens,
            "measurements": len(findings.samples),
            "plans": findings.sampled_plan_count,
            "seconds": findings.sampling_seconds + findings.held_out_seconds,
            "algorithm": algorithm_keys(keys.algorithm)["name"],
            "seed": keys.seed,
            "text": bench.text_name,
            "warnings": bench.warnings,
        }
        self.run.keep_refined_front(findings, front.genes, others, summary)
        return load(self.run.folder)


def measured_problem(base: Problem, keys: RefineKeys) -> MeasuredProblem:
    """``base`` on the real model's KL, for a comparison. Its algorithms start from the seeds of ``base``."""
    materials = Materials(keys.text, keys.tokens or WholeFront.usual_tokens, keys.weights, keys.imatrix)
    bench = Bench.of(base.formulation.space, _specifications_of_one_model(base), materials, Workers())
    return MeasuredProblem(base, loss_terms(base), bench, objectives=base.objectives, limits=base.limits)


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
