"""The scripts of two pools and their router, run with programs that print what they were given."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from moosearch.design.deployment import Deployment
from moosearch.design.speculation import Speculation
from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from tests.deploy.launch.test_listening import GPU_SERVERS, REPORTER, last_value
from tests.deploy.launch.test_scripts import posix, started

pytestmark = posix
KEY = "a key; with $(signs)"


def prefill_pool(device="h100-sxm", **fields):
    return Deployment(resolve_device(device), **fields)


@pytest.fixture
def run(tmp_path):
    """Gives the arguments and the environment of each process that a script starts."""
    for program in ("vllm", "python", "trtllm-serve"):
        (tmp_path / program).write_text(REPORTER)
        (tmp_path / program).chmod(0o755)

    def processes(launched, name, **environment):
        (tmp_path / name).write_text(launched.files[name])
        environment |= {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}", "TMPDIR": str(tmp_path)}
        done = subprocess.run(
            ["sh", tmp_path / name], env=environment, capture_output=True, text=True, check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    return processes


def workers_of(router):
    return json.loads(Path(last_value(router, "--discovery-file")).read_text())["workers"]


def routed_to(router, role):
    """The ``host:port`` of each server of a pool that a router was told of."""
    if router["words"][0] == "disaggregated":
        config = yaml.safe_load(Path(last_value(router, "-c")).read_text())
        return set(config["context_servers" if role == "prefill" else "generation_servers"]["urls"])
    return {
        worker["url"].removeprefix("http://")
        for worker in workers_of(router)
        if worker["worker_type"] == role
    }


def listening_at(processes):
    return {f"{last_value(process, '--host')}:{last_value(process, '--port')}" for process in processes}


@pytest.mark.parametrize("engine", GPU_SERVERS)
def test_pools_on_one_machine_share_its_devices_and_stay_on_loopback(run, engine):
    launched = started(engine, devices=2, prefill=prefill_pool(devices=2, replicas=3))
    prefill, decode = run(launched, "serve-prefill.sh"), run(launched, "serve-decode.sh")
    devices = [process["environment"]["CUDA_VISIBLE_DEVICES"] for process in [*prefill, *decode]]
    assert sorted(devices) == ["0,1", "2,3", "4,5", "6,7"]
    assert len(listening_at([*prefill, *decode])) == 4
    assert {last_value(process, "--host") for process in [*prefill, *decode]} == {"127.0.0.1"}
    assert {process["environment"]["UCX_NET_DEVICES"] for process in [*prefill, *decode]} == {"lo"}
    (router,) = run(launched, "router.sh")
    assert routed_to(router, "prefill") == listening_at(prefill)
    assert routed_to(router, "decode") == listening_at(decode)
    assert "0.0.0.0" not in "".join(launched.files.values())


@pytest.mark.parametrize("engine", GPU_SERVERS)
def test_the_router_is_told_of_every_replica_on_every_machine(run, engine):
    launched = started(engine, devices=2, replicas=5, prefill=prefill_pool("h200", devices=4))
    prefill = run(launched, "serve-prefill.sh", NODE_ADDRESS="192.0.2.1", API_KEY=KEY)
    decode = run(launched, "serve-decode.sh", NODE_ADDRESS="192.0.2.2", API_KEY=KEY)
    decode += run(launched, "serve-decode-last.sh", NODE_ADDRESS="192.0.2.3", API_KEY=KEY)
    hosts = {"PREFILL_HOSTS": "192.0.2.1", "DECODE_HOSTS": "192.0.2.2 192.0.2.3"}
    (router,) = run(launched, "router.sh", **hosts, API_KEY=KEY)
    assert (routed_to(router, "prefill"), routed_to(router, "decode")) == (
        listening_at(prefill),
        listening_at(decode),
    )
    assert len(listening_at(decode)) == 5
    for wrong in ("192.0.2.2", "192.0.2.2 192.0.2.3 192.0.2.4"):
        with pytest.raises(subprocess.CalledProcessError) as refusal:
            run(launched, "router.sh", **hosts | {"DECODE_HOSTS": wrong}, API_KEY=KEY)
        assert "DECODE_HOSTS must be 2 addresses" in refusal.value.stderr


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_pool_leaves_loopback_only_with_a_key(run, engine):
    launched = started(engine, prefill=prefill_pool("h200"))
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        run(launched, "serve-prefill.sh", NODE_ADDRESS="192.0.2.1", API_KEY="")
    assert (refusal.value.stdout, "API_KEY" in refusal.value.stderr) == ("", True)
    (process,) = run(launched, "serve-prefill.sh", NODE_ADDRESS="192.0.2.1", API_KEY=KEY)
    environment = process["environment"]
    if engine == "vllm":
        assert (environment["VLLM_API_KEY"], environment["VLLM_NIXL_SIDE_CHANNEL_HOST"]) == (KEY, "192.0.2.1")
        assert KEY not in " ".join(process["words"])
    else:
        assert (f"--api-key={KEY}" in process["words"], environment["SGLANG_HOST_IP"]) == (True, "192.0.2.1")


def test_each_prefill_server_of_sglang_has_a_bootstrap_port_that_the_router_knows(run):
    launched = started("sglang", prefill=prefill_pool(replicas=3))
    ports = {
        f"http://127.0.0.1:{last_value(process, '--port')}": last_value(
            process, "--disaggregation-bootstrap-port"
        )
        for process in run(launched, "serve-prefill.sh")
    }
    *prefill, _ = workers_of(*run(launched, "router.sh"))
    assert {worker["url"]: str(worker["bootstrap_port"]) for worker in prefill} == ports
    assert len(set(ports.values())) == 3


def test_the_ranks_of_vllms_servers_never_share_a_side_channel(run):
    split = {"devices": 2, "split": "expert", "replicas": 2}
    launched = started("vllm", "qwen3-30b-a3b", **split, prefill=prefill_pool(**split))
    processes = run(launched, "serve-prefill.sh") + run(launched, "serve-decode.sh")
    firsts = [int(process["environment"]["VLLM_NIXL_SIDE_CHANNEL_PORT"]) for process in processes]
    assert len({first + rank for first in firsts for rank in (0, 1)}) == 8


@pytest.mark.parametrize(("method", "on_both"), [("mtp", True), ("ngram", False)])
def test_the_prefill_pool_fills_the_cache_of_a_draft_that_has_one(method, on_both):
    files = started(
        "sglang", "qwen3.5-27b", speculation=Speculation(method, 3, 2.0), prefill=prefill_pool()
    ).files
    assert "--speculative-algorithm" in files["serve-decode.sh"]
    assert ("--speculative-algorithm" in files["serve-prefill.sh"]) == on_both


def test_llama_server_has_no_pools():
    with pytest.raises(InputError, match="cannot run separate prefill and decode pools"):
        started("llama.cpp", prefill=prefill_pool())


@pytest.mark.parametrize(
    ("engine", "setting"),
    [
        ("vllm", "--prefill-schedule-interval 30"),
        ("sglang", "delay-passes 30"),
        ("tensorrt-llm", "timeout_iters: 60"),
    ],
)
def test_prompts_are_gathered_only_where_they_would_hold_up_replies(engine, setting):
    split = {"devices": 2, "split": "expert"}
    assert setting in "".join(started(engine, "qwen3-30b-a3b", **split).files.values())
    for fields in ({"devices": 2}, split | {"prefill": prefill_pool(**split)}):
        assert setting not in "".join(started(engine, "qwen3-30b-a3b", **fields).files.values())
