"""Which plans to measure next: new ones that the corrected tables favour, and the best so far on more text.

New plans are chosen by Thompson sampling (Thompson, Biometrika 25, 1933). For each place in a round, one set
of corrections is drawn from what the measurements leave possible, and the plan that is best under it is
measured. So a plan is tried either because it is expected to be good, or because little is known of it.

The corrected loss is no sum over layers, so its best plan is found by a short evolution. That starts from the
best measured plans, and from plans that a sweep over the price of the limits builds out of single changes.
"""

from collections.abc import Collection

import numpy as np

from moosearch.arrays import Genes, Mask
from moosearch.deploy.refine.corrections import Corrections, Measurement
from moosearch.deploy.refine.error_factors import Predictor
from moosearch.deploy.refine.space import PlanSpace
from moosearch.search.batch import Batch
from moosearch.search.evolution.operators import breed
from moosearch.search.exact.choices import Choices, Optima
from moosearch.search.exact.sweep import Sweep

# The numbers below are choices. docs/validation/search.md has the gains that they reach together.

#: The number of plans that are measured together, on one window.
ROUND_SIZE = 8
#: The last share of a budget, which goes to the finalists alone, so that the winner is not one by luck.
FINAL_SHARE = 0.12
# How many of the best plans are measured again: in an ordinary round, and in a final one.
_SURVIVORS = 2
_FINALISTS = 4
# The temperature of the draw for each new plan of a round. A low one exploits, and a high one explores.
_TEMPERATURES = (0.0, 0.3, 0.5, 0.5, 0.7, 0.7, 1.0)

# The size of the evolution for each new plan. A larger one finds better plans in more time.
_POPULATION = 24
_CHILDREN_PER_GENERATION = 160
_GENERATIONS = 8
# This times a plan's violation is added to the logarithm of its KL. A plan that misses a limit by a tenth
# thus counts as e times as bad, and may still have children.
_PENALTY = 10.0

# The number of random mixes of the limited numbers that are traded against the KL.
_TRADES = 48
# The parameter of the Dirichlet distribution of those mixes. Below 1, one number tends to lead each mix.
_MIX_CONCENTRATION = 0.5
# The range of a mix's price, in powers of ten. Nine halvings narrow it to 3 % of the price.
_PRICE_EXPONENTS = (-3.0, 4.0)
_PRICE_HALVINGS = 9
# Changes interact, so most trades may change only some genes. This is the chance that a gene is free in each
# trade. In the last quarter of the trades it is above 1, and all are.
_FREE_SHARES = np.linspace(0.2, 1.3, _TRADES)
# A change must gain more than this, which rounding alone cannot, to replace a gene's present option.
_LEAST_GAIN = 1e-12


def next_round(space: PlanSpace, measurements: list[Measurement], seed: int, *, is_final: bool) -> Genes:
    """[plan, gene]: the plans to measure next. A final round has no new ones.

    They follow from the ``seed`` and the ``measurements`` alone, so a resumed race goes on as it would have.
    """
    corrections = Corrections(space, measurements)
    ranked = ranked_plans(space, measurements, corrections)
    if is_final:
        return ranked[:_FINALISTS]
    random = np.random.default_rng([seed, len(measurements)])
    chosen = list(ranked[:_SURVIVORS])
    seen = set(space.identities(ranked))
    changes = _SingleChanges(space, ranked[0])
    for temperature in _TEMPERATURES[: ROUND_SIZE - len(chosen)]:
        predict = corrections.drawn(random, temperature)
        founders = np.vstack([ranked[:_POPULATION], changes.combined(predict, random)])
        child = _best_new_plan(space, founders, predict, seen, random)
        if child is not None:
            chosen.append(child)
            seen.update(space.identities(child[None]))
    return np.array(chosen)


def ranked_plans(space: PlanSpace, measurements: list[Measurement], corrections: Corrections) -> Genes:
    """[plan, gene]: the start and every measured plan, once each, with the least expected KL first."""
    every = [tuple(space.start.tolist())] + [measurement.plan for measurement in measurements]
    plans = np.array(list(dict.fromkeys(every)))
    return np.asarray(plans[np.argsort(corrections.expected(plans), kind="stable")])


