"""The pictures of a comparison: convergence, a heat map, and the fronts overlaid."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, colors
from matplotlib.axes import Axes

from moosearch.arrays import Floats
from moosearch.inputs.names import match
from moosearch.inputs.schema import as_list
from moosearch.runs.comparing.comparison import Comparison
from moosearch.runs.comparing.grid import DEFAULT_HARDWARE
from moosearch.runs.comparing.statistics import INDICATORS
from moosearch.views.front_data import best_rows, choose_pair
from moosearch.views.plots.drawing import (
    Panels,
    finish_axis,
    group_handles,
    ink_on,
    legend_beside_all,
    literal,
    one_axes,
    panels,
)
from moosearch.views.plots.progress_plot import CLOCKS
from moosearch.views.style import axis_title, colour, marker

#: Past so many hardware targets, a picture shows the first ones unless others are named.
MOST_PANELS = 24
_CURVE_POINTS = 80
_MARKERS_PER_CURVE = 6


@dataclass(frozen=True)
class Curve:
    """One algorithm's hypervolume on one hardware, across its seeds."""

    clock: Floats
    least: Floats
    median: Floats
    most: Floats


def curve_of(rows: pd.DataFrame, clock: str, end: float) -> Curve:
    """From rows of ``curves.csv``, starting once every seed has a record.

    A seed keeps each value until its next: a line between two records would claim fronts that it never had.
    """
    seeds = [
        (table[clock].to_numpy(float), table["hypervolume"].to_numpy(float))
        for _, table in rows.groupby("seed")
    ]
    start = max(*(moments[0] for moments, _ in seeds), 1e-9 * end, 1e-9)
    grid = np.geomspace(start, max(start, end), _CURVE_POINTS)
    volumes = [values[np.searchsorted(moments, grid, side="right") - 1] for moments, values in seeds]
    return Curve(grid, *np.quantile(volumes, [0.0, 0.5, 1.0], axis=0))


def plot_convergence(
    comparison: Comparison, x: str | None = None, *, hardware: Any = None, ax: Any = None
) -> Panels:
    """Hypervolume as the search went: the median seed, in a band from the worst to the best.

    Args:
        comparison: What `compare` or `load_comparison` gave.
        x: ``seconds`` or ``evaluations``. Default: what the budget counted.
        hardware: The hardware to give a panel each. Default: all.
        ax: The axes to draw on. Default: a new figure.

    Example::

        ms.plot_convergence(comparison, "evaluations")
    """
    default = "seconds" if "time" in comparison.info["grid"]["budget"] else "evaluations"
    x = match(x or default, CLOCKS, "axis for progress")
    axes, names = _hardware_panels(comparison, hardware, ax)
    for panel, name in zip(axes, names, strict=True):
        rows = comparison.curves[comparison.curves["hardware"] == name]
        for index, algorithm in _algorithms_on(comparison, name):
            curve = curve_of(rows[rows["algorithm"] == algorithm], x, rows[x].max())
            panel.fill_between(
                curve.clock, curve.least, curve.most, color=colour(index), alpha=0.2, linewidth=0
            )
            # Staggered, so that curves that coincide can still be told apart.
            spacing = _CURVE_POINTS // _MARKERS_PER_CURVE
            look: dict[str, Any] = {
                "marker": marker(index),
                "markevery": (3 * index % spacing, spacing),
                "ms": 4,
            }
            panel.plot(curve.clock, curve.median, color=colour(index), linewidth=1.3, **look)
        finish_axis(
            panel, "x", CLOCKS[x], np.concatenate([line.get_xdata() for line in panel.lines]), most_ticks=6
        )
        finish_axis(panel, "y", "hypervolume (share of the box)", np.zeros(1))
    _legend(comparison, axes, "median and range", owns_figure=ax is None)
    return axes


def plot_overlay(
    comparison: Comparison,
    x: str | None = None,
    y: str | None = None,
    *,
    hardware: Any = None,
    ax: Any = None,
) -> Panels:
    """Each algorithm's front in two objectives, from its median seed.

    Args:
        comparison: What `compare` or `load_comparison` gave.
        x: The number across. Default: size.
        y: The number up. Default: accuracy.
        hardware: The hardware to give a panel each. Default: all.
        ax: The axes to draw on. Default: a new figure.

    Example::

        ms.plot_overlay(comparison, "cost", "accuracy")
    """
    objectives = comparison.objectives
    across, up = choose_pair({metric.name: metric for metric in objectives}, objectives, x, y)
    axes, names = _hardware_panels(comparison, hardware, ax)
    for panel, name in zip(axes, names, strict=True):
        drawn = [np.zeros((0, 2))]
        for index, algorithm in _algorithms_on(comparison, name):
            points = comparison.front(algorithm, name)[[across.name, up.name]].to_numpy(float)
            drawn.append(points[best_rows(points, across, up)])
            spacing = 1 + len(drawn[-1]) // (2 * _MARKERS_PER_CURVE)
            stagger = (int(spacing * (0.382 * index % 1)), spacing)
            look: dict[str, Any] = {"marker": marker(index), "markevery": stagger, "ms": 4}
            panel.plot(*drawn[-1].T, drawstyle="steps-post", color=colour(index), linewidth=1.1, **look)
        finish_axis(panel, "x", axis_title(across), np.vstack(drawn)[:, 0], most_ticks=6)
        finish_axis(panel, "y", axis_title(up), np.vstack(drawn)[:, 1])
    _legend(comparison, axes, "median seed", owns_figure=ax is None)
    return axes


