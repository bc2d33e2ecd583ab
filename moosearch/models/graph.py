"""A network as operations in the order in which they run, with their shapes, arithmetic and weights."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any


class Kind(StrEnum):
    """What an operation does, as far as its cost depends on it."""

    CONVOLUTION = "convolution"
    #: A convolution in which each output channel sees one input channel.
    DEPTHWISE = "depthwise"
    MATMUL = "matmul"
    #: Reads some rows of a table, as an embedding does.
    LOOKUP = "lookup"
    #: A scale and a shift for each channel, which can be folded into the weights before it.
    BATCH_NORM = "batch_norm"
    #: Adds a constant.
    BIAS = "bias"
    #: Multiplies by a constant.
    SCALE = "scale"
    #: Normalises by statistics of the data itself.
    NORM = "norm"
    ACTIVATION = "activation"
    SOFTMAX = "softmax"
    ELEMENTWISE = "elementwise"
    POOL = "pool"
    #: Moves data without arithmetic.
    COPY = "copy"
    #: Gives the same bytes another shape or name, and costs nothing.
    VIEW = "view"
    UNKNOWN = "unknown"


#: The kinds that are multiply-accumulates, and run on a matrix unit.
MATRIX_KINDS = (Kind.CONVOLUTION, Kind.DEPTHWISE, Kind.MATMUL)


@dataclass(frozen=True)
class Array:
    """A weight or an activation. Its name is unique in its graph."""

    name: str
    shape: tuple[int, ...]
    #: The size of one element in the model as it was given.
    element_bytes: float = 4.0
    #: Indices and masks keep their size at every precision.
    quantisable: bool = True
    #: Whether it exists only within a fused node, so that the model's file has no tensor of this name.
    is_internal: bool = False

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> float:
        return self.elements * self.element_bytes


@dataclass(frozen=True)
class Operation:
    name: str
    #: The ONNX operator, such as ``Conv``.
    op_type: str
    kind: Kind
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]
    #: Its constants. For a convolution, a matmul or a look-up, the first is the matrix.
    weights: tuple[Array, ...] = ()
    #: A multiply-accumulate counts as two.
    flops: float = 0.0
    #: The share of its weights that one run reads: under 1 for look-ups and for experts.
    share_read: float = 1.0
    #: The transformer block that it belongs to.
    block: int | None = None
    #: The fused node of the model's file, if this is one of the several operations that stand for it.
    part_of: str | None = None

    @property
    def parameters(self) -> int:
        """Its weights' elements, whether or not another operation shares them."""
        return sum(weight.elements for weight in self.weights)

    @property
    def matrices(self) -> tuple[Array, ...]:
        """The weights that a precision applies to. Biases and the scales of norms are not among them."""
        if self.kind not in (*MATRIX_KINDS, Kind.LOOKUP, Kind.UNKNOWN):
            return ()
        return tuple(weight for weight in self.weights if weight.elements > max(weight.shape, default=1))


@dataclass(frozen=True)
class Graph:
    """One run of a network. Every operation comes after those whose outputs it takes."""

    name: str
    operations: tuple[Operation, ...]
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]
    #: What had to be assumed in reading it, one sentence each.
    notes: tuple[str, ...] = ()
    #: Why its costs may be far off, one sentence each.
    warnings: tuple[str, ...] = ()

    @cached_property
    def stored_weights(self) -> tuple[tuple[Array, ...], ...]:
        """For each operation, the weights that it is the first to use. So a shared one appears once."""
        seen: set[str] = set()
        stored = []
        for operation in self.operations:
            own = {weight.name: weight for weight in operation.weights if weight.name not in seen}
            seen.update(own)
            stored.append(tuple(own.values()))
        return tuple(stored)

    @cached_property
    def producer(self) -> dict[str, int]:
        """The index of the operation that writes each activation. The graph's inputs have none."""
        return {array.name: index for index, op in enumerate(self.operations) for array in op.outputs}

    @cached_property
    def consumers(self) -> dict[str, list[int]]:
        """The indices of the operations that read each activation, in order."""
        readers: dict[str, list[int]] = {name: [] for name in (*self.producer, *names(self.inputs))}
        for index, operation in enumerate(self.operations):
            for name in dict.fromkeys(names(operation.inputs)):
                readers[name].append(index)
        return readers

    @property
    def parameters(self) -> int:
        return sum(weight.elements for weights in self.stored_weights for weight in weights)

    @property
    def flops(self) -> float:
        return sum(operation.flops for operation in self.operations)

    @property
    def unknown_operations(self) -> dict[str, int]:
        """How often each operator without a cost rule of its own appears."""
        return dict(Counter(op.op_type for op in self.operations if op.kind is Kind.UNKNOWN))

    def without_views(self) -> "Graph":
        """The same graph, in which whatever read a view reads the array behind it."""
        behind: dict[str, Array] = {}
        operations = []
        for operation in self.operations:
            inputs = tuple(behind.get(array.name, array) for array in operation.inputs)
            if operation.kind is Kind.VIEW:
                behind.update(dict.fromkeys(names(operation.outputs), inputs[0]))
            else:
                operations.append(replace(operation, inputs=inputs))
        outputs = tuple(behind.get(array.name, array) for array in self.outputs)
        return replace(self, operations=tuple(operations), outputs=outputs)

    def summary(self) -> dict[str, Any]:
        """What ``inspect`` prints."""
        layers = [
            {
                "layer": operation.name,
                "type": operation.op_type,
                "output_shape": list(operation.outputs[0].shape),
                "parameters": sum(weight.elements for weight in stored),
                "flops": round(operation.flops),
                "activation_bytes": round(sum(array.bytes for array in operation.outputs)),
            }
            for operation, stored in zip(self.operations, self.stored_weights, strict=True)
        ]
        return {
            "name": self.name,
            "parameters": self.parameters,
            "active_parameters": self.parameters,
            "kv_bytes_per_token": 0,
            "flops": round(self.flops),
            "inputs": {array.name: list(array.shape) for array in self.inputs},
            "unknown_operations": self.unknown_operations,
            "notes": [*self.notes, *self.warnings],
            "layers": layers,
        }


def names(arrays: tuple[Array, ...]) -> list[str]:
    return [array.name for array in arrays]
