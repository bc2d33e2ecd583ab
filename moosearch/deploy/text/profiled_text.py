"""Finding the text that a profile's pruning was fitted to again, when a design is built.

A pruned model is only as good as predicted on text like that which it is repaired on. A profile holds none
of the user's text, so it notes where the files were and what their checksums are.
"""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from moosearch.deploy.text.samples import read_sample
from moosearch.deploy.text.standalone_writer import mixed
from moosearch.errors import InputError

_KEY = "text_files"


def text_record(files: Sequence[Path]) -> dict[str, Any]:
    """What a profile's details keep of its ``files`` of text. A pipe cannot be read again."""
    return {_KEY: {str(file.absolute()): _checksum(read_sample(file)) for file in files if file.is_file()}}


def had_users_text(profile: Mapping[str, Any]) -> bool:
    return bool(profile.get(_KEY))


def profiled_text(profile: Mapping[str, Any]) -> str:
    """The files that the details of a profile name, mixed. It is empty if one has gone or changed."""
    recorded, texts = profile.get(_KEY), []
    for path, checksum in recorded.items() if isinstance(recorded, dict) else ():
        try:
            texts.append(read_sample(path) if Path(path).is_file() else "")
        except (InputError, OSError):
            return ""
        if _checksum(texts[-1]) != checksum:
            return ""
    return functools.reduce(mixed, texts, "")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
