"""Giving a record to a run or a comparison that was written before folders had one.

This is the only place where a file is judged by its content, and it is done once for a folder.

- A copy for people, such as ``front.csv``, is ours if it is just what the stored results give.
- A JSON file is ours if it has one of our names and is laid out, to the byte, as we write it.
- An ``.npz`` file is ours if it has one of our names.

Pictures and reports cannot be made again to the byte, so they stay the user's.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import slug
from moosearch.inputs.ownership import OutputFolder
from moosearch.inputs.storage import json_file, stamp

#: Gives the text of some copies by file name, or raises `InputError` if what they follow from is lost.
Copies = Callable[[], Mapping[str, str]]

_TAGGED_NAME, _NAME_IN_FORMAT_1 = r"[\w.-]+-[0-9a-f]{8}", r"[\w.-]+-\d+\.\dbit[\w.-]*"
_PICK_KEYS = {"format", "format_version", "genes", "values", "warnings", "details"}


def adopt_run(files: OutputFolder, copies: Iterable[Copies]) -> None:
    """Record the files of the run in a folder, unless it has a record already or holds no run."""
    info = _unrecorded_info(files, "run")
    if info is None:
        return
    input_names = [f"inputs/{slug(str(name))}.json" for name in info.get("inputs") or []]
    documents = [name for name in ("run.json", *input_names) if _as_we_write_it(files.path / name)]
    arrays = ["checkpoint.npz", "plans.npz"]
    if info.get("inputs") is not None:
        arrays.append("inputs/arrays.npz")
    attached = _attached_documents(files.path, info.get("format_version"))
    _adopt(files, [*documents, *arrays, *attached], copies)


def adopt_comparison(files: OutputFolder, cell_names: Callable[[], list[str]], copies: Copies) -> None:
    """As `adopt_run`. ``cell_names`` gives the file of each cell of the stored grid."""
    if _unrecorded_info(files, "comparison") is None:
        return
    documents = ["comparison.json"] if _as_we_write_it(files.path / "comparison.json") else []
    _adopt(files, [*documents, "scores.npz", *cell_names()], [copies])


def _unrecorded_info(files: OutputFolder, kind: str) -> dict[str, Any] | None:
    if files.recorded():
        return None
    info = _read_json(files.path / f"{kind}.json")
    return info if isinstance(info, dict) and info.get("format") == stamp(kind, 1)["format"] else None


def _adopt(files: OutputFolder, names: list[str], copies: Iterable[Copies]) -> None:
    for texts_of in copies:
        with contextlib.suppress(InputError):
            names = [*names, *(name for name, text in texts_of().items() if files.holds(name, text))]
    files.adopt(name for name in names if (files.path / name).is_file())


def _attached_documents(folder: Path, format_version: object) -> list[str]:
    design = f"({_TAGGED_NAME}|{_NAME_IN_FORMAT_1})" if format_version == 1 else _TAGGED_NAME
    stems = {
        "picks": design,
        "plain": design,
        "verifications": f"{design}(-load)?",
        "refinements": "[0-9a-f]{16}",
    }
    names = []
    for kind, stem in stems.items():
        for path in (folder / kind).glob("*.json"):
            if not (re.fullmatch(stem, path.stem) and _as_we_write_it(path)):
                continue
            document = _read_json(path)
            has_added_keys = kind in ("picks", "plain") and set(document) != _PICK_KEYS
            if "format_version" in document and not has_added_keys:
                names.append(f"{kind}/{path.name}")
    return names


def _as_we_write_it(path: Path) -> bool:
    document = _read_json(path)
    if not isinstance(document, dict | list):
        return False
    content = path.read_bytes()
    return any(content == json_file(document, compact=compact).encode() for compact in (True, False))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
