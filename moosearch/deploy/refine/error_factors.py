"""The ways in which the tables' loss may be wrong, as a linear model of its logarithm.

Each term of a plan's loss (see `space`) is taken to be off by a product of *factors*. A term shares some of
them with other terms, such as those of the same role or block, so one measurement says something of many.
Two pruned blocks may also cost more or less together than apart, which no sum over layers can say.

Let ``s`` be a term's share of the tables' loss, and a *weight* the logarithm of a factor. To first order::

    log(real KL) = log(tables' loss)
                 + sum over terms of s * (sum of the weights of the term's factors)
                 + sum over pairs of blocks of sqrt(s1 * s2) * (weight of their distance + weight of the pair)

That is linear in the weights, which `corrections` infers from measurements.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.deploy.refine.space import PlanSpace

#: This is added to a KL before its logarithm is taken.
SMALLEST_KL = 1e-9

# The standard deviations of the weights before any measurement. 0.3 means a factor of about 1.35 either way.
# They are choices, and the measurements halve or double them all if that fits better (see `corrections`).
# A layer's rounding has one factor for each of these things that it shares with other layers:
_OF_A_ROLE = 0.3
_OF_A_ROLE_IN_A_FORMAT = 0.15
_OF_A_BLOCK = 0.25
_OF_A_LAYER = 0.25
# A block's pruning has one for each of these:
_OF_A_LEVEL = 0.3
_OF_A_BLOCK_AT_A_LEVEL = 0.2
_OF_ALL_PRUNING = 0.3
_OF_A_PRUNED_BLOCK = 0.3
# Two pruned blocks have one for their distance, which is the smaller the further apart they are, and one as
# that very pair.
_OF_ADJACENT_BLOCKS = 0.6
_OF_BLOCKS_TWO_APART = 0.3
_OF_A_PAIR = 0.25

# The pairs grow with the square of the blocks. In a deeper model than this, only near blocks are paired.
_MOST_BLOCKS_ALL_PAIRED = 48
_NEAR_DISTANCE = 4

#: Given plans, the logarithm of each one's KL.
Predictor = Callable[[Genes], Floats]


class _Sharing(NamedTuple):
    """One way to sort choices into classes, each of which shares a factor.

    The labels broadcast to [gene, option], and choices with equal labels are in one class. Layers and blocks
    never share a class.
    """

    layer_labels: Indices
    layer_deviation: float
    block_labels: Indices | int
    block_deviation: float


class ErrorFactors:
    """The factors of one space. Their weights stand in this order: the terms', the distances', the pairs'."""

    def __init__(self, space: PlanSpace) -> None:
        self._space = space
        #: [sharing, gene, option]: the number of each of a choice's factors.
        self._factors_of_choice, term_deviations = _factors_of_terms(space)
        self._term_factor_count = len(term_deviations)

        block_count = len(space.tables.levels)
        first, second = np.triu_indices(block_count, 1)
        is_paired = second - first <= (
            block_count if block_count <= _MOST_BLOCKS_ALL_PAIRED else _NEAR_DISTANCE
        )
        #: [pair]: its two blocks.
        self._first_block = first[is_paired]
        self._second_block = second[is_paired]
        #: [pair]: its band of distances, which shares a factor. The bands are 1, 2, 3 to 4, 5 to 8 and so on.
        self._band = np.ceil(np.log2(self._second_block - self._first_block)).astype(np.intp)
        self._band_count = int(self._band.max(initial=0)) + 1

        band_deviations = np.append(
            _OF_ADJACENT_BLOCKS, _OF_BLOCKS_TWO_APART / np.arange(1, self._band_count)
        )
        pair_deviations = np.full(len(self._band), _OF_A_PAIR)
        #: [factor]: the standard deviation of its weight before any measurement.
        self.deviations = np.concatenate([term_deviations, band_deviations, pair_deviations])

    def log_loss(self, plans: Genes) -> Floats:
        """[plan]: the logarithm of the tables' loss."""
        log_loss, _ = self._log_loss_and_shares(plans)
        return log_loss

    def features(self, plans: Genes) -> Floats:
        """[plan, factor]: what each weight is multiplied by in the logarithm of each plan's KL."""
        _, shares = self._log_loss_and_shares(plans)
        rows = np.arange(len(plans))[:, None]
        genes = np.arange(plans.shape[1])
        of_terms = np.zeros((len(plans), self._term_factor_count))
        for factor_of_choice in self._factors_of_choice:
            np.add.at(of_terms, (rows, factor_of_choice[genes, plans]), shares)
        block_roots = np.sqrt(shares[:, self._space.layers :])
        of_pairs = block_roots[:, self._first_block] * block_roots[:, self._second_block]
        is_in_band = self._band[:, None] == np.arange(self._band_count)
        return np.hstack([of_terms, of_pairs @ is_in_band, of_pairs])

    def predictor(self, weights: Floats) -> Predictor:
        """``log_loss(plans) + features(plans) @ weights``, as a function that does not build the features."""
        # [gene, option]
        weight_of_choice = weights[self._factors_of_choice].sum(axis=0)
        band_weights, pair_weights = np.split(weights[self._term_factor_count :], [self._band_count])
        block_count = len(self._space.tables.levels)
        joint_weights = np.zeros((block_count, block_count))
        joint_weights[self._first_block, self._second_block] = band_weights[self._band] + pair_weights

        def predict(plans: Genes) -> Floats:
            log_loss, shares = self._log_loss_and_shares(plans)
            of_terms = (shares * weight_of_choice[np.arange(plans.shape[1]), plans]).sum(axis=1)
            block_roots = np.sqrt(shares[:, self._space.layers :])
            of_pairs = ((block_roots @ joint_weights) * block_roots).sum(axis=1)
            return np.asarray(log_loss + of_terms + of_pairs)

        return predict

    def similarity(self, plans: Genes, others: Genes) -> Floats:
        """[plan, other]: how much of two plans' losses comes from the same choices, from 0 to 1.

        It is the square of the sum of ``sqrt(s1 * s2)`` over the genes in which the two plans agree.
        """
        roots = np.sqrt(self._log_loss_and_shares(plans)[1])
        other_roots = np.sqrt(self._log_loss_and_shares(others)[1])
        overlap = np.empty((len(plans), len(others)))
        for row, plan in enumerate(plans):
            overlap[row] = np.where(plan == others, other_roots, 0.0) @ roots[row]
        return np.square(overlap)

    def _log_loss_and_shares(self, plans: Genes) -> tuple[Floats, Floats]:
        """[plan]: the logarithm of the tables' loss; and [plan, gene]: each term's share of that loss."""
        terms = self._space.terms(plans)
        loss = terms.sum(axis=1) + SMALLEST_KL
        return np.log(loss), terms / loss[:, None]


