"""The files of a comparison.

``comparison.json`` says which grid it is. Each finished cell is one file under ``cells``, and ``scores.npz``
holds the judged results. The CSV files are copies for people and other tools.
"""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from moosearch.errors import InputError
from moosearch.inputs import storage
from moosearch.inputs.names import quoted, slug
from moosearch.inputs.text import PathLike
from moosearch.runs.comparing.cell import Outcome
from moosearch.runs.comparing.grid import Cell
from moosearch.runs.stored.folder import reading, table_from_arrays, table_to_arrays

FORMAT_VERSION = 2
#: The pictures that the command line draws into the folder.
PICTURES = ("convergence", "heatmap", "overlay", "ranks")

_INFO, _SCORES, _CELLS = "comparison.json", "scores.npz", "cells"
_COPIES = ("results", "curves", "ranks", "friedman", "pairwise")
_LATEX = "results.tex"
_DERIVED = (_SCORES, _LATEX, *(f"{name}.csv" for name in _COPIES), *(f"{name}.png" for name in PICTURES))


class ComparisonFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()

    @property
    def is_comparison(self) -> bool:
        return (self.path / _INFO).is_file()

    def refuse_if_taken(self, identity: Mapping[str, Any], *, overwrite: bool) -> None:
        """Refuse a folder that holds anything but this grid or a part of it."""
        if self.path.is_file():
            raise InputError(f"{self.path}: this is a file, and a comparison needs a folder.")
        if not self.is_comparison:
            for name in ("run.json", _CELLS, *_DERIVED):
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path}: holds a {name} and is no comparison. Choose another folder."
                    )
        elif not overwrite:
            with reading(self.path, "comparison"):
                difference = _difference(self.read_info()["grid"], identity)
            if difference:
                raise InputError(
                    f"{self.path}: holds another comparison: {difference}. "
                    "Choose another folder, or pass --overwrite."
                )

    def start(self, info: Mapping[str, Any], *, overwrite: bool) -> None:
        """Remove what follows from the cells, and to ``overwrite`` the cells too. Then name the grid."""
        with storage.writing(self.path):
            for name in _DERIVED:
                (self.path / name).unlink(missing_ok=True)
            if overwrite and (self.path / _CELLS).exists():
                shutil.rmtree(self.path / _CELLS)
            for folder in (self.path, self.path / _CELLS):
                for partial in folder.glob(f".*{storage.PARTIAL_SUFFIX}"):
                    partial.unlink(missing_ok=True)
        self.write_info(info)

    def write_info(self, info: Mapping[str, Any]) -> None:
        storage.write_json(self.path / _INFO, storage.stamp("comparison", FORMAT_VERSION) | dict(info))

    def read_info(self) -> dict[str, Any]:
        if not self.is_comparison:
            cause = f"it has no {_INFO}" if self.path.is_dir() else "there is no such folder"
            raise InputError(f"{self.path}: not a comparison: {cause}.")
        return storage.read_stamped(self.path / _INFO, "comparison", FORMAT_VERSION)

    def has_cell(self, cell: Cell) -> bool:
        """Whether the cell is there and whole. A damaged one is simply run again."""
        try:
            self.read_cell(cell)
        except InputError:
            return False
        return True

    def write_cell(self, cell: Cell, outcome: Outcome) -> None:
        storage.write_arrays(self._cell_path(cell), outcome.to_arrays())

    def read_cell(self, cell: Cell) -> Outcome:
        with reading(self.path, "comparison"):
            return Outcome.from_arrays(storage.read_arrays(self._cell_path(cell)))

    def write_scores(self, results: pd.DataFrame, curves: pd.DataFrame) -> None:
        arrays = table_to_arrays(results, "results") | table_to_arrays(curves, "curves")
        storage.write_arrays(self.path / _SCORES, arrays)

    def read_scores(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        if not (self.path / _SCORES).exists():
            raise InputError(
                f"{self.path}: this comparison has not ended. Run the same compare again to go on."
            )
        arrays = storage.read_arrays(self.path / _SCORES)
        return table_from_arrays(arrays, "results"), table_from_arrays(arrays, "curves")

    def write_copies(self, comparison: Any) -> None:
        for name in _COPIES:
            storage.write_csv(self.path / f"{name}.csv", getattr(comparison, name))
        storage.write_text(self.path / _LATEX, comparison.to_latex())

    def _cell_path(self, cell: Cell) -> Path:
        # Two names may have one slug, and some file systems ignore case.
        tag = hashlib.blake2b(f"{cell.algorithm}\0{cell.hardware}".encode(), digest_size=4).hexdigest()
        return (
            self.path
            / _CELLS
            / f"{slug(cell.algorithm)[:40]}-{slug(cell.hardware)[:40]}-{cell.seed}-{tag}.npz"
        )


def _difference(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Why the ``stored`` grid is no part of the ``wanted`` one, or nothing if it is."""
    if stored["budget"] != wanted["budget"]:
        return f"its budget is {' or '.join(f'{key} {value}' for key, value in stored['budget'].items())}"
    for key, noun in (("algorithms", "algorithm"), ("hardware", "hardware"), ("seeds", "seed")):
        for name in stored[key]:
            if name not in wanted[key]:
                return f"it also has the {noun} {quoted(name)}"
    for name, keys in stored["algorithms"].items():
        if keys != wanted["algorithms"][name]:
            return f"its algorithm {quoted(name)} has other settings"
    for name, fingerprint in stored["hardware"].items():
        if fingerprint not in (None, wanted["hardware"][name]):
            return f"its problem on {quoted(name)} has other settings, inputs or simulated numbers"
    return ""
