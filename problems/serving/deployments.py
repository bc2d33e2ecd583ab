"""The deployments that a config asks for, and why an engine would refuse one."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.design.engines import Engine
from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import groups, resolve_hardware
from moosearch.hardware.cluster.cluster import DEVICES_PER_SERVER, Cluster
from moosearch.hardware.cluster.cluster_file import resolve_cluster
from moosearch.hardware.device import Device
from moosearch.inputs.names import fold, lookup, quoted
from moosearch.models.language import LanguageModel

from .settings import ServingSettings, is_auto

#: The most combinations of model, engine, hardware, devices, KV format and split in one search.
MAX_DEPLOYMENTS = 20_000
_MOST_DOUBLINGS = 2
#: Two bytes, and a quarter more for the cache.
_ROOM_PER_PARAMETER = 2.5


@dataclass(frozen=True)
class Site:
    """The hardware of a config."""

    hardware: list[Device]
    cluster: Cluster | None
    host: Device | None
    #: Device id -> how many are owned. Empty where there is no such limit.
    inventory: dict[str, int]


def resolve_site(settings: ServingSettings, engines: Sequence[Engine]) -> Site:
    with blame("cluster"):
        cluster = None if settings.cluster is None else resolve_cluster(settings.cluster)
    owned: dict[Device, int] = {}
    with blame("inventory"):
        for name, count in (settings.inventory or {}).items():
            (device, *others) = resolve_hardware([name])
            if others or device in owned:
                raise InputError(f"inventory: {quoted(name)} must be one kind of device, named once.")
            owned[device] = count
    with blame("hardware"):
        hardware = resolve_hardware(settings.hardware) if settings.hardware else list(owned)
        if owned and (lacking := [device.id for device in hardware if device not in owned]):
            raise InputError(f"hardware: the inventory has no {quoted(lacking[0])}. It stands for hardware.")
    hardware = hardware or ([cluster.device] if cluster and cluster.device else _default_hardware(engines))
    inventory = {device.id: count for device, count in owned.items()}
    return Site(hardware, cluster, settings.host.device() if settings.host else None, inventory)


def device_counts(settings: ServingSettings, site: Site, device: Device, model: LanguageModel) -> list[int]:
    """How many of ``device`` may serve one copy.

    ``auto`` is every count within a server, and then whole servers: all those of a cluster or an inventory,
    and else twice as many again until the uncompressed model has room.
    """
    if settings.devices and not is_auto(settings.devices):
        return list(dict.fromkeys(settings.devices))
    cluster, owned = site.cluster, site.inventory.get(device.id)
    if not settings.devices and not owned:
        most = cluster.size if cluster else 1
        return list(dict.fromkeys([*(2**power for power in range(most.bit_length())), most]))
    per_node = cluster.devices_per_node if cluster else DEVICES_PER_SERVER
    nodes = [2**power for power in range(_MOST_DOUBLINGS + 1)]
    if limits := [limit for limit in (owned, cluster and cluster.size) if limit]:
        counts = [*range(1, per_node), *(per_node * n for n in sorted({*nodes, *range(1, 9)})), min(limits)]
        return [count for count in dict.fromkeys(counts) if count <= min(limits)]
    needed_nodes = _ROOM_PER_PARAMETER * model.parameters / (per_node * max(device.usable_bytes, 1.0))
    return [*range(1, per_node + 1), *(per_node * n for n in nodes[1:] if n / 2 < needed_nodes)]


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
    if is_auto(typed):
        return {engine: list(dict.fromkeys(names.values())) for engine, names in known.items()}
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
    settings: ServingSettings, engines: Sequence[Engine], site: Site, model: LanguageModel
) -> dict[str, list[Deployment]]:
    """Every combination that the config asks for, whether or not it can run, at a batch of one."""
    known_kv = {engine.name: engine.kv_spellings for engine in engines}
    known_splits = {engine.name: {name: name for name in _splits(engine)} for engine in engines}
    kv_formats = names_by_engine(settings.kv_cache, known_kv, "kv_cache")
    chosen_splits = names_by_engine(settings.split, known_splits, "split")
    spans_nodes = site.cluster is not None and site.cluster.nodes > 1
    deployments: dict[str, dict[Deployment, None]] = {engine.name: {} for engine in engines}
    for engine, device in itertools.product(engines, site.hardware):
        proven = [name for name in _splits(engine) if name not in engine.traits.experimental_splits]
        usual = [name for name in proven if name != "expert"][: None if spans_nodes else 1]
        asked = proven if is_auto(settings.split) else chosen_splits[engine.name]
        for count in device_counts(settings, site, device, model):
            # On one device every split is the same.
            splits = (asked or usual) if count * device.dies > 1 else usual[:1]
            for kv_cache, split in itertools.product(kv_formats[engine.name] or (), splits):
                deployment = Deployment(device, count, 1, kv_cache, split, site.cluster, settings.pass_tokens)
                deployments[engine.name][deployment.simplified()] = None
            check_count(sum(map(len, deployments.values())))
    return {engine: list(distinct) for engine, distinct in deployments.items()}


def check_count(deployments: int) -> None:
    if deployments > MAX_DEPLOYMENTS:
        raise InputError(
            "model, engine, hardware, devices, kv_cache and split make more than the limit of "
            f"{MAX_DEPLOYMENTS:,} deployments. Shorten one of those lists."
        )


def inventory_refusals(settings: ServingSettings, site: Site, deployment: Deployment) -> list[str]:
    needed, owned = deployment.devices * (settings.replicas or 1), site.inventory.get(deployment.device.id)
    return [f"It needs {needed} of {deployment.device.name}, and you own {owned}."] * (
        needed > (owned or needed)
    )


def offloads(settings: ServingSettings, site: Site, model: LanguageModel, engine: Engine) -> list[Offload]:
    """What may stay on the host, from the least to the most. Routed experts go before whole blocks do."""
    if site.host is None or not engine.places_layers:
        return []
    blocks = len(model.blocks)
    routed = [tensor.block for tensor in model.tensors if tensor.shape.experts > 1]
    last_routed = 1 + (routed[-1] or 0) if routed else 0
    whole, experts = settings.cpu_blocks, settings.cpu_expert_blocks
    if all(counts is None or is_auto(counts) for counts in (whole, experts)):
        pairs = [(0, n) for n in range(last_routed + 1)] + [(n, last_routed) for n in range(1, blocks + 1)]
    else:
        for key, counts in (("cpu_blocks", whole), ("cpu_expert_blocks", experts)):
            if counts and not is_auto(counts) and max(counts) > blocks:
                raise InputError(f"{key}: {model.name} has {blocks} blocks, not {max(counts)}.", key)
        wholes = range(blocks + 1) if is_auto(whole) else whole or [0]
        expert_counts = range(last_routed + 1) if is_auto(experts) else experts or [0]
        pairs = sorted({(n, min(m, last_routed)) for n in wholes for m in expert_counts})
    # A queue has one pool of cache, and a whole block would take its part of that to the host.
    return [Offload(site.host, *pair) for pair in pairs if not (settings.traffic and pair[0])]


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
