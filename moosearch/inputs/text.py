"""Text files in the encodings that people's programs save them in."""

import codecs
import os
from pathlib import Path

from moosearch.errors import InputError

PathLike = str | os.PathLike[str]

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: PathLike, max_bytes: int) -> bytes:
    """The content of a file, refused unread if it is larger than ``max_bytes``."""
    try:
        with Path(path).expanduser().open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            content = b"" if too_large else file.read(max_bytes + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if too_large or len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB for this kind of file.")
    return content


def read_text(path: PathLike, max_bytes: int) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, without its byte order mark, with plain newlines."""
    return decode(read_bytes(path, max_bytes), path)


def decode(content: bytes, path: PathLike) -> str:
    """As `read_text`, from the content of ``path``."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}: this is a spreadsheet or an archive, not text. Save it as CSV.")
    for encoding in _likely_encodings(content):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\x00" not in text:
            return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path}: not a text file in UTF-8, UTF-16 or Windows-1252.")


def _likely_encodings(content: bytes) -> tuple[str, ...]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return (encoding,)
    # Unmarked UTF-16 of mostly Latin text has a zero in every other byte.
    head = content[:400]
    if head[1::2].count(0) > 0.4 * len(head):
        return ("utf-16-le",)
    if head[0::2].count(0) > 0.4 * len(head):
        return ("utf-16-be",)
    return ("utf-8", "cp1252")
