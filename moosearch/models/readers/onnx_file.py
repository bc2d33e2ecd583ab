"""Opening an ONNX file, and fixing the sizes of its inputs."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from moosearch.errors import InputError, blame
from moosearch.inputs.extras import require
from moosearch.inputs.names import lookup, match, quoted
from moosearch.inputs.text import read_bytes

#: Protocol Buffers holds no more. Larger models keep their weights in external files.
MAX_ONNX_BYTES = 2**31
MAX_NODES = 100_000
#: Constants up to this size may be shapes or scales, so their values are read. Larger ones never are.
MAX_VALUE_ELEMENTS = 1024

_BUNDLED_PREFIX = "onnx:"


def is_onnx(model: str) -> bool:
    return model.lower().endswith(".onnx") or is_bundled(model)


def is_bundled(model: str) -> bool:
    """Whether ``model``, such as ``onnx:resnet50``, names a weightless graph that ships with ``onnx``."""
    return model.lower().startswith(_BUNDLED_PREFIX)


def onnx_path(model: str) -> Path:
    if not is_bundled(model):
        return Path(model).expanduser()
    folder = Path(require("onnx", "onnx").__file__).parent / "backend" / "test" / "data" / "light"
    paths = {
        _BUNDLED_PREFIX + path.stem.removeprefix("light_"): path for path in sorted(folder.glob("*.onnx"))
    }
    return lookup(model, paths, "graph")


def onnx_name(model: str) -> str:
    stem = onnx_path(model).stem
    return stem.removeprefix("light_") if is_bundled(model) else stem


def load_onnx(model: str) -> Any:
    """The ``ModelProto``, with its own functions inlined. Weights in external files stay unread."""
    onnx = require("onnx", "onnx")
    path = onnx_path(model)
    content = read_bytes(path, MAX_ONNX_BYTES)
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f'{model}: this is a Git LFS pointer, not the model. Run "git lfs pull".')
    try:
        proto = onnx.load_model_from_string(content)
    except require("google.protobuf.message", "onnx").DecodeError:
        raise InputError(f"{model}: truncated, damaged, or not an ONNX file.") from None
    # A file cut between two fields still parses. The operator sets are written after the graph.
    if not (proto.graph.node and proto.graph.output and proto.opset_import):
        raise InputError(f"{model}: truncated, or not an ONNX model: it lacks a graph or its operator sets.")
    _check_size(proto, model)
    if not _has_valid_text(proto):
        raise InputError(f"{model}: damaged: a name in it is not text.")
    if proto.functions:
        try:
            proto = require("onnx.inliner", "onnx").inline_local_functions(proto)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise InputError(f"{model}: its functions cannot be inlined: {error}") from None
    _load_small_external_constants(proto, path.parent)
    return proto


def _check_size(proto: Any, model: str) -> None:
    """Count the nodes as they will be once inlined, since functions that call each other multiply."""
    bodies = {(function.domain, function.name): function.node for function in proto.functions}

    @cache
    def inlined(domain: str, op_type: str) -> int:
        return count(bodies[domain, op_type]) if (domain, op_type) in bodies else 1

    def count(nodes: Any) -> int:
        nested = (inner for node in nodes for body in subgraphs(node) for inner in body.node)
        return sum(inlined(node.domain, node.op_type) for node in (*nodes, *nested))

    try:
        total = count(proto.graph.node)
    except RecursionError:
        raise InputError(f"{model}: its functions call themselves.") from None
    if total > MAX_NODES:
        raise InputError(f"{model}: {total:,} nodes are more than the limit of {MAX_NODES:,}.")


def _has_valid_text(message: Any) -> bool:
    """Protocol Buffers hands back bytes, and no error, for a string that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name == "doc_string":
            continue
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        for item in [value] if field.has_presence else value:
            if not (isinstance(item, str) if field.type == field.TYPE_STRING else _has_valid_text(item)):
                return False
    return True


def _load_small_external_constants(proto: Any, folder: Path) -> None:
    onnx = require("onnx", "onnx")
    attributes = (attribute.t for node in proto.graph.node for attribute in node.attribute)
    for tensor in (*proto.graph.initializer, *attributes):
        if tensor.data_location == tensor.EXTERNAL and math.prod(tensor.dims) <= MAX_VALUE_ELEMENTS:
            # Most are biases, whose values do not matter. A missing shape shows up in shape inference.
            with contextlib.suppress(OSError, ValueError, onnx.checker.ValidationError):
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                tensor.data_location = tensor.DEFAULT


def subgraphs(node: Any) -> Iterator[Any]:
    """The bodies of a control-flow node, at every depth."""
    for attribute in node.attribute:
        for graph in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
            yield graph
            for inner in graph.node:
                yield from subgraphs(inner)


def data_inputs(proto: Any) -> list[Any]:
    """The inputs that a caller feeds. Older files also list every weight as an input."""
    constants = {tensor.name for tensor in proto.graph.initializer}
    return [value for value in proto.graph.input if value.name not in constants]


def axis_sizes(value: Any) -> list[int | str]:
    """The size of each axis of a ``ValueInfoProto``, or the name of a dynamic one."""
    return [
        axis.dim_value if axis.dim_value > 0 else axis.dim_param or f"{value.name}:{index}"
        for index, axis in enumerate(value.type.tensor_type.shape.dim)
    ]


def resolve_dimensions(proto: Any, given: Mapping[str, int], model: str) -> tuple[dict[str, int], list[str]]:
    """The size of every dynamic dimension of the inputs, and notes. An unset batch dimension is 1."""
    is_batch: dict[str, bool] = {}
    for value in data_inputs(proto):
        if not value.type.tensor_type.HasField("shape"):
            raise InputError(f"{model}: the input {quoted(value.name)} is not a tensor of known rank.")
        axes = axis_sizes(value)
        for index, axis in enumerate(axes):
            if isinstance(axis, str):
                leads = "batch" in axis.lower() or (
                    index == 0 and len(axes) > 1 and "seq" not in axis.lower()
                )
                is_batch[axis] = is_batch.get(axis, True) and leads
    with blame("dimensions"):
        if given and not is_batch:
            raise InputError(f"{model} has no dynamic dimensions to set.")
        sizes = {match(name, is_batch, "dynamic dimension"): size for name, size in given.items()}
        for name, size in sizes.items():
            if size < 0:
                raise InputError(f"the dimension {quoted(name)} cannot be negative.")
        if unset := [name for name in is_batch if name not in sizes and not is_batch[name]]:
            example = ", ".join(f"{quoted(name)}: 128" for name in unset[:8])
            raise InputError(f"{model} has dynamic dimensions. Set them, like dimensions: {{{example}}}.")
    assumed = [name for name in is_batch if name not in sizes]
    notes = [f"The dynamic dimension {quoted(name)} is taken as 1." for name in assumed]
    return sizes | dict.fromkeys(assumed, 1), notes
