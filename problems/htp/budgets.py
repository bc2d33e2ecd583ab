"""A run's constraints, read as the three budgets of the reward: latency, memory and retention.

Retention is the accuracy as a share of 1. `moosearch.simulators.htp.reward` has the reward's formula.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Mask, Values
from moosearch.search.need import Limit
from moosearch.simulators.htp.reward import reward


class Budgets:
    """The three budgets. One that no limit sets is met by every design.

    Args:
        limits: All the run's limits. Those on other metrics, or in the other direction, are no budgets.
        accuracy_of: Turns a penalty into an accuracy in percent.
    """

    def __init__(self, limits: Sequence[Limit], accuracy_of: Callable[[Floats], Floats]) -> None:
        upper_limits = [limit for limit in limits if limit.is_upper]
        lower_limits = [limit for limit in limits if not limit.is_upper]
        self._latency_limits = _limits_on("latency", upper_limits)
        self._memory_limits = _limits_on("memory", upper_limits)

        # The least retention can be set by a floor on the accuracy, or by a cap on the penalty.
        accuracy_limits = _limits_on("accuracy", lower_limits)
        penalty_limits = _limits_on("penalty", upper_limits)
        self._retention_limits = accuracy_limits + penalty_limits
        least_percents = [limit.value for limit in accuracy_limits]
        least_percents += [float(accuracy_of(np.array(limit.value))) for limit in penalty_limits]
        self._least_retention = max([0.0, *least_percents]) / 100

    def reward(self, values: Values, base_latency_ms: Floats) -> Floats:
        """[design]: the reward. ``base_latency_ms`` is the uncompressed latency on each design's device."""
        return reward(
            values["latency"] / base_latency_ms,
            values["accuracy"] / 100,
            self._least_retention,
            latency_met=_met(self._latency_limits, values),
            memory_met=_met(self._memory_limits, values),
            retention_met=_met(self._retention_limits, values),
        )

    def report(self, values: Values, base_latency_ms: float, base_memory_mb: float) -> dict[str, Any]:
        """The base, the result and the budget of the one design in ``values``, and whether each is met."""
        lines: dict[str, dict[str, Any]] = {
            "latency_ms": {
                "base": base_latency_ms,
                "result": float(values["latency"][0]),
                "budget": min((limit.value for limit in self._latency_limits), default=None),
                "met": bool(_met(self._latency_limits, values)[0]),
            },
            # The metric memory is in GB.
            "memory_mb": {
                "base": base_memory_mb,
                "result": 1000 * float(values["memory"][0]),
                "budget": min((1000 * limit.value for limit in self._memory_limits), default=None),
                "met": bool(_met(self._memory_limits, values)[0]),
            },
            "retention": {
                "base": 1.0,
                "result": float(values["accuracy"][0]) / 100,
                "budget": self._least_retention,
                "met": bool(_met(self._retention_limits, values)[0]),
            },
        }
        all_met = all(line["met"] for line in lines.values())
        return {**lines, "all_met": all_met, "reward": float(values["reward"][0])}


def _limits_on(metric_name: str, limits: Sequence[Limit]) -> list[Limit]:
    return [limit for limit in limits if limit.metric.name == metric_name]


def _met(limits: Sequence[Limit], values: Values) -> Mask:
    """[design]: whether it meets all of ``limits``."""
    met = np.ones(len(values["latency"]), dtype=bool)
    for limit in limits:
        met &= limit.excess(values[limit.metric.name]) <= 0
    return met
