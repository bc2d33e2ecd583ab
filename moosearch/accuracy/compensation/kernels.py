"""The inner loops of compensated rounding, compiled by numba.

Rows round independently. So each kernel copies a *tile* of `LANES` rows with the row as the last axis, and
every innermost loop runs over those rows, which the compiler turns into vector instructions.

Import this module only where it is used: numba is optional, and slow to import.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from moosearch.accuracy.compensation.grids import UNEVEN_LEVELS, Grid
from moosearch.inputs.extras import require

LANES = 128

_Function = TypeVar("_Function", bound=Callable[..., Any])
_single = np.float32
_LEVELS = np.array(UNEVEN_LEVELS, np.float32)
_MIDPOINTS = (_LEVELS[1:] + _LEVELS[:-1]) / 2
#: After the trials, the best multiples of the scale and the offset are moved by each of these.
_NUDGES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1)], np.float32)
#: A half-precision float has this many significant bits, and none below this power of two.
_HALF_BITS, _HALF_LEAST_EXPONENT = 11, -24
#: So many errors are passed on for each time that a weight is read and written.
_ERRORS_AT_A_TIME = 8
_TINY = _single(1e-30)


def _compiled(function: _Function) -> _Function:
    numba = require("numba", "profile")
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nnan", "ninf", "nsz"}}
    try:
        return cast(_Function, numba.njit(function, cache=True, **options))
    except RuntimeError:
        # numba found no folder in which it may keep the compiled code.
        return cast(_Function, numba.njit(function, **options))


@_compiled
def round_on_grid(
    values: Any,
    columns: Any,
    within: Any,
    importance: Any,
    grid: Grid,
    trials: Any,
    levels: Any,
    multiples: Any,
    units: Any,
) -> None:
    """Round one chunk: ``values`` [row, column] are replaced by what the format will decode to.

    ``columns``, ``within`` and ``importance`` are the `Chunk`'s. The rest is written, at the columns' places
    in the matrix: ``levels`` [row, column], ``multiples`` [row, group, 2] and ``units`` [row, block, 2],
    where the last axis holds the scale's and the offset's.
    """
    rows, width = values.shape
    tile = np.zeros((width, LANES), _single)
    chosen = np.zeros((grid.group, LANES), _single)
    errors = np.zeros((grid.group, LANES), _single)
    unit, best = np.zeros((2, LANES), _single), np.zeros((2, LANES), _single)
    for first_row in range(0, rows, LANES):
        used = min(LANES, rows - first_row)
        for start in range(0, width, grid.group):
            for lane in range(used):
                for column in range(start, start + grid.group):
                    tile[np.uintp(column), lane] = values[first_row + lane, np.uintp(column)]
        for start in range(0, width, grid.group):
            end = start + grid.group
            if start % grid.block == 0:
                _choose_units(tile[start : start + grid.block], grid, unit)
            _choose_multiples(tile[start:end], importance[start:end], grid, trials, unit, best)
            _round_group(tile, start, within, grid, unit, best, chosen, errors)
            _pass_on(tile, start, within, errors)
            for lane in range(used):
                row = first_row + lane
                for part in range(2):
                    multiples[row, columns[start] // grid.group, part] = best[part, lane]
                    units[row, columns[start] // grid.block, part] = unit[part, lane]
                for column in range(start, end):
                    levels[row, columns[column]] = chosen[column - start, lane]
                    values[row, column] = tile[column, lane]


@_compiled
def round_on_steps(values: Any, within: Any, steps: Any, lowest: Any, highest: Any) -> None:
    """Round one chunk to multiples of ``steps`` from ``lowest`` to ``highest``. All are [row, column]."""
    rows, width = values.shape
    for row in range(rows):
        weights = values[row]
        for column in range(width):
            step = steps[row, column]
            level = min(max(np.rint(weights[column] / step), lowest[row, column]), highest[row, column])
            error = weights[column] - level * step
            weights[column] = level * step
            later, shares = weights[column + 1 :], within[column, column + 1 :]
            for place in range(len(later)):
                later[place] -= error * shares[place]


@_compiled
def _extremes(group: Any) -> tuple[Any, Any]:
    """Each row's least and greatest weight, or zero where that lies further out."""
    least, greatest = np.zeros(LANES, _single), np.zeros(LANES, _single)
    for column in range(len(group)):
        for lane in range(LANES):
            least[lane] = min(least[lane], group[column, lane])
            greatest[lane] = max(greatest[lane], group[column, lane])
    return least, greatest


@_compiled
def _choose_units(block: Any, grid: Grid, unit: Any) -> None:
    """Units with which the largest multiples just span the block's widest group."""
    unit[:] = 0
    for start in range(0, len(block), grid.group):
        least, greatest = _extremes(block[start : start + grid.group])
        for lane in range(LANES):
            if grid.highest_offset:
                scale = (greatest[lane] - least[lane]) / grid.highest_level
                unit[1, lane] = max(unit[1, lane], -least[lane] / grid.highest_offset)
            else:
                scale = max(greatest[lane], -least[lane]) / -grid.lowest_level
            unit[0, lane] = max(unit[0, lane], scale / grid.highest_scale)
    for part in range(2 if grid.highest_offset else 1):
        for lane in range(LANES):
            exponent = math.frexp(max(unit[part, lane], _TINY))[1]
            if grid.block == grid.group:
                # One more bit leaves room for scales above the plain one.
                unit[part, lane] = math.ldexp(1.0, max(exponent + 1, _HALF_LEAST_EXPONENT))
            else:
                last_bit = math.ldexp(1.0, max(exponent - _HALF_BITS, _HALF_LEAST_EXPONENT))
                unit[part, lane] = max(math.ceil(unit[part, lane] / last_bit), 1) * last_bit


