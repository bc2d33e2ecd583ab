import os
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from moosearch.accuracy.loading import load_sensitivity
from moosearch.deploy.launch.scripts import launch
from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.design.engines import load_engine
from moosearch.design.plan import Plan
from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.inputs.ownership import OutputFolder
from moosearch.models.load import load_language_model
from moosearch.runs.specification import Specification

posix = pytest.mark.skipif(sys.platform == "win32", reason="runs a shell script")


def specified(engine, model="llama-3.1-8b", device="h100-sxm", workload=None, **fields):
    engine, model = load_engine(engine), load_language_model(model)
    plan = Plan.unpruned(model, [engine.formats[engine.uncompressed]] * len(model.tensors))
    deployment = Deployment(resolve_device(device), **fields)
    return Specification(
        plan, engine, load_sensitivity(model, engine), deployment=deployment, workload=workload or Workload()
    )


def started(*arguments, source="./model", **fields):
    spec = specified(*arguments, **fields)
    return launch(spec, spec.deployment, source)


def options(command):
    words = shlex.split(command)
    following = [*words[1:], "--"]
    return {
        word: True if value.startswith("--") else value
        for word, value in zip(words, following, strict=True)
        if word.startswith("--")
    }


def run_script(launched, folder, name="serve.sh", **environment):
    """What each engine process is given, when the script is run from elsewhere with one more argument."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    for program in ("vllm", "llama-server", "python"):
        (folder / "bin" / program).write_text('#!/bin/sh\necho "[$CUDA_VISIBLE_DEVICES] $*"\n')
        (folder / "bin" / program).chmod(0o755)
    OutputFolder(folder, "export").write(launched.files)
    environment["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [folder / name, "--more"],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
        cwd=folder.parent,
    )


def test_vllm_is_given_every_priced_setting():
    workload = Workload(context_tokens=4096)
    launched = started("vllm", workload=workload, devices=2, batch=16, kv_cache="FP8", pass_tokens=1024)
    given = options(launched.commands[0])
    assert 0.85 < float(given.pop("--gpu-memory-utilization")) <= 1
    assert given == {
        "--host": "127.0.0.1",
        "--max-model-len": "4096",
        "--max-num-seqs": "16",
        "--max-num-batched-tokens": "1024",
        "--dtype": "bfloat16",
        "--kv-cache-dtype": "fp8",
        "--tensor-parallel-size": "2",
        "--enable-auto-tool-choice": True,
        "--tool-call-parser": "llama3_json",
    }


def test_a_vision_tower_that_was_not_counted_is_not_loaded():
    for model, has_tower in (("gemma-3-4b", True), ("gemma-3-1b", False)):
        assert ("--language-model-only" in options(started("vllm", model).commands[0])) == has_tower


def test_without_a_stated_context_longer_prompts_are_served():
    given = options(started("vllm", device="t4", devices=2, split="pipeline").commands[0])
    assert (given["--max-model-len"], given["--dtype"]) == ("auto", "float16")
    assert (given["--pipeline-parallel-size"], "--tensor-parallel-size" in given) == ("2", False)


def test_the_reserve_comes_off_the_memory_share():
    commands = [started("vllm", workload=Workload(reserve_gib=gib)).commands[0] for gib in (8, 16)]
    whole, less = (float(options(command)["--gpu-memory-utilization"]) for command in commands)
    assert whole - less == pytest.approx(8 / 79.6, abs=0.003)


@pytest.mark.parametrize(("batch", "is_full"), [(1, False), (64, True)])
def test_vllm_gets_its_usual_memory_share_unless_the_design_needs_more(batch, is_full):
    # 16.1 GB of weights, and 0.1 GB of cache for each request, on a card that shows 25.3 GB.
    launched = started("vllm", device="rtx-4090", batch=batch)
    share = float(options(*launched.commands)["--gpu-memory-utilization"])
    assert share > 0.95 if is_full else share == 0.92
    assert any("refuses to start" in note for note in launched.notes) == is_full


def test_sglang_is_given_room_for_the_weights_and_the_cache_and_no_more_than_fits():
    given = options(*started("sglang", device="rtx-4090", batch=32, pass_tokens=1024).commands)
    # 16.06 GB of weights and 32 x 768 x 131,072 bytes of cache, on a card that shows 25.3 GB.
    assert 19.28 / 25.3 < float(given.pop("--mem-fraction-static")) < 1 - 1.5 / 25.3
    assert given == {
        "--model-path": "./model",
        "--max-running-requests": "32",
        "--chunked-prefill-size": "1024",
        "--enable-mixed-chunk": True,
        "--dtype": "bfloat16",
        "--host": "127.0.0.1",
        "--tool-call-parser": "llama3",
    }


def test_an_expert_split_shares_the_batch_among_the_ranks():
    keys = {"model": "mixtral-8x7b", "devices": 8, "split": "expert", "batch": 100}
    given = options(started("vllm", **keys).commands[0])
    assert (given["--data-parallel-size"], given["--max-num-seqs"]) == ("8", "13")
    assert "--enable-expert-parallel" in given
    assert not {"--tensor-parallel-size", "--pipeline-parallel-size"} & set(given)
    given = options(started("sglang", **keys, pass_tokens=1000).commands[0])
    assert (given["--max-running-requests"], given["--chunked-prefill-size"]) == ("104", "8000")
    launched = started("tensorrt-llm", **keys)
    given = options(launched.commands[0])
    assert (given["--tp_size"], given["--ep_size"], given["--max_batch_size"]) == ("8", "8", "13")
    assert yaml.safe_load(launched.files[given["--extra_llm_api_options"]])["enable_attention_dp"]


@posix
def test_sixteen_devices_are_two_machines(tmp_path):
    launched = started("vllm", devices=16, split="tensor+pipeline")
    network = {"HEAD_ADDRESS": "head", "NODE_ADDRESS": "this", "NODE_INTERFACE": "ib0"}
    first, second = (
        options(run_script(launched, tmp_path, **network, NODE_RANK=rank).stdout) for rank in "01"
    )
    wanted = {"--nnodes": "2", "--master-addr": "head", "--node-rank": "0", "--tensor-parallel-size": "8"}
    assert wanted.items() <= first.items()
    assert second == first | {"--node-rank": "1", "--headless": True}
    refused = run_script(launched, tmp_path, **network)
    assert (refused.returncode != 0, refused.stdout, "NODE_RANK" in refused.stderr) == (True, "", True)


def test_devices_that_machines_cannot_share_evenly_are_refused():
    with pytest.raises(InputError, match="9 cannot be shared out among 2"):
        started("vllm", devices=9, split="pipeline")


def test_copies_of_a_dense_model_stand_behind_one_port():
    launched = started("vllm", devices=2, replicas=3)
    assert options(*launched.commands)["--data-parallel-size"] == "3"
    assert launched.notes == ["The design has 3 replicas, and serve.sh starts 3, behind one port."]


@posix
@pytest.mark.parametrize("engine", ["vllm", "llama.cpp"])
def test_other_copies_get_their_own_devices_and_ports(tmp_path, engine):
    launched = started(engine, "mixtral-8x7b", devices=2, replicas=5, source="/a b/$(exit 1)")
    assert "run it on each of 2 machines" in launched.notes[-1]
    for name, devices in (("serve.sh", ["[0,1]", "[2,3]", "[4,5]"]), ("serve-last.sh", ["[0,1]", "[2,3]"])):
        lines = sorted(run_script(launched, tmp_path, name).stdout.splitlines())
        assert [line.split()[0] for line in lines] == devices
        assert len({options(line)["--port"] for line in lines}) == len(devices)
        assert all("/a b/$(exit 1)" in line and line.endswith("--more") for line in lines)


@pytest.mark.parametrize(
    ("whole", "experts", "layers", "moe"), [(0, 20, "33", "20"), (4, 0, "29", None), (4, 9, "29", "9")]
)
def test_an_offload_becomes_llama_cpps_own_flags(whole, experts, layers, moe):
    offload = Offload(replace(resolve_device("t4"), vendor="cpu"), whole, experts)
    given = options(*started("llama.cpp", "mixtral-8x7b", offload=offload, pass_tokens=4096).commands)
    assert (given["--n-gpu-layers"], given.get("--n-cpu-moe")) == (layers, moe)
    assert (given["--ubatch-size"], given["--batch-size"]) == ("4096", "4096")
