"""The best design for one need.

`solve` is one loop. Designs are *proposed* by the problem's proposer, which for sums over layers is a branch
and bound, and by evolution where that leaves a gap. They are *measured* and ranked by a `Judge`. If the
problem has a verifier that went by a sample, the best design is measured again on all the data. Should it
then miss the need, the verifier has *corrected* its numbers for that design and its like, and the loop
repeats.

Where the verifier measures the loss on the real model, evolution itself goes in rounds that measure and
correct. `measured.search` passes that step in.
"""

from collections.abc import Callable

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.evolution.generations import Generations
from moosearch.search.judge import Judge, Known, column, estimate_of
from moosearch.search.need import Need
from moosearch.search.problem import Problem
from moosearch.search.proposer import Bound
from moosearch.search.recommendation import Proof, Recommendation
from moosearch.search.risk import with_margins

#: What evolution gets unless it is given a budget. A count, unlike a time, gives the same answer every time.
_DEFAULT_BUDGET = Budget(evaluations=24_000)
_DEFAULT_BUDGET_IF_EXPENSIVE = Budget(seconds=2.0, evaluations=2000)
#: Just above the gap at which the branch and bound stops by itself.
_GAP_NOT_WORTH_EVOLVING = 0.005
#: One round finds the best deployment among those that tie, and the next its best batch.
_ROUNDS_OF_VARIANTS = 2
#: An expensive problem is charged only for new designs, so a small space could keep evolution going for ever.
_MOST_GENERATIONS_WITHOUT_A_NEW_DESIGN = 50


def solve(
    problem: Problem,
    need: Need,
    known: Known | None = None,
    *,
    budget: Budget | None = None,
    roughly: bool = False,
    evolve: Callable[[Judge], Batch] | None = None,
) -> Recommendation:
    """The best design for ``need``, or the nearest miss, with what is proven about it.

    Args:
        problem: Its space, cost model, proposer and verifier are used. Its objectives only break ties.
        need: What to make best, and within which limits.
        known: Designs that were evaluated before, such as a run's front.
        budget: For evolution.
        roughly: Whether only the need's metric is wanted, as for a figure beside another answer. A design
            then needs no proof, and is neither evolved past a bound, tried in variants nor measured in full.
        evolve: Gives the designs to choose among, in place of the usual evolution and of those proposed.
    """
    judge = Judge(problem, need.in_terms_of_loss(problem.metrics), known)
    while True:
        unproven = problem.formulation.proposer.good_designs(judge.need) if roughly else None
        bound = problem.formulation.proposer.bound(judge.need) if unproven is None else None
        pool = _pool(judge, bound.candidates if bound else unproven)
        if bound is not None and not problem.formulation.proposer.knows_chances:
            pool = _with_designs_that_leave_a_margin(judge, pool)
        is_impossible = bound is not None and bound.impossible and not (pool.violation <= 0).any()
        is_settled = is_impossible or unproven is not None
        if evolve is not None:
            pool = evolve(judge)
        elif not is_settled and _is_worth_evolving(judge, _gap(judge, pool.best(), bound), roughly):
            pool = _evolved(judge, pool, budget)
        if not roughly and not problem.expensive:
            pool = _with_variants_of_the_best(judge, pool)
        best = judge.best(pool)
        if roughly or best.violation[0] > 0:
            break
        best = judge.in_full(best)
        if best.violation[0] <= 0:
            break
    proof = Proof.about(problem, need, _gap(judge, best, bound))
    return Recommendation(need, best, estimate_of(problem, best), proof, is_impossible)


def _pool(judge: Judge, proposed: Genes | None) -> Batch:
    """The known designs, the baselines and what the proposer has found."""
    problem = judge.problem
    batches = [judge.known_designs(), *(designs for _, designs in judge.baselines())]
    if proposed is not None:
        batches.append(judge.measure(proposed))
    pool = Batch.concatenate(batches)
    if not len(pool):
        pool = judge.measure(np.zeros((1, problem.n_var), dtype=int))
    return pool


def _with_designs_that_leave_a_margin(judge: Judge, pool: Batch) -> Batch:
    """The pool, and what a proposer of plain limits finds with the margins that the best on paper needs."""
    problem, need = judge.problem, judge.need
    if need.chance is None or problem.expensive:
        return pool
    on_paper = Judge(problem, need.on_paper).measured_before(pool.genes, pool.values).best()
    tighter = with_margins(need, estimate_of(problem, on_paper))
    bound = problem.formulation.proposer.bound(tighter) if tighter.limits != need.limits else None
    return pool if bound is None else Batch.concatenate([pool, judge.measure(bound.candidates)])


def _gap(judge: Judge, design: Batch, bound: Bound | None) -> float | None:
    """How much better than one design the bound is, as a share of the design's value."""
    if bound is None or not np.isfinite(bound.value) or design.violation[0] > 0:
        return None
    value = float(column(judge.problem, design, judge.need.metric)[0])
    shortfall = bound.value - value if judge.need.maximize else value - bound.value
    if shortfall <= 1e-12 * abs(value):
        return 0.0
    return shortfall / abs(value) if value and np.isfinite(value) else None


def _is_worth_evolving(judge: Judge, gap: float | None, roughly: bool) -> bool:
    if judge.problem.formulation.verifier is not None:
        # Evolution needs thousands of designs, and a verifier can measure dozens.
        return False
    return gap is None or (gap > _GAP_NOT_WORTH_EVOLVING and not roughly)


def _evolved(judge: Judge, pool: Batch, budget: Budget | None) -> Batch:
    """The pool, and the last population of a genetic algorithm on the need's one objective."""
    if judge.problem.expensive:
        algorithm = Generations(pop_size=8, n_offsprings=16)
        allowance = Allowance(budget or _DEFAULT_BUDGET_IF_EXPENSIVE)
    else:
        algorithm = Generations(pop_size=50, n_offsprings=400)
        allowance = Allowance(budget or _DEFAULT_BUDGET)
    population, random = algorithm.survive(pool), np.random.default_rng(0)
    idle_generations = 0
    while not allowance.is_cut and idle_generations < _MOST_GENERATIONS_WITHOUT_A_NEW_DESIGN:
        spent_before = allowance.spent
        genes = algorithm.offspring(
            population, pool[:0], judge.problem.options, random, algorithm.n_offsprings
        )
        population = algorithm.survive(Batch.concatenate([population, judge.measure(genes, allowance)]))
        idle_generations = 0 if allowance.spent > spent_before else idle_generations + 1
    if allowance.is_interrupted:
        raise KeyboardInterrupt
    return Batch.concatenate([pool, population])


def _with_variants_of_the_best(judge: Judge, pool: Batch) -> Batch:
    """The smallest plan is as small on any card, so the other objectives should choose the card."""
    space = judge.problem.formulation.space
    for _ in range(_ROUNDS_OF_VARIANTS):
        best = judge.best(pool)
        if best.violation[0] <= 0:
            pool = Batch.concatenate([pool, judge.measure(space.variants(best.genes[0]))])
    return pool
