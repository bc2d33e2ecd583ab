"""A block: a mixer, which lets tokens see each other, and a feed-forward part.

Each part says what it holds, computes and caches. The simulators ask it, so a new kind is a new class here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from moosearch.models.tensors import TensorShape


@dataclass(frozen=True, kw_only=True)
class Mixer:
    """One that caches nothing and does no work beside its matrices, such as the absent one of a bare MLP."""

    kind: Literal["none"] = "none"
    tensors: tuple[TensorShape, ...] = ()
    #: The numbers cached for each token: keys and values, or the latent vector.
    kv_values_per_token: int = 0
    #: How many tokens back it attends, or None for all of them.
    window: int | None = None

    def cached_tokens(self, context_tokens: float) -> float:
        """The tokens that an engine keeps if it trims the cache to the window."""
        return min(context_tokens, self.window or context_tokens)

    def attended_pairs(self, start: float, end: float) -> float:
        """How many cached tokens the tokens from position ``start`` to ``end`` attend to, in all.

        >>> Mixer(window=4).attended_pairs(0, 10)
        32.0
        """

        def from_zero(tokens: float) -> float:
            within = self.cached_tokens(tokens)
            return within * within / 2 + (tokens - within) * within

        return from_zero(end) - from_zero(start)

    def flops_per_pair(self, *, decoding: bool) -> int:
        """The arithmetic of one token attending to one other."""
        return 0

    def kv_values_per_device(self, tensor_parallel: int) -> float:
        """Cached values a token on each device of a tensor group."""
        return self.kv_values_per_token

    def copies(self, shape: TensorShape, tensor_parallel: int) -> float:
        """How many times over a tensor group holds one of its tensors: more than once, if it is not cut."""
        return tensor_parallel if shape.purpose.is_replicated else 1.0

    def undivided_by(self, tensor_parallel: int) -> str | None:
        """What keeps it from being split over so many devices, if anything does."""
        return None


@dataclass(frozen=True, kw_only=True)
class Attention(Mixer):
    """Attention over the whole context or a window of it, with keys and values cached for each KV head."""

    kind: Literal["attention"] = "attention"  # type: ignore[assignment]
    heads: int
    kv_heads: int
    #: The width of one head's query and key, and of its value.
    key_dim: int
    value_dim: int

    def flops_per_pair(self, *, decoding: bool) -> int:
        return 2 * self.heads * (self.key_dim + self.value_dim)

    def kv_values_per_device(self, tensor_parallel: int) -> float:
        # A KV head is never cut, so spare devices hold copies.
        return self.kv_values_per_token / min(tensor_parallel, self.kv_heads)

    def copies(self, shape: TensorShape, tensor_parallel: int) -> float:
        key_share = (
            shape.purpose.is_cached + shape.purpose.holds_keys_too * self.kv_values_per_token / shape.rows
        )
        return 1 + max(tensor_parallel / self.kv_heads - 1, 0.0) * key_share

    def undivided_by(self, tensor_parallel: int) -> str | None:
        if self.heads % tensor_parallel:
            return f"the {self.heads} attention heads"
        is_uneven = max(self.kv_heads, tensor_parallel) % min(self.kv_heads, tensor_parallel)
        return f"the {self.kv_heads} KV heads" if is_uneven else None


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

    @property
    def live_values_per_token(self) -> int:
        """The activations that are alive at once while it runs."""
        return sum(s.active_experts * (s.columns if s.is_split_by_input else s.rows) for s in self.tensors)


@dataclass(frozen=True)
class Block:
    """Blocks that are equal cost the same."""

    mixer: Annotated[Attention | LatentAttention | Mixer, Field(discriminator="kind")]
    feed_forward: FeedForward
    #: Norms, biases and the router.
    unquantized_parameters: int = 0


def by_part(shapes: Sequence[TensorShape]) -> tuple[tuple[TensorShape, ...], tuple[TensorShape, ...]]:
    """A block's tensors as those of its mixer and those of its feed-forward part."""
    return tuple(s for s in shapes if not s.is_mlp), tuple(s for s in shapes if s.is_mlp)
