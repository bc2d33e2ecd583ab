"""The plans that one design could take on its own deployment, and what the tables say of them."""

from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.batch import Batch
from moosearch.search.evaluator import Evaluator
from moosearch.search.exact.additive import Additive
from moosearch.search.need import Limit
from moosearch.search.problem import Problem


class PlanSpace:
    """A *plan* is a row of each layer's option and then each block's level.

    A *term* of its loss is the rounding of one layer, or the pruning of one block: one for each gene.
    """

    def __init__(self, problem: Problem, additive: Additive, genes: Genes, limits: Sequence[Limit]) -> None:
        self.problem, self.limits = problem, tuple(limits)
        self._evaluator = Evaluator(problem, [problem.metrics[additive.loss]], limits)
        which = int(additive.tables_of[additive.grid.numbers(genes[None])[0]])
        self.tables = tables = additive.all_tables[which]
        self._design, self._columns = genes, np.concatenate(additive.split(np.arange(len(genes)), which))
        self.layers = len(tables.options)
        self.options = np.concatenate([tables.options, tables.levels]).astype(np.intp)

        # The tables hold the cost of pruning a block in its first layer, where no option avoids it.
        losses = tables.by_layer[additive.loss]
        is_option = np.arange(losses.shape[1]) < tables.options[:, None]
        least = np.where(is_option[..., None], losses, np.inf).min(axis=1)
        unavoidable = np.maximum(least - least[:, :1], 0) * (tables.group >= 0)[:, None]
        self._rounding = np.maximum(losses - unavoidable[:, None], 0)
        self._pruning = np.zeros((len(tables.levels), losses.shape[2]))
        np.add.at(self._pruning, tables.group, unavoidable)
        self.start = self._with_usual_options(genes[self._columns])

    def terms(self, plans: Genes) -> Floats:
        """[plan, gene]: what the tables charge for each choice."""
        options, levels = plans[:, : self.layers], plans[:, self.layers :]
        rounding = self._rounding[np.arange(self.layers), options, self.tables.layer_levels(levels)]
        return np.hstack([rounding, self._pruning[np.arange(levels.shape[1]), levels]])

    def evaluated(self, plans: Genes) -> Batch:
        """The plans as designs of the problem, judged by the limits."""
        genes = np.tile(self._design, (len(plans), 1))
        genes[:, self._columns] = plans
        return self._evaluator(genes)

    def identities(self, plans: Genes) -> list[bytes]:
        """Equal for plans that differ only in the formats of dropped blocks."""
        return [row.tobytes() for row in self.evaluated(plans).genes]

    def _with_usual_options(self, plan: Genes) -> Genes:
        """``plan`` with each dropped layer in its kind's middle format, so that it can come back and fit."""
        plan, tables = plan.copy(), self.tables
        options = plan[: self.layers]
        is_dropped = tables.layer_levels(plan[None, self.layers :])[0] == tables.removing_level
        for layer in np.flatnonzero(is_dropped):
            if len(alike := np.sort(options[(tables.kind == tables.kind[layer]) & ~is_dropped])):
                options[layer] = alike[len(alike) // 2]
        return plan
