"""What serve.sh tells each engine to listen on. The engines are scripts that print what they were given."""

import json
import os
import subprocess
import sys

import pytest

from tests.deploy.launch.test_scripts import posix, started

pytestmark = posix
GPU_SERVERS = ["vllm", "sglang", "tensorrt-llm"]
NETWORK = {
    "HEAD_ADDRESS": "192.0.2.1",
    "NODE_ADDRESS": "192.0.2.2",
    "NODE_INTERFACE": "ib0",
    "NODE_RANK": "1",
}
REPORTER = f"""#!{sys.executable} -S
import json, os, sys
os.write(1, (json.dumps({{"words": sys.argv[1:], "environment": dict(os.environ)}}) + "\\n").encode())
"""


def processes(launched, folder, *arguments, **environment):
    """The arguments and the environment of each process that serve.sh starts."""
    for program in ("vllm", "python", "trtllm-serve", "srun"):
        (folder / program).write_text(REPORTER)
        (folder / program).chmod(0o755)
    (folder / "serve.sh").write_text(launched.files["serve.sh"])
    environment |= {"PATH": f"{folder}{os.pathsep}{os.defpath}", "TMPDIR": str(folder)}
    done = subprocess.run(
        ["sh", folder / "serve.sh", *arguments], env=environment, capture_output=True, text=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def last_value(process, flag):
    words = process["words"]
    return [words[at + 1] for at, word in enumerate(words) if word == flag][-1]


@pytest.mark.parametrize("engine", GPU_SERVERS)
@pytest.mark.parametrize("fields", [{}, {"model": "mixtral-8x7b", "devices": 2, "replicas": 3}])
def test_one_machine_keeps_everything_on_loopback(tmp_path, engine, fields):
    found = processes(started(engine, **fields), tmp_path, VLLM_HOST_IP="192.0.2.9", **NETWORK)
    assert len(found) == fields.get("replicas", 1)
    for process in found:
        environment = process["environment"]
        assert last_value(process, "--host") == "127.0.0.1"
        assert (environment["GLOO_SOCKET_IFNAME"], environment["NCCL_SOCKET_IFNAME"]) == ("lo", "lo")
        if engine != "tensorrt-llm":
            assert environment[f"{engine.upper()}_HOST_IP"] == "127.0.0.1"


@pytest.mark.parametrize("engine", GPU_SERVERS)
def test_the_users_address_has_the_last_word(tmp_path, engine):
    (process,) = processes(started(engine), tmp_path, "--host", "192.0.2.7")
    assert last_value(process, "--host") == "192.0.2.7"


@pytest.mark.parametrize("engine", ["llama.cpp", *GPU_SERVERS])
def test_the_script_tells_how_to_set_a_key(engine):
    script = started(engine).files["serve.sh"]
    assert "#   sh serve.sh --host ADDRESS" in script
    assert ("proxy" if engine == "tensorrt-llm" else "--api-key KEY") in script


@pytest.mark.parametrize("engine", GPU_SERVERS)
@pytest.mark.parametrize("rank", ["0", "1"])
def test_several_machines_open_only_what_the_user_names(tmp_path, engine, rank):
    launched = started(engine, devices=16, split="tensor+pipeline")
    (process,) = processes(launched, tmp_path, **NETWORK | {"NODE_RANK": rank})
    environment = process["environment"]
    assert last_value(process, "--host") == "127.0.0.1"
    assert (environment["GLOO_SOCKET_IFNAME"], environment["NCCL_SOCKET_IFNAME"]) == ("ib0", "ib0")
    if engine != "tensorrt-llm":
        assert environment[f"{engine.upper()}_HOST_IP"] == "192.0.2.2"


@pytest.mark.parametrize(
    ("engine", "unset"),
    [("vllm", "NODE_ADDRESS"), ("sglang", "NODE_ADDRESS"), ("tensorrt-llm", "NODE_INTERFACE")],
)
def test_several_machines_do_not_start_without_their_network(tmp_path, engine, unset):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        processes(started(engine, devices=16, split="tensor+pipeline"), tmp_path, **NETWORK | {unset: ""})
    assert (refusal.value.stdout, unset in refusal.value.stderr) == ("", True)


def test_each_copy_of_sglang_meets_in_a_file_and_has_a_run_of_ports(tmp_path):
    found = processes(started("sglang", "mixtral-8x7b", devices=2, split="expert", replicas=3), tmp_path)
    meetings = {process["environment"]["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] for process in found}
    assert len(meetings) == 3
    assert all(meeting.startswith(f"file://{tmp_path}") for meeting in meetings)
    assert sorted(last_value(process, "--port") for process in found) == ["30000", "30020", "30040"]
