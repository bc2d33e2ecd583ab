"""Copies a file with some blocks renumbered as the last: ``python reorder.py IN OUT BLOCK... --of COUNT``.

IN is a GGUF model, or an importance matrix in either of its formats. The other blocks keep their order.

Some builds of ``llama-quantize``, such as 9222, remove the last blocks whichever ones ``--prune-layers``
names, and give no sign of it. Once the blocks to drop are the last, every build removes the right ones.
"""

import argparse
import re
import shutil
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

#: The bytes of each of GGUF's types of number, by its code.
_NUMBER_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_STRING, _ARRAY = 8, 9
_USUAL_ALIGNMENT = 32


def reorder(source: Path, out: Path, last: Sequence[int], block_count: int) -> None:
    """Copy ``source`` to ``out``, with the blocks ``last`` moved to the end of its ``block_count`` blocks."""
    order = [*(block for block in range(block_count) if block not in last), *last]
    new_numbers = {old: new for new, old in enumerate(order)}

    def renamed(name: bytes) -> bytes:
        found = re.match(rb"blk\.(\d+)(\..*)", name)
        if found is None or int(found[1]) not in new_numbers:
            return name
        return b"blk.%d%s" % (new_numbers[int(found[1])], found[2])

    with source.open("rb") as reader, out.open("xb") as writer:
        is_gguf = reader.read(4) == b"GGUF"
        reader.seek(0)
        if is_gguf:
            _copy_gguf_header(reader, writer, renamed)
        else:
            _copy_old_imatrix_entries(reader, writer, renamed)
        shutil.copyfileobj(reader, writer)


def _copy_gguf_header(reader: BinaryIO, writer: BinaryIO, renamed: Callable[[bytes], bytes]) -> None:
    """This leaves both files where their tensors' data starts, from which each offset is counted."""
    _, _, tensor_count, key_count = struct.unpack("<4sIQQ", reader.read(24))
    alignment = _USUAL_ALIGNMENT
    for _ in range(key_count):
        key = reader.read(_number(reader, "Q"))
        value = _value(reader, _number(reader, "I"))
        if key == b"general.alignment":
            alignment = int.from_bytes(value, "little")
        if key == b"split.count" and int.from_bytes(value, "little") > 1:
            raise ValueError("it is in several parts. Join them first, with `llama-gguf-split --merge`")
    keys_end = reader.tell()
    reader.seek(0)
    writer.write(reader.read(keys_end))
    for _ in range(tensor_count):
        name = renamed(reader.read(_number(reader, "Q")))
        dimensions = _number(reader, "I")
        shape_type_and_offset = reader.read(8 * dimensions + 4 + 8)
        writer.write(
            struct.pack("<Q", len(name)) + name + struct.pack("<I", dimensions) + shape_type_and_offset
        )
    reader.read(-reader.tell() % alignment)
    writer.write(bytes(-writer.tell() % alignment))


def _value(reader: BinaryIO, kind: int) -> bytes:
    """The bytes of a number or a string. An array is skipped."""
    if kind == _STRING:
        return reader.read(_number(reader, "Q"))
    if kind == _ARRAY:
        item_kind = _number(reader, "I")
        for _ in range(_number(reader, "Q")):
            _value(reader, item_kind)
        return b""
    return reader.read(_NUMBER_BYTES[kind])


def _copy_old_imatrix_entries(reader: BinaryIO, writer: BinaryIO, renamed: Callable[[bytes], bytes]) -> None:
    entry_count = _number(reader, "I")
    writer.write(struct.pack("<I", entry_count))
    for _ in range(entry_count):
        name = renamed(reader.read(_number(reader, "I")))
        calls, length = _number(reader, "I"), _number(reader, "I")
        writer.write(struct.pack("<I", len(name)) + name + struct.pack("<II", calls, length))
        writer.write(reader.read(4 * length))


def _number(reader: BinaryIO, code: str) -> int:
    return int(struct.unpack(f"<{code}", reader.read(struct.calcsize(f"<{code}")))[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("blocks", nargs="+", type=int)
    parser.add_argument("--of", type=int, required=True, help="how many blocks the model has")
    arguments = parser.parse_args()
    try:
        reorder(arguments.source, arguments.out, arguments.blocks, arguments.of)
    except (OSError, ValueError, KeyError, struct.error) as error:
        sys.exit(f"{arguments.source}: its blocks cannot be reordered: {error}")


if __name__ == "__main__":
    main()
