"""Which plans to measure next: children that corrected tables favour, and the best so far on more text."""

from collections.abc import Collection

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.deploy.refine.corrections import Corrections, Measurement, Predictor
from moosearch.deploy.refine.space import PlanSpace
from moosearch.search.batch import Batch
from moosearch.search.evolution.operators import breed

#: The plans that are measured together, on one window.
ROUND_SIZE = 8
#: The last share of a budget, which goes to the survivors alone.
FINAL_SHARE = 0.12

_SURVIVORS_PER_ROUND, _FINALISTS = 2, 4
# How far from their expected values the tables are drawn, for each child of a round.
_BOLDNESS = (0.0, 0.3, 0.5, 0.5, 0.7, 0.7, 1.0)
_POPULATION, _BROOD, _GENERATIONS = 24, 160, 8
_PRICES = 48
# A plan that misses a limit by a tenth counts as e times as bad, so that its children may still be bred.
_PENALTY = 10.0


def next_round(space: PlanSpace, measurements: list[Measurement], seed: int, *, is_final: bool) -> Genes:
    """The plans to measure, which follow from the ``seed`` and the ``measurements`` alone."""
    corrections = Corrections(space, measurements)
    ranked = ranked_plans(space, measurements, corrections)
    if is_final:
        return ranked[:_FINALISTS]
    random = np.random.default_rng([seed, len(measurements)])
    chosen, seen = list(ranked[:_SURVIVORS_PER_ROUND]), set(space.identities(ranked))
    moves = _Moves(space, ranked[0])
    for boldness in _BOLDNESS[: ROUND_SIZE - len(chosen)]:
        predict = corrections.drawn(random, boldness)
        founders = np.vstack([ranked[:_POPULATION], moves.priced(predict, random)])
        if (child := _best_child(space, founders, predict, seen, random)) is not None:
            chosen.append(child)
            seen.update(space.identities(child[None]))
    return np.array(chosen)


def ranked_plans(space: PlanSpace, measurements: list[Measurement], corrections: Corrections) -> Genes:
    """The start and every measured plan, the one with the least expected KL first."""
    plans = np.array(
        list(dict.fromkeys([tuple(space.start.tolist()), *(each.plan for each in measurements)]))
    )
    return np.asarray(plans[np.argsort(corrections.expected(plans), kind="stable")])


class _Moves:
    """Every change of one gene of a plan, and what it takes of each limited number."""

    def __init__(self, space: PlanSpace, plan: Genes) -> None:
        self._plan = plan
        self._gene, self._option = np.nonzero(np.arange(space.options.max()) < space.options[:, None])
        self._neighbours = np.tile(plan, (len(self._gene), 1))
        self._neighbours[np.arange(len(self._gene)), self._gene] = self._option
        table = space.evaluated(np.vstack([plan, self._neighbours])).values
        values = dict(zip(space.problem.metrics, table.T, strict=False))
        # The size stands for the device's memory, which limits a design whether or not the need says so.
        used = np.array(
            [
                values["size"] / values["size"][0],
                *(own.excess(values[own.metric.name]) for own in space.limits),
            ]
        )
        self._uses = used[:, 1:] - used[:, :1]

    def priced(self, predict: Predictor, random: np.random.Generator) -> Genes:
        """Plans in which each gene takes its best option, at many prices of the limited numbers.

        At a tight limit no single change both fits and gains. These plans change many genes at once.
        """
        changes = predict(self._neighbours) - predict(self._plan[None])
        uses = random.dirichlet(np.full(len(self._uses), 0.5), _PRICES) @ self._uses
        costs = np.full((_PRICES, len(self._plan), self._option.max() + 1), np.inf)
        low, high = np.full(_PRICES, -3.0), np.full(_PRICES, 4.0)
        use_of = np.zeros(costs.shape)
        use_of[:, self._gene, self._option] = uses
        # Changes interact, so most plans may change only some of their genes.
        is_free = random.random(costs.shape[:2]) < np.linspace(0.2, 1.3, _PRICES)[:, None]

        def plans_at(exponents: Floats) -> Genes:
            costs[:, self._gene, self._option] = changes + 10 ** exponents[:, None] * uses
            is_better = costs.min(axis=2) < -1e-12
            return np.where(is_free & is_better, costs.argmin(axis=2), self._plan)

        for _ in range(9):
            middle = (low + high) / 2
            fits = np.take_along_axis(use_of, plans_at(middle)[..., None], axis=2).sum(axis=(1, 2)) <= 0
            low, high = np.where(fits, low, middle), np.where(fits, middle, high)
        return np.vstack([plans_at(high), plans_at(low)])


def _best_child(
    space: PlanSpace,
    founders: Genes,
    predict: Predictor,
    seen: Collection[bytes],
    random: np.random.Generator,
) -> Genes | None:
    """The best plan by ``predict`` that meets the limits and is new, after a short evolution."""

    def judged(plans: Genes) -> Batch:
        violation = space.evaluated(plans).violation
        scores = (predict(plans) + _PENALTY * violation)[:, None]
        return Batch(plans, scores, scores, violation)

    def best_first(batch: Batch) -> Batch:
        return batch[np.unique(batch.scores[:, 0], return_index=True)[1]]

    known = best_first(judged(founders))
    for _ in range(_GENERATIONS):
        half = _POPULATION // 2
        parents = Batch.concatenate([known[known.violation <= 0][:half], known[:half]])
        children = breed(parents, parents[:0], space.options, _BROOD, random)
        known = best_first(Batch.concatenate([known, judged(children)]))
    feasible = known.genes[known.violation <= 0][: len(seen) + 1]
    new = (plan for plan, key in zip(feasible, space.identities(feasible), strict=True) if key not in seen)
    return next(new, None)
