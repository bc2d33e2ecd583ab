"""Text that a model writes itself, so that nobody has to find any."""

import re
import subprocess
import sys
from pathlib import Path

from moosearch.accuracy.profiling.steps import Progress
from moosearch.deploy.llama_programs import find_program, last_words
from moosearch.deploy.scratch import scratch_folder
from moosearch.deploy.text import standalone_writer
from moosearch.errors import InputError
from moosearch.inputs.extras import require

#: What an export calls the writer, and its copy of the user's text.
WRITER_FILE, USERS_TEXT_FILE = "write_text.py", "calibration.txt"

_TALLY = re.compile(r"The model has written (\d+) of (\d+) tokens")


def own_text(model: Path, tokens: int, out: Path, progress: Progress | None = None) -> str:
    """About ``tokens`` tokens of varied text by ``model``. They are kept in ``out``, and read from there.

    The writer runs as a program of its own, just as an exported script runs it. Its memory is then free
    again afterwards, and if we are killed it stops its server by itself.

    Args:
        model: A 16-bit GGUF file, which llama.cpp runs, or a checkpoint's folder, which transformers runs.
        tokens: How much to write.
        out: A file in a folder of our own.
        progress: Called with the tokens that are written and the number of all.
    """
    if not out.exists():
        if model.is_dir():
            require("torch", "profile")
            require("transformers", "profile")
        else:
            find_program("llama-quantize")
            find_program("llama-server")
        with scratch_folder(out.parent) as scratch:
            _run_writer(model, tokens, scratch / "text.txt", progress)
            (scratch / "text.txt").replace(out)
    return out.read_text("utf-8")


def _run_writer(model: Path, tokens: int, out: Path, progress: Progress | None) -> None:
    # -P keeps the script's own folder off the path, where its neighbours could hide other modules.
    command = [sys.executable, "-P", standalone_writer.__file__, str(model.absolute()), str(out.absolute())]
    log = out.with_name("log.txt")
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [*command, "--tokens", str(tokens)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            encoding="utf-8",
            errors="replace",
        ) as writer,
    ):
        try:
            for line in writer.stdout or ():
                tally = _TALLY.match(line)
                if tally and progress:
                    progress(int(tally[1]), int(tally[2]))
        except BaseException:
            writer.terminate()
            raise
    if writer.returncode:
        cause = last_words(log.read_text("utf-8", errors="replace")) or "It was killed. Is memory short?"
        raise InputError(f"the model could not write text to be calibrated on: {cause}")
