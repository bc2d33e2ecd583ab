"""Spending a budget of measurements, round by round.

Each round measures a few new plans and the best of the old ones, all on the next window of the text. A plan
that stays among the best is thus measured on ever more text, and a bad one costs a single measurement. The
last rounds breed nothing, and only tell the finalists apart.
"""

import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from moosearch.arrays import Genes
from moosearch.deploy.refine.breeding import FINAL_SHARE, next_round, ranked_plans
from moosearch.deploy.refine.corrections import Corrections, Measurement
from moosearch.deploy.refine.space import PlanSpace
from moosearch.search.budget import Budget

#: The most measurements in one race, since the time that the corrections take grows with their cube.
MOST_MEASUREMENTS = 2000

#: Given plans and the number of a window of text, each plan's KL on it.
Measurer = Callable[[Genes, int], list[float]]


@dataclass
class Race:
    """The measurements that have been made of the plans in one space."""

    space: PlanSpace
    #: The number of windows of text. After the last, the rounds start again with the first.
    windows: int
    seed: int
    measurements: list[Measurement] = field(default_factory=list)
    rounds: int = 0
    #: The time that all rounds have taken, also before an interruption.
    seconds: float = 0.0

    def spent(self, budget: Budget) -> float:
        """The share of ``budget`` that is gone, by time or by measurements, whichever is more."""
        return max(self.seconds / budget.seconds, len(self.measurements) / _most_measurements(budget))

    def run(self, budget: Budget, measure: Measurer, after_round: Callable[[], None]) -> None:
        """Play rounds until ``budget`` is spent, or until no window has a plan left to measure."""
        idle_rounds = 0
        while self.spent(budget) < 1 and idle_rounds < self.windows:
            started = time.monotonic()
            window = self.rounds % self.windows
            plans = self._plans_to_measure(budget, window)
            if len(plans):
                idle_rounds = 0
                divergences = measure(plans, window)
                for plan, kl in zip(plans.tolist(), divergences, strict=True):
                    self.measurements.append(Measurement(tuple(plan), window, kl))
            else:
                idle_rounds += 1
            self.rounds += 1
            self.seconds += time.monotonic() - started
            after_round()

    def winner(self) -> Genes:
        """The plan with the least expected KL, among the start and the measured plans."""
        corrections = Corrections(self.space, self.measurements)
        return np.asarray(ranked_plans(self.space, self.measurements, corrections)[0])

    def to_record(self) -> dict[str, Any]:
        """What `restore` needs to go on from here, as data for JSON."""
        measurements = [astuple(measurement) for measurement in self.measurements]
        return {"measurements": measurements, "rounds": self.rounds, "seconds": self.seconds}

    def restore(self, record: dict[str, Any]) -> None:
        """Go back to a record. A damaged one raises a KeyError, IndexError, TypeError or ValueError."""
        self.rounds = int(record["rounds"])
        self.seconds = float(record["seconds"])
        self.measurements = [
            Measurement(tuple(plan), int(window), float(kl)) for plan, window, kl in record["measurements"]
        ]
        # This look-up fails for a plan that does not belong to the space.
        self.space.terms(np.array([measurement.plan for measurement in self.measurements]))

    def _plans_to_measure(self, budget: Budget, window: int) -> Genes:
        """The next round's plans that this window has not seen, as far as the budget allows."""
        is_final = self.spent(budget) >= 1 - FINAL_SHARE
        plans = next_round(self.space, self.measurements, self.seed, is_final=is_final)
        measured = {measurement.plan for measurement in self.measurements if measurement.window == window}
        is_new = [tuple(plan) not in measured for plan in plans.tolist()]
        measurements_left = _most_measurements(budget) - len(self.measurements)
        return plans[is_new][:measurements_left]


def _most_measurements(budget: Budget) -> int:
    return int(min(budget.evaluations, MOST_MEASUREMENTS))
