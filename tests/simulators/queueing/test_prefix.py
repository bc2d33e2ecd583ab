"""A shared prefix is credited as far as the engine reuses it with the flags that are exported."""

import json
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import moosearch as ms
from moosearch.deploy.launch.prompt_cache import PromptCache
from tests.conversations import write_trace


def design(model, engine, shared, prompt, **keys):
    traffic = {"requests_per_second": 0.1, "prompt_tokens": prompt, "output_tokens": 2}
    keys = {"hardware": "h100-sxm", "batch": 4} | keys
    return ms.estimate(model=model, engine=engine, traffic=traffic | {"shared_prefix_tokens": shared}, **keys)


@pytest.mark.parametrize(
    ("model", "engine", "shared", "prompt", "batch", "cached"),
    [
        ("llama-3.2-1b", "llama.cpp", 1203, 2000, 4, 1203),
        ("llama-3.2-1b", "sglang", 1203, 2000, 4, 1203),
        # vLLM's pages hold 64 tokens, and TensorRT-LLM's 32.
        ("llama-3.2-1b", "vllm", 1210, 2000, 4, 1152),
        ("llama-3.2-1b", "tensorrt-llm", 1210, 2000, 4, 1184),
        # llama-server makes checkpoints 4 and 516 tokens before the end of a prompt.
        ("qwen3.5-27b", "llama.cpp", 1990, 2000, 1, 1484),
        ("qwen3.5-27b", "llama.cpp", 1400, 2000, 1, 0),
        ("qwen3.5-27b", "vllm", 369, 371, 4, 0),
        ("qwen3.5-27b", "sglang", 369, 371, 4, 320),
        # Its window is 1,024 tokens, and a pass adds 512 to the ring.
        ("gemma-3-4b", "llama.cpp", 1200, 2000, 1, 0),
        ("gemma-3-4b", "llama.cpp", 1600, 2000, 1, 1600),
        ("gemma-3-4b", "llama.cpp", 1600, 2000, 4, 1484),
        ("gemma-3-4b", "vllm", 1200, 2000, 4, 1152),
    ],
)
def test_what_each_engine_finds_cached(model, engine, shared, prompt, batch, cached):
    assert design(model, engine, shared, prompt, batch=batch).cached_prefix_tokens == cached


def test_a_hybrid_on_vllm_reuses_whole_pages_of_about_800_tokens():
    # vLLM's users report pages of 784 tokens for this model (vllm-project/vllm#53749).
    cached = design("qwen3.5-27b", "vllm", 2000, 2100).cached_prefix_tokens
    assert cached == pytest.approx(2 * 784, rel=0.07)


def test_a_prefix_that_is_not_reused_saves_nothing_and_is_warned_of():
    keys = {"hardware": "rtx-3090", "devices": 2, "precision": "W4A16", "batch": 128}
    without, shared = (design("qwen3.5-27b", "vllm", tokens, 371, **keys) for tokens in (0, 369))
    assert shared.values == pytest.approx(without.values, nan_ok=True)
    assert "reuses 0 of the 369 shared tokens" in shared.warnings[0]


def test_in_one_search_each_engine_gets_its_own_reuse(tmp_path):
    traffic = {"requests_per_second": 0.1, "prompt_tokens": 2000, "output_tokens": 2}
    keys = {"model": "gemma-3-4b", "hardware": "l40s", "engine": ["llama.cpp", "vllm"], "batch": 4}
    keys["traffic"] = traffic | {"shared_prefix_tokens": 1920}
    run = ms.optimize(**keys, budget="100evals", out=tmp_path)
    fastest = run.baselines.groupby("engine").ttft_ms.min()
    assert fastest["llama.cpp"] > 4 * fastest["vllm"]


def launch_options(design):
    spec = design.specification
    return PromptCache.of(spec, spec.deployment).options


