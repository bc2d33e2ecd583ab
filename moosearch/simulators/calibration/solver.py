"""The solver of a fit: a robust loss on the logarithm of each ratio, and a cost for moving a parameter.

Parameters move in groups. A group is a set of scopes that all take the same shift, and a measurement can be
in several. Each unknown is one group's shift of one parameter, in standard deviations of what was expected.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats, Mask
from moosearch.simulators.calibration.measurements import Measurement, Predictor
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import FORMAT_PREFIX, Scope, parameters

#: The miss beyond which a measurement counts less and less, as a logarithm.
_OUTLIER = 0.15
#: Rows of one model on one device share their errors, so any number of them count as about this many.
MOST_INDEPENDENT_ROWS = 8
_STEP, _MOST_ROUNDS, _LEAST_GAIN = 1e-4, 25, 1e-3
_FIRST_DAMPING, _MOST_TRIES = 5.0, 4


class Group(NamedTuple):
    scopes: tuple[Scope, ...]
    #: If it holds only for a dataset that was measured on an old release.
    dataset: str = ""


#: The groups of what a measurement did in one scope, each with how far it may move each parameter.
Freedom = Callable[[Measurement, Scope], Mapping[Group, Floats]]


class Solver:
    """Measurements whose parameters move together."""

    def __init__(
        self,
        measurements: Sequence[Measurement],
        start: Calibration,
        freedom: Freedom,
    ) -> None:
        self.measurements, self._predictor = measurements, Predictor(measurements)
        sites = self._predictor.sites
        self._start = self._predictor.values(start)
        self._origin = parameters().unbounded(self._start)
        of_each = [freedom(*site) for site in sites]
        spreads = {group: spread for groups in of_each for group, spread in groups.items()}
        self._groups = list(spreads)
        #: [site, group], and [group, parameter].
        self._members = np.array([[group in groups for group in spreads] for groups in of_each], dtype=float)
        self._spread = np.array(list(spreads.values()))
        # An effect that is off for any member of a group stays off.
        self._spread *= self._members.T @ (self._start == 0) == 0
        # A parameter that no measurement of a group depends on stays as it is.
        self._spread *= self._members.T @ np.abs(self._slopes(np.zeros(self._origin.shape))) > 1e-6
        self._group, self._column = np.nonzero(self._spread)
        siblings = Counter(map(sibling_key, measurements))
        counts = np.array([siblings[sibling_key(entry)] for entry in measurements])
        self._weight = np.minimum(MOST_INDEPENDENT_ROWS / counts, 1.0)
        self._weight *= [entry.is_fitted / entry.scatter**2 for entry in measurements]

    def shifts(self) -> dict[Group, Floats]:
        """Each group's shift, on the unbounded scale."""
        return dict(zip(self._groups, self._by_group(self._solve(self._weight)), strict=True))

    def without(self, left_out: Mask) -> Floats:
        """Each prediction over its measurement, from a fit in which the rows ``left_out`` have no weight.

        That fit starts afresh. Going on from the whole fit stalls near it, and so flatters the fit.
        The predictions are for current releases, whichever release a row was measured on.
        """
        is_current = np.array([not group.dataset for group in self._groups])[self._group]
        return np.asarray(np.exp(self._misses(self._solve(self._weight * ~left_out) * is_current)))

    def _solve(self, weight: Floats) -> Floats:
        """Levenberg and Marquardt's method, with each row weighted by how far it is trusted so far."""
        unknowns, damping = np.zeros(len(self._group)), _FIRST_DAMPING
        misses = self._misses(unknowns)
        for _ in range(_MOST_ROUNDS if len(unknowns) else 0):
            loss, root = _loss(unknowns, misses, weight), np.sqrt(weight * _trust(misses))
            scaled = self._jacobian(unknowns) * root[:, None]
            curvature, slope = scaled.T @ scaled, scaled.T @ (root * misses) + unknowns
            for _ in range(_MOST_TRIES):
                step: Any = -np.linalg.solve(curvature + (1 + damping) * np.eye(len(unknowns)), slope)
                # Weighted steps fall short where many rows are mistrusted, so a longer one is tried too.
                trials: list[tuple[Floats, Floats]] = [
                    (moved, self._misses(moved)) for moved in (unknowns + step, unknowns + 2 * step)
                ]
                best = min(trials, key=lambda trial: _loss(trial[0], trial[1], weight))
                if _loss(best[0], best[1], weight) < loss:
                    (unknowns, misses), damping = best, damping / 3
                    break
                damping = 8 * max(damping, 0.5)
            if _loss(unknowns, misses, weight) > (1 - _LEAST_GAIN) * loss:
                break
        return unknowns

    def _by_group(self, unknowns: Floats) -> Floats:
        shifts = np.zeros(self._spread.shape)
        shifts[self._group, self._column] = unknowns
        return np.asarray(shifts * self._spread)

    def _values(self, shifts: Floats) -> Floats:
        return np.where(shifts == 0, self._start, parameters().bounded(self._origin + shifts))

    def _misses(self, unknowns: Floats) -> Floats:
        values = self._values(self._members @ self._by_group(unknowns))
        return np.asarray(np.log(self._predictor.predict(values) / self._predictor.measured))

    def _jacobian(self, unknowns: Floats) -> Floats:
        """[measurement, unknown]."""
        slopes = self._slopes(self._members @ self._by_group(unknowns))
        by_site = slopes[:, self._column] * self._members[:, self._group]
        by_site *= self._spread[self._group, self._column]
        return np.asarray(np.add.reduceat(by_site, self._predictor.first_sites))

    def _slopes(self, shifts: Floats) -> Floats:
        """[site, parameter]. Each site has its own values, so one step serves them all."""
        predictor, table = self._predictor, parameters()
        values, stepped = table.bounded(self._origin + shifts), table.bounded(self._origin + shifts + _STEP)
        here, slopes = predictor.by_operation(values), np.zeros(shifts.shape)
        is_format = np.array([name.startswith(FORMAT_PREFIX) for name in table.column])
        for column in np.flatnonzero(self._spread.any(axis=0) & ~is_format):
            moved = np.where(np.arange(len(is_format)) == column, stepped, values)
            slopes[:, column] = np.bincount(predictor.site, predictor.by_operation(moved) - here)
        # An operation has one format, so one step serves all formats too.
        change = predictor.by_operation(np.where(is_format, stepped, values)) - here
        np.add.at(slopes, (predictor.site, predictor.operations.format_column.astype(np.intp)), change)
        return np.asarray(slopes / (_STEP * np.bincount(predictor.row, here)[predictor.owner, None]))


def _trust(misses: Floats) -> Floats:
    """The weight that the Cauchy loss gives each miss."""
    return 1 / (1 + (misses / _OUTLIER) ** 2)


def _loss(unknowns: Floats, misses: Floats, weight: Floats) -> float:
    return float(weight @ np.log1p((misses / _OUTLIER) ** 2) * _OUTLIER**2 + unknowns @ unknowns)


def sibling_key(entry: Measurement) -> Hashable:
    """What rows that err together have in common."""
    subject = entry.subject
    return entry.dataset, subject.model.name, subject.precision, entry.scope, entry.deployment.devices
