"""The roofline's parameters: their names, bounds and starting values, and the scopes that they hold for."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.engines import engines
from moosearch.hardware.device import Device
from moosearch.inputs.documents import read_package_data
from moosearch.models.language import LanguageModel

#: Engine, vendor, kind of memory, architecture, device id and kind of model, or the first few of them.
#: A value set for a scope holds for all within it that do not set their own.
Scope = tuple[str, ...]
#: A hybrid has recurrent blocks, with or without experts.
ModelKind = Literal["dense", "experts", "hybrid"]

POWER_PARAMETERS = ("idle_power", "running_power", "memory_power", "kv_power", "arithmetic_power")
FORMAT_PREFIX = "cost."


@dataclass(frozen=True, eq=False)
class Parameters:
    """Every parameter, in the order of the columns of an array of values."""

    column: dict[str, int]
    least: Floats
    start: Floats
    greatest: Floats
    #: How far a fit is expected to move each, as a standard deviation of its logarithm.
    spread: Floats
    #: What holds where a calibration sets no value.
    unset: Floats

    def unbounded(self, values: Floats) -> Floats:
        """``values`` on a scale without ends, on which a fit cannot leave the bounds."""
        position = np.log(np.maximum(values / self.least, 1.0)) / np.log(self.greatest / self.least)
        position = np.clip(position, 1e-6, 1 - 1e-6)
        return np.asarray(np.log(position / (1 - position)))

    @property
    def unbounded_spread(self) -> Floats:
        """`spread` on that scale, near the starting values."""
        above, below = np.log(self.greatest / self.start), np.log(self.start / self.least)
        return np.asarray(self.spread * (above + below) / (above * below))

    def bounded(self, unbounded: Floats) -> Floats:
        """The inverse of `unbounded`."""
        position = (1 + np.tanh(unbounded / 2)) / 2
        return np.asarray(self.least * (self.greatest / self.least) ** position)


@cache
def parameters() -> Parameters:
    data = read_package_data(__package__, "serving.yaml")
    least, _, *rest = data["format_cost"]
    formats = {fmt.name: fmt for engine in engines().values() for fmt in engine.formats.values()}
    rows = data["parameters"] | {
        FORMAT_PREFIX + name: [least, fmt.arithmetic_cost, *rest]
        for name, fmt in formats.items()
        if not fmt.is_lossless
    }
    unset = [data["without_effect"].get(name, start) for name, (_, start, *_) in rows.items()]
    least, start, greatest, spread = np.array(list(rows.values()), float).T
    return Parameters(
        {name: at for at, name in enumerate(rows)}, least, start, greatest, spread, np.array(unset)
    )


def starting_values() -> dict[Scope, dict[str, float]]:
    table, data = parameters(), read_package_data(__package__, "serving.yaml")
    widest = {
        name: float(table.start[at]) for name, at in table.column.items() if name not in data["off_at_start"]
    }
    narrower = {tuple(scope.split("/")): values for scope, values in data["starting_values"].items()}
    return {(): widest, **narrower}


def kind_of(model: LanguageModel) -> ModelKind:
    if any(block.mixer.state.recurrent_values for block in model.distinct_blocks):
        return "hybrid"
    return "experts" if model.has_experts else "dense"


def scope_of(engine: str, device: Device, model: LanguageModel | None = None) -> Scope:
    """The narrowest scope of an engine on a device, for a model or for any."""
    scope = (
        engine,
        device.vendor,
        device.memory_kind,
        device.architecture or "unknown",
        device.calibration_id,
    )
    return (*scope, kind_of(model)) if model else scope


def enclosing(scope: Scope) -> list[Scope]:
    """``scope`` and all that hold it, the widest first.

    >>> enclosing(("vllm", "amd"))
    [(), ('vllm',), ('vllm', 'amd')]
    """
    return [scope[:length] for length in range(len(scope) + 1)]
