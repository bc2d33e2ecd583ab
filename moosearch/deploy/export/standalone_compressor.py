"""Applies recipe.yaml with llm-compressor: ``python compress.py MODEL [BLOCK ...] [--text FILE]``.

MODEL is a Hub id or a folder, and each BLOCK is dropped first. FILE is the text that GPTQ, AWQ and NVFP4
learn from. The result is the folder ``model`` beside this file. This file needs only llmcompressor and what
that installs.

It replaces only the files in ``model`` that it wrote itself and that have not changed since. It knows them
from the record in the hidden folder beside this file, which moosearch reads too.
"""

import argparse
import hashlib
import importlib
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

_PER_BLOCK_KEYS = (
    "layer_types",
    "mlp_layer_types",
    "no_rope_layers",
    "layers_block_type",
    "hybrid_override_pattern",
)
_BLOCK_NUMBER_KEYS = ("moe_layers", "full_attn_idxs")
_BLOCK_COUNT_KEYS = ("num_hidden_layers", "n_layer")
SPECULATIVE_KEYS = ("num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers")
# An engine asks for these even when it is told to serve text alone.
PROCESSOR_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "chat_template.json",
    "tokenizer.model",
)
_SAMPLE_TOKENS, _MOST_SAMPLES = 2048, 512
#: The files that saving a checkpoint may write, or that an engine may read as a part of it.
CHECKPOINT_FILES = (
    *("config.json", "*.safetensors", "*.bin", "*.pt", "*.json", "*.model", "*.jinja"),
    *("recipe.yaml", "merges.txt", "vocab.txt"),
)
_RECORD = ".moosearch/written.jsonl"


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
    for key in _BLOCK_NUMBER_KEYS:
        if isinstance(numbers := vars(config).get(key), list):
            setattr(config, key, [kept.index(number) for number in numbers if number in kept])
    # A speculative head was trained on the whole model, and is stored as the block after its last.
    for key in SPECULATIVE_KEYS:
        if getattr(config, key, 0):
            setattr(config, key, 0)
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


def shorten(model: Any, source: str, dropped: Collection[int]) -> dict[str, Any]:
    """Drop blocks, and give the text model's part of the checkpoint's own config as it must then read."""
    from transformers.utils import cached_file

    stored = json.loads(Path(str(cached_file(source, "config.json"))).read_text("utf-8"))
    text, blocks = stored.get("text_config", stored), blocks_of(model)
    count, before = len(blocks), model.config.get_text_config().to_dict()
    kept = [index for index in range(count) if index not in dropped]
    drop_blocks(model, blocks, dropped)
    after = model.config.get_text_config().to_dict()
    changes = {key: value for key, value in after.items() if value != before.get(key)}
    # The file's own spellings come first, since an engine may know no others.
    for key, value in text.items():
        if key in _PER_BLOCK_KEYS and value and len(value) == count:
            left = [value[index] for index in kept]
            changes[key] = "".join(left) if isinstance(value, str) else left
        elif key in _BLOCK_COUNT_KEYS:
            changes[key] = len(kept)
        elif key == "per_layer_config" and value:
            changes[key] = {str(kept.index(int(at))): own for at, own in value.items() if int(at) in kept}
    text.update(changes)
    require_described(model, stored)
    return changes


def require_described(model: Any, stored: dict[str, Any]) -> None:
    """An engine builds the model from the config alone, so that must give the shapes that are left."""
    import torch
    from transformers import AutoConfig

    with tempfile.TemporaryDirectory() as folder, torch.device("meta"):
        Path(folder, "config.json").write_text(json.dumps(stored), "utf-8")
        described = type(model)(AutoConfig.from_pretrained(folder, trust_remote_code=False))
    theirs, ours = (
        {name: held.shape for name, held in one.state_dict().items()} for one in (described, model)
    )
    if theirs != ours:
        sys.exit("No config of this family describes it with those blocks dropped. Search without pruning.")


def blocks_of(model: Any) -> Any:
    """The text model's list of blocks, which families name as they please."""
    from torch.nn import ModuleList

    count = model.config.get_text_config().num_hidden_layers
    parts = model.get_decoder().modules()
    return next(part for part in parts if isinstance(part, ModuleList) and len(part) == count)


