"""The ways of drafting that a config asks for, and the notes on them."""

import os
from collections.abc import Sequence
from pathlib import Path

from moosearch.design.engines import Engine
from moosearch.design.speculation import Speculation
from moosearch.design.speculation_keys import SEARCHED_DRAFT_TOKENS, SpeculativeKeys
from moosearch.design.speculation_rules import available_head, speculation_of
from moosearch.errors import InputError, blame
from moosearch.models.language import LanguageModel
from moosearch.models.load import load_language_model
from moosearch.wording import speculation as speculation_texts

from .tables import CandidateOutline


def asked_speculations(
    keys: SpeculativeKeys | None, model: LanguageModel, engines: Sequence[Engine]
) -> dict[str, Sequence[Speculation | None]]:
    """For each engine's name, the ways of decoding to try. None is plain decoding."""
    draft: LanguageModel | str | None = keys.draft if keys else None
    if keys and keys.method == "draft" and keys.draft:
        with blame("speculative"):
            draft = load_language_model(keys.draft)
    elif isinstance(draft, str) and Path(draft).is_absolute() and not os.path.exists(draft):  # noqa: PTH110
        # A head's files are not read, so a mistyped path would otherwise show only when its server starts.
        raise InputError(f"{draft}: no such file or folder.", "speculative")
    return {engine.name: _on_engine(keys, model, engine, draft) for engine in engines}


def _on_engine(
    keys: SpeculativeKeys | None, model: LanguageModel, engine: Engine, draft: LanguageModel | str | None
) -> Sequence[Speculation | None]:
    """A method that is named is listed even if it cannot run, so that the run says why."""
    if keys is None or keys.method == "none":
        return [None]
    method = available_head(model, engine) if keys.method == "auto" else keys.method
    if method is None:
        return [None]
    lengths = keys.draft_tokens or sorted({*SEARCHED_DRAFT_TOKENS, keys.measured_draft_tokens})
    speculations = [
        speculation_of(model, engine, method, length, rate=keys.rate, draft=draft)
        for length in dict.fromkeys(lengths)
    ]
    is_optional = keys.draft_tokens is None or keys.method == "auto"
    return [None, *speculations] if is_optional else speculations


def for_one_design(keys: SpeculativeKeys | None) -> SpeculativeKeys | None:
    """The keys of an estimate, which has one method and one length of draft."""
    if keys is None or keys.method == "none":
        return keys
    if keys.method == "auto" or len(set(keys.draft_tokens or ())) > 1:
        raise InputError(
            "an estimate is of one design. Give a single method and draft_tokens for speculative.",
            "speculative",
        )
    return keys.model_copy(update={"draft_tokens": [keys.measured_draft_tokens]})


def require_named_method(
    keys: SpeculativeKeys | None, candidates: Sequence[CandidateOutline], reasons: Sequence[str]
) -> None:
    """Refuse a method that runs nowhere, which a pick of plain decoding would hide.

    ``reasons`` are those for which deployments were left out, the commonest first.
    """
    if keys is None or keys.method in ("none", "auto"):
        return
    if not any(entry.speculation for candidate in candidates for entry in candidate.deployments):
        raise InputError(f"speculative: {reasons[0]}", "speculative")


def speculation_notes(keys: SpeculativeKeys | None, candidates: Sequence[CandidateOutline]) -> list[str]:
    """Where the acceptance comes from, and for which models ``auto`` found nothing to draft with."""
    if keys is None or keys.method == "none":
        return []
    notes = []
    without_head = []
    for candidate in candidates:
        if candidate.choices.model.is_narrowed:
            continue
        speculations = [entry.speculation for entry in candidate.deployments if entry.speculation]
        if not speculations:
            without_head.append(f"{candidate.choices.model.name} on {candidate.choices.engine.name}")
        elif keys.accepted_length is None:
            notes.append(speculation_texts.published_acceptance(speculations[0].method))
        elif len(keys.draft_tokens or ()) != 1:
            notes.append(
                speculation_texts.acceptance_carried(keys.accepted_length, keys.measured_draft_tokens)
            )
    if without_head and keys.method == "auto":
        notes.append(speculation_texts.nothing_to_draft_with(list(dict.fromkeys(without_head))))
    return list(dict.fromkeys(notes))
