"""The exports, given to llm-compressor, vLLM and SGLang themselves, by `make test-engines`."""

import importlib.util
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

IS_INSTALLED = bool(importlib.util.find_spec("llmcompressor"))
collect_ignore_glob = ["sglang_rules.py"] if IS_INSTALLED else ["*.py"]
if IS_INSTALLED:
    os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    from tests.engines.tiny_models import write_checkpoint

    return cache(lambda kind: write_checkpoint(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def ask_sglang():
    """Calls a function of sglang_rules.py, in one process that lasts for all the tests."""
    program = [sys.executable, Path(__file__).with_name("sglang_rules.py")]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(*question):
            print(json.dumps(question), file=process.stdin, flush=True)
            answer = next(line for line in process.stdout if line.startswith("answer "))
            reply = json.loads(answer.removeprefix("answer "))
            assert "error" not in reply, reply["error"]
            return reply["value"]

        yield ask
