"""A 16-bit GGUF file straight from a Llama or GPT-2 checkpoint, one tensor in memory at a time."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.deploy.export.gguf_vocabulary import add_vocabulary
from moosearch.deploy.export.llama_converter import CONVERTER_ADVICE
from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted
from moosearch.inputs.storage import replacing
from moosearch.models.language import LanguageModel
from moosearch.models.readers.safetensors_file import StoredTensor, read_safetensors

_GGUF_ARCHITECTURES = {"llama": "llama", "mistral": "llama", "gpt2": "gpt2"}
# Constants that some checkpoints store, and that llama.cpp computes itself.
_BUFFERS = (".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq")


def is_convertible(model: LanguageModel) -> bool:
    return model.architecture in _GGUF_ARCHITECTURES


def require_convertible(model: LanguageModel) -> None:
    if not is_convertible(model):
        raise InputError(
            f"only {', '.join(_GGUF_ARCHITECTURES)} checkpoints are converted here, and {model.name} is "
            f"{quoted(model.architecture)}. {CONVERTER_ADVICE}"
        )


def convert_checkpoint(model: LanguageModel, folder: Path, out: Path) -> None:
    """Write ``model``, whose checkpoint is in ``folder``, to ``out``."""
    require_convertible(model)
    gguf = require("gguf", "gguf")
    config = read_document(folder / "config.json").mapping()
    architecture = _GGUF_ARCHITECTURES[model.architecture]
    stored = _named_tensors(model, folder, architecture)
    shapes = {f"{tensor.name}.weight": (tensor.shape.rows, tensor.shape.columns) for tensor in model.tensors}
    if missing := [name for name in shapes if name not in stored]:
        raise InputError(f"{folder}: the checkpoint has no weights for {missing[0]}.")
    with replacing(out) as partial:
        writer = gguf.GGUFWriter(partial, architecture)
        try:
            _add_sizes(writer, model)
            factors = _add_llama_settings(writer, model, config) if architecture == "llama" else None
            if architecture == "gpt2":
                writer.add_layer_norm_eps(config.get("layer_norm_epsilon", 1e-5))
            add_vocabulary(writer, folder, config, model.vocabulary)
            for name, tensor in stored.items():
                dtype = np.dtype(np.float16 if name in shapes else np.float32)
                shape = shapes.get(name, tensor.shape)
                writer.add_tensor_info(name, shape, dtype, math.prod(shape) * dtype.itemsize)
            if factors is not None:
                writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name, tensor in stored.items():
                values = _in_gguf_order(model, name, tensor.read())
                if values.shape != shapes.get(name, values.shape):
                    raise InputError(
                        f"{tensor.path}: {name} is {values.shape}, not {shapes[name]} as configured."
                    )
                writer.write_tensor_data(np.ascontiguousarray(values, np.float16 if name in shapes else None))
            if factors is not None:
                writer.write_tensor_data(factors)
        finally:
            writer.close()


def _named_tensors(model: LanguageModel, folder: Path, architecture: str) -> dict[str, StoredTensor]:
    gguf = require("gguf", "gguf")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], len(model.blocks))
    named = {}
    for key, tensor in read_safetensors(folder).items():
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if key.endswith(_BUFFERS) or (name == "output.weight" and model.tied):
            continue
        if name is None:
            raise InputError(f"{tensor.path}: {quoted(key)} has no place in a GGUF file. {CONVERTER_ADVICE}")
        named[name] = tensor
    return named


def _in_gguf_order(model: LanguageModel, name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
    if model.architecture == "gpt2":
        # GPT-2 stores the matrices of its blocks with the input first.
        return values.T if name.startswith("blk.") else values
    if ".attn_q." in name or ".attn_k." in name:
        # Rotary pairs are half a head apart in transformers, and side by side in llama.cpp.
        half_heads = values.reshape(-1, 2, model.attentions[0].key_dim // 2, *values.shape[1:])
        return half_heads.swapaxes(1, 2).reshape(values.shape)
    return values


def _add_sizes(writer: Any, model: LanguageModel) -> None:
    block = model.attentions[0]
    writer.add_name(model.name)
    writer.add_file_type(require("gguf", "gguf").LlamaFileType.MOSTLY_F16)
    writer.add_block_count(len(model.blocks))
    writer.add_context_length(model.max_context)
    writer.add_embedding_length(model.hidden_size)
    writer.add_feed_forward_length(next(s.columns for s in model.tensor_shapes if s.role == "ffn_down"))
    writer.add_head_count(block.heads)
    writer.add_head_count_kv(block.kv_heads)
    writer.add_key_length(block.key_dim)
    writer.add_value_length(block.value_dim)


def _add_llama_settings(
    writer: Any, model: LanguageModel, config: dict[str, Any]
) -> NDArray[np.float32] | None:
    """Add the norm's and the rotary settings, and return the rotary frequency factors if there are any."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base, head_dim = rope.get("rope_theta", config.get("rope_theta", 10_000.0)), model.attentions[0].key_dim
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-6))
    writer.add_rope_dimension_count(head_dim)
    writer.add_rope_freq_base(base)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return None
    if kind != "llama3":
        raise InputError(f"the rotary scaling {quoted(kind)} is not converted here. {CONVERTER_ADVICE}")
    # Waves that turn often within the original context stay as they are, and slow ones are stretched.
    frequencies = base ** (-np.arange(0, head_dim, 2) / head_dim)
    turns = rope.get("original_max_position_embeddings", 8192) * frequencies / (2 * np.pi)
    limits = (rope.get("low_freq_factor", 1.0), rope.get("high_freq_factor", 4.0))
    return np.asarray(1 / np.interp(turns, limits, (1 / rope.get("factor", 8.0), 1)), dtype=np.float32)
