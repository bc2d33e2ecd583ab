"""The front for any two numbers."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from moosearch.arrays import Floats
from moosearch.inputs.text import PathLike
from moosearch.runs.refined import MEASURED_KL
from moosearch.runs.run import Run, as_run
from moosearch.views.front_data import Groups, PairView, groups_of, near_baselines, pair_view
from moosearch.views.plots.drawing import (
    finish_axis,
    group_handles,
    legend_beside,
    legend_columns,
    literal,
    one_axes,
)
from moosearch.views.plots.footnote import note_prior
from moosearch.views.plots.paper import paper_inches
from moosearch.views.plots.point_labels import label_points
from moosearch.views.plots.predictions import draw_predictions
from moosearch.views.style import GREY, axis_title, colour, marker

_MOST_OUTLINED_POINTS = 60
_MOST_DOTTED_LINES = 8
_MOST_STARS, _STAR_SHARE_OF_THE_AXES = 60, 0.02
_OUTLINE = "#222222"


def plot_front(
    run: Run | PathLike,
    x: str | None = None,
    y: str | None = None,
    *,
    color: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The trade-off between two numbers, over the designs that it beats, with the baselines as stars.

    Args:
        run: A run, or its folder.
        x: The number across. Default: size.
        y: The number up. Default: accuracy, or for a refined run the measured KL, beside the predicted.
        color: The column of the front to colour by. Default: the first that varies, such as the hardware.
        ax: The axes to draw on. Default: a new figure.

    Example::

        ms.plot_front(run, "cost", "latency")
    """
    run = as_run(run)
    view = pair_view(run, x, y)
    groups = groups_of(run.front, color)
    is_own_figure = ax is None
    ax = one_axes(ax, 7.6 + 1.9 * legend_columns(len(groups.names) + 5), 5.8)
    if is_own_figure:
        note_prior(ax, run, [view.x, view.y])
    handles = [*group_handles(groups.names), *_draw_designs(ax, view, groups)]
    in_range = np.vstack([view.points, near_baselines(view)])
    if view.y.name == MEASURED_KL:
        of_predictions, predicted = draw_predictions(ax, run, view)
        handles += of_predictions
        in_range = np.vstack([in_range, predicted])
    finish_axis(ax, "x", axis_title(view.x), in_range[:, 0])
    finish_axis(ax, "y", axis_title(view.y), in_range[:, 1])
    # Poor designs would stretch the axes until the front is a speck, so the range is fixed before they come.
    ax.update_datalim(in_range[np.isfinite(in_range).all(axis=1)])
    ax.margins(0.06)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    if np.isfinite(view.dominated).any():
        handles.append(
            ax.scatter(
                view.dominated[:, 0],
                view.dominated[:, 1],
                s=7 * _area(),
                color=GREY,
                linewidths=0,
                zorder=1,
                label="dominated (a sample)" if run.refinement is None else "measured, and dominated",
            )
        )
    baselines = view.baselines[
        view.baselines["x"].between(*ax.get_xlim()) & view.baselines["y"].between(*ax.get_ylim())
    ]
    count, baselines = baselines["baseline"].nunique(), _uncrowded(ax, baselines)
    left_out = count - baselines["baseline"].nunique()
    handles += _draw_baselines(ax, baselines, f" ({count - left_out} of {count})" * bool(left_out))
    ax.set_title(_title(run, view), loc="left", fontsize="medium", wrap=True)
    legend_beside(ax, handles, groups.column)
    _name_baselines(ax, baselines, view)
    return ax


def _area() -> float:
    """The factor on markers' areas, which are smaller in print."""
    return 0.4 if paper_inches() else 1.0


