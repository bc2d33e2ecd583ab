"""The devices that share one network, and the links between them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.errors import InputError
from moosearch.hardware.device import GIB, Device
from moosearch.hardware.pricing import Pricing
from moosearch.inputs.names import lookup, quoted
from moosearch.inputs.schema import MaybeBlank

#: The host's index among the devices. Inputs start there, and results return to it.
HOST = 0
#: The host and eight others.
MAX_DEVICES = 9

# Assumed, not measured: one copy with its synchronisation, and the share of a link's rate that it reaches.
LINK_LATENCY_US = 10.0
_LINK_EFFICIENCY = 0.75
# Assumed for a device whose data sheet gives no idle power.
_IDLE_SHARE_OF_TDP = 0.1


@dataclass(frozen=True)
class Unit:
    """One device as software sees it, with what it offers and costs in this machine."""

    #: What a plan's ``device`` column holds.
    name: str
    device: Device
    capacity_bytes: float
    #: NaN if unknown.
    usd_per_hour: MaybeBlank
    #: The rate of a copy to or from the host.
    link_bytes_per_s: float
    #: What it draws while an engine keeps it awake with nothing to do, where that is known.
    waiting_w: float | None = None

    @property
    def kind(self) -> str:
        return {"cpu": "cpu", "qualcomm": "npu"}.get(self.device.vendor, "gpu")

    @property
    def idle_w(self) -> float:
        return self.waiting_w or self.device.idle_w or _IDLE_SHARE_OF_TDP * self.device.tdp_w


@dataclass(frozen=True)
class Machine:
    """A host and its accelerators. A copy between two accelerators goes through the host."""

    units: tuple[Unit, ...]
    link_latency_s: float

    def __len__(self) -> int:
        return len(self.units)

    @property
    def names(self) -> list[str]:
        return [unit.name for unit in self.units]

    def column(self, field: str) -> np.ndarray:
        """One figure of every unit."""
        return np.array([getattr(unit, field) for unit in self.units], dtype=float)

    @property
    def spellings(self) -> dict[str, int]:
        """The index of each device, by its name or else by its kind, as in ``cpu``, ``gpu`` or ``gpu1``."""
        known = {unit.name: index for index, unit in enumerate(self.units)} | {"host": HOST}
        seen: Counter[str] = Counter()
        for index, unit in enumerate(self.units):
            spellings = unit.kind, f"{unit.kind}{seen[unit.kind]}", unit.device.id, unit.device.name
            known |= {spelling: index for spelling in spellings if spelling not in known}
            seen[unit.kind] += 1
        return known

    def find(self, name: str) -> int:
        return lookup(name, self.spellings, "device")

    def copy_seconds(self, message_bytes: np.ndarray) -> np.ndarray:
        """The time to copy each message: [..., sender, receiver]."""
        leg = self.link_latency_s + message_bytes[..., None] / self.column("link_bytes_per_s")
        leg[..., HOST] = 0.0
        return np.asarray((leg[..., :, None] + leg[..., None, :]) * (1 - np.eye(len(self))))


def build_machine(
    devices: Sequence[Device],
    pricing: Pricing,
    *,
    reserve_gib: float = 0.0,
    link_gb_s: float | None = None,
    link_latency_us: float = LINK_LATENCY_US,
) -> Machine:
    """A machine from one CPU and its accelerators, of which several may be alike."""
    hosts = [device for device in devices if device.vendor == "cpu"]
    if len(hosts) > 1:
        raise InputError(f"{quoted(hosts[0].id)} and {quoted(hosts[1].id)} are both CPUs. Name one host.")
    others = [device for device in devices if device.vendor != "cpu" for _ in range(device.dies)]
    if not others:
        raise InputError("placement needs a GPU or an NPU beside the host.")
    if len(others) >= MAX_DEVICES:
        raise InputError(
            f"these are the devices of one machine, and {len(others)} beside the host is past the limit "
            f"of {MAX_DEVICES - 1}."
        )
    host, copies = hosts[0], Counter(device.id for device in others)
    seen: Counter[str] = Counter()
    units = []
    for device in (host, *others):
        # Within one memory, a copy reads and writes it.
        shared_gb_s = min(host.bandwidth_gb_s, device.bandwidth_gb_s) / 2
        own_gb_s = _LINK_EFFICIENCY * (shared_gb_s if device.shared_memory else device.pcie_gb_s)
        units.append(
            Unit(
                name=f"{device.id}:{seen[device.id]}" if copies[device.id] > 1 else device.id,
                device=device.die,
                capacity_bytes=max(device.die.usable_bytes - reserve_gib * GIB, 0.0),
                usd_per_hour=_usd_per_hour(device, pricing) / device.dies,
                link_bytes_per_s=1e9 * (link_gb_s or own_gb_s),
            )
        )
        seen[device.id] += 1
    return Machine(tuple(units), link_latency_us * 1e-6)


def _usd_per_hour(device: Device, pricing: Pricing) -> float:
    """The host is a device of its own here, so the allowance for one moves from each card to it."""
    unpriced = device.purchase_usd is None and device.usd_per_hour is None
    if device.vendor == "cpu" and unpriced:
        device = replace(device, purchase_usd=pricing.host_usd)
    return replace(pricing, host_usd=0.0).usd_per_hour(device)
