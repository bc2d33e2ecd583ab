"""What compensated rounding costs a tensor in each format.

The errors within a row are made to cancel, so the diagonal of the Fisher matrix cannot price them. Instead a
sample of rows is really rounded, and each row's error e meets the profile's own tokens, which the rounding
has not seen. A token with input x, and gradient g in that row's output, adds g (x · e) to the change in its
window's log likelihood. The KL is half the mean square of that change.

Squaring each window's sum is right, but noisy. Squaring each token's term alone is steady, but misses how the
terms reinforce each other. So the formats are compared by the second, and all share one factor from the
first.
"""

import zlib
from collections.abc import Sequence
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
    costs = np.zeros((2, len(formats)))
    for expert, factor in zip(experts.tolist(), factors, strict=True):
        visits = [visit for visit in curvature.visits if visit.expert == expert]
        costs += factor * _expert_costs(weight, visits, curvature.stakes[expert], formats, rounder, rng)
    by_token, by_window = costs
    if not by_token.all():
        return np.asarray(by_token)
    # The head's tokens are independent of each other.
    reinforcement = 1.0 if weight.tensor.block is None else np.mean(by_window / by_token)
    # The experts that were left out, reached or not, cost as much for their stakes as the others.
    left_out = of_experts.sum() / (factors @ of_experts[experts])
    return np.asarray(by_token * reinforcement * left_out)


def _expert_costs(
    weight: Weight,
    visits: Sequence[Visit],
    stakes: Floats,
    formats: Sequence[Format],
    rounder: Rounder,
    rng: np.random.Generator,
) -> Floats:
    """[by token or by window, format], for all the rows of one expert."""
    torch = require("torch", "profile")
    expert = visits[0].expert
    rows, factors = sample_rows(
        stakes, rng, _END_ROWS_SAMPLED if weight.tensor.block is None else _ROWS_SAMPLED
    )
    precision = product_precision(weight.matrices.device.type)
    inputs = torch.cat([visit.inputs.to(precision) for visit in visits])
    gradients = torch.cat([visit.output_gradient[:, rows] for visit in visits])
    lengths = [len(visit.inputs) for visit in visits]
    costs = np.zeros((2, len(formats)))
    for place, fmt in enumerate(formats):
        taken = _taken_rows(fmt)
        errors = _errors(weight, expert, weight.matrices[expert, rows[taken]], fmt, rounder)
        terms = gradients[:, taken] * (inputs @ errors.T.to(precision))
        by_window = torch.stack([of_window.sum(0) for of_window in terms.split(lengths)])
        # The sample's own stakes say what share of the whole it is.
        shares = factors[taken] * stakes.sum() / (factors[taken] @ stakes[rows[taken]])
        for kind, changes in enumerate((terms, by_window)):
            costs[kind, place] = changes.square().sum(0).cpu().numpy() @ shares / 2
    return costs


def _lookup_costs(
    weight: Weight, curvature: Curvature, formats: Sequence[Format], rounder: Rounder
) -> Floats:
    """A tied embedding's rows are rounded for the head's inputs, and looking them up cancels nothing."""
    fisher = curvature.fisher.sum(0, dtype=float)
    stakes = fisher.sum(1) * np.square(curvature.values).sum(1)
    costs = []
    for fmt in formats:
        taken = _taken_rows(fmt)
        errors = _errors(weight, 0, weight.matrices.new_tensor(curvature.values[taken]), fmt, rounder)
        left_out = stakes.sum() / (stakes[taken].sum() or 1.0)
        costs.append((fisher[taken] * errors.square().cpu().numpy()).sum() * left_out / 2)
    return np.array(costs)


def _taken_rows(fmt: Format) -> slice:
    return slice(None, None, _CODEBOOK_STRIDE if fmt.needs_imatrix else 1)


def _errors(weight: Weight, expert: int, rows: Any, fmt: Format, rounder: Rounder) -> Any:
    return rounder.round(weight.tensor, expert, rows, fmt) - rows
