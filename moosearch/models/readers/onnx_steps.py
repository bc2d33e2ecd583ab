"""The plain operations that stand for one fused or quantised ONNX node."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from moosearch.inputs.extras import require
from moosearch.models.graph import Array, Operation
from moosearch.models.readers.onnx_operators import plain_operation

Shape = tuple[int, ...]

#: The operator set in which the plain operators take the same attributes as those that they stand for.
_OPSET = 17


class Steps:
    """One node, and the operations that have so far been put in its place.

    Only costs follow from them, so they have the right shapes and weights, but no values.

    Args:
        node: The ``NodeProto``.
        operands: Its inputs in order, with None for each that is left out.
        activations: The names of the arrays that depend on the graph's inputs.
        declared_shapes: The shapes that the file states for the node's outputs.
        element_bytes: The size of an element of what the node writes.
    """

    def __init__(
        self,
        node: Any,
        operands: Sequence[Array | None],
        activations: Collection[str],
        declared_shapes: Mapping[str, Shape],
        element_bytes: float,
    ) -> None:
        self._onnx = require("onnx", "onnx")
        self._node = node
        self._declared_shapes = declared_shapes
        self._element_bytes = element_bytes
        self._activations = {array.name for array in operands if array and array.name in activations}
        self.operands = operands
        self.attributes = {
            attribute.name: self._onnx.helper.get_attribute_value(attribute) for attribute in node.attribute
        }
        self.operations: list[Operation] = []
        #: The node's outputs that have been written, by name.
        self.results: dict[str, Array] = {}
        self._arrays_made = 0

    def optional(self, position: int) -> Array | None:
        return self.operands[position] if position < len(self.operands) else None

    def operand(self, position: int) -> Array:
        operand = self.optional(position)
        if operand is None:
            raise ValueError(f"Input {position} is missing.")
        return operand

    def output_name(self, position: int | None) -> str:
        """The name of the node's output at ``position``, or nothing if it has none there."""
        if position is None or position >= len(self._node.output):
            return ""
        return str(self._node.output[position])

    def declared_shape(self, position: int) -> Shape | None:
        return self._declared_shapes.get(self.output_name(position))

    def is_activation(self, array: Array) -> bool:
        return array.name in self._activations

    def array(self, shape: Shape, output: int | None = None, *, quantisable: bool = True) -> Array:
        """A new array. It is the node's output at the position ``output``, or else internal to the node."""
        name = self.output_name(output)
        if name:
            self.results[name] = Array(name, shape, self._element_bytes, quantisable)
            return self.results[name]
        self._arrays_made += 1
        name = f"{next(filter(None, self._node.output))} (step {self._arrays_made})"
        return Array(name, shape, self._element_bytes, is_internal=True)

    def add(
        self, op_type: str, *operands: Array | None, shape: Shape | None = None, output: int | None = None
    ) -> Array:
        """Add an operation with one result, which has the first operand's shape unless one is given."""
        given = [operand for operand in operands if operand]
        result = self.array(given[0].shape if shape is None else shape, output)
        self.add_writing(op_type, given, [result])
        return result

    def add_writing(
        self,
        op_type: str,
        operands: Sequence[Array],
        results: Sequence[Array],
        attributes: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> None:
        """Add an operation with any results. ``changes`` replace fields of the `Operation`."""
        inputs = [operand for operand in operands if self.is_activation(operand)]
        if not inputs:
            return  # Its results are constants.
        constants = [operand for operand in operands if not self.is_activation(operand)]
        operation = plain_operation(op_type, operands, inputs, constants, results, attributes or {})
        self.operations.append(replace(operation, **changes))
        self._activations.update(result.name for result in results)

    def inferred_shapes(self, op_type: str, operands: Sequence[Array], count: int = 1) -> list[Shape]:
        """The shapes of the first results of a standard operator that has the node's attributes."""
        onnx, helper = self._onnx, self._onnx.helper
        inputs = [
            helper.make_tensor_value_info(f"input {number}", onnx.TensorProto.FLOAT, operand.shape)
            for number, operand in enumerate(operands)
        ]
        outputs = [f"output {number}" for number in range(count)]
        node = helper.make_node(op_type, [value.name for value in inputs], outputs)
        known = onnx.defs.get_schema(op_type, _OPSET).attributes
        node.attribute.extend(attribute for attribute in self._node.attribute if attribute.name in known)
        graph = helper.make_graph([node], "step", inputs, [])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)])
        try:
            inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ValueError(str(error)) from None
        axes = {value.name: value.type.tensor_type.shape.dim for value in inferred}
        if not all(axis.HasField("dim_value") for name in outputs for axis in axes[name]):
            raise ValueError(f"The shape that {op_type} gives is not known.")
        return [tuple(axis.dim_value for axis in axes[name]) for name in outputs]
