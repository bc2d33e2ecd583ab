"""Whether to deploy a narrowed model, or the best design that keeps every channel and expert.

A narrowed model's KL is far less sure than a rounded one's, since it turns on the text. Where a need limits
the KL, that is part of the design's chance. Where a need is for the least KL, the narrowed design must still
be ahead when each design's error goes as far against it as the need's chance allows for.
"""

from dataclasses import replace
from functools import cached_property

from moosearch.runs.specification import Specification
from moosearch.search import alternatives
from moosearch.search.need import Condition
from moosearch.search.problem import Problem
from moosearch.search.recommendation import Recommendation
from moosearch.search.solve import solve

_NOTHING_REMOVED = (Condition("mlp_kept", "==", 1), Condition("experts_kept", "==", 1))


class PrunedOrWhole:
    """Sets ``optimum``, the best design for a need, beside the best one that is not narrowed."""

    def __init__(self, problem: Problem, optimum: Recommendation) -> None:
        self._problem, self.optimum = problem, optimum

    @cached_property
    def is_narrowed(self) -> bool:
        decoded = self._problem.formulation.space.decode(self.optimum.design.genes[0])
        return isinstance(decoded, Specification) and decoded.model.is_narrowed

    @cached_property
    def has_a_choice(self) -> bool:
        """Whether the optimum is narrowed, although the run and the need also allow a whole model."""
        if not self.is_narrowed:
            return False
        scope = self._problem.formulation.space.scope([*self.optimum.need.conditions, *_NOTHING_REMOVED])
        return bool(scope.get("engine"))

    @cached_property
    def whole(self) -> Recommendation | None:
        """Where there is a choice, the best design that is not narrowed, if any meets the need."""
        if not self.has_a_choice:
            return None
        need = self.optimum.need
        found = solve(self._problem, replace(need, conditions=(*need.conditions, *_NOTHING_REMOVED)))
        return found if found.is_met else None

    @cached_property
    def lead(self) -> Recommendation:
        """The answer to give. Limits on paper ask for the optimum on paper."""
        if self.optimum.need.chance is None or self.whole is None or self._is_worth_it(self.whole):
            return self.optimum
        return self.optimum.giving_way_to(self.whole)

    def _is_worth_it(self, whole: Recommendation) -> bool:
        need, uncertainties = self.optimum.need, self.optimum.estimate.uncertainties
        assert need.chance is not None
        if alternatives.gain(self._problem, need, whole, self.optimum) < alternatives.WORTHWHILE_GAIN:
            return False
        of_objective = uncertainties.get(need.metric.name)
        if of_objective is None or of_objective.source != uncertainties["kl"].source:
            return True
        share = 1 - need.chance if need.maximize else need.chance
        if_narrowed = self.optimum.estimate.quantile(need.metric.name, share)
        return bool(need.rank(if_narrowed) < need.rank(whole.estimate.quantile(need.metric.name, share)))
