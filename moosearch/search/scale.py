"""Putting objectives of unlike units and ranges on one scale.

Distances, grids and hypervolumes all work on *positions*, which run from 0 at an objective's best score to 1
at its worst. Costs and losses span orders of magnitude, so on a linear scale the whole good end of a front
would be one point. A position is therefore the mean of a linear and a logarithmic one::

    linear      = (score - best) / (worst - best)
    logarithmic = (log(score) - log(best)) / (log(worst) - log(best))
    position    = (linear + logarithmic) / 2

An objective whose scores have both signs has no logarithm, and its position is the linear one.
"""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.search.metrics import BLANK_RANK

# This share of an objective's largest score is added before the logarithm is taken, so that a score of 0 has
# one. It is a choice, by which the logarithmic half tells five orders of magnitude apart.
_LOG_OFFSET_SHARE = 1e-5
# The offset stays above 0 even if every score is 0.
_LEAST_LOG_OFFSET = 1e-300
# A blank score, such as a cost without a price, lies past the worst but inside the hypervolume's reference
# point of 1.1. Its design then still counts for its other objectives.
_BLANK_POSITION = 1.05


@dataclass(frozen=True)
class Scale:
    """Maps scores, [design, objective], to positions of the same shape."""

    #: [objective]: the scores at the positions 0 and 1.
    best: Floats
    worst: Floats

    @staticmethod
    def of(scores: Floats) -> "Scale":
        """The scale from the best to the worst of ``scores``, leaving blanks out."""
        is_known = scores < BLANK_RANK
        best = np.where(is_known.any(axis=0), scores.min(axis=0), 0.0)
        worst_known = np.where(is_known, scores, -np.inf).max(axis=0)
        return Scale(best, np.maximum(worst_known, best))

    def __call__(self, scores: Floats) -> Floats:
        """The position of each score.

        >>> Scale(np.array([1.0]), np.array([100.0]))(np.array([[1.0], [10.0], [100.0]])).round(2).ravel()
        array([0. , 0.3, 1. ])
        """
        # A maximised objective arrives negated, so it is turned back before its logarithm is taken.
        sign = np.where(self.worst < 0, -1.0, 1.0)
        ends = np.array([self.best, self.worst])
        offset = _LOG_OFFSET_SHARE * np.abs(ends).max(axis=0) + _LEAST_LOG_OFFSET
        log_scores = np.log(np.maximum(sign * scores, 0.0) + offset)
        log_best, log_worst = np.log(np.maximum(sign * ends, 0.0) + offset)

        linear = _share_of_the_way(scores, self.best, self.worst)
        logarithmic = _share_of_the_way(log_scores, log_best, log_worst)
        has_one_sign = (self.best >= 0) | (self.worst < 0)
        positions = np.where(has_one_sign, (linear + logarithmic) / 2, linear)
        return np.where(scores < BLANK_RANK, positions, _BLANK_POSITION)

    def linear(self, scores: Floats) -> Floats:
        """The linear position of each score, without the logarithmic half."""
        positions = _share_of_the_way(scores, self.best, self.worst)
        return np.where(scores < BLANK_RANK, positions, _BLANK_POSITION)


def _share_of_the_way(values: Floats, start: Floats, end: Floats) -> Floats:
    """How far each value lies from ``start`` towards ``end``. It is 0 in a column where those are equal."""
    width = end - start
    return np.asarray((values - start) / np.where(width == 0, np.inf, width))


def knee(scores: Floats) -> int:
    """The row that is nearest to the best of every objective at once, on the `Scale` of ``scores``."""
    scale = Scale.of(scores)
    squared_distances = (scale(scores) ** 2).sum(axis=1)
    return int(squared_distances.argmin())
