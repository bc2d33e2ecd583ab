"""A language model's profile, measured in steps that are saved as they finish."""

import contextlib
import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.accuracy.profiling import fisher
from moosearch.accuracy.profiling.channels import CHANNEL_LEVELS, is_down_projection
from moosearch.accuracy.profiling.costs import channel_ranking, pruning_costs, rounding_costs
from moosearch.accuracy.profiling.sample_text import (
    MAX_TEXT_BYTES,
    fingerprint,
    require_token_count,
    tokenise,
)
from moosearch.accuracy.profiling.torch_model import TorchModel, device_memory_explained, load_module
from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.imatrix import Importance, read_imatrix
from moosearch.accuracy.quantisers.rounding import activation_rounding, round_activations
from moosearch.accuracy.sensitivity import Sensitivity, shape_fingerprint, write_profile
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.pruning import LEVELS, NONE
from moosearch.errors import InputError, MissingExtraError
from moosearch.inputs.extras import require
from moosearch.inputs.storage import read_stamped, stamp, write_json
from moosearch.inputs.text import read_text
from moosearch.models.language import LanguageModel
from moosearch.models.readers.checkpoint import checkpoint_folder, weights_checksum
from moosearch.models.tensors import TensorShape

#: Called with the steps that are done and the number of all steps.
Progress = Callable[[int, int], None]

#: A little above the median error that `benchmarks/profile_accuracy.py` finds.
TYPICAL_ERROR = 0.15

_MOST_PRUNING_WINDOWS = 8
_STEPS_KIND, _STEPS_VERSION = "unfinished-profile", 1


@dataclass
class _Steps:
    """The results so far, kept beside the profile until it is written."""

    path: Path
    #: Identifies the weights, the text and the options. Steps of another job are not reused.
    job: str
    total: int
    progress: Progress | None
    done: dict[str, Any] = field(default_factory=dict)

    def load(self) -> None:
        with contextlib.suppress(InputError):
            saved = read_stamped(self.path, _STEPS_KIND, _STEPS_VERSION)
            if saved.get("job") == self.job and isinstance(saved.get("done"), dict):
                self.done = saved["done"]
        self.add({})

    def add(self, results: dict[str, Any]) -> None:
        self.done |= results
        write_json(self.path, stamp(_STEPS_KIND, _STEPS_VERSION) | {"job": self.job, "done": self.done})
        if self.progress:
            self.progress(len(self.done), self.total)


