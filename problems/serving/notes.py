"""The assumptions behind a serving run's numbers, in words."""

import math
from collections.abc import Iterator, Sequence

from ..describing import unpriced_notes
from .candidate import Candidate
from .inputs import ServingInputs


def serving_notes(
    stored: ServingInputs, candidates: Sequence[Candidate], about_the_load: Sequence[str]
) -> list[str]:
    notes = [note for candidate in candidates for note in candidate.sensitivity.notes]
    notes += [*about_the_load, stored.calibration.describe(), stored.pricing.describe()]
    if any(candidate.model.has_towers for candidate in candidates):
        notes.append(
            "Text only: the vision tower is not counted. vLLM and llama.cpp are launched without it."
        )
    devices = {entry.device.id: entry.device for candidate in candidates for entry in candidate.deployments}
    unpriced = [name for name, device in devices.items() if math.isnan(stored.pricing.usd_per_hour(device))]
    return [*notes, *unpriced_notes(unpriced), *stored.notes]


def score_notes(all_candidates: Sequence[Candidate], *, is_objective: bool) -> Iterator[str]:
    candidates = {candidate.model.name: candidate for candidate in all_candidates}
    if len(candidates) == 1 and not is_objective:
        return
    published, given, unknown = [], [], []
    for name, candidate in candidates.items():
        mmlu = candidate.model.mmlu
        if math.isnan(candidate.score):
            unknown.append(name)
        elif mmlu and mmlu.value == candidate.score:
            published.append(f"{name} {mmlu.value:g} ({mmlu.variant}; {mmlu.source})")
        else:
            given.append(name)
    if published:
        yield f"Score is the estimated task recovery times the published MMLU: {', '.join(published)}."
    if given:
        yield f"Score is the estimated task recovery times your own figure for {', '.join(given)}."
    if unknown:
        yield f"Score is blank, and ranks last, for {', '.join(unknown)}: give it under the key scores."
