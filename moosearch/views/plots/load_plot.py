"""One design's latency percentiles against the request rate."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from moosearch.errors import InputError
from moosearch.inputs.text import PathLike
from moosearch.runs.design import Design
from moosearch.runs.run import Run, as_run
from moosearch.runs.specification import Specification
from moosearch.simulators.queueing.load import UnderLoad
from moosearch.simulators.queueing.simulation import MEANS, PERCENTILES
from moosearch.views.front_data import knee_name
from moosearch.views.plots.drawing import Panels, finish_axis, literal, panels
from moosearch.views.style import colour, marker

_TITLES = {
    "ttft": "time to the first token (ms)",
    "tpot": "time per token (ms)",
    "latency": "whole request (ms)",
}
_SHARES_OF_CAPACITY = (0.03, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97)
_RATE_LINES: dict[str, dict[str, Any]] = {
    "demand": {"color": "black", "linewidth": 1.2},
    "most within the limits": {"color": "black", "linewidth": 1.0, "linestyle": ":"},
    "capacity": {"color": "#999999", "linewidth": 1.0},
}


def service_of(design: Design) -> UnderLoad | None:
    return design.specification.service if isinstance(design.specification, Specification) else None


def _latest_answer(run: Run) -> Design | None:
    return next(map(run.design, reversed(run.attachments("picks"))), None)


def plot_load(
    subject: Design | Run | PathLike, design: str | Design | None = None, *, ax: Any = None
) -> Panels:
    """A design's percentiles against the request rate, with its limits and the demand marked.

    Args:
        subject: A design with traffic, or a run or its folder.
        design: With a run, a design or its name. Default: the latest answer, or else the knee.
        ax: Three axes for the panels, or one to divide among them.

    Example::

        ms.plot_load(ms.estimate(model="llama-3.1-8b", hardware="l40s", traffic={"requests_per_second": 2}))
    """
    if not isinstance(subject, Design):
        run = as_run(subject)
        design = design or _latest_answer(run) or knee_name(run)
        subject = design if isinstance(design, Design) else run.design(design)
    if (service := service_of(subject)) is None:
        raise InputError('The load picture is of a design with traffic. Give the config the key "traffic".')
    demand, capacity, limits = (
        service.traffic.requests_per_second,
        service.capacity_per_s,
        subject["load_limits"],
    )
    rates = np.array(
        sorted({*(share * capacity for share in _SHARES_OF_CAPACITY), min(demand, 0.99 * capacity)})
    )
    points = list(map(service.at, rates.tolist()))
    marks = {"demand": demand, "capacity": capacity}
    marks |= {"most within the limits": subject["max_requests_per_second"]} if limits else {}
    if "tokens_per_second" in limits:
        limits = limits | {"tpot_ms": 1000 / limits["tokens_per_second"]}

    axes, curves = panels(ax, len(MEANS), columns=len(MEANS), size=(3.7, 3.3)), {}
    for panel, (time, mean) in zip(axes, MEANS.items(), strict=True):
        names = {f"p{share}": f"{time}_p{share}_ms" for share in PERCENTILES} | {"mean": mean}
        shown = []
        for index, (label, name) in enumerate(names.items()):
            if label == "mean" and name not in limits:
                continue
            shown += (times := [point[name] for point in points])
            (curves[label],) = panel.plot(
                rates, times, color=colour(index), marker=marker(index), markersize=3
            )
            if name in limits:
                panel.axhline(limits[name], color=colour(index), linestyle="--", linewidth=1.0)
                shown.append(limits[name])
        for label, rate in marks.items():
            curves[label] = panel.axvline(rate, **_RATE_LINES[label])
        finish_axis(panel, "x", "requests a second, all replicas", np.ones(1))
        finish_axis(panel, "y", _TITLES[time], np.array(shown))
        panel.set_xlim(0, 1.04 * max(marks.values()))
        if panel.get_yscale() == "linear":
            panel.set_ylim(0, 1.06 * max(shown))
    curves |= {"limit": Line2D([], [], color="#555555", linestyle="--", linewidth=1.0)} if limits else {}
    labels = sorted(curves, key=lambda label: (label in marks, label == "limit"))
    handles = [curves[label] for label in labels]
    if ax is None:
        figure = axes[0].figure
        figure.legend(
            handles, labels, loc="outside lower center", ncols=len(labels), frameon=False, fontsize=9
        )
        title = f"{subject['replicas']:.0f} x {literal(subject.name, 80)}"
        figure.suptitle(f"{title}\n{literal(subject['headroom_note'], 130)}", fontsize=9, x=0.01, ha="left")
    else:
        axes[0].legend(handles, labels, fontsize=7)
    return axes
