"""The smallest fleet on one deployment that meets a need, by simulation.

More replicas never slow a request, so whether some design meets the need is monotone in their count, and the
count can be bisected. The closed form says where to start, and which few plans to try at each count. A count
is given up if those all miss, so a plan that the closed form misjudges can still be overlooked.

For one count of replicas, a second bisection finds the cap. A lower cap makes tokens come faster, and makes
requests wait longer. So a miss on only one of the two tells which way the cap must go, and a miss on both
that no cap will do.
"""

import math
from dataclasses import replace

import numpy as np

from moosearch.search.estimate import Estimate
from moosearch.search.need import Need
from moosearch.simulators.queueing.simulation import TIMES

from ..metrics import and_derived
from .time_corrections import TimeCorrections
from .trials import Trial

#: A large fleet is sized to within this share, which is the gap at which the branch and bound stops too.
_CLOSE_ENOUGH = 0.005
#: For one count of replicas, the closed form first proposes the most accurate design that seems comfortable,
#: and then up to twice the roomiest by the corrected numbers. After that the cap is bisected.
_PROPOSALS = 3
_TIMES_PER_TOKEN = and_derived([name for name in TIMES if name.startswith("tpot")])


class Sizing:
    """Sizes fleets from one table, for one need.

    Args:
        corrections: The closed form's numbers on the deployment, and what has been simulated there.
        need: What a design must meet. Its objective plays no part.
    """

    def __init__(self, corrections: TimeCorrections, need: Need) -> None:
        self._corrections, self._table = corrections, corrections.table
        self._need = need

    def smallest_fleet(self, guess: int, most: int) -> Trial | None:
        """The design with the fewest replicas, if it has at most ``most``.

        It starts at ``guess``, and strides away from it in steps that double. Once it has passed the answer,
        it bisects.
        """
        too_few, enough, smallest = 0, most + 1, None
        replicas = min(guess, most)
        stride = math.ceil(2 * _CLOSE_ENOUGH * replicas)
        while enough - too_few > max(1, _CLOSE_ENOUGH * enough):
            trial = self.design_with(replicas)
            if trial is None:
                too_few = replicas
                replicas = min(too_few + stride, math.ceil((too_few + enough) / 2))
            else:
                enough, smallest = replicas, trial
                replicas = max(enough - stride, (too_few + enough) // 2)
            stride *= 2
        return smallest

    def design_with(self, replicas: int) -> Trial | None:
        """A design with so many replicas that meets the need: an accurate one if there is room, or any."""
        table, corrections = self._table, self._corrections
        for attempt in range(_PROPOSALS):
            rows = table.rows_with(replicas, self._need, corrections.factors)
            if rows is None:
                return None
            best, roomiest = rows
            row = roomiest if attempt > 0 else best
            if row in corrections.trials and attempt > 0:
                break
            trial = corrections.simulate(row)
            if trial.meets(self._need):
                return trial
        plan, cap = int(table.plan_of_row[roomiest]), int(table.cap_of_row[roomiest])
        return self._with_a_cap_that_meets(plan, cap, replicas)

    def _with_a_cap_that_meets(self, plan: int, first_cap: int, replicas: int) -> Trial | None:
        """Bisect the cap. Upwards the top cap is tried first, since that often settles it at once."""
        cap, caps = first_cap, self._table.useful_caps(plan)
        top_cap = int(caps[-1])
        while True:
            trial, are_tokens_slow, are_waits_long = self._try(plan, cap, replicas)
            if trial is not None:
                return trial
            if not are_tokens_slow and not are_waits_long:
                # Only the chance is lacking, on both sides together, so there is no way to go.
                return None
            # Slow steps lengthen the waits too, so at the top a miss on both still leaves the caps below.
            if are_tokens_slow and are_waits_long and cap != top_cap:
                return None
            caps = caps[caps < cap] if are_tokens_slow else caps[caps > cap]
            if not len(caps):
                return None
            # A cap acts by its ratio, so the middle is the geometric one.
            middle = int(caps[np.searchsorted(caps, math.sqrt(caps[0] * caps[-1]))])
            cap = top_cap if caps[-1] == top_cap else middle

    def _try(self, plan: int, cap: int, replicas: int) -> tuple[Trial | None, bool, bool]:
        """The design's trial if it meets the need, and else its `_misses`. A clear miss is not simulated."""
        row = self._table.row_of(plan, cap, replicas)
        if row is None:
            # With this cap the fleet does not keep up, so its waits are endless.
            return None, False, True
        clear_misses = self._misses(self._table.estimate(row, self._table.optimism))
        if any(clear_misses):
            return None, *clear_misses
        trial = self._corrections.simulate(row)
        if trial.meets(self._need):
            return trial, False, False
        return None, *self._misses(trial.estimate)

    def _misses(self, estimate: Estimate) -> tuple[bool, bool]:
        """Whether one design misses the limits on the time per token, and whether it misses the others.

        With a chance, the limits that no cap affects are on both sides, since they take some of the risk.
        """
        limits = self._need.limits
        on_tokens = [limit for limit in limits if limit.metric.name in _TIMES_PER_TOKEN]
        on_plans = [limit for limit in limits if limit.metric.name in ("accuracy", "kl", "score")]
        on_waits = [limit for limit in limits if limit not in on_tokens]
        sides = (replace(self._need, limits=tuple(side)) for side in ([*on_tokens, *on_plans], on_waits))
        misses_on_tokens, misses_on_waits = (bool(estimate.shortfall(side)[0] > 0) for side in sides)
        return misses_on_tokens, misses_on_waits
