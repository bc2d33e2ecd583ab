"""Sensitivities guessed from a model's shapes alone. ``data/prior.yaml`` holds and explains the figures.

A tensor's KL is the model's scale, times the tensor's share, times the rounding noise of its format plus a
floor that even 8 bits keep.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.pruning import NONE
from moosearch.inputs.documents import read_package_data
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor
from moosearch.uncertainty import Ratio

Figures = Mapping[str, Any]
_GATE, _PLAIN_PROJECTION = "ffn_gate", "ffn_up"


def prior_figures() -> Figures:
    return dict(read_package_data(__package__, "prior.yaml"))


def prior_sensitivity(
    model: LanguageModel,
    engine: Engine,
    *,
    imatrix: bool = False,
    formats: Sequence[Format] | None = None,
    figures: Figures | None = None,
) -> Sensitivity:
    """The prior for every format, pruning level and KV format of ``engine``."""
    figures = figures or prior_figures()
    imatrix = imatrix and engine.family == "ggml"
    scale, ratio = model_scale(effective_parameters(model), figures), Ratio(**figures["ratio"])
    floor = figures["floor_noise"]["experts" if model.has_experts else "dense"]
    lossy = [fmt for fmt in formats or engine.formats.values() if not fmt.is_lossless]
    noise = {fmt.key: floor + format_noise(fmt, imatrix, figures) for fmt in lossy}
    shares = tensor_shares(model, figures)
    quantiser = figures["quantisers"]["ggml with imatrix" if imatrix else engine.family]
    return Sensitivity(
        basis="prior",
        tensors={name: {key: scale * share * noise[key] for key in noise} for name, share in shares.items()},
        blocks=[
            {
                level: _pruning_kl(block, len(model.blocks), level, figures)
                for level in engine.pruning
                if level != NONE
            }
            for block in range(len(model.blocks))
        ],
        kv_cache={
            name: scale * figures["kv_share"] * figures["kv_noise"][name]
            for name, bits in engine.kv_bits.items()
            if bits < 16
        },
        error=figures["typical_factor"] - 1,
        ratio=ratio,
        notes=[
            "Accuracy is a prior from the model's shapes, not a measurement: on families that it was not "
            f"fitted to, the real KL was mostly {ratio.low:.1f} to {ratio.high:.1f} times its own. "
            "`moosearch profile` measures it.",
            f"For {engine.name} the prior assumes {quantiser}.",
        ],
    )


def effective_parameters(model: LanguageModel) -> float:
    """A mixture of experts bears rounding as a dense model does of the geometric mean of its two sizes."""
    idle = sum(tensor.shape.parameters - tensor.shape.active_parameters for tensor in model.tensors)
    return float(np.sqrt(float(model.parameters) * (model.parameters - idle)))


def model_scale(parameters: float, figures: Figures) -> float:
    size = parameters / figures["reference_parameters"]
    return float(figures["kl_per_noise"] * size ** -figures["size_exponent"])


def format_noise(fmt: Format, imatrix: bool, figures: Figures) -> float:
    # A codebook cannot follow an importance matrix as freely as scales and offsets can.
    weighted = figures["codebook_factor" if fmt.needs_imatrix else "imatrix_factor"]
    activations = figures["activation_noise"][fmt.activations] if fmt.activations else 0.0
    return float(fmt.noise * (weighted if imatrix or fmt.needs_imatrix else 1.0) + activations)


def tensor_shares(model: LanguageModel, figures: Figures) -> dict[str, float]:
    """Each tensor's part of the KL that one format in every layer would cost. The parts sum to 1."""
    depth, ends = _depth_weights(len(model.blocks), figures), figures["end_weight"]
    by_block: dict[int | None, list[Tensor]] = {}
    for tensor in model.tensors:
        by_block.setdefault(tensor.block, []).append(tensor)
    outside = by_block.pop(None, [])
    weights = {
        name: weight * depth[block or 0]
        for block, tensors in by_block.items()
        for name, weight in _role_weights(tensors, figures).items()
    }
    of_blocks = sum(weights.values())
    weights |= {
        t.name: of_blocks * (t.shape.looked_up * ends["looked_up"] + t.shape.multiplied * ends["multiplied"])
        for t in outside
    }
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


def _role_weights(tensors: list[Tensor], figures: Figures) -> dict[str, float]:
    """Within a block. Tensors that share one usual tensor's job divide its weight, the larger taking more."""
    roles = figures["role_weight"]
    sizes = {tensor.name: tensor.shape.active_parameters ** figures["sharing_exponent"] for tensor in tensors}
    jobs: dict[str, list[Tensor]] = {}
    has_gate = any(tensor.shape.purpose.is_gate for tensor in tensors)
    for tensor in tensors:
        role = tensor.shape.role
        own = (role,) if role in roles else tensor.shape.purpose.counts_as or (role,)
        if tensor.shape.is_mlp and tensor.shape.purpose.feeds and not has_gate:
            own += (_GATE,)
        for job in own:
            jobs.setdefault(job, []).append(tensor)
    weights = {tensor.name: 0.0 for tensor in tensors}
    for job, sharing in jobs.items():
        read = sum(sizes[tensor.name] for tensor in sharing)
        for tensor in sharing:
            # A role that only a checkpoint's header named counts as a plain projection.
            weights[tensor.name] += roles.get(job, roles[_PLAIN_PROJECTION]) * sizes[tensor.name] / read
    return weights


def _depth_weights(blocks: int, figures: Figures) -> list[float]:
    """Each block's part, summing to 1: the first and the last few blocks matter most."""
    from_start = np.arange(blocks)
    weights = (
        1
        + figures["first_block_excess"] * np.exp(-from_start / figures["first_blocks"])
        + figures["last_block_excess"] * np.exp(-from_start[::-1] / figures["last_blocks"])
    )
    return [float(weight) for weight in weights / weights.sum()]


def _pruning_kl(block: int, blocks: int, level: str, figures: Figures) -> float:
    costs = figures["pruning"][level]
    # In a very shallow model a block can be near both ends.
    at_ends = [*costs["first"][block : block + 1], *costs["last"][::-1][blocks - 1 - block : blocks - block]]
    return float(
        max(at_ends, default=costs["middle"]) * min(1, figures["pruning"]["deepest_measured"] / blocks)
    )
