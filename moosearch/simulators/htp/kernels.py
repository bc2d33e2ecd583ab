"""The time of one fused group on the HTP: its matrix unit, its memory, its vector units, and a launch.

The model is a roofline (Williams, Waterman and Patterson, 2009) with a third resource::

    time = sqrt(max(matrix time, memory time)^2 + vector time^2) + launch

Weights stream in behind the arithmetic, so only the longer of those two counts. The vector units overlap with
both, but only in part, and the root of the squares lies between the maximum and the sum.

`group_work` counts what each group has to do, and `Efficiencies` turns that into time. Its rates are fitted
to the latencies of whole networks by ``benchmarks/htp_fit.py``, and stored in ``data/fit.json``.
``docs/validation/snapdragon.md`` has the measurements and the errors.
"""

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
#: Biases and the weights of norms stay at 16 bits in every format. They are under a percent of a network.
_SMALL_WEIGHT_BYTES = 2
#: The assumed size of the HTP's tightly coupled memory. A larger activation goes to the main memory between
#: two groups. The size was held fixed in the fit, so changing it calls for a new fit.
_ON_CHIP_BYTES = 8 * 2**20
#: These passes work in 16 bits, whatever the activations are stored in.
_WIDE_PASSES = (VectorPass.NORM, VectorPass.SOFTMAX, VectorPass.RAGGED_SOFTMAX)
_WIDE_BYTES = 2


def htp_formats() -> dict[str, Format]:
    """The formats of the HTP by name, from the least compressed to the most."""
    return family_formats("qnn")


def uncompressed_format() -> Format:
    return htp_formats()[UNCOMPRESSED]


@dataclass(frozen=True)
class Work:
    """What each group has to do in one format. Each array has an entry for each group."""

    fmt: Format
    #: The arithmetic of its matrix products, as the graph states it.
    matrix_flops: Floats
    #: The same rounded up to whole tiles, without depthwise convolutions.
    tiled_flops: Floats
    #: That of its depthwise convolutions, in whole tiles.
    depthwise_flops: Floats
    #: The weights that it reads.
    weight_bytes: Floats
    #: The activations that it reads or writes and that are too large to stay on the chip.
    spilled_bytes: Floats
    #: All the activations that it reads and writes, on the chip or off it.
    activation_bytes: Floats
    #: [group, `VectorPass`]: what it puts through the vector units.
    vector_bytes: Floats


class Timing(Protocol):
    """A way to turn work into time."""

    def milliseconds(self, work: Work, device: Device) -> Floats:
        """[group]: the time of each group on ``device``."""


@dataclass(frozen=True)
class Efficiencies:
    """The HTP's `Timing`: the fitted parameters of the formula at the top of this module.

    The launch and the vector units are taken to follow the processor's speed, so they are stated relative to
    its FP16 TFLOPS.
    """

    #: The matrix unit's rate, as a share of the catalogue's. A share can pass 1, since the catalogue has
    #: rates that others reached, not peaks.
    fp16_share: float
    int8_share: float
    #: The share of the memory's bandwidth at which weights are read.
    bandwidth_share: float
    #: A depthwise convolution takes as long as a full one with this many input channels.
    depthwise_channels: float
    #: The microseconds of a launch, times the device's TFLOPS.
    launch_us_tflops: float
    #: By the name of a `VectorPass`, its GB/s for each of the device's TFLOPS.
    vector_gb_s_per_tflops: Mapping[str, float]

    def milliseconds(self, work: Work, device: Device) -> Floats:
        """[group]: the time of each group on ``device``."""
        flops = work.tiled_flops + self.depthwise_channels * work.depthwise_flops
        matrix_s = flops / self._matrix_ops_per_s(work.fmt, device)
        memory_bytes_per_s = 1e9 * device.bandwidth_gb_s * self.bandwidth_share
        memory_s = (work.weight_bytes + work.spilled_bytes) / memory_bytes_per_s
        vector_s_per_byte = [1 / self.vector_bytes_per_s(device, kind) for kind in VectorPass]
        vector_s = work.vector_bytes @ vector_s_per_byte
        busy_s = np.hypot(np.maximum(matrix_s, memory_s), vector_s)
        return np.asarray(1e3 * busy_s + self.launch_ms(device))

    def plain_pass_ms(self, moved_bytes: Floats, device: Device) -> Floats:
        """The time of a launch in which the vector units only read and write ``moved_bytes``."""
        return 1e3 * moved_bytes / self.vector_bytes_per_s(device) + self.launch_ms(device)

    def launch_ms(self, device: Device) -> float:
        return self.launch_us_tflops / device.fp16_tflops / 1e3

    def vector_bytes_per_s(self, device: Device, kind: VectorPass = VectorPass.PLAIN) -> float:
        return 1e9 * self.vector_gb_s_per_tflops[kind] * device.fp16_tflops

    def _matrix_ops_per_s(self, fmt: Format, device: Device) -> float:
        if fmt.number == "float":
            return device.peak_ops_per_s("fp16") * self.fp16_share
        # A 16-bit integer activation goes through the 8-bit multipliers in two halves.
        passes = 2 if fmt.activations == "int16" else 1
        return device.peak_ops_per_s("int8") * self.int8_share / passes


