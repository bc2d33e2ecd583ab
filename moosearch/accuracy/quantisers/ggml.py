"""Rounding to llama.cpp's formats, by llama.cpp's own library where it is installed."""

import ctypes
import ctypes.util
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.errors import MissingExtraError
from moosearch.inputs.extras import require

INSTALL_ADVICE = (
    'Install llama.cpp, such as with "conda install -c conda-forge llama.cpp", and put it on PATH.'
)

_LIBRARY_PATTERNS = ("libggml-base.so*", "libggml-base*.dylib", "ggml-base.dll")
# The formats that the gguf package rounds bit for bit as the library does without an importance matrix.
_IN_PYTHON = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4")


def can_round(type_name: str, *, weighted: bool = False) -> bool:
    """Whether `round_trip` works here for this format, with an importance matrix if ``weighted``."""
    return _library() is not None or (type_name in _IN_PYTHON and not weighted)


def round_trip(
    rows: NDArray[np.float32], type_name: str, importance: NDArray[np.float32] | None = None
) -> NDArray[np.float32]:
    """``rows`` as ``llama-quantize`` would store them. ``importance`` has a weight for each column."""
    return dequantise(quantise(rows, type_name, importance), type_name)


def quantise(
    rows: NDArray[np.float32], type_name: str, importance: NDArray[np.float32] | None = None
) -> NDArray[np.uint8]:
    """The [row, byte] that ``llama-quantize`` would write for ``rows``."""
    if not can_round(type_name, weighted=importance is not None):
        raise MissingExtraError(f"Rounding to {type_name} needs llama.cpp's ggml library. {INSTALL_ADVICE}")
    gguf = require("gguf", "gguf")
    ggml_type = gguf.GGMLQuantizationType[type_name]
    rows = np.ascontiguousarray(rows, dtype=np.float32)
    # This also refuses rows that do not fill whole blocks, on which the library would abort the process.
    byte_shape = gguf.quant_shape_to_byte_shape(rows.shape, ggml_type)
    if (library := _library()) is None:
        packed = gguf.quantize(rows, ggml_type)
    else:
        packed = np.empty(byte_shape, dtype=np.uint8)
        weights = None
        if importance is None and library.ggml_quantize_requires_imatrix(ggml_type):
            # An importance matrix may leave a tensor out, and the library would then abort the process.
            importance = np.ones(rows.shape[1], dtype=np.float32)
        if importance is not None:
            importance = np.ascontiguousarray(importance, dtype=np.float32).reshape(rows.shape[1])
            weights = importance.ctypes.data
        library.ggml_quantize_chunk(ggml_type, rows.ctypes.data, packed.ctypes.data, 0, *rows.shape, weights)
    return np.asarray(packed, dtype=np.uint8)


def dequantise(packed: NDArray[np.uint8], type_name: str) -> NDArray[np.float32]:
    gguf = require("gguf", "gguf")
    return np.asarray(gguf.dequantize(packed, gguf.GGMLQuantizationType[type_name]), dtype=np.float32)


@cache
def _library() -> Any:
    """The ggml library beside ``llama-quantize``, or else the system's, or None."""
    candidates: list[str | None] = []
    if program := shutil.which("llama-quantize"):
        beside = Path(program).resolve().parent
        for folder in (beside, beside.parent / "lib", beside.parent / "lib64"):
            candidates += [
                str(path) for pattern in _LIBRARY_PATTERNS for path in sorted(folder.glob(pattern))
            ]
    for candidate in filter(None, candidates or [ctypes.util.find_library("ggml-base")]):
        try:
            library = ctypes.CDLL(candidate)
        except OSError:
            continue
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        library.ggml_quantize_chunk.argtypes = (ctypes.c_int, pointer, pointer, count, count, count, pointer)
        library.ggml_quantize_chunk.restype = ctypes.c_size_t
        library.ggml_quantize_requires_imatrix.restype = ctypes.c_bool
        return library
    return None
