"""What a run of the problem htp stores beside its arrays."""

from dataclasses import dataclass, field

from moosearch.arrays import Floats
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing
from moosearch.models.readers.layer_table import LayerTable
from moosearch.simulators.htp.costs import Buffers, Conversions, LayerCosts, Option, Savings
from moosearch.simulators.metrics import accuracy_from_kl, accuracy_from_penalty


@dataclass(frozen=True)
class LayerMembers:
    flops: int
    matrices: list[str]
    activations: list[str]


@dataclass(frozen=True)
class Structure:
    """What reports and exports need to know of a graph."""

    is_onnx: bool
    operations: int
    groups: int
    buffers: int
    allocations: int
    layers: list[LayerMembers]


@dataclass(frozen=True)
class HTPInputs:
    table: LayerTable
    devices: list[Device]
    pricing: Pricing
    options: list[Option]
    uncompressed: str
    #: For each device, its confidence and its typical errors.
    confidence: list[str]
    errors: list[dict[str, float]]
    notes: list[str]
    graph: Structure | None = None
    #: Whether a penalty is 100 times a language model's KL.
    penalty_is_kl: bool = False
    warnings: list[str] = field(default_factory=list)

    def accuracy(self, penalty: Floats) -> Floats:
        return accuracy_from_kl(penalty / 100) if self.penalty_is_kl else accuracy_from_penalty(penalty)


@dataclass(frozen=True)
class Costed:
    """The inputs with their arrays, from which designs are described."""

    stored: HTPInputs
    costs: LayerCosts
    pool: Buffers | None
    conversions: Conversions | None
    savings: Savings | None
