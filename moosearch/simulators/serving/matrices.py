"""The operations that multiply by weights: every tensor in every format."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.hardware.device import Device
from moosearch.simulators.serving.cells import Cells
from moosearch.simulators.serving.parameters import FORMAT_PREFIX, parameters
from moosearch.simulators.serving.passes import HOLDS_PROMPT_TOKENS, Passes
from moosearch.simulators.serving.roofline import Kernel, Operations, share_read

#: For the balance between devices. It is about what is fitted as `routing_skew`.
_USUAL_SKEW = 1.0
_FLOAT_BYTES = 4

MatrixKind = Literal["dense", "routed", "head"]


def peak_ops_per_s(engine: Engine, device: Device, arithmetic: str) -> float:
    """The peak that an engine's kernels could reach."""
    peak = device.peak_ops_per_s(arithmetic)
    if arithmetic == "fp16" and engine.traits.accumulates_in_fp16 and device.vendor == "nvidia":
        return max(peak, device.peak_ops_per_s("int8") / 2)
    return peak


def busiest_share(count: Floats, variance: Floats, devices: int) -> Floats:
    """The share of ``count`` things that falls to the busiest device, when they fall at random.

    ``variance`` is that of their number, over its mean. The largest of 2 to 16 normal draws lies about
    ``sqrt(log(devices))`` deviations above their mean.

    >>> busiest_share(np.array([1.0, 8.0, 800.0]), np.ones(3), devices=8).round(2)
    array([1.  , 0.29, 0.14])
    """
    deviation = np.sqrt(count / devices * variance * (1 - 1 / devices))
    busiest = np.maximum(count / devices + math.sqrt(math.log(devices)) * deviation, 1.0)
    return np.asarray(np.minimum(busiest / np.maximum(count, 1e-9), 1.0))


