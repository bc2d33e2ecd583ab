"""NSGA on islands, whose designs migrate through one archive.

The number of islands and the length of each epoch between migrations are fixed, and each island draws its own
random numbers. So the result does not depend on how many workers run them.
"""

from dataclasses import dataclass, replace

import numpy as np

from moosearch.search.archive import is_nearly_full, shortlist
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.nsga import FEW_OBJECTIVES, ArrayNSGA
from moosearch.search.evolution.seeding import Seeding, enumerated
from moosearch.search.evolution.strategy import Context, State, Strategy
from moosearch.search.scale import Scale

ISLANDS = 4
#: A seeded search also enumerates a space of up to this many designs, and stops once it has seen them all.
LARGEST_SPACE_ENUMERATED = 1_000_000

# A space this small is enumerated before anything else. It is also the most for an expensive problem.
_TINY_SPACE = {False: 4096, True: 256}
_DESIGNS_PER_SWEEP = 40_000
# Generations between migrations, by whether the problem is expensive. A fresh archive gives better parents.
_LONGEST_EPOCH = {False: 6, True: 2}
_SCREENED_GENERATIONS, _SCREENED_OFFSPRING_FACTOR = 2, 20
_LARGEST_OFFSPRING_CELLS = 4_000_000
_SECONDS_TO_START_WORKERS = 4.0
_SAMPLE_PER_ISLAND = 50


@dataclass(frozen=True)
class _Pace:
    """The work of one island between two migrations."""

    generations: int
    offspring: int
    #: Whether offspring are thinned before they compete.
    is_screened: bool = False
    #: Whether the island breeds from its own part of the archive, and keeps that part up to date.
    has_territory: bool = False

    @staticmethod
    def of(state: State, algorithm: ArrayNSGA, evaluator: Evaluator) -> "_Pace":
        problem, has_few_objectives = evaluator.problem, len(evaluator.objectives) <= FEW_OBJECTIVES
        if not has_few_objectives and is_nearly_full(state.archive) and not problem.expensive:
            # Nearly every child is now non-dominated and would be thinned out of the archive again, so it is
            # cheaper to breed many at once and to thin them first.
            offspring = min(
                _SCREENED_OFFSPRING_FACTOR * algorithm.n_offsprings, _LARGEST_OFFSPRING_CELLS // problem.n_var
            )
            return _Pace(_SCREENED_GENERATIONS, offspring, is_screened=True)
        # Epochs start short, so that a small budget still sees migrations.
        longest = _LONGEST_EPOCH[problem.expensive]
        generations = min(2 ** min(state.bred_epochs, longest), longest)
        has_territory = has_few_objectives and not problem.expensive
        return _Pace(generations, algorithm.n_offsprings, has_territory=has_territory)


@dataclass(frozen=True)
class _Epoch:
    """All that a worker needs to take one island to the next migration."""

    algorithm: ArrayNSGA
    evaluator: Evaluator
    population: Batch
    archive: Batch
    pace: _Pace
    random: np.random.Generator
    budget: Budget

    def run(self, allowance: Allowance | None = None) -> tuple[Batch, Batch, Allowance]:
        allowance = allowance or Allowance(self.budget)
        problem = self.evaluator.problem
        population, archive, sample = self.population, self.archive, self.population[:0]
        found: list[Batch] = []
        for _ in range(self.pace.generations):
            if found and self.pace.has_territory:
                archive = Batch.concatenate([archive, found[-1]]).best()
            genes = self.algorithm.offspring(
                population, archive, problem.options, self.random, self.pace.offspring
            )
            children = self.evaluator(genes, allowance)
            sample = children[-_SAMPLE_PER_ISLAND:]
            found.append(shortlist(children, problem.niches) if self.pace.is_screened else children)
            population = self.algorithm.survive(Batch.concatenate([population, found[-1]]))
            if allowance.is_cut:
                break
        return population, Batch.concatenate([Batch.concatenate(found).best(), sample]), allowance


def _territory(archive: Batch, island: int) -> Batch:
    """An island's share of the archive, which is divided along the first objective.

    Half of a share is by count and half by length, so that a sparse part of the front is not neglected.
    """
    if not len(archive):
        return archive
    position = Scale.of(archive.scores[:, :1])(archive.scores[:, :1])[:, 0]
    rank = np.argsort(np.argsort(position, kind="stable")) / len(archive)
    return archive[np.minimum((position + rank) / 2 * ISLANDS, ISLANDS - 1).astype(int) == island]


class Islands(Strategy):
    def __init__(self, algorithm: ArrayNSGA) -> None:
        self.algorithm = algorithm
        self._seeding = Seeding()

    def restart(self) -> None:
        self._seeding.restart()

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        problem = context.evaluator.problem
        size = problem.size
        if not self.algorithm.seeded:
            return self._evolve(state, context, allowance)
        if state.swept >= size:
            return None
        if size <= _TINY_SPACE[problem.expensive]:
            return self._sweep(state, context, allowance, size)
        if state.seed_rounds >= 0:
            return self._seeding.advance(state, context, allowance)
        # Enumeration takes turns with evolution, which gets near the front long before it is complete.
        if size <= LARGEST_SPACE_ENUMERATED and not problem.expensive and state.epochs % 2:
            return self._sweep(state, context, allowance, _DESIGNS_PER_SWEEP)
        return self._evolve(state, context, allowance)

    def _sweep(self, state: State, context: Context, allowance: Allowance, count: int) -> tuple[State, Batch]:
        genes = enumerated(context.evaluator.problem.options, state.swept, state.swept + count)
        return replace(state, swept=state.swept + len(genes)), context.evaluator(genes, allowance)

    def _evolve(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch]:
        # An expensive problem has one island, so that one memory sees every design; its evaluator uses the
        # workers.
        is_expensive = context.evaluator.problem.expensive
        pace = _Pace.of(state, self.algorithm, context.evaluator)
        left = allowance.left
        epochs, unassigned = [], left.evaluations
        for island in range(1 if is_expensive else ISLANDS):
            random = context.random(state, 1 + island)
            population = (
                state.populations[island] if state.populations else self._settlers(state.archive, random)
            )
            first = pace.offspring if len(population) else self.algorithm.pop_size
            share = min(unassigned, first + (pace.generations - 1) * pace.offspring)
            unassigned -= share
            budget = Budget(left.seconds, share)
            archive = _territory(state.archive, island) if pace.has_territory else state.archive
            epochs.append(
                _Epoch(self.algorithm, context.evaluator, population, archive, pace, random, budget)
            )

        workers = context.workers
        is_long = pace.is_screened or pace.generations == _LONGEST_EPOCH[False]
        can_wait = workers.is_warm or left.seconds > _SECONDS_TO_START_WORKERS
        if workers.is_parallel and not is_expensive and is_long and can_wait:
            results = workers.map(_Epoch.run, epochs)
            for _, _, spent in results:
                allowance.spent += spent.spent
                allowance.is_cut |= spent.is_cut
        else:
            results = [epoch.run(allowance) for epoch in epochs]
        populations, found, _ = zip(*results, strict=True)
        advanced = replace(state, populations=populations, bred_epochs=state.bred_epochs + 1)
        return advanced, Batch.concatenate(found)

    def _settlers(self, archive: Batch, random: np.random.Generator) -> Batch:
        return archive[random.permutation(len(archive))[: self.algorithm.pop_size]]
