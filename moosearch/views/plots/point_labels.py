"""Names beside points, placed so that neither they nor their lines cross one another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from moosearch.arrays import Floats, Mask
from moosearch.views.plots.drawing import literal
from moosearch.views.plots.paper import paper_inches

# Lengths are in typographic points.
_FONT_SIZE = 7.5
_MARKER_RADIUS = 3.5
_SHARED_WITHIN = 5.0
_REACHES = (6.0, 12.0, 20.0, 30.0, 42.0, 56.0)
_DIRECTIONS = 16
_STEPS_ALONG_A_LINE = 14
_MOST_LABELS = 40


def label_points(ax: Axes, names: Sequence[str], points: Floats, crowd: Floats, markers: Floats) -> None:
    """Write each name near its point, clear of ``markers`` and over as little of ``crowd`` as it can be.

    Points too close to tell apart share the shortest name and a count. One with no free place gets none.
    """
    if not len(names):
        return
    figure: Any = ax.figure.figure
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    scale = 72 / figure.dpi
    anchors, crowd, markers = (scale * ax.transData.transform(part) for part in (points, crowd, markers))
    # A box is a centre and a half size.
    marker_boxes = np.hstack([markers, np.full((len(markers), 2), _MARKER_RADIUS)])
    label_boxes, line_points = np.zeros((0, 4)), np.zeros((0, 2))
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    directions = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (len(_REACHES), 1))
    reaches = np.repeat(_REACHES, _DIRECTIONS)
    steps = np.linspace(0.2, 1.0, _STEPS_ALONG_A_LINE)[:, None]
    for row, label in _shared_labels(names, anchors)[:_MOST_LABELS]:
        half = np.array([0.33 * len(label) + 0.4, 0.65]) * _FONT_SIZE
        ends = anchors[row] + directions * reaches[:, None]
        sides = np.sign(directions.round(6))
        centres = ends + sides * half
        lines = anchors[row] + steps * (ends - anchors[row])[:, None]
        is_free = ((centres - half > scale * ax.bbox.min) & (centres + half < scale * ax.bbox.max)).all(
            axis=1
        )
        is_free &= ~_touches(centres, half, np.vstack([marker_boxes, label_boxes]))
        is_free &= ~_touches(centres, half, np.pad(line_points, ((0, 0), (0, 2))))
        is_free &= ~_touches(lines, 0.0, label_boxes).any(axis=1)
        if not is_free.any():
            continue
        covered = (np.abs(centres[:, None] - crowd) < half + 1).all(axis=2).sum(axis=1)
        # A label beside another marker, or a line through one, would seem to name that.
        others = marker_boxes[np.linalg.norm(markers - anchors[row], axis=1) >= _SHARED_WITHIN]
        confusions = 20 * _touches(lines, 0.0, others).any(axis=1) + 10 * _touches(
            ends, _MARKER_RADIUS, others
        )
        best = np.where(is_free, reaches + 3 * np.sqrt(covered) + confusions, np.inf).argmin()
        label_boxes = np.vstack([label_boxes, [*centres[best], *half]])
        line_points = np.vstack([line_points, lines[best]])
        _write(ax, label, points[row], ends[best] - anchors[row], sides[best])


def _shared_labels(names: Sequence[str], anchors: Floats) -> list[tuple[int, str]]:
    """The row and the text of each label, those with the most neighbours first since they have least room."""
    distances = np.linalg.norm(anchors[:, None] - anchors, axis=2)
    is_left, labels = np.ones(len(names), dtype=bool), []
    for row in sorted(range(len(names)), key=lambda row: len(names[row])):
        if is_left[row]:
            is_near = is_left & (distances[row] < _SHARED_WITHIN)
            is_left &= ~is_near
            others = int(is_near.sum()) - 1
            labels.append((row, literal(names[row], 28) + f" +{others}" * (others > 0)))
    return sorted(labels, key=lambda label: -(distances[label[0]] < _REACHES[2]).sum())


def _touches(centres: Floats, half: Floats | float, boxes: Floats) -> Mask:
    is_within = np.abs(centres[..., None, :] - boxes[:, :2]) < half + boxes[:, 2:]
    return np.asarray(is_within.all(axis=-1).any(axis=-1))


def _write(ax: Axes, label: str, point: Floats, offset: Floats, side: Floats) -> None:
    line = {"arrowstyle": "-", "linewidth": 0.6, "color": "black", "patchA": None, "shrinkA": 0, "shrinkB": 2}
    annotation = ax.annotate(
        label,
        tuple(point),
        tuple(offset),
        textcoords="offset points",
        ha=("right", "center", "left")[int(side[0]) + 1],
        va=("top", "center", "bottom")[int(side[1]) + 1],
        fontsize=_FONT_SIZE - bool(paper_inches()),
        bbox={"boxstyle": "round,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.8},
        arrowprops=line | {"relpos": tuple((1 - side) / 2)},
        zorder=7,
    )
    annotation.set_in_layout(False)
