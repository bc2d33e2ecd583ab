"""The built-in devices, and what users may type to choose among them."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.hardware.device import Device
from moosearch.hardware.device_file import DeviceKeys, read_devices
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import fold, lookup, quoted
from moosearch.inputs.schema import as_list, validate

#: The name that stands for this machine's CPU.
HOST = "host"

#: An id, a name, a group, a file, or the keys of a hardware file.
Entry = str | Mapping[str, Any] | DeviceKeys

FILE_SUFFIXES = (".yaml", ".yml", ".json")
_MAKERS_WORDS = re.compile(r"\b(nvidia|geforce|amd|radeon|instinct|tesla|generation)\b", re.IGNORECASE)


@cache
def catalogue() -> dict[str, Device]:
    """Every built-in device by id, with those that are in no group and not in ``all``."""
    data = read_package_data(__package__, "devices.yaml")
    entries = data["devices"] | data["unlisted"]
    return {
        key: Device(id=key, **{name: value for name, value in entry.items() if name != "aliases"})
        for key, entry in entries.items()
    }


@cache
def groups() -> dict[str, list[Device]]:
    """The five groups, then ``targets`` (their 18 devices) and ``all``."""
    data = read_package_data(__package__, "devices.yaml")
    members = data["groups"] | {
        "targets": [key for keys in data["groups"].values() for key in keys],
        "all": list(data["devices"]),
    }
    return {name: [catalogue()[key] for key in keys] for name, keys in members.items()}


@cache
def _names() -> dict[str, list[Device]]:
    """Everything that can be typed. Display names come first, so that suggestions use them."""
    data = read_package_data(__package__, "devices.yaml")
    entries = data["devices"] | data["unlisted"]
    names = {device.name: [device] for device in catalogue().values()} | groups()
    for key, device in catalogue().items():
        for name in (key, device.short_name, *entries[key].get("aliases", [])):
            names.setdefault(name, [device])
    return names


def resolve_hardware(entries: Entry | Iterable[Entry]) -> list[Device]:
    """The devices that ids, names, groups and files stand for: each once, in the order given.

    >>> [device.id for device in resolve_hardware(["RTX 4090 (24GB)", "amd consumer", "rtx-4090"])]
    ['rtx-4090', 'rx-7900-xtx', 'rx-7900-xt']
    """
    devices: dict[str, Device] = {}
    for entry in [entries] if isinstance(entries, DeviceKeys) else as_list(entries):
        for device in _resolve(entry):
            if devices.setdefault(fold(device.id), device) != device:
                raise InputError(f"two different devices are both named {quoted(device.id)}. Rename one.")
    return list(devices.values())


def resolve_device(entry: Entry) -> Device:
    """As `resolve_hardware`, where one device is needed."""
    devices = resolve_hardware(entry)
    if len(devices) > 1:
        raise InputError(
            f"{quoted(entry)} stands for {len(devices)} devices. Name one, such as {quoted(devices[0].id)}."
        )
    return devices[0]


def find_by_driver_name(name: str) -> Device | None:
    """The device that a driver calls ``name``, which lacks the memory and has the maker's own words.

    >>> find_by_driver_name("NVIDIA GeForce RTX 3060").id, find_by_driver_name("NVIDIA A100")
    ('rtx-3060-12', None)
    """
    spelled = [devices for known, devices in _names().items() if fold(known) == fold(name)]
    plain = fold(_MAKERS_WORDS.sub("", name))
    named = [device for device in catalogue().values() if fold(device.name.partition(" (")[0]) == plain]
    found = spelled[0] if spelled else named
    return found[0] if len(found) == 1 else None


def _resolve(entry: Entry) -> list[Device]:
    if not isinstance(entry, str):
        return [validate(DeviceKeys, entry).device()]
    if entry.lower().endswith(FILE_SUFFIXES):
        return read_devices(entry)
    if fold(entry) in (HOST, "hostcpu", "cpu"):
        from moosearch.hardware.discovery import host_cpu

        return [host_cpu()]
    try:
        return lookup(entry, _names(), "hardware")
    except InputError as error:
        if len(entry) < 256 and Path(entry).is_file():
            return read_devices(entry)
        # Spelling alone would take "RTX 4009" for "RTX4090": the display name is the one to suggest.
        for name, devices in _names().items():
            if len(devices) == 1 and str(error).endswith(f"Did you mean {quoted(name)}?"):
                raise InputError(
                    f"unknown hardware {quoted(entry)}. Did you mean {quoted(devices[0].name)}?"
                ) from None
        raise
