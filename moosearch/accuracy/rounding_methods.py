"""The config key ``quantizer``: which formats each way of rounding applies to, and what it wins back."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Literal, cast

from moosearch.accuracy.kl_errors import widened
from moosearch.accuracy.prior import prior_figures
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.design.choices import LayerChoices
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.pruning import DROP
from moosearch.design.published import is_served_as_published
from moosearch.errors import InputError
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

Quantizer = Literal["rtn", "gptq", "awq"]
PLAIN_ROUNDING: Quantizer = "rtn"
#: The key of a profile's details for the KL of dropping each block, when the block before it bridges the gap.
#: A bridge learns from the text that GPTQ does, so it is built in the designs that are rounded so.
BRIDGED_DROPS = "bridged_drops"

#: What our compensated rounding leaves of the KL of ``llama-quantize`` with an importance matrix, in a block
#: and in the head, on like text. By ``benchmarks/compensation_gain.py``, these are near the highest on four
#: models. Small models gain most, so the highest are the best guess for large ones.
GGUF_BLOCK_FACTOR, GGUF_HEAD_FACTOR = 0.7, 0.25
#: The standard deviation of the logarithm of the whole model's factor, over models and kinds of text.
_GGUF_FACTOR_SPREAD = 0.25


def takes_quantizer(fmt: Format, quantizer: str) -> bool:
    """Whether ``quantizer`` rounds to ``fmt`` better than plain rounding does.

    llm-compressor has little to gain at 8 bits, and its floats are unmeasured.
    """
    if fmt.quantiser == "ggml":
        return quantizer == "gptq"
    is_narrow_integer = fmt.scheme == "compressed-tensors" and fmt.number != "float" and fmt.bits < 8
    return is_narrow_integer and quantizer in ("gptq", "awq")


def is_rounded_by_gptq(fmt: Format) -> bool:
    """Whether a profile can price GPTQ for it. A recipe applies GPTQ to its 8-bit integers as well."""
    is_integer = fmt.scheme == "compressed-tensors" and fmt.number != "float"
    return fmt.quantiser == "ggml" or is_integer


def require_quantizer(quantizer: str | None, engines: Sequence[Engine]) -> None:
    if quantizer is None or quantizer == PLAIN_ROUNDING:
        return
    if not any(takes_quantizer(fmt, quantizer) for engine in engines for fmt in engine.formats.values()):
        raise InputError(
            f"{engines[0].name} loads no {quantizer} checkpoint. Use an engine such as vllm, "
            'or on llama.cpp set "quantizer: gptq".'
        )


def quantizer_of(choices: LayerChoices, wanted: str | None) -> Quantizer:
    """The one that the user names, or else that of a checkpoint that is served as it is published."""
    published = choices.model.published
    if published and is_served_as_published(choices.model, choices.engine):
        # A GGUF file that is already quantised cannot be rounded again.
        wanted = None if published.container == "gguf" else wanted or published.quantizer
    is_used = wanted is not None and any(takes_quantizer(fmt, wanted) for fmt in choices.formats)
    return cast(Quantizer, wanted) if is_used else PLAIN_ROUNDING


def with_importance(sensitivity: Sensitivity, engine: Engine, *, imatrix: bool) -> Sensitivity:
    """``sensitivity`` for a design with or without an importance matrix, where a profile has the other case.

    A measured figure is raised by the matrix's typical gain, but never lowered by it.
    """
    if engine.family != "ggml" or sensitivity.details.get("imatrix", imatrix) == imatrix:
        return sensitivity
    if imatrix:
        note = "The profile was measured without an importance matrix. With one, KL should be lower."
        return replace(sensitivity, notes=[*sensitivity.notes, note])
    factor = 1 / prior_figures()["imatrix_factor"]
    keys = {fmt.key for fmt in engine.formats.values() if not fmt.needs_imatrix}
    tensors = {
        name: {key: kl * factor if key in keys else kl for key, kl in costs.items()}
        for name, costs in sensitivity.tensors.items()
    }
    note = (
        f"The profile was measured with an importance matrix. Without one, KL is estimated at {factor:.2f} "
        "times as much. `moosearch profile --no-imatrix` measures it."
    )
    details = sensitivity.details | {"imatrix": False}
    return replace(sensitivity, tensors=tensors, notes=[*sensitivity.notes, note], details=details)


def with_quantizer(
    sensitivity: Sensitivity, model: LanguageModel, engine: Engine, quantizer: str
) -> Sensitivity:
    """``sensitivity``, which is for plain rounding, with what a calibrated quantiser wins back.

    That is what the profile has measured for each tensor and format, and otherwise a typical factor.
    """
    measured = sensitivity.compensated if quantizer == "gptq" else {}
    # A run stores only the figures that it uses.
    sensitivity = replace(sensitivity, compensated={})
    if bridges_drops(sensitivity, quantizer):
        sensitivity = _with_bridges(sensitivity)
    keys = {fmt.key for fmt in engine.formats.values() if takes_quantizer(fmt, quantizer)}
    if not keys:
        return sensitivity

    tensors = {}
    for tensor in model.tensors:
        plain = sensitivity.tensors[tensor.name]
        known = measured.get(tensor.name, {})
        # A format that the profile lacks gains as much as the tensor's others do.
        gains = [kl / plain[key] for key, kl in known.items() if key in keys and plain.get(key)]
        factor = median(gains) if gains else _typical_factor(tensor, engine, quantizer)
        tensors[tensor.name] = {key: kl * factor if key in keys else kl for key, kl in plain.items()} | known
    sensitivity = replace(sensitivity, tensors=tensors)

    if any(key in keys for costs in measured.values() for key in costs):
        tokens = sensitivity.details.get("calibration_tokens", 0)
        note = f"The profile has measured GPTQ's rounding, calibrated on {tokens:,} tokens."
    elif engine.family == "ggml":
        note = (
            f"Compensated rounding is estimated to leave {GGUF_BLOCK_FACTOR:.0%} of llama-quantize's KL "
            f"in the blocks, and {GGUF_HEAD_FACTOR:.0%} in the head. "
            "`moosearch profile --quantizer gptq` measures it."
        )
        sensitivity = replace(sensitivity, ratio=widened(sensitivity.kl_ratio, _GGUF_FACTOR_SPREAD))
    else:
        factor = prior_figures()["quantizer_factor"][quantizer]
        name = quantizer.upper()
        note = f"{name} is estimated to leave {factor:.0%} of plain rounding's KL in 4-bit integers."
    return replace(sensitivity, notes=[*sensitivity.notes, note])


def bridges_drops(sensitivity: Sensitivity, quantizer: str) -> bool:
    """Whether a design's dropped blocks are priced with a bridge, and so must be built with one."""
    return quantizer == "gptq" and bool(sensitivity.details.get(BRIDGED_DROPS))


def _with_bridges(sensitivity: Sensitivity) -> Sensitivity:
    kls = sensitivity.details[BRIDGED_DROPS]
    is_sound = isinstance(kls, list) and all(isinstance(kl, int | float) and kl >= 0 for kl in kls)
    if not is_sound or len(kls) != len(sensitivity.blocks):
        raise InputError(f"the profile is damaged: its {BRIDGED_DROPS} are not a KL for each block.")
    pairs = zip(sensitivity.blocks, kls, strict=True)
    return replace(sensitivity, blocks=[costs | {DROP: kl} for costs, kl in pairs])


def _typical_factor(tensor: Tensor, engine: Engine, quantizer: str) -> float:
    if engine.family != "ggml":
        return float(prior_figures()["quantizer_factor"][quantizer])
    if not tensor.shape.multiplied:
        # An embedding that is only looked up has no inputs whose errors could cancel.
        return 1.0
    return GGUF_HEAD_FACTOR if tensor.block is None else GGUF_BLOCK_FACTOR
