"""What llama.cpp allocates, against the program itself and against its users' logs."""

import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

import moosearch as ms
from moosearch.deploy.launch.scripts import launch
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.simulators.calibration.measurements import Subject
from tests.hollow_catalogue import FULL_SIZE, allocated_mib

MIB = 2**20
PARTS = ("weights", "kv_cache", "activations")
#: The context, the batch, the tokens of a pass and the KV format.
SETTINGS = [
    (768, 1, 512, "F16"),
    (4096, 1, 4096, "F16"),
    (8192, 16, 512, "Q8_0"),
    (32768, 1, 512, "F16"),
    (131072, 1, 512, "F16"),
    (131072, 1, 2048, "Q4_0"),
]
SERVER_ONLY_FLAGS = ("--model", "--host", "--cache-ram", "--ctx-checkpoints", "--fit")
DESKTOP = {"memory_gib": 128, "bandwidth_gb_s": 51, "fp16_tflops": 1.5, "tdp_w": 150}

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-fit-params"), reason="llama.cpp is not on PATH")


def priced_mib(model, context, batch=1, pass_tokens=512, kv_cache="F16", device="host-cpu", **fields):
    """Each part of the memory, with every matrix in Q4_0."""
    model = load_language_model(model)
    subject = Subject(model, load_engine("llama.cpp"), "Q4_0", ("Q4_0",) * len(model.tensors))
    deployment = Deployment(resolve_device(device), 1, batch, kv_cache, pass_tokens=pass_tokens, **fields)
    found = subject.memory_bytes(deployment, Workload(context_tokens=context))
    return {part: size / MIB for part, size in found.items()}


def exported_flags(spec, context, batch, pass_tokens, kv_cache):
    """The flags of ``serve.sh`` that ``llama-fit-params`` takes too."""
    deployment = replace(spec.deployment, batch=batch, pass_tokens=pass_tokens, kv_cache=kv_cache)
    spec = replace(spec, deployment=deployment, workload=Workload(context_tokens=context))
    words = shlex.split(launch(spec, deployment, "model.gguf").commands[0])[1:]
    pairs = zip(words[::2], words[1::2], strict=True)
    return [word for flag, value in pairs if flag not in SERVER_ONLY_FLAGS for word in (flag, value)]


@pytest.mark.real
@needs_llama_cpp
@pytest.mark.parametrize("model", FULL_SIZE)
def test_memory_is_within_three_percent_of_llama_fit_params(tmp_path, model):
    path = FULL_SIZE[model].write(model, tmp_path / "model.gguf")
    spec = ms.estimate(model=model, hardware="host-cpu", precision="Q4_0").specification
    misses = []
    for setting in SETTINGS:
        real = sum(allocated_mib(path, exported_flags(spec, *setting))) - FULL_SIZE[model].counted_twice_mib
        priced = priced_mib(model, *setting)
        misses.append(sum(priced[part] for part in PARTS) / real - 1)
    print(f"{model}: {min(misses):+.1%} to {max(misses):+.1%}")
    assert max(map(abs, misses)) < 0.03


@pytest.mark.real
@needs_llama_cpp
def test_a_unified_cache_is_what_llama_cpp_allocates(tmp_path):
    """``llama-fit-params`` has no ``--kv-unified``, so this loads the model, and runs nothing."""
    path = FULL_SIZE["gemma-3-4b"].write("gemma-3-4b", tmp_path / "model.gguf")
    sizes = ["--ctx-size", "16384", "-npl", "8", "-npp", "20000", "-ntg", "1", "--ubatch-size", "128"]
    command = ["llama-batched-bench", "--model", path, "--kv-unified", *sizes, "--no-repack", "--verbose"]
    log = subprocess.run([*command, "--threads", "1"], capture_output=True, text=True, check=True).stderr
    caches = set(re.findall(r"llama_kv_cache: size = +([\d.]+) MiB", log))
    compute = re.search(r"CPU compute buffer size = +([\d.]+) MiB", log)[1]
    priced = priced_mib("gemma-3-4b", 2048, 8, 128, unified_cache=True)
    real = sum(map(float, [*caches, compute]))
    assert priced["kv_cache"] + priced["activations"] == pytest.approx(real, rel=0.03)


