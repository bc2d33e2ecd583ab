"""Models whose own KL is published use it, and no other model does."""

from dataclasses import replace

import pytest

import moosearch as ms
from moosearch.accuracy.prior import prior_sensitivity
from moosearch.accuracy.published import of_same_weights, published_models
from moosearch.design.engines import load_engine
from moosearch.models.load import load_language_model

ENGINE = load_engine("llama.cpp")


def estimate(model, precision, **keys):
    return ms.estimate(model=model, precision=precision, hardware="h100-sxm", **keys)


@pytest.mark.parametrize(
    ("model", "precision", "imatrix", "published"),
    [
        # Source: Thireus, GGUF Tool Suite and its contributors.
        ("qwen3.5-27b", "pure-Q4_K", True, 0.0142),
        ("qwen3.5-27b", "pure-Q6_K", True, 0.0015),
        ("qwen3.6-35b-a3b", "pure-IQ4_XS", True, 0.0256),
        ("qwen3.6-35b-a3b", "pure-Q8_0", True, 0.0046),
        # Source: examples/perplexity/README.md of llama.cpp. Their shapes alone put the two within 10 %.
        ("llama-3-8b", "Q4_K_M", False, 0.0313),
        ("llama-2-7b", "Q4_K_M", False, 0.0127),
        # Source: IST-DASLab. The perplexity on WikiText-2 rises from 6.73 to 7.18, which is 0.9 of the KL.
        ("llama-3.1-8b", "Q3_K_M", True, 0.072),
    ],
)
def test_a_measured_model_has_its_own_kl(model, precision, imatrix, published):
    assert estimate(model, precision, imatrix=imatrix).kl == pytest.approx(published, rel=0.25)


def test_the_notes_say_whose_figures_they_are():
    qwen, llama = estimate("qwen3.5-27b", "Q4_K_M"), estimate("llama-3-8b", "Q4_K_M")
    assert (qwen.sensitivity, llama.sensitivity) == ("published", "prior")
    assert "Qwen/Qwen3.5-27B, as measured by Thireus, GGUF Tool Suite and its contributors" in " ".join(
        qwen.notes
    )
    assert "Meta-Llama-3-8B as measured by llama.cpp's authors" in " ".join(llama.notes)


def test_each_tensor_has_its_own_figure():
    """Alone at 1 bit, the last ffn_up costs 91e-4 over a floor of 2e-4, and the 17th 7.5e-4 over 4e-4."""
    kl = prior_sensitivity(load_language_model("qwen3.5-27b"), ENGINE).tensors
    ratio = kl["blk.63.ffn_up"]["ggml/Q4_K"] / kl["blk.16.ffn_up"]["ggml/Q4_K"]
    assert ratio == pytest.approx((91 - 0.9 * 2) / (7.5 - 0.9 * 4), rel=0.25)


@pytest.mark.parametrize("entry", [entry for entry in published_models() if entry.name], ids=lambda e: e.name)
def test_each_entry_fits_its_model_in_the_catalogue(entry):
    model = load_language_model(entry.name)
    assert of_same_weights(model) is entry
    if entry.shares:
        assert sum(entry.tensor_shares(model).values()) == pytest.approx(1)


def test_a_model_is_known_by_its_hub_id_and_not_by_a_name_that_anyone_can_give():
    listed = load_language_model("qwen3.5-27b")
    from_the_hub = replace(listed, name="qwen3.8-27b", source="Qwen/Qwen3.8-27B")
    assert of_same_weights(from_the_hub).hub_id == "Qwen/Qwen3.8-27B"
    assert of_same_weights(replace(listed, source="/models/qwen3.5-27b")) is None
    assert of_same_weights(load_language_model("llama-3.1-70b")) is None


def test_an_interval_reaches_a_frail_model_of_the_same_shapes():
    # Llama 3 70B's perplexity rises from 2.8308 to 2.9674 in Q4_K_M, which is a KL of about 0.047.
    design = estimate("llama-3.1-70b", "Q4_K_M")
    assert design.kl < 0.02
    assert design.intervals["kl"][1] > 0.04


def test_an_anomalous_measurement_is_named_and_not_used():
    model = load_language_model("gemma-4-31b")
    prior = prior_sensitivity(model, ENGINE)
    assert prior.tensors == prior_sensitivity(model, ENGINE, use_published=False).tensors
    assert "a KL of 0.30 for google/gemma-4-31B-it even at 8 bits" in prior.notes[0]
