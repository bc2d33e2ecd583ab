"""A language model's profile, measured in steps that are saved as they finish."""

import contextlib
import hashlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.accuracy.compensation.arithmetic import product_precision, work_device
from moosearch.accuracy.compensation.rounder import Rounder
from moosearch.accuracy.profile_file import shape_fingerprint, write_profile
from moosearch.accuracy.profiling.calibration_sweep import gather_statistics
from moosearch.accuracy.profiling.calibration_text import CalibrationText
from moosearch.accuracy.profiling.channels import CHANNEL_LEVELS, channel_ranking
from moosearch.accuracy.profiling.compensated_costs import compensated_costs
from moosearch.accuracy.profiling.costs import BRIDGED, pruning_costs, pruning_work, rounding_costs
from moosearch.accuracy.profiling.curvature import Curvature
from moosearch.accuracy.profiling.kv_rounding import can_round_cache
from moosearch.accuracy.profiling.narrowing_costs import NarrowingJob
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.sample_text import MAX_TEXT_BYTES, Sample, draw_sample, require_token_count
from moosearch.accuracy.profiling.spread import log_spread, text_levels
from moosearch.accuracy.profiling.steps import Meter, Progress, Results, unfinished_file
from moosearch.accuracy.profiling.sweep import BACKWARD_WORK, Findings, Sweep, stages
from moosearch.accuracy.profiling.torch_model import device_memory_explained, open_network
from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.imatrix import Importance, read_imatrix
from moosearch.accuracy.quantisers.rounding import activation_rounding
from moosearch.accuracy.rounding_methods import BRIDGED_DROPS, is_rounded_by_gptq
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.pruning import DROP, LEVELS, NONE
from moosearch.errors import InputError, MissingExtraError
from moosearch.inputs.extras import require
from moosearch.inputs.text import read_text
from moosearch.models.language import LanguageModel, Narrowing
from moosearch.models.readers.checkpoint import checkpoint_folder, weights_checksum
from moosearch.models.tensors import Tensor
from moosearch.uncertainty import Ratio

#: Longer samples are swept in rounds of this many windows, so memory does not grow with them.
_WINDOWS_A_ROUND = 4
#: Pruning takes a forward pass for each block and level, so it gets the openings of a few windows.
_PRUNING_WINDOW_TOKENS, _MOST_PRUNING_WINDOWS = 128, 16
_BLOCKS_PRUNED_TOGETHER = 12
#: A calibration token costs about this much of the work of a profiled one, which is also rounded for.
_CALIBRATION_WORK = 0.4


@dataclass(frozen=True)
class _Job:
    model: LanguageModel
    sample: Sample
    formats: list[Format]
    kv_formats: list[str]
    levels: list[str]
    #: Whether llama.cpp's formats get an importance matrix. Without one here, the sample's own is taken.
    is_weighted: bool
    importance: Importance
    #: What compensated rounding and repair learn from, if either is to be priced.
    calibration: Sample | None
    compensates: bool
    narrowing: NarrowingJob | None

    @property
    def rounds(self) -> list[list[Any]]:
        windows = self.sample.windows
        return [
            windows[start : start + _WINDOWS_A_ROUND] for start in range(0, len(windows), _WINDOWS_A_ROUND)
        ]

    @property
    def pruning_windows(self) -> list[Any]:
        count = max(min(math.ceil(len(self.sample.windows) / 2), _MOST_PRUNING_WINDOWS), self.sample.texts)
        return [window[:_PRUNING_WINDOW_TOKENS] for window in self.sample.windows[:count]]

    @property
    def priced_levels(self) -> list[str]:
        """A build that compensates its rounding also bridges the blocks that it drops."""
        return [*self.levels, BRIDGED] if self.compensates and DROP in self.levels else self.levels

    def digest(self, checksum: int) -> str:
        tokens = [
            [w.tolist() for w in sample.windows] for sample in (self.sample, self.calibration) if sample
        ]
        narrowings = self.narrowing and self.narrowing.narrowings
        options = (
            self.formats,
            self.kv_formats,
            self.priced_levels,
            self.is_weighted,
            tokens,
            self.compensates,
            narrowings,
        )
        digest = hashlib.sha256(repr((shape_fingerprint(self.model), checksum, options)).encode())
        for values in self.importance.values():
            digest.update(values.tobytes())
        return digest.hexdigest()

    def importance_of(self, tensor: Tensor, curvature: Curvature) -> Any:
        if self.importance or not self.is_weighted:
            return self.importance.get(tensor.name)
        # llama-imatrix leaves out the embedding and the head.
        return None if tensor.block is None else curvature.mean_squares(tensor.shape.experts)


