"""The header of a GGUF on the Hugging Face Hub, named as llama.cpp names it: ``owner/repository:Q4_K_M``."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import quoted, suggestion
from moosearch.models.readers.gguf_file import GgufHeader, parse_gguf, read_gguf
from moosearch.models.readers.hub import hub_errors

TAGGED_REPOSITORY = re.compile(r"(\w[\w.-]*/[\w.-]+):([\w.-]+)")

_ENDING = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$")
_TAG = re.compile(r"(?:UD-)?(?:[IT]?Q\d|B?F\d\d|MXFP4)\w*$", re.IGNORECASE)
#: Files that go beside a model: its vision tower, its importance matrix and its draft heads.
_COMPANIONS = re.compile(r"mmproj|imatrix|(^|/)mtp-", re.IGNORECASE)
_TIMEOUT_S = 30


def fetch_gguf_header(repository: str, tag: str) -> tuple[str, GgufHeader]:
    """The file that ``tag`` stands for, and its header.

    Each shard is read only as far as its header goes, so the weights are not downloaded.
    """
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

    def read_shard(path: Path) -> GgufHeader:
        name, place = path.as_posix(), Path(repository, path)
        if name not in sizes:
            raise InputError(f"{place}: this shard is missing.")
        url, headers = hf_hub_url(repository, name), build_hf_headers()
        with get_session().stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT_S
        ) as response:
            hf_raise_for_status(response)
            return parse_gguf(place, io.BufferedReader(_Stream(response.iter_bytes())), sizes[name])

    sizes = file_sizes(repository)
    file = tagged_file(sizes, tag, repository)
    with hub_errors(repository):
        return file, read_gguf(Path(file), read_shard)


def file_sizes(repository: str) -> dict[str, int]:
    """The bytes of each file of a repository, by its path there."""
    from huggingface_hub import HfApi, RepoFile

    with hub_errors(repository):
        entries = HfApi().list_repo_tree(repository, recursive=True)
        return {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}


def tagged_file(files: Iterable[str], tag: str, repository: str) -> str:
    """The file, or the first shard, whose name ends in ``tag``.

    >>> tagged_file(["m-IQ4_XS.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf"], "q4_k_m", "a/m")
    'm-Q4_K_M.gguf'
    """
    models = [name for name in files if _ENDING.search(name) and not _COMPANIONS.search(name)]
    stems = {name: _ENDING.sub("", name) for name in models}
    ending = re.compile(rf"(^|[-._/]){re.escape(tag)}$", re.IGNORECASE)
    if found := [name for name, stem in stems.items() if ending.search(stem)]:
        return min(found, key=lambda name: (len(stems[name].rpartition("/")[2]), name))
    tags = sorted({known[0] for stem in stems.values() if (known := _TAG.search(stem))})
    advice = suggestion(tag, tags) if tags else "Name a repository of GGUF files."
    raise InputError(f"{quoted(repository)} has no GGUF file for {quoted(tag)}. {advice}")


class _Stream(io.RawIOBase):
    """Chunks of bytes as a file that is read forwards."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest, self._position = chunks, memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._chunks), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count
