"""An ONNX model as a `Graph`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import printable, quoted
from moosearch.models.graph import Array, Graph, Kind, Operation
from moosearch.models.readers.onnx_file import (
    data_inputs,
    is_onnx,
    load_onnx,
    onnx_name,
    resolve_dimensions,
    subgraphs,
)
from moosearch.models.readers.onnx_operators import UNKNOWN_RULE, flops_of, kind_of, second_operand
from moosearch.models.readers.onnx_shapes import ShapeInference, Typed, is_standard

__all__ = ["graph_of", "is_onnx", "read_onnx_graph"]

# These rearrange or recode a constant, so their result is still that one stored weight.
_SAME_WEIGHT = frozenset(
    (
        "Cast",
        "DequantizeLinear",
        "Flatten",
        "Identity",
        "QuantizeLinear",
        "Reshape",
        "Squeeze",
        "Transpose",
        "Unsqueeze",
    )
)
# A converter turns these into the encodings of the tensors around them, so they do not run.
_ENCODINGS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
_BYTES_BY_SUFFIX = {"INT2": 0.25, "INT4": 0.5, "4E2M1": 0.5}
_ABSENT = Array("", ())


def read_onnx_graph(model: str, dimensions: Mapping[str, int] | None = None) -> Graph:
    """Read a ``.onnx`` file, or a graph that ships with ``onnx`` such as ``onnx:resnet50``.

    ``dimensions`` sets the dynamic dimensions of its inputs, by name.
    """
    return graph_of(load_onnx(model), model, dimensions or {})


def graph_of(proto: Any, model: str, dimensions: Mapping[str, int]) -> Graph:
    """As `read_onnx_graph`, for a model that is already loaded."""
    sizes, notes = resolve_dimensions(proto, dimensions, model)
    reader = _Reader(proto, ShapeInference(proto, sizes, model), model)
    for node in proto.graph.node:
        reader.add(node)
    for value in proto.graph.output:
        if value.name not in reader.shapes.types:
            raise InputError(f"{model}: damaged: nothing produces the output {quoted(value.name)}.")
    outputs = tuple(reader.activations[v.name] for v in proto.graph.output if v.name in reader.activations)
    graph = Graph(onnx_name(model), _needed(reader.operations, outputs), reader.inputs, outputs)
    if all(operation.kind is Kind.VIEW for operation in graph.operations):
        raise InputError(f"{model}: the graph computes nothing from its inputs.")
    if unknown := graph.unknown_operations:
        listed = ", ".join(f"{printable(op_type)} ({count})" for op_type, count in unknown.items())
        notes.append(f"Unknown operations: {listed}. Each is costed as {UNKNOWN_RULE}.")
    if any(node.op_type in _ENCODINGS for node in proto.graph.node):
        notes.append(
            "The file is already quantised. Its quantise and dequantise nodes cost nothing, as a converter "
            "folds them into encodings, and accuracy leaves out the loss that the file already has."
        )
    if reader.shapes.guessed:
        notes.append(
            f"The output shapes of {printable(', '.join(reader.shapes.guessed))} cannot be inferred. Each is "
            "taken to be as large as the first input, so the figures of what follows are rough."
        )
    return replace(graph, notes=tuple(notes))


def _needed(operations: list[Operation], outputs: tuple[Array, ...]) -> tuple[Operation, ...]:
    """Leave out what no output depends on, such as a node that is there only for its shape."""
    wanted = {array.name for array in outputs}
    kept = []
    for operation in reversed(operations):
        if written := tuple(array for array in operation.outputs if array.name in wanted):
            kept.append(replace(operation, outputs=written))
            wanted.update(array.name for array in operation.inputs)
    return tuple(reversed(kept))


class _Reader:
    """Sorts tensors into activations, which depend on the inputs' values, and constants, which do not."""

    def __init__(self, proto: Any, shapes: ShapeInference, model: str) -> None:
        self._onnx = require("onnx", "onnx")
        self._model = model
        self.shapes = shapes
        self.inputs = tuple(self._array(value.name, shapes.types[value.name]) for value in data_inputs(proto))
        self.activations = {array.name: array for array in self.inputs}
        self._constants = {
            name: self._array(name, typed)
            for name, typed in shapes.types.items()
            if name not in self.activations
        }
        self.operations: list[Operation] = []
        self._names_taken: dict[str, int] = {}

    def add(self, node: Any) -> None:
        self.shapes.visit(node)
        taken = self.shapes.inputs_of(node)
        outputs = tuple(self._array(name, self.shapes.types[name]) for name in node.output if name)
        inputs = tuple(self.activations[name] for name in taken if name in self.activations)
        if not outputs:
            return
        if not inputs or node.op_type in ("Shape", "Size"):
            self._add_constants(node, outputs)
            return
        self.activations.update({array.name: array for array in outputs})
        try:
            self.operations.append(self._operation(node, taken, inputs, outputs))
        except (IndexError, KeyError, ValueError, TypeError):
            raise InputError(
                f"{self._model}: the inputs or attributes of the {quoted(node.op_type)} node that writes "
                f"{quoted(outputs[0].name)} do not suit it."
            ) from None

    def _add_constants(self, node: Any, outputs: tuple[Array, ...]) -> None:
        self._constants.update({array.name: array for array in outputs})
        source = self._constants.get(node.input[0]) if node.input else None
        if source is not None and source.quantisable:
            if node.op_type == "Expand":
                self._constants[outputs[0].name] = source
            elif node.op_type in _SAME_WEIGHT and outputs[0].quantisable:
                self._constants[outputs[0].name] = replace(source, shape=outputs[0].shape)

    def _operation(
        self, node: Any, taken: list[str], inputs: tuple[Array, ...], outputs: tuple[Array, ...]
    ) -> Operation:
        op_type = node.op_type if is_standard(node) else f"{node.domain}.{node.op_type}"
        operands = [self.activations.get(name) or self._constants.get(name, _ABSENT) for name in node.input]
        constants = [self._constants[name] for name in taken if name in self._constants]
        for tensor in (tensor for body in subgraphs(node) for tensor in body.initializer):
            constants.append(self._array(tensor.name, Typed(tuple(tensor.dims), tensor.data_type)))
        weights = [array for array in constants if array.quantisable and array.elements]
        attributes = {entry.name: self._onnx.helper.get_attribute_value(entry) for entry in node.attribute}
        kind = kind_of(op_type, operands, weights, attributes)
        if op_type == "Cast" and self.shapes.types[taken[0]] == self.shapes.types[outputs[0].name]:
            kind = Kind.VIEW
        if node.op_type in _ENCODINGS:
            kind = Kind.VIEW
        if op_type.startswith("QLinear"):
            weights.sort(key=lambda weight: weight != operands[second_operand(op_type)])
        return Operation(
            self._unique_name(node.name or outputs[0].name),
            op_type,
            kind,
            inputs,
            outputs,
            () if kind is Kind.VIEW else tuple(weights),
            flops_of(op_type, kind, operands, weights, outputs[0], attributes),
            share_read=min(1.0, outputs[0].elements / weights[0].elements) if kind is Kind.LOOKUP else 1.0,
        )

    def _unique_name(self, name: str) -> str:
        """Node names need not be unique, but layers in a plan must be, in any case."""
        name = unique = printable(name).strip() or "node"
        while unique.casefold() in self._names_taken:
            self._names_taken[name.casefold()] += 1
            unique = f"{name}#{self._names_taken[name.casefold()]}"
        self._names_taken[unique.casefold()] = 1
        return unique

    def _array(self, name: str, typed: Typed) -> Array:
        try:
            type_name = self._onnx.TensorProto.DataType.Name(typed.element_type)
            element_bytes = self._onnx.helper.tensor_dtype_to_np_dtype(typed.element_type).itemsize
        except (KeyError, ValueError):
            raise InputError(f"{self._model}: the tensor {quoted(name)} has no known element type.") from None
        quantisable = not type_name.endswith(("INT64", "INT32", "BOOL", "STRING"))
        packed = (size for suffix, size in _BYTES_BY_SUFFIX.items() if type_name.endswith(suffix))
        return Array(name, typed.shape, float(next(packed, element_bytes)), quantisable)
