"""Correcting the tables by what has been measured: a Gaussian process on the logarithm of their error.

Each term of a plan's loss is taken to be off by a factor. Terms share parts of that factor with others of the
same role, block or format, so one measurement says something of many. Two pruned blocks also cost more or
less together than apart, which no sum over layers can say.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.deploy.refine.space import PlanSpace

# Standard deviations of the logarithm of a factor, before any measurement, by what shares it.
_OF_A_ROLE, _OF_A_FORMAT, _OF_A_BLOCK, _OF_A_LAYER = 0.3, 0.15, 0.25, 0.25
_OF_A_LEVEL, _OF_A_PRUNED_BLOCK, _OF_A_BLOCKS_LEVEL = 0.3, 0.3, 0.2
# Of the joint cost of two pruned blocks, as a share of the geometric mean of their own costs.
_OF_ADJACENT_BLOCKS, _OF_A_DISTANCE, _OF_A_PAIR = 0.6, 0.3, 0.25
_MOST_BLOCKS_PAIRED = 48
_OF_A_WINDOW, _OF_ALL = 1.0, 1.0
# The measurements choose among these: a factor on the deviations above, the deviation of what they cannot
# explain of a plan, and that of a plan's luck on one window.
_SCALES, _UNEXPLAINED, _LUCK = (0.5, 1.0, 2.0), (0.02, 0.06), (0.03, 0.06, 0.12, 0.24)
_JITTER = 1e-4
SMALLEST_KL = 1e-9

#: Given plans, the logarithm of each one's KL.
Predictor = Callable[[Genes], Floats]


@dataclass(frozen=True)
class Measurement:
    """One plan's KL on one window of text."""

    plan: tuple[int, ...]
    window: int
    kl: float


class _Features:
    """The share of a plan's loss that each factor multiplies."""

    def __init__(self, space: PlanSpace) -> None:
        self._space, tables = space, space.tables
        layers, blocks, width = space.layers, len(tables.levels), int(space.options.max())
        gene, option = np.indices((layers + blocks, width))
        kind, group = (np.append(row, np.zeros(blocks, int))[:, None] for row in (tables.kind, tables.group))
        # For each way of sharing: the labels of a layer's options and of a block's, and their deviations.
        sharings: list[tuple[Indices, Indices | int, float, float]] = [
            (kind, option, _OF_A_ROLE, _OF_A_LEVEL),
            (kind * width + option, gene * width + option, _OF_A_FORMAT, _OF_A_BLOCKS_LEVEL),
            (group + 1, 0, _OF_A_BLOCK, _OF_A_LEVEL),
            (gene, gene, _OF_A_LAYER, _OF_A_PRUNED_BLOCK),
        ]
        factors, spreads = [], list[float]()
        for of_layer, of_block, layer_spread, block_spread in sharings:
            labels, factor = np.unique(np.where(gene < layers, of_layer, -1 - of_block), return_inverse=True)
            factors.append(len(spreads) + factor.reshape(gene.shape))
            spreads += np.where(labels >= 0, layer_spread, block_spread).tolist()
        #: [sharing, gene, option]
        self._factors = np.array(factors)
        self._term_factors = len(spreads)
        first, second = np.triu_indices(blocks, 1)
        is_near = second - first <= (blocks if blocks <= _MOST_BLOCKS_PAIRED else 4)
        self._first, self._second = first[is_near], second[is_near]
        # Distances of 1, 2, 3 to 4, 5 to 8 and so on share a factor.
        self._band = np.ceil(np.log2(self._second - self._first)).astype(np.intp)
        bands = int(self._band.max(initial=0)) + 1
        spreads += [_OF_ADJACENT_BLOCKS, *(_OF_A_DISTANCE / np.arange(1, bands)).tolist()]
        self.spreads = np.array([*spreads, *[_OF_A_PAIR] * len(self._band)])
        self._bands = bands

    def shares(self, plans: Genes) -> tuple[Floats, Floats]:
        """The logarithm of the tables' loss, and each term's share of it."""
        terms = self._space.terms(plans)
        total = terms.sum(axis=1) + SMALLEST_KL
        return np.log(total), terms / total[:, None]

    def matrix(self, plans: Genes) -> Floats:
        shares, count = self.shares(plans)[1], len(plans)
        own = np.zeros((count, self._term_factors))
        for factors in self._factors:
            np.add.at(own, (np.arange(count)[:, None], factors[np.arange(plans.shape[1]), plans]), shares)
        roots = np.sqrt(shares[:, self._space.layers :])
        pairs = roots[:, self._first] * roots[:, self._second]
        return np.hstack([own, pairs @ (self._band[:, None] == np.arange(self._bands)), pairs])

    def predictor(self, weights: Floats) -> Predictor:
        """What ``matrix(plans) @ weights`` adds to the tables, worked out without that matrix."""
        by_choice, layers = weights[self._factors].sum(axis=0), self._space.layers
        by_band, by_pair = np.split(weights[self._term_factors :], [self._bands])
        joint = np.zeros((len(by_choice) - layers,) * 2)
        joint[self._first, self._second] = by_band[self._band] + by_pair

        def predict(plans: Genes) -> Floats:
            logarithm, shares = self.shares(plans)
            roots = np.sqrt(shares[:, layers:])
            own = (shares * by_choice[np.arange(plans.shape[1]), plans]).sum(axis=1)
            return np.asarray(logarithm + own + ((roots @ joint) * roots).sum(axis=1))

        return predict

    def likeness(self, plans: Genes, others: Genes) -> Floats:
        """From 0 to 1: how much of two plans' losses comes from the same choices."""
        roots, other_roots = (np.sqrt(self.shares(each)[1]) for each in (plans, others))
        cosines = [((plan == others) * other_roots) @ own for plan, own in zip(plans, roots, strict=True)]
        return np.asarray(np.square(cosines).reshape(len(plans), len(others)))


