"""The one rule for files: replace or delete only what moosearch wrote and the user has not changed.

Every verb writes through an `OutputFolder`. It calls `OutputFolder.require_replaceable` before its work, and
the same check is made again at the moment of writing. A file is *ours* if the folder's record lists its
name and its present content under the same verb, so that a profile never replaces a calibration.

A write takes three steps: the new content is completed under a hidden name, the record is replaced by one
that lists both the old and the new content, and the file is renamed into place. Wherever a kill or a full
disk stops that, the file is whole and the record knows it.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import filelock

from moosearch.errors import InputError, StorageError
from moosearch.inputs import record
from moosearch.inputs.record import Entry
from moosearch.inputs.storage import PARTIAL_SUFFIX, named_path, writing
from moosearch.inputs.text import PathLike

#: Text, bytes, or a finished file on the same disk, which is moved into place.
Content = str | bytes | Path

_MOST_FILES_NAMED = 10


class FileInTheWayError(InputError):
    """A command would have to replace or delete a file that is not its own."""


class OutputFolder:
    """A folder as one verb may change it. Names are paths from the folder, with forward slashes.

    Args:
        path: The folder, which is made when the first file is written.
        verb: The verb that writes, such as ``plot``.
        inputs: The files that the command reads. They are neither replaced nor removed, even if ours.
    """

    def __init__(self, path: PathLike, verb: str, inputs: Iterable[PathLike] = ()) -> None:
        self.path = named_path(path)
        self._verb = verb
        self._inputs = {os.path.realpath(Path(source).expanduser()) for source in inputs}

    def recorded(self) -> list[Entry]:
        """What this verb has written here, whether or not it is still there and unchanged."""
        with writing(self.path):
            return [entry for entry in record.read_record(self.path) if entry.verb == self._verb]

    def holds(self, name: str, content: Content) -> bool:
        """Whether the file is there with just this content."""
        path, content = self.path / name, _encoded(content)
        with writing(path):
            if not path.is_file() or path.stat().st_size != _size(content):
                return False
            return record.sha256_of(path) == record.sha256_of(content)

    def require_replaceable(self, names: Iterable[str], *, why: str = "") -> None:
        """Raise `FileInTheWayError` unless each of ``names`` is absent or ours.

        Args:
            names: The files that are to be replaced or removed.
            why: A sentence for the message, where it is not plain why the file is in the way.
        """
        with writing(self.path):
            if os.path.lexists(self.path) and not self.path.is_dir():
                raise FileInTheWayError(f"{self.path}: this is a file, where a folder is needed.")
            entries = record.read_record(self.path)
            obstacles = {name: self._obstacle(name, entries) for name in names}
        blocked = [name for name, obstacle in obstacles.items() if obstacle]
        if not blocked:
            return
        first, *others = blocked
        sentences = [f"{self.path / first}: {obstacles[first]}, so it will not be replaced or removed.", why]
        if others:
            listed = ", ".join(others[:_MOST_FILES_NAMED])
            if len(others) > _MOST_FILES_NAMED:
                listed += f" and {len(others) - _MOST_FILES_NAMED:,} more"
            sentences.append(f"Also in the way: {listed}. Move them away, or write somewhere else.")
        else:
            sentences.append("Move it away, or write somewhere else.")
        raise FileInTheWayError(" ".join(filter(None, sentences)))

    def require_writable(self, files: Mapping[str, Content]) -> list[str]:
        """As `require_replaceable`, for known content. Returns the names that are to be written.

        A file of the user's that already has the content is not in the way. It is left, and stays theirs.
        """
        with writing(self.path):
            entries = record.read_record(self.path)
            blocked = [name for name in files if self._obstacle(name, entries)]
        identical = [name for name in blocked if self.holds(name, files[name])]
        if len(identical) < len(blocked):
            self.require_replaceable(name for name in blocked if name not in identical)
        return [name for name in files if name not in identical]

    def write(self, files: Mapping[str, Content], *, group: str = "") -> None:
        """Put ``files`` in place, in their order. If any is refused, none is written.

        A ``.sh`` file is made executable. ``group`` is noted in the record.
        """
        contents = {name: _encoded(files[name]) for name in self.require_writable(files)}
        if not contents:
            return
        with writing(self.path / next(iter(contents))):
            added = [self._entry(name, content, group) for name, content in contents.items()]
            with self._locked() as hidden:
                staged = {}
                for number, (name, content) in enumerate(contents.items()):
                    staged[name] = _staged(name, content, hidden / f"{number}{PARTIAL_SUFFIX}")
                self.require_replaceable(contents)
                # Of a file's earlier versions, only the one that is there now needs to be remembered.
                kept = [
                    entry
                    for entry in record.read_record(self.path)
                    if entry.name not in contents or self._is_present(entry)
                ]
                record.write_record(self.path, [*kept, *added])
                for name, source in staged.items():
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    source.replace(self.path / name)
                if any(entry.size_bytes >= record.LARGE_FILE_BYTES for entry in added):
                    # This only saves hashing them again, so a full disk does not matter.
                    with contextlib.suppress(StorageError):
                        record.write_record(self.path, [*kept, *map(self._with_state, added)])

    def remove(self, names: Iterable[str]) -> list[str]:
        """Delete those of ``names`` that are ours, in their order, and return the others that exist."""
        present = [name for name in dict.fromkeys(names) if os.path.lexists(self.path / name)]
        if not present or not self.recorded():
            return present
        with writing(self.path), self._locked():
            entries = record.read_record(self.path)
            left = [name for name in present if self._obstacle(name, entries)]
            removed = [name for name in present if name not in left]
            for name in removed:
                (self.path / name).unlink()
                for parent in PurePosixPath(name).parents[:-1]:
                    # This fails unless the subfolder is now empty.
                    with contextlib.suppress(OSError):
                        (self.path / parent).rmdir()
            record.write_record(self.path, [entry for entry in entries if entry.name not in removed])
        return left

    def adopt(self, names: Iterable[str]) -> None:
        """Record files as ours as they now are. This is for folders that were written without a record."""
        with writing(self.path), self._locked():
            added = [self._entry(name, self.path / name, "") for name in names]
            record.write_record(self.path, [*record.read_record(self.path), *added])

    def _obstacle(self, name: str, entries: Iterable[Entry]) -> str:
        """Why the file may not be replaced or removed, or nothing if it may."""
        path = self.path / name
        for parent in PurePosixPath(name).parents[:-1]:
            subfolder = self.path / parent
            if subfolder.is_symlink() or subfolder.is_file():
                return f"{subfolder} is a link or a file where a folder is needed"
        if os.path.realpath(path) in self._inputs:
            return "this is an input of the command or of its run"
        if not os.path.lexists(path):
            return ""
        if path.is_symlink():
            return "this is a link"
        if not path.is_file():
            return "this is a folder" if path.is_dir() else "this is not a plain file"
        versions = [entry for entry in entries if entry.name == name]
        if not versions:
            return "moosearch has no record of writing this file"
        # The newest comes last, and is the likeliest to match without the file being read.
        present = next((entry for entry in reversed(versions) if entry.describes(path)), None)
        if present is None:
            return "this file has changed since moosearch wrote it"
        return "" if present.verb == self._verb else f"this file is the result of `moosearch {present.verb}`"

    def _entry(self, name: str, content: bytes | Path, group: str) -> Entry:
        return Entry(name, record.sha256_of(content), _size(content), self._verb, group)

    def _is_present(self, entry: Entry) -> bool:
        path = self.path / entry.name
        return path.is_file() and entry.describes(path)

    def _with_state(self, entry: Entry) -> Entry:
        if entry.size_bytes < record.LARGE_FILE_BYTES:
            return entry
        return replace(entry, state=record.file_state(self.path / entry.name))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Path]:
        """Wait until no other process is changing this folder, and yield its hidden folder."""
        hidden = record.hidden_folder(self.path)
        if hidden.is_symlink() or hidden.is_file():
            raise FileInTheWayError(f"{hidden}: moosearch keeps its record in a folder of this name.")
        hidden.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(hidden / "lock"):
            try:
                yield hidden
            finally:
                # Only the holder of the lock writes these, so any other was left by a killed process.
                for partial in hidden.glob(f"*{PARTIAL_SUFFIX}"):
                    partial.unlink()


class OutputFile:
    """One file that a verb is going to write. Making this object refuses a file that is in the way."""

    def __init__(self, path: PathLike, verb: str, inputs: Iterable[PathLike] = ()) -> None:
        self.path = named_path(path)
        if os.path.isdir(self.path):  # noqa: PTH112
            raise FileInTheWayError(f"{path}: this is a folder. Name the file to write.")
        self._folder = OutputFolder(self.path.parent, verb, inputs)
        self._folder.require_replaceable([self.path.name])

    def write(self, content: Content) -> None:
        self._folder.write({self.path.name: content})

    def remove(self) -> None:
        """Delete the file, unless the user has changed it."""
        self._folder.remove([self.path.name])


def _encoded(content: Content) -> bytes | Path:
    return content.encode("utf-8") if isinstance(content, str) else content


def _size(content: bytes | Path) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _staged(name: str, content: bytes | Path, spare_path: Path) -> Path:
    """A file with ``content`` that is safely on the disk, and needs only to be renamed."""
    path = content if isinstance(content, Path) else spare_path
    if isinstance(content, bytes):
        path.unlink(missing_ok=True)
        path.write_bytes(content)
    if name.endswith(".sh"):
        # Whoever may read it may run it.
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    return path
