"""The operations that serve a request: every tensor in every format, attention, and what joins them."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.design.pruning import DROP, pruned_shape
from moosearch.hardware.device import Device
from moosearch.models.blocks import Mixer
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.parameters import FORMAT_PREFIX, parameters
from moosearch.simulators.serving.passes import HOLDS_PROMPT_TOKENS, Passes, plan_passes
from moosearch.simulators.serving.roofline import Kernel, Operations

#: Beside its matrices a block has two norms, rotation, attention and an activation, and they pass over
#: the hidden state about ten times.
_OTHER_LAUNCHES, _HIDDEN_STATE_PASSES = 5, 10
_ALLREDUCES_PER_BLOCK = 2
#: Shapes that put a figure for each kind of pass in front of a table's own axes.
_OVER_TENSORS, _OVER_BLOCKS = (-1, 1, 1, 1), (-1, 1, 1)
#: Fields of `Operations`, as arrays that broadcast against each other. Those left out are 0.
_Fields = dict[str, Any]


def stage_evenness(model: LanguageModel, stages: int) -> float:
    """The mean stage's load as a share of the fullest one's. The embedding and the head count as blocks."""
    units = len(model.blocks) + 2
    return units / (stages * math.ceil(units / stages))


class Parts(NamedTuple):
    """A figure for each cell: [tensor shape, format, level], [block, level], and the fixed one."""

    tensors: Floats
    blocks: Floats
    fixed: float

    def flat(self) -> Floats:
        """In the order of the cells' numbers."""
        return np.concatenate([self.tensors.ravel(), self.blocks.ravel(), [self.fixed]])

    def total(self, uses: "Parts") -> float:
        return float(self.flat() @ uses.flat())


def _flattened(given: _Fields) -> Operations:
    names = [field.name for field in fields(Operations)]
    table = np.zeros((len(names), *np.broadcast(*given.values()).shape))
    for name, array in given.items():
        table[names.index(name)] = array
    return Operations(*table.reshape(len(names), -1))


