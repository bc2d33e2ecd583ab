"""What the problem htp needs to know of an ONNX graph or a language model, whichever it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from moosearch.arrays import Floats
from moosearch.design.formats import Format
from moosearch.errors import InputError, blame
from moosearch.models.graph import Graph
from moosearch.models.readers.layer_table import MAX_LAYERS
from moosearch.simulators.htp.costs import GraphCosts
from moosearch.simulators.htp.dataflow import Dataflow
from moosearch.simulators.htp.fusion import BUILT_IN_PATTERNS, fuse
from moosearch.simulators.htp.layers import divide

from .settings import HTPSettings


@dataclass(frozen=True)
class Trust:
    """How far a network's costs can be trusted."""

    #: For each device, its grade: ``measured``, ``inferred`` or ``uncalibrated``.
    confidence: list[str]
    #: For each device, the typical error of each metric that has a known one, as a share of its value.
    errors: list[dict[str, float]]
    #: The sentences that explain those.
    notes: list[str]


class Network(ABC):
    """A graph that is divided into layers, with the simulator that costs it on the config's devices."""

    flow: Dataflow
    #: Where the penalties come from, one sentence each.
    accuracy_notes: list[str]
    #: The memory that belongs to no layer.
    runtime_mb: float = 0.0

    @abstractmethod
    def penalties(self, formats: Sequence[Format]) -> Floats:
        """[layer, format]: the loss of accuracy."""

    @abstractmethod
    def costs(self, formats: Sequence[Format]) -> GraphCosts:
        """What each of ``formats`` costs each layer."""

    @abstractmethod
    def trust(self, formats: Sequence[Format]) -> Trust:
        """How far to trust the costs of designs that mix ``formats``."""


def fused_and_divided(graph: Graph, settings: HTPSettings, *, matrices_only: bool) -> Dataflow:
    """``graph`` in the groups that the config asks for, and in layers as `divide` makes them."""
    graph = graph.without_views()
    patterns = [*BUILT_IN_PATTERNS, *(settings.fusion_patterns or ())] if settings.fusion else []
    with blame("fusion_patterns"):
        groups = fuse(graph, patterns)
    layers = divide(graph, groups, matrices_only=matrices_only)
    if len(layers) > MAX_LAYERS:
        raise InputError(f"{len(layers):,} layers are more than the limit of {MAX_LAYERS:,}.", "model")
    return Dataflow(graph, groups, layers)
