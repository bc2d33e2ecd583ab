"""The activations of a graph: which layer writes each, which layers read it, and how they share memory.

An activation is stored in the precision of the layer that writes it. A layer that reads it in another type
needs a conversion first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.formats import Format
from moosearch.hardware.device import Device
from moosearch.models.graph import Array, Graph
from moosearch.simulators.htp.costs import Buffers, Conversions
from moosearch.simulators.htp.fusion import Group, boundary
from moosearch.simulators.htp.kernels import activation_bytes, built_in_efficiencies, uncompressed_format
from moosearch.simulators.htp.layers import GraphLayer
from moosearch.simulators.htp.memory_pool import lifetimes, plan_slots


@dataclass(frozen=True)
class Dataflow:
    """A graph without views, its fused groups in running order, and the layers that those make up."""

    graph: Graph
    groups: Sequence[Group]
    layers: Sequence[GraphLayer]

    @cached_property
    def layer_of_step(self) -> Indices:
        """[step]: the layer of each group."""
        layer_of_step = np.zeros(len(self.groups), dtype=np.intp)
        for number, layer in enumerate(self.layers):
            layer_of_step[list(layer.steps)] = number
        return layer_of_step

    @cached_property
    def writer(self) -> dict[str, int]:
        """The layer that writes each activation, by the activation's name."""
        return {array.name: number for number, layer in enumerate(self.layers) for array in layer.activations}

    def activations_mb(self, formats: Sequence[Format]) -> Floats:
        """[layer, format]: the size of all the activations that each layer writes."""
        megabytes = np.zeros((len(self.layers), len(formats)))
        for row, layer in enumerate(self.layers):
            for column, fmt in enumerate(formats):
                megabytes[row, column] = (
                    sum(activation_bytes(array, fmt) for array in layer.activations) / 1e6
                )
        return megabytes

    def pool(self, formats: Sequence[Format]) -> tuple[Buffers, Floats]:
        """The memory pool, and each layer's part of a lower bound on its peak, in MB as [layer, format].

        The slots are planned once, at the uncompressed sizes. A slot is as large as its largest buffer, which
        is no sum over layers. The bound takes instead the mean of the buffers that tie for the largest when
        uncompressed. A mean never exceeds a maximum, and equals it while those buffers share a format.
        """
        buffers = lifetimes(self.graph, self.groups)
        uncompressed = uncompressed_format()
        planned_bytes = [activation_bytes(buffer.array, uncompressed) for buffer in buffers]
        slots = plan_slots(buffers, planned_bytes)

        arrays = [buffers[index].array for slot in slots for index in slot]
        pool = Buffers(
            layer=np.array([self.writer[array.name] for array in arrays]),
            megabytes=np.array([[activation_bytes(array, fmt) / 1e6 for fmt in formats] for array in arrays]),
            slot_starts=_starts([len(slot) for slot in slots]),
        )

        weights_in_mean = []
        for slot in slots:
            is_largest = np.array([planned_bytes[index] == planned_bytes[slot[0]] for index in slot])
            weights_in_mean.append(is_largest / is_largest.sum())
        least_mb = np.zeros((len(self.layers), len(formats)))
        np.add.at(least_mb, pool.layer, np.concatenate(weights_in_mean)[:, None] * pool.megabytes)
        return pool, least_mb

    def conversions(
        self,
        devices: Sequence[Device],
        types: Sequence[str],
        element_bytes: Sequence[float],
        each_ms: float | None,
    ) -> Conversions:
        """What it takes to convert each activation that passes from one layer to another.

        Args:
            devices: The devices to time the conversions on.
            types: For each option, the name of its activations' type.
            element_bytes: For each option, the size of one element of that type.
            each_ms: The time of any one conversion. With None, a conversion is a pass of its own that reads
                the activation in one type and writes it in the other.
        """
        readers = self._readers_in_other_layers()
        _, first_option_of_type, type_of_option = np.unique(types, return_index=True, return_inverse=True)
        bytes_of_type = np.array(element_bytes)[first_option_of_type]

        # These two are [activation, from type, to type], and the second has the device before those.
        moved_bytes = np.multiply.outer(
            [array.elements for array in readers], np.add.outer(bytes_of_type, bytes_of_type)
        )
        charge_ms = np.array(
            [built_in_efficiencies().plain_pass_ms(moved_bytes, device) for device in devices]
        )
        if each_ms is not None:
            charge_ms = np.full_like(charge_ms, each_ms)
        types_differ = 1 - np.eye(len(bytes_of_type))
        return Conversions(
            activation_type=type_of_option,
            writer=np.array([self.writer[array.name] for array in readers], dtype=np.intp),
            reader_starts=_starts([len(layers) for layers in readers.values()]),
            readers=np.array([layer for layers in readers.values() for layer in sorted(layers)], np.intp),
            each_ms=charge_ms * types_differ,
        )

    def _readers_in_other_layers(self) -> dict[Array, set[int]]:
        """The layers that read each activation, other than the one that writes it."""
        written = {array.name: array for layer in self.layers for array in layer.activations}
        readers: dict[Array, set[int]] = {}
        for group, layer in zip(self.groups, self.layer_of_step.tolist(), strict=True):
            inputs, _ = boundary(self.graph, group)
            for array in inputs:
                if array.quantisable and layer != self.writer[array.name]:
                    readers.setdefault(written[array.name], set()).add(layer)
        return readers


def _starts(lengths: Sequence[int]) -> Indices:
    """Where each of some lists starts, once they are joined end to end.

    >>> _starts([2, 3, 1]).tolist()
    [0, 2, 5]
    """
    return np.cumsum([0, *lengths])[:-1]
