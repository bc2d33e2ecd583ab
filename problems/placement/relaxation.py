"""Placement without its copies, which is a sum over sites and so can be bounded and seeded.

This puts the problem into the terms of `moosearch.search.exact`. Each set of devices that a design might use
is one deployment, with a cap on each device's memory. Each site is a layer, and its options are every pair of
a device of the set and a format.

Three things are left out: the copies, the activations on each device, and the rule that ties a block to its
layers' device. Each can only make a design slower or larger. So no real design beats the relaxed optimum.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.exact.tables import Tables
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound
from moosearch.simulators.placement.constructions import MOST_DEVICES_FOR_ALL_SETS, device_sets
from moosearch.simulators.placement.simulator import Simulator

#: The metrics that the relaxation shows as better than they are, each with the total that drives it.
_OPTIMISTIC_METRICS = {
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
    """Bounds and seeds for one network on one machine. The genes that it returns are a `PlacementSpace`'s.

    Args:
        from_totals: Turns the totals of designs into their metrics.
        loss: The name of the metric of lost accuracy.
    """

    def __init__(self, simulator: Simulator, from_totals: Callable[[Values], Values], loss: str) -> None:
        self._simulator, self._from_totals = simulator, from_totals
        #: The metrics that the relaxation gets right, each with the total that drives it. The price depends
        #: only on the set of devices, so any total serves for it.
        self._exact_metrics = {
            "size": "stored_bytes",
            "accuracy": "loss",
            loss: "loss",
            "usd_per_hour": "loss",
        }

    def plans(self, objectives: Sequence[Metric], limits: Sequence[Limit], count: int) -> Genes:
        """About ``count`` designs whose formats and pruning minimise weighted sums. They need placing."""
        all_devices = np.ones((1, len(self._simulator.machine)), dtype=bool)
        additive = self._additive(all_devices)
        found = np.zeros((0, len(additive.options)), dtype=np.int16)
        for batch in weighted_seeds(additive, objectives, self._valid_limits(limits)):
            found = np.vstack([found, batch])
            if len(found) >= count:
                break
        stride = max(len(found) // count, 1)
        return self._placement_genes(additive, all_devices, found[::stride])

    def bound(self, need: Need) -> Bound | None:
        """A bound on the best design for ``need``, or None where the relaxation proves nothing.

        That is so if not every set of devices is listed, or if the need wants an optimistic metric to be as
        bad as possible, such as the longest latency.
        """
        if len(self._simulator.machine) > MOST_DEVICES_FOR_ALL_SETS:
            return None
        if need.metric.name not in self._exact_metrics and need.maximize != need.metric.maximize:
            return None
        sets = device_sets(self._simulator.machine)
        additive = self._additive(sets)
        bound = relaxation_bound(additive, replace(need, limits=self._valid_limits(need.limits)))
        if bound is None:
            return None
        return replace(bound, candidates=self._placement_genes(additive, sets, bound.candidates))

    def _valid_limits(self, limits: Sequence[Limit]) -> tuple[Limit, ...]:
        """The limits that a relaxed design meets whenever the real one does."""
        valid = []
        for limit in limits:
            rules_out_worse_values = limit.is_upper != limit.metric.maximize
            if rules_out_worse_values or limit.metric.name in self._exact_metrics:
                valid.append(limit)
        return tuple(valid)

    def _additive(self, sets: Mask) -> Additive:
        """The relaxed problem with one deployment for each of ``sets`` [set, device]."""
        usd_per_hour = np.where(sets, self._simulator.machine.column("usd_per_hour"), 0.0).sum(axis=1)
        batches_at_once = np.array([self._batches_at_once(in_set) for in_set in sets])

        def finish(set_number: Indices, totals: Values) -> Values:
            interval_s = totals["latency_s"] / batches_at_once[set_number]
            return self._from_totals(
                totals | {"interval_s": interval_s, "usd_per_hour": usd_per_hour[set_number]}
            )

        tables = [self._tables(in_set) for in_set in sets]
        return Additive(tables, finish, drivers=self._exact_metrics | _OPTIMISTIC_METRICS, loss="loss")

    def _batches_at_once(self, in_set: Mask) -> int:
        """A pipeline is at its fastest if its devices share the time evenly, each with a batch of its own."""
        return int(in_set.sum()) if self._simulator.pipeline else 1

    def _tables(self, in_set: Mask) -> Tables:
        """What each option of each site adds to each total, on the devices of ``in_set`` [device]."""
        costs, machine = self._simulator.costs, self._simulator.machine
        devices = np.flatnonzero(in_set)
        columns = self._simulator.columns(devices[None])[0]
        seconds, held_bytes = costs.seconds[:, :, columns], costs.held_bytes[:, columns]
        latency_s = costs.over_batch(seconds)
        idle_w = machine.column("idle_w")[in_set].sum()
        site_count, _, format_count, level_count = held_bytes.shape
        dropped_blocks = np.zeros((site_count, 1, 1, level_count))
        if costs.can_drop_blocks:
            dropped_blocks[costs.layer_count : -1, ..., costs.removing_level] = 1.0

        # Each of these broadcasts to [site, device of the set, format, level].
        totals: dict[str, Floats] = {
            "latency_s": latency_s,
            "first_s": seconds[0],
            "step_s": seconds[-1],
            "joules": costs.joules[:, columns] + idle_w * latency_s / self._batches_at_once(in_set),
            "stored_bytes": costs.stored_bytes[:, None],
            "loss": costs.loss[:, None],
            "memory_bytes": held_bytes,
            "refused": costs.refused[:, devices],
            "removed": dropped_blocks,
        }
        caps = {"refused": 0.0, "removed": float(costs.most_removed)}
        room_bytes = machine.column("capacity_bytes") - costs.runtime_bytes
        for device in devices:
            totals[f"bytes_on_{device}"] = np.where((devices == device)[:, None, None], held_bytes, 0.0)
            caps[f"bytes_on_{device}"] = room_bytes[device]
        fixed = dict.fromkeys(totals, 0.0)
        # Some device must hold the largest of the activations, whichever one that is.
        fixed["memory_bytes"] = costs.runtime_bytes[in_set].sum() + costs.working_bytes.max()

        options = np.full(site_count, len(devices) * format_count)
        # The last site is the program on the host. It has only the first option, whose device is the host.
        options[-1] = 1
        by_site = {
            name: np.broadcast_to(table, held_bytes.shape).reshape(site_count, -1, level_count)
            for name, table in totals.items()
        }
        return Tables(
            options=options,
            levels=costs.levels.astype(np.intp),
            group=costs.group.astype(np.intp),
            kind=np.zeros(site_count, dtype=np.intp),
            fixed={name: np.array([value]) for name, value in fixed.items()},
            by_layer=by_site,
            caps={name: np.array([value]) for name, value in caps.items()},
            removing_level=costs.removing_level,
        )

    def _placement_genes(self, additive: Additive, sets: Mask, relaxed: Genes) -> Genes:
        """The designs ``relaxed`` of ``additive`` as a placement's genes, which have none for blocks."""
        costs = self._simulator.costs
        set_numbers = relaxed[:, :1]
        options, levels = additive.split(relaxed, 0)
        format_count = costs.allowed.shape[2]
        places_in_set, formats = np.divmod(options[:, : costs.layer_count], format_count)
        # Each row lists the devices of one set in order, and then those that are not in it.
        members = np.argsort(~sets, axis=1, kind="stable")
        return np.hstack([members[set_numbers, places_in_set], formats, levels]).astype(np.int16)
