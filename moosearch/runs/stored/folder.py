"""The files of a run folder.

``checkpoint.npz`` and ``plans.npz`` each hold all that their readers need, and are replaced whole, so a kill
at any moment leaves both usable. ``front.csv``, ``progress.csv`` and ``config.yaml`` are copies for people
and other tools.
"""

import contextlib
import itertools
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import yaml

from moosearch.arrays import NamedArrays
from moosearch.errors import InputError, StorageError
from moosearch.inputs import storage
from moosearch.inputs.documents import read_document
from moosearch.inputs.names import slug
from moosearch.inputs.text import PathLike
from moosearch.runs.stored import ownership
from moosearch.runs.stored.migrations import migrated
from moosearch.search.batch import Batch
from moosearch.search.configurable import Inputs

FORMAT_VERSION = 3

_LOCK = ".lock"
_MAY_CHANGE = ("budget", "stall", "jobs", "backend", "scheduler", "algorithm")
_TABLES = ("front", "baselines", "dominated", "progress")
_NAMES = ("run.json", *ownership.SEARCH_FILES, *ownership.READABLE_FILES)


@dataclass(frozen=True)
class Results:
    """What a run found. ``designs`` has the rows of ``front`` or, if that is empty, the nearest miss."""

    designs: Batch
    front: pd.DataFrame
    baselines: pd.DataFrame
    dominated: pd.DataFrame
    progress: pd.DataFrame
    #: The rows of ``baselines``. Runs of format 1 stored none.
    baseline_designs: Batch | None