@device_memory_explained()
def profile_language_model(
    model: LanguageModel,
    text: Path,
    out: Path,
    *,
    engines: Sequence[Engine],
    tokens: int,
    imatrix: Path | None,
    pruning: bool,
    progress: Progress | None,
) -> Sensitivity:
    """Measure ``model`` on ``text`` for what ``engines`` can do to it, and write the result to ``out``."""
    started = time.perf_counter()
    require_token_count(tokens)
    content = read_text(text, MAX_TEXT_BYTES)
    importance = read_imatrix(imatrix, model) if imatrix else {}
    formats, notes = _available_formats(engines, weighted=bool(importance))
    levels = [
        level for level in LEVELS if pruning and level != NONE and any(level in e.pruning for e in engines)
    ]
    require("torch", "profile")
    folder = checkpoint_folder(model.source)
    windows, covered = tokenise(content, str(text), folder, tokens, model.max_context)

    checksum = weights_checksum(folder)
    job = hashlib.sha256(
        repr((shape_fingerprint(model), checksum, formats, levels, windows.tolist())).encode()
    )
    for values in importance.values():
        job.update(values.tobytes())
    stages = fisher.stages(len(model.blocks))
    total = len(stages) + bool(levels) * len(model.blocks)
    steps = _Steps(out.with_name(f"{out.name}.unfinished.json"), job.hexdigest(), total, progress)
    steps.load()
    resumed = len(steps.done)

    torch_model = TorchModel(load_module(folder), len(model.blocks))
    _measure_rounding(
        model, torch_model, windows, formats, importance, bool(set(levels) & set(CHANNEL_LEVELS)), steps
    )
    rankings = {name: code for stage in stages for name, code in steps.done[stage]["channels"].items()}
    # Pruning takes a forward pass for each block and level, so it gets a quarter of the tokens.
    sample = windows[::2, : windows.shape[1] // 2][:_MOST_PRUNING_WINDOWS]
    if levels:
        wanted = [index for index in range(torch_model.depth) if f"prune {index}" not in steps.done]
        for index, costs in pruning_costs(model, torch_model, sample, levels, rankings, wanted):
            steps.add({f"prune {index}": _rounded(costs)})

    tensors: dict[str, Counter[str]] = defaultdict(Counter)
    for stage in stages:
        for name, costs in steps.done[stage]["tensors"].items():
            tensors[name].update(costs)
    quantiser = "an importance matrix for llama.cpp's formats" if importance else "no importance matrix"
    sensitivity = Sensitivity(
        basis="profile",
        tensors={tensor.name: _rounded(tensors[tensor.name]) for tensor in model.tensors},
        blocks=[steps.done[f"prune {index}"] for index in range(torch_model.depth)] if levels else [],
        error=TYPICAL_ERROR,
        notes=[
            f"Accuracy is predicted from a profile of {model.name} on {windows.numel():,} tokens of "
            f"{text.name}. It assumes plain rounding, {quantiser}, and no retraining after pruning.",
            *notes,
        ],
        details={
            "weights": model.source,
            "weights_checksum": checksum,
            "tokens": windows.numel(),
            "pruning_tokens": sample.numel() if levels else 0,
            "text_fingerprint": fingerprint(covered),
            "imatrix": bool(importance),
            "device": str(torch_model.device),
            "seconds": round(time.perf_counter() - started, 1),
            "resumed_steps": resumed,
            "channels": rankings,
        },
    )
    write_profile(out, model, sensitivity)
    steps.path.unlink(missing_ok=True)
    return sensitivity


def _available_formats(engines: Sequence[Engine], *, weighted: bool) -> tuple[list[Format], list[str]]:
    """The lossy formats that can be rounded to here, and a note on any that cannot."""
    built = (f for engine in engines for f in engine.built_formats(imatrix=weighted))
    lossy = list(dict.fromkeys(f for f in built if not f.is_lossless))
    lacking = [f for f in lossy if f.quantiser == "ggml" and not ggml.can_round(f.name, weighted=weighted)]
    if weighted and not any(fmt.quantiser == "ggml" for fmt in lossy):
        raise InputError("An importance matrix is for llama.cpp's formats. Leave it out, or add that engine.")
    if weighted and lacking:
        raise MissingExtraError(f"An importance matrix needs llama.cpp's ggml library. {ggml.INSTALL_ADVICE}")
    names = ", ".join(fmt.name for fmt in lacking)
    notes = [f"{names} were not measured, for lack of llama.cpp's ggml library. {ggml.INSTALL_ADVICE}"]
    return [fmt for fmt in lossy if fmt not in lacking], notes if lacking else []


def _measure_rounding(
    model: LanguageModel,
    torch_model: TorchModel,
    windows: Any,
    formats: Sequence[Format],
    importance: Importance,
    ranks_channels: bool,
    steps: _Steps,
) -> None:
    wanted = [stage for stage in fisher.stages(torch_model.depth) if stage not in steps.done]
    if not wanted:
        return
    roundings = {
        name: partial(round_activations, name) for name in filter(None, map(activation_rounding, formats))
    }

    def measured(curvatures: list[fisher.Curvature]) -> dict[str, Any]:
        tensors, channels = {}, {}
        for curvature in curvatures:
            name, shape = curvature.weight.tensor.name, curvature.weight.tensor.shape
            if not np.isfinite(float(curvature.fisher.sum())):
                raise InputError(f"{model.source}: the gradients of {name} are not finite. Are its weights?")
            tensors[name] = rounding_costs(curvature, _stored_formats(formats, shape), importance.get(name))
            if ranks_channels and is_down_projection(shape):
                channels[name] = channel_ranking(curvature)
        return {"tensors": tensors, "channels": channels}

    for stage, curvatures in fisher.sweep(model, torch_model, windows, roundings, wanted):
        steps.add({stage: measured(curvatures)})
        # The next stage is computed before the loop would let go of this one.
        curvatures.clear()


def _stored_formats(formats: Sequence[Format], shape: TensorShape) -> list[Format]:
    """Those that a tensor keeps. The others fall back on one of these, or on 16 bits."""
    return [fmt for fmt in formats if fmt.stored_as(shape) == fmt]


def _rounded(costs: dict[str, Any]) -> dict[str, float]:
    """Four digits are more than the method gives, and keep the file small."""
    return {key: float(f"{cost:.4g}") for key, cost in costs.items()}
