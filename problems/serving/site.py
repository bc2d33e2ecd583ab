"""The hardware that a serving config names: its devices, its cluster, its host and its inventory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from moosearch.design.engines import Engine
from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import groups, resolve_hardware
from moosearch.hardware.cluster.cluster import Cluster
from moosearch.hardware.cluster.cluster_file import resolve_cluster
from moosearch.hardware.device import Device
from moosearch.inputs.names import fold, quoted

from .settings import ServingSettings


@dataclass(frozen=True)
class Site:
    """The hardware of a config, with every name resolved."""

    #: The kinds of device to choose from.
    hardware: list[Device]
    cluster: Cluster | None
    host: Device | None
    #: How many of each device the user owns, by its id. It is empty where there is no such limit.
    inventory: dict[str, int]
    #: The kinds of device for a prefill pool, where the config names its own.
    prefill_hardware: list[Device] = field(default_factory=list)

    @property
    def all_hardware(self) -> list[Device]:
        """Those of either pool, each once."""
        return list(dict.fromkeys([*self.hardware, *self.prefill_hardware]))


def resolve_site(settings: ServingSettings, engines: Sequence[Engine]) -> Site:
    """The devices are those of ``hardware``, else of ``inventory``, else of ``cluster``, else the default."""
    with blame("cluster"):
        cluster = None if settings.cluster is None else resolve_cluster(settings.cluster)
    with blame("inventory"):
        owned = _owned_devices(settings.inventory or {})
    with blame("hardware"):
        hardware = resolve_hardware(settings.hardware) if settings.hardware else list(owned)
        for device in hardware:
            if owned and device not in owned:
                raise InputError(
                    f"hardware: the inventory has no {quoted(device.id)}. It stands for hardware."
                )
    if not hardware:
        hardware = [cluster.device] if cluster and cluster.device else _default_hardware(engines)
    host = settings.host.device() if settings.host else None
    inventory = {device.id: count for device, count in owned.items()}
    return Site(hardware, cluster, host, inventory, _prefill_hardware(settings, hardware, owned))


def _prefill_hardware(
    settings: ServingSettings, hardware: Sequence[Device], owned: Mapping[Device, int]
) -> list[Device]:
    """A name stands first for one of ``hardware``, which may be the user's own device."""
    if settings.prefill is None or settings.prefill.hardware is None:
        return []
    device_of_id = {fold(device.id): device for device in hardware}
    devices: list[Device] = []
    with blame("prefill"):
        for entry in settings.prefill.hardware:
            known = device_of_id.get(fold(entry)) if isinstance(entry, str) else None
            devices += [known] if known else resolve_hardware([entry])
        for device in devices:
            if owned and device not in owned:
                raise InputError(f"prefill: the inventory has no {quoted(device.id)}.")
            if device_of_id.setdefault(fold(device.id), device) != device:
                raise InputError(f"prefill: two different devices are both called {quoted(device.id)}.")
    return list(dict.fromkeys(devices))


def _owned_devices(count_by_name: Mapping[str, int]) -> dict[Device, int]:
    owned: dict[Device, int] = {}
    for name, count in count_by_name.items():
        devices = resolve_hardware([name])
        if len(devices) > 1 or devices[0] in owned:
            raise InputError(f"inventory: {quoted(name)} must be one kind of device, named once.")
        owned[devices[0]] = count
    return owned


def _default_hardware(engines: Sequence[Engine]) -> list[Device]:
    """The devices of the group ``targets`` that each engine runs on, or else those of the group ``all``."""
    device_of_id: dict[str, Device] = {}
    for engine in engines:
        devices = [device for device in groups()["targets"] if device.vendor in engine.vendors]
        if not devices:
            devices = [device for device in groups()["all"] if device.vendor in engine.vendors]
        device_of_id |= {device.id: device for device in devices}
    return list(device_of_id.values())
