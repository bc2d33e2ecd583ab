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


def computed_tokens(url, prompt, slot=0):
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
        ("gemma3", 1200, 2000, 4, 2000),
        ("gemma3", 1200, 2000, 1, 2000),
        ("gemma3", 1600, 2000, 1, 400),
        ("lfm2", 1200, 2000, 4, 2000),
        ("qwen35", 290, 300, 1, 300),
    ],
)
def test_a_real_llama_server_computes_as_many_tokens_as_predicted(
    tmp_path, architecture, shared, prompt, batch, expected
):
    from tests.hollow_gguf import MODELS

    hollow = MODELS[architecture]
    file = replace(hollow, blocks=hollow.blocks[:6], has_tokenizer=True).write(tmp_path / "model.gguf")
    traffic = {"requests_per_second": 0.01, "prompt_tokens": prompt, "output_tokens": 2}
    keys = {"model": file, "hardware": "host", "batch": batch, "precisions": "published", "pruning": "none"}
    keys["traffic"] = traffic | {"shared_prefix_tokens": shared}
    picked = ms.pick(**keys, minimize="replicas", out=tmp_path / "run")
    ms.export(tmp_path / "run", picked.name, out=tmp_path / "deploy")
    subprocess.run(["sh", tmp_path / "deploy" / "quantize.sh"], check=True, capture_output=True)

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
    assert counts[-1] == prompt - picked.cached_prefix_tokens == expected
