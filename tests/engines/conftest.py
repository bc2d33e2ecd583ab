"""The exports, given to llm-compressor, vLLM and SGLang themselves, by `make test-engines`."""

import importlib.util
import os
from functools import cache

import pytest

IS_INSTALLED = bool(importlib.util.find_spec("llmcompressor"))
collect_ignore_glob = ["sglang_parser.py"] if IS_INSTALLED else ["*.py"]
if IS_INSTALLED:
    os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    from tests.engines.tiny_models import write_checkpoint

    return cache(lambda kind: write_checkpoint(kind, tmp_path_factory.mktemp(kind)))
