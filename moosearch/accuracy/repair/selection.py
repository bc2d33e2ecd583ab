"""Which channels and experts of a block stay, and what the statistics say of those.

A profile keeps a *ranking* of each, from which the choice follows for any width and count. For experts that
is their shares of `Statistics.expert_saliences`. For channels it is their *tiers*: they go tier by tier, and
all tiers are equally large. A tier takes a few bits, where a place in the order would take many.
"""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.compensation.moments import Moments
from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.models.tensors import Tensor, TensorShape

#: The bits of a channel's tier in the ranking for a narrowed model, which makes 16 tiers.
TIER_BITS = 4


def encode_tiers(tiers: NDArray[np.uint8], bits: int) -> str:
    """The tier of each [expert, channel], as text for a profile."""
    digits = np.unpackbits(tiers[..., None], axis=-1)[..., -bits:]
    return base64.b64encode(np.packbits(digits).tobytes()).decode()


def decode_tiers(text: str, down: TensorShape, bits: int) -> NDArray[np.uint8]:
    """
    >>> text = encode_tiers(np.array([[3, 0, 9]], np.uint8), 4)
    >>> decode_tiers(text, TensorShape("ffn_down", 8, 3), 4).tolist()
    [[3, 0, 9]]
    """
    try:
        flat = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))
        digits = flat[: bits * down.experts * down.columns].reshape(down.experts, down.columns, bits)
    except (ValueError, TypeError):
        raise InputError(
            f"the profile is damaged: its ranking of the channels of {down.role} is cut short."
        ) from None
    return np.asarray(np.packbits(digits, axis=-1)[..., 0] >> (8 - bits), np.uint8)


def best_places(worth: NDArray[Any], count: int) -> NDArray[np.int64]:
    """[row, count]: where the largest values of each row of ``worth`` are, in their present order.

    >>> best_places(np.array([[3, 0, 9, 1]]), 2).tolist()
    [[0, 2]]
    """
    return np.sort(np.argsort(-worth.astype(float), axis=1, kind="stable")[:, :count], axis=1)


def best_experts(saliences: NDArray[Any], count: int, groups: int) -> NDArray[np.int64]:
    """The ``count`` experts that stay. A router knows its groups by place, so each keeps as many.

    >>> saliences = np.array([9, 8, 7, 1, 3, 2])
    >>> best_experts(saliences, 4, groups=1).tolist(), best_experts(saliences, 4, groups=2).tolist()
    ([0, 1, 2, 4], [0, 1, 4, 5])
    """
    by_group = saliences.reshape(groups, -1)
    starts = by_group.shape[1] * np.arange(groups)
    return np.asarray(best_places(by_group, count // groups) + starts[:, None]).flatten()


@dataclass(frozen=True)
class Selection:
    """What stays of one block. The arrays are PyTorch's, on the host, and count as the original does."""

    #: [place]: the routed experts that stay, or None if all do.
    experts: Any
    #: The role of each down projection that loses channels -> [expert that stays, place]: those that stay.
    channels: Mapping[str, Any]

    def experts_of(self, shape: TensorShape) -> Any:
        """The experts that stay of a tensor of the original. A dense matrix is one expert."""
        if shape.experts > 1 and self.experts is not None:
            return self.experts
        return require("torch", "profile").arange(shape.experts)

    def moments(self, shape: TensorShape, moments: Moments) -> Moments:
        """The moments of what stays of a tensor's inputs."""
        if shape.experts > 1 and self.experts is not None:
            moments = moments.of_experts(self.experts)
        if shape.role in self.channels:
            moments = moments.of_columns(self.channels[shape.role])
        return moments


@dataclass(frozen=True)
class NarrowedStatistics(Statistics):
    """The statistics of a narrowed model, which are those of the original for the inputs that stay."""

    original: Statistics
    #: Gives the selection of a block.
    selection: Callable[[int], Selection]

    def moments(self, tensor: Tensor) -> Moments | None:
        whole = self._unpruned(tensor)
        moments = self.original.moments(whole)
        if moments is None or tensor.block is None or whole.shape == tensor.shape:
            return moments
        return self.selection(tensor.block).moments(whole.shape, moments)

    def column_norms(self, tensor: Tensor) -> Any:
        whole = self._unpruned(tensor)
        norms = self.original.column_norms(whole)
        if tensor.block is None or whole.shape == tensor.shape:
            return norms
        selection = self.selection(tensor.block)
        norms = norms[selection.experts_of(whole.shape)]
        kept = selection.channels.get(tensor.shape.role)
        return norms if kept is None else norms.gather(1, kept)

    def _unpruned(self, tensor: Tensor) -> Tensor:
        return next(other for other in self.original.model.tensors if other.name == tensor.name)