def _factors_of_terms(space: PlanSpace) -> tuple[Indices, Floats]:
    """[sharing, gene, option]: the number of each of a choice's factors; and [factor]: their deviations."""
    tables = space.tables
    most_options = int(space.options.max())
    # For a block's gene, the option is its level.
    gene, option = np.indices((len(space.options), most_options))
    unused_for_blocks = np.zeros(len(tables.levels), dtype=int)
    # Layers of one kind have one shape and one role, such as the MLP's gate, so the kind serves as the role.
    # The blocks are numbered from 1, and 0 is for the layers outside.
    role = np.append(tables.kind, unused_for_blocks)[:, None]
    block = np.append(tables.group + 1, unused_for_blocks)[:, None]
    sharings = [
        _Sharing(role, _OF_A_ROLE, option, _OF_A_LEVEL),
        _Sharing(
            role * most_options + option,
            _OF_A_ROLE_IN_A_FORMAT,
            gene * most_options + option,
            _OF_A_BLOCK_AT_A_LEVEL,
        ),
        _Sharing(block, _OF_A_BLOCK, 0, _OF_ALL_PRUNING),
        _Sharing(gene, _OF_A_LAYER, gene, _OF_A_PRUNED_BLOCK),
    ]

    factors_of_choice = []
    deviations: list[float] = []
    for sharing in sharings:
        # Blocks' labels are made negative, which keeps them apart from the layers'.
        labels = np.where(gene < space.layers, sharing.layer_labels, -1 - sharing.block_labels)
        classes, class_of_choice = np.unique(labels, return_inverse=True)
        factors_of_choice.append(len(deviations) + class_of_choice.reshape(labels.shape))
        deviations += np.where(classes >= 0, sharing.layer_deviation, sharing.block_deviation).tolist()
    return np.array(factors_of_choice), np.array(deviations)
