"""The tables' loss of a design, split into one *term* for each of its choices.

The loss of a design rests on its *plan*: the set of tables that it belongs to, each layer's option and each
group's level. A plan has a term for the rounding of each layer, one for the pruning of each group, and a last
one for what its tables lose whatever is chosen, as a narrowed model does. The corrections scale those terms.

What a deployment adds to the loss, as a quantised cache does, is no part of the plan and is never measured.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.tables import Tables


class Plans(NamedTuple):
    """The plans of some designs."""

    #: [plan]: the number of its set of tables.
    which: Indices
    #: [plan, term]: each layer's option, then each group's level, and last a 0.
    choices: Indices

    def keys(self) -> list[bytes]:
        """What tells plans apart, if their designs were in their canonical spelling."""
        rows = np.column_stack([self.which, self.choices]).astype(np.int16)
        return [row.tobytes() for row in rows]


class LossTerms:
    """The terms of all plans of one additive problem.

    Args:
        additive: The problem's sums over layers. A design may have further genes after those that it knows.
        fixed_losses: For each set of tables, the part of its fixed loss that belongs to the plan.
    """

    def __init__(self, additive: Additive, fixed_losses: Sequence[float]) -> None:
        self.additive = additive
        all_tables = additive.all_tables
        #: The most layers and groups that any set of tables has. Those that a set lacks lose nothing.
        self.layers = max(len(tables.options) for tables in all_tables)
        self.groups = max(len(tables.levels) for tables in all_tables)
        option_count = max(tables.shape[1] for tables in all_tables)
        level_count = max(tables.shape[2] for tables in all_tables)
        #: The most options or levels that any term chooses among.
        self.most_choices = max(option_count, level_count)
        #: The positions of a design's genes that hold its options and its levels.
        self.plan_genes = additive.plan_genes

        #: [tables, layer, option, level] and [tables, group, level]: the terms of each choice.
        self.rounding = np.zeros((len(all_tables), self.layers, option_count, level_count))
        self.pruning = np.zeros((len(all_tables), self.groups, level_count))
        #: [tables, layer]: each layer's group, or -1.
        self.group_of_layer = np.full((len(all_tables), self.layers), -1)
        for which, tables in enumerate(all_tables):
            layers, options, levels = tables.shape
            rounding, pruning = _split_loss(tables, additive.loss)
            self.rounding[which, :layers, :options, :levels] = rounding
            self.pruning[which, : len(pruning), :levels] = pruning
            self.group_of_layer[which, :layers] = tables.group
        self._fixed = np.array(fixed_losses, dtype=float)

        # Narrower models on one engine have the same layers in the same groups, and other engines have not.
        layouts = [tables.group.tobytes() for tables in all_tables]
        #: [tables]: a number that it shares with the sets whose layers correspond to its own.
        self.family = np.array([layouts.index(layout) for layout in layouts])
        #: [tables, layer]: the first set of tables that has this very layer, as narrower models share their
        #: attention. Layers are taken to be the same if all their terms are.
        self.first_with_layer = np.array(
            [(self.rounding == of_tables).all(axis=(2, 3)).argmax(axis=0) for of_tables in self.rounding]
        )

    def plans(self, genes: Genes) -> Plans:
        """The plan of each design, which must be in its canonical spelling."""
        choices = np.zeros((len(genes), self.layers + self.groups + 1), dtype=np.intp)
        choices[:, :-1] = genes[:, self.plan_genes]
        return Plans(self.additive.tables_of[self.additive.grid.numbers(genes)], choices)

    def keys(self, genes: Genes) -> list[bytes]:
        """The `Plans.keys` of some designs."""
        return self.plans(genes).keys()

    def of(self, plans: Plans) -> Floats:
        """[plan, term]. A row adds up to the tables' loss of its plan."""
        which = plans.which[:, None]
        options = plans.choices[:, : self.layers]
        # Group -1 reads the last column, which is level 0.
        levels = plans.choices[:, self.layers :]
        layer_levels = np.take_along_axis(levels, self.group_of_layer[plans.which], axis=1)
        rounding = self.rounding[which, np.arange(self.layers), options, layer_levels]
        pruning = self.pruning[which, np.arange(self.groups), levels[:, :-1]]
        return np.hstack([rounding, pruning, self._fixed[which]])

    def plan_loss(self, genes: Genes) -> Floats:
        """[design]: the tables' loss of each design's plan."""
        return np.asarray(self.of(self.plans(genes)).sum(axis=1))

    def has_fixed_loss(self, genes: Genes) -> Mask:
        """[design]: whether its tables lose something whatever is chosen, as those of a narrowed model do."""
        return np.asarray(self._fixed[self.plans(genes).which] > 0)

    def deployment_loss(self, genes: Genes) -> Floats:
        """[design]: what each design's deployment adds to the loss of its plan."""
        additive = self.additive
        by_tables = []
        for tables, of_plan in zip(additive.all_tables, self._fixed, strict=True):
            at_first_knot = tables.fixed[additive.loss][:: len(tables.knots)]
            by_tables.append(np.maximum(at_first_knot - of_plan, 0.0))
        return np.asarray(np.concatenate(by_tables)[additive.grid.numbers(genes)])

    def placed_like(self, genes: Genes, example: Genes, which: Indices) -> Genes:
        """The plans of ``genes`` in the tables ``which``, each where the one design ``example`` runs.

        The sets of tables of one family list their deployments in the same order, so that is the deployment
        at the same place in each list.
        """
        additive = self.additive
        deployment = additive.grid.numbers(example[None])[0]
        place = deployment - additive.first_deployment[additive.tables_of[deployment]]
        counts = np.bincount(additive.tables_of)
        deployments = additive.first_deployment[which] + np.minimum(place, counts[which] - 1)
        placed = np.tile(example, (len(genes), 1))
        placed[:, : len(additive.grid.options)] = additive.grid.genes[deployments]
        placed[:, self.plan_genes] = genes[:, self.plan_genes]
        return placed


def _split_loss(tables: Tables, loss: str) -> tuple[Floats, Floats]:
    """The tables' loss as that of rounding, [layer, option, level], and that of pruning, [group, level].

    The tables charge the pruning of a group to its first layer. It shows there as a rise from level 0 that no
    option avoids.
    """
    losses = tables.by_layer[loss]
    _, option_count, level_count = losses.shape
    has_option = np.arange(option_count) < tables.options[:, None]
    # Both are [layer, level].
    least = np.where(has_option[..., None], losses, np.inf).min(axis=1)
    unavoidable = np.maximum(least - least[:, :1], 0)
    unavoidable[tables.group < 0] = 0.0

    rounding = np.maximum(losses - unavoidable[:, None], 0)
    pruning = np.zeros((len(tables.levels), level_count))
    np.add.at(pruning, tables.group, unavoidable)
    return rounding, pruning
