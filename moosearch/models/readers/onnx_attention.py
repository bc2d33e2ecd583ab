"""Fused attention as the plain operations that it stands for.

Every form comes to the same steps: split the heads, rotate the queries and keys, append to the past, repeat
the heads of keys and values that several queries share, multiply, mask, take the softmax, multiply again and
join the heads. The scores are stored in full, as the plain operators store them. Their scale is taken to be
folded into the weights. The order of each operator's inputs is that of its schema, in ONNX 1.24 or ONNX
Runtime 1.32.
"""

from collections.abc import Sequence
from dataclasses import replace

from moosearch.models.graph import Array
from moosearch.models.readers.onnx_steps import Shape, Steps

#: The rank of an array of [batch, heads, tokens, size of a head].
_RANK_WITH_HEADS = 4


def standard_attention(steps: Steps) -> None:
    """ONNX's ``Attention``, whose operands may already be split into heads."""
    query, key, value = map(steps.operand, range(3))
    joins_heads = len(query.shape) < _RANK_WITH_HEADS
    query = _split_heads(steps, query, steps.attributes.get("q_num_heads", 0))
    heads = steps.attributes.get("kv_num_heads", 0)
    key = _with_past(steps, key, heads, steps.optional(4), output=1)
    value = _with_past(steps, value, heads, steps.optional(5), output=2)
    masks = _masks(steps, [3, 6], query, key, is_causal=bool(steps.attributes.get("is_causal")))
    _attend(steps, query, key, value, masks, joins_heads=joins_heads)


def multi_head_attention(steps: Steps) -> None:
    """ONNX Runtime's ``MultiHeadAttention``, whose projections may come packed into one or two arrays."""
    heads = steps.attributes["num_heads"]
    projections = [part for operand in steps.operands[:3] if operand for part in _unpacked(steps, operand)]
    packed_bias = steps.optional(3)
    if packed_bias:
        projections = [_biased(steps, part, packed_bias, number) for number, part in enumerate(projections)]
    query, key, value = projections
    query = _split_heads(steps, query, heads)
    key = _with_past(steps, key, heads, steps.optional(6), output=1)
    value = _with_past(steps, value, heads, steps.optional(7), output=2)
    masks = _masks(steps, [4, 5], query, key, is_causal=bool(steps.attributes.get("unidirectional")))
    _attend(steps, query, key, value, masks)


def group_query_attention(steps: Steps) -> None:
    """ONNX Runtime's ``GroupQueryAttention``, which is causal unless it says otherwise."""
    heads, shared_heads = steps.attributes["num_heads"], steps.attributes["kv_num_heads"]
    if steps.optional(1):
        query, key, value = map(steps.operand, range(3))
    else:
        batch, tokens, width = steps.operand(0).shape
        size = width // (heads + 2 * shared_heads)
        counts = (heads, shared_heads, shared_heads)
        query, key, value = (steps.array((batch, tokens, count * size)) for count in counts)
        steps.add_writing("Split", [steps.operand(0)], [query, key, value])
    if steps.optional(14):
        query = steps.add("RMSNormalization", query, steps.operand(14))
        key = steps.add("RMSNormalization", key, steps.optional(15))
    if steps.attributes.get("do_rotary"):
        tables = steps.operand(7), steps.operand(8)
        query, key = (_rotated(steps, part, tables, steps.optional(9)) for part in (query, key))
    query = _split_heads(steps, query, heads)
    key = _with_past(steps, key, shared_heads, steps.optional(3), output=1)
    value = _with_past(steps, value, shared_heads, steps.optional(4), output=2)
    masks = _masks(steps, [10], query, key, is_causal=bool(steps.attributes.get("causal", 1)))
    _attend(steps, query, key, value, masks)


