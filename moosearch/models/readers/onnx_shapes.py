"""The shape of every tensor in an ONNX graph, for inputs of known sizes.

Exporters compute shapes inside the graph (Shape, Gather, Concat, Where ...), and ONNX's inference over a
whole model loses track of some. So it is run one node at a time, with that small arithmetic done between.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.extras import require
from moosearch.inputs.names import printable, quoted
from moosearch.models.readers.onnx_file import MAX_VALUE_ELEMENTS, axis_sizes, data_inputs, subgraphs

MAX_TENSOR_ELEMENTS = 10**15

_MAX_SCALE_ELEMENTS = 8


@dataclass(frozen=True)
class Typed:
    shape: tuple[int, ...]
    #: One of the constants of ``onnx.TensorProto``.
    element_type: int


def is_standard(node: Any) -> bool:
    return node.domain in ("", "ai.onnx")


class ShapeInference:
    """Give it each node in turn with `visit`, or else `record` the node's outputs."""

    def __init__(self, proto: Any, dimensions: Mapping[str, int], model: str) -> None:
        self._onnx = require("onnx", "onnx")
        self._proto = proto
        self._model = model
        self._dimensions = dimensions
        self._declared = {value.name: value for value in (*proto.graph.value_info, *proto.graph.output)}
        self._values: dict[str, Any] = {}
        self.types: dict[str, Typed] = {}
        #: The operators for which an output's shape had to be guessed.
        self.guessed: dict[str, None] = {}
        for value in data_inputs(proto):
            shape = tuple(dimensions[axis] if isinstance(axis, str) else axis for axis in axis_sizes(value))
            self.record(value.name, Typed(shape, value.type.tensor_type.elem_type))
        for tensor in proto.graph.initializer:
            self._record_constant(tensor.name, tensor)
        for sparse in proto.graph.sparse_initializer:
            self.record(sparse.values.name, Typed(tuple(sparse.dims), sparse.values.data_type))

    def inputs_of(self, node: Any) -> list[str]:
        """Its inputs, and whatever its bodies take from the graph around them."""
        captured = (name for body in subgraphs(node) for inner in body.node for name in inner.input)
        return [*filter(None, node.input), *dict.fromkeys(name for name in captured if name in self.types)]

    def declared(self, name: str) -> Typed | None:
        """What the file itself states of a tensor, if that fixes its shape."""
        return self._static(self._declared.get(name))

    def require_in_order(self, node: Any) -> None:
        for name in filter(None, node.input):
            if name not in self.types:
                raise self._fault(node, f"takes {quoted(name)}, which nothing before it produces")
        for name in filter(None, node.output):
            if name in self.types:
                raise self._fault(node, f"writes {quoted(name)}, which already exists")

    def visit(self, node: Any) -> None:
        if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
            self._record_constant(node.output[0], node.attribute[0].t)
            return
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and not is_standard(node):
            # ONNX Runtime has versions of these for further types. Its schemas are not among ONNX's.
            node = self._onnx.helper.make_node(node.op_type, node.input, node.output)
        inferred = self._infer(node)
        for position, name in enumerate(node.output):
            if name:
                typed = self._static(inferred.get(name)) or self.declared(name)
                self.record(name, typed or self._guess(node, inferred.get(name), position))
        if is_standard(node) and node.output and node.output[0]:
            self._evaluate(node)

    def record(self, name: str, typed: Typed) -> None:
        if min(typed.shape, default=0) < 0 or math.prod(typed.shape) > MAX_TENSOR_ELEMENTS:
            raise InputError(
                f"{self._model}: the tensor {quoted(name)} comes out with the impossible shape "
                f"{list(typed.shape)}. Check the sizes of the inputs."
            )
        self.types[name] = typed

    def _record_constant(self, name: str, tensor: Any) -> None:
        self.record(name, Typed(tuple(tensor.dims), tensor.data_type))
        if tensor.data_location != tensor.EXTERNAL and self._may_shape(self.types[name]):
            try:
                self._values[name] = self._onnx.numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError):
                raise InputError(f"{self._model}: the constant {quoted(name)} is damaged.") from None

    def _may_shape(self, typed: Typed) -> bool:
        """Whether a constant could decide a shape, so that its value is worth having."""
        types = self._onnx.TensorProto
        is_index = typed.element_type in (types.INT64, types.INT32, types.BOOL)
        return math.prod(typed.shape) <= (MAX_VALUE_ELEMENTS if is_index else _MAX_SCALE_ELEMENTS)

    def _infer(self, node: Any) -> dict[str, Any]:
        """What ONNX infers for a model of this node alone."""
        onnx, helper = self._onnx, self._onnx.helper
        if not is_standard(node) or not onnx.defs.has(node.op_type):
            return {}
        taken = {name: self.types[name] for name in self.inputs_of(node)}
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_tensor_value_info(name, t.element_type, t.shape) for name, t in taken.items()],
            [],
            [
                onnx.numpy_helper.from_array(self._values[name], name)
                for name in taken
                if name in self._values
            ],
        )
        single = helper.make_model(graph, opset_imports=self._proto.opset_import)
        try:
            # What a loop's body does with shapes is often beyond inference, and no fault of the file.
            inferred = onnx.shape_inference.infer_shapes(single, strict_mode=not any(subgraphs(node)))
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
            if self.guessed:
                return {}
            cause = printable(str(error).strip().rpartition("Error] ")[2][:300]).rstrip(". ")
            raise self._fault(node, f"does not suit its inputs ({cause})") from None
        return {value.name: value for value in inferred.graph.value_info}

    def _static(self, value: Any) -> Typed | None:
        if value is None or not value.type.tensor_type.HasField("shape"):
            return None
        shape = tuple(self._size(axis) for axis in value.type.tensor_type.shape.dim)
        return None if -1 in shape else Typed(shape, value.type.tensor_type.elem_type)

    def _size(self, axis: Any) -> int:
        return int(axis.dim_value if axis.HasField("dim_value") else self._dimensions.get(axis.dim_param, -1))

    def _guess(self, node: Any, partial: Any, position: int) -> Typed:
        """An output as large as the first input, keeping any axes that are known."""
        # Old operator sets infer nothing for optional extras, such as the mask of a Dropout.
        if position == 0 or node.op_type not in ("Dropout", "BatchNormalization"):
            self.guessed[node.op_type] = None
        inputs = self.inputs_of(node)
        # The first inputs of If and Loop are their conditions.
        if any(subgraphs(node)):
            inputs.sort(key=lambda name: -math.prod(self.types[name].shape))
        first = self.types[inputs[0]] if inputs else Typed((), self._onnx.TensorProto.FLOAT)
        if partial is None:
            return first
        tensor = partial.type.tensor_type
        shape = [self._size(axis) for axis in tensor.shape.dim]
        if not shape:
            shape = list(first.shape)
        elif len(shape) == len(first.shape):
            shape = [known if size < 0 else size for size, known in zip(shape, first.shape, strict=True)]
        elif -1 in shape:
            spare = max(1, math.prod(first.shape) // max(1, math.prod(size for size in shape if size >= 0)))
            shape[shape.index(-1)] = spare
        return Typed(tuple(abs(size) for size in shape), tensor.elem_type or first.element_type)

    def _evaluate(self, node: Any) -> None:
        """Work out the node's values, if they are small and follow from constants and shapes."""
        if node.op_type in ("Shape", "Size") and node.input:
            shape = np.array(self.types[node.input[0]].shape, dtype=np.int64)
            span = {attribute.name: attribute.i for attribute in node.attribute}
            axes = shape[span.get("start") : span.get("end")]
            self._values[node.output[0]] = axes if node.op_type == "Shape" else np.array(shape.prod())
            return
        inputs, outputs = self.inputs_of(node), [name for name in node.output if name]
        if (
            node.op_type in read_package_data(__package__, "onnx_operators.yaml")["shape_arithmetic"]
            and node.op_type not in self.guessed
            and all(name in self._values for name in inputs)
            and all(self._may_shape(self.types[name]) for name in outputs)
        ):
            opsets = {
                opset.domain.removeprefix("ai.onnx"): opset.version for opset in self._proto.opset_import
            }
            graph = self._onnx.helper.make_graph([node], "node", [], [])
            try:
                with np.errstate(all="ignore"):
                    evaluator = require("onnx.reference", "onnx").ReferenceEvaluator(graph, opsets=opsets)
                    values = evaluator.run(outputs, {name: self._values[name] for name in inputs})
            except (RuntimeError, ValueError, TypeError, IndexError):
                return  # Any shape that needed this value is then guessed, and the notes say so.
            self._values.update(zip(outputs, map(np.asarray, values), strict=True))

    def _fault(self, node: Any, cause: str) -> InputError:
        name = node.name or next(iter(node.output), "")
        return InputError(f"{self._model}: the {quoted(node.op_type)} node {quoted(name)} {cause}.")
