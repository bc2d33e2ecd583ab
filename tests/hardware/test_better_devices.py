"""What a user's own description of a device does to the numbers."""

import numpy as np
import pytest

import moosearch as ms

CARD = {"name": "card", "vendor": "nvidia", "memory_gib": 48, "bandwidth_gb_s": 1008, "fp16_tflops": 165}
CARD |= {"tdp_w": 450}
SETUPS = [("llama.cpp", "Q4_K_M"), ("vllm", "BF16"), ("vllm", "NVFP4"), ("vllm", "W4A16"), ("sglang", "FP8")]
FIGURES = ["bandwidth_gb_s", "fp16_tflops", "fp8_tflops", "fp4_tflops", "int8_tops", "pcie_gb_s", "tdp_w"]


def estimate(card, **keys):
    return ms.estimate(**{"model": "llama-3.2-1b"} | keys, hardware=card)


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm"])
def test_bandwidth_alone_never_changes_the_kind_of_memory(engine):
    times = [estimate(CARD | {"bandwidth_gb_s": gb_s}, engine=engine).latency for gb_s in (1850, 1851)]
    assert 0.999 < times[1] / times[0] < 1


@pytest.mark.parametrize("seed", range(21))
def test_a_better_device_is_never_slower(seed):
    random = np.random.default_rng(seed)
    fp16 = random.uniform(40, 1200)
    card = CARD | {"bandwidth_gb_s": random.uniform(300, 4000), "fp16_tflops": fp16, "pcie_gb_s": 32}
    card |= {"fp8_tflops": 2 * fp16, "fp4_tflops": 4 * fp16, "int8_tops": 2 * fp16}
    card["architecture"] = str(random.choice(["sm89", "sm90", "sm120"]))
    engine, precision = SETUPS[seed % len(SETUPS)]
    keys = {"engine": engine, "precision": precision, "devices": int(random.choice([1, 2]))}
    keys |= {"batch": int(random.choice([1, 8, 64])), "prompt_tokens": int(random.choice([64, 3000]))}
    figure = FIGURES[seed % len(FIGURES)]
    before = estimate(card, **keys)
    after = estimate(card | {figure: card[figure] * random.uniform(1.01, 2)}, **keys)
    assert after.ttft_ms <= before.ttft_ms * (1 + 1e-9)
    assert after.tpot_ms <= before.tpot_ms * (1 + 1e-9)


def test_a_limit_on_a_score_in_percent_is_not_a_fraction(tmp_path):
    keys = {"model": "llama-3.1-8b", "hardware": "l4", "batch": 1, "constraints": "score >= 0.7"}
    with pytest.raises(ms.InputError, match=r"score is in percent.+Write 70"):
        ms.optimize(**keys, budget="50evals", out=tmp_path / "mmlu")
    own = ms.optimize(**keys, scores={"llama-3.1-8b": 0.8}, budget="50evals", out=tmp_path / "own")
    assert own.front.score.min() >= 0.7


def test_a_card_that_takes_a_catalogue_name_is_still_the_users():
    namesake, other = (estimate(CARD | {"name": name, "architecture": "sm89"}) for name in ("rtx-4090", "x"))
    assert estimate("rtx-4090").confidence_parts["device"] == "measured"
    assert (namesake.hardware, namesake.confidence_parts["device"]) == ("rtx-4090", "inferred")
    assert namesake.latency == other.latency


@pytest.mark.parametrize(("hardware", "gb_s"), [("rtx-3090", 56.25), ("a100-40", 100), ("b200", 200)])
def test_an_nvlink_has_the_rate_of_its_generation(tmp_path, hardware, gb_s):
    (tmp_path / "topo.txt").write_text("GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X\n")
    cluster = ms.topology(tmp_path / "topo.txt", hardware=hardware).cluster
    assert cluster.matrices()[0][0, 1] == gb_s
    assert cluster.built_of(cluster.device, 2).pairs == cluster.pairs
