"""Every objective over the time of a search."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from moosearch.arrays import Floats
from moosearch.inputs.names import match
from moosearch.inputs.text import PathLike
from moosearch.runs.run import Run, as_run
from moosearch.search.metrics import Metric
from moosearch.views.plots.drawing import Panels, finish_axis, group_handles, legend_beside, panels
from moosearch.views.plots.footnote import note_prior
from moosearch.views.style import axis_title, colour, marker

CLOCKS = {"seconds": "time (s)", "evaluations": "evaluations"}


def plot_progress(run: Run | PathLike, x: str = "seconds", *, ax: Any = None) -> Axes | Panels:
    """The best of each objective, the knee design's value and the hypervolume, as the search went.

    Args:
        run: A run, or its folder.
        x: ``seconds`` or ``evaluations``.
        ax: An array of axes for the panels, or a single one on which the bests share one scale.

    Example::

        ms.plot_progress(run, "evaluations")
    """
    run = as_run(run)
    x = match(x, CLOCKS, "axis for progress")
    clock = run.progress[x].to_numpy(float)
    if isinstance(ax, Axes):
        _draw_together(ax, clock, relative_bests(run.progress, run.objectives), CLOCKS[x])
        return ax
    series = [*run.objectives, Metric("hypervolume", maximize=True)]
    if ax is not None and np.size(ax) == len(run.objectives):
        series.pop()
    axes = panels(ax, len(series), columns=4 if len(series) > 6 else 3, size=(3.0, 2.4))
    for panel, metric in zip(axes, series, strict=True):
        values = run.progress.filter([metric.name, f"knee_{metric.name}"]).to_numpy(float)
        for index, column in enumerate(values.T):
            panel.plot(clock, column, drawstyle="steps-post", markevery=[-1], **_line_look(index))
        finish_axis(panel, "x", CLOCKS[x], clock)
        finish_axis(panel, "y", axis_title(metric), values.ravel())
        if np.isnan(values).all():
            panel.text(0.5, 0.5, "unknown", transform=panel.transAxes, ha="center")
    handles = [
        Line2D([], [], label=name, **_line_look(index))
        for index, name in enumerate(("best", "knee of the whole front"))
    ]
    if ax is None:
        axes[0].figure.legend(handles=handles, loc="outside upper left", ncols=2, frameon=False)
        note_prior(axes[0], run, series)
    else:
        axes[0].legend(handles=handles, fontsize="small")
    return axes


def relative_bests(progress: pd.DataFrame, objectives: Sequence[Metric]) -> dict[str, Floats]:
    """How far each objective's best is from its final value, in percent of that or, at 0, of its range.

    >>> relative_bests(pd.DataFrame({"size": [6.0, 5.0, 4.0]}), [Metric("size")])["size"].tolist()
    [50.0, 25.0, 0.0]
    """
    relative = {}
    for metric in objectives:
        values = progress[metric.name].to_numpy(float)
        if len(values) and np.isfinite(values[-1]):
            distances = np.abs(values - values[-1])
            relative[metric.name] = 100 * distances / (abs(values[-1]) or np.nanmax(distances) or 1.0)
    return relative


def _line_look(index: int) -> dict[str, Any]:
    return {
        "color": colour(index),
        "marker": marker(index),
        "markersize": 4,
        "linestyle": "--" if index else "-",
    }


def _draw_together(ax: Axes, clock: Floats, relative: dict[str, Floats], clock_title: str) -> None:
    for index, values in enumerate(relative.values()):
        ax.plot(
            clock, values, drawstyle="steps-post", color=colour(index), marker=marker(index), markersize=3
        )
    finish_axis(ax, "x", clock_title, clock)
    finish_axis(ax, "y", "distance of the best from its final value (%)", np.zeros(1))
    legend_beside(ax, group_handles(list(relative), linestyle="-"))
