"""The opening of a seeded search: the problem's seeds and baselines, and all of a small space."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Indices
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance
from moosearch.search.evolution.strategy import Context, State, Strategy
from moosearch.search.evolution.variables import Variables
from moosearch.search.problem import Problem

_FIRST_ROUND, _LARGEST_ROUND = 256, 4096
_SEEDS_OF_AN_EXPENSIVE_PROBLEM = 96
_BASELINES_PER_BATCH = 16
# The clock is read between rounds, and a seed takes time in proportion to its genes.
_CELLS_PER_ROUND = 1_000_000


class Seeding(Strategy):
    """Evaluates the seeds and baselines, in rounds of growing size. Alone, it is the weighted-sum method."""

    def __init__(self) -> None:
        self._rounds: Iterator[Genes] | None = None

    def restart(self) -> None:
        self._rounds = None

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        if state.seed_rounds < 0:
            return None
        if self._rounds is None:
            self._rounds = itertools.islice(_rounds(context.evaluator.problem), state.seed_rounds, None)
        genes = next(self._rounds, None)
        if genes is None:
            return replace(state, seed_rounds=-1), state.archive[:0]
        return replace(state, seed_rounds=state.seed_rounds + 1), context.evaluator(genes, allowance)


class Seeded(Strategy):
    """Any strategy, after the seeds. It finds them in the archive."""

    def __init__(self, strategy: Strategy) -> None:
        self._seeding, self._strategy = Seeding(), strategy
        self.resumes_exactly = strategy.resumes_exactly

    def restart(self) -> None:
        self._seeding.restart()
        self._strategy.restart()

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        advanced = (self._seeding if state.seed_rounds >= 0 else self._strategy).advance(
            state, context, allowance
        )
        self.has_terminated = self._strategy.has_terminated
        return advanced


def all_seeds(problem: Any) -> Genes:
    """The seeds and baselines of any pymoo problem, as genes. Most that are not ours have none."""
    variables = Variables.of(problem)
    if isinstance(problem, Problem):
        batches = list(_rounds(problem))
    else:
        batches = [variables.genes(batch) for batch in getattr(problem, "seeds", tuple)()]
    return np.vstack([np.zeros((0, len(variables.options)), dtype=np.int64), *batches])


def _rounds(problem: Problem) -> Iterator[Genes]:
    baselines = (
        rows[start : start + _BASELINES_PER_BATCH]
        for rows in (np.atleast_2d(genes) for _, genes in problem.baselines())
        for start in range(0, len(rows), _BASELINES_PER_BATCH)
    )
    seeds = problem.seeds()
    batches = (
        np.atleast_2d(batch)
        for pair in itertools.zip_longest([seeds] if isinstance(seeds, np.ndarray) else seeds, baselines)
        for batch in pair
        if batch is not None
    )
    if not problem.expensive:
        yield from _growing(batches)
    elif listed := list(batches):
        # Thousands of seeds would use up the whole budget of a slow evaluator.
        yield np.random.default_rng(0).permutation(np.vstack(listed))[:_SEEDS_OF_AN_EXPENSIVE_PROBLEM]


def _growing(batches: Iterable[Genes]) -> Iterator[Genes]:
    held: list[Genes] = []
    count, wanted = 0, _FIRST_ROUND
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= min(wanted, _CELLS_PER_ROUND // batch.shape[1]):
            yield np.vstack(held)
            held, count, wanted = [], 0, min(2 * wanted, _LARGEST_ROUND)
    if held:
        yield np.vstack(held)


def enumerated(options: Indices, start: int, stop: int) -> Genes:
    """Rows ``start`` to ``stop`` of all the rows of genes that there are.

    >>> enumerated(np.array([2, 3]), 0, 4).tolist()
    [[0, 0], [1, 0], [0, 1], [1, 1]]
    """
    numbers = np.arange(start, min(stop, math.prod(options.tolist())))
    return np.asarray(numbers[:, None] // np.cumprod([1, *options[:-1]]) % options)
