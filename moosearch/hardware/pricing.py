"""What a device costs an hour. Renting costs about three times as much as owning, so a run has one basis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.device import Device
from moosearch.inputs.names import fold, match, quoted
from moosearch.inputs.schema import NonNegative, Positive, Schema

HOURS_PER_YEAR = 8760
HOURS_PER_MONTH = HOURS_PER_YEAR / 12

_TERMS_OF_OWNING = ("years", "host_usd", "usd_per_kwh")

Basis = Literal["own", "rent"]


class PricingKeys(Schema):
    """The ``pricing`` key of a config: ``own``, ``rent``, or these keys."""

    basis: Basis | None = None
    years: Positive = 3.0
    host_usd: NonNegative = 1000.0
    usd_per_kwh: NonNegative = 0.15
    #: Hardware id or name -> the price that replaces the catalogue's. Each holds on either basis.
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


class ApiPrice(Schema):
    """The ``api_price`` key of a config: what a hosted API charges, in USD for a million tokens."""

    input: NonNegative
    output: Positive
    #: For the input tokens that an earlier request already sent. By default they cost as much as others.
    cached_input: NonNegative | None = None

    def usd_per_request(self, prompt_tokens: float, output_tokens: float, repeated_share: float) -> float:
        """``repeated_share`` of the prompt was sent before, and the API is taken to find all of it.

        >>> ApiPrice(input=0.5, output=2, cached_input=0.1).usd_per_request(2000, 500, 0.5)
        0.0016
        """
        cached_price = self.input if self.cached_input is None else self.cached_input
        input_price = (1 - repeated_share) * self.input + repeated_share * cached_price
        return (input_price * prompt_tokens + self.output * output_tokens) / 1e6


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
    #: The ids of the devices without a rent, if they alone are why the others are priced as owned.
    unrentable: list[str] = field(default_factory=list)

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
        text = "Prices are for renting, at dated hourly rates"
        priced_by_the_user = set(self.hourly_overrides)
        if self.basis == "own":
            text = (
                f"Prices are for owning: the purchase, with {self.host_usd:,.0f} USD of host for a plug-in "
                f"card, over {self.years:g} years, and electricity at {self.usd_per_kwh:g} USD/kWh"
            )
            priced_by_the_user |= set(self.purchase_overrides)
        if priced_by_the_user:
            text += f"; your own for {', '.join(sorted(priced_by_the_user))}"
        return " ".join(filter(None, [f"{text}.", self.why_owned()]))

    def why_owned(self) -> str:
        """A sentence, if only some devices' lack of a rent has made the basis ``own``. Else it is empty."""
        if not self.unrentable:
            return ""
        first, *others = self.unrentable
        subject = f"{first} and {len(others)} more have" if others else f"{first} has"
        return (
            f"Every price is for owning, because {subject} no rental price. "
            'To compare the rest by their rents, set "pricing: rent".'
        )


def choose_pricing(devices: Sequence[Device], keys: PricingKeys | None = None) -> Pricing:
    """The pricing of a run on ``devices``.

    Without a basis it is ``own`` if a figure for owning is given or a device cannot be rented. A device with
    a purchase price of the user's is owned on either basis, as one with an hourly price is rented.
    """
    keys = keys or PricingKeys()
    hourly, purchase = _by_id(keys.usd_per_hour, devices), _by_id(keys.purchase_usd, devices)
    priced_twice = sorted(hourly.keys() & purchase.keys())
    if priced_twice:
        raise InputError(f"{quoted(priced_twice[0])} has both a usd_per_hour and a purchase_usd. Give one.")
    changed_terms = [name for name in _TERMS_OF_OWNING if getattr(keys, name) != getattr(PricingKeys(), name)]
    owning = Pricing("own", keys.years, keys.host_usd, keys.usd_per_kwh, hourly, purchase)
    renting = replace(owning, basis="rent", purchase_overrides={})

    if keys.basis == "rent":
        if changed_terms and not purchase:
            raise InputError(
                f"{changed_terms[0]} is a figure for owning, and the basis is rent. "
                'Remove it, or set "basis: own".'
            )
        bought = {device.id: owning.usd_per_hour(device) for device in devices if device.id in purchase}
        return replace(renting, hourly_overrides=hourly | bought)
    if keys.basis == "own" or purchase or changed_terms:
        return owning
    unrentable = [device.id for device in devices if math.isnan(renting.usd_per_hour(device))]
    if not unrentable:
        return renting
    return owning if len(unrentable) == len(devices) else replace(owning, unrentable=unrentable)


def _by_id(prices: Mapping[str, float], devices: Sequence[Device]) -> dict[str, float]:
    chosen = {fold(name): device.id for device in devices for name in (device.name, device.id)}
    by_id: dict[str, float] = {}
    for name, price in prices.items():
        key = chosen.get(fold(name)) or resolve_device(name).id
        if by_id.setdefault(key, price) != price:
            raise InputError(f"{quoted(key)} is given two prices.")
    return by_id
