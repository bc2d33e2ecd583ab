"""The back-of-envelope baseline: the size of the weights alone chooses the hardware."""

from .problem import TierProblem

__all__ = ["TierProblem"]
