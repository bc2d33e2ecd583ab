"""The time and energy of operations, from what they would take at a device's peaks.

The search and the fit of the parameters both go through `totals`, so the fit is of the very model in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.arrays import Floats, Indices
from moosearch.simulators.serving.parameters import parameters

_LEAST_UNPACKING = 1.02


class Kernel(IntEnum):
    """The kinds of arithmetic, which reach different shares of their peaks."""

    FLOAT = 0
    #: 8-bit products, on units made for them.
    NARROW = 1
    #: 16-bit products on weights that are unpacked first.
    WEIGHT_ONLY = 2
    ATTENTION = 3


@dataclass(frozen=True)
class Operations:
    """One entry in each array for each operation. Times are for one run of it, on one device."""

    #: The entry of the simulator's tables that it counts towards.
    cell: Floats
    #: At peak bandwidth: the traffic of weights and activations, and that of the KV cache.
    memory_s: Floats
    kv_s: Floats
    #: At the peak: its arithmetic, and the arithmetic of one token on the weights that it must unpack.
    arithmetic_s: Floats
    unpack_s: Floats
    kernel: Floats
    #: The column of its format's cost among the parameters, or 0 if it has no quantised format.
    format_column: Floats
    launches: Floats
    passes: Floats
    sampled_tokens: Floats
    #: Its share of a block, in a pass with prompt tokens. Those are not replayed from a captured graph, so
    #: the host sets a floor under their time.
    prefill_share: Floats
    transfer_s: Floats
    #: How often it runs before a request's first token, and for each later token.
    runs_in_ttft: Floats
    runs_in_tpot: Floats
    #: Joules a request for each second of one run at TDP: on the devices that wait, and on those that work.
    waiting_w: Floats
    working_w: Floats

    def take(self, index: NDArray[Any]) -> "Operations":
        return Operations(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Operations"]) -> "Operations":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def totals(operations: Operations, values: Floats, row: Indices | int = 0) -> dict[str, Floats]:
    """What each operation adds to ``ttft_ms``, ``tpot_ms`` and ``joules``.

    ``values`` is [row, parameter], and ``row`` says which of them holds for each operation.
    """
    column = parameters().column

    def value(name: str) -> Floats:
        return np.asarray(values[:, column[name]][row])

    product_cost = 1 / values[:, column["arithmetic_share"]]
    kernel_costs = np.stack(
        [
            product_cost,
            product_cost * values[:, column["narrow_cost"]],
            product_cost * values[:, column["weight_only_cost"]],
            1 / values[:, column["attention_share"]],
        ]
    )
    format_column = operations.format_column.astype(np.intp)
    kernel = operations.kernel.astype(np.intp)
    cost = kernel_costs[kernel, row] * np.where(format_column > 0, values[row, format_column], 1.0)
    # Whatever a fit prefers, nothing beats its peak, and unpacked weights multiply no faster than plain ones.
    cost = np.maximum(cost, np.where(kernel == Kernel.WEIGHT_ONLY, product_cost[row] * _LEAST_UNPACKING, 1.0))
    arithmetic_s = cost * (operations.arithmetic_s + operations.unpack_s * value("unpack_tokens"))
    memory_s = operations.memory_s / value("bandwidth_share") + operations.kv_s / value("kv_share")

    busy_s = np.maximum(memory_s, arithmetic_s) + value("exposed_share") * np.minimum(memory_s, arithmetic_s)
    seconds = np.maximum(
        busy_s + 1e-6 * operations.launches * value("launch_us"),
        1e-6 * operations.prefill_share * value("prefill_block_us"),
    )
    seconds += 1e-6 * (
        operations.passes * value("step_us") + operations.sampled_tokens * value("sequence_us")
    )
    seconds += operations.transfer_s * value("communication_cost")

    # Switching follows the time that the units work, unpacking included, not only the useful arithmetic.
    idle = value("idle_power")
    dynamic_s = value("memory_power") * operations.memory_s + value("kv_power") * operations.kv_s
    dynamic_s += value("arithmetic_power") * arithmetic_s
    capped_s = np.minimum(dynamic_s, (1 - idle) * seconds)
    return {
        "ttft_ms": 1e3 * seconds * operations.runs_in_ttft,
        "tpot_ms": 1e3 * seconds * operations.runs_in_tpot,
        "joules": idle * seconds * operations.waiting_w + capped_s * operations.working_w,
    }