@device_memory_explained()
def profile_language_model(
    model: LanguageModel,
    texts: Sequence[Path],
    out: Path,
    *,
    engines: Sequence[Engine],
    tokens: int,
    imatrix: Path | bool,
    pruning: bool,
    progress: Progress | None,
    calibration: CalibrationText | None = None,
    narrowings: Sequence[Narrowing] = (),
    unlike_text: str = "",
    details: Mapping[str, Any] | None = None,
) -> Sensitivity:
    """Measure ``model`` on ``texts`` for what ``engines`` can do to it, and write the result to ``out``.

    ``imatrix`` is a file, or whether to find the importance from the text. ``calibration`` is what
    compensated rounding learns from, and the repair of the ``narrowings``. Those are priced on
    ``unlike_text`` too. ``details`` are added to the profile's own.
    """
    started = time.perf_counter()
    imatrix_file = imatrix if isinstance(imatrix, Path) else None
    others = [*filter(None, [imatrix_file]), *(calibration.files if calibration else ())]
    unfinished = unfinished_file(out, [*texts, *others])
    require_token_count(tokens, len(texts))
    contents = {str(text): read_text(text, MAX_TEXT_BYTES) for text in texts}
    importance = read_imatrix(imatrix_file, model) if imatrix_file else {}
    is_weighted = bool(importance) or (imatrix is True and _can_weigh(engines))
    formats, notes = _available_formats(engines, weighted=is_weighted)
    compensates = bool(calibration and calibration.compensates)
    if compensates:
        require("numba", "profile")
    kv_formats = sorted({name for engine in engines for name in engine.kv_bits if can_round_cache(name)})
    levels = [
        level for level in LEVELS if pruning and level != NONE and any(level in e.pruning for e in engines)
    ]
    require("torch", "profile")
    (meter := Meter(progress)).advance(0)
    folder = checkpoint_folder(model.source)
    sample = draw_sample(contents, folder, tokens, model.max_context)
    learnt_from, held_out = calibration.draw(model, folder, contents, sample) if calibration else (None, [])
    narrowing = NarrowingJob.on(model, narrowings, held_out, unlike_text, folder) if narrowings else None
    job = _Job(
        model,
        sample,
        formats,
        kv_formats,
        levels,
        is_weighted,
        importance,
        learnt_from,
        compensates,
        narrowing,
    )
    checksum = weights_checksum(folder)
    results = Results(unfinished, job.digest(checksum))
    results.load()
    resumed = len(results.done)
    with calibration.work_folder(out) if calibration else contextlib.nullcontext(None) as work:
        device = _measure(job, folder, work, results, meter)
    sensitivity = _gathered(job, results.done, [text.name for text in texts])
    sensitivity.notes.extend(notes)
    sensitivity.details.update(
        details or {},
        weights=model.source,
        weights_checksum=checksum,
        device=device,
        seconds=round(time.perf_counter() - started, 1),
        resumed_steps=resumed,
    )
    write_profile(out, model, sensitivity)
    unfinished.remove()
    meter.finish()
    return sensitivity


def _can_weigh(engines: Sequence[Engine]) -> bool:
    """Whether some engine has llama.cpp's formats, and its library is here to round them by importance."""
    formats = (fmt for engine in engines for fmt in engine.formats.values())
    return any(fmt.quantiser == "ggml" and ggml.can_round(fmt.name, weighted=True) for fmt in formats)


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


