"""One forward pass of a language model as a `Graph`."""

from collections import defaultdict
from dataclasses import replace

from moosearch.errors import InputError
from moosearch.models.blocks import Attention, Block, FeedForward, Mixer
from moosearch.models.graph import Array, Graph, Kind, Operation
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

_BYTES = 2.0


def language_graph(model: LanguageModel, tokens: int, context_tokens: int | None = None) -> Graph:
    """The pass in which ``tokens`` new tokens attend to ``context_tokens`` (by default, to themselves).

    It ends in the last token's logits. The cache of earlier tokens is an input and the new keys and values
    are outputs. Each weight matrix is an operation with its tensor's name.
    """
    builder = _Builder(model, tokens, max(context_tokens or tokens, tokens))
    by_block: dict[int | None, dict[str, Tensor]] = defaultdict(dict)
    for tensor in model.tensors:
        by_block[tensor.block][tensor.shape.role] = tensor
    embedding = by_block[None]["token_embd"]
    hidden = builder.embed(embedding)
    for table in by_block[None].values():
        if table is not embedding and table.shape.looked_up:
            hidden = builder.join(f"{table.name}_sum", hidden, builder.embed(table))
    for index, block in enumerate(model.blocks):
        if block.mixer.tensors and not any(shape.is_split_by_input for shape in block.mixer.tensors):
            raise _no_graph(model, f"the output of block {index} cannot be told")
        builder.block = index
        hidden = builder.whole_block(hidden, block, by_block[index])
    builder.block = None
    last = builder.norm("output_norm", hidden, model.unquantized_parameters, tokens=1)
    logits = builder.project(by_block[None].get("output", embedding), last, name="output")
    built = {operation.name for operation in builder.operations}
    if left_out := [tensor.name for tensor in model.tensors if tensor.name not in built]:
        raise _no_graph(model, f"the place of {left_out[0]} in it is not known")
    return Graph(model.name, tuple(builder.operations), tuple(builder.inputs), (logits, *builder.cached))


def _no_graph(model: LanguageModel, cause: str) -> InputError:
    return InputError(
        f'no graph of {model.name} can be derived: {cause}. Give its ONNX export, or set "problem: serving".',
        "model",
    )


