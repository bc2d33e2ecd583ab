"""`profile`: measure what each choice costs a real model."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from moosearch.accuracy.profiling.language import profile_language_model
from moosearch.accuracy.profiling.steps import Progress
from moosearch.design.engines import engines, load_engine
from moosearch.errors import InputError
from moosearch.inputs.schema import as_list
from moosearch.inputs.storage import named_path
from moosearch.inputs.text import PathLike
from moosearch.models.load import load_language_model
from moosearch.models.readers.onnx_graph import is_onnx

DEFAULT_TOKENS = 2048


def profile(
    model: PathLike,
    *,
    out: PathLike,
    text: PathLike | Sequence[PathLike] | None = None,
    engine: str | Sequence[str] | None = None,
    tokens: int = DEFAULT_TOKENS,
    imatrix: PathLike | None = None,
    pruning: bool = True,
    inputs: PathLike | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure what each choice costs a real model, write the profile, and return a summary of it.

    After an interruption the same call goes on where it stopped.

    Args:
        model: A language model whose weights are at hand, or an ONNX file.
        out: The file to write. Name it as ``sensitivity`` in a config.
        text: A file of text like your traffic, for a language model, or one file of each kind. How far they
            differ enters the interval of the accuracy.
        engine: The engines whose formats and pruning levels to measure. Default: all.
        tokens: How much text to use, shared equally among the files.
        imatrix: An importance matrix from ``llama-imatrix``.
        pruning: Whether to measure pruning too.
        inputs: Sample inputs, for an ONNX model.
        progress: Called with the steps that are done and the number of all steps.

    Example::

        ms.profile("checkpoint/", text="sample.txt", engine="llama.cpp", out="profile.json")
    """
    path = named_path(out)
    texts = list(dict.fromkeys(Path(one).expanduser() for one in as_list(text or [])))
    if is_onnx(str(model)):
        if inputs is None or text or engine or imatrix:
            raise InputError(
                "An ONNX model is profiled on sample inputs: give --inputs, and no text or engine."
            )
        from moosearch.accuracy.graph_profiling.profile import profile_graph

        return profile_graph(str(model), inputs, path, progress=progress)
    if not texts or inputs:
        raise InputError("A language model is profiled on text: give --text, and no --inputs.")
    language_model = load_language_model(model)
    sensitivity = profile_language_model(
        language_model,
        texts,
        path,
        engines=[load_engine(name) for name in as_list(engine or list(engines()))],
        tokens=tokens,
        imatrix=Path(imatrix).expanduser() if imatrix else None,
        pruning=pruning,
        progress=progress,
    )
    totals: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for costs in sensitivity.tensors.values():
        totals.update(costs)
        counts.update(costs.keys())
    return {
        "model": language_model.name,
        "file": str(path),
        **{key: sensitivity.details[key] for key in ("tokens", "device", "seconds", "resumed_steps")},
        "formats": [{"format": key, "tensors": counts[key], "kl": kl} for key, kl in totals.items()],
        "kv_cache": [{"format": name, "kl": kl} for name, kl in sensitivity.kv_cache.items()],
        "texts": sensitivity.details["texts"] if len(texts) > 1 else [],
        "blocks": [{"block": index, **costs} for index, costs in enumerate(sensitivity.blocks)],
        "notes": sensitivity.notes,
    }
