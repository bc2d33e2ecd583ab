"""Fitted parameters of the serving simulator, with what they were fitted to and how well they predict."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, field_validator

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import match
from moosearch.inputs.schema import Count, NonNegative, Positive, Schema, Text, validate
from moosearch.inputs.storage import read_stamped, stamp
from moosearch.inputs.text import PathLike
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.parameters import (
    ModelKind,
    Scope,
    enclosing,
    kind_of,
    parameters,
    starting_values,
)

KIND, VERSION = "calibration", 2

Grade = Literal["measured", "inferred", "uncalibrated"]
Quantity = Literal["decode", "prefill", "power", "memory"]
#: What sets designs' errors apart: the kind of model, or that part of it is on the host.
Case = Literal[ModelKind, "offloaded", "any"]

#: Among the splits that were measured: a tensor split in which each device held whole experts.
WHOLE_EXPERTS = "whole experts"

#: The 90th percentile of a normal distribution over the median of its size.
_NINTH_DECILE_IN_MEDIANS = 1.9


class Misses(NamedTuple):
    """How predictions missed measurements that the fit had not seen."""

    #: The median relative error.
    typical: float
    #: The 10th and the 90th percentile of the real value over the predicted one.
    low: float
    high: float

    @classmethod
    def around(cls, typical: float) -> "Misses":
        """Where only the typical error is known, misses are taken as log-normal.

        >>> Misses.around(0.1)
        Misses(typical=0.1, low=0.834, high=1.199)
        """
        factor = (1 + typical) ** _NINTH_DECILE_IN_MEDIANS
        return cls(typical, round(1 / factor, 3), round(factor, 3))

    def widened(self, other: "Misses") -> "Misses":
        """The worse of the two in each respect."""
        return Misses(max(self.typical, other.typical), min(self.low, other.low), max(self.high, other.high))


class ErrorKey(NamedTuple):
    scope: Scope
    case: Case
    grade: Grade
    quantity: Quantity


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
    #: Empty in a calibration that did not record them.
    cases: tuple[Case, ...] = ()


@dataclass(frozen=True, eq=False)
class Calibration:
    """Values and errors are set for scopes, and the narrowest scope that sets one decides."""

    settings: Mapping[Scope, Mapping[str, float]]
    #: For designs at each grade of confidence.
    errors: Mapping[ErrorKey, Misses] = field(default_factory=dict)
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

    def misses(self, key: ErrorKey) -> Misses | None:
        """Those of the narrowest scope that states any for the case, or for any case."""
        cases: tuple[Case, ...] = (key.case, "any")
        keys = (
            key._replace(scope=wider, case=case) for wider in enclosing(key.scope)[::-1] for case in cases
        )
        return next((self.errors[wider] for wider in keys if wider in self.errors), None)

    def describe(self) -> str:
        """A sentence for a run's notes."""
        return f"Speed and power are simulated, with parameters fitted to {self.source}."

    def to_dict(self) -> dict[str, Any]:
        by_scope: dict[Scope, dict[str, Any]] = {
            scope: {"values": dict(values)} for scope, values in self.settings.items()
        }
        for key, misses in self.errors.items():
            of_case = by_scope.setdefault(key.scope, {}).setdefault("misses", {}).setdefault(key.case, {})
            of_case.setdefault(key.grade, {})[key.quantity] = list(misses)
        scopes = [{"scope": list(scope)} | by_scope[scope] for scope in sorted(by_scope)]
        coverage = [asdict(entry) for entry in self.coverage]
        return stamp(KIND, VERSION) | {"source": self.source, "scopes": scopes, "coverage": coverage}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Calibration":
        stored = validate(_StoredCalibration, data)
        return cls(
            {entry.scope: entry.values for entry in stored.scopes if entry.values},
            {key: misses for entry in stored.scopes for key, misses in entry.keyed_misses().items()},
            tuple(stored.coverage),
            stored.source,
        )


#: A calibration among other stored values, in the form of its own file.
StoredCalibration = Annotated[
    Calibration, PlainValidator(Calibration.from_dict), PlainSerializer(Calibration.to_dict)
]


def case_of(model: LanguageModel, deployment: Deployment) -> Case:
    offload = deployment.offload
    return "offloaded" if offload and (offload.cpu_blocks or offload.cpu_expert_blocks) else kind_of(model)


@cache
def _built_in() -> Calibration:
    return Calibration.from_dict(read_package_data(__package__, "calibration.json"))


class _StoredScope(Schema):
    scope: Annotated[tuple[Text, ...], Field(max_length=6)]
    values: dict[str, Positive] = Field(default_factory=dict)
    #: The fields of `Misses`.
    misses: dict[Case, dict[Grade, dict[Quantity, tuple[NonNegative, Positive, Positive]]]] = Field(
        default_factory=dict
    )
    #: Version 1 stored only the typical error.
    errors: dict[Grade, dict[Quantity, NonNegative]] = Field(default_factory=dict)

    def keyed_misses(self) -> dict[ErrorKey, Misses]:
        return {
            ErrorKey(self.scope, "any", grade, quantity): Misses.around(typical)
            for grade, of_grade in self.errors.items()
            for quantity, typical in of_grade.items()
        } | {
            ErrorKey(self.scope, case, grade, quantity): Misses(*figures)
            for case, of_case in self.misses.items()
            for grade, of_grade in of_case.items()
            for quantity, figures in of_grade.items()
        }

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
