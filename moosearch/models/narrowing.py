"""A model with narrower MLPs or fewer routed experts, as an ordinary model of its own.

llama.cpp, vLLM and transformers read one MLP width and one count of experts from a model's config. So these
are the same for every block, although each block may lose other channels and experts. `narrowed` gives the
shapes that such a config describes, from which size, memory and time follow as for any model.
"""

import math
from dataclasses import replace

from moosearch.errors import InputError
from moosearch.models.blocks import Block, FeedForward
from moosearch.models.language import WHOLE, LanguageModel, Narrowing
from moosearch.models.tensors import TensorShape

#: A width goes in steps of the usual quantisation group, which is also the tile of vLLM's Marlin kernels.
_WIDTH_STEP = 128
#: The blocks of llama.cpp's formats: the plain ones, and the K and IQ formats. A down projection whose width
#: is no multiple of the latter is stored in a fallback format, which `Format.stored_as` prices.
_SMALL_BLOCK, _LARGE_BLOCK = 32, 256
#: A large mixture's count goes in steps of 4, which vLLM asserts for TensorRT-LLM's FP8 kernels.
_EXPERT_STEP, _LARGE_MIXTURE = 4, 32
#: The shares that ``auto`` tries and that a profile measures. They are few, since each is searched anew.
_USUAL_SHARES = (0.875, 0.75, 0.5)
#: transformers builds these with an MLP of 4 times the hidden size, and vLLM also Falcon, whatever is stated.
_FIXED_WIDTH_ARCHITECTURES = ("bloom", "falcon", "mpt")
#: The first blocks of these look a token's experts up in a table, and have no scores to choose others by.
_TABLE_ROUTED_ARCHITECTURES = ("deepseek_v4",)
#: The decimals of a share, which are enough to tell any two widths or counts apart.
_DECIMALS = 4


def narrowed(model: LanguageModel, narrowing: Narrowing) -> LanguageModel:
    """``model`` with about these shares of its channels and experts, or itself if nothing goes.

    The shares are moved to the nearest width and count that engines load, and the result's ``narrowing`` has
    them as they then are. Its ``original`` is ``model``, whose name, source and tensor names it keeps.

    Raises:
        InputError: If the model cannot be narrowed so.
    """
    model = model.unpruned
    widths = kept_widths(model, narrowing.mlp_kept)
    experts, kept = routed_experts(model), kept_experts(model, narrowing.experts_kept)
    width = main_width(model)
    reached = Narrowing(_share(widths.get(width, 0), width), _share(kept, experts))
    if reached == WHOLE:
        return model

    new_blocks = {block: _narrowed_block(block, model, widths, kept) for block in model.distinct_blocks}
    new_shapes = {
        block: dict(zip(block.feed_forward.tensors, new.feed_forward.tensors, strict=True))
        for block, new in new_blocks.items()
    }
    shapes_of_block = [new_shapes[block] for block in model.blocks]
    tensors = tuple(
        tensor
        if tensor.block is None
        else replace(tensor, shape=shapes_of_block[tensor.block].get(tensor.shape, tensor.shape))
        for tensor in model.tensors
    )
    routed_blocks = sum(_experts_of(block) > 0 for block in model.blocks)
    lost_buffer_values = routed_blocks * (experts - kept) * model.routing.buffer_values_per_expert
    return replace(
        model,
        tensors=tensors,
        blocks=tuple(new_blocks[block] for block in model.blocks),
        buffer_values=model.buffer_values - lost_buffer_values,
        # A config states one width and one count, so a checkpoint cannot keep that head as it was.
        has_mtp_head=False,
        narrowing=reached,
        original=model,
    )


def routed_experts(model: LanguageModel) -> int:
    """How many routed experts each block has that has any. It is 0 for a dense model."""
    return max(map(_experts_of, model.distinct_blocks))


def main_width(model: LanguageModel) -> int:
    """The width that ``mlp_kept`` is a share of: the routed experts', or else the narrowest MLP's, or 0."""
    downs = _down_projections(model)
    routed = [down for down in downs if down.experts > 1]
    return min((down.columns for down in routed or downs), default=0)


def kept_widths(model: LanguageModel, share: float) -> dict[int, int]:
    """Each MLP width of ``model``, and what it becomes when about ``share`` of the channels stay.

    A width that is a multiple of the `main_width` stays that multiple, because configs state it so: shared
    experts, for one, are as wide as a whole number of routed ones. Any other width is rounded by itself.
    """
    widths = sorted({down.columns for down in _down_projections(model)})
    if share == 1:
        return {width: width for width in widths}
    if refusal := mlp_refusal(model):
        raise InputError(f"mlp_kept: {refusal}", "mlp_kept")
    main = main_width(model)
    kept_of_main = _nearest_width(main, share)
    return {
        width: _nearest_width(width, kept_of_main / main) if width % main else width // main * kept_of_main
        for width in widths
    }


def kept_experts(model: LanguageModel, share: float) -> int:
    """How many routed experts stay in each block when about ``share`` of them do.

    Where they lie in routing groups, each group keeps as many as any other.
    """
    experts = routed_experts(model)
    if share == 1:
        return experts
    if refusal := experts_refusal(model):
        raise InputError(f"experts_kept: {refusal}", "experts_kept")
    kept, fewest = _nearest_count(model, share), _fewest_experts(model)
    if kept < fewest:
        raise InputError(
            f"experts_kept: {share:g} leaves {kept} of the {experts} experts of {model.name}, but its router "
            f"needs at least {fewest}. Write {_share(fewest, experts):g} or more.",
            "experts_kept",
        )
    return kept