def _draw_designs(ax: Axes, view: PairView, groups: Groups) -> list[Artist]:
    is_best = np.zeros(len(view.points), dtype=bool)
    is_best[view.best] = True
    # Outlines of points that lie close together would merge into a black band.
    size, outline, layer = (44, 0.7, 6) if len(view.best) <= _MOST_OUTLINED_POINTS else (14, 0.0, 4)
    for index in range(len(groups.names)):
        own = groups.of_design == index
        others, best = view.points[own & ~is_best], view.points[own & is_best]
        look: dict[str, Any] = {"color": colour(index), "marker": marker(index)}
        ax.scatter(others[:, 0], others[:, 1], s=11 * _area(), alpha=0.45, linewidths=0, zorder=2, **look)
        ax.scatter(
            best[:, 0],
            best[:, 1],
            size * _area(),
            edgecolors=_OUTLINE,
            linewidths=outline,
            zorder=layer,
            **look,
        )
    label = "best in these two"
    return list(
        ax.plot(*view.points[view.best].T, drawstyle="steps-post", c=_OUTLINE, lw=0.9, zorder=3, label=label)
    )


def _places(ax: Axes, table: pd.DataFrame) -> Floats:
    """Where the rows fall in the axes, from 0 to 1."""
    return np.asarray((ax.transScale + ax.transLimits).transform(table[["x", "y"]].to_numpy(float)))


def _uncrowded(ax: Axes, baselines: pd.DataFrame) -> pd.DataFrame:
    """Where stars would merge into blots: the baselines whose stars mostly stand apart from those before."""
    if len(baselines) <= _MOST_STARS:
        return baselines
    kept, taken = [], np.full((1, 2), np.inf)
    for _, table in baselines.groupby("baseline", sort=False):
        places = _places(ax, table)
        if np.median(np.linalg.norm(places[:, None] - taken, axis=2).min(axis=1)) > _STAR_SHARE_OF_THE_AXES:
            kept.append(table)
            taken = np.vstack([taken, places])
    return pd.concat(kept)


def _draw_baselines(ax: Axes, baselines: pd.DataFrame, remark: str) -> list[Artist]:
    """Stars, with a dotted line through those of one baseline unless that would be a thicket."""
    chains = [
        table[["x", "y"]].to_numpy(float) for _, table in baselines.groupby("baseline") if len(table) > 1
    ]
    handles: list[Artist] = []
    if 0 < len(chains) <= _MOST_DOTTED_LINES:
        lines = LineCollection(
            chains, colors="#666666", linewidths=0.6, linestyles=":", label="the same baseline"
        )
        handles.append(ax.add_collection(lines, autolim=False))
    for meets_limits, table in baselines.groupby("meets_limits"):
        label, face = (
            (f"baseline{remark}", "black") if meets_limits else ("baseline, misses a limit", "white")
        )
        ax.scatter(
            table["x"],
            table["y"],
            s=52 * _area(),
            marker="*",
            c=face,
            edgecolors="black",
            linewidths=0.5,
            zorder=5,
        )
        handles.insert(
            0, Line2D([], [], c="black", mfc=face, mew=0.5, marker="*", ms=9, ls="none", label=label)
        )
    return handles


def _name_baselines(ax: Axes, baselines: pd.DataFrame, view: PairView) -> None:
    """Name each baseline once, at whichever of its stars is farthest from the names before it."""
    stars, named = [], np.zeros((0, 2))
    for _, table in baselines.groupby("baseline", sort=False):
        places = _places(ax, table)
        room = np.linalg.norm(places[:, None] - named, axis=2).min(axis=1, initial=np.inf)
        stars.append(table.iloc[room.argmax()])
        named = np.vstack([named, places[room.argmax()]])
    label_points(
        ax,
        [row["baseline"] for row in stars],
        np.array([(row["x"], row["y"]) for row in stars], dtype=float),
        view.points[np.isfinite(view.points[:, 0])],
        baselines[["x", "y"]].to_numpy(float),
    )


def _title(run: Run, view: PairView) -> str:
    models = run.front["model"].dropna().unique() if "model" in run.front else []
    subject = f"{literal(models[0])}: " if len(models) == 1 else ""
    blanks = int(np.isnan(view.points[:, 0]).sum())
    hidden = f"; {blanks:,} with a blank are not shown" if blanks else ""
    counts = f"{len(view.best):,} of the front's {len(view.points):,} designs"
    return f"{subject}{counts} are best in these two{hidden}"
