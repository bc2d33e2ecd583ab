"""Published runs under load as designs with errors, and the fit of the queue's own error to them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import open_loop
import pandas as pd
from common import reference_file

from moosearch.errors import InputError
from moosearch.search.estimate import Estimate
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.simulators.confidence import as_uncertainty, confidence
from moosearch.simulators.queueing.closed_form import ClosedForm, statistics_of
from moosearch.simulators.queueing.errors import (
    QUEUE_ERRORS,
    QueueError,
    kind_of_time,
    time_uncertainties,
    times_by_speed,
)
from moosearch.simulators.queueing.steps import mean_workload
from moosearch.simulators.serving.fitted import Calibration
from moosearch.uncertainty import Uncertainty

#: Each time that is scored, and its column.
_COLUMNS = open_loop.SCORED | {
    "tpot_p99_ms": "tpot_p99_ms",
    "latency": "e2e_mean_ms",
    "latency_p99_ms": "e2e_p99_ms",
}
_KEEPS_UP = Limit(Metric("utilization"), "<=", 1.0)
#: The sizes that are tried.
_WIDTHS, _OUTSIDE_MS = np.arange(0.0, 0.81, 0.05), (0.0, 5.0, 10.0, 20.0, 40.0, 80.0)
_SHARES = np.array([0.1, 0.2, 0.5, 0.8, 0.9])


class LoadedRun(NamedTuple):
    source: str
    sweep: str
    arrivals: str
    utilization: float
    #: By the name of each time.
    predicted: dict[str, float]
    measured: dict[str, float]
    by_speed: dict[str, np.ndarray]
    speed: Uncertainty

    def estimate(self, queue_errors: Mapping[str, QueueError]) -> Estimate:
        found = time_uncertainties(self.by_speed, queue_errors)
        values = self.predicted | {"utilization": self.utilization}
        arrays = {name: np.array([value]) for name, value in values.items()}
        return Estimate(arrays, found | {"utilization": self.speed}, requirements=[_KEEPS_UP])


def loaded_runs(stride: int, request_count: int) -> list[LoadedRun]:
    """Every ``stride``-th open-loop run. The time outside the engine is fitted to the other sweeps."""
    rows = pd.read_csv(reference_file("measurements/load/open_loop.csv"))
    runs = []
    for row in rows.query("device != 'unstated' and arrivals != 'closed'").iloc[::stride].itertuples():
        try:
            runs.append(open_loop.predict(row, request_count))
        except InputError:
            continue
    light = [run for run in runs if run.row.arrivals == "even" and _utilization(run) <= 0.75]
    outside = {
        sweep: open_loop.fit_outside([run for run in light if run.row.sweep != sweep])
        for sweep in {run.row.sweep for run in runs}
    }
    return [_with_errors(run, outside[run.row.sweep]) for run in runs]


def _utilization(run: open_loop.Run) -> float:
    return run.row.request_rate / open_loop.capacity(run.server, run.traffic)


def _with_errors(run: open_loop.Run, outside: np.ndarray) -> LoadedRun:
    row, (subject, deployment) = run.row, open_loop.design_of(run.row)
    workload = mean_workload(run.traffic, None)
    found = confidence(Calibration.load(), "vllm", subject.model, deployment, subject.formats, workload)
    speed = as_uncertainty("time", np.array([found.ratios["latency"]]))
    prefill = as_uncertainty("time", np.array([found.ratios["ttft_ms"]]))
    scheduler = replace(run.server.scheduler, request_ms=outside[0], prompt_token_us=outside[1])
    queue = ClosedForm(replace(run.server, scheduler=scheduler), statistics_of(run.traffic))
    measured = {name: getattr(row, column) for name, column in _COLUMNS.items()}
    measured = {name: real for name, real in measured.items() if real > 0}
    by_speed = times_by_speed(queue, np.ones(1), speed, prefill)
    return LoadedRun(
        source=row.dataset,
        sweep=row.sweep,
        arrivals="even gaps" if row.arrivals == "even" else "Poisson",
        utilization=_utilization(run),
        predicted={name: open_loop.with_outside(run, name, outside) for name in measured},
        measured=measured,
        by_speed={name: by_speed[name] for name in measured},
        speed=speed,
    )


def fit_queue_errors(runs: Sequence[LoadedRun]) -> dict[str, QueueError]:
    """The sizes with the least pinball loss, on the runs that are predicted to keep up."""
    runs = [run for run in runs if run.utilization < 1]
    fitted = {}
    for kind in QUEUE_ERRORS:
        loss = _loss_function(runs, kind)
        # Each side of the median has its own percentiles, so the two are fitted apart.
        below = min(_WIDTHS.round(2).tolist(), key=lambda width, loss=loss: loss(QueueError(width, 0.0)))
        outside_ms = _OUTSIDE_MS if "first token" in kind else [0.0]
        tried = [QueueError(below, above, ms) for above in _WIDTHS.round(2).tolist() for ms in outside_ms]
        fitted[kind] = min(tried, key=loss)
    return fitted


def _loss_function(runs: Sequence[LoadedRun], kind: str) -> Callable[[QueueError], float]:
    """The pinball loss of the times that share one error. Each sweep has the same weight."""
    pairs = [(run, name) for run in runs for name in run.measured if kind_of_time(name) == kind]
    sizes = Counter(run.sweep for run, _ in pairs)
    weights = np.array([1 / sizes[run.sweep] for run, _ in pairs])
    misses = np.log([run.measured[name] / run.predicted[name] for run, name in pairs])
    _, any_name = pairs[0]
    by_speed = {any_name: np.hstack([run.by_speed[name] for run, name in pairs])}

    def loss(error: QueueError) -> float:
        found = time_uncertainties(by_speed, {kind: error})[any_name]
        total = 0.0
        for share in _SHARES:
            excess = misses - np.log(found.ratio_at(NormalDist().inv_cdf(share)))
            total += weights @ np.maximum(share * excess, (share - 1) * excess)
        return total

    return loss
