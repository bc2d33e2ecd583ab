"""The factor table: what a precision and a pruning level do to a layer's base figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from moosearch.errors import InputError, blame
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import fold, match, quoted, suggestion
from moosearch.inputs.schema import NonNegative, Positive, Schema, Text
from moosearch.models.readers.layer_table import LayerTable
from moosearch.simulators.htp.costs import LayerCosts, Option

BASE_PRECISION = "FP32"
BASE_BYTES_PER_PARAMETER = 4
#: The most precisions, and the most pruning levels, that a user may give.
MAX_ROWS = 12


class FactorKeys(Schema):
    latency: Positive | None = None
    memory: Positive | None = None
    penalty: NonNegative | None = None


_Rows = Annotated[dict[Text, FactorKeys], Field(default_factory=dict, max_length=MAX_ROWS)]


class FactorTableKeys(Schema):
    """A user's factors. They change the default rows of the same name, and add the others."""

    precisions: _Rows
    pruning: _Rows


@dataclass(frozen=True)
class Factor:
    latency: float
    memory: float
    penalty: float

    def times(self, other: "Factor") -> "Factor":
        """Both choices together."""
        return Factor(self.latency * other.latency, self.memory * other.memory, self.penalty + other.penalty)


@dataclass(frozen=True)
class FactorTable:
    precisions: dict[str, Factor]
    pruning: dict[str, Factor]

    def options(self, precisions: Sequence[str] | None, pruning: Sequence[str] | None) -> list[Option]:
        """Every pair of the named rows, by default of all, from the least compressed to the most."""
        with blame("precisions"):
            precisions = [match(name, self.precisions, "precision") for name in precisions or self.precisions]
        with blame("pruning"):
            pruning = [match(name, self.pruning, "pruning level") for name in pruning or self.pruning]
        pairs = {Option(name, level, self.pruning[level].memory) for name in precisions for level in pruning}
        return sorted(pairs, key=lambda o: (-self.of(o).memory, self.of(o).penalty, -self.of(o).latency, o))

    def of(self, option: Option) -> Factor:
        return self.precisions[option.precision].times(self.pruning[option.pruning])

    def costs(self, table: LayerTable, options: Sequence[Option]) -> LayerCosts:
        factors = [self.of(option) for option in options]
        memory = [factor.memory for factor in factors]
        base_latency_ms = np.array([[layer.base_latency_ms for layer in table.layers]])
        base_size_mb = [BASE_BYTES_PER_PARAMETER * layer.param_count / 1e6 for layer in table.layers]
        return LayerCosts(
            base_latency_ms=base_latency_ms,
            latency_ms=base_latency_ms[:, :, None] * [factor.latency for factor in factors],
            size_mb=np.outer(base_size_mb, memory),
            memory_mb=np.outer([layer.base_memory_mb for layer in table.layers], memory),
            penalty=np.outer([layer.sensitivity for layer in table.layers], [f.penalty for f in factors]),
        )


def factor_table(keys: FactorTableKeys | None = None) -> FactorTable:
    """The default table, with a user's changes.

    >>> factor_table().of(Option("INT4", "MEDIUM")).memory
    0.0625
    """
    keys, default = (
        keys or FactorTableKeys(precisions={}, pruning={}),
        read_package_data(__package__, "factors.yaml"),
    )
    return FactorTable(
        _merged(default["precisions"], keys.precisions), _merged(default["pruning"], keys.pruning)
    )


def _merged(default: Mapping[str, dict[str, float]], own: Mapping[str, FactorKeys]) -> dict[str, Factor]:
    rows, changed = dict(default), set()
    for typed, keys in own.items():
        name = next((known for known in rows if fold(known) == fold(typed)), typed)
        if name in changed:
            raise InputError(f"the factors of {quoted(name)} appear twice.")
        changed.add(name)
        rows[name] = rows.get(name, {}) | keys.model_dump(exclude_none=True)
        if missing := [key for key in FactorKeys.model_fields if key not in rows[name]]:
            raise InputError(
                f"the new row {quoted(name)} lacks {' and '.join(missing)}. {suggestion(name, default)}"
            )
    return {name: Factor(**row) for name, row in rows.items()}
