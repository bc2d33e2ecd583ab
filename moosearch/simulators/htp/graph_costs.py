"""What each format costs each layer of a graph, with fusion and the memory pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.formats import Format
from moosearch.hardware.device import Device
from moosearch.models.graph import Graph, names
from moosearch.simulators.htp.costs import Buffers, Conversions, LayerCosts, Savings
from moosearch.simulators.htp.fusion import Group, boundary
from moosearch.simulators.htp.kernels import (
    UNCOMPRESSED,
    Efficiencies,
    Timing,
    Work,
    activation_bytes,
    group_work,
    htp_formats,
    weight_bytes,
)
from moosearch.simulators.htp.layers import GraphLayer
from moosearch.simulators.htp.memory_pool import lifetimes, plan_slots


@dataclass(frozen=True)
class GraphCosts:
    layers: LayerCosts
    savings: Savings
    #: None without a pool.
    pool: Buffers | None

    def scaled(self, latency: Floats, memory: Floats, penalty: Floats) -> "GraphCosts":
        """Costs of a single format, turned into those of options with these factors on it."""
        layers, savings = self.layers, self.savings
        return GraphCosts(
            replace(
                layers,
                latency_ms=layers.latency_ms * latency,
                size_mb=layers.size_mb * memory,
                memory_mb=layers.memory_mb * memory,
                penalty=penalty,
            ),
            Savings(
                savings.fused_latency_ms * latency,
                savings.fused_traffic_mb * memory,
                savings.activations_mb * memory,
            ),
            self.pool and replace(self.pool, megabytes=self.pool.megabytes * memory),
        )


@dataclass(frozen=True)
class GraphSimulator:
    """``graph`` has no views, and ``groups`` are in running order."""

    graph: Graph
    groups: Sequence[Group]
    layers: Sequence[GraphLayer]
    devices: Sequence[Device]
    timing: Timing
    pooled: bool

    def costs(self, formats: Sequence[Format], penalty: Floats) -> GraphCosts:
        """``penalty`` is [layer, format]."""
        alone = [(index,) for group in self.groups for index in group]
        owner = self._layer_of_step()
        owner_alone = np.repeat(owner, [len(group) for group in self.groups])
        latency_ms, traffic_mb = self._run([group_work(self.graph, self.groups, f) for f in formats], owner)
        unfused_ms, unfused_mb = self._run([group_work(self.graph, alone, f) for f in formats], owner_alone)
        base_ms, _ = self._run([group_work(self.graph, self.groups, htp_formats()[UNCOMPRESSED])], owner)
        size_mb = np.array(
            [
                [sum(weight_bytes(*pair, f) for pair in layer.stored) / 1e6 for f in formats]
                for layer in self.layers
            ]
        )
        activations_mb = np.array(
            [
                [sum(activation_bytes(array, f) for array in layer.activations) / 1e6 for f in formats]
                for layer in self.layers
            ]
        )
        pool, held_mb = self._pool(formats) if self.pooled else (None, activations_mb)
        return GraphCosts(
            LayerCosts(base_ms[:, :, 0], latency_ms, size_mb, size_mb + held_mb, penalty),
            Savings(unfused_ms - latency_ms, unfused_mb - traffic_mb, activations_mb),
            pool,
        )

    def conversions(
        self,
        types: Sequence[str],
        element_bytes: Sequence[float],
        each_ms: float | None,
        efficiencies: Efficiencies,
    ) -> Conversions:
        """For options with these activation types. Without ``each_ms``, one is a launch and its traffic."""
        writer, owner = self._writers(), self._layer_of_step()
        readers: dict[str, set[int]] = {}
        elements: dict[str, int] = {}
        for step, group in enumerate(self.groups):
            for array in boundary(self.graph, group)[0]:
                if array.quantisable and owner[step] != writer[array.name]:
                    readers.setdefault(array.name, set()).add(int(owner[step]))
                    elements[array.name] = array.elements
        _, first_option, type_of_option = np.unique(types, return_index=True, return_inverse=True)
        widths = np.array(element_bytes)[first_option]
        moved_bytes = np.multiply.outer(list(elements.values()), np.add.outer(widths, widths))
        charge_ms = np.array(
            [
                1e3 * moved_bytes / efficiencies.vector_bytes_per_s(d) + efficiencies.launch_ms(d)
                for d in self.devices
            ]
        )
        return Conversions(
            activation_type=type_of_option,
            writer=np.array([writer[name] for name in readers], dtype=np.intp),
            reader_starts=np.cumsum([0, *map(len, readers.values())])[:-1],
            readers=np.array(
                [layer for layers in readers.values() for layer in sorted(layers)], dtype=np.intp
            ),
            each_ms=(charge_ms if each_ms is None else np.full_like(charge_ms, each_ms))
            * (1 - np.eye(len(widths))),
        )

    def _run(self, works: list[Work], owner: Indices) -> tuple[Floats, Floats]:
        """Milliseconds as [device, layer, format], and megabytes of activations moved as [layer, format]."""

        def by_layer(columns: list[Floats]) -> Floats:
            return np.column_stack([np.bincount(owner, column, len(self.layers)) for column in columns])

        times = [by_layer([self.timing.milliseconds(work, d) for work in works]) for d in self.devices]
        return np.array(times), by_layer([work.activation_bytes / 1e6 for work in works])

    def _pool(self, formats: Sequence[Format]) -> tuple[Buffers, Floats]:
        """The pool, and [layer, format] parts whose sum is never above its peak.

        Those parts are each slot's mean over its largest buffers, which is exact while those share a format.
        """
        buffers, writer = lifetimes(self.graph, self.groups), self._writers()
        base = [activation_bytes(buffer.array, htp_formats()[UNCOMPRESSED]) for buffer in buffers]
        slots = plan_slots(buffers, base)
        arrays = [buffers[index].array for slot in slots for index in slot]
        pool = Buffers(
            layer=np.array([writer[array.name] for array in arrays]),
            megabytes=np.array([[activation_bytes(array, fmt) / 1e6 for fmt in formats] for array in arrays]),
            slot_starts=np.cumsum([0, *map(len, slots)])[:-1],
        )
        largest = [np.array([base[index] == base[slot[0]] for index in slot]) for slot in slots]
        shares = np.concatenate([is_largest / is_largest.sum() for is_largest in largest])
        least_mb = np.zeros((len(self.layers), len(formats)))
        np.add.at(least_mb, pool.layer, shares[:, None] * pool.megabytes)
        return pool, least_mb

    def _layer_of_step(self) -> Indices:
        owner = np.zeros(len(self.groups), dtype=np.intp)
        for index, layer in enumerate(self.layers):
            owner[list(layer.steps)] = index
        return owner

    def _writers(self) -> dict[str, int]:
        return {name: index for index, layer in enumerate(self.layers) for name in names(layer.activations)}
