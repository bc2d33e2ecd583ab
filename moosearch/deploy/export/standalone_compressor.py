"""Applies recipe.yaml with llm-compressor: ``python compress.py MODEL [BLOCK ...] [--text FILE]``.

MODEL is a Hub id or a folder, and each BLOCK is dropped first. FILE is the text that GPTQ, AWQ and NVFP4
learn from. The result is the folder ``model`` beside this file. This file needs only llmcompressor and what
that installs.
"""

import argparse
import importlib
import re
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

_PER_BLOCK_KEYS = ("layer_types", "mlp_layer_types", "no_rope_layers", "layers_block_type")
# An engine asks for these even when it is told to serve text alone.
_PROCESSOR_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "chat_template.json",
    "tokenizer.model",
)
_SAMPLE_TOKENS, _MOST_SAMPLES = 2048, 512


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
    # Some configs count their blocks from a list, and cannot be told the number.
    if config.num_hidden_layers != len(kept):
        config.num_hidden_layers = len(kept)
    for index in sorted(dropped, reverse=True):
        del blocks[index]
    # Each block finds its part of the KV cache by its number.
    for place, block in enumerate(blocks):
        for part in block.modules():
            if getattr(part, "layer_idx", None) is not None:
                part.layer_idx = place


def blocks_of(model: Any) -> Any:
    """The text model's list of blocks, which families name as they please."""
    from torch.nn import ModuleList

    count = model.config.get_text_config().num_hidden_layers
    parts = model.get_decoder().modules()
    return next(part for part in parts if isinstance(part, ModuleList) and len(part) == count)


def load_model(source: str) -> Any:
    """The whole model, with any vision tower, and with a Linear layer for each matrix of each expert."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        sys.exit(f"{source} is already quantised. Name a release of it in 16 bits, or serve it as it is.")
    has_tower = config.get_text_config() is not config
    loader: Any = transformers.AutoModelForCausalLM
    if has_tower and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        loader = transformers.AutoModelForImageTextToText
    model = loader.from_pretrained(source, dtype="auto", use_safetensors=True, trust_remote_code=False)
    # Its loader for experts would save a copy of each block, but fails where torchvision is not installed.
    importlib.import_module("llmcompressor.modeling.moe.linearize").linearize_moe(model)
    return model


def require_targets(model: Any, recipe: Path) -> None:
    """A target that matches nothing would leave its layers at 16 bits, and the model too large."""
    import yaml

    names = [name for name, _ in model.named_modules()]
    for modifier in yaml.safe_load(recipe.read_text("utf-8"))["quant_stage"]["quant_modifiers"].values():
        for group in modifier.get("config_groups", {}).values():
            for target in group["targets"]:
                if target.startswith("re:") and not any(map(re.compile(target[3:]).match, names)):
                    sys.exit(f"No layer of this model matches {target}. Is it the model of the design?")


def samples(path: Path, tokenizer: Any) -> dict[str, Any]:
    """The arguments that give llm-compressor the text in ``path``, cut into windows."""
    tokens = tokenizer(path.read_text("utf-8-sig", errors="replace"))["input_ids"]
    starts = range(0, len(tokens), _SAMPLE_TOKENS)[:_MOST_SAMPLES]
    windows = [tokens[start : start + _SAMPLE_TOKENS] for start in starts]
    if len(tokens) < 2:
        sys.exit(f"{path} holds no text.")
    columns = {"input_ids": windows, "attention_mask": [[1] * len(window) for window in windows]}
    dataset = importlib.import_module("datasets").Dataset.from_dict(columns)
    return {"dataset": dataset, "num_calibration_samples": len(windows)}


def copy_processor(source: str, out: Path) -> None:
    from transformers.utils import cached_file

    for name in _PROCESSOR_FILES:
        if path := cached_file(source, name, _raise_exceptions_for_missing_entries=False):
            shutil.copyfile(path, out / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("blocks", nargs="*", type=int)
    parser.add_argument("--text", type=Path)
    arguments = parser.parse_args()
    if arguments.text and not arguments.text.is_file():
        parser.error(f"{arguments.text}: no such file. Put text there that is like what the model will see.")

    from transformers import AutoTokenizer

    recipe, out = Path(__file__).with_name("recipe.yaml"), Path(__file__).with_name("model")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model, trust_remote_code=False)
    data = samples(arguments.text, tokenizer) if arguments.text else {}
    model = load_model(arguments.model)
    if arguments.blocks:
        drop_blocks(model, blocks_of(model), set(arguments.blocks))
    require_targets(model, recipe)
    oneshot = importlib.import_module("llmcompressor").oneshot
    oneshot(model=model, processor=tokenizer, recipe=str(recipe), **data)
    model.save_pretrained(out, save_compressed=True)
    tokenizer.save_pretrained(out)
    copy_processor(arguments.model, out)


if __name__ == "__main__":
    main()
