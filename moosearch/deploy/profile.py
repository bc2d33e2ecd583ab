"""`profile`: measure what each choice costs a real model."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.statistics import calibration_tokens as usual_calibration_tokens
from moosearch.accuracy.profiling.calibration_text import CalibrationText
from moosearch.accuracy.profiling.language import profile_language_model
from moosearch.accuracy.profiling.sample_text import require_token_count
from moosearch.accuracy.profiling.steps import Progress, unfinished_file
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING, require_quantizer
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.deploy.scratch import scratch_folder
from moosearch.deploy.text.own_text import own_text
from moosearch.deploy.text.samples import Amounts, total_to_write
from moosearch.design.engines import engines, load_engine
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import as_list
from moosearch.inputs.storage import named_path
from moosearch.inputs.text import PathLike
from moosearch.models.language import LanguageModel
from moosearch.models.load import load_language_model
from moosearch.models.readers.checkpoint import checkpoint_folder
from moosearch.models.readers.onnx_graph import is_onnx

DEFAULT_TOKENS = 2048


def profile(
    model: PathLike,
    *,
    out: PathLike,
    text: PathLike | Sequence[PathLike] | None = None,
    engine: str | Sequence[str] | None = None,
    tokens: int = DEFAULT_TOKENS,
    imatrix: PathLike | bool | None = None,
    pruning: bool = True,
    quantizer: str | None = None,
    calibration_text: PathLike | Sequence[PathLike] | None = None,
    calibration_tokens: int | None = None,
    work: PathLike | None = None,
    inputs: PathLike | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure what each choice costs a real model, write the profile, and return a summary of it.

    After an interruption the same call goes on where it stopped.

    Args:
        model: A language model whose weights are at hand, or an ONNX file.
        out: The file to write. Name it as ``sensitivity`` in a config.
        text: A file of text like your traffic, for a language model, or one file of each kind. How far they
            differ enters the interval of the accuracy. Default: text that the model writes itself.
        engine: The engines whose formats and pruning levels to measure. Default: all.
        tokens: How much text to use, shared equally among the files.
        imatrix: An importance matrix from ``llama-imatrix``, or False to round without one. By default the
            importance is found from the text.
        pruning: Whether to measure pruning too.
        quantizer: ``gptq`` prices compensated rounding too, for llama.cpp and for llm-compressor.
        calibration_text: The files that it will learn from, which must not overlap ``text``. Default: what
            follows the profile's tokens in ``text``.
        calibration_tokens: How much of them to use. Default: as much as a build does.
        work: A folder that keeps the calibration's statistics for a build. Default: one that is removed.
        inputs: Sample inputs, for an ONNX model.
        progress: Called with the steps that are done and the number of all steps.

    Example::

        ms.profile("checkpoint/", text="sample.txt", engine="llama.cpp", out="profile.json")
    """
    path = named_path(out)
    texts = _paths(text)
    calibration = _calibration(quantizer, _paths(calibration_text), calibration_tokens, work)
    if is_onnx(str(model)):
        if inputs is None or text or engine or imatrix or calibration:
            raise InputError(
                "An ONNX model is profiled on sample inputs: give --inputs, and no text or engine."
            )
        from moosearch.accuracy.graph_profiling.profile import profile_graph

        return profile_graph(str(model), inputs, path, progress=progress)
    if inputs:
        raise InputError("A language model is profiled on text, so it takes no --inputs.")
    language_model = load_language_model(model)
    wanted_engines = [load_engine(name) for name in as_list(engine or list(engines()))]
    require_quantizer(quantizer, wanted_engines)
    with contextlib.ExitStack() as stack:
        if not texts:
            unfinished_file(path, [])  # It refuses a file that is in the way, before the model writes.
            wanted = _tokens_to_write(language_model, tokens, calibration)
            texts = [stack.enter_context(scratch_folder(path.parent)) / "the model's own text"]
            own_text(checkpoint_folder(language_model.source), wanted, texts[0])
        sensitivity = profile_language_model(
            language_model,
            texts,
            path,
            engines=wanted_engines,
            tokens=tokens,
            imatrix=imatrix is not False if isinstance(imatrix, bool | None) else Path(imatrix).expanduser(),
            pruning=pruning,
            progress=progress,
            calibration=calibration,
        )
    return {
        "model": language_model.name,
        "file": str(path),
        **{key: sensitivity.details[key] for key in ("tokens", "device", "seconds", "resumed_steps")},
        "formats": _format_rows(sensitivity),
        "kv_cache": [{"format": name, "kl": kl} for name, kl in sensitivity.kv_cache.items()],
        "texts": sensitivity.details["texts"] if len(texts) > 1 else [],
        "blocks": [{"block": index, **costs} for index, costs in enumerate(sensitivity.blocks)],
        "notes": sensitivity.notes,
    }


def _tokens_to_write(model: LanguageModel, tokens: int, calibration: CalibrationText | None) -> int:
    """For the profile's ``tokens``, and for a calibration that has no text of its own."""
    require_token_count(tokens)
    if calibration is None or calibration.files:
        return total_to_write("", Amounts(0, profile=tokens))
    return total_to_write("", Amounts(calibration.tokens or usual_calibration_tokens(model), profile=tokens))


def _paths(given: PathLike | Sequence[PathLike] | None) -> list[Path]:
    return list(dict.fromkeys(Path(one).expanduser() for one in as_list(given or [])))


def _calibration(
    quantizer: str | None, files: list[Path], tokens: int | None, work: PathLike | None
) -> CalibrationText | None:
    if quantizer == "gptq":
        return CalibrationText(files, tokens, Path(work).expanduser() if work else None)
    if quantizer not in (None, PLAIN_ROUNDING):
        raise InputError(f"quantizer: a profile prices rtn and gptq, not {quoted(quantizer)}.")
    if files or tokens is not None:
        raise InputError(
            "Calibration text is for compensated rounding. Add --quantizer gptq, or leave it out."
        )
    return None


def _format_rows(sensitivity: Sensitivity) -> list[dict[str, Any]]:
    """For each format, how many tensors can be in it, and the KL if they all are."""
    totals: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    with_gptq: Counter[str] = Counter()
    for name, costs in sensitivity.tensors.items():
        totals.update(costs)
        counts.update(costs.keys())
        with_gptq.update(costs | sensitivity.compensated.get(name, {}))
    rows = [{"format": key, "tensors": counts[key], "kl": kl} for key, kl in totals.items()]
    if sensitivity.compensated:
        for row, key in zip(rows, totals, strict=True):
            row["kl_with_gptq"] = with_gptq[key]
    return rows
