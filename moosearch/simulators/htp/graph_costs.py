"""What each format costs each layer of an ONNX graph.

A layer's time is the sum of its fused groups' times. What fusion saves is found by timing the graph once
more, with every operation as a group of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.formats import Format
from moosearch.hardware.device import Device
from moosearch.models.graph import Graph
from moosearch.simulators.htp.costs import GraphCosts, LayerCosts, Savings
from moosearch.simulators.htp.dataflow import Dataflow
from moosearch.simulators.htp.fusion import Group
from moosearch.simulators.htp.kernels import Timing, group_work, uncompressed_format, weight_bytes
from moosearch.simulators.htp.layers import GraphLayer


@dataclass(frozen=True)
class GraphSimulator:
    """Costs one graph on some devices."""

    #: It has no views.
    graph: Graph
    #: In running order.
    groups: Sequence[Group]
    layers: Sequence[GraphLayer]
    devices: Sequence[Device]
    timing: Timing
    #: Whether the activations share a memory pool. Without one, all of them are kept to the end.
    pooled: bool

    def costs(self, formats: Sequence[Format], penalty: Floats) -> GraphCosts:
        """The costs of ``formats``. ``penalty`` is their loss of accuracy, as [layer, format]."""
        flow = Dataflow(self.graph, self.groups, self.layers)
        latency_ms, traffic_mb = self._run(self.groups, flow.layer_of_step, formats)
        base_ms, _ = self._run(self.groups, flow.layer_of_step, [uncompressed_format()])

        single_operations = [(index,) for group in self.groups for index in group]
        layer_of_operation = np.repeat(flow.layer_of_step, [len(group) for group in self.groups])
        unfused_ms, unfused_traffic_mb = self._run(single_operations, layer_of_operation, formats)

        size_mb = np.array([[_size_mb(layer, fmt) for fmt in formats] for layer in self.layers])
        activations_mb = flow.activations_mb(formats)
        if self.pooled:
            pool, held_mb = flow.pool(formats)
        else:
            pool, held_mb = None, activations_mb
        return GraphCosts(
            LayerCosts(
                base_latency_ms=base_ms[:, :, 0],
                latency_ms=latency_ms,
                size_mb=size_mb,
                memory_mb=size_mb + held_mb,
                penalty=penalty,
            ),
            Savings(
                fused_latency_ms=unfused_ms - latency_ms,
                fused_traffic_mb=unfused_traffic_mb - traffic_mb,
                activations_mb=activations_mb,
            ),
            pool,
        )

    def _run(
        self, groups: Sequence[Group], layer_of_group: Indices, formats: Sequence[Format]
    ) -> tuple[Floats, Floats]:
        """Milliseconds as [device, layer, format], and megabytes of activations moved as [layer, format]."""

        def sum_by_layer(of_each_group: Floats) -> Floats:
            return np.asarray(np.bincount(layer_of_group, of_each_group, minlength=len(self.layers)))

        latency_ms = np.zeros((len(self.devices), len(self.layers), len(formats)))
        traffic_mb = np.zeros((len(self.layers), len(formats)))
        for column, fmt in enumerate(formats):
            work = group_work(self.graph, groups, fmt)
            traffic_mb[:, column] = sum_by_layer(work.activation_bytes / 1e6)
            for number, device in enumerate(self.devices):
                latency_ms[number, :, column] = sum_by_layer(self.timing.milliseconds(work, device))
        return latency_ms, traffic_mb


def _size_mb(layer: GraphLayer, fmt: Format) -> float:
    return sum(weight_bytes(operation, weight, fmt) for operation, weight in layer.stored) / 1e6
