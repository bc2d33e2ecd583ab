"""What each engine refuses, and its defaults, as its own source has them."""

import pytest

import moosearch as ms
from moosearch.design.choices import searched_choices
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.design.presets import precision_formats
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.models.tensors import TensorShape


def refusals(engine, model, hardware, **keys):
    engine = load_engine(engine)
    deployment = Deployment(resolve_device(hardware), **{"split": engine.splits[0]} | keys)
    return " ".join(engine.deployment_refusals(load_language_model(model), deployment))


@pytest.mark.parametrize(
    ("engine", "model", "hardware", "keys", "cause"),
    [
        ("vllm", "gemma-3-4b", "t4", {}, "only in BF16"),
        ("vllm", "gemma-3-4b", "a10", {}, ""),
        ("llama.cpp", "gemma-3-4b", "t4", {}, ""),
        ("vllm", "llama-3.2-1b", "t4", {"kv_cache": "FP8"}, "capability 8.0 for an FP8 KV cache"),
        ("vllm", "llama-3.2-1b", "a10", {"kv_cache": "FP8"}, ""),
        ("vllm", "deepseek-v2-lite", "a100-40", {"kv_cache": "FP8"}, "latent attention"),
        ("vllm", "deepseek-v2-lite", "l40s", {"kv_cache": "FP8"}, ""),
        ("vllm", "gpt-oss-20b", "a100-40", {"kv_cache": "FP8"}, "attention sinks"),
        ("llama.cpp", "llama-3.2-1b", "h200", {"batch": 257}, "at most 256 requests"),
        ("llama.cpp", "llama-3.2-1b", "arc-b580", {"batch": 256}, ""),
        ("sglang", "llama-3.2-1b", "t4", {}, "compute capability 8.0"),
        ("vllm", "llama-3.2-1b", "h200", {"devices": 2, "split": "expert"}, "no routed experts"),
        ("vllm", "mixtral-8x7b", "h200", {"devices": 16, "split": "expert"}, "8 experts cannot"),
        ("vllm", "qwen3-30b-a3b", "h200", {"devices": 3, "split": "expert"}, ""),
        ("sglang", "qwen3-30b-a3b", "h200", {"devices": 3, "split": "expert"}, "evenly"),
        ("llama.cpp", "qwen3-30b-a3b", "h200", {"devices": 2, "split": "expert"}, "no expert split"),
    ],
)
def test_refused_deployments(engine, model, hardware, keys, cause):
    found = refusals(engine, model, hardware, **keys)
    assert cause in found if cause else not found


@pytest.mark.parametrize(
    ("engine", "name", "hardware", "arithmetic"),
    [
        ("vllm", "NVFP4", "b200", "fp4"),
        ("vllm", "NVFP4", "rtx-5090", "fp4"),
        ("vllm", "NVFP4", "t4", "fp16"),
        ("vllm", "NVFP4A16", "b200", "fp16"),
        ("vllm", "NVFP4", "mi355x", None),
        ("vllm", "MXFP4", "mi355x", "fp4"),
        ("vllm", "MXFP4", "h100-sxm", "fp16"),
        ("vllm", "MXFP4", "t4", None),
        ("vllm", "FP8_BLOCK", "a100-40", "fp16"),
        ("sglang", "FP8_BLOCK", "mi300x", "fp8"),
        ("sglang", "NVFP4", "h100-sxm", "fp16"),
    ],
)
def test_each_device_has_its_own_arithmetic(engine, name, hardware, arithmetic):
    engine, device = load_engine(engine), resolve_device(hardware)
    fmt = engine.format(name)
    assert (None if engine.format_refusal(fmt, device) else engine.arithmetic(fmt, device)) == arithmetic


def test_four_bit_arithmetic_speeds_up_a_prompt_only_where_the_device_has_it():
    def gain(hardware):
        keys = {"model": "llama-3.1-70b", "engine": "vllm", "hardware": hardware, "prompt_tokens": 8000}
        return ms.estimate(**keys, precision="BF16").ttft_ms / ms.estimate(**keys, precision="NVFP4").ttft_ms

    assert gain("h200") < 1 < 1.5 < gain("b200")


@pytest.mark.parametrize(
    ("name", "bits"), [("NVFP4", 4.5), ("MXFP4", 4.25), ("W4A16_ASYM", 4.15625), ("FP8_BLOCK", 8 + 1 / 1024)]
)
def test_bits_a_weight(name, bits):
    shape = TensorShape("ffn_up", 512, 4096)
    assert 8 * load_engine("vllm").format(name).stored_bytes(shape) / shape.parameters == bits


@pytest.mark.parametrize(
    ("hardware", "vllm", "sglang"),
    [
        ("rtx-4080", 2048, 2048),
        ("l40s", 2048, 4096),
        ("a100-80", 2048, 8192),
        ("h200", 8192, 8192),
        ("dgx-spark", 2048, 8192),
        ("b200", 16384, 16384),
    ],
)
def test_the_default_pass_follows_the_device(hardware, vllm, sglang):
    deployment = Deployment(resolve_device(hardware))
    assert [load_engine(name).pass_tokens(deployment) for name in ("vllm", "sglang")] == [vllm, sglang]


def test_the_narrowest_formats_need_an_importance_matrix():
    keys = {"model": "llama-3.2-1b", "hardware": "rtx-4090", "batch": 1}
    for precision in ("IQ2_M", "pure-IQ3_XXS"):
        with pytest.raises(ms.InputError, match="imatrix: true"):
            ms.estimate(**keys, precision=precision, imatrix=False)
    for imatrix, smallest in ((False, "Q2_K"), (True, "IQ2_XXS")):
        choices = searched_choices(
            load_language_model(keys["model"]), load_engine("llama.cpp"), imatrix=imatrix
        )
        assert choices.formats[-1].name == smallest
        assert ("IQ2_M" in dict(choices.baselines(imatrix=imatrix))) == imatrix


def test_presets_give_the_halves_of_attn_kv_b_no_upgrade():
    model = load_language_model("deepseek-v3")
    chosen = zip(model.tensors, precision_formats(model, load_engine("llama.cpp"), "Q4_K_M"), strict=True)
    assert {fmt.name for tensor, fmt in chosen if tensor.shape.role == "attn_kv_b"} == {"Q4_K"}
