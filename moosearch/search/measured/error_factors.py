"""The ways in which the tables' loss may be wrong, as a model of the real loss with unknown *weights*.

Each term of a plan's loss (see `terms`) is taken to be off by a product of *factors*, whose logarithms are
weights. A term shares some factors with other terms, such as those of the same role or block, so one
measurement says something of many. Two pruned blocks may also cost more or less together than apart, which no
sum over layers can say. And the real loss need not grow in proportion to a sum: large errors compound, and
then saturate. With ``s`` a corrected term's share of their sum::

    z = log(sum over terms of term * exp(sum of the weights of the term's factors))
      + sum over pairs of blocks of sqrt(s1 * s2) * (weight of their distance + weight of the pair)

    log(real loss) = z + offset + sum over steps of weight * tanh(z - step)

`corrections` infers the weights from measurements.
"""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.search.measured.terms import LossTerms, Plans

#: This is added to a loss before its logarithm is taken. Single precision measures no smaller KL.
SMALLEST_LOSS = 1e-6

# The standard deviations of the weights before any measurement. 0.3 means a factor of about 1.35 either way.
# They are choices, and the measurements halve or double them all if that fits better (see `corrections`).
# A layer's rounding has one factor for each of these things that it shares with other layers:
_OF_A_ROLE = 0.3
_OF_A_ROLE_IN_A_FORMAT = 0.2
_OF_A_BLOCK = 0.25
_OF_A_LAYER = 0.25
_OF_A_LAYER_IN_A_FORMAT = 0.15
_OF_THE_ROUNDING_OF_A_MODEL = 0.15
# A block's pruning has one for each of these:
_OF_A_LEVEL = 0.3
_OF_A_BLOCK_AT_A_LEVEL = 0.2
_OF_ALL_PRUNING = 0.3
_OF_A_PRUNED_BLOCK = 0.3
_OF_THE_PRUNING_OF_A_MODEL = 0.15
# What a narrowed model loses as a whole has one that all such models share, and one of its own.
_OF_ALL_NARROWING = 0.4
_OF_A_NARROWED_MODEL = 0.25
# Two pruned blocks have one for their distance, which is the smaller the further apart they are, and one as
# that very pair.
_OF_ADJACENT_BLOCKS = 0.6
_OF_BLOCKS_TWO_APART = 0.3
_OF_A_PAIR = 0.25
# The offset's is wide, so that the measurements alone decide it.
_OF_THE_OFFSET = 1.0
_OF_A_STEP = 0.1
#: The steps lie at these logarithms of the loss, from a KL of 0.001 to one of 7.
_STEPS = np.arange(-7.0, 3.0)

# The pairs grow with the square of the blocks. In a deeper model than this, only near blocks are paired.
_MOST_BLOCKS_ALL_PAIRED = 48
_NEAR_DISTANCE = 4


class _Class(NamedTuple):
    """Sorts terms into classes, each of which shares a factor."""

    #: These broadcast to [tables, term, choice]. Terms with equal labels are in one class.
    labels: Indices | int
    deviation: float


class ErrorFactors:
    """One problem's weights, in order: those of terms, distances, pairs and steps, and the offset."""

    def __init__(self, terms: LossTerms) -> None:
        self.terms = terms
        #: [sharing, tables, term, choice]: the number of each of a choice's factors.
        self.factors_of_choice, term_deviations = _factors_of_terms(terms)

        first, second = np.triu_indices(terms.groups, 1)
        furthest = terms.groups if terms.groups <= _MOST_BLOCKS_ALL_PAIRED else _NEAR_DISTANCE
        is_paired = second - first <= furthest
        #: [pair]: its two blocks.
        self.first_block = first[is_paired]
        self.second_block = second[is_paired]
        #: [pair]: its band of distances, which shares a factor. The bands are 1, 2, 3 to 4, 5 to 8 and so on.
        self.band = np.ceil(np.log2(self.second_block - self.first_block)).astype(np.intp)
        self.band_count = int(self.band.max(initial=0)) + 1

        parts = [
            term_deviations,
            np.append(_OF_ADJACENT_BLOCKS, _OF_BLOCKS_TWO_APART / np.arange(1, self.band_count)),
            np.full(len(self.band), _OF_A_PAIR),
            np.full(len(_STEPS), _OF_A_STEP),
            np.array([_OF_THE_OFFSET]),
        ]
        #: [weight]: its standard deviation before any measurement.
        self.deviations = np.concatenate(parts)
        #: Where each part of the weights but the first starts.
        self.part_starts = np.cumsum([len(part) for part in parts[:-1]])


