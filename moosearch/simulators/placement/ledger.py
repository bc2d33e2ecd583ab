"""What a strategy knows: each layer's costs at a fixed precision, and what each device holds so far.

Everything has an axis of *plans* (a precision and pruning for every layer), so that one walk through the
layers places them all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Integers, Mask
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.simulator import Outcome, Simulator


@dataclass(frozen=True)
class Task:
    """Plans to be placed. Arrays are [layer, plan, device], and a block counts with its anchor layer."""

    simulator: Simulator
    #: [plan, layer] and [plan, group]
    form: Integers
    level: Integers
    allowed: Mask
    seconds: Floats
    #: The layer's own time in one pass of the last phase, which is what timings record.
    step_seconds: Floats
    joules: Floats
    held_bytes: Floats
    #: Memory of which a device needs only the most that any of its layers asks for.
    peak_bytes: Floats

    @classmethod
    def of(cls, simulator: Simulator, form: Integers, level: Integers) -> "Task":
        costs, count = simulator.costs, len(simulator.machine)
        layers, blocks = costs.layer_count, len(costs.anchor)
        site = np.arange(layers + blocks)[:, None]
        site_form = np.vstack([form.T, np.zeros((blocks, len(form)), dtype=form.dtype)])
        site_level = simulator.site_levels(level).T[:-1]

        def chosen(table: Floats) -> Floats:
            return np.asarray(table[site, :count, site_form, site_level])

        def merged(by_site: Floats) -> Floats:
            by_site[costs.anchor] += by_site[layers:]
            return by_site[:layers]

        held = chosen(costs.held_bytes)
        peak = costs.working_bytes[:layers, None, None] + np.zeros(held[:layers].shape)
        inside = costs.group[:layers] >= 0
        if costs.blocks_in_order:
            # One layer on an accelerator draws the caches of its own and all later blocks there.
            accelerators = np.s_[layers:, :, HOST + 1 :]
            drawn = held[accelerators][::-1].cumsum(axis=0)[::-1]
            peak[inside, :, HOST + 1 :] += drawn[costs.group[:layers][inside]]
            held[accelerators] = 0.0
        peak[site_level[:layers] == costs.removing_level] = 0.0
        return cls(
            simulator,
            form,
            level,
            allowed=costs.allowed[site[:layers], :, form.T],
            seconds=merged(chosen(np.tensordot(costs.repeats, costs.seconds, axes=1))),
            step_seconds=chosen(costs.seconds[-1])[:layers],
            joules=merged(chosen(costs.joules)),
            held_bytes=merged(held),
            peak_bytes=peak,
        )

    def take(self, plans: Integers) -> "Task":
        """These plans, which may repeat."""
        arrays = ("allowed", "seconds", "step_seconds", "joules", "held_bytes", "peak_bytes")
        taken: dict[str, Any] = {name: np.take(getattr(self, name), plans, axis=1) for name in arrays}
        return replace(self, form=self.form[plans], level=self.level[plans], **taken)

    def evaluate(self, device: Integers) -> Outcome:
        """The simulator's verdict on placements [candidate, plan, layer], as one flat list of designs."""
        copies = (len(device), 1)
        flat = device.reshape(-1, device.shape[-1])
        return self.simulator.evaluate(flat, np.tile(self.form, copies), np.tile(self.level, copies))

    @cached_property
    def room_bytes(self) -> Floats:
        """[device]: what is left for layers."""
        return np.asarray(
            self.simulator.machine.column("capacity_bytes") - self.simulator.costs.runtime_bytes
        )

    @cached_property
    def moved_bytes(self) -> Floats:
        """[layer, plan]: its weights and activations."""
        costs = self.simulator.costs
        layer = np.arange(costs.layer_count)[:, None]
        level = self.simulator.site_levels(self.level).T[: costs.layer_count]
        return np.asarray(costs.stored_bytes[layer, self.form.T, level] + costs.activation_bytes[layer])

    @cached_property
    def links(self) -> list[dict[int, Floats]]:
        """For each layer: an earlier layer (-1 is the host) -> the seconds of copies [its device, device]."""
        costs = self.simulator.costs
        layer_of = np.concatenate([np.arange(costs.layer_count), costs.anchor, [-1]])
        seconds = self.simulator.copies.edge_seconds()
        is_backward = layer_of[costs.sender] > layer_of[costs.receiver]
        seconds[is_backward] = seconds[is_backward].swapaxes(1, 2)
        links: list[dict[int, Floats]] = [{} for _ in range(costs.layer_count)]
        ends = np.sort([layer_of[costs.sender], layer_of[costs.receiver]], axis=0).T.tolist()
        for (earlier, later), copy in zip(ends, seconds, strict=True):
            if earlier != later:
                links[later][earlier] = links[later].get(earlier, 0.0) + copy
        return links


