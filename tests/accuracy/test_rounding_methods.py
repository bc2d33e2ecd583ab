import pytest

import moosearch as ms
from moosearch.accuracy.profile_file import write_profile
from moosearch.accuracy.rounding_methods import GGUF_BLOCK_FACTOR, GGUF_HEAD_FACTOR
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.models.load import load_language_model

KEYS = {"model": "llama-3-8b", "hardware": "h200", "devices": 1, "batch": 1}
#: Seven in each of 32 blocks. The embedding and the head are two more.
BLOCK_TENSORS = 224


@pytest.fixture
def profile(tmp_path):
    """Every tensor costs 0.001 in plain rounding, and twice that in the coarser formats."""

    def write(compensated=None, imatrix=True):
        model = load_language_model(KEYS["model"])
        plain = {"ggml/Q4_K": 0.001, "ggml/Q3_K": 0.002, "compressed-tensors/W4A16": 0.002}
        names = [tensor.name for tensor in model.tensors]
        sensitivity = Sensitivity(
            "profile",
            dict.fromkeys(names, plain),
            error=0.1,
            details={"imatrix": imatrix, "calibration_tokens": 16384},
            compensated=dict.fromkeys(names, compensated) if compensated else {},
        )
        write_profile(tmp_path / "profile.json", model, sensitivity)
        return tmp_path / "profile.json"

    return write


def estimate(path, precision, engine="llama.cpp", **keys):
    return ms.estimate(sensitivity=path, precision=precision, engine=engine, **KEYS, **keys)


def test_gptq_takes_the_profiles_own_prices_on_both_engines(profile):
    path = profile({"ggml/Q4_K": 0.0003, "compressed-tensors/W4A16": 0.0015})
    assert estimate(path, "pure-Q4_K").kl == pytest.approx(0.226)
    design = estimate(path, "pure-Q4_K", quantizer="gptq")
    assert design.kl == pytest.approx(226 * 0.0003)
    assert any("calibrated on 16,384 tokens" in note for note in design.notes)
    assert estimate(path, "W4A16", "vllm", quantizer="gptq").kl == pytest.approx(BLOCK_TENSORS * 0.0015)
    assert estimate(path, "W4A16", "vllm", quantizer="awq").kl != pytest.approx(BLOCK_TENSORS * 0.0015)


def test_a_format_without_a_compensated_price_gains_as_its_tensors_others_do(profile):
    assert estimate(profile({"ggml/Q4_K": 0.0003}), "pure-Q3_K", quantizer="gptq").kl == pytest.approx(
        226 * 0.0006
    )


def test_without_such_prices_the_typical_factors_apply_with_a_wider_interval(profile):
    plain, gptq = (estimate(profile(), "pure-Q4_K", quantizer=name) for name in ("rtn", "gptq"))
    # The embedding is only looked up, and gains nothing.
    assert gptq.kl == pytest.approx(0.001 * (BLOCK_TENSORS * GGUF_BLOCK_FACTOR + GGUF_HEAD_FACTOR + 1))
    assert gptq.errors["kl"] > 1.5 * plain.errors["kl"]


def test_a_profile_is_raised_for_a_build_without_importance_and_never_lowered_for_one_with_it(profile):
    assert estimate(profile(imatrix=True), "pure-Q4_K", imatrix=False).kl > 1.2 * 0.226
    assert estimate(profile(imatrix=False), "pure-Q4_K", imatrix=True).kl == pytest.approx(0.226)
