"""The pictures of a comparison: convergence, a heat map, the fronts overlaid, and attainment surfaces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from moosearch.arrays import Floats
from moosearch.inputs.names import match
from moosearch.inputs.schema import as_list
from moosearch.runs.comparing.comparison import Comparison
from moosearch.runs.comparing.grid import DEFAULT_HARDWARE
from moosearch.runs.comparing.statistics import INDICATORS
from moosearch.search.metrics import Metric
from moosearch.views.front_data import best_rows, choose_pair
from moosearch.views.plots.drawing import (
    Panels,
    finish_axis,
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

    Records lie about 30 % apart, and a curve between two is a straight line in the logarithm of the clock.
    """
    seeds = [
        (table[clock].to_numpy(float), table["hypervolume"].to_numpy(float))
        for _, table in rows.groupby("seed")
    ]
    start = max(*(moments[0] for moments, _ in seeds), 1e-9 * end, 1e-9)
    grid = np.geomspace(start, max(start, end), _CURVE_POINTS)
    volumes = [
        np.interp(np.log(grid), np.log(np.maximum(moments, 1e-9)), values) for moments, values in seeds
    ]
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
            dashes = _dashes(comparison, algorithm)
            panel.plot(curve.clock, curve.median, color=colour(index), linewidth=1.3, ls=dashes, **look)
        finish_axis(
            panel, "x", CLOCKS[x], np.concatenate([line.get_xdata() for line in panel.lines]), most_ticks=6
        )
        finish_axis(panel, "y", "hypervolume", np.zeros(1))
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
            panel.plot(
                *drawn[-1].T,
                drawstyle="steps-post",
                color=colour(index),
                linewidth=1.1,
                ls=_dashes(comparison, algorithm),
                **look,
            )
        finish_axis(panel, "x", axis_title(across), np.vstack(drawn)[:, 0], most_ticks=6)
        finish_axis(panel, "y", axis_title(up), np.vstack(drawn)[:, 1])
    _legend(comparison, axes, "median seed", owns_figure=ax is None)
    return axes


