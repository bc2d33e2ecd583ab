"""One deployment of an additive problem, over some loads and layouts, seen as a multiple-choice knapsack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.tables import Tables
from moosearch.search.need import Limit

_BISECTIONS = 56
_SLACK = 1e-9
_TABLES_REMEMBERED = 8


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


class Allowances:
    """The range in which limits and caps hold each total, for all deployments at once.

    Limits on a metric without a driver are left out, which only widens the ranges.
    """

    def __init__(self, additive: Additive, limits: Sequence[Limit]) -> None:
        self.additive = additive
        self._deployments = np.arange(len(additive.tables_of))
        #: For each set of tables, total -> [2, deployment, knot]: its least and its most.
        self._extents = list(map(_extents, additive.all_tables))
        totals = list(dict.fromkeys(total for tables in additive.all_tables for total in tables.names))
        absent = [np.zeros((2, tables.deployments, 1)) for tables in additive.all_tables]
        reach = {total: list(map(dict.get, self._extents, [total] * len(absent), absent)) for total in totals}
        #: total -> [deployment]: no design has less, and none has more.
        self.least = {total: np.hstack([own[0].min(axis=1) for own in both]) for total, both in reach.items()}
        self.most = {total: np.hstack([own[1].max(axis=1) for own in both]) for total, both in reach.items()}
        self.floor = {total: np.full(len(self._deployments), -np.inf) for total in totals}
        self.ceiling = {total: additive.caps.get(total, -self.floor[total]).copy() for total in totals}
        for limit in limits:
            if limit.metric.name in additive.drivers:
                self._apply(limit)

    def regions(self, within: Within) -> list[Region]:
        """For each deployment, the loads at which no single range rules out every design, if any."""
        additive, regions = self.additive, []
        for which, (tables, extents) in enumerate(zip(additive.all_tables, self._extents, strict=True)):
            own = np.flatnonzero(additive.tables_of == which)
            knots = np.searchsorted(additive.loads, tables.knots)
            starts, stops = (knots[:-1], knots[1:]) if len(knots) > 1 else (knots, knots)
            is_open = within.deployments[own, None] & (stops >= within.loads[0]) & (starts <= within.loads[1])
            for total, (least, _) in extents.items():
                least = np.minimum(least[:, : len(starts)], least[:, -len(starts) :])
                is_open &= least - _SLACK * np.abs(least) <= self.ceiling[total][own, None]
            for deployment, intervals in zip(own.tolist(), is_open, strict=True):
                if intervals.any() and within.loads[0] <= within.loads[1]:
                    loads = (
                        max(starts[intervals][0], within.loads[0]),
                        min(stops[intervals][-1], within.loads[1]),
                    )
                    layouts = 0, len(tables.kinds_by_layout) - 1
                    regions.append(Region(deployment, (int(loads[0]), int(loads[1])), layouts))
        return regions

    def extent(self, total: str, region: Region) -> tuple[float, float]:
        """No design in the region has less of a total, and none has more."""
        which = self.additive.tables_of[region.deployment]
        knots, (low, high) = self.additive.all_tables[which].knots, self.additive.loads[list(region.loads)]
        around = slice(np.searchsorted(knots, low, "right") - 1, np.searchsorted(knots, high) + 1)
        least, most = self._extents[which][total][
            :, region.deployment - self.additive.first_deployment[which], around
        ]
        return float(least.min()), float(most.max())

    def metric_at(self, metric: str, totals: Floats, deployments: Indices | None = None) -> Floats:
        """A metric on each deployment, were its driver at ``totals``."""
        deployments = self._deployments if deployments is None else deployments
        at: Values = {total: most[deployments] for total, most in self.most.items()}
        with np.errstate(all="ignore"):
            return self.additive.finish(deployments, at | {self.additive.drivers[metric]: totals})[metric]

    def rows(self, deployment: int) -> list[Row]:
        """The constraints that can bind on one deployment."""
        rows = []
        for total in self.least:
            if self.ceiling[total][deployment] < self.most[total][deployment]:
                rows.append(Row(total, 1.0, self.ceiling[total][deployment]))
            if self.floor[total][deployment] > self.least[total][deployment]:
                rows.append(Row(total, -1.0, -self.floor[total][deployment]))
        return rows

    def _apply(self, limit: Limit) -> None:
        def is_met(totals: Floats) -> Mask:
            return limit.excess(self.metric_at(limit.metric.name, totals)) <= 0

        total = self.additive.drivers[limit.metric.name]
        margin = _SLACK * np.abs(self.least[total]), _SLACK * np.abs(self.most[total])
        low, high = self.least[total] - margin[0], self.most[total] + margin[1]
        met_low, met_high = is_met(low), is_met(high)
        low, high = _bisect(lambda middle: is_met(middle) == met_low, low, high)
        ceiling = np.where(met_high, np.inf, np.where(met_low, high, -np.inf))
        self.ceiling[total] = np.minimum(self.ceiling[total], ceiling)
        self.floor[total] = np.maximum(self.floor[total], np.where(met_high & ~met_low, low, -np.inf))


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
        self.allowed: Mask = _existing(self.tables).transpose(0, 2, 1).copy()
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


def _existing(tables: Tables) -> Mask:
    """[layer, option, level]: which entries of the tables are real choices."""
    _, option_count, level_count = tables.shape
    levels = np.append(tables.levels, 1)[tables.group]
    has_option = np.arange(option_count) < tables.options[:, None]
    return has_option[:, :, None] & (np.arange(level_count) < levels[:, None])[:, None, :]


@lru_cache(maxsize=_TABLES_REMEMBERED)
def _extents(tables: Tables) -> dict[str, Floats]:
    """total -> [2, deployment, knot]: its least and its most, were each layer free of all others."""
    existing, layouts = _existing(tables), tables.kinds_by_layout
    (own, other), counts = np.unique([layouts.min(axis=0), layouts.max(axis=0)], axis=1, return_counts=True)
    of_kind = np.zeros((layouts.max() + 1, *existing.shape[1:]), dtype=bool)
    for kinds in (layouts.min(axis=0), layouts.max(axis=0)):
        np.logical_or.at(of_kind, kinds, existing)
    extents = {}
    for total, fixed in tables.fixed.items():
        extent = np.array([fixed, fixed], dtype=float)
        if total in tables.by_layer:
            extent += _span(tables.by_layer[total], existing).sum(axis=1, keepdims=True)
        if total in tables.by_kind:
            least, most = _span(tables.by_kind[total][:, : len(of_kind)], of_kind)
            extent[0] += np.minimum(least[:, own], least[:, other]) @ counts
            extent[1] += np.maximum(most[:, own], most[:, other]) @ counts
        extents[total] = extent.reshape(2, -1, len(tables.knots))
    return extents | {name: extents[source] / tables.knots for name, source in tables.per_load.items()}


def _span(table: Floats, existing: Mask) -> Floats:
    least = table.min(axis=(-2, -1), where=existing, initial=np.inf)
    return np.array([least, table.max(axis=(-2, -1), where=existing, initial=-np.inf)])


def _bisect(is_like_low: Callable[[Floats], Mask], low: Floats, high: Floats) -> tuple[Floats, Floats]:
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        like_low = is_like_low(middle)
        low, high = np.where(like_low, middle, low), np.where(like_low, high, middle)
    return low, high
