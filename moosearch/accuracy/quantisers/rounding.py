"""What each format really does to weights and to a layer's input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.quantisers import affine, ggml
from moosearch.design.formats import Format
from moosearch.inputs.extras import require

_LARGEST_FP8 = 448.0


def round_weights(
    rows: NDArray[np.float32], fmt: Format, importance: NDArray[np.float32] | None = None
) -> NDArray[np.float32]:
    """[output, input] weights as ``fmt`` stores them. Only llama.cpp's formats heed ``importance``."""
    if fmt.is_lossless:
        return rows
    if fmt.quantiser == "ggml":
        return ggml.round_trip(rows, fmt.name, importance)
    if fmt.quantiser == "fp8":
        return np.asarray(_to_fp8(require("torch", "profile").from_numpy(rows)))
    columns = rows.shape[1]
    # Zeros fill a last, short group without changing its scale.
    padded = np.pad(rows, ((0, 0), (0, -columns % (fmt.group or 1))))
    quantised = affine.quantise(
        padded,
        fmt.bits,
        per=fmt.group or "channel",
        symmetric=True,
        full_range=fmt.quantiser == "affine-full",
    )
    return quantised.dequantise()[:, :columns].astype(np.float32, copy=False)


def activation_rounding(fmt: Format) -> str | None:
    """The name under which `round_activations` knows what ``fmt`` does to a layer's input."""
    return fmt.activations and f"{fmt.activations}/{fmt.activation_scope}"


def round_activations(rounding: str, values: Any) -> Any:
    """A PyTorch tensor with a row for each token, rounded as `activation_rounding` named."""
    number, _, scope = rounding.partition("/")
    if number == "fp8":
        return _to_fp8(values)
    rows = values.detach().float().cpu().numpy().reshape(-1, values.shape[-1])
    bits = int(number.removeprefix("int"))
    if scope == "tensor":
        return values.new_tensor(affine.round_trip(rows, bits)).view_as(values)
    return values.new_tensor(affine.round_trip(rows, bits, per="channel", symmetric=True)).view_as(values)


def _to_fp8(values: Any) -> Any:
    """E4M3, with a scale for each row."""
    torch = require("torch", "profile")
    rows = values.float().cpu()
    scales = rows.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(torch.float32).eps) / _LARGEST_FP8
    return ((rows / scales).to(torch.float8_e4m3fn).float() * scales).to(values)
