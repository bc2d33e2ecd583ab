"""Where each layer of a plan goes on a map, and which colour each choice has."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, colors

from moosearch.design.formats import family_formats
from moosearch.design.pruning import DROP, LEVELS
from moosearch.views.style import colour

#: The row of a layer that fills its whole column.
ALL_ROWS = -1
#: What the precision of a removed layer shows as.
DROPPED = "dropped"

_CHOICES = ("precision", "pruning", "device")
_MOST_SHADES_OF_VIRIDIS = 6
_IN_A_BLOCK = re.compile(r"blk\.(\d+)\.(.+)")


@dataclass(frozen=True)
class Layout:
    """Blocks across and their tensors down; or, for a network without blocks, one row of layers."""

    #: Empty for a network without blocks.
    rows: list[str]
    columns: list[str]
    #: The row and the column of each layer.
    places: list[tuple[int, int]]


def layer_names(plan: Sequence[Mapping[str, Any]]) -> list[str]:
    return [str(row.get("layer", number)) for number, row in enumerate(plan)]


def layout_of(names: Sequence[str]) -> Layout:
    """
    >>> layout = layout_of(["token_embd", "blk.0.attn_q", "blk.0.ffn_up", "blk.1.attn_q"])
    >>> layout.rows, layout.columns, layout.places
    (['attn_q', 'ffn_up'], ['token_embd', '0', '1'], [(-1, 0), (0, 1), (1, 1), (0, 2)])
    """
    matches = [_IN_A_BLOCK.fullmatch(name) for name in names]
    if 2 * sum(map(bool, matches)) <= len(names):
        return Layout([], list(names), [(ALL_ROWS, column) for column in range(len(names))])
    rows: dict[str, int] = {}
    columns: dict[str, int] = {}
    places = [
        (
            rows.setdefault(found[2], len(rows)) if found else ALL_ROWS,
            columns.setdefault(found[1] if found else name, len(columns)),
        )
        for name, found in zip(names, matches, strict=True)
    ]
    return Layout(list(rows), list(columns), places)


def choice_columns(plan: Sequence[Mapping[str, Any]]) -> list[str]:
    """The columns that hold choices. In a plan with none of the usual ones, all that are not fractions."""
    first = plan[0]
    usual = [column for column in _CHOICES if column in first]
    return usual or [key for key, value in first.items() if key != "layer" and not isinstance(value, float)]


def choices_in(plan: Sequence[Mapping[str, Any]], column: str) -> list[str]:
    if column == "precision":
        return [DROPPED if row.get("pruning") == DROP else str(row.get(column)) for row in plan]
    return [str(row.get(column)) for row in plan]


def _bits_order(name: str) -> tuple[list[float], str]:
    """llama.cpp's formats by what they really store, and other names by the numbers in them."""
    if fmt := family_formats("ggml").get(name):
        return [fmt.bits + 8 * fmt.scale_bytes / (fmt.group or 1)], name
    return list(map(float, re.findall(r"\d+", name))), name


def _ordered_shades(count: int) -> list[str]:
    """Along one ramp. Of many, every second is paler, since neighbours on it would look alike."""
    ramp = colormaps["viridis" if count <= _MOST_SHADES_OF_VIRIDIS else "turbo"]
    shades = ramp(np.linspace(0.05, 0.98, count))[:, :3]
    if count > _MOST_SHADES_OF_VIRIDIS:
        shades[1::2] = (shades[1::2] + 1) / 2
    return [colors.to_hex(shade) for shade in shades]


def choice_colours(column: str, choices: Iterable[str]) -> dict[str, str]:
    """Each choice in order, with its colour: dark for few bits, light for many, and greys for pruning."""
    present = set(choices)
    if column == "pruning" and {choice.lower() for choice in present} <= set(LEVELS):
        ordered = sorted(present, key=lambda choice: LEVELS.index(choice.lower()))
        shares = [LEVELS.index(choice.lower()) / (len(LEVELS) - 1) for choice in ordered]
        return {
            choice: colors.to_hex(str(0.92 * (1 - share)))
            for choice, share in zip(ordered, shares, strict=True)
        }
    ordered = sorted(present - {DROPPED}, key=_bits_order)
    if column == "precision":
        shades = _ordered_shades(len(ordered))
    else:
        shades = [colour(index) for index in range(len(ordered))]
    return dict(zip(ordered, shades, strict=True)) | ({DROPPED: "#ffffff"} if DROPPED in present else {})
