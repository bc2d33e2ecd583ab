"""The one reader for tables, as spreadsheets and people save them."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted, suggestion
from moosearch.inputs.numerals import decimal_mark, parse_numeral
from moosearch.inputs.text import PathLike, decode, read_bytes, unfenced
from moosearch.inputs.workbooks import is_workbook, sheet_texts

MAX_TABLE_BYTES = 50_000_000
MAX_TABLE_CELLS = 5_000_000

_SEPARATORS = (",", ";", "\t", "|")
_ROWS_SEARCHED_FOR_HEADER = 30
#: What stands in a cell that has no value, in lower case.
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_NOT_FINITE = re.compile("[-+]?(inf|infinity|\u221e|nan)", re.IGNORECASE | re.ASCII)

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Text cells under a header. Columns are found by name in any case, and errors give their place."""

    source: str
    columns: tuple[str, ...]
    rows: list[list[str]]
    lines: list[int]
    separator: str

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, column: str) -> bool:
        return fold(column) in map(fold, self.columns)

    def place(self, row: int, column: str | None = None) -> str:
        """The file, line and column, to start a message with."""
        return f"{self.source}, line {self.lines[row]}" + (f", column {quoted(column)}" if column else "")

    def texts(self, column: str, *, optional: bool = False, unique: bool = False) -> list[str]:
        """A column's cells. An ``optional`` column may be absent or have blanks, which come back empty."""
        if not self.has(column):
            if optional:
                return [""] * len(self)
            raise _no_column(self.source, column, self.columns)
        index = [fold(name) for name in self.columns].index(fold(column))
        cells = [row[index] for row in self.rows]
        if not optional and "" in cells:
            raise InputError(f"{self.place(cells.index(''), column)}: the cell is empty.")
        if unique:
            self._refuse_repeats(cells, column)
        return cells

    def numbers(
        self,
        column: str,
        *,
        optional: bool = False,
        signed: bool = False,
        positive: bool = False,
        infinite: bool = False,
    ) -> list[float]:
        """A column as finite numbers: at least 0, unless ``signed``, or above 0 if ``positive``.

        An ``optional`` column may be absent or have blanks, which come back as NaN. An ``infinite`` one may
        also hold ``inf`` and ``nan``, as programs write them.
        """
        cells = self.texts(column, optional=optional)
        mark = decimal_mark(cells) or decimal_mark(itertools.chain.from_iterable(self.rows))
        # Comma-separated files come from places that write a decimal point.
        mark = mark or ("." if self.separator == "," else None)
        numbers = []
        for row, cell in enumerate(cells):
            try:
                if infinite and _NOT_FINITE.fullmatch(cell):
                    number = float(cell.replace("\u221e", "inf"))
                else:
                    number = math.nan if optional and cell.lower() in MISSING else parse_numeral(cell, mark)
                if (number < 0 and not signed) or (number <= 0 and positive):
                    raise InputError(f"{quoted(cell)} must be {'above' if positive else 'at least'} 0.")
            except InputError as error:
                raise InputError(f"{self.place(row, column)}: {error}") from None
            numbers.append(number)
        return numbers

    def _refuse_repeats(self, cells: list[str], column: str) -> None:
        first_row: dict[str, int] = {}
        for row, cell in enumerate(cells):
            first = first_row.setdefault(cell.casefold(), row)
            if first != row:
                raise InputError(
                    f"{self.place(row, column)}: {quoted(cell)} already appears on line {self.lines[first]}."
                )


def read_table(path: PathLike, required: Sequence[str] = ()) -> Table:
    """Read a table. The ``required`` columns must be there, and help to find the header under a title.

    Of a workbook, the first sheet that has them is read.
    """
    content = read_bytes(path, MAX_TABLE_BYTES)
    if not is_workbook(content):
        return parse_table(decode(content, path), str(path), required)
    faults = []
    for name, text in sheet_texts(content, str(path), MAX_TABLE_CELLS):
        source = f"{path}, sheet {quoted(name)}"
        header = find_header(text, source, required)[1][1]
        missing = [column for column in required if fold(column) not in map(fold, header)]
        if not missing:
            return parse_table(text, source, required)
        faults.append((len(missing), _no_column(source, missing[0], header)))
    raise min(faults, key=lambda fault: fault[0])[1] if faults else InputError(f"{path}: the file is empty.")


