"""One island's work between two migrations, which may run in a worker process.

`islands.py` decides the `Pace` of an epoch, and gives each island an `IslandEpoch` to run.
"""

from dataclasses import dataclass

import numpy as np

from moosearch.search.archive import CAPACITY, merge
from moosearch.search.batch import Batch
from moosearch.search.budget import Allowance, Budget
from moosearch.search.evaluator import Evaluator
from moosearch.search.evolution.equalities import projected
from moosearch.search.evolution.generations import Generations
from moosearch.search.screen import Screen

# These three numbers are choices.
# Each further Newton step brings a child nearer to an equality, and costs one more evaluation.
_NEWTON_STEPS = 3
# The most designs that all islands together send to a migration after screened generations. One process
# merges them, while the others wait.
_MOST_MIGRANTS = 2 * CAPACITY
# An island also sends this many of its last children, good or bad, so that plots can show the search.
_SAMPLE_PER_ISLAND = 50


@dataclass(frozen=True)
class Pace:
    """How much work an epoch holds, and of which kind. It is the same on every island."""

    islands: int
    generations: int
    #: The algorithm, with the sizes of the population and of a generation on one island.
    algorithm: Generations
    #: Whether children must pass a `Screen` before they compete with the population.
    is_screened: bool = False
    #: Whether each island breeds from one stretch of the front, and updates it after every generation.
    has_territory: bool = False


@dataclass(frozen=True)
class IslandResult:
    """What an island brings to a migration."""

    population: Batch
    #: The best designs of the epoch, followed by a sample of the last generation.
    found: Batch
    #: The allowance that paid for the epoch.
    allowance: Allowance


@dataclass(frozen=True)
class IslandEpoch:
    """All that a worker needs, besides the evaluator, to take one island to the next migration."""

    #: The population at the start. If it is empty, the first generation draws a random one.
    population: Batch
    #: The part of the archive that this island breeds from.
    archive: Batch
    screen: Screen | None
    pace: Pace
    random: np.random.Generator
    #: This island's share of the budget. It is used in a worker, which cannot reach the search's allowance.
    budget: Budget

    def run(self, evaluator: Evaluator, allowance: Allowance) -> IslandResult:
        """Breed, evaluate and select for the epoch's generations, or until ``allowance`` runs out."""
        problem = evaluator.problem
        algorithm = self.pace.algorithm
        population = self.population
        archive = self.archive
        no_designs = population[:0]
        sample = no_designs
        found: list[Batch] = []
        for generation in range(self.pace.generations):
            if generation > 0 and self.pace.has_territory:
                archive = Batch.concatenate([archive, found[-1]]).best()
            genes = algorithm.offspring(
                population, archive, problem.options, self.random, algorithm.n_offsprings
            )
            children = evaluator(genes, allowance)
            if problem.equalities:
                children = _with_newton_steps(children, population, evaluator, allowance)
            sample = children[-_SAMPLE_PER_ISLAND:]

            contenders = (
                children if self.screen is None else self.screen(children, problem.formulation.space.niches)
            )
            found.append(contenders)
            population = algorithm.survive(Batch.concatenate([population, contenders]))
            if allowance.is_cut:
                break

        most_migrants = CAPACITY if self.screen is None else _MOST_MIGRANTS // self.pace.islands
        migrants = merge(
            no_designs, Batch.concatenate(found), problem.formulation.space.niches, most_migrants
        )
        return IslandResult(population, Batch.concatenate([migrants, sample]), allowance)


def run_in_worker(evaluator: Evaluator, epoch: IslandEpoch) -> IslandResult:
    """Run ``epoch`` on its share of the budget. The caller must charge the search for what was spent."""
    return epoch.run(evaluator, Allowance(epoch.budget))


def _with_newton_steps(
    children: Batch, population: Batch, evaluator: Evaluator, allowance: Allowance
) -> Batch:
    """The children, followed by each design on their way towards the problem's equality constraints."""
    steps = [children]
    for _ in range(_NEWTON_STEPS):
        known = Batch.concatenate([population, *steps])
        genes = projected(steps[-1], known, evaluator.problem)
        steps.append(evaluator(genes, allowance))
    return Batch.concatenate(steps)
