"""The config keys of the problem tiers, and what a run stores of them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from moosearch.accuracy.loading import choices_sensitivity
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Genes
from moosearch.design.choices import LayerChoices, searched_choices, single_choice
from moosearch.design.engines import load_engine
from moosearch.errors import blame
from moosearch.inputs.schema import Many, One, Schema, Text
from moosearch.models.load import load_language_model
from moosearch.search.configurable import Choice, FormulatedProblem, Inputs
from moosearch.search.problem import Formulation
from moosearch.simulators.tiers import SPEEDUPS

from ..demand import WITHOUT_DEMAND, Demand
from ..dropping import DEFAULT_DROPPED_SHARE, DroppedShare
from .cost_model import TierCostModel
from .proposer import TierProposer
from .space import TierSpace


class TierSettings(Schema):
    path_keys: ClassVar[tuple[str, ...]] = ("model", "sensitivity")

    model: One[Text] = Field(description="a catalogue name, Hub id, config.json, folder or .gguf")
    requests_per_second: Demand = None
    precisions: Many[Text] | None = Field(None, description="default: FP32, FP16, INT8, INT4")
    pruning: Many[Text] | None = Field(None, description="default: none, low, medium, high, drop")
    max_dropped_share: DroppedShare = DEFAULT_DROPPED_SHARE
    sensitivity: Text | None = Field(None, description="from `moosearch profile`; default: a prior")


@dataclass(frozen=True)
class TierInputs:
    choices: LayerChoices
    sensitivity: Sensitivity


class TierProblem(FormulatedProblem[TierSettings]):
    """A format for each layer and a pruning level for each block, on the smallest tier that holds them."""

    settings_type = TierSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        settings, engine = self.settings, load_engine("generic")
        with blame("model"):
            model = load_language_model(settings.model)
        choices = searched_choices(model, engine, settings.precisions or list(SPEEDUPS), settings.pruning)
        with blame("sensitivity"):
            sensitivity = choices_sensitivity(choices, settings.sensitivity)
        return Inputs.of(TierInputs(choices, sensitivity), {"kl": sensitivity.kl_table(choices)})

    def formulate(self) -> Formulation:
        self.stored = self.inputs.read(TierInputs)
        space = TierSpace(self.stored.choices, self.stored.sensitivity, self.inputs.arrays["kl"])
        model = TierCostModel(space, self.settings.max_dropped_share, self.settings.requests_per_second)
        return Formulation(space, model, TierProposer(model))

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["TierProblem", Genes]:
        widest: dict[str, Any] = {"precisions": list(load_engine("generic").formats), "pruning": None}
        problem = cls(**keys | widest)
        choices = problem.stored.choices
        plan = single_choice(choices.model, choices.engine, **choice.selection)
        formats = [choices.formats.index(fmt) for fmt in plan.formats]
        levels = [choices.levels.index(level) for level in plan.levels]
        return problem, np.array(formats + levels)
