"""What a device costs an hour. Renting costs about three times as much as owning, so a run has one basis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.device import Device
from moosearch.inputs.names import fold, match, quoted
from moosearch.inputs.schema import NonNegative, Positive, Schema

HOURS_PER_YEAR = 8760
HOURS_PER_MONTH = HOURS_PER_YEAR / 12

Basis = Literal["own", "rent"]


class PricingKeys(Schema):
    """The ``pricing`` key of a config: ``own``, ``rent``, or these keys."""

    basis: Basis | None = None
    years: Positive = 3.0
    host_usd: NonNegative = 1000.0
    usd_per_kwh: NonNegative = 0.15
    #: Hardware id or name -> the price that replaces the catalogue's. An hourly one holds on either basis.
    usd_per_hour: dict[str, Positive] = Field(default_factory=dict)
    purchase_usd: dict[str, Positive] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _basis_alone(cls, data: Any) -> Any:
        return {"basis": match(data, ("own", "rent"), "basis")} if isinstance(data, str) else data

    @field_validator("basis", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> str:
        return match(str(value), ("own", "rent"), "basis")


@dataclass(frozen=True)
class Pricing:
    """The prices of one run."""

    basis: Basis
    years: float
    host_usd: float
    usd_per_kwh: float
    #: Device id -> the user's own price.
    hourly_overrides: dict[str, float] = field(default_factory=dict)
    purchase_overrides: dict[str, float] = field(default_factory=dict)

    def usd_per_hour(self, device: Device) -> float:
        """The price of one device at full use, or NaN if it is unknown. Electricity is charged at TDP."""
        if device.id in self.hourly_overrides:
            return self.hourly_overrides[device.id]
        purchase_usd = self.purchase_overrides.get(device.id, device.purchase_usd)
        if self.basis == "rent" or (purchase_usd is None and device.flat_price):
            return device.usd_per_hour or math.nan
        if purchase_usd is None:
            return math.nan
        capital_usd = purchase_usd + (0 if device.shared_memory else self.host_usd)
        return capital_usd / (self.years * HOURS_PER_YEAR) + device.tdp_w / 1000 * self.usd_per_kwh

    def describe(self) -> str:
        """The basis, in words for a run's notes."""
        is_rented = self.basis == "rent"
        own = sorted({*self.hourly_overrides, *({} if is_rented else self.purchase_overrides)})
        text = (
            "Prices are for renting, at dated hourly rates"
            if is_rented
            else f"Prices are for owning: the purchase, with {self.host_usd:,.0f} USD of host for a plug-in "
            f"card, over {self.years:g} years, and electricity at {self.usd_per_kwh:g} USD/kWh"
        ) + (f"; your own for {', '.join(own)}." if own else ".")
        usual = PricingKeys()
        owning = (self.years, self.host_usd, self.usd_per_kwh, self.purchase_overrides)
        if is_rented and owning != (usual.years, usual.host_usd, usual.usd_per_kwh, {}):
            text += ' Your figures for owning are not used: set "basis: own" for that.'
        return text


def choose_pricing(devices: Sequence[Device], keys: PricingKeys | None = None) -> Pricing:
    """The pricing of a run on ``devices``. Without a basis it is ``rent`` if all can be rented."""
    keys = keys or PricingKeys()
    hourly, purchase = _by_id(keys.usd_per_hour, devices), _by_id(keys.purchase_usd, devices)
    rentable = all(device.usd_per_hour or device.id in hourly for device in devices)
    basis = keys.basis or ("rent" if rentable else "own")
    return Pricing(basis, keys.years, keys.host_usd, keys.usd_per_kwh, hourly, purchase)


def _by_id(prices: Mapping[str, float], devices: Sequence[Device]) -> dict[str, float]:
    chosen = {fold(name): device.id for device in devices for name in (device.name, device.id)}
    by_id: dict[str, float] = {}
    for name, price in prices.items():
        key = chosen.get(fold(name)) or resolve_device(name).id
        if by_id.setdefault(key, price) != price:
            raise InputError(f"{quoted(key)} is given two prices.")
    return by_id
