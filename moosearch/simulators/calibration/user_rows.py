"""What a calibration records of a user's rows: where they lie, and how much error the fit left on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.calibration.measurements import Measurement
from moosearch.simulators.distances import context_length
from moosearch.simulators.serving.fitted import MOST_LOG_WIDTH, Calibration, Case, Quantity, UserRows
from moosearch.uncertainty import Z_90

#: A small error on a few rows may be luck, so the error that calibrations usually leave counts as this many
#: further rows.
_WEIGHT_OF_THE_USUAL = 5
#: The mean size of a normal error, in standard deviations. The mean is used, since a few rows give a poor
#: median, and one wild row rules a sum of squares.
_MEAN_SIZE = (2 / np.pi) ** 0.5

_Key = tuple[str, str, Case, Quantity]


def with_user_rows(
    start: Calibration, measurements: Sequence[Measurement], held_out: Floats, fitted: Floats
) -> tuple[UserRows, ...]:
    """The `Calibration.user_rows` of ``start``, with ``measurements`` added.

    Args:
        start: The calibration that was adjusted.
        measurements: What it was adjusted to.
        held_out: Each prediction over its measurement, from a fit that did not see it.
        fitted: The same from the whole fit. It stands in for a row that is the only one of its kind.
    """
    places_of: dict[_Key, list[int]] = defaultdict(list)
    for place, entry in enumerate(measurements):
        device = entry.deployment.device.calibration_id
        places_of[entry.subject.engine.name, device, entry.case, entry.error_quantity].append(place)

    recorded = {(rows.engine, rows.device, rows.case, rows.quantity): rows for rows in start.user_rows}
    for key, places in places_of.items():
        misses = np.log((held_out if len(places) > 1 else fitted)[places])
        usual_width = start.after_calibrating[key[-1]]["calibrated"].above
        widths = [Z_90 * np.abs(misses).mean() / _MEAN_SIZE, usual_width]
        width = np.sqrt(np.average(np.square(widths), weights=[len(places), _WEIGHT_OF_THE_USUAL]))
        width = min(width, MOST_LOG_WIDTH)
        added = summary_of([measurements[place] for place in places], round(float(width), 4))
        recorded[key] = _joined(recorded[key], added) if key in recorded else added
    return tuple(recorded.values())


def summary_of(rows: Sequence[Measurement], width: float) -> UserRows:
    """The record of ``rows``, which are of one quantity and case on one engine and device."""
    first = rows[0]
    batches = [entry.deployment.batch for entry in rows]
    lengths = [context_length(entry.workload) for entry in rows]
    return UserRows(
        engine=first.subject.engine.name,
        device=first.deployment.device.calibration_id,
        case=first.case,
        quantity=first.error_quantity,
        count=len(rows),
        width=width,
        model_sizes=tuple(sorted({entry.subject.model.parameters for entry in rows})),
        formats=tuple(sorted({name for entry in rows for name in entry.subject.formats})),
        kv_caches=tuple(sorted({entry.deployment.kv_cache for entry in rows})),
        devices=tuple(sorted({entry.deployment.devices for entry in rows})),
        batches=(min(batches), max(batches)),
        context_tokens=(min(lengths), max(lengths)),
    )


def _joined(earlier: UserRows, later: UserRows) -> UserRows:
    """The record of both, whose error is their mean by count."""
    variance = np.average([earlier.width**2, later.width**2], weights=[earlier.count, later.count])
    batches, lengths = earlier.batches + later.batches, earlier.context_tokens + later.context_tokens
    return replace(
        later,
        count=earlier.count + later.count,
        width=round(float(np.sqrt(variance)), 4),
        model_sizes=tuple(sorted({*earlier.model_sizes, *later.model_sizes})),
        formats=tuple(sorted({*earlier.formats, *later.formats})),
        kv_caches=tuple(sorted({*earlier.kv_caches, *later.kv_caches})),
        devices=tuple(sorted({*earlier.devices, *later.devices})),
        batches=(min(batches), max(batches)),
        context_tokens=(min(lengths), max(lengths)),
    )
