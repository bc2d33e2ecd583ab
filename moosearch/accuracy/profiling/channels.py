"""Which of an MLP's channels each pruning level removes.

A channel's *tier* is the number of levels that it survives: 0 goes at ``low``, and 3 stays even at ``high``.
A level repairs nothing, so these tiers go by the cost of plain removal, unlike those of the `repairer`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.profiling.weights import Weight
from moosearch.accuracy.repair.selection import decode_tiers, encode_tiers
from moosearch.design.pruning import DROP, LEVELS, NONE, kept_channels
from moosearch.models.tensors import TensorShape

CHANNEL_LEVELS = tuple(level for level in LEVELS if level not in (NONE, DROP))
_LEVEL_TIER_BITS = 2


def is_down_projection(shape: TensorShape) -> bool:
    """Whether its columns are an MLP's channels."""
    return shape.is_mlp and shape.is_split_by_input


def mlp_of(down: Weight, weights: Sequence[Weight]) -> list[Weight]:
    """A down projection, and those of its block's ``weights`` that feed it."""
    role = down.tensor.shape.role
    return [weight for weight in weights if weight is down or weight.tensor.shape.purpose.feeds == role]


def channel_tiers(worth: NDArray[np.floating]) -> NDArray[np.uint8]:
    """The tier of each [expert, channel], from what losing it would cost.

    >>> channel_tiers(np.array([[0.3, 0.1, 0.9, 0.5]])).tolist()
    [[1, 0, 3, 2]]
    """
    places = np.argsort(np.argsort(-worth, axis=1, kind="stable"), axis=1)
    survives = [places < max(kept_channels(worth.shape[1], level), 1) for level in CHANNEL_LEVELS]
    return np.asarray(np.sum(survives, axis=0), dtype=np.uint8)


def channel_ranking(down: Weight, worth: Any) -> str:
    """The encoded tiers of an MLP's channels. An expert that no token reached keeps its largest."""
    by_size = down.matrices.norm(dim=1)
    tiers = channel_tiers(worth.where(worth.any(1, keepdim=True), by_size).cpu().numpy())
    return encode_tiers(tiers, _LEVEL_TIER_BITS)


def remove_channels(weights: Sequence[Weight], level: str, rankings: Mapping[str, str]) -> None:
    """Prune a block's MLPs to ``level``.

    ``rankings`` are encoded tiers by down projection. Without one, the channels with the smallest weights go.
    """
    for down in (weight for weight in weights if is_down_projection(weight.tensor.shape)):
        shape = down.tensor.shape
        mlp = mlp_of(down, weights)
        if down.tensor.name in rankings:
            tiers = channel_tiers(
                decode_tiers(rankings[down.tensor.name], shape, _LEVEL_TIER_BITS).astype(float)
            )
        else:
            tiers = channel_tiers(_magnitudes(mlp, shape))
        kept = np.nonzero(tiers > CHANNEL_LEVELS.index(level))[1].reshape(shape.experts, -1)
        for weight in mlp:
            weight.keep_channels(kept, shape.columns)


def _magnitudes(mlp: Sequence[Weight], down: TensorShape) -> NDArray[np.floating]:
    product = np.ones((down.experts, down.columns))
    for weight in mlp:
        norms = weight.matrices.float().norm(dim=1 if weight.tensor.shape.is_split_by_input else 2)
        product *= norms.reshape(down.experts, -1, down.columns).prod(1).cpu().numpy()
    return product
