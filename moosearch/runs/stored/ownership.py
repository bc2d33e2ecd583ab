"""Which files in a folder a run wrote. Users keep their own beside them, and those are never removed."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from moosearch.inputs.names import slug

#: What only a search writes, and what it also writes under names that anyone might use.
SEARCH_FILES = ("checkpoint.npz", "plans.npz")
READABLE_FILES = ("front.csv", "progress.csv", "config.yaml")
#: The folders of documents about designs.
ATTACHED = ("picks", "plain", "verifications", "refinements")
PICTURES = ("front", "progress", "layers", "parallel", "matrix", "load")

_HEAD_BYTES = 2048


def is_stamped(path: Path) -> bool:
    """Whether a JSON file opens as ours do. Only its start is read, so that a damaged one still counts."""
    return _opens_with(path, b'"format": "moosearch-')


def holds_run(folder: Path) -> bool:
    return is_stamped(folder / "run.json") or all((folder / name).is_file() for name in SEARCH_FILES)


def own_files(folder: Path) -> list[Path]:
    """The files of the run in ``folder``. ``run.json`` is last, so that a removal cut short can be redone."""
    if not holds_run(folder):
        return []
    attached = [path for kind in ATTACHED for path in (folder / kind).glob("*.json") if is_stamped(path)]
    named = [folder / name for name in (*READABLE_FILES, *SEARCH_FILES, "run.json")]
    return [path for path in (*_views(folder), *attached, *_inputs(folder), *named) if path.is_file()]


def _inputs(folder: Path) -> list[Path]:
    names = ["problem"]
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads((folder / "run.json").read_bytes())["inputs"]
        if listed is None:
            return []
        names = [slug(name) for name in listed]
    return [folder / "inputs" / name for name in ("arrays.npz", *(f"{name}.json" for name in names))]


def _views(folder: Path) -> Iterator[Path]:
    if _opens_with(folder / "report.html", b"moosearch"):
        yield folder / "report.html"
    yield from (path for kind in PICTURES if _opens_with(path := folder / f"{kind}.png", b"Matplotlib"))


def _opens_with(path: Path, mark: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return mark in file.read(_HEAD_BYTES)
    except OSError:
        return False
