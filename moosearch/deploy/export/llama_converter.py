"""llama.cpp's own converter, which knows every architecture that llama.cpp runs."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from moosearch.deploy.llama_programs import run_program
from moosearch.errors import InputError

_SCRIPT = "convert_hf_to_gguf.py"
_FOLDER_VARIABLE = "LLAMA_CPP_DIR"
_REPOSITORY = "https://github.com/ggml-org/llama.cpp"
_DATA_SUFFIXES = (".json", ".safetensors", ".model", ".txt", ".jinja", ".tiktoken")

CONVERTER_ADVICE = (
    f"llama.cpp's {_SCRIPT} is used where it is found: run `git clone {_REPOSITORY}` and "
    f"`pip install torch transformers sentencepiece`, set {_FOLDER_VARIABLE} to that clone, and try again. "
    "Or give a 16-bit file as --gguf."
)


def find_converter() -> Path | None:
    """In the folder that the user names, on ``PATH``, or in the source tree that llama.cpp was built in."""
    if named := os.environ.get(_FOLDER_VARIABLE):
        if not (path := Path(named).expanduser() / _SCRIPT).is_file():
            raise InputError(f"{_FOLDER_VARIABLE} is {named}, which holds no {_SCRIPT}.")
        return path
    folders = [Path(folder) for folder in os.get_exec_path() if folder]
    if program := shutil.which("llama-quantize"):
        # CMake builds into build/bin.
        folders += Path(program).resolve().parents[:3]
    return next((folder / _SCRIPT for folder in folders if (folder / _SCRIPT).is_file()), None)


def run_converter(converter: Path, checkpoint: Path, out: Path) -> None:
    """Write ``checkpoint`` to ``out`` in 16 bits. ``out`` must be in a scratch folder."""
    # The converter would run a model's own code for some families, so it is shown only data, and no Hub.
    shown = out.with_name("checkpoint") / checkpoint.name
    shown.mkdir(parents=True)
    for path in checkpoint.iterdir():
        if path.suffix in _DATA_SUFFIXES:
            (shown / path.name).symlink_to(path.resolve())
    command = [sys.executable, str(converter), *_arguments(str(shown.absolute()), str(out.absolute()))]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(out.with_name("cache").absolute())}
    try:
        run_program(_SCRIPT, command, offline)
    except InputError as error:
        if "No module named" not in str(error):
            raise
        raise InputError(f"{error}. Run `pip install torch transformers sentencepiece`.") from None


def conversion_steps(source: str, out: str, download_folder: str = "checkpoint") -> str:
    """How to make ``out`` by hand from a folder or a Hub id."""
    path = Path(source)
    folder = str(path.parent if path.is_file() else path) if path.is_absolute() else download_folder
    steps = [] if path.is_absolute() else [shlex.join(["hf", "download", source, "--local-dir", folder])]
    if (converter := find_converter()) is None:
        steps.append(f"(test -d llama.cpp || git clone {_REPOSITORY})")
    steps.append(shlex.join(["python", str(converter or f"llama.cpp/{_SCRIPT}"), *_arguments(folder, out)]))
    return f"Add --build, or first make {out}: {' && '.join(steps)}"


def _arguments(checkpoint: str, out: str) -> list[str]:
    return [checkpoint, "--outtype", "f16", "--outfile", out]
