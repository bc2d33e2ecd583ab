"""A run's constraints, read as the three budgets of the HTP reward."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Mask, Values
from moosearch.search.need import Limit
from moosearch.simulators.htp.reward import reward


class Budgets:
    """A budget that no constraint sets is met by every design."""

    def __init__(self, limits: Sequence[Limit], accuracy_of: Callable[[Floats], Floats]) -> None:
        upper = [limit for limit in limits if limit.is_upper]
        lower = [limit for limit in limits if not limit.is_upper]
        self._latency = [limit for limit in upper if limit.metric.name == "latency"]
        self._memory = [limit for limit in upper if limit.metric.name == "memory"]
        accuracy = [limit for limit in lower if limit.metric.name == "accuracy"]
        penalty = [limit for limit in upper if limit.metric.name == "penalty"]
        self._retention = accuracy + penalty
        percents = [limit.value for limit in accuracy] + [
            float(accuracy_of(np.array(limit.value))) for limit in penalty
        ]
        self.least_retention = max([0.0, *percents]) / 100

    def reward(self, values: Values, base_latency_ms: Floats) -> Floats:
        return reward(
            values["latency"] / base_latency_ms,
            values["accuracy"] / 100,
            self.least_retention,
            latency_met=_met(self._latency, values),
            memory_met=_met(self._memory, values),
            retention_met=_met(self._retention, values),
        )

    def report(self, values: Values, base_latency_ms: float, base_memory_mb: float) -> dict[str, Any]:
        """Base, result and budget of the one design in ``values``."""
        latency_ms = min((limit.value for limit in self._latency), default=None)
        memory_mb = min((1000 * limit.value for limit in self._memory), default=None)
        lines = {
            "latency_ms": (base_latency_ms, values["latency"], latency_ms, self._latency),
            "memory_mb": (base_memory_mb, 1000 * values["memory"], memory_mb, self._memory),
            "retention": (1.0, values["accuracy"] / 100, self.least_retention, self._retention),
        }
        report = {
            name: {
                "base": base,
                "result": float(result[0]),
                "budget": budget,
                "met": bool(_met(limits, values)[0]),
            }
            for name, (base, result, budget, limits) in lines.items()
        }
        all_met = all(line["met"] for line in report.values())
        return {**report, "all_met": all_met, "reward": float(values["reward"][0])}


def _met(limits: Sequence[Limit], values: Values) -> Mask:
    met = np.ones(len(values["latency"]), dtype=bool)
    for limit in limits:
        met &= limit.excess(values[limit.metric.name]) <= 0
    return met
