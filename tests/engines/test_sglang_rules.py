"""Our rules for SGLang beside the verdicts of its own code."""

import itertools
import shlex

import pytest

import moosearch as ms
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from tests.deploy.launch.test_scripts import options, started
from tests.deploy.launch.test_server_memory import QWEN, launched

SGLANG = load_engine("sglang")
#: The format of the files that llm-compressor writes for each of ours.
FILES = {
    "FP8": "float-quantized",
    "FP8_BLOCK": "float-quantized",
    "W8A8": "int-quantized",
    "W8A16": "pack-quantized",
    "W4A16": "pack-quantized",
    "W4A16_ASYM": "pack-quantized",
    "NVFP4": "nvfp4-pack-quantized",
    "NVFP4A16": "nvfp4-pack-quantized",
    "MXFP4": "mxfp4-pack-quantized",
    "MXFP4A16": "mxfp4-pack-quantized",
}


def flags_of(launch):
    return shlex.split(launch.commands[0].replace("$HEAD_ADDRESS", "127.0.0.1"))[3:]


def runs(scheme, fmt, device):
    """Whether the scheme that SGLang chose has a kernel on ``device``. A missing one fails only in use."""
    if scheme is None:
        return False
    if device.vendor == "amd":
        return scheme.endswith(("W8A8Fp8", "W8A8Fp8MoE")) or (scheme.endswith("TritonMoE") and fmt.bits == 4)
    if scheme.endswith("W8A8Fp8MoE"):
        return device.compute_capability >= 8.9
    return not scheme.endswith("W8A8Int8") or device.compute_capability < 10


@pytest.mark.parametrize("hardware", ["a100-80", "rtx-3090", "l40s", "h200", "b200", "rtx-5090", "mi300x"])
def test_formats(ask_sglang, hardware):
    device = resolve_device(hardware)
    capability = device.compute_capability and divmod(round(10 * device.compute_capability), 10)
    for name, experts in itertools.product(FILES, (False, True)):
        fmt = SGLANG.format(name)
        scheme = ask_sglang("scheme", fmt.preset, FILES[name], capability, experts)
        loads = SGLANG.format_refusal(fmt, device, experts=experts) is None
        assert loads == runs(scheme, fmt, device), (name, experts, scheme)
        if loads:
            assert (SGLANG.arithmetic(fmt, device) == "fp16") == ("A16" in scheme), (name, experts, scheme)


@pytest.mark.parametrize("hardware", ["rtx-4090", "l40s", "h100-sxm", "b200"])
@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("llama-3.2-1b", {}),
        ("llama-3.2-1b", {"batch": 200, "pass_tokens": 1024}),
        ("llama-3.2-1b", {"batch": 64, "devices": 4}),
        ("deepseek-v2-lite", {"batch": 16, "devices": 4}),
        ("deepseek-v2-lite", {"batch": 1000, "devices": 2, "split": "expert", "pass_tokens": 256}),
    ],
)
def test_the_memory_share_is_its_own(ask_sglang, hardware, model, fields):
    if hardware == "rtx-4090" and fields.get("split") == "expert":
        fields = fields | {"batch": 16, "devices": 8}
    launch = started("sglang", model, hardware, **fields)
    device_mib = resolve_device(hardware).visible_bytes / 2**20
    its_own = ask_sglang("default_share", flags_of(launch), device_mib, model.startswith("deepseek"))
    assert float(options(launch.commands[0])["--mem-fraction-static"]) == pytest.approx(its_own, abs=0.0011)


@pytest.mark.parametrize("traffic", [None, {"requests_per_second": 1, "shared_prefix_tokens": 100}])
def test_the_state_pool_runs_the_batch_and_no_smaller_one_would(ask_sglang, traffic):
    design = ms.estimate(**QWEN, engine="sglang", hardware="h200", batch=64, traffic=traffic)
    flags = flags_of(launched(design))
    assert ask_sglang("running_requests", flags) == 64
    slots = int(flags[flags.index("--max-mamba-cache-size") + 1])
    assert ask_sglang("running_requests", [*flags, "--max-mamba-cache-size", str(slots - 1)]) == 63


@pytest.mark.parametrize(
    ("model", "precision", "window", "whole_layers", "window_layers"),
    [
        ("gemma-4-31b", "FP8", 1024, (10, 4, 512), (50, 16, 256)),
        ("gpt-oss-120b", "published", 128, (18, 8, 64), (18, 8, 64)),
    ],
)
def test_the_window_pools_hold_the_batch(ask_sglang, model, precision, window, whole_layers, window_layers):
    keys = {"engine": "sglang", "hardware": "h200", "batch": 16, "context_tokens": 32768}
    design = ms.estimate(model=model, precision=precision, **keys)
    launch = launched(design)
    share = float(options(launch.commands[0])["--mem-fraction-static"])
    pool_bytes = share * resolve_device("h200").usable_bytes - design.memory_parts["weights"] * 1e9
    whole_tokens, window_tokens, needed_tokens = ask_sglang(
        "window_pools", flags_of(launch), pool_bytes, window, whole_layers, window_layers
    )
    assert (whole_tokens >= 16 * 32768, window_tokens >= needed_tokens) == (True, True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("gemma4_text", "Gemma4ForConditionalGeneration"),
        ("gemma4_unified_text", "Gemma4UnifiedForConditionalGeneration"),
        ("kimi_linear", "KimiK3ForConditionalGeneration"),
        ("qwen3_5_text", "Qwen3_5ForConditionalGeneration"),
    ],
)
def test_the_towers_that_it_skips(ask_sglang, ours, theirs):
    assert (ours in SGLANG.skips_tower_of) == ask_sglang("skips_tower", theirs)
