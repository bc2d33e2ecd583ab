"""All that a serving problem reads, gathered into `Inputs`, and its candidates rebuilt from those."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moosearch.accuracy.prior import choices_sensitivity
from moosearch.accuracy.sensitivity import Sensitivity, profiles_by_model
from moosearch.arrays import NamedArrays
from moosearch.design.choices import LayerChoices, precision_spellings, searched_choices
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine, load_engine
from moosearch.errors import InputError, NoDesignError, blame
from moosearch.hardware.cluster.cluster import Cluster
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing, choose_pricing
from moosearch.inputs.names import fold, quoted, suggestion
from moosearch.models.catalogue import find_model
from moosearch.models.language import LanguageModel
from moosearch.models.load import load_language_models
from moosearch.search.configurable import Inputs
from moosearch.search.exact.tables import Tables
from moosearch.simulators.serving.fitted import Calibration, StoredCalibration

from ..dropping import dropping_notes, most_dropped
from .candidate import Candidate
from .deployments import Site, deployment_refusals, deployments_by_engine, names_by_engine, resolve_site
from .settings import ServingSettings
from .tables import build_tables

#: The most entries in one total's table over all models, engines and deployments. A search holds 20.
MAX_TABLE_ENTRIES = 5_000_000
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Draft:
    """A candidate before its tables are built."""

    choices: LayerChoices
    deployments: Sequence[Deployment]
    most_dropped: int


@dataclass(frozen=True)
class StoredCandidate:
    choices: LayerChoices
    sensitivity: Sensitivity
    #: The device's id, and the devices, batch, KV format and split, of each.
    deployments: list[tuple[str, int, int, str, str]]


@dataclass(frozen=True)
class ServingInputs:
    """What a run stores beside its tables."""

    candidates: list[StoredCandidate]
    devices: list[Device]
    cluster: Cluster | None
    calibration: StoredCalibration
    pricing: Pricing
    scores: dict[str, float]
    notes: list[str]
    #: Why none of the designs can run, which only an estimate has.
    refusals: list[str]
    #: True in runs of format version 1, whose genes number the deployments.
    has_one_deployment_gene: bool = False


def load_models_and_engines(settings: ServingSettings) -> tuple[list[LanguageModel], list[Engine]]:
    with blame("engine"):
        engines = list(dict.fromkeys(map(load_engine, settings.engine)))
    with blame("model"):
        return load_language_models(settings.model), engines


def gather_search(settings: ServingSettings) -> Inputs:
    """The inputs of a search over every deployment that can run at all."""
    models, engines = load_models_and_engines(settings)
    site = resolve_site(settings, engines)
    asked = deployments_by_engine(settings, engines, site, len(models))
    known_precisions = {e.name: {name: name for name in precision_spellings(e)} for e in engines}
    precisions = names_by_engine(settings.precisions, known_precisions, "precisions")
    pruning = names_by_engine(
        settings.pruning, {e.name: {n: n for n in e.pruning} for e in engines}, "pruning"
    )
    drafts, refusals = [], Counter[str]()
    for model in models:
        for engine in engines:
            choices = searched_choices(
                model, engine, precisions[engine.name], pruning[engine.name], imatrix=settings.imatrix
            )
            reasons = [
                deployment_refusals(model, engine, own, settings.workload) for own in asked[engine.name]
            ]
            refusals.update(own[0] for own in reasons if own)
            if runnable := [own for own, why in zip(asked[engine.name], reasons, strict=True) if not why]:
                droppable = most_dropped(settings.max_dropped_share, len(model.blocks))
                drafts.append(Draft(choices, runnable, droppable))
    causes = [reason for reason, _ in refusals.most_common()]
    if not drafts:
        raise NoDesignError(f"No design can run. {' '.join(causes[:_REASONS_SHOWN])}")
    if sum(len(draft.deployments) * draft.choices.stored_bytes.size for draft in drafts) > MAX_TABLE_ENTRIES:
        raise InputError(
            f"deployments x kinds of layer x precisions x pruning levels pass the limit of "
            f"{MAX_TABLE_ENTRIES:,}. Shorten one of the config's lists."
        )
    levels = {level for draft in drafts for level in draft.choices.levels}
    notes = dropping_notes(settings.max_dropped_share, levels)
    if refusals:
        count = refusals.total()
        left_out = (
            "1 deployment that cannot run is" if count == 1 else f"{count:,} deployments that cannot run are"
        )
        notes.append(f"{left_out} left out.{' For example:' * (len(causes) > 1)} {causes[0]}")
    if site.cluster:
        notes.append(f"Cluster {site.cluster.describe()}")
    return gather(settings, site, models, drafts, notes=notes)


def gather(
    settings: ServingSettings,
    site: Site,
    models: Sequence[LanguageModel],
    drafts: Sequence[Draft],
    *,
    notes: Sequence[str] = (),
    refusals: Sequence[str] = (),
) -> Inputs:
    with blame("calibration"):
        calibration = Calibration.load(settings.calibration)
    with blame("pricing"):
        pricing = choose_pricing(site.hardware, settings.pricing)
    with blame("scores"):
        scores = _scores(settings.scores, models)
    with blame("sensitivity"):
        profiles = profiles_by_model(settings.sensitivity or (), models)
        sensitivities = [
            choices_sensitivity(
                draft.choices,
                profiles.get(draft.choices.model.name),
                [own.kv_cache for own in draft.deployments],
                imatrix=settings.imatrix,
            )
            for draft in drafts
        ]
    arrays: dict[str, Any] = {}
    for index, (draft, sensitivity) in enumerate(zip(drafts, sensitivities, strict=True)):
        tables, memory_parts = build_tables(
            draft.choices,
            sensitivity,
            draft.deployments,
            settings.workload,
            calibration,
            most_dropped=draft.most_dropped,
        )
        arrays |= tables.to_arrays(f"{index}.search.") | memory_parts.to_arrays(f"{index}.memory.")
    candidates = [
        StoredCandidate(
            draft.choices,
            sensitivity,
            [(own.device.id, own.devices, own.batch, own.kv_cache, own.split) for own in draft.deployments],
        )
        for draft, sensitivity in zip(drafts, sensitivities, strict=True)
    ]
    stored = ServingInputs(
        candidates, site.hardware, site.cluster, calibration, pricing, scores, list(notes), list(refusals)
    )
    return Inputs.of(stored, arrays)


def restore_candidates(stored: ServingInputs, arrays: NamedArrays) -> list[Candidate]:
    devices = {device.id: device for device in stored.devices}
    return [
        Candidate(
            choices=own.choices,
            sensitivity=own.sensitivity,
            deployments=[Deployment(devices[row[0]], *row[1:], stored.cluster) for row in own.deployments],
            calibration=stored.calibration,
            tables=Tables.from_arrays(arrays, f"{index}.search."),
            memory_parts=Tables.from_arrays(arrays, f"{index}.memory."),
            score=stored.scores.get(own.choices.model.name, math.nan),
        )
        for index, own in enumerate(stored.candidates)
    ]


def _scores(own: Mapping[str, float], models: Sequence[LanguageModel]) -> dict[str, float]:
    """The user's scores, and the published MMLU of each model that they leave out."""
    scores = {model.name: model.mmlu.value for model in models if model.mmlu}
    names = {
        fold(name): model.name for model in models for name in (model.source, model.display_name, model.name)
    }
    for typed, score in own.items():
        listed = find_model(typed)
        name = names.get(fold(typed)) or (listed and listed.name)
        if not name:
            hint = suggestion(typed, [model.name for model in models])
            raise InputError(f"scores: {quoted(typed)} is not one of the models. {hint}")
        scores[name] = score
    return scores
