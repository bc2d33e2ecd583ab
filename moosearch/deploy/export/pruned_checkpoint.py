"""A pruned and repaired model as an ordinary 16-bit checkpoint, which transformers and vLLM load as it is.

Its tensors have the original's names, layout and precision, and its config differs only in the widths and the
count of experts. Each block is a file of its own, so one is in memory at a time and an interrupted call goes
on. Dropped blocks are still there: whoever rounds the checkpoint takes them out.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.statistics import open_arrays, save_arrays
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.torch_model import TorchModel, find_blocks, open_network
from moosearch.deploy.export.standalone_compressor import PROCESSOR_FILES, SPECULATIVE_KEYS
from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.extras import require
from moosearch.inputs.storage import PARTIAL_SUFFIX, write_json, writing
from moosearch.models.architectures.names import place_in_blocks
from moosearch.models.language import LanguageModel
from moosearch.models.narrowing import kept_widths, main_width, routed_experts
from moosearch.models.readers.safetensors_file import StoredTensor, read_safetensors

#: What is copied beside the weights.
_COMPANIONS = (
    *("generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.json", "vocab.txt", "merges.txt", "chat_template.jinja", *PROCESSOR_FILES),
)
_WIDTH_KEYS = (
    *("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "block_ff_dim", "intermediate_size_mlp"),
    *("moe_intermediate_size", "shared_intermediate_size", "shared_expert_intermediate_size"),
    "moe_shared_expert_intermediate_size",
)
_EXPERT_COUNT_KEYS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_NUMBERED_EXPERT = re.compile(r"(?:^|\.)experts\.(\d+)\.")


def write_pruned_checkpoint(
    model: LanguageModel,
    bridged: Collection[int],
    *,
    checkpoint: Path,
    network: TorchModel,
    repairer: Repairer,
    out: Path,
    advance: Callable[[float], None] = lambda _: None,
) -> None:
    """Write ``model``, whose original is in ``checkpoint``, to the folder ``out`` once it is whole.

    Args:
        model: What the result is to be, which may be narrowed.
        bridged: The dropped blocks that the block before them makes up for.
        checkpoint: The folder of the original.
        network: The original, as ``repairer`` has it.
        repairer: Makes each block.
        out: A place in a folder of our own.
        advance: Told each share of the work that is done.
    """
    folder = out.with_name(f"unfinished-{out.name}")
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        partial.unlink()
    parts, depth = _by_block(read_safetensors(checkpoint), model), len(model.blocks)
    files = {
        part: f"model-{number:05}-of-{len(parts):05}.safetensors" for number, part in enumerate(parts, 1)
    }
    for index, stored in parts.items():
        if not (folder / files[index]).exists():
            arrays = {name: _read(name, tensor) for name, tensor in stored.items()}
            if index is not None:
                repaired = _as_stored(network, index, repairer.block(index, model, bridged))
                arrays = _replaced(arrays, repaired, routed_experts(model))
            save_arrays(folder / files[index], arrays, {"format": "pt"})
        advance(1 / (depth + 1))
    _write_index(folder, list(files.values()))
    write_json(
        folder / "config.json", narrowed_config(read_document(checkpoint / "config.json").mapping(), model)
    )
    with writing(out):
        for name in _COMPANIONS:
            if (checkpoint / name).is_file():
                shutil.copyfile(checkpoint / name, folder / name)
        _require_loadable(folder, model, repairer, bridged)
        folder.replace(out)


def narrowed_config(stored: Mapping[str, Any], model: LanguageModel) -> dict[str, Any]:
    """The original's config for ``model``. It keeps the file's spellings, as an engine may know no others."""
    if isinstance(stored.get("text_config"), dict):
        return {**stored, "text_config": narrowed_config(stored["text_config"], model)}
    config = dict(stored)
    if model.narrowing.mlp_kept < 1:
        widths = kept_widths(model.unpruned, model.narrowing.mlp_kept)
        for key in _WIDTH_KEYS:
            if isinstance(config.get(key), list):
                config[key] = [widths.get(width, width) for width in config[key]]
            elif config.get(key) in widths:
                config[key] = widths[config[key]]
        # These two derive their width from other keys, unless they are told it.
        if model.architecture == "gpt2":
            config["n_inner"] = main_width(model)
        if config.get("block_auto_adjust_ff_dim"):
            config |= dict.fromkeys(config.keys() & {"block_ff_dim", "intermediate_size"}, main_width(model))
            config["block_auto_adjust_ff_dim"] = False
    for key in _EXPERT_COUNT_KEYS:
        if model.narrowing.experts_kept < 1 and config.get(key):
            config[key] = routed_experts(model)
    return config | {key: 0 for key in SPECULATIVE_KEYS if config.get(key)}


def _by_block(
    stored: Mapping[str, StoredTensor], model: LanguageModel
) -> dict[int | None, dict[str, StoredTensor]]:
    """The tensors of each block, after all the others. A speculative head suits only the whole model."""
    parts: dict[int | None, dict[str, StoredTensor]] = defaultdict(dict)
    for name, tensor in stored.items():
        index, _ = place_in_blocks(name)
        if (index or 0) < len(model.blocks) and not re.search(r"(^|\.)mtp\w*\.", name):
            parts[index][name] = tensor
    return {index: parts[index] for index in (None, *range(len(model.blocks)))}


def _read(name: str, tensor: StoredTensor) -> Any:
    with open_arrays(tensor.path) as file:
        return file.get_tensor(name)


def _as_stored(network: TorchModel, index: int, block: Any) -> dict[str, Any]:
    """A block's arrays by their names within it: as transformers holds them, and as it would save them."""
    prefix = f"{find_blocks(network.module, network.depth)[0]}.{index}."
    held = {prefix + name: values.cpu() for name, values in block.state_dict().items()}
    saved = require("transformers.core_model_loading", "profile").revert_weight_conversion(
        network.module, held
    )
    return {place_in_blocks(name)[1]: values for name, values in (held | saved).items()}


