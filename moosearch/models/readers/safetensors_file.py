"""The tensors of a safetensors checkpoint, from its headers alone."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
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
    """safetensors checks the header against the file's size, and lists the tensors. No weight is read."""
    from safetensors import SafetensorError, safe_open

    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(_LENGTH_BYTES + 1)
        with safe_open(path, framework="numpy") as opened:
            slices = {name: opened.get_slice(name) for name in opened.offset_keys()}
            entries = {name: (part.get_dtype(), tuple(part.get_shape())) for name, part in slices.items()}
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from None
    except SafetensorError as error:
        raise InputError(f"{path}: {_cause(start, error)}") from None

    # The library gives no offsets, and cannot hand bfloat16 to NumPy. The format allows no gaps, so the
    # tensors lie one after the other up to the end of the file.
    sizes = {name: math.prod(shape) * _bits(dtype) // 8 for name, (dtype, shape) in entries.items()}
    tensors, offset = {}, size - sum(sizes.values())
    for name, (dtype, shape) in entries.items():
        tensors[name] = StoredTensor(path, dtype, shape, offset)
        offset += sizes[name]
    return tensors


def _bits(dtype: str) -> int:
    """The width of a type, which is the first number in its name.

    >>> _bits("BF16"), _bits("F8_E4M3"), _bits("F4"), _bits("BOOL")
    (16, 8, 4, 8)
    """
    width = re.search(r"\d+", dtype)
    return int(width[0]) if width else 8


def _cause(start: bytes, error: Exception) -> str:
    """Why the library refused a file that begins with ``start``, in a user's terms."""
    if start.startswith(b"version "):
        return 'this is a Git LFS pointer, not the weights. Run "git lfs pull".'
    if start[_LENGTH_BYTES:] != b"{":
        return "not a safetensors file."
    reason = str(error).rpartition("header: ")[2]
    return f"truncated or damaged: safetensors says {quoted(reason)}. Download it again."