def _measure(job: _Job, folder: Path, work: Path | None, results: Results, meter: Meter) -> str:
    """Add all that ``results`` lack, and name the device that did the work."""
    depth, short = len(job.model.blocks), job.pruning_windows
    rounds = {n: own for n, own in enumerate(job.rounds) if f"{n} {stages(depth)[-1]}" not in results.done}
    unpruned = [index for index in range(depth) if job.levels and f"prune {index}" not in results.done]
    groups = [
        unpruned[n : n + _BLOCKS_PRUNED_TOGETHER] for n in range(0, len(unpruned), _BLOCKS_PRUNED_TOGETHER)
    ]
    swept_tokens = sum(len(window) for windows in rounds.values() for window in windows)
    meter.total_work = swept_tokens * (depth + BACKWARD_WORK * (depth + 1)) + sum(
        pruning_work(depth, len(job.priced_levels), group, sum(map(len, short))) for group in groups
    )
    narrowing = job.narrowing if job.narrowing and not job.narrowing.is_done(results) else None
    meter.total_work += narrowing.work if narrowing else 0
    statistics = rounder = None
    if job.calibration and work and (narrowing or (job.compensates and (rounds or groups))):
        calibration_work = _CALIBRATION_WORK * job.calibration.tokens * depth
        meter.total_work += calibration_work
        statistics = gather_statistics(
            job.model, folder, job.calibration, work, lambda share: meter.advance(share * calibration_work)
        )
    if statistics and job.compensates:
        rounder = Rounder(statistics)
        if job.is_weighted and not job.importance:
            job = replace(job, importance=statistics.importance())
    network = open_network(folder, depth)
    roundings = sorted(set(filter(None, map(activation_rounding, job.formats))))
    sweep = Sweep(job.model, network, roundings, job.kv_formats, results.file.path.parent, meter.advance)
    if rounder:
        # The calibration has run in this precision, so the model is known to stand it.
        sweep = replace(sweep, precision=product_precision(work_device().type))
    for number, windows in rounds.items():
        for stage, findings in sweep.run(windows, number):
            if (key := f"{number} {stage}") not in results.done:
                results.add({key: _costs(job, findings, rounder, ranks_channels=number == 0)})
            # The next block is loaded before the loop would let go of this one.
            del findings
    repairer = Repairer(statistics, network) if statistics else None
    for group in groups:
        rankings, levels = _rankings(results.done, depth), job.priced_levels
        costs = pruning_costs(job.model, network, short, levels, rankings, group, meter.advance, repairer)
        results.add({f"prune {index}": _rounded(own) for index, own in costs.items()})
    if narrowing and repairer:
        narrowing.measure(repairer, network, results, meter.advance)
    return str(network.device)


def _costs(job: _Job, findings: Findings, rounder: Rounder | None, *, ranks_channels: bool) -> dict[str, Any]:
    """One stage of one round, as plain values. Each KL is its part of the mean over the whole sample."""
    tensors, compensated, windows, channels, tokens = {}, {}, {}, {}, job.sample.tokens
    for weight in findings.weights:
        name, shape = weight.tensor.name, weight.tensor.shape
        # The other formats fall back on one of these, or on 16 bits.
        formats = [fmt for fmt in job.formats if fmt.stored_as(shape) == fmt]
        if formats and (curvature := findings.curvatures.get(name)) and len(curvature.values):
            costs = rounding_costs(curvature, formats, job.importance_of(weight.tensor, curvature))
            of_inputs = findings.activation_kl[name]
            tensors[name] = _format_costs(formats, costs.sum(1), of_inputs, tokens)
            windows[name] = costs.sum(0).tolist()
            gaining = [fmt for fmt in formats if is_rounded_by_gptq(fmt)]
            if rounder and gaining:
                of_weights = compensated_costs(weight, curvature, gaining, rounder)
                compensated[name] = _format_costs(gaining, of_weights, of_inputs, tokens)
        if ranks_channels and name in findings.channel_worth and set(job.levels) & set(CHANNEL_LEVELS):
            channels[name] = channel_ranking(weight, findings.channel_worth[name])
    return {
        "tensors": tensors,
        "compensated": compensated,
        "windows": windows,
        "channels": channels,
        "kv_cache": {name: kl / tokens for name, kl in findings.kv_kl.items()},
        "reached": sorted(findings.reached_experts),
    }


def _format_costs(
    formats: Sequence[Format], of_weights: Floats, of_inputs: dict[str, float], tokens: int
) -> dict[str, float]:
    """Each format's KL a token, from rounding the weights and from whatever it does to the inputs."""
    return {
        fmt.key: (float(cost) + of_inputs.get(activation_rounding(fmt) or "", 0.0)) / tokens
        for fmt, cost in zip(formats, of_weights, strict=True)
    }


