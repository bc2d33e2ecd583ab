"""What each format really does to weights and to a layer's input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.quantisers import affine, floats, ggml
from moosearch.design.formats import Format, family_formats


def round_weights(
    rows: NDArray[np.float32], fmt: Format, importance: NDArray[np.float32] | None = None
) -> NDArray[np.float32]:
    """[output, input] weights as ``fmt`` stores them. Only llama.cpp's formats heed ``importance``."""
    if fmt.is_lossless:
        return rows
    if fmt.quantiser == "ggml":
        return ggml.round_trip(rows, fmt.name, importance)
    if fmt.number == "float":
        return floats.round_trip(rows, fmt)
    columns = rows.shape[1]
    # Zeros fill a last, short group without changing its scale.
    padded = np.pad(rows, ((0, 0), (0, -columns % (fmt.group or 1))))
    quantised = affine.quantise(
        padded,
        fmt.bits,
        per=fmt.group or "channel",
        symmetric=fmt.quantiser != "affine-offset",
        full_range=fmt.quantiser == "affine-full",
    )
    return quantised.dequantise()[:, :columns].astype(np.float32, copy=False)


def activation_rounding(fmt: Format) -> str | None:
    """The name under which `round_activations` knows what ``fmt`` does to a layer's input."""
    return fmt.activations and f"{fmt.activations}/{fmt.activation_scope}"


def round_activations(rounding: str, values: Any) -> Any:
    """A PyTorch tensor with a row for each token, rounded as `activation_rounding` named."""
    number, _, scope = rounding.partition("/")
    rows = values.detach().float().cpu().numpy().reshape(-1, values.shape[-1])
    if not number.startswith("int"):
        # Inputs are rounded as the weights of the format of that name are, with a token for a row.
        like = family_formats("compressed-tensors")[number.upper()]
        return values.new_tensor(floats.round_trip(rows, like)).view_as(values)
    bits = int(number.removeprefix("int"))
    if scope == "tensor":
        return values.new_tensor(affine.round_trip(rows, bits)).view_as(values)
    return values.new_tensor(affine.round_trip(rows, bits, per="channel", symmetric=True)).view_as(values)
