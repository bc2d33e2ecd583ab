"""The diagonal of the Fisher matrix for a sample of one tensor's rows.

With labels drawn from the model's own prediction, the mean squared gradient F of a weight is the curvature of
the KL divergence in that weight. Moving the weights by e then costs sum(F e^2) / 2.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.profiling.row_sample import sample_rows, sample_size
from moosearch.accuracy.profiling.weights import Weight
from moosearch.arrays import Floats, Indices
from moosearch.errors import InputError
from moosearch.inputs.extras import require

#: Jeffreys' estimate of how often other text of the same length reaches an expert that this one never did.
UNSEEN_VISITS = 0.5


@dataclass(frozen=True)
class Visit:
    """The tokens of one window that went through one expert, or through a dense matrix."""

    window: int
    expert: int
    inputs: Any
    output_gradient: Any


@dataclass(frozen=True)
class Curvature:
    """How much one use of a tensor matters. A tied embedding has two uses, whose costs add."""

    experts: Indices
    #: The sampled rows' weights.
    values: NDArray[np.float32]
    #: [window, row, input]: F summed over the window's tokens, and scaled to stand for the rows not drawn.
    fisher: NDArray[np.float32]
    #: For a product, all that went through it, and [expert, row]: nearly in proportion to each row's cost.
    visits: Sequence[Visit] = ()
    stakes: Floats | None = None

    def mean_squares(self, experts: int) -> NDArray[np.float32]:
        """[expert, input]: the importance that ``llama-imatrix`` would find on the same tokens."""
        sums, tokens = (
            np.zeros((experts, self.values.shape[1]), np.float32),
            np.zeros((experts, 1), np.float32),
        )
        for visit in self.visits:
            sums[visit.expert] += visit.inputs.square().sum(0).cpu().numpy()
            tokens[visit.expert] += len(visit.inputs)
        return np.where(tokens > 0, sums / np.maximum(tokens, 1), np.float32(1))


def product_curvature(weight: Weight, visits: Sequence[Visit], windows: int, seed: int) -> Curvature:
    torch = require("torch", "profile")
    matrices = weight.matrices
    reach, tokens = matrices.new_zeros(matrices.shape[:2]), np.zeros(len(matrices))
    for visit in visits:
        reach[visit.expert] += visit.inputs.square().sum(1) @ visit.output_gradient.square()
        tokens[visit.expert] += len(visit.inputs)
    if (unreached := np.flatnonzero(tokens == 0)).size:
        reach[unreached] = reach.mean(1).sum() * UNSEEN_VISITS / tokens.sum()
    stakes = _stakes(weight, reach)
    experts, rows, factors = _drawn(weight, stakes, seed)
    fisher = matrices.new_zeros(windows, len(rows), matrices.shape[2])
    for visit in visits:
        if (own := np.flatnonzero(experts == visit.expert)).size:
            gradient = visit.output_gradient[:, rows[own]]
            # The head's tokens are independent, so squaring each alone gives the same mean with less noise.
            if weight.tensor.block is None:
                fisher[visit.window, own] += gradient.square().T @ visit.inputs.square()
            else:
                fisher[visit.window, own] += (gradient.T @ visit.inputs).square()
    fisher = fisher.cpu() * torch.from_numpy(factors).float()[:, None]
    if (unseen := np.flatnonzero(np.isin(experts, unreached))).size:
        # Each of their rows matters as much for a visit as the mean row of the others does.
        typical = fisher.sum(1, keepdim=True) * UNSEEN_VISITS / (tokens.sum() * matrices.shape[1])
        fisher[:, unseen] = typical * torch.from_numpy(factors[unseen]).float()[:, None]
    return Curvature(experts, matrices[experts, rows].cpu().numpy(), fisher.numpy(), visits, stakes)


def lookup_curvature(
    weight: Weight, windows: Sequence[Any], gradients: Sequence[Any], seed: int
) -> Curvature:
    """``gradients`` are those of the rows that each window looked up."""
    torch = require("torch", "profile")
    used, places = torch.cat(list(windows)).unique(return_inverse=True)
    sums = [
        torch.zeros(len(used), gradient.shape[1]).index_add_(0, own, gradient.cpu())
        for own, gradient in zip(places.split([len(window) for window in windows]), gradients, strict=True)
    ]
    fisher, reach = torch.stack(sums).square(), torch.zeros(weight.matrices.shape[:2])
    reach[0, used] = fisher.sum((0, 2))
    experts, rows, factors = _drawn(weight, _stakes(weight, reach), seed)
    drawn = fisher.numpy()[:, np.searchsorted(used.numpy(), rows)] * factors[:, None].astype(np.float32)
    return Curvature(experts, weight.matrices[0, rows].cpu().numpy(), drawn)


def _stakes(weight: Weight, reach: Any) -> Floats:
    # Rounding errors grow with a row's weights, so this is nearly in proportion to each row's cost.
    stakes: Floats = (reach.cpu().double() * weight.matrices.norm(dim=-1).cpu().double().square()).numpy()
    if not np.isfinite(stakes).all():
        raise InputError(f"the gradients of {weight.tensor.name} are not finite. Are the model's weights?")
    return stakes


def _drawn(weight: Weight, stakes: Floats, seed: int) -> tuple[Indices, Indices, Floats]:
    """The experts and rows to round, and the factors that make their sum unbiased."""
    shape = weight.tensor.shape
    rng = np.random.default_rng([seed, zlib.crc32(weight.tensor.name.encode())])
    size = sample_size(shape.columns, is_end=weight.tensor.block is None)
    drawn, factors = sample_rows(stakes.flatten(), rng, size)
    experts, rows = np.divmod(drawn, shape.rows)
    return experts, rows, factors
