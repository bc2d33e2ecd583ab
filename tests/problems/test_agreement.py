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


DESKTOP = {"memory_gib": 128, "bandwidth_gb_s": 89.6, "fp16_tflops": 2.3, "tdp_w": 170}


def served_and_placed(model, cpu_blocks, cpu_expert_blocks, **keys):
    """One of llama.cpp's splits, as the serving problem's two counts and as a device for each tensor."""
    keys = {"model": model, "hardware": "rtx-4090", "host": DESKTOP, "batch": 1} | keys
    served = ms.estimate(
        **keys, precision="Q4_K_M", cpu_blocks=cpu_blocks, cpu_expert_blocks=cpu_expert_blocks
    )

    def device_of(layer):
        if not layer.startswith("blk."):
            return "gpu"
        hosted_blocks = max(cpu_blocks, cpu_expert_blocks) if layer.endswith("_exps") else cpu_blocks
        return "cpu" if int(layer.split(".")[1]) < hosted_blocks else "gpu"

    plan = served.layers[["layer", "precision"]].assign(device=served.layers.layer.map(device_of))
    return served, ms.estimate(problem="placement", **keys, plan=plan)


@pytest.mark.parametrize(
    ("model", "cpu_blocks", "cpu_expert_blocks", "keys"),
    [
        pytest.param("llama-3.1-70b", 44, 0, {}, id="whole blocks"),
        pytest.param("llama-3.1-8b", 8, 0, {"prompt_tokens": 16}, id="a prompt too short to stream"),
        pytest.param("llama-3.1-8b", 8, 0, {"batch": 32, "kv_cache": "Q8_0"}, id="streamed decode steps"),
        pytest.param("llama-3.2-3b", 5, 0, {"batch": 4, "output_tokens": 1}, id="tied, and prefill alone"),
        pytest.param("qwen3-30b-a3b", 0, 30, {"batch": 4}, id="experts"),
        pytest.param("deepseek-v2-lite", 0, 27, {"prompt_tokens": 1500}, id="a prompt of three passes"),
    ],
)
def test_an_offload_costs_the_same_as_a_placement(model, cpu_blocks, cpu_expert_blocks, keys):
    """Both problems add up the same cells, in another order, so only rounding may part them."""
    served, placed = served_and_placed(model, cpu_blocks, cpu_expert_blocks, **keys)
    for metric in ("ttft_ms", "tpot_ms", "latency", "throughput", "memory"):
        assert placed[metric] == pytest.approx(served[metric], rel=1e-6), metric
    # Power is capped at TDP. Serving applies the cap to the experts' work and their hand-overs together, and
    # a placement to the work alone. That parts them by 1.4 % in the one case here whose CPU reaches the cap.
    assert placed.energy == pytest.approx(served.energy, rel=0.02 if cpu_expert_blocks else 1e-6)
    # The serving problem does not count an untied embedding towards the host's memory.
    embedding = placed.layers.query("layer == 'token_embd' and device == 'cpu'")
    hosted_gb = served.details["host_memory_gb"] + (embedding.parameters * embedding.bits).sum() / 8e9
    assert placed.placement[0]["memory_gb"] == pytest.approx(hosted_gb, rel=1e-6)


def test_only_the_serving_problem_charges_hand_overs_within_a_block_on_the_host():
    """Each such block adds the same to the difference, and that is what its two copies cost a placement."""
    _, none_hosted = served_and_placed("qwen3-30b-a3b", 0, 0)
    _, experts_hosted = served_and_placed("qwen3-30b-a3b", 0, 48)
    handovers_of_a_block_ms = (experts_hosted.transfer_ms - none_hosted.transfer_ms) / 48
    served, placed = served_and_placed("qwen3-30b-a3b", 6, 48)
    assert served.latency - placed.latency == pytest.approx(6 * handovers_of_a_block_ms)
    assert handovers_of_a_block_ms > 0
