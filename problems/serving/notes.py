"""Which notes a serving run has. They state the assumptions behind its numbers."""

import math
from collections.abc import Sequence

from moosearch.hardware.device import Device
from moosearch.wording import notes as note_texts
from moosearch.wording.narrowing import PRIOR_NOTE

from ..describing import unpriced_notes
from .candidate import Candidate
from .stored import ServingInputs


def serving_notes(
    stored: ServingInputs, candidates: Sequence[Candidate], about_the_load: Sequence[str]
) -> list[str]:
    """The notes on accuracy, then ``about_the_load``, those on speed and prices, and the stored ones."""
    notes = [note for candidate in candidates for note in candidate.sensitivity.notes]
    narrowings = [candidate.sensitivity.narrowing for candidate in candidates]
    if any(cost and not cost.is_measured for cost in narrowings):
        notes.append(PRIOR_NOTE)
    notes += [*about_the_load, stored.calibration.describe(), stored.pricing.describe()]
    if any(candidate.model.has_towers for candidate in candidates):
        notes.append(note_texts.TEXT_ONLY)
    return [*notes, *unpriced_notes(_unpriced_ids(stored, candidates)), *stored.notes]


def _unpriced_ids(stored: ServingInputs, candidates: Sequence[Candidate]) -> list[str]:
    devices: dict[str, Device] = {}
    for candidate in candidates:
        devices |= {deployment.device.id: deployment.device for deployment in candidate.deployments}
    return [device.id for device in devices.values() if math.isnan(stored.pricing.usd_per_hour(device))]


def score_notes(candidates: Sequence[Candidate], *, is_objective: bool) -> list[str]:
    """Where each model's score comes from. That matters only between models, or if it is an objective."""
    one_for_each_model = {candidate.model.name: candidate for candidate in candidates}
    if len(one_for_each_model) == 1 and not is_objective:
        return []
    published, given, unknown = [], [], []
    for candidate in one_for_each_model.values():
        model = candidate.model
        if math.isnan(candidate.score):
            unknown.append(model)
        elif model.mmlu and model.mmlu.value == candidate.score:
            published.append(model)
        else:
            given.append(model)
    notes = []
    if published:
        notes.append(note_texts.published_scores(published))
    if given:
        notes.append(note_texts.given_scores(given))
    if unknown:
        notes.append(note_texts.unknown_scores(unknown))
    return notes
