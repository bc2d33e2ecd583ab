"""The files that a build leaves, written with the ``gguf`` package."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.accuracy.profiling.sample_text import WINDOW_TOKENS
from moosearch.compression.passes import Stored
from moosearch.compression.source import Source, block_of, read_stored
from moosearch.inputs.extras import require
from moosearch.inputs.storage import replacing
from moosearch.models.language import LanguageModel
from moosearch.models.narrowing import kept_widths, routed_experts
from moosearch.models.readers.gguf_file import GgufEntry, read_gguf_entries

# The writer sets the first of these itself, and the others would be wrong in the new file.
_REPLACED_KEYS = (
    "general.architecture",
    "general.file_type",
    "general.quantization_version",
    "general.alignment",
)
_REPLACED_PREFIXES = ("GGUF.", "split.", "quantize.")
_WIDTH_KEYS = ("feed_forward_length", "expert_feed_forward_length", "expert_shared_feed_forward_length")


def write_gguf(
    source: Source, tensors: Mapping[str, Stored], model: LanguageModel, dropped: Sequence[int], out: Path
) -> None:
    """Write ``tensors``, which go by their names in ``source``, with its metadata.

    That states the widths and the count of experts of ``model``, which may be narrowed. The blocks after a
    ``dropped`` one move up. ``out`` appears only once it is whole.
    """
    gguf = require("gguf", "gguf")
    entries = read_gguf_entries(source.shards[0])
    with _writer(out, entries["general.architecture"].value.decode()) as writer:
        _copy_metadata(_narrowed(entries, writer.arch, model), writer, dropped)
        writer.add_file_type(_file_type(tensors))
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        for name, stored in tensors.items():
            ggml_type = gguf.GGMLQuantizationType[stored.type_name]
            # With any type but bytes, the writer takes the shape to be in weights.
            writer.add_tensor_info(
                _renumbered(name, dropped), stored.shape, np.dtype(np.int8), stored.size_bytes, ggml_type
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for stored in tensors.values():
            writer.write_tensor_data(read_stored(stored))


def write_importance(statistics: Statistics, text_names: Sequence[str], out: Path) -> None:
    """The file that ``llama-imatrix`` would write for the same tokens."""
    with _writer(out, "imatrix") as writer:
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", list(text_names))
        writer.add_uint32("imatrix.chunk_count", math.ceil(statistics.tokens / WINDOW_TOKENS))
        writer.add_uint32("imatrix.chunk_size", WINDOW_TOKENS)
        for tensor in statistics.model.tensors:
            if tensor.block is not None and (moments := statistics.moments(tensor)):
                counts = moments.tokens[:, None].numpy().copy()
                writer.add_tensor(f"{tensor.name}.weight.in_sum2", moments.mean_squares.numpy() * counts)
                writer.add_tensor(f"{tensor.name}.weight.counts", counts)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


@contextlib.contextmanager
def _writer(out: Path, architecture: str) -> Iterator[Any]:
    with (
        replacing(out) as partial,
        contextlib.closing(require("gguf", "gguf").GGUFWriter(partial, architecture)) as writer,
    ):
        yield writer


def _narrowed(
    entries: Mapping[str, GgufEntry], architecture: str, model: LanguageModel
) -> dict[str, GgufEntry]:
    """The original's metadata, with the sizes of ``model``."""
    new = dict(entries)
    if not model.is_narrowed:
        return new
    widths = kept_widths(model.unpruned, model.narrowing.mlp_kept)
    sizes = dict.fromkeys(_WIDTH_KEYS, widths)
    sizes["expert_count"] = {routed_experts(model.unpruned): routed_experts(model)}
    for name, changes in sizes.items():
        if entry := entries.get(f"{architecture}.{name}"):
            value: Any
            if isinstance(entry.value, list):
                value = [changes.get(of_block, of_block) for of_block in entry.value]
            else:
                value = changes.get(entry.value, entry.value)
            new[f"{architecture}.{name}"] = replace(entry, value=value)
    new.pop("general.size_label", None)
    return new


def _copy_metadata(entries: Mapping[str, GgufEntry], writer: Any, dropped: Sequence[int]) -> None:
    kinds = require("gguf", "gguf").GGUFValueType
    prefix = f"{writer.arch}."
    depth = entries[f"{prefix}block_count"].value
    for key, entry in entries.items():
        if key in _REPLACED_KEYS or key.startswith(_REPLACED_PREFIXES):
            continue
        value = entry.value
        if key == f"{prefix}block_count":
            value -= len(dropped)
        elif key.startswith(prefix) and isinstance(value, list) and len(value) == depth:
            # A setting for each block, such as a hybrid's numbers of heads.
            value = [setting for index, setting in enumerate(value) if index not in dropped]
        if value != []:
            writer.add_key_value(key, value, kinds(entry.kind), sub_type=kinds(entry.item_kind))


def _renumbered(name: str, dropped: Sequence[int]) -> str:
    """
    >>> _renumbered("blk.5.attn_q.weight", [2, 7]), _renumbered("output.weight", [2, 7])
    ('blk.4.attn_q.weight', 'output.weight')
    """
    index = block_of(name)
    if index is None:
        return name
    return name.replace(str(index), str(index - sum(gone < index for gone in dropped)), 1)


def _file_type(tensors: Mapping[str, Stored]) -> Any:
    """The label that programs show for the file: that of the type which holds the most weights."""
    labels = require("gguf", "gguf").LlamaFileType.__members__
    weights: Counter[str] = Counter()
    for stored in tensors.values():
        weights[stored.type_name] += math.prod(stored.shape)
    [(commonest, _)] = weights.most_common(1)
    names = (f"MOSTLY_{commonest}", f"MOSTLY_{commonest}_M", f"MOSTLY_{commonest}_MOE", "ALL_F32")
    return next(labels[name] for name in names if name in labels)
