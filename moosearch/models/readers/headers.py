"""A language model from the header of its weights, so that an unlisted architecture gets exact sizes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.errors import InputError
from moosearch.inputs.documents import read_document, read_package_data
from moosearch.inputs.names import quoted
from moosearch.models.architectures.assembly import assemble_model
from moosearch.models.architectures.keys import Keys, encoder_error, has_towers, text_keys
from moosearch.models.architectures.layout import BlockLayout, Layout, read_layout, yarn_context
from moosearch.models.architectures.names import named_weights
from moosearch.models.architectures.stored import Stored
from moosearch.models.architectures.weights import rotary_factors
from moosearch.models.blocks import Attention, Block, LatentAttention
from moosearch.models.language import MAX_BLOCKS, LanguageModel
from moosearch.models.readers.gguf_file import GgufHeader, read_gguf
from moosearch.models.readers.safetensors_file import StoredTensor, read_safetensors

_GGUF_ENDS = ("token_embd", "per_layer_token_embd", "output")
_UNQUANTISED_ROLES = re.compile(
    r"ffn_gate_inp|conv1d|\.conv$|norm|ssm_[ad]$|altup|laurel|_ape$|^hc_.*_(fn|inject)$|tid2eid"
)
# What a quantised checkpoint stores beside its weights.
_SCALES = re.compile(
    r"\.(weight_\w+|input_\w*scale|[qkv]_scale|activation_scale|scales|qzeros|g_idx|SCB)$|_proj_scales?(_inv)?$"
)
# These store their matrices with the input first.
_INPUT_FIRST = ("gpt2",)


def gguf_architectures(model: LanguageModel) -> list[str]:
    """What a GGUF file of ``model`` may call its architecture, which starts the name of each of its keys."""
    table = read_package_data(__package__, "gguf_architectures.yaml")
    listed = [name for name, known in table.items() if known.get("model_type") == model.architecture]
    return listed or [model.architecture]


def language_model_from_gguf(path: Path, header: GgufHeader | None = None) -> LanguageModel:
    """The model in a GGUF file, whatever formats its tensors are in."""
    header, place = header or read_gguf(path), str(path)
    architecture = str(header.metadata.get("general.architecture"))
    known = read_package_data(__package__, "gguf_architectures.yaml").get(architecture, {})
    values = {key.removeprefix(f"{architecture}."): value for key, value in header.metadata.items()}
    keys = Keys(known.get("defaults", {}) | values, place)
    if not keys.flag("attention.causal", default=not known.get("is_encoder")):
        raise encoder_error(place, architecture)
    stored = [_gguf_weight(key, tensor.shape) for key, tensor in header.tensors.items()]
    numbers = [entry.block for entry in stored if entry.block is not None]
    if max(numbers, default=0) >= MAX_BLOCKS:
        raise keys.error(f"more than the limit of {MAX_BLOCKS:,} blocks.")
    # The last blocks may be a speculative head, which llama.cpp does not load unasked.
    blocks = keys.count("block_count", max(numbers, default=0) + 1, most=MAX_BLOCKS)
    blocks -= keys.count("nextn_predict_layers", 0, least=0, most=blocks - 1)
    context = yarn_context(
        keys.count("context_length"),
        keys.get("rope.scaling.type"),
        keys.factor("rope.scaling.factor") if keys.get("rope.scaling.type") == "yarn" else 1.0,
        keys.count("rope.scaling.original_context_length", 0, least=0),
    )
    layout = Layout(
        architecture=known.get("model_type", architecture),
        max_context=context,
        is_stretched=context > keys.count("context_length"),
        has_mtp_head=blocks in numbers,
        blocks=[_gguf_block(keys, index, blocks, context) for index in range(blocks)],
        active_experts=keys.of_block(blocks - 1, "expert_used_count").count("expert_used_count", 0, least=0),
        routing_groups=keys.count("expert_group_count", 1, least=0) or 1,
        active_routing_groups=keys.count("expert_group_used_count", 1, least=0) or 1,
    )
    loaded = (entry for entry in stored if (entry.block or 0) < blocks)
    model = assemble_model(loaded, layout, name=path.stem, source=str(path.absolute()), place=place)
    return replace(model, blocks=tuple(map(_as_llama_cpp_caches, model.blocks)))


def _gguf_weight(key: str, shape: tuple[int, ...]) -> Stored:
    name = key.removesuffix(".weight")
    if not (found := re.fullmatch(r"blk\.(\d{1,9})\.(.+)", name)):
        return Stored(name, name, None, shape, name in _GGUF_ENDS and len(shape) == 2)
    is_matrix = name != key and len(shape) in (2, 3) and not _UNQUANTISED_ROLES.search(found[2])
    return Stored(found[2], name, int(found[1]), shape, is_matrix)


def _gguf_block(keys: Keys, index: int, blocks: int, context: int) -> BlockLayout:
    own = keys.of_block(index, "attention.head_count", "attention.head_count_kv", "attention.compress_ratios")

    def count(key: str, default: int = 0) -> int:
        return own.count(key, default, least=0)

    pattern = keys.get("attention.sliding_window_pattern")
    if isinstance(pattern, list):
        slides = any(pattern[index : index + 1])
    elif type(pattern) is int:
        # Every nth block attends to the whole context, and with 0 none does.
        slides = pattern == 0 or (index + (not keys.get("starts_whole"))) % pattern > 0
    else:
        slides = False
    window = count("attention.sliding_window") if slides else 0
    return BlockLayout(
        heads=count("attention.head_count"),
        kv_heads=count("attention.head_count_kv", count("attention.head_count")),
        window=window if window < context else 0,
        shares_cache=index >= blocks - count("attention.shared_kv_layers"),
        picked_entries=count("attention.indexer.top_k"),
        pooled_tokens=count("attention.compress_ratios") or count("attention.indexer.kpool") or 1,
        state_size=count("ssm.state_size"),
        ngram_size=count("ple.ngram_size", 1),
    )


def _as_llama_cpp_caches(block: Block) -> Block:
    """An older file keeps latent attention's expansion whole. llama.cpp then caches whole keys and values."""
    mixer = block.mixer
    if not isinstance(mixer, LatentAttention) or all(shape.role != "attn_kv_b" for shape in mixer.tensors):
        return block
    cached = mixer.heads * (mixer.key_dim + mixer.value_dim)
    whole: dict[str, Any] = {**vars(mixer), "kind": "attention", "kv_values_per_token": cached}
    return replace(block, mixer=Attention(**whole))


