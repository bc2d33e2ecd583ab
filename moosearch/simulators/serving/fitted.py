"""Fitted parameters of the serving simulator, with what they were fitted to and how well they predict."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, field_validator

from moosearch.arrays import Floats
from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import match
from moosearch.inputs.schema import Count, NonNegative, Positive, Schema, Text, validate
from moosearch.inputs.storage import read_stamped, stamp
from moosearch.inputs.text import PathLike
from moosearch.simulators.serving.parameters import Scope, enclosing, parameters, starting_values

KIND, VERSION = "calibration", 1

Grade = Literal["measured", "inferred", "uncalibrated"]
Quantity = Literal["decode", "prefill", "power", "memory"]


@dataclass(frozen=True)
class Coverage:
    """What was measured on one engine and device."""

    engine: str
    vendor: str
    device: str
    formats: tuple[str, ...]
    kv_caches: tuple[str, ...]
    largest_batch: Count
    #: The splits that were measured on more than one device.
    splits: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Calibration:
    """Values and errors are set for scopes, and the narrowest scope that sets one decides."""

    settings: Mapping[Scope, Mapping[str, float]]
    #: The median relative error on data left out of the fit, for designs at each grade of confidence.
    errors: Mapping[Scope, Mapping[Grade, Mapping[Quantity, float]]] = field(default_factory=dict)
    coverage: tuple[Coverage, ...] = ()
    #: What it was fitted to, as words that follow "fitted to".
    source: str = "nothing"

    @classmethod
    def load(cls, path: PathLike | None = None) -> "Calibration":
        """The calibration in a file, or the built-in one."""
        if path is None:
            return _built_in()
        data = read_stamped(path, KIND, VERSION)
        try:
            return cls.from_dict(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def unfitted(cls) -> "Calibration":
        """The starting values."""
        return cls(starting_values())

    def values(self, scope: Scope) -> Floats:
        """Every parameter's value in ``scope``."""
        table = parameters()
        values = np.array(table.unset)
        for wider in enclosing(scope):
            for name, value in self.settings.get(wider, {}).items():
                values[table.column[name]] = value
        return values

    def error(self, scope: Scope, grade: Grade, quantity: Quantity) -> float | None:
        found = (self.errors.get(wider, {}).get(grade, {}).get(quantity) for wider in enclosing(scope)[::-1])
        return next((error for error in found if error is not None), None)

    def describe(self) -> str:
        """A sentence for a run's notes."""
        return f"Speed and power are simulated, with parameters fitted to {self.source}."

    def to_dict(self) -> dict[str, Any]:
        scopes = [
            {"scope": list(scope)}
            | ({"values": dict(self.settings[scope])} if scope in self.settings else {})
            | ({"errors": self.errors[scope]} if scope in self.errors else {})
            for scope in sorted({*self.settings, *self.errors})
        ]
        coverage = [asdict(entry) for entry in self.coverage]
        return stamp(KIND, VERSION) | {"source": self.source, "scopes": scopes, "coverage": coverage}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Calibration":
        stored = validate(_StoredCalibration, data)
        return cls(
            {entry.scope: entry.values for entry in stored.scopes if entry.values},
            {entry.scope: entry.errors for entry in stored.scopes if entry.errors},
            tuple(stored.coverage),
            stored.source,
        )


#: A calibration among other stored values, in the form of its own file.
StoredCalibration = Annotated[
    Calibration, PlainValidator(Calibration.from_dict), PlainSerializer(Calibration.to_dict)
]


@cache
def _built_in() -> Calibration:
    return Calibration.from_dict(read_package_data(__package__, "calibration.json"))


class _StoredScope(Schema):
    scope: Annotated[tuple[Text, ...], Field(max_length=5)]
    values: dict[str, Positive] = Field(default_factory=dict)
    errors: dict[Grade, dict[Quantity, NonNegative]] = Field(default_factory=dict)

    @field_validator("values")
    @classmethod
    def _within_bounds(cls, values: dict[str, float]) -> dict[str, float]:
        table = parameters()
        spelled = {match(name, table.column, "parameter"): value for name, value in values.items()}
        for name, value in spelled.items():
            least, greatest = table.least[table.column[name]], table.greatest[table.column[name]]
            if not least <= value <= greatest:
                raise InputError(f"{name} must be from {least:g} to {greatest:g}, not {value:g}.")
        return spelled


class _StoredCalibration(Schema):
    format: str
    format_version: int
    source: Text
    scopes: list[_StoredScope]
    coverage: list[Coverage]
