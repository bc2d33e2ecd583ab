"""Room for large files on their way to a result.

A scratch folder is removed when its work ends. A kill allows no clearing up, so the folder has a visible name
and a note that says what it is, and the next command that builds in the same place removes it.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from moosearch.inputs.storage import writing

_PREFIX, _FILES, _LOCK, _NOTE_FILE = "moosearch-scratch-", "files", "lock", "README.txt"
_NOTE = (
    b"moosearch keeps unfinished files here. If it is not running, you can delete this folder.\n"
    b"The next export or verification in the same place will.\n"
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
