"""Sums over layers as products: how many layers take each entry of a table, times that entry.

A model has hundreds of layers but few shapes of them, so many layers take the same entry. Counting those
first makes a sum shorter. It also gives plans that only swap like layers the very same totals.

The products use `numpy.einsum`. BLAS would be quicker, but then a design's last digits would depend on which
designs are measured with it.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from moosearch.arrays import Floats, Indices

# Large populations are worked on in slices of about this many numbers. At 8 bytes each that is 480 kB, which
# stays in the processor's cache. A slice has a least size so that Python's share of the time stays small.
_NUMBERS_PER_SLICE = 60_000
_FEWEST_DESIGNS_PER_SLICE = 16
# Below this many designs for each row of a table, copying a row for each design is quicker than a product
# for each row. The results are the same on either side of it.
_DESIGNS_WORTH_GROUPING = 20


def cache_sized_slices(design_count: int, numbers_per_design: int) -> Iterator[slice]:
    """Slices that together cover all designs."""
    step = max(_FEWEST_DESIGNS_PER_SLICE, _NUMBERS_PER_SLICE // numbers_per_design)
    for start in range(0, design_count, step):
        yield slice(start, start + step)


def count_columns(columns: Indices, column_count: int) -> Indices:
    """[design, column]: how many of each design's layers take each column.

    ``columns`` is [design, layer], and is overwritten.

    >>> count_columns(np.array([[0, 2, 2], [1, 1, 1]]), 3).tolist()
    [[1, 0, 2], [0, 3, 0]]
    """
    # Each design gets a range of numbers to itself, so that one call counts them all.
    columns += np.arange(len(columns))[:, None] * column_count
    return np.bincount(columns.ravel(), minlength=len(columns) * column_count).reshape(-1, column_count)


def counted_sums(counts: Indices, table: Floats, rows: Indices, share: Floats | None) -> Floats:
    """[design, total]: each design's counts times its row of the table.

    Args:
        counts: [design, column]
        table: [row, total, column]
        rows: [design]: the row of each design.
        share: [design]: how far each design lies towards the next row, from 0 to 1. None if none does.
    """
    if share is not None:
        # A design that lies on the next row takes that row, which keeps its sums exact.
        is_on_next_row = share == 1
        rows = rows + is_on_next_row
        share = np.where(is_on_next_row, 0.0, share)
    # NumPy sorts the narrowest integers several times faster.
    order = np.argsort(rows.astype(np.min_scalar_type(len(table))), kind="stable")
    sorted_counts = counts.take(order, axis=0)
    in_order = np.empty((len(rows), table.shape[1]))
    if share is None:
        (at_row,) = _products(sorted_counts, table, rows[order], rows_each=1)
        in_order[order] = at_row
    else:
        at_row, at_next_row = _products(sorted_counts, table, rows[order], rows_each=2)
        in_order[order] = at_row + share[order, None] * (at_next_row - at_row)
    return in_order


def _products(counts: Indices, table: Floats, rows: Indices, rows_each: int) -> Floats:
    """[rows_each, design, total]: the counts times each design's row and the rows after it.

    ``rows`` must be sorted. After the table's last row comes that row again.
    """
    products = np.empty((rows_each, len(rows), table.shape[1]))
    # Designs with the same row stand together, and each such run has a start.
    starts = np.flatnonzero(np.diff(rows, prepend=-1)).tolist()
    if len(rows) < _DESIGNS_WORTH_GROUPING * len(starts):
        for part in cache_sized_slices(len(rows), table[0].size):
            for offset in range(rows_each):
                row_of_each = table.take(rows[part] + offset, axis=0, mode="clip")
                products[offset, part] = np.einsum("dc,dtc->dt", counts[part].astype(float), row_of_each)
    else:
        for start, stop in itertools.pairwise([*starts, len(rows)]):
            shared_rows = table[rows[start] : rows[start] + rows_each]
            products[:, start:stop] = np.einsum("dc,rtc->rdt", counts[start:stop].astype(float), shared_rows)
    return products
