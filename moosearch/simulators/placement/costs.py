"""What each part of a network costs on each device, as plain arrays.

`language` and `graph` fill these arrays, and a run stores them under the names of the fields. The simulator
and the strategies read nothing else of a network, so they treat both kinds alike. The arrays have these axes:

site
    Whatever sits on a device. The sites are each layer, then each block of a language model (which stands for
    its KV cache, attention and norms), and last the program on the host that sends inputs and takes results.
column
    Each device, and then the host once more. An engine may let the first accelerator do some of the host's
    work. So the host's own column holds while that accelerator is in use, and the last column while it is
    not.
phase
    A graph has one phase, its single pass. A language model has two: the prefill, and one decode step.
group
    The layers that are pruned together. The groups of a language model are its blocks.
edge
    The way of one activation from the site that writes it to one site that reads it.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Indices, Integers, Mask, NamedArrays
from moosearch.errors import InputError

# Both limits are choices, which bound the memory of the tables and the time that the strategies take.
MAX_LAYERS = 5_000
#: Layers x devices x formats x pruning levels.
MAX_CELLS = 1_000_000

#: The `Costs.group` of a site that is never pruned.
NO_GROUP = -1
#: The `Costs.removing_level` of a network in which no block can be dropped. It equals no level.
NO_LEVEL = -1


@dataclass(frozen=True)
class Costs:
    """The tables of one network on one machine, for one batch of requests."""

    #: [phase]: how often each phase runs for one batch.
    repeats: Floats
    #: [phase, site, column, format, level]: the time of one run of the phase.
    seconds: Floats
    #: [site, column, format, level]: the energy of one batch, beyond what the devices draw when idle.
    joules: Floats
    #: [site, column, format, level]: memory that is held throughout, such as weights.
    held_bytes: Floats
    #: [site, format, level]: what the site adds to the model's file, and to its loss of accuracy.
    stored_bytes: Floats
    loss: Floats
    #: [site]: activations that are live while it runs. A device holds the most that any of its sites has.
    working_bytes: Floats
    #: [device]: what the engine takes on a device that it uses at all.
    runtime_bytes: Floats
    #: [layer, device, format]: whether the device can and may run the layer in that format.
    allowed: Mask
    #: [site]: its pruning group, or `NO_GROUP`.
    group: Integers
    #: [group]: how many pruning levels it has.
    levels: Integers
    #: The level that drops a block, or `NO_LEVEL`, and how many blocks may take it.
    removing_level: int
    most_removed: int

    #: [edge]: the number of its activation, and the sites at its ends. The edges are sorted by activation.
    activation: Integers
    sender: Integers
    receiver: Integers
    #: [phase, edge]: the bytes that it carries in one run of the phase, outside any streamed pass.
    message_bytes: Floats

    #: [block]: the layer whose device the block takes.
    anchor: Integers
    #: Whether each block takes instead the highest-numbered device of any layer in it or in an earlier block.
    blocks_in_order: bool

    #: [layer]: what the strategies look at. The arithmetic and the activations are those of the last phase.
    flops: Floats
    activation_bytes: Floats
    suits_gpu: Mask
    #: [layer]: how many blocks, or in a graph how many layers, run before it.
    depth: Integers
    #: [layer, device]: whether its time in the last phase was measured.
    recorded: Mask

    # The defaults below are those of a network whose every phase is one pass, which streams nothing, and
    # whose copies take no power.
    #: [phase, edge]: the number of copies that carry `message_bytes`.
    message_counts: Floats | float = 1.0
    #: [site]: whether the first accelerator does its work in a streamed pass, if the host holds it.
    can_stream: Mask | bool = False
    #: [phase, edge]: as `message_bytes` and `message_counts`, for the streamed passes.
    streamed_bytes: Floats | float = 0.0
    streamed_counts: Floats | float = 0.0
    #: What the machine draws during a copy, beyond its idle power.
    copying_w: float = 0.0

    @property
    def layer_count(self) -> int:
        return len(self.flops)

    @property
    def block_count(self) -> int:
        return len(self.anchor)

    @property
    def site_count(self) -> int:
        return len(self.group)

    @property
    def can_drop_blocks(self) -> bool:
        return self.removing_level != NO_LEVEL

    @property
    def refused(self) -> Floats:
        """[site, device, format, level]: 1 for a layer that is not dropped, and is not `allowed` there."""
        site_count, _, format_count, level_count = self.joules.shape
        device_count = self.allowed.shape[1]
        refused = np.zeros((site_count, device_count, format_count, level_count))
        refused[: self.layer_count] = ~self.allowed[..., None]
        if self.can_drop_blocks:
            refused[self.group != NO_GROUP, :, :, self.removing_level] = 0.0
        return refused

    def over_batch(self, by_phase: Floats) -> Floats:
        """A table [phase, ...] summed over all the runs of its phases that one batch takes, as [...]."""
        return np.tensordot(self.repeats, by_phase, axes=1)

    def with_formats(self, formats: Integers) -> "Costs":
        """These costs with only the formats that have the given indices."""
        tables = ("seconds", "joules", "held_bytes", "stored_bytes", "loss")
        taken: dict[str, Any] = {name: np.take(getattr(self, name), formats, axis=-2) for name in tables}
        return replace(self, **taken, allowed=np.take(self.allowed, formats, axis=-1))

    def to_arrays(self) -> NamedArrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> "Costs":
        """The inverse of `to_arrays`. It ignores other arrays, and a missing one takes its default."""
        stored: dict[str, Any] = {}
        for field in fields(cls):
            if field.name in arrays:
                array = arrays[field.name]
                stored[field.name] = array if array.ndim else array.item()
        return cls(**stored)


def column_devices(device_count: int) -> Indices:
    """[column]: the device that each column of the tables stands for.

    >>> column_devices(3).tolist()
    [0, 1, 2, 0]
    """
    return np.arange(device_count + 1) % device_count


def check_size(layers: int, devices: int, formats: int, levels: int) -> None:
    """Refuse a problem whose tables would be too large, before they are built."""
    if layers > MAX_LAYERS:
        raise InputError(f"{layers:,} layers to place is past the limit of {MAX_LAYERS:,}.", "model")
    if layers * devices * formats * levels > MAX_CELLS:
        raise InputError(
            f"{layers:,} layers x {devices} devices x {formats} formats x {levels} pruning levels is past "
            f"the limit of {MAX_CELLS:,}. Choose fewer precisions.",
            "precisions",
        )