class Corrections:
    """What ``measurements`` say of every plan's KL."""

    def __init__(self, space: PlanSpace, measurements: list[Measurement]) -> None:
        self._features = features = _Features(space)
        self._plans = np.array([each.plan for each in measurements], np.intp).reshape(-1, len(space.options))
        windows: Indices = np.array([each.window for each in measurements], np.intp)
        measured = np.log([each.kl + SMALLEST_KL for each in measurements])
        self._errors = measured - features.shares(self._plans)[0]
        self._matrix = features.matrix(self._plans) * features.spreads
        explained, likeness = self._matrix @ self._matrix.T, features.likeness(self._plans, self._plans)
        same_window = windows[:, None] == windows
        common = _OF_ALL**2 + _OF_A_WINDOW**2 * same_window + _JITTER * np.eye(len(windows))

        def noise(unexplained: float, luck: float) -> Floats:
            return np.asarray(common + likeness * (unexplained**2 + luck**2 * same_window))

        def surprise(choice: tuple[float, float, float]) -> float:
            covariance = choice[0] ** 2 * explained + noise(*choice[1:])
            misfit = self._errors @ np.linalg.solve(covariance, self._errors)
            return float(misfit + np.linalg.slogdet(covariance)[1])

        scale, self._unexplained, luck = min(itertools.product(_SCALES, _UNEXPLAINED, _LUCK), key=surprise)
        self._matrix, self._spreads = scale * self._matrix, scale * features.spreads
        self._noise_root = np.linalg.cholesky(noise(self._unexplained, luck))
        self._precision = np.linalg.inv(scale**2 * explained + noise(self._unexplained, luck))

    def expected(self, plans: Genes) -> Floats:
        """The logarithm of each plan's KL on new text."""
        pulls = self._precision @ self._errors
        explained = self._features.predictor(self._spreads * (self._matrix.T @ pulls))(plans)
        unexplained = self._unexplained**2 * self._features.likeness(plans, self._plans) @ pulls
        return np.asarray(explained + unexplained + _OF_ALL**2 * pulls.sum())

    def drawn(self, random: np.random.Generator, boldness: float) -> Predictor:
        """Tables as they may be. ``boldness`` is 1 for a draw from the posterior, and 0 for its mean."""
        guess = boldness * random.standard_normal(len(self._spreads))
        noise = boldness * self._noise_root @ random.standard_normal(len(self._errors))
        weights = guess + self._matrix.T @ (self._precision @ (self._errors - self._matrix @ guess - noise))
        return self._features.predictor(self._spreads * weights)
