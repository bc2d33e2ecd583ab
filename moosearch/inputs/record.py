"""The record of the files that moosearch wrote in a folder and in its subfolders.

The record is ``.moosearch/written.jsonl``. Each line describes one version of one file, by a name relative to
the folder and a hash of the content, so the record stays true when the folder is moved or copied. A line
that cannot be read is skipped, which can only make a file count as the user's.

The exported ``quantize.sh`` and ``compress.py`` run without moosearch, and append lines of their own.
"""

import functools
import getpass
import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from moosearch.inputs.storage import write_text

HIDDEN_FOLDER, RECORD_FILE = ".moosearch", "written.jsonl"
#: A smaller file is hashed whenever it is looked at, which takes a tenth of a second at most.
LARGE_FILE_BYTES = 50_000_000


@dataclass(frozen=True)
class Entry:
    """One version of one file."""

    #: The path from the record's folder, with forward slashes.
    name: str
    sha256: str
    size_bytes: int
    #: The verb that wrote it.
    verb: str
    #: Tells apart the sets of files that one verb writes, such as those of two export targets.
    group: str = ""
    #: For a large file, its `file_state` when it was last known to have this content.
    state: str = ""

    def describes(self, path: Path) -> bool:
        """Whether the file has this content. It is read only if its size and its times leave that open."""
        if path.stat().st_size != self.size_bytes:
            return False
        return self.state == file_state(path) or self.sha256 == sha256_of(path)


def file_state(path: Path) -> str:
    """Text that changes whenever the file does. Programs can set the time of modification, but not ctime."""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def sha256_of(content: bytes | Path) -> str:
    """The hash of some bytes, or of a file. A process reads a large file only once while it is unchanged."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    if content.stat().st_size < LARGE_FILE_BYTES:
        return sha256_of(content.read_bytes())
    return _sha256_of_large_file(content.absolute(), file_state(content))


@functools.lru_cache(maxsize=1024)
def _sha256_of_large_file(path: Path, state: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hidden_folder(folder: Path) -> Path:
    """Where the record is. In a folder that users share, the usual one may be another user's."""
    usual = folder / HIDDEN_FOLDER
    if os.path.isdir(usual) and os.access(folder, os.W_OK) and not os.access(usual, os.W_OK):  # noqa: PTH112
        return folder / f"{HIDDEN_FOLDER}-{getpass.getuser()}"
    return usual


def read_record(folder: Path) -> list[Entry]:
    try:
        lines = (hidden_folder(folder) / RECORD_FILE).read_bytes().splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    entries = []
    for line in lines:
        try:
            entry = Entry(**json.loads(line))
        except (ValueError, TypeError):
            continue
        if _stays_inside(entry.name):
            entries.append(entry)
    return entries


def write_record(folder: Path, entries: Iterable[Entry]) -> None:
    lines = [json.dumps(vars(entry)) + "\n" for entry in entries]
    write_text(hidden_folder(folder) / RECORD_FILE, "".join(lines))


def _stays_inside(name: object) -> bool:
    """A record may have come with someone else's folder, so its names are not trusted."""
    if not isinstance(name, str) or "\0" in name:
        return False
    path = PureWindowsPath(name) if os.name == "nt" else PurePosixPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts
