"""Every tensor of a language model, from its architecture and a few hyper-parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from moosearch.inputs.documents import read_package_data
from moosearch.models.blocks import Attention, Block, FeedForward, LatentAttention, by_part
from moosearch.models.language import LanguageModel, Score
from moosearch.models.tensors import Tensor, TensorShape

FULL, SLIDING = "F", "S"


@dataclass(frozen=True)
class Architecture:
    """One entry of ``data/architectures.yaml``, which explains the fields."""

    embedding: str
    head: str
    block: str
    norms: int
    final_norms: int
    attention: Mapping[str, str]
    mlp: Mapping[str, str]
    experts: Mapping[str, str] = field(default_factory=dict)
    biases: Sequence[str] = ()
    bias_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    expert_width_key: str = "intermediate_size"
    qk_norm: str | None = None
    up_holds_gate: bool = False
    attention_sinks: bool = False
    router_correction: bool = False
    #: The MLP's width over the hidden size, for configs that may leave the width out.
    mlp_ratio: int | None = None
    #: The rows of a learned position embedding beyond the context, or None without one.
    extra_positions: int | None = None


@cache
def architectures() -> dict[str, Architecture]:
    entries = read_package_data(__package__, "architectures.yaml")
    return {name: Architecture(**entry) for name, entry in entries.items()}


@dataclass(frozen=True)
class Hyperparameters:
    """What tells two models of one architecture apart."""

    architecture: str
    blocks: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp: int
    vocabulary: int
    context: int
    tied: bool = False
    #: The roles that have a bias, beyond those that always do.
    biases: Sequence[str] = ()
    #: Vectors of the hidden size in each block, where that is not the architecture's usual number.
    norms: int | None = None
    window: int | None = None
    #: A letter for each block's attention, full or sliding, repeated as often as needed.
    attention_pattern: str = FULL
    experts: int = 0
    active_experts: int = 0
    expert_mlp: int = 0
    shared_mlp: int = 0
    #: The blocks of a mixture of experts that have a plain MLP.
    dense_blocks: Sequence[int] = ()
    #: Latent attention: the compressed widths, the rotary part of a key, and the width of a value.
    q_rank: int = 0
    kv_rank: int = 0
    rope_dim: int = 0
    value_dim: int = 0
    #: The rotary frequency factors that a GGUF file stores.
    rope_factors: int = 0


def build_model(
    sizes: Hyperparameters, *, name: str, display_name: str, source: str, mmlu: Score | None = None
) -> LanguageModel:
    architecture = architectures()[sizes.architecture]
    embedding = TensorShape(
        "token_embd", sizes.vocabulary, sizes.hidden, looked_up=True, multiplied=sizes.tied
    )
    tensors = [Tensor("token_embd", architecture.embedding, None, embedding)]
    modules = {**architecture.attention, **architecture.mlp, **architecture.experts}
    blocks, routers = [], 0
    for index in range(sizes.blocks):
        is_routed = sizes.experts > 0 and index not in sizes.dense_blocks
        routers += is_routed
        shapes = [*_attention_shapes(sizes, architecture), *_mlp_shapes(sizes, architecture, is_routed)]
        tensors += [
            Tensor(
                f"blk.{index}.{shape.role}",
                f"{architecture.block}.{index}.{modules[shape.role]}",
                index,
                shape,
            )
            for shape in shapes
        ]
        blocks.append(_block(sizes, architecture, index, shapes, is_routed))
    if not sizes.tied:
        head = TensorShape("output", sizes.vocabulary, sizes.hidden)
        tensors.append(Tensor("output", architecture.head, None, head))
    positions = 0 if architecture.extra_positions is None else sizes.context + architecture.extra_positions
    return LanguageModel(
        name=name,
        display_name=display_name,
        architecture=sizes.architecture,
        source=source,
        hidden_size=sizes.hidden,
        vocabulary=sizes.vocabulary,
        max_context=sizes.context,
        tensors=tuple(tensors),
        blocks=tuple(blocks),
        unquantized_parameters=(architecture.final_norms + positions) * sizes.hidden,
        buffer_values=sizes.rope_factors + architecture.router_correction * routers * sizes.experts,
        mmlu=mmlu,
    )


def _attention_shapes(sizes: Hyperparameters, architecture: Architecture) -> Iterator[TensorShape]:
    queries, keys = sizes.heads * sizes.head_dim, sizes.kv_heads * sizes.head_dim
    if "attn_qkv" in architecture.attention:
        yield TensorShape("attn_qkv", queries + 2 * keys, sizes.hidden)
    elif sizes.q_rank:
        yield TensorShape("attn_q_a", sizes.q_rank, sizes.hidden)
        yield TensorShape("attn_q_b", queries, sizes.q_rank)
    else:
        yield TensorShape("attn_q", queries, sizes.hidden)
    if sizes.kv_rank:
        expanded = sizes.heads * (sizes.head_dim - sizes.rope_dim + sizes.value_dim)
        yield TensorShape("attn_kv_a_mqa", sizes.kv_rank + sizes.rope_dim, sizes.hidden)
        yield TensorShape("attn_kv_b", expanded, sizes.kv_rank)
    elif "attn_k" in architecture.attention:
        yield TensorShape("attn_k", keys, sizes.hidden)
        yield TensorShape("attn_v", keys, sizes.hidden)
    yield TensorShape("attn_output", sizes.hidden, sizes.heads * (sizes.value_dim or sizes.head_dim))


def _mlp_shapes(sizes: Hyperparameters, architecture: Architecture, is_routed: bool) -> Iterator[TensorShape]:
    dense = [("", sizes.mlp, 1, 1)]
    routed = [
        ("_exps", sizes.expert_mlp, sizes.experts, sizes.active_experts),
        ("_shexp", sizes.shared_mlp, 1, 1),
    ]
    for suffix, width, experts, active in routed if is_routed else dense:
        if not width:
            continue
        if "ffn_gate" in architecture.mlp:
            yield TensorShape(f"ffn_gate{suffix}", width, sizes.hidden, experts, active)
        up_rows = 2 * width if architecture.up_holds_gate else width
        yield TensorShape(f"ffn_up{suffix}", up_rows, sizes.hidden, experts, active)
        yield TensorShape(f"ffn_down{suffix}", sizes.hidden, width, experts, active)


def _block(
    sizes: Hyperparameters, architecture: Architecture, index: int, shapes: list[TensorShape], is_routed: bool
) -> Block:
    with_bias = {*architecture.biases, *sizes.biases}
    biased = [shape for shape in shapes if shape.role in with_bias]
    normed_heads = {None: 0, "head": 2, "all": sizes.heads + sizes.kv_heads}[architecture.qk_norm]
    norms = (sizes.norms or architecture.norms) * sizes.hidden + normed_heads * sizes.head_dim
    router = is_routed * sizes.experts * (sizes.hidden + ("ffn_gate_inp" in with_bias))
    others = sizes.q_rank + sizes.kv_rank + architecture.attention_sinks * sizes.heads
    slides = sizes.attention_pattern[index % len(sizes.attention_pattern)] == SLIDING
    mixing, feeding = by_part(shapes)
    mixer = (LatentAttention if sizes.kv_rank else Attention)(
        tensors=mixing,
        heads=sizes.heads,
        kv_heads=sizes.kv_heads,
        key_dim=sizes.head_dim,
        value_dim=sizes.value_dim or sizes.head_dim,
        kv_values_per_token=sizes.kv_rank + sizes.rope_dim or 2 * sizes.kv_heads * sizes.head_dim,
        window=sizes.window if slides else None,
    )
    feed_forward = FeedForward(
        feeding,
        channel_biases=sum(s.experts * s.rows for s in biased if s.is_mlp and not s.is_split_by_input),
        idle_biases=sum((s.experts - s.active_experts) * s.rows for s in biased),
    )
    return Block(mixer, feed_forward, norms + router + others + sum(s.experts * s.rows for s in biased))
