"""The one form in which a language model or an ONNX graph is placed."""

from dataclasses import dataclass, field

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats, Integers
from moosearch.design.plan_file import PlanFile, read_plan
from moosearch.models.language import LanguageModel
from moosearch.search.configurable import Choice
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.machine import Machine
from moosearch.simulators.serving.fitted import StoredCalibration


@dataclass(frozen=True)
class Study:
    """What a placement problem keeps of its network, beside the arrays."""

    model: str
    display_name: str
    engine: str
    layers: list[str]
    operations: list[str]
    formats: list[str]
    levels: list[str]
    #: ``kl`` or ``penalty``, whether it comes from a ``prior`` or a ``profile``, and its typical error.
    loss: str
    basis: str
    loss_error: float | None
    notes: list[str]
    kv_cache: str | None = None
    #: Why no design at all can run.
    refusals: list[str] = field(default_factory=list)
    #: Why the numbers of every design may be far off.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LanguageInputs:
    model: LanguageModel
    sensitivity: Sensitivity
    calibration: StoredCalibration


@dataclass(frozen=True)
class PlacementInputs:
    """What a run stores beside its arrays."""

    study: Study
    machine: Machine
    strategies: list[str]
    pipeline: bool
    #: The machine's label.
    hardware: str
    language: LanguageInputs | None


@dataclass(frozen=True)
class Placeable:
    """Its costs cover every format, and `Costs.allowed` marks those to be searched."""

    study: Study
    costs: Costs
    #: [site, level]
    parameters: Floats
    #: The index of the format that each name, or no name, spells.
    format_spellings: dict[str, int]
    #: [plan, layer] and [group]: the formats and pruning to be placed without a search.
    forms: Integers
    level: Integers
    #: The plan file of an estimate, if it has one.
    plan: PlanFile | None
    machine: Machine
    language: LanguageInputs | None = None


def chosen_plan(choice: Choice, layers: dict[str, list[int]] | list[str]) -> PlanFile | None:
    has_plan = choice.plan is not None or choice.plan_text is not None
    return read_plan(layers, path=choice.plan, text=choice.plan_text) if has_plan else None
