"""The real router, started by the exported router.sh, before stand-ins for the servers. All is on loopback.

A stand-in answers the paths by which the router tells one engine from another, and records the requests.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from smg.launch_router import parse_router_args

import moosearch as ms
from moosearch.deploy.launch.scripts import launch
from tests.deploy.kubernetes.test_manifests import as_started, exported, workloads
from tests.deploy.launch.test_pools import prefill_pool
from tests.deploy.launch.test_scripts import started

KEY = "a-key"
CONVERSATIONS = {"requests_per_second": 2, "prompt_tokens": 4000, "output_tokens": 100, "cached_share": 0.8}
#: What a prefill server of vLLM tells a decode server.
HANDOVER = {"do_remote_prefill": True, "remote_engine_id": "first", "remote_block_ids": [1, 2]}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        engine = self.server.engine
        pages = {"/health": {}, "/v1/models": {"data": [{"id": "model", "owned_by": engine}]}}
        if engine == "vllm":
            pages["/version"] = {"version": "0.35.0"}
        if engine == "sglang":
            pages["/server_info"] = pages["/model_info"] = {"model_path": "model", **self.server.settings}
        self._answer(pages.get(self.path))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"headers": {k.lower(): v for k, v in self.headers.items()}})
        self._answer({"choices": [{"index": 0, "text": "Yes."}], "kv_transfer_params": HANDOVER})

    def _answer(self, page):
        body = json.dumps(page).encode()
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def call(url, body=None, key=KEY):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
        return json.load(reply)


def wait_for_servers(process, url, count):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if sum(worker["is_healthy"] for worker in call(f"{url}/workers")["workers"]) >= count:
                return
        except OSError:
            pass
        time.sleep(0.2)
    pytest.fail("The router did not find its servers.")


@contextmanager
def routing(folder, launched, engine, ports, ranks=1, **settings):
    """Gives a function that sends a prompt, and the requests of the stand-in for each of ``ports``."""
    script, received = launched.files["router.sh"], []
    with ExitStack() as stack:
        for port in ports:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), StandIn))
            server.engine, server.settings, server.requests = engine, settings, []
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            assert f'127.0.0.1:{port}"' in script
            script = script.replace(f'127.0.0.1:{port}"', f'127.0.0.1:{server.server_port}"')
            received.append(server.requests)
        (folder / "router.sh").write_text(script)
        port = free_port()
        arguments = ["--port", str(port), "--prometheus-port", str(free_port()), "--api-key", KEY]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        process = stack.enter_context(
            subprocess.Popen(
                ["sh", folder / "router.sh", *arguments],
                env=os.environ | {"PATH": path, "TMPDIR": str(folder)},
            )
        )
        stack.callback(process.kill)
        url = f"http://127.0.0.1:{port}"
        wait_for_servers(process, url, len(ports) * ranks)
        listening = [each for each in psutil.Process(process.pid).net_connections() if not each.raddr]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}

        def send(prompt, key=KEY):
            return call(f"{url}/v1/completions", {"model": "model", "prompt": prompt, "max_tokens": 9}, key)

        yield send, received


def estimated(engine, **keys):
    spec = ms.estimate(engine=engine, hardware="h200", traffic=CONVERSATIONS, batch=16, **keys).specification
    return launch(spec, spec.deployment, spec.model.source)


def converse(send):
    """Three turns of each of seven conversations. Round robin would spread each over the servers."""
    for turn in range(1, 4):
        for letter in "abcdefg":
            send(letter * 3000 + " and then" * turn)


@pytest.mark.parametrize(
    ("engine", "port"), [("vllm", 8000), ("sglang", 30000), ("tensorrt-llm", 8000), ("llama.cpp", 8080)]
)
def test_a_conversation_stays_with_one_replica_and_needs_the_key(tmp_path, engine, port):
    launched = estimated(
        engine, model="qwen3-8b", precision="F16" if engine == "llama.cpp" else "BF16", replicas=3
    )
    with routing(tmp_path, launched, engine, range(port, port + 3)) as (send, received):
        converse(send)
        with pytest.raises(urllib.error.HTTPError, match="401"):
            send("Hello", key="another")
    letters = [{request["prompt"][0] for request in requests} for requests in received]
    assert sorted(letter for held in letters for letter in held) == list("abcdefg")
    assert sum(map(len, received)) == 21
    assert sum(map(bool, letters)) > 1


def test_vllms_decode_server_is_told_where_the_cache_is(tmp_path):
    launched = started("vllm", prefill=prefill_pool())
    with routing(tmp_path, launched, "vllm", [9000, 8000]) as (send, received):
        send("Hello")
    (prefill,), (decode,) = received
    assert (prefill["max_tokens"], prefill["kv_transfer_params"]["do_remote_decode"]) == (1, True)
    assert (decode["max_tokens"], decode["kv_transfer_params"]) == (9, HANDOVER)
    assert prefill["headers"]["authorization"] == decode["headers"]["authorization"] == f"Bearer {KEY}"


def test_sglangs_two_servers_are_told_of_one_meeting(tmp_path):
    launched = started("sglang", prefill=prefill_pool())
    with routing(tmp_path, launched, "sglang", [31000, 30000]) as (send, received):
        send("Hello")
    (prefill,), (decode,) = received
    assert "--disaggregation-bootstrap-port 8998" in launched.files["serve-prefill.sh"]
    assert (decode["bootstrap_port"], decode["bootstrap_room"]) == (8998, prefill["bootstrap_room"])


def test_a_conversation_stays_with_one_rank_of_vllms_expert_split(tmp_path):
    launched = estimated(
        "vllm", model="qwen3-30b-a3b", precision="BF16", devices=2, split="expert", replicas=1
    )
    with routing(tmp_path, launched, "vllm", [8000, 8001]) as (send, received):
        converse(send)
    letters = [{request["prompt"][0] for request in requests} for requests in received]
    assert sorted(letter for held in letters for letter in held) == list("abcdefg")


def test_a_conversation_stays_with_one_rank_of_sglangs_prefill_server(tmp_path):
    keys = {"model": "qwen3-30b-a3b", "precision": "BF16", "devices": 2, "split": "expert", "replicas": 1}
    spec = ms.estimate(
        engine="sglang", hardware="h200", traffic=CONVERSATIONS, batch=16, **keys
    ).specification
    launched = launch(spec, replace(spec.deployment, prefill=spec.deployment), spec.model.source)
    with routing(tmp_path, launched, "sglang", [31000, 30000], ranks=2, dp_size=1, attn_dp_size=2) as (
        send,
        received,
    ):
        converse(send)
    placed = {(request["prompt"][0], request["routed_dp_rank"]) for request in received[0]}
    assert sorted(letter for letter, _ in placed) == list("abcdefg")


def test_the_router_parses_the_arguments_of_its_pod():
    words, _ = as_started(workloads(exported("vllm in pools"))["router"])
    assert words[:3] == ["python3", "-m", "smg.launch_router"]
    parsed = parse_router_args(words[3:])
    assert (parsed.service_discovery, parsed.service_discovery_namespace) == (True, "team")
    assert (parsed.pd_disaggregation, parsed.api_key) == (True, "<api-key>")
    for role, selector in (("prefill", parsed.prefill_selector), ("decode", parsed.decode_selector)):
        metadata = workloads(exported("vllm in pools"))[role]["spec"]["template"]["metadata"]
        assert selector == metadata["labels"]
        assert metadata["annotations"][parsed.kv_connector_annotation] == "NixlConnector"
