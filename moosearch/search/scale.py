"""Putting objectives of unlike units and ranges on one scale."""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.search.metrics import BLANK_RANK

# On the logarithmic half of the scale, values under this share of the largest are not told apart.
_SMALLEST_SHARE = 1e-5
_BLANK_POSITION = 1.05


@dataclass(frozen=True)
class Scale:
    """Maps each objective's ``best`` to 0 and its ``worst`` to 1, half linearly and half logarithmically.

    Costs and losses span orders of magnitude, so on a linear scale alone the good end would be one point.
    """

    best: Floats
    worst: Floats

    @staticmethod
    def of(scores: Floats) -> "Scale":
        known = scores < BLANK_RANK
        best = np.where(known.any(axis=0), scores.min(axis=0), 0.0)
        return Scale(best, np.maximum(np.where(known, scores, -np.inf).max(axis=0), best))

    def __call__(self, scores: Floats) -> Floats:
        """The position of each score. A blank lies just past the worst.

        >>> Scale(np.array([1.0]), np.array([100.0]))(np.array([[1.0], [10.0], [100.0]])).round(2).ravel()
        array([0. , 0.3, 1. ])
        """
        ends = np.array([self.best, self.worst])
        linear = _between(scores, ends)
        # A maximised objective arrives negated; its logarithm is taken of its own, positive value.
        sign = np.where(self.worst < 0, -1.0, 1.0)
        offset = _SMALLEST_SHARE * np.abs(ends).max(axis=0) + 1e-300
        logged, logged_ends = (np.log(np.maximum(sign * part, 0.0) + offset) for part in (scores, ends))
        has_one_sign = (self.best >= 0) | (self.worst < 0)
        position = np.where(has_one_sign, (linear + _between(logged, logged_ends)) / 2, linear)
        return np.where(scores < BLANK_RANK, position, _BLANK_POSITION)

    def linear(self, scores: Floats) -> Floats:
        """The position of each score on the linear half alone."""
        position = _between(scores, np.array([self.best, self.worst]))
        return np.where(scores < BLANK_RANK, position, _BLANK_POSITION)


def _between(values: Floats, ends: Floats) -> Floats:
    width = ends[1] - ends[0]
    return np.asarray((values - ends[0]) / np.where(width == 0, np.inf, width))


def knee(scores: Floats) -> int:
    """The row nearest to the best of every objective at once, on the rows' own `Scale`."""
    return int((Scale.of(scores)(scores) ** 2).sum(axis=1).argmin())
