"""Totals that are sums over layers, looked up for a whole population at once.

A simulator is run once for each choice that a layer can take, and its results are kept in tables. After that,
each total of a design is a sum of look-ups::

    total = fixed[row]
          + sum over layers of by_kind[row, layer's kind, option, level]
          + sum over layers of by_layer[layer, option, level]

A *row* is one deployment at one *knot*, which is a load at which the simulator was run. At a load between two
knots, the total is interpolated linearly between their rows.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, NamedArrays, Values
from moosearch.search.exact.counted_sums import cache_sized_slices, count_columns, counted_sums

# The fields that are stored as one array of integers, and those that are stored as an array for each total.
_VECTORS = ("options", "levels", "group", "kind")
_MAPPINGS = ("fixed", "by_kind", "by_layer", "caps")
# A sum by counts has a term for each distinct entry, and a plain sum one for each layer. Counting is taken to
# be the quicker up to this many distinct entries for each layer.
_MOST_COLUMNS_PER_LAYER = 4


class _DistinctEntries(NamedTuple):
    """`Tables.by_kind` without repeats. Choices that are equal in every row and total share a *column*."""

    #: [layout, layer, option and level]: the column of each choice.
    column_of: Indices
    #: [row, total, column]
    table: Floats


@dataclass(frozen=True, eq=False)
class Tables:
    """What each choice adds to each total, for one set of layers on several deployments.

    Each layer takes one *option*, such as a format. Each group of layers takes one *level*, such as a degree
    of pruning, which all its layers share. A cost of the group as a whole belongs to an extra layer with a
    single option. The option and level axes are as long as the most that any layer or group has. Entries past
    a layer's or a group's count are ignored.

    A deployment runs at a *load*, such as a batch size. A *layout* moves some layers to where they cost
    otherwise, such as to the host, by giving them another kind. Deployments are numbered from 0 in each set
    of tables.
    """

    #: [layer]: how many options it has.
    options: Indices
    #: [group]: how many levels it has.
    levels: Indices
    #: [layer]: its group, or -1 for a layer that is always at level 0.
    group: Indices
    #: [layer]: its index in `by_kind`. Layers of one shape share a kind, which keeps the tables small.
    kind: Indices
    #: total -> [row]: what no choice changes. Every total has an entry here.
    fixed: dict[str, Floats]
    #: total -> [row, kind, option, level]: parts that depend on the deployment and the load.
    by_kind: dict[str, Floats] = field(default_factory=dict)
    #: total -> [layer, option, level]: parts that are the same on every deployment.
    by_layer: dict[str, Floats] = field(default_factory=dict)
    #: total -> [deployment]: a design with more than this cannot run.
    caps: dict[str, Floats] = field(default_factory=dict)
    #: The level that removes a group, so that the options of its layers do not matter. -1 if none does.
    removing_level: int = -1
    #: The loads at which the tables hold, rising. The rows are [deployment, knot], flattened.
    knots: Indices = field(default_factory=lambda: np.ones(1, dtype=np.intp))
    #: [layout, layer]: each layer's kind in each layout. A layer has at most two. None for a single layout.
    layouts: Indices | None = None
    #: Further totals, each with the total that gives it when divided by the load.
    per_load: dict[str, str] = field(default_factory=dict)

    @property
    def deployments(self) -> int:
        """The number of deployments."""
        row_count = len(next(iter(self.fixed.values())))
        return row_count // len(self.knots)

    @property
    def names(self) -> list[str]:
        """The names of all totals."""
        return [*self.fixed, *self.per_load]

    @property
    def kinds_by_layout(self) -> Indices:
        """[layout, layer]: each layer's kind, also where there is a single layout."""
        return self.kind[None] if self.layouts is None else self.layouts

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The lengths of the layer, option and level axes."""
        any_table = next(iter((self.by_kind | self.by_layer).values()))
        option_count, level_count = any_table.shape[-2:]
        return len(self.options), option_count, level_count

    @cached_property
    def existing(self) -> Mask:
        """[layer, option, level]: which entries are real choices."""
        _, option_count, level_count = self.shape
        # Group -1 reads the appended entry, so a layer outside the groups has one level.
        levels_of_layer = np.append(self.levels, 1)[self.group]
        has_option = np.arange(option_count) < self.options[:, None]
        has_level = np.arange(level_count) < levels_of_layer[:, None]
        return np.asarray(has_option[:, :, None] & has_level[:, None, :])

    def to_arrays(self, prefix: str = "") -> NamedArrays:
        """The tables as arrays that a run can store, each named with ``prefix``. `per_load` is left out."""
        arrays = {name: np.asarray(getattr(self, name)) for name in (*_VECTORS, "removing_level", "knots")}
        if self.layouts is not None:
            arrays["layouts"] = self.layouts
        for name in _MAPPINGS:
            for total, array in getattr(self, name).items():
                arrays[f"{name}.{total}"] = array
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays, prefix: str = "") -> "Tables":
        """The tables that `to_arrays` stored with this ``prefix``. Other arrays are ignored."""
        fields: dict[str, Any] = {name: arrays[prefix + name].astype(np.intp) for name in _VECTORS}
        for name in ("knots", "layouts"):
            if prefix + name in arrays:
                fields[name] = arrays[prefix + name]
        for name in _MAPPINGS:
            start = f"{prefix}{name}."
            fields[name] = {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}
        return cls(**fields, removing_level=int(arrays[f"{prefix}removing_level"]))

    def layer_levels(self, levels: Genes) -> Genes:
        """[design, layer]: the level of each layer, from ``levels``, which is [design, group]."""
        # Group -1 reads the extra column, which is level 0.
        padded = np.zeros((len(levels), len(self.levels) + 1), dtype=levels.dtype)
        padded[:, :-1] = levels
        return np.take(padded, self.group, axis=1)

    def parts(self, total: str, deployment: int, load: int | None = None, layout: int = 0) -> Floats:
        """[layer, option, level]: what each choice adds to a total. The load defaults to the first knot."""
        loads = np.array([load or self.knots[0]])
        parts, _ = self.least(total, 1.0, deployment, loads, slice(layout, layout + 1))
        return parts

    def least(
        self, total: str, sign: float, deployment: int, loads: Indices, layouts: slice
    ) -> tuple[Floats, float]:
        """The least that each part of ``sign * total`` is at any of the ``loads``, in any of the ``layouts``.

        Returns:
            The least of each choice's part, as [layer, option, level], and the least of the fixed part.
        """
        source = self.per_load.get(total, total)
        rows, share = self._rows(np.full(len(loads), deployment), loads)
        # [load]: what turns the tabled total into ``sign * total``.
        factor = sign / loads if total in self.per_load else np.full(len(loads), sign)

        def least_over_loads(table: Floats) -> Floats:
            at_loads = _interpolated(table, rows, share)
            return np.asarray((_along_first_axis(factor, at_loads) * at_loads).min(axis=0))

        parts = np.zeros(self.shape)
        if source in self.by_kind:
            by_kind = least_over_loads(self.by_kind[source])
            # A layer has at most two kinds, so they are its lowest and its highest.
            kinds = self.kinds_by_layout[layouts]
            parts += by_kind[kinds.min(axis=0)]
            if len(kinds) > 1:
                np.minimum(parts, by_kind[kinds.max(axis=0)], out=parts)
        if source in self.by_layer:
            by_layer = self.by_layer[source]
            parts += np.minimum(by_layer * factor.min(), by_layer * factor.max())
        if source not in self.fixed:
            return parts, 0.0
        return parts, float(least_over_loads(self.fixed[source]))

    def totals(
        self,
        deployment: Indices,
        options: Genes,
        levels: Genes,
        loads: Indices | None = None,
        layout: Indices | None = None,
    ) -> Values:
        """Each total of each design.

        Args:
            deployment: [design]
            options: [design, layer]
            levels: [design, group]
            loads: [design]: the loads themselves, not their options. They default to the first knot.
            layout: [design]. It defaults to the first layout.
        """
        design_count, layer_count = options.shape
        if loads is None:
            loads = np.full(design_count, self.knots[0])
        rows, share = self._rows(deployment, loads)
        fixed = _interpolated(self._fixed_by_row, rows, share)
        totals = dict(zip(self.fixed, fixed.T.copy(), strict=True))

        # The parts by kind are either counted, slice by slice, and multiplied out at the end, or summed as
        # they are looked up. Only the first way can interpolate between rows.
        column_count = self._distinct.table.shape[2] if self.by_kind else 0
        should_count = share is not None or column_count <= _MOST_COLUMNS_PER_LAYER * layer_count
        counts = np.empty(
            (design_count, column_count if should_count else 0), np.min_scalar_type(layer_count)
        )
        kind_sums = np.empty((design_count, len(self.by_kind)))
        for part in cache_sized_slices(design_count, layer_count):
            cells = self._cells(options[part], levels[part])
            for name, by_layer in self.by_layer.items():
                totals[name][part] += np.take(by_layer, cells, mode="clip").sum(axis=1)
            if not self.by_kind:
                continue
            columns = self._columns(cells, None if layout is None else layout[part])
            if should_count:
                counts[part] = count_columns(columns, column_count)
            else:
                kind_sums[part] = self._distinct.table[rows[part, None], :, columns].sum(axis=1)
        if self.by_kind and should_count:
            kind_sums = counted_sums(counts, self._distinct.table, rows, share)

        for name, sums in zip(self.by_kind, kind_sums.T, strict=True):
            totals[name] += sums
        for name, source in self.per_load.items():
            totals[name] = totals[source] / loads
        return totals

    def at_knots(self, options: Genes, levels: Genes) -> Values:
        """total -> [deployment, layout, knot]: the totals of one plan, without those that are per load.

        ``options`` is [layer], and ``levels`` is [group].
        """
        layout_count = len(self.kinds_by_layout)
        cells = self._cells(options[None], levels[None])
        # Until the end, each total is [row, layout].
        totals = {
            name: np.repeat(fixed[:, None], layout_count, axis=1).astype(float)
            for name, fixed in self.fixed.items()
        }
        for name, by_layer in self.by_layer.items():
            totals[name] += np.take(by_layer, cells, mode="clip").sum()
        if self.by_kind:
            table = self._distinct.table
            columns = self._columns(np.repeat(cells, layout_count, axis=0), np.arange(layout_count))
            # [row, total, layout]
            kind_sums = table @ count_columns(columns, table.shape[2]).T
            for number, name in enumerate(self.by_kind):
                totals[name] += kind_sums[:, number]
        shape = (-1, len(self.knots), layout_count)
        return {name: sums.reshape(shape).swapaxes(1, 2) for name, sums in totals.items()}

    def along_knots(self, deployment: Indices, options: Genes, levels: Genes) -> Values:
        """total -> [design, knot]: the totals of each design in the first layout, at every knot.

        The arguments are as for `totals`. Those by layer and those per load are left out.
        """
        table, knot_count = self._distinct.table, len(self.knots)
        counts = count_columns(self._columns(self._cells(options, levels), None), table.shape[2])
        totals = {name: fixed.reshape(-1, knot_count)[deployment] for name, fixed in self.fixed.items()}
        # [deployment, knot and total, column]
        by_deployment = table.reshape(self.deployments, -1, table.shape[2])
        sums = np.empty((len(deployment), by_deployment.shape[1]))
        for number in np.unique(deployment).tolist():
            sums[deployment == number] = counts[deployment == number] @ by_deployment[number].T
        by_total = np.moveaxis(sums.reshape(len(deployment), knot_count, len(self.by_kind)), 2, 0)
        for name, of_kinds in zip(self.by_kind, by_total, strict=True):
            totals[name] = totals[name] + of_kinds
        return {name: curve for name, curve in totals.items() if name not in self.by_layer}

    def _rows(self, deployment: Indices, loads: Indices) -> tuple[Indices, Floats | None]:
        """Each design's row, and how far its load lies towards the next. That is None with a single knot."""
        if len(self.knots) == 1:
            return deployment, None
        knot, share = knot_and_share(self.knots, loads)
        return deployment * len(self.knots) + knot, share

    def _cells(self, options: Genes, levels: Genes) -> Indices:
        """[design, layer]: the index of each choice in a flattened [layer, option, level] array."""
        layer_count, option_count, level_count = self.shape
        cells_per_layer = option_count * level_count
        # The arithmetic is several times faster in the narrowest signed type that holds it.
        narrow = np.promote_types(np.int16, np.min_scalar_type(-layer_count * cells_per_layer))
        cells = np.multiply(options, level_count, dtype=narrow, casting="unsafe")
        cells += (np.arange(layer_count) * cells_per_layer).astype(narrow)
        # Most good designs leave every group at level 0, and have nothing to add.
        if levels.any():
            raised = np.flatnonzero(levels.any(axis=1))
            cells[raised] += self.layer_levels(levels[raised])
        return cells.astype(np.intp)

    def _columns(self, cells: Indices, layout: Indices | None) -> Indices:
        """[design, layer]: the column of each choice among the distinct entries, in its design's layout."""
        column_of = self._distinct.column_of
        if layout is not None and len(column_of) > 1:
            cells = cells + layout[:, None].astype(np.intp) * column_of[0].size
        return np.take(column_of, cells, mode="clip")

    @cached_property
    def _fixed_by_row(self) -> Floats:
        """[row, total]"""
        return np.column_stack(list(self.fixed.values())).astype(float)

    @cached_property
    def _distinct(self) -> _DistinctEntries:
        # [entry, row, total], where an entry is one kind with one option and one level.
        entries = np.stack([table.reshape(len(table), -1).T for table in self.by_kind.values()], axis=2)
        entries = entries.astype(float, copy=False)
        # An entry that is no real choice may hold anything, and is multiplied by a count of 0.
        np.nan_to_num(entries, copy=False, nan=0.0, posinf=0.0, neginf=0.0)

        column_by_content: dict[bytes, int] = {}
        column_of_entry = np.empty(len(entries), dtype=np.intp)
        for number, entry in enumerate(entries):
            column_of_entry[number] = column_by_content.setdefault(entry.tobytes(), len(column_by_content))
        _, first_entry_of_column = np.unique(column_of_entry, return_index=True)

        _, option_count, level_count = self.shape
        columns_by_kind = column_of_entry.reshape(-1, option_count * level_count)
        table = np.ascontiguousarray(entries[first_entry_of_column].transpose(1, 2, 0))
        return _DistinctEntries(columns_by_kind[self.kinds_by_layout], table)


def knot_and_share(knots: Indices, loads: Indices) -> tuple[Indices, Floats]:
    """The knot that opens each load's interval, and how far into it the load is. There must be two knots.

    >>> [part.tolist() for part in knot_and_share(np.array([1, 4, 8]), np.array([1, 5, 8]))]
    [[0, 1, 1], [0.0, 0.25, 1.0]]
    """
    knot = np.minimum(np.searchsorted(knots, loads, side="right") - 1, len(knots) - 2)
    return knot, (loads - knots[knot]) / (knots[knot + 1] - knots[knot])


def _interpolated(table: Floats, rows: Indices, share: Floats | None) -> Floats:
    """The ``rows`` of a table, each moved by its ``share`` of the way to the next row."""
    at_rows = table[rows]
    if share is None:
        return at_rows
    # In this form, what does not depend on the load stays exact.
    return np.asarray(at_rows + _along_first_axis(share, at_rows) * (table[rows + 1] - at_rows))


def _along_first_axis(factors: Floats, array: Floats) -> Floats:
    """``factors`` in the shape in which they multiply ``array`` along its first axis."""
    return factors.reshape((len(factors),) + (1,) * (array.ndim - 1))
