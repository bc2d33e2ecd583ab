"""The wiring of a language model's pass over a prompt, as a `Graph`.

The graph says which activations pass between the model's matrices. The problem htp needs that for its
conversions, its fusion patterns and its layer report. It is never timed: a language model's time and memory
come from the serving simulator.
"""

from collections import defaultdict
from collections.abc import Sequence

from moosearch.errors import InputError
from moosearch.models.blocks import Attention, Block, FeedForward, Mixer
from moosearch.models.graph import Array, Graph, Kind, Operation
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

#: Weights and activations have 16 bits, and the ids of tokens 32.
_VALUE_BYTES = 2.0
_ID_BYTES = 4.0
#: The arithmetic for each element of a norm and of a softmax, as it is counted for an ONNX graph.
_NORM_FLOPS = 3
_SOFTMAX_FLOPS = 3


def language_graph(model: LanguageModel, tokens: int) -> Graph:
    """The pass over a prompt of ``tokens`` tokens.

    Its outputs are the last token's logits, and then all that is kept for later tokens: keys, values and
    recurrent states. Each weight matrix is an operation with its tensor's name.
    """
    by_block_and_role: dict[int | None, dict[str, Tensor]] = defaultdict(dict)
    for tensor in model.tensors:
        by_block_and_role[tensor.block][tensor.shape.role] = tensor
    outside_blocks = by_block_and_role[None]
    builder = _Builder(model, tokens)

    embedding = outside_blocks["token_embd"]
    hidden = builder.embed(embedding)
    for table in outside_blocks.values():
        if table is not embedding and table.shape.looked_up:
            hidden = builder.join(f"{table.name}_sum", hidden, builder.embed(table))

    for index, block in enumerate(model.blocks):
        if block.mixer.tensors and not any(shape.is_split_by_input for shape in block.mixer.tensors):
            raise _no_graph(model, f"the output of block {index} cannot be told")
        builder.block = index
        hidden = builder.whole_block(hidden, block, by_block_and_role[index])

    builder.block = None
    last_token = builder.norm("output_norm", hidden, model.unquantized_parameters, tokens=1)
    logits = builder.project(outside_blocks.get("output", embedding), last_token, name="output")

    built = {operation.name for operation in builder.operations}
    for tensor in model.tensors:
        if tensor.name not in built:
            raise _no_graph(model, f"the place of {tensor.name} in it is not known")
    return Graph(model.name, tuple(builder.operations), tuple(builder.inputs), (logits, *builder.cached))


def _no_graph(model: LanguageModel, cause: str) -> InputError:
    return InputError(
        f'no graph of {model.name} can be derived: {cause}. Give its ONNX export, or set "problem: serving".',
        "model",
    )


