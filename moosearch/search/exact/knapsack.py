"""One deployment of an additive problem, over some loads and layouts, seen as a multiple-choice knapsack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.search.exact.additive import Additive


@dataclass(frozen=True)
class Row:
    """The constraint ``sign * total <= most``."""

    total: str
    sign: float
    most: float


class Region(NamedTuple):
    """One deployment, with the first and the last of a run of its options of load and of layout."""

    deployment: int
    loads: tuple[int, int] = (0, 0)
    layouts: tuple[int, int] = (0, 0)

    @property
    def size(self) -> int:
        return (self.loads[1] - self.loads[0] + 1) * (self.layouts[1] - self.layouts[0] + 1)


class Knapsack:
    """The choices in one region, each at its best anywhere in it. Their arrays are [layer, level, option].

    At one point that is the problem itself, and over more a relaxation of it.
    """

    def __init__(self, additive: Additive, region: Region, rows: Sequence[Row]) -> None:
        self.additive, self.region, self.rows = additive, region, list(rows)
        which = int(additive.tables_of[region.deployment])
        self.tables = additive.all_tables[which]
        self._local = region.deployment - int(additive.first_deployment[which])
        # Every entry is monotone between knots, so it is least at one of them or at an end.
        self._corners = np.unique(np.clip(self.tables.knots, *additive.loads[list(region.loads)]))
        self._parts: dict[tuple[str, float], tuple[Floats, float]] = {}
        # A layer outside every group forms one of its own, so that all layers are treated alike.
        loose = self.tables.group < 0
        self.group: Indices = np.where(
            loose, len(self.tables.levels) + np.cumsum(loose) - 1, self.tables.group
        )
        self.group_count = len(self.tables.levels) + int(loose.sum())
        self._by_group = np.argsort(self.group, kind="stable")
        self._used_groups, self._group_starts = np.unique(self.group[self._by_group], return_index=True)
        #: The choices that exist, and that no single row rules out.
        self.allowed: Mask = self.tables.existing.transpose(0, 2, 1).copy()
        for row in self.rows:
            least, extra = self.regrets(self.parts(row.total, row.sign))
            self.allowed &= least + extra <= self.room(row)
        # Limits often rule out every level but the first, and then all later work is that much less.
        level_count = 1 + np.flatnonzero(self.allowed.any(axis=(0, 2))).max(initial=0)
        self.allowed = self.allowed[:, :level_count].copy()
        self._parts = {key: (own[:, :level_count].copy(), fixed) for key, (own, fixed) in self._parts.items()}
        self.is_empty = not np.isfinite(
            self._sum_groups(np.where(self.allowed.any(axis=2), 0, np.inf)[None]).min(axis=2)
        ).all()

    def parts(self, total: str, sign: float = 1.0) -> Floats:
        """What each choice adds to ``sign * total``."""
        return self._least(total, sign)[0]

    def fixed(self, total: str, sign: float) -> float:
        return self._least(total, sign)[1]

    def _least(self, total: str, sign: float) -> tuple[Floats, float]:
        if (total, sign) not in self._parts:
            layouts = slice(self.region.layouts[0], self.region.layouts[1] + 1)
            parts, fixed = self.tables.least(total, sign, self._local, self._corners, layouts)
            parts = parts.transpose(0, 2, 1)[:, : self.allowed.shape[1]]
            self._parts[total, sign] = np.where(np.isfinite(parts), parts, 0.0).copy(order="C"), fixed
        return self._parts[total, sign]

    def room(self, row: Row) -> float:
        """What a row leaves for the layers."""
        return row.most - self.fixed(row.total, row.sign) + 1e-13 * abs(row.most)

    def cheapest(self, costs: Floats) -> tuple[Indices, Indices, Floats]:
        """For each array of ``costs``: each layer's option, each group's level, and their least sum."""
        costs = np.where(self.allowed, costs, np.inf)
        option_by_level = costs.argmin(axis=3)
        by_group = self._sum_groups(np.take_along_axis(costs, option_by_level[..., None], axis=3)[..., 0])
        levels = by_group.argmin(axis=2)
        options = np.take_along_axis(option_by_level, levels[:, self.group, None], axis=2)[..., 0]
        return options, levels, by_group.min(axis=2).sum(axis=1)

    def regrets(self, costs: Floats) -> tuple[float, Floats]:
        """The least sum of ``costs``, and how much more any plan with each choice must cost."""
        costs = np.where(self.allowed, costs, np.inf)
        by_layer = costs.min(axis=2)
        by_group = self._sum_groups(by_layer[None])[0]
        least = by_group.min(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            extra = costs - by_layer[..., None] + (by_group - least)[self.group][..., None]
        return float(least.sum()), np.where(np.isnan(extra), np.inf, extra)

    def sums(self, parts: Floats, options: Indices, levels: Indices) -> Floats:
        """The sum of ``parts`` for each plan."""
        return np.asarray(parts[np.arange(len(parts)), levels[:, self.group], options].sum(axis=1))

    def genes(self, options: Indices, levels: Indices) -> Genes:
        """Plans at the region's first point."""
        deployment, loads, layouts = self.region
        return self.additive.join(
            deployment, options, levels[..., : len(self.tables.levels)], loads[0], layouts[0]
        )

    def _sum_groups(self, by_layer: Floats) -> Floats:
        by_group = np.zeros((len(by_layer), self.group_count, by_layer.shape[2]))
        by_group[:, self._used_groups] = np.add.reduceat(
            by_layer[:, self._by_group], self._group_starts, axis=1
        )
        return by_group
