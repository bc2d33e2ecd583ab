"""The keys ``mlp_kept`` and ``experts_kept``: which narrowed copies of each model a search tries.

Each copy becomes a candidate of its own, so a search takes longer with every one. ``auto`` therefore tries
only a few shares, and where both keys are ``auto``, one kind of narrowing at a time.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from moosearch.accuracy.narrowing_cost import measured_keys
from moosearch.accuracy.profile_file import profiles_by_model, read_profile
from moosearch.accuracy.sensitivity import MeasuredNarrowing
from moosearch.design.pruning import NONE
from moosearch.errors import InputError, blame
from moosearch.inputs.names import fold
from moosearch.models.language import LanguageModel, Narrowing
from moosearch.models.narrowing import (
    experts_refusal,
    mlp_refusal,
    narrowed,
    usual_expert_shares,
    usual_mlp_shares,
)
from moosearch.wording.narrowing import left_whole_note

from .settings import ServingSettings, is_auto


class _Kind(NamedTuple):
    refusal: Callable[[LanguageModel], str | None]
    usual_shares: Callable[[LanguageModel], list[float]]


_KINDS = {
    "mlp_kept": _Kind(mlp_refusal, usual_mlp_shares),
    "experts_kept": _Kind(experts_refusal, usual_expert_shares),
}
#: The config keys, which are also the columns of a front and the fields of a `Narrowing`.
NARROWING_KEYS = tuple(_KINDS)


def searched_models(
    settings: ServingSettings, models: Sequence[LanguageModel]
) -> tuple[list[LanguageModel], list[str]]:
    """Each model in every narrowing that the config asks for, and notes on those that a key passes over."""
    notes = [note for key in NARROWING_KEYS for note in _where_it_cannot_apply(settings, key, models)]
    with blame("sensitivity"):
        profiles = profiles_by_model(settings.sensitivity or (), models)
        measured = {
            model.name: read_profile(profiles[model.name], model).narrowings
            for model in models
            if model.name in profiles
        }
    searched: list[LanguageModel] = []
    for model in models:
        copies = [narrowed(model, cut) for cut in _narrowings(settings, model, measured.get(model.name, []))]
        # Two shares may come to the same width.
        searched += {copy.narrowing: copy for copy in copies}.values()
    return searched, notes


def single_shares(settings: ServingSettings, *, has_plan: bool) -> dict[str, float]:
    """For an estimate, the share of each key that is given. A plan settles a key that has several."""
    shares = {}
    for key in NARROWING_KEYS:
        values = getattr(settings, key)
        if values is None:
            continue
        if not is_auto(values) and len(set(values)) == 1:
            shares[key] = values[0]
        elif not has_plan:
            raise InputError(f"an estimate is of one design. Give a single value for {key}.", key)
    return shares


def forbids_pruning(settings: ServingSettings) -> bool:
    """Whether the config says ``pruning: none``, which no default then overrides."""
    return settings.pruning is not None and all(fold(level) == NONE for level in settings.pruning)


def _where_it_cannot_apply(settings: ServingSettings, key: str, models: Sequence[LanguageModel]) -> list[str]:
    """A note if ``key`` names a share that some of the models cannot take. If none can, it is refused."""
    values = getattr(settings, key)
    if values is None or is_auto(values) or min(values) == 1:
        return []
    refusals = [refusal for refusal in map(_KINDS[key].refusal, models) if refusal]
    if len(refusals) == len(models):
        raise InputError(f"{key}: {refusals[0]}", key)
    return [left_whole_note(key, refusals)] if refusals else []


def _narrowings(
    settings: ServingSettings, model: LanguageModel, measured: Sequence[MeasuredNarrowing]
) -> list[Narrowing]:
    auto_by_default = set() if forbids_pruning(settings) else measured_keys(measured)
    shares, auto_keys = [], []
    for key, kind in _KINDS.items():
        values = getattr(settings, key)
        if is_auto(values) or (values is None and key in auto_by_default):
            shares.append([1.0, *kind.usual_shares(model)])
            auto_keys.append(key)
        elif values is None or kind.refusal(model):
            shares.append([1.0])
        else:
            shares.append(sorted(set(values), reverse=True))
    narrowings = list(itertools.starmap(Narrowing, itertools.product(*shares)))
    if len(auto_keys) < len(_KINDS):
        return narrowings
    measured_together = [point.narrowing for point in measured if len(point.narrowing.cuts) > 1]
    return [narrowing for narrowing in narrowings if len(narrowing.cuts) < 2] + measured_together
