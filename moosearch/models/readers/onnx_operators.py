"""The kind and the arithmetic of each ONNX operator."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from moosearch.inputs.documents import read_package_data
from moosearch.models.graph import Array, Kind

UNKNOWN_RULE = "one FLOP for each output element and two for each weight, reading and writing all its tensors"

_WITH_A_CONSTANT = {"Add": Kind.BIAS, "Sub": Kind.BIAS, "Mul": Kind.SCALE, "Div": Kind.SCALE}


@cache
def known_operators() -> dict[str, Kind]:
    kinds = read_package_data(__package__, "onnx_operators.yaml")["kinds"]
    return {operator: Kind(kind) for kind, operators in kinds.items() for operator in operators}


def second_operand(op_type: str) -> int:
    """The position among a convolution's or a matmul's inputs of what is usually its weight."""
    return 3 if op_type.startswith("QLinear") else 1


def kind_of(
    op_type: str, operands: Sequence[Array], weights: Sequence[Array], attributes: Mapping[str, Any]
) -> Kind:
    """``operands`` are all its inputs in order, and ``weights`` those of them that are constant."""
    kind = known_operators().get(op_type, Kind.UNKNOWN)
    if kind is Kind.CONVOLUTION:
        is_depthwise = attributes.get("group", 1) > 1 and operands[second_operand(op_type)].shape[1] == 1
        return Kind.DEPTHWISE if is_depthwise else kind
    if op_type == "Gather" and operands[0] in weights:
        return Kind.LOOKUP
    if op_type in _WITH_A_CONSTANT and weights and weights[0].elements == max(weights[0].shape, default=1):
        return _WITH_A_CONSTANT[op_type]
    if op_type == "Einsum" and (len(operands) != 2 or b"." in attributes["equation"]):
        return Kind.UNKNOWN
    return kind


def flops_of(
    op_type: str,
    kind: Kind,
    operands: Sequence[Array],
    weights: Sequence[Array],
    output: Array,
    attributes: Mapping[str, Any],
) -> float:
    """Its arithmetic. Biases, scales and batch norms count as none, since exporters may fold them away."""
    match kind:
        case Kind.CONVOLUTION | Kind.DEPTHWISE:
            # The kernel is output channels x input channels of a group x area; transposed, input comes first.
            positions = operands[0] if op_type == "ConvTranspose" else output
            return 2.0 * positions.elements * math.prod(operands[second_operand(op_type)].shape[1:])
        case Kind.MATMUL:
            return 2.0 * _multiply_accumulates(op_type, operands, output, attributes)
        case Kind.SOFTMAX | Kind.NORM:
            return 3.0 * output.elements
        case Kind.ACTIVATION | Kind.ELEMENTWISE:
            return float(output.elements)
        case Kind.POOL:
            return float(operands[0].elements)
        case Kind.UNKNOWN:
            return output.elements + 2.0 * sum(weight.elements for weight in weights)
    return 0.0


def _multiply_accumulates(
    op_type: str, operands: Sequence[Array], output: Array, attributes: Mapping[str, Any]
) -> int:
    first = operands[0].shape
    if op_type in ("GRU", "LSTM", "RNN"):
        return first[0] * first[1] * (operands[1].elements + operands[2].elements)
    if op_type == "Attention":
        # After the mask come the past keys, which lengthen the context.
        context = operands[1].shape[-2] + (operands[4].shape[-2] if operands[4:] and operands[4].name else 0)
        return (operands[0].elements + output.elements) * context
    if op_type == "Einsum":
        terms = attributes["equation"].replace(b" ", b"").partition(b"->")[0].split(b",")
        sizes: dict[int, int] = {}
        for term, operand in zip(terms, operands, strict=True):
            for letter, size in zip(term, operand.shape, strict=True):
                sizes[letter] = max(size, sizes.get(letter, 1))
        return math.prod(sizes.values())
    return output.elements * (first[0] if attributes.get("transA") else first[-1])