class _Evaluation(NamedTuple):
    """The steps of the formula at the top of this module."""

    #: [plan, term]
    shares: Floats
    #: [plan, block]: the part of the sum over pairs that each block is in. Each pair counts twice.
    of_pairs: Floats
    #: [plan, step]
    steps: Floats
    #: [plan]
    log_loss: Floats


class CorrectedLoss:
    """The loss of any plan, if the weights were ``weights``. With all of them 0, it is the tables' loss.

    ``surcharges``, which is [tables, term, choice], is added to the logarithm of each term.
    """

    def __init__(self, factors: ErrorFactors, weights: Floats, surcharges: Floats | float = 0.0) -> None:
        self._factors = factors
        self._terms = factors.terms
        of_terms, of_bands, of_pairs, self._step_weights, offset = np.split(weights, factors.part_starts)
        self._offset = float(offset[0])
        #: [tables, term, choice]: what each term is multiplied by.
        self.multipliers = np.exp(of_terms[factors.factors_of_choice].sum(axis=0) + surcharges)
        joint = np.zeros((self._terms.groups, self._terms.groups))
        joint[factors.first_block, factors.second_block] = of_bands[factors.band] + of_pairs
        #: [block, block]: the weight of each pair. It is symmetric.
        self.joint_weights = joint + joint.T

    def log_loss(self, plans: Plans) -> Floats:
        """[plan]: the logarithm of each plan's loss."""
        return self._evaluated(plans).log_loss

    def corrected_terms(self, plans: Plans) -> Floats:
        """[plan, term]: the terms, multiplied by their factors."""
        columns = np.arange(plans.choices.shape[1])
        return np.asarray(
            self._terms.of(plans) * self.multipliers[plans.which[:, None], columns, plans.choices]
        )

    def derivatives(self, plans: Plans) -> Floats:
        """[plan, weight]: how `log_loss` changes with each weight."""
        factors, blocks = self._factors, slice(self._terms.layers, -1)
        shares, of_pairs, steps, _ = self._evaluated(plans)
        # A larger term raises the sum, lowers the share of every pair, and raises that of its own pairs.
        by_term = shares * (1 - of_pairs.sum(axis=1, keepdims=True) / 2)
        by_term[:, blocks] += of_pairs / 2

        plan_count, factor_count = len(shares), factors.part_starts[0]
        columns = np.arange(shares.shape[1])
        factor_numbers = factors.factors_of_choice[:, plans.which[:, None], columns, plans.choices]
        cells = factor_numbers + factor_count * np.arange(plan_count)[:, None]
        repeated = np.broadcast_to(by_term, cells.shape)
        by_factor = np.bincount(cells.ravel(), repeated.ravel(), plan_count * factor_count)

        roots = np.sqrt(shares[:, blocks])
        by_pair = roots[:, factors.first_block] * roots[:, factors.second_block]
        by_band = by_pair @ (factors.band[:, None] == np.arange(factors.band_count))
        slope = 1 + (1 - steps**2) @ self._step_weights
        through_z = np.hstack([by_factor.reshape(plan_count, factor_count), by_band, by_pair])
        return np.hstack([slope[:, None] * through_z, steps, np.ones((plan_count, 1))])

    def similarity(self, plans: Plans, others: Plans) -> Floats:
        """[plan, other]: how much of two plans' losses comes from the same choices, from 0 to 1.

        It is the square of the sum of ``sqrt(s1 * s2)`` over the terms in which the two plans agree.
        """
        both = Plans(np.append(plans.which, others.which), np.vstack([plans.choices, others.choices]))
        _, term_count, choice_count = self.multipliers.shape
        cells = (both.which[:, None] * term_count + np.arange(term_count)) * choice_count + both.choices
        used_cells, column_of_cell = np.unique(cells, return_inverse=True)
        roots = np.zeros((len(cells), len(used_cells)))
        np.put_along_axis(
            roots, column_of_cell.reshape(cells.shape), np.sqrt(self._evaluated(both).shares), axis=1
        )
        count = len(plans.which)
        return np.square(roots[:count] @ roots[count:].T)

    def _evaluated(self, plans: Plans) -> _Evaluation:
        terms = self.corrected_terms(plans)
        total = terms.sum(axis=1) + SMALLEST_LOSS
        shares = terms / total[:, None]
        roots = np.sqrt(shares[:, self._terms.layers : -1])
        of_pairs = (roots @ self.joint_weights) * roots
        z = np.log(total) + of_pairs.sum(axis=1) / 2
        steps = np.tanh(z[:, None] - _STEPS)
        return _Evaluation(shares, of_pairs, steps, z + steps @ self._step_weights + self._offset)


