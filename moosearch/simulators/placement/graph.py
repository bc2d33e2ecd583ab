"""A graph's costs on each device, and the activations between its layers.

An NPU's times come from the fitted simulator of `moosearch.simulators.htp`. No graph has been measured on a
CPU or a GPU, so those get a plain roofline with assumed efficiencies. Every device draws its TDP while it
works.
A graph has no blocks, so its sites are its layers and then the program on the host.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.formats import Format
from moosearch.hardware.device import Device
from moosearch.models.graph import Graph, Kind, names
from moosearch.simulators.htp.costs import LayerCosts
from moosearch.simulators.htp.factors import Factor
from moosearch.simulators.htp.fusion import Group, boundary
from moosearch.simulators.htp.graph_costs import GraphSimulator
from moosearch.simulators.htp.kernels import (
    UNCOMPRESSED,
    Timing,
    Work,
    activation_bytes,
    built_in_efficiencies,
    htp_formats,
)
from moosearch.simulators.htp.layers import GraphLayer
from moosearch.simulators.htp.memory_pool import lifetimes
from moosearch.simulators.placement.costs import NO_GROUP, NO_LEVEL, column_devices
from moosearch.simulators.placement.machine import HOST, Machine, Unit

# These three are assumed for a CPU or a GPU, and are not measured.
#: The shares of its peak arithmetic and of its peak bandwidth that a device reaches.
ARITHMETIC_SHARE, BANDWIDTH_SHARE = 0.5, 0.75
_LAUNCH_US = {"cpu": 2.0, "gpu": 5.0}
#: Scattered reads, pure data movement, and whatever is not known to have a kernel there.
_UNSUITED_TO_GPU = (Kind.LOOKUP, Kind.COPY, Kind.UNKNOWN)


def graph_tables(
    graph: Graph,
    groups: Sequence[Group],
    layers: Sequence[GraphLayer],
    machine: Machine,
    formats: Sequence[Format],
    pruning: Sequence[Factor],
) -> dict[str, Any]:
    """The fields of `Costs` that follow from the shapes and the machine.

    Args:
        groups: The fused groups of operations, each of which is one step of the graph.
        layers: The groups as they are placed. Each layer with a matrix is a pruning group of its own.
        pruning: The factors of each pruning level on time and on size.
    """

    def costs_on(unit: Unit) -> LayerCosts:
        simulator = GraphSimulator(graph, groups, layers, [unit.device], _timing(unit), pooled=False)
        no_penalty = np.zeros((len(layers), len(formats)))
        return simulator.costs(formats, no_penalty).layers

    on_device = [costs_on(unit) for unit in machine.units]
    device_of_column = column_devices(len(machine))
    latency_ms = np.stack([on_device[device].latency_ms[0] for device in device_of_column], axis=1)
    seconds = with_program_site(latency_ms / 1000)[..., None] * [factor.latency for factor in pruning]
    unpruned_bytes = with_program_site(1e6 * on_device[HOST].size_mb)
    stored_bytes = unpruned_bytes[..., None] * [factor.memory for factor in pruning]
    working_w = np.array([unit.device.tdp_w - unit.idle_w for unit in machine.units])[device_of_column]
    is_prunable = with_program_site(np.array([bool(layer.matrices) and len(pruning) > 1 for layer in layers]))
    return {
        "repeats": np.ones(1),
        "seconds": seconds[None],
        "joules": seconds * working_w[:, None, None],
        "held_bytes": np.broadcast_to(stored_bytes[:, None], seconds.shape),
        "stored_bytes": stored_bytes,
        "runtime_bytes": np.zeros(len(machine)),
        "group": np.where(is_prunable, np.cumsum(is_prunable) - 1, NO_GROUP),
        "levels": np.full(int(is_prunable.sum()), len(pruning)),
        "removing_level": NO_LEVEL,
        "most_removed": 0,
        "anchor": np.zeros(0, dtype=np.intp),
        "blocks_in_order": False,
        "flops": np.array([sum(operation.flops for operation in layer.operations) for layer in layers]),
        "suits_gpu": np.array([_suits_gpu(layer) for layer in layers]),
        "depth": np.arange(len(layers)),
        **_activation_tables(graph, groups, layers),
    }


def with_program_site(by_layer: Floats) -> Floats:
    """A table [layer, ...] as [site, ...], with zeros for the program on the host."""
    return np.concatenate([by_layer, np.zeros_like(by_layer[:1])])


@dataclass(frozen=True)
class _Roofline:
    """A group takes one launch, plus the longest of computing, reading weights and moving activations."""

    launch_us: float

    def milliseconds(self, work: Work, device: Device) -> Floats:
        peak_ops_per_s = device.peak_ops_per_s("fp16" if work.fmt.number == "float" else "int8")
        # A 16-bit integer activation takes two 8-bit products.
        products = 2 if work.fmt.activations == "int16" else 1
        arithmetic_s = work.matrix_flops * products / (peak_ops_per_s * ARITHMETIC_SHARE)
        moved_bytes = np.maximum(work.weight_bytes, work.activation_bytes)
        traffic_s = moved_bytes / (1e9 * device.bandwidth_gb_s * BANDWIDTH_SHARE)
        return np.asarray(1e3 * np.maximum(arithmetic_s, traffic_s) + self.launch_us / 1e3)


def _timing(unit: Unit) -> Timing:
    return built_in_efficiencies() if unit.kind == "npu" else _Roofline(_LAUNCH_US[unit.kind])


def _suits_gpu(layer: GraphLayer) -> bool:
    return any(operation.kind not in _UNSUITED_TO_GPU for operation in layer.operations)


def _activation_tables(graph: Graph, groups: Sequence[Group], layers: Sequence[GraphLayer]) -> dict[str, Any]:
    """The edges, and the activations that each layer touches and keeps alive. They count at 16 bits."""
    program = len(layers)
    buffers, uncompressed = lifetimes(graph, groups), htp_formats()[UNCOMPRESSED]
    # These three tables go by an activation's name.
    size_bytes = {buffer.array.name: activation_bytes(buffer.array, uncompressed) for buffer in buffers}
    writer = dict.fromkeys(names(graph.inputs), program)
    readers: dict[str, set[int]] = {name: set() for name in size_bytes}
    touched_bytes = np.zeros(len(layers))
    for site, layer in enumerate(layers):
        for step in layer.steps:
            inputs, outputs = boundary(graph, groups[step])
            for array in inputs:
                readers[array.name].add(site)
            for array in outputs:
                writer[array.name] = site
            touched_bytes[site] += sum(size_bytes[array.name] for array in (*inputs, *outputs))
    for name in readers.keys() & names(graph.outputs):
        readers[name].add(program)

    change_bytes = np.zeros(len(groups) + 1)
    for buffer in buffers:
        change_bytes[buffer.first_step] += size_bytes[buffer.array.name]
        change_bytes[buffer.last_step + 1] -= size_bytes[buffer.array.name]
    live_bytes_by_step = change_bytes.cumsum()
    live_bytes = np.array([live_bytes_by_step[list(layer.steps)].max() for layer in layers])

    numbers, senders, receivers, message_bytes = [], [], [], []
    for number, name in enumerate(size_bytes):
        for reader in sorted(readers[name]):
            numbers.append(number)
            senders.append(writer[name])
            receivers.append(reader)
            message_bytes.append(size_bytes[name])
    return {
        "activation": np.array(numbers),
        "sender": np.array(senders),
        "receiver": np.array(receivers),
        "message_bytes": np.array([message_bytes], dtype=float),
        "activation_bytes": touched_bytes,
        "working_bytes": with_program_site(live_bytes),
    }
