"""The deployments that a config asks for, and why an engine would refuse one."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import groups, resolve_hardware
from moosearch.hardware.cluster.cluster import Cluster
from moosearch.hardware.cluster.cluster_file import resolve_cluster
from moosearch.hardware.device import Device
from moosearch.inputs.names import fold, lookup, quoted
from moosearch.models.language import LanguageModel

from .settings import ServingSettings

#: The most combinations of model, engine, hardware, devices, batch, KV format and split in one search.
MAX_DEPLOYMENTS = 20_000


@dataclass(frozen=True)
class Site:
    """The hardware of a config, with the defaults that follow from its cluster."""

    hardware: list[Device]
    counts: list[int]
    cluster: Cluster | None


def resolve_site(settings: ServingSettings, engines: Sequence[Engine]) -> Site:
    with blame("cluster"):
        cluster = None if settings.cluster is None else resolve_cluster(settings.cluster)
    if settings.hardware:
        with blame("hardware"):
            hardware = resolve_hardware(settings.hardware)
    else:
        hardware = [cluster.device] if cluster and cluster.device else _default_hardware(engines)
    most = cluster.size if cluster else 1
    counts = settings.devices or [*(2**power for power in range(most.bit_length())), most]
    return Site(hardware, list(dict.fromkeys(counts)), cluster)


def _default_hardware(engines: Sequence[Engine]) -> list[Device]:
    """The targets that some engine runs on, or for an engine that runs on none, the devices that it does."""
    devices: dict[str, Device] = {}
    for engine in engines:
        targets, others = (
            [device for device in groups()[name] if device.vendor in engine.vendors]
            for name in ("targets", "all")
        )
        devices |= {device.id: device for device in targets or others}
    return list(devices.values())


def names_by_engine(
    typed: Sequence[str] | None, known: Mapping[str, Mapping[str, str]], key: str
) -> dict[str, list[str] | None]:
    """The names in ``typed`` that each engine has, properly spelled. ``known`` gives each engine's spellings.

    With several engines a name need only suit one of them, but each engine needs one name.
    """
    if typed is None:
        return dict.fromkeys(known)
    with blame(key):
        everything = {spelling: name for names in known.values() for spelling, name in names.items()}
        for name in typed:
            lookup(name, everything, f"{' or '.join(known)} {key.removesuffix('s')}")
        chosen: dict[str, list[str] | None] = {}
        for engine, names in known.items():
            folded = {fold(spelling): name for spelling, name in names.items()}
            chosen[engine] = list(dict.fromkeys(folded[fold(name)] for name in typed if fold(name) in folded))
            if not chosen[engine]:
                raise InputError(
                    f"{key}: {engine} has none of {quoted(', '.join(typed))}. "
                    f"Add one of {', '.join(dict.fromkeys(names.values()))}."
                )
    return chosen


def deployments_by_engine(
    settings: ServingSettings, engines: Sequence[Engine], site: Site, models: int
) -> dict[str, list[Deployment]]:
    """Every combination that the config asks for, whether or not it can run."""
    known_kv = {engine.name: engine.kv_spellings for engine in engines}
    known_splits = {engine.name: {name: name for name in _splits(engine)} for engine in engines}
    kv_formats = names_by_engine(settings.kv_cache, known_kv, "kv_cache")
    chosen_splits = names_by_engine(settings.split, known_splits, "split")
    batches = list(dict.fromkeys(settings.batch))
    spans_nodes = site.cluster is not None and site.cluster.nodes > 1
    deployments: dict[str, dict[Deployment, None]] = {engine.name: {} for engine in engines}
    for engine, device, count in itertools.product(engines, site.hardware, site.counts):
        splits = chosen_splits[engine.name] or _splits(engine)[: None if spans_nodes else 1]
        # On one device every split is the same.
        splits = splits if count * device.dies > 1 else splits[:1]
        for batch, kv_cache, split in itertools.product(batches, kv_formats[engine.name] or (), splits):
            deployment = Deployment(device, count, batch, kv_cache, split, site.cluster)
            deployments[engine.name][deployment.simplified()] = None
            if models * sum(map(len, deployments.values())) > MAX_DEPLOYMENTS:
                raise InputError(
                    "model, engine, hardware, devices, batch, kv_cache and split make more than the limit of "
                    f"{MAX_DEPLOYMENTS:,} deployments. Shorten one of those lists."
                )
    return {engine: list(distinct) for engine, distinct in deployments.items()}


def _splits(engine: Engine) -> list[str]:
    both = ["tensor+pipeline"] if {"tensor", "pipeline"} <= set(engine.splits) else []
    return [*engine.splits, *both] or ["tensor"]


def deployment_refusals(
    model: LanguageModel, engine: Engine, deployment: Deployment, workload: Workload
) -> list[str]:
    """Why no plan at all could run on ``deployment``."""
    reasons = engine.deployment_refusals(model, deployment)
    if workload.reserved_tokens > model.max_context:
        reasons.append(
            f"A context of {workload.reserved_tokens:,} tokens passes the {model.max_context:,} "
            f"of {model.name}."
        )
    return reasons
