"""What a placement's run stores beside its arrays, and the network that is assembled from the two.

The fields of the first three classes are the keys of ``inputs/problem.json``, so their names must stay.
"""

from dataclasses import dataclass, field

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats
from moosearch.models.language import LanguageModel
from moosearch.simulators.placement.machine import Machine
from moosearch.simulators.placement.simulator import Simulator
from moosearch.simulators.serving.fitted import StoredCalibration

from .settings import PlacementSettings


@dataclass(frozen=True)
class NetworkInfo:
    """The names that go with the axes of a network's `Costs`, and what users are told of its numbers."""

    model: str
    display_name: str
    engine: str
    #: Each layer's name and its kind of operation.
    layers: list[str]
    operations: list[str]
    formats: list[str]
    levels: list[str]
    #: The metric of lost accuracy, which is ``kl`` or ``penalty``.
    loss: str
    #: Whether that loss comes from a ``prior`` or a ``profile``.
    basis: str
    #: The typical error of the loss as a share of its value, if it is known.
    loss_error: float | None
    notes: list[str]
    kv_cache: str | None = None
    #: Why no design at all can run.
    refusals: list[str] = field(default_factory=list)
    #: Why the numbers of every design may be far off.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LanguageInputs:
    """What it takes to export a design of a language model."""

    model: LanguageModel
    sensitivity: Sensitivity
    calibration: StoredCalibration


@dataclass(frozen=True)
class PlacementInputs:
    """The one document of a run's inputs.

    Beside it are the arrays of `Costs`, and these four:

    * ``parameters`` [site, level] counts the weights.
    * ``forms`` [plan, layer] and ``level`` [group] are the formats and the pruning of the baselines.
    * ``placements`` [strategy, plan, layer] is where each strategy put their layers.
    """

    study: NetworkInfo
    machine: Machine
    strategies: list[str]
    pipeline: bool
    #: The accelerators' ids, joined with ``+``.
    hardware: str
    #: None for a graph.
    language: LanguageInputs | None


@dataclass(frozen=True)
class NetworkOnMachine:
    """All that the designs of one problem have in common."""

    stored: PlacementInputs
    settings: PlacementSettings
    simulator: Simulator
    #: [site, level]: the number of weights.
    parameters: Floats

    @property
    def info(self) -> NetworkInfo:
        return self.stored.study
