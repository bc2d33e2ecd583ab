"""The affine quantiser: real value = (code - zero point) x scale, with both taken from the data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from moosearch.errors import InputError

#: One scale for the whole tensor, for each slice of its first axis, or for each group of that many values
#: within such a slice.
Granularity = Literal["tensor", "channel"] | int

BIT_WIDTHS = (2, 3, 4, 5, 6, 7, 8, 16, 32)


@dataclass(frozen=True)
class Quantised:
    """Unsigned codes, one row for each scale and zero point."""

    codes: NDArray[np.unsignedinteger]
    scales: NDArray[np.floating]
    zero_points: NDArray[np.int64]
    shape: tuple[int, ...]
    bits: int
    symmetric: bool

    def dequantise(self) -> NDArray[np.floating]:
        """The values that the codes stand for, in the original shape."""
        steps = self.codes.astype(self.scales.dtype)
        steps -= self.zero_points[:, None].astype(self.scales.dtype)
        steps *= self.scales[:, None]
        return steps.reshape(self.shape)


def quantise(
    values: ArrayLike,
    bits: int,
    *,
    per: Granularity = "tensor",
    symmetric: bool = False,
    full_range: bool = False,
) -> Quantised:
    """Round ``values`` to ``bits`` bits.

    The range always takes in 0, so that the zero point is a valid code and constant data survives.
    A symmetric range has one negative code to spare. ``full_range`` uses it for finer steps, as
    compressed-tensors does, and the largest value then moves by half a step.

    >>> result = quantise([-1.0, 0.0, 0.26, 0.5], 4)
    >>> result.codes.tolist(), result.zero_points.tolist(), result.scales.round(6).tolist()
    ([[0, 10, 13, 15]], [10], [0.1])
    """
    if bits not in BIT_WIDTHS:
        raise InputError(f"cannot quantise to {bits} bits. Choose from {', '.join(map(str, BIT_WIDTHS))}.")
    array = np.asarray(values)
    # Single precision halves the memory that a large matrix needs, but cannot tell wider codes apart.
    is_single = array.dtype in (np.float16, np.float32) and bits <= 8
    rows = _rows(array.astype(np.float32 if is_single else np.float64, copy=False), per)
    low = np.minimum(rows.min(axis=1), 0)
    high = np.maximum(rows.max(axis=1), 0)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise InputError("cannot quantise data that holds NaN or infinite values.")

    top_code = 2**bits - 1
    # Dividing before subtracting keeps a range near the largest float finite.
    steps_from_zero = top_code / 2 if full_range else top_code // 2
    scales = np.maximum(high, -low) / steps_from_zero if symmetric else high / top_code - low / top_code
    scales[scales < np.finfo(scales.dtype).tiny] = 1
    zero_points = np.full(len(rows), 2 ** (bits - 1)) if symmetric else np.rint(-low / scales)
    codes = np.rint(rows / scales[:, None])
    codes += zero_points[:, None].astype(codes.dtype)
    packed = np.clip(codes, 0, top_code, out=codes).astype(np.min_scalar_type(top_code))
    return Quantised(packed, scales, zero_points.astype(np.int64), array.shape, bits, symmetric)


def round_trip(
    values: ArrayLike, bits: int, *, per: Granularity = "tensor", symmetric: bool = False
) -> NDArray[np.float32]:
    """``values`` as a model that stores them in ``bits`` bits sees them."""
    return quantise(values, bits, per=per, symmetric=symmetric).dequantise().astype(np.float32, copy=False)


def _rows(array: NDArray[np.floating], per: Granularity) -> NDArray[np.floating]:
    if array.size == 0:
        raise InputError("cannot quantise empty data.")
    if per == "tensor":
        return array.reshape(1, -1)
    channels = array.reshape(len(array) if array.ndim > 1 else 1, -1)
    if per == "channel":
        return channels
    if not isinstance(per, int) or per < 1 or channels.shape[1] % per:
        raise InputError(f"rows of {channels.shape[1]} values cannot be cut into groups of {per}.")
    return channels.reshape(-1, per)