def parse_table(text: str, source: str, required: Sequence[str] = ()) -> Table:
    """As `read_table`, from text.

    >>> parse_table("Results\\n\\nName; Size GB\\na; 1,5\\n", "example").numbers("size_gb")
    [1.5]
    """
    if sum(text.count(mark) for mark in (*_SEPARATORS, "\n")) > 2 * MAX_TABLE_CELLS:
        raise _too_many_cells(source)
    text = unfenced(text)
    separator, (header_line, header) = find_header(text, source, required)
    for column in required:
        if fold(column) not in map(fold, header):
            raise _no_column(source, column, header)
    named = [index for index, name in enumerate(header) if name]
    repeated = [name for name, count in Counter(fold(header[index]) for index in named).items() if count > 1]
    if repeated:
        raise InputError(f"{source}, line {header_line}: the column {quoted(repeated[0])} appears twice.")

    rows, lines = [], []
    for line, cells in _rows(text, separator, source):
        # A row that fills every column is data, whatever it starts with.
        is_comment = _starts_like_a_comment(cells) and sum(map(bool, cells)) != len(named)
        if line <= header_line or cells == header or is_comment:
            continue
        if any(cells[named[-1] + 1 :]):
            raise InputError(
                f"{source}, line {line}: more cells than the header has columns. "
                f"Put quotes around any value that holds a {quoted(separator)}."
            )
        rows.append([cells[index] if index < len(cells) else "" for index in named])
        lines.append(line)
        if len(rows) * len(named) > MAX_TABLE_CELLS:
            raise _too_many_cells(source)
    if not rows:
        raise InputError(f"{source}: the table has a header but no rows.")
    return Table(source, tuple(header[index] for index in named), rows, lines, separator)


def _rows(text: str, separator: str, source: str) -> Iterator[_Row]:
    """Each row that holds something, with the line on which it ends."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            # A leading apostrophe is how a cell is kept from being read as a formula.
            cells = [
                re.sub(r"^'(?=[=+\-@])", "", cell) if cell[:1] == "'" else cell
                for cell in map(str.strip, raw)
            ]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: not a readable table: {error}.") from None


def find_header(text: str, source: str, required: Sequence[str]) -> tuple[str, _Row]:
    """The separator and row that name the most required columns, and then best match the rows below."""
    # Excel reads the separator from such a first line.
    text = re.sub(r'\A"?sep=.?"?\n', "\n", text)
    wanted = set(map(fold, required))
    candidates = []
    for separator in _SEPARATORS:
        uncommented = (row for row in _rows(text, separator, source) if not _starts_like_a_comment(row[1]))
        rows = list(itertools.islice(uncommented, _ROWS_SEARCHED_FOR_HEADER))
        widths = [sum(map(bool, cells)) for _, cells in rows]
        for position, (line, cells) in enumerate(rows):
            covers_rows_below = widths[position] >= max(widths[position:]) - (cells[0] == "")
            words = sum(bool(re.match(r"[^\W\d]", cell)) for cell in cells)
            splits = widths[position] > 1 and covers_rows_below and 2 * words > widths[position]
            is_over_its_like = any(
                1 < len(below) <= len(cells) for _, below in rows[position + 1 : position + 2]
            )
            merit = (len(wanted & set(map(fold, cells))), splits, splits and is_over_its_like)
            candidates.append(((merit, -line, widths[position]), separator, (line, cells)))
    if not candidates:
        raise InputError(f"{source}: the file is empty.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _starts_like_a_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ")


def _no_column(source: str, column: str, header: Sequence[str]) -> InputError:
    return InputError(f"{source}: no column {quoted(column)}. {suggestion(column, filter(None, header))}")


def _too_many_cells(source: str) -> InputError:
    return InputError(f"{source}: more than the limit of {MAX_TABLE_CELLS:,} cells.")
