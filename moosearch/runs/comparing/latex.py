"""A comparison's results as a LaTeX table."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from moosearch.runs.comparing.statistics import INDICATORS

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
)


def escaped(text: str) -> str:
    r"""``text`` as LaTeX prints it unchanged.

    >>> print(escaped("pop_size=5 & 10%"))
    pop\_size=5 \& 10\%
    """
    return text.translate(_ESCAPES)


def latex_table(results: pd.DataFrame, ranks: pd.DataFrame, indicator: str, seeded: Collection[str]) -> str:
    """The best median on each hardware is bold, among the seeded and among the others."""
    targets = list(dict.fromkeys(results["hardware"]))
    values = {
        key: cells[indicator].dropna().to_numpy() for key, cells in results.groupby(["algorithm", "hardware"])
    }
    medians = {key: np.median(own) if len(own) else np.nan for key, own in values.items()}
    ordered = ranks.sort_values(indicator, kind="stable").set_index("algorithm")[indicator]
    lines = [
        f"% {indicator}: the median (interquartile range) over seeds. It needs \\usepackage{{booktabs}}.",
        f"\\begin{{tabular}}{{l{'r' * (len(targets) + 1)}}}",
        r"\toprule",
        _row(["Algorithm", *map(escaped, targets), "Mean rank"]),
    ]
    for title, is_seeded in (("Seeded", True), ("From a random start", False)):
        labels = [str(label) for label in ordered.index if (label in seeded) == is_seeded]
        if labels:
            lines += [r"\midrule", _row([f"\\multicolumn{{{len(targets) + 2}}}{{l}}{{\\emph{{{title}}}}}"])]
        for label in labels:
            cells = []
            for target in targets:
                others = pd.Series([medians[other, target] for other in labels])
                best = others.max() if INDICATORS[indicator] else others.min()
                cells.append(_cell(values[label, target], is_best=medians[label, target] == best))
            rank = "--" if np.isnan(ordered[label]) else f"{ordered[label]:.2f}"
            lines.append(_row([escaped(label), *cells, rank]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(values: np.ndarray, *, is_best: bool) -> str:
    if not len(values):
        return "--"
    if np.isinf(median := np.median(values)):
        return r"$\infty$"
    spread = r"$\infty$" if np.isinf(values).any() else f"{np.ptp(np.quantile(values, [0.25, 0.75])):.4f}"
    return (f"\\textbf{{{median:.4f}}}" if is_best else f"{median:.4f}") + f" ({spread})"
