"""Whether to deploy separate prefill and decode pools, or a single pool that does both.

Two pools are more to run, with a router and a fast link between them, and their numbers are less sure. So
where a config leaves the choice open, they must win by more than a little.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from moosearch.runs.specification import Specification
from moosearch.search import alternatives
from moosearch.search.need import Condition, Need
from moosearch.search.problem import Problem
from moosearch.search.recommendation import Recommendation
from moosearch.search.solve import solve

_LABEL = "disaggregated"


def same_pools(problem: Problem, answer: Recommendation) -> list[Condition]:
    """The condition that a design has as many pools as ``answer``, where the run has a choice."""
    choice = OnePoolOrTwo(problem, answer)
    return [_condition(two_pools=choice.has_two_pools)] if choice.has_a_choice else []


def _condition(*, two_pools: bool) -> Condition:
    return Condition(_LABEL, "==", "true" if two_pools else "false")


class OnePoolOrTwo:
    """Sets ``optimum``, the best design for a need, beside the best one with the other number of pools."""

    def __init__(self, problem: Problem, optimum: Recommendation) -> None:
        self._problem, self._optimum = problem, optimum

    @cached_property
    def has_a_choice(self) -> bool:
        """Whether the run has designs of both kinds, and the need says nothing of the pools."""
        spellings = self._problem.formulation.space.fixable_labels().get(_LABEL)
        labels = [condition.label for condition in self._optimum.need.conditions]
        is_settled = any(label == _LABEL or label.startswith("prefill_") for label in labels)
        return isinstance(spellings, Mapping) and len(spellings) > 1 and not is_settled

    @cached_property
    def lead(self) -> Recommendation:
        """The answer to give."""
        optimum = self._optimum
        if not self.has_a_choice or not self.has_two_pools or self._is_worth_two_pools(self._rival):
            return optimum
        single = solve(self._problem, self._need_with(two_pools=False))
        return optimum.giving_way_to(single) if single.is_met else optimum

    @property
    def need_of_lead(self) -> Need:
        """The need, with the condition of one pool if two have been passed over."""
        return self._optimum.need if self.lead is self._optimum else self._need_with(two_pools=False)

    @property
    def other(self) -> Recommendation | None:
        """Where there is a choice, the best design of the kind that `lead` is not, if one meets the need."""
        if not self.has_a_choice:
            return None
        return self._rival if self.lead is self._optimum else self._optimum

    @cached_property
    def has_two_pools(self) -> bool:
        decoded = self._problem.formulation.space.decode(self._optimum.design.genes[0])
        return isinstance(decoded, Specification) and bool(decoded.deployment and decoded.deployment.prefill)

    @cached_property
    def _rival(self) -> Recommendation | None:
        """The best design of the kind that the optimum is not."""
        found = solve(self._problem, self._need_with(two_pools=not self.has_two_pools), roughly=True)
        return found if found.is_met else None

    def _need_with(self, *, two_pools: bool) -> Need:
        need = self._optimum.need
        return replace(need, conditions=(*need.conditions, _condition(two_pools=two_pools)))

    def _is_worth_two_pools(self, single: Recommendation | None) -> bool:
        if single is None:
            return True
        gain = alternatives.gain(self._problem, self._optimum.need, single, self._optimum)
        return gain >= alternatives.WORTHWHILE_GAIN
