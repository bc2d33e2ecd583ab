"""A model given as a table with one row for each layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.tables import read_table
from moosearch.inputs.text import PathLike

COLUMNS = ("layer_id", "layer_type", "base_latency_ms", "base_memory_mb", "sensitivity", "param_count")
SUFFIXES = (".csv", ".tsv", ".txt")
MAX_LAYERS = 20_000
# Far above any real value, and low enough that no sum or product of them overflows.
_MAX_VALUE = 1e15


@dataclass(frozen=True)
class Layer:
    """A layer's profile at FP32, without pruning."""

    layer_id: str
    layer_type: str
    base_latency_ms: float
    base_memory_mb: float
    sensitivity: float
    param_count: int


@dataclass(frozen=True)
class LayerTable:
    name: str
    layers: tuple[Layer, ...]

    @property
    def parameters(self) -> int:
        return sum(layer.param_count for layer in self.layers)

    def summary(self) -> dict[str, Any]:
        """What ``inspect`` prints."""
        layers = [
            {
                "layer": layer.layer_id,
                "type": layer.layer_type,
                "parameters": layer.param_count,
                "base_latency_ms": layer.base_latency_ms,
                "base_memory_mb": layer.base_memory_mb,
                "sensitivity": layer.sensitivity,
                "risk": risk(layer.sensitivity),
                "pruning_advice": pruning_advice(layer.sensitivity),
            }
            for layer in self.layers
        ]
        counts = {"parameters": self.parameters, "active_parameters": self.parameters}
        return {"name": self.name, **counts, "kv_bytes_per_token": 0, "notes": [], "layers": layers}


def risk(sensitivity: float) -> str:
    """How much compressing a layer endangers accuracy.

    >>> risk(0.09), risk(0.10), risk(0.20)
    ('low', 'medium', 'high')
    """
    return "low" if sensitivity < 0.10 else "medium" if sensitivity < 0.20 else "high"


def pruning_advice(sensitivity: float) -> str:
    """How far a layer can be pruned.

    >>> [pruning_advice(sensitivity) for sensitivity in (0.049, 0.05, 0.12, 0.25)]
    ['HIGH is safe', 'up to MEDIUM', 'LOW only', 'none']
    """
    steps = ((0.05, "HIGH is safe"), (0.12, "up to MEDIUM"), (0.25, "LOW only"))
    return next((advice for limit, advice in steps if sensitivity < limit), "none")


def is_layer_table(model: str) -> bool:
    return model.lower().endswith(SUFFIXES)


def read_layer_table(path: PathLike) -> LayerTable:
    table = read_table(path, COLUMNS)
    if len(table) > MAX_LAYERS:
        raise InputError(f"{path}: {len(table):,} layers are more than the limit of {MAX_LAYERS:,}.")
    numbers = {column: table.numbers(column) for column in COLUMNS[2:]}
    for column, values in numbers.items():
        if max(values) > _MAX_VALUE:
            place = table.place(values.index(max(values)), column)
            raise InputError(f"{place}: {max(values):g} is above the limit of {_MAX_VALUE:g}.")
    for row, count in enumerate(numbers["param_count"]):
        if not count.is_integer():
            raise InputError(f"{table.place(row, 'param_count')}: {count:g} is not a whole number.")
    if not any(numbers["base_latency_ms"]):
        raise InputError(f'{path}: every "base_latency_ms" is 0, so the model would take no time.')
    rows = zip(
        table.texts("layer_id", unique=True), table.texts("layer_type"), *numbers.values(), strict=True
    )
    return LayerTable(
        Path(path).stem,
        tuple(
            Layer(name, layer_type, latency_ms, memory_mb, sensitivity, int(count))
            for name, layer_type, latency_ms, memory_mb, sensitivity, count in rows
        ),
    )
