"""Recorded times of layers, which take the place of the simulator's estimates."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.tables import read_table
from moosearch.inputs.text import PathLike
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.machine import Machine
from moosearch.simulators.placement.selection import Selector

MAX_TIMINGS = 50_000


def read_timings(
    path: PathLike, costs: Costs, machine: Machine, layers: Selector, find_format: Callable[[str], int]
) -> Floats:
    """Seconds for one pass, [layer, device, format], with NaN where there is no record.

    Where rows overlap, the one that names fewer layers holds. ``find_format("")`` is the uncompressed format.
    """
    table = read_table(path, ("layer", "device", "latency_ms"))
    if len(table) > MAX_TIMINGS:
        raise InputError(f"{path}: more than the limit of {MAX_TIMINGS:,} timings.")
    columns: dict[str, Callable[[str], list[int] | int]] = {
        "layer": layers.find,
        "device": machine.find,
        "precision": find_format,
    }
    found: dict[str, list[list[int] | int]] = {column: [] for column in columns}
    for column, find in columns.items():
        known: dict[str, list[int] | int] = {}
        for row, text in enumerate(table.texts(column, optional=column == "precision")):
            try:
                known[text] = known[text] if text in known else find(text)
            except InputError as error:
                raise InputError(f"{table.place(row, column)}: {error}") from None
            found[column].append(known[text])

    seconds = np.full(costs.allowed.shape, np.nan)
    written_by = np.full(costs.allowed.shape, -1)
    breadth = np.array([np.size(selected) for selected in found["layer"]])
    latency_ms = table.numbers("latency_ms", positive=True)
    for row in np.argsort(-breadth, kind="stable").tolist():
        cells = tuple(found[column][row] for column in columns)
        earlier = written_by[cells]
        if (clash := earlier[(earlier >= 0) & (breadth[earlier] == breadth[row])]).size:
            raise InputError(
                f"{table.place(row)}: {quoted(table.texts('layer')[row])} already has a time on this device "
                f"at this precision, on line {table.lines[clash[0]]}."
            )
        seconds[cells], written_by[cells] = latency_ms[row] / 1000, row
    return seconds


def with_timings(costs: Costs, recorded_s: Floats) -> Costs:
    """``costs`` with the last phase as recorded, and the joules changed in proportion to the time.

    A layer's other formats and pruning levels on that device keep their estimated ratio to the recorded ones.
    """
    layers, devices, _ = recorded_s.shape
    recorded = ~np.isnan(recorded_s)
    column = np.arange(devices + 1) % devices
    estimate = costs.seconds[-1, :layers, :, :, 0]
    known = recorded[:, column] & (estimate > 0)
    log_ratio = np.log(np.divide(recorded_s[:, column], estimate, out=np.ones(estimate.shape), where=known))
    typical = log_ratio.sum(axis=2, keepdims=True) / np.maximum(known.sum(axis=2, keepdims=True), 1)

    seconds, joules = costs.seconds.copy(), costs.joules.copy()
    seconds[-1, :layers] *= np.exp(np.where(known, log_ratio, typical))[..., None]
    before, after = (np.tensordot(costs.repeats, table, axes=1) for table in (costs.seconds, seconds))
    joules *= np.divide(after, before, out=np.ones(before.shape), where=before > 0)
    return replace(costs, seconds=seconds, joules=joules, recorded=np.asarray(recorded.any(axis=2)))