def _replaced(arrays: Mapping[str, Any], repaired: Mapping[str, Any], experts: int) -> dict[str, Any]:
    """One block's ``arrays`` with the ``repaired`` values. What transformers does not read stays as it is."""
    new = {}
    for name, values in arrays.items():
        expert = _NUMBERED_EXPERT.search(name)
        if expert is None or int(expert[1]) < experts:
            replacement = repaired.get(place_in_blocks(name)[1], values)
            new[name] = replacement.to(values.dtype, copy=True).contiguous()
    return new


def _write_index(folder: Path, files: list[str]) -> None:
    weight_map = {name: file for file in files for name in read_safetensors(folder / file)}
    total_bytes = sum((folder / file).stat().st_size for file in files)
    index = {"metadata": {"total_size": total_bytes}, "weight_map": weight_map}
    write_json(folder / "model.safetensors.index.json", index)


def _require_loadable(
    folder: Path, model: LanguageModel, repairer: Repairer, bridged: Collection[int]
) -> None:
    """Refuse a checkpoint unless transformers, by its config, loads each kind of block as repaired."""
    torch = require("torch", "profile")
    refusal = f"No config of the {model.architecture} family describes {model.name} once it is pruned so"
    advice = "Search with mlp_kept: 1 and experts_kept: 1."
    try:
        loaded = open_network(folder, len(model.blocks))
        for index in map(model.blocks.index, model.distinct_blocks):
            found = loaded.block(index).state_dict()
            for name, values in repairer.block(index, model, bridged).state_dict().items():
                # The file holds them in 16 bits.
                is_same = found[name].shape == values.shape and torch.allclose(
                    found[name], values, 0.01, 1e-4
                )
                if not is_same:
                    raise InputError(f"{name} of block {index} loads otherwise than it was made")
    except (InputError, RuntimeError) as error:
        raise InputError(f"{refusal}: {str(error).partition(chr(10))[0].rstrip('.')}. {advice}") from None
