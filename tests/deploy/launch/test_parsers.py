"""Which checkpoints get which parsers. tests/engines checks the names against the engines' registries."""

from dataclasses import replace

import pytest

from moosearch.deploy.launch.parsers import parser_flags, releases
from moosearch.deploy.launch.scripts import launch
from moosearch.inputs.documents import read_package_data
from moosearch.models.load import load_language_model
from tests.deploy.launch.test_scripts import options, specified


def parsers(engine, model, checkpoint=None):
    model = load_language_model(model)
    given = options(" ".join(["serve", *parser_flags(engine, model, checkpoint or model.source)]))
    given = {flag.replace("_", "-"): value for flag, value in given.items()}
    return given.get("--tool-call-parser", given.get("--tool-parser")), given.get("--reasoning-parser")


@pytest.mark.parametrize(
    ("model", "vllm", "sglang"),
    [
        # vLLM's are those of its recipes. SGLang's are what its own rules make of the chat templates.
        ("qwen3-8b", ("hermes", "qwen3"), ("qwen", "qwen3")),
        ("qwen3-next-80b-a3b", ("hermes", None), ("qwen", None)),
        ("qwen3.5-35b-a3b", ("qwen3_coder", "qwen3"), ("qwen3_coder", "qwen3")),
        ("deepseek-v3.2", ("deepseek_v32", "deepseek_v3"), ("deepseekv32", "deepseek-v3")),
        ("gpt-oss-120b", ("openai", "openai_gptoss"), ("gpt-oss", "gpt-oss")),
        ("glm-4.5-air", ("glm45", "glm45"), ("glm", "glm45")),
        ("glm-4.7-flash", ("glm47", "glm45"), ("glm47", "glm45")),
        ("kimi-k2", ("kimi_k2", None), ("kimi_k2", None)),
    ],
)
def test_a_release_gets_its_own_parsers(model, vllm, sglang):
    assert (parsers("vllm", model), parsers("sglang", model)) == (vllm, sglang)


@pytest.mark.parametrize(
    ("model", "checkpoint"),
    [
        ("qwen3-8b", "Qwen/Qwen3-8B-Base"),
        ("llama-3.1-8b", "meta-llama/Llama-3.1-8B"),
        ("gemma-4-26b-a4b", "google/gemma-4-26B-A4B"),
        ("llama-3-8b", "meta-llama/Meta-Llama-3-8B-Instruct"),
        ("qwen3-8b", "deepseek-ai/DeepSeek-R1-0528-Qwen3-8B"),
        ("qwen3-8b", "Qwen/Qwen3-Embedding-8B"),
        ("qwen3-8b", "/models/Qwen3-8B/my-fine-tune"),
        ("llama-3.1-8b", "/models/Qwen3-8B"),
    ],
)
def test_base_models_and_fine_tunes_get_none(model, checkpoint):
    assert {parsers(engine, model, checkpoint) for engine in ("vllm", "sglang")} == {(None, None)}


@pytest.mark.parametrize(
    "checkpoint",
    [
        "RedHatAI/Qwen3-8B-quantized.w4a16",
        "/models/Qwen3-8B-FP8",
        "/hub/models--Qwen--Qwen3-8B/snapshots/9c92",
    ],
)
def test_a_copy_of_a_release_keeps_its_parsers(checkpoint):
    assert parsers("tensorrt-llm", "qwen3-8b", checkpoint) == ("qwen3", "qwen3")


def test_a_built_model_has_the_parsers_of_what_it_was_built_from():
    spec = specified("vllm", "meta-llama/Llama-3.1-8B")
    base = launch(spec, spec.deployment, "./model")
    assert "--tool-call-parser" not in options(*base.commands)
    assert "add --tool-call-parser" in " ".join(base.notes)
    tuned = launch(spec, spec.deployment, "./model", "meta-llama/Llama-3.1-8B-Instruct")
    assert options(*tuned.commands)["--tool-call-parser"] == "llama3_json"


def test_llama_server_needs_no_flag():
    model = load_language_model("qwen3-8b")
    assert parser_flags("llama.cpp", model, model.source) == []
    assert parser_flags("vllm", replace(model, architecture="gpt2"), model.source) == []


def test_every_architecture_is_one_that_can_be_read():
    known = read_package_data("moosearch.models.architectures", "architectures.yaml")
    assert {name for release in releases() for name in release.architectures} <= set(known)
