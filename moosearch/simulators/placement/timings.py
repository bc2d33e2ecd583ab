"""Recorded times of layers, which take the place of the simulator's estimates.

The file is a table with the columns ``layer``, ``device``, ``latency_ms`` and optionally ``precision``.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from moosearch.arrays import Floats
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.tables import Table, read_table
from moosearch.inputs.text import PathLike
from moosearch.simulators.placement.costs import Costs, column_devices
from moosearch.simulators.placement.machine import Machine
from moosearch.simulators.placement.selection import Selector

MAX_TIMINGS = 50_000
_NO_ROW = -1

Found = TypeVar("Found")


def read_timings(
    path: PathLike, costs: Costs, machine: Machine, layers: Selector, find_format: Callable[[str], int]
) -> Floats:
    """[layer, device, format]: the recorded seconds for one pass, with NaN where there is no record.

    Where rows overlap, the one that names fewer layers holds. Two that name equally many are an error.

    Args:
        find_format: Gives the index of a format from its name, and that of the uncompressed one from ``""``.
    """
    table = read_table(path, ("layer", "device", "latency_ms"))
    if len(table) > MAX_TIMINGS:
        raise InputError(f"{path}: more than the limit of {MAX_TIMINGS:,} timings.")
    layers_of_row = _looked_up(table, "layer", layers.find)
    device_of_row = _looked_up(table, "device", machine.find)
    format_of_row = _looked_up(table, "precision", find_format, optional=True)
    latency_ms = table.numbers("latency_ms", positive=True)

    seconds = np.full(costs.allowed.shape, np.nan)
    row_of_cell = np.full(costs.allowed.shape, _NO_ROW)
    layer_counts = np.array([len(selected) for selected in layers_of_row])
    # The rows that name the most layers are written first, so that narrower ones overwrite them.
    for row in np.argsort(-layer_counts, kind="stable").tolist():
        cells = layers_of_row[row], device_of_row[row], format_of_row[row]
        earlier_rows = row_of_cell[cells]
        earlier_rows = earlier_rows[earlier_rows != _NO_ROW]
        clashing_rows = earlier_rows[layer_counts[earlier_rows] == layer_counts[row]]
        if len(clashing_rows):
            raise InputError(
                f"{table.place(row)}: {quoted(table.texts('layer')[row])} already has a time on this device "
                f"at this precision, on line {table.lines[clashing_rows[0]]}."
            )
        seconds[cells] = latency_ms[row] / 1000
        row_of_cell[cells] = row
    return seconds


def with_timings(costs: Costs, recorded_s: Floats) -> Costs:
    """``costs`` with the last phase as in ``recorded_s``, which is what `read_timings` gives.

    A layer's other formats on that device are scaled by the geometric mean of recorded over estimated time. A
    pruned layer is scaled as the unpruned one is, and the joules change in proportion to the time.
    """
    layer_count, device_count, _ = recorded_s.shape
    by_column_s = recorded_s[:, column_devices(device_count)]
    # A record is of the unpruned layer, which is level 0.
    estimate_s = costs.seconds[-1, :layer_count, :, :, 0]
    is_known = ~np.isnan(by_column_s) & (estimate_s > 0)
    log_ratio = np.log(np.divide(by_column_s, estimate_s, out=np.ones(estimate_s.shape), where=is_known))
    known_formats = is_known.sum(axis=2, keepdims=True)
    mean_log_ratio = log_ratio.sum(axis=2, keepdims=True) / np.maximum(known_formats, 1)

    seconds = costs.seconds.copy()
    seconds[-1, :layer_count] *= np.exp(np.where(is_known, log_ratio, mean_log_ratio))[..., None]
    before_s, after_s = costs.over_batch(costs.seconds), costs.over_batch(seconds)
    joules = costs.joules * np.divide(after_s, before_s, out=np.ones(before_s.shape), where=before_s > 0)
    is_recorded = np.asarray(np.isfinite(recorded_s).any(axis=2))
    return replace(costs, seconds=seconds, joules=joules, recorded=is_recorded)


def _looked_up(
    table: Table, column: str, find: Callable[[str], Found], optional: bool = False
) -> list[Found]:
    """What ``find`` gives for each row's text in ``column``. It is asked once for each distinct text."""
    texts = table.texts(column, optional=optional)
    found: dict[str, Found] = {}
    for row, text in enumerate(texts):
        if text not in found:
            try:
                found[text] = find(text)
            except InputError as error:
                raise InputError(f"{table.place(row, column)}: {error}") from None
    return [found[text] for text in texts]
