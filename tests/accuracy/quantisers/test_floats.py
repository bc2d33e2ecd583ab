import numpy as np
import pytest

from moosearch.accuracy.quantisers.floats import E2M1, E4M3
from moosearch.accuracy.quantisers.rounding import round_weights
from moosearch.design.formats import family_formats

FORMATS = family_formats("compressed-tensors")
WEIGHTS = np.random.default_rng(1).standard_t(8, (128, 4096)).astype(np.float32)


def test_four_bit_floats_go_to_the_nearest_of_their_fifteen_values():
    grid = np.array([sign * size for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6) for sign in (1, -1)])
    values = 3 * WEIGHTS[0]
    assert (E2M1.nearest(values) == grid[np.abs(values[:, None] - grid).argmin(axis=1)]).all()


@pytest.mark.real
def test_eight_bit_floats_equal_those_of_pytorch():
    torch = pytest.importorskip("torch")
    values = np.clip(WEIGHTS * np.logspace(-4, 2, 4096, dtype=np.float32), -448, 448)
    assert (E4M3.nearest(values) == torch.from_numpy(values).to(torch.float8_e4m3fn).float().numpy()).all()


@pytest.mark.parametrize("name", FORMATS)
def test_each_formats_noise_is_what_its_quantiser_gives(name):
    error = round_weights(WEIGHTS, FORMATS[name]) - WEIGHTS
    assert np.mean(error**2) / np.mean(WEIGHTS**2) == pytest.approx(FORMATS[name].noise, rel=0.1)


@pytest.mark.parametrize("name", ["FP8", "FP8_BLOCK", "NVFP4", "MXFP4"])
def test_zeros_and_short_groups_survive(name):
    assert not round_weights(np.zeros((3, 40), np.float32), FORMATS[name]).any()
    assert round_weights(np.full((3, 40), 1.5, np.float32), FORMATS[name]) == pytest.approx(1.5)
