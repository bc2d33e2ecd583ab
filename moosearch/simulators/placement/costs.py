"""What each part of a network costs on each device, as plain arrays."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Integers, Mask, NamedArrays
from moosearch.errors import InputError

MAX_LAYERS = 5_000
#: Layers x devices x formats x pruning levels.
MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Costs:
    """The tables of one network on one machine, for one batch of requests.

    A *site* is whatever sits on a device: first each layer, then each block of a language model (its KV
    cache, attention and norms), and last the program on the host that sends inputs and takes results.

    The device axis has one entry more than the machine has devices. The last is the host while the first
    accelerator is unused, since an engine may let that accelerator do some of the host's work.

    A *phase* is one pass through the network: a graph has one, a language model has prefill and decode.
    """

    #: [phase]: how often each phase runs for one batch.
    repeats: Floats
    #: [phase, site, device, format, level]: the time of one pass.
    seconds: Floats
    #: [site, device, format, level]: over all passes, beyond what the device draws when idle.
    joules: Floats
    #: [site, device, format, level]: memory that is held throughout, such as weights.
    held_bytes: Floats
    #: [site, format, level]
    stored_bytes: Floats
    loss: Floats
    #: [site]: activations that are live while it runs. A device holds the most that any of its sites has.
    working_bytes: Floats
    #: [device]: what the engine takes on a device that it uses at all.
    runtime_bytes: Floats
    #: [layer, device, format]: whether the device can and may run it.
    allowed: Mask
    #: [site]: its pruning group, or -1. The groups of a language model are its blocks.
    group: Integers
    #: [group]: how many pruning levels it has.
    levels: Integers
    #: The level that removes a block, or -1, and how many blocks may take it.
    removing_level: int
    most_removed: int

    #: [edge]: an activation, its two ends, and its size [phase, edge]. Edges of one activation are adjacent.
    activation: Integers
    sender: Integers
    receiver: Integers
    message_bytes: Floats

    #: [block]: the layer whose device the block takes.
    anchor: Integers
    #: Whether each block takes instead the highest-numbered device of any layer in it or in an earlier block.
    blocks_in_order: bool

    #: [layer]: what the strategies look at. Arithmetic and activations are those of the last phase.
    flops: Floats
    activation_bytes: Floats
    suits_gpu: Mask
    #: [layer]: how many blocks, or in a graph layers, run before it.
    depth: Integers
    #: [layer, device]: whether its time in the last phase was measured.
    recorded: Mask

    @property
    def layer_count(self) -> int:
        return len(self.flops)

    @property
    def refused(self) -> Floats:
        """[site, device, format, level]: 1 for a layer that is there, and is not `allowed` to be."""
        sites, _, formats, levels = self.joules.shape
        refused = np.zeros((sites, self.allowed.shape[1], formats, levels))
        refused[: self.layer_count] = ~self.allowed[..., None]
        if self.removing_level >= 0:
            refused[self.group >= 0, :, :, self.removing_level] = 0.0
        return refused

    def with_formats(self, formats: Integers) -> "Costs":
        """These formats alone."""
        tables = ("seconds", "joules", "held_bytes", "stored_bytes", "loss")
        taken: dict[str, Any] = {name: np.take(getattr(self, name), formats, axis=-2) for name in tables}
        return replace(self, **taken, allowed=np.take(self.allowed, formats, axis=-1))

    def to_arrays(self) -> NamedArrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> "Costs":
        stored = {field.name: arrays[field.name] for field in fields(cls)}
        return cls(**{name: array if array.ndim else array.item() for name, array in stored.items()})  # type: ignore[arg-type]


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
