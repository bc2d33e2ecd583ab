"""Sensitivities guessed from a model's shapes alone. ``data/prior.yaml`` holds and explains the figures.

A tensor's KL is the model's scale, times the tensor's share, times the rounding noise of its format.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.accuracy.originals import counted_from_release
from moosearch.accuracy.sensitivity import Sensitivity, read_profile
from moosearch.design.choices import LayerChoices
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.pruning import NONE
from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.text import PathLike
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

Figures = Mapping[str, Any]
_GATE, _PLAIN_PROJECTION = "ffn_gate", "ffn_up"


def prior_figures() -> Figures:
    return dict(read_package_data(__package__, "prior.yaml"))


def load_sensitivity(
    model: LanguageModel,
    engine: Engine,
    profile: PathLike | None = None,
    *,
    imatrix: bool = False,
    formats: Sequence[Format] | None = None,
) -> Sensitivity:
    """A figure for all that ``engine`` can do to ``model``: from ``profile``, or else the prior.

    ``formats`` narrows that to the ones in use.
    """
    if profile is None:
        return prior_sensitivity(model, engine, imatrix=imatrix, formats=formats)
    measured = read_profile(profile, model)
    if not any(key.startswith(f"{engine.family}/") for row in measured.tensors.values() for key in row):
        raise InputError(
            f"{profile}: this profile has none of the formats of {engine.name}. "
            f"Measure them with `moosearch profile --engine {engine.name}`."
        )
    stored = {
        shape: [fmt.stored_as(shape) for fmt in formats or engine.formats.values()]
        for shape in model.tensor_shapes
    }
    needed = {t.name: [fmt.key for fmt in stored[t.shape] if not fmt.is_lossless] for t in model.tensors}
    return measured.completed(prior_sensitivity(model, engine, imatrix=imatrix), needed)


def choices_sensitivity(
    choices: LayerChoices, profile: str | None, kv_formats: Iterable[str] = (), *, imatrix: bool = False
) -> Sensitivity:
    """The figures for just these choices, so that a profile is not said to lack what nobody asked for."""
    kv_bits = {name: choices.engine.kv_bits[name] for name in kv_formats}
    engine = replace(choices.engine, pruning=choices.levels, kv_bits=kv_bits)
    sensitivity = load_sensitivity(choices.model, engine, profile, imatrix=imatrix, formats=choices.formats)
    return counted_from_release(sensitivity, choices.model, engine)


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
    size = (model.parameters / figures["reference_parameters"]) ** -figures["size_exponent"]
    scale = figures["kl_per_noise"] * size
    lossy = [fmt for fmt in formats or engine.formats.values() if not fmt.is_lossless]
    noise = {fmt.key: _noise(fmt, imatrix, figures) for fmt in lossy}
    shares = _tensor_shares(model, figures)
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
            name: scale * figures["kv_share"] * figures["kv_noise"][name] ** figures["noise_exponent"]
            for name, bits in engine.kv_bits.items()
            if bits < 16
        },
        error=figures["typical_factor"] - 1,
        notes=[
            "Accuracy is a prior from the model's shapes, not a measurement: on a model that it was not "
            f"fitted to, its KL was off by a factor of {figures['typical_factor']:.2g}. "
            "`moosearch profile` measures it.",
            f"For {engine.name} the prior assumes {quantiser}.",
        ],
    )


def _noise(fmt: Format, imatrix: bool, figures: Figures) -> float:
    weights = fmt.noise * (figures["imatrix_factor"] if imatrix else 1.0)
    activations = figures["activation_noise"][fmt.activations] if fmt.activations else 0.0
    return float((weights + activations) ** figures["noise_exponent"])


def _tensor_shares(model: LanguageModel, figures: Figures) -> dict[str, float]:
    """Each tensor's part of the KL that one format in every layer would cost. The parts sum to 1."""
    roles, depth = figures["role_weight"], _depth_weights(len(model.blocks), figures)
    by_block: dict[int | None, list[Tensor]] = {}
    for tensor in model.tensors:
        by_block.setdefault(tensor.block, []).append(tensor)
    weights = {
        tensor.name: tensor.shape.looked_up * roles["token_embd"] + tensor.shape.multiplied * roles["output"]
        for tensor in by_block.pop(None, [])
    }
    for block, tensors in by_block.items():
        for name, weight in _role_weights(tensors, roles).items():
            weights[name] = weight * depth[block or 0]
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


def _role_weights(tensors: list[Tensor], roles: Mapping[str, float]) -> dict[str, float]:
    """Within a block. Tensors that share one usual tensor's job divide its weight by what a token reads."""
    jobs: dict[str, list[Tensor]] = {}
    has_gate = any(tensor.shape.purpose.is_gate for tensor in tensors)
    for tensor in tensors:
        own = tensor.shape.purpose.counts_as or (tensor.shape.role,)
        if tensor.shape.is_mlp and tensor.shape.purpose.feeds and not has_gate:
            own += (_GATE,)
        for job in own:
            jobs.setdefault(job, []).append(tensor)
    weights = {tensor.name: 0.0 for tensor in tensors}
    for job, sharing in jobs.items():
        read = sum(tensor.shape.active_parameters for tensor in sharing)
        for tensor in sharing:
            # A role that only a checkpoint's header named counts as a plain projection.
            weights[tensor.name] += (
                roles.get(job, roles[_PLAIN_PROJECTION]) * tensor.shape.active_parameters / read
            )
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
