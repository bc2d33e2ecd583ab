"""What each option costs each layer: the one form in which layer tables and graphs reach the search."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, NamedArrays

NO_PRUNING = "NONE"


class Option(NamedTuple):
    precision: str
    pruning: str = NO_PRUNING
    #: The share of the layer's parameters that it keeps.
    kept: float = 1.0

    def __str__(self) -> str:
        return self.precision if self.pruning == NO_PRUNING else f"{self.precision}+{self.pruning}"


@dataclass(frozen=True)
class Arrays:
    """A record of arrays alone, which a run folder can keep."""

    def to_arrays(self) -> NamedArrays:
        return {f"{type(self).__name__}.{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(**{field.name: arrays[f"{cls.__name__}.{field.name}"] for field in fields(cls)})

    @classmethod
    def if_stored(cls, arrays: NamedArrays) -> Self | None:
        return cls.from_arrays(arrays) if f"{cls.__name__}.{fields(cls)[0].name}" in arrays else None


@dataclass(frozen=True)
class LayerCosts(Arrays):
    #: [device, layer]: uncompressed.
    base_latency_ms: Floats
    #: [device, layer, option]
    latency_ms: Floats
    #: [layer, option]
    size_mb: Floats
    #: [layer, option]. With a memory pool, the sum of these is a lower bound on the memory.
    memory_mb: Floats
    #: [layer, option]
    penalty: Floats


@dataclass(frozen=True)
class Buffers(Arrays):
    """The activations of a graph, sorted by the slot of the memory pool that holds them."""

    #: [buffer]: the layer whose option decides its size.
    layer: Indices
    #: [buffer, option]
    megabytes: Floats
    #: [slot]: its first buffer.
    slot_starts: Indices

    def sizes_mb(self, choices: Genes) -> Floats:
        """[design, buffer]"""
        count, options = self.megabytes.shape
        return np.asarray(np.take(self.megabytes, choices[:, self.layer] + np.arange(count) * options))

    def peak_mb(self, choices: Genes) -> Floats:
        """Each slot is as large as the largest buffer that it ever holds."""
        return np.asarray(np.maximum.reduceat(self.sizes_mb(choices), self.slot_starts, axis=1).sum(axis=1))

    def blame_mb(self, choices: Genes) -> Floats:
        """One design's peak by layer: each slot goes to the first layer that fills it."""
        blamed = np.zeros(len(choices))
        sizes = np.split(self.sizes_mb(choices[None])[0], self.slot_starts[1:])
        for start, slot in zip(self.slot_starts, sizes, strict=True):
            blamed[self.layer[start + slot.argmax()]] += slot.max()
        return blamed


@dataclass(frozen=True)
class Savings(Arrays):
    """What a graph would cost on top without fusion, and what its activations would hold without a pool."""

    #: [device, layer, option]
    fused_latency_ms: Floats
    #: [layer, option]
    fused_traffic_mb: Floats
    #: [layer, option]
    activations_mb: Floats


@dataclass(frozen=True)
class Conversions(Arrays):
    """The activations that pass between layers. One is converted once for each other type that reads it."""

    #: [option]: the number of its activations' type.
    activation_type: Indices
    #: [activation]: the layer that writes it, and its first entry in `readers`.
    writer: Indices
    reader_starts: Indices
    readers: Indices
    #: [device, activation, from type, to type], with 0 between like types.
    each_ms: Floats

    def charges_ms(self, device: Indices, choices: Genes) -> Floats:
        """[design, activation]"""
        charges = np.zeros((len(choices), len(self.writer)))
        if not len(self.writer):
            return charges
        types = self.activation_type[choices]
        written, read = types[:, self.writer], types[:, self.readers]
        for target in range(self.each_ms.shape[-1]):
            wanted = np.logical_or.reduceat(read == target, self.reader_starts, axis=1)
            charges += wanted * self.each_ms[device[:, None], np.arange(len(self.writer)), written, target]
        return charges


def chain_conversions(layers: int, options: list[Option], each_ms: float) -> Conversions:
    """A fixed charge wherever the next row of a layer table has another precision."""
    precisions, types = np.unique([option.precision for option in options], return_inverse=True)
    charge = np.tile(each_ms * (1 - np.eye(len(precisions))), (1, layers - 1, 1, 1))
    rows = np.arange(layers - 1)
    return Conversions(types, writer=rows, reader_starts=rows, readers=rows + 1, each_ms=charge)
