"""The parts of a profile that need neither PyTorch nor llama.cpp."""

import struct

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.accuracy.profiling.row_sample import sample_rows
from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.accuracy.quantisers.rounding import round_weights
from moosearch.design.formats import family_formats
from moosearch.errors import InputError, MissingExtraError
from moosearch.models.load import load_language_model


def test_a_sample_of_rows_is_unbiased_and_takes_the_largest_for_certain():
    rng = np.random.default_rng(0)
    stakes = rng.pareto(1.0, 3000)
    costs = stakes * rng.exponential(size=3000)
    samples = [sample_rows(stakes, rng, 256) for _ in range(400)]
    assert np.mean([costs[rows] @ weights for rows, weights in samples]) == pytest.approx(
        costs.sum(), rel=0.01
    )
    assert all((rows[0], weights[0]) == (stakes.argmax(), 1) for rows, weights in samples)


@given(st.integers(1, 6000), st.floats(0.1, 12), st.integers(0, 99))
def test_a_sample_gives_the_sum_of_the_stakes_exactly(rows, spread, seed):
    rng = np.random.default_rng(seed)
    stakes = rng.lognormal(0, spread, rows) * (rng.random(rows) < 0.9)
    drawn, weights = sample_rows(stakes, rng, 256)
    assert len(set(drawn)) == len(drawn) <= 257
    assert stakes[drawn] @ weights == pytest.approx(stakes.sum())


def test_without_the_library_the_gguf_package_rounds_what_it_can(monkeypatch):
    monkeypatch.setattr(ggml, "_library", lambda: None)
    rows = np.array([[-8.0, 0.4, 2.6, 7.9] * 8], dtype=np.float32)
    # Q4_0 gives the value of largest magnitude the code -8, so here a step is 1, and the top code is 7.
    assert ggml.round_trip(rows, "Q4_0")[0, :4].tolist() == [-8, 0, 3, 7]
    with pytest.raises(MissingExtraError, match=r"Q4_K needs llama\.cpp's ggml library.*conda-forge"):
        ggml.round_trip(np.ones((1, 256), np.float32), "Q4_K")


@pytest.mark.real
def test_a_tensor_that_an_importance_matrix_lacks_is_rounded_with_even_importance():
    rows = np.random.default_rng(0).standard_normal((4, 256), dtype=np.float32)
    even = ggml.round_trip(rows, "IQ2_XS", np.ones(256, np.float32))
    assert np.array_equal(ggml.round_trip(rows, "IQ2_XS"), even)


def test_a_short_last_group_has_a_scale_of_its_own():
    rows = np.array([[70.0] * 128 + [0.7, 0.32]], dtype=np.float32)
    assert round_weights(rows, family_formats("affine")["INT4"])[0, 127:] == pytest.approx([70, 0.7, 0.3])


def binary_imatrix(values):
    name = b"blk.0.ffn_up.weight"
    return struct.pack(f"<2i{len(name)}s2i{len(values)}f", 1, len(name), name, 4, len(values), *values)


def test_both_formats_of_importance_matrix_give_means(tmp_path):
    (tmp_path / "old.dat").write_bytes(binary_imatrix([8.0] * 768))
    writer = gguf.GGUFWriter(tmp_path / "new.gguf", "")
    writer.add_tensor("blk.0.ffn_up.weight.in_sum2", np.full((1, 768), 200, np.float32))
    writer.add_tensor("blk.0.ffn_up.weight.counts", np.full((1, 1), 100, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for name in ("old.dat", "new.gguf"):
        importance = read_imatrix(tmp_path / name, load_language_model("gpt2"))
        assert {key: values.tolist() for key, values in importance.items()} == {"blk.0.ffn_up": [[2.0] * 768]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (binary_imatrix([1.0] * 576), "made for another model"),
        (binary_imatrix([1.0] * 768)[:-5], "truncated"),
        (binary_imatrix([np.nan] * 768), "not finite"),
        (b"", "not an importance matrix"),
    ],
    ids=["other model", "truncated", "nan", "empty"],
)
def test_a_bad_importance_matrix_is_refused(tmp_path, content, cause):
    (tmp_path / "imatrix.dat").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_imatrix(tmp_path / "imatrix.dat", load_language_model("gpt2"))
