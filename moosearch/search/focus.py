"""Searching again for one need, from designs that are already known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.chance import chances
from moosearch.search.evaluator import Evaluator, Memory, RememberingEvaluator
from moosearch.search.evolution.generations import Generations
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.problem import Bound, Problem
from moosearch.search.workers import Workers

#: What a need gets unless it is given a budget. A count, unlike a time, gives the same answer every time.
DEFAULT_BUDGET = {False: Budget(evaluations=24_000), True: Budget(seconds=2.0, evaluations=2000)}

_GAP_NOT_WORTH_SEARCHING = 0.005
# One round finds the best deployment among those that tie, and the next its best load.
_ROUNDS_OF_VARIANTS = 2
_MISSED_CONDITION = 1e9
_CHANCE_TOLERANCE = 1e-9
_IDLE_GENERATIONS_BEFORE_GIVING_UP = 50


@dataclass(frozen=True)
class Answer:
    #: The best design, or if none meets the need the one that comes nearest.
    design: Batch
    #: How much better the optimum can be, as a share of the design's `measured_on`. None if unproven.
    gap: float | None
    measured_on: Metric
    #: Whether it is proven that no design meets the need.
    is_impossible: bool

    @property
    def is_met(self) -> bool:
        return bool(self.design.violation[0] <= 0)


def chances_of(problem: Problem, designs: Batch, limits: Sequence[Limit]) -> Floats:
    """The probability that each real design meets all of ``limits``."""
    values = dict(zip(problem.metrics, designs.values.T, strict=False))
    return chances(values, problem.uncertainties(designs.genes, values), limits)


class NeedEvaluator:
    """Judges designs by one need. One that misses a condition is as far from it as can be."""

    def __init__(self, evaluator: Evaluator, need: Need) -> None:
        self.problem, self._evaluator, self._conditions = evaluator.problem, evaluator, need.conditions
        self._need = need

    def __call__(self, genes: Genes, allowance: Allowance | None = None) -> Batch:
        return self._conditioned(self._evaluator(genes, allowance))

    def judge(self, designs: Batch) -> Batch:
        return self._conditioned(self._evaluator.judge(designs.genes, designs.values))

    def _made_sure(self, batch: Batch) -> Batch:
        """A design that meets the limits on paper still misses by the chance that it lacks."""
        if self._need.chance is None or not (rows := np.flatnonzero(batch.violation <= 0)).size:
            return batch
        violation = batch.violation.copy()
        lacking = self._need.chance - chances_of(self.problem, batch[rows], self._need.limits)
        violation[rows] = np.where(lacking > _CHANCE_TOLERANCE, lacking, violation[rows])
        return replace(batch, violation=violation)

    def _conditioned(self, batch: Batch) -> Batch:
        batch = self._made_sure(batch)
        if not self._conditions or not len(batch):
            return batch
        misses = ~self.problem.meets_conditions(batch.genes, self._conditions)
        return replace(batch, violation=batch.violation + _MISSED_CONDITION * misses)


def best_rank(problem: Problem, need: Need, genes: Genes) -> float:
    """The `Need.rank` of the best of these designs that meets the need, or infinity."""
    if not len(genes):
        return np.inf
    designs = Focus(problem, Evaluator(problem).empty()).evaluator(need)(genes)
    return float(designs.scores[designs.violation <= 0].min(initial=np.inf))


class Focus:
    """Answers needs on one problem. ``known`` are evaluated designs, such as a run's front."""

    def __init__(self, problem: Problem, known: Batch, memory: Memory | None = None) -> None:
        # What an approximation measured cannot be judged beside exact numbers.
        self.problem, self.known = problem.exact, known if problem.exact is problem else known[:0]
        self._memory = memory or Memory()

    def answer(self, need: Need, budget: Budget | None = None, *, roughly: bool = False) -> Answer:
        """``roughly`` leaves out the search that follows where the bound leaves a gap."""
        need = self.on_loss(need)
        evaluator, bound = self.evaluator(need), self.problem.bound(need)
        pool = Batch.concatenate([evaluator.judge(self.known), *(own for _, own in self.baselines(need))])
        if bound is not None:
            pool = Batch.concatenate([pool, evaluator(bound.candidates)])
        if not len(pool):
            pool = evaluator(np.zeros((1, self.problem.n_var), dtype=int))
        is_impossible = bound is not None and bound.impossible and not (pool.violation <= 0).any()
        gap = self._gap(pool.best(), need, bound)
        is_settled = is_impossible or self.problem.answers_alone
        if not is_settled and (gap is None or (gap > _GAP_NOT_WORTH_SEARCHING and not roughly)):
            pool = _evolve(pool, evaluator, Allowance(budget or DEFAULT_BUDGET[self.problem.expensive]))
        for _ in range(0 if roughly or self.problem.expensive else _ROUNDS_OF_VARIANTS):
            if (best := self.best_of_equals(pool)).violation[0] <= 0:
                pool = Batch.concatenate([pool, evaluator(self.problem.tying_variants(best.genes[0]))])
        design = self.best_of_equals(pool)
        return Answer(design, self._gap(design, need, bound), need.metric, is_impossible)

    def holds_in_full(self, design: Batch, need: Need) -> bool:
        """Whether a design that meets ``need`` on a sample also does so on all the data."""
        if not self.problem.measure_in_full(design.genes[0]):
            return True
        return bool(self.evaluator(need)(design.genes).violation[0] <= 0)

    def on_loss(self, need: Need) -> Need:
        """The same need in the metric in which gaps are measured: KL, say, in place of accuracy."""
        if not need.metric.loss:
            return need
        return replace(need, metric=self.problem.metrics[need.metric.loss], maximize=not need.maximize)

    def baselines(self, need: Need) -> list[tuple[str, Batch]]:
        """Each baseline's designs that can run, judged for ``need``."""
        if self.problem.expensive:
            return []
        evaluator = self.evaluator(need)
        batches = (
            (label, evaluator(np.atleast_2d(genes))) for label, genes in self.problem.baselines_for(need)
        )
        return [(label, batch[batch.values[:, -1] <= 0]) for label, batch in batches]

    def nearest_miss(self, need: Need) -> tuple[Limit, Batch] | None:
        """For an unmet need: the limit that is missed by least while the others hold, and that design."""
        misses = []
        for limit in need.limits:
            others = tuple(other for other in need.limits if other is not limit)
            answer = self.answer(Need(limit.metric, not limit.is_upper, others, need.conditions))
            if answer.is_met:
                value = self.value(answer.design, limit.metric)
                misses.append((float(limit.excess(value)[0]), limit, answer.design))
        return min(misses, key=lambda miss: miss[0])[1:] if misses else None

    def value(self, designs: Batch, metric: Metric) -> Floats:
        return designs.values[:, list(self.problem.metrics).index(metric.name)]

    def evaluator(self, need: Need) -> "NeedEvaluator":
        objectives = [Metric(need.metric.name, maximize=need.maximize)]
        if self.problem.expensive:
            return NeedEvaluator(
                RememberingEvaluator(self.problem, self._memory, Workers(), objectives, need.limits), need
            )
        return NeedEvaluator(Evaluator(self.problem, objectives, need.limits), need)

    def _gap(self, design: Batch, need: Need, bound: Bound | None) -> float | None:
        if bound is None or not np.isfinite(bound.value) or design.violation[0] > 0:
            return None
        value = float(self.value(design, need.metric)[0])
        shortfall = bound.value - value if need.maximize else value - bound.value
        if shortfall <= 1e-12 * abs(value):
            return 0.0
        return shortfall / abs(value) if value and np.isfinite(value) else None

    def best_of_equals(self, pool: Batch) -> Batch:
        """The best design, with ties broken by the problem's own objectives in their order."""
        if not (pool.violation <= 0).any():
            return pool.best()
        feasible = pool[pool.violation <= 0]
        equals = feasible[feasible.scores[:, 0] == feasible.scores.min()]
        own_scores = Evaluator(self.problem).judge(equals.genes, equals.values).scores
        return equals[np.lexsort(own_scores.T[::-1])[:1]]


def _evolve(pool: Batch, evaluator: NeedEvaluator, allowance: Allowance) -> Batch:
    """The pool, and the last population of a search on the need's one objective."""
    algorithm = (
        Generations(pop_size=8, n_offsprings=16)
        if evaluator.problem.expensive
        else Generations(pop_size=50, n_offsprings=400)
    )
    population, random = algorithm.survive(pool), np.random.default_rng(0)
    idle_generations = 0
    while not allowance.is_cut and idle_generations < _IDLE_GENERATIONS_BEFORE_GIVING_UP:
        spent = allowance.spent
        genes = algorithm.offspring(
            population, pool[:0], evaluator.problem.options, random, algorithm.n_offsprings
        )
        population = algorithm.survive(Batch.concatenate([population, evaluator(genes, allowance)]))
        idle_generations = 0 if allowance.spent > spent else idle_generations + 1
    if allowance.is_interrupted:
        raise KeyboardInterrupt
    return Batch.concatenate([pool, population])
