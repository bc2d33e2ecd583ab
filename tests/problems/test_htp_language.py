"""The keys and reports of the problem htp on a language model. test_agreement.py holds its totals."""

import pandas as pd
import pytest

import moosearch as ms
from moosearch.simulators.htp.kernels import built_in_fit

KEYS = {"problem": "htp", "model": "llama-3.2-1b"}
#: Those of the model, and of one pass.
BLOCKS, HIDDEN, MLP_WIDTH, TOKENS = 16, 2048, 8192, 128
RUNTIME_MB = 128 * 2**20 / 1e6


def plain_pass_ms(moved_bytes):
    """A launch and its traffic on the 8 Gen 3, which has 12 TFLOPS."""
    fit = built_in_fit()["efficiencies"]
    return fit["launch_us_tflops"] / 12e3 + moved_bytes / (12e6 * fit["vector_gb_s_per_tflops"]["plain"])


@pytest.fixture(scope="module")
def usual():
    return ms.estimate(**KEYS)


def test_the_layers_add_up_to_the_totals(usual):
    layers = usual.layers
    assert layers.latency_ms.sum() == pytest.approx(usual.latency) and layers.latency_ms.min() > 0
    assert layers.size_mb.sum() == pytest.approx(1000 * usual.size)
    assert layers.memory_mb.sum() + RUNTIME_MB == pytest.approx(1000 * usual.memory)


def test_the_reward_is_judged_against_the_uncompressed_model(usual):
    design = ms.estimate(**KEYS, precision="W8A16", constraints=["memory <= 2", "accuracy >= 90"])
    assert design.report["latency_ms"]["base"] == pytest.approx(usual.latency)
    assert design.report["memory_mb"]["base"] == pytest.approx(1000 * usual.memory)
    saved, margin = 1 - design.latency / usual.latency, (design.accuracy - 90) / 10
    assert design.reward == pytest.approx(0.4 * saved + 0.3 + 0.2 * margin + 0.1)


def test_without_fusion_each_gate_is_stored_before_its_activation(usual):
    expected_ms = BLOCKS * plain_pass_ms(2 * 2 * TOKENS * MLP_WIDTH)
    assert ms.estimate(**KEYS, fusion=False).latency - usual.latency == pytest.approx(expected_ms)
    assert usual.fusion["latency_saved_ms"] == pytest.approx(expected_ms)


def test_a_pattern_that_joins_two_tensors_makes_them_one_layer():
    keys = KEYS | {"precision": "W4A16"}
    apart, joined = ms.estimate(**keys), ms.estimate(**keys, fusion_patterns="MatMul + Mul + MatMul")
    assert len(apart.layers) - len(joined.layers) == BLOCKS
    assert (joined.size, joined.penalty) == pytest.approx((apart.size, apart.penalty))
    assert apart.latency - joined.latency == pytest.approx(2 * BLOCKS * plain_pass_ms(4 * TOKENS * MLP_WIDTH))


def test_the_pool_can_be_switched_off_and_capped(usual):
    unpooled = ms.estimate(**KEYS, memory_pool=False)
    assert 1000 * (unpooled.memory - usual.memory) == pytest.approx(usual.memory_pool["saved_mb"])
    assert unpooled.memory > usual.memory and usual.memory_pool["allocations"] == 1 + BLOCKS
    peak_mb = usual.memory_pool["peak_mb"]
    assert ms.estimate(**KEYS, pool_cap_mb=1.01 * peak_mb).feasible
    assert "pool is exhausted" in ms.estimate(**KEYS, pool_cap_mb=0.99 * peak_mb).reasons[0]


def test_a_tensor_in_another_type_has_its_input_and_its_result_converted():
    plan = pd.DataFrame({"layer": ["blk.2.attn_q"], "precision": ["W8A8"]})
    free, charged = ms.estimate(**KEYS, plan=plan), ms.estimate(**KEYS, plan=plan, conversions=True)
    assert charged.latency - free.latency == pytest.approx(2 * plain_pass_ms(3 * TOKENS * HIDDEN))


def test_the_factor_table_scales_all_but_the_runtime(usual):
    pruned = ms.estimate(**KEYS, costs="factors", precision="INT8", pruning="MEDIUM")
    assert pruned.latency == pytest.approx(usual.latency / 0.62 * 0.42 * 0.65)
    assert 1000 * pruned.memory - RUNTIME_MB == pytest.approx((1000 * usual.memory - RUNTIME_MB) / 4)
    assert pruned.confidence == "uncalibrated"


def test_a_stored_search_over_two_phones_gives_what_an_estimate_does(tmp_path):
    keys = {"problem": "htp", "model": "gpt2"}
    phones = ["sd-8-gen-3-htp", "sd-8-elite-htp"]
    ms.optimize(**keys, hardware=phones, budget="300evals", seed=1, out=tmp_path / "run")
    design = ms.load(tmp_path / "run").pick(minimize="memory", where="accuracy >= 99.5")
    again = ms.estimate(**keys, hardware=design.hardware, plan=design.layers)
    assert (again.latency, again.memory) == pytest.approx((design.latency, design.memory))
