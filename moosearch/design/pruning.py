"""Pruning levels. Each removes structure, because no engine here gains anything from zeroed weights."""

from dataclasses import replace

from moosearch.models.blocks import Block
from moosearch.models.tensors import TensorShape

NONE, DROP = "none", "drop"
#: The share of a block's MLP channels that each level keeps. ``drop`` removes its attention too.
KEPT_CHANNELS = {NONE: 1.0, "low": 0.75, "medium": 0.5, "high": 0.25, DROP: 0.0}
LEVELS = tuple(KEPT_CHANNELS)


def kept_channels(channels: int, level: str) -> int:
    """How many of an MLP's channels are left.

    >>> kept_channels(14336, "low")
    10752
    """
    return round(channels * KEPT_CHANNELS[level])


def pruned_shape(shape: TensorShape, level: str) -> TensorShape | None:
    """A tensor in a block at ``level``, or None if it is gone. The embedding and the head never change."""
    if level == NONE or shape.purpose.part == "ends":
        return shape
    if level == DROP:
        return None
    if not shape.has_channels:
        return shape
    if shape.is_split_by_input:
        return replace(shape, columns=max(kept_channels(shape.columns, level), 1))
    return replace(shape, rows=max(kept_channels(shape.rows, level), 1))


def kept_small_parameters(block: Block, level: str) -> int:
    """How many of a block's unquantised parameters are left."""
    biases = block.feed_forward.channel_biases
    return 0 if level == DROP else block.unquantized_parameters - biases + kept_channels(biases, level)