def test_llama_servers_caches_are_on_as_far_as_the_host_has_room():
    hybrid = {"model": "qwen3.5-27b", "precision": "Q4_K_M", "batch": 2}
    on_a_card = hybrid | {"hardware": "rtx-4090"}
    assert launch_options(ms.estimate(**on_a_card)) == {"--cache-ram": 8192, "--ctx-checkpoints": 4}
    assert launch_options(ms.estimate(**on_a_card, kv_offload_gib=0)) == {
        "--cache-ram": 0,
        "--ctx-checkpoints": 0,
    }

    # A machine of 24 GiB shows programs 18, and the weights take over 15 of those.
    machine = {"name": "laptop", "vendor": "apple", "memory_gib": 24, "shared_memory": True}
    machine |= {"bandwidth_gb_s": 120, "fp16_tflops": 4, "tdp_w": 30}
    conversations = {"requests_per_second": 0.001, "cached_share": 0.5}
    fixed, loaded = (
        ms.estimate(**hybrid, hardware=[machine], traffic=each) for each in (None, conversations)
    )
    assert 0 < launch_options(fixed)["--cache-ram"] < 2048
    assert launch_options(loaded)["--cache-ram"] == pytest.approx(
        launch_options(fixed)["--cache-ram"], abs=100
    )
    assert loaded.memory == pytest.approx(fixed.memory + loaded.host_cache_gb, rel=0.005)
    assert loaded.prefix_hit_rate == pytest.approx(0.5, abs=0.01)

    # More slots leave no room for checkpoints, and the server runs without.
    full = ms.estimate(**hybrid | {"batch": 6}, hardware=[machine], traffic=conversations)
    assert (full.reasons, full.prefix_hit_rate, launch_options(full)["--ctx-checkpoints"]) == ([], 0, 0)


def test_llama_server_waits_while_it_saves_a_slot_and_restores_another():
    """Llama 3.1 8B has 131,072 bytes of cache for a token. Saving runs at 1.3 GB/s."""
    traffic = {"requests_per_second": 0.001, "arrivals": "even", "prompt_tokens": 4000, "output_tokens": 100}
    keys = {"model": "llama-3.1-8b", "hardware": "rtx-4090", "precision": "Q8_0"}
    assert launch_options(ms.estimate(**keys, traffic=traffic))["--cache-ram"] == 0
    from_a_slot, from_the_host = (
        ms.estimate(**keys, traffic=traffic | {"cached_share": 0.75}, kv_offload_gib=gib) for gib in (0, None)
    )
    link_gb_s = from_a_slot.specification.deployment.device.pcie_gb_s
    copying_ms = 131_072 * (4100 / 1.3 + 3000 / link_gb_s) / 1e6
    assert from_the_host.ttft_ms - from_a_slot.ttft_ms == pytest.approx(copying_ms, rel=0.02)


