"""A ``llama-server`` of our own, on loopback, for as long as it is needed."""

import http.client
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from moosearch.deploy.launch.command import Command
from moosearch.deploy.llama_programs import find_program, last_words, run_program, thread_count
from moosearch.errors import InputError

_LOOPBACK = "127.0.0.1"
_LOADING_S, _STOPPING_S = 600, 10


def has_gpu() -> bool:
    """Whether the ``llama-server`` on PATH finds one."""
    listed = "".join(run_program("llama-server", [find_program("llama-server"), "--list-devices"]))
    return bool(re.search(r"^\s+(?!BLAS)\w+: .*\(\d+ MiB", listed, re.MULTILINE))


@contextmanager
def running_llama_server(launched: Command, log: Path) -> Iterator[str]:
    """The address of the server, once it has loaded its model."""
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        port = probe.getsockname()[1]
    # These come last, so they override the design's arguments and LLAMA_ARG_HOST.
    overrides = ["--host", _LOOPBACK, "--port", str(port), "--threads", str(thread_count())]
    with log.open("wb") as output:
        command = [find_program("llama-server"), *launched.words[1:], *overrides]
        environment = os.environ | launched.environment
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
    try:
        deadline = time.monotonic() + _LOADING_S
        while not _is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"llama-server did not start: {last_words(log.read_text(errors='replace'))}")
            time.sleep(0.1)
        yield f"http://{_LOOPBACK}:{port}"
    finally:
        server.terminate()
        try:
            server.wait(_STOPPING_S)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _is_healthy(port: int) -> bool:
    with closing(http.client.HTTPConnection(_LOOPBACK, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
