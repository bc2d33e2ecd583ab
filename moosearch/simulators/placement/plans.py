"""What a strategy knows: each layer's costs on each device, once its format and pruning are fixed.

A *plan* is a format for every layer and a pruning level for every group. A strategy chooses only the devices.
Every array has an axis of plans, so that one walk through the layers places all of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Integers, Mask
from moosearch.simulators.placement.costs import NO_GROUP, Costs
from moosearch.simulators.placement.machine import FIRST_ACCELERATOR
from moosearch.simulators.placement.simulator import Outcome, Simulator

#: Stands among the layers in `FixedPlans.links` for the program on the host, which comes before them all.
PROGRAM = -1


@dataclass(frozen=True)
class FixedPlans:
    """Plans that wait for their devices. ``len(plans)`` counts them.

    The costs are [layer, plan, device], and a block's own costs count with its anchor layer. They take the
    first accelerator to be in use. So they guide a strategy, and `evaluate` has the last word.
    """

    simulator: Simulator
    #: [plan, layer]
    formats: Integers
    #: [plan, group]
    levels: Integers
    allowed: Mask
    #: The time for one batch.
    seconds: Floats
    #: The layer's own time in one run of the last phase, which is what timings record.
    step_seconds: Floats
    joules: Floats
    #: Memory that adds up over a device's layers.
    held_bytes: Floats
    #: Memory of which a device needs only the most that any of its layers asks for.
    peak_bytes: Floats

    @classmethod
    def of(cls, simulator: Simulator, formats: Integers, levels: Integers) -> "FixedPlans":
        """Look up the costs of the plans with ``formats`` [plan, layer] and ``levels`` [plan, group]."""
        costs, device_count = simulator.costs, len(simulator.machine)
        layer_count = costs.layer_count
        # These are [site, plan], without the last site, which has no device to choose.
        sites = np.arange(costs.site_count - 1)[:, None]
        site_formats = simulator.site_formats(formats).T[:-1]
        site_levels = simulator.site_levels(levels).T[:-1]

        def by_site(table: Floats) -> Floats:
            return np.asarray(table[sites, :device_count, site_formats, site_levels])

        held_bytes = by_site(costs.held_bytes)
        peak_bytes = np.zeros(held_bytes[:layer_count].shape)
        peak_bytes += costs.working_bytes[:layer_count, None, None]
        if costs.blocks_in_order:
            _count_later_caches_as_peaks(costs, held_bytes, peak_bytes)
        peak_bytes[site_levels[:layer_count] == costs.removing_level] = 0.0
        return cls(
            simulator,
            formats,
            levels,
            allowed=costs.allowed[sites[:layer_count], :, formats.T],
            seconds=_by_layer(costs, by_site(costs.over_batch(costs.seconds))),
            step_seconds=by_site(costs.seconds[-1])[:layer_count],
            joules=_by_layer(costs, by_site(costs.joules)),
            held_bytes=_by_layer(costs, held_bytes),
            peak_bytes=peak_bytes,
        )

    def __len__(self) -> int:
        return len(self.formats)

    @property
    def layer_count(self) -> int:
        return self.simulator.costs.layer_count

    @property
    def device_count(self) -> int:
        return len(self.simulator.machine)

    def take(self, numbers: Integers) -> "FixedPlans":
        """The plans with these numbers, which may repeat."""
        arrays = ("allowed", "seconds", "step_seconds", "joules", "held_bytes", "peak_bytes")
        taken: dict[str, Any] = {name: np.take(getattr(self, name), numbers, axis=1) for name in arrays}
        return replace(self, formats=self.formats[numbers], levels=self.levels[numbers], **taken)

    def evaluate(self, devices: Integers) -> Outcome:
        """The totals of the placements ``devices`` [candidate, plan, layer], as one flat list of designs."""
        for_each_candidate = (len(devices), 1)
        return self.simulator.evaluate(
            devices.reshape(-1, self.layer_count),
            np.tile(self.formats, for_each_candidate),
            np.tile(self.levels, for_each_candidate),
        )

    @cached_property
    def room_bytes(self) -> Floats:
        """[device]: the memory that the runtime leaves for layers."""
        capacity_bytes = self.simulator.machine.column("capacity_bytes")
        return np.asarray(capacity_bytes - self.simulator.costs.runtime_bytes)

    @cached_property
    def moved_bytes(self) -> Floats:
        """[layer, plan]: the bytes of each layer's weights and activations."""
        costs = self.simulator.costs
        layers = np.arange(self.layer_count)[:, None]
        levels = self.simulator.site_levels(self.levels).T[: self.layer_count]
        return np.asarray(costs.stored_bytes[layers, self.formats.T, levels] + costs.activation_bytes[layers])

    @cached_property
    def links(self) -> list[dict[int, Floats]]:
        """The copies between each layer and the layers before it, in either direction.

        ``links[layer][earlier]`` is their time for one batch, as [the earlier one's device, the layer's
        device]. An activation with several readers counts here once for each of them.
        """
        costs = self.simulator.costs
        layer_of_site = np.concatenate([np.arange(self.layer_count), costs.anchor, [PROGRAM]])
        senders, receivers = layer_of_site[costs.sender].tolist(), layer_of_site[costs.receiver].tolist()
        links: list[dict[int, Floats]] = [{} for _ in range(self.layer_count)]
        for sender, receiver, seconds in zip(
            senders, receivers, self.simulator.copies.edge_seconds(), strict=True
        ):
            if sender < receiver:
                links[receiver][sender] = links[receiver].get(sender, 0.0) + seconds
            elif receiver < sender:
                links[sender][receiver] = links[sender].get(receiver, 0.0) + seconds.T
        return links


def _by_layer(costs: Costs, by_site: Floats) -> Floats:
    """The layers' part of a table over layers and blocks, with each block added to its anchor layer."""
    by_layer = by_site[: costs.layer_count].copy()
    by_layer[costs.anchor] += by_site[costs.layer_count :]
    return by_layer


def _count_later_caches_as_peaks(costs: Costs, held_bytes: Floats, peak_bytes: Floats) -> None:
    """Move the blocks' memory on accelerators from ``held_bytes`` to ``peak_bytes``, in place.

    With `Costs.blocks_in_order`, one layer on an accelerator draws the caches of its own and of all later
    blocks there. So the accelerator needs the cache of its earliest layer, and not a sum over its layers.
    """
    cache_bytes = held_bytes[costs.layer_count :, :, FIRST_ACCELERATOR:]
    from_block_on = cache_bytes[::-1].cumsum(axis=0)[::-1]
    block_of_layer = costs.group[: costs.layer_count]
    is_in_block = block_of_layer != NO_GROUP
    peak_bytes[is_in_block, :, FIRST_ACCELERATOR:] += from_block_on[block_of_layer[is_in_block]]
    cache_bytes[...] = 0.0
