"""Exporting a design's traffic, and sending it to servers that these tests start on loopback."""

import itertools
import json
import math
import os
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import moosearch as ms
from tests.conversations import conversations, lru_hits, write_trace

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
        self.wfile.write(json.dumps({"data": self.server.models}).encode())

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
        if self.server.script and len(body["prompt"]) > self.server.scripted_above_tokens:
            for piece in self.server.script:
                if isinstance(piece, bytes):
                    self.wfile.write(piece)
                else:
                    time.sleep(piece)
            return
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
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as mock:
        mock.received, mock.context_tokens, mock.listing_status = [], 1000, 200
        mock.turns, mock.failing_turns = itertools.count(), ()
        mock.models, mock.script, mock.scripted_above_tokens = [{"id": "tiny"}], None, 200
        mock.url = f"http://127.0.0.1:{mock.server_port}"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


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


def test_a_traces_prompts_are_sent_with_what_they_repeat(sized, server, tmp_path):
    records = conversations(seed=2, count=20, open_at_once=3, turn_tokens=40, per_second=50)
    records = [record | {"output_length": 2} for record in records]
    design = ms.estimate(**KEYS, traffic=str(write_trace(tmp_path, records)))
    ms.verify(sized[0], design, url=server.url, requests=20)
    prompts = [body["prompt"] for body in server.received[1:]]
    different_prefixes = {tuple(prompt[:end]) for prompt in prompts for end in range(1, len(prompt) + 1)}
    expected = sum(record["input_length"] for record in records) - lru_hits(records, math.inf).sum()
    assert len(different_prefixes) == pytest.approx(expected, abs=5)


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


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def piece(text, finish_reason=None, **fields):
    return event(choices=[{"index": 0, "text": text, "finish_reason": finish_reason}], **fields)


def usage(tokens):
    return event(choices=[], usage={"completion_tokens": tokens})


DONE = b"data: [DONE]\n\n"
WHOLE_STREAMS = {
    "vllm": [piece("a"), piece("b"), piece("c", "length"), usage(3), DONE],
    "sglang, with two tokens in a piece": [piece("a"), piece("bc", "length"), usage(3), DONE],
    "llama-server": [*map(piece, "abc"), piece("", "length", usage={"completion_tokens": 3}), DONE],
    "no count of tokens": [b": ping\n\n", piece("a"), piece("bc", "length")],
}
BROKEN_STREAMS = {
    "closed": ([piece("a")], "cut off"),
    "closed within an event": ([piece("a"), piece("b")[:20]], "cut off"),
    "ended by a proxy": ([piece("a"), DONE], "cut off"),
    "aborted": ([piece("a"), piece("", "abort"), usage(1), DONE], 'ended the reply with "abort"'),
    "error": ([piece("a"), event(error={"message": "no memory", "code": 500}), DONE], 'reported "no memory"'),
    "error in a field of its own": ([piece("a"), b"error: no memory\n\n", DONE], 'reported "no memory"'),
    "context full": ([piece("a"), piece("", "length", usage={"completion_tokens": 1}), DONE], "its context"),
    "no text": ([piece(""), piece("", "length"), usage(3), DONE], "no text"),
}


@pytest.mark.parametrize("shape", WHOLE_STREAMS)
def test_the_first_token_is_the_first_text(sized, server, shape):
    server.script, server.scripted_above_tokens = [piece(""), 0.2, *WHOLE_STREAMS[shape]], 140
    result = ms.verify(*sized, url=server.url, requests=4)
    assert result.to_dict()["failed"] == 0
    assert not [warning for warning in result.warnings if "shorter" in warning]
    assert result.table.set_index("quantity").measured["ttft_p50_ms"] >= 200


@pytest.mark.parametrize("shape", BROKEN_STREAMS)
def test_a_cut_or_aborted_stream_is_a_failure(sized, server, shape):
    server.script, cause = BROKEN_STREAMS[shape]
    result = ms.verify(*sized, url=server.url, requests=10)
    assert result.to_dict()["failed"] == 5
    assert cause in result.warnings[0]


def test_a_model_that_stops_by_itself_has_answered(sized, server):
    server.script = [piece("a"), piece("b", "stop"), usage(2), DONE]
    result = ms.verify(*sized, url=server.url, requests=10)
    assert result.to_dict()["failed"] == 0
    assert "5 replies were shorter than asked for" in result.warnings[0]