def attainment(fronts: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The empirical attainment function of fronts in two objectives that are minimised.

    It returns each x at which a surface steps, and [k, x]: the least y that k + 1 of the fronts reach there.

    >>> attainment([np.array([[1.0, 4.0], [3.0, 1.0]]), np.array([[2.0, 2.0]])])[1].tolist()
    [[4.0, 2.0, 1.0], [inf, 4.0, 2.0]]
    """
    steps, reached = np.unique(np.concatenate([front[:, 0] for front in fronts])), []
    for front in fronts:
        ordered = front[front[:, 0].argsort()]
        least = np.minimum.accumulate(np.append(np.inf, ordered[:, 1]))
        reached.append(least[np.searchsorted(ordered[:, 0], steps, side="right")])
    return steps, np.sort(reached, axis=0)


def plot_attainment(
    comparison: Comparison,
    x: str | None = None,
    y: str | None = None,
    *,
    hardware: Any = None,
    ax: Any = None,
) -> Panels:
    """What half of each algorithm's seeds reach, in a band from what any reaches to what all do.

    Args:
        comparison: What `compare` or `load_comparison` gave.
        x: The number across. Default: size.
        y: The number up. Default: accuracy.
        hardware: The hardware to give a panel each. Default: all.
        ax: The axes to draw on. Default: a new figure.

    Example::

        ms.plot_attainment(comparison, "size", "accuracy")
    """
    objectives, done = comparison.objectives, comparison.results.dropna(subset=["hypervolume"])
    pair = choose_pair({metric.name: metric for metric in objectives}, objectives, x, y)
    axes, names = _hardware_panels(comparison, hardware, ax)
    for panel, name in zip(axes, names, strict=True):
        surfaces = {}
        for index, algorithm in _algorithms_on(comparison, name):
            seeds = done["seed"][(done["algorithm"] == algorithm) & (done["hardware"] == name)]
            fronts = [
                comparison.front(algorithm, name, seed)[[m.name for m in pair]].to_numpy(float)
                for seed in seeds
            ]
            best = [front[best_rows(front, *pair)] for front in fronts]
            steps, reached = attainment(
                [
                    np.column_stack([m.minimized(own) for m, own in zip(pair, front.T, strict=True)])
                    for front in best
                ]
            )
            if len(steps):
                surfaces[index, algorithm] = steps, reached
        _draw_surfaces(panel, comparison, surfaces, *pair)
    _legend(comparison, axes, "median, best and worst attainment", owns_figure=ax is None)
    return axes


def _draw_surfaces(
    panel: Axes,
    comparison: Comparison,
    surfaces: Mapping[tuple[int, str], tuple[Floats, Floats]],
    across: Metric,
    up: Metric,
) -> None:
    # A surface goes on to the panel's edges, as a design attains all that it dominates.
    last = max((steps[-1] for steps, _ in surfaces.values()), default=0.0)
    worst = max((reached[np.isfinite(reached)].max() for _, reached in surfaces.values()), default=0.0)
    drawn = [np.zeros((0, 2))]
    for (index, algorithm), (steps, reached) in surfaces.items():
        x, reached = across.restored(np.append(steps, last)), np.hstack([reached, reached[:, -1:]])
        best, worst_seed = up.restored(np.minimum(reached[[0, -1]], worst))
        median = up.restored(reached[(len(reached) - 1) // 2])
        panel.fill_between(x, best, worst_seed, step="post", color=colour(index), alpha=0.2, linewidth=0)
        look: dict[str, Any] = {"marker": marker(index), "markevery": (0.03 * index, 0.25), "ms": 3.5}
        dashes = _dashes(comparison, algorithm)
        known = np.isfinite(median)
        panel.plot(
            x[known],
            median[known],
            ds="steps-post",
            color=colour(index),
            lw=1.1,
            ls=dashes,
            **look if known.sum() > 2 else {},
        )
        drawn.append(np.column_stack([x, best]))
    finish_axis(panel, "x", axis_title(across), np.vstack(drawn)[:, 0], most_ticks=6)
    finish_axis(panel, "y", axis_title(up), np.vstack(drawn)[:, 1])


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
    ax = one_axes(
        ax, min(3.8 + 0.85 * max(columns, 3), 40.0), min(1.8 + 0.42 * rows, 40.0), keeps_height=True
    )
    finite = values[np.isfinite(values)]
    shades = colormaps["viridis" if INDICATORS[indicator] else "viridis_r"].with_extremes(bad="#e6e6e6")
    scale = colors.Normalize(*((finite.min(), finite.max()) if len(finite) else (0.0, 1.0)))
    image = ax.imshow(np.ma.masked_invalid(values), cmap=shades, norm=scale, aspect="auto")
    ax.figure.colorbar(
        image, ax=ax, label=f"{indicator} ({'more' if INDICATORS[indicator] else 'less'} is better)"
    )
    for (row, column), value in np.ndenumerate(values):
        text = "failed" if np.isnan(value) else "none" if np.isinf(value) else f"{value:.3g}"
        ink = ink_on(shades(scale(value))) if np.isfinite(value) else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize="small", color=ink)
    ax.set_xticks(
        range(columns),
        [literal(name, 28) for name in table.columns],
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    ax.set_yticks(range(rows), [literal(comparison.titled(name), 34) for name in table.index])
    ax.tick_params(length=0, labelsize="small")
    ax.spines[:].set_visible(False)
    ax.set_title(f"Median {indicator} over the seeds", loc="left", fontsize="medium")
    return ax


def _hardware_panels(comparison: Comparison, hardware: Any, ax: Any) -> tuple[Panels, list[str]]:
    known = list(comparison.curves["hardware"].unique())
    names = (
        known[:MOST_PANELS] if hardware is None else [match(n, known, "hardware") for n in as_list(hardware)]
    )
    size = (3.8, 3.1) if len(names) > 1 else (5.6, 4.0)
    axes = panels(
        ax, len(names), columns=2 if len(names) == 4 else 3 + (len(names) > 9), size=size, legend_inches=2.2
    )
    for panel, name in zip(axes, names, strict=True):
        panel.set_title("" if name == DEFAULT_HARDWARE else literal(name, 40), loc="left", fontsize="medium")
    if ax is None and hardware is None and len(known) > len(names):
        axes[0].figure.suptitle(f"The first {len(names)} of {len(known)} hardware targets")
    return axes, names


def _algorithms_on(comparison: Comparison, hardware: str) -> Iterator[tuple[int, str]]:
    """Those that have results there, each with its place in the grid, which gives it one style throughout."""
    present = set(comparison.curves["algorithm"][comparison.curves["hardware"] == hardware])
    return (pair for pair in enumerate(comparison.results["algorithm"].unique()) if pair[1] in present)


def _dashes(comparison: Comparison, algorithm: str) -> Literal["-", "--"]:
    """Dashed for one that starts at random beside others that do not."""
    return "--" if comparison.seeded and algorithm not in comparison.seeded else "-"


def _legend(comparison: Comparison, axes: Panels, title: str, *, owns_figure: bool) -> None:
    most_designs = comparison.results.groupby("algorithm", sort=False)["front_size"].max()
    handles = [
        Line2D(
            [],
            [],
            color=colour(index),
            marker=marker(index),
            ms=4,
            linestyle=_dashes(comparison, str(name)),
            label=literal(
                comparison.titled(str(name))
                + ("" if most > 0 else " (no design)" if most == 0 else " (failed)")
            ),
        )
        for index, (name, most) in enumerate(most_designs.items())
    ]
    legend_beside_all(axes, handles, owns_figure=owns_figure, title=title)