def _rankings(done: dict[str, Any], depth: int) -> dict[str, str]:
    return {name: code for stage in stages(depth) for name, code in done[f"0 {stage}"]["channels"].items()}


def _gathered(job: _Job, done: dict[str, Any], names: list[str]) -> Sensitivity:
    model, sample, depth = job.model, job.sample, len(job.model.blocks)
    tensors: dict[str, Counter[str]] = defaultdict(Counter)
    compensated: dict[str, Counter[str]] = defaultdict(Counter)
    by_window = {tensor.name: np.zeros(len(sample.windows)) for tensor in model.tensors}
    kv_cache: Counter[str] = Counter()
    reached: set[tuple[str, int]] = set()
    for number in range(len(job.rounds)):
        for stage in stages(depth):
            step = done[f"{number} {stage}"]
            for name, costs in step["tensors"].items():
                tensors[name].update(costs)
                by_window[name][number * _WINDOWS_A_ROUND :][:_WINDOWS_A_ROUND] += step["windows"][name]
            for name, costs in step["compensated"].items():
                compensated[name].update(costs)
            kv_cache.update(step["kv_cache"])
            reached |= {(stage, expert) for expert in step["reached"]}
    # A good plan spreads its KL over the tensors by their size, whatever they would cost in one format.
    shares = sum(
        t.shape.parameters * by_window[t.name] / (by_window[t.name].sum() or 1) for t in model.tensors
    )
    levels = shares / np.array([len(window) for window in sample.windows])
    levels = levels / (levels.mean() or 1)
    ratio = Ratio.lognormal(log_spread(levels, sample.text_of_window))
    of_texts = text_levels(levels, sample.text_of_window).round(2).tolist()
    experts = sum({t.block: t.shape.experts for t in model.tensors if t.shape.experts > 1}.values())
    quantiser = "an importance matrix for llama.cpp's formats" if job.is_weighted else "no importance matrix"
    rounding = "plain rounding unless `quantizer` is gptq" if job.compensates else "plain rounding"
    notes = [
        f"Accuracy is predicted from a profile of {model.name} on {sample.tokens:,} tokens of "
        f"{', '.join(names)}. It assumes {rounding}, {quantiser}, and no retraining after pruning.",
        f"From text to text, KL runs from {min(of_texts):g} to {max(of_texts):g} times the prediction."
        if len(names) > 1
        else "That holds for text of the same kind. On another kind, KL can be several times as large: "
        "profile on one text of each kind that you serve.",
    ]
    if unreached := experts - len(reached):
        notes.append(
            f"The sample never reached {unreached:,} of the {experts:,} experts. Each counts as a typical "
            "expert that is rarely used."
        )
    blocks = [dict(done[f"prune {index}"]) for index in range(depth)] if job.levels else []
    bridged = [costs.pop(BRIDGED) for costs in blocks if BRIDGED in costs]
    sensitivity = Sensitivity(
        basis="profile",
        tensors={tensor.name: _rounded(tensors[tensor.name]) for tensor in model.tensors},
        compensated={name: _rounded(costs) for name, costs in compensated.items()},
        blocks=blocks,
        kv_cache=_rounded(kv_cache),
        error=round(ratio.typical_error, 3),
        ratio=ratio,
        notes=notes,
        details={
            "tokens": sample.tokens,
            "pruning_tokens": sum(map(len, job.pruning_windows)) if job.levels else 0,
            "texts": [{"text": name, "kl_over_mean": own} for name, own in zip(names, of_texts, strict=True)],
            "unreached_experts": unreached,
            "text_fingerprint": sample.fingerprint,
            "imatrix": job.is_weighted,
            "calibration_tokens": job.calibration.tokens if job.calibration else 0,
            "channels": _rankings(done, depth),
            BRIDGED_DROPS: bridged,
        },
    )
    return job.narrowing.added_to(sensitivity, done) if job.narrowing else sensitivity


def _rounded(costs: dict[str, Any]) -> dict[str, float]:
    """Four digits are more than the method gives, and keep the file small."""
    return {key: float(f"{cost:.4g}") for key, cost in costs.items()}
