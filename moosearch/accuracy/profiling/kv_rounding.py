"""What each format of the KV cache does to keys and values."""

from typing import Any

from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.rounding import round_activations
from moosearch.inputs.extras import require

_GGML_GROUP, _ROTATED_WIDTH = 32, 64
_LARGEST_FP8 = 448.0


def can_round_cache(kv_format: str) -> bool:
    return kv_format in ("FP8", "INT8", "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0")


def cache_error(kv_format: str, values: Any, are_keys: bool) -> Any:
    """What storing [head, token, width] ``values`` in ``kv_format`` adds to them."""
    torch = require("torch", "profile")
    if kv_format == "FP8":
        # vLLM's scale is 1 unless the checkpoint brings one.
        return values.cpu().clamp(-_LARGEST_FP8, _LARGEST_FP8).to(torch.float8_e4m3fn).to(values) - values
    if kv_format == "INT8":
        return round_activations("int8/token", values.contiguous()) - values
    width = values.shape[-1]
    # llama.cpp first spreads outlying channels with a Hadamard rotation, where the head's width allows.
    rotation = _hadamard(1 if width % _ROTATED_WIDTH else width & -width if are_keys else _ROTATED_WIDTH)
    rotated = (values.cpu().reshape(-1, len(rotation)) @ rotation).flatten()
    rows = torch.nn.functional.pad(rotated, (0, -len(rotated) % _GGML_GROUP)).reshape(-1, _GGML_GROUP)
    error = torch.from_numpy(ggml.round_trip(rows.numpy(), kv_format)) - rows
    return (
        (error.flatten()[: len(rotated)].reshape(-1, len(rotation)) @ rotation)
        .reshape(values.shape)
        .to(values)
    )


def _hadamard(size: int) -> Any:
    """The orthogonal one, which is its own inverse."""
    torch = require("torch", "profile")
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, matrix)
    return matrix