@contextmanager
def served(folder):
    """The address of the server that the exported script starts."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with (folder / "server.log").open("wb") as log:
        command = ["sh", folder / "serve.sh", "--port", str(port), "--threads", "1"]
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while not is_healthy(url := f"http://127.0.0.1:{port}"):
            assert server.poll() is None, (folder / "server.log").read_text()
            time.sleep(0.05)
        yield url
    finally:
        server.kill()
        server.wait()


def is_healthy(url):
    try:
        with urllib.request.urlopen(f"{url}/health", timeout=30):
            return True
    except OSError:
        return False


def exported(folder, architecture, traffic, **keys):
    """The pick for a small model of that architecture, built and ready to serve in ``folder / "deploy"``."""
    from tests.hollow_gguf import MODELS

    hollow = MODELS[architecture]
    file = replace(hollow, blocks=hollow.blocks[:6], has_tokenizer=True).write(folder / "model.gguf")
    keys |= {"model": file, "hardware": "host", "precisions": "published", "pruning": "none", "replicas": 1}
    picked = ms.pick(**keys, traffic=traffic, minimize="replicas", out=folder / "run")
    ms.export(folder / "run", picked.name, out=folder / "deploy")
    subprocess.run(["sh", folder / "deploy" / "quantize.sh"], check=True, capture_output=True)
    return picked


def computed_tokens(url, prompt, slot=-1):
    # The bias makes it answer with a whole word, since all its weights are 0.
    body = {"prompt": prompt, "n_predict": 2, "ignore_eos": True, "logit_bias": [[400, 100]], "id_slot": slot}
    request = urllib.request.Request(f"{url}/completion", json.dumps(body).encode())
    with urllib.request.urlopen(request, timeout=300) as reply:
        return json.load(reply)["timings"]["prompt_n"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("architecture", "shared", "prompt", "batch", "expected"),
    [
        ("llama", 1200, 2000, 4, 800),
        ("llama", 77, 300, 1, 223),
        ("gemma3", 1200, 2000, 1, 2000),
        ("gemma3", 1600, 2000, 1, 400),
        ("gemma3", 1600, 2000, 4, 516),
        ("lfm2", 1200, 2000, 4, 2000),
        ("lfm2", 700, 1000, 2, 516),
        ("qwen35", 290, 300, 1, 300),
        ("qwen35", 297, 300, 1, 4),
    ],
)
def test_a_real_llama_server_computes_as_many_tokens_as_predicted(
    tmp_path, architecture, shared, prompt, batch, expected
):
    traffic = {"prompt_tokens": prompt, "shared_prefix_tokens": shared, "output_tokens": 2}
    picked = exported(tmp_path, architecture, traffic | {"requests_per_second": 0.01}, batch=batch)
    random = np.random.default_rng(0)
    prefix = random.integers(260, 500, shared).tolist()
    with served(tmp_path / "deploy") as url:
        # Traffic is priced as it runs once every slot has been used, so each slot gets a request first.
        slots = [*range(batch), batch - 1]
        counts = []
        for turn, slot in enumerate(slots):
            rest = [260 + turn, *random.integers(260, 500, prompt - shared - 1).tolist()]
            counts.append(computed_tokens(url, prefix + rest, slot))
    assert counts[0] == prompt
    assert prompt - picked.cached_prefix_tokens == expected
    if architecture == "gemma3":
        # Older builds save a window's whole ring, and so can also go on from before a checkpoint.
        assert prompt - shared <= counts[-1] <= expected
    else:
        assert counts[-1] == expected


@pytest.mark.real
@pytest.mark.parametrize(
    ("architecture", "batch", "kv_offload_gib", "third_turn_tokens"),
    [
        ("llama", 1, None, 128),
        ("llama", 2, None, 128),
        ("llama", 1, 0, 576),
        ("lfm2", 2, None, 132),
        ("gemma3", 1, None, 132),
    ],
)
def test_a_real_llama_server_goes_on_from_conversations_in_the_hosts_memory(
    tmp_path, architecture, batch, kv_offload_gib, third_turn_tokens
):
    """Three users take three turns each, in rotation, so that the slots alone never hold the next one."""
    records = []
    for turn in range(3):
        for user in range(3):
            hashes = [0, *range(100 * user + 1, 100 * user + 6 + 2 * turn)]
            arrival = {"timestamp": 100_000 * len(records), "hash_ids": hashes}
            records.append(arrival | {"input_length": 64 * len(hashes), "output_length": 2})
    trace = str(write_trace(tmp_path, records))
    picked = exported(tmp_path, architecture, trace, batch=batch, kv_offload_gib=kv_offload_gib)
    service = picked.specification.service
    requests = service.in_its_caches(service.traffic).requests

    def block(number):
        """Each starts with a token of its own, so that different blocks have nothing in common."""
        return [260 + number, *np.random.default_rng(number).integers(260, 500, 63).tolist()]

    with served(tmp_path / "deploy") as url:
        prompts = [[token for number in record["hash_ids"] for token in block(number)] for record in records]
        counts = [computed_tokens(url, prompt) for prompt in prompts]
    predicted = (requests.prompt_tokens - requests.cached_tokens).tolist()
    # After a window's checkpoint, one token more is computed.
    assert counts[3:] == pytest.approx(predicted[3:], abs=1)
    assert predicted[-1] == third_turn_tokens
