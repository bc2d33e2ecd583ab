"""An ONNX graph on the HTP: timed by the fitted kernels, and with the errors of that fit."""

from collections.abc import Sequence

import numpy as np

from moosearch.accuracy.graph_sensitivity import GraphSensitivity, graph_prior, read_graph_profile
from moosearch.arrays import Floats
from moosearch.design.formats import Format
from moosearch.errors import blame
from moosearch.hardware.device import Device
from moosearch.models.readers.onnx_graph import read_onnx_graph
from moosearch.simulators.htp.costs import GraphCosts
from moosearch.simulators.htp.graph_costs import GraphSimulator
from moosearch.simulators.htp.kernels import built_in_efficiencies, built_in_fit
from moosearch.simulators.htp.layers import GraphLayer
from moosearch.simulators.htp.tiles import has_attention
from moosearch.wording import notes as note_texts

from .network import Network, Trust, fused_and_divided
from .settings import HTPSettings
from .stored import TIMED_METRICS


class OnnxNetwork(Network):
    """Its layers are its fused groups."""

    def __init__(self, settings: HTPSettings, devices: Sequence[Device]) -> None:
        settings.refuse_changed(
            ["prompt_tokens"], 'is for a language model. Size this one with "dimensions".'
        )
        with blame("model"):
            graph = read_onnx_graph(settings.model, settings.dimensions)
        self.flow = flow = fused_and_divided(graph, settings, matrices_only=False)
        with blame("sensitivity"):
            self._sensitivity = onnx_sensitivity(settings.model, settings.sensitivity, flow.layers)
        self.accuracy_notes = self._sensitivity.notes
        self._simulator = GraphSimulator(
            flow.graph, flow.groups, flow.layers, devices, built_in_efficiencies(), settings.memory_pool
        )

    def penalties(self, formats: Sequence[Format]) -> Floats:
        """The squared error that rounding leaves in the outputs, as a percentage of their variance."""
        rows = [
            [self._sensitivity.penalty(fmt, layer.matrices, layer.quantised_activations) for fmt in formats]
            for layer in self.flow.layers
        ]
        return np.array(rows)

    def costs(self, formats: Sequence[Format]) -> GraphCosts:
        return self._simulator.costs(formats, self.penalties(formats))

    def trust(self, formats: Sequence[Format]) -> Trust:
        """A device of the fit is ``inferred``, never ``measured``, since the fit was to other networks."""
        fit = built_in_fit()
        if has_attention(self.flow.graph):
            error = fit["median_error_with_attention"]
        else:
            error = fit["median_error_without_attention"]

        confidence, errors, unfitted_names = [], [], []
        for device in self._simulator.devices:
            if device.id in fit["devices"]:
                confidence.append("inferred")
                errors.append(dict.fromkeys(TIMED_METRICS, error))
            else:
                confidence.append("uncalibrated")
                errors.append({})
                unfitted_names.append(device.name)

        notes = [note_texts.htp_fit(fit), note_texts.HTP_GRAPH_MEMORY]
        if unfitted_names:
            notes.append(note_texts.unfitted_devices(unfitted_names))
        return Trust(confidence, errors, notes)


def onnx_sensitivity(model: str, profile: str | None, layers: Sequence[GraphLayer]) -> GraphSensitivity:
    """What rounding costs the ``layers`` of the ONNX file ``model``: from ``profile``, or else the prior."""
    matrices = [name for layer in layers for name in layer.matrices]
    activations = [name for layer in layers for name in layer.quantised_activations]
    if profile is None:
        return graph_prior(matrices, activations)
    return read_graph_profile(profile, model, matrices, activations)
