import re
import shutil

import pytest

import moosearch as ms
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.simulators.serving.cache import RequestCache
from tests.hollow_catalogue import dry_run
from tests.hollow_gguf import MODELS

MIB, GIB = 2**20, 2**30


def parts(model, engine, hardware="h100-sxm", **keys):
    design = ms.estimate(model=model, engine=engine, hardware=hardware, **keys)
    return {name: gigabytes * 1e9 for name, gigabytes in design.memory_parts.items()}


@pytest.mark.real
@pytest.mark.parametrize("name", MODELS)
def test_the_cache_is_what_llama_cpp_allocates(tmp_path, name):
    if not shutil.which("llama-fit-params"):
        pytest.skip("llama.cpp is not on PATH")
    path = MODELS[name].write(tmp_path / "model.gguf")
    model, engine = load_language_model(path), load_engine("llama.cpp")
    for context, batch, pass_tokens, kv_cache in [
        (700, 16, 512, "F16"),
        (5000, 3, 512, "Q8_0"),
        (32768, 4, 2048, "F16"),
    ]:
        flags = {"-c": context * batch, "-np": batch, "-ub": pass_tokens, "-ctk": kv_cache, "-ctv": kv_cache}
        words = [str(word).lower() for pair in flags.items() for word in pair]
        log = dry_run(path, words).stderr
        # It builds the context more than once, and says the same each time.
        lines = set(re.findall(r"llama_(?:kv_cache|memory_recurrent): size = +([\d.]+) MiB(.*)", log))
        deployment = Deployment(resolve_device("rtx-3090"), 1, batch, kv_cache, pass_tokens=pass_tokens)
        cache = RequestCache(model, engine, deployment, context)
        ours = batch * sum(cache.block_bytes(block.mixer) for block in model.blocks) / MIB
        assert ours == pytest.approx(sum(float(size) for size, _ in lines), rel=0.001, abs=0.01)


@pytest.mark.parametrize(
    ("model", "keys", "mebibytes"),
    [
        # A token takes 4 KiB in each block, and each window of 1,024 holds a pass of 512 as well.
        ("gemma-3-4b", {"context_tokens": 8192}, (5 * 8192 + 29 * 1536) / 256),
        ("gemma-3-4b", {"context_tokens": 2048, "batch": 64}, 64 * (5 * 2048 + 29 * 1536) / 256),
        ("llama-3.1-8b", {"context_tokens": 1000, "batch": 4}, 4 * 1024 / 8),
        # Only the first 15 blocks have a cache: 3 whole ones with heads of 512, and 12 windows with 256.
        ("gemma-4-e2b", {"context_tokens": 32768}, (3 * 32768 * 2048 + 12 * 1024 * 1024) / MIB),
        # The state is in 32 bits whatever the KV format.
        ("qwen3.5-27b", {"context_tokens": 1024, "kv_cache": "Q8_0"}, 34 + 4 * 39_223_296 / MIB),
    ],
)
def test_llama_cpp_caches_by_hand(model, keys, mebibytes):
    assert parts(model, "llama.cpp", **keys)["kv_cache"] == pytest.approx(mebibytes * MIB)


def test_llama_server_holds_logits_for_each_slot():
    few, many = (parts("gemma-3-1b", "llama.cpp", batch=batch)["activations"] for batch in (128, 256))
    assert many - few == pytest.approx(128 * 262_144 * 4)


def test_a_window_that_llama_cpp_ignores_is_still_kept_by_vllm(tmp_path):
    config = tmp_path / "mistral.json"
    config.write_text('{"model_type": "llava", "text_config": {"model_type": "mistral"}}')
    assert parts(config, "llama.cpp", context_tokens=32768)["kv_cache"] == pytest.approx(4096 * MIB)
    assert parts(config, "vllm", context_tokens=32768)["kv_cache"] == pytest.approx(512 * MIB)


def test_an_indexer_is_held_whole_by_each_device():
    found = parts("deepseek-v3.2", "vllm", "h200", devices=8, context_tokens=1000)
    assert found["kv_cache"] == pytest.approx(8 * 1000 * 61 * (2 * 576 + 132))


def test_a_tensor_split_divides_the_state():
    one, two = (parts("qwen3.5-27b", "vllm", devices=devices, batch=8)["kv_cache"] for devices in (1, 2))
    assert one == pytest.approx(two)
    assert one > 8 * (4 * 37_748_736 + 768 * 65_536)
    engine, nemotron = load_engine("vllm"), load_language_model("nemotron-3-nano-30b-a3b")
    assert "8 groups of the recurrent state" in engine.split_refusal(nemotron, 16, "tensor")


@pytest.mark.parametrize(
    ("model", "devices", "logged_gib"),
    [
        ("llama-3.1-8b", 1, 1.89),
        ("llama-3.1-8b", 4, 1.89),
        ("qwen2.5-72b", 2, 2.29),
        ("gemma-2-9b", 1, 3.65),
        ("qwen3-30b-a3b", 1, 2.68),
        ("mixtral-8x7b", 2, 1.21),
    ],
)
def test_vllms_peak_activations_are_as_it_logs_them(model, devices, logged_gib):
    """vLLM 0.19 on an H100 with 1,024 sequences: llm-d-planner, accuracy/accuracy_report.md."""
    found = parts(model, "vllm", devices=devices, batch=1024)
    assert found["activations"] / devices / GIB == pytest.approx(logged_gib, rel=0.05)


def test_a_tensor_split_costs_vllm_about_two_gib_on_each_device():
    one, two = (parts("llama-3.1-8b", "vllm", devices=devices)["runtime"] / devices for devices in (1, 2))
    assert (two - one) / GIB == pytest.approx(2.07 - 0.25, rel=0.05)


def test_an_estimate_says_that_it_leaves_a_vision_tower_out():
    for model, has_tower in (("gemma-3-4b", True), ("gemma-3-1b", False)):
        design = ms.estimate(model=model, engine="vllm", hardware="h100-sxm")
        assert ("vision tower" in str(design.to_dict())) == has_tower
