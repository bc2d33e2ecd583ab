"""What a run of the problem htp stores.

The fields of `HTPInputs` are the keys of the run's ``inputs/problem.json``. Their names cannot change, and a
new one needs a default with which older runs keep their numbers.
"""

from dataclasses import dataclass, field

from moosearch.arrays import Floats
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing
from moosearch.models.readers.layer_table import LayerTable
from moosearch.search.configurable import Inputs
from moosearch.simulators.htp.costs import Buffers, Conversions, LayerCosts, Option, Savings
from moosearch.simulators.metrics import accuracy_from_kl, accuracy_from_penalty

#: The metrics that are as far off as the latency is.
TIMED_METRICS = ("latency", "throughput", "cost", "energy")


@dataclass(frozen=True)
class LayerMembers:
    """One layer's arithmetic, and the names of the tensors that take its precision."""

    flops: int
    matrices: list[str]
    activations: list[str]


@dataclass(frozen=True)
class Structure:
    """What reports and exports need to know of a graph."""

    #: False for a language model, whose graph is in no file and so cannot be exported.
    is_onnx: bool
    #: How many operations it has, and as how many fused groups they run.
    operations: int
    groups: int
    #: How many activations it stores, and in how many slots of the memory pool.
    buffers: int
    allocations: int
    layers: list[LayerMembers]


@dataclass(frozen=True)
class HTPInputs:
    """All that a run stores beside its arrays."""

    #: The user's table of layers, or the one derived from a graph.
    table: LayerTable
    devices: list[Device]
    pricing: Pricing
    #: What each layer can be given, from the least compressed to the most.
    options: list[Option]
    #: The precision that stands for no compression.
    uncompressed: str
    #: For each device, its grade of confidence, and its metrics' typical errors as shares of their values.
    confidence: list[str]
    errors: list[dict[str, float]]
    notes: list[str]
    #: None for a user's table of layers.
    graph: Structure | None = None
    #: Whether a penalty is 100 times a language model's KL divergence.
    penalty_is_kl: bool = False
    warnings: list[str] = field(default_factory=list)
    #: The memory that belongs to no layer. It is known only for a language model.
    runtime_mb: float = 0.0

    def accuracy(self, penalty: Floats) -> Floats:
        """The accuracy in percent of designs with this total ``penalty``."""
        return accuracy_from_kl(penalty / 100) if self.penalty_is_kl else accuracy_from_penalty(penalty)


@dataclass(frozen=True)
class Costed:
    """The inputs together with their arrays, from which designs are measured and described."""

    stored: HTPInputs
    costs: LayerCosts
    #: None for a table of layers, and where the pool is switched off.
    pool: Buffers | None
    #: None where changes of precision are free.
    conversions: Conversions | None
    #: None for a table of layers.
    savings: Savings | None

    @classmethod
    def read(cls, inputs: Inputs) -> "Costed":
        return cls(
            stored=inputs.read(HTPInputs),
            costs=LayerCosts.from_arrays(inputs.arrays),
            pool=Buffers.if_stored(inputs.arrays),
            conversions=Conversions.if_stored(inputs.arrays),
            savings=Savings.if_stored(inputs.arrays),
        )
