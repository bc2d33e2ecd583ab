"""A ``llama-server`` of our own, on loopback, for as long as it is needed."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moosearch.deploy.launch.command import Command
from moosearch.deploy.llama_programs import find_program, last_words, run_program, thread_count
from moosearch.deploy.text.standalone_writer import LOOPBACK, ProgramError, llama_server
from moosearch.errors import InputError


def has_gpu() -> bool:
    """Whether the ``llama-server`` on PATH finds one."""
    listed = "".join(run_program("llama-server", [find_program("llama-server"), "--list-devices"]))
    return bool(re.search(r"^\s+(?!BLAS)\w+: .*\(\d+ MiB", listed, re.MULTILINE))


@contextmanager
def running_llama_server(launched: Command, log: Path) -> Iterator[str]:
    """The address of the server, once it has loaded its model."""
    command = [find_program("llama-server"), *launched.words[1:], "--threads", str(thread_count())]
    try:
        with llama_server(command, os.environ | launched.environment, log) as port:
            yield f"http://{LOOPBACK}:{port}"
    except ProgramError:
        raise InputError(
            f"llama-server did not start: {last_words(log.read_text(errors='replace'))}"
        ) from None
