"""What a problem reports about a design beyond its numbers, as small tables and short phrases."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from moosearch.runs.design import Design
from moosearch.runs.picking.discovered import LEAST_ACCURACY
from moosearch.runs.run import Run
from moosearch.views.terminal.console import cell_text

# `Design.remarks` says these in words.
_IN_THE_REMARKS = ("gap", "gap_note", "headroom", "headroom_note", "load_limits")
_TITLES = {"memory_parts": "Memory parts, GB"}
_MOST_ITEMS_LISTED = 60
_SMALLEST_ERROR_SHOWN = 0.005


@dataclass(frozen=True)
class Section:
    """A titled table. Without a header, each row is a name and its value."""

    title: str
    header: list[str] | None
    rows: list[list[Any]]


def detail_sections(details: Mapping[str, Any]) -> list[Section]:
    """A design's details, whatever their shape, since a user's own problem may report anything."""
    shown = {key: value for key, value in details.items() if key not in _IN_THE_REMARKS}
    sections = [section for section in _sections("", shown) if section.rows]
    titles = ["", *(section.title for section in sections)]
    return [
        replace(own, title="") if own.title == above else own
        for own, above in zip(sections, titles, strict=False)
    ]


def _sections(title: str, value: Any) -> Iterator[Section]:
    """The plain values as one table, then the flat records side by side, then whatever lies deeper."""
    is_named = isinstance(value, Mapping)
    items: dict[Any, Any] = dict(value if is_named else enumerate(value, start=1))
    yield Section(
        title, None, [[str(key), _cell(item)] for key, item in items.items() if not _is_table(item)]
    )
    deeper = {key: item for key, item in items.items() if _is_table(item)}
    if title and all(
        isinstance(item, Mapping) and not any(map(_is_table, item.values())) for item in deeper.values()
    ):
        columns = list(dict.fromkeys(column for record in deeper.values() for column in record))
        rows = [
            [str(key)] * is_named + [_cell(record.get(c)) for c in columns] for key, record in deeper.items()
        ]
        yield Section(title, [""] * is_named + list(map(str, columns)), rows)
        return
    for key, item in deeper.items():
        words = str(key).replace("_", " ") if str(key).isidentifier() else str(key)
        yield from _sections(
            f"{title}: {words}" if title else _TITLES.get(key, words[:1].upper() + words[1:]), item
        )


def _is_table(value: Any) -> bool:
    is_records = isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value)
    return is_records or isinstance(value, Mapping)


def _cell(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    more = [f"... ({len(value):,} in all)"] if len(value) > _MOST_ITEMS_LISTED else []
    return ", ".join([*map(cell_text, value[:_MOST_ITEMS_LISTED]), *more])


def count_text(count: float) -> str:
    """A number of parameters as people say it.

    >>> count_text(8_030_261_248), count_text(25_557_032), count_text(640)
    ('8.03 B', '25.6 M', '640')
    """
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g} {suffix}"
    return f"{count:.0f}"


def makeup_text(design: Design) -> str:
    """Its parameters and its mix of formats, as far as its problem gives them."""
    facts = design.labels | design.values
    count = facts.get("parameters")
    parts = [f"{count_text(count)} parameters" if isinstance(count, int | float) and count > 0 else ""]
    return "; ".join(filter(None, [*parts, str(facts.get("mix") or "")]))


def confidence_text(design: Design) -> str:
    """How far its numbers rest on measurements, and the typical errors of its speed and its energy."""
    errors = [
        f"{name} {design.errors[name]:.0%}"
        for name in ("latency", "energy")
        if design.errors.get(name, 0.0) >= _SMALLEST_ERROR_SHOWN
    ]
    grade = design.labels.get("confidence")
    parts = [f"confidence: {grade}" if grade else "", f"typical error: {', '.join(errors)}" if errors else ""]
    return "; ".join(filter(None, parts))


def discovered_title(run: Run) -> str:
    """What the discovered models are. The accuracy is named only where it has narrowed the choice."""
    is_narrowed = "accuracy" in run.front and bool((run.front["accuracy"] >= LEAST_ACCURACY).any())
    condition = f" at {LEAST_ACCURACY:g} % accuracy or more" if is_narrowed else ""
    return f"Discovered models: each objective's best{condition}, and the knee"