@pytest.mark.parametrize(
    ("model", "setting", "printed_mib"),
    [
        ("llama-3.1-8b", (768, 1, 512, "F16"), (4308, 96, 266.5)),
        ("llama-3.1-8b", (131072, 1, 2048, "Q4_0"), (4308, 4608, 1664.1)),
        ("gemma-3-4b", (131072, 1, 512, "F16"), (2082, 2734, 522.1)),
        ("gemma-4-e2b", (131072, 1, 512, "F16"), (2529, 780, 790.0)),
        ("qwen3-30b-a3b", (131072, 1, 512, "F16"), (16420, 12288, 412.0)),
        ("gpt-oss-20b", (8192, 16, 512, "Q8_0"), (11249, 1785, 404.0)),
        ("deepseek-v2-lite", (131072, 1, 512, "F16"), (8437, 3888, 438.0)),
        ("qwen3.5-27b", (131072, 1, 2048, "Q4_0"), (14436, 2453, 2060.0)),
        ("lfm2.5-1.2b", (131072, 1, 2048, "Q4_0"), (628, 432, 1600.1)),
    ],
)
def test_each_part_is_what_llama_cpp_printed(model, setting, printed_mib):
    """From the CPU build 9222."""
    priced, (weights, cache, compute) = priced_mib(model, *setting), printed_mib
    assert (priced["weights"], priced["kv_cache"]) == pytest.approx((weights, cache), abs=1.5)
    assert priced["activations"] == pytest.approx(compute, rel=0.06)


def test_a_long_context_fills_a_card_through_the_compute_buffer():
    """ggml-org/llama.cpp#24758 logs 2,735 MiB: 2,048 for one block at 16 bits, and 512 for the mask."""
    keys = {"model": "gemma-4-31b", "hardware": "rtx-3090", "kv_cache": "Q4_0", "pass_tokens": 1024}
    short, long, longest = (
        ms.estimate(**keys, precision="Q4_K_M", context_tokens=tokens) for tokens in (4096, 200_000, 262_144)
    )
    assert longest.memory_parts["activations"] * 1e9 / MIB == pytest.approx(2735, rel=0.03)
    assert (short.feasible, long.feasible) == (True, False)


@pytest.mark.parametrize(
    ("device", "kv_cache", "batch", "bytes_per_token"),
    [
        # The mask has an entry for each of a pass's 512 tokens, and a block caches 2,048 values.
        ("rx-7900-xtx", "Q8_0", 1, 512 * 2 + 2048 * 2),
        ("rx-7900-xtx", "Q8_0", 3, 512 * 2 + 3 * 2048 * 2),
        ("rx-7900-xtx", "F16", 3, 512 * 2),
        ("host-cpu", "Q8_0", 3, 512 * (4 + 2)),
    ],
)
def test_the_compute_buffer_grows_with_the_context(device, kv_cache, batch, bytes_per_token):
    shorter, longer = (
        priced_mib("mistral-7b-v0.3", context, batch, 512, kv_cache, device)["activations"]
        for context in (65536, 131072)
    )
    assert (longer - shorter) * MIB == pytest.approx(65536 * bytes_per_token)


def test_a_unified_cache_widens_the_mask_and_narrows_the_windows():
    separate, unified = (
        priced_mib("mistral-7b-v0.3", 32768, 8, device="rtx-4090", unified_cache=is_unified)
        for is_unified in (False, True)
    )
    assert unified["activations"] - separate["activations"] == pytest.approx(7 * 32768 * 512 * 2 / MIB)
    separate, unified = (
        priced_mib("gemma-3-4b", 4096, 8, device="rtx-4090", unified_cache=is_unified)
        for is_unified in (False, True)
    )
    # Each of 29 windowed blocks holds one pass of 512 tokens rather than eight, at 4 KiB a token.
    assert separate["resident"] - unified["resident"] == pytest.approx(29 * 7 * 512 / 256)


@pytest.mark.parametrize(
    ("model", "table_values"),
    [("gemma-4-e2b", 262_144 * 8960), ("qwen2.5-72b", 152_064 * 8192), ("gemma-3-4b", 0)],
)
def test_a_table_that_is_only_looked_up_stays_off_the_card(model, table_values):
    on_card, on_mac = (priced_mib(model, 4096, device=device) for device in ("rtx-4090", "m2-ultra"))
    whole = sum(on_card[part] for part in (*PARTS, "runtime"))
    assert whole - on_card["resident"] == pytest.approx(table_values * 4.5 / 8 / MIB, abs=0.01)
    assert on_mac["resident"] == pytest.approx(whole)


def test_a_model_runs_on_a_card_that_is_smaller_than_its_table():
    card = {"name": "small", "vendor": "nvidia", "memory_gib": 4, "bandwidth_gb_s": 200, "fp16_tflops": 10}
    keys = {
        "model": "gemma-4-e2b",
        "hardware": card | {"tdp_w": 75, "usd_per_hour": 0.1},
        "precision": "Q8_0",
    }
    design = ms.estimate(**keys)
    assert design.feasible
    assert design.memory_parts["weights"] > 4 * 2**30 / 1e9


def test_a_placement_keeps_the_tables_on_the_host_and_counts_the_logits_once():
    keys = {"model": "gemma-4-e2b", "hardware": "rtx-3090", "precision": "Q4_0", "context_tokens": 4096}
    placed = ms.estimate(problem="placement", host=DESKTOP, strategy="gpu-preferred", **keys)
    assert placed.specification.placement.of_tensors[:2] == (1, 0)
    assert placed.memory == pytest.approx(ms.estimate(**keys).memory)
