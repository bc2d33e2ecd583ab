"""Applies recipe.yaml with llm-compressor: ``python compress.py MODEL [BLOCK ...]``.

MODEL is a Hub id or a folder, and each BLOCK is dropped first. The result is the folder ``model`` beside this
file. This file needs only llmcompressor and what that installs.
"""

import importlib
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

_PER_BLOCK_KEYS = ("layer_types", "mlp_layer_types", "no_rope_layers")


def drop_blocks(model: Any, blocks: Any, dropped: Collection[int]) -> None:
    """Take ``dropped`` out of the model's list ``blocks``, and out of its config."""
    config = model.config.get_text_config()
    kept = [index for index in range(len(blocks)) if index not in dropped]
    for key in _PER_BLOCK_KEYS:
        if isinstance(values := vars(config).get(key), list) and len(values) == len(blocks):
            setattr(config, key, [values[index] for index in kept])
    if getattr(config, "first_k_dense_replace", 0):
        config.first_k_dense_replace = sum(index < config.first_k_dense_replace for index in kept)
    if hasattr(config, "decoder_sparse_step"):
        is_dense = [not hasattr(blocks[index].mlp, "experts") for index in kept]
        config.decoder_sparse_step = 1
        config.mlp_only_layers = [place for place, dense in enumerate(is_dense) if dense]
    config.num_hidden_layers = len(kept)
    for index in sorted(dropped, reverse=True):
        del blocks[index]
    # Each block finds its part of the KV cache by its number.
    for place, block in enumerate(blocks):
        for part in block.modules():
            if getattr(part, "layer_idx", None) is not None:
                part.layer_idx = place


def main(source: str, *dropped: str) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = Path(__file__).parent
    model = AutoModelForCausalLM.from_pretrained(source, dtype="auto", use_safetensors=True)
    if dropped:
        drop_blocks(model, model.get_decoder().layers, set(map(int, dropped)))
    tokenizer = AutoTokenizer.from_pretrained(source)
    oneshot = importlib.import_module("llmcompressor").oneshot
    oneshot(model=model, processor=tokenizer, recipe=str(folder / "recipe.yaml"))
    model.save_pretrained(folder / "model", save_compressed=True)
    tokenizer.save_pretrained(folder / "model")


if __name__ == "__main__":
    main(*sys.argv[1:])
