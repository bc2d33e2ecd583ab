"""What the shapes of the weights do not tell: heads, windows and the context, as a config gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from moosearch.inputs.names import quoted
from moosearch.models.architectures.keys import Keys
from moosearch.models.language import MAX_BLOCKS

#: The context of a model with no attention whose config names none, as llama.cpp's converter sets it.
_UNBOUNDED_CONTEXT = 2**20


class Kind(Enum):
    """What a config says that a block is. The last two have no mixer."""

    FULL = auto()
    SLIDING = auto()
    RECURRENT = auto()
    MLP = auto()
    EXPERTS = auto()


_KINDS = {
    **dict.fromkeys(("full_attention", "attention", "hybrid", "*"), Kind.FULL),
    **dict.fromkeys(("indexed_attention", "deepseek_sparse_attention"), Kind.FULL),
    **dict.fromkeys(("sliding_attention", "chunked_attention"), Kind.SLIDING),
    **dict.fromkeys(("compressed_sparse_attention", "heavily_compressed_attention"), Kind.SLIDING),
    **dict.fromkeys(("linear_attention", "mamba", "conv", "M"), Kind.RECURRENT),
    **dict.fromkeys(("mlp", "-"), Kind.MLP),
    **dict.fromkeys(("moe", "E"), Kind.EXPERTS),
}


@dataclass(frozen=True, kw_only=True)
class BlockLayout:
    """A count is 0 where the model's files do not give it."""

    kind: Kind = Kind.FULL
    heads: int = 0
    kv_heads: int = 0
    #: 0 for the whole context.
    window: int = 0
    #: Whether it attends to an earlier block's keys and values.
    shares_cache: bool = False
    #: Sparse attention: how many entries the indexer picks, and the tokens that are pooled into one.
    picked_entries: int = 0
    pooled_tokens: int = 1
    #: The recurrent values for each channel.
    state_size: int = 0
    is_state_float32: bool = False
    #: The distance between the inputs of the convolution over n-gram embeddings.
    ngram_size: int = 1


@dataclass(frozen=True, kw_only=True)
class Layout:
    architecture: str
    max_context: int
    blocks: Sequence[BlockLayout]
    active_experts: int = 0
    #: The groups in which the router's experts lie, and how many of them a token picks.
    routing_groups: int = 1
    active_routing_groups: int = 1
    has_experts: bool = False
    has_towers: bool = False
    has_mtp_head: bool = False
    is_stretched: bool = False


def yarn_context(context: int, scaling: object, factor: float, original: int) -> int:
    """The context that an engine allows. YaRN stretches the one that the model was trained on.

    >>> yarn_context(32768, "yarn", 4.0, 32768)
    131072
    """
    return max(context, int(factor * (original or context))) if scaling == "yarn" else context


def rope_type(keys: Keys) -> object:
    rope = keys.section("rope_scaling")
    return rope.get("rope_type") or rope.get("type")


