import json
from pydoc_data.topics import topics

import numpy as np
import pandas as pd
import pytest

import moosearch as ms
from moosearch.models.load import load_language_model

WIDTH, BLOCKS = 256, 12
LLAMA = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": 384,
    "num_hidden_layers": BLOCKS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 258,
    "max_position_embeddings": 1024,
    "tie_word_embeddings": False,
    "bos_token_id": 257,
    "eos_token_id": 257,
    "dtype": "float32",
}


def write_tokenizer(folder):
    """One token for each byte, as GPT-2 spells them, with one merge and one special token."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *(chr(256 + index) for index in range(256 - len(visible))), "th"]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "added_tokens": [{"id": 257, "content": "<|endoftext|>", "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {letter: n for n, letter in enumerate(letters)}, "merges": ["t h"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')


@pytest.fixture(scope="session")
def add_tokenizer():
    return write_tokenizer


@pytest.fixture(scope="session")
def make_llama(tmp_path_factory):
    """A small Llama checkpoint with random weights, written without PyTorch."""

    def make(**changes):
        folder = tmp_path_factory.mktemp("models") / "tiny"
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(LLAMA | changes))
        write_tokenizer(folder)
        model, rng = load_language_model(folder), np.random.default_rng(0)
        arrays = {t.module: rng.normal(0, 0.05, (t.shape.rows, t.shape.columns)) for t in model.tensors}
        norms = ("input_layernorm", "post_attention_layernorm")
        arrays |= {
            f"model.layers.{n}.{norm}": np.ones(WIDTH) for n in range(len(model.blocks)) for norm in norms
        }
        arrays["model.norm"] = np.ones(WIDTH)
        header, end = {}, 0
        for name, array in arrays.items():
            place = [end, end := end + 4 * array.size]
            header[f"{name}.weight"] = {"dtype": "F32", "shape": array.shape, "data_offsets": place}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        data = b"".join(array.astype("<f4").tobytes() for array in arrays.values())
        (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
        return folder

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
            "hardware": "h100-sxm",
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
