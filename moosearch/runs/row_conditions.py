"""Conditions on the rows of a user's table, such as ``size <= 4`` or ``state == COMPLETE``."""

import operator
import re

import numpy as np
import pandas as pd

from moosearch.arrays import Mask
from moosearch.errors import InputError
from moosearch.inputs.names import lookup, quoted
from moosearch.inputs.numerals import parse_numeral

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
    "\u2264": operator.le,
    "\u2265": operator.ge,
}
_CONDITION = re.compile(f"(?P<column>[^<>=]+?)(?P<sign>{'|'.join(_COMPARISONS)})(?P<value>[^<>=]+)")
# The brackets around a list or a tuple as Python prints it, with the last comma of ``(0.7,)``.
_BRACKETS = r"^[(\[]|,?[)\]]$"


def column_positions(frame: pd.DataFrame) -> dict[str, int]:
    """The position of each column, by its heading as text."""
    return {str(heading): position for position, heading in enumerate(frame.columns)}


def rows_meeting(frame: pd.DataFrame, condition: str) -> Mask:
    """Whether each row meets the condition.

    ``==`` and ``!=`` compare a column of text as text, in any case. All else compares numbers. A blank meets
    no condition, and a cell that lists numbers meets one only if all of them do.

    >>> frame = pd.DataFrame({"slack": ["(0.7, -1)", "(-0.2,)", None]})
    >>> rows_meeting(frame, "slack <= 0").tolist()
    [False, True, False]
    """
    parts = _CONDITION.fullmatch(condition)
    if not parts:
        raise InputError(f'{quoted(condition)} is not a condition. Write one, like "size <= 4".')
    name = parts["column"].strip()
    compare = _COMPARISONS[parts["sign"]]
    value = parts["value"].strip().strip("'\"")
    position = lookup(name, column_positions(frame), "column")
    # The table's own index may repeat a label, and the grouping below needs one label for each row.
    column = frame.iloc[:, position].reset_index(drop=True)

    if not _is_numeric(column) and compare in (operator.eq, operator.ne):
        texts = column.astype(str).str.casefold()
        return np.asarray(column.notna() & compare(texts, value.casefold()), bool)

    # Where the value has a comma, `parse_numeral` works out the decimal mark, or refuses it as ambiguous.
    decimal_mark = None if "," in value else "."
    try:
        limit = parse_numeral(value, decimal_mark)
    except InputError as error:
        raise InputError(f"condition {quoted(condition)}: {error}") from None
    number_meets = compare(_numbers_in(column, name), limit)
    row_meets = number_meets.groupby(level=0).all()
    return np.asarray(row_meets.reindex(column.index, fill_value=False), bool)


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _numbers_in(column: pd.Series, name: str) -> pd.Series:
    """Every number in the column, indexed by its row. A blank gives none, and a list gives several."""
    cells = column.dropna()
    if not _is_numeric(column):
        without_brackets = cells.astype(str).str.replace(_BRACKETS, "", regex=True)
        cells = without_brackets.str.split(", ").explode()
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.isna().any():
        first_text = cells[numbers.isna()].iloc[0]
        raise InputError(f"column {quoted(name)}: {quoted(first_text)} is not a number.")
    return numbers
