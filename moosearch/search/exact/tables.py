"""Totals that are sums over layers, looked up for a whole population at once."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, NamedArrays, Values

_VECTORS = ("options", "levels", "group", "kind")
# Large populations are measured in slices that stay in the processor's cache.
_CELLS_PER_SLICE = 60_000
# Below this many designs for each row of a table, copying the rows is quicker than a product for each.
_DESIGNS_WORTH_GROUPING = 20
_MAPPINGS = ("fixed", "by_kind", "by_layer", "caps")


@dataclass(frozen=True, eq=False)
class Tables:
    """What each choice adds to each total, for one set of layers on several deployments.

    Each layer takes one *option*. Each group of layers takes one *level*, which all its layers share. A cost
    of the group as a whole belongs to an extra layer with a single option. The option and level axes are as
    long as the most that any layer or group has; entries past its own count are ignored.

    A deployment runs at a *load*, such as a batch size. It has a row for each of the `knots`, and between two
    knots every entry is linear in the load. A *layout* moves some layers to where they cost otherwise.
    """

    #: How many options each layer has.
    options: Indices
    #: How many levels each group has.
    levels: Indices
    #: Each layer's group, or -1 for a layer that is always at level 0.
    group: Indices
    #: Each layer's row in `by_kind`. Layers of one shape share a row, which keeps the tables small.
    kind: Indices
    #: total -> [row]: what no choice changes. Every total has an entry here.
    fixed: dict[str, Floats]
    #: total -> [row, kind, option, level]
    by_kind: dict[str, Floats] = field(default_factory=dict)
    #: total -> [layer, option, level]: parts that are the same on every deployment.
    by_layer: dict[str, Floats] = field(default_factory=dict)
    #: total -> [deployment]: a design with more than this cannot run.
    caps: dict[str, Floats] = field(default_factory=dict)
    #: The level, if any, that removes a group, so that the options of its layers do not matter.
    removing_level: int = -1
    #: The loads at which the tables hold, rising. The rows are [deployment, knot], flattened.
    knots: Indices = field(default_factory=lambda: np.ones(1, dtype=np.intp))
    #: [layout, layer]: each layer's kind in each layout, which is its own or one other. None for one layout.
    layouts: Indices | None = None
    #: Further totals, each of which is the named one over the load.
    per_load: dict[str, str] = field(default_factory=dict)

    @property
    def deployments(self) -> int:
        return len(next(iter(self.fixed.values()))) // len(self.knots)

    @property
    def names(self) -> list[str]:
        return [*self.fixed, *self.per_load]

    @property
    def kinds_by_layout(self) -> Indices:
        return self.kind[None] if self.layouts is None else self.layouts

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The lengths of the layer, option and level axes."""
        option_count, level_count = next(iter((self.by_kind | self.by_layer).values())).shape[-2:]
        return len(self.options), option_count, level_count

    @cached_property
    def existing(self) -> Mask:
        """[layer, option, level]: which entries are real choices."""
        _, option_count, level_count = self.shape
        levels = np.append(self.levels, 1)[self.group]
        has_option = np.arange(option_count) < self.options[:, None]
        return np.asarray(has_option[:, :, None] & (np.arange(level_count) < levels[:, None])[:, None, :])

    def to_arrays(self, prefix: str = "") -> NamedArrays:
        """The tables as flat named arrays, for `Inputs`."""
        arrays = {name: np.asarray(getattr(self, name)) for name in (*_VECTORS, "removing_level", "knots")}
        arrays |= {} if self.layouts is None else {"layouts": self.layouts}
        for name in _MAPPINGS:
            arrays |= {f"{name}.{total}": array for total, array in getattr(self, name).items()}
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays, prefix: str = "") -> "Tables":
        fields: dict[str, Any] = {name: arrays[prefix + name].astype(np.intp) for name in _VECTORS}
        fields |= {name: arrays[prefix + name] for name in ("knots", "layouts") if prefix + name in arrays}
        for name in _MAPPINGS:
            start = f"{prefix}{name}."
            fields[name] = {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}
        return cls(**fields, removing_level=int(arrays[f"{prefix}removing_level"]))

    def layer_levels(self, levels: Genes) -> Genes:
        """The level of each layer, from that of each group: [design, layer]."""
        padded = np.zeros((len(levels), len(self.levels) + 1), dtype=levels.dtype)
        padded[:, :-1] = levels
        return np.take(padded, self.group, axis=1)

    def parts(self, total: str, deployment: int, load: int | None = None, layout: int = 0) -> Floats:
        """What each choice adds to one total at one point: [layer, option, level]."""
        loads = np.array([load or self.knots[0]])
        return self.least(total, 1.0, deployment, loads, slice(layout, layout + 1))[0]

    def least(
        self, total: str, sign: float, deployment: int, loads: Indices, layouts: slice
    ) -> tuple[Floats, float]:
        """The least that each choice adds to ``sign * total`` at these points, and the fixed part's."""
        source = self.per_load.get(total, total)
        rows, share = self._rows(np.full(len(loads), deployment), loads)
        factor = sign / loads if total in self.per_load else np.full(len(loads), sign)

        def lowest(table: Floats) -> Floats:
            return np.asarray((_between(table, rows, share).T * factor).T.min(axis=0))

        parts = np.zeros(self.shape)
        if source in self.by_kind:
            by_kind, kinds = lowest(self.by_kind[source]), self.kinds_by_layout[layouts]
            parts += by_kind[kinds.min(axis=0)]
            if len(kinds) > 1:
                np.minimum(parts, by_kind[kinds.max(axis=0)], out=parts)
        if source in self.by_layer:
            parts += np.minimum(self.by_layer[source] * factor.min(), self.by_layer[source] * factor.max())
        return parts, float(lowest(self.fixed[source])) if source in self.fixed else 0.0

    def totals(
        self,
        deployment: Indices,
        options: Genes,
        levels: Genes,
        loads: Indices | None = None,
        layout: Indices | None = None,
    ) -> Values:
        """Each total of each design."""
        loads = np.full(len(options), self.knots[0]) if loads is None else loads
        rows, share = self._rows(deployment, loads)
        fixed = _between(self._fixed_columns, rows, share)
        totals = dict(zip(self.fixed, fixed.T.copy(), strict=True))
        table = self._distinct_cells[1] if self.by_kind else np.zeros((0, 0, 0))
        # Counting first is faster, and gives plans that only swap like layers the very same totals.
        is_counted = share is not None or table.shape[2] <= 4 * options.shape[1]
        counts = np.empty((len(rows), table.shape[2] * is_counted), np.min_scalar_type(options.shape[1]))
        summed = np.empty((len(rows), len(self.by_kind)))
        step = max(16, _CELLS_PER_SLICE // options.shape[1])
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            cell = self._cells(options[part], levels[part])
            for name, parts in self.by_layer.items():
                totals[name][part] += np.take(parts, cell, mode="clip").sum(axis=1)
            if self.by_kind:
                column = self._columns(cell, None if layout is None else layout[part])
                if is_counted:
                    counts[part] = _counted(column, table.shape[2])
                else:
                    summed[part] = table[rows[part, None], :, column].sum(axis=1)
        if self.by_kind and is_counted:
            summed = _weighted(counts, table, rows, share)
        for name, sums in zip(self.by_kind, summed.T, strict=True):
            totals[name] += sums
        return totals | {name: totals[source] / loads for name, source in self.per_load.items()}

    def at_knots(self, options: Genes, levels: Genes) -> Values:
        """One plan's totals on every deployment: [deployment, layout, knot]. Those per load are left out."""
        cell, layouts = self._cells(options[None], levels[None]), len(self.kinds_by_layout)
        totals = {
            name: np.repeat(fixed[:, None], layouts, axis=1) * 1.0 for name, fixed in self.fixed.items()
        }
        for name, table in self.by_layer.items():
            totals[name] += np.take(table, cell, mode="clip").sum()
        if self.by_kind:
            table = self._distinct_cells[1]
            counts = _counted(
                self._columns(np.repeat(cell, layouts, axis=0), np.arange(layouts)), table.shape[2]
            )
            for name, sums in zip(self.by_kind, (table @ counts.T).transpose(1, 0, 2), strict=True):
                totals[name] += sums
        return {
            name: sums.reshape(-1, len(self.knots), layouts).swapaxes(1, 2) for name, sums in totals.items()
        }

    def _rows(self, deployment: Indices, loads: Indices) -> tuple[Indices, Floats | None]:
        """The row at or before each load, and how far it is towards the next; None if there is no next."""
        if len(self.knots) == 1:
            return deployment, None
        knot, share = knot_and_share(self.knots, loads)
        return deployment * len(self.knots) + knot, share

    def _cells(self, options: Genes, levels: Genes) -> Indices:
        """[design, layer]: where each choice stands in a flattened table of layers."""
        layer_count, option_count, level_count = self.shape
        # The arithmetic is several times faster in the narrowest type that holds it.
        narrow = np.promote_types(np.int16, np.min_scalar_type(-layer_count * option_count * level_count))
        cell = np.multiply(options, level_count, dtype=narrow, casting="unsafe")
        cell += (np.arange(layer_count) * (option_count * level_count)).astype(narrow)
        if levels.any():
            # Most good designs leave every group at level 0.
            raised = np.flatnonzero(levels.any(axis=1))
            cell[raised] += self.layer_levels(levels[raised])
        return cell.astype(np.intp)

    def _columns(self, cell: Indices, layout: Indices | None) -> Indices:
        columns = self._distinct_cells[0]
        if layout is not None and len(columns) > 1:
            cell = cell + layout[:, None].astype(np.intp) * columns[0].size
        return np.take(columns, cell, mode="clip")

    @cached_property
    def _fixed_columns(self) -> Floats:
        return np.column_stack(list(self.fixed.values())).astype(float)

    @cached_property
    def _distinct_cells(self) -> tuple[Indices, Floats]:
        """`by_kind` without repeated cells: each layout's and layer's columns, and [row, total, column]."""
        stacked = np.stack([table.reshape(len(table), -1).T for table in self.by_kind.values()], axis=2)
        stacked = np.nan_to_num(
            stacked.astype(float, copy=False), copy=False, nan=0.0, posinf=0.0, neginf=0.0
        )
        columns: dict[bytes, int] = {}
        column_of_cell = np.array([columns.setdefault(cell.tobytes(), len(columns)) for cell in stacked])
        first_cell = np.unique(column_of_cell, return_index=True)[1]
        by_layer = column_of_cell.reshape(-1, self.shape[1] * self.shape[2])[self.kinds_by_layout]
        return by_layer, np.ascontiguousarray(stacked[first_cell].transpose(1, 2, 0))


def knot_and_share(knots: Indices, loads: Indices) -> tuple[Indices, Floats]:
    """The knot that opens each load's interval, and how far into it the load is. There must be two knots.

    >>> [part.tolist() for part in knot_and_share(np.array([1, 4, 8]), np.array([1, 5, 8]))]
    [[0, 1, 1], [0.0, 0.25, 1.0]]
    """
    knot = np.minimum(np.searchsorted(knots, loads, side="right") - 1, len(knots) - 2)
    return knot, (loads - knots[knot]) / (knots[knot + 1] - knots[knot])


def _between(table: Floats, rows: Indices, share: Floats | None) -> Floats:
    if share is None:
        return table[rows]
    # In this form, what does not depend on the load stays exact.
    return np.asarray((table[rows].T + share * (table[rows + 1] - table[rows]).T).T)


def _weighted(counts: Indices, table: Floats, rows: Indices, share: Floats | None) -> Floats:
    """[design, total]: each design's ``counts`` times its own row of ``table``, or a blend of two rows.

    BLAS would be quicker than einsum, but then a design's last digits would depend on its neighbours.
    """
    if share is not None:
        rows, share = rows + (share == 1), share % 1
    order = np.argsort(rows.astype(np.min_scalar_type(len(table))), kind="stable")
    counts, rows = counts.take(order, axis=0), rows[order]
    starts = np.flatnonzero(np.diff(rows, prepend=-1)).tolist()
    # The sums with each design's own row, and with the next if there is a blend.
    sums = np.empty((1 if share is None else 2, len(rows), table.shape[1]))
    if len(rows) < _DESIGNS_WORTH_GROUPING * len(starts):
        step = max(16, _CELLS_PER_SLICE // table[0].size)
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            for ahead, own in enumerate(sums):
                tables = table.take(rows[part] + ahead, axis=0, mode="clip")
                own[part] = np.einsum("nc,ntc->nt", counts[part].astype(float), tables)
    else:
        for start, stop in itertools.pairwise([*starts, len(rows)]):
            tables = table[rows[start] :][: len(sums)]
            sums[:, start:stop] = np.einsum("nc,ktc->knt", counts[start:stop].astype(float), tables)
    summed = np.empty(sums.shape[1:])
    summed[order] = sums[0] if share is None else sums[0] + share[order, None] * (sums[1] - sums[0])
    return summed


def _counted(column: Indices, width: int) -> Indices:
    """[design, column]: how many of each design's layers are in each column. ``column`` is overwritten."""
    column += np.arange(len(column))[:, None] * width
    return np.bincount(column.ravel(), minlength=len(column) * width).reshape(-1, width)
