"""The flags for a draft and for a cache in the host's memory. tests/engines gives them to the engines."""

import json
from types import SimpleNamespace

import pytest
import yaml

import moosearch as ms
from moosearch.deploy.export.quantize_arguments import check_result
from moosearch.design.speculation import Speculation
from moosearch.errors import InputError
from tests.deploy.launch.test_scripts import options, specified, started

HEAD = "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B"


def drafting(engine, method, source=None, **fields):
    fields.setdefault("model", "qwen3.5-27b" if method == "mtp" else "llama-3.1-8b")
    return started(engine, speculation=Speculation(method, 3, 2.0, source), **fields)


def test_each_server_drafts_a_chain_of_the_priced_length():
    config = json.loads(options(*drafting("vllm", "eagle3", HEAD).commands)["--speculative-config"])
    assert config == {"method": "eagle3", "num_speculative_tokens": 3, "model": HEAD}

    given = options(*drafting("sglang", "eagle3", HEAD).commands)
    assert {
        flag.removeprefix("--speculative-"): value for flag, value in given.items() if "spec" in flag
    } == {
        "algorithm": "EAGLE3",
        "draft-model-path": HEAD,
        "num-steps": "3",
        "eagle-topk": "1",
        "num-draft-tokens": "4",
    }

    launched = drafting("tensorrt-llm", "mtp", model="glm-4.5-air", devices=4)
    settings = yaml.safe_load(launched.files["trtllm-options.yaml"])
    assert settings["speculative_config"] == {"decoding_type": "MTP", "max_draft_len": 3}


@pytest.mark.parametrize(
    ("source", "flag", "value"),
    [
        ("/models/small.gguf", "--spec-draft-model", "/models/small.gguf"),
        ("someone/small-GGUF:Q8_0", "--spec-draft-hf", "someone/small-GGUF:Q8_0"),
        ("meta-llama/Llama-3.2-1B", "--spec-draft-model", "draft-Llama-3.2-1B.gguf"),
    ],
)
def test_llama_server_is_given_its_draft_as_gguf(source, flag, value):
    given = options(*drafting("llama.cpp", "draft", source, kv_cache="Q8_0").commands)
    assert (given["--spec-type"], given[flag], given["--spec-draft-n-max"]) == ("draft-simple", value, "3")
    assert (given["--spec-draft-type-k"], given["--spec-draft-ngl"]) == ("q8_0", "999")


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm", "sglang", "tensorrt-llm"])
def test_a_head_that_nobody_named_is_refused(engine):
    with pytest.raises(InputError, match="draft: REPOSITORY"):
        drafting(engine, "eagle3")


def test_the_hosts_cache_is_shared_out_as_each_engine_counts_it():
    keys = {"model": "mixtral-8x7b", "devices": 4, "kv_offload_gib": 200}
    assert options(*started("vllm", **keys).commands)["--kv-offloading-size"] == "200"
    assert options(*started("vllm", **keys, split="expert").commands)["--kv-offloading-size"] == "50"
    # 50 GiB for each rank are 53.7 GB.
    assert options(*started("sglang", **keys).commands)["--hicache-size"] == "53"
    settings = yaml.safe_load(started("tensorrt-llm", **keys).files["trtllm-options.yaml"])
    assert settings["kv_cache_config"]["host_cache_size"] == 50 * 2**30


@pytest.mark.parametrize(
    ("method", "mixes"), [("mtp", True), ("eagle3", True), ("draft", False), ("ngram", False)]
)
def test_sglang_is_asked_to_mix_prompts_in_only_where_it_would(method, mixes):
    model = "qwen3.5-27b" if method == "mtp" else "llama-3.1-8b"
    asked = {"method": method} | ({"draft": "llama-3.2-1b"} if method == "draft" else {})
    priced = ms.estimate(model=model, engine="sglang", hardware="h200", speculative=asked)
    launched = started("sglang", model=model, speculation=priced.specification.deployment.speculation)
    assert ("--enable-mixed-chunk" in options(*launched.commands)) == mixes


def test_a_built_file_may_hold_a_multi_token_head_but_no_other_surplus_block():
    spec = specified("llama.cpp", "glm-4.5-air")
    tensors = {
        f"{tensor.name}.weight": SimpleNamespace(type_name=fmt.name) for tensor, fmt in spec.plan.stored()
    }
    surplus = {"blk.46.attn_q.weight": None}
    check_result(spec, SimpleNamespace(tensors=tensors | surplus | {"blk.46.nextn.eh_proj.weight": None}))
    with pytest.raises(InputError, match="more than 46 blocks"):
        check_result(spec, SimpleNamespace(tensors=tensors | surplus))


def test_a_draft_that_the_engine_would_not_start_with_is_refused():
    with pytest.raises(InputError, match="needs a tensor split"):
        drafting("sglang", "ngram", model="qwen3-30b-a3b", devices=2, split="expert")
