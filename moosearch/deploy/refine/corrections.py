"""Correcting the tables by what has been measured: a Gaussian process on the logarithm of their error.

The *error* of a measurement is ``log(measured KL) - log(tables' loss)``. It is modelled as a sum of
independent normal parts::

    error = features(plan) @ weights    the factors of `error_factors`
          + offset                      the same for all measurements
          + difficulty(window)          the same for all plans on one window of text
          + residual(plan)              what the factors cannot explain; similar plans have similar ones
          + luck(plan, window)          like the residual, but on one window only

With ``K`` the covariance of the measured errors ``e``, the expected value of any part is its covariance with
the measurements times ``inverse(K) @ e``. The standard deviations of three parts are those of a small grid
that make the measurements likeliest (Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006,
chapters 2 and 5).
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.deploy.refine.error_factors import SMALLEST_KL, ErrorFactors, Predictor
from moosearch.deploy.refine.space import PlanSpace


class _Sizes(NamedTuple):
    """The hyperparameters, which the measurements choose."""

    #: What the deviations of all weights are multiplied by.
    weight_scale: float
    #: The standard deviations of a plan's residual, and of its luck on one window.
    residual: float
    luck: float


# The grid is a choice. Each point of it costs one solution of the system, in every round.
_GRID = [
    _Sizes(weight_scale, residual, luck)
    for weight_scale, residual, luck in itertools.product(
        (0.5, 1.0, 2.0), (0.02, 0.06), (0.03, 0.06, 0.12, 0.24)
    )
]
# These standard deviations are wide, a factor of e, so that the measurements alone decide those two parts.
_OFFSET_DEVIATION = 1.0
_DIFFICULTY_DEVIATION = 1.0
# Each measurement also has this variance by itself, a deviation of 1 %, which keeps ``K`` invertible.
_JITTER = 1e-4


@dataclass(frozen=True)
class Measurement:
    """One plan's KL on one window of text."""

    plan: tuple[int, ...]
    #: The number of the window.
    window: int
    kl: float


class Corrections:
    """What the ``measurements``, of which there may be none, say of the KL of every plan in ``space``."""

    def __init__(self, space: PlanSpace, measurements: list[Measurement]) -> None:
        factors = ErrorFactors(space)
        self._factors = factors
        plans = np.array([measurement.plan for measurement in measurements], np.intp)
        self._plans = plans.reshape(-1, len(space.options))
        windows = np.array([measurement.window for measurement in measurements], np.intp)
        log_kl = np.log([measurement.kl + SMALLEST_KL for measurement in measurements])
        self._errors = log_kl - factors.log_loss(self._plans)

        # Each feature is multiplied by its weight's deviation, so the weights here are standard normal.
        features = factors.features(self._plans) * factors.deviations
        # These four are [measurement, measurement].
        factor_covariance = features @ features.T
        similarity = factors.similarity(self._plans, self._plans)
        same_window = windows[:, None] == windows
        fixed_covariance = (
            _OFFSET_DEVIATION**2 + _DIFFICULTY_DEVIATION**2 * same_window + _JITTER * np.eye(len(windows))
        )

        def noise_covariance(sizes: _Sizes) -> Floats:
            """The covariance of all parts but the factors."""
            return np.asarray(
                fixed_covariance + similarity * (sizes.residual**2 + sizes.luck**2 * same_window)
            )

        def covariance(sizes: _Sizes) -> Floats:
            return np.asarray(sizes.weight_scale**2 * factor_covariance + noise_covariance(sizes))

        self._sizes = min(_GRID, key=lambda sizes: _negative_log_likelihood(self._errors, covariance(sizes)))
        self._features = self._sizes.weight_scale * features
        self._deviations = self._sizes.weight_scale * factors.deviations
        self._noise_cholesky = np.linalg.cholesky(noise_covariance(self._sizes))
        self._inverse_covariance = np.linalg.inv(covariance(self._sizes))

    def expected(self, plans: Genes) -> Floats:
        """[plan]: the expected logarithm of each plan's KL on new text, where difficulty and luck are 0."""
        coefficients = self._inverse_covariance @ self._errors
        weights = self._deviations * (self._features.T @ coefficients)
        with_factors = self._factors.predictor(weights)(plans)
        residual_covariance = self._sizes.residual**2 * self._factors.similarity(plans, self._plans)
        residual = residual_covariance @ coefficients
        offset = _OFFSET_DEVIATION**2 * coefficients.sum()
        return np.asarray(with_factors + residual + offset)

    def drawn(self, random: np.random.Generator, temperature: float) -> Predictor:
        """The tables with one random set of the factors that the measurements leave possible.

        ``temperature`` is 1 for a draw from the posterior, and 0 for its mean. The predictor leaves out the
        residual and the offset, so it serves to compare plans.

        Weights and noise are drawn from the prior, and the weights are then corrected by how far the errors
        that they imply are from the measured ones. That is Matheron's rule (Wilson and others, "Efficiently
        sampling functions from Gaussian process posteriors", 2020).
        """
        prior_weights = temperature * random.standard_normal(len(self._deviations))
        prior_noise = temperature * self._noise_cholesky @ random.standard_normal(len(self._errors))
        misfit = self._errors - self._features @ prior_weights - prior_noise
        weights = prior_weights + self._features.T @ (self._inverse_covariance @ misfit)
        return self._factors.predictor(self._deviations * weights)


def _negative_log_likelihood(errors: Floats, covariance: Floats) -> float:
    """How unlikely ``errors`` are under a normal distribution with mean 0, leaving out a constant."""
    squared_distance = errors @ np.linalg.solve(covariance, errors)
    _, log_determinant = np.linalg.slogdet(covariance)
    return float(squared_distance + log_determinant) / 2