class Matrices:
    """The cells of one kind of tensor that take any time. Each array has an entry for each of them."""

    def __init__(self, cells: Cells, kind: MatrixKind) -> None:
        model, shapes = cells.model, cells.model.tensor_shapes
        self.kind, self._cells = kind, cells
        is_head = cells.by_shape([shape.purpose.part == "ends" for shape in shapes]) > 0
        chosen = {"head": is_head, "routed": cells.is_routed, "dense": ~is_head & ~cells.is_routed}[kind]
        # Looking up a few rows of an embedding takes no time to speak of.
        self.cell = np.flatnonzero(chosen * cells.by_shape([s.multiplied for s in shapes]) * cells.weights)
        self._shape = np.unravel_index(self.cell, cells.tensor_axes)[0]
        self._stored = cells.stored_index.ravel()[self.cell]
        self._bytes, self._weights, self._widths = (
            table.ravel()[self.cell] for table in (cells.stored_bytes, cells.weights, cells.widths)
        )
        self._rows, self._experts, self.active, self.is_last = np.array(
            [(s.rows, s.experts, s.active_experts, s.purpose.is_last) for s in shapes], dtype=float
        )[self._shape].T
        in_blocks = sum(t.shape.active_parameters for t in model.tensors if t.block is not None)
        self._block_share = (kind != "head") * self._weights * self.active * len(model.blocks) / in_blocks
        self._rates: dict[Device, Floats] = {}

    def operations(self, deployment: Deployment, passes: Passes) -> Operations:
        cells, device, parts = self._cells, deployment.device.die, deployment.tensor_parallel
        if device not in self._rates:
            rates = [self._format_rates(fmt, device) for fmt in cells.stored_formats]
            self._rates[device] = np.array(rates, dtype=float).T[:, self._stored]
        peak, kernel, is_unpacked, format_column = self._rates[device]
        # The head works only on the tokens that are sampled, so once in a prompt of however many passes.
        tokens = {
            "dense": passes.own_tokens,
            "routed": passes.tokens,
            "head": np.maximum(passes.own_sampled_tokens, 1),
        }[self.kind]
        share = cells.copies(parts).ravel()[self._shape] / parts
        seconds_a_byte, expert_s = share / (device.bandwidth_gb_s * 1e9), 2 * self._weights * share / peak
        operations = Operations(
            cell=self.cell,
            runs_in_ttft=passes.once_in_ttft if self.kind == "head" else passes.in_ttft,
            runs_in_tpot=passes.in_tpot,
            weights_s=self._bytes * seconds_a_byte,
            memory_s=tokens * (self.active * self._widths * cells.traits.activation_bytes * seconds_a_byte),
            arithmetic_s=tokens * (self.active * expert_s),
            token_s=self._experts * expert_s,
            unpack_s=self._experts * expert_s * is_unpacked,
            kernel=kernel,
            format_column=format_column,
            launches=1.0,
            unfused=np.minimum(np.maximum(tokens - 1, 0), 1),
            quantisings=(kernel == Kernel.NARROW) * (1 - is_unpacked),
            prefill_share=self._block_share * HOLDS_PROMPT_TOKENS,
        )
        if self.kind == "routed":
            # Unlike the products, this is not shared out where a tensor group cuts each expert.
            state_bytes = self.is_last * self._rows * cells.traits.activation_bytes
            shuffle_s = tokens * (self.active * state_bytes / (device.bandwidth_gb_s * 1e9))
            operations = replace(operations, shuffle_s=shuffle_s)
            return self._routed(operations, tokens, deployment.data_parallel, deployment.expert_groups)
        # BLAS multiplies plain matrices only, and never a stack of experts.
        least_tokens = cells.traits.back_end(device).least_blas_tokens
        if least_tokens is None:
            return operations
        is_converted = (tokens * passes.joined >= least_tokens) & (self._bytes < _FLOAT_BYTES * self._weights)
        return replace(operations, converted_weights=is_converted * self._weights * share / passes.joined)

    def _routed(self, operations: Operations, tokens: Floats, peers: int, groups: int) -> Operations:
        """Only the experts that some token chose are read. Spread over devices, the busiest sets the time."""
        idle_share, experts, active = 1 - self.active / self._experts, self._experts, self.active
        if np.ptp(experts) == np.ptp(active) == 0:
            # Blocks nearly always route alike, and then one column serves all cells.
            idle_share, experts, active = idle_share[:1], experts[:1], active[:1]
        draws = -np.maximum(tokens - 1, 0) * np.log(np.maximum(idle_share, 1e-9))
        operations = replace(operations, idle_share=idle_share, draws=draws, routings=self.is_last)
        if peers * groups == 1:
            return operations
        read = share_read(idle_share, draws, 0.0)
        # The figures so far are those of an even share of a tensor group.
        of_experts = groups * busiest_share(experts * read, 1 - read, peers * groups)
        # Popular experts keep their device busier however many tokens there are.
        spread = idle_share + tokens * active / experts * _USUAL_SKEW**2
        of_tokens = groups * busiest_share(tokens * active, spread, peers * groups)
        return replace(
            operations,
            dispatches=self.is_last if peers > 1 else 0.0,
            weights_s=operations.weights_s * of_experts,
            token_s=operations.token_s * of_experts,
            unpack_s=operations.unpack_s * of_experts,
            memory_s=operations.memory_s * of_tokens,
            arithmetic_s=operations.arithmetic_s * of_tokens,
            shuffle_s=operations.shuffle_s * (of_tokens / groups),
        )

    def _format_rates(self, fmt: Format, device: Device) -> tuple[float, int, bool, int]:
        """Its peak, its kind of kernel, whether it is unpacked, and the column of its cost."""
        engine = self._cells.engine
        arithmetic = engine.arithmetic(fmt, device)
        is_narrow = arithmetic not in ("fp16", "fp32")
        kernel = Kernel.FLOAT if fmt.is_lossless else Kernel.NARROW if is_narrow else Kernel.WEIGHT_ONLY
        is_unpacked = not fmt.is_lossless and not (is_narrow and fmt.activations)
        column = 0 if fmt.is_lossless else parameters().column[FORMAT_PREFIX + fmt.name]
        return peak_ops_per_s(engine, device, arithmetic), kernel, is_unpacked, column