class ServingWork:
    """Counts the work of one model on one engine, for any deployment.

    Each operation counts towards one *cell*: of a table of tensors [shape, format, level], of a table of
    blocks [block, level], or the one for what no choice changes.
    """

    def __init__(
        self, model: LanguageModel, engine: Engine, formats: Sequence[Format], levels: Sequence[str]
    ) -> None:
        self.model, self.engine, self.traits = model, engine, engine.traits
        shapes, self._formats, self._levels = model.tensor_shapes, list(formats), list(levels)
        self.tensor_axes = (len(shapes), len(formats), len(levels))
        self.kept = np.array([[level != DROP for level in levels]] * len(model.distinct_blocks), dtype=float)
        self._tensor_cells = np.arange(math.prod(self.tensor_axes)).reshape(self.tensor_axes)
        self._block_cells = self._tensor_cells.size + np.arange(self.kept.size).reshape(self.kept.shape)
        self._fixed_cell = self._tensor_cells.size + self.kept.size
        mixers = {shape: block.mixer for block in model.distinct_blocks for shape in block.mixer.tensors}
        self._mixers = [mixers.get(shape, Mixer()) for shape in shapes]
        #: [shape, format, level], as are the arrays after it. A tensor that is gone has zeros.
        self.stored_bytes = np.zeros(self.tensor_axes)
        self._weights, self._widths = np.zeros((2, *self.tensor_axes))
        self._stored_index = np.zeros(self.tensor_axes, dtype=np.intp)
        stored_formats: dict[Format, int] = {formats[0]: 0}
        for at, option, level in np.ndindex(self.tensor_axes):
            if shape := pruned_shape(shapes[at], levels[level]):
                stored, cell = formats[option].stored_as(shape), (at, option, level)
                self.stored_bytes[cell] = stored.stored_bytes(shape)
                self._weights[cell], self._widths[cell] = (
                    shape.rows * shape.columns,
                    shape.rows + shape.columns,
                )
                self._stored_index[cell] = stored_formats.setdefault(stored, len(stored_formats))
        self._stored_formats = list(stored_formats)

        self._experts = self.by_shape([shape.experts for shape in shapes])
        self._active = self.by_shape([shape.active_experts for shape in shapes])
        self._is_head = self.by_shape([shape.purpose.part == "ends" for shape in shapes]) > 0
        # Looking up a few rows of an embedding takes no time to speak of.
        self._runs = self.by_shape([shape.multiplied for shape in shapes]) * (self._weights > 0)
        in_blocks = sum(
            tensor.shape.active_parameters for tensor in model.tensors if tensor.block is not None
        )
        self._block_share = ~self._is_head * self._weights * self._active * len(model.blocks) / in_blocks

    @staticmethod
    def by_shape(values: Sequence[float]) -> Floats:
        """One value for each tensor shape, ready to multiply a table."""
        return np.array(values, dtype=float)[:, None, None]

    def copies(self, tensor_parallel: int) -> Floats:
        """How many times over a tensor group holds each tensor: more than once, where it cannot be cut."""
        pairs = zip(self._mixers, self.model.tensor_shapes, strict=True)
        return self.by_shape([mixer.copies(shape, tensor_parallel) for mixer, shape in pairs])

    def operations(self, deployment: Deployment, workload: Workload) -> Operations:
        passes = plan_passes(deployment, workload, self.traits)
        parts = [
            self._tensors(deployment, passes),
            self._attention(deployment, workload, passes),
            self._rest_of_blocks(deployment, passes),
            self._whole_passes(deployment, passes),
        ]
        operations = Operations.joined([_flattened(part) for part in parts])

        # A request's share of the work is that of one trip of its group through the model.
        steps, tdp_w = workload.output_tokens - 1, deployment.device.die.tdp_w
        runs = operations.runs_in_ttft + steps * operations.runs_in_tpot
        operations.working_w[:] = runs / passes.batch * deployment.tensor_parallel * tdp_w
        # A full pipeline moves at the pace of its slowest stage.
        pace = 1 / stage_evenness(self.model, deployment.stages) if deployment.groups_in_flight > 1 else 1.0
        operations.runs_in_ttft[:] *= passes.overlap * pace
        operations.runs_in_tpot[:] *= pace
        runs = operations.runs_in_ttft + steps * operations.runs_in_tpot
        operations.waiting_w[:] = runs / deployment.batch * deployment.ranks * tdp_w
        return operations

    def _peak_ops_per_s(self, device: Device, arithmetic: str) -> float:
        peak = device.peak_ops_per_s(arithmetic)
        if arithmetic == "fp16" and self.traits.accumulates_in_fp16 and device.vendor == "nvidia":
            return max(peak, device.peak_ops_per_s("int8") / 2)
        return peak

    def _format_rates(self, fmt: Format, device: Device) -> tuple[float, int, bool, int]:
        """Its peak, its kind of kernel, whether it is unpacked, and the column of its cost."""
        arithmetic = self.engine.arithmetic(fmt, device)
        is_narrow = arithmetic in ("fp8", "int8")
        kernel = Kernel.FLOAT if fmt.is_lossless else Kernel.NARROW if is_narrow else Kernel.WEIGHT_ONLY
        is_unpacked = not fmt.is_lossless and not (is_narrow and fmt.activations)
        column = 0 if fmt.is_lossless else parameters().column[FORMAT_PREFIX + fmt.name]
        return self._peak_ops_per_s(device, arithmetic), kernel, is_unpacked, column

    def _tensors(self, deployment: Deployment, passes: Passes) -> _Fields:
        device = deployment.device.die
        rates = np.array([self._format_rates(fmt, device) for fmt in self._stored_formats], dtype=float)
        peak, kernel, is_unpacked, format_column = rates.T[:, self._stored_index]

        def by_pass(of_head: Any, of_others: Floats) -> Floats:
            return np.where(
                self._is_head, np.reshape(of_head, _OVER_TENSORS), of_others.reshape(_OVER_TENSORS)
            )

        # The head works only on the tokens that are sampled, so once in a prompt of however many passes.
        tokens = by_pass(np.maximum(passes.sampled_tokens, 1), passes.tokens)
        experts_read = self._experts * (1 - (1 - self._active / self._experts) ** tokens)
        share = self._runs * self.copies(deployment.tensor_parallel) / deployment.tensor_parallel
        activation_bytes = tokens * self._active * self._widths * self.traits.activation_bytes
        traffic_bytes = self.stored_bytes * experts_read / self._experts + activation_bytes
        token_s = 2 * self._weights * share / peak
        return {
            "cell": self._tensor_cells,
            "memory_s": traffic_bytes * share / (device.bandwidth_gb_s * 1e9),
            "arithmetic_s": token_s * tokens * self._active,
            "unpack_s": token_s * experts_read * is_unpacked,
            "kernel": kernel,
            "format_column": format_column,
            "launches": self._runs,
            "prefill_share": self._block_share * np.reshape(HOLDS_PROMPT_TOKENS, _OVER_TENSORS),
            "runs_in_ttft": by_pass(passes.in_ttft / passes.prompt_passes, passes.in_ttft),
            "runs_in_tpot": passes.in_tpot.reshape(_OVER_TENSORS),
        }

    def _attention(self, deployment: Deployment, workload: Workload, passes: Passes) -> _Fields:
        """A whole prompt's attention, and that of one decode step."""
        device, parts = deployment.device.die, deployment.tensor_parallel
        kv_bits, steps = self.engine.kv_bits[deployment.kv_cache], workload.output_tokens - 1
        start, end = workload.cached_tokens, workload.cached_tokens + workload.prompt_tokens
        prompt_tokens = passes.tokens[0] * passes.prompt_passes
        flops, values_read = np.zeros((2, 2, len(self.model.distinct_blocks), 1))
        for at, mixer in enumerate(block.mixer for block in self.model.distinct_blocks):
            if self.traits.fixed_shapes:
                prompt_context = decode_context = float(workload.reserved_tokens)
            else:
                prompt_context = mixer.attended_pairs(start, end) / max(prompt_tokens, 1)
                decode_context = mixer.attended_pairs(end, end + steps + 1) / (steps + 1)
            decoded = passes.batch * decode_context
            flops[0, at] = prompt_tokens * prompt_context * mixer.flops_per_pair(decoding=False) / parts
            flops[1, at] = decoded * mixer.flops_per_pair(decoding=True) / parts
            tokens_read = np.array([passes.prompt_passes * prompt_context, decoded])
            values_read[:, at, 0] = tokens_read * mixer.kv_values_per_device(parts)
        peak = self._peak_ops_per_s(device, "fp16")
        # A cache with scales for each group of values is unpacked as weights are; a bare 8-bit one is not.
        is_unpacked = kv_bits < 16 and self.engine.kv_group > 1
        waiting_prompts = (passes.batch - 1) / steps if steps and workload.prompt_tokens else 0.0
        return {
            "cell": self._block_cells,
            "kv_s": self.kept * values_read * kv_bits / 8 / (device.bandwidth_gb_s * 1e9),
            "arithmetic_s": self.kept * flops / peak,
            "unpack_s": self.kept * is_unpacked * 2 * values_read / peak,
            "kernel": Kernel.ATTENTION,
            "runs_in_ttft": np.reshape([passes.in_ttft[0] / passes.prompt_passes, 0], _OVER_BLOCKS),
            "runs_in_tpot": np.reshape([waiting_prompts, 1], _OVER_BLOCKS),
        }

    def _rest_of_blocks(self, deployment: Deployment, passes: Passes) -> _Fields:
        """Norms and residuals, which every device of a tensor group repeats, and its all-reduces."""
        hidden_bytes = passes.tokens * self.model.hidden_size * self.traits.activation_bytes
        allreduce_s = [_ALLREDUCES_PER_BLOCK * deployment.allreduce_seconds(size) for size in hidden_bytes]
        traffic_s = _HIDDEN_STATE_PASSES * hidden_bytes / (deployment.device.die.bandwidth_gb_s * 1e9)
        return {
            "cell": self._block_cells,
            "memory_s": self.kept * traffic_s.reshape(_OVER_BLOCKS),
            "launches": self.kept * _OTHER_LAUNCHES,
            "transfer_s": self.kept * np.reshape(allreduce_s, _OVER_BLOCKS),
            "runs_in_ttft": passes.in_ttft.reshape(_OVER_BLOCKS),
            "runs_in_tpot": passes.in_tpot.reshape(_OVER_BLOCKS),
        }

    def _whole_passes(self, deployment: Deployment, passes: Passes) -> _Fields:
        """Scheduling and sampling, the handover between stages, and gathering the logits."""
        width = self.traits.activation_bytes
        transfer_s = [
            deployment.handover_seconds(tokens * self.model.hidden_size * width)
            # An all-gather is the second half of an all-reduce.
            + deployment.allreduce_seconds(sampled * self.model.vocabulary * width) / 2
            for tokens, sampled in zip(passes.tokens, passes.sampled_tokens, strict=True)
        ]
        return {
            "cell": self._fixed_cell,
            "passes": 1.0,
            "sampled_tokens": passes.sampled_tokens,
            "transfer_s": transfer_s,
            "runs_in_ttft": passes.in_ttft,
            "runs_in_tpot": passes.in_tpot,
        }

    def split(self, operations: Operations, figures: Floats) -> Parts:
        """A figure for each operation, summed into its cell."""
        sums: Any = np.bincount(operations.cell.astype(np.intp), figures)
        return Parts(sums[self._tensor_cells], sums[self._block_cells], float(sums[self._fixed_cell]))

    def uses(self, plan: Plan) -> Parts:
        """How often a plan uses each cell."""
        uses = Parts(np.zeros(self.tensor_axes), np.zeros(self.kept.shape), 1.0)
        shapes, levels = {shape: at for at, shape in enumerate(self.model.tensor_shapes)}, self._levels
        for tensor, fmt in zip(self.model.tensors, plan.formats, strict=True):
            uses.tensors[
                shapes[tensor.shape], self._formats.index(fmt), levels.index(plan.level(tensor))
            ] += 1
        for block, level in zip(self.model.blocks, plan.levels, strict=True):
            uses.blocks[self.model.distinct_blocks.index(block), levels.index(level)] += 1
        return uses
