"""A language model from the list of its weights. Every reader ends here, and so they agree."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.models.architectures.layout import Layout
from moosearch.models.architectures.mixers import UnknownMixerError, mixer_of
from moosearch.models.architectures.stored import Stored
from moosearch.models.blocks import Block, FeedForward, by_part
from moosearch.models.language import MAX_PARAMETERS, LanguageModel
from moosearch.models.routing import Routing
from moosearch.models.tensors import Tensor, TensorShape, running_place

_CHANNEL_BIAS = re.compile(r"ffn_(gate|up|gate_up)(_exps|_shexp)?\.bias")


def assemble_model(
    stored: Iterable[Stored], layout: Layout, *, name: str, source: str, place: str
) -> LanguageModel:
    """``place`` starts each message."""

    def refusal(cause: str) -> InputError:
        return InputError(f"{place}: {quoted(layout.architecture)} is not modelled: {cause}.")

    by_block: dict[int | None, list[Stored]] = defaultdict(list)
    buffers: list[Stored] = []
    for entry in stored:
        if entry.is_buffer:
            buffers.append(entry)
        else:
            by_block[entry.block].append(entry)
    outer = by_block.pop(None, [])
    ends = sorted((e for e in outer if e.is_quantisable), key=lambda entry: running_place(entry.role))
    if not ends or ends[0].role != "token_embd" or not by_block:
        raise refusal("it is not a token embedding followed by blocks")
    if set(by_block) != set(range(len(layout.blocks))):
        raise refusal(f"its weights are not those of {len(layout.blocks)} blocks numbered from 0")
    is_tied = ends[-1].role != "output"

    def tensor(entry: Stored) -> Tensor:
        *stack, rows, columns = entry.shape
        if not entry.values:
            raise InputError(f"{place}: damaged: the matrix {quoted(entry.module)} is empty.")
        experts = active = math.prod(stack)
        # Latent attention stacks one matrix for each head, and a token goes through them all.
        if entry.role.startswith("ffn") and experts > 1:
            if not layout.active_experts:
                raise refusal("the number of experts that a token uses cannot be told")
            active = min(layout.active_experts, experts)
        looked_up = entry.block is None and entry.role != "output"
        multiplied = is_tied if entry is ends[0] else not looked_up
        full_name = entry.role if entry.block is None else f"blk.{entry.block}.{entry.role}"
        shape = TensorShape(entry.role, rows, columns, experts, active, looked_up, multiplied)
        return Tensor(full_name, entry.module, entry.block, shape)

    tensors, blocks = [tensor(entry) for entry in ends if entry.role != "output"], []
    for index, block_layout in enumerate(layout.blocks):
        own = by_block[index]
        matrices = sorted((e for e in own if e.is_quantisable), key=lambda entry: running_place(entry.role))
        if not matrices:
            raise refusal(f"block {index} has no weight matrix")
        tensors += map(tensor, matrices)
        mixing, feeding = by_part([matrix.shape for matrix in tensors[-len(matrices) :]])
        try:
            mixer = mixer_of(own, mixing, block_layout)
        except UnknownMixerError as error:
            raise refusal(f"{error} of block {index} cannot be told") from None
        small = sum(entry.values for entry in own if not entry.is_quantisable)
        blocks.append(Block(mixer, _feed_forward(own, feeding), small))
    tensors += [tensor(entry) for entry in ends if entry.role == "output"]
    for repeated, count in Counter(tensor.name for tensor in tensors).items():
        if count > 1:
            raise refusal(f"it has {count} tensors for {repeated}")
    if layout.has_experts and all(tensor.shape.experts == 1 for tensor in tensors):
        raise refusal("its config has experts, and which weights are theirs cannot be told")
    model = LanguageModel(
        name=name,
        display_name=name,
        architecture=layout.architecture,
        source=source,
        hidden_size=ends[0].shape[-1],
        vocabulary=ends[0].shape[-2],
        max_context=layout.max_context,
        is_stretched=layout.is_stretched,
        tensors=tuple(tensors),
        blocks=tuple(blocks),
        unquantized_parameters=sum(entry.values for entry in outer if not entry.is_quantisable),
        buffer_values=sum(entry.values for entry in buffers),
        has_towers=layout.has_towers,
        has_mtp_head=layout.has_mtp_head,
        routing=_routing(tensors, by_block, buffers, layout),
    )
    if model.parameters > MAX_PARAMETERS:
        raise InputError(f"{place}: its shapes make more than the limit of {MAX_PARAMETERS:,} parameters.")
    return model


def _routing(
    tensors: list[Tensor], by_block: dict[int | None, list[Stored]], buffers: list[Stored], layout: Layout
) -> Routing:
    """Read from the last block that has routed experts."""
    routed = [tensor for tensor in tensors if tensor.shape.is_mlp and tensor.shape.experts > 1]
    if not routed:
        return Routing()
    block, experts = routed[-1].block, routed[-1].shape.experts
    router = [entry for entry in by_block[block] if entry.role in ("ffn_gate_inp", "ffn_gate_inp.bias")]
    corrections = [
        entry for entry in buffers if entry.block == block and entry.role.startswith("exp_probs_b")
    ]
    return Routing(
        groups=layout.routing_groups,
        active_groups=layout.active_routing_groups,
        parameters_per_expert=sum(entry.values for entry in router) // experts,
        buffer_values_per_expert=sum(entry.values for entry in corrections) // experts,
    )


def _feed_forward(stored: list[Stored], matrices: tuple[TensorShape, ...]) -> FeedForward:
    roles = {entry.role for entry in stored}
    biased = [shape for shape in matrices if f"{shape.role}.bias" in roles]
    return FeedForward(
        matrices,
        channel_biases=sum(entry.values for entry in stored if _CHANNEL_BIAS.fullmatch(entry.role)),
        idle_biases=sum((shape.experts - shape.active_experts) * shape.rows for shape in biased),
    )