@pytest.mark.parametrize(
    ("models", "meant"),
    [
        ([{"id": "embedder"}, {"id": "HuggingFaceTB/SmolLM2-135M"}], "HuggingFaceTB/SmolLM2-135M"),
        ([{"id": "sql", "root": "/lora", "parent": "chat"}, {"id": "chat", "root": "./model"}], "chat"),
        ([{"id": "SmolLM2-360M.gguf"}, {"id": "smollm2-135m.gguf"}], "smollm2-135m.gguf"),
        ([{"id": "chat", "root": "/weights"}, {"id": "alias", "root": "/weights"}], "chat"),
    ],
)
def test_the_designs_model_is_found_among_those_listed(sized, server, models, meant):
    server.models = models
    assert ms.verify(*sized, url=server.url, requests=2).to_dict()["served_model"] == meant
    assert {body["model"] for body in server.received} == {meant}


def test_where_the_names_do_not_tell_the_model_must_be_named(sized, server):
    server.models = [{"id": "a/smollm2-135m"}, {"id": "b/smollm2-135m"}]
    with pytest.raises(ms.InputError, match=r'lists "a/smollm2-135m", "b/smollm2-135m".*--served-model'):
        ms.verify(*sized, url=server.url)
    server.models = [{"id": "small"}, {"id": "large"}]
    with pytest.raises(ms.InputError, match=r'lists "small", "large".*--served-model'):
        ms.verify(*sized, url=server.url)
    with pytest.raises(ms.InputError, match=r'has no "huge"\. It lists "small", "large"'):
        ms.verify(*sized, url=server.url, served_model="huge")
    assert not server.received
    ms.verify(*sized, url=server.url, requests=2, served_model="large")
    assert {body["model"] for body in server.received} == {"large"}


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
    # Of the 130 shared tokens, 128 fill whole blocks.
    assert all(record["hash_ids"][0] == 0 and len(record["hash_ids"]) == 2 for record in records)
    assert len({record["hash_ids"][1] for record in records}) == len(records)
    assert "hash_id_block_size=128," in (tmp_path / "bench.sh").read_text()
    assert "URL=http://127.0.0.1:8000" in (tmp_path / "bench.sh").read_text()
    words = words_of(tmp_path / "bench.sh", "guidellm")
    assert "kind=openai_http,target=THE URL,request_format=/v1/completions" in words
    assert not (tmp_path / "bench-vllm.sh").exists()


def test_every_request_of_a_trace_is_exported_at_its_own_time(sized, tmp_path):
    rows = [(row * 0.25 + 600 * (row > 11_000), 20 + row % 50, 1 + row % 7) for row in range(12_000)]
    lines = ["arrival_s,prompt_tokens,output_tokens", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "day.csv").write_text("\n".join(lines))
    design = ms.estimate(**KEYS, traffic={"trace": str(tmp_path / "day.csv")})
    exported = ms.export(sized[0], design, out=tmp_path / "out")
    records = map(json.loads, (tmp_path / "out" / "traffic.jsonl").read_text().splitlines())
    assert [tuple(record.values()) for record in records] == rows
    assert "all 12,000 requests of day.csv, over 60 minutes" in " ".join(exported.notes)


def test_vllms_benchmark_is_offered_where_it_can_state_the_traffic(sized, tmp_path):
    traffic = {"requests_per_second": 2, "arrivals": {"burstiness": 2}, "shared_prefix_tokens": 100}
    ms.export(sized[0], ms.estimate(**KEYS, traffic=traffic), out=tmp_path)
    words = " ".join(words_of(tmp_path / "bench-vllm.sh", "vllm"))
    assert "--random-input-len 412 --random-output-len 256" in words
    assert "--random-prefix-len 100 --request-rate 2 --burstiness 0.25" in words


@pytest.mark.real
def test_a_llama_server_is_started_on_loopback_loaded_and_stopped(tmp_path, monkeypatch):
    import psutil

    monkeypatch.setenv("LLAMA_ARG_HOST", "127.0.0.2")
    listening = set()

    def note_addresses(done, total):
        for child in psutil.Process().children():
            connections = child.net_connections()
            listening.update(each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN)

    keys = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "hardware": "host-cpu", "batch": 2}
    run = ms.optimize(**keys, budget="20evals", jobs=1, out=tmp_path / "run")
    traffic = {"requests_per_second": 2, "prompt_tokens": 12, "output_tokens": 4, "shared_prefix_tokens": 4}
    result = ms.verify(
        run, ms.estimate(**keys, precision="Q8_0", traffic=traffic), requests=6, progress=note_addresses
    )
    assert listening == {"127.0.0.1"}
    assert result.to_dict()["failed"] == 0
    assert not [warning for warning in result.warnings if "shorter" in warning]
    measured = result.table.set_index("quantity").measured
    assert measured["latency"] == pytest.approx(measured["ttft_ms"] + 3 * measured["tpot_ms"])
    assert "llama-server" not in [child.name() for child in psutil.Process().children()]