def built_in_fit() -> Mapping[str, Any]:
    """The fitted ``efficiencies``, the ``devices`` that they were fitted on, and their errors."""
    fit: Mapping[str, Any] = read_package_data(__package__, "fit.json")
    return fit


def built_in_efficiencies() -> Efficiencies:
    return Efficiencies(**built_in_fit()["efficiencies"])


def group_work(graph: Graph, groups: Sequence[Group], fmt: Format) -> Work:
    """Count the work of each of ``groups``, with the weights and activations of all of them in ``fmt``."""
    count = len(groups)
    work = Work(
        fmt,
        matrix_flops=np.zeros(count),
        tiled_flops=np.zeros(count),
        depthwise_flops=np.zeros(count),
        weight_bytes=np.zeros(count),
        spilled_bytes=np.zeros(count),
        activation_bytes=np.zeros(count),
        vector_bytes=np.zeros((count, len(VectorPass))),
    )
    element_bytes = {
        kind: _WIDE_BYTES if kind in _WIDE_PASSES else activation_element_bytes(fmt) for kind in VectorPass
    }
    for step, group in enumerate(groups):
        operations = [graph.operations[index] for index in group]
        work.matrix_flops[step] = sum(
            op.flops for op in operations if op.kind in (*MATRIX_KINDS, Kind.UNKNOWN)
        )
        work.tiled_flops[step] = sum(tiled_flops(op) for op in operations if op.kind is not Kind.DEPTHWISE)
        work.depthwise_flops[step] = sum(tiled_flops(op) for op in operations if op.kind is Kind.DEPTHWISE)
        work.weight_bytes[step] = sum(
            op.share_read * weight_bytes(op, weight, fmt) for op in operations for weight in op.weights
        )

        inputs, outputs = boundary(graph, group)
        moved_bytes = [activation_bytes(array, fmt) for array in (*inputs, *outputs)]
        work.activation_bytes[step] = sum(moved_bytes)
        work.spilled_bytes[step] = sum(size for size in moved_bytes if size > _ON_CHIP_BYTES)

        elements = vector_passes(graph, operations, is_integer=fmt.number != "float")
        work.vector_bytes[step] = [elements.get(kind, 0) * size for kind, size in element_bytes.items()]
    return work


def activation_element_bytes(fmt: Format) -> int:
    return 1 if fmt.activations == "int8" else 2


def activation_bytes(array: Array, fmt: Format) -> float:
    """The size of an activation that a layer in ``fmt`` writes. Indices and masks keep their own size."""
    return array.elements * activation_element_bytes(fmt) if array.quantisable else array.bytes


def weight_bytes(operation: Operation, weight: Array, fmt: Format) -> int:
    """The size of a weight of ``operation``. A matrix is in ``fmt``, with a scale for each output channel."""
    if weight not in operation.matrices:
        return _SMALL_WEIGHT_BYTES * weight.elements
    channels = _output_channels(operation, weight)
    return fmt.stored_bytes(TensorShape(operation.op_type, channels, weight.elements // channels))


def _output_channels(operation: Operation, matrix: Array) -> int:
    """They are the matrix's first axis, unless a matmul stores it the other way round."""
    ends_like_output = matrix.shape[-1:] == operation.outputs[0].shape[-1:]
    if operation.kind is Kind.MATMUL and ends_like_output:
        return matrix.shape[-1]
    return matrix.shape[0]
