import json
import math
from statistics import median

import pytest

import moosearch as ms
from moosearch.accuracy.prior import prior_sensitivity
from moosearch.accuracy.profile_file import write_profile
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.design.engines import engines, load_engine
from moosearch.models.load import load_language_model

# Source: examples/perplexity/README.md of llama.cpp; WikiText-2, without an importance matrix.
LLAMA_3_8B = {
    "Q8_0": 0.001355,
    "Q6_K": 0.005452,
    "Q5_K_M": 0.010762,
    "Q5_K_S": 0.016595,
    "Q5_0": 0.022239,
    "Q4_K_M": 0.031273,
    "Q4_K_S": 0.043136,
    "Q4_0": 0.07194,
    "Q3_K_M": 0.101913,
    "Q2_K": 0.445132,
}
# Source: Thireus, GGUF Tool Suite and its contributors; every tensor in one format, with an imatrix.
QWEN = {
    "qwen3.5-27b": {"Q8_0": 0.0007, "Q6_K": 0.0015, "Q4_K": 0.0142, "IQ3_S": 0.0493, "IQ2_XXS": 0.3831},
    "qwen3.5-35b-a3b": {"Q8_0": 0.0037, "Q6_K": 0.0053, "Q4_K": 0.0249, "IQ3_S": 0.0764, "IQ2_XXS": 0.5322},
}


def estimate(model="llama-3-8b", **keys):
    return ms.estimate(model=model, hardware="h100-sxm", **keys)


def median_factor(predicted, published):
    return math.exp(
        median(abs(math.log(own / kl)) for own, kl in zip(predicted, published.values(), strict=True))
    )


def test_llama_3_8b_comes_out_in_the_published_order_and_near_the_published_kl():
    predicted = [estimate(precision=preset, imatrix=False).kl for preset in LLAMA_3_8B]
    assert predicted == sorted(set(predicted))
    assert median_factor(predicted, LLAMA_3_8B) <= 1.6


@pytest.mark.parametrize(("model", "published"), QWEN.items())
def test_hybrids_and_experts_come_out_near_their_published_kl(model, published):
    predicted = [estimate(model, precision=f"pure-{name}", imatrix=True).kl for name in published]
    assert median_factor(predicted, published) <= 1.35


def test_gptq_lowers_only_4_bit_kl_and_keeps_the_published_share_of_a_large_models_score():
    def design(precision, **keys):
        return estimate("llama-3.1-70b", engine="vllm", devices=4, precision=precision, **keys)

    plain, gptq = design("W4A16"), design("W4A16", quantizer="gptq")
    assert 0.5 < gptq.kl / plain.kl < 0.8
    assert design("FP8", quantizer="gptq").kl == design("FP8").kl
    assert (plain.specification.quantizer, gptq.specification.quantizer) == ("rtn", "gptq")
    # NVIDIA publishes 98.9 % of MMLU for this model with 4-bit weights.
    assert 100 * gptq.score / design("BF16").score == pytest.approx(98.9, abs=1.5)
    with pytest.raises(ms.InputError, match="loads no awq checkpoint"):
        estimate(quantizer="awq")


@pytest.mark.parametrize(
    ("imatrix", "words"), [(False, "without an importance"), (True, "with an importance")]
)
def test_a_design_says_that_it_is_a_prior_and_for_which_quantiser(imatrix, words):
    notes = " ".join(estimate(precision="Q4_K_M", imatrix=imatrix).notes)
    assert "is a prior" in notes
    assert words in notes


def test_an_imatrix_helps_about_as_much_as_published():
    gain = estimate(precision="Q3_K_M", imatrix=True).kl / estimate(precision="Q3_K_M", imatrix=False).kl
    assert gain == pytest.approx(0.084358 / 0.101913, rel=0.12)


