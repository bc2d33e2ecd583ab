"""The designs of the problem htp: a device, and an option for each layer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Indices
from moosearch.runs.specification import GraphSpecification
from moosearch.search.space import FixableLabels, SearchSpace
from moosearch.simulators.htp.kernels import UNCOMPRESSED, htp_formats

from .labels import design_labels
from .stored import Costed


class HTPSpace(SearchSpace):
    """The first gene is the device. Each other is a layer's option, from the least compressed to the most.

    An option is a precision together with a pruning level.
    """

    def __init__(self, costed: Costed) -> None:
        self.costed, self._stored = costed, costed.stored
        option_counts = [len(self._stored.options)] * len(self._stored.table.layers)
        super().__init__([len(self._stored.devices), *option_counts])

    def decode(self, genes: Genes) -> GraphSpecification | None:
        """A format for each tensor. It is None unless the model is an ONNX graph with fitted costs."""
        graph = self._stored.graph
        if graph is None or not graph.is_onnx or self._stored.uncompressed != UNCOMPRESSED:
            return None
        formats = [htp_formats()[self._stored.options[choice].precision] for choice in genes[1:]]
        matrix_formats, activation_formats = {}, {}
        for layer, fmt in zip(graph.layers, formats, strict=True):
            matrix_formats.update(dict.fromkeys(layer.matrices, fmt))
            activation_formats.update(dict.fromkeys(layer.activations, fmt))
        return GraphSpecification(matrix_formats, activation_formats)

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        return design_labels(self.costed, genes)

    def baselines(self) -> Iterator[tuple[str, Genes]]:
        """Each option for all the layers, on every device."""
        for number, option in enumerate(self._stored.options):
            yield str(option), self.uniform_on_each_device(number)

    def uniform_on_each_device(self, option: int) -> Genes:
        """[device, gene]: the design that gives every layer ``option``, once for each device."""
        device_count = len(self._stored.devices)
        genes = np.full((device_count, len(self.options)), option, dtype=np.int16)
        genes[:, 0] = np.arange(device_count)
        return genes

    def niches(self, genes: Genes) -> Indices:
        """The designs of one device form a niche."""
        return genes[:, 0].astype(np.intp)

    def fixable_labels(self) -> FixableLabels:
        devices = self._stored.devices
        return {
            "hardware": {spelling: device.id for device in devices for spelling in (device.id, device.name)}
        }
