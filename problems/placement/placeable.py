"""The one shape into which both a language model and an ONNX graph are read, before anything is placed."""

from dataclasses import dataclass

from moosearch.arrays import Floats, Integers
from moosearch.design.plan_file import PlanFile, read_plan
from moosearch.search.configurable import Choice
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.machine import Machine

from .stored import LanguageInputs, NetworkInfo


@dataclass(frozen=True)
class Placeable:
    """A network with its costs in every format. `Costs.allowed` marks the formats that are searched."""

    info: NetworkInfo
    costs: Costs
    #: The machine, with any figures that the network's engine has for it.
    machine: Machine
    #: [site, level]: the number of weights.
    parameters: Floats
    #: The index of the format that each name spells. The empty name is the uncompressed format.
    format_spellings: dict[str, int]
    #: [plan, layer] and [group]: the formats and the pruning that the strategies are to place.
    baseline_formats: Integers
    baseline_levels: Integers
    #: The plan file of an estimate, if it has one.
    plan_file: PlanFile | None
    language: LanguageInputs | None = None


def read_plan_file(choice: Choice, layers: dict[str, list[int]] | list[str]) -> PlanFile | None:
    """The plan that an estimate was given, or None. ``layers`` are the names that its rows may have."""
    if choice.plan is None and choice.plan_text is None:
        return None
    return read_plan(layers, path=choice.plan, text=choice.plan_text)
