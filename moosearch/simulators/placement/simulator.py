"""Time, memory, energy and price of many placements at once.

Layers run one after another, so latency is the sum of their times and of the copies between them. An
activation is copied once to each other device that reads it.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from moosearch.arrays import Floats, Integers, Mask
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.machine import HOST, Machine

# Large populations are taken in slices that stay in the processor's cache.
_CELLS_PER_SLICE = 250_000


@dataclass(frozen=True)
class Outcome:
    """One entry for each design. Times and joules are for one batch."""

    #: [design, phase]: one pass, with its copies.
    phase_s: Floats
    latency_s: Floats
    #: The part of the latency that goes on copies.
    transfer_s: Floats
    #: The time from one batch's end to the next one's.
    interval_s: Floats
    joules: Floats
    usd_per_hour: Floats
    stored_bytes: Floats
    loss: Floats
    #: [design, device]. A device is busy with its layers and with the copies that it receives.
    used: Mask
    busy_s: Floats
    memory_bytes: Floats
    #: 0 if it can run: the shares by which devices overflow, plus a little for each other fault.
    violation: Floats


@dataclass(frozen=True)
class Simulator:
    costs: Costs
    machine: Machine
    #: Whether devices work on different batches at the same time, so that the slowest sets the pace.
    pipeline: bool = False

    def site_levels(self, level: Integers) -> Integers:
        """The pruning level of each site, from that of each group."""
        return np.take(_padded(level, level.shape[1] + 1), self.costs.group, axis=1)

    def site_devices(self, device: Integers, level: Integers) -> Integers:
        """The device of each site. A removed block stays where its input is, and so causes no copy."""
        costs = self.costs
        if not len(costs.anchor):
            return _padded(device, len(costs.group))
        group = costs.group[: costs.layer_count]
        kept = level != costs.removing_level
        if costs.blocks_in_order:
            inside = np.flatnonzero(group >= 0)
            starts = np.searchsorted(group[inside], np.arange(len(costs.anchor)))
            home = np.maximum.accumulate(
                np.maximum.reduceat(device[:, inside], starts, axis=1) * kept, axis=1
            )
        else:
            last_kept = np.maximum.accumulate(np.where(kept, np.arange(len(costs.anchor)), -1), axis=1)
            # Layer 0 is the embedding, which feeds the first block.
            home = np.take_along_axis(device, np.append(costs.anchor, 0)[last_kept], axis=1)
        if not kept.all():
            device = np.where(
                np.take(kept, group, axis=1) | (group < 0), device, np.take(home, group, axis=1)
            )
        return _padded(np.hstack([device, home]), len(costs.group))

    def columns(self, sites: Integers) -> Integers:
        """Each site's entry on the device axis of the tables."""
        alone = ~(sites == HOST + 1).any(axis=1, keepdims=True)
        return np.where((sites == HOST) & alone, sites.dtype.type(len(self.machine)), sites)

    def evaluate(self, device: Integers, form: Integers, level: Integers) -> Outcome:
        """Designs given by each layer's device and format and each group's pruning level."""
        step = max(16, _CELLS_PER_SLICE // len(self.costs.group))
        parts = [
            self._evaluate(*(choice[start : start + step] for choice in (device, form, level)))
            for start in range(0, len(device) or 1, step)
        ]
        return Outcome(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Outcome)))

    def _evaluate(self, device: Integers, form: Integers, level: Integers) -> Outcome:
        costs, count, phases = self.costs, len(self.machine), len(self.costs.repeats)
        site_count, column_count, format_count, level_count = costs.joules.shape
        sites = self.site_devices(device.astype(np.int16), level)
        cell = np.arange(site_count, dtype=np.int32) * column_count + self.columns(sites)
        cell = (cell * format_count + _padded(form, site_count)) * level_count + self.site_levels(level)
        sums, copies = _sum_rows(self._site_table, cell), self._copies(sites)
        sums[:, : phases + count] += copies
        phase_s, busy_s, held_bytes, rest = np.split(sums, np.cumsum([phases, count, count]), axis=1)
        joules, stored_bytes, loss, refused = rest.T

        used = np.column_stack([(sites == index).any(axis=1) for index in range(count)])
        memory_bytes = held_bytes + used * costs.runtime_bytes
        if costs.working_bytes.any():
            for index in range(count):
                memory_bytes[:, index] += ((sites == index) * costs.working_bytes).max(axis=1)
        capacity = self.machine.column("capacity_bytes")
        overflow = np.maximum(memory_bytes - capacity, 0.0) / np.maximum(capacity, 1.0)
        removed = np.maximum((level == costs.removing_level).sum(axis=1) - costs.most_removed, 0)
        latency_s = (phase_s * costs.repeats).sum(axis=1)
        interval_s = busy_s.max(axis=1) if self.pipeline else latency_s
        return Outcome(
            phase_s=phase_s,
            latency_s=latency_s,
            transfer_s=copies[:, phases:].sum(axis=1),
            interval_s=interval_s,
            joules=joules + interval_s * (used * self.machine.column("idle_w")).sum(axis=1),
            usd_per_hour=np.where(used, self.machine.column("usd_per_hour"), 0.0).sum(axis=1),
            stored_bytes=stored_bytes,
            loss=loss,
            used=used,
            busy_s=busy_s,
            memory_bytes=memory_bytes,
            violation=overflow.sum(axis=1) + (refused + removed) / costs.layer_count,
        )

    def _copies(self, sites: Integers) -> Floats:
        """The time of the copies in each phase, and then that for each receiving device."""
        count = len(self.machine)
        sender, receiver = (
            np.take(sites, self.costs.sender, axis=1),
            np.take(sites, self.costs.receiver, axis=1),
        )
        reached = 1 << receiver
        for edges in self._later_readers:
            earlier = reached[:, edges - 1]
            receiver[:, edges] = np.where(earlier & reached[:, edges], sender[:, edges], receiver[:, edges])
            reached[:, edges] |= earlier
        size, table = self._copy_table
        return _sum_rows(table, size * count**2 + (sender * count + receiver))

    @cached_property
    def _later_readers(self) -> list[Integers]:
        """The edges that are their activation's second, then those that are its third, and so on."""
        activation = self.costs.activation
        rank = np.arange(len(activation)) - np.searchsorted(activation, activation)
        return [np.flatnonzero(rank == position) for position in range(1, rank.max() + 1)]

    @cached_property
    def _copy_table(self) -> tuple[Integers, Floats]:
        """Each edge's distinct size, and a row of `_copies` for each size, sender and receiver."""
        sizes, size = np.unique(self.costs.message_bytes, axis=1, return_inverse=True)
        seconds = np.moveaxis(self.machine.copy_seconds(sizes), 0, -1)
        received = (seconds @ self.costs.repeats)[..., None] * np.eye(len(self.machine))
        table = np.concatenate([seconds, received], axis=-1)
        return size.ravel().astype(np.int32), table.reshape(-1, table.shape[-1])

    @cached_property
    def _site_table(self) -> Floats:
        """What each site adds to each sum, with a row for each device, format and level."""
        costs, count = self.costs, len(self.machine)
        device_of_column = np.arange(count + 1) % count
        on_device = np.eye(count)[device_of_column][:, None, None, :]
        seconds = np.moveaxis(costs.seconds, 0, -1)
        refused = costs.refused[:, device_of_column]
        rest = np.broadcast_arrays(costs.joules, costs.stored_bytes[:, None], costs.loss[:, None], refused)
        by_device = [total[..., None] * on_device for total in (seconds @ costs.repeats, costs.held_bytes)]
        table = np.concatenate([seconds, *by_device, np.stack(rest, axis=-1)], axis=-1)
        return table.reshape(-1, table.shape[-1])


def _sum_rows(table: Floats, rows: Integers) -> Floats:
    """``table[rows].sum(axis=1)``, without building what is summed."""
    designs, width = rows.shape
    starts = np.arange(designs + 1, dtype=np.int32) * width
    picks = csr_array((np.ones(rows.size), rows.ravel(), starts), shape=(designs, len(table)))
    return np.asarray(picks @ table)


def _padded(choices: Integers, width: int) -> Integers:
    """With zeros added on the right: the host, the first format or no pruning."""
    padded = np.zeros((len(choices), width), dtype=choices.dtype)
    padded[:, : choices.shape[1]] = choices
    return padded
