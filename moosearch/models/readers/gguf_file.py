"""The header of a GGUF file.

The ``gguf`` package's reader builds an array for every token of the vocabulary, which takes seconds, and does
not say what is wrong with a file that was cut short. This one steps over the vocabulary.
"""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted

MAX_GGUF_ENTRIES = 100_000
MAX_GGUF_ARRAY_LENGTH = 5_000_000
MAX_GGUF_TEXT_BYTES = 100_000_000

# Per-block settings are arrays too; anything longer is a vocabulary or data.
_LONGEST_KEPT_ARRAY = 2048
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_DEFAULT_ALIGNMENT = 32
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


@dataclass(frozen=True)
class GgufTensor:
    #: In PyTorch's order: the last is the row length.
    shape: tuple[int, ...]
    type_name: str
    stored_bytes: int
    #: Where its data starts in its file.
    offset: int


@dataclass(frozen=True)
class GgufEntry:
    #: Text is left as bytes, since a token need not be UTF-8.
    value: Any
    #: GGUF's numbers for its type, and for an array's items or else for its type again.
    kind: int
    item_kind: int


@dataclass(frozen=True)
class GgufHeader:
    #: Long arrays are left out.
    metadata: dict[str, Any]
    tensors: dict[str, GgufTensor]

    @property
    def tensor_bytes(self) -> int:
        """Without the header and the padding."""
        return sum(tensor.stored_bytes for tensor in self.tensors.values())


def read_gguf(path: Path, read_file: Callable[[Path], GgufHeader] | None = None) -> GgufHeader:
    """The header of a file that is whole. One shard of a split model stands for all of them."""
    read_file = read_file or _read_file
    split = _SHARD.fullmatch(path.name)
    if not split or int(split[2]) < 2:
        return read_file(path)
    names = (f"{split[1]}-{shard + 1:05}-of-{split[2]}.gguf" for shard in range(int(split[2])))
    shards = [read_file(path.with_name(name)) for name in names]
    return GgufHeader(shards[0].metadata, {n: t for shard in shards for n, t in shard.tensors.items()})


def parse_gguf(path: Path, file: BinaryIO, size_bytes: int) -> GgufHeader:
    """The header at the start of ``file``, which is read no further. ``path`` names it in messages."""
    return _Parser(path, file, size_bytes).header()


def read_gguf_entries(path: Path) -> dict[str, GgufEntry]:
    """All the metadata of one file, with the vocabulary, as it takes to write it again."""
    with path.open("rb") as file:
        return _Parser(path, file, path.stat().st_size).entries()


def _read_file(path: Path) -> GgufHeader:
    try:
        with path.open("rb") as file:
            return parse_gguf(path, file, path.stat().st_size)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


class _Parser:
    def __init__(self, path: Path, file: BinaryIO, size_bytes: int) -> None:
        self._path = path
        self._file = file
        self._size = size_bytes

    def entries(self) -> dict[str, GgufEntry]:
        entries = {}
        for _ in range(self._opening()[1]):
            key, kind = self._text(), self._number("I")
            if kind == _ARRAY:
                item_kind, length = self._number("I"), self._count(MAX_GGUF_ARRAY_LENGTH)
                entries[key] = GgufEntry([self._exact(item_kind) for _ in range(length)], kind, item_kind)
            else:
                entries[key] = GgufEntry(self._exact(kind), kind, kind)
        return entries

    def header(self) -> GgufHeader:
        tensor_count, key_count = self._opening()
        entries = [(self._text(), self._value(self._number("I"))) for _ in range(key_count)]
        metadata = {key: value for key, value in entries if value is not None}
        places = [
            (self._text(), self._shape(), self._number("I"), self._number("Q")) for _ in range(tensor_count)
        ]
        alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
        if type(alignment) is not int or alignment < 1:
            raise self._damaged(f"its alignment is {quoted(alignment)}")
        data_start = -(-self._file.tell() // alignment) * alignment
        tensors = {
            name: self._tensor(name, shape, type_id, data_start + offset)
            for name, shape, type_id, offset in places
        }
        if len(tensors) < tensor_count:
            raise self._damaged("a tensor appears twice")
        return GgufHeader(metadata, tensors)

    def _opening(self) -> tuple[int, int]:
        """The numbers of tensors and of keys."""
        if self._file.read(4) != b"GGUF":
            raise InputError(f"{self._path}: not a GGUF file.")
        if (version := self._number("I")) not in (2, 3):
            raise InputError(f"{self._path}: GGUF version {version}; only little-endian 2 and 3 are read.")
        return self._count(MAX_GGUF_ENTRIES), self._count(MAX_GGUF_ENTRIES)

    def _exact(self, kind: int) -> Any:
        return self._take(self._count(MAX_GGUF_TEXT_BYTES)) if kind == _STRING else self._scalar(kind)

    def _tensor(self, name: str, shape: tuple[int, ...], type_id: int, offset: int) -> GgufTensor:
        gguf = require("gguf", "gguf")
        if type_id not in gguf.GGML_QUANT_SIZES:
            raise InputError(f'{self._path}: {quoted(name)} has the unknown type {type_id}. Upgrade "gguf".')
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[type_id]
        stored_bytes = math.prod(shape) // block_values * block_bytes
        if offset + stored_bytes > self._size:
            raise InputError(
                f"{self._path}: truncated: it has {self._size:,} bytes, and {quoted(name)} ends at "
                f"{offset + stored_bytes:,}. Download it again."
            )
        return GgufTensor(shape, gguf.GGMLQuantizationType(type_id).name, stored_bytes, offset)

    def _shape(self) -> tuple[int, ...]:
        if not 1 <= (dimensions := self._number("I")) <= 4:
            raise self._damaged(f"a tensor has {dimensions} dimensions")
        return tuple(reversed([self._number("Q") for _ in range(dimensions)]))

    def _value(self, kind: int) -> Any:
        if kind != _ARRAY:
            return self._scalar(kind)
        kind, length = self._number("I"), self._count(MAX_GGUF_ARRAY_LENGTH)
        if length <= _LONGEST_KEPT_ARRAY:
            return [self._scalar(kind) for _ in range(length)]
        for _ in range(length):
            self._scalar(kind)
        return None

    def _scalar(self, kind: int) -> Any:
        if kind == _STRING:
            return self._text()
        if kind not in _NUMBERS:
            raise self._damaged(f"a value has the unknown type {kind}")
        return self._number(_NUMBERS[kind])

    def _text(self) -> str:
        return self._take(self._count(MAX_GGUF_TEXT_BYTES)).decode(errors="replace")

    def _count(self, limit: int) -> int:
        if (count := int(self._number("Q"))) > limit:
            raise self._damaged(f"it gives a length of {count:,}, past the limit of {limit:,}")
        return count

    def _number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._take(struct.calcsize(f"<{code}")))[0]

    def _take(self, length: int) -> bytes:
        if len(content := self._file.read(length)) < length:
            raise InputError(f"{self._path}: truncated: it ends inside its header. Download it again.")
        return content

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self._path}: damaged: {cause}.")
