"""Quick bounds on each total for every row of a set of tables at once. They rule most regions out unseen."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.search.exact.tables import Tables

#: The weights of loss that are tried, as multiples of a row's largest total for each unit of loss.
_LOSS_WEIGHTS = 4.0 ** np.arange(-1, 5, dtype=np.float32)
#: Layers of one kind whose losses differ by less than this factor are treated as the least of them.
_ALIKE = 1.25
# Single precision halves the time, and this much is taken off for its rounding.
_ROUNDING = 1e-6


class Extents:
    """Arrays are [deployment, knot]. Every bound holds in any layout."""

    def __init__(self, tables: Tables, loss: str) -> None:
        self._by_kind, self._by_layer, self._fixed = tables.by_kind, tables.by_layer, tables.fixed
        self._knots, self._per_load, self._loss = tables.knots, tables.per_load, loss
        self._existing, self._group = tables.existing, tables.group
        self._kinds = np.array([tables.kinds_by_layout.min(axis=0), tables.kinds_by_layout.max(axis=0)])
        self._weighted: dict[str, tuple[Floats, Floats]] = {}
        spans = {total: self._span(total).reshape(2, -1, len(tables.knots)) for total in tables.fixed}
        spans |= {name: spans[source] / tables.knots for name, source in tables.per_load.items()}
        #: total -> no design has less, and none has more, were each layer free of all others.
        self.least: dict[str, Floats] = {total: both[0] for total, both in spans.items()}
        self.most: dict[str, Floats] = {total: both[1] for total, both in spans.items()}

    def least_within(self, total: str, most_loss: Floats) -> Floats:
        """The least of ``total`` among the designs with no more loss than each deployment's ``most_loss``."""
        if not self._can_weigh(total) or not np.isfinite(most_loss).all():
            return self.least[total]
        sums, weights = self._weighted_sums(total)
        return np.asarray(np.maximum((sums - weights * most_loss[:, None]).max(axis=0), self.least[total]))

    def least_loss_within(self, total: str, ceiling: Floats) -> Floats:
        """The least loss among the designs with no more of ``total`` than each deployment's ``ceiling``."""
        if not self._can_weigh(total):
            return self.least[self._loss]
        sums, weights = self._weighted_sums(total)
        return np.asarray(
            np.maximum(((sums - ceiling[:, None]) / weights).max(axis=0), self.least[self._loss])
        )

    def _can_weigh(self, total: str) -> bool:
        source = self._per_load.get(total, total)
        is_plain = source in self._by_kind and source not in self._by_layer and self.most[source].min() > 0
        # A count, such as that of removed groups, has too few values for a weighted sum to say much.
        is_plain = is_plain and self._by_kind[source][0, :, 0, 0].any()
        return bool(is_plain and self._loss in self._by_layer and self._loss not in self._by_kind)

    def _weighted_sums(self, total: str) -> tuple[Floats, Floats]:
        """[weight, deployment, knot]: no design has less of ``total + weight * loss``; and those weights."""
        if total in self._per_load:
            sums, weights = self._weighted_sums(self._per_load[total])
            return sums / self._knots, weights / self._knots
        if total not in self._weighted:
            kinds, losses, counts = self._alike_layers
            table, scale = self._by_kind[total], self.most[total].ravel()
            table = (table.reshape(*table.shape[:2], -1).transpose(1, 2, 0) / scale).astype(
                np.float32, order="C"
            )
            sums = np.zeros((len(_LOSS_WEIGHTS), len(scale)))
            for (own, other), loss, count in zip(kinds, losses, counts, strict=True):
                least = np.full(sums.shape, np.inf, dtype=np.float32)
                costs = table[own] if own == other else np.minimum(table[own], table[other])
                for choice in np.flatnonzero(np.isfinite(loss)):
                    np.minimum(
                        least, costs[choice] + np.float32(loss[choice]) * _LOSS_WEIGHTS[:, None], out=least
                    )
                sums += count * (1 - _ROUNDING) * least.astype(float)
            weights = np.outer(_LOSS_WEIGHTS, scale)
            sums = sums * scale + self._fixed[total] + weights * self._fixed[self._loss]
            shape = len(sums), -1, len(self._knots)
            self._weighted[total] = sums.reshape(shape), weights.reshape(shape)
        return self._weighted[total]

    @cached_property
    def _alike_layers(self) -> tuple[Indices, Floats, Indices]:
        """Sets of like layers: their two kinds, each choice's least loss among them, and their number."""
        loss = np.where(self._existing, self._by_layer[self._loss], np.inf)
        # The layers of a group take a level together, so what it costs at the least may be shared out evenly.
        floor = np.nan_to_num(loss.min(axis=1), posinf=0.0)
        group = np.where(self._group < 0, -1 - np.arange(len(loss)), self._group)
        _, member, sizes = np.unique(group, return_inverse=True, return_counts=True)
        shared = np.array([np.bincount(member, column) / sizes for column in floor.T]).T[member]
        loss = (loss + (shared - floor)[:, None]).reshape(len(loss), -1)
        at_first_level = np.nan_to_num(loss[:, :: self._existing.shape[2]], posinf=0.0).max(axis=1)
        grade = np.rint(np.log(np.maximum(at_first_level, 1e-300)) / np.log(_ALIKE)).astype(np.intp)
        keys, which, counts = np.unique(
            [*self._kinds, grade], axis=1, return_inverse=True, return_counts=True
        )
        least = np.full((len(counts), loss.shape[1]), np.inf)
        np.minimum.at(least, which.ravel(), loss)
        return keys[:2].T, least, counts

    def _span(self, total: str) -> Floats:
        """[2, row]"""
        span = np.array([self._fixed[total]] * 2, dtype=float)
        if total in self._by_layer:
            for sign, bound in zip((1, -1), span, strict=True):
                parts = np.where(self._existing, sign * self._by_layer[total], np.inf)
                bound += sign * parts.min(axis=(1, 2)).sum()
        if total in self._by_kind:
            pairs, which, counts = np.unique(self._kinds, axis=1, return_inverse=True, return_counts=True)
            for number, (pair, count) in enumerate(zip(pairs.T, counts, strict=True)):
                real = self._existing[which.ravel() == number].any(axis=0)
                entries = np.hstack([self._by_kind[total][:, kind][:, real] for kind in set(pair)])
                span += count * np.array([entries.min(axis=1), entries.max(axis=1)])
        return span


_KNOWN: WeakKeyDictionary[Tables, Extents] = WeakKeyDictionary()


def extents_of(tables: Tables, loss: str) -> Extents:
    """Worked out once for each set of tables."""
    if tables not in _KNOWN:
        _KNOWN[tables] = Extents(tables, loss)
    return _KNOWN[tables]