def _factors_of_terms(terms: LossTerms) -> tuple[Indices, Floats]:
    """[sharing, tables, term, choice]: the number of each of a choice's factors; and their deviations."""
    all_tables = terms.additive.all_tables
    term_count = terms.layers + terms.groups + 1
    which, term, choice = np.indices((len(all_tables), term_count, terms.most_choices))
    # Layers of one kind have one shape and one role, such as the MLP's gate, so the kind serves as the role.
    # The blocks are numbered from 1, and 0 is for the layers outside.
    role, block = np.zeros((2, len(all_tables), term_count, 1), dtype=np.intp)
    for number, family in enumerate(terms.family):
        tables = all_tables[family]
        role[number, : len(tables.kind), 0] = tables.kind
        block[number, : len(tables.group), 0] = tables.group + 1
    family = terms.family[which]
    role = family * term_count + role
    layer = family * term_count + term
    term_and_choice = term * terms.most_choices + choice

    # A sharing has a class for the layers, one for the blocks and one for the last term. Where a kind of term
    # has fewer classes than there are sharings, it takes a factor that cannot differ from 1.
    unused = _Class(0, 0.0)
    sharings = [
        (_Class(role, _OF_A_ROLE), _Class(choice, _OF_A_LEVEL), _Class(0, _OF_ALL_NARROWING)),
        (_Class(block, _OF_A_BLOCK), _Class(0, _OF_ALL_PRUNING), _Class(which, _OF_A_NARROWED_MODEL)),
        (_Class(layer, _OF_A_LAYER), _Class(term, _OF_A_PRUNED_BLOCK), unused),
        (
            _Class(role * terms.most_choices + choice, _OF_A_ROLE_IN_A_FORMAT),
            _Class(term_and_choice, _OF_A_BLOCK_AT_A_LEVEL),
            unused,
        ),
        (_Class(which, _OF_THE_ROUNDING_OF_A_MODEL), _Class(which, _OF_THE_PRUNING_OF_A_MODEL), unused),
        (_Class(layer * terms.most_choices + choice, _OF_A_LAYER_IN_A_FORMAT), unused, unused),
    ]
    kinds_of_term = (slice(0, terms.layers), slice(terms.layers, -1), slice(-1, None))

    factors_of_choice = np.zeros((len(sharings), *which.shape), dtype=np.intp)
    deviations: list[float] = []
    for factors, sharing in zip(factors_of_choice, sharings, strict=True):
        for of_kind, (labels, deviation) in zip(kinds_of_term, sharing, strict=True):
            labels_of_kind = np.broadcast_to(labels, which.shape)[:, of_kind]
            classes, class_numbers = np.unique(labels_of_kind, return_inverse=True)
            factors[:, of_kind] = len(deviations) + class_numbers.reshape(labels_of_kind.shape)
            deviations += [deviation] * len(classes)
    return factors_of_choice, np.array(deviations)
