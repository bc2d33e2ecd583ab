"""The time and energy of operations, from what they would take at a device's peaks.

The search and the fit of the parameters both go through `run`, so the fit is of the very model in use.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.arrays import Floats, Indices
from moosearch.simulators.serving.parameters import parameters

_LEAST_UNPACKING = 1.02
#: An array, or one number that holds for every operation.
Figures = Any


class Kernel(IntEnum):
    """The kinds of arithmetic, which reach different shares of their peaks."""

    FLOAT = 0
    #: 8-bit and 4-bit products, on units made for them.
    NARROW = 1
    #: 16-bit products on weights that are unpacked first.
    WEIGHT_ONLY = 2
    #: A prompt's attention, that of one new token, and the same in a latent space.
    ATTENTION = 3
    DECODE_ATTENTION = 4
    LATENT_ATTENTION = 5
    #: Updating a recurrent state.
    SCAN = 6


@dataclass(frozen=True)
class Operations:
    """Figures that broadcast to an entry for each operation. Times are for one run of it, on one device."""

    #: The entry of the simulator's tables that it counts towards.
    cell: Figures
    #: How often it runs before a request's first token, and for each later token.
    runs_in_ttft: Figures
    runs_in_tpot: Figures
    #: Joules a request for each second of one run at TDP: on the devices that wait, and on those that work.
    waiting_w: Figures = 0.0
    working_w: Figures = 0.0
    #: At peak bandwidth: the traffic of its weights (of every expert), of activations, and of the KV cache.
    weights_s: Figures = 0.0
    memory_s: Figures = 0.0
    kv_s: Figures = 0.0
    #: At the link's rate: the copy of its weights from the host.
    stream_s: Figures = 0.0
    #: At the peak: its arithmetic, that of one token on all of its weights, and the same on what it unpacks.
    arithmetic_s: Figures = 0.0
    token_s: Figures = 0.0
    unpack_s: Figures = 0.0
    kernel: Figures = Kernel.FLOAT
    #: The column of its format's cost among the parameters, or 0 if it has no quantised format.
    format_column: Figures = 0
    #: The share of its experts that one token leaves unread, and how often the other tokens draw each.
    idle_share: Figures = 0.0
    draws: Figures = 0.0
    #: Counts of what has a fixed cost: kernels, passes, choices of experts, updates of a recurrent state,
    #: and hand-overs between the host and a device.
    launches: Figures = 0.0
    passes: Figures = 0.0
    sampled_tokens: Figures = 0.0
    routings: Figures = 0.0
    scans: Figures = 0.0
    handovers: Figures = 0.0
    #: Its share of a block, in a pass with prompt tokens. Those are not replayed from a captured graph, so
    #: the host sets a floor under their time.
    prefill_share: Figures = 0.0
    transfer_s: Figures = 0.0

    def table(self) -> Floats:
        """[field, operation]. ``Operations(*table)`` is the same operations, in one row."""
        figures = [getattr(self, field.name) for field in fields(self)]
        table = np.empty((len(figures), *np.broadcast(*figures).shape))
        for row, figure in zip(table, figures, strict=True):
            row[...] = figure
        return table.reshape(len(figures), -1)

    def take(self, index: NDArray[Any]) -> "Operations":
        return Operations(*self.table()[:, index])

    @classmethod
    def joined(cls, parts: Sequence["Operations"]) -> "Operations":
        return cls(*np.concatenate([part.table() for part in parts], axis=1))


def share_read(idle_share: Figures, draws: Figures, skew: Figures) -> Figures:
    """The share of the experts that a pass reads, where their popularity varies by ``skew`` of its mean.

    Popularity is taken as gamma-distributed, so the draws of one expert are negative binomial. With 8 of 128
    experts for each of 16 tokens, even routing reads 82 of them, and uneven routing fewer:

    >>> [round(float(128 * share_read(120 / 128, -15 * np.log(120 / 128), skew))) for skew in (0, 1)]
    [82, 67]
    """
    variance = np.maximum(skew**2, 1e-9)
    return 1 - idle_share * np.exp(-np.log1p(variance * draws) / variance)


def _is_absent(figures: Figures) -> bool:
    return isinstance(figures, float) and not figures


def _kernel_cost(operations: Operations, values: Floats, row: Indices | int) -> Figures:
    """How many times longer the arithmetic takes than at the peak."""
    column = parameters().column
    product, attention = (1 / values[:, column[name]] for name in ("arithmetic_share", "attention_share"))
    decode_attention = attention * values[:, column["decode_attention_cost"]]
    costs = np.array(
        [
            product,
            product * values[:, column["narrow_cost"]],
            product * values[:, column["weight_only_cost"]],
            attention,
            decode_attention,
            decode_attention * values[:, column["latent_cost"]],
            values[:, column["scan_cost"]],
        ]
    )
    kernel, format_column = (np.asarray(at, np.intp) for at in (operations.kernel, operations.format_column))
    cost = costs[kernel, row] * np.where(format_column > 0, values[row, format_column], 1.0)
    # Whatever a fit prefers, nothing beats its peak, and unpacked weights multiply no faster than plain ones.
    return np.maximum(cost, np.where(kernel == Kernel.WEIGHT_ONLY, product[row] * _LEAST_UNPACKING, 1.0))


def _overhead_s(operations: Operations, value: Callable[[str], Figures]) -> Figures:
    """What no other work hides."""
    counts = {
        "step_us": operations.passes,
        "sequence_us": operations.sampled_tokens,
        "routing_us": operations.routings,
        "scan_us": operations.scans,
        "handover_us": operations.handovers,
    }
    microseconds = sum(count * value(name) for name, count in counts.items() if not _is_absent(count))
    return 1e-6 * microseconds + operations.transfer_s * value("communication_cost")


def run(operations: Operations, values: Floats, row: Indices | int = 0) -> tuple[Figures, Figures]:
    """The seconds of one run of each operation, and the joules that it adds to a request.

    ``values`` is [row, parameter], and ``row`` says which of them holds for each operation.
    """
    column = parameters().column

    def value(name: str) -> Figures:
        return values[:, column[name]][row]

    cost, tile_tokens = _kernel_cost(operations, values, row), value("tile_tokens")
    read = read_cost = 1.0
    if not _is_absent(operations.idle_share):
        is_routed = operations.idle_share > 0
        read = share_read(operations.idle_share, operations.draws, value("routing_skew"))
        cost = cost * np.where(is_routed, value("expert_cost"), 1.0)
        read_cost = np.where(is_routed, value("expert_read_cost"), 1.0)
        tile_tokens = np.where(is_routed, value("expert_tile_tokens"), tile_tokens)

    work_s = operations.arithmetic_s + read * (operations.unpack_s * value("unpack_tokens"))
    if not _is_absent(operations.token_s):
        # A few tokens go through vector kernels, which are slow, and more fill part of a tile.
        token_s = read * operations.token_s
        vector_s = value("vector_cost") * np.maximum(operations.arithmetic_s - token_s, 0.0)
        work_s = work_s + np.minimum(vector_s, tile_tokens * token_s)
    arithmetic_s = cost * work_s
    weights_s = read * operations.weights_s
    memory_s = (weights_s * np.maximum(read_cost, value("bandwidth_share")) + operations.memory_s) / value(
        "bandwidth_share"
    ) + operations.kv_s / value("kv_share")

    busy_s = np.maximum(memory_s, arithmetic_s) + value("exposed_share") * np.minimum(memory_s, arithmetic_s)
    seconds = np.maximum(
        busy_s + operations.launches * (1e-6 * value("launch_us")),
        operations.prefill_share * (1e-6 * value("prefill_block_us")),
    )
    seconds = seconds + (
        _overhead_s(operations, value) + read * (operations.stream_s / value("stream_share"))
    )

    # Switching follows the time that the units work, unpacking included, not only the useful arithmetic.
    idle = value("idle_power")
    dynamic_s = (
        value("memory_power") * (weights_s + operations.memory_s) + value("kv_power") * operations.kv_s
    )
    capped_s = np.minimum(dynamic_s + value("arithmetic_power") * arithmetic_s, (1 - idle) * seconds)
    return seconds, seconds * (idle * operations.waiting_w) + capped_s * operations.working_w


def plain_seconds(operations: Operations) -> Figures:
    """One run of each at the data sheet's peaks, with even routing, no overhead and no communication."""
    read = share_read(operations.idle_share, operations.draws, 0.0)
    traffic_s = read * operations.weights_s + operations.memory_s + operations.kv_s
    return np.maximum(traffic_s, operations.arithmetic_s) + read * operations.stream_s
