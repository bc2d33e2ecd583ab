"""Totals that are sums over layers, looked up for a whole population at once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, NamedArrays, Values

_VECTORS = ("options", "levels", "group", "kind")
_MAPPINGS = ("fixed", "by_kind", "by_layer", "caps")


@dataclass(frozen=True)
class Tables:
    """What each choice adds to each total, for one set of layers on several deployments.

    Each layer takes one *option*. Each group of layers takes one *level*, which all its layers share. A cost
    of the group as a whole belongs to an extra layer with a single option. The option and level axes are as
    long as the most that any layer or group has; entries past its own count are ignored.
    """

    #: How many options each layer has.
    options: Indices
    #: How many levels each group has.
    levels: Indices
    #: Each layer's group, or -1 for a layer that is always at level 0.
    group: Indices
    #: Each layer's row in `by_kind`. Layers of one shape share a row, which keeps the tables small.
    kind: Indices
    #: total -> [deployment]: what no choice changes. Every total has an entry here.
    fixed: dict[str, Floats]
    #: total -> [deployment, kind, option, level]
    by_kind: dict[str, Floats] = field(default_factory=dict)
    #: total -> [layer, option, level]: parts that are the same on every deployment.
    by_layer: dict[str, Floats] = field(default_factory=dict)
    #: total -> [deployment]: a design with more than this cannot run.
    caps: dict[str, Floats] = field(default_factory=dict)
    #: The level, if any, that removes a group, so that the options of its layers do not matter.
    removing_level: int = -1

    @property
    def deployments(self) -> int:
        return len(next(iter(self.fixed.values())))

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The lengths of the layer, option and level axes."""
        option_count, level_count = next(iter((self.by_kind | self.by_layer).values())).shape[-2:]
        return len(self.options), option_count, level_count

    def to_arrays(self, prefix: str = "") -> NamedArrays:
        """The tables as flat named arrays, for `Inputs`."""
        arrays = {name: np.asarray(getattr(self, name)) for name in (*_VECTORS, "removing_level")}
        for name in _MAPPINGS:
            arrays |= {f"{name}.{total}": array for total, array in getattr(self, name).items()}
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays, prefix: str = "") -> "Tables":
        fields: dict[str, Any] = {name: arrays[prefix + name].astype(np.intp) for name in _VECTORS}
        for name in _MAPPINGS:
            start = f"{prefix}{name}."
            fields[name] = {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}
        return cls(**fields, removing_level=int(arrays[f"{prefix}removing_level"]))

    def layer_levels(self, levels: Genes) -> Genes:
        """The level of each layer, from that of each group: [design, layer]."""
        padded = np.zeros((len(levels), len(self.levels) + 1), dtype=levels.dtype)
        padded[:, :-1] = levels
        return np.take(padded, self.group, axis=1)

    def parts(self, total: str, deployment: int) -> Floats:
        """What each choice adds to one total on one deployment: [layer, option, level]."""
        parts = np.zeros(self.shape)
        if total in self.by_kind:
            parts += self.by_kind[total][deployment, self.kind]
        if total in self.by_layer:
            parts += self.by_layer[total]
        return parts

    def totals(self, deployment: Indices, options: Genes, levels: Genes) -> Values:
        """Each total of each design."""
        layer_count, option_count, level_count = self.shape
        flat = np.multiply(options, level_count, dtype=np.intp)
        flat += np.arange(layer_count) * (option_count * level_count)
        if levels.any():
            # Most good designs leave every group at level 0.
            raised = np.flatnonzero(levels.any(axis=1))
            flat[raised] += self.layer_levels(levels[raised])
        totals = {name: np.asarray(fixed[deployment], dtype=float) for name, fixed in self.fixed.items()}
        for name, table in self.by_layer.items():
            totals[name] += np.take(table, flat, mode="clip").sum(axis=1)
        if self.by_kind:
            summed = self._sum_kinds(deployment, flat)
            for name, column in zip(self.by_kind, summed.T, strict=True):
                totals[name] += column
        return totals

    def _sum_kinds(self, deployment: Indices, cell: Genes) -> Floats:
        column_of_cell, table = self._distinct_cells
        column = np.take(column_of_cell, cell, mode="clip")
        designs, width = len(cell), table.shape[2]
        if width > 4 * cell.shape[1]:
            return np.asarray(table[deployment[:, None], :, column].sum(axis=1))
        # Counting first is faster, and gives plans that only swap like layers exactly the same totals.
        column += np.arange(designs)[:, None] * width
        counts = np.bincount(column.ravel(), minlength=designs * width).reshape(designs, width)
        return np.asarray(np.einsum("nc,ntc->nt", counts.astype(float), table[deployment]))

    @cached_property
    def _distinct_cells(self) -> tuple[Indices, Floats]:
        """`by_kind` without repeated cells: each layer's columns, and [deployment, total, column]."""
        stacked = np.stack([table.reshape(len(table), -1) for table in self.by_kind.values()], axis=1)
        stacked = np.nan_to_num(stacked.astype(float), nan=0.0, posinf=0.0, neginf=0.0)
        columns: dict[bytes, int] = {}
        column_of_cell = np.array(
            [
                columns.setdefault(stacked[:, :, cell].tobytes(), len(columns))
                for cell in range(stacked.shape[2])
            ]
        )
        first_cell = np.unique(column_of_cell, return_index=True)[1]
        column_by_layer = column_of_cell.reshape(-1, self.shape[1] * self.shape[2])[self.kind]
        return column_by_layer, np.ascontiguousarray(stacked[:, :, first_cell])
