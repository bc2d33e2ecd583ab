"""A comparison's results as a LaTeX table."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from moosearch.arrays import Floats
from moosearch.runs.comparing.statistics import INDICATORS

_ESCAPES = str.maketrans(
    {
        "&": r"\&",
        "%": r"\%",
        "$": r"\$",
        "#": r"\#",
        "_": r"\_",
        "{": r"\{",
        "}": r"\}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, LaTeX would take these two as part of the line break before them.
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
    }
)
_BLANK = "--"
_INFINITY = r"$\infty$"


def escaped(text: str) -> str:
    r"""``text`` as LaTeX prints it unchanged.

    >>> print(escaped("pop_size=5 & 10%"))
    pop\_size=5 \& 10\%
    """
    return text.translate(_ESCAPES)


def latex_table(results: pd.DataFrame, ranks: pd.DataFrame, indicator: str, seeded: Collection[str]) -> str:
    """A booktabs table with a row for each algorithm and a column for each hardware target.

    An entry is the indicator's median over the seeds, with its interquartile range in brackets. The seeded
    algorithms and the others are two groups, and the best median of each group on each target is bold.

    Args:
        results: A row for each cell, as in ``results.csv``.
        ranks: Each algorithm's mean rank in each indicator.
        indicator: One of `INDICATORS`.
        seeded: The labels of the algorithms that started from the problem's seeds.
    """
    targets = list(dict.fromkeys(results["hardware"]))
    mean_ranks = ranks.sort_values(indicator, kind="stable").set_index("algorithm")[indicator]
    best_first = [str(label) for label in mean_ranks.index]
    groups = {
        "Seeded": [label for label in best_first if label in seeded],
        "From a random start": [label for label in best_first if label not in seeded],
    }

    headings = ["Algorithm", *map(escaped, targets), "Mean rank"]
    alignments = "l" + "r" * (len(headings) - 1)
    lines = [
        f"% {indicator}: the median (interquartile range) over seeds. It needs \\usepackage{{booktabs}}.",
        f"\\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _row(headings),
    ]
    for title, labels in groups.items():
        if not labels:
            continue
        lines.append(r"\midrule")
        lines.append(_row([f"\\multicolumn{{{len(headings)}}}{{l}}{{\\emph{{{title}}}}}"]))
        columns = [_entries(results, indicator, labels, target) for target in targets]
        for label in labels:
            entries = [column[label] for column in columns]
            rank = _BLANK if np.isnan(mean_ranks[label]) else f"{mean_ranks[label]:.2f}"
            lines.append(_row([escaped(label), *entries, rank]))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _row(entries: list[str]) -> str:
    return " & ".join(entries) + r" \\"


def _entries(results: pd.DataFrame, indicator: str, labels: list[str], target: str) -> dict[str, str]:
    """The entry of each algorithm in ``labels`` on one target. The best of them is bold."""
    on_target = results[results["hardware"] == target]
    values = {}
    for label in labels:
        values[label] = on_target.loc[on_target["algorithm"] == label, indicator].dropna().to_numpy()
    medians = {label: float(np.median(values[label])) for label in labels if len(values[label]) > 0}
    best_of = max if INDICATORS[indicator] else min

    entries = dict.fromkeys(labels, _BLANK)
    for label, median in medians.items():
        entries[label] = _entry(values[label], median, is_best=median == best_of(medians.values()))
    return entries


def _entry(values: Floats, median: float, *, is_best: bool) -> str:
    """The median of one algorithm's ``values`` on one target, with their interquartile range."""
    if np.isinf(median):
        return _INFINITY
    median_text = f"\\textbf{{{median:.4f}}}" if is_best else f"{median:.4f}"
    if np.isinf(values).any():
        return f"{median_text} ({_INFINITY})"
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
    return f"{median_text} ({upper_quartile - lower_quartile:.4f})"
