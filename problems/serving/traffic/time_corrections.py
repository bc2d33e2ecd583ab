"""What simulations have shown of the closed form's error on one deployment.

Each simulation gives the factor by which the closed form is off in each time. A design that has not been
simulated is taken to be off as much as the simulated one that is most like it, in the logarithms of the
closed form's times.
"""

from collections.abc import Callable, Iterator

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.need import Need
from moosearch.simulators.queueing.simulation import TIMES

from .standing import UNCORRECTED, Factors, Standing
from .table import DesignTable
from .trials import Trial

#: Keeps the logarithm of a blank or endless time finite.
_TIME_RANGE_MS = (1e-6, 1e12)


class TimeCorrections:
    """Simulates rows of a table, and remembers what it found.

    Args:
        table: The closed form's numbers on the deployment.
        simulate: Gives the trial of a row of genes.
        first_factors: The correction until something has been simulated.
    """

    def __init__(
        self, table: DesignTable, simulate: Callable[[Genes], Trial], first_factors: Factors = UNCORRECTED
    ) -> None:
        self.table, self._simulate, self._first_factors = table, simulate, first_factors
        #: By their row.
        self.trials: dict[int, Trial] = {}

    def simulate(self, row: int) -> Trial:
        if row not in self.trials:
            self.trials[row] = self._simulate(self.table.genes([row])[0])
        return self.trials[row]

    def factors(self) -> Factors:
        """For each row that the table has now, the factors of the nearest simulated row."""
        if not self.trials:
            return self._first_factors
        rows, log_times = list(self.trials), self._log_times()
        distances = np.abs(log_times[:, None] - log_times[rows]).sum(axis=2)
        nearest = distances.argmin(axis=1)
        factors = {}
        for name in TIMES:
            simulated = np.concatenate([trial.estimate.nominal(name) for trial in self.trials.values()])
            factors[name] = (simulated / self.table.values[name][rows])[nearest]
        return factors

    def _log_times(self) -> Floats:
        """[row, time]"""
        times = np.column_stack([self.table.values[name] for name in TIMES])
        return np.log(np.clip(np.nan_to_num(times), *_TIME_RANGE_MS))


def trials_toward_the_best(corrections: TimeCorrections, need: Need, to_beat: float) -> Iterator[Trial]:
    """Simulate the best design by the corrected numbers, again and again, for any objective.

    Once no design seems to have a rank below ``to_beat`` and below those found, one more gets a trial, since
    the corrections are rough too. If that one meets the need, the loop goes on.
    """
    while True:
        row, standing = corrections.table.best_row(need, corrections.factors)
        seems_better = (
            row not in corrections.trials and standing.miss[row] <= 0 and standing.rank[row] < to_beat
        )
        if not seems_better:
            last_hope = _last_hope(corrections, need, standing, to_beat)
            if last_hope is None:
                return
            row = last_hope
        trial = corrections.simulate(row)
        yield trial
        if trial.meets(need) and trial.rank(need) < to_beat:
            to_beat = trial.rank(need)
        elif not seems_better:
            return


def _last_hope(corrections: TimeCorrections, need: Need, standing: Standing, to_beat: float) -> int | None:
    """Of the untried rows that would be better, the one that seems to miss by least.

    Only a miss on what a simulation decides leaves any hope, and only a miss within the closed form's error.
    """
    table = corrections.table
    is_hopeful = (table.standing(need, table.optimism).miss <= 0) & (standing.rank < to_beat)
    is_hopeful[list(corrections.trials)] = False
    rows = np.flatnonzero(is_hopeful)
    return int(rows[standing.take(rows).roomiest_first()[0]]) if len(rows) else None
