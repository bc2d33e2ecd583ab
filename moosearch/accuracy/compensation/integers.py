"""GPTQ as llm-compressor does it by default, for the integer formats of compressed-tensors.

Each group's scale is set beforehand from its extreme weights. All columns are then taken by falling diagonal
of H, and H is damped by a hundredth of its mean diagonal. Source: ``GPTQModifier`` in llm-compressor 0.15.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.compensation.arithmetic import on_every_core
from moosearch.accuracy.compensation.feedback import Chunk, Feedback, feedback_from, no_feedback
from moosearch.accuracy.compensation.moments import Moments
from moosearch.accuracy.compensation.rounding import compensate, in_matrix_order
from moosearch.design.formats import Format

_DAMPING = 0.01


def integer_feedback(moments: Moments, expert: int, device: Any, *, share_inputs: bool) -> Feedback:
    """llm-compressor shows every token to every expert, so those that read the same state have the same H."""
    matrix = moments.pooled(device) if share_inputs else moments.matrix(expert, device)
    diagonal = matrix.diagonal()
    if not diagonal.any():
        return no_feedback(len(matrix))
    mean_square = float(moments.mean_squares.mean() if share_inputs else moments.mean_squares[expert].mean())
    order = np.argsort(-diagonal.cpu().numpy(), kind="stable")
    return feedback_from(matrix, diagonal.new_full(diagonal.shape, _DAMPING * mean_square), order)


def round_integers(rows: Any, fmt: Format, feedback: Feedback) -> Any:
    """The PyTorch [output, input] matrix ``rows`` as it decodes once it is rounded."""
    from moosearch.accuracy.compensation import kernels

    ranges = _ranges(rows.float().cpu().numpy(), fmt)
    group = fmt.group or rows.shape[1]

    def round_chunk(chunk: Chunk, values: NDArray[np.float32]) -> None:
        steps, lowest, highest = (np.ascontiguousarray(part[:, chunk.columns // group]) for part in ranges)

        def round_part(part: slice) -> None:
            kernels.round_on_steps(values[part], chunk.within, steps[part], lowest[part], highest[part])

        on_every_core(round_part, len(values), 1)

    return in_matrix_order(compensate(rows, feedback, round_chunk), feedback)


def _ranges(rows: NDArray[np.float32], fmt: Format) -> NDArray[np.float32]:
    """[3, row, group]: the step, and the lowest and the highest multiple of it."""
    starts = np.arange(0, rows.shape[1], fmt.group or rows.shape[1])
    least = np.minimum(np.minimum.reduceat(rows, starts, axis=1), 0)
    greatest = np.maximum(np.maximum.reduceat(rows, starts, axis=1), 0)
    intervals = 2**fmt.bits - 1
    has_zero_point = fmt.quantiser == "affine-offset"
    spans = greatest - least if has_zero_point else 2 * np.maximum(greatest, -least)
    steps = np.where(spans > 0, spans / intervals, 1)
    lowest = np.rint(least / steps) if has_zero_point else np.full_like(steps, -(2 ** (fmt.bits - 1)))
    return np.stack([steps, lowest, lowest + intervals]).astype(np.float32)
