"""The answer to a need, as values. `moosearch.wording` puts them into sentences."""

from dataclasses import dataclass
from typing import NamedTuple

from moosearch.search.batch import Batch
from moosearch.search.estimate import Estimate
from moosearch.search.metrics import Metric
from moosearch.search.need import Need
from moosearch.search.problem import Problem
from moosearch.search.space import Scope


@dataclass(frozen=True)
class Proof:
    """How far an answer can be from the best design, by the cost model's own numbers."""

    #: How much better the optimum can be, as a share of the answer's ``metric``. None if nothing is proven.
    gap: float | None
    #: The need's metric, or the loss from which that follows.
    metric: Metric
    #: What the bound covers.
    scope: Scope
    #: Whether the answer has a verifier's numbers. The bound then leaves out what only the verifier sees.
    is_verified: bool

    @classmethod
    def about(cls, problem: Problem, need: Need, gap: float | None) -> "Proof":
        formulation = problem.formulation
        metric = need.in_terms_of_loss(problem.metrics).metric
        return cls(gap, metric, formulation.space.scope(need.conditions), formulation.verifier is not None)


class OnPaper(NamedTuple):
    """The best design for the same need without its chance: what the safety was paid for with."""

    #: The need's metric.
    value: float
    chance: float


@dataclass(frozen=True)
class Recommendation:
    need: Need
    #: One design: the best, or if none meets the need, the one that comes nearest.
    design: Batch
    estimate: Estimate
    #: None for a design that was not searched for, such as the best baseline.
    proof: Proof | None = None
    #: Whether it is proven that no design meets the need.
    is_impossible: bool = False
    #: For a need with a chance.
    on_paper: OnPaper | None = None
    #: For a stored answer whose cost model is gone, the chance that it had.
    stored_chance: float | None = None

    @property
    def is_met(self) -> bool:
        return bool(self.design.violation[0] <= 0)

    @property
    def chance(self) -> float:
        """The probability that the real design meets all the limits."""
        if self.stored_chance is not None:
            return self.stored_chance
        return float(self.estimate.probability(self.need.limits)[0])

    @property
    def has_uncertain_limits(self) -> bool:
        if self.stored_chance is not None:
            return self.stored_chance < 1
        return any(limit.metric.name in self.estimate.uncertainties for limit in self.need.limits)

    def value(self, metric: Metric) -> float:
        return float(self.estimate.nominal(metric.name)[0])
