"""The critical-difference diagram of a comparison (Demsar, 2006)."""

import numpy as np
from matplotlib.axes import Axes

from moosearch.arrays import Floats
from moosearch.errors import InputError
from moosearch.inputs.names import match
from moosearch.runs.comparing.comparison import Comparison
from moosearch.runs.comparing.statistics import INDICATORS, SIGNIFICANCE, critical_difference
from moosearch.views.plots.drawing import literal, one_axes
from moosearch.views.style import colour


def undistinguished(ranks: Floats, difference: float) -> list[tuple[int, int]]:
    """The first and last of each longest run of sorted ``ranks`` that lie within ``difference``.

    >>> undistinguished(np.array([1.0, 1.5, 2.2, 4.0]), 1.0)
    [(0, 1), (1, 2)]
    """
    lasts = (np.searchsorted(ranks, ranks + difference) - 1).tolist()
    return [(first, last) for first, last in enumerate(lasts) if last > first and last not in lasts[:first]]


def plot_ranks(comparison: Comparison, indicator: str = "hypervolume", *, ax: Axes | None = None) -> Axes:
    """Each algorithm's mean rank. A bar joins those that Nemenyi's test cannot tell apart.

    Args:
        comparison: What `compare` or `load_comparison` gave.
        indicator: ``hypervolume``, ``igd_plus`` or ``regret``.
        ax: The axes to draw on. Default: a new figure.

    Example::

        ms.plot_ranks(comparison, "igd_plus")
    """
    indicator = match(indicator, INDICATORS, "indicator")
    if comparison.friedman.empty:
        raise InputError("Ranks need two algorithms or more, with results on the same hardware and seed.")
    table = comparison.ranks.sort_values(indicator, kind="stable")
    ranks, count = table[indicator].to_numpy(float), len(table)
    blocks = int(comparison.friedman["blocks"].iloc[0])
    difference = critical_difference(count, blocks)
    bars = undistinguished(ranks, difference)
    rows = np.arange(count) + 0.9 + 0.35 * len(bars)
    ax = one_axes(ax, 6.4, 1.0 + 0.24 * rows[-1], keeps_height=True)
    styles = list(comparison.results["algorithm"].unique())
    for name, rank, row in zip(table["algorithm"], ranks, rows, strict=True):
        ax.plot([rank, rank, 0.4], [0, row, row], color=colour(styles.index(name)), linewidth=1.0)
        ax.annotate(
            f"{rank:.2f}",
            (rank, row),
            (-2, 1),
            textcoords="offset points",
            ha="right",
            va="bottom",
            size="small",
        )
    for place, (first, last) in enumerate(bars):
        ends = [ranks[first] - 0.04, ranks[last] + 0.04]
        ax.plot(ends, [0.4 + 0.35 * place] * 2, color="black", linewidth=2.4, solid_capstyle="butt")
    ax.set_yticks(rows, [literal(comparison.titled(name), 34) for name in table["algorithm"]])
    ax.set(xlim=(0.4, count + 0.2), ylim=(rows[-1] + 0.5, 0))
    ax.set_xticks(range(1, count + 1, 1 + count // 16))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.set_xlabel(f"mean rank in {indicator}")
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    note = f"critical difference {difference:.2f}\n({blocks} blocks, p = {SIGNIFICANCE})"
    ax.annotate(note, (1, 0), xycoords="axes fraction", ha="right", va="top", size="small")
    return ax
