"""A whole search on the measured loss: rounds of samples, and then the chosen plans on held-out text.

The plans to report are chosen before any of them meets the held-out text, and all meet the same windows of
it. So their losses can be compared with each other, and the choice does not flatter them.

A search for a front keeps the last part of its budget for that. A search for one design is a call of `solve`.
It spends its whole budget on samples, and measures its winner and its start beyond it.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Indices
from moosearch.search.archive import merge
from moosearch.search.batch import Batch
from moosearch.search.budget import Budget
from moosearch.search.driver import Search, Stop, checkpoint_from_front
from moosearch.search.evaluator import Evaluator
from moosearch.search.judge import Judge
from moosearch.search.measured.screening import Screening, loss_positions
from moosearch.search.measured.verifier import MeasuredProblem
from moosearch.search.need import Need
from moosearch.search.solve import solve

# The numbers below are choices.
#: The last share of the budget for one design, in which no new plan is tried.
_FINAL_SHARE = 0.12
#: The share of the budget for a front that goes to the held-out text.
_HELD_OUT_SHARE = 0.2
#: A small budget takes fewer held-out windows rather than fewer plans than this, but two windows at least.
_PLANS_WANTED = 32
_FEWEST_HELD_OUT_WINDOWS = 2
_MOST_PLANS = 200
#: Plans go to the held-out text in batches of at most this many, between which the clock is read.
_PLANS_PER_BATCH = 12
#: One chosen plan in this many is measured beside a start of its size, to show what the search has gained.
_PLANS_PER_COMPARISON = 5

_OnEpoch = Callable[[Search], Stop | None]


class MeasuredSearch(Search):
    """A search of ``problem`` with ``algorithm``, which goes on from the findings that the problem has.

    One evaluation is one plan on one window. Once `run` has returned, `front` has the held-out losses.
    """

    def __init__(self, problem: MeasuredProblem, algorithm: Any = "nsga3", *, seed: int = 1) -> None:
        self._measured, self.findings = problem, problem.findings
        self._screening = Screening(problem, algorithm)
        checkpoint = checkpoint_from_front(
            self._screening.sampled_designs().best(),
            len(self.findings.samples),
            self.findings.sampling_seconds,
        )
        super().__init__(problem, algorithm, seed=seed, checkpoint=checkpoint)
        self.strategy = self._screening
        self._stop = Stop.EXHAUSTED
        #: The designs whose plans were chosen and then measured on the held-out text.
        self.chosen = self.findings.sampled_genes[:0]
        #: Each pair has a chosen design, and the start that it is compared with.
        self.comparisons: list[tuple[Genes, Genes]] = []

    def run(self, budget: Budget, on_epoch: _OnEpoch = lambda search: None) -> Stop:
        """As `Search.run`. ``on_epoch`` is called whenever the findings have grown."""

        try:
            if self._measured.is_front:
                self._sample(_share_of(budget, 1 - _HELD_OUT_SHARE), on_epoch, is_final=False)
                self._hold_out_front(budget, on_epoch)
            else:
                self._solve(budget, on_epoch)
        except KeyboardInterrupt:
            return Stop.INTERRUPTED
        return self._stop

    def spent(self, budget: Budget) -> float:
        """The share of ``budget`` that is gone, by time or by evaluations, whichever is more."""
        findings = self.findings
        seconds = findings.sampling_seconds + findings.held_out_seconds
        return min(max(seconds / budget.seconds, self._evaluations() / budget.evaluations), 1.0)

    def _sample(self, budget: Budget, on_epoch: _OnEpoch, *, is_final: bool) -> None:
        """Play rounds until ``budget`` is spent. Final rounds try no new plan."""

        def after_round(_: Search) -> Stop | None:
            self.findings.sampling_seconds = self.seconds
            return on_epoch(self)

        self._screening.is_final = is_final
        self._stop = super().run(budget, after_round)
        if self._stop == Stop.INTERRUPTED:
            raise KeyboardInterrupt

    def _solve(self, budget: Budget, on_epoch: _OnEpoch) -> None:
        """Have `solve` find the one design with the least loss, with rounds of samples as its evolution."""
        problem = self._measured

        def evolve(judge: Judge) -> Batch:
            self._sample(_share_of(budget, 1 - _FINAL_SHARE), on_epoch, is_final=False)
            self._sample(budget, on_epoch, is_final=True)
            sampled = self._screening.sampled_designs()
            # The held-out text may rule a design out, but has no say among the others.
            by_samples = judge.measured_before(sampled.genes, sampled.values)
            return replace(by_samples, violation=judge.measure(sampled.genes).violation)

        need = Need(problem.metrics[problem.model.corrected], maximize=False, limits=problem.limits)
        self.chosen = solve(problem, need, evolve=evolve).design.genes
        if problem.starts is not None:
            self.comparisons = [(self.chosen[0], problem.starts[0])]
        self._measure_in_full([*self.chosen, *(start for _, start in self.comparisons)], on_epoch)
        on_epoch(self)
        self._finish(self.evaluator(self.chosen))

    def _hold_out_front(self, budget: Budget, on_epoch: _OnEpoch) -> None:
        self._measured.verifier.held_out_windows = self._affordable_windows(budget)
        best = self._screening.best_plans()
        order = best.genes[_coarse_to_fine(best, _MOST_PLANS)]
        # The two ends come first. They say least of the front between them, so they are compared with
        # nothing.
        compared = {
            place: self._start_like(order[place]) for place in range(2, len(order), _PLANS_PER_COMPARISON)
        }
        queue: list[Genes] = []
        for place, design in enumerate(order):
            queue += [design, *compared.get(place, ())]

        while queue := [design for design in queue if not self._is_held_out(design)]:
            count = min(self._affordable_plans(budget), _PLANS_PER_BATCH)
            if count < 1:
                break
            self._measure_in_full(queue[:count], on_epoch)
        self.chosen = order[[self._is_held_out(design) for design in order]]
        self.comparisons = [
            (order[place], start)
            for place, starts in compared.items()
            for start in starts
            if self._is_held_out(order[place]) and self._is_held_out(start)
        ]
        self._finish(self._on_every_deployment(self.chosen))

    def _affordable_windows(self, budget: Budget) -> int:
        """How many held-out windows each plan is measured on. Once one has been, that settles it."""
        findings, most = self.findings, self._measured.verifier.gauge.held_out_windows
        if findings.held_out:
            return len(next(iter(findings.held_out.values())).losses)
        by_time = budget.seconds / max(findings.seconds_per_sample, 1e-9)
        affordable = _HELD_OUT_SHARE * min(by_time, budget.evaluations)
        return int(min(max(affordable / _PLANS_WANTED, _FEWEST_HELD_OUT_WINDOWS), most))

    def _affordable_plans(self, budget: Budget) -> int:
        """How many more plans can be measured on the held-out text. The first two always can."""
        findings, windows = self.findings, self._measured.verifier.held_out_windows
        count = len(findings.held_out)
        if count < 2:
            return 2 - count
        # A round that ran far over its time takes from this part of the budget, but no more than half.
        seconds = max(budget.seconds - findings.sampling_seconds, budget.seconds * _HELD_OUT_SHARE / 2)
        by_time = (seconds - findings.held_out_seconds) * count / max(findings.held_out_seconds, 1e-9)
        by_evaluations = (budget.evaluations - self._evaluations()) / windows
        return int(min(by_time, by_evaluations, _MOST_PLANS))

    def _start_like(self, design: Genes) -> Genes:
        """No row or one: of the starts with the least loss for their size, the smallest that is as large."""
        problem = self._measured
        if problem.starts is None:
            return design[None][:0]
        base = problem.base
        objectives = [base.metrics["size"], base.metrics[problem.model.predicted]]
        evaluator = Evaluator(base, objectives, limits=())
        starts, size = evaluator(problem.starts).best(), evaluator(design[None]).scores[0, 0]
        starts = starts[starts.scores[:, 0] >= size]
        return starts.genes[np.argsort(starts.scores[:, 0])[:1]]

    def _is_held_out(self, design: Genes) -> bool:
        return self._measured.terms.keys(design[None])[0] in self.findings.held_out

    def _measure_in_full(self, designs: list[Genes], on_epoch: _OnEpoch) -> None:
        designs = [design for design in designs if not self._is_held_out(design)]
        if designs:
            started = time.monotonic()
            self._measured.verifier.measure_in_full(np.array(designs))
            self.findings.held_out_seconds += time.monotonic() - started
            on_epoch(self)

    def _on_every_deployment(self, designs: Genes) -> Batch:
        """The best of the designs that have these plans. One measurement serves a plan wherever it runs."""
        space = self._measured.base.formulation.space
        front = self.evaluator.empty()
        for design in designs:
            variants = self.evaluator(np.vstack([design, space.variants(design)]))
            front = merge(front, variants, space.niches)
        return front

    def _evaluations(self) -> int:
        findings = self.findings
        return len(findings.samples) + sum(len(entry.losses) for entry in findings.held_out.values())

    def _finish(self, front: Batch) -> None:
        self.charge(self.findings.held_out_seconds)
        self.state = replace(self.state, archive=front, evaluations=self._evaluations())


def _share_of(budget: Budget, share: float) -> Budget:
    evaluations = (
        budget.evaluations if math.isinf(budget.evaluations) else math.ceil(share * budget.evaluations)
    )
    return Budget(share * budget.seconds, evaluations)


def _coarse_to_fine(designs: Batch, most: int) -> Indices:
    """Rows in an order that covers the front wherever it is cut: each is the furthest from those before."""
    if not len(designs):
        return np.zeros(0, dtype=np.intp)
    positions = loss_positions(designs)
    rows = [int(positions.argmin())]
    distances = np.abs(positions - positions[rows[0]])
    while len(rows) < most and distances.max() > 0:
        rows.append(int(distances.argmax()))
        distances = np.minimum(distances, np.abs(positions - positions[rows[-1]]))
    return np.array(rows)
