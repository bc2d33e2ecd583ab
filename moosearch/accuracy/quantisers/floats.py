"""Rounding to floats of 8 and 4 bits, with the scales of FP8, NVFP4 and the MX formats."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from moosearch.design.formats import Format

Singles = NDArray[np.float32]


@dataclass(frozen=True)
class SmallFloat:
    """A float without infinities, as the OCP's microscaling specification defines it."""

    mantissa_bits: int
    #: The exponent of the smallest normal number. Below that the steps stay the same.
    least_exponent: int
    largest: float

    def nearest(self, values: Singles) -> Singles:
        """Ties go to the even code, and what is too large to the largest.

        >>> E2M1.nearest(np.float32([0.2, 0.75, 2.5, -5.1, 9])).tolist()
        [0.0, 1.0, 2.0, -6.0, 6.0]
        """
        exponents = np.maximum(np.frexp(values)[1] - 1, self.least_exponent)
        steps = np.ldexp(np.float32(1), exponents - self.mantissa_bits)
        return np.asarray(np.clip(np.rint(values / steps) * steps, -self.largest, self.largest), np.float32)


E4M3 = SmallFloat(mantissa_bits=3, least_exponent=-6, largest=448.0)
E2M1 = SmallFloat(mantissa_bits=1, least_exponent=0, largest=6.0)


def round_trip(rows: Singles, fmt: Format) -> Singles:
    """[output, input] values as the float format ``fmt`` stores them."""
    code = E4M3 if fmt.bits == 8 else E2M1
    height, width = fmt.group_rows, fmt.group or rows.shape[1]
    # Zeros fill a last, short group without changing its scale.
    padded = np.pad(rows, ((0, -rows.shape[0] % height), (0, -rows.shape[1] % width))).astype(np.float32)
    groups = padded.reshape(len(padded) // height, height, -1, width)
    scales = _scales(np.abs(groups).max(axis=(1, 3), keepdims=True), code, fmt)
    scales[scales < np.finfo(np.float32).tiny] = 1
    rounded = code.nearest(groups / scales) * scales
    return rounded.reshape(padded.shape)[: rows.shape[0], : rows.shape[1]]


def _scales(peaks: Singles, code: SmallFloat, fmt: Format) -> Singles:
    """Each group's scale, from its largest magnitude."""
    if fmt.quantiser == "mx":
        # As in compressed-tensors, a peak from 1.75 times a power of 2 counts as the next power.
        mantissas, exponents = np.frexp(peaks)
        powers = exponents + (mantissas >= 0.875) - np.frexp(code.largest)[1]
        return np.asarray(np.ldexp(np.float32(1), powers))
    scales = peaks / np.float32(code.largest)
    if fmt.quantiser == "nvfp4":
        of_tensor = np.float32(max(float(scales.max()) / E4M3.largest, float(np.finfo(np.float32).tiny)))
        return E4M3.nearest(scales / of_tensor) * of_tensor
    return scales