class _Builder:
    def __init__(self, model: LanguageModel, tokens: int, context_tokens: int) -> None:
        self._hidden_size = model.hidden_size
        self._tokens = tokens
        self._context_tokens = context_tokens
        self.block: int | None = None
        self.operations: list[Operation] = []
        self.inputs = [Array("tokens", (tokens,), 4.0, quantisable=False)]
        self.cached: list[Array] = []

    def embed(self, tensor: Tensor) -> Array:
        shape = (self._tokens, tensor.shape.columns)
        hidden = self._add(tensor.name, "Gather", Kind.LOOKUP, [self.inputs[0]], shape)
        self._give_weight(_matrix(tensor), min(1.0, self._tokens / tensor.shape.rows))
        return hidden

    def project(self, tensor: Tensor, source: Array, name: str | None = None) -> Array:
        tokens, shape = source.shape[0], tensor.shape
        # The experts' results are summed on the way down.
        width = shape.rows * (1 if shape.is_split_by_input else shape.active_experts)
        flops = 2 * shape.active_parameters / width
        result = self._add(name or tensor.name, "MatMul", Kind.MATMUL, [source], (tokens, width), flops)
        self._give_weight(_matrix(tensor), shape.experts_read(tokens) / shape.experts)
        return result

    def norm(self, name: str, source: Array, parameters: int, tokens: int) -> Array:
        normed = self._add(name, "LayerNormalization", Kind.NORM, [source], (tokens, self._hidden_size), 3)
        if parameters:
            self._give_weight(Array(f"{name}.weight", (parameters,), _BYTES, quantisable=False), 1.0)
        return normed

    def join(self, name: str, hidden: Array, *others: Array) -> Array:
        return self._add(name, "Add", Kind.ELEMENTWISE, [hidden, *others], hidden.shape, 1)

    def whole_block(self, hidden: Array, block: Block, tensors: dict[str, Tensor]) -> Array:
        # The block's first norm holds all its small weights: norms, biases and the router.
        prefix, small = f"blk.{self.block}", block.unquantized_parameters
        if block.mixer.tensors:
            normed, small = self.norm(f"{prefix}.attn_norm", hidden, small, self._tokens), 0
            hidden = self.join(f"{prefix}.attn_residual", hidden, *self._mix(normed, block.mixer, tensors))
        if block.feed_forward.tensors:
            normed = self.norm(f"{prefix}.ffn_norm", hidden, small, self._tokens)
            hidden = self.join(
                f"{prefix}.ffn_residual", hidden, *self._mlp(normed, block.feed_forward, tensors)
            )
        return hidden

    def _mix(self, normed: Array, mixer: Mixer, tensors: dict[str, Tensor]) -> list[Array]:
        fed: dict[str, Array] = {}
        heads, kept = [], []
        for shape in mixer.tensors:
            if shape.is_split_by_input:
                continue
            projected = self.project(tensors[shape.role], fed.get(shape.role, normed))
            kept += [projected] * shape.purpose.is_cached
            if shape.purpose.feeds:
                fed[shape.purpose.feeds] = projected
            else:
                heads.append(projected)
        lasts = [tensors[shape.role] for shape in mixer.tensors if shape.is_split_by_input]
        mixed = [self._attend(mixer, heads, kept)] if isinstance(mixer, Attention) else []
        if mixer.state.values:
            mixed.append(self._scan(mixer, heads, lasts[-1].shape.columns))
        return [self.project(last, source) for last, source in zip(lasts, mixed, strict=False)]

    def _attend(self, mixer: Attention, heads: list[Array], kept: list[Array]) -> Array:
        prefix, tokens = f"blk.{self.block}", self._tokens
        cached = mixer.kv_values_per_token + mixer.index.kept_values_per_token
        if sum(array.shape[1] for array in kept) == cached:
            self.cached += kept
        elif cached:
            self.cached.append(self._add(f"{prefix}.cached", "Slice", Kind.COPY, heads, (tokens, cached)))
        context = max(int(mixer.cached_tokens(self._context_tokens)), 1)
        if context > tokens:
            width = cached + mixer.shared_values_per_token
            self.inputs.append(Array(f"{prefix}.kv_cache", (context - tokens, width), _BYTES))
            heads = [*heads, self.inputs[-1]]
        # One operation, as in every engine, so the scores are never stored. Softmax takes 3 FLOPs a score.
        flops = context * (2 * mixer.key_dim + 3 + 2 * mixer.value_dim) / mixer.value_dim
        mixed_shape = (tokens, mixer.heads * mixer.value_dim)
        return self._add(f"{prefix}.attention", "Attention", Kind.MATMUL, heads, mixed_shape, flops)

    def _scan(self, mixer: Mixer, heads: list[Array], width: int) -> Array:
        prefix, state = f"blk.{self.block}", mixer.state
        self.inputs.append(Array(f"{prefix}.state", (state.values,), _BYTES, quantisable=False))
        inputs, flops = [*heads, self.inputs[-1]], state.flops_per_token / width
        self.cached.append(self._add(f"{prefix}.next_state", "Slice", Kind.COPY, inputs, (state.values,)))
        return self._add(f"{prefix}.scan", "Scan", Kind.ELEMENTWISE, inputs, (self._tokens, width), flops)

    def _mlp(self, normed: Array, feed_forward: FeedForward, tensors: dict[str, Tensor]) -> list[Array]:
        prefix = f"blk.{self.block}"
        summands = [self.project(tensors[s.role], normed) for s in feed_forward.tensors if not s.has_channels]
        for widening, down in feed_forward.mlps:
            shape, suffix = (self._tokens, down.columns * down.active_experts), down.role.partition("down")[2]
            if not widening:
                continue
            first, *others = (tensors[own.role] for own in widening)
            raw = self.project(first, normed)
            active = self._add(f"{prefix}.ffn_act{suffix}", "Activation", Kind.ACTIVATION, [raw], shape, 1)
            for tensor in others:
                factors = [active, self.project(tensor, normed)]
                active = self._add(
                    f"{prefix}.ffn_product{suffix}", "Mul", Kind.ELEMENTWISE, factors, shape, 1
                )
            summands.append(self.project(tensors[down.role], active))
        return summands

    def _add(
        self,
        name: str,
        op_type: str,
        kind: Kind,
        inputs: list[Array],
        shape: tuple[int, ...],
        flops_each: float = 0,
    ) -> Array:
        output = Array(f"{name}.out", shape, _BYTES)
        flops = float(round(flops_each * output.elements))
        self.operations.append(
            Operation(name, op_type, kind, tuple(inputs), (output,), flops=flops, block=self.block)
        )
        return output

    def _give_weight(self, weight: Array, share_read: float) -> None:
        self.operations[-1] = replace(self.operations[-1], weights=(weight,), share_read=share_read)


def _matrix(tensor: Tensor) -> Array:
    shape = tensor.shape
    return Array(f"{tensor.name}.weight", (shape.experts * shape.rows, shape.columns), _BYTES)