def read_layout(keys: Keys, *, has_towers: bool, blocks: int | None = None) -> Layout:
    """``blocks`` stands in for a number of blocks that the config leaves out."""
    listed = _listed_kinds(keys)
    blocks = keys.count("num_hidden_layers", len(listed) or blocks, most=MAX_BLOCKS)
    if listed and len(listed) != blocks:
        raise keys.error(f'"layer_types" has {len(listed)} entries, but "num_hidden_layers" is {blocks}.')
    if blocks > MAX_BLOCKS:
        raise keys.error(f"more than the limit of {MAX_BLOCKS:,} blocks.")
    kinds = listed or _patterned_kinds(keys, blocks)
    context = stated = keys.count(
        "max_position_embeddings", _UNBOUNDED_CONTEXT if set(kinds) == {Kind.RECURRENT} else None
    )
    if rope_type(keys) == "yarn":
        rope = keys.section("rope_scaling")
        original = rope.count("original_max_position_embeddings", 0)
        context = yarn_context(context, "yarn", rope.factor("factor"), original)
    window = 0
    if Kind.SLIDING in kinds and keys.flag("use_sliding_window", default=True):
        window = keys.count("sliding_window", least=0)
    first_sharing = blocks - keys.count("num_kv_shared_layers", 0, least=0, most=blocks - 1)

    def block(index: int, kind: Kind) -> BlockLayout:
        own = block_keys(keys, index, kind)
        heads = own.count("num_attention_heads_per_layer", 0) or own.count("num_attention_heads", 0)
        return BlockLayout(
            kind=kind,
            heads=heads,
            kv_heads=own.count("num_key_value_heads", heads),
            window=window if kind is Kind.SLIDING and window < context else 0,
            shares_cache=index >= first_sharing,
            picked_entries=own.count("index_topk", 0),
            pooled_tokens=own.count("compress_ratios", 0, least=0) or own.count("index_kpool", 1),
            state_size=own.count("state_size", 0),
            is_state_float32=own.get("mamba_ssm_dtype") == "float32",
            ngram_size=own.count("ngram_size", 1),
        )

    experts = keys.of_block(0, "num_experts", "num_experts_per_tok")
    count = experts.count("num_experts", 0, least=0) * keys.flag("enable_moe_block", default=True)
    # Configs keep their defaults for experts even where every block is dense.
    names_parts = Kind.MLP in kinds or Kind.EXPERTS in kinds
    routes = (
        Kind.EXPERTS in kinds if names_parts else keys.count("first_k_dense_replace", 0, least=0) < blocks
    )
    return Layout(
        architecture=keys.model_type,
        max_context=context,
        is_stretched=context > stated,
        blocks=[block(index, kind) for index, kind in enumerate(kinds)],
        active_experts=experts.count("num_experts_per_tok", 0, least=0),
        routing_groups=experts.count("n_group", 1, least=0) or 1,
        active_routing_groups=experts.count("topk_group", 1, least=0) or 1,
        has_experts=count > 1 and routes,
        has_towers=has_towers,
        has_mtp_head=bool(keys.get("num_nextn_predict_layers") or keys.get("mtp_num_hidden_layers")),
    )


def block_keys(keys: Keys, index: int, kind: Kind) -> Keys:
    """The config as one block sees it."""
    own = keys.of_block(index, "compress_ratios", "num_attention_heads_per_layer", "num_key_value_heads")
    if rates := keys.section("compress_rates").values:
        own = own.overridden(
            {"compress_ratios": rates.get(own.of_block(index, "layer_types").get("layer_types"))}
        )
    if overrides := keys.section("per_layer_config").values:
        found = (values for name, values in overrides.items() if str(name).lstrip("0") == str(index or ""))
        return own.overridden(next((values for values in found if isinstance(values, dict)), {}))
    if kind is Kind.FULL and keys.get("global_head_dim") is not None:
        own = own.overridden({"head_dim": keys.get("global_head_dim")})
        if keys.flag("attention_k_eq_v") and (heads := keys.get("num_global_key_value_heads")):
            own = own.overridden({"num_key_value_heads": heads})
    return own


def _listed_kinds(keys: Keys) -> list[Kind]:
    names = [str(name) for name in keys.items("layer_types")] or str(
        keys.get("hybrid_override_pattern") or ""
    )
    for name in names:
        if name not in _KINDS:
            raise keys.error(f"the layer type {quoted(name)} of {quoted(keys.model_type)} is not modelled.")
    return [_KINDS[name] for name in names]


def _patterned_kinds(keys: Keys, blocks: int) -> list[Kind]:
    def every(period: int, others: Kind) -> list[Kind]:
        return [others if (index + 1) % period else Kind.FULL for index in range(blocks)]

    if numbers := keys.section("linear_attn_config").items("kda_layers"):
        # Kimi counts them from 1, and GLM from 0.
        return [
            Kind.RECURRENT if index + (0 not in numbers) in numbers else Kind.FULL for index in range(blocks)
        ]
    if attending := keys.items("full_attn_idxs"):
        return [Kind.FULL if index in attending else Kind.RECURRENT for index in range(blocks)]
    if period := keys.count("full_attention_interval", 0):
        return every(period, Kind.RECURRENT)
    if keys.get("state_size") is not None and keys.values.get("num_attention_heads") is None:
        return [Kind.RECURRENT] * blocks
    if not keys.flag("use_sliding_window", default=True) or not keys.count("sliding_window", 0, least=0):
        return [Kind.FULL] * blocks
    if period := keys.count("sliding_window_pattern", 0, most=MAX_BLOCKS):
        return every(period, Kind.SLIDING)
    whole = 0 if keys.model_type == "qwen3_moe" else keys.count("max_window_layers", 0, least=0)
    return [Kind.FULL if index < whole else Kind.SLIDING for index in range(blocks)]
