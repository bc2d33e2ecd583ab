"""NSGA on islands, whose designs migrate through one archive.

The number of islands, their generations and the length of each epoch follow from the evaluations so far
alone, and each island draws its own random numbers. So the result does not depend on the number of workers.
"""

from dataclasses import dataclass, replace

import numpy as np

from moosearch.search.archive import CAPACITY, Screen, is_nearly_full, merge
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.equalities import projected
from moosearch.search.evolution.generations import FEW_OBJECTIVES, Generations
from moosearch.search.evolution.seeding import Seeding, enumerated
from moosearch.search.evolution.strategy import Context, State, Strategy
from moosearch.search.scale import Scale

#: The islands that a search has from each count of evaluations on. An unseeded one starts with just one.
ISLANDS = {0: 4, 400_000: 16}
#: A seeded search also enumerates a space of up to this many designs, and stops once it has seen them all.
LARGEST_SPACE_ENUMERATED = 1_000_000

# A space this small is enumerated before anything else. It is also the most for an expensive problem.
_TINY_SPACE = {False: 4096, True: 256}
_DESIGNS_PER_SWEEP = 40_000
# Generations between migrations, by whether the problem is expensive. A fresh archive gives better parents.
_LONGEST_EPOCH = {False: 6, True: 2}
_SCREENED_GENERATIONS, _SCREENED_OFFSPRING_FACTOR = 2, 40
# From a random start, many small generations get further than a few large ones. So a generation is this share
# of the evaluations so far, until the generations are full.
_YOUNG_GENERATION_SHARE, _SMALLEST_GENERATION = 1 / 50, 32
_NEWTON_STEPS = 3
_MIGRANTS = 2 * CAPACITY
_ISLANDS_PER_SHARE_OF_THE_ARCHIVE = 4
_LARGEST_OFFSPRING_CELLS = 6_500_000
_SECONDS_TO_START_WORKERS = 4.0
_SAMPLE_PER_ISLAND = 50


