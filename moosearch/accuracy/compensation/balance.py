"""Scales for a matrix's columns that make its rounding cheaper, and that the step before it takes back.

The weights of a group share one step size, so each gets about the same error, although the columns with large
inputs pay most for theirs. Multiplying such a column by s, and dividing its input by s, cuts that cost by s²
and widens the group's step a little. The idea is AWQ's (Lin et al., arXiv:2306.00978), here without a search.
With inputs of mean square h and weights of mean square w, the loss is (sum of h / s²) x (sum of w s²), which
is least at s = (h / w)^(1/4). Compensation and the search for scales already win some of that, so the power
is lower.

The input is divided where it is made: in the norm before it, or in the rows of the up projection. That leaves
the model's function as it was only if nothing else reads that input, so it is done for known architectures
alone.
"""

from dataclasses import dataclass
from typing import Any

from moosearch.accuracy.compensation.feedback import FLOOR
from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

POWER = 1 / 8
#: No scale is further from 1 than this, so that a 16-bit tensor holds the result well.
_LARGEST_SCALE = 8.0
#: Their blocks are a norm and attention, then a norm and an MLP or routed experts, with nothing in between.
#: For each, llama.cpp gave the same predictions for a balanced 16-bit file as for the original.
ARCHITECTURES = (
    *("llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "granite", "granitemoe"),
    *("gemma2", "gemma3_text", "gpt2"),
)


@dataclass(frozen=True)
class Joint:
    """A place in a block where a scale can pass from one tensor to others. All are GGUF's roles."""

    #: Makes the input, and has an entry or a row for each of its channels.
    maker: str
    readers: tuple[str, ...]
    #: A role that the block must have. An up projection is only linear in a gated MLP.
    needs: str | None = None


JOINTS = (
    Joint("attn_norm", ("attn_q", "attn_k", "attn_v", "attn_qkv")),
    Joint("ffn_norm", ("ffn_gate", "ffn_up", "ffn_gate_exps", "ffn_up_exps", "ffn_gate_inp")),
    Joint("ffn_up", ("ffn_down",), needs="ffn_gate"),
    Joint("ffn_up_exps", ("ffn_down_exps",), needs="ffn_gate_exps"),
)


def joint_scales(statistics: Statistics, block: int | None, joint: Joint) -> Any:
    """[expert or 1, column]: what the readers' columns are multiplied by. None where nothing is balanced."""
    readers = _readers(statistics.model, block, joint)
    moments = statistics.moments(readers[0]) if readers else None
    if moments is None:
        return None
    inputs = moments.diagonal
    # Each reader counts alike, whatever the size of its weights.
    squares = [statistics.column_norms(reader).square() for reader in readers]
    weights: Any = sum(of_reader / of_reader.mean().clamp(min=1e-30) for of_reader in squares)
    if joint.needs is None:
        # One norm serves all the experts.
        inputs, weights = (moments.tokens @ inputs)[None], weights.mean(0, keepdim=True)
    inputs = inputs + FLOOR * inputs.median(1, keepdim=True).values
    scales = (inputs / weights) ** POWER
    scales = scales / scales.median(1, keepdim=True).values
    # An expert that no token reached has no figures, and stays as it is.
    return scales.nan_to_num(1.0).clamp(1 / _LARGEST_SCALE, _LARGEST_SCALE)


def column_scales(statistics: Statistics, tensor: Tensor) -> Any:
    """The `joint_scales` of the joint that ``tensor`` reads from, or None."""
    for joint in JOINTS:
        if tensor.shape.role in joint.readers:
            return joint_scales(statistics, tensor.block, joint)
    return None


def _readers(model: LanguageModel, block: int | None, joint: Joint) -> list[Tensor]:
    if block is None or model.architecture not in ARCHITECTURES:
        return []
    tensors = {tensor.shape.role: tensor for tensor in model.tensors if tensor.block == block}
    if joint.needs and joint.needs not in tensors:
        return []
    return [tensors[role] for role in joint.readers if role in tensors]
