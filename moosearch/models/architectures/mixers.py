"""The kind of a block's mixer, with its cache and its state, from the shapes of its weights."""

import math
import re
from collections.abc import Mapping, Sequence

from moosearch.models.architectures.layout import BlockLayout, Kind
from moosearch.models.architectures.stored import Stored
from moosearch.models.blocks import Attention, Index, LatentAttention, Mixer, Recurrent, Rule, State
from moosearch.models.tensors import TensorShape

#: The first of these roles that a block has tells the rule of its state.
_RULES: dict[str, Rule] = {
    "shortconv.conv": "convolution",
    "ssm_f_a": "kda",
    "ssm_x": "mamba1",
    "ssm_beta": "delta_net",
    "ssm_ba": "delta_net",
    "ssm_beta_alpha": "delta_net",
    "ssm_in": "mamba2",
}
_CONVOLUTION = re.compile(r"ssm_conv1d(_[qkv])?|shortconv\.conv")
# A weight with such a name, in a block that has none of the rules above, remembers in some other way.
_REMEMBERS = re.compile(r"ssm|mamba|linear_attn|conv|time_mix|cross_?att|encoder_att|rg_lru|lstm")


class UnknownMixerError(Exception):
    """Its text is what cannot be told, such as "the keys and values"."""


class _Shapes:
    def __init__(self, stored: Sequence[Stored]) -> None:
        self.by_role: Mapping[str, tuple[int, ...]] = {entry.role: entry.shape for entry in stored}

    def __contains__(self, role: str) -> bool:
        return role in self.by_role

    def _first(self, roles: Sequence[str]) -> tuple[int, ...]:
        return next((self.by_role[role] for role in roles if role in self), (0, 0))

    def values(self, *roles: str) -> int:
        """Like the next two, it is of the first of ``roles`` that the block has, and else 0."""
        return math.prod(self._first(roles))

    def rows(self, *roles: str) -> int:
        return math.prod(self._first(roles)[:-1])

    def columns(self, *roles: str) -> int:
        return math.prod(self._first(roles)[-1:])


def mixer_of(stored: Sequence[Stored], tensors: tuple[TensorShape, ...], layout: BlockLayout) -> Mixer:
    shapes = _Shapes(stored)
    state = _state(shapes, layout)
    if not tensors:
        return Mixer()
    if state.rule == "kda" or (state.values and "attn_output" not in shapes):
        return Recurrent(tensors=tensors, state=state)
    if not layout.heads:
        raise UnknownMixerError('the heads ("num_attention_heads")')
    heads, mixed = layout.heads, shapes.columns("attn_output")
    queries = shapes.rows("attn_q_b", "attn_q")
    kv_heads, value_dim = heads, mixed // heads
    if latent := shapes.rows("attn_kv_a_mqa", "attn_kv"):
        cached, key_dim, value_dim = latent, queries // heads, value_dim or latent
    elif keys := shapes.rows("attn_k"):
        # A block without a matrix for its values makes them from its keys, and caches both.
        values = shapes.rows("attn_v", "attn_k")
        kv_heads = max(values // max(value_dim, 1), 1)
        cached, key_dim = keys + values, keys // kv_heads
    elif fused := shapes.rows("attn_qkv"):
        cached, key_dim = fused - mixed, value_dim
        kv_heads = max(cached // max(2 * value_dim, 1), 1)
    else:
        kv_heads, key_dim = max(layout.kv_heads, 1), queries // heads
        cached = layout.shares_cache * kv_heads * (key_dim + value_dim)
    if min(cached, key_dim, value_dim) <= 0:
        raise UnknownMixerError("the keys and values")
    return (LatentAttention if latent else Attention)(
        tensors=tensors,
        heads=heads,
        kv_heads=kv_heads,
        key_dim=key_dim,
        value_dim=value_dim,
        kv_values_per_token=0 if layout.shares_cache else cached,
        shared_values_per_token=cached if layout.shares_cache else 0,
        window=layout.window or None,
        has_sinks="attn_sinks" in shapes,
        state=state,
        index=_index(shapes, layout),
    )


def _state(shapes: _Shapes, layout: BlockLayout) -> State:
    rule = next((rule for role, rule in _RULES.items() if role in shapes), None)
    convolutions = [role for role in shapes.by_role if _CONVOLUTION.fullmatch(role)]
    if rule is None or not convolutions:
        if rule or layout.kind is Kind.RECURRENT or any(map(_REMEMBERS.search, shapes.by_role)):
            raise UnknownMixerError("the state")
        return State()
    channels = sum(map(shapes.rows, convolutions))
    remembered = sum(shapes.values(role) - shapes.rows(role) for role in convolutions)
    remembered += (shapes.values("ple_conv1d") - shapes.rows("ple_conv1d")) * layout.ngram_size
    if rule == "convolution":
        return State(rule=rule, convolution_values=remembered, heads=channels)
    inner, heads, size = shapes.columns("ssm_out", "attn_output"), shapes.values("ssm_a"), layout.state_size
    if rule == "kda":
        heads = shapes.rows("ssm_beta")
        size = inner // max(heads, 1)
    elif rule == "mamba1":
        heads, size = inner, shapes.columns("ssm_a")
    if min(inner, heads, size) <= 0:
        raise UnknownMixerError("the state")
    return State(
        rule=rule,
        recurrent_values=inner * size,
        convolution_values=remembered,
        heads=heads,
        # Beside the values, the convolution runs over a key and a query for each group.
        groups=max((channels - inner) // (2 * size), 1),
        is_float32=layout.is_state_float32 or rule == "kda",
    )


def _index(shapes: _Shapes, layout: BlockLayout) -> Index:
    key, stride = shapes.values("indexer.k_norm", "indexer_compressor_norm"), layout.pooled_tokens
    queries = shapes.rows("indexer.attn_q_b", "indexer.q_proj", "indexer.attn_qk")
    if any("index" in role for role in shapes.by_role) and not (key and queries and layout.picked_entries):
        raise UnknownMixerError("the indexer")
    pooled = shapes.values("attn_compressor_norm")
    if any("compressor" in role for role in shapes.by_role) and stride == 1:
        raise UnknownMixerError("the pooling")
    if pooled and not key:
        # With no indexer, every pooled entry is attended to, as a key and as a value.
        return Index(
            kept_values_per_token=pooled // stride,
            scanned_values_per_token=pooled // stride,
            flops_per_pair=4 * layout.heads * pooled // stride,
        )
    # A block with no indexer and no window attends to what an earlier block picked.
    picks = layout.picked_entries and (key or not layout.window)
    return Index(
        picked_tokens=layout.picked_entries + layout.window if picks else None,
        kept_values_per_token=(key + pooled) // stride,
        scanned_values_per_token=key // stride,
        flops_per_pair=2 * (queries - key * ("indexer.attn_qk" in shapes)) // stride,
    )
