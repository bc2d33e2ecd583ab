"""Quick bounds on each total, for all deployments and knots of a set of tables at once.

They rule most regions out before a knapsack is built for any. There are two kinds:

- The *extent* of a total is the least and the most that it can be if every layer chooses by itself.
- A *dual bound* is the least of a total under a ceiling on the loss, or the reverse (see `sweep`). It comes
  from the least ``total + weight * loss`` at a few fixed weights. Those sums are not solved knapsack by
  knapsack, but bounded from below for all rows together, with similar layers counted as one.
"""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.search.exact.sweep import dual_bound
from moosearch.search.exact.tables import Tables

# The weights of the loss, from 1/4 to 256, in units of the most that a row's total can be. They are a choice:
# any weights give valid bounds, and more of them give tighter ones in more time.
_LOSS_WEIGHTS = 4.0 ** np.arange(-1, 5, dtype=np.float32)
# Layers of one kind whose losses are within about this factor count as one, with the least of their losses.
# This too is a choice between tightness and time.
_SIMILAR_LOSS_RATIO = 1.25
# Single precision halves the time. It rounds by 6e-8 at each of a few steps, so taking off this share keeps
# every sum a lower bound, since no entry is negative.
_SINGLE_PRECISION_MARGIN = 1e-6


class _SimilarLayers(NamedTuple):
    """Layers that have the same kinds and about the same loss."""

    #: Their two kinds in the layouts, which are equal if no layout moves them.
    kinds: Indices
    #: [choice]: the least loss of any of them, or infinity for a choice that none has.
    loss: Floats
    layer_count: int


class _WeightedSums(NamedTuple):
    """No design has less than ``sums`` of ``total + weights * loss``. Both are [weight, deployment, knot]."""

    sums: Floats
    weights: Floats


