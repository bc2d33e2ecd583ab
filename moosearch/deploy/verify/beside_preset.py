"""A design measured beside the preset nearest to it in size, which is what one would download instead."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from moosearch.accuracy.prior import prior_sensitivity
from moosearch.accuracy.profiling.sample_text import (
    fingerprint,
    opening,
    share_seen,
)
from moosearch.accuracy.profiling.steps import Progress
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.deploy.designs import specification_of
from moosearch.deploy.export.builder import CALIBRATION_FILE, Builder
from moosearch.deploy.export.gguf_builder import GgufBuilder, assumes_imatrix, uses_imatrix
from moosearch.deploy.export.repair import needs_repair, plan_digest
from moosearch.deploy.llama_programs import Reading
from moosearch.deploy.text.samples import OWN_TEXT_NAME, UNLIKE_TEXT_NOTE
from moosearch.deploy.verify.local_speed import bench_device, predicted_speeds
from moosearch.deploy.verify.measuring import (
    OUTPUT_TOKENS,
    PROMPT_TOKENS,
    UNLIKE_KL,
    LlamaCppMeter,
    PyTorchMeter,
    Trial,
)
from moosearch.deploy.verify.verification import NO_LOSS, Verification, change_text
from moosearch.design.plan import Plan
from moosearch.design.presets import precision_formats, preset_names, uniform_name
from moosearch.hardware.device import Device
from moosearch.hardware.discovery import host_cpu
from moosearch.inputs.storage import plain, stamp
from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.runs.specification import Specification

_UNITS = {
    "size": "GB",
    "kl": "",
    UNLIKE_KL: "",
    "perplexity": "",
    "prefill": "tokens/s",
    "decode": "tokens/s",
}
# Any two texts may share a stock phrase; a tenth of them is the same text.
_MOST_SHARE_SEEN = 0.1


def measure_beside_preset(
    run: Run, design: Design, builder: Builder, trial: Trial, warnings: Sequence[str], progress: Progress
) -> Verification:
    """Build and measure both, and keep the result in the run. ``warnings`` are added to its own."""
    spec = specification_of(design)
    warnings = [*warnings, *_flattering_text(spec, builder, trial)]
    is_gguf = isinstance(builder, GgufBuilder)
    if not is_gguf and spec.deployment and spec.kv_cache != "F16":
        warnings.append(f"PyTorch has no {spec.kv_cache} KV cache, so both columns are for one of 16 bits.")
        spec = replace(spec, deployment=replace(spec.deployment, kv_cache="F16"))
    materials = builder.materials
    with_imatrix = is_gguf and bool(assumes_imatrix(spec) or materials.imatrix or materials.text)
    preset, preset_spec = _nearest_preset(spec, with_imatrix=with_imatrix)

    progress(0, 3)
    meter = (
        LlamaCppMeter(builder, trial)
        if isinstance(builder, GgufBuilder)
        else PyTorchMeter(spec, builder, trial)
    )
    progress(1, 3)
    ours = meter.measure(spec, None)
    progress(2, 3)
    theirs = meter.measure(preset_spec, preset if preset in preset_names(spec.engine) else None)
    progress(3, 3)

    device = bench_device(meter.gpu) if isinstance(meter, LlamaCppMeter) and trial.speed else None
    is_rounded_alike = not is_gguf or spec.quantizer == PLAIN_ROUNDING
    if is_rounded_alike:
        preset_predictions = _predictions(preset_spec, theirs, device)
    else:
        preset_predictions = _plain_predictions(run, preset_spec, theirs, device)
    rows = [
        *_rows("design", ours, _predictions(spec, ours, device)),
        *_rows(preset, theirs, preset_predictions),
    ]
    if is_rounded_alike and plan_digest(spec) == plan_digest(preset_spec):
        notes = [f"The design is {preset} itself."]
    else:
        notes = [_verdict(ours, theirs, preset)]
    if is_gguf and uses_imatrix(spec, preset_spec.plan, materials):
        origin = (
            "the one that you gave" if materials.imatrix else "from the text that the design learned from"
        )
        notes.append(f"{preset} was made with an importance matrix, {origin}.")
    is_calibrated = spec.quantizer != PLAIN_ROUNDING or needs_repair(spec)
    if is_calibrated and not materials.text and trial.text_name != OWN_TEXT_NAME:
        notes.append(
            "The design was calibrated on the model's own text alone. If you build it with text of yours, "
            "give that here as --calibration-text."
        )
    notes += [UNLIKE_TEXT_NOTE, f"The original's perplexity is {ours['original_perplexity'].value:.4g}."]
    notes += meter.notes
    if device:
        notes.append(
            f"Speed is for {PROMPT_TOKENS} prompt and {OUTPUT_TOKENS} output tokens on {device.name}. "
            "`moosearch calibrate` fits the prediction to this machine's llama-bench output."
        )
    document = stamp("verification", 1) | {
        "design": design.name,
        "preset": preset,
        "measured_by": meter.name,
        "text": trial.text_name,
        "tokens": meter.tokens,
        "unlike_tokens": meter.unlike_tokens,
        "machine": (device or host_cpu()).name,
        "rows": rows,
        "warnings": list(dict.fromkeys([*warnings, *builder.warnings])),
        "notes": notes,
    }
    run.attach("verifications", design.name, document)
    return Verification(plain(document))


def _flattering_text(spec: Specification, builder: Builder, trial: Trial) -> list[str]:
    """A warning if the design has learned from the text that it is about to be measured on."""
    measured = opening(trial.text, trial.tokens)
    if share_seen(spec.profile.get("text_fingerprint", ()), measured) > _MOST_SHARE_SEEN:
        return ["This is the text that the profile was measured on, so it flatters the design. Use another."]
    calibration = builder.work / CALIBRATION_FILE
    learned = calibration.read_text("utf-8") if calibration.exists() else builder.materials.text
    if learned and share_seen(fingerprint(measured), opening(learned, builder.tokens)) > _MOST_SHARE_SEEN:
        return [
            "Parts of the text recur in the calibration's, which flatters the design. Go by the unlike text."
        ]
    return []


def _nearest_preset(spec: Specification, *, with_imatrix: bool) -> tuple[str, Specification]:
    """Among the engine's presets, or else its uniform formats. Of two as near, the more accurate.

    It is of the unpruned model, as a download would be.
    """
    model, engine = spec.model.unpruned, spec.engine
    names = preset_names(engine, imatrix=with_imatrix) or [
        uniform_name(engine, fmt) for fmt in engine.default_formats
    ]
    sensitivity = _completed(spec)
    candidates = {}
    for name in names:
        plan = Plan.unpruned(model, precision_formats(model, engine, name, imatrix=with_imatrix))
        if not any(engine.tensor_refusal(tensor.shape, fmt) for tensor, fmt in plan.stored()):
            candidates[name] = replace(spec, plan=plan, sensitivity=sensitivity)
    size = spec.predicted_bytes()
    return min(
        candidates.items(), key=lambda item: (abs(item[1].predicted_bytes() - size), item[1].predicted_kl())
    )


def _predictions(
    spec: Specification, readings: dict[str, Reading], device: Device | None
) -> dict[str, float]:
    kl = spec.predicted_kl()
    predicted = {
        "size": spec.predicted_bytes() / 1e9,
        "kl": kl,
        "perplexity": readings["original_perplexity"].value * math.exp(min(kl, 50)),
    }
    if narrowing := spec.sensitivity.narrowing:
        predicted[UNLIKE_KL] = kl - narrowing.kl + narrowing.unlike_kl
    return predicted | (predicted_speeds(spec, device) if device else {})


def _plain_predictions(
    run: Run, preset: Specification, readings: dict[str, Reading], device: Device | None
) -> dict[str, float]:
    """For the preset beside a design in our own rounding, whose prices of KL are not the preset's.

    Those of ``llama-quantize`` are in the run's plain designs, if the design came from that run.
    """
    baselines = run.baselines
    for name in baselines.drop_duplicates(baselines.columns.intersection(["model", "engine"]))["name"]:
        plain_spec = run.design(name).specification
        if not isinstance(plain_spec, Specification) or plain_spec.quantizer != PLAIN_ROUNDING:
            continue
        if (plain_spec.model.source, plain_spec.engine.name) == (preset.model.source, preset.engine.name):
            return _predictions(replace(preset, sensitivity=_completed(plain_spec)), readings, device)
    predictions = _predictions(preset, readings, device)
    return {name: value for name, value in predictions.items() if name not in ("kl", "perplexity")}


def _completed(spec: Specification) -> Sensitivity:
    """A preset may use formats that the search left out, and it is not narrowed."""
    prior = prior_sensitivity(spec.model.unpruned, spec.engine, imatrix=spec.imatrix)
    return replace(spec.sensitivity, narrowing=None).completed(prior)


def _rows(subject: str, readings: dict[str, Reading], predicted: dict[str, float]) -> list[dict[str, Any]]:
    return [
        {
            "subject": subject,
            "quantity": quantity,
            "unit": unit,
            "predicted": predicted.get(quantity),
            "measured": readings[quantity].value,
            "standard_error": readings[quantity].standard_error,
        }
        for quantity, unit in _UNITS.items()
        if quantity in readings
    ]


def _verdict(ours: dict[str, Reading], theirs: dict[str, Reading], preset: str) -> str:
    size = f"{ours['size'].value / theirs['size'].value:.1%} of the size of {preset}"
    if min(theirs["kl"].value, theirs[UNLIKE_KL].value) < NO_LOSS:
        return f"The design has {size}, which loses next to nothing."
    like, unlike = (change_text(ours[name].value, theirs[name].value) for name in ("kl", UNLIKE_KL))
    return f"At {size}, the design's KL is {like} on like text and {unlike} on unlike text."
