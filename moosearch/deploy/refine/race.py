"""Spending a budget of measurements, round by round."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from moosearch.arrays import Genes
from moosearch.deploy.refine.breeding import FINAL_SHARE, next_round, ranked_plans
from moosearch.deploy.refine.corrections import Corrections, Measurement
from moosearch.deploy.refine.space import PlanSpace
from moosearch.search.budget import Budget

#: The corrections take time with the cube of the measurements.
MOST_MEASUREMENTS = 2000

#: Given plans and the number of a window of text, each plan's KL on it.
Measurer = Callable[[Genes, int], list[float]]


@dataclass
class Race:
    """Each round measures new plans and the best of the old on the next window, so those see more text."""

    space: PlanSpace
    windows: int
    seed: int
    measurements: list[Measurement] = field(default_factory=list)
    rounds: int = 0
    seconds: float = 0.0

    def spent(self, budget: Budget) -> float:
        """The share of ``budget`` that is gone."""
        return max(self.seconds / budget.seconds, len(self.measurements) / _most_measurements(budget))

    def run(self, budget: Budget, measure: Measurer, after_round: Callable[[], None]) -> None:
        idle_rounds = 0
        while (spent := self.spent(budget)) < 1 and idle_rounds < self.windows:
            started, window = time.monotonic(), self.rounds % self.windows
            plans = next_round(self.space, self.measurements, self.seed, is_final=spent >= 1 - FINAL_SHARE)
            known = {each.plan for each in self.measurements if each.window == window}
            plans = plans[[tuple(plan) not in known for plan in plans.tolist()]]
            plans = plans[: _most_measurements(budget) - len(self.measurements)]
            found = zip(plans.tolist(), measure(plans, window) if len(plans) else [], strict=True)
            self.measurements += [Measurement(tuple(plan), window, kl) for plan, kl in found]
            self.rounds += 1
            self.seconds += time.monotonic() - started
            idle_rounds = 0 if len(plans) else idle_rounds + 1
            after_round()

    def winner(self) -> Genes:
        corrections = Corrections(self.space, self.measurements)
        return ranked_plans(self.space, self.measurements, corrections)[:1].ravel()


def _most_measurements(budget: Budget) -> int:
    return int(min(budget.evaluations, MOST_MEASUREMENTS))
