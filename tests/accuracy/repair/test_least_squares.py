"""The arithmetic of repair, against NumPy's least squares and brute force on the tokens themselves."""

import numpy as np
import pytest

from moosearch.accuracy.compensation.moments import MomentSums
from moosearch.accuracy.repair import least_squares
from moosearch.accuracy.repair.selection import best_experts, decode_tiers, encode_tiers
from moosearch.errors import InputError
from moosearch.models.tensors import TensorShape

WIDTH, TOKENS = 32, 8192


def mlp(seed, mean=0.0):
    """Correlated channels, a down projection, and the channels' moments."""
    import torch

    rng = np.random.default_rng(seed)
    channels = rng.normal(size=(TOKENS, 20)) @ rng.normal(size=(20, WIDTH)) + rng.normal(size=(TOKENS, WIDTH))
    channels = torch.tensor(channels + mean, dtype=torch.float32)
    down = torch.tensor(rng.normal(size=(8, WIDTH)) * rng.lognormal(0, 0.5, WIDTH), dtype=torch.float32)
    return channels, down, moments_of(channels)


def moments_of(channels):
    sums = MomentSums(1, channels.shape[1], "cpu")
    sums.add(0, channels)
    return sums.finished()


def least_error(channels, down, kept, *, has_bias=False):
    inputs = channels[:, kept].numpy()
    if has_bias:
        inputs = np.column_stack([inputs, np.ones(len(inputs))])
    return np.linalg.lstsq(inputs, (channels @ down.T).numpy())[1].sum()


@pytest.mark.real
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_refit_is_nearly_that_of_least_squares(seed, has_bias):
    import torch

    channels, down, moments = mlp(seed, mean=3.0)
    kept = torch.arange(WIDTH)[torch.arange(WIDTH) % 4 > 0]
    new, shift = least_squares.refitted(down, moments, 0, kept, has_bias=has_bias)
    error = float((channels[:, kept] @ new.T + has_bias * shift - channels @ down.T).square().sum())
    plain = float((channels[:, kept] @ down[:, kept].T - channels @ down.T).square().sum())
    assert 0.999 < error / least_error(channels, down, kept, has_bias=has_bias) < 1.25
    assert error < 0.5 * plain


@pytest.mark.real
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_channels_is_nearly_as_good_as_trying_each(seed):
    channels, down, moments = mlp(seed)
    order = least_squares.channel_order(down, moments, 0, has_bias=False, steps=16).tolist()
    left = list(range(WIDTH))
    for _ in range(8):
        left.remove(min(left, key=lambda gone: least_error(channels, down, [c for c in left if c != gone])))
    assert sorted(order) == list(range(WIDTH))
    assert least_error(channels, down, order[8:]) < 1.15 * least_error(channels, down, left)


@pytest.mark.real
def test_of_two_channels_that_say_the_same_one_goes_first_and_the_other_stays():
    import torch

    channels = torch.randn(TOKENS, 16, generator=torch.Generator().manual_seed(0))
    channels[:, 1] = channels[:, 0]
    down = torch.ones(4, 16)
    down[:, :2] = 2.0
    order = least_squares.channel_order(down, moments_of(channels), 0, has_bias=False, steps=16).tolist()
    assert {order[0], order[-1]} == {0, 1}


@pytest.mark.real
def test_gains_undo_a_router_that_weighs_its_experts_wrongly():
    import torch

    outputs = torch.randn(3, 4096, generator=torch.Generator().manual_seed(0))
    original = torch.tensor([0.5, 1.0, 1.25]) @ outputs
    gains = least_squares.expert_gains(outputs @ outputs.T, outputs @ original)
    assert gains.tolist() == pytest.approx([0.5, 1.0, 1.25], abs=0.03)


@pytest.mark.parametrize("bits", [2, 4])
def test_tiers_come_back_from_a_profile_and_a_short_ranking_is_refused(bits):
    tiers = np.random.default_rng(0).integers(0, 2**bits, (3, 7), dtype=np.uint8)
    shape, text = TensorShape("ffn_down_exps", 4, 7, experts=3), encode_tiers(tiers, bits)
    assert decode_tiers(text, shape, bits).tolist() == tiers.tolist()
    with pytest.raises(InputError, match="damaged"):
        decode_tiers(text[:4], shape, bits)


@pytest.mark.parametrize("seed", range(5))
def test_each_routing_group_keeps_as_many_experts_in_their_order(seed):
    saliences = np.random.default_rng(seed).random(24)
    kept = best_experts(saliences, 12, groups=4)
    assert (kept // 6).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert saliences[kept].sum() == pytest.approx(np.sort(saliences.reshape(4, 6))[:, 3:].sum())
