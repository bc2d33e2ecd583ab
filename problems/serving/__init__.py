"""Serving a language model on an inference engine."""

from .problem import ServingProblem

__all__ = ["ServingProblem"]
