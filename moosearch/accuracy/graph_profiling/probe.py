"""An ONNX model in onnxruntime, with a switch on each weight and activation that rounds it.

One session serves every experiment. A weight is an input with a default, so a rounded one can be fed in its
place. An activation passes through an If, whose other branch rounds it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from moosearch.accuracy.graph_profiling.samples import Feed
from moosearch.accuracy.quantisers.affine import quantise, round_trip
from moosearch.arrays import Floats
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import printable, quoted
from moosearch.models.graph import Graph, Kind
from moosearch.models.readers.onnx_file import MAX_ONNX_BYTES, onnx_path, subgraphs

_PREFIX = "moosearch/"
# If, Round, and Clip with its limits as inputs all need it.
_LOWEST_OPSET = 11
_ACTIVATION_BITS = 8


class Probe:
    """``proto`` is changed. ``activations`` get a switch, with their ranges taken from ``feeds``."""

    def __init__(
        self, proto: Any, graph: Graph, model: str, activations: Sequence[str], feeds: list[Feed]
    ) -> None:
        self._onnx = require("onnx", "onnx")
        self._model, self._feeds = model, feeds
        self._proto = self._runnable(proto)
        self._outputs = [array.name for array in graph.outputs if array.quantisable]
        self._uses = self._matrix_uses(graph)
        self._weights: Feed = {}
        #: The least and the greatest value of each activation.
        self.ranges: dict[str, tuple[float, float]] = {}
        self._calibrate(activations)
        self._open_weights()
        self._insert_switches()
        self._session = self._start()

    def rounded_weight(self, matrix: str, bits: int) -> Feed:
        """What to feed for ``matrix`` rounded symmetrically, with a scale for each output channel."""
        feed = {}
        for name, axis in self._uses[matrix].items():
            rounded = round_trip(
                np.moveaxis(self._weights[name], axis, 0), bits, per="channel", symmetric=True
            )
            feed[name] = np.ascontiguousarray(np.moveaxis(rounded, 0, axis))
        return feed

    def rounded_activation(self, name: str) -> Feed:
        """What to feed for ``name`` rounded to 8 bits over its whole range."""
        return {f"{_PREFIX}{name}/switch": np.array(True)}

    def outputs(self, changes: Feed) -> list[Floats]:
        """Each floating-point output, over all samples."""
        with self._failures():
            runs = [self._session.run(self._outputs, feed | changes) for feed in self._feeds]
        return [
            np.concatenate([np.ravel(part) for part in parts], dtype=float)
            for parts in zip(*runs, strict=True)
        ]

    def _runnable(self, proto: Any) -> Any:
        onnx = self._onnx
        external = [tensor for tensor in proto.graph.initializer if tensor.data_location == tensor.EXTERNAL]
        if 4 * sum(int(np.prod(tensor.dims)) for tensor in external) > MAX_ONNX_BYTES:
            raise InputError(
                f"{self._model}: a profile is limited to {MAX_ONNX_BYTES / 2**30:g} GiB of weights."
            )
        try:
            onnx.load_external_data_for_model(proto, str(onnx_path(self._model).parent))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise InputError(
                f"{self._model}: a profile needs its external weights: {printable(str(error))}"
            ) from None
        if any(
            opset.domain in ("", "ai.onnx") and opset.version < _LOWEST_OPSET for opset in proto.opset_import
        ):
            with self._failures():
                proto = onnx.version_converter.convert_version(proto, _LOWEST_OPSET)
        # Before version 4, an input with a default could not be fed.
        proto.ir_version = max(proto.ir_version, 4)
        return proto

    def _matrix_uses(self, graph: Graph) -> dict[str, dict[str, int]]:
        """Matrix -> each tensor through which a node takes it -> the axis of its output channels."""
        nodes = {name: node for node in self._proto.graph.node for name in node.output}
        constants = {name: node for name, node in nodes.items() if name not in graph.producer}
        uses: dict[str, dict[str, int]] = {}
        for operation in graph.operations:
            for matrix in operation.matrices:
                node = nodes[operation.outputs[0].name]
                position = _position(node, constants, matrix.name)
                is_transposed = any(entry.name == "transB" and entry.i for entry in node.attribute)
                is_last = operation.kind is Kind.MATMUL and position == 1 and not is_transposed
                axis = 1 if node.op_type in ("ConvTranspose", "GRU", "LSTM", "RNN") else -1 if is_last else 0
                uses.setdefault(matrix.name, {}).update(
                    {} if position is None else {node.input[position]: axis}
                )
        return uses

    def _calibrate(self, activations: Sequence[str]) -> None:
        """Run the model as it is, for the range of each activation and the value of each weight."""
        graph = self._proto.graph
        stored = {tensor.name: tensor for tensor in graph.initializer}
        operands = list(dict.fromkeys(name for uses in self._uses.values() for name in uses))
        self._weights = {
            name: self._onnx.numpy_helper.to_array(stored[name]) for name in operands if name in stored
        }
        derived = [name for name in operands if name not in stored]
        wanted = [name for name in (*activations, *derived) if name not in self._feeds[0]]
        declared = {value.name for value in graph.output}
        graph.output.extend(self._onnx.ValueInfoProto(name=name) for name in wanted if name not in declared)
        session = self._start()
        del graph.output[len(declared) :]
        for feed in self._feeds:
            with self._failures():
                values = feed | dict(zip(wanted, session.run(wanted, feed), strict=True))
            self._weights |= {name: values[name] for name in derived}
            for name in activations:
                # Masks hold infinities, which stay out of the range.
                finite = values[name][np.isfinite(values[name])]
                low, high = self.ranges.get(name, (0.0, 0.0))
                self.ranges[name] = float(finite.min(initial=low)), float(finite.max(initial=high))
        for name in (*operands, *activations):
            if (dtype := (values[name] if name in values else self._weights[name]).dtype) != np.float32:
                raise InputError(
                    f"{self._model}: a profile needs a float32 model, but {quoted(name)} is {dtype}."
                )

    def _open_weights(self) -> None:
        """Make each weight an input with a default. One that the graph derives gets a stored copy."""
        onnx, graph = self._onnx, self._proto.graph
        stored, inputs = {tensor.name for tensor in graph.initializer}, {value.name for value in graph.input}
        for node in graph.node:
            node.output[:] = [
                f"{_PREFIX}{name}/unused" if name in self._weights else name for name in node.output
            ]
        for name, values in self._weights.items():
            if name not in stored:
                graph.initializer.append(onnx.numpy_helper.from_array(values, name))
            if name not in inputs:
                graph.input.append(
                    onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, values.shape)
                )

    def _insert_switches(self) -> None:
        graph = self._proto.graph
        switched = {name: f"{_PREFIX}{name}/switched" for name in self.ranges}
        nodes = [self._switch(value.name) for value in list(graph.input) if value.name in switched]
        for node in list(graph.node):
            for reader in (node, *(inner for body in subgraphs(node) for inner in body.node)):
                reader.input[:] = [switched.get(name, name) for name in reader.input]
            nodes += [node, *(self._switch(name) for name in node.output if name in switched)]
        del graph.node[:]
        graph.node.extend(nodes)
        declared = {value.name for value in graph.output}
        self._outputs = [switched.get(name, name) for name in self._outputs]
        graph.output.extend(
            self._onnx.ValueInfoProto(name=name) for name in self._outputs if name not in declared
        )

    def _switch(self, name: str) -> Any:
        onnx, helper, own = self._onnx, self._onnx.helper, f"{_PREFIX}{name}/"
        grid = quantise(self.ranges[name], _ACTIVATION_BITS)
        zero_point = int(grid.zero_points[0])
        limits = {"scale": grid.scales[0], "low": -zero_point, "high": 2**_ACTIVATION_BITS - 1 - zero_point}

        def branch(nodes: list[Any], constants: Mapping[str, Any]) -> Any:
            result = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
            tensors = [
                onnx.numpy_helper.from_array(np.float32(value), own + key) for key, value in constants.items()
            ]
            return helper.make_graph(nodes, result.name, [], [result], tensors)

        rounding = [
            helper.make_node("Div", [name, own + "scale"], [own + "steps"]),
            helper.make_node("Round", [own + "steps"], [own + "whole"]),
            helper.make_node("Clip", [own + "whole", own + "low", own + "high"], [own + "codes"]),
            helper.make_node("Mul", [own + "codes", own + "scale"], [own + "rounded"]),
        ]
        self._proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(False), own + "switch"))
        self._proto.graph.input.append(
            helper.make_tensor_value_info(own + "switch", onnx.TensorProto.BOOL, [])
        )
        keeping = branch([helper.make_node("Identity", [name], [own + "kept"])], {})
        return helper.make_node(
            "If",
            [own + "switch"],
            [own + "switched"],
            then_branch=branch(rounding, limits),
            else_branch=keeping,
        )

    def _start(self) -> Any:
        runtime = require("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with self._failures():
            content = self._proto.SerializeToString()
            return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of onnxruntime's errors derives from Exception itself.
            raise InputError(
                f"{self._model}: onnxruntime cannot run it: {printable(str(error)[:400])}"
            ) from None


def _position(node: Any, producers: Mapping[str, Any], matrix: str) -> int | None:
    """Which input of ``node`` is ``matrix``, or derives from it. None if only the node's body uses it."""
    for position, name in enumerate(node.input):
        while name != matrix and name in producers and producers[name].input:
            name = producers[name].input[0]
        if name == matrix:
            return position
    return None
