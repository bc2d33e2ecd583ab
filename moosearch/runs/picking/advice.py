"""What goes with a pick: the best plain format, the runners-up, and what looser limits would give."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from moosearch.runs.describing import describe_design, design_table
from moosearch.runs.design import Design
from moosearch.runs.picking.pick import describe_answer, with_price_of_safety
from moosearch.search import alternatives
from moosearch.search.alternatives import BestBaseline, Relaxation
from moosearch.search.batch import Batch
from moosearch.search.judge import Known
from moosearch.search.problem import Problem
from moosearch.search.recommendation import Recommendation
from moosearch.wording.answers import loosened_text

#: A mix that saves less than this share is not worth the hour that it takes to build.
_LEAST_SAVING = 0.02
_RUNNERS_UP = 3


class Advice:
    """Each part takes a search of its own, and is worked out when it is first asked for.

    Args:
        problem: The run's problem.
        answer: The pick.
        known: The run's front.
        keep: Names a design and saves it in the run, so that it can be exported.
    """

    def __init__(
        self, problem: Problem, answer: Recommendation, known: Known, keep: Callable[[Batch, Design], Design]
    ) -> None:
        self.need = answer.need
        self._problem, self._answer, self._known, self._keep = problem, answer, known, keep

    @cached_property
    def plain(self) -> Design | None:
        """The best plain format or preset that meets the need."""
        if self._baseline is None:
            return None
        found = self._baseline.recommendation.design
        return self._keep(found, replace(self._described(found), baseline=self._baseline.name))

    @property
    def saving(self) -> float | None:
        """The share of the plain design's number that the pick saves, or for one that is maximised, adds."""
        if self._baseline is None:
            return None
        return alternatives.gain(self._problem, self.need, self._baseline.recommendation, self._answer)

    @property
    def plain_will_do(self) -> bool:
        """Whether the mix saves too little to be worth building."""
        return self.saving is not None and self.saving < _LEAST_SAVING

    def recommended(self, pick: Design) -> Design:
        """What to deploy: ``pick``, or the plain design as an answer of its own where that will do."""
        if self._baseline is None or self.plain is None or not self.plain_will_do:
            return pick
        if self.plain.name == pick.name:
            return pick
        answer = with_price_of_safety(self._problem, self._baseline.recommendation, self._known)
        design = describe_answer(self._problem, answer, self._known)
        return replace(design, name=self.plain.name, baseline=self.plain.baseline)

    @cached_property
    def alternatives(self) -> pd.DataFrame:
        """The best design of each model, engine and hardware, from the pick down."""
        return design_table(self._problem, alternatives.leaders(self._problem, self._answer, self._known))

    @cached_property
    def runners_up(self) -> pd.DataFrame:
        """The first few `alternatives` after the pick."""
        return design_table(self._problem, self._leaders).iloc[1:]

    @cached_property
    def runner_up_designs(self) -> list[Design]:
        """The `runners_up`, saved in the run."""
        each = [self._leaders[row : row + 1] for row in range(1, len(self._leaders))]
        return [self._keep(found, self._described(found)) for found in each]

    @cached_property
    def relaxations(self) -> list[Relaxation]:
        return alternatives.relaxations(self._problem, self._answer, self._known)

    def to_dict(self) -> dict[str, Any]:
        plain = None
        if self.plain is not None:
            plain = self.plain.labels | self.plain.values | {"baseline": self.plain.baseline}
        binding_limits = [
            {
                "limit": str(relaxation.binding),
                "loosened": loosened_text(relaxation),
                "value": relaxation.value,
                "gain": relaxation.gain,
            }
            for relaxation in self.relaxations
        ]
        return {
            "plain": plain,
            "saving": self.saving,
            "runners_up": self.runners_up.to_dict("records"),
            "binding_limits": binding_limits,
        }

    @cached_property
    def _baseline(self) -> BestBaseline | None:
        return alternatives.best_baseline(self._problem, self.need)

    @cached_property
    def _leaders(self) -> Batch:
        return alternatives.leaders(self._problem, self._answer, self._known, 1 + _RUNNERS_UP)

    def _described(self, found: Batch) -> Design:
        return describe_design(self._problem, found.genes[0], found.values[0], limits=self.need.limits)
