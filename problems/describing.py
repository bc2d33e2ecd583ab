"""What every problem says of its designs: names, plan rows, errors and notes."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.design.pruning import DROP, NONE
from moosearch.wording import notes as note_texts


def kl_errors(kl_error: float | None, kl: float) -> dict[str, float]:
    """The typical errors of a design's ``kl`` and of the accuracy that follows from it, if they are known."""
    return {} if kl_error is None else {"kl": kl_error, "accuracy": -math.expm1(-kl_error * kl)}


def unpriced_notes(hardware: Collection[str]) -> list[str]:
    return [note_texts.unpriced(hardware)] if hardware else []


def design_names(
    model: str, bits: Sequence[float], level_names: Sequence[str], levels: Genes, places: Sequence[str]
) -> list[str]:
    """Names such as ``Llama-3.1-8B-4.6bit-drop2-RTX4090``, where ``places`` are their last parts."""
    stem = re.sub(r" Instruct$| \(.*\)$", "", model).replace(" ", "-")
    dropped_counts = np.isin(level_names, DROP)[levels].sum(axis=1).tolist()
    pruned_counts = np.isin(level_names, (NONE, DROP), invert=True)[levels].sum(axis=1).tolist()
    names = []
    for width, pruned, dropped, place in zip(bits, pruned_counts, dropped_counts, places, strict=True):
        parts = [stem, f"{width:.1f}bit"]
        if pruned:
            parts.append("pruned")
        if dropped:
            parts.append(f"drop{dropped}")
        names.append("-".join([*parts, place]))
    return names


def plan_rows(
    choices: Mapping[str, Sequence[str]], parameters: Floats, **parts: Floats
) -> list[dict[str, Any]]:
    """A row for each layer: its ``choices``, its bits a weight, and its share of each of ``parts``.

    One of those is ``size``, in bytes.
    """
    columns: dict[str, Sequence[Any]] = {
        **choices,
        "parameters": np.rint(parameters).astype(np.int64).tolist(),
        "bits": (8 * parts["size"] / np.maximum(parameters, 1)).tolist(),
        **{f"{name}_share": (part / (part.sum() or 1.0)).tolist() for name, part in parts.items()},
    }
    return table_rows(columns)


def table_rows(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
