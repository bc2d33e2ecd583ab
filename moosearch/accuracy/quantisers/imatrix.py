"""The importance matrix that ``llama-imatrix`` writes: the mean square of each input of each tensor."""

import io
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from moosearch.errors import InputError
from moosearch.inputs.text import read_bytes
from moosearch.models.language import LanguageModel
from moosearch.models.readers.gguf_file import read_gguf

MAX_IMATRIX_BYTES = 2_000_000_000

Importance = dict[str, NDArray[np.float32]]


def read_imatrix(path: Path, model: LanguageModel) -> Importance:
    """[expert, column] for each tensor that the file covers, from GGUF or from the older binary format."""
    content = read_bytes(path, MAX_IMATRIX_BYTES)
    try:
        entries = _from_gguf(path, content) if content.startswith(b"GGUF") else _from_binary(content)
    except InputError:
        raise
    except (struct.error, ValueError, KeyError):
        raise InputError(f"{path}: truncated, or not an importance matrix from llama-imatrix.") from None
    importance = {}
    for tensor in model.tensors:
        if (values := entries.pop(f"{tensor.name}.weight", None)) is None:
            continue
        if values.size != tensor.shape.experts * tensor.shape.columns:
            raise InputError(
                f"{path}: made for another model: {tensor.name} has another width in {model.name}."
            )
        if not np.isfinite(values).all():
            raise InputError(f"{path}: damaged: {tensor.name} has values that are not finite.")
        importance[tensor.name] = values.reshape(tensor.shape.experts, -1).astype(np.float32)
    if not importance:
        raise InputError(f"{path}: not an importance matrix for {model.name}: it covers none of its tensors.")
    return importance


def _from_gguf(path: Path, content: bytes) -> Importance:
    tensors = read_gguf(path).tensors

    def values(name: str) -> NDArray[np.float32]:
        return np.frombuffer(content, "<f4", tensors[name].stored_bytes // 4, tensors[name].offset)

    entries = {}
    for name in (key.removesuffix(".in_sum2") for key in tensors if key.endswith(".in_sum2")):
        counts = values(f"{name}.counts")[:, None]
        sums = values(f"{name}.in_sum2").reshape(len(counts), -1)
        # llama-quantize weighs all columns alike for an expert that no token reached.
        entries[name] = np.where(counts > 0, sums / np.maximum(counts, 1), np.float32(1))
    return entries


def _from_binary(content: bytes) -> Importance:
    stream = io.BytesIO(content)

    def count() -> int:
        return int(struct.unpack("<I", stream.read(4))[0])

    entries = {}
    for _ in range(count()):
        name, calls, length = stream.read(count()).decode(), count(), count()
        entries[name] = np.frombuffer(stream.read(4 * length), "<f4", length) / np.float32(max(calls, 1))
    return entries
