"""The config key ``quantizer``: which formats each way of rounding applies to, and what it wins back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, cast

from moosearch.accuracy.prior import prior_figures
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.design.choices import LayerChoices
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.published import is_served_as_published
from moosearch.errors import InputError

Quantizer = Literal["rtn", "gptq", "awq"]
PLAIN_ROUNDING: Quantizer = "rtn"


def takes_quantizer(fmt: Format) -> bool:
    """Whether GPTQ and AWQ make it better. At 8 bits there is little to gain, and floats are unmeasured."""
    return fmt.scheme == "compressed-tensors" and fmt.number != "float" and fmt.bits < 8


def require_quantizer(quantizer: str | None, engines: Sequence[Engine]) -> None:
    formats = (fmt for engine in engines for fmt in engine.formats.values())
    if quantizer not in (None, PLAIN_ROUNDING) and not any(map(takes_quantizer, formats)):
        raise InputError(
            f"{engines[0].name} loads no {quantizer} checkpoint. Use an engine such as vllm, "
            'or for llama.cpp set "imatrix: true".'
        )


def quantizer_of(choices: LayerChoices, wanted: str | None) -> Quantizer:
    """The one that the user names, or else that of a checkpoint that is served as it is published."""
    published = choices.model.published
    if wanted is None and published and is_served_as_published(choices.model, choices.engine):
        wanted = published.quantizer
    is_used = wanted in prior_figures()["quantizer_factor"] and any(map(takes_quantizer, choices.formats))
    return cast(Quantizer, wanted) if is_used else PLAIN_ROUNDING


def with_quantizer(sensitivity: Sensitivity, engine: Engine, quantizer: str) -> Sensitivity:
    """``sensitivity``, which is for plain rounding, with what a calibrated quantiser wins back."""
    keys = {fmt.key for fmt in engine.formats.values() if takes_quantizer(fmt)}
    if quantizer == PLAIN_ROUNDING or not keys:
        return sensitivity
    factor = prior_figures()["quantizer_factor"][quantizer]
    tensors = {
        name: {key: kl * (factor if key in keys else 1.0) for key, kl in costs.items()}
        for name, costs in sensitivity.tensors.items()
    }
    note = f"{quantizer.upper()} is estimated to leave {factor:.0%} of plain rounding's KL in 4-bit integers."
    return replace(sensitivity, tensors=tensors, notes=[*sensitivity.notes, note])
