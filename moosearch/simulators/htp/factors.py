"""The factor table: what a precision and a pruning level do to a layer's base figures.

The base figures are for FP32 without pruning. With one row for the precision and one for the pruning level::

    latency = base latency x both latency factors
    memory  = base memory x both memory factors
    size    = 4 bytes x parameters x both memory factors
    penalty = sensitivity x the sum of both penalties

The default rows are in ``data/factors.yaml``. They are planning assumptions, not measurements.
"""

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
#: The most precisions, and the most pruning levels, that a user may give. Every pair of them is an option
#: of every layer, so this bounds the size of the tables.
MAX_ROWS = 12


class FactorKeys(Schema):
    """One row as a user gives it. What it leaves out stays as in the default row."""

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
    """One row of the table. Its latency and memory multiply, and its penalty adds."""

    latency: float
    memory: float
    penalty: float

    def times(self, other: "Factor") -> "Factor":
        """The factor of both choices together."""
        return Factor(self.latency * other.latency, self.memory * other.memory, self.penalty + other.penalty)


@dataclass(frozen=True)
class FactorTable:
    """The rows for precisions and for pruning levels, by name."""

    precisions: dict[str, Factor]
    pruning: dict[str, Factor]

    def options(self, precisions: Sequence[str] | None, pruning: Sequence[str] | None) -> list[Option]:
        """Every pair of the named rows, from the least compressed to the most. None stands for all rows."""
        with blame("precisions"):
            precisions = [match(name, self.precisions, "precision") for name in precisions or self.precisions]
        with blame("pruning"):
            levels = [match(name, self.pruning, "pruning level") for name in pruning or self.pruning]
        pairs = {
            Option(name, level, kept=self.pruning[level].memory) for name in precisions for level in levels
        }

        def compression(option: Option) -> tuple[float, float, float, Option]:
            factor = self.of(option)
            return -factor.memory, factor.penalty, -factor.latency, option

        return sorted(pairs, key=compression)

    def of(self, option: Option) -> Factor:
        """The factor of an option's precision and pruning level together."""
        return self.precisions[option.precision].times(self.pruning[option.pruning])

    def costs(self, table: LayerTable, options: Sequence[Option]) -> LayerCosts:
        """What each of ``options`` costs each layer of ``table``, on the one device that it describes."""
        factors = [self.of(option) for option in options]
        latency_factors = [factor.latency for factor in factors]
        memory_factors = [factor.memory for factor in factors]
        penalties = [factor.penalty for factor in factors]

        base_latency_ms = np.array([[layer.base_latency_ms for layer in table.layers]])
        base_size_mb = [BASE_BYTES_PER_PARAMETER * layer.param_count / 1e6 for layer in table.layers]
        base_memory_mb = [layer.base_memory_mb for layer in table.layers]
        sensitivities = [layer.sensitivity for layer in table.layers]
        return LayerCosts(
            base_latency_ms=base_latency_ms,
            latency_ms=base_latency_ms[:, :, None] * latency_factors,
            size_mb=np.outer(base_size_mb, memory_factors),
            memory_mb=np.outer(base_memory_mb, memory_factors),
            penalty=np.outer(sensitivities, penalties),
        )


def factor_table(keys: FactorTableKeys | None = None) -> FactorTable:
    """The default table, with a user's changes if there are any.

    >>> factor_table().of(Option("INT4", "MEDIUM")).memory
    0.0625
    """
    default = read_package_data(__package__, "factors.yaml")
    return FactorTable(
        precisions=_merged(default["precisions"], keys.precisions if keys else {}),
        pruning=_merged(default["pruning"], keys.pruning if keys else {}),
    )


def _merged(default: Mapping[str, dict[str, float]], given: Mapping[str, FactorKeys]) -> dict[str, Factor]:
    """The ``default`` rows, changed and extended by the ``given`` ones. Names match in any case."""
    rows = dict(default)
    changed_names = set()
    for typed_name, keys in given.items():
        same_names = [known for known in rows if fold(known) == fold(typed_name)]
        name = same_names[0] if same_names else typed_name
        if name in changed_names:
            raise InputError(f"the factors of {quoted(name)} appear twice.")
        changed_names.add(name)

        rows[name] = rows.get(name, {}) | keys.model_dump(exclude_none=True)
        missing = [key for key in FactorKeys.model_fields if key not in rows[name]]
        if missing:
            raise InputError(
                f"the new row {quoted(name)} lacks {' and '.join(missing)}. {suggestion(name, default)}"
            )
    return {name: Factor(**row) for name, row in rows.items()}
