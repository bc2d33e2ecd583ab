"""The cells of a trace file, column by column, before anything is made of them.

A trace can have millions of rows, so a table is split by pandas and JSON is read a line at a time. Only the
wanted columns are kept. Files of every size take this one path.
"""

import codecs
import io
import itertools
import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from moosearch.design.trace_hashes import HASHES, BlockHashes
from moosearch.errors import InputError
from moosearch.inputs.documents import looks_like_json
from moosearch.inputs.names import fold, quoted
from moosearch.inputs.tables import MAX_TABLE_CELLS, MISSING, find_header
from moosearch.inputs.text import PathLike, decode, read_bytes, unfenced
from moosearch.inputs.workbooks import is_workbook, sheet_texts

MAX_TABLE_BYTES = 150_000_000
MAX_JSON_LINES_BYTES = 1_000_000_000

#: Columns are told apart by so many of the first rows.
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 1_000_000
#: How our own ``traffic.jsonl`` starts. It has Mooncake's names, but its times are seconds.
_AS_WE_EXPORT = re.compile(r'\{"timestamp":0\.000000,"input_length":')
_BLANKS = [spell(word) for word in (*MISSING, "NaN", "NaT", "\\N") for spell in (str, str.upper, str.title)]


@dataclass(frozen=True, eq=False)
class Column:
    """One column's cells: texts, or whatever values JSON had."""

    source: str
    name: str
    cells: NDArray[np.object_]
    #: The position of each cell among the file's rows, and the line on which a row at that position stands.
    rows: NDArray[np.intp]
    line_of: Callable[[int], int]
    #: The decimal mark that goes with the kind of file, if one does.
    usual_mark: str | None

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, index: Any) -> "Column":
        return replace(self, cells=self.cells[index], rows=self.rows[index])

    def showing(self, texts: Sequence[str]) -> "Column":
        """The same rows with other cells, such as a time joined to its date."""
        return replace(self, cells=np.array(texts, dtype=object))

    def is_blank(self) -> NDArray[np.bool_]:
        import pandas as pd

        return np.asarray(pd.isna(self.cells))

    def sample(self) -> list[str]:
        """Up to a few hundred evenly spread cells, as text."""
        return [str(cell).strip() for cell in self.cells[:: len(self) // _HEAD_ROWS + 1]]

    def place(self, at: int) -> str:
        """The file, line and column of a cell, to start a message with."""
        return f"{self.source}, line {self.line_of(int(self.rows[at]))}, column {quoted(self.name)}"

    def refusal(self, at: Any, cause: str) -> InputError:
        """An error about one cell. ``cause`` goes on from the cell's value."""
        return InputError(f"{self.place(at)}: {quoted(self.cells[at])} {cause}")


@dataclass(frozen=True)
class Cells:
    """The wanted columns of a whole file."""

    columns: dict[str, Column]
    hashes: BlockHashes
    #: 1 if the last row was left out because the file ends inside it.
    cut_rows: int = 0


class TraceRows(ABC):
    """An opened trace."""

    source: str
    #: The unit of the times, where the file's very spelling shows it.
    time_unit: str | None = None

    @abstractmethod
    def head(self) -> dict[str, list[str]]:
        """The cells of the first rows under each column's name, without the blank ones."""

    @abstractmethod
    def read(self, names: Sequence[str], prompt_name: str) -> Cells:
        """The named columns, and the hashes of the prompts whose lengths stand under ``prompt_name``."""


def open_rows(path: PathLike, usual_names: Sequence[str]) -> TraceRows:
    """Open a table, a workbook or JSON lines. ``usual_names`` help to find the header and the sheet."""
    file, source = Path(path).expanduser(), str(path)
    if _is_json_in_utf_8(file):
        return _JsonLines(source, lambda: _lines_of(file))
    content = read_bytes(path, MAX_TABLE_BYTES)
    if is_workbook(content):
        sheets = [
            _Table(f"{source}, sheet {quoted(name)}", text, usual_names)
            for name, text in sheet_texts(content, source, MAX_TABLE_CELLS)
        ]
        if not sheets:
            raise InputError(f"{source}: the file is empty.")
        usual = set(map(fold, usual_names))
        return max(sheets, key=lambda sheet: len(usual.intersection(map(fold, sheet.header))))
    text = unfenced(decode(content, path))
    if re.match(r"\s*\[\s*\{", text):
        raise InputError(f"{path}: this is a JSON list. Put one request on each line, as `jq -c '.[]'` does.")
    if looks_like_json(text):
        return _JsonLines(source, lambda: iter(text.split("\n")))
    return _Table(source, text, usual_names)


class _Table(TraceRows):
    def __init__(self, source: str, text: str, usual_names: Sequence[str]) -> None:
        self.source = source
        found = find_header(text[:_HEAD_CHARACTERS], source, usual_names)
        self._separator, (self._header_line, self.header) = found
        while not self.header[-1]:
            self.header.pop()
        # pandas gets the rows under a header of numbers. Its one further column catches surplus cells.
        numbers = self._separator.join(map(str, range(len(self.header) + 1)))
        body = "".join(text.split("\n", self._header_line)[self._header_line :])
        self._content = f"{numbers}\n{body}".encode()

    def head(self) -> dict[str, list[str]]:
        frame = self._split(range(len(self.header)), _HEAD_ROWS)
        return {
            name: frame[str(at)].dropna().str.strip().tolist() for at, name in enumerate(self.header) if name
        }

    def read(self, names: Sequence[str], prompt_name: str) -> Cells:
        for name in names:
            if list(map(fold, self.header)).count(fold(name)) > 1:
                raise InputError(
                    f"{self.source}, line {self._header_line}: the column {quoted(name)} appears twice."
                )
        hash_names = [name for name in self.header if fold(name) == fold(HASHES)][:1]
        labels = {name: str(self.header.index(name)) for name in (*names, *hash_names)}
        surplus = str(len(self.header))
        frame = self._split({0, *map(int, labels.values()), len(self.header)})

        is_request = self._is_request(frame, labels[prompt_name], prompt_name)
        rows = np.flatnonzero(is_request)
        if not len(rows):
            raise InputError(f"{self.source}: the table has a header but no rows.")
        is_too_long = frame[surplus].notna().to_numpy() & is_request
        if is_too_long.any():
            raise InputError(
                f"{self.source}, line {self._line_of(int(is_too_long.argmax()))}: more cells than the header "
                f"has columns. Put quotes around any value that holds a {quoted(self._separator)}."
            )
        # Comma-separated files come from places that write a decimal point.
        mark = "." if self._separator == "," else None
        columns = {
            name: Column(self.source, name, frame[label].to_numpy()[rows], rows, self._line_of, mark)
            for name, label in labels.items()
        }
        hashes = BlockHashes()
        for name in hash_names:
            for row, listed in enumerate(columns[name].cells):
                if isinstance(listed, str):
                    hashes.add(row, columns[prompt_name].cells[row], re.findall(r"[\w-]+", listed))
        return Cells(columns, hashes)

    def _is_request(self, frame: Any, prompt_label: str, prompt_name: str) -> NDArray[np.bool_]:
        """False for empty rows, comments, and the repeated header of files that were joined."""
        codes, prompts = frame[prompt_label].factorize()
        # A blank's code is -1, which takes the last entry.
        is_count = np.array([*map(str.isdecimal, prompts), False])
        is_request = np.ones(len(frame), dtype=bool)
        doubtful = frame[~is_count[codes]]
        is_empty = doubtful.isna().all(axis="columns")
        is_comment = doubtful["0"].fillna("").str.startswith("# ")
        is_header = doubtful[prompt_label].fillna("").str.strip() == prompt_name
        is_request[doubtful.index[is_empty | is_comment | is_header]] = False
        return is_request

    def _split(self, places: Any, most_rows: int | None = None) -> Any:
        """A frame of the columns at ``places``, with a row for every row of the file and NaN for blanks."""
        import pandas as pd

        try:
            return pd.read_csv(
                io.BytesIO(self._content),
                sep=self._separator,
                usecols=sorted(places),
                nrows=most_rows,
                dtype=object,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=_BLANKS,
            )
        except pd.errors.ParserError as error:
            unclosed = re.search(r"EOF inside string starting at row (\d+)", str(error))
            if not unclosed:
                raise InputError(f"{self.source}: not a readable table: {quoted(error)}.") from None
            raise InputError(
                f"{self.source}, line {self._line_of(int(unclosed[1]) - 1)}: a quotation mark is never "
                "closed. If the file was cut there, delete that row."
            ) from None

    def _line_of(self, row: int) -> int:
        """The line on which a row starts. A quoted cell can span lines, so this counts, for messages only."""
        line, rows_before, is_in_quotes = self._header_line, -1, False
        for text in io.BytesIO(self._content):
            if rows_before == row:
                break
            line += 1
            is_in_quotes ^= text.count(b'"') % 2 == 1
            rows_before += not is_in_quotes
        return line


class _JsonLines(TraceRows):
    def __init__(self, source: str, lines: Callable[[], Iterator[str]]) -> None:
        self.source = source
        self._lines = lines
        self._cut_rows = 0
        if _AS_WE_EXPORT.match(next(lines(), "")):
            self.time_unit = "s"

    def head(self) -> dict[str, list[str]]:
        cells: dict[str, list[str]] = {}
        for _, record in itertools.islice(self._records(), _HEAD_ROWS):
            for name, value in record.items():
                column = cells.setdefault(name, [])
                if value is not None and value != "":
                    column.append(str(value).strip())
        return cells

    def read(self, names: Sequence[str], prompt_name: str) -> Cells:
        import pandas as pd

        lines, hashes = array("q"), BlockHashes()
        values: list[Any] = []
        for line, record in self._records():
            lines.append(line)
            values.extend(map(record.get, names))
            if HASHES in record and isinstance(record[HASHES], list):
                hashes.add(len(lines) - 1, record.get(prompt_name), record[HASHES])
        cells = np.fromiter(values, dtype=object, count=len(values)).reshape(len(lines), len(names))
        rows, columns = np.arange(len(lines)), {}
        for name, column in zip(names, cells.T, strict=True):
            columns[name] = Column(self.source, name, column, rows, lines.__getitem__, ".")
            kinds = set(map(type, column))
            if kinds & {list, dict, bool}:
                at = next(at for at, cell in enumerate(column) if isinstance(cell, list | dict | bool))
                raise columns[name].refusal(at, "is neither a number nor a time.")
            if str in kinds:
                column[pd.Series(column, dtype=object).isin(_BLANKS).to_numpy()] = None
        return Cells(columns, hashes, self._cut_rows)

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each line's number and object. The last may be broken, as in a log that is still being written."""
        lines = self._lines()
        for number, line in enumerate(lines, start=1):
            try:
                record = from_json(line, cache_strings="keys")
            except ValueError:
                record = None
            if isinstance(record, dict):
                yield number, record
            elif line.strip():
                is_cut = line.count("{") > line.count("}") and not any(map(str.strip, lines))
                if not is_cut or number == 1:
                    raise InputError(
                        f"{self.source}, line {number}: not a JSON object. "
                        "Each line must hold one whole request, as `jq -c .` writes them."
                    )
                self._cut_rows = 1


def _is_json_in_utf_8(file: Path) -> bool:
    """Whether the file can be read a line at a time. One that cannot be opened gets its message later."""
    try:
        if not file.is_file():
            return False
        with file.open("rb") as opened:
            start = opened.read(256).removeprefix(codecs.BOM_UTF8)
    except (OSError, ValueError):
        return False
    return bool(re.match(rb'\s*\{\s*"', start))


def _lines_of(file: Path) -> Iterator[str]:
    if file.stat().st_size > MAX_JSON_LINES_BYTES:
        raise InputError(f"{file}: larger than the limit of {MAX_JSON_LINES_BYTES / 1e6:g} MB for a trace.")
    # Only keys, numbers and times are used, so a broken character in some other text does no harm.
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        yield from opened