def load_model(source: str) -> Any:
    """The whole model, with any vision tower."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        sys.exit(f"{source} is already quantised. Name a release of it in 16 bits, or serve it as it is.")
    has_tower = config.get_text_config() is not config
    loader: Any = transformers.AutoModelForCausalLM
    if has_tower and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        loader = transformers.AutoModelForImageTextToText
    return loader.from_pretrained(source, dtype="auto", use_safetensors=True, trust_remote_code=False)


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

    for name in PROCESSOR_FILES:
        if path := cached_file(source, name, _raise_exceptions_for_missing_entries=False):
            shutil.copyfile(path, out / name)


def record_entry(name: str, path: Path) -> dict[str, Any]:
    """The line of the record that lists ``name`` with the content of ``path``."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    identity = {"name": name, "sha256": digest.hexdigest(), "size_bytes": path.stat().st_size}
    return identity | {"verb": "export", "group": "llm-compressor model"}


def earlier_files(out: Path, new_names: Collection[str] = ()) -> list[Path]:
    """The files of an earlier build in ``out``. Stops if a file of the user's is in the new one's way."""
    if out.is_symlink() or out.is_file():
        sys.exit(f"{out}: this is a link or a file, where a folder is needed. Move it away first.")
    record = out.parent / _RECORD
    lines = record.read_text("utf-8", errors="replace") if record.is_file() else ""
    ours = []
    for path in sorted(out.rglob("*")):
        name = path.relative_to(out.parent).as_posix()
        if path.is_file() and not path.is_symlink() and f'"name": {json.dumps(name)}' in lines:
            entry = record_entry(name, path)
            if f'"name": {json.dumps(name)}, "sha256": "{entry["sha256"]}"' in lines:
                ours.append(path)
                continue
        is_of_checkpoint = path.parent == out and any(map(path.match, CHECKPOINT_FILES))
        if is_of_checkpoint or name in new_names:
            sys.exit(f"{path}: this script did not write it, or it has changed since. Move it away first.")
    return ours


def install(finished: Path, out: Path) -> None:
    """Move the checkpoint in ``finished`` to ``out``, in place of an earlier build, and record it."""
    paths = [path for path in finished.rglob("*") if path.is_file()]
    files = {f"{out.name}/{path.relative_to(finished).as_posix()}": path for path in paths}
    lines = [json.dumps(record_entry(name, path)) + "\n" for name, path in files.items()]
    stale = earlier_files(out, files)
    record = out.parent / _RECORD
    record.parent.mkdir(exist_ok=True)
    with record.open("a", encoding="utf-8") as file:
        file.writelines(lines)
    for path in stale:
        path.unlink()
    for name, path in files.items():
        (out.parent / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(out.parent / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("blocks", nargs="*", type=int)
    parser.add_argument("--text", type=Path)
    arguments = parser.parse_args()
    if arguments.text and not arguments.text.is_file():
        parser.error(f"{arguments.text}: no such file. Put text there that is like what the model will see.")
    recipe, out = Path(__file__).with_name("recipe.yaml"), Path(__file__).with_name("model")
    if Path(arguments.model).resolve() == out.resolve():
        parser.error(f"{arguments.model}: the result would replace this checkpoint. Move it away first.")
    earlier_files(out)

    import torch
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(arguments.model, trust_remote_code=False)
    data = samples(arguments.text, tokenizer) if arguments.text else {}
    model = load_model(arguments.model)
    changes = shorten(model, arguments.model, set(arguments.blocks)) if arguments.blocks else {}
    # llm-compressor's loader would do this with less copying, but fails where torchvision is not installed.
    importlib.import_module("llmcompressor.modeling.moe.linearize").linearize_moe(model)
    require_targets(model, recipe)
    if data and not torch.accelerator.is_available():
        # AWQ pins memory for a GPU even where there is none.
        importlib.import_module("llmcompressor.pipelines.cache").IntermediatesCache.pin_memory = lambda *_: (
            None
        )
    oneshot = importlib.import_module("llmcompressor").oneshot
    oneshot(model=model, processor=tokenizer, recipe=str(recipe), **data)
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=out.parent) as folder:
        finished = Path(folder)
        model.save_pretrained(finished, save_compressed=True)
        # llm-compressor writes the checkpoint's own config back, which still has every block.
        config = json.loads((finished / "config.json").read_text("utf-8"))
        config.get("text_config", config).update(changes)
        (finished / "config.json").write_text(json.dumps(config, indent=2), "utf-8")
        tokenizer.save_pretrained(finished)
        copy_processor(arguments.model, finished)
        install(finished, out)


if __name__ == "__main__":
    main()
