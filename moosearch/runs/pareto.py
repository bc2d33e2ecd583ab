"""The non-dominated rows of any table."""

import operator
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import moocore
import numpy as np
import pandas as pd

from moosearch.arrays import Floats, Indices, Mask
from moosearch.errors import InputError
from moosearch.inputs.names import lookup, match, quoted
from moosearch.inputs.numerals import parse_numeral
from moosearch.inputs.schema import as_list
from moosearch.inputs.tables import Table, read_table
from moosearch.inputs.text import PathLike

Columns = str | Sequence[str] | None

MOST_COLUMNS = 32
_MOST_ROWS_NAMED = 10
_COMPARISONS = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, ">": operator.gt, "=": operator.eq, "\u2264": operator.le, "\u2265": operator.ge,
}  # fmt: skip


@dataclass(frozen=True)
class Filtered:
    front: pd.DataFrame
    rows_read: int
    #: A sentence on the rows that were left out for a blank, and on constraints that were not heeded.
    warning: str


def pareto_front(
    table: pd.DataFrame | PathLike,
    maximize: Columns = None,
    minimize: Columns = None,
    *,
    missing: str = "drop",
    where: Columns = None,
) -> pd.DataFrame:
    """The rows that no other row beats, in their own order. Equal rows all stay.

    Args:
        table: A DataFrame, or a file that holds a table.
        maximize: The columns in which more is better.
        minimize: Those in which less is.
        missing: ``drop`` leaves out a row with a blank, and warns. With ``worst`` a blank ranks last.
        where: Conditions that a row must meet to compete, such as ``size <= 4`` or ``state == COMPLETE``.

    Example:
        >>> table = pd.DataFrame({"accuracy": [90, 95, 95, 94], "size": [1, 2, 2, 3]})
        >>> pareto_front(table, maximize="accuracy", minimize="size").index.tolist()
        [0, 1, 2]
    """
    filtered = filter_table(table, maximize, minimize, missing=missing, where=where)
    if filtered.warning:
        warnings.warn(filtered.warning, stacklevel=2)
    return filtered.front


def filter_table(
    table: pd.DataFrame | PathLike,
    maximize: Columns,
    minimize: Columns,
    *,
    missing: str = "drop",
    where: Columns = None,
) -> Filtered:
    drops_blanks = match(missing, ("drop", "worst"), "rule for missing values") == "drop"
    high, low = (as_list([] if names is None else names) for names in (maximize, minimize))
    names = [*high, *low]
    if not names:
        raise InputError("Name at least one column to maximize or to minimize.")
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{len(names)} columns are more than the limit of {MOST_COLUMNS}.")
    if isinstance(table, str | os.PathLike):
        saved = read_table(table, names)
        frame, noun, places = _frame(saved, names), "line", pd.Index(saved.lines)
    elif isinstance(table, pd.DataFrame):
        frame, noun, places = table, "row", table.index
    else:
        raise InputError(f"The table must be a DataFrame or a path, not a {type(table).__name__}.")

    known = {str(column): position for position, column in enumerate(frame.columns)}
    positions = [lookup(str(name), known, "column") for name in names]
    for name, position in zip(names, positions, strict=True):
        if positions.count(position) > 1 or list(frame.columns).count(frame.columns[position]) > 1:
            raise InputError(f"The column {quoted(name)} appears twice, so it has no one direction.")
    ranks = np.column_stack(
        [_ranks(frame.iloc[:, position], order < len(high)) for order, position in enumerate(positions)]
    )
    conditions = [str(text) for text in as_list(where or [])]
    competes = np.all([np.ones(len(frame), bool), *(_meets(frame, text) for text in conditions)], axis=0)
    is_left_out = np.isnan(ranks).any(axis=1) & drops_blanks & competes
    rows = np.flatnonzero(competes & ~is_left_out)
    kept = _unbeaten(np.nan_to_num(ranks[rows], nan=len(frame) + 1.0), rows)
    sentences = [_left_out_sentence(noun, places[np.flatnonzero(is_left_out)])]
    sentences += [
        f'The column {quoted(name)} is not heeded. To keep the rows that meet it, add --where "{name} <= 0".'
        for name, position in known.items()
        if "constraint" in name.lower() and position not in positions and not conditions
    ]
    return Filtered(frame.iloc[kept].copy(), len(frame), " ".join(filter(None, sentences)))


