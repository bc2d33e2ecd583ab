"""The tensors of a safetensors checkpoint, from its headers alone."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.errors import InputError
from moosearch.inputs.documents import MAX_JSON_BYTES, parse_json, read_document
from moosearch.inputs.names import quoted

_LENGTH_BYTES = 8
_FLOAT_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class StoredTensor:
    """Where one tensor lies."""

    path: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int

    @property
    def is_float(self) -> bool:
        """Whether it holds plain numbers of 16 bits or more."""
        return self.dtype in _FLOAT_TYPES

    def read(self) -> NDArray[np.float32]:
        if not self.is_float:
            raise InputError(f"{self.path}: holds {quoted(self.dtype)} weights. Use the 16-bit checkpoint.")
        values = np.fromfile(self.path, _FLOAT_TYPES[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":
            # NumPy has no bfloat16, which is the upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


def read_safetensors(path: Path) -> dict[str, StoredTensor]:
    """The tensors of one file, or of the checkpoint in a folder, which may be in shards."""
    tensors: dict[str, StoredTensor] = {}
    for file in _checkpoint_files(path) if path.is_dir() else [path]:
        for name, tensor in _read_header(file).items():
            if tensors.setdefault(name, tensor) is not tensor:
                raise InputError(f"{file}: the tensor {quoted(name)} is also in {tensors[name].path.name}.")
    return tensors


def _checkpoint_files(folder: Path) -> list[Path]:
    # Some publishers put a second copy of the weights, under other names, beside the standard files.
    if (single := folder / "model.safetensors").is_file():
        return [single]
    if (index := folder / "model.safetensors.index.json").is_file():
        shards = read_document(index).mapping().get("weight_map")
        if not isinstance(shards, dict) or not shards:
            raise InputError(f'{index}: it has no "weight_map" from tensors to files.')
        return sorted({folder / Path(str(name)).name for name in shards.values()})
    if files := sorted(folder.glob("*.safetensors")):
        return files
    raise InputError(f"{folder}: holds no .safetensors file. Pickled weights (.bin, .pt) are never loaded.")


def _read_header(path: Path) -> dict[str, StoredTensor]:
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(_LENGTH_BYTES + 1)
            length = int.from_bytes(start[:_LENGTH_BYTES], "little")
            if start.startswith(b"version "):
                raise InputError(f'{path}: this is a Git LFS pointer, not the weights. Run "git lfs pull".')
            if start[_LENGTH_BYTES:] != b"{" or not 2 <= length <= MAX_JSON_BYTES:
                raise InputError(f"{path}: not a safetensors file.")
            if _LENGTH_BYTES + length > size:
                raise InputError(f"{path}: truncated: it ends inside its header. Download it again.")
            text = "{" + file.read(length - 1).decode(errors="replace")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None

    tensors, data_start = {}, _LENGTH_BYTES + length
    for name, entry in parse_json(text, str(path)).mapping().items():
        if name == "__metadata__":
            continue
        if not _is_whole(entry):
            raise InputError(f"{path}: damaged: the type, shape and place of {quoted(name)} do not agree.")
        begin, end = (data_start + offset for offset in entry["data_offsets"])
        if end > size:
            raise InputError(
                f"{path}: truncated: it has {size:,} bytes, and {quoted(name)} ends at {end:,}. "
                "Download it again."
            )
        tensors[name] = StoredTensor(path, entry["dtype"], tuple(entry["shape"]), begin)
    return tensors


def _is_whole(entry: Any) -> bool:
    try:
        dtype, shape, (begin, end) = entry["dtype"], list(entry["shape"]), entry["data_offsets"]
    except (KeyError, TypeError, ValueError):
        return False
    if not isinstance(dtype, str) or any(type(n) is not int or n < 0 for n in (*shape, begin, end)):
        return False
    if dtype not in _FLOAT_TYPES:
        return True
    return bool(end - begin == math.prod(shape) * np.dtype(_FLOAT_TYPES[dtype]).itemsize)
