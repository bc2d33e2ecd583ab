"""Predictions of the published rows by fits that did not see them, from which the errors are fitted.

Each row is predicted four times, from ever further away: without its sweep, which is its model and format on
its hardware, and without its model, its device or its source. A user's ``calibrate`` is imitated too, on a
few rows of each machine, from a fit that had not seen that machine. A time on a server is predicted as
``estimate`` gives it for the run's set-up. Separate pools take longer to estimate, so only without their
device are those runs predicted whole, and only then do they count.

Those fits take minutes, so their results are kept in ``data/held_out.json``. ``refit.py`` writes that file.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import published
from published import CURRENT, FOLDS, OLD, OWN_SPEED, device_of, is_time_on_a_server, model_series
from published_fleet import estimated_ratios, pool_ratios

from moosearch.simulators.calibration.adjust import adjust
from moosearch.simulators.calibration.fit import covering
from moosearch.simulators.calibration.measurements import Measurement, ratios
from moosearch.simulators.calibration.user_rows import summary_of
from moosearch.simulators.distances import Situation, context_length
from moosearch.simulators.serving.fitted import Calibration, UserRows

FILE = Path(__file__).parent / "data" / "held_out.json"
#: What is left out together.
UNITS = {
    "sweep": lambda row: (model_series(row), row.subject.precision, device_of(row), row.deployment.devices),
    "model": model_series,
    "device": device_of,
    # Copies of InferenceX's runs come by two routes, and with or without separate pools.
    "source": lambda row: "inferencex" if "inferencex" in row.dataset else row.dataset,
}
#: An imitated user measures this many rows of each quantity, for each of at most so many models.
_USER_ROWS, _USER_MODELS = 3, 3
#: Every so many rows are predicted again, to tell whether the file is still that of today's simulator.
_CHECKED_STRIDE = 25


class Outcome(NamedTuple):
    """A published row, as the real outcome of a prediction that had not seen it."""

    row: Measurement
    #: The logarithm of the real value over the predicted one.
    miss: float
    #: One of `UNITS`, and the fold of those that was left out.
    unit: str
    fold: int
    #: It has the coverage of the rows that were seen, and any rows of an imitated user.
    seen: Calibration

    def situation(self, errors: Calibration | None = None) -> Situation:
        """The row as a design, under the calibration that it was predicted by or under ``errors``."""
        row, subject = self.row, self.row.subject
        return Situation.of(
            errors or self.seen, subject.engine.name, subject.model, row.deployment, row.workload
        )


def predict(rows: Sequence[Measurement], built_in: Calibration, earlier: dict | None = None) -> dict:
    """What the file holds, for ``rows`` and the calibration that is to ship.

    With the ``earlier`` document, only the servers' times are predicted anew. The other rows must then stand
    in the same places as they did.
    """
    document = {"built_in": _rounded(ratios(rows[::_CHECKED_STRIDE], built_in))}
    served = [row for row in rows if is_time_on_a_server(row)]
    others = [row for row in rows if not is_time_on_a_server(row)]
    fit = None if earlier else published.fit_built_in(rows)
    for unit, unit_of in UNITS.items():
        fold_of = published.in_folds(rows, unit_of)
        found = dict(zip(rows, earlier[unit], strict=False)) if earlier else fit.held_out(others, fold_of)
        for fold in range(FOLDS):
            unseen = [row for row in served if fold_of(row) == fold]
            calibration = _fitted_without(unit, fold, of_servers=True)
            found |= zip(unseen, estimated_ratios(unseen, calibration), strict=True)
            if unit == "device":
                runs = [row for row in unseen if row.deployment.prefill]
                found |= zip(runs, pool_ratios(runs, calibration), strict=True)
        document[unit] = _rounded(found[row] for row in rows)
    kept = [user for user in (earlier or {}).get("users", []) if rows[user["measured"][0]] in others]
    return document | {"users": kept + list(imitated_users(rows, only_on_servers=bool(earlier)))}


@cache
def _fitted_without(unit: str, fold: int, *, of_servers: bool) -> Calibration:
    """The times of the servers, or those of the other engines, fitted without one fold."""
    rows = published.everything()
    fold_of = published.in_folds(rows, UNITS[unit])
    timed = [row for row in rows if row.quantity != "power" and is_time_on_a_server(row) == of_servers]
    return published.fit_built_in(
        [row for row in timed if row.is_fitted and fold_of(row) != fold]
    ).calibration


def imitated_users(rows: Sequence[Measurement], *, only_on_servers: bool) -> Iterator[dict]:
    """For each user, the places of the rows that were measured and of those predicted, with the ratios."""
    fold_of = published.in_folds(rows, device_of)
    for measured, others in users_of(rows):
        first = rows[measured[0]]
        if only_on_servers and not is_time_on_a_server(first):
            continue
        start = _fitted_without("device", fold_of(first), of_servers=is_time_on_a_server(first))
        # A user's rows are of the very release and text that are to be predicted.
        adjusted = adjust([replace(rows[place], scatter=Measurement.scatter) for place in measured], start)
        found = ratios([rows[place] for place in others], adjusted)
        yield {"measured": measured, "predicted": others, "ratios": _rounded(found)}


def users_of(rows: Sequence[Measurement]) -> Iterator[tuple[list[int], list[int]]]:
    """The places of the rows that each user measures, and of the machine's other rows of that kind.

    For each model, one user measures the smallest batches and lengths, and another measures rows at random.
    """
    machines, random = defaultdict(list), np.random.default_rng(0)
    for place, row in enumerate(rows):
        # `calibrate` reads no runs with separate pools.
        if (
            row.dataset in CURRENT
            and row.is_fitted
            and row.quantity != "power"
            and not row.deployment.prefill
        ):
            machines[row.scope, row.case].append(place)

    def size(place: int) -> tuple[int, int]:
        return rows[place].deployment.batch, context_length(rows[place].workload)

    for places in machines.values():
        for model in list(dict.fromkeys(model_series(rows[place]) for place in places))[:_USER_MODELS]:
            of_model = [place for place in places if model_series(rows[place]) == model]
            for in_order in (sorted(of_model, key=size), random.permutation(of_model).tolist()):
                by_quantity = defaultdict(list)
                for place in in_order:
                    by_quantity[rows[place].error_quantity].append(place)
                measured = [place for found in by_quantity.values() for place in found[:_USER_ROWS]]
                alike = [place for place in places if rows[place].error_quantity in by_quantity]
                others = [place for place in alike if place not in measured]
                if others:
                    yield measured, others


def save(document: dict) -> None:
    FILE.write_text(json.dumps(document, separators=(",", ":")) + "\n")


def read() -> dict:
    return json.loads(FILE.read_text())


def load(rows: Sequence[Measurement]) -> dict:
    """The file, if it is of these rows and of today's simulator."""
    document = read()
    if len(document["model"]) == len(rows):
        drift = np.log(ratios(rows[::_CHECKED_STRIDE], Calibration.load()) / document["built_in"])
        if np.abs(drift).mean() < 0.01:
            return document
    raise SystemExit(f"{FILE.name} is out of date. Run python benchmarks/refit.py --errors-only --predict.")


