"""The columns that name and summarise each design on a front."""

from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.design.mix import largest_shares

from .stored import Costed

#: A large front of a deep network is labelled in slices of this many designs x layers. The size is a choice:
#: it holds each temporary array to 16 MB, and is large enough that the loop over slices costs nothing.
_CELLS_PER_SLICE = 2_000_000


def design_labels(costed: Costed, genes: Genes) -> dict[str, list[Any]]:
    """Each label, with an entry for each row of ``genes``."""
    stored, design_count = costed.stored, len(genes)
    device_numbers, choices = genes[:, 0].tolist(), genes[:, 1:]
    slices = np.array_split(choices, 1 + choices.size // _CELLS_PER_SLICE)
    kept_by_option = np.concatenate([_kept_parameters(costed, rows) for rows in slices])
    size_mb = np.concatenate([_size_mb(costed, rows) for rows in slices])

    precisions = sorted({option.precision for option in stored.options}, reverse=True)
    has_precision = [[option.precision == name for name in precisions] for option in stored.options]
    kept_by_precision = kept_by_option @ np.array(has_precision, dtype=float)
    parameters = kept_by_option.sum(axis=1)
    bits = (8e6 * size_mb / np.maximum(parameters, 1)).round(2).tolist()

    model = stored.table.name
    devices = [stored.devices[number] for number in device_numbers]
    names = [
        f"{model}-{width:.1f}bit-{device.short_name}" for width, device in zip(bits, devices, strict=True)
    ]
    return {
        "name": names,
        "model": [model] * design_count,
        "engine": ["qnn"] * design_count,
        "hardware": [device.id for device in devices],
        "devices": [1] * design_count,
        "batch": [1] * design_count,
        "bits": bits,
        "parameters": np.rint(parameters).astype(np.int64).tolist(),
        "mix": largest_shares(precisions, kept_by_precision, most=len(precisions)),
        "confidence": [stored.confidence[number] for number in device_numbers],
    }


def _kept_parameters(costed: Costed, choices: Genes) -> Floats:
    """[design, option]: the parameters that pruning leaves in the layers that take each option."""
    options, design_count = costed.stored.options, len(choices)
    parameters = np.array([layer.param_count for layer in costed.stored.table.layers], dtype=float)
    # One count serves all the designs, with a bin for each pair of a design and an option.
    bins = choices + len(options) * np.arange(design_count)[:, None]
    sums = np.bincount(bins.ravel(), np.tile(parameters, design_count), minlength=design_count * len(options))
    kept_shares = [option.kept for option in options]
    return np.asarray(sums.reshape(design_count, len(options)) * kept_shares)


def _size_mb(costed: Costed, choices: Genes) -> Floats:
    """[design]: the size of its weights."""
    layers = np.arange(choices.shape[1])
    return np.asarray(costed.costs.size_mb[layers, choices].sum(axis=1))
