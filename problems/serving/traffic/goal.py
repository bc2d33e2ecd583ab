"""What a design must do to be a search's next answer, and how far designs are from that."""

import math
from dataclasses import dataclass, replace

import numpy as np

from moosearch.arrays import Floats, Indices, Values
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.need import Limit, Need

from .fleet import BILLED, FALLING_WITH_REPLICAS, RISING_WITH_REPLICAS, SIMULATED, Fleet

#: A design must better the best so far by this share. The branch and bound stops at the same gap.
CLOSE_ENOUGH = 0.005
#: What stands for a check that is passed, where its margin says nothing of a design's room for traffic.
_PASSED = -1.0


@dataclass(frozen=True)
class Goal:
    need: Need
    #: A design's rank must be below this.
    to_beat: float = math.inf
    #: Further limits, which need hold only on paper.
    on_paper: tuple[Limit, ...] = ()
    #: For each deployment, the most replicas that another pool leaves of an inventory, if there is one.
    most_by_deployment: tuple[float, ...] = ()

    def better_than(self, rank: float) -> "Goal":
        return replace(self, to_beat=min(self.to_beat, rank - CLOSE_ENOUGH * abs(rank)))

    def ranks(self, values: Values) -> Floats:
        """The need's objective, turned so that less is better, and in single precision so that equals tie."""
        return self.need.rank(values[self.need.metric.name]).astype(np.float32).astype(float)

    @property
    def limits(self) -> tuple[Limit, ...]:
        """All that must hold on paper, with the rank to beat as a limit too."""
        limits = (*self.need.limits, *self.on_paper)
        if self.to_beat == math.inf:
            return limits
        if self.need.maximize:
            return (*limits, Limit(self.need.metric, ">", -self.to_beat))
        return (*limits, Limit(self.need.metric, "<", self.to_beat))

    @property
    def is_on_the_bill(self) -> bool:
        """Whether the objective only rises with the count of replicas."""
        return self.need.metric.name in BILLED and not self.need.maximize

    @property
    def suffers_from_replicas(self) -> bool:
        """Whether more replicas can do harm other than to the bill, as they do to a request's energy."""
        sides = [(limit.metric.name, limit.is_upper) for limit in self.limits]
        sides.append((self.need.metric.name, not self.need.maximize))
        return any(
            name in (RISING_WITH_REPLICAS if is_upper else FALLING_WITH_REPLICAS) for name, is_upper in sides
        )

    def most_replicas(self, fleet: Fleet, deployment: int) -> float:
        """The most that a deployment can have and the bill allows, which may be infinite."""
        most = fleet.replica_range[1, deployment]
        if self.most_by_deployment:
            most = min(most, self.most_by_deployment[deployment])
        for limit in self.limits:
            if limit.is_upper and limit.metric.name in BILLED:
                most = min(most, fleet.most_replicas_within(deployment, limit))
        return float(most)


class Misses:
    """How far some designs are from a goal, one check at a time.

    A miss is a share of a limit, or a lack of chance. It is 0 or less where the check is passed, and the
    lower, the more room the design has for further traffic.

    Args:
        goal: Its chance is checked only if ``estimate`` has errors.
        estimate: The designs' numbers.
    """

    def __init__(self, goal: Goal, estimate: Estimate) -> None:
        values = estimate.values
        self.ranks = goal.ranks(values)
        checks = [values["utilization"] - 1, _without_room(values[VIOLATION])]
        checks.append(np.where(self.ranks < math.inf, _PASSED, 1.0))
        for limit in goal.limits:
            excess = limit.excess(values[limit.metric.name])
            checks.append(excess if limit.metric.name in SIMULATED else _without_room(excess))
        #: [check, design]
        self._on_paper = np.array(checks)

        self._chance = goal.need.chance if estimate.uncertainties else None
        #: For each source of error, [limit, design]: the probability of each limit on which it bears.
        self._probabilities: dict[str, list[Floats]] = {}
        if self._chance is not None:
            limits, alone = (*estimate.requirements, *goal.need.limits), replace(estimate, requirements=())
            for limit in limits:
                if limit.metric.name in estimate.uncertainties:
                    source = estimate.uncertainties[limit.metric.name].source
                    self._probabilities.setdefault(source, []).append(alone.probability([limit]))

    def of_each(self) -> Floats:
        """[design]: its worst miss."""
        return self.at_best(np.arange(len(self.ranks))[:, None])

    def at_best(self, groups: Indices) -> Floats:
        """[group]: the worst miss of a design that in each check is as good as the group's best.

        ``groups`` is [group, member], and holds the places of designs.
        """
        miss = self._on_paper[:, groups].min(axis=-1).max(axis=0)
        if self._chance is None:
            return np.asarray(miss)
        probability = np.ones(len(groups))
        for of_each_limit in self._probabilities.values():
            probability *= np.array(of_each_limit)[:, groups].max(axis=-1).min(axis=0)
        return np.asarray(np.maximum(miss, self._chance - probability))


def _without_room(excess: Floats) -> Floats:
    """For a check that no simulation decides: it is clearly passed, or clearly missed."""
    return np.where(excess > 0, 1 + excess, _PASSED)
