"""A small Llama checkpoint with random weights, written without PyTorch."""

import json

import numpy as np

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


def write_llama(folder, *, speaks_ascii=False, **changes):
    """``speaks_ascii`` makes its likeliest token an ASCII one, as llama-server fails on broken UTF-8."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(LLAMA | changes))
    write_tokenizer(folder)
    model, rng = load_language_model(folder), np.random.default_rng(0)
    arrays = {t.module: rng.normal(0, 0.05, (t.shape.rows, t.shape.columns)) for t in model.tensors}
    if speaks_ascii:
        arrays["lm_head"][len(range(33, 127)) :] = 0
    width = (LLAMA | changes)["hidden_size"]
    norms = ("input_layernorm", "post_attention_layernorm")
    arrays |= {f"model.layers.{n}.{norm}": np.ones(width) for n in range(len(model.blocks)) for norm in norms}
    arrays["model.norm"] = np.ones(width)
    header, end = {}, 0
    for name, array in arrays.items():
        place = [end, end := end + 4 * array.size]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": array.shape, "data_offsets": place}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(array.astype("<f4").tobytes() for array in arrays.values())
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder
