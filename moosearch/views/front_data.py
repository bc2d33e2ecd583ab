"""What the plots of a front show, apart from how they draw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from moosearch.arrays import Floats, Indices
from moosearch.errors import InputError, NoDesignError
from moosearch.inputs.names import lookup, match
from moosearch.inputs.schema import as_list
from moosearch.runs.refined import MEASURED_KL
from moosearch.runs.run import Run
from moosearch.search.batch import nondominated
from moosearch.search.metrics import Metric

MOST_GROUPS = 130
_SPARE_RANGE = 0.4
_USUAL_GROUPS = ("hardware", "model", "engine", "devices", "split", "strategy", "batch", "kv_cache", "bits")
_MOST_NUMBERS_UNBINNED, _BINS = 9, 6


@dataclass(frozen=True)
class Groups:
    """The designs of a front, sorted by one of their labels."""

    column: str
    names: list[str]
    #: The position in ``names`` of each design's group.
    of_design: Indices


@dataclass(frozen=True)
class PairView:
    """A run seen along two of its numbers. Each array of points has the columns x and y."""

    x: Metric
    y: Metric
    #: The run's front. A design with a blank in either number is NaN.
    points: Floats
    #: The rows of ``points`` that none beats in these two numbers, from the best in x to the best in y.
    best: Indices
    dominated: Floats
    #: Each baseline's own best points, with the columns ``baseline``, ``x``, ``y`` and ``meets_limits``.
    baselines: pd.DataFrame


def numbers_of(run: Run) -> dict[str, Metric]:
    """All that can go on an axis: the metrics, and the labels that are numbers, such as the batch."""
    labels = run.front.select_dtypes("number").columns
    return run.metrics | {name: Metric(name) for name in labels if name not in run.metrics}


def front_of(run: Run) -> pd.DataFrame:
    if run.front.empty:
        raise NoDesignError(f"{run.folder}: no design meets the limits, so there is no front to show.")
    return run.front


def knee_name(run: Run) -> str:
    front_of(run)
    discovered = run.discovered()
    return str(discovered["name"][discovered["best_for"].str.endswith("knee")].iloc[0])


def choose_pair(
    numbers: Mapping[str, Metric], objectives: Sequence[Metric], x: str | None, y: str | None
) -> tuple[Metric, Metric]:
    """The numbers named, or by default size and accuracy where they are objectives, or else the first two.

    A refined run shows its measured KL in place of the accuracy.
    """
    names = list(dict.fromkeys([*(metric.name for metric in objectives), *numbers]))
    x, y = (None if name is None else match(name, numbers, "number") for name in (x, y))
    if len(names) < 2:
        raise InputError(f"A front needs two numbers to be drawn, and this problem reports only {names[0]}.")
    searched = names[: len(objectives)]
    if y is None and MEASURED_KL in numbers and x != MEASURED_KL:
        y = MEASURED_KL
        names = [name for name in names if name != "accuracy"]
    if y is None and "accuracy" in searched and x != "accuracy":
        y = "accuracy"
    x = x or next(name for name in [*{"size"}.intersection(searched), *names] if name != y)
    y = y or next(name for name in names if name != x)
    if x == y:
        raise InputError(f"Both axes are {x}. Choose two different numbers.")
    return numbers[x], numbers[y]


def chosen_numbers(run: Run, names: str | Sequence[str] | None) -> list[Metric]:
    """The numbers named, or by default the objectives, without those that are blank for every design."""
    numbers = numbers_of(run)
    metrics = run.objectives if names is None else [lookup(n, numbers, "number") for n in as_list(names)]
    known = [metric for metric in dict.fromkeys(metrics) if front_of(run)[metric.name].notna().any()]
    if len(known) < 2:
        raise InputError(f"This plot needs two numbers or more. Name them from: {', '.join(numbers)}.")
    return known


def groups_of(front: pd.DataFrame, column: str | None) -> Groups:
    """By default by the first label that varies: the hardware, the model, the engine, the batch and so on."""
    if column is None:
        present = [name for name in _USUAL_GROUPS if name in front and front[name].notna().any()]
        if not present:
            return Groups("", ["front"], np.zeros(len(front), dtype=np.intp))
        column = next((name for name in present if front[name].nunique() > 1), present[0])
    column = match(column, front.columns, "column")
    values, count = front[column], front[column].nunique()
    if count > _MOST_NUMBERS_UNBINNED and pd.api.types.is_numeric_dtype(values):
        return _binned(column, values)
    if count > MOST_GROUPS:
        raise InputError(f"{column} has {count:,} values, more than the {MOST_GROUPS} that get a colour.")
    codes, names = pd.factorize(values, sort=True, use_na_sentinel=False)
    return Groups(column, ["unknown" if pd.isna(name) else str(name) for name in names], codes)


def _binned(column: str, values: "pd.Series[float]") -> Groups:
    """Ranges of a number, with about as many designs in each.

    >>> _binned("batch", pd.Series(range(1, 13))).names[:2]
    ['1 to 2', '3 to 4']
    """
    places = np.ceil(values.rank(method="max") * _BINS / values.count())
    codes = pd.factorize(places, sort=True, use_na_sentinel=False)[0]
    ends = values.groupby(codes).agg(["min", "max"]).to_numpy(float)
    names = [" to ".join(dict.fromkeys(Metric(column).format(end, 3) for end in pair)) for pair in ends]
    return Groups(column, names, codes)


def best_rows(points: Floats, x: Metric, y: Metric) -> Indices:
    """The rows that none beats in both columns, from the best in the first to the best in the second.

    >>> best_rows(np.array([[3.0, 99], [2, 90], [1, 95]]), Metric("size"), Metric("accuracy", maximize=True))
    array([2, 0])
    """
    scores = np.column_stack([x.minimized(points[:, 0]), y.minimized(points[:, 1])])
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    rows = rows[nondominated(scores[rows])]
    return np.asarray(rows[scores[rows, 0].argsort()])


def pair_view(run: Run, x: str | None, y: str | None) -> PairView:
    across, up = choose_pair(numbers_of(run), run.objectives, x, y)

    def points_of(table: pd.DataFrame) -> Floats:
        points = table.reindex(columns=[across.name, up.name]).to_numpy(float)
        return np.where(np.isfinite(points).all(axis=1, keepdims=True), points, np.nan)

    points = points_of(front_of(run))
    if np.isnan(points).all():
        raise InputError(f"No design has both a known {across.name} and a known {up.name}.")
    baselines = []
    for label, table in run.baselines.groupby("baseline", sort=False):
        meets_limits = bool(table["meets_limits"].any())
        own = points_of(table[table["meets_limits"] == meets_limits])
        baselines += [(str(label), *point, meets_limits) for point in own[best_rows(own, across, up)]]
    return PairView(
        across,
        up,
        points,
        best_rows(points, across, up),
        points_of(run.dominated),
        pd.DataFrame(baselines, columns=["baseline", "x", "y", "meets_limits"]).astype(
            {"x": float, "y": float, "meets_limits": bool}
        ),
    )


def near_baselines(view: PairView) -> Floats:
    """The baselines that the axes make room for: all that meet the limits, and others near the front."""
    points = view.baselines[["x", "y"]].to_numpy(float)
    low, high = np.nanmin(view.points, axis=0), np.nanmax(view.points, axis=0)
    spare = _SPARE_RANGE * (high - low)
    # On a logarithmic axis, a small step towards 0 is a long way.
    is_near = ((points >= np.maximum(low - spare, low - np.abs(low) / 2)) & (points <= high + spare)).all(
        axis=1
    )
    return np.asarray(points[is_near | view.baselines["meets_limits"].to_numpy()])