@pytest.mark.parametrize("engine", engines().values(), ids=lambda engine: engine.name)
@pytest.mark.parametrize("name", ["deepseek-v2-lite", "gpt2", "phi-4", "gpt-oss-20b"])
def test_every_choice_of_every_engine_has_a_cost_and_fewer_bits_cost_more(engine, name):
    model = load_language_model(name)
    prior = prior_sensitivity(model, engine)
    for tensor in model.tensors[:12]:
        stored = {fmt.stored_as(tensor.shape) for fmt in engine.default_formats}
        kl = {fmt: prior.tensor_kl(tensor, fmt) for fmt in stored}
        assert all((kl[fmt] == 0) == fmt.is_lossless for fmt in stored)
        assert all(kl[a] < kl[b] for a in stored for b in stored if b.bits < min(a.bits, 16))
    for block in range(len(model.blocks)):
        by_level = [prior.block_kl(block, level) for level in engine.pruning]
        assert by_level == sorted(set(by_level))
    assert all((prior.kv_kl(kv) > 0) == (bits < 16) for kv, bits in engine.kv_bits.items())


def test_dropping_a_block_costs_more_than_four_bits_everywhere_and_most_at_the_ends():
    prior = prior_sensitivity(load_language_model("llama-3-8b"), load_engine("llama.cpp"))
    drops = [prior.block_kl(block, "drop") for block in range(32)]
    assert estimate(precision="Q4_K_M").kl < min(drops) < min(drops[0], drops[-1]) / 3


@pytest.fixture
def profile(tmp_path):
    """Llama 3 8B, where each of its 226 tensors costs 0.001 in Q4_K."""
    model, path = load_language_model("llama-3-8b"), tmp_path / "profile.json"
    figures = {tensor.name: {"ggml/Q4_K": 0.001} for tensor in model.tensors}
    write_profile(path, model, Sensitivity("profile", figures, error=0.1, notes=["Measured."]))
    return path


def test_a_profile_replaces_the_prior(profile):
    design = estimate(precision="Q4_K", sensitivity=profile)
    assert design.kl == pytest.approx(0.226)
    assert design.sensitivity == "profile"
    assert design.errors["kl"] == pytest.approx(0.1, rel=0.1)
    assert "prior" not in " ".join(design.notes)


def test_a_gap_in_a_profile_is_filled_in_proportion_and_named(profile):
    design = estimate(precision="Q5_K", sensitivity=profile)
    assert design.kl == pytest.approx(0.226 * estimate(precision="Q5_K").kl / estimate(precision="Q4_K").kl)
    assert any("the prior stands in: Q5_K." in note for note in design.notes)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "gpt2"}, 'is of "llama-3-8b", not of "gpt2"'),
        ({"model": "llama-3.1-8b"}, 'is of "llama-3-8b", not of "llama-3.1-8b"'),
        ({"engine": "vllm"}, "none of the formats of vllm"),
    ],
)
def test_a_profile_of_something_else_is_refused(profile, keys, cause):
    with pytest.raises(ms.InputError, match=cause):
        estimate(sensitivity=profile, **keys)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tensors": {"output": {"ggml/Q4_K": -1}}}, "damaged"),
        ({"tensors": []}, "damaged"),
        ({"ratio": {"low": 2, "high": 1}}, "damaged"),
        ({"blocks": [{}]}, "1 blocks"),
        ({"format_version": 4}, "version 4"),
    ],
)
def test_a_damaged_or_newer_profile_is_refused(profile, change, cause):
    profile.write_text(json.dumps(json.loads(profile.read_text()) | change))
    with pytest.raises(ms.InputError, match=cause):
        estimate(sensitivity=profile)


@pytest.mark.parametrize(
    ("name", "block", "level", "measured"),
    [
        ("smollm2-135m", 0, "low", 3.96),
        ("smollm2-135m", 1, "drop", 2.9),
        ("smollm2-135m", 15, "medium", 0.048),
        ("smollm2-135m", 28, "low", 0.58),
        ("smollm2-135m", 29, "high", 1.8),
        ("gpt2", 5, "drop", 0.169),
        ("gpt2", 11, "drop", 1.25),
    ],
)
def test_pruning_is_a_little_dearer_than_measured(name, block, level, measured):
    prior = prior_sensitivity(load_language_model(name), load_engine("generic"))
    assert measured <= prior.block_kl(block, level) < 2 * measured
