"""What an operation asks of the HTP, which keeps activations in tiles of channels and positions."""

import math
from collections.abc import Sequence
from enum import StrEnum

from moosearch.models.graph import Graph, Kind, Operation

_TILE_CHANNELS, _TILE_SIDE = 32, 4
_NATIVE_RANK = 4
_MOST_IMAGE_CHANNELS = 4
# These only bound a value, which storing it does anyway.
_CLAMPS = ("Relu", "Clip")
_ARITHMETIC = (Kind.ELEMENTWISE, Kind.BIAS, Kind.SCALE)
# A scale, a position bias and a mask.
_MOST_STEPS_INTO_SOFTMAX = 3


class VectorPass(StrEnum):
    """The kinds of work on the vector units, each with a rate of its own."""

    #: Writing a result, adding two, or copying one.
    PLAIN = "plain"
    #: A function such as GELU or SiLU.
    CURVE = "curve"
    NORM = "norm"
    SOFTMAX = "softmax"
    #: What a softmax adds when its rows do not fill whole tiles, with the repacking around it.
    RAGGED_SOFTMAX = "ragged_softmax"
    #: Copying an array of more axes than the processor has.
    HIGH_RANK_COPY = "high_rank_copy"
    #: Spreading an input's few channels over tiles.
    IMAGE_INPUT = "image_input"


def has_attention(graph: Graph) -> bool:
    """Whether it multiplies one activation by another. Such networks are the harder to predict."""
    return any(op.kind is Kind.MATMUL and not op.matrices for op in graph.operations)


def tiled_flops(operation: Operation) -> float:
    """Its arithmetic on the matrix unit, where a tile that is partly filled takes as long as a full one."""
    if operation.kind in (Kind.MATMUL, Kind.UNKNOWN):
        return operation.flops
    if operation.kind not in (Kind.CONVOLUTION, Kind.DEPTHWISE):
        return 0.0
    kernel = operation.weights[0].shape if operation.weights else ()
    if len(kernel) < 3 or not operation.flops:
        return operation.flops
    flops = operation.flops * _padding(kernel[0], _TILE_CHANNELS)
    flops *= math.prod(_padding(side, _TILE_SIDE) for side in operation.outputs[0].shape[2:])
    if operation.kind is Kind.DEPTHWISE:
        return flops
    # Of an image's few channels, a row of the kernel shares one tile.
    depth = kernel[1] * kernel[-1] if kernel[1] <= _MOST_IMAGE_CHANNELS else kernel[1]
    return flops * _padding(depth, _TILE_CHANNELS)


def _padding(length: int, tile: int) -> float:
    """
    >>> _padding(7, 4) == 8 / 7, _padding(64, 32)
    (True, 1.0)
    """
    return math.ceil(length / tile) * tile / length


def vector_passes(graph: Graph, group: Sequence[Operation], *, is_integer: bool) -> dict[VectorPass, int]:
    """The elements that a fused group puts through each kind of pass."""
    kinds = _passes_of(graph, group[0], is_integer)
    if any(op.kind is Kind.ACTIVATION and op.op_type not in _CLAMPS for op in group):
        kinds.append(VectorPass.CURVE)
    written = sum(array.elements for array in group[-1].outputs)
    images = [
        array.elements
        for array in group[0].inputs
        if array.name not in graph.producer
        and len(array.shape) == _NATIVE_RANK
        and min(array.shape[1], array.shape[-1]) <= _MOST_IMAGE_CHANNELS < array.shape[2]
        and graph.operations[graph.consumers[array.name][0]] is group[0]
    ]
    return dict.fromkeys(kinds, written) | {VectorPass.IMAGE_INPUT: sum(images)}


def _passes_of(graph: Graph, operation: Operation, is_integer: bool) -> list[VectorPass]:
    shape = operation.outputs[0].shape
    match operation.kind:
        case Kind.SOFTMAX:
            is_ragged = bool(shape and shape[-1] % _TILE_CHANNELS)
            return [VectorPass.SOFTMAX, *[VectorPass.RAGGED_SOFTMAX] * is_ragged]
        case Kind.NORM:
            return [VectorPass.NORM]
        case Kind.BATCH_NORM if is_integer:
            return [VectorPass.NORM]
        case Kind.COPY if operation.op_type == "Concat":
            # Its parts are written in place.
            return []
        case Kind.COPY if max(len(shape), len(operation.inputs[0].shape)) > _NATIVE_RANK:
            return [VectorPass.HIGH_RANK_COPY]
        case Kind.ACTIVATION if operation.op_type in _CLAMPS:
            return []
    return [] if _runs_within_softmax(graph, operation) else [VectorPass.PLAIN]


def _runs_within_softmax(graph: Graph, operation: Operation) -> bool:
    for _ in range(_MOST_STEPS_INTO_SOFTMAX):
        readers = graph.consumers[operation.outputs[0].name]
        if operation.kind not in _ARITHMETIC or len(readers) != 1:
            return False
        operation = graph.operations[readers[0]]
        if operation.kind is Kind.SOFTMAX:
            return True
    return False
