"""All that a serving problem reads, gathered into `Inputs`, and its candidates rebuilt from those."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from moosearch.accuracy.prior import choices_sensitivity, quantizer_of, require_quantizer
from moosearch.accuracy.recovery import RecoveryCurve, fitted_recovery
from moosearch.accuracy.sensitivity import Sensitivity, profiles_by_model
from moosearch.arrays import NamedArrays
from moosearch.design.choices import LayerChoices, precision_spellings, searched_choices
from moosearch.design.deployment import Deployment, Offload
from moosearch.design.engines import Engine, load_engine
from moosearch.design.engines import engines as all_engines
from moosearch.design.published import loaded_elsewhere_refusal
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
from .deployments import (
    Site,
    check_count,
    deployment_refusals,
    deployments_by_engine,
    inventory_refusals,
    names_by_engine,
    offloads,
    resolve_site,
)
from .settings import ServingSettings, is_auto
from .tables import MS_PER_REQUEST, Draft, batch_knots, build_tables

#: The most entries in one total's table over all models, engines and deployments. A search holds 20.
MAX_TABLE_ENTRIES = 25_000_000
_REASONS_SHOWN = 3
_NEAREST_KEPT = 8


@dataclass(frozen=True)
class StoredCandidate:
    choices: LayerChoices
    sensitivity: Sensitivity
    #: The device's id, and the devices, batch, KV format and split, of each. A gene multiplies the batch.
    deployments: list[tuple[str, int, int, str, str]]
    #: The two counts of each `Offload`.
    offloads: list[tuple[int, int]] = field(default_factory=list)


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
    host: Device | None = None
    inventory: dict[str, int] = field(default_factory=dict)
    #: The keys that the user left at their defaults.
    unset: list[str] = field(default_factory=list)
    #: The labels of a deployment that each have a gene. ``number`` stands for its place in the list.
    deployment_genes: tuple[str, ...] = ("model", "engine", "hardware", "devices", "kv_cache", "split")
    #: The metrics that a stored run has columns for. None for all that there are.
    metric_names: list[str] | None = None
    recovery: RecoveryCurve = field(default_factory=RecoveryCurve)


def load_models_and_engines(settings: ServingSettings) -> tuple[list[LanguageModel], list[Engine]]:
    with blame("engine"):
        # An engine that nobody can install is searched only when it is named.
        real = [name for name, own in all_engines().items() if any(f.scheme for f in own.formats.values())]
        engines = list(dict.fromkeys(map(load_engine, real if is_auto(settings.engine) else settings.engine)))
        if is_auto(settings.engine):
            engines = [engine for engine in engines if _suits(engine, settings)] or engines
    with blame("quantizer"):
        require_quantizer(settings.quantizer, engines)
    with blame("model"):
        return load_language_models(settings.model), engines


def _suits(engine: Engine, settings: ServingSettings) -> bool:
    """Whether it has one of the names in each list that the config gives."""
    known: list[tuple[list[str] | None, Iterable[str]]] = [
        (settings.precisions, precision_spellings(engine)),
        (settings.kv_cache, engine.kv_spellings),
        (settings.split, [*engine.splits, "tensor+pipeline"]),
    ]
    return all(
        not typed or is_auto(typed) or set(map(fold, typed)) & set(map(fold, names)) for typed, names in known
    )


def gather_search(settings: ServingSettings) -> Inputs:
    """The inputs of a search over every deployment that can run at all."""
    models, engines = load_models_and_engines(settings)
    site = resolve_site(settings, engines)
    known_precisions = {e.name: {name: name for name in precision_spellings(e)} for e in engines}
    precisions = names_by_engine(settings.precisions, known_precisions, "precisions")
    pruning = names_by_engine(
        settings.pruning, {e.name: {n: n for n in e.pruning} for e in engines}, "pruning"
    )
    batches = None if is_auto(settings.batch) else settings.batch
    drafts, refusals = [], Counter[str]()
    for model in models:
        asked = deployments_by_engine(settings, engines, site, model)
        for engine in engines:
            knots, runnable = batch_knots(batches, engine), []
            if not settings.precisions and (refusal := loaded_elsewhere_refusal(model, engine, engines)):
                refusals[refusal] += len(asked[engine.name])
                continue
            for own in asked[engine.name]:
                smallest = replace(own, batch=min(batches or [1]))
                reasons = deployment_refusals(model, engine, smallest, settings.workload)
                if reasons := reasons + inventory_refusals(settings, site, own):
                    refusals[reasons[0]] += 1
                else:
                    runnable.append(own)
            if runnable and knots:
                names = precisions[engine.name], pruning[engine.name]
                choices = searched_choices(model, engine, *names, imatrix=settings.imatrix)
                droppable = most_dropped(settings.max_dropped_share, len(model.blocks))
                drafts.append(
                    Draft(choices, runnable, knots, offloads(settings, site, model, engine), droppable)
                )
        check_count(sum(len(draft.deployments) for draft in drafts))
    causes = [reason for reason, _ in refusals.most_common()]
    if not drafts:
        raise NoDesignError(f"No design can run. {' '.join(causes[:_REASONS_SHOWN])}")
    drafts = _with_room(drafts)
    if sum(draft.table_entries for draft in drafts) > MAX_TABLE_ENTRIES:
        raise InputError(
            f"deployments x batches x kinds of layer x precisions x pruning levels pass the limit of "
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
    if site.host and not any(draft.offloads for draft in drafts):
        notes.append("The host is not used: none of these engines keeps blocks in its memory.")
    if site.cluster:
        notes.append(f"Cluster {site.cluster.describe()}")
    return gather(settings, site, models, drafts, notes=notes)


def _with_room(drafts: list[Draft]) -> list[Draft]:
    """Without the deployments that cannot hold even the fewest weights. If none can, the nearest few stay."""
    shares = []
    for draft in drafts:
        choices, host_bytes = draft.choices, draft.offloads[0].host.usable_bytes if draft.offloads else 0.0
        # The last level leaves the least, unless it drops the block: then the heaviest blocks go.
        kept = choices.stored_bytes[..., -2 if choices.removing_level > 0 else -1]
        by_unit = np.where(kept > 0, kept, np.inf).min(axis=1)[choices.kinds[1]]
        by_block = np.sort(np.bincount(choices.block_of_unit + 1, np.nan_to_num(by_unit, posinf=0.0))[1:])
        least_bytes = by_block[: len(by_block) - draft.most_dropped * (choices.removing_level > 0)].sum()
        rooms = [own.devices * own.device.usable_bytes + host_bytes for own in draft.deployments]
        shares.append(np.array(rooms) / max(least_bytes, 1.0))
    enough = min(1.0, np.sort(np.concatenate(shares))[-_NEAREST_KEPT:][0])
    roomy = (
        replace(draft, deployments=list(itertools.compress(draft.deployments, share >= enough)))
        for draft, share in zip(drafts, shares, strict=True)
    )
    return [draft for draft in roomy if draft.deployments]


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
                quantizer=quantizer_of(draft.choices, settings.quantizer),
            )
            for draft in drafts
        ]
    arrays: dict[str, Any] = {}
    for index, (draft, sensitivity) in enumerate(zip(drafts, sensitivities, strict=True)):
        tables, memory_parts = build_tables(draft, sensitivity, settings.workload, calibration)
        arrays |= tables.to_arrays(f"{index}.search.") | memory_parts.to_arrays(f"{index}.memory.")
    candidates = [
        StoredCandidate(
            draft.choices,
            sensitivity,
            [(own.device.id, own.devices, own.batch, own.kv_cache, own.split) for own in draft.deployments],
            [(own.cpu_blocks, own.cpu_expert_blocks) for own in draft.offloads],
        )
        for draft, sensitivity in zip(drafts, sensitivities, strict=True)
    ]
    stored = ServingInputs(
        candidates, site.hardware, site.cluster, calibration, pricing, scores, list(notes), list(refusals)
    )
    unset = [key for key in ServingSettings.model_fields if key not in settings.model_fields_set]
    stored = replace(stored, recovery=fitted_recovery())
    return Inputs.of(replace(stored, host=site.host, inventory=site.inventory, unset=unset), arrays)


def restore_candidates(
    stored: ServingInputs, settings: ServingSettings, arrays: NamedArrays
) -> list[Candidate]:
    devices, candidates = {device.id: device for device in stored.devices}, []
    for index, own in enumerate(stored.candidates):
        deployments = [
            Deployment(devices[row[0]], *row[1:], stored.cluster, settings.pass_tokens)
            for row in own.deployments
        ]
        tables = Tables.from_arrays(arrays, f"{index}.search.")
        caps = dict(tables.caps)
        if stored.inventory and settings.requests_per_second:
            # The copies that are owned must meet the demand between them.
            copies = np.array([stored.inventory[own.device.id] // own.devices for own in deployments])
            caps[MS_PER_REQUEST] = 1000 * copies / settings.requests_per_second
        candidates.append(
            Candidate(
                choices=own.choices,
                sensitivity=own.sensitivity,
                deployments=deployments,
                offloads=[Offload(stored.host, *counts) for counts in own.offloads] if stored.host else [],
                calibration=stored.calibration,
                tables=replace(tables, caps=caps, per_load={MS_PER_REQUEST: "latency"}),
                memory_parts=Tables.from_arrays(arrays, f"{index}.memory."),
                score=stored.scores.get(own.choices.model.name, math.nan),
            )
        )
    return candidates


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
