"""The fit: a robust loss on the logarithm of each ratio, with a cost for moving a parameter from its start.

Each measurement belongs to nested scopes, and each scope may shift each parameter. Shifts of narrow scopes
cost more, so what relatives have in common goes to the wide scope, and reaches devices never measured.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from moosearch.arrays import Floats
from moosearch.simulators.calibration.measurements import Measurement, Predictor, ratios, values_for
from moosearch.simulators.serving.fitted import Calibration, Coverage
from moosearch.simulators.serving.parameters import (
    FORMAT_PREFIX,
    POWER_PARAMETERS,
    Scope,
    enclosing,
    parameters,
)

#: How many times a parameter's spread each scope may move it, by the scope's length: vendor, kind of
#: memory and architecture.
VENDOR_FREEDOM = {2: 1.0, 3: 0.7, 4: 0.4}
#: The same for what an old release of an engine does differently.
_OLD_RELEASE_FREEDOM = 2.0

#: The scatter of one measurement, and the miss beyond which one counts less and less, both as logarithms.
_SCATTER, _OUTLIER = 0.05, 0.15
#: Rows of one model on one device share their errors, so any number of them count as about this many.
_MOST_INDEPENDENT_ROWS = 8
_STEP, _DIGITS = 1e-4, 4
#: A scope that would differ from the one around it by less than this takes that one's value.
_LEAST_DIFFERENCE = 0.005
#: Only old releases were measured in these formats, so their costs are taken to be unchanged.
_SAME_IN_EVERY_RELEASE = ("weight_only_cost", "unpack_tokens", FORMAT_PREFIX)

#: The scopes that may shift for a measurement, each with its freedom.
Freedom = Callable[[Measurement], Mapping[Scope, float]]


@dataclass(frozen=True)
class _OldRelease:
    dataset: str
    vendor: Scope


def vendor_freedom(measurement: Measurement) -> dict[Scope, float]:
    """No shift for a single device. Power was measured on few, so all engines and vendors share its fit."""
    if measurement.quantity == "power":
        return {(): 1.0}
    return {measurement.scope[:length]: freedom for length, freedom in VENDOR_FREEDOM.items()}


def fit(
    measurements: Sequence[Measurement], start: Calibration, freedom: Freedom = vendor_freedom
) -> Calibration:
    """``start``, moved to agree with ``measurements``."""
    return fit_releases(measurements, start, freedom, ())[0]


def fit_releases(
    measurements: Sequence[Measurement], start: Calibration, freedom: Freedom, old_datasets: Collection[str]
) -> tuple[Calibration, dict[str, Calibration]]:
    """The calibration for current releases, and one for each dataset that was measured on an old release.

    Times are fitted first. Power follows from how busy a device is, so it is fitted on top of them.
    """
    timed = [entry for entry in measurements if entry.quantity != "power"]
    shifts: dict[Scope | _OldRelease, Floats] = {}
    for engine in dict.fromkeys(entry.scope[0] for entry in timed):
        part = [entry for entry in timed if entry.scope[0] == engine]
        shifts |= _fit_shifts(part, values_for(part, start), freedom, old_datasets)
    current = shifted(start, {key: shift for key, shift in shifts.items() if isinstance(key, tuple)})
    current = replace(current, coverage=_covering(start.coverage, timed))
    old = dict.fromkeys(old_datasets, current)
    for key, shift in shifts.items():
        if isinstance(key, _OldRelease):
            old[key.dataset] = shifted(old[key.dataset], {key.vendor: shift})

    if powered := [entry for entry in measurements if entry.quantity == "power"]:
        values = np.array([old.get(entry.dataset, current).values(entry.scope) for entry in powered])
        found = _fit_shifts(powered, values, freedom, ())
        by_scope = {key: shift for key, shift in found.items() if isinstance(key, tuple)}
        return shifted(current, by_scope), {name: shifted(its, by_scope) for name, its in old.items()}
    return current, old


def cross_validate(
    measurements: Sequence[Measurement],
    fold_of: Callable[[Measurement], Hashable],
    fit_to: Callable[[list[Measurement]], Calibration],
) -> Floats:
    """Each prediction over its measurement, from a fit that saw nothing of its fold."""
    folds = [fold_of(entry) for entry in measurements]
    held_out = np.zeros(len(measurements))
    for fold in dict.fromkeys(folds):
        seen = [entry for entry, its in zip(measurements, folds, strict=True) if its != fold]
        unseen = [at for at, its in enumerate(folds) if its == fold]
        held_out[unseen] = ratios([measurements[at] for at in unseen], fit_to(seen))
    return held_out


def shifted(calibration: Calibration, shifts: Mapping[Scope, Floats]) -> Calibration:
    """``calibration`` with each scope, and all within it, moved on the unbounded scale."""
    table = parameters()
    result = replace(calibration, settings=(settings := dict[Scope, Mapping[str, float]]()))
    for scope in sorted({*calibration.settings, *shifts}):
        values = calibration.values(scope)
        shift = sum((shifts[wider] for wider in enclosing(scope) if wider in shifts), np.zeros(len(values)))
        moved = [float(f"{value:.{_DIGITS}g}") for value in table.bounded(table.unbounded(values) + shift)]
        values = np.where(shift == 0, values, moved)
        differs = np.abs(values - result.values(scope)) > _LEAST_DIFFERENCE * values
        differs = differs if scope else values > 0
        own = {name: float(values[at]) for name, at in table.column.items() if differs[at]}
        if own:
            settings[scope] = own
    return result


def _fit_shifts(
    measurements: Sequence[Measurement], start: Floats, freedom: Freedom, old_datasets: Collection[str]
) -> dict[Scope | _OldRelease, Floats]:
    table, predictor = parameters(), Predictor(measurements)
    origin = table.unbounded(start)
    groups, membership, spread = _groups(measurements, freedom, old_datasets)

    def misses(position: Floats) -> Floats:
        return np.asarray(np.log(predictor.predict(table.bounded(position)) / predictor.measured))

    def slopes(position: Floats, columns: Sequence[int]) -> Floats:
        """[measurement, parameter]. Each measurement has its own values, so one step serves them all."""
        here, result = misses(position), np.zeros(position.shape)
        for column in columns:
            result[:, column] = (
                misses(position + _STEP * (np.arange(position.shape[1]) == column)) - here
            ) / _STEP
        return result

    # A parameter that no measurement of a group depends on stays as it is.
    spread *= membership.T @ np.abs(slopes(origin, np.flatnonzero(spread.any(axis=0)).tolist())) > 1e-6
    spread *= (start > 0).all(axis=0)
    group, column = np.nonzero(spread)
    siblings = Counter(_sibling_key(entry) for entry in measurements)
    counts = np.array([siblings[_sibling_key(entry)] for entry in measurements])
    weight = np.sqrt(np.minimum(_MOST_INDEPENDENT_ROWS / counts, 1.0)) / _SCATTER

    def shifts_of(unknowns: Floats) -> Floats:
        shifts = np.zeros(spread.shape)
        shifts[group, column] = unknowns * spread[group, column]
        return shifts

    def residuals(unknowns: Floats) -> Floats:
        robust, _ = _cauchy(misses(origin + membership @ shifts_of(unknowns)))
        return np.concatenate([weight * robust, unknowns])

    def jacobian(unknowns: Floats) -> Floats:
        position = origin + membership @ shifts_of(unknowns)
        by_parameter = (
            slopes(position, np.unique(column).tolist()) * (weight * _cauchy(misses(position))[1])[:, None]
        )
        return np.vstack(
            [by_parameter[:, column] * membership[:, group] * spread[group, column], np.eye(len(group))]
        )

    if not len(group):
        return {}
    solution = least_squares(
        residuals, np.zeros(len(group)), jacobian, tr_solver="lsmr", ftol=1e-5, max_nfev=60
    )
    return dict(zip(groups, shifts_of(solution.x), strict=True))


def _groups(
    measurements: Sequence[Measurement], freedom: Freedom, old_datasets: Collection[str]
) -> tuple[list[Scope | _OldRelease], Floats, Floats]:
    """The groups that shift, then who is in them [measurement, group], and how far [group, parameter]."""
    table = parameters()
    is_power = measurements[0].quantity == "power"
    spread = table.unbounded_spread * [(name in POWER_PARAMETERS) == is_power for name in table.column]
    release_spread = spread * [not name.startswith(_SAME_IN_EVERY_RELEASE) for name in table.column]
    of_each: list[dict[Scope | _OldRelease, Floats]] = []
    for entry in measurements:
        of_each.append({scope: times * spread for scope, times in freedom(entry).items()})
        if entry.dataset in old_datasets:
            of_each[-1][_OldRelease(entry.dataset, entry.scope[:2])] = _OLD_RELEASE_FREEDOM * release_spread
    spreads = {key: value for groups in of_each for key, value in groups.items()}
    membership = np.array([[key in groups for key in spreads] for groups in of_each], dtype=float)
    return list(spreads), membership, np.array(list(spreads.values()))


def _sibling_key(entry: Measurement) -> Hashable:
    return (
        entry.dataset,
        entry.subject.model.name,
        entry.subject.precision,
        entry.scope,
        entry.deployment.devices,
    )


def _cauchy(misses: Floats) -> tuple[Floats, Floats]:
    """Residuals whose squares are the Cauchy loss, and their slopes."""
    scaled = np.maximum(np.abs(misses) / _OUTLIER, 1e-6)
    root = np.sqrt(np.log1p(scaled**2))
    return np.sign(misses) * _OUTLIER * root, scaled / (1 + scaled**2) / root


def _covering(known: Sequence[Coverage], measurements: Sequence[Measurement]) -> tuple[Coverage, ...]:
    coverage = {(entry.engine, entry.device): entry for entry in known}
    for entry in measurements:
        engine, deployment = entry.subject.engine.name, entry.deployment
        key = (engine, deployment.device.id)
        old = coverage.get(key) or Coverage(engine, deployment.device.vendor, key[1], (), (), 1, ())
        coverage[key] = replace(
            old,
            formats=tuple(sorted({*old.formats, *entry.subject.formats})),
            kv_caches=tuple(sorted({*old.kv_caches, deployment.kv_cache})),
            largest_batch=max(old.largest_batch, deployment.batch),
            splits=tuple(sorted({*old.splits, *[deployment.split] * (deployment.ranks > 1)})),
        )
    return tuple(coverage[key] for key in sorted(coverage))
