"""Putting rows of the table to the test of a goal: by a reading of the evidence, or by a simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Indices, Mask, Values
from moosearch.search.estimate import Estimate

from .cost_model import SchedulerVerifier, TrafficCostModel
from .evidence import Evidence
from .goal import Goal, Misses
from .table import DesignTable

#: Gives the numbers of some rows: `Evidence.least` or `Evidence.expected`.
Reading = Callable[[Indices], Values]


class Found(NamedTuple):
    """A design that has met a goal in a simulation."""

    row: int
    #: Its simulated numbers, as a batch of one.
    values: Values


@dataclass
class Bench:
    """Measures the designs of one problem for one need, and keeps what its simulations have shown."""

    model: TrafficCostModel
    verifier: SchedulerVerifier
    table: DesignTable
    evidence: Evidence

    def misses(self, goal: Goal, rows: Indices, values: Values, *, on_paper: bool = False) -> Misses:
        """How far the rows are from ``goal``, if ``values`` are their numbers."""
        if on_paper or goal.need.chance is None:
            return Misses(goal, Estimate(values))
        return Misses(goal, self.table.with_errors(rows, values, goal.need.limits))

    def passing(self, goal: Goal, rows: Indices, read: Reading) -> Mask:
        """Which rows meet ``goal`` by one reading. The chance is worked out only where the rest holds."""
        passes = self.misses(goal, rows, read(rows), on_paper=True).of_each() <= 0
        if goal.need.chance is not None and passes.any():
            passes[passes] = self.misses(goal, rows[passes], read(rows[passes])).of_each() <= 0
        return passes

    def simulate(self, goal: Goal, row: int) -> Found | None:
        """The design, if it meets ``goal`` in a simulation."""
        rows = np.array([row])
        values = self.verifier.measure(self.table.genes(rows))
        self.evidence.add(row, values)
        return Found(row, values) if self.passing(goal, rows, lambda _: values)[0] else None
