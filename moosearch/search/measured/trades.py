"""Seeds for a corrected problem: plans that make many changes at once.

Near a good design, no single change both gains and keeps its size, so evolution alone gets away from it
slowly. A *trade* starts from one such design, its *anchor*. It puts a price on a random mix of the totals
that the loss is traded against, and lets every layer take its best choice at that price under the corrected
tables. The price is bisected until the plan uses about as much of the mix as the anchor does (see
`exact.sweep`).

The joint cost of two pruned blocks is no sum, so each block is charged for its pairs with those that the
anchor prunes. That holds only for a few changes, so a trade may change the level of only some blocks.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from moosearch.arrays import Floats, Genes, Mask
from moosearch.search.exact.choices import Choices, Optima
from moosearch.search.exact.sweep import Sweep
from moosearch.search.measured.error_factors import CorrectedLoss
from moosearch.search.measured.terms import LossTerms
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.search.proposer import Proposer
from moosearch.search.space import SearchSpace

# The numbers below are choices. docs/validation/search.md has the gains that they reach together.
_TRADES = 48
# The parameter of the Dirichlet distribution of the mixes. Below 1, one total tends to lead each mix.
_MIX_CONCENTRATION = 0.5
# The range of a price, in powers of ten of the anchor's loss for all that it uses. Ten halvings narrow it to
# 2 %.
_PRICE_EXPONENTS = (-4.0, 4.0)
_PRICE_HALVINGS = 10
# The standard deviations of the logarithms of a trade's room, and of each of its costs. Without these, all
# trades from one anchor would give one plan.
_ROOM_SPREAD = 0.01
_COST_SPREAD = 0.05
# The share of the trades that move their anchor to another set of tables, such as a narrower model's.
_MOVING_SHARE = 0.25


class Trades(Proposer):
    """Proposes trades under the corrected ``loss`` from some ``anchors``, which are rows of genes.

    ``may_move`` says whether a design may change its set of tables.
    """

    def __init__(
        self,
        space: SearchSpace,
        terms: LossTerms,
        loss: CorrectedLoss,
        anchors: Genes,
        random: np.random.Generator,
        *,
        may_move: bool,
    ) -> None:
        super().__init__(space)
        self._terms, self._additive, self._loss = terms, terms.additive, loss
        self._anchors, self._may_move = anchors, may_move
        self._seed = int(random.integers(2**63))

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterator[Genes]:
        if not len(self._anchors):
            return
        terms, additive, random = self._terms, self._additive, np.random.default_rng(self._seed)
        names = [metric.name for metric in objectives] + [limit.metric.name for limit in limits]
        # The size stands for the device's memory, which limits a design whether or not the need says so.
        driving = [additive.drivers[name] for name in ("size", *names) if name in additive.drivers]
        traded = [total for total in dict.fromkeys(driving) if total != additive.loss]

        anchors = self._anchors[random.integers(len(self._anchors), size=_TRADES)]
        which = terms.plans(anchors).which
        starts = anchors.copy()
        for row in np.flatnonzero(self._may_move & (random.random(_TRADES) < _MOVING_SHARE)):
            which[row] = random.choice(np.flatnonzero(terms.family == terms.family[which[row]]))
            starts[row] = terms.placed_like(anchors[row, None], anchors[row], which[row, None])[0]
        starts = self.space.canonical(starts)
        for number in np.unique(which).tolist():
            rows = which == number
            yield self._traded(number, anchors[rows], starts[rows], traded, random)

    def _traded(
        self, which: int, anchors: Genes, starts: Genes, traded: list[str], random: np.random.Generator
    ) -> Genes:
        """Two designs for each anchor: one at the least price at which it has room, and one just below that.

        ``starts`` are the anchors in the tables ``which``, where the results also run.
        """
        tables = self._additive.all_tables[which]
        costs = self._costs(which, starts, random)
        uses, room = self._uses(which, anchors, starts, traded, random)
        # The layers outside the groups are made one more group, which has a single level.
        group_count = len(tables.levels)
        group = np.where(tables.group < 0, group_count, tables.group)
        choices = Choices(tables.existing.swapaxes(1, 2), group, group_count + 1)

        def has_room(plans: Optima) -> Mask:
            trade, layer = np.indices(plans.options.shape)
            return np.asarray(uses[trade, layer, plans.levels[:, group], plans.options].sum(axis=1) <= room)

        unit = self._loss.corrected_terms(self._terms.plans(starts)).sum(axis=1)
        sweep = Sweep(choices, costs, uses, np.where(unit > 0, unit, 1.0))
        prices = sweep.bisect(has_room, _PRICE_EXPONENTS, _PRICE_HALVINGS)
        first_layer = self._terms.plan_genes.start
        first_group = first_layer + self._terms.layers
        batches = []
        for plans in (sweep.at(prices.enough), sweep.at(prices.too_low)):
            designs = starts.copy()
            designs[:, first_layer : first_layer + len(group)] = plans.options
            designs[:, first_group : first_group + group_count] = plans.levels[:, :-1]
            batches.append(designs)
        return np.vstack(batches)

    def _costs(self, which: int, starts: Genes, random: np.random.Generator) -> Floats:
        """[trade, layer, level, option]: the corrected loss of each choice, or infinity if it is barred."""
        terms, tables = self._terms, self._additive.all_tables[which]
        layers, options, levels = tables.shape
        blocks = slice(terms.layers, -1)
        multipliers = self._loss.multipliers[which]
        rounding = terms.rounding[which, :layers, :options, :levels] * multipliers[:layers, :options, None]
        costs = rounding.swapaxes(1, 2) * random.lognormal(0, _COST_SPREAD, (len(starts), layers, 1, options))

        # These are [trade, block, level].
        plans = terms.plans(starts)
        alone = terms.pruning[which, :, :levels] * multipliers[blocks, :levels]
        with_others = np.sqrt(self._loss.corrected_terms(plans)[:, blocks]) @ self._loss.joint_weights
        pruning = np.maximum(alone + np.sqrt(alone) * with_others[..., None], 0.0)
        is_free = random.random(with_others.shape) < random.random((len(starts), 1))
        is_present = plans.choices[:, blocks, None] == np.arange(levels)
        pruning = np.where(is_free[..., None] | is_present, pruning, np.inf)

        groups, first_layers = np.unique(tables.group, return_index=True)
        costs[:, first_layers[groups >= 0]] += pruning[:, groups[groups >= 0], :, None]
        return np.asarray(costs)

    def _uses(
        self, which: int, anchors: Genes, starts: Genes, traded: list[str], random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """[trade, layer, level, option]: each choice's use of the mix; and [trade]: the room for their sum.

        Each total counts as a share of the anchor's, so the anchor uses 1.
        """
        additive = self._additive
        tables = additive.all_tables[which]
        of_anchors = additive.totals(anchors[:, : len(additive.options)])
        mixes = random.dirichlet(np.full(len(traded), _MIX_CONCENTRATION), len(anchors))
        room = random.lognormal(0, _ROOM_SPREAD, len(anchors))
        uses = np.zeros((len(anchors), *tables.shape))
        points = np.column_stack(additive.points(starts))
        for deployment, load, layout in np.unique(points, axis=0).tolist():
            rows = np.flatnonzero((points == (deployment, load, layout)).all(axis=1))
            in_tables = deployment - additive.first_deployment[which]
            for column, total in enumerate(traded):
                parts, fixed = tables.least(
                    total, 1.0, in_tables, additive.loads[[load]], slice(layout, layout + 1)
                )
                of_anchor = of_anchors[total][rows]
                weights = mixes[rows, column] / np.where(of_anchor > 0, of_anchor, np.inf)
                uses[rows] += weights[:, None, None, None] * np.nan_to_num(parts, posinf=0.0)
                room[rows] -= weights * np.nan_to_num(fixed)
        return uses.swapaxes(2, 3), room
