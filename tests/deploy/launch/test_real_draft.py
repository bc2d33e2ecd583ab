"""The exported commands for a draft, run by a real llama-server on loopback."""

import http.client
import json
import os
from contextlib import closing

import pytest

import moosearch as ms
from moosearch.deploy.text.standalone_writer import LOOPBACK, llama_server
from tests.deploy.kubernetes.test_manifests import as_started, objects, workloads

pytestmark = pytest.mark.real
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "one two three four five six " * 4


def export(folder, speculative, **options):
    keys = {"model": MODEL, "engine": "llama.cpp", "hardware": "rtx-4090", "devices": 1, "batch": 1}
    run = ms.optimize(**keys, budget="100evals", jobs=1, out=folder.parent / f"run-{folder.name}")
    design = ms.estimate(**keys, precision="Q8_0", speculative=speculative)
    return ms.export(run, design, out=folder, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """An export with its model and its draft. The draft is the model itself, so nearly all is accepted."""
    folder = tmp_path_factory.mktemp("draft") / "export"
    export(folder, {"method": "draft", "draft": MODEL, "draft_tokens": 3}, build=True)
    return folder


def complete(port, key=""):
    request = {"prompt": PROMPT, "n_predict": 17, "temperature": 0, "ignore_eos": True}
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=300)) as connection:
        connection.request("POST", "/completion", json.dumps(request), {"Authorization": f"Bearer {key}"})
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def test_the_script_drafts_with_the_file_that_was_built(built, tmp_path):
    with llama_server(
        ["sh", str(built / "serve.sh"), "--threads", "1"], os.environ, tmp_path / "log"
    ) as port:
        timings = complete(port)[1]["timings"]
    # After the first token, four steps of three drafted tokens and the model's own give the other sixteen.
    assert (timings["predicted_n"], timings["draft_n"], timings["draft_n_accepted"]) == (17, 12, 12)


def test_the_pods_command_looks_drafts_up_and_asks_for_the_key(built, tmp_path):
    exported = export(tmp_path / "export", {"method": "ngram", "draft_tokens": 3}, to="kubernetes")
    (manifests,) = [path for path in exported.files if path.name == "kubernetes.yaml"]
    words, environment = as_started(workloads(objects(manifests.read_text()))["server"])
    arguments = [word.replace("/weights", str(built)) for word in words[1:]]
    arguments[arguments.index("--host") + 1] = LOOPBACK
    command = ["llama-server", *arguments, "--threads", "1"]
    # It is awaited on /health without a key, as the probes do.
    with llama_server(command, os.environ | environment, tmp_path / "log") as port:
        assert complete(port, "another key")[0] == 401
        timings = complete(port, "<api-key>")[1]["timings"]
    assert timings["draft_n_accepted"] > 0
