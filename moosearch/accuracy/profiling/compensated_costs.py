"""What compensated rounding costs a tensor in each format.

The errors within a row are made to cancel, so the diagonal of the Fisher matrix cannot price them. Instead a
sample of rows is really rounded, and each row's error e meets the profile's own tokens, which the rounding
has not seen. A token with input x, and gradient g in that row's output, adds g (x · e) to the change in its
window's log likelihood. The KL is half the mean square of that change.

That figure is right on average, but a few rows and tokens can make up most of it, and a search would seize on
each format that was lucky with them. So the formats are compared by a steady measure, in which all the
sampled rows and all the tokens count alike. One factor, which is the mean over the formats, turns that into
KL.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.compensation.rounder import Rounder
from moosearch.accuracy.profiling.curvature import Curvature, Visit
from moosearch.accuracy.profiling.row_sample import sample_rows
from moosearch.accuracy.profiling.weights import Weight
from moosearch.arrays import Floats
from moosearch.design.formats import Format
from moosearch.inputs.extras import require

#: Each sampled expert takes a factorisation of its own.
EXPERTS_SAMPLED = 3
#: One tile of the kernels in a block, and more at the ends of the model, whose rows differ more.
_ROWS_SAMPLED, _END_ROWS_SAMPLED = 128, 1024
#: A format that searches a codebook is many times slower, so it gets one sampled row in this many.
_CODEBOOK_STRIDE = 8


def compensated_costs(
    weight: Weight, curvature: Curvature, formats: Sequence[Format], rounder: Rounder
) -> Floats:
    """[format]: the KL of one use of a tensor, summed over the tokens."""
    if curvature.stakes is None:
        return _lookup_costs(weight, curvature, formats, rounder)
    rng = np.random.default_rng(zlib.crc32(weight.tensor.name.encode()))
    of_experts = curvature.stakes.sum(1)
    is_reached = np.isin(np.arange(len(of_experts)), [visit.expert for visit in curvature.visits])
    experts, factors = sample_rows(of_experts * is_reached, rng, EXPERTS_SAMPLED)
    costs = np.zeros(len(formats))
    for expert, factor in zip(experts.tolist(), factors, strict=True):
        visits = [visit for visit in curvature.visits if visit.expert == expert]
        costs += factor * _expert_costs(weight, visits, curvature.stakes[expert], formats, rounder, rng)
    # The experts that were left out, reached or not, cost as much for their stakes as the others.
    return np.asarray(costs * of_experts.sum() / (factors @ of_experts[experts] or 1.0))


def _expert_costs(
    weight: Weight,
    visits: Sequence[Visit],
    stakes: Floats,
    formats: Sequence[Format],
    rounder: Rounder,
    rng: np.random.Generator,
) -> Floats:
    """[format], for all the rows of one expert."""
    torch = require("torch", "profile")
    expert, is_head = visits[0].expert, weight.tensor.block is None
    rows, factors = sample_rows(stakes, rng, _END_ROWS_SAMPLED if is_head else _ROWS_SAMPLED)
    values = weight.matrices[expert, rows]
    inputs = torch.cat([visit.inputs for visit in visits])
    token_shares = inputs.square().sum(1).reciprocal().nan_to_num(posinf=0.0)
    inputs = inputs.to(product_precision(inputs.device.type))
    gradients = torch.cat([visit.output_gradient[:, rows] for visit in visits])
    lengths = [len(visit.inputs) for visit in visits]

    def measure(errors: Any) -> tuple[Any, float | None]:
        changes = (inputs @ errors.T.to(inputs.dtype)).float()
        losses = token_shares @ changes.square()
        if len(errors) < len(values):
            return losses, None
        terms = gradients * changes
        # The head's tokens are independent, so squaring each alone gives the same mean with less noise.
        if not is_head:
            terms = torch.stack([of_window.sum(0) for of_window in terms.split(lengths)])
        return losses, float(terms.square().sum(0).cpu().numpy() @ factors) / 2

    return _steady_costs(weight, expert, values, formats, rounder, measure)


def _lookup_costs(
    weight: Weight, curvature: Curvature, formats: Sequence[Format], rounder: Rounder
) -> Floats:
    """A tied embedding's rows are rounded for the head's inputs, and looking them up cancels nothing."""
    values = weight.matrices.new_tensor(curvature.values)
    fisher = values.new_tensor(curvature.fisher.sum(0))

    def measure(errors: Any) -> tuple[Any, float | None]:
        squares = errors.square()
        return squares.sum(1), float((fisher * squares).sum()) / 2 if len(errors) == len(values) else None

    return _steady_costs(weight, 0, values, formats, rounder, measure)


def _steady_costs(
    weight: Weight,
    expert: int,
    values: Any,
    formats: Sequence[Format],
    rounder: Rounder,
    measure: Callable[[Any], tuple[Any, float | None]],
) -> Floats:
    """[format]: the KL of the tensor whose sampled rows are ``values``.

    ``measure`` takes the errors of some of those rows. It gives each row's loss with all tokens counting
    alike, and the KL if it was given all the rows.
    """
    sizes = values.square().sum(1)
    has_quick_format = not all(fmt.needs_imatrix for fmt in formats)
    steady, kl_factors = [], []
    for fmt in formats:
        taken = slice(None, None, _CODEBOOK_STRIDE if fmt.needs_imatrix and has_quick_format else 1)
        losses, kl = measure(rounder.round(weight.tensor, expert, values[taken], fmt) - values[taken])
        steady.append(float((losses / sizes[taken]).mean()))
        if kl is not None and steady[-1] > 0:
            kl_factors.append(kl / steady[-1])
    kl_factor = float(np.mean(kl_factors)) if kl_factors else 0.0
    return np.array([kl_factor * loss for loss in steady])
