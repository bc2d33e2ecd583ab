"""Numbers as different countries write them."""

import contextlib
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.errors import InputError
from moosearch.inputs.names import quoted

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
_NUMERAL = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{other} '\u2019\u00a0\u202f]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way, if there is one.

    >>> decimal_mark(["1,234", "0,5"]), decimal_mark(["1,234", "12"])
    (',', None)
    """
    for cell in cells:
        marks = [mark for mark, numeral in _NUMERAL.items() if numeral.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
    return None


def parse_numeral(text: str, mark: str | None) -> float:
    """A finite number with the decimal ``mark``. Without a mark, ``1,234`` is refused as ambiguous.

    >>> parse_numeral("1.234,5", ",")
    1234.5
    """
    text = text.replace("\u2212", "-")
    if mark is None and _AMBIGUOUS.fullmatch(text):
        raise InputError(
            f"{quoted(text)} could have decimals or a thousands separator. "
            "Add a final 0 if they are decimals, or else remove the separator."
        )
    mark = mark or decimal_mark([text]) or "."
    if not _NUMERAL[mark].fullmatch(text):
        if _NUMERAL[_OTHER_MARK[mark]].fullmatch(text):
            raise InputError(f"{quoted(text)} does not use {quoted(mark)} for decimals, as other cells do.")
        raise InputError(f"{quoted(text)} is not a finite number.")
    number = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
    if not math.isfinite(number):
        raise InputError(f"{quoted(text)} is not a finite number.")
    return number


def parse_share(typed: object) -> float:
    """A share above 0 and at most 1, from a number or a text. No share has thousands, so a comma is decimal.

    >>> parse_share(0.75), parse_share("0,875"), parse_share("75 %")
    (0.75, 0.875, 0.75)
    """
    text = str(typed).strip()
    share = math.nan
    with contextlib.suppress(InputError):
        number = parse_numeral(text.removesuffix("%").strip().replace(",", "."), ".")
        share = number / 100 if text.endswith("%") else number
    if not 0 < share <= 1:
        raise InputError(f"must be a share above 0 and at most 1, such as 0.75 or 75%, not {quoted(typed)}.")
    return share


def parse_numerals(cells: Any, mark: str | None) -> NDArray[np.float64]:
    """As `parse_numeral`, for up to millions of texts or numbers, with NaN for each that it would refuse.

    >>> parse_numerals(["1.234,5", "0,5", "soon"], ",").tolist()
    [1234.5, 0.5, nan]
    """
    with contextlib.suppress(ValueError, OverflowError):
        # Most columns have no separators of thousands, and NumPy reads those at once.
        if mark == ".":
            return _finite(np.array(cells, dtype=float))
        joined = "\n".join(map(str, cells))
        if "." not in joined and (mark == "," or "," not in joined):
            return _finite(np.array(joined.replace(",", ".").split("\n"), dtype=float).reshape(len(cells)))
    numbers = np.full(len(cells), math.nan)
    for at, cell in enumerate(cells):
        with contextlib.suppress(InputError):
            numbers[at] = parse_numeral(str(cell).strip(), mark)
    return numbers


def _finite(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isfinite(numbers), numbers, math.nan)