def unused_path(stem: str) -> Path:
    """``runs/<stem>``, with a number added if that is taken."""
    paths = (Path("runs", slug(stem) + (f"-{number}" if number > 1 else "")) for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from writing results to a folder. The system frees the lock if we are killed."""
    lock = filelock.FileLock(path / _LOCK)
    with storage.writing(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise StorageError(f"{path}: another run is writing to this folder. Choose another.") from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """A folder, and the run that was first read from it. Once another replaces that, it is refused."""

    def __init__(self, path: PathLike) -> None:
        self.path = storage.named_path(path)
        self._identity: object = None

    def refuse_if_taken(self, *, overwrite: bool, inputs: Inputs | None = None) -> None:
        """Refuse a folder with a run in it, unless ``overwrite``, or with files that a run would replace."""
        if self.path.is_file():
            raise InputError(f"{self.path}: this is a file, and a run needs a folder.")
        own = ownership.own_files(self.path)
        if own and not overwrite:
            raise InputError(
                f"{self.path}: already holds a run. Choose another folder, go on with "
                "`moosearch resume`, or pass --overwrite."
            )
        input_names = ["arrays.npz", *(f"{name}.json" for name in inputs.documents)] if inputs else []
        for name in (*_NAMES, *(f"inputs/{name}" for name in input_names)):
            if (self.path / name).exists() and self.path / name not in own:
                raise InputError(
                    f"{self.path}: holds {name}, which a run would replace. Choose another folder."
                )

    def start(self, info: Mapping[str, Any], inputs: Inputs | None) -> None:
        """Remove any earlier run, and write what never changes."""
        with storage.writing(self.path):
            for path in ownership.own_files(self.path):
                path.unlink()
        self.remove_partial_files()
        info = {**info, "id": uuid.uuid4().hex, "inputs": list(inputs.documents) if inputs else None}
        # The files take their places together, so that a kill hardly ever leaves inputs without their run.
        with contextlib.ExitStack() as files:
            stamped = storage.stamp("run", FORMAT_VERSION) | info
            storage.write_json(files.enter_context(storage.replacing(self.path / "run.json")), stamped)
            if inputs is not None:
                for name, document in inputs.documents.items():
                    partial = files.enter_context(storage.replacing(self.path / "inputs" / f"{name}.json"))
                    storage.write_json(partial, document, compact=True)
                partial = files.enter_context(storage.replacing(self.path / "inputs" / "arrays.npz"))
                storage.write_arrays(partial, inputs.arrays)

    def refuse_if_replaced(self) -> None:
        if self._identity is not None and (self.path / "run.json").is_file():
            self.read_info()

    def remove_partial_files(self) -> None:
        for partial in itertools.chain(
            *(self.path.glob(f"{at}.*{storage.PARTIAL_SUFFIX}") for at in ("", "inputs/"))
        ):
            partial.unlink(missing_ok=True)

    def write_info(self, info: Mapping[str, Any]) -> None:
        config = yaml.safe_dump(
            storage.plain(info["config"]), sort_keys=False, default_flow_style=None, allow_unicode=True
        )
        storage.write_text(self.path / "config.yaml", config)
        storage.write_json(self.path / "run.json", storage.stamp("run", FORMAT_VERSION) | dict(info))

    def read_info(self) -> dict[str, Any]:
        if not (self.path / "run.json").is_file():
            cause = "it has no run.json" if self.path.is_dir() else "there is no such folder"
            if (self.path / "comparison.json").is_file():
                cause = "it holds a comparison, which `moosearch compare` with the same --out goes on with"
            raise InputError(f"{self.path}: not a run: {cause}.")
        info = storage.read_stamped(self.path / "run.json", "run", FORMAT_VERSION)
        # Runs of format 1 have no id, and are told apart by what a resume never changes.
        with self.reading():
            fixed = {key: value for key, value in info["config"].items() if key not in _MAY_CHANGE}
        identity = info.get("id") or fixed
        if self._identity not in (None, identity):
            raise InputError(
                f"{self.path}: another run has replaced this one since it was opened. Load it again."
            )
        self._identity = identity
        return info

    def read_inputs(self, info: Mapping[str, Any]) -> Inputs:
        """The inputs in today's form. Their files are never rewritten, so a folder keeps its version."""
        self.refuse_if_replaced()
        files = {name: self.path / "inputs" / f"{slug(name)}.json" for name in info["inputs"]}
        documents = {name: read_document(file).data for name, file in files.items()}
        stored = Inputs(documents, storage.read_arrays(self.path / "inputs" / "arrays.npz"))
        return migrated(stored, info["config"]["problem"], info["format_version"])

    def write_checkpoint(self, arrays: NamedArrays) -> None:
        storage.write_arrays(self.path / "checkpoint.npz", arrays)

    def read_checkpoint(self) -> NamedArrays | None:
        self.refuse_if_replaced()
        path = self.path / "checkpoint.npz"
        return storage.read_arrays(path) if path.exists() else None

    def write_results(self, results: Results) -> None:
        arrays = results.designs.to_arrays("designs")
        if results.baseline_designs is not None:
            arrays |= results.baseline_designs.to_arrays("baselines")
        for name in _TABLES:
            arrays |= table_to_arrays(getattr(results, name), name)
        storage.write_arrays(self.path / "plans.npz", arrays)
        storage.write_csv(self.path / "front.csv", results.front)
        storage.write_csv(self.path / "progress.csv", results.progress)

    @property
    def has_results(self) -> bool:
        return (self.path / "plans.npz").exists()

    def read_results(self) -> Results:
        path = self.path / "plans.npz"
        if not self.has_results:
            raise InputError(f"{self.path}: this run has no results yet. Go on with `moosearch resume`.")
        arrays = storage.read_arrays(path)
        front, baselines, dominated, progress = (table_from_arrays(arrays, name) for name in _TABLES)
        plain = Batch.from_arrays(arrays, "baselines") if "baselines.genes" in arrays else None
        return Results(Batch.from_arrays(arrays, "designs"), front, baselines, dominated, progress, plain)

    def write_document(self, kind: str, name: str, document: Mapping[str, Any]) -> None:
        self.refuse_if_replaced()
        if not (self.path / "run.json").is_file():
            raise StorageError(f"{self.path}: the run is no longer there.")
        stamped = storage.stamp(kind.removesuffix("s"), 1) | dict(document)
        storage.write_json(self.path / slug(kind) / f"{slug(name)}.json", stamped)

    def read_documents(self, kind: str) -> dict[str, dict[str, Any]]:
        self.refuse_if_replaced()
        paths = filter(ownership.is_stamped, (self.path / slug(kind)).glob("*.json"))
        oldest_first = sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path))
        return {path.stem: read_document(path).mapping() for path in oldest_first}

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return reading(self.path, "run")


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report files that parse but lack what they should hold as a damaged run or comparison."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: this {kind} is damaged ({type(error).__name__}: {error}).") from error


def table_to_arrays(table: pd.DataFrame, prefix: str) -> NamedArrays:
    arrays: NamedArrays = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            arrays[f"{prefix}.column.{name}"] = column.to_numpy()
        else:
            codes, texts = pd.factorize(column)
            arrays[f"{prefix}.column.{name}"] = codes
            arrays[f"{prefix}.texts.{name}"] = np.array([str(text) for text in texts], dtype=str)
    return arrays


def table_from_arrays(arrays: NamedArrays, prefix: str) -> pd.DataFrame:
    columns = {}
    for key, column in arrays.items():
        if (name := key.removeprefix(f"{prefix}.column.")) != key:
            texts = arrays.get(f"{prefix}.texts.{name}")
            columns[name] = (
                column if texts is None else np.array([*texts.tolist(), None], dtype=object)[column]
            )
    return pd.DataFrame(columns)
