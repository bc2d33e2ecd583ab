"""What each option costs each layer: the one form in which every kind of model reaches the search.

A run folder stores these arrays under the names of their classes and fields, so those names cannot change.
Throughout, ``choices`` is [design, layer] and holds the number of each layer's option.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, NamedArrays

NO_PRUNING = "NONE"


class Option(NamedTuple):
    """What one layer can be given: a precision, together with a pruning level."""

    precision: str
    pruning: str = NO_PRUNING
    #: The share of the layer's parameters that it keeps.
    kept: float = 1.0

    def __str__(self) -> str:
        return self.precision if self.pruning == NO_PRUNING else f"{self.precision}+{self.pruning}"


@dataclass(frozen=True)
class Arrays:
    """A record of arrays alone, which a run folder keeps under names such as ``LayerCosts.size_mb``."""

    def to_arrays(self) -> NamedArrays:
        return {self._stored_name(field.name): getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(**{field.name: arrays[cls._stored_name(field.name)] for field in fields(cls)})

    @classmethod
    def if_stored(cls, arrays: NamedArrays) -> Self | None:
        """The record, or None if ``arrays`` has none of this class."""
        first_field = fields(cls)[0]
        return cls.from_arrays(arrays) if cls._stored_name(first_field.name) in arrays else None

    @classmethod
    def _stored_name(cls, field_name: str) -> str:
        return f"{cls.__name__}.{field_name}"


@dataclass(frozen=True)
class LayerCosts(Arrays):
    """Each layer's part of each total."""

    #: [device, layer]: the time without compression, from which the reward measures what is saved.
    base_latency_ms: Floats
    #: [device, layer, option]
    latency_ms: Floats
    #: [layer, option]: the stored weights.
    size_mb: Floats
    #: [layer, option]: weights and activations. With a memory pool, their sum is a lower bound on the memory.
    memory_mb: Floats
    #: [layer, option]: the loss of accuracy.
    penalty: Floats


@dataclass(frozen=True)
class Buffers(Arrays):
    """A memory pool: the activations of a graph, sorted by the slot that holds them.

    The buffers of one slot are never alive together, so a slot is as large as the largest of them.
    """

    #: [buffer]: the layer whose option decides its size.
    layer: Indices
    #: [buffer, option]
    megabytes: Floats
    #: [slot]: its first buffer.
    slot_starts: Indices

    def sizes_mb(self, choices: Genes) -> Floats:
        """[design, buffer]: the size of each buffer in each design."""
        buffer_count, option_count = self.megabytes.shape
        # A search spends much of its time here, and one flat index is quicker than a pair.
        flat_index = choices[:, self.layer] + np.arange(buffer_count) * option_count
        return np.asarray(np.take(self.megabytes, flat_index))

    def peak_mb(self, choices: Genes) -> Floats:
        """[design]: the size of the whole pool."""
        slot_sizes_mb = np.maximum.reduceat(self.sizes_mb(choices), self.slot_starts, axis=1)
        return np.asarray(slot_sizes_mb.sum(axis=1))

    def blame_mb(self, choices: Genes) -> Floats:
        """[layer]: one design's pool, with each slot charged to the first layer that fills it."""
        buffer_sizes_mb = self.sizes_mb(choices[None])[0]
        sizes_by_slot = np.split(buffer_sizes_mb, self.slot_starts[1:])
        charged_mb = np.zeros(len(choices))
        for start, sizes_mb in zip(self.slot_starts, sizes_by_slot, strict=True):
            largest_buffer = start + sizes_mb.argmax()
            charged_mb[self.layer[largest_buffer]] += sizes_mb.max()
        return charged_mb


@dataclass(frozen=True)
class Savings(Arrays):
    """What a report needs, to say how much fusion and the memory pool save."""

    #: [device, layer, option]: the further time that the layer would take without fusion.
    fused_latency_ms: Floats
    #: [layer, option]: the further activations that it would read and write.
    fused_traffic_mb: Floats
    #: [layer, option]: all the activations that it writes, which it would keep without a pool.
    activations_mb: Floats


@dataclass(frozen=True)
class Conversions(Arrays):
    """The activations that pass between layers. One is converted once for each other type that reads it."""

    #: [option]: the number of its activations' type.
    activation_type: Indices
    #: [activation]: the layer that writes it.
    writer: Indices
    #: [activation]: its first entry in `readers`.
    reader_starts: Indices
    #: The layers that read the first activation, then those that read the second, and so on.
    readers: Indices
    #: [device, activation, from type, to type], with 0 between like types.
    each_ms: Floats

    def charges_ms(self, device: Indices, choices: Genes) -> Floats:
        """[design, activation]: the time of its conversions. ``device`` is the number of each design's."""
        activations = np.arange(len(self.writer))
        charges_ms = np.zeros((len(choices), len(activations)))
        if not len(activations):
            return charges_ms
        type_of_layer = self.activation_type[choices]
        written_type = type_of_layer[:, self.writer]
        type_of_reader = type_of_layer[:, self.readers]
        for target_type in range(self.each_ms.shape[-1]):
            is_wanted = np.logical_or.reduceat(type_of_reader == target_type, self.reader_starts, axis=1)
            conversion_ms = self.each_ms[device[:, None], activations, written_type, target_type]
            charges_ms += is_wanted * conversion_ms
        return charges_ms


def chain_conversions(layer_count: int, options: list[Option], each_ms: float) -> Conversions:
    """The conversions of a layer table: ``each_ms`` wherever the next row has another precision."""
    precisions, type_of_option = np.unique([option.precision for option in options], return_inverse=True)
    between_types_ms = each_ms * (1 - np.eye(len(precisions)))
    all_but_last = np.arange(layer_count - 1)
    return Conversions(
        activation_type=type_of_option,
        writer=all_but_last,
        reader_starts=all_but_last,
        readers=all_but_last + 1,
        each_ms=np.tile(between_types_ms, (1, layer_count - 1, 1, 1)),
    )


@dataclass(frozen=True)
class GraphCosts:
    """All the costs of a graph, but for its conversions."""

    layers: LayerCosts
    savings: Savings
    #: None where the memory pool is switched off.
    pool: Buffers | None

    def scaled(self, latency: Floats, memory: Floats, penalty: Floats) -> "GraphCosts":
        """These costs of a single format, turned into the costs of several options.

        Args:
            latency: [option]: the factor on every time.
            memory: [option]: the factor on every size.
            penalty: [layer, option]: the penalties themselves.
        """
        layers = replace(
            self.layers,
            latency_ms=self.layers.latency_ms * latency,
            size_mb=self.layers.size_mb * memory,
            memory_mb=self.layers.memory_mb * memory,
            penalty=penalty,
        )
        savings = Savings(
            fused_latency_ms=self.savings.fused_latency_ms * latency,
            fused_traffic_mb=self.savings.fused_traffic_mb * memory,
            activations_mb=self.savings.activations_mb * memory,
        )
        pool = None if self.pool is None else replace(self.pool, megabytes=self.pool.megabytes * memory)
        return GraphCosts(layers, savings, pool)

    def to_arrays(self) -> NamedArrays:
        arrays = self.layers.to_arrays() | self.savings.to_arrays()
        if self.pool is not None:
            arrays |= self.pool.to_arrays()
        return arrays
