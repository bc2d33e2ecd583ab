"""The assumptions behind a serving run's numbers, and what its search ranges over, in words."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..describing import unpriced_notes
from .candidate import Candidate
from .inputs import ServingInputs
from .settings import ServingSettings

_MOST_NAMED = 3


def serving_notes(
    settings: ServingSettings, stored: ServingInputs, candidates: Sequence[Candidate]
) -> list[str]:
    notes = [note for candidate in candidates for note in candidate.sensitivity.notes]
    notes += [
        request_note(settings),
        stored.calibration.describe(),
        stored.pricing.describe(),
    ]
    if any(candidate.model.has_towers for candidate in candidates):
        notes.append(
            "Text only: the vision tower is not counted. vLLM and llama.cpp are launched without it."
        )
    devices = {own.device.id: own.device for candidate in candidates for own in candidate.deployments}
    unpriced = [name for name, device in devices.items() if math.isnan(stored.pricing.usd_per_hour(device))]
    return [*notes, *unpriced_notes(unpriced), *stored.notes]


def request_note(settings: ServingSettings) -> str:
    return (
        f"A request has {settings.prompt_tokens:,} prompt and {settings.output_tokens:,} output "
        "tokens, and times are means without queueing."
    )


def range_text(values: Iterable[Any], noun: str) -> str:
    """Values as a short phrase.

    >>> range_text([1, 2, 3], "batch"), range_text([1, 4], "batch"), range_text("abcde", "kinds")
    ('batch 1 to 3', 'batch 1 or 4', '5 kinds')
    """
    distinct = list(dict.fromkeys(values))
    if isinstance(distinct[0], int):
        distinct.sort()
        if 2 < len(distinct) == distinct[-1] - distinct[0] + 1:
            return f"{noun} {distinct[0]} to {distinct[-1]:,}"
        if len(distinct) > 2 * _MOST_NAMED:
            return f"{len(distinct)} values of {noun} from {distinct[0]} to {distinct[-1]:,}"
    elif len(distinct) > _MOST_NAMED:
        return f"{len(distinct)} {noun}"
    *others, last = map(str, distinct)
    listed = f"{', '.join(others)} or {last}" if others else last
    return f"{noun} {listed}" if isinstance(distinct[0], int) else listed


def score_notes(all_candidates: Sequence[Candidate], *, is_objective: bool) -> Iterator[str]:
    candidates = {candidate.model.name: candidate for candidate in all_candidates}
    if len(candidates) == 1 and not is_objective:
        return
    published, own, unknown = [], [], []
    for name, candidate in candidates.items():
        mmlu = candidate.model.mmlu
        if math.isnan(candidate.score):
            unknown.append(name)
        elif mmlu and mmlu.value == candidate.score:
            published.append(f"{name} {mmlu.value:g} ({mmlu.variant}; {mmlu.source})")
        else:
            own.append(name)
    if published:
        yield f"Score is the estimated task recovery times the published MMLU: {', '.join(published)}."
    if own:
        yield f"Score is the estimated task recovery times your own figure for {', '.join(own)}."
    if unknown:
        yield f"Score is blank, and ranks last, for {', '.join(unknown)}: give it under the key scores."