@_compiled
def _choose_multiples(group: Any, importance: Any, grid: Grid, trials: Any, unit: Any, best: Any) -> None:
    """The multiples of the scale and the offset that round ``group`` with the least weighted squared error.

    Only pairs that the format can store are tried, so nothing is lost later in rounding the scales.
    """
    least, greatest = _extremes(group)
    tried = np.zeros((2, LANES), _single)
    losses, least_losses = np.zeros(LANES, _single), np.zeros(LANES, _single)
    scales, offsets = np.zeros(LANES, _single), np.zeros(LANES, _single)
    lowest_scale, highest_scale = _single(grid.lowest_scale), _single(grid.highest_scale)
    highest_offset = _single(grid.highest_offset)
    # A multiple of 11 bits is far finer than the trials, and is moved by about a hundredth of itself.
    nudge = _single(6 if grid.block == grid.group else 1)
    for trial in range(len(trials) + (len(_NUDGES) if grid.highest_offset else 2)):
        if trial >= len(trials):
            for part in range(2):
                for lane in range(LANES):
                    tried[part, lane] = best[part, lane] + nudge * _NUDGES[trial - len(trials), part]
        elif grid.highest_offset:
            low, high = trials[trial, 0], trials[trial, 1]
            for lane in range(LANES):
                scale = (greatest[lane] - least[lane]) / (high - low)
                tried[0, lane] = np.rint(scale / unit[0, lane])
                tried[1, lane] = np.rint((low * scale - least[lane]) / unit[1, lane])
        else:
            for lane in range(LANES):
                peak = greatest[lane] if greatest[lane] > -least[lane] else least[lane]
                tried[0, lane] = np.rint(peak / (trials[trial, 0] * unit[0, lane]))
        for lane in range(LANES):
            tried[0, lane] = min(max(tried[0, lane], lowest_scale), highest_scale)
            tried[1, lane] = min(max(tried[1, lane], _single(0)), highest_offset)
            scales[lane] = tried[0, lane] * unit[0, lane]
            offsets[lane] = tried[1, lane] * unit[1, lane]
        _losses(group, importance, grid, scales, offsets, losses)
        for lane in range(LANES):
            is_better = (trial == 0) | (losses[lane] < least_losses[lane])
            least_losses[lane] = losses[lane] if is_better else least_losses[lane]
            best[0, lane] = tried[0, lane] if is_better else best[0, lane]
            best[1, lane] = tried[1, lane] if is_better else best[1, lane]


@_compiled
def _losses(group: Any, importance: Any, grid: Grid, scales: Any, offsets: Any, losses: Any) -> None:
    """Each row's weighted squared error when ``group`` goes to its nearest levels."""
    lowest, highest = _single(grid.lowest_level), _single(grid.highest_level)
    inverses = np.empty(LANES, _single)
    for lane in range(LANES):
        inverses[lane] = _inverse(scales[lane])
        losses[lane] = 0
    for column in range(len(group)):
        weight = importance[column]
        if grid.is_uneven:
            for lane in range(LANES):
                value = group[column, lane]
                error = value - _nearest_uneven(value * inverses[lane]) * scales[lane]
                losses[lane] += weight * error * error
        else:
            for lane in range(LANES):
                value = group[column, lane] + offsets[lane]
                error = value - min(max(np.rint(value * inverses[lane]), lowest), highest) * scales[lane]
                losses[lane] += weight * error * error


@_compiled
def _round_group(
    tile: Any, start: int, within: Any, grid: Grid, unit: Any, multiples: Any, chosen: Any, errors: Any
) -> None:
    """Round a group's columns in turn, each making up for those before it in the group."""
    lowest, highest = _single(grid.lowest_level), _single(grid.highest_level)
    scales, offsets = multiples[0] * unit[0], multiples[1] * unit[1]
    aims = np.empty(LANES, _single)
    for place in range(grid.group):
        column = start + place
        for lane in range(LANES):
            aims[lane] = tile[column, lane]
        for earlier in range(place):
            share = within[start + earlier, column]
            for lane in range(LANES):
                aims[lane] -= share * errors[earlier, lane]
        for lane in range(LANES):
            exact = (aims[lane] + offsets[lane]) * _inverse(scales[lane])
            level = _nearest_uneven(exact) if grid.is_uneven else min(max(np.rint(exact), lowest), highest)
            chosen[place, lane] = level
            tile[column, lane] = level * scales[lane] - offsets[lane]
            errors[place, lane] = aims[lane] - tile[column, lane]


@_compiled
def _pass_on(tile: Any, start: int, within: Any, errors: Any) -> None:
    """Have the rest of the chunk make up for a group's errors."""
    group = len(errors)
    shares = np.empty(_ERRORS_AT_A_TIME, _single)
    for column in range(start + group, len(tile)):
        for first in range(0, group, _ERRORS_AT_A_TIME):
            for place in range(_ERRORS_AT_A_TIME):
                shares[place] = within[start + first + place, column]
            for lane in range(LANES):
                weight = tile[column, lane]
                for place in range(_ERRORS_AT_A_TIME):
                    weight -= shares[place] * errors[np.uintp(first + place), lane]
                tile[column, lane] = weight


@_compiled
def _inverse(scale: Any) -> Any:
    return _single(1) / (scale if scale != 0 else _single(1))


@_compiled
def _nearest_uneven(exact: Any) -> Any:
    level = _LEVELS[0]
    for index in range(len(_MIDPOINTS)):
        level = _LEVELS[index + 1] if exact > _MIDPOINTS[index] else level
    return level