def projecting_attention(steps: Steps, bias: int, masks: Sequence[int], past: int) -> None:
    """ONNX Runtime's ``Attention`` and ``QAttention``, which hold the matrix of all three projections.

    The arguments are positions among the node's inputs.
    """
    source, matrix, heads = steps.operand(0), steps.operand(1), steps.attributes["num_heads"]
    batch, tokens, _ = source.shape
    widths = steps.attributes.get("qkv_hidden_sizes") or [matrix.shape[1] // 3] * 3
    query, key, value = (steps.array((batch, tokens, width)) for width in widths)
    operands = [operand for operand in (source, matrix, steps.optional(bias)) if operand]
    steps.add_writing("MatMul", operands, [query, key, value], flops=2.0 * batch * tokens * matrix.elements)
    if steps.attributes.get("do_rotary"):
        table = Array(f"rotations of {tokens} tokens", (tokens, widths[0] // heads // 2))
        query, key = (_rotated(steps, part, (table, table), None) for part in (query, key))
    query, key, value = (_split_heads(steps, part, heads) for part in (query, key, value))
    if steps.optional(past) or steps.output_name(1):
        # One array holds both the keys and the values.
        earlier = steps.optional(past)
        length = _length_with_past(steps, tokens, earlier, output=1)
        shape = (batch, heads, length, key.shape[-1])
        both = steps.add("Concat", earlier, key, value, shape=(2, *shape), output=1)
        key = value = replace(both, shape=shape)
    is_causal = bool(steps.attributes.get("unidirectional"))
    _attend(steps, query, key, value, _masks(steps, masks, query, key, is_causal=is_causal))


def rotary_embedding(steps: Steps, cosines: int, positions: int) -> None:
    """The arguments are positions among the node's inputs. The sines follow the cosines."""
    tables = steps.operand(cosines), steps.operand(cosines + 1)
    _rotated(steps, steps.operand(0), tables, steps.optional(positions), output=0)


def _rotated(
    steps: Steps,
    source: Array,
    tables: tuple[Array, Array],
    positions: Array | None,
    output: int | None = None,
) -> Array:
    """``source * cos + concat(-second half, first half) * sin``, as exporters write it."""
    half = (*source.shape[:-1], source.shape[-1] // 2)
    first_half = steps.add("Slice", source, shape=half)
    second_half = steps.add("Neg", steps.add("Slice", source, shape=half))
    turned = steps.add("Concat", second_half, first_half, shape=source.shape)
    products = []
    for factor, table in zip((source, turned), tables, strict=True):
        product = steps.array(source.shape)
        operands = [operand for operand in (factor, table, positions) if operand]
        # A table has a row for every position of the context, and only the tokens' rows are read.
        share_read = min(1.0, source.shape[-2] / table.shape[-2])
        steps.add_writing("Mul", operands, [product], share_read=share_read)
        products.append(product)
    return steps.add("Add", *products, output=output)


def _unpacked(steps: Steps, operand: Array) -> list[Array]:
    """The projections in an array of [batch, tokens, heads, projections, size], or else the array itself."""
    if len(operand.shape) <= _RANK_WITH_HEADS:
        return [operand]
    batch, tokens, heads, count, size = operand.shape
    parts = [steps.array((batch, tokens, heads * size)) for _ in range(count)]
    steps.add_writing("Split", [replace(operand, shape=(batch, tokens, heads * count * size))], parts)
    return parts


def _biased(steps: Steps, projection: Array, packed_bias: Array, number: int) -> Array:
    if len(projection.shape) == _RANK_WITH_HEADS:
        return projection  # Keys and values that come from a cache have had theirs.
    bias = replace(packed_bias, name=f"{packed_bias.name} (part {number})", shape=projection.shape[-1:])
    return steps.add("Add", projection, bias)


def _shape_with_heads(array: Array, heads: int) -> Shape:
    if len(array.shape) == _RANK_WITH_HEADS:
        return array.shape
    batch, tokens, width = array.shape
    return batch, heads, tokens, width // heads


def _split_heads(steps: Steps, array: Array, heads: int, output: int | None = None) -> Array:
    if len(array.shape) == _RANK_WITH_HEADS and not steps.output_name(output):
        return array
    return steps.add("Transpose", array, shape=_shape_with_heads(array, heads), output=output)


def _with_past(steps: Steps, new: Array, heads: int, past: Array | None, output: int) -> Array:
    """All the keys, or all the values, as [batch, heads, tokens, size]. The node may also hand them out."""
    if past is None:
        return _split_heads(steps, new, heads, output)
    new = _split_heads(steps, new, heads)
    batch, heads, tokens, size = new.shape
    shape = (batch, heads, _length_with_past(steps, tokens, past, output), size)
    return steps.add("Concat", past, new, shape=shape, output=output)


def _length_with_past(steps: Steps, tokens: int, past: Array | None, output: int) -> int:
    """A cache that is updated in place keeps its length, which only the declared shape tells."""
    declared = steps.declared_shape(output)
    if declared:
        return declared[-2]
    return tokens + (past.shape[-2] if past else 0)


def _masks(
    steps: Steps, positions: Sequence[int], query: Array, key: Array, *, is_causal: bool
) -> list[Array]:
    """What is added to the scores: the node's inputs at these positions, and the mask of a causal model."""
    masks = [mask for mask in map(steps.optional, positions) if mask]
    queries, keys = query.shape[-2], key.shape[-2]
    if is_causal and queries > 1:
        masks.append(Array(f"causal mask of {queries} x {keys}", (queries, keys)))
    return masks


def _repeated(steps: Steps, array: Array, heads: int) -> Array:
    batch, shared_heads, tokens, size = array.shape
    if shared_heads == heads:
        return array
    copies = steps.add("Expand", array, shape=(batch, shared_heads, heads // shared_heads, tokens, size))
    return replace(copies, shape=(batch, heads, tokens, size))


def _transposed_keys(steps: Steps, key: Array) -> Array:
    """Keys as [batch, heads, size, tokens]. Where their heads were just split, that one copy does both."""
    written = [
        array.name for step in steps.operations if step.op_type == "Transpose" for array in step.outputs
    ]
    batch, heads, tokens, size = key.shape
    if key.is_internal and key.name in written:
        return replace(key, shape=(batch, heads, size, tokens))
    return steps.add("Transpose", key, shape=(batch, heads, size, tokens))


def _attend(
    steps: Steps, query: Array, key: Array, value: Array, masks: Sequence[Array], *, joins_heads: bool = True
) -> None:
    batch, heads, queries, _ = query.shape
    key = _transposed_keys(steps, _repeated(steps, key, heads))
    value = _repeated(steps, value, heads)
    scores = steps.add("MatMul", query, key, shape=(batch, heads, queries, key.shape[-1]))
    if steps.attributes.get("softcap"):
        scores = steps.add("Tanh", scores)
    if masks:
        scores = steps.add("Add", scores, *masks)
    shares = steps.add("Softmax", scores, output=3)
    size = value.shape[-1]
    mixed_shape = (batch, heads, queries, size)
    mixed = steps.add("MatMul", shares, value, shape=mixed_shape, output=None if joins_heads else 0)
    if joins_heads:
        steps.add("Transpose", mixed, shape=(batch, queries, heads * size), output=0)