def median_table(comparison: Comparison, indicator: str) -> pd.DataFrame:
    """[algorithm, hardware]: the median over seeds, the best algorithm first."""
    results = comparison.results
    medians = results.groupby(["algorithm", "hardware"])[indicator].median().unstack()
    order = dict.fromkeys([*comparison.ranks["algorithm"], *results["algorithm"]])
    return medians.reindex(index=list(order), columns=results["hardware"].unique())


def plot_heatmap(comparison: Comparison, indicator: str = "hypervolume", *, ax: Axes | None = None) -> Axes:
    """The median of an indicator for each algorithm on each hardware.

    Args:
        comparison: What `compare` or `load_comparison` gave.
        indicator: ``hypervolume``, ``igd_plus`` or ``regret``.
        ax: The axes to draw on. Default: a new figure.

    Example::

        ms.plot_heatmap(comparison, "regret")
    """
    indicator = match(indicator, INDICATORS, "indicator")
    table = median_table(comparison, indicator)
    values = table.to_numpy(float)
    rows, columns = values.shape
    ax = one_axes(ax, min(3.8 + 0.85 * max(columns, 3), 40.0), min(1.8 + 0.42 * rows, 40.0))
    finite = values[np.isfinite(values)]
    shades = colormaps["viridis" if INDICATORS[indicator] else "viridis_r"].with_extremes(bad="#e6e6e6")
    scale = colors.Normalize(*((finite.min(), finite.max()) if len(finite) else (0.0, 1.0)))
    image = ax.imshow(np.ma.masked_invalid(values), cmap=shades, norm=scale, aspect="auto")
    ax.figure.colorbar(
        image, ax=ax, label=f"{indicator} ({'more' if INDICATORS[indicator] else 'less'} is better)"
    )
    for (row, column), value in np.ndenumerate(values):
        text = "failed" if np.isnan(value) else "none" if np.isinf(value) else f"{value:.4g}"
        ink = ink_on(shades(scale(value))) if np.isfinite(value) else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize=8, color=ink)
    ax.set_xticks(
        range(columns),
        [literal(name, 28) for name in table.columns],
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    ax.set_yticks(range(rows), [literal(name, 28) for name in table.index])
    ax.tick_params(length=0, labelsize=9)
    ax.spines[:].set_visible(False)
    ax.set_title(f"Median {indicator} over the seeds", loc="left", fontsize=10)
    return ax


def _hardware_panels(comparison: Comparison, hardware: Any, ax: Any) -> tuple[Panels, list[str]]:
    known = list(comparison.curves["hardware"].unique())
    names = (
        known[:MOST_PANELS] if hardware is None else [match(n, known, "hardware") for n in as_list(hardware)]
    )
    size = (3.8, 3.1) if len(names) > 1 else (5.6, 4.0)
    axes = panels(
        ax, len(names), columns=2 if len(names) == 4 else 3 + (len(names) > 9), size=size, legend_inches=1.9
    )
    for panel, name in zip(axes, names, strict=True):
        panel.set_title("" if name == DEFAULT_HARDWARE else literal(name, 40), loc="left", fontsize=10)
    if ax is None and hardware is None and len(known) > len(names):
        axes[0].figure.suptitle(f"The first {len(names)} of {len(known)} hardware targets")
    return axes, names


def _algorithms_on(comparison: Comparison, hardware: str) -> Iterator[tuple[int, str]]:
    """Those that have results there, each with its place in the grid, which gives it one style throughout."""
    present = set(comparison.curves["algorithm"][comparison.curves["hardware"] == hardware])
    return (pair for pair in enumerate(comparison.results["algorithm"].unique()) if pair[1] in present)


def _legend(comparison: Comparison, axes: Panels, title: str, *, owns_figure: bool) -> None:
    has_designs = comparison.results.groupby("algorithm", sort=False)["front_size"].max() > 0
    names = [f"{name}" if found else f"{name} (no design)" for name, found in has_designs.items()]
    legend_beside_all(axes, group_handles(names, linestyle="-"), owns_figure=owns_figure, title=title)
