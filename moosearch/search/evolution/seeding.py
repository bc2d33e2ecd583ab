"""The opening of a seeded search, which evaluates the problem's seeds and baselines before any breeding.

The problem yields them in batches of any size. They are regrouped here into *rounds*, and each round is one
epoch. The rounds are always the same, so a checkpoint needs only their count to go on.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evolution.strategy import NO_SEEDS_LEFT, Context, State, Strategy
from moosearch.search.evolution.variables import Variables
from moosearch.search.problem import Problem

# The sizes below are choices.
# Rounds double from the first size to the largest. A small round gives a short budget an early result, and
# large ones need fewer merges into the archive.
_FIRST_ROUND = 256
_LARGEST_ROUND = 4096
# A round also ends at this many genes in all. The clock is read only between rounds, and a seed takes time in
# proportion to its genes.
_GENES_PER_ROUND = 1_000_000
# Baselines take turns with the seeds in batches of this size, so that a short budget sees some of both.
_BASELINES_PER_BATCH = 16
# Thousands of seeds would use up the budget of an expensive problem. This is four of its default populations.
_SEEDS_OF_AN_EXPENSIVE_PROBLEM = 96


class Seeding(Strategy):
    """Evaluates one round of seeds in each epoch. Used alone, it is the algorithm ``weighted-sum``."""

    def __init__(self) -> None:
        self._remaining_rounds: Iterator[Genes] | None = None

    def restart(self) -> None:
        self._remaining_rounds = None

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        if not state.may_have_seeds_left:
            return None
        if self._remaining_rounds is None:
            all_rounds = _rounds(context.evaluator.problem)
            self._remaining_rounds = itertools.islice(all_rounds, state.seed_rounds, None)
        genes = next(self._remaining_rounds, None)
        if genes is None:
            no_designs = state.archive[:0]
            return replace(state, seed_rounds=NO_SEEDS_LEFT), no_designs
        return replace(state, seed_rounds=state.seed_rounds + 1), context.evaluator(genes, allowance)


class Seeded(Strategy):
    """Evaluates the seeds and then runs another strategy, which finds the best of them in the archive."""

    def __init__(self, strategy: Strategy) -> None:
        self._seeding = Seeding()
        self._strategy = strategy
        self.resumes_exactly = strategy.resumes_exactly

    def restart(self) -> None:
        self._seeding.restart()
        self._strategy.restart()

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        current = self._seeding if state.may_have_seeds_left else self._strategy
        advanced = current.advance(state, context, allowance)
        self.has_terminated = self._strategy.has_terminated
        return advanced


def all_seeds(problem: Any) -> Genes:
    """The seeds and baselines of any pymoo problem, [design, gene]. Most that are not ours have none."""
    variables = Variables.of(problem)
    if isinstance(problem, Problem):
        batches = list(_rounds(problem))
    elif hasattr(problem, "seeds"):
        batches = [variables.genes(values) for values in problem.seeds()]
    else:
        batches = []
    no_seeds = np.zeros((0, len(variables.options)), dtype=np.int64)
    return np.vstack([no_seeds, *batches])


def _rounds(problem: Problem) -> Iterator[Genes]:
    """The genes of each round. An expensive problem has just one, which is a fixed random sample."""
    batches = _seeds_and_baselines(problem)
    if not problem.expensive:
        yield from _growing_rounds(batches)
        return
    all_batches = list(batches)
    if all_batches:
        shuffled = np.random.default_rng(0).permutation(np.vstack(all_batches))
        yield shuffled[:_SEEDS_OF_AN_EXPENSIVE_PROBLEM]


def _seeds_and_baselines(problem: Problem) -> Iterator[Genes]:
    """A batch of seeds and a batch of baselines in turn, until both have run out."""
    baseline_batches = _in_small_batches(problem.formulation.space.baselines())
    seeds = problem.seeds()
    # A user's problem may return one array in place of a list of them.
    seed_batches = [seeds] if isinstance(seeds, np.ndarray) else seeds
    for seed_batch, baseline_batch in itertools.zip_longest(seed_batches, baseline_batches):
        if seed_batch is not None:
            yield np.atleast_2d(seed_batch)
        if baseline_batch is not None:
            yield baseline_batch


def _in_small_batches(baselines: Iterable[tuple[str, Genes]]) -> Iterator[Genes]:
    for _label, genes in baselines:
        rows = np.atleast_2d(genes)
        for start in range(0, len(rows), _BASELINES_PER_BATCH):
            yield rows[start : start + _BASELINES_PER_BATCH]


def _growing_rounds(batches: Iterable[Genes]) -> Iterator[Genes]:
    """Join whole batches into rounds, each of which is about twice as large as the one before."""
    round_size = _FIRST_ROUND
    pending: list[Genes] = []
    pending_rows = 0
    for batch in batches:
        pending.append(batch)
        pending_rows += len(batch)
        most_rows = _GENES_PER_ROUND // batch.shape[1]
        if pending_rows >= min(round_size, most_rows):
            yield np.vstack(pending)
            pending = []
            pending_rows = 0
            round_size = min(2 * round_size, _LARGEST_ROUND)
    if pending:
        yield np.vstack(pending)