class _Builder:
    """Collects operations in running order. Each method adds some, and returns what they write.

    Activations are [token, width]. ``tensors`` is always one block's tensors, by role.
    """

    def __init__(self, model: LanguageModel, tokens: int) -> None:
        self._hidden_size = model.hidden_size
        self._tokens = tokens
        self._token_ids = Array("tokens", (tokens,), _ID_BYTES, quantisable=False)
        #: The block that is being built.
        self.block: int | None = None
        self.operations: list[Operation] = []
        self.inputs = [self._token_ids]
        #: What is kept for later tokens.
        self.cached: list[Array] = []

    def embed(self, table: Tensor) -> Array:
        shape = (self._tokens, table.shape.columns)
        return self._add(
            table.name, "Gather", Kind.LOOKUP, [self._token_ids], shape, weights=[_matrix(table)]
        )

    def project(self, tensor: Tensor, source: Array, name: str | None = None) -> Array:
        matrix = tensor.shape
        # The active experts' results lie side by side on the way up, and are summed on the way down.
        width = matrix.rows if matrix.is_split_by_input else matrix.rows * matrix.active_experts
        return self._add(
            name or tensor.name,
            "MatMul",
            Kind.MATMUL,
            [source],
            shape=(source.shape[0], width),
            flops_each=2 * matrix.active_parameters / width,
            weights=[_matrix(tensor)],
        )

    def norm(self, name: str, source: Array, parameters: int, tokens: int) -> Array:
        weights = (
            [Array(f"{name}.weight", (parameters,), _VALUE_BYTES, quantisable=False)] if parameters else []
        )
        shape = (tokens, self._hidden_size)
        return self._add(name, "LayerNormalization", Kind.NORM, [source], shape, _NORM_FLOPS, weights)

    def join(self, name: str, hidden: Array, *others: Array) -> Array:
        return self._add(name, "Add", Kind.ELEMENTWISE, [hidden, *others], hidden.shape, flops_each=1)

    def whole_block(self, hidden: Array, block: Block, tensors: dict[str, Tensor]) -> Array:
        # The block's first norm holds all its small weights: norms, biases and the router.
        small_parameters = block.unquantized_parameters
        if block.mixer.tensors:
            normed = self.norm(self._name("attn_norm"), hidden, small_parameters, self._tokens)
            small_parameters = 0
            hidden = self.join(self._name("attn_residual"), hidden, *self._mix(normed, block.mixer, tensors))
        if block.feed_forward.tensors:
            normed = self.norm(self._name("ffn_norm"), hidden, small_parameters, self._tokens)
            summands = self._mlps(normed, block.feed_forward, tensors)
            hidden = self.join(self._name("ffn_residual"), hidden, *summands)
        return hidden

    def _mix(self, normed: Array, mixer: Mixer, tensors: dict[str, Tensor]) -> list[Array]:
        """The projections into a mixer, its attention or its scan or both, and the projections out of it."""
        # A projection reads the norm, unless another feeds it, as in the two steps of a low-rank one.
        source_by_role: dict[str, Array] = {}
        mixer_inputs, to_cache = [], []
        for shape in mixer.tensors:
            if shape.is_split_by_input:
                continue
            projected = self.project(tensors[shape.role], source_by_role.get(shape.role, normed))
            if shape.purpose.is_cached:
                to_cache.append(projected)
            if shape.purpose.feeds:
                source_by_role[shape.purpose.feeds] = projected
            else:
                mixer_inputs.append(projected)

        out_projections = [tensors[shape.role] for shape in mixer.tensors if shape.is_split_by_input]
        mixed = []
        if isinstance(mixer, Attention):
            mixed.append(self._attend(mixer, mixer_inputs, to_cache))
        if mixer.state.values:
            mixed.append(self._scan(mixer, mixer_inputs, width=out_projections[-1].shape.columns))
        return [self.project(tensor, source) for tensor, source in zip(out_projections, mixed, strict=False)]

    def _attend(self, mixer: Attention, inputs: list[Array], to_cache: list[Array]) -> Array:
        """Attention is one operation, as in every engine, so its scores are never stored."""
        cached_width = mixer.kv_values_per_token + mixer.index.kept_values_per_token
        if sum(array.shape[1] for array in to_cache) == cached_width:
            self.cached += to_cache
        elif cached_width:
            # The cache is only a part of some projection's result, so it is copied out.
            shape = (self._tokens, cached_width)
            self.cached.append(self._add(self._name("cached"), "Slice", Kind.COPY, inputs, shape))

        attended_tokens = max(int(mixer.cached_tokens(self._tokens)), 1)
        flops_per_score = 2 * mixer.key_dim + _SOFTMAX_FLOPS + 2 * mixer.value_dim
        flops_each = attended_tokens * flops_per_score / mixer.value_dim
        shape = (self._tokens, mixer.heads * mixer.value_dim)
        return self._add(self._name("attention"), "Attention", Kind.MATMUL, inputs, shape, flops_each)

    def _scan(self, mixer: Mixer, inputs: list[Array], width: int) -> Array:
        """A recurrence, which reads its state as an input of the graph and leaves the next as an output."""
        state = Array(self._name("state"), (mixer.state.values,), _VALUE_BYTES, quantisable=False)
        self.inputs.append(state)
        inputs = [*inputs, state]
        self.cached.append(self._add(self._name("next_state"), "Slice", Kind.COPY, inputs, state.shape))
        flops_each = mixer.state.flops_per_token / width
        return self._add(
            self._name("scan"), "Scan", Kind.ELEMENTWISE, inputs, (self._tokens, width), flops_each
        )

    def _mlps(self, normed: Array, feed_forward: FeedForward, tensors: dict[str, Tensor]) -> list[Array]:
        """What each MLP of a block adds to the hidden state, and each matrix that belongs to no MLP."""
        outside_mlps = [shape for shape in feed_forward.tensors if not shape.has_channels]
        summands = [self.project(tensors[shape.role], normed) for shape in outside_mlps]
        for widening, down in feed_forward.mlps:
            if not widening:
                continue
            wide_shape = (self._tokens, down.columns * down.active_experts)
            # The suffix tells a block's MLPs apart, as in ffn_down_exps and ffn_down_shexp.
            _, _, suffix = down.role.partition("down")
            # The first widening matrix goes through the activation, and any other multiplies that.
            gate = self.project(tensors[widening[0].role], normed)
            wide = self._add(
                self._name(f"ffn_act{suffix}"), "Activation", Kind.ACTIVATION, [gate], wide_shape, 1
            )
            for shape in widening[1:]:
                factors = [wide, self.project(tensors[shape.role], normed)]
                wide = self._add(
                    self._name(f"ffn_product{suffix}"), "Mul", Kind.ELEMENTWISE, factors, wide_shape, 1
                )
            summands.append(self.project(tensors[down.role], wide))
        return summands

    def _name(self, part: str) -> str:
        return f"blk.{self.block}.{part}"

    def _add(
        self,
        name: str,
        op_type: str,
        kind: Kind,
        inputs: list[Array],
        shape: tuple[int, ...],
        flops_each: float = 0,
        weights: Sequence[Array] = (),
    ) -> Array:
        """Add an operation with one output of this ``shape``, and ``flops_each`` for each of its elements."""
        output = Array(f"{name}.out", shape, _VALUE_BYTES)
        flops = float(round(flops_each * output.elements))
        self.operations.append(
            Operation(name, op_type, kind, tuple(inputs), (output,), tuple(weights), flops, block=self.block)
        )
        return output


def _matrix(tensor: Tensor) -> Array:
    shape = tensor.shape
    return Array(f"{tensor.name}.weight", (shape.experts * shape.rows, shape.columns), _VALUE_BYTES)
