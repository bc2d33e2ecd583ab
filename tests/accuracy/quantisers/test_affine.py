import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from moosearch.accuracy.quantisers.affine import BIT_WIDTHS, quantise, round_trip
from moosearch.errors import InputError

matrices = arrays(np.float32, (3, 8), elements=st.floats(-1024, 1024, width=32, allow_subnormal=False))
granularities = st.sampled_from(["tensor", "channel", 4])


@given(matrices, st.sampled_from(BIT_WIDTHS), granularities, st.booleans())
def test_no_value_moves_by_more_than_half_a_step(values, bits, per, symmetric):
    result = quantise(values, bits, per=per, symmetric=symmetric)
    moved = np.abs(result.dequantise() - values).reshape(len(result.scales), -1)
    assert (moved <= 0.5001 * result.scales[:, None]).all()
    assert result.codes.max() < 2**bits
    assert 0 <= result.zero_points.min() <= result.zero_points.max() < 2**bits


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", BIT_WIDTHS)
@pytest.mark.parametrize("constant", [0.0, 3.7, -0.002, 1e30])
def test_constant_data_survives(constant, bits, symmetric):
    assert round_trip(np.full((2, 4), constant), bits, symmetric=symmetric) == pytest.approx(constant)


def test_all_positive_data_survives():
    values = np.linspace(100, 102, 50)
    assert np.abs(round_trip(values, 8) - values).max() <= 102 / 255 / 2 + 1e-5


def test_symmetric_codes_by_hand():
    result = quantise([[-0.7, 0.0, 0.32], [14.0, 3.1, -2.0]], 4, per="channel", symmetric=True)
    assert result.scales == pytest.approx([0.1, 2.0])
    assert result.codes.tolist() == [[1, 8, 11], [15, 10, 7]]
    assert result.dequantise() == pytest.approx(np.array([[-0.7, 0.0, 0.3], [14.0, 4.0, -2.0]]))


def test_the_error_is_that_of_uniform_noise():
    values = np.random.default_rng(0).uniform(-1, 1, 100_000)
    assert np.mean((round_trip(values, 8) - values) ** 2) == pytest.approx((2 / 255) ** 2 / 12, rel=0.02)


@pytest.mark.parametrize(
    ("values", "bits", "per", "cause"),
    [
        ([], 8, "tensor", "empty"),
        ([1.0, np.nan], 8, "tensor", "NaN"),
        ([1.0, -np.inf], 8, "channel", "infinite"),
        ([1.0], 9, "tensor", "9 bits"),
        (np.ones((2, 6)), 8, 4, "groups of 4"),
    ],
)
def test_bad_data_is_refused(values, bits, per, cause):
    with pytest.raises(InputError, match=cause):
        quantise(values, bits, per=per)
