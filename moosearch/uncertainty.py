"""How a real value may differ from its prediction."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from moosearch.arrays import Floats

#: The 90th and the 75th percentile of the standard normal distribution.
Z_90, _Z_75 = NormalDist().inv_cdf(0.9), NormalDist().inv_cdf(0.75)


@dataclass(frozen=True)
class Ratio:
    """The 10th and the 90th percentile of real over predicted."""

    low: float = 1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.low <= self.high < math.inf:
            raise ValueError("the percentiles of a ratio must be positive and in order")

    @classmethod
    def lognormal(cls, log_spread: float) -> "Ratio":
        return cls(math.exp(-Z_90 * log_spread), math.exp(Z_90 * log_spread))

    @classmethod
    def from_typical_error(cls, error: float) -> "Ratio":
        """For a prediction that is off by more than a factor of 1 + ``error`` half of the time."""
        return cls.lognormal(math.log1p(error) / _Z_75)

    @property
    def typical_error(self) -> float:
        return float((self.high / self.low) ** (_Z_75 / Z_90 / 2) - 1)


@dataclass(frozen=True)
class Uncertainty:
    """The distribution of one metric's real value, for each design in a batch.

    It is given by the 10th and the 90th percentile of a ratio, `low` and `high`, of which the greater is
    always the worse outcome. The ratio's logarithm is taken as normal on each side of its median, with a
    width for each, so it may be lopsided. Numbers with the same ``source`` err together, and those with
    different ones independently.

    >>> accuracy = Uncertainty("kl", np.array([0.5]), np.array([2.0]), "kept", 100.0)
    >>> accuracy.real(np.array([90.0]), accuracy.high).round(1).tolist()
    [81.0]
    """

    source: str
    low: Floats
    high: Floats
    #: How the ratio acts: a time grows ``times`` it, a rate falls ``over`` it, and the share of ``most`` that
    #: is ``kept`` is raised to its power.
    acts: Literal["times", "over", "kept"] = "times"
    #: The range that is possible.
    most: Floats | float = math.inf
    least: Floats | float = 0.0

    @property
    def rises_when_worse(self) -> bool:
        """True of a time, and false of a rate or an accuracy."""
        return self.acts == "times"

    @property
    def median(self) -> Floats:
        """The prediction, unless that lies near or past an end, as a biased one does."""
        span = self.high / self.low
        return np.asarray(np.clip(1.0, self.low * span**0.2, self.low * span**0.8))

    def ratio_at(self, deviations: float) -> Floats:
        """The ratio when things turn out so many standard deviations worse than the median."""
        end = self.high if deviations > 0 else self.low
        return np.asarray(self.median * (end / self.median) ** (abs(deviations) / Z_90))

    def real(self, predicted: Floats, ratio: Floats) -> Floats:
        """The metric's real value, if the ratio turns out to be ``ratio``."""
        if self.acts == "kept":
            return np.asarray(self.most * (predicted / self.most) ** ratio)
        real = predicted * ratio if self.acts == "times" else predicted / ratio
        return np.asarray(np.clip(real, np.minimum(self.least, predicted), np.maximum(self.most, predicted)))

    def deviations_to(self, predicted: Floats, value: float) -> Floats:
        """How many standard deviations worse than the median things must turn out to reach ``value``."""
        with np.errstate(all="ignore"):
            if self.acts == "kept":
                ratio = np.log(value / self.most) / np.minimum(np.log(predicted / self.most), -1e-300)
            else:
                ratio = value / predicted if self.acts == "times" else predicted / value
            distance = np.log(np.maximum(ratio, 0) / self.median)
            width = np.log(np.where(distance > 0, self.high / self.median, self.median / self.low))
            # Where nothing can change, a value that is just reached is never passed.
            deviations = np.nan_to_num(Z_90 * distance / width, nan=np.inf, posinf=np.inf, neginf=-np.inf)
        best, worst = (self.least, self.most) if self.acts == "times" else (self.most, self.least)
        sign = 1 if self.acts == "times" else -1
        is_past_worst = sign * value >= np.maximum(sign * worst, sign * predicted)
        is_past_best = sign * value < np.minimum(sign * best, sign * predicted)
        return np.where(is_past_worst, np.inf, np.where(is_past_best, -np.inf, deviations))
