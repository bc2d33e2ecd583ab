"""Which of an MLP's channels each pruning level removes.

A channel's *tier* is the number of levels that it survives: 0 goes at ``low``, and 3 stays even at ``high``.
"""

import base64
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.profiling.weights import Weight
from moosearch.design.pruning import DROP, LEVELS, NONE, kept_channels
from moosearch.errors import InputError
from moosearch.models.tensors import TensorShape

CHANNEL_LEVELS = tuple(level for level in LEVELS if level not in (NONE, DROP))


def is_down_projection(shape: TensorShape) -> bool:
    """Whether its columns are an MLP's channels."""
    return shape.is_mlp and shape.is_split_by_input


def channel_tiers(worth: NDArray[np.floating]) -> NDArray[np.uint8]:
    """The tier of each [expert, channel], from what losing it would cost.

    >>> channel_tiers(np.array([[0.3, 0.1, 0.9, 0.5]])).tolist()
    [[1, 0, 3, 2]]
    """
    places = np.argsort(np.argsort(-worth, axis=1, kind="stable"), axis=1)
    survives = [places < max(kept_channels(worth.shape[1], level), 1) for level in CHANNEL_LEVELS]
    return np.asarray(np.sum(survives, axis=0), dtype=np.uint8)


def encode_tiers(tiers: NDArray[np.uint8]) -> str:
    """Two bits a channel, as text for a profile."""
    return base64.b64encode(np.packbits(np.stack([tiers >> 1, tiers & 1], axis=-1)).tobytes()).decode()


def remove_channels(weights: Sequence[Weight], level: str, rankings: Mapping[str, str]) -> None:
    """Prune a block's MLPs to ``level``.

    ``rankings`` are encoded tiers by down projection. Without one, the channels with the smallest weights go.
    """
    for down in (weight for weight in weights if is_down_projection(weight.tensor.shape)):
        shape = down.tensor.shape
        mlp = [w for w in weights if w is down or w.tensor.shape.purpose.feeds == shape.role]
        if down.tensor.name in rankings:
            tiers = _decode_tiers(rankings[down.tensor.name], shape)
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


def _decode_tiers(text: str, shape: TensorShape) -> NDArray[np.uint8]:
    try:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))
        pairs = bits[: 2 * shape.experts * shape.columns].reshape(shape.experts, shape.columns, 2)
    except (ValueError, TypeError):
        raise InputError(
            f"the profile is damaged: its ranking of the channels of {shape.role} is cut short."
        ) from None
    return channel_tiers(2.0 * pairs[..., 0] + pairs[..., 1])
