"""The short list of a front: the best for each objective, and the knee."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from moosearch.arrays import Floats
from moosearch.search.metrics import Metric
from moosearch.search.scale import knee

LEAST_ACCURACY = 95.0


def discovered_models(
    front: pd.DataFrame,
    objectives: Sequence[Metric],
    intervals: Mapping[str, tuple[Floats, Floats]] | None = None,
) -> pd.DataFrame:
    """A row for each distinct design, with what it is ``best_for``.

    The bests are taken among designs that keep `LEAST_ACCURACY`, or among all if none does. A number
    with an interval counts at its worse end, so that no design wins by being the least known.
    """
    best_for: dict[int, list[str]] = {}
    if len(front):
        ends = [
            (intervals or {}).get(metric.name, [front[metric.name].to_numpy(float)]) for metric in objectives
        ]
        scores = np.column_stack(
            [
                np.max([metric.minimized(end) for end in own], axis=0)
                for metric, own in zip(objectives, ends, strict=True)
            ]
        )
        good = np.flatnonzero(front["accuracy"] >= LEAST_ACCURACY) if "accuracy" in front else np.arange(0)
        rows = good if len(good) else np.arange(len(front))
        for column, metric in enumerate(objectives):
            equals = rows[scores[rows, column] == scores[rows, column].min()]
            if front[metric.name].iloc[equals].notna().any():
                best_for.setdefault(int(equals[knee(scores[equals])]), []).append(metric.name)
        best_for.setdefault(knee(scores), []).append("knee")
    table = front.iloc[list(best_for)].reset_index(drop=True)
    table.insert(0, "best_for", [", ".join(names) for names in best_for.values()])
    return table
