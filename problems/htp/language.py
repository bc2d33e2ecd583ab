"""A language model on the HTP: the time, memory, accuracy and errors of ``problem: serving`` on ``qnn``."""

from collections.abc import Sequence

from moosearch.accuracy.loading import choices_sensitivity
from moosearch.arrays import Floats
from moosearch.design.choices import searched_choices
from moosearch.design.engines import load_engine
from moosearch.design.formats import Format
from moosearch.design.pruning import NONE
from moosearch.errors import InputError, blame
from moosearch.hardware.device import Device
from moosearch.models.language_graph import language_graph
from moosearch.models.load import load_language_model
from moosearch.simulators.htp.costs import GraphCosts
from moosearch.simulators.htp.kernels import htp_formats
from moosearch.simulators.htp.language_costs import ENGINE, LanguageSimulator, padded_tokens
from moosearch.wording import notes as note_texts

from .network import Network, Trust, fused_and_divided
from .settings import HTPSettings
from .stored import TIMED_METRICS


class LanguageNetwork(Network):
    """Its layers are its tensors, and a request is the prefill of one prompt."""

    def __init__(self, settings: HTPSettings, devices: Sequence[Device]) -> None:
        settings.refuse_changed(["dimensions"], 'is for an ONNX model. Size this one with "prompt_tokens".')
        with blame("model"):
            model = load_language_model(settings.model)
        if settings.prompt_tokens > model.max_context:
            raise InputError(f"{model.name} takes at most {model.max_context:,} tokens.", "prompt_tokens")
        self._settings, self._devices = settings, devices

        graph = language_graph(model, padded_tokens(settings.prompt_tokens))
        self.flow = fused_and_divided(graph, settings, matrices_only=True)
        self._simulator = LanguageSimulator(
            model, self.flow, devices, settings.prompt_tokens, pooled=settings.memory_pool
        )
        self.runtime_mb = self._simulator.runtime_mb

        choices = searched_choices(model, load_engine(ENGINE), list(htp_formats()), [NONE], imatrix=False)
        with blame("sensitivity"):
            self._sensitivity = choices_sensitivity(choices, settings.sensitivity)
        self.accuracy_notes = [*self._sensitivity.notes, note_texts.PENALTY_IS_KL]

    def penalties(self, formats: Sequence[Format]) -> Floats:
        return self._simulator.penalties(self._sensitivity, formats)

    def costs(self, formats: Sequence[Format]) -> GraphCosts:
        return self._simulator.costs(formats, self.penalties(formats))

    def trust(self, formats: Sequence[Format]) -> Trust:
        """A device has the grade of the least measured of ``formats``, and the error of a prefill."""
        confidences = [self._simulator.confidence(device, formats) for device in self._devices]
        errors = [
            dict.fromkeys(TIMED_METRICS, confidence.errors["ttft_ms"])
            | {"memory": confidence.errors["memory"]}
            for confidence in confidences
        ]
        notes = [note_texts.htp_request(self._settings.prompt_tokens), note_texts.HTP_LANGUAGE_MEMORY]
        return Trust([confidence.grade for confidence in confidences], errors, notes)
