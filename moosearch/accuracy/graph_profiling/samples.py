"""A user's sample inputs for an ONNX model, cut into the batches that the model takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.arrays import NamedArrays
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import lookup, quoted
from moosearch.inputs.storage import MAX_ARRAY_BYTES, read_arrays
from moosearch.inputs.text import PathLike
from moosearch.models.readers.onnx_file import axis_sizes, data_inputs

#: Each batch is run once for every weight and activation, and a few dozen settle the figures.
MAX_BATCHES = 1024

Feed = NamedArrays


@dataclass(frozen=True)
class Samples:
    feeds: list[Feed]
    #: The sizes that they give the model's dynamic dimensions.
    dimensions: dict[str, int]


def read_samples(path: PathLike, proto: Any) -> Samples:
    """Read a ``.npy``, or an ``.npz`` with an array for each input. Samples lie along the first axis."""
    inputs = data_inputs(proto)
    arrays = _read(Path(path).expanduser())
    try:
        if len(inputs) == len(arrays) == 1:
            arrays = {inputs[0].name: next(iter(arrays.values()))}
        batches = {value.name: _batches(lookup(value.name, arrays, "array"), value) for value in inputs}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    counts = sorted({len(array) for array in batches.values()})
    if len(counts) != 1:
        raise InputError(f"{path}: the arrays must hold equally many samples, but make {counts} batches.")
    if counts[0] > MAX_BATCHES:
        raise InputError(f"{path}: {counts[0]:,} batches are more than the limit of {MAX_BATCHES:,}.")
    dimensions = {
        axis: size
        for value in inputs
        for axis, size in zip(axis_sizes(value), batches[value.name].shape[1:], strict=True)
        if isinstance(axis, str)
    }
    return Samples(
        [{name: array[row, ...] for name, array in batches.items()} for row in range(counts[0])], dimensions
    )


def _read(path: Path) -> Feed:
    if path.suffix.lower() != ".npy":
        return read_arrays(path)
    try:
        # Mapped, so that a header which claims more than the file holds costs nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path}: damaged, or not a plain array ({error}).") from None
    if array.nbytes > MAX_ARRAY_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_ARRAY_BYTES / 1e9:g} GB.")
    return {"samples": array}


def _batches(array: NDArray[Any], value: Any) -> NDArray[Any]:
    """``array`` with one more axis in front than the input ``value`` has, and in its type."""
    axes, given = axis_sizes(value), list(array.shape)
    wanted = require("onnx", "onnx").helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    if not np.can_cast(array.dtype, wanted, "same_kind"):
        raise InputError(f"the input {quoted(value.name)} takes {wanted}, not {array.dtype}.")
    if array.size == 0 or not np.isfinite(array).all():
        raise InputError(f"the samples for {quoted(value.name)} are empty, or hold NaN or infinite values.")
    if axes and array.ndim == len(axes):
        size = axes[0] if isinstance(axes[0], int) else 1
        array = array.reshape(-1, size, *array.shape[1:]) if len(array) % size == 0 else array
    pairs = zip(axes, array.shape[1:], strict=False)
    if array.ndim != len(axes) + 1 or any(isinstance(axis, int) and axis != size for axis, size in pairs):
        raise InputError(
            f"the input {quoted(value.name)} takes the shape {axes}, which samples of {given} do not fit."
        )
    return np.ascontiguousarray(array, dtype=wanted)
