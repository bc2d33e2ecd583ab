"""Room for large files on their way to a result.

A scratch folder is removed when its work ends. A kill allows no clearing up, so the folder has a visible name
and a note that says what it is, and the next command that builds in the same place removes it.

Work that takes hours has a resumable folder instead. That stays after a kill or a failure, so that the same
command can go on from the files that are in it.
"""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from moosearch.errors import StorageError
from moosearch.inputs.ownership import FileInTheWayError
from moosearch.inputs.storage import PARTIAL_SUFFIX, writing

_PREFIX, _FILES, _LOCK, _NOTE_FILE = "moosearch-scratch-", "files", "lock", "README.txt"
_NOTE = (
    b"moosearch keeps unfinished files here. If it is not running, you can delete this folder.\n"
    b"The next export or verification in the same place will.\n"
)
RESUMABLE_FOLDER = "moosearch-unfinished"
_RESUMABLE_NOTE = (
    b"moosearch keeps the finished steps of a long build here, and deletes this folder when the build ends.\n"
    b"After an interruption the same command goes on from them. To start afresh, delete this folder.\n"
)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """An empty temporary folder under ``parent``, since the system's may be too small for a model."""
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned_scratch(parent)
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            # The note is written under the lock, so a folder with a note and a free lock is abandoned.
            with filelock.FileLock(folder / _LOCK):
                (folder / _NOTE_FILE).write_bytes(_NOTE)
                (folder / _FILES).mkdir()
                yield folder / _FILES
        finally:
            _remove(folder)


@contextlib.contextmanager
def resumable_folder(parent: Path, job: object) -> Iterator[Path]:
    """A folder under ``parent`` with whatever an earlier try at ``job`` left. It is removed on success.

    The ``repr`` of ``job`` must tell apart any two jobs whose files differ. Another job's files are removed.
    """
    folder = parent / RESUMABLE_FOLDER
    files = folder / _FILES / hashlib.sha256(repr(job).encode()).hexdigest()[:16]
    lock = filelock.FileLock(folder / _LOCK)
    with writing(parent):
        _claim(folder)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise StorageError(
                f"{parent}: another build is at work in this folder. Choose another."
            ) from None
    try:
        with writing(parent):
            for other in (folder / _FILES).glob("*"):
                if other != files:
                    shutil.rmtree(other, ignore_errors=True)
            files.mkdir(parents=True, exist_ok=True)
            # A killed step leaves its unfinished file under a hidden name.
            for partial in files.glob(f".*{PARTIAL_SUFFIX}"):
                partial.unlink()
            remove_abandoned_scratch(files)
            yield files
    except BaseException:
        if not any(files.glob("*")):
            _remove(folder)
        raise
    else:
        _remove(folder)
    finally:
        lock.release()


def _claim(folder: Path) -> None:
    """Make the resumable folder, or refuse one that is not ours."""
    note = folder / _NOTE_FILE
    if not folder.is_symlink() and not folder.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        if note.is_file() and note.read_bytes() == _RESUMABLE_NOTE:
            return
        # A kill while it was made or removed leaves it without its note, and with nothing but its lock.
        if all(path.name == _LOCK for path in folder.iterdir()):
            note.write_bytes(_RESUMABLE_NOTE)
            return
    raise FileInTheWayError(
        f"{folder}: moosearch did not make this, and needs its name for unfinished work. "
        "Move it away, or write somewhere else."
    )


def remove_abandoned_scratch(parent: Path) -> None:
    """Remove the scratch folders of killed processes, whose locks the system has freed."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError, filelock.Timeout):
            if not folder.is_symlink() and (folder / _NOTE_FILE).read_bytes() == _NOTE:
                lock = filelock.FileLock(folder / _LOCK)
                lock.acquire(blocking=False)
                lock.release()
                _remove(folder)


def _remove(folder: Path) -> None:
    # The note goes after the large files, so that a removal that is cut short is taken up again.
    shutil.rmtree(folder / _FILES, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
