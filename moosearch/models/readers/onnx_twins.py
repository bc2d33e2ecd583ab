"""The plain float twin of each fused or quantised operator.

ONNX Runtime's optimiser and quantiser write operators that do the work of several plain ones, or of one on
integers. A converter for another processor takes them apart again, and folds the scales and zero points into
encodings. So each is costed as the operations that it stands for. The order of each operator's inputs is
that of its schema, in ONNX 1.24 or ONNX Runtime 1.32.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from moosearch.models.graph import Array
from moosearch.models.readers import onnx_attention as attention
from moosearch.models.readers.onnx_steps import Steps

Twin = Callable[[Steps], None]


def twin_of(op_type: str) -> Twin | None:
    """What puts plain operations in the place of an operator, whose name starts with any domain."""
    return _TWINS.get(op_type)


def _same(steps: Steps, op_type: str, positions: Sequence[int], added: int | None = None) -> None:
    """One plain operator on the inputs at ``positions``.

    The input at the position ``added`` is added to its result. Any activation that the node names follows.
    """
    operands = _operands_at(steps, positions)
    if steps.attributes.get("channels_last"):
        _with_channels_last(steps, op_type, operands)
        return
    activation = steps.attributes.get("activation")
    summand = None if added is None else steps.optional(added)
    result = steps.array(steps.inferred_shapes(op_type, operands)[0], None if activation or summand else 0)
    steps.add_writing(op_type, operands, [result], steps.attributes)
    if summand:
        result = steps.add("Add", result, summand, output=None if activation else 0)
    if activation:
        steps.add(activation.decode(), result, output=0)


def _operands_at(steps: Steps, positions: Sequence[int]) -> list[Array]:
    """A quantised bias has 32-bit integers, but is a weight all the same."""
    present = [operand for operand in map(steps.optional, positions) if operand]
    return [
        operand if steps.is_activation(operand) else replace(operand, quantisable=True) for operand in present
    ]


def _with_channels_last(steps: Steps, op_type: str, operands: Sequence[Array]) -> None:
    """Costs follow from shapes with the channels second, and the next node gets them last again."""
    turned = [
        replace(operand, shape=(operand.shape[0], operand.shape[-1], *operand.shape[1:-1]))
        if len(operand.shape) > 2
        else operand
        for operand in operands
    ]
    batch, channels, *area = steps.inferred_shapes(op_type, turned)[0]
    result = steps.array((batch, *area, channels), output=0)
    steps.add_writing(op_type, turned, [replace(result, shape=(batch, channels, *area))], steps.attributes)


def _nhwc_convolution(steps: Steps) -> None:
    _with_channels_last(steps, "Conv", _operands_at(steps, [0, 1, 2]))


def _concat(steps: Steps) -> None:
    """After the result's scale and zero point, each part comes with its own."""
    _same(steps, "Concat", range(2, len(steps.operands), 3))


def _where(steps: Steps) -> None:
    operands = [steps.operand(position) for position in (0, 1, 4)]
    steps.add("Where", *operands, shape=steps.inferred_shapes("Where", operands)[0], output=0)


def _lstm(steps: Steps) -> None:
    operands = _operands_at(steps, range(8))
    shapes = steps.inferred_shapes("LSTM", operands[:3], count=3)
    results = [steps.array(shape, output) for output, shape in enumerate(shapes)]
    steps.add_writing("LSTM", operands, results)


def _linear(steps: Steps, bias: int, activation: str | None = None, matrix: Array | None = None) -> None:
    """A matmul of the first two inputs, the input at the position ``bias``, and an activation."""
    operands = [steps.operand(0), matrix or steps.operand(1)]
    shape = steps.inferred_shapes("MatMul", operands)[0]
    is_last = not (steps.optional(bias) or activation)
    product = steps.add("MatMul", *operands, shape=shape, output=0 if is_last else None)
    if not is_last:
        _bias_and_activation(steps, product, steps.optional(bias), activation)


def _bias_and_activation(steps: Steps, source: Array, bias: Array | None, activation: str | None) -> None:
    if bias:
        source = steps.add("Add", source, bias, output=None if activation else 0)
    if activation:
        steps.add(activation, source, output=0)


def _packed_linear(steps: Steps) -> None:
    """The matrix is stored in blocks of bytes, and the attributes give its true shape."""
    shape, bits = (steps.attributes["K"], steps.attributes["N"]), steps.attributes.get("bits", 4)
    _linear(steps, bias=5, matrix=replace(steps.operand(1), shape=shape, element_bytes=bits / 8))


def _transposing_matmul(steps: Steps) -> None:
    operands = []
    for position, letter in enumerate("AB"):
        shape = steps.operand(position).shape
        if steps.attributes.get(f"transBatch{letter}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        if steps.attributes.get(f"trans{letter}") and len(shape) > 1:
            shape = (*shape[:-2], shape[-1], shape[-2])
        operands.append(replace(steps.operand(position), shape=shape))
    steps.add("MatMul", *operands, shape=steps.inferred_shapes("MatMul", operands)[0], output=0)


def _packed_lookup(steps: Steps) -> None:
    """A table of bytes may hold several values in each."""
    table, indices = steps.operand(0), steps.operand(1)
    if table.element_bytes == 1:
        bits = steps.attributes.get("bits", 4)
        table = replace(table, shape=(*table.shape[:-1], table.shape[-1] * 8 // bits), element_bytes=bits / 8)
    axis = steps.attributes.get("gather_axis", 0) % len(table.shape)
    shape = (*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :])
    steps.add("Gather", table, indices, shape=shape, output=0)


def _in_place(steps: Steps, op_type: str, positions: Sequence[int] = (0,)) -> None:
    """An operator whose result has the shape of its first input."""
    steps.add(op_type, *map(steps.optional, positions), output=0)


def _gelu(steps: Steps) -> None:
    _bias_and_activation(steps, steps.operand(0), steps.optional(1), "Gelu")


def _gated_gelu(steps: Steps) -> None:
    biased = steps.add("Add", steps.operand(0), steps.operand(1))
    value, gate = (steps.array((*biased.shape[:-1], biased.shape[-1] // 2)) for _ in range(2))
    steps.add_writing("Split", [biased], [value, gate])
    steps.add("Mul", value, steps.add("Gelu", gate), output=0)


def _bias_and_skip(steps: Steps) -> None:
    steps.add("Add", steps.add("Add", steps.operand(0), steps.operand(1)), steps.operand(2), output=0)


def _bias_and_softmax(steps: Steps) -> None:
    _bias_and_activation(steps, steps.operand(0), steps.operand(1), "Softmax")


def _skip_and_norm(steps: Steps, op_type: str, weights: Sequence[int], bias: int) -> None:
    """The fourth output is the sum before the norm, which the next block's skip takes."""
    source = steps.operand(0)
    if steps.optional(bias):
        source = steps.add("Add", source, steps.operand(bias))
    total = steps.add("Add", source, steps.operand(1), output=3)
    steps.add(op_type, total, *map(steps.optional, weights), output=0)


def _group_norm(steps: Steps) -> None:
    """With a skip as its fourth input, it adds that first. An activation of 1 is SiLU."""
    source = steps.operand(0)
    if steps.optional(4):
        source = steps.add("Add", source, steps.operand(4))
    if steps.optional(3):
        source = steps.add("Add", source, steps.operand(3), output=1)
    has_activation = steps.attributes.get("activation")
    weights = steps.operand(1), steps.operand(2)
    normalised = steps.add("GroupNormalization", source, *weights, output=None if has_activation else 0)
    if has_activation:
        steps.add("Swish", normalised, output=0)


def _embedding_and_norm(steps: Steps, position_ids: int | None) -> None:
    """BERT's embeddings of words, positions and segments. The second output is each sequence's length."""
    word_ids, words = steps.operand(0), steps.operand(2)
    shape = (*word_ids.shape, words.shape[1])
    total = steps.add("Gather", words, word_ids, shape=shape)
    summands = []
    if steps.optional(1):
        summands.append(steps.add("Gather", steps.operand(4), steps.operand(1), shape=shape))
    positions = None if position_ids is None else steps.optional(position_ids)
    if positions and steps.is_activation(positions):
        summands.append(steps.add("Gather", steps.operand(3), positions, shape=shape))
    else:
        summands.append(replace(steps.operand(3), shape=shape[1:]))
    for summand in summands:
        total = steps.add("Add", total, summand, output=2 if summand is summands[-1] else None)
    steps.add("LayerNormalization", total, steps.operand(5), steps.operand(6), output=0)
    if steps.output_name(1):
        lengths = steps.array(word_ids.shape[:1], output=1, quantisable=False)
        steps.add_writing("ReduceSum", [steps.optional(7) or word_ids], [lengths])


def _as(op_type: str, *positions: int) -> Twin:
    return partial(_same, op_type=op_type, positions=positions)


_STANDARD: dict[str, Twin] = {
    "Attention": attention.standard_attention,
    "ConvInteger": _as("Conv", 0, 1),
    "MatMulInteger": _as("MatMul", 0, 1),
    "QLinearConv": _as("Conv", 0, 3, 8),
    "QLinearMatMul": _as("MatMul", 0, 3),
    "RotaryEmbedding": partial(attention.rotary_embedding, cosines=1, positions=3),
    # ONNX Runtime puts this one in the standard domain.
    "SimplifiedLayerNormalization": partial(_in_place, op_type="RMSNormalization", positions=(0, 1)),
}
_ONNX_RUNTIME: dict[str, Twin] = {
    "Attention": partial(attention.projecting_attention, bias=2, masks=(3, 5), past=4),
    "BiasAdd": _bias_and_skip,
    "BiasGelu": _gelu,
    "BiasSoftmax": _bias_and_softmax,
    "BiasSplitGelu": _gated_gelu,
    "DynamicQuantizeLSTM": _lstm,
    "DynamicQuantizeMatMul": partial(_linear, bias=4),
    "EmbedLayerNormalization": partial(_embedding_and_norm, position_ids=8),
    "FastGelu": _gelu,
    "FusedConv": partial(_same, op_type="Conv", positions=(0, 1, 2), added=3),
    "FusedGemm": _as("Gemm", 0, 1, 2),
    "FusedMatMul": _transposing_matmul,
    "GatherBlockQuantized": _packed_lookup,
    "Gelu": _gelu,
    "GemmFastGelu": partial(_linear, bias=2, activation="Gelu"),
    "GroupNorm": _group_norm,
    "GroupQueryAttention": attention.group_query_attention,
    "MatMulBnb4": _packed_linear,
    "MatMulIntegerToFloat": partial(_linear, bias=6),
    "MatMulNBits": _packed_linear,
    "MultiHeadAttention": attention.multi_head_attention,
    "NhwcConv": _nhwc_convolution,
    "QAttention": partial(attention.projecting_attention, bias=2, masks=(5,), past=8),
    "QEmbedLayerNormalization": partial(_embedding_and_norm, position_ids=None),
    "QGemm": _as("Gemm", 0, 3, 6),
    "QLinearAdd": _as("Add", 0, 3),
    "QLinearAveragePool": _as("AveragePool", 0),
    "QLinearConcat": _concat,
    "QLinearGlobalAveragePool": _as("GlobalAveragePool", 0),
    "QLinearLeakyRelu": _as("LeakyRelu", 0),
    "QLinearMul": _as("Mul", 0, 3),
    "QLinearReduceMean": _as("ReduceMean", 0),
    "QLinearSigmoid": _as("Sigmoid", 0),
    "QLinearSoftmax": _as("Softmax", 0),
    "QLinearWhere": _where,
    "QuickGelu": _gelu,
    "RotaryEmbedding": partial(attention.rotary_embedding, cosines=2, positions=1),
    "SkipGroupNorm": _group_norm,
    "SkipLayerNormalization": partial(_skip_and_norm, op_type="LayerNormalization", weights=(2, 3), bias=4),
    "SkipSimplifiedLayerNormalization": partial(
        _skip_and_norm, op_type="RMSNormalization", weights=(2,), bias=3
    ),
    "TransposeMatMul": _transposing_matmul,
}
_TWINS = _STANDARD | {f"com.microsoft.{name}": twin for name, twin in _ONNX_RUNTIME.items()}