@dataclass(frozen=True)
class _Pace:
    """The work between two migrations."""

    islands: int
    generations: int
    #: The sizes on each island.
    algorithm: Generations
    #: Whether offspring are thinned before they compete.
    is_screened: bool = False
    #: Whether an island breeds from its own part of the archive, and keeps that part up to date.
    has_territory: bool = False

    @staticmethod
    def of(state: State, algorithm: Generations, evaluator: Evaluator, *, seeded: bool) -> "_Pace":
        problem, has_few_objectives = evaluator.problem, len(evaluator.objectives) <= FEW_OBJECTIVES
        # Epochs start short, so that a small budget still sees migrations.
        longest = _LONGEST_EPOCH[problem.expensive]
        generations = min(2 ** min(state.bred_epochs, longest), longest)
        if problem.expensive:
            # One island, so that one memory sees every design. The evaluator uses the workers.
            return _Pace(1, generations, algorithm)
        islands = ISLANDS[max(start for start in ISLANDS if start <= state.evaluations)]
        count = max(int(state.evaluations * _YOUNG_GENERATION_SHARE), _SMALLEST_GENERATION)
        if not seeded and count < islands * algorithm.n_offsprings:
            islands = 1 if count < algorithm.n_offsprings else islands
            count = min(count // islands, algorithm.n_offsprings)
            young = replace(algorithm, pop_size=min(count, algorithm.pop_size), n_offsprings=count)
            return _Pace(islands, generations, young, has_territory=has_few_objectives)
        if not has_few_objectives and is_nearly_full(state.archive):
            # Nearly every child is now non-dominated and would be thinned out of the archive again, so it is
            # cheaper to breed many at once and to thin them first.
            count = min(
                _SCREENED_OFFSPRING_FACTOR * algorithm.n_offsprings, _LARGEST_OFFSPRING_CELLS // problem.n_var
            )
            return _Pace(islands, _SCREENED_GENERATIONS, replace(algorithm, n_offsprings=count), True)
        return _Pace(islands, generations, algorithm, has_territory=has_few_objectives)


@dataclass(frozen=True)
class _Epoch:
    """All that a worker needs to take one island to the next migration."""

    population: Batch
    archive: Batch
    screen: Screen | None
    pace: _Pace
    random: np.random.Generator
    budget: Budget

    def run(self, evaluator: Evaluator, allowance: Allowance | None = None) -> tuple[Batch, Batch, Allowance]:
        allowance = allowance or Allowance(self.budget)
        problem, algorithm = evaluator.problem, self.pace.algorithm
        population, archive, sample = self.population, self.archive, self.population[:0]
        found: list[Batch] = []
        for _ in range(self.pace.generations):
            if found and self.pace.has_territory:
                archive = Batch.concatenate([archive, found[-1]]).best()
            genes = algorithm.offspring(
                population, archive, problem.options, self.random, algorithm.n_offsprings
            )
            children = evaluator(genes, allowance)
            if problem.equalities:
                children = self._with_projections(children, population, evaluator, allowance)
            sample = children[-_SAMPLE_PER_ISLAND:]
            found.append(self.screen(children, problem.niches) if self.screen else children)
            population = algorithm.survive(Batch.concatenate([population, found[-1]]))
            if allowance.is_cut:
                break
        # The islands are merged in one process, so each sends no more than its share.
        room = _MIGRANTS // self.pace.islands if self.screen else CAPACITY
        migrants = merge(sample[:0], Batch.concatenate(found), problem.niches, room)
        return population, Batch.concatenate([migrants, sample]), allowance

    def _with_projections(
        self, children: Batch, population: Batch, evaluator: Evaluator, allowance: Allowance
    ) -> Batch:
        tried = [children]
        for _ in range(_NEWTON_STEPS):
            genes = projected(tried[-1], Batch.concatenate([population, *tried]), evaluator.problem)
            tried.append(evaluator(genes, allowance))
        return Batch.concatenate(tried)


def _run(evaluator: Evaluator, epoch: _Epoch) -> tuple[Batch, Batch, Allowance]:
    return epoch.run(evaluator)


def _territories(archive: Batch, islands: int) -> list[Batch]:
    """Each island's share of the archive, which is divided along the first objective.

    Half of a share is by count and half by length, so that a sparse part of the front is not neglected.
    """
    if not len(archive):
        return [archive] * islands
    position = Scale.of(archive.scores[:, :1])(archive.scores[:, :1])[:, 0]
    rank = np.argsort(np.argsort(position, kind="stable")) / len(archive)
    owner = np.minimum((position + rank) / 2 * islands, islands - 1).astype(int)
    return [archive[owner == island] for island in range(islands)]


class Islands(Strategy):
    def __init__(self, algorithm: Generations, *, seeded: bool) -> None:
        self.algorithm, self.seeded = algorithm, seeded
        self._seeding = Seeding()

    def restart(self) -> None:
        self._seeding.restart()

    def advance(self, state: State, context: Context, allowance: Allowance) -> tuple[State, Batch] | None:
        problem = context.evaluator.problem
        size = problem.size
        if not self.seeded:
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
        pace = _Pace.of(state, self.algorithm, context.evaluator, seeded=self.seeded)
        count, left = pace.algorithm.n_offsprings, allowance.left
        shares = -(-pace.islands // _ISLANDS_PER_SHARE_OF_THE_ARCHIVE)
        archives = (
            _territories(state.archive, pace.islands)
            if pace.has_territory
            else [state.archive[island % shares :: shares] for island in range(pace.islands)]
        )
        screen = Screen(state.archive) if pace.is_screened else None
        epochs, unassigned = [], left.evaluations
        for island, archive in enumerate(archives):
            random = context.random(state, 1 + island)
            population = (
                state.populations[island]
                if len(state.populations) == pace.islands
                else self._settlers(archive if len(archive) else state.archive, random)
            )
            first = count if len(population) else pace.algorithm.pop_size
            share = min(unassigned, first + (pace.generations - 1) * count)
            unassigned -= share
            epochs.append(_Epoch(population, archive, screen, pace, random, Budget(left.seconds, share)))

        workers = context.workers
        is_long = pace.is_screened or pace.generations == _LONGEST_EPOCH[False]
        can_wait = workers.is_warm or left.seconds > _SECONDS_TO_START_WORKERS
        if workers.is_parallel and pace.islands > 1 and is_long and can_wait:
            results = workers.map_sharing(_run, context.evaluator, epochs)
            for _, _, spent in results:
                allowance.spent += spent.spent
                allowance.is_cut |= spent.is_cut
        else:
            results = [epoch.run(context.evaluator, allowance) for epoch in epochs]
        populations, found, _ = zip(*results, strict=True)
        advanced = replace(state, populations=populations, bred_epochs=state.bred_epochs + 1)
        return advanced, Batch.concatenate(found)

    def _settlers(self, archive: Batch, random: np.random.Generator) -> Batch:
        return archive[random.permutation(len(archive))[: self.algorithm.pop_size]]
