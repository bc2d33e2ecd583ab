"""Placement without its copies, which is a sum over layers and so can be bounded and seeded.

Each set of devices that a design might use is one deployment, and each option is a device with a format.
Leaving out the copies, the activations and the tie between a block and its layers only makes designs faster
and smaller, so the relaxed optimum bounds the real one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Indices, Mask, Values
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.exact.tables import Tables
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound
from moosearch.simulators.placement.constructions import MOST_DEVICES_FOR_ALL_SETS, device_sets
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.simulator import Simulator

_UNDERSTATED = {
    "latency": "latency_s",
    "throughput": "latency_s",
    "cost": "latency_s",
    "replicas": "latency_s",
    "usd_per_month": "latency_s",
    "energy": "joules",
    "memory": "memory_bytes",
    "ttft_ms": "first_s",
    "tpot_ms": "step_s",
}


class Relaxation:
    """``report`` turns totals into metrics. Genes are those of the placement problem."""

    def __init__(self, simulator: Simulator, report: Callable[[Values], Values], loss: str) -> None:
        self.simulator, self.report = simulator, report
        self.exact = {"size": "stored_bytes", "accuracy": "loss", loss: "loss", "usd_per_hour": "loss"}

    def plans(self, objectives: Sequence[Metric], limits: Sequence[Limit], count: int) -> Genes:
        """About ``count`` designs whose formats and pruning solve weighted sums. They need placing."""
        everything = np.ones((1, len(self.simulator.machine)), dtype=bool)
        additive = self._additive(everything)
        batches = [np.zeros((0, len(additive.options)), dtype=np.int16)]
        for batch in weighted_seeds(additive, objectives, self._usable(limits)):
            batches.append(batch)
            if sum(map(len, batches)) >= count:
                break
        found = np.vstack(batches)
        return self._genes(additive, everything, found[:: max(len(found) // count, 1)])

    def bound(self, need: Need) -> Bound | None:
        """None if the need asks for more of what is understated, or the sets of devices are too many."""
        devices = len(self.simulator.machine)
        is_natural = need.metric.name in self.exact or need.maximize == need.metric.maximize
        if devices > MOST_DEVICES_FOR_ALL_SETS or not is_natural:
            return None
        sets = device_sets(self.simulator.machine)
        additive = self._additive(sets)
        bound = relaxation_bound(additive, replace(need, limits=self._usable(need.limits)))
        return bound and replace(bound, candidates=self._genes(additive, sets, bound.candidates))

    def _usable(self, limits: Sequence[Limit]) -> tuple[Limit, ...]:
        """The limits that a relaxed design meets whenever the real one does."""
        return tuple(
            limit
            for limit in limits
            if limit.metric.name in self.exact or limit.is_upper != limit.metric.maximize
        )

    def _additive(self, sets: Mask) -> Additive:
        prices = np.where(sets, self.simulator.machine.column("usd_per_hour"), 0.0).sum(axis=1)
        stages = np.array([self._stages(used) for used in sets])

        def finish(deployment: Indices, totals: Values) -> Values:
            interval_s = totals["latency_s"] / stages[deployment]
            return self.report(totals | {"interval_s": interval_s, "usd_per_hour": prices[deployment]})

        all_tables = [self._tables(used) for used in sets]
        return Additive(all_tables, finish, drivers=self.exact | _UNDERSTATED, loss="loss")

    def _stages(self, used: Mask) -> int:
        """A pipeline is fastest if its devices share the time evenly."""
        return int(used.sum()) if self.simulator.pipeline else 1

    def _tables(self, used: Mask) -> Tables:
        costs, machine = self.simulator.costs, self.simulator.machine
        devices = np.flatnonzero(used)
        columns = np.where((devices == HOST) & ~used[HOST + 1], len(machine), devices)
        seconds, held = costs.seconds[:, :, columns], costs.held_bytes[:, columns]
        latency_s = np.tensordot(costs.repeats, seconds, axes=1)
        idle_w = machine.column("idle_w")[used].sum()
        is_block = (costs.group >= 0) & (np.arange(len(held)) >= costs.layer_count)
        parts: dict[str, Any] = {
            "latency_s": latency_s,
            "first_s": seconds[0],
            "step_s": seconds[-1],
            "joules": costs.joules[:, columns] + idle_w * latency_s / self._stages(used),
            "stored_bytes": costs.stored_bytes[:, None],
            "loss": costs.loss[:, None],
            "memory_bytes": held,
            "refused": costs.refused[:, devices],
            "removed": np.outer(is_block, np.arange(held.shape[-1]) == costs.removing_level)[:, None, None],
        }
        capacities = zip(devices, (machine.column("capacity_bytes") - costs.runtime_bytes)[used], strict=True)
        caps = {"refused": 0.0, "removed": float(costs.most_removed)}
        for device, capacity in capacities:
            parts[f"bytes_on_{device}"] = held * (devices == device)[:, None, None]
            caps[f"bytes_on_{device}"] = capacity
        fixed = dict.fromkeys(parts, 0.0)
        fixed["memory_bytes"] = costs.runtime_bytes[used].sum() + costs.working_bytes.max()

        sites, _, formats, levels = held.shape
        # The last site is the host's own program, whose first option is the host.
        options = np.append(np.full(sites - 1, len(devices) * formats), 1)
        return Tables(
            options=options,
            levels=costs.levels.astype(np.intp),
            group=costs.group.astype(np.intp),
            kind=np.zeros(sites, dtype=np.intp),
            fixed={total: np.array([value]) for total, value in fixed.items()},
            by_layer={
                t: np.broadcast_to(1.0 * part, held.shape).reshape(sites, -1, levels)
                for t, part in parts.items()
            },
            caps={total: np.array([value]) for total, value in caps.items()},
            removing_level=costs.removing_level,
        )

    def _genes(self, additive: Additive, sets: Mask, relaxed: Genes) -> Genes:
        costs = self.simulator.costs
        options, levels = additive.split(relaxed, 0)
        position, form = np.divmod(options[:, : costs.layer_count], costs.allowed.shape[2])
        members = np.argsort(~sets, axis=1, kind="stable")
        return np.hstack([members[relaxed[:, :1], position], form, levels]).astype(np.int16)
