"""Refining one design: the least KL on its deployment, within the limits that it was chosen for."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.accuracy.profiling.sample_text import WINDOW_TOKENS
from moosearch.deploy.designs import specification_of
from moosearch.deploy.refine.gauge import KlGauge
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.runs.config import RunKeys
from moosearch.runs.describing import design_table
from moosearch.runs.design import Design
from moosearch.runs.refined import CORRECTED_KL, MEASURED_KL, PREDICTED_KL, loss_terms
from moosearch.runs.run import Run
from moosearch.runs.stored.picks import SavedDesign
from moosearch.search.evaluator import Evaluator
from moosearch.search.measured.search import MeasuredSearch
from moosearch.search.measured.verifier import MeasuredProblem
from moosearch.search.need import Limit
from moosearch.search.recommendation import Recommendation
from moosearch.wording.refining import design_verdict

# The KL, and the metrics that are worked out from it.
_FOLLOWING_FROM_KL = ("accuracy", "score", PREDICTED_KL, MEASURED_KL, CORRECTED_KL)


class OneDesign:
    """What `refine` does with ``design``, which is one of ``run``."""

    usual_budget = "200evals"
    usual_tokens = WINDOW_TOKENS

    def __init__(self, run: Run, design: Design) -> None:
        self.run, self._design = run, design
        self.specifications = [specification_of(design)]
        self._terms = loss_terms(run.problem)
        self._start = run.problem.canonical(run.genes(design.name)[None])
        if not self._terms.plan_loss(self._start).any():
            raise InputError(
                f"{quoted(design.name)} loses nothing to its plan, so there is nothing to refine."
            )
        # If nothing beats the design, the result is added to its own pick.
        run.require_attachable("picks", design.name)

    def problem(self, gauge: KlGauge) -> MeasuredProblem:
        limits = held_limits(self.run, self._design)
        return MeasuredProblem(
            self.run.problem,
            self._terms,
            gauge,
            objectives=(),
            limits=limits,
            starts=self._start,
            keeps_deployment=True,
        )

    def kept(self, search: MeasuredSearch, gauge: KlGauge, keys: RunKeys) -> Design:
        """Save the winner among the picks, so that `export` and `verify` know its name."""
        run, winner, summary = (
            self.run,
            Evaluator(self.run.problem)(search.chosen),
            self._summary(search, gauge),
        )
        name = self._design.name
        if self._terms.keys(winner.genes) != self._terms.keys(self._start):
            name = str(design_table(run.problem, winner)["name"][0])
        is_stored = name in (self._design.name, *run.attachments("picks"), *run.front["name"])
        saved = run.saved_design(name) if is_stored else SavedDesign(winner.genes[0], winner.values[0])
        cautions = list(dict.fromkeys([*saved.cautions, *gauge.warnings]))
        run.attach("picks", name, replace(saved, refinement=summary, cautions=cautions).to_json())
        design = run.design(name)
        notes = [
            design_verdict(summary),
            "Its kl and accuracy do not rest on that measurement.",
            *design.notes,
        ]
        return replace(design, notes=notes)

    def _summary(self, search: MeasuredSearch, gauge: KlGauge) -> dict[str, Any]:
        """The ``refinement`` of the result."""
        findings = search.findings
        of_start, of_winner = (
            findings.held_out[key].losses for key in self._terms.keys(np.vstack([self._start, search.chosen]))
        )
        before, after = float(of_start.mean()), float(of_winner.mean())
        # Both plans saw the same windows, so the error comes from the paired differences.
        standard_error = (of_start - of_winner).std(ddof=1) / math.sqrt(len(of_start))
        return {
            "start": self._design.name,
            "kl_before": before,
            "kl_after": after,
            "gain": 1 - after / before if before else 0.0,
            "gain_standard_error": float(standard_error / (before or 1.0)),
            "held_out_tokens": len(of_start) * gauge.window_tokens,
            "measurements": len(findings.samples),
            "plans": findings.sampled_plan_count,
            "limits": [str(limit) for limit in search.problem.limits],
        }


def held_limits(run: Run, design: Design) -> list[Limit]:
    """What a refined plan must meet. Limits on accuracy are left out, since the KL is what is made least."""
    problem = run.problem
    if design.refinement is not None:
        return problem.parse_limits(design.refinement["limits"])
    limits, held = list(problem.limits), list(problem.objectives)
    if design.recommendation is not None:
        need = design.recommendation.need
        limits, held = list(need.limits), [replace(need.metric, maximize=need.maximize)]
        if need.chance is not None:
            # The pick kept a margin from its limits, and the refined plan must not spend that.
            held += [replace(limit.metric, maximize=not limit.is_upper) for limit in limits]
            if _may_not_run(design.recommendation):
                held += [problem.metrics["memory"], problem.metrics["throughput"]]
    limits += [
        Limit(design.metrics[metric.name], ">=" if metric.maximize else "<=", design.values[metric.name])
        for metric in held
        if math.isfinite(design.values[metric.name])
    ]
    return [limit for limit in limits if limit.metric.name not in _FOLLOWING_FROM_KL]


def _may_not_run(answer: Recommendation) -> bool:
    """Whether fitting or keeping up is in any doubt."""
    return answer.estimate.probability([]).item() < 0.99
