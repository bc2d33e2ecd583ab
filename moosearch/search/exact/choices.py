"""Plans without limits: the cheapest one, and what every other choice would cost.

A *plan* gives each group of layers a level, and each layer an option. A *choice* is one layer at one level
with one option, so an array of what the choices cost is [layer, level, option]. While no limit ties the
groups together, the least cost of a plan is a sum of minima::

    sum over groups of   min over levels of   sum over the group's layers of   min over options of   cost
"""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices, Mask


class Optima(NamedTuple):
    """The cheapest plan for each of several arrays of costs."""

    #: [plan, layer]
    options: Indices
    #: [plan, group]
    levels: Indices
    #: [plan]: the sum of the costs of its choices.
    cost: Floats


class Choices:
    """The choices that a plan is made from.

    Args:
        allowed: [layer, level, option]: which choices may be taken.
        group: [layer]: the number of each layer's group.
        group_count: The number of groups, of which some may have no layer.
    """

    def __init__(self, allowed: Mask, group: Indices, group_count: int) -> None:
        self.allowed = allowed
        self.group = group
        self.group_count = group_count
        self._layers_by_group = np.argsort(group, kind="stable")
        self._groups_with_layers, self._group_starts = np.unique(
            group[self._layers_by_group], return_index=True
        )

    def has_plan(self) -> bool:
        """Whether every group has a level at which each of its layers has an allowed option."""
        by_layer = np.where(self.allowed.any(axis=2), 0, np.inf)
        by_group = self._sum_by_group(by_layer[None])[0]
        return bool(np.isfinite(by_group.min(axis=1)).all())

    def masked(self, costs: Floats) -> Floats:
        """``costs`` with infinity for every choice that is not allowed."""
        return np.where(self.allowed, costs, np.inf)

    def cheapest(self, costs: Floats) -> Optima:
        """The cheapest allowed plan for each array in ``costs``, which is [plan, layer, level, option]."""
        return self.cheapest_of_masked(self.masked(costs))

    def cheapest_of_masked(self, costs: Floats) -> Optima:
        """`cheapest` for costs that are `masked` already, which spares a pass over them."""
        option_at_level = costs.argmin(axis=3)
        by_layer = np.take_along_axis(costs, option_at_level[..., None], axis=3)[..., 0]
        by_group = self._sum_by_group(by_layer)
        levels = by_group.argmin(axis=2)
        options = np.take_along_axis(option_at_level, levels[:, self.group, None], axis=2)[..., 0]
        return Optima(options, levels, by_group.min(axis=2).sum(axis=1))

    def reduced_costs(self, costs: Floats) -> tuple[float, Floats]:
        """The least cost of any plan, and each choice's reduced cost.

        The reduced cost of a choice is how much more than that least the cheapest plan with this choice
        costs. It is infinite if no plan has the choice. Both arrays are [layer, level, option].
        """
        costs = self.masked(costs)
        by_layer = costs.min(axis=2)
        by_group = self._sum_by_group(by_layer[None])[0]
        at_best_level = by_group.min(axis=1, keepdims=True)
        # A level without an allowed option gives inf - inf.
        with np.errstate(invalid="ignore"):
            for_option = costs - by_layer[..., None]
            for_level = (by_group - at_best_level)[self.group]
            reduced = for_option + for_level[..., None]
        return float(at_best_level.sum()), np.where(np.isnan(reduced), np.inf, reduced)

    def sums(self, parts: Floats, plans: Optima) -> Floats:
        """[plan]: the sum of ``parts``, which is [layer, level, option], over the choices of each plan."""
        layers = np.arange(len(parts))
        return np.asarray(parts[layers, plans.levels[:, self.group], plans.options].sum(axis=1))

    def _sum_by_group(self, by_layer: Floats) -> Floats:
        """[plan, group, level], from [plan, layer, level]."""
        plan_count, _, level_count = by_layer.shape
        by_group = np.zeros((plan_count, self.group_count, level_count))
        by_group[:, self._groups_with_layers] = np.add.reduceat(
            by_layer[:, self._layers_by_group], self._group_starts, axis=1
        )
        return by_group