def outcomes(rows: Sequence[Measurement], document: dict) -> list[Outcome]:
    """Every row of a current release that is fitted, once for each of the `UNITS` that tells something.

    A user's processor is never one of the few that were published, so a row that ran on one counts only where
    its machine was unseen. Power has a single current source.
    """
    found = []
    for unit, unit_of in UNITS.items():
        seen, fold_of = _without_each_fold(rows, unit_of), published.in_folds(rows, unit_of)
        for row, ratio in zip(rows, document[unit], strict=True):
            uses_a_cpu = row.case == "offloaded" or row.scope[1] == "cpu"
            tells_nothing = (
                (unit in ("sweep", "model") and uses_a_cpu)
                or (unit == "source" and row.quantity == "power")
                or (unit != "device" and row.deployment.prefill is not None)
            )
            if row.dataset in CURRENT and row.is_fitted and not tells_nothing:
                found.append(Outcome(row, -np.log(ratio), unit, fold_of(row), seen[fold_of(row)]))
    return found


def outcomes_of_users(rows: Sequence[Measurement], document: dict) -> list[Outcome]:
    """The rows that the imitated users did not measure. The width of each one's `UserRows` is left at 0."""
    found, seen, fold_of = [], _without_each_fold(rows, device_of), published.in_folds(rows, device_of)
    for user in document["users"]:
        measured = [rows[place] for place in user["measured"]]
        fold = fold_of(measured[0])
        user_rows: list[UserRows] = [
            summary_of([row for row in measured if row.error_quantity == quantity], width=0.0)
            for quantity in dict.fromkeys(row.error_quantity for row in measured)
        ]
        coverage = covering(seen[fold].coverage, measured)
        calibration = replace(seen[fold], coverage=coverage, user_rows=tuple(user_rows))
        for place, ratio in zip(user["predicted"], user["ratios"], strict=True):
            found.append(Outcome(rows[place], -np.log(ratio), "device", fold, calibration))
    return found


def coverage_of(rows: Sequence[Measurement]) -> tuple:
    return covering((), rows, OLD + OWN_SPEED)


def _without_each_fold(rows: Sequence[Measurement], unit_of) -> list[Calibration]:
    fold_of = published.in_folds(rows, unit_of)
    folds = [fold_of(row) for row in rows]
    seen = [[row for row, its in zip(rows, folds, strict=True) if its != fold] for fold in range(FOLDS)]
    return [Calibration({}, coverage=coverage_of(others)) for others in seen]


def _rounded(found) -> list[float]:
    return [float(f"{ratio:.4g}") for ratio in found]
