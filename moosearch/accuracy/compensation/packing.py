"""Levels, multiples and units laid out as the bytes of ggml's blocks.

Source: the block layouts in llama.cpp's ``ggml-common.h``. Every array here has a row for each block.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.compensation.grids import GRIDS, UNEVEN_LEVELS

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class _Blocks:
    #: Each weight's level, counted from the lowest.
    codes: Bytes
    #: Each group's multiples.
    scales: NDArray[np.int16]
    offsets: NDArray[np.int16]
    scale_unit: NDArray[np.float32]
    offset_unit: NDArray[np.float32]


def pack(
    type_name: str, levels: NDArray[np.int8], multiples: NDArray[np.int16], units: NDArray[np.float32]
) -> Bytes:
    """[row, byte], from the arrays that `kernels.round_on_grid` fills."""
    grid = GRIDS[type_name]
    if grid.is_uneven:
        code_of_level = np.zeros(256, np.uint8)
        code_of_level[list(UNEVEN_LEVELS)] = range(len(UNEVEN_LEVELS))
        codes = code_of_level[levels.view(np.uint8)]
    else:
        codes = levels.view(np.uint8) + np.uint8(-grid.lowest_level)
    multiples, units = multiples.reshape(-1, grid.block // grid.group, 2), units.reshape(-1, 1, 2)
    blocks = _Blocks(
        codes.reshape(-1, grid.block), multiples[..., 0], multiples[..., 1], units[..., 0], units[..., 1]
    )
    return np.concatenate(_FIELDS[type_name](blocks), axis=1).reshape(len(levels), -1)


def _bits(values: NDArray[Any], first: int, count: int, stride: int) -> Bytes:
    """``count`` bits of each value, from bit ``first`` on. Values that lie ``stride`` apart share a byte.

    >>> _bits(np.array([[1, 2, 3, 4]]), 0, 4, stride=2).tolist() == [[0x31, 0x42]]
    True
    """
    fields = (values.astype(np.uint8, copy=False) >> first) & np.uint8(2**count - 1)
    fields = fields.reshape(len(values), -1, 8 // count, stride)
    packed = fields[:, :, 0].copy()
    for place in range(1, 8 // count):
        packed |= fields[:, :, place] << (place * count)
    return np.asarray(packed, np.uint8).reshape(len(values), -1)


def _half(values: NDArray[Any]) -> Bytes:
    return values.astype("<f2").view(np.uint8)


def _whole_scale(blocks: _Blocks) -> Bytes:
    return _half(blocks.scales * blocks.scale_unit)


def _whole_offset(blocks: _Blocks) -> Bytes:
    """These formats add their offset, where the K formats subtract it."""
    return _half(-blocks.offsets * blocks.offset_unit)


def _six_bit_header(blocks: _Blocks) -> list[Bytes]:
    """Q4_K's and Q5_K's units, and their eight scales and eight offsets in twelve bytes."""
    scales, offsets = blocks.scales.astype(np.uint8), blocks.offsets.astype(np.uint8)
    thirds = [
        scales[:, :4] | (scales[:, 4:] >> 4 << 6),
        offsets[:, :4] | (offsets[:, 4:] >> 4 << 6),
        (scales[:, 4:] & 15) | (offsets[:, 4:] << 4),
    ]
    return [_half(blocks.scale_unit), _half(blocks.offset_unit), np.hstack(thirds, dtype=np.uint8)]


def _five_bit_codes(blocks: _Blocks) -> list[Bytes]:
    return [_bits(blocks.codes, 4, 1, stride=1), _bits(blocks.codes, 0, 4, stride=16)]


#: The fields of each format's block, in order.
_FIELDS: dict[str, Callable[[_Blocks], list[Bytes]]] = {
    "Q8_0": lambda blocks: [_whole_scale(blocks), blocks.codes - np.uint8(127)],
    "Q6_K": lambda blocks: [
        _bits(blocks.codes, 0, 4, stride=64),
        _bits(blocks.codes, 4, 2, stride=32),
        blocks.scales.astype(np.uint8),
        _half(blocks.scale_unit),
    ],
    "Q5_1": lambda blocks: [_whole_scale(blocks), _whole_offset(blocks), *_five_bit_codes(blocks)],
    "Q5_K": lambda blocks: [
        *_six_bit_header(blocks),
        _bits(blocks.codes, 4, 1, stride=32),
        _bits(blocks.codes, 0, 4, stride=32),
    ],
    "Q5_0": lambda blocks: [_whole_scale(blocks), *_five_bit_codes(blocks)],
    "Q4_1": lambda blocks: [
        _whole_scale(blocks),
        _whole_offset(blocks),
        _bits(blocks.codes, 0, 4, stride=16),
    ],
    "Q4_K": lambda blocks: [*_six_bit_header(blocks), _bits(blocks.codes, 0, 4, stride=32)],
    "Q4_0": lambda blocks: [_whole_scale(blocks), _bits(blocks.codes, 0, 4, stride=16)],
    "IQ4_NL": lambda blocks: [_whole_scale(blocks), _bits(blocks.codes, 0, 4, stride=16)],
    "IQ4_XS": lambda blocks: [
        _half(blocks.scale_unit),
        _bits(blocks.scales + 32, 4, 2, stride=1),
        _bits(blocks.scales + 32, 0, 4, stride=1),
        _bits(blocks.codes, 0, 4, stride=16),
    ],
    "Q3_K": lambda blocks: [
        _bits(blocks.codes, 2, 1, stride=32),
        _bits(blocks.codes, 0, 2, stride=32),
        _bits(blocks.scales + 32, 0, 4, stride=8),
        _bits(blocks.scales + 32, 4, 2, stride=4),
        _half(blocks.scale_unit),
    ],
    "Q2_K": lambda blocks: [
        (blocks.scales | (blocks.offsets << 4)).astype(np.uint8),
        _bits(blocks.codes, 0, 2, stride=32),
        _half(blocks.scale_unit),
        _half(blocks.offset_unit),
    ],
}
