import ctypes

import numpy as np
import pytest

from moosearch.accuracy.compensation.feedback import Feedbacks, no_feedback
from moosearch.accuracy.compensation.grids import GRIDS
from moosearch.accuracy.compensation.integers import integer_feedback, round_integers
from moosearch.accuracy.compensation.moments import MomentSums
from moosearch.accuracy.compensation.rounding import round_compensated
from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.rounding import round_weights
from moosearch.design.formats import family_formats

pytestmark = pytest.mark.real

WIDTH = 512
FORMATS = [fmt for fmt in family_formats("ggml").values() if not (fmt.is_lossless or fmt.published_only)]


def tensor(values):
    import torch

    return torch.from_numpy(np.asarray(values, np.float32))


def inputs(tokens, seed):
    """Tokens whose variance lies mostly in 32 directions, in channels of unlike sizes."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    directions, sizes = fixed.normal(size=(32, WIDTH)) / 3, np.exp(fixed.normal(0, 0.5, WIDTH))
    return (rng.normal(size=(tokens, 32)) @ directions + rng.normal(size=(tokens, WIDTH))) * sizes


def moments_of(*experts):
    sums = MomentSums(len(experts), WIDTH, "cpu")
    for expert, tokens in enumerate(experts):
        for window in tensor(tokens).split(500):
            sums.add(expert, window)
    return sums.finished()


def weights(rows):
    return (np.random.default_rng(1).standard_t(8, (rows, WIDTH)) / 50).astype(np.float32)


def held_out_loss(rounded, original):
    return np.square(inputs(1000, seed=2) @ (np.asarray(rounded) - original).T).mean()


@pytest.fixture(scope="module")
def moments():
    return moments_of(inputs(3000, seed=1))


@pytest.fixture(scope="module")
def feedback(moments):
    return Feedbacks(moments, "cpu", share_inputs=False).of(0)


def decoded_by_ggml(packed, type_name):
    """By the function that llama.cpp itself decodes with, such as ``dequantize_row_q4_K``."""
    function = getattr(ggml._library(), f"dequantize_row_{type_name.lower().replace('_k', '_K')}")
    values = np.empty((len(packed), WIDTH), np.float32)
    pointers = (ctypes.c_void_p(packed.ctypes.data), ctypes.c_void_p(values.ctypes.data))
    function(*pointers, ctypes.c_int64(values.size))
    return values


@pytest.mark.parametrize("fmt", FORMATS, ids=lambda fmt: fmt.name)
def test_the_bytes_decode_alike_in_ggml_and_in_the_gguf_package(fmt, feedback):
    rows = weights(150 if fmt.name in GRIDS else 8)
    rows[0] = 0
    rows[1] *= 1e-4  # Its scales are subnormal in 16 bits.
    rows[2] = np.abs(rows[2])
    rows[3, 7] = 40
    rows[4, :32] = 0
    rounded = round_compensated(tensor(rows), fmt, feedback, decoded=True)
    assert rounded.packed.shape[1] == WIDTH * fmt.bits / 8 + WIDTH / fmt.group * fmt.scale_bytes
    by_ggml = decoded_by_ggml(rounded.packed, fmt.name)
    np.testing.assert_allclose(ggml.dequantise(rounded.packed, fmt.name), by_ggml, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(rounded.values, by_ggml, rtol=1e-6, atol=1e-7)
    assert np.abs(by_ggml[0]).max() < 1e-12


@pytest.mark.parametrize("fmt", FORMATS, ids=lambda fmt: fmt.name)
def test_it_beats_an_importance_matrix_on_tokens_that_it_has_not_seen(fmt, moments, feedback):
    rows = weights(64 if fmt.name in GRIDS else 24)
    ours = round_compensated(tensor(rows), fmt, feedback, decoded=True).values
    theirs = ggml.round_trip(rows, fmt.name, moments.mean_squares[0].numpy())
    # A codebook's errors are made up for only in the second of the two chunks.
    assert held_out_loss(ours, rows) < (0.6 if fmt.name in GRIDS else 0.9) * held_out_loss(theirs, rows)


@pytest.mark.parametrize("name", GRIDS)
def test_without_statistics_it_rounds_as_well_as_ggml(name):
    rows = weights(64)
    ours = round_compensated(tensor(rows), family_formats("ggml")[name], no_feedback(WIDTH), decoded=True)
    theirs = ggml.round_trip(rows, name, np.ones(WIDTH, np.float32))
    assert np.square(ours.values.numpy() - rows).sum() < 1.02 * np.square(theirs - rows).sum()


def test_threads_do_not_change_the_bytes(feedback, monkeypatch):
    rows, fmt = tensor(weights(300)), family_formats("ggml")["Q4_K"]
    alone = round_compensated(rows, fmt, feedback).packed
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    assert np.array_equal(round_compensated(rows, fmt, feedback).packed, alone)


def test_the_moments_are_the_mean_outer_product(moments):
    tokens = inputs(3000, seed=1)
    exact = tokens.T @ tokens / len(tokens)
    sizes = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert np.abs((moments.matrix(0, "cpu").numpy() - exact) / sizes).max() < 0.005
    columns = np.random.default_rng(0).permutation(WIDTH)[:300]
    selected = moments.of_columns(columns).matrix(0, "cpu")
    np.testing.assert_allclose(selected, moments.matrix(0, "cpu")[columns][:, columns], rtol=0.01)


def test_an_expert_with_few_tokens_borrows_from_the_others_and_one_with_none_still_rounds():
    moments = moments_of(inputs(3000, seed=1), inputs(20, seed=3), inputs(0, seed=3))
    rows, fmt = weights(64), family_formats("ggml")["Q4_K"]

    def loss(expert, share_inputs):
        feedback = Feedbacks(moments, "cpu", share_inputs=share_inputs).of(expert)
        return held_out_loss(round_compensated(tensor(rows), fmt, feedback, decoded=True).values, rows)

    plain = held_out_loss(ggml.round_trip(rows, "Q4_K"), rows)
    assert max(loss(1, True), loss(2, True)) < 0.6 * plain
    assert max(loss(1, False), loss(2, False)) < 1.05 * plain


def test_eight_bit_integers_gain_too(moments):
    rows, feedback = weights(16), integer_feedback(moments, 0, "cpu", share_inputs=False)
    for name in ("W8A16", "W8A8"):
        fmt = family_formats("compressed-tensors")[name]
        ours = round_integers(tensor(rows), fmt, feedback)
        assert held_out_loss(ours, rows) < 0.6 * held_out_loss(round_weights(rows, fmt), rows)


@pytest.mark.parametrize("name", ["W4A16", "W4A16_ASYM"])
def test_integers_round_as_in_the_gptq_paper(name, moments):
    """Algorithm 1 of Frantar et al., with the inverse of H, static groups and falling diagonal."""
    rows, fmt = weights(16), family_formats("compressed-tensors")[name]
    groups = rows.reshape(16, -1, 128).astype(float)
    if name == "W4A16":
        steps = np.abs(groups).max(2) / 7.5
        lowest = np.full_like(steps, -8)
    else:
        steps = np.ptp(groups, axis=2) / 15
        lowest = np.rint(groups.min(2) / steps)
    hessian = moments.matrix(0, "cpu").double().numpy()
    order = np.argsort(-hessian.diagonal())
    hessian = hessian[order][:, order] + 0.01 * hessian.diagonal().mean() * np.eye(WIDTH)
    factor = np.linalg.cholesky(np.linalg.inv(hessian)).T
    remaining, expected = rows[:, order].astype(float), np.empty(rows.shape)
    for place, column in enumerate(order):
        step, low = steps[:, column // 128], lowest[:, column // 128]
        expected[:, column] = np.clip(np.rint(remaining[:, place] / step), low, low + 15) * step
        error = (remaining[:, place] - expected[:, column]) / factor[place, place]
        remaining[:, place:] -= np.outer(error, factor[place, place:])

    ours = round_integers(tensor(rows), fmt, integer_feedback(moments, 0, "cpu", share_inputs=False)).numpy()
    # One weight that falls the other way at a tie moves the rest of its row.
    assert np.isclose(ours, expected, atol=1e-6).mean() > 0.9
    assert held_out_loss(ours, rows) == pytest.approx(held_out_loss(expected, rows), rel=0.05)
    assert held_out_loss(ours, rows) < 0.6 * held_out_loss(round_weights(rows, fmt), rows)
