"""A language model's weight matrices: their shapes, and what each is for."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from moosearch.inputs.documents import read_package_data
from moosearch.inputs.schema import from_plain


@dataclass(frozen=True)
class Purpose:
    """What a role means. ``data/roles.yaml`` has one for each, and no other code reads a role's name."""

    #: The part of a block that holds it, or the ends of the model.
    part: Literal["mixer", "feed_forward", "ends"]
    #: The role that takes its result. Without one, that returns to the block.
    feeds: str | None = None
    #: Whether it ends its part. Tensor parallelism cuts such a matrix along its inputs, and sums the outputs.
    is_last: bool = False
    is_gate: bool = False
    #: Whether its result is what the KV cache keeps, or holds that beside the queries.
    is_cached: bool = False
    holds_keys_too: bool = False
    #: Whether each device of a tensor group holds all of it.
    is_replicated: bool = False
    #: The roles of a plain transformer whose work it does, if it is not one of them itself.
    counts_as: tuple[str, ...] = ()
    #: The roles under which newer GGUF files store it in parts.
    halves: tuple[str, ...] = ()


@cache
def purpose_of(role: str) -> Purpose:
    """A role that only a checkpoint's header names is a plain projection of the hidden state."""
    unlisted = {"part": "feed_forward" if role.startswith("ffn_") else "mixer"}
    return from_plain(Purpose, read_package_data(__package__, "roles.yaml").get(role, unlisted))


def is_listed_role(role: str) -> bool:
    return role in read_package_data(__package__, "roles.yaml")


@cache
def running_place(role: str) -> tuple[bool, bool, int, str]:
    """Sorts the matrices of a block as they run: the mixer's before the MLP's, and its output last."""
    listed, purpose = list(read_package_data(__package__, "roles.yaml")), purpose_of(role)
    is_mlp = purpose.part == "feed_forward"
    return is_mlp, purpose.is_last and not is_mlp, listed.index(role) if role in listed else len(listed), role


@dataclass(frozen=True)
class TensorShape:
    """One weight matrix, or one for each expert. Tensors of equal shape cost the same."""

    #: Its GGUF name without the block: ``token_embd``, ``attn_q``, ``ffn_down_exps``, ``output`` ...
    role: str
    #: Output width; for an embedding, the vocabulary.
    rows: int
    #: Input width, along which weights are grouped for quantising.
    columns: int
    experts: int = 1
    #: How many of the experts one token goes through.
    active_experts: int = 1
    #: A token reads one row of it. A tied embedding is both looked up and multiplied.
    looked_up: bool = False
    multiplied: bool = True

    @property
    def parameters(self) -> int:
        return self.experts * self.rows * self.columns

    @property
    def active_parameters(self) -> int:
        return self.active_experts * self.rows * self.columns

    @property
    def flops_per_token(self) -> int:
        return 2 * self.active_parameters if self.multiplied else 0

    @property
    def purpose(self) -> Purpose:
        return purpose_of(self.role)

    @property
    def is_mlp(self) -> bool:
        return self.purpose.part == "feed_forward"

    @property
    def has_channels(self) -> bool:
        """Whether it widens into an MLP's channels or narrows from them, and so shrinks with pruning."""
        return self.is_mlp and (self.purpose.is_last or self.purpose.feeds is not None)

    @property
    def is_split_by_input(self) -> bool:
        return self.purpose.is_last

    def experts_read(self, tokens: float) -> float:
        """How many distinct experts a step of ``tokens`` tokens is expected to read, if routing is even.

        >>> round(TensorShape("ffn_up_exps", 768, 2048, experts=128, active_experts=8).experts_read(16), 1)
        82.4
        """
        return float(self.experts * (1 - (1 - self.active_experts / self.experts) ** tokens))


@dataclass(frozen=True)
class Tensor:
    """A weight that can be quantised."""

    #: Its GGUF name without ``.weight``, such as ``blk.0.attn_q``.
    name: str
    #: Its Hugging Face module. A ``*`` stands for the number of an expert.
    module: str
    block: int | None
    shape: TensorShape