def language_model_from_safetensors(path: Path) -> LanguageModel:
    """The text model of a checkpoint. Its ``config.json`` need only give what `Layout` holds."""
    tensors, folder = read_safetensors(path), path if path.is_dir() else path.parent
    config_path = folder / "config.json"
    if not config_path.is_file():
        raise InputError(f"{path}: its config.json must lie beside it, for the heads and the context length.")
    is_standard = path.is_dir() or re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", path.name)
    if not path.is_dir() and re.search(r"-\d+-of-\d+$", path.stem):
        tensors = read_safetensors(folder)
    config = read_document(config_path, allow_infinity=True).mapping()
    keys = text_keys(config, str(config_path))
    shapes = dict(_logical_shapes(tensors))
    if keys.model_type in _INPUT_FIRST:
        shapes = {key: shape[::-1] if ".c_" in key else shape for key, shape in shapes.items()}
    stored = named_weights(shapes, keys)
    if keys.get("multi_query"):
        keys = keys.overridden({"num_key_value_heads": 1})
    found = max((entry.block for entry in stored if entry.block is not None), default=0) + 1
    layout = read_layout(keys, has_towers=has_towers(config), blocks=found)
    # Blocks past the config's number are a speculative head.
    stored = [entry for entry in stored if (entry.block or 0) < len(layout.blocks)] + rotary_factors(keys)
    name = folder.resolve().name if is_standard else path.stem
    return assemble_model(stored, layout, name=name, source=str(path.absolute()), place=str(path))


def _logical_shapes(tensors: Mapping[str, StoredTensor]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each weight's name and shape as they were before any quantising packed it."""
    for key, tensor in tensors.items():
        module, _, last = key.rpartition(".")
        shape = tensor.shape
        if last in ("weight_packed", "qweight") or (last == "weight" and tensor.dtype == "U8"):
            yield f"{module}.weight", _unpacked(module, tensor, tensors)
        elif key.endswith("_proj_blocks") and len(shape) == 4:
            # MXFP4 as gpt-oss stores it: [expert, output, group, two values a byte].
            yield key.removesuffix("_blocks"), (*shape[:2], 2 * shape[2] * shape[3])
        elif not _SCALES.search(key):
            yield key, shape


def _unpacked(module: str, tensor: StoredTensor, tensors: Mapping[str, StoredTensor]) -> tuple[int, ...]:
    def beside(name: str, dimensions: int) -> Any:
        found = tensors.get(f"{module}.{name}")
        return found if found and len(found.shape) == dimensions and all(found.shape) else None

    if len(tensor.shape) == 2:
        rows, columns = tensor.shape
        if (stated := beside("weight_shape", 1)) and stated.dtype in ("I32", "I64"):
            numbers = np.fromfile(stated.path, f"<i{int(stated.dtype[1:]) // 8}", 2, offset=stated.offset)
            if len(numbers) == 2 and numbers.min() > 0:
                return tuple(numbers.tolist())
        if tensor.dtype == "U8" and beside("weight_scale", 2):
            return rows, 2 * columns
        if (scales := beside("scales", 2)) and (zeros := beside("qzeros", 2)):
            # AWQ packs the outputs, and GPTQ the inputs. Both pack their zero points as tightly.
            outputs = scales.shape[1]
            return outputs, rows if columns != outputs else rows * outputs // zeros.shape[1]
    raise InputError(
        f"{tensor.path}: the shape of the packed weight {quoted(module)} cannot be told. "
        "Use the 16-bit checkpoint."
    )
