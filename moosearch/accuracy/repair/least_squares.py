"""The least-squares problems of pruning. Each asks what stays to stand in for what goes.

A down projection W turns an MLP's channels x into its output. With H the mean of x xᵀ, the channels K that
stay predict the channels R that go as H_RK H_KK⁻¹ x_K, so the best new matrix is W_K + W_R H_RK H_KK⁻¹.
Losing channel j then costs |W_j|² / (H⁻¹)_jj in the output's mean square. That is Optimal Brain Surgeon for
whole columns, as in ZipLM (Kurtic et al., arXiv:2302.04089). A bias predicts too, as a channel that is
always 1, which comes to taking the mean out of x.

The constants were chosen on other text than the benchmark's, and the optimum is flat around them.
"""

from typing import Any

from moosearch.accuracy.compensation.arithmetic import product_precision
from moosearch.accuracy.compensation.moments import Moments
from moosearch.errors import InputError
from moosearch.inputs.extras import require

#: A ridge pulls each fit towards changing nothing. It is this share of each input's mean square plus the
#: median's, and this much more for each input per token.
_RIDGE, _RIDGE_FOR_FEW_TOKENS = 0.02, 0.4
#: An expert's gain is pulled towards 1, as if by this share of the typical expert's evidence.
_GAIN_RIDGE = 0.05
_FACTORISATION_TRIES = 8


def channel_order(down: Any, moments: Moments, expert: int, *, has_bias: bool, steps: int) -> Any:
    """One expert's channels, from the first to go to the last.

    Of two channels that say the same, either is cheap to lose and both are not. So the costs are found again
    each time that one in ``steps`` of the channels has gone, until half are left.

    Args:
        down: Its down projection, [output, channel].
        moments: Those of the channels.
        expert: Which of them to use.
        has_bias: Whether the projection has a bias that can be refitted.
        steps: How many equal parts the channels go in.
    """
    torch = require("torch", "profile")
    if not moments.diagonal[expert].any():
        return down.norm(dim=0).argsort(stable=True)
    covariance, ridge = _covariance(moments, expert, down.device, has_bias=has_bias)
    inverse = torch.cholesky_inverse(_cholesky(covariance, ridge))
    del covariance
    # H scales down the few tokens with huge inputs. The channels that make those must not seem idle.
    unscaled = (moments.mean_squares[expert] / moments.diagonal[expert]).nan_to_num(1.0).to(down.device)
    down, width = down.clone(), down.shape[1]
    left, order = torch.arange(width, device=down.device), []
    for step in range(1, steps // 2 + 1):
        costs = down.square().sum(0) / inverse.diagonal() * unscaled
        left = left[costs[left].argsort(stable=True)]
        going, left = left.tensor_split([step * width // steps - (step - 1) * width // steps])
        order.append(going)
        rows = inverse[going]
        predictions = torch.linalg.solve(rows[:, going], rows)
        down.addmm_(down[:, going], predictions, alpha=-1)
        inverse.addmm_(rows.T, predictions, alpha=-1)
    costs = down.square().sum(0) / inverse.diagonal() * unscaled
    return torch.cat([*order, left[costs[left].argsort(stable=True)]])


def refitted(down: Any, moments: Moments, expert: int, kept: Any, *, has_bias: bool) -> tuple[Any, Any]:
    """One expert's down projection for the channels ``kept``, and what is to be added to its bias."""
    torch = require("torch", "profile")
    kept = kept.to(down.device)
    new = down[:, kept]
    if moments.diagonal[expert].any():
        covariance, ridge = _covariance(moments, expert, down.device, has_bias=has_bias)
        covariance = covariance[kept]
        is_gone = torch.ones(down.shape[1], dtype=torch.bool, device=down.device).index_fill_(0, kept, False)
        lost = covariance[:, is_gone] @ down[:, is_gone].T
        covariance = covariance[:, kept]
        new = new + torch.cholesky_solve(lost, _cholesky(covariance, ridge[kept])).T
    means = moments.means[expert].to(down.device)
    return new, down @ means - new @ means[kept]


def expert_gains(products: Any, agreements: Any) -> Any:
    """[expert]: the factors on the experts' weights that bring their sum nearest to the original's output.

    A router that has lost experts shares their weight among the rest, and gives their tokens to others.

    Args:
        products: [expert, expert], the sums over the tokens of the products of two weighted outputs.
        agreements: [expert], the sums of the products of a weighted output and the original's output.
    """
    torch = require("torch", "profile")
    ridge = _GAIN_RIDGE * products.diagonal().mean().clamp(min=1e-30)
    identity = torch.eye(len(products), device=products.device)
    return 1 + torch.linalg.solve(products + ridge * identity, agreements - products.sum(1))


def bridge(channels: Any, shortfall: Any) -> Any:
    """What to add to a down projection so that it also makes ``shortfall``, as far as its channels can.

    Args:
        channels: [token, channel], its inputs.
        shortfall: [token, output], such as what a dropped block would have added to the hidden state.
    """
    torch = require("torch", "profile")
    channels = channels.to(product_precision(channels.device.type))
    products = (channels.T @ channels).float()
    agreements = (channels.T @ shortfall.to(channels.dtype)).float()
    factor = _cholesky(products, _ridge(products.diagonal(), len(channels)))
    return torch.cholesky_solve(agreements, factor).T


def _covariance(moments: Moments, expert: int, device: Any, *, has_bias: bool) -> tuple[Any, Any]:
    """H, without the mean where a bias stands for that, and the ridge for its diagonal."""
    matrix = moments.matrix(expert, device)
    ridge = _ridge(matrix.diagonal(), float(moments.tokens[expert]))
    if has_bias:
        means = moments.means[expert].to(device)
        matrix.addr_(means, means, alpha=-1)
    return matrix, ridge


def _ridge(diagonal: Any, tokens: float) -> Any:
    share = _RIDGE + _RIDGE_FOR_FEW_TOKENS * len(diagonal) / tokens
    typical = diagonal[diagonal > 0].median() if diagonal.any() else 1.0
    return share * (diagonal + typical)


def _cholesky(matrix: Any, ridge: Any) -> Any:
    """The lower factor of ``matrix`` with ``ridge`` on its diagonal, which this adds in place."""
    for attempt in range(_FACTORISATION_TRIES):
        # Rounding in the sums can leave H slightly indefinite, which a larger ridge outweighs.
        matrix.diagonal().add_(ridge, alpha=2**attempt)
        factor, failure = require("torch", "profile").linalg.cholesky_ex(matrix)
        if not failure:
            return factor
    raise InputError("the model's activations are not finite on the calibration text. Are its weights?")
