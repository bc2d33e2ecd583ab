"""The time of one fused group on the HTP: its matrix unit, its memory, its vector units, and a launch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.formats import Format, family_formats
from moosearch.hardware.device import Device
from moosearch.inputs.documents import read_package_data
from moosearch.models.graph import MATRIX_KINDS, Array, Graph, Kind, Operation
from moosearch.models.tensors import TensorShape
from moosearch.simulators.htp.fusion import Group, boundary
from moosearch.simulators.htp.tiles import VectorPass, tiled_flops, vector_passes

UNCOMPRESSED = "FP16"
#: The precisions that the fit has measurements for, which a graph is searched with by default.
FITTED_PRECISIONS = ("FP16", "W8A16", "W8A8")
# Biases and the weights of norms are a fraction of a percent of a network.
_SMALL_WEIGHT_BYTES = 2
# A larger activation cannot stay in the tightly coupled memory between two groups.
_ON_CHIP_BYTES = 8 * 2**20
# These are worked out in wider numbers, whatever the activations are stored in.
_WIDE_PASSES = (VectorPass.NORM, VectorPass.SOFTMAX, VectorPass.RAGGED_SOFTMAX)


def htp_formats() -> dict[str, Format]:
    return family_formats("qnn")


class Timing(Protocol):
    def milliseconds(self, work: "Work", device: Device) -> Floats:
        """The time of each group."""


@dataclass(frozen=True)
class Efficiencies:
    """The HTP's `Timing`. A share can pass 1, since the catalogue has rates that were reached, not peaks."""

    fp16_share: float
    int8_share: float
    #: The share of the memory's bandwidth at which weights are read.
    bandwidth_share: float
    #: The input channels that a depthwise convolution takes as long as.
    depthwise_channels: float
    #: A launch and the vector units follow the processor's speed, so these are times its FP16 TFLOPS.
    launch_us_tflops: float
    #: GB/s for each of those TFLOPS, by the name of a `VectorPass`.
    vector_gb_s_per_tflops: Mapping[str, float]

    def milliseconds(self, work: "Work", device: Device) -> Floats:
        if work.fmt.number == "float":
            ops_per_s = device.peak_ops_per_s("fp16") * self.fp16_share
        else:
            # A 16-bit integer activation goes through the 8-bit multipliers in two halves.
            passes = 2 if work.fmt.activations == "int16" else 1
            ops_per_s = device.peak_ops_per_s("int8") * self.int8_share / passes
        matrix_s = (work.tiled_flops + self.depthwise_channels * work.depthwise_flops) / ops_per_s
        memory_s = (work.weight_bytes + work.spilled_bytes) / (
            1e9 * device.bandwidth_gb_s * self.bandwidth_share
        )
        vector_s = work.vector_bytes @ [1 / self.vector_bytes_per_s(device, kind) for kind in VectorPass]
        # Weights stream in behind the arithmetic. The vector units overlap with both, but only in part.
        return np.asarray(1e3 * np.hypot(np.maximum(matrix_s, memory_s), vector_s) + self.launch_ms(device))

    def launch_ms(self, device: Device) -> float:
        return self.launch_us_tflops / device.fp16_tflops / 1e3

    def vector_bytes_per_s(self, device: Device, kind: VectorPass = VectorPass.PLAIN) -> float:
        return 1e9 * self.vector_gb_s_per_tflops[kind] * device.fp16_tflops


def built_in_fit() -> Mapping[str, Any]:
    """The fitted ``efficiencies``, the ``devices`` that they were fitted on, and their errors."""
    fit: Mapping[str, Any] = read_package_data(__package__, "fit.json")
    return fit


def built_in_efficiencies() -> Efficiencies:
    return Efficiencies(**built_in_fit()["efficiencies"])


@dataclass(frozen=True)
class Work:
    """What each group has to do in one format."""

    fmt: Format
    matrix_flops: Floats
    #: The same in whole tiles, with depthwise convolutions apart.
    tiled_flops: Floats
    depthwise_flops: Floats
    weight_bytes: Floats
    #: Activations too large to stay on the chip.
    spilled_bytes: Floats
    #: All that it reads and writes, on the chip or off it.
    activation_bytes: Floats
    #: [group, `VectorPass`]
    vector_bytes: Floats


def group_work(graph: Graph, groups: Sequence[Group], fmt: Format) -> Work:
    widths = {kind: 2 if kind in _WIDE_PASSES else activation_element_bytes(fmt) for kind in VectorPass}
    rows = []
    for group in groups:
        operations = [graph.operations[index] for index in group]
        inputs, outputs = boundary(graph, group)
        moved = [activation_bytes(array, fmt) for array in (*inputs, *outputs)]
        weights = sum(op.share_read * weight_bytes(op, w, fmt) for op in operations for w in op.weights)
        elements = vector_passes(graph, operations, is_integer=fmt.number != "float")
        rows.append(
            (
                sum(op.flops for op in operations if op.kind in (*MATRIX_KINDS, Kind.UNKNOWN)),
                sum(tiled_flops(op) for op in operations if op.kind is not Kind.DEPTHWISE),
                sum(tiled_flops(op) for op in operations if op.kind is Kind.DEPTHWISE),
                weights,
                sum(size for size in moved if size > _ON_CHIP_BYTES),
                sum(moved),
                *(elements.get(kind, 0) * width for kind, width in widths.items()),
            )
        )
    flops, tiled, depthwise, stored, spilled, traffic, *passes = np.array(rows, dtype=float).T
    return Work(fmt, flops, tiled, depthwise, stored, spilled, traffic, np.column_stack(passes))


def activation_element_bytes(fmt: Format) -> int:
    return 1 if fmt.activations == "int8" else 2


def activation_bytes(array: Array, fmt: Format) -> float:
    return array.elements * activation_element_bytes(fmt) if array.quantisable else array.bytes


def weight_bytes(operation: Operation, weight: Array, fmt: Format) -> int:
    """A matrix is stored in ``fmt``, with a scale for each output channel."""
    if weight not in operation.matrices:
        return _SMALL_WEIGHT_BYTES * weight.elements
    # A matmul's weight may be stored either way round.
    is_transposed = operation.kind is Kind.MATMUL and weight.shape[0] != weight.shape[-1]
    is_transposed &= weight.shape[-1:] == operation.outputs[0].shape[-1:]
    channels = weight.shape[-1 if is_transposed else 0]
    return fmt.stored_bytes(TensorShape(operation.op_type, channels, weight.elements // channels))
