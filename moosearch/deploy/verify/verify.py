"""`verify`: build a design and the preset nearest in size, and measure both against the predictions."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from moosearch.accuracy.prior import prior_sensitivity
from moosearch.accuracy.profiling.sample_text import MAX_TEXT_BYTES, opening, require_token_count, share_seen
from moosearch.accuracy.profiling.steps import Progress
from moosearch.accuracy.profiling.torch_model import device_memory_explained
from moosearch.deploy.designs import open_design, specification_of
from moosearch.deploy.export.llama_cpp import imatrix_notes
from moosearch.deploy.llama_programs import Reading
from moosearch.deploy.scratch import scratch_folder
from moosearch.deploy.verify.local_speed import bench_device, predicted_speeds
from moosearch.deploy.verify.measuring import OUTPUT_TOKENS, PROMPT_TOKENS, LlamaCppMeter, PyTorchMeter, Trial
from moosearch.deploy.verify.under_load import DEFAULT_REQUESTS, measure_under_load
from moosearch.design.plan import Plan
from moosearch.design.presets import precision_formats, preset_names, uniform_name
from moosearch.errors import InputError
from moosearch.hardware.device import Device
from moosearch.hardware.discovery import host_cpu
from moosearch.inputs.storage import plain, stamp
from moosearch.inputs.text import PathLike, read_text
from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.runs.shown import Shown
from moosearch.runs.specification import Specification

DEFAULT_TOKENS = 4096

_UNITS = {"size": "GB", "kl": "", "perplexity": "", "prefill": "tokens/s", "decode": "tokens/s"}
# Any two texts may share a stock phrase; a tenth of them is the same text.
_MOST_SHARE_SEEN = 0.1


@dataclass(frozen=True, repr=False)
class Verification(Shown):
    """Predictions beside measurements, for a design and for the preset nearest to it in size."""

    document: dict[str, Any]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each ``subject`` and ``quantity``: ``predicted``, ``measured`` and ``standard_error``."""
        return pd.DataFrame(self.document["rows"]).astype({"predicted": float, "standard_error": float})

    @property
    def warnings(self) -> list[str]:
        return list(self.document["warnings"])

    @property
    def title(self) -> str:
        on = "{tokens:,} tokens of {text}"
        if "requests" in self.document:
            on = "{requests:,} requests, at {requests_per_second:.3g} a second"
        return ("{design}, measured by {measured_by} on " + on).format(**self.document)

    def remarks(self) -> list[str]:
        """The sentences that go under the table."""
        return [*(f"Warning: {warning}" for warning in self.warnings), *self.document["notes"]]

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints, and the run keeps."""
        return dict(self.document)

    def _shown(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        return [self.title], self.table, self.remarks()


def verify(
    run: Run | PathLike,
    design: Design | str,
    *,
    text: PathLike | None = None,
    tokens: int = DEFAULT_TOKENS,
    speed: bool = True,
    gguf: PathLike | None = None,
    weights: PathLike | None = None,
    imatrix: PathLike | None = None,
    progress: Progress | None = None,
    url: str | None = None,
    requests: int | None = None,
    replicas: int | None = None,
    served_model: str | None = None,
) -> Verification:
    """Build a design and the preset nearest to it in size, and measure both. The run keeps the result.

    Without ``text``, send a design's traffic to a server, and time the replies. That is the server at
    ``url``, or for llama.cpp one that is started here, on loopback.

    Args:
        run: A run, or its folder.
        design: A design, or its name in the run.
        text: A file of text, other than the profile's.
        tokens: How much of it to use.
        speed: Whether to time them too.
        gguf: The model as a 16-bit GGUF file. Default: converted from the checkpoint.
        weights: The checkpoint's folder or Hub id, if not the one that the run or its profile named.
        imatrix: An importance matrix from ``llama-imatrix``.
        progress: Called with the steps that are done and the number of all steps.
        url: The address of a running server with OpenAI's completions API.
        requests: How many to send. Default: 200.
        replicas: How many of the design's replicas are behind ``url``. Default: all.
        served_model: Which of the models that ``url`` lists to ask for. Default: the only one, or else the
            one that is named like the design's.

    Example::

        ms.verify(run, design, text="held-out.txt").table
    """
    require_token_count(tokens)
    run, design = open_design(run, design)
    spec, report = specification_of(design), progress or (lambda done, total: None)
    gguf_path, imatrix_path = (Path(path).expanduser() if path else None for path in (gguf, imatrix))
    if text is None:
        if url is None and spec.service is None:
            raise InputError("Give --text, a file of text to measure on, other than the profile's.")
        run.require_attachable("verifications", f"{design.name}-load")
        count = DEFAULT_REQUESTS if requests is None else requests
        files: dict[str, Any] = {"gguf": gguf_path, "weights": weights, "imatrix": imatrix_path}
        found = measure_under_load(
            spec,
            run.folder,
            url=url,
            request_count=count,
            replicas=replicas,
            served_model=served_model,
            progress=report,
            **files,
        )
        document = stamp("verification", 1) | {"design": design.name} | found
        run.attach("verifications", f"{design.name}-load", document)
        return Verification(plain(document))
    if any(option is not None for option in (url, requests, replicas, served_model)):
        raise InputError(
            "--text measures accuracy, and --url, --requests, --replicas and --served-model a server. "
            "Ask for one."
        )
    run.require_attachable("verifications", design.name)
    content = read_text(text, MAX_TEXT_BYTES)
    is_gguf = spec.plan.formats[0].scheme == "gguf"
    if not is_gguf and (gguf or imatrix):
        raise InputError(
            f"--gguf and --imatrix are for llama.cpp, and this design is for {spec.engine.name}."
        )
    warnings = imatrix_notes(spec, imatrix_path) if is_gguf else []
    if share_seen(spec.profile.get("text_fingerprint", ()), opening(content, tokens)) > _MOST_SHARE_SEEN:
        warnings.append(
            "This is the text that the profile was measured on, so it flatters the design. Use another."
        )
    if not is_gguf and spec.deployment and spec.kv_cache != "F16":
        warnings.append(f"PyTorch has no {spec.kv_cache} KV cache, so both columns are for one of 16 bits.")
        spec = replace(spec, deployment=replace(spec.deployment, kv_cache="F16"))
    preset, preset_spec = _nearest_preset(spec, with_imatrix=bool(imatrix))

    report(0, 3)
    with scratch_folder(run.folder) as scratch, device_memory_explained():
        trial = Trial(content, str(text), tokens, speed, gguf_path, weights, imatrix_path, scratch)
        meter = LlamaCppMeter(spec, trial) if is_gguf else PyTorchMeter(spec, trial)
        report(1, 3)
        ours = meter.measure(spec, None)
        report(2, 3)
        theirs = meter.measure(preset_spec, preset if preset in preset_names(spec.engine) else None)
        report(3, 3)

    device = bench_device(meter.gpu) if isinstance(meter, LlamaCppMeter) and speed else None
    rows = [
        *_rows("design", ours, _predictions(spec, ours, device)),
        *_rows(preset, theirs, _predictions(preset_spec, theirs, device)),
    ]
    original = ours["original_perplexity"].value
    notes = [_verdict(ours, theirs, preset), f"The original's perplexity is {original:.4g}.", *meter.notes]
    if device:
        notes.append(
            f"Speed is for {PROMPT_TOKENS} prompt and {OUTPUT_TOKENS} output tokens on {device.name}. "
            "`moosearch calibrate` fits the prediction to this machine's llama-bench output."
        )
    document = stamp("verification", 1) | {
        "design": design.name,
        "preset": preset,
        "measured_by": meter.name,
        "text": Path(text).name,
        "tokens": meter.tokens,
        "machine": (device or host_cpu()).name,
        "rows": rows,
        "warnings": [*warnings, *meter.warnings],
        "notes": notes,
    }
    run.attach("verifications", design.name, document)
    return Verification(plain(document))


def _nearest_preset(spec: Specification, *, with_imatrix: bool) -> tuple[str, Specification]:
    """Among the engine's presets, or else its uniform formats. Of two as near, the more accurate."""
    model, engine = spec.model, spec.engine
    names = preset_names(engine, imatrix=with_imatrix) or [
        uniform_name(engine, f) for f in engine.default_formats
    ]
    # A preset may use formats that the search left out.
    sensitivity = spec.sensitivity.completed(prior_sensitivity(model, engine, imatrix=spec.imatrix))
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
    return predicted | (predicted_speeds(spec, device) if device else {})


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
    if theirs["kl"].value < 1e-5:
        return f"The design has {size}, which loses nothing."
    change = ours["kl"].value / theirs["kl"].value - 1
    return f"At {size}, the design's KL is {abs(change):.0%} {'lower' if change <= 0 else 'higher'}."
