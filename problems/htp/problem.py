"""A precision and a pruning level for each layer of a network on a Snapdragon's HTP."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Genes
from moosearch.design.plan_file import read_plan
from moosearch.errors import InputError, blame
from moosearch.inputs.names import match
from moosearch.inputs.schema import spell_keys, validate
from moosearch.search.configurable import Choice, FormulatedProblem, Inputs
from moosearch.search.need import Limit
from moosearch.search.problem import Formulation
from moosearch.simulators.htp.costs import NO_PRUNING
from moosearch.simulators.htp.kernels import htp_formats

from ..demand import WITHOUT_DEMAND
from .cost_model import HTPCostModel
from .inputs import gather_inputs
from .network_inputs import match_precision
from .proposer import HTPProposer
from .settings import HTPSettings
from .space import HTPSpace
from .stored import Costed, HTPInputs


class HTPProblem(FormulatedProblem[HTPSettings]):
    """An ONNX graph, a table of layers or a language model, on one or more Snapdragons.

    The keywords are the config's keys: ``HTPProblem(model="net.onnx", hardware="snapdragon-8-elite")``.
    """

    settings_type = HTPSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        return gather_inputs(self.settings)

    def formulate(self) -> Formulation:
        costed = Costed.read(self.inputs)
        self.stored = costed.stored
        self._space = HTPSpace(costed)
        model = HTPCostModel(self._space, self.settings, limits=())
        return Formulation(self._space, model, HTPProposer(model))

    def aim(
        self,
        objectives: str | Sequence[str],
        constraints: str | Sequence[str] | None,
        floors: Sequence[Limit],
    ) -> None:
        """The limits are also the budgets of the reward, so the cost model is made anew with them."""
        super().aim(objectives, constraints, floors)
        model = HTPCostModel(self._space, self.settings, self.limits)
        self._formulation = Formulation(self._space, model, HTPProposer(model))

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["HTPProblem", Genes]:
        """With a ``pruning`` key of one level, a ``precision`` is applied at that level."""
        keys = spell_keys(keys, [*HTPSettings.model_fields, "objectives", "constraints", "inputs"])
        settings = validate(HTPSettings, {key: keys[key] for key in keys if key in HTPSettings.model_fields})
        problem = cls(**(keys | _every_option(settings)))
        if len(problem.stored.devices) > 1:
            raise InputError(f"an estimate is for one device, not {len(problem.stored.devices)}.", "hardware")
        only_device = 0
        only_level = settings.pruning[0] if settings.pruning and len(settings.pruning) == 1 else None
        options = _chosen_options(problem.stored, choice, only_level)
        return problem, np.array([only_device, *options], dtype=problem.gene_type)


def _every_option(settings: HTPSettings) -> dict[str, Any]:
    """The keys that offer every option, since an estimate may ask for one that the search leaves out."""
    if settings.uses_factors():
        return {"precisions": None, "pruning": None}
    return {"precisions": list(htp_formats())}


def _chosen_options(stored: HTPInputs, choice: Choice, only_level: str | None) -> list[int]:
    """The number of each layer's option: the plan's, and else the choice's precision at ``only_level``."""
    precisions = {option.precision: option.precision for option in stored.options}
    levels = {option.pruning: option.pruning for option in stored.options}
    usual_precision, usual_level = stored.uncompressed, NO_PRUNING
    if choice.precision is not None:
        with blame("precision"):
            usual_precision = match_precision(choice.precision, precisions)
        with blame("pruning"):
            usual_level = match(only_level or NO_PRUNING, levels, "pruning level")

    layer_names = [layer.layer_id for layer in stored.table.layers]
    planned_precisions: dict[int, str] = {}
    planned_levels: dict[int, str] = {}
    if choice.plan is not None or choice.plan_text is not None:
        plan = read_plan(layer_names, path=choice.plan, text=choice.plan_text)
        planned_precisions = plan.choices("precision", precisions)
        planned_levels = plan.choices("pruning", levels, "pruning level")

    numbers = {(option.precision, option.pruning): number for number, option in enumerate(stored.options)}
    return [
        numbers[planned_precisions.get(layer, usual_precision), planned_levels.get(layer, usual_level)]
        for layer in range(len(layer_names))
    ]
