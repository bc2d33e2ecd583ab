"""Tensors on disk, each made once and then shared by all workers and by a search that is resumed.

A file is mapped into memory and not read, so the workers also share one copy of it there. When the disk runs
low, the tensors that were longest unused make room, and are made again if they are needed.
"""

import contextlib
import os
import shutil
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from moosearch.accuracy.compensation.statistics import open_arrays, save_arrays
from moosearch.inputs.storage import writing

_SUFFIX = ".safetensors"
# These are choices. The store leaves as much of the disk free as it takes itself, and never less than this.
_LEAST_FREE_BYTES = 1e9
# A mapped file keeps its room on the disk even once it is removed, so only this many stay mapped.
_MOST_MAPPED = 1000


class TensorStore:
    """The tensors in ``folder``, by their keys, which must be fit for the names of files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mapped: OrderedDict[str, Any] = OrderedDict()
        with writing(folder):
            folder.mkdir(exist_ok=True)

    def get(self, key: str, make: Callable[[], Any]) -> Any:
        """The tensor of ``key``, which must not be changed. If another worker is making it, this waits."""
        if key not in self._mapped:
            with self._lock(key):
                self._mapped[key] = self._made(key, make)
            if len(self._mapped) > _MOST_MAPPED:
                self._mapped.popitem(last=False)
        self._mapped.move_to_end(key)
        # Another worker may have removed the file. This one's mapping of it still holds.
        with contextlib.suppress(OSError):
            os.utime(self._path(key))
        return self._mapped[key]

    def prepare(self, key: str, make: Callable[[], Any]) -> None:
        """Make the tensor of ``key``, unless it is there or another worker is making it."""
        if key not in self._mapped and not self._path(key).exists():
            with contextlib.suppress(filelock.Timeout), self._lock(key).acquire(blocking=False):
                self._made(key, make)

    def _made(self, key: str, make: Callable[[], Any]) -> Any:
        path = self._path(key)
        if not path.exists():
            tensor = make().cpu().contiguous()
            self._make_room(tensor.nbytes)
            save_arrays(path, {"values": tensor}, {})
        with open_arrays(path) as file:
            return file.get_tensor("values")

    def _make_room(self, needed_bytes: int) -> None:
        statuses = {}
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with contextlib.suppress(OSError):
                statuses[path] = path.stat()
        stored_bytes = needed_bytes + sum(status.st_size for status in statuses.values())
        free_bytes = shutil.disk_usage(self._folder).free - needed_bytes
        for path in sorted(statuses, key=lambda path: statuses[path].st_mtime):
            if free_bytes >= max(stored_bytes, _LEAST_FREE_BYTES):
                return
            key = path.name.removesuffix(_SUFFIX)
            with contextlib.suppress(filelock.Timeout), self._lock(key).acquire(blocking=False):
                self._mapped.pop(key, None)
                path.unlink(missing_ok=True)
                stored_bytes -= statuses[path].st_size
                free_bytes += statuses[path].st_size

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}{_SUFFIX}"

    def _lock(self, key: str) -> filelock.FileLock:
        return filelock.FileLock(self._folder / f"{key}.lock")
