"""One design gets one answer, whichever problem is asked."""

import math

import pytest

import moosearch as ms


def test_a_language_models_accuracy_is_the_same_on_the_htp():
    keys = {"model": "llama-3.2-3b", "hardware": "sd-8-gen-3-htp", "precision": "W4A16"}
    served, on_htp = ms.estimate(engine="qnn", **keys), ms.estimate(problem="htp", **keys)
    assert on_htp.accuracy == pytest.approx(100 * math.exp(-served.kl), abs=1)


def test_a_waiting_gpu_draws_the_same_in_a_placement():
    keys = {"model": "llama-3.1-70b", "hardware": "rtx-3090", "devices": 2, "precision": "Q3_K_M"}
    host = {"memory_gib": 64, "bandwidth_gb_s": 89.6, "fp16_tflops": 2.3, "tdp_w": 170}
    placed = ms.estimate(problem="placement", host=host, strategy="gpu-preferred", **keys)
    assert placed.energy == pytest.approx(ms.estimate(**keys).energy, rel=0.1)
