"""How the error of each rounded column is passed on to the columns that are still to be rounded.

Put the columns in the order of rounding, and factor H as (I + U) D (I + U)ᵀ, with U strictly upper triangular
and D diagonal. A row's loss e H eᵀ is then the sum of D times the square of e (I + U). Each column is rounded
to make its own term small: it aims at its weight plus the earlier errors times U. This is GPTQ in the form of
Chee et al. (QuIP, arXiv:2307.13304), which takes one Cholesky factorisation and no inverse of H.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.compensation.moments import Moments
from moosearch.errors import InputError
from moosearch.inputs.extras import require

#: Columns are rounded in chunks of this many, which is also the largest block of any format.
CHUNK_COLUMNS = 256
#: The runs of columns that share a scale in some format. Each is rounded in one go, so one order suits all.
_RUNS = (CHUNK_COLUMNS, 32, 16)

# H is measured on a sample of one kind of text, and rounding that trusts it fully fits that sample's
# accidents.
# The next figures were chosen on other text than the benchmarks', and the optimum is flat around them.
#: Its diagonal is raised by this share of itself, and by this much more for each column per token.
DAMPING, DAMPING_FOR_FEW_TOKENS = 0.2, 0.2
#: It is also raised by this share of its median, since other text uses inputs that the sample left idle.
FLOOR = 0.3
#: Assumed: experts that read the same hidden state borrow the mean H of all, as if from this many tokens per
#: column.
BORROWED_TOKENS = 0.5
_FACTORISATION_TRIES = 8


@dataclass(frozen=True)
class Chunk:
    """Columns that are rounded together. Its arrays are in the order of rounding."""

    #: Where each column lies in the matrix.
    columns: NDArray[np.int64]
    #: [earlier column, column], on the device: the earlier chunks' errors times this move the chunk's
    #: weights.
    incoming: Any
    #: [column, later column]: what is taken from a later weight for each unit by which this one rounds down.
    within: NDArray[np.float32]
    #: The loss of each column's squared error, once the later columns have made up for it: D.
    importance: NDArray[np.float32]
    #: The same where only the later chunks make up for it.
    importance_at_once: NDArray[np.float32]


Feedback = list[Chunk]


class Feedbacks:
    """The feedback for each expert of one tensor. A dense matrix is one expert."""

    def __init__(self, moments: Moments, device: Any, *, share_inputs: bool) -> None:
        """``share_inputs`` says that the experts all read the same hidden state."""
        self._moments, self._device = moments, device
        self._pooled = moments.pooled(device) if share_inputs and len(moments.tokens) > 1 else None

    def of(self, expert: int) -> Feedback:
        width = self._moments.diagonal.shape[1]
        tokens = float(self._moments.tokens[expert])
        matrix = self._moments.matrix(expert, self._device)
        if self._pooled is not None:
            borrowed = BORROWED_TOKENS * width
            tokens += borrowed
            matrix.lerp_(self._pooled, borrowed / tokens)
        diagonal = matrix.diagonal()
        if not diagonal.any():
            return no_feedback(width)
        floor = FLOOR * diagonal[diagonal > 0].median()
        damping = diagonal * (DAMPING + DAMPING_FOR_FEW_TOKENS * width / tokens) + floor
        return feedback_from(matrix, damping, nested_order(diagonal.cpu().numpy()))


def nested_order(diagonal: NDArray[np.float32]) -> NDArray[np.int64]:
    """The columns with the largest inputs first, as far as that keeps each run of columns together.

    Early columns have the most others to make up for them.

    >>> nested_order(np.arange(32.0))[[0, 15, 16, 31]].tolist()
    [31, 16, 15, 0]
    """
    columns = np.arange(len(diagonal))
    keys = []
    for run in _RUNS:
        if len(diagonal) % run == 0:
            # The run's number breaks ties, so that two runs with equal sums do not mingle.
            keys += [-diagonal.reshape(-1, run).sum(1).repeat(run), columns // run]
    return np.lexsort([-diagonal, *reversed(keys)]).astype(np.int64)


def feedback_from(matrix: Any, damping: Any, order: NDArray[np.int64]) -> Feedback:
    """The feedback for H = ``matrix``, with ``damping`` added to its diagonal. This overwrites ``matrix``."""
    torch = require("torch", "profile")
    # The lower Cholesky factor of H in the reverse order is the upper factor that is wanted, read backwards.
    lower = _cholesky(matrix, damping, torch.from_numpy(order[::-1].copy()).to(matrix.device))
    width, precision = len(order), product_precision(matrix.device.type)
    chunks = []
    for start in range(0, width, CHUNK_COLUMNS):
        end = min(start + CHUNK_COLUMNS, width)
        panel = lower[width - end :, width - end : width - start].flip(0, 1)
        roots = panel[start:].diagonal().clone()
        at_once = panel[start:].square().sum(1)
        panel /= roots
        identity = torch.eye(end - start, device=matrix.device)
        within = torch.linalg.solve_triangular(panel[start:], identity, upper=True, unitriangular=True)
        chunks.append(
            Chunk(
                columns=order[start:end],
                incoming=(panel[:start] @ within).to(precision),
                within=np.ascontiguousarray(within.cpu().numpy()),
                importance=roots.square().cpu().numpy(),
                importance_at_once=at_once.cpu().numpy(),
            )
        )
    return chunks


def no_feedback(width: int) -> Feedback:
    """For a matrix of whose inputs nothing is known: all columns matter alike, and none helps another."""
    chunks = []
    for start in range(0, width, CHUNK_COLUMNS):
        columns = np.arange(start, min(start + CHUNK_COLUMNS, width), dtype=np.int64)
        even = np.ones(len(columns), np.float32)
        chunks.append(Chunk(columns, None, np.eye(len(columns), dtype=np.float32), even, even))
    return chunks


def _cholesky(matrix: Any, damping: Any, order: Any) -> Any:
    """The lower factor of ``matrix`` in ``order``. It takes memory for one more matrix of that size."""
    torch = require("torch", "profile")
    spare = matrix.index_select(0, order)
    torch.gather(spare, 1, order.expand_as(spare), out=matrix)
    damping = damping[order]
    for _ in range(_FACTORISATION_TRIES):
        matrix.diagonal().add_(damping)
        if matrix.device.type == "cpu":
            # SciPy's LAPACK works in place, and on AMD's processors is nearly twice as fast as PyTorch's.
            factor, failure = lapack.spotrf(spare.copy_(matrix).numpy().T, lower=True, overwrite_a=True)
            lower = torch.from_numpy(factor)
        else:
            lower, failure = torch.linalg.cholesky_ex(matrix)
        if not failure:
            return lower
        # Rounding in the sums can leave H slightly indefinite.
        damping = 2 * damping
    raise InputError("the model's activations are not finite on the calibration text. Are its weights?")
