"""The sheets of an Excel workbook, as the text that saving each as CSV would give."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from moosearch.errors import InputError

MAX_UNPACKED_BYTES = 100_000_000


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in content


def sheet_texts(content: bytes, source: str, max_cells: int) -> Iterator[tuple[str, str]]:
    """The name and text of each visible sheet that holds something. A formula gives its last value."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{source}: unpacks to more than {MAX_UNPACKED_BYTES / 1e6:g} MB. Save it as CSV."
                )
        # The warnings are of styles and extensions, which do not bear on the values.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible" and (text := _sheet_text(sheet, source, max_cells)).strip(
                ",\n"
            ):
                yield sheet.title, text
    except InputError:
        raise
    except Exception as error:
        # Errors of zip, XML and openpyxl's own checks have no narrower root.
        raise InputError(f"{source}: not a readable workbook ({error}). Save it as CSV.") from None


def _sheet_text(sheet: Any, source: str, max_cells: int) -> str:
    # Some programs state a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    text, cells = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    with warnings.catch_warnings(action="ignore"):
        for row in sheet.iter_rows():
            cells += len(row) or 1
            if cells > max_cells:
                raise InputError(f"{source}: more than the limit of {max_cells:,} cells.")
            writer.writerow(map(_cell_text, row))
    return text.getvalue()


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    if type(value) in (int, float) and "%" in cell.number_format:
        return f"{100 * value:.15g}%"
    if isinstance(value, float) and len(repr(value).partition(".")[2]) == 3 and "e" not in repr(value):
        # Three decimals could be taken for a group of thousands.
        return f"{value!r}0"
    return "" if value is None else str(value)
