"""Expert splits and experts' kernels, against published runs and by hand."""

from dataclasses import replace

import numpy as np
import pytest

import moosearch as ms
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.simulators.confidence import confidence
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.passes import plan_passes

EIGHT_B200S = Deployment(resolve_device("b200"), 8, split="expert")


def deepseek(**keys):
    return ms.estimate(**{"model": "deepseek-v3", "kv_cache": "FP8", "output_tokens": 922} | keys)


def test_gathered_prompts_take_fewer_steps_and_wait_for_them():
    engine, workload = load_engine("sglang"), Workload(1000, 1001)
    passes = plan_passes(EIGHT_B200S, np.array([101.0]), workload, engine)
    # A hundred prompts arrive in a reply's thousand steps, so four share the step that ends 30 of them.
    assert passes.in_tpot.ravel().tolist() == pytest.approx([0, 0.975, 0.025])
    assert passes.tokens.ravel().tolist() == pytest.approx([4000, 101, 4101])
    assert passes.own_tokens.ravel().tolist() == pytest.approx([1000, 13, 1013])
    assert passes.in_ttft.ravel().tolist() == pytest.approx([1, (30 + 3 * 15) / 4, 0])


def test_in_a_batch_of_prompts_the_experts_see_those_of_every_device():
    passes = plan_passes(EIGHT_B200S, np.array([1.0, 8.0, 16.0]), Workload(1000, 1), load_engine("vllm"))
    assert passes.tokens[:, 0, 0].tolist() == [1000, 8000, 8000]
    assert passes.in_ttft[:, 0, 0].tolist() == [1, 1, 2]


def test_sglang_shares_only_its_default_pass_among_the_devices():
    assert load_engine("sglang").pass_tokens(EIGHT_B200S) == 2048
    assert load_engine("sglang").pass_tokens(replace(EIGHT_B200S, pass_tokens=8192)) == 8192
    assert load_engine("vllm").pass_tokens(EIGHT_B200S) == 16384


@pytest.mark.parametrize(
    ("hardware", "devices", "precision", "batch", "prompt_tokens", "tpot_ms"),
    [
        ("b200", 8, "NVFP4", 128, 922, 20.4),
        ("b200", 8, "NVFP4", 128, 7373, 26.6),
        ("b200", 4, "NVFP4", 256, 7373, 59.1),
        ("h200", 8, "FP8_BLOCK", 64, 7373, 49.1),
    ],
)
def test_inferencex_runs_with_an_expert_split(hardware, devices, precision, batch, prompt_tokens, tpot_ms):
    """These are of DeepSeek-R1 on TensorRT-LLM, and are among the rows of the fit."""
    pool = {"engine": "tensorrt-llm", "hardware": hardware, "devices": devices, "split": "expert"}
    design = deepseek(**pool, precision=precision, batch=batch, prompt_tokens=prompt_tokens)
    assert design.tpot_ms == pytest.approx(tpot_ms, rel=0.25)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_expert_split_wins_at_a_large_batch_and_loses_at_a_small_one(engine):
    def gain(batch):
        keys = {"model": "deepseek-v3.2", "engine": engine, "hardware": "b200", "devices": 8, "batch": batch}
        tensor, expert = (deepseek(**keys, prompt_tokens=7373, split=split) for split in ("tensor", "expert"))
        assert expert.feasible
        return expert.throughput / tensor.throughput

    assert gain(4) < 1 < gain(128) < 1.6


def test_an_earlier_calibration_still_infers_an_expert_split_from_whole_experts():
    stored = Calibration.load().to_dict()
    entry = next(
        entry for entry in stored["coverage"] if (entry["engine"], entry["device"]) == ("vllm", "b200")
    )
    model = load_language_model("deepseek-v3")

    def grade(*splits):
        calibration = Calibration.from_dict(stored | {"coverage": [entry | {"splits": splits}]})
        return confidence(calibration, "vllm", model, EIGHT_B200S, ["FP8_BLOCK"]).parts["split"]

    assert [grade("tensor"), grade("whole experts"), grade("expert")] == [
        "uncalibrated",
        "inferred",
        "measured",
    ]