def mlp_refusal(model: LanguageModel) -> str | None:
    """Why no MLP of ``model`` can be narrowed, or None."""
    if not main_width(model):
        return f"{model.name} has no MLP to narrow."
    if model.architecture in _FIXED_WIDTH_ARCHITECTURES:
        return f"stock loaders fix the MLP width of the {model.architecture} architecture."
    if model.published and model.published.is_original:
        return f"{model.name} was released quantised, and narrower MLPs would have to be rounded anew."
    return _rounded_copy_refusal(model)


def experts_refusal(model: LanguageModel) -> str | None:
    """Why no expert of ``model`` can be removed, or None."""
    counts = {_experts_of(block) for block in model.distinct_blocks} - {0}
    if not counts:
        return f"{model.name} has no routed experts. To narrow its MLPs, write mlp_kept."
    if len(counts) > 1:
        return f"the blocks of {model.name} differ in their counts of experts."
    if model.architecture in _TABLE_ROUTED_ARCHITECTURES:
        return f"the first blocks of {model.name} route by a fixed table, which needs every expert."
    return _rounded_copy_refusal(model)


def _rounded_copy_refusal(model: LanguageModel) -> str | None:
    if model.published and not model.published.is_original:
        return f"{model.name} is already quantised. Name its 16-bit original, from which pruning starts."
    return None


def usual_mlp_shares(model: LanguageModel) -> list[float]:
    """A few shares below 1 that ``model`` can keep of its channels, the largest first.

    Where a wide MLP can take llama.cpp's K formats, these widths can too.
    """
    if mlp_refusal(model):
        return []
    width = main_width(model)
    takes_large_blocks = width % _LARGE_BLOCK == 0 and width >= 4 * _LARGE_BLOCK
    step = _LARGE_BLOCK if takes_large_blocks else _width_step(width)
    widths = {_nearest_multiple(share * width, step) for share in _USUAL_SHARES}
    return [_share(kept, width) for kept in sorted(widths, reverse=True) if kept < width]


def usual_expert_shares(model: LanguageModel) -> list[float]:
    """A few shares below 1 that ``model`` can keep of its routed experts, the largest first."""
    if experts_refusal(model):
        return []
    experts, fewest = routed_experts(model), _fewest_experts(model)
    counts = {_nearest_count(model, share) for share in _USUAL_SHARES}
    return [_share(kept, experts) for kept in sorted(counts, reverse=True) if fewest <= kept < experts]


def _share(kept: int, whole: int) -> float:
    return round(kept / whole, _DECIMALS) if whole else 1.0


def _down_projections(model: LanguageModel) -> list[TensorShape]:
    return [down for block in model.distinct_blocks for _, down in block.feed_forward.mlps]


def _experts_of(block: Block) -> int:
    return max((shape.experts for shape in block.feed_forward.tensors if shape.experts > 1), default=0)


def _nearest_multiple(value: float, step: int) -> int:
    """At least one step. A tie goes to the even multiple, which suits a block twice as large too.

    >>> _nearest_multiple(576, 128), _nearest_multiple(10, 128)
    (512, 128)
    """
    return step * max(round(value / step), 1)


def _width_step(width: int) -> int:
    """The usual step, or a smaller one for a width that it does not divide at least four times."""
    step = math.gcd(width, _WIDTH_STEP)
    while step > _SMALL_BLOCK and width < 4 * step:
        step //= 2
    return step


def _nearest_width(width: int, share: float) -> int:
    return _nearest_multiple(share * width, _width_step(width))


def _expert_step(model: LanguageModel) -> int:
    experts = routed_experts(model)
    of_kernels = math.gcd(experts, _EXPERT_STEP) if experts >= _LARGE_MIXTURE else 1
    return math.lcm(of_kernels, model.routing.groups)


def _nearest_count(model: LanguageModel, share: float) -> int:
    experts = routed_experts(model)
    return min(_nearest_multiple(share * experts, _expert_step(model)), experts)


def _fewest_experts(model: LanguageModel) -> int:
    """The groups that a token picks must hold its active experts, and a group is scored by its best two."""
    active = max(down.active_experts for down in _down_projections(model))
    in_each_group = max(math.ceil(active / model.routing.active_groups), 2)
    step = _expert_step(model)
    return step * math.ceil(in_each_group * model.routing.groups / step)


def _narrowed_block(block: Block, model: LanguageModel, widths: dict[int, int], kept: int) -> Block:
    """``block`` with the new ``widths``, and with ``kept`` experts if it has routed ones."""
    old = block.feed_forward
    if not old.mlps:
        return block
    shapes = {}
    for widening, down in old.mlps:
        width, count = widths[down.columns], kept if down.experts > 1 else 1
        shapes[down] = replace(down, columns=width, experts=count)
        for shape in widening:
            # A matrix that holds both the gate and the up projection has two rows for each channel.
            shapes[shape] = replace(shape, rows=shape.rows * width // down.columns, experts=count)

    # Only a block's main MLP has biases: its routed experts if it has any.
    main = max((down for _, down in old.mlps), key=lambda down: down.experts)
    new_main = shapes[main]
    channel_biases = old.channel_biases * new_main.parameters // main.parameters
    lost_experts, idle_experts = main.experts - new_main.experts, main.experts - main.active_experts
    output_biases = 0
    if idle_experts:
        output_biases = old.idle_biases // idle_experts - old.channel_biases // main.experts
    biases_per_expert = channel_biases // new_main.experts + output_biases
    lost = lost_experts * (model.routing.parameters_per_expert + output_biases)
    lost += old.channel_biases - channel_biases
    feed_forward = FeedForward(
        tuple(shapes.get(shape, shape) for shape in old.tensors),
        channel_biases=channel_biases,
        idle_biases=(idle_experts - lost_experts) * biases_per_expert,
    )
    return Block(block.mixer, feed_forward, block.unquantized_parameters - lost)
