"""The answer to a need, as values. `moosearch.wording` puts them into sentences."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from moosearch.search.batch import Batch
from moosearch.search.estimate import Estimate
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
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

    @classmethod
    def about(cls, problem: Problem, need: Need, gap: float | None) -> "Proof":
        metric = need.in_terms_of_loss(problem.metrics).metric
        return cls(gap, metric, problem.formulation.space.scope(need.conditions))

    def widened(self, value: float, worse_value: float) -> "Proof":
        """This proof about a design with ``value``, for one whose `metric` is ``worse_value``."""
        if self.gap is None or worse_value == value:
            return self
        if worse_value == 0:
            return replace(self, gap=None)
        return replace(self, gap=(self.gap * abs(value) + abs(worse_value - value)) / abs(worse_value))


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
    #: For the likeliest design, the chance that none has. The chance of ``need`` is then the one reached.
    wanted_chance: float | None = None
    #: For a stored answer, the chance that it had when it was picked.
    stored_chance: float | None = None

    @property
    def is_met(self) -> bool:
        return bool(self.design.violation[0] <= 0)

    @property
    def chance(self) -> float:
        """The probability that the real design fits, keeps up and meets all the limits."""
        if self.stored_chance is not None:
            return self.stored_chance
        return float(self.estimate.probability(self.need.limits)[0])

    @property
    def has_uncertain_limits(self) -> bool:
        if self.stored_chance is not None and self.stored_chance < 1:
            return True
        limits = (*self.estimate.requirements, *self.need.limits)
        return any(limit.metric.name in self.estimate.uncertainties for limit in limits)

    @property
    def risks(self) -> dict[Limit, float]:
        """The probability of missing each requirement and each limit, with the greatest first."""
        risks = {limit: float(risk[0]) for limit, risk in self.estimate.risks(self.need.limits).items()}
        return dict(sorted(risks.items(), key=lambda item: -item[1]))

    def value(self, metric: Metric) -> float:
        return float(self.estimate.nominal(metric.name)[0])

    def giving_way_to(self, simpler: "Recommendation") -> "Recommendation":
        """This answer with the design of ``simpler``. The proven gap grows by what that gives up."""
        proof = self.proof
        if proof is not None:
            proof = proof.widened(self.value(proof.metric), simpler.value(proof.metric))
        return replace(self, design=simpler.design, estimate=simpler.estimate, proof=proof)
