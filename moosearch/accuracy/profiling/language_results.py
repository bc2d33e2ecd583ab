"""The finished steps of a language model's profile, added up into its figures and notes."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from moosearch.accuracy.profile_file import LEVEL_RANKINGS
from moosearch.accuracy.profiling.costs import BRIDGED
from moosearch.accuracy.profiling.language_job import WINDOWS_A_ROUND, LanguageJob
from moosearch.accuracy.profiling.spread import log_spread, text_levels
from moosearch.accuracy.profiling.sweep import stages
from moosearch.accuracy.rounding_methods import BRIDGED_DROPS
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.uncertainty import Ratio

#: A build calibrates on at least four times as many.
_FEW_TOKENS_TO_REPAIR_ON = 4096


def level_rankings(done: dict[str, Any], depth: int) -> dict[str, str]:
    """The encoded tiers by which the pruning levels remove channels, for each down projection."""
    return {name: code for stage in stages(depth) for name, code in done[f"0 {stage}"]["channels"].items()}


def gathered(job: LanguageJob, done: dict[str, Any], names: list[str]) -> Sensitivity:
    """The profile, from the finished steps ``done``. ``names`` are those of its texts."""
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
                by_window[name][number * WINDOWS_A_ROUND :][:WINDOWS_A_ROUND] += step["windows"][name]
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
    if job.narrowing and job.calibration and job.calibration.tokens < _FEW_TOKENS_TO_REPAIR_ON:
        notes.append(
            f"Pruning was repaired on only {job.calibration.tokens:,} tokens, so a build is likely to lose "
            "less by it than is predicted. A longer text, with the usual --tokens, prices it better."
        )
    if unreached := experts - len(reached):
        notes.append(
            f"The sample never reached {unreached:,} of the {experts:,} experts. Each counts as a typical "
            "expert that is rarely used."
        )
    blocks = [dict(done[f"prune {index}"]) for index in range(depth)] if job.levels else []
    bridged = [costs.pop(BRIDGED) for costs in blocks if BRIDGED in costs]
    sensitivity = Sensitivity(
        basis="profile",
        tensors={tensor.name: to_four_digits(tensors[tensor.name]) for tensor in model.tensors},
        compensated={name: to_four_digits(costs) for name, costs in compensated.items()},
        blocks=blocks,
        kv_cache=to_four_digits(kv_cache),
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
            LEVEL_RANKINGS: level_rankings(done, depth),
            BRIDGED_DROPS: bridged,
        },
    )
    return job.narrowing.added_to(sensitivity, done) if job.narrowing else sensitivity


def to_four_digits(costs: dict[str, Any]) -> dict[str, float]:
    """Four digits are more than the method gives, and keep the file small."""
    return {key: float(f"{cost:.4g}") for key, cost in costs.items()}