def _meets(frame: pd.DataFrame, condition: str) -> Mask:
    """The rows that meet a condition. A blank meets none, and a list such as ``(0.7, -1)`` only if all do."""
    found = re.fullmatch(f"([^<>=]+?)({'|'.join(_COMPARISONS)})([^<>=]+)", condition)
    if not found:
        raise InputError(f'{quoted(condition)} is not a condition. Write one, like "size <= 4".')
    name, compare, value = found[1].strip(), _COMPARISONS[found[2]], found[3].strip().strip("'\"")
    positions = {str(column): position for position, column in enumerate(frame.columns)}
    column = frame.iloc[:, lookup(name, positions, "column")].reset_index(drop=True)
    is_numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    if not is_numeric and compare in (operator.eq, operator.ne):
        return np.asarray(column.notna() & compare(column.astype(str).str.casefold(), value.casefold()), bool)
    try:
        limit = parse_numeral(value, None if "," in value else ".")
    except InputError as error:
        raise InputError(f"condition {quoted(condition)}: {error}") from None
    cells = column.dropna()
    if not is_numeric:
        cells = cells.astype(str).str.replace(r"^[(\[]|,?[)\]]$", "", regex=True).str.split(", ").explode()
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.isna().any():
        raise InputError(f"column {quoted(name)}: {quoted(cells[numbers.isna()].iloc[0])} is not a number.")
    meets = compare(numbers, limit).groupby(level=0).all()
    return np.asarray(meets.reindex(column.index, fill_value=False), bool)


def _ranks(column: "pd.Series[float]", maximize: bool) -> Floats:
    """Ranks keep the order of huge whole numbers and of infinities, which a filter on floats would not."""
    numbers = pd.to_numeric(column, errors="coerce").where(column.notna())
    is_text = (numbers.isna() & column.notna()).to_numpy()
    if is_text.any():
        row = int(is_text.argmax())
        raise InputError(
            f"row {quoted(column.index[row])}, column {quoted(column.name)}: "
            f"{quoted(column.iloc[row])} is not a number."
        )
    ranks = numbers.rank(method="dense", ascending=not maximize)
    return np.asarray(ranks.to_numpy(float, na_value=np.nan), dtype=float)


def _unbeaten(ranks: Floats, rows: Indices) -> Indices:
    if len(ranks) < 2:
        return rows
    if ranks.shape[1] == 1:
        return np.asarray(rows[ranks[:, 0] == ranks.min()])
    return np.asarray(rows[moocore.is_nondominated(ranks, keep_weakly=True)])


def _left_out_sentence(noun: str, places: "pd.Index[int]") -> str:
    if not len(places):
        return ""
    named = ", ".join(map(str, places[:_MOST_ROWS_NAMED]))
    more = f" and {len(places) - _MOST_ROWS_NAMED:,} more" if len(places) > _MOST_ROWS_NAMED else ""
    return f"Left out for a missing value: {noun}{'s' * (len(places) > 1)} {named}{more}."


def _frame(table: Table, objectives: Sequence[str]) -> pd.DataFrame:
    """Each column as numbers where all of it is numbers, and else as text."""
    if re.fullmatch(r"(grand )?totals?:?|sum|average|mean", table.rows[-1][0], re.IGNORECASE):
        raise InputError(
            f"{table.place(len(table) - 1)}: {quoted(table.rows[-1][0])} looks like a summary, "
            "and would compete with the rows above. Remove or rename it."
        )
    wanted = {match(name, table.columns, "column") for name in objectives}
    columns: dict[str, pd.Series] = {}
    for name in table.columns:
        texts = table.texts(name, optional=True)
        columns[name] = pd.Series([text or None for text in texts], dtype=object)
        # Leading zeros, or more digits than a float holds, mark an identifier.
        if name not in wanted and any(re.fullmatch(r"0\d+|\d{16,}", text) for text in texts):
            continue
        try:
            numbers = pd.Series(table.numbers(name, optional=True, signed=True, infinite=True))
        except InputError:
            if name in wanted:
                raise
            continue
        if name in wanted or numbers.notna().any():
            is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
            columns[name] = numbers.astype(int) if is_whole else numbers
    return pd.DataFrame(columns)
