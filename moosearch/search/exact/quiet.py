"""Keeping a compiled library's stray prints out of standard output, where they would spoil ``--json``."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

_STDOUT = 1


@contextlib.contextmanager
def native_output_discarded() -> Iterator[None]:
    """Point the process's standard output at the null device for the length of a ``with`` block.

    Compiled code writes to the file descriptor, so replacing ``sys.stdout`` would not silence it.
    """
    try:
        saved = os.dup(_STDOUT)
    except OSError:
        yield  # There is no standard output, as in a windowed program.
        return
    _flush_c_buffers()
    sink = os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(sink, _STDOUT)
        yield
    finally:
        _flush_c_buffers()
        os.dup2(saved, _STDOUT)
        os.close(saved)
        os.close(sink)


def _flush_c_buffers() -> None:
    """Write out what the C library holds back, before standard output is pointed elsewhere."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
