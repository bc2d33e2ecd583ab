"""What a need's limits leave of each total on each deployment, and where a design may still be."""

from collections.abc import Callable, Sequence

import numpy as np

from moosearch.arrays import Floats, Indices, Mask, Values
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.extents import extents_of
from moosearch.search.exact.knapsack import Region, Row
from moosearch.search.need import Limit

_BISECTIONS = 56
_SLACK = 1e-9


class Allowances:
    """The range in which limits and caps hold each total, for all deployments at once.

    Limits on a metric without a driver are left out, which only widens the ranges.
    """

    def __init__(self, additive: Additive, limits: Sequence[Limit]) -> None:
        self.additive = additive
        self._deployments = np.arange(len(additive.tables_of))
        self._extents = [extents_of(tables, additive.loss) for tables in additive.all_tables]
        totals = list(dict.fromkeys(total for tables in additive.all_tables for total in tables.names))
        none = [np.zeros((tables.deployments, 1)) for tables in additive.all_tables]
        pairs = list(zip(self._extents, none, strict=True))
        #: total -> [deployment]: no design has less, and none has more.
        self.least = {
            t: np.hstack([own.least.get(t, zero).min(axis=1) for own, zero in pairs]) for t in totals
        }
        self.most = {t: np.hstack([own.most.get(t, zero).max(axis=1) for own, zero in pairs]) for t in totals}
        self._bounds: dict[tuple[int, str], Floats] = {}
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
            if not within.deployments[own].any():
                continue
            knots = np.searchsorted(additive.loads, tables.knots)
            starts, stops = (knots[:-1], knots[1:]) if len(knots) > 1 else (knots, knots)
            is_open = within.deployments[own, None] & (stops >= within.loads[0]) & (starts <= within.loads[1])
            for total in self._binding(which):
                least = self._least_at_knots(which, total) if total != additive.loss else extents.least[total]
                least = np.minimum(least[:, : len(starts)], least[:, -len(starts) :])
                is_open &= least - _SLACK * np.abs(least) <= self.ceiling[total][own, None]
            has_any = is_open.any(axis=1) & (within.loads[0] <= within.loads[1])
            for deployment, intervals in zip(own[has_any].tolist(), is_open[has_any], strict=True):
                loads = (
                    max(starts[intervals][0], within.loads[0]),
                    min(stops[intervals][-1], within.loads[1]),
                )
                layouts = 0, len(tables.kinds_by_layout) - 1
                regions.append(Region(deployment, (int(loads[0]), int(loads[1])), layouts))
        return regions

    def extent(self, total: str, region: Region) -> tuple[float, float]:
        """No design in the region has less of a total, and none has more."""
        which, at = self._around(region)
        return float(self._extents[which].least[total][at].min()), float(
            self._extents[which].most[total][at].max()
        )

    def least_allowed(self, total: str, region: Region) -> float:
        """No design in the region that meets the limits has less of a total."""
        which, at = self._around(region)
        if total != self.additive.loss:
            return float(self._least_at_knots(which, total)[at].min())
        for other in self._binding(which):
            if (which, f"{total} within {other}") not in self._bounds:
                ceiling = self.ceiling[other][self.additive.tables_of == which]
                self._bounds[which, f"{total} within {other}"] = self._extents[which].least_loss_within(
                    other, ceiling
                )
        within = (self._bounds[which, f"{total} within {other}"][at].min() for other in self._binding(which))
        return float(max(within, default=self.extent(total, region)[0]))

    def _around(self, region: Region) -> tuple[int, tuple[int, slice]]:
        """A region's tables, and in them its deployment and the knots that span it."""
        which = int(self.additive.tables_of[region.deployment])
        knots, (low, high) = self.additive.all_tables[which].knots, self.additive.loads[list(region.loads)]
        around = slice(np.searchsorted(knots, low, "right") - 1, np.searchsorted(knots, high) + 1)
        return which, (region.deployment - self.additive.first_deployment[which], around)

    def _binding(self, which: int) -> list[str]:
        """The totals of one set of tables that have a ceiling."""
        first = self.additive.first_deployment[which]
        own = slice(first, first + self.additive.all_tables[which].deployments)
        return [total for total in self._extents[which].least if (self.ceiling[total][own] < np.inf).any()]

    def _least_at_knots(self, which: int, total: str) -> Floats:
        if (which, total) not in self._bounds:
            loss, own = self.additive.loss, self.additive.tables_of == which
            most_loss = np.clip(self.ceiling[loss][own], 0.0, self.most[loss][own])
            self._bounds[which, total] = self._extents[which].least_within(total, most_loss)
        return self._bounds[which, total]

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


def _bisect(is_like_low: Callable[[Floats], Mask], low: Floats, high: Floats) -> tuple[Floats, Floats]:
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        like_low = is_like_low(middle)
        low, high = np.where(like_low, middle, low), np.where(like_low, high, middle)
    return low, high
