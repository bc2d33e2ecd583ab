"""Serving a language model on an inference engine."""

from .problem import ServingProblem
from .traffic_problem import TrafficProblem

__all__ = ["ServingProblem", "TrafficProblem"]