class _SingleChanges:
    """Every change of one gene of a plan, and how much more it uses of each limited number.

    To the sweep, each gene is a layer and a group by itself, with a single level.
    """

    def __init__(self, space: PlanSpace, plan: Genes) -> None:
        self._plan = plan
        gene_count = len(plan)
        has_option = np.arange(space.options.max()) < space.options[:, None]
        self._choices = Choices(has_option[:, None, :], np.arange(gene_count), gene_count)
        #: [change]: the gene that changes, and its new option. Each gene's present option is among them.
        self._gene, self._option = np.nonzero(has_option)
        self._changed_plans = np.tile(plan, (len(self._gene), 1))
        self._changed_plans[np.arange(len(self._gene)), self._gene] = self._option

        table = space.evaluated(np.vstack([plan, self._changed_plans])).values
        values = dict(zip(space.problem.metrics, table.T, strict=False))
        # The size stands for the device's memory, which limits a design whether or not the need says so.
        relative_size = values["size"] / values["size"][0]
        excesses = [limit.excess(values[limit.metric.name]) for limit in space.limits]
        used = np.array([relative_size, *excesses])
        #: [limited number, change], as a share of the limit.
        self._extra_use = used[:, 1:] - used[:, :1]

    def combined(self, predict: Predictor, random: np.random.Generator) -> Genes:
        """Plans that make many changes at once, since at a tight limit no single change both fits and gains.

        Each trade gives a random mix of the limited numbers a price, and each gene takes its best option at
        that price. The result has two plans for each trade: one at the least price at which it uses no more
        of the mix than the present plan, and one just below that price.
        """
        choices = self._choices
        genes = np.arange(len(self._plan))
        mixes = random.dirichlet(np.full(len(self._extra_use), _MIX_CONCENTRATION), _TRADES)
        is_free = random.random((_TRADES, len(genes))) < _FREE_SHARES[:, None]

        # Both are [trade, gene, level, option].
        uses = np.zeros((_TRADES, *choices.allowed.shape))
        uses[:, self._gene, 0, self._option] = mixes @ self._extra_use
        costs = np.zeros(uses.shape)
        costs[:, self._gene, 0, self._option] = predict(self._changed_plans) - predict(self._plan[None])
        costs[~is_free] = np.inf
        costs[:, genes, 0, self._plan] = -_LEAST_GAIN

        def uses_no_more(plans: Optima) -> Mask:
            by_gene = np.take_along_axis(uses[:, :, 0], plans.options[..., None], axis=2)
            return np.asarray(by_gene.sum(axis=(1, 2)) <= 0)

        sweep = Sweep(choices, costs, uses)
        prices = sweep.bisect(uses_no_more, _PRICE_EXPONENTS, _PRICE_HALVINGS)
        return np.vstack([sweep.at(prices.enough).options, sweep.at(prices.too_low).options])


def _best_new_plan(
    space: PlanSpace,
    founders: Genes,
    predict: Predictor,
    seen: Collection[bytes],
    random: np.random.Generator,
) -> Genes | None:
    """The best plan by ``predict`` that meets the limits and is not ``seen``, after a short evolution."""

    def scored(plans: Genes) -> Batch:
        violation = space.evaluated(plans).violation
        scores = (predict(plans) + _PENALTY * violation)[:, None]
        return Batch(plans, scores, scores, violation)

    def best_first(batch: Batch) -> Batch:
        """The batch in order, with one plan for each score."""
        _, rows = np.unique(batch.scores[:, 0], return_index=True)
        return batch[rows]

    population = best_first(scored(founders))
    half = _POPULATION // 2
    for _ in range(_GENERATIONS):
        best_feasible = population[population.violation <= 0][:half]
        parents = Batch.concatenate([best_feasible, population[:half]])
        children = breed(parents, parents[:0], space.options, _CHILDREN_PER_GENERATION, random)
        population = best_first(Batch.concatenate([population, scored(children)]))

    # One more plan than have been seen is enough to hold a new one.
    candidates = population.genes[population.violation <= 0][: len(seen) + 1]
    for plan, identity in zip(candidates, space.identities(candidates), strict=True):
        if identity not in seen:
            return np.asarray(plan)
    return None
