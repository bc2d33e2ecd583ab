"""A block: a mixer, which lets tokens see each other, and a feed-forward part.

Each part says what it holds, computes and caches. The simulators ask it, so a new kind is a new class here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from moosearch.models.tensors import TensorShape

#: The arithmetic of one token on each recurrent value, by the rule that updates it. A state-space model
#: decays the value, adds to it and reads it. The delta rule first reads what it is about to overwrite.
_FLOPS_PER_STATE_VALUE = {"none": 0, "convolution": 0, "mamba1": 7, "mamba2": 5, "delta_net": 7, "kda": 7}
Rule = Literal["none", "convolution", "mamba1", "mamba2", "delta_net", "kda"]


@dataclass(frozen=True, kw_only=True)
class State:
    """What a block remembers of a sequence, however long that is. The KV format does not apply to it."""

    rule: Rule = "none"
    recurrent_values: int = 0
    #: The inputs that its short convolutions still need: kernel - 1 for each channel.
    convolution_values: int = 0
    #: Tensor parallelism divides the heads, and the groups of heads that share their keys.
    heads: int = 1
    groups: int = 1
    #: Whether the model asks for its recurrent values in 32 bits.
    is_float32: bool = False

    @property
    def values(self) -> int:
        return self.recurrent_values + self.convolution_values

    @property
    def flops_per_token(self) -> int:
        return _FLOPS_PER_STATE_VALUE[self.rule] * self.recurrent_values + 2 * self.convolution_values

    def stored_bytes(self, value_bytes: int) -> int:
        """For one sequence, on an engine whose activations have ``value_bytes``. A tensor group divides it.

        >>> State(recurrent_values=100, convolution_values=10, is_float32=True).stored_bytes(2)
        420
        """
        recurrent_bytes = 4 if self.is_float32 else value_bytes
        return self.recurrent_values * recurrent_bytes + self.convolution_values * value_bytes

    def undivided_by(self, tensor_parallel: int) -> str | None:
        if self.values and self.heads % tensor_parallel:
            return f"the {self.heads} heads of the recurrent state"
        # Every device can hold a copy of a single group.
        is_uneven = self.groups > 1 and self.groups % tensor_parallel
        return f"the {self.groups} groups of the recurrent state" if is_uneven else None


@dataclass(frozen=True, kw_only=True)
class Index:
    """Sparse attention: a token scans a summary of the whole context, and attends only to what it picks.

    Each device of a tensor group holds and scans all of it, and no window trims it.
    """

    #: The most tokens picked, with the window if there is one. None if the scan picks nothing.
    picked_tokens: int | None = None
    #: The indexer's keys and any pooled entries: those cached, and those read by a scan, for each token.
    kept_values_per_token: int = 0
    scanned_values_per_token: int = 0
    flops_per_pair: int = 0


@dataclass(frozen=True, kw_only=True)
class Mixer:
    """One that caches nothing and does no work beside its matrices, such as the absent one of a bare MLP."""

    kind: Literal["none"] = "none"
    tensors: tuple[TensorShape, ...] = ()
    #: The numbers cached for each token: keys and values, or the latent vector.
    kv_values_per_token: int = 0
    #: How many tokens back it attends, or None for all of them.
    window: int | None = None
    state: State = State()
    index: Index = Index()

    @cached_property
    def live_values_per_token(self) -> int:
        """The activations that its matrices keep alive at once."""
        return _live_values(self.tensors)

    def cached_tokens(self, context_tokens: float) -> float:
        """The tokens that an engine keeps if it trims the cache to the window."""
        return min(context_tokens, self.window or context_tokens)

    def attended_pairs(self, start: float, end: float) -> float:
        """How many cached tokens the tokens from position ``start`` to ``end`` attend to, in all.

        >>> Mixer(window=4).attended_pairs(0, 10)
        32.0
        """

        def from_zero(tokens: float) -> float:
            within = min(tokens, self.index.picked_tokens or self.window or tokens)
            return within * within / 2 + (tokens - within) * within

        return from_zero(end) - from_zero(start)

    def flops_per_pair(self, *, decoding: bool) -> int:
        """The arithmetic of one token attending to one other."""
        return 0

    def kv_values_per_device(self, tensor_parallel: int) -> float:
        """Cached values a token on each device of a tensor group."""
        return self.kv_values_per_token

    def read_values_per_device(self, tensor_parallel: int) -> float:
        """The values that each device reads for a token attended to, from its own cache or a shared one."""
        return self.kv_values_per_device(tensor_parallel)

    def copies(self, shape: TensorShape, tensor_parallel: int) -> float:
        """How many times over a tensor group holds one of its tensors: more than once, if it is not cut."""
        return tensor_parallel if shape.purpose.is_replicated else 1.0

    def undivided_by(self, tensor_parallel: int) -> str | None:
        """What keeps it from being split over so many devices, if anything does."""
        return self.state.undivided_by(tensor_parallel)


@dataclass(frozen=True, kw_only=True)
class Recurrent(Mixer):
    """A gated delta net, KDA, Mamba or a short convolution: it has a `State` in place of a KV cache."""

    kind: Literal["recurrent"] = "recurrent"  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class Attention(Mixer):
    """Attention over the whole context or a window of it, with keys and values cached for each KV head.

    It has a `State` too where Mamba runs beside it, as in Falcon-H1.
    """

    kind: Literal["attention"] = "attention"  # type: ignore[assignment]
    heads: int
    kv_heads: int
    #: The width of one head's query and key, and of its value.
    key_dim: int
    value_dim: int
    #: The values a token that it reads from an earlier block's cache, having none of its own.
    shared_values_per_token: int = 0
    #: Whether each head has a learned score that draws attention away from the tokens.
    has_sinks: bool = False

    def flops_per_pair(self, *, decoding: bool) -> int:
        return 2 * self.heads * (self.key_dim + self.value_dim)

    def kv_values_per_device(self, tensor_parallel: int) -> float:
        # A KV head is never cut, so spare devices hold copies.
        return self.kv_values_per_token / min(tensor_parallel, self.kv_heads)

    def read_values_per_device(self, tensor_parallel: int) -> float:
        shared = self.shared_values_per_token / min(tensor_parallel, self.kv_heads)
        return self.kv_values_per_device(tensor_parallel) + shared

    def copies(self, shape: TensorShape, tensor_parallel: int) -> float:
        if shape.purpose.is_replicated:
            return tensor_parallel
        key_share = (
            shape.purpose.is_cached + shape.purpose.holds_keys_too * self.kv_values_per_token / shape.rows
        )
        return 1 + max(tensor_parallel / self.kv_heads - 1, 0.0) * key_share

    def undivided_by(self, tensor_parallel: int) -> str | None:
        if self.heads % tensor_parallel:
            return f"the {self.heads} attention heads"
        is_uneven = max(self.kv_heads, tensor_parallel) % min(self.kv_heads, tensor_parallel)
        return f"the {self.kv_heads} KV heads" if is_uneven else super().undivided_by(tensor_parallel)


@dataclass(frozen=True, kw_only=True)
class LatentAttention(Attention):
    """All heads share one compressed vector, which tensor parallelism cannot divide."""

    kind: Literal["latent"] = "latent"  # type: ignore[assignment]
    kv_values_per_device = Mixer.kv_values_per_device
    copies = Mixer.copies

    def flops_per_pair(self, *, decoding: bool) -> int:
        # Decoding attends in the latent space, so that keys and values are never expanded.
        return (
            4 * self.heads * self.kv_values_per_token if decoding else super().flops_per_pair(decoding=False)
        )


@dataclass(frozen=True)
class FeedForward:
    """A dense MLP, routed experts with any shared ones beside them, or nothing."""

    tensors: tuple[TensorShape, ...] = ()
    #: The biases that belong to a channel, and so go when it is pruned.
    channel_biases: int = 0
    #: The biases of experts that a given token does not use.
    idle_biases: int = 0

    @property
    def mlps(self) -> list[tuple[list[TensorShape], TensorShape]]:
        """The matrices that widen the hidden state, and the one that narrows it again, of each MLP."""
        downs = [shape for shape in self.tensors if shape.is_split_by_input]
        return [
            ([shape for shape in self.tensors if shape.purpose.feeds == down.role], down) for down in downs
        ]

    def buffered_values_per_token(self, tensor_parallel: int) -> float:
        """What fused experts need in two buffers, each as wide as its stage or as the experts' output."""
        return sum(
            down.active_experts * max(width / tensor_parallel, down.rows)
            for widening, down in self.mlps
            if down.experts > 1
            for width in (sum(shape.rows for shape in widening), down.columns)
        )


@dataclass(frozen=True)
class Block:
    """Blocks that are equal cost the same."""

    mixer: Annotated[Attention | LatentAttention | Recurrent | Mixer, Field(discriminator="kind")]
    feed_forward: FeedForward
    #: Norms, biases and the router.
    unquantized_parameters: int = 0

    def live_values_per_token(self, *, with_experts: bool) -> int:
        """The activations that are alive at once in its wider part."""
        counted = [shape for shape in self.feed_forward.tensors if with_experts or shape.experts == 1]
        return max(self.mixer.live_values_per_token, _live_values(counted))


def _live_values(shapes: Sequence[TensorShape]) -> int:
    """For one token: the input of the matrix that ends a part, and the outputs of the others."""
    return sum(
        shape.active_experts * (shape.columns if shape.is_split_by_input else shape.rows) for shape in shapes
    )


def by_part(shapes: Sequence[TensorShape]) -> tuple[tuple[TensorShape, ...], tuple[TensorShape, ...]]:
    """A block's tensors as those of its mixer and those of its feed-forward part."""
    return tuple(s for s in shapes if not s.is_mlp), tuple(s for s in shapes if s.is_mlp)
