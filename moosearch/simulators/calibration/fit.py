"""The fit: which scopes may move together, and the calibration that results.

Each measurement belongs to nested scopes, and each scope may shift each parameter. Shifts of narrow scopes
cost more, so what relatives have in common goes to the wide scope, and reaches devices never measured.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.design.engines import engines
from moosearch.simulators.calibration.measurements import Measurement, ratios
from moosearch.simulators.calibration.solver import Freedom, Group, Solver
from moosearch.simulators.distances import context_length, prompt_length, split_of, traits_of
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
VENDOR_FREEDOM = {2: 1.0, 3: 0.7, 4: 0.5}
#: The same for engines that load the same formats. They share most kernels, so they move together, and they
#: run the same code for every vendor, so they also move as a whole.
_KIN_FREEDOM = {1: 1.0, 2: 0.7, 3: 0.5, 4: 0.5}
#: Within a vendor, each engine adds this share alone.
_OWN_ENGINE_FREEDOM = 0.6
#: The same for what an old release of an engine does differently.
_OLD_RELEASE_FREEDOM = 2.0

_DIGITS = 4
#: A scope that would differ from the one around it by less than this takes that one's value.
_LEAST_DIFFERENCE = 0.005
#: Only old releases were measured in some formats, so their costs are taken to be unchanged. So is the
#: host's work for each token, which on vLLM only their large batches show.
_SAME_IN_EVERY_RELEASE = ("weight_only_cost", "unpack_tokens", FORMAT_PREFIX, "sequence_us")
#: These belong to the models and their text, whatever runs them.
_SAME_ON_EVERY_DEVICE = ("routing_skew",)


@cache
def spread_of(*, power: bool, leaving: tuple[str, ...] = ()) -> Floats:
    """How far the parameters of power, or those of time, may move. ``leaving`` names some that stay."""
    table = parameters()
    moves = [(name in POWER_PARAMETERS) == power and not name.startswith(leaving) for name in table.column]
    return np.asarray(table.unbounded_spread * moves)


def vendor_freedom(entry: Measurement, scope: Scope) -> dict[Group, Floats]:
    """No shift for a single device. Power was measured on few, so all engines and vendors share its fit."""
    if entry.quantity == "power":
        return {Group(((),)): spread_of(power=True)}
    return dict(_groups_of(entry.subject.engine.family, scope))


@cache
def _groups_of(family: str, scope: Scope) -> dict[Group, Floats]:
    kin = [engine for engine in engines().values() if engine.family == family]
    freedom = _KIN_FREEDOM if len(kin) > 1 else VENDOR_FREEDOM
    spread = spread_of(power=False, leaving=_SAME_ON_EVERY_DEVICE)
    of_the_models = spread_of(power=False) - spread
    groups = {Group(tuple((other.name,) for other in kin)): of_the_models + freedom.get(1, 0.0) * spread}
    for length in VENDOR_FREEDOM:
        groups[Group((scope[:length],))] = _OWN_ENGINE_FREEDOM * freedom[length] * spread
        together = tuple((other.name, *scope[1:length]) for other in kin if scope[1] in other.vendors)
        groups[Group(together or (scope[:length],))] = freedom[length] * spread
    return groups


class Fit:
    """``start``, moved to agree with ``measurements``.

    Each of ``old_datasets`` was measured on an old release, and is allowed a speed of its own. Times are
    fitted first. Power follows from how busy a device is, so it is fitted on top of them.
    """

    def __init__(
        self,
        measurements: Sequence[Measurement],
        start: Calibration,
        freedom: Freedom = vendor_freedom,
        old_datasets: Collection[str] = (),
    ) -> None:
        def with_releases(entry: Measurement, scope: Scope) -> dict[Group, Floats]:
            groups = dict(freedom(entry, scope))
            if entry.dataset in old_datasets:
                spread = spread_of(power=False, leaving=_SAME_IN_EVERY_RELEASE + _SAME_ON_EVERY_DEVICE)
                groups[Group((scope[:2],), entry.dataset)] = _OLD_RELEASE_FREEDOM * spread
            return groups

        by_family: dict[str, list[Measurement]] = defaultdict(list)
        for entry in measurements:
            if entry.quantity != "power":
                by_family[entry.subject.engine.family].append(entry)
        self._solvers = [Solver(rows, start, with_releases) for rows in by_family.values()]
        shifts = {group: shift for solver in self._solvers for group, shift in solver.shifts().items()}
        coverage = covering(start.coverage, measurements, old_datasets)
        current = replace(shifted(start, _by_scope(shifts)), coverage=coverage)
        #: For current releases.
        self.calibration = current
        if powered := [entry for entry in measurements if entry.quantity == "power"]:
            solver = Solver(powered, current, freedom)
            self._solvers.append(solver)
            self.calibration = shifted(current, _by_scope(solver.shifts()))

    def held_out(
        self, scored: Sequence[Measurement], fold_of: Callable[[Measurement], Hashable]
    ) -> dict[Measurement, float]:
        """Each prediction over its measurement, with every row of its fold given no weight in the fit.

        ``scored`` are among the fitted rows. Power is predicted on the times of the whole fit.
        """
        wanted, found = set(scored), dict[Measurement, float]()
        for solver in self._solvers:
            rows, numbers = solver.measurements, dict[Hashable, int]()
            folds = np.array([numbers.setdefault(fold_of(entry), len(numbers)) for entry in rows])
            for fold in {its for its, entry in zip(folds, rows, strict=True) if entry in wanted}:
                predicted = solver.without(folds == fold)
                found |= {rows[at]: float(predicted[at]) for at in np.flatnonzero(folds == fold).tolist()}
        return {entry: found[entry] for entry in scored}


def _by_scope(shifts: Mapping[Group, Floats]) -> dict[Scope, Floats]:
    """Those for current releases."""
    by_scope: dict[Scope, Floats] = {}
    for group, shift in shifts.items():
        for scope in () if group.dataset else group.scopes:
            by_scope[scope] = by_scope.get(scope, 0.0) + shift
    return by_scope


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


def covering(
    known: Sequence[Coverage], measurements: Sequence[Measurement], old_datasets: Collection[str] = ()
) -> tuple[Coverage, ...]:
    """``known``, with the timed rows that are fitted added. An old release vouches for no length."""
    coverage = {(entry.engine, entry.device): entry for entry in known}
    for entry in measurements:
        if entry.quantity == "power" or not entry.is_fitted or not entry.is_whole_model:
            continue
        engine, deployment = entry.subject.engine.name, entry.deployment
        model = traits_of(entry.subject.model)
        is_current = entry.dataset not in old_datasets
        prompt_tokens = prompt_length(entry.workload) if is_current else 0
        context_tokens = context_length(entry.workload) if is_current else 0
        key = (engine, deployment.device.calibration_id)
        old = coverage.get(key) or Coverage(engine, deployment.device.vendor, key[1], (), (), 1, ())
        coverage[key] = replace(
            old,
            formats=tuple(sorted({*old.formats, *entry.subject.formats})),
            kv_caches=tuple(sorted({*old.kv_caches, deployment.kv_cache})),
            cases=tuple(sorted({*old.cases, entry.case})),
            largest_batch=max(old.largest_batch, deployment.batch),
            splits=tuple(sorted({*old.splits, *_splits_shown(deployment)})),
            architecture=deployment.device.architecture,
            model_sizes=tuple(sorted({*old.model_sizes, model.parameters})),
            attentions=tuple(sorted({*old.attentions, *model.attentions})),
            longest_prompt=max(old.longest_prompt or 0, prompt_tokens),
            longest_context=max(old.longest_context or 0, context_tokens),
        )
    return tuple(coverage[key] for key in sorted(coverage))


def _splits_shown(deployment: Deployment) -> list[str]:
    return [split_of(deployment)] if deployment.ranks > 1 else []
