"""One design gets one answer, whichever problem is asked."""

import pandas as pd
import pytest

import moosearch as ms


def assert_the_same_on_the_htp(**keys):
    """Both problems add the same few hundred figures in another order, which moves a sum by under 1e-13."""
    served = ms.estimate(engine="qnn", output_tokens=1, **keys)
    on_htp = ms.estimate(problem="htp", **keys)
    for metric in ("latency", "size", "memory", "accuracy"):
        assert on_htp.values[metric] == pytest.approx(served.values[metric], rel=1e-12), metric
    assert on_htp.feasible == served.feasible


@pytest.mark.parametrize(
    ("model", "hardware", "precision", "prompt_tokens"),
    [
        ("llama-3.2-3b", "sd-8-gen-3-htp", "W4A16", 128),
        ("llama-3.1-8b", "sd-8-elite-htp", "FP16", 1000),
        ("gpt2", "sd-8-elite-htp", "W8A8", 16),
        ("qwen3-30b-a3b", "sd-8-gen-3-htp", "W8A16", 300),
    ],
)
def test_a_language_model_is_the_same_on_the_htp(model, hardware, precision, prompt_tokens):
    assert_the_same_on_the_htp(
        model=model, hardware=hardware, precision=precision, prompt_tokens=prompt_tokens
    )


def test_a_mixed_plan_is_the_same_on_the_htp():
    layers = ["token_embd", "blk.0.attn_k", "blk.3.ffn_down", "blk.15.ffn_gate"]
    plan = pd.DataFrame({"layer": layers, "precision": ["W8A16", "W4A16", "W8A8", "W4A16"]})
    assert_the_same_on_the_htp(model="llama-3.2-1b", hardware="sd-8-elite-htp", prompt_tokens=128, plan=plan)


def test_a_waiting_gpu_draws_the_same_in_a_placement():
    keys = {"model": "llama-3.1-70b", "hardware": "rtx-3090", "devices": 2, "precision": "Q3_K_M"}
    host = {"memory_gib": 64, "bandwidth_gb_s": 89.6, "fp16_tflops": 2.3, "tdp_w": 170}
    placed = ms.estimate(problem="placement", host=host, strategy="gpu-preferred", **keys)
    assert placed.energy == pytest.approx(ms.estimate(**keys).energy, rel=0.1)
