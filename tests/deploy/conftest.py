from pydoc_data.topics import topics

import pandas as pd
import pytest

import moosearch as ms
from moosearch.models.load import load_language_model
from tests.tiny_llama import write_llama, write_tokenizer


@pytest.fixture(scope="session")
def add_tokenizer():
    return write_tokenizer


@pytest.fixture(scope="session")
def make_llama(tmp_path_factory):
    """A small Llama checkpoint with random weights, written without PyTorch."""

    def make(**changes):
        return write_llama(tmp_path_factory.mktemp("models") / "tiny", **changes)

    return make


@pytest.fixture(scope="session")
def llama(make_llama):
    return make_llama()


@pytest.fixture(scope="session")
def texts(tmp_path_factory):
    """Two English texts with nothing in common, from the documentation that ships with Python."""
    folder = tmp_path_factory.mktemp("texts")
    for name, topic in (("profile", "execmodel"), ("test", "assignment")):
        (folder / f"{name}.txt").write_text(" ".join(topics[topic].split()), encoding="utf-8")
    return folder / "profile.txt", folder / "test.txt"


@pytest.fixture(scope="session")
def designed(tmp_path_factory):
    """A run, and a design of it with the given precision for some layers and pruning for some blocks."""
    runs = {}

    def design(model, engine, precisions, pruning=None, *, rest=None, **keys):
        keys = {
            "model": str(model),
            "engine": engine,
            "hardware": "h200",
            "devices": 1,
            "batch": 1,
        } | keys
        if repr(keys) not in runs:
            out = tmp_path_factory.mktemp("runs") / "run"
            runs[repr(keys)] = ms.optimize(
                **keys, budget="500evals", jobs=1, objectives=["accuracy", "size"], out=out
            )
        rest = rest or {"llama.cpp": "F16", "generic": "FP16", "qnn": "FP16"}.get(engine, "BF16")
        rows = [
            (tensor.name, precisions.get(tensor.name, rest), (pruning or {}).get(tensor.block, "none"))
            for tensor in load_language_model(model).tensors
        ]
        plan = pd.DataFrame(rows, columns=["layer", "precision", "pruning"])
        return runs[repr(keys)], ms.estimate(plan=plan, **keys)

    return design