class Ledger:
    """The layers placed so far, with each device's load and memory: [row, device].

    It has a row for each plan, or with ``tries`` that many rows in turn for each.
    """

    def __init__(self, task: Task, tries: int = 1) -> None:
        layers, plans, devices = task.seconds.shape
        self.task = task
        self._rows = np.arange(plans * tries)
        self.plans = self._rows // tries
        # The last column stands for the host, which `Task.links` calls -1.
        self._device = np.full((len(self._rows), layers + 1), HOST, dtype=np.int8)
        self.load_s, self._held_bytes, self._peak_bytes = np.zeros((3, len(self._rows), devices))

    @property
    def device(self) -> Integers:
        """[row, layer]"""
        return self._device[:, :-1]

    @property
    def memory_bytes(self) -> Floats:
        return np.asarray(self._held_bytes + self._peak_bytes)

    def memory_with(self, layer: int | Integers) -> Floats:
        """Each device's memory if it took the layer, which may be another one in each plan."""
        at = self._at(layer)
        peak = np.maximum(self._peak_bytes, self.task.peak_bytes[at])
        return np.asarray(self._held_bytes + self.task.held_bytes[at] + peak)

    def copies_s(self, layer: int, unplaced: int | None = None) -> Floats:
        """The time of the copies between ``layer`` and earlier layers, on each device that it might take."""
        seconds = np.zeros(self.load_s.shape)
        for earlier, copy in self.task.links[layer].items():
            if earlier != unplaced:
                seconds += copy[self._device[:, earlier]]
        return seconds

    def choose(self, layer: int | Integers, rank: Floats) -> Integers:
        """The device of lowest ``rank`` among those with room; if none has room, the one that lacks least.

        An infinite rank rules a device out, unless the layer can go nowhere else.
        """
        allowed = self.task.allowed[self._at(layer)]
        wanted = allowed & (rank < np.inf)
        wanted = np.where(wanted.any(axis=1, keepdims=True), wanted, allowed)
        lack = self.memory_with(layer) - self.task.room_bytes
        fits = wanted & (lack <= 0)
        best = np.where(fits, np.minimum(rank, 1e300), np.inf).argmin(axis=1)
        nearest = np.where(wanted, lack, np.inf).argmin(axis=1)
        return np.asarray(np.where(fits.any(axis=1), best, nearest))

    def place(self, layer: int | Integers, device: Integers) -> None:
        here, at = (self._rows, device), (layer, self.plans, device)
        self._device[self._rows, layer] = device
        self.load_s[here] += self.task.seconds[at]
        self._held_bytes[here] += self.task.held_bytes[at]
        self._peak_bytes[here] = np.maximum(self._peak_bytes[here], self.task.peak_bytes[at])

    def adopt(self, rows: Integers) -> None:
        """Give each row the placement so far of another of the same plan."""
        self._device, self.load_s = self._device[rows], self.load_s[rows]
        self._held_bytes, self._peak_bytes = self._held_bytes[rows], self._peak_bytes[rows]

    def _at(self, layer: int | Integers) -> int | Integers | tuple[int | Integers, Integers]:
        is_whole_layer = isinstance(layer, int) and len(self.plans) == len(self.task.form)
        return layer if is_whole_layer else (layer, self.plans)