class Extents:
    """Bounds on the totals of ``tables``, each of which holds in every layout.

    Arrays are [deployment, knot] unless they say otherwise. ``loss`` names the total that is the loss.
    """

    def __init__(self, tables: Tables, loss: str) -> None:
        # The tables themselves are not kept, because that would keep their entry in `_EXTENTS` alive.
        self._by_kind = tables.by_kind
        self._by_layer = tables.by_layer
        self._fixed = tables.fixed
        self._knots = tables.knots
        self._per_load = tables.per_load
        self._existing = tables.existing
        self._group = tables.group
        self._loss = loss
        #: [2, layer]: the two kinds that a layer can have in the layouts.
        self._kinds = np.array([tables.kinds_by_layout.min(axis=0), tables.kinds_by_layout.max(axis=0)])
        self._weighted: dict[str, _WeightedSums] = {}

        #: For each total: no design has less than `least`, and none has more than `most`.
        self.least: dict[str, Floats] = {}
        self.most: dict[str, Floats] = {}
        for total in tables.fixed:
            least, most = self._extent_by_row(total)
            self.least[total] = least.reshape(-1, len(tables.knots))
            self.most[total] = most.reshape(-1, len(tables.knots))
        for total, source in tables.per_load.items():
            self.least[total] = self.least[source] / tables.knots
            self.most[total] = self.most[source] / tables.knots

    def least_within(self, total: str, most_loss: Floats) -> Floats:
        """A lower bound on ``total`` for the designs whose loss is at most ``most_loss`` [deployment]."""
        if not self._can_weigh(total) or not np.isfinite(most_loss).all():
            return self.least[total]
        sums, weights = self._weighted_sums(total)
        return np.maximum(dual_bound(sums, weights, most_loss[:, None]), self.least[total])

    def least_loss_within(self, total: str, ceiling: Floats) -> Floats:
        """A lower bound on the loss of the designs whose ``total`` is at most ``ceiling`` [deployment]."""
        if not self._can_weigh(total):
            return self.least[self._loss]
        sums, weights = self._weighted_sums(total)
        # Divided by its weight, a sum is ``loss + total / weight``, so its multiplier is 1 / weight.
        return np.maximum(dual_bound(sums / weights, 1 / weights, ceiling[:, None]), self.least[self._loss])

    def _can_weigh(self, total: str) -> bool:
        """Whether the total has weighted sums. It must be tabled by kind alone, and the loss by layer."""
        source = self._per_load.get(total, total)
        if source not in self._by_kind or source in self._by_layer:
            return False
        if self._loss not in self._by_layer or self._loss in self._by_kind:
            return False
        # The weights are in units of the total's most, so that must be above 0.
        has_unit = self.most[source].min() > 0
        # A total that is 0 for every first choice is a count, such as that of the removed groups. It has too
        # few values for a weighted sum to say much. A count is the same in every row, so the first tells.
        is_count = not self._by_kind[source][0, :, 0, 0].any()
        return bool(has_unit and not is_count)

    def _weighted_sums(self, total: str) -> _WeightedSums:
        if total in self._per_load:
            sums, weights = self._weighted_sums(self._per_load[total])
            return _WeightedSums(sums / self._knots, weights / self._knots)
        if total not in self._weighted:
            unit = self.most[total].ravel()
            weights = np.outer(_LOSS_WEIGHTS, unit)
            of_layers = self._weighted_sums_of_layers(total, unit) * unit
            sums = of_layers + self._fixed[total] + weights * self._fixed[self._loss]
            shape = (len(_LOSS_WEIGHTS), -1, len(self._knots))
            self._weighted[total] = _WeightedSums(sums.reshape(shape), weights.reshape(shape))
        return self._weighted[total]

    def _weighted_sums_of_layers(self, total: str, unit: Floats) -> Floats:
        """[weight, row]: a lower bound on what the layers add to ``total / unit + weight * loss``."""
        by_row = self._by_kind[total]
        # [kind, choice, row]. The rows come last, so that each step of the loop runs along memory.
        table = by_row.reshape(*by_row.shape[:2], -1).transpose(1, 2, 0) / unit
        table = table.astype(np.float32, order="C")
        sums = np.zeros((len(_LOSS_WEIGHTS), len(unit)))
        for layers in self._similar_layers:
            kind, other_kind = layers.kinds
            costs = table[kind] if kind == other_kind else np.minimum(table[kind], table[other_kind])
            least = np.full(sums.shape, np.inf, dtype=np.float32)
            for choice in np.flatnonzero(np.isfinite(layers.loss)):
                weighted_loss = np.float32(layers.loss[choice]) * _LOSS_WEIGHTS[:, None]
                np.minimum(least, costs[choice] + weighted_loss, out=least)
            sums += layers.layer_count * (1 - _SINGLE_PRECISION_MARGIN) * least.astype(float)
        return sums

    @cached_property
    def _similar_layers(self) -> list[_SimilarLayers]:
        """All layers, sorted into sets by their kinds and by their largest loss at level 0."""
        loss = self._loss_shared_within_groups()
        largest_loss = np.nan_to_num(loss[:, :, 0], posinf=0.0).max(axis=1)
        # The floor only keeps the logarithm finite for a layer that loses nothing.
        logarithm = np.log(np.maximum(largest_loss, 1e-300))
        loss_bin = np.rint(logarithm / np.log(_SIMILAR_LOSS_RATIO)).astype(np.intp)
        keys, set_of_layer, counts = np.unique(
            np.vstack([self._kinds, loss_bin]), axis=1, return_inverse=True, return_counts=True
        )
        by_choice = loss.reshape(len(loss), -1)
        least_loss = np.full((len(counts), by_choice.shape[1]), np.inf)
        np.minimum.at(least_loss, set_of_layer.ravel(), by_choice)
        return [
            _SimilarLayers(keys[:2, number], least_loss[number], int(count))
            for number, count in enumerate(counts)
        ]

    def _loss_shared_within_groups(self) -> Floats:
        """[layer, option, level]: each choice's loss, with what a level must lose spread over its group.

        The bounds let every layer choose its level by itself. If the tables charge a level's loss to one
        layer of the group, all the others would take that level free of loss. The layers of a real plan take
        it together, so spreading that loss evenly changes no plan's total, and makes the bounds tighter.
        """
        loss = np.where(self._existing, self._by_layer[self._loss], np.inf)
        # [layer, level]
        unavoidable = np.nan_to_num(loss.min(axis=1), posinf=0.0)
        # Each layer outside the groups gets a negative label that it shares with no other.
        labels = np.where(self._group < 0, -1 - np.arange(len(loss)), self._group)
        _, group, group_sizes = np.unique(labels, return_inverse=True, return_counts=True)
        mean_by_group = np.array([np.bincount(group, at_level) / group_sizes for at_level in unavoidable.T]).T
        return np.asarray(loss + (mean_by_group[group] - unavoidable)[:, None])

    def _extent_by_row(self, total: str) -> tuple[Floats, Floats]:
        """[row]: the least and the most of a total if every layer chooses its option, level and kind."""
        least = np.array(self._fixed[total], dtype=float)
        most = least.copy()
        if total in self._by_layer:
            parts = self._by_layer[total]
            least += np.where(self._existing, parts, np.inf).min(axis=(1, 2)).sum()
            most += np.where(self._existing, parts, -np.inf).max(axis=(1, 2)).sum()
        if total in self._by_kind:
            pairs, pair_of_layer, counts = np.unique(
                self._kinds, axis=1, return_inverse=True, return_counts=True
            )
            for number, count in enumerate(counts):
                exists = self._existing[pair_of_layer.ravel() == number].any(axis=0)
                kinds = set(pairs[:, number])
                # [row, choice of either kind]
                entries = np.hstack([self._by_kind[total][:, kind][:, exists] for kind in kinds])
                least += count * entries.min(axis=1)
                most += count * entries.max(axis=1)
        return least, most


_EXTENTS: WeakKeyDictionary[Tables, dict[str, Extents]] = WeakKeyDictionary()


def extents_of(tables: Tables, loss: str) -> Extents:
    """The extents of ``tables``, which are worked out once and kept for as long as the tables are."""
    by_loss = _EXTENTS.setdefault(tables, {})
    if loss not in by_loss:
        by_loss[loss] = Extents(tables, loss)
    return by_loss[loss]
