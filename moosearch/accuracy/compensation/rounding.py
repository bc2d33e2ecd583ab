"""One matrix rounded to one of llama.cpp's formats, with each error passed on to the later columns.

The formats in `grids` go column by column. The others choose several weights at once from a codebook, so ggml
rounds a chunk of them at a time, and the error is passed on from chunk to chunk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.compensation.arithmetic import on_every_core, product_precision
from moosearch.accuracy.compensation.feedback import Chunk, Feedback
from moosearch.accuracy.compensation.grids import GRIDS, trials
from moosearch.accuracy.compensation.packing import Bytes, pack
from moosearch.accuracy.quantisers import ggml
from moosearch.design.formats import Format
from moosearch.inputs.extras import require

#: Replaces a chunk's [row, column] values by their rounded ones.
ChunkRounder = Callable[[Chunk, NDArray[np.float32]], None]

#: A large matrix goes in slabs of rows with about this many weights, which bounds the memory that it needs.
_SLAB_WEIGHTS = 2**24


@dataclass(frozen=True)
class Rounded:
    #: [row, byte], as a GGUF file stores it.
    packed: Bytes
    #: [row, column], as those bytes decode. None unless it was asked for.
    values: Any = None


def round_compensated(rows: Any, fmt: Format, feedback: Feedback, *, decoded: bool = False) -> Rounded:
    """``rows`` is a PyTorch [output, input] matrix in any precision, on the device of ``feedback``."""
    torch = require("torch", "profile")
    round_slab = _by_columns if fmt.name in GRIDS else _by_chunks
    packed, values = [], []
    for slab in rows.split(max(_SLAB_WEIGHTS // rows.shape[1], 1)):
        slab_bytes, chunks = round_slab(slab, fmt, feedback)
        packed.append(slab_bytes)
        if decoded:
            values.append(in_matrix_order(chunks, feedback))
    return Rounded(np.concatenate(packed), torch.cat(values) if decoded else None)


def compensate(rows: Any, feedback: Feedback, round_chunk: ChunkRounder) -> list[Any]:
    """Round ``rows`` one chunk after another, and give each chunk's rounded values."""
    torch = require("torch", "profile")
    precision = product_precision(rows.device.type)
    errors = torch.empty(rows.shape, dtype=precision, device=rows.device)
    done, rounded = 0, []
    for chunk in feedback:
        columns = torch.from_numpy(chunk.columns).to(rows.device)
        weights = rows.gather(1, columns.expand(len(rows), -1)).float()
        if done and chunk.incoming is not None:
            aims = weights + errors[:, :done] @ chunk.incoming
        else:
            aims = weights.clone()
        aims = aims.cpu()
        round_chunk(chunk, aims.numpy())
        rounded.append(aims.to(rows.device))
        errors[:, done : done + len(columns)] = weights - rounded[-1]
        done += len(columns)
    return rounded


def in_matrix_order(chunks: list[Any], feedback: Feedback) -> Any:
    """The result of `compensate` as one matrix."""
    torch = require("torch", "profile")
    places = np.argsort(np.concatenate([chunk.columns for chunk in feedback]))
    joined = torch.cat(chunks, dim=1)
    return joined.gather(1, torch.from_numpy(places).to(joined.device).expand_as(joined))


def _by_columns(rows: Any, fmt: Format, feedback: Feedback) -> tuple[Bytes, list[Any]]:
    from moosearch.accuracy.compensation import kernels

    grid, (height, width) = GRIDS[fmt.name], rows.shape
    tried = trials(grid)
    levels = np.empty((height, width), np.int8)
    multiples = np.empty((height, width // grid.group, 2), np.int16)
    units = np.empty((height, width // grid.block, 2), np.float32)

    def round_chunk(chunk: Chunk, values: NDArray[np.float32]) -> None:
        def round_part(part: slice) -> None:
            results = (levels[part], multiples[part], units[part])
            kernels.round_on_grid(
                values[part], chunk.columns, chunk.within, chunk.importance, grid, tried, *results
            )

        on_every_core(round_part, height, kernels.LANES)

    chunks = compensate(rows, feedback, round_chunk)
    return pack(fmt.name, levels, multiples, units), chunks


def _by_chunks(rows: Any, fmt: Format, feedback: Feedback) -> tuple[Bytes, list[Any]]:
    height, width = rows.shape
    block_bytes = fmt.group * fmt.bits // 8 + int(fmt.scale_bytes)
    packed = np.empty((height, width // fmt.group, block_bytes), np.uint8)

    def round_chunk(chunk: Chunk, values: NDArray[np.float32]) -> None:
        # ggml needs the columns as they lie in the matrix.
        places = np.argsort(chunk.columns)
        blocks = chunk.columns[places][:: fmt.group] // fmt.group
        importance = chunk.importance_at_once[places] / chunk.importance_at_once.mean()

        def round_part(part: slice) -> None:
            part_bytes = ggml.quantise(values[part][:, places], fmt.name, importance)
            packed[part, blocks] = part_bytes.reshape(len(part_bytes), len(blocks), block_bytes)
            values[part, places] = ggml.dequantise(part_bytes, fmt.name)

        on_every_core(round_part, height, 1)

    chunks = compensate(rows, feedback, round_chunk)
    return packed.reshape(height, -1), chunks
