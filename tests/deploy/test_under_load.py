"""Exporting a design's traffic, and sending it to servers that these tests start on loopback."""

import itertools
import json
import os
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import moosearch as ms

TRAFFIC = {"requests_per_second": 100, "prompt_tokens": {"min": 150, "max": 250}, "output_tokens": 3}
KEYS = {"model": "smollm2-135m", "engine": "vllm", "hardware": "h100-sxm"}


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    run = ms.optimize(**KEYS, batch=1, budget="20evals", jobs=1, out=tmp_path_factory.mktemp("load") / "run")
    return run, ms.estimate(**KEYS, replicas=2, traffic=TRAFFIC | {"shared_prefix_tokens": 130})


class Completions(BaseHTTPRequestHandler):
    """Streams a first token after 30 ms, and one every 10 ms after that."""

    def do_GET(self):
        self.start(self.server.listing_status)
        self.wfile.write(b'{"data": [{"id": "tiny"}]}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(body)
        if next(self.server.turns) in self.server.failing_turns:
            self.start(500)
            self.wfile.write(b"broken")
            return
        if len(body["prompt"]) > self.server.context_tokens:
            self.start(400)
            self.wfile.write(b"too long")
            return
        self.start(200)
        for token in range(body["max_tokens"]):
            time.sleep(0.01 if token else 0.03)
            self.wfile.write(b'data: {"choices": [{"text": "a"}]}\n\n')
        self.wfile.write(b"data: [DONE]\n\n")

    def start(self, status):
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    pytest.importorskip("aiohttp")
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as own:
        own.received, own.context_tokens, own.listing_status = [], 1000, 200
        own.turns, own.failing_turns = itertools.count(), ()
        own.url = f"http://127.0.0.1:{own.server_port}"
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield own
        own.shutdown()


def test_the_traffic_is_sent_as_it_was_priced_and_kept_in_the_run(sized, server):
    run, design = sized
    result = ms.verify(run, design, url=server.url, requests=10, replicas=1)
    prompts = [body["prompt"] for body in server.received[1:]]
    assert sorted(map(len, prompts)) == list(range(155, 250, 10))
    assert len({tuple(prompt[:130]) for prompt in prompts}) == 1
    assert len({tuple(prompt[130:]) for prompt in prompts}) == 10
    assert result.title.endswith("on 10 requests, at 50 a second")
    rows = result.table.set_index("quantity")
    assert rows.measured["ttft_p50_ms"] >= 30
    assert rows.measured["latency_p50_ms"] >= 50
    assert rows.predicted["tpot_ms"] == pytest.approx(design.tpot_ms, rel=0.2)
    assert [record["requests"] for record in run.attachments("verifications").values()] == [10]


def test_failures_are_counted_and_named(sized, server):
    server.context_tokens = 200
    assert (
        "5 of 10 requests failed and are left out, which flatters the server. "
        'Most often: status 400, "too long"' in ms.verify(*sized, url=server.url, requests=10).warnings
    )
    server.listing_status = 401
    with pytest.raises(ms.InputError, match=r"status 401\. Put its key in MOOSEARCH_API_KEY"):
        ms.verify(*sized, url=server.url)


def test_a_server_that_fails_now_and_then_is_measured_and_one_that_always_does_is_refused(sized, server):
    server.failing_turns = (0, 4)
    assert ms.verify(*sized, url=server.url, requests=10).to_dict()["failed"] == 1
    assert len(server.received) == 2 + 10
    server.failing_turns = range(100)
    with pytest.raises(ms.InputError, match='the first 5 requests all failed: status 500, "broken"'):
        ms.verify(*sized, url=server.url, requests=10)


def test_what_cannot_be_sent_is_refused(sized, server):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ms.InputError, match="Is the server running"):
            ms.verify(*sized, url=f"127.0.0.1:{unheard.getsockname()[1]}")
    with pytest.raises(ms.InputError, match="is not the address of a server"):
        ms.verify(*sized, url="http://")
    with pytest.raises(ms.InputError, match="name it with --url"):
        ms.verify(*sized)
    with pytest.raises(ms.InputError, match="no traffic to send"):
        ms.verify(sized[0], ms.estimate(**KEYS), url=server.url)
    assert not server.received


def words_of(script, program):
    """What a script passes to a stand-in for the program."""
    (stand_in := script.with_name(program)).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    stand_in.chmod(0o755)
    environment = {"PATH": f"{script.parent}:{os.environ['PATH']}", "URL": "THE URL"}
    return subprocess.run(
        [script], env=environment, capture_output=True, text=True, check=True
    ).stdout.splitlines()


def test_the_export_replays_the_same_requests(sized, tmp_path):
    ms.export(*sized, out=tmp_path)
    records = list(map(json.loads, (tmp_path / "traffic.jsonl").read_text().splitlines()))
    assert len(records) / records[-1]["timestamp"] == pytest.approx(100, rel=0.01)
    assert all(own["hash_ids"][:2] == [0, 1] for own in records)
    assert all(len(own["hash_ids"]) == -(-own["input_length"] // 64) for own in records)
    assert len({own["hash_ids"][2] for own in records}) == len(records)
    words = words_of(tmp_path / "bench.sh", "guidellm")
    assert "kind=openai_http,target=THE URL,request_format=/v1/completions" in words
    assert not (tmp_path / "bench-vllm.sh").exists()


def test_vllms_benchmark_is_offered_where_it_can_state_the_traffic(sized, tmp_path):
    traffic = {"requests_per_second": 2, "arrivals": {"burstiness": 2}, "shared_prefix_tokens": 100}
    ms.export(sized[0], ms.estimate(**KEYS, traffic=traffic), out=tmp_path)
    words = " ".join(words_of(tmp_path / "bench-vllm.sh", "vllm"))
    assert "--random-input-len 412 --random-output-len 256" in words
    assert "--random-prefix-len 100 --request-rate 2 --burstiness 0.25" in words


@pytest.mark.real
def test_a_llama_server_is_started_loaded_and_stopped(tmp_path):
    import psutil

    keys = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "hardware": "host-cpu", "batch": 2}
    run = ms.optimize(**keys, budget="20evals", jobs=1, out=tmp_path / "run")
    traffic = {"requests_per_second": 2, "prompt_tokens": 12, "output_tokens": 4, "shared_prefix_tokens": 4}
    result = ms.verify(run, ms.estimate(**keys, precision="Q8_0", traffic=traffic), requests=6)
    assert result.to_dict()["failed"] == 0
    assert not [warning for warning in result.warnings if "shorter" in warning]
    measured = result.table.set_index("quantity").measured
    assert measured["latency"] == pytest.approx(measured["ttft_ms"] + 3 * measured["tpot_ms"])
    assert "llama-server" not in [child.name() for child in psutil.Process().children()]
