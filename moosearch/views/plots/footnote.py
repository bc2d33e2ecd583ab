"""The footnote that says when accuracy is a prior, since pictures travel without their run."""

import re
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes

from moosearch.runs.run import Run
from moosearch.search.metrics import Metric
from moosearch.views.plots.drawing import literal

_RESTING_ON_SENSITIVITY = ("accuracy", "kl", "score", "penalty", "reward")
_POINTS = 7
_CHARACTERS_PER_INCH = 18
_MOST_CHARACTERS = 450


def note_prior(ax: Axes, run: Run, shown: Sequence[Metric]) -> None:
    """Write the run's notes on its prior under the figure of ``ax``, if they bear on a ``shown`` number."""
    notes = [note for note in run.notes if re.search(r"\bprior\b", note)]
    if notes and any(metric.name in _RESTING_ON_SENSITIVITY for metric in shown):
        width = int(_CHARACTERS_PER_INCH * ax.figure.bbox.width / ax.figure.dpi)
        text = textwrap.fill(literal(" ".join(notes), _MOST_CHARACTERS), width, break_on_hyphens=False)
        ax.figure.supxlabel(text, x=0.01, ha="left", fontsize=_POINTS, color="#555555")
