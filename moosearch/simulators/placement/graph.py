"""A graph's costs on each device, and the activations between its layers."""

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
from moosearch.simulators.placement.machine import Machine, Unit

# Assumed for a CPU or a GPU, since only an NPU has measurements of graphs behind it.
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
    """The fields of `Costs` that follow from the shapes and the machine. Only matrices are pruned."""

    def costs_on(unit: Unit) -> LayerCosts:
        simulator = GraphSimulator(graph, groups, layers, [unit.device], _timing(unit), pooled=False)
        return simulator.costs(formats, np.zeros((len(layers), len(formats)))).layers

    by_unit = [costs_on(unit) for unit in machine.units]
    column = np.arange(len(machine) + 1) % len(machine)
    latency_ms = np.stack([costs.latency_ms[0] for costs in by_unit], axis=1)[:, column]
    seconds = np.pad(latency_ms / 1000, ((0, 1), (0, 0), (0, 0)))[..., None] * [f.latency for f in pruning]
    stored_bytes = np.pad(1e6 * by_unit[0].size_mb, ((0, 1), (0, 0)))[..., None] * [f.memory for f in pruning]
    working_w = np.array([unit.device.tdp_w - unit.idle_w for unit in machine.units])[column]
    prunable = np.array([bool(layer.matrices) and len(pruning) > 1 for layer in layers] + [False])
    return _activations(graph, groups, layers) | {
        "repeats": np.ones(1),
        "seconds": seconds[None],
        "joules": seconds * working_w[:, None, None],
        "held_bytes": np.broadcast_to(stored_bytes[:, None], seconds.shape),
        "stored_bytes": stored_bytes,
        "runtime_bytes": np.zeros(len(machine)),
        "group": np.where(prunable, np.cumsum(prunable) - 1, -1),
        "levels": np.full(prunable.sum(), len(pruning)),
        "removing_level": -1,
        "most_removed": 0,
        "anchor": np.zeros(0, dtype=np.intp),
        "blocks_in_order": False,
        "flops": np.array([sum(operation.flops for operation in layer.operations) for layer in layers]),
        "suits_gpu": np.array(
            [any(op.kind not in _UNSUITED_TO_GPU for op in own.operations) for own in layers]
        ),
        "depth": np.arange(len(layers)),
    }


@dataclass(frozen=True)
class _Roofline:
    """A launch, and the longest of a group's arithmetic, its weights and its activations."""

    launch_us: float

    def milliseconds(self, work: Work, device: Device) -> Floats:
        peak = device.peak_ops_per_s("fp16" if work.fmt.number == "float" else "int8")
        passes = 2 if work.fmt.activations == "int16" else 1
        moved_bytes = np.maximum(work.weight_bytes, work.activation_bytes)
        seconds = np.maximum(
            work.matrix_flops * passes / (peak * ARITHMETIC_SHARE),
            moved_bytes / (1e9 * device.bandwidth_gb_s * BANDWIDTH_SHARE),
        )
        return np.asarray(1e3 * seconds + self.launch_us / 1e3)


def _timing(unit: Unit) -> Timing:
    return built_in_efficiencies() if unit.kind == "npu" else _Roofline(_LAUNCH_US[unit.kind])


def _activations(graph: Graph, groups: Sequence[Group], layers: Sequence[GraphLayer]) -> dict[str, Any]:
    """The edges, and what each layer touches and keeps alive. Activations count at 16 bits."""
    host, buffers = len(layers), lifetimes(graph, groups)
    size = {own.array.name: activation_bytes(own.array, htp_formats()[UNCOMPRESSED]) for own in buffers}
    writer = dict.fromkeys(names(graph.inputs), host)
    readers: dict[str, dict[int, None]] = {name: {} for name in size}
    touched = np.zeros(len(layers))
    for index, layer in enumerate(layers):
        for inputs, outputs in (boundary(graph, groups[step]) for step in layer.steps):
            writer |= {array.name: index for array in outputs}
            touched[index] += sum(size[array.name] for array in (*inputs, *outputs))
            for array in inputs:
                readers[array.name][index] = None
    for name in readers.keys() & names(graph.outputs):
        readers[name][host] = None

    change = np.zeros(len(groups) + 1)
    for buffer in buffers:
        change[[buffer.first_step, buffer.last_step + 1]] += np.array([1, -1]) * size[buffer.array.name]
    live = change.cumsum()
    edges = [
        (number, writer[name], to, size[name]) for number, name in enumerate(size) for to in readers[name]
    ]
    activation, sender, receiver, message_bytes = map(np.array, zip(*edges, strict=True))
    return {
        "activation": activation,
        "sender": sender,
        "receiver": receiver,
        "message_bytes": message_bytes[None].astype(float),
        "activation_bytes": touched,
        "working_bytes": np.array([*(live[list(layer.steps)].max() for layer in layers), 0.0]),
    }
