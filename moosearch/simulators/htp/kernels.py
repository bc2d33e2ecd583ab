"""The time of one fused group on the HTP: a roofline with three roofs, and a launch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.formats import Format, family_formats
from moosearch.hardware.device import Device
from moosearch.inputs.documents import read_package_data
from moosearch.models.graph import MATRIX_KINDS, Array, Graph, Kind, Operation
from moosearch.models.tensors import TensorShape
from moosearch.simulators.htp.fusion import Group, boundary

UNCOMPRESSED = "FP16"
#: The precisions that the fit has measurements for, which a graph is searched with by default.
FITTED_PRECISIONS = ("FP16", "W8A16", "W8A8")
# Biases and the weights of norms are a fraction of a percent of a network.
_SMALL_WEIGHT_BYTES = 2


def htp_formats() -> dict[str, Format]:
    return family_formats("qnn")


@dataclass(frozen=True)
class Efficiencies:
    #: The share of its peak that the matrix unit reaches.
    arithmetic_share: float
    #: The share of the memory's bandwidth at which weights are read.
    bandwidth_share: float
    #: Activations move at a rate that follows the processor's speed: GB/s for each TFLOPS of its FP16 peak.
    activation_gb_s_per_tflops: float
    launch_us: float

    def activation_bytes_per_s(self, device: Device) -> float:
        return 1e9 * self.activation_gb_s_per_tflops * device.fp16_tflops


def built_in_fit() -> Mapping[str, Any]:
    """The fitted ``efficiencies``, the ``devices`` that they were fitted on, and their errors."""
    fit: Mapping[str, Any] = read_package_data(__package__, "fit.json")
    return fit


@dataclass(frozen=True)
class Work:
    """What each group has to do in one format."""

    fmt: Format
    matrix_flops: Floats
    weight_bytes: Floats
    activation_bytes: Floats

    def milliseconds(self, device: Device, efficiencies: Efficiencies) -> Floats:
        peak = device.peak_ops_per_s("fp16" if self.fmt.number == "float" else "int8")
        # A 16-bit integer activation goes through the 8-bit multipliers in two halves.
        passes = 2 if self.fmt.activations == "int16" else 1
        roofs_s = (
            self.matrix_flops * passes / (peak * efficiencies.arithmetic_share),
            self.weight_bytes / (1e9 * device.bandwidth_gb_s * efficiencies.bandwidth_share),
            self.activation_bytes / efficiencies.activation_bytes_per_s(device),
        )
        return np.asarray(1e3 * np.maximum.reduce(roofs_s) + efficiencies.launch_us / 1e3)


def group_work(graph: Graph, groups: Sequence[Group], fmt: Format) -> Work:
    rows = []
    for group in groups:
        operations = [graph.operations[index] for index in group]
        inputs, outputs = boundary(graph, group)
        rows.append(
            (
                sum(op.flops for op in operations if op.kind in (*MATRIX_KINDS, Kind.UNKNOWN)),
                sum(op.share_read * weight_bytes(op, w, fmt) for op in operations for w in op.weights),
                sum(activation_bytes(array, fmt) for array in (*inputs, *outputs)),
            )
        )
    return Work(fmt, *np.array(rows, dtype=float).T)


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
