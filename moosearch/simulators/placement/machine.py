"""The devices that share one network, and the links between them.

A machine is one host and its accelerators. Each accelerator has a link to the host and to nothing else, so a
copy between two accelerators crosses two links. Crossing one takes ``latency + bytes / rate``.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.arrays import Floats
from moosearch.errors import InputError
from moosearch.hardware.device import GIB, Device
from moosearch.hardware.pricing import Pricing
from moosearch.inputs.names import lookup, quoted
from moosearch.inputs.schema import MaybeBlank

#: The host's index among the devices. Inputs start there, and results return to it.
HOST = 0
#: The index of the accelerator to which an engine may stream the host's weights.
FIRST_ACCELERATOR = 1
#: The host and eight others.
MAX_DEVICES = 9

# The next three figures are assumed, not measured. They hold for a graph. For a language model,
# `language.with_fitted_figures` puts those of the serving simulator in their place.
#: The time of one copy with its synchronisation, however small the copy is.
_LINK_LATENCY_US = 10.0
#: The share of a link's rate that a copy reaches.
_LINK_EFFICIENCY = 0.75
#: The idle power of a device whose data sheet gives none.
_IDLE_SHARE_OF_TDP = 0.1


@dataclass(frozen=True)
class Unit:
    """One device as software sees it, with what it offers and costs in this machine."""

    #: What a plan's ``device`` column holds.
    name: str
    device: Device
    capacity_bytes: float
    #: NaN if the price is unknown.
    usd_per_hour: MaybeBlank
    #: The rate of a copy to or from the host.
    link_bytes_per_s: float
    #: What the device draws while an engine keeps it awake with nothing to do, where that is known.
    waiting_w: float | None = None

    @property
    def kind(self) -> str:
        """``cpu``, ``gpu`` or ``npu``."""
        return {"cpu": "cpu", "qualcomm": "npu"}.get(self.device.vendor, "gpu")

    @property
    def idle_w(self) -> float:
        """What the device draws while it waits for another, by the best figure that is known."""
        return self.waiting_w or self.device.idle_w or _IDLE_SHARE_OF_TDP * self.device.tdp_w


@dataclass(frozen=True)
class Machine:
    """A host and its accelerators. ``len(machine)`` counts both."""

    #: The host comes first.
    units: tuple[Unit, ...]
    link_latency_s: float

    def __len__(self) -> int:
        return len(self.units)

    @property
    def accelerators(self) -> tuple[Unit, ...]:
        return self.units[FIRST_ACCELERATOR:]

    @property
    def names(self) -> list[str]:
        return [unit.name for unit in self.units]

    def column(self, field: str) -> Floats:
        """[device]: one attribute of every `Unit`."""
        return np.array([getattr(unit, field) for unit in self.units], dtype=float)

    @property
    def spellings(self) -> dict[str, int]:
        """The index of each device, by its name or else by its kind, as in ``cpu``, ``gpu`` or ``gpu1``."""
        index_of = {unit.name: index for index, unit in enumerate(self.units)}
        index_of["host"] = HOST
        earlier_of_kind: Counter[str] = Counter()
        for index, unit in enumerate(self.units):
            numbered_kind = f"{unit.kind}{earlier_of_kind[unit.kind]}"
            for spelling in (unit.kind, numbered_kind, unit.device.id, unit.device.name):
                index_of.setdefault(spelling, index)
            earlier_of_kind[unit.kind] += 1
        return index_of

    def find(self, name: str) -> int:
        """The index of the device that a user means by ``name``."""
        return lookup(name, self.spellings, "device")

    def with_link(self, link_gb_s: float | None, link_latency_us: float | None) -> "Machine":
        """This machine with a user's figures for all its links. None leaves a figure as it is."""
        machine = self
        if link_gb_s is not None:
            units = tuple(replace(unit, link_bytes_per_s=1e9 * link_gb_s) for unit in self.units)
            machine = replace(machine, units=units)
        if link_latency_us is not None:
            machine = replace(machine, link_latency_s=link_latency_us * 1e-6)
        return machine

    def copy_seconds(self, message_bytes: Floats, message_counts: Floats | float = 1.0) -> Floats:
        """The time to copy data between each pair of devices, as [..., sender, receiver].

        Args:
            message_bytes: [...]: the bytes to be copied in all.
            message_counts: [...]: the number of separate copies that carry those bytes.
        """
        latency_s = self.link_latency_s * np.asarray(message_counts)[..., None]
        crossing_s = latency_s + message_bytes[..., None] / self.column("link_bytes_per_s")
        # Data that starts or ends on the host crosses no link at that end.
        crossing_s[..., HOST] = 0.0
        through_host_s = crossing_s[..., :, None] + crossing_s[..., None, :]
        return np.where(np.eye(len(self), dtype=bool), 0.0, through_host_s)


def build_machine(devices: Sequence[Device], pricing: Pricing, *, reserve_gib: float = 0.0) -> Machine:
    """A machine from one CPU and its accelerators, of which several may be alike.

    Args:
        devices: The CPU, in any position, and the accelerators in their order. Each die becomes a unit.
        pricing: How a device's price for an hour is found.
        reserve_gib: The memory that is kept free on each unit.
    """
    hosts = [device for device in devices if device.vendor == "cpu"]
    if len(hosts) > 1:
        raise InputError(f"{quoted(hosts[0].id)} and {quoted(hosts[1].id)} are both CPUs. Name one host.")
    accelerators = [device for device in devices if device.vendor != "cpu" for _ in range(device.dies)]
    if not accelerators:
        raise InputError("placement needs a GPU or an NPU beside the host.")
    if len(accelerators) >= MAX_DEVICES:
        raise InputError(
            f"these are the devices of one machine, and {len(accelerators)} beside the host is past the "
            f"limit of {MAX_DEVICES - 1}."
        )
    host = hosts[0]
    count_of_id = Counter(device.id for device in accelerators)
    earlier_of_id: Counter[str] = Counter()
    units = []
    for device in (host, *accelerators):
        is_repeated = count_of_id[device.id] > 1
        units.append(
            Unit(
                name=f"{device.id}:{earlier_of_id[device.id]}" if is_repeated else device.id,
                device=device.die,
                capacity_bytes=max(device.die.usable_bytes - reserve_gib * GIB, 0.0),
                usd_per_hour=_usd_per_hour(device, pricing) / device.dies,
                link_bytes_per_s=1e9 * _link_gb_s(device, host),
            )
        )
        earlier_of_id[device.id] += 1
    return Machine(tuple(units), _LINK_LATENCY_US * 1e-6)


def _link_gb_s(device: Device, host: Device) -> float:
    if not device.shared_memory:
        return _LINK_EFFICIENCY * device.pcie_gb_s
    # A copy within one memory both reads and writes it, and so gets half of its bandwidth.
    return _LINK_EFFICIENCY * (min(host.bandwidth_gb_s, device.bandwidth_gb_s) / 2)


def _usd_per_hour(device: Device, pricing: Pricing) -> float:
    """The host is a device of its own here, so the allowance for a host moves from each card to it."""
    is_unpriced = device.purchase_usd is None and device.usd_per_hour is None
    if device.vendor == "cpu" and is_unpriced:
        device = replace(device, purchase_usd=pricing.host_usd)
    return replace(pricing, host_usd=0.0).usd_per_hour(device)
