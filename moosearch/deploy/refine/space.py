"""The plans that one design could take on its own deployment, and what the tables say of them.

Here a *plan* is a row of genes: each layer's option, and then each block's level. The tables' loss of a plan
is split into *terms*, one for each gene: the rounding of a layer, or the pruning of a block. The corrections
scale those terms.
"""

from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.batch import Batch
from moosearch.search.evaluator import Evaluator
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.tables import Tables
from moosearch.search.need import Limit
from moosearch.search.problem import Problem


class PlanSpace:
    """The plans of one design.

    Args:
        problem: The problem that measures designs.
        additive: Its sums over layers.
        genes: The design, as a single row. All but its plan stays as it is.
        limits: What a plan must meet.
    """

    def __init__(self, problem: Problem, additive: Additive, genes: Genes, limits: Sequence[Limit]) -> None:
        self.problem = problem
        self.limits = tuple(limits)
        self._evaluator = Evaluator(problem, [problem.metrics[additive.loss]], limits)
        deployment = additive.grid.numbers(genes[None])[0]
        which = int(additive.tables_of[deployment])
        self.tables = additive.all_tables[which]
        self._design = genes
        #: [gene of a plan]: its position among the genes of a design.
        self._columns = np.concatenate(additive.split(np.arange(len(genes)), which))
        #: The number of layers, whose genes come first in a plan.
        self.layers = len(self.tables.options)
        #: [gene]: its number of options.
        self.options = np.concatenate([self.tables.options, self.tables.levels]).astype(np.intp)
        self._rounding, self._pruning = _split_loss(self.tables, additive.loss)
        #: The design's plan.
        self.start = self._with_usual_options(genes[self._columns])

    def terms(self, plans: Genes) -> Floats:
        """[plan, gene]: the loss that the tables charge for each choice. A row adds up to its plan's loss."""
        options = plans[:, : self.layers]
        levels = plans[:, self.layers :]
        rounding = self._rounding[np.arange(self.layers), options, self.tables.layer_levels(levels)]
        pruning = self._pruning[np.arange(levels.shape[1]), levels]
        return np.hstack([rounding, pruning])

    def evaluated(self, plans: Genes) -> Batch:
        """The plans as whole designs, with their metrics and their violation of the limits."""
        genes = np.tile(self._design, (len(plans), 1))
        genes[:, self._columns] = plans
        return self._evaluator(genes)

    def identities(self, plans: Genes) -> list[bytes]:
        """A key for each plan. Plans that differ only in the formats of dropped blocks have the same key."""
        return [row.tobytes() for row in self.evaluated(plans).genes]

    def _with_usual_options(self, plan: Genes) -> Genes:
        """``plan``, with each dropped layer in the median format of the kept layers of its kind.

        A design stores option 0 for a dropped layer. In that format a block that a child takes back would
        seldom fit the limits.
        """
        tables = self.tables
        plan = plan.copy()
        options = plan[: self.layers]
        is_dropped = tables.layer_levels(plan[None, self.layers :])[0] == tables.removing_level
        for layer in np.flatnonzero(is_dropped):
            is_kept_of_kind = (tables.kind == tables.kind[layer]) & ~is_dropped
            kept_options = np.sort(options[is_kept_of_kind])
            if len(kept_options):
                plan[layer] = kept_options[len(kept_options) // 2]
        return plan


def _split_loss(tables: Tables, loss: str) -> tuple[Floats, Floats]:
    """The tables' loss as that of rounding, [layer, option, level], and that of pruning, [block, level].

    The tables charge the pruning of a block to its first layer. It shows there as a rise from level 0 that no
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
