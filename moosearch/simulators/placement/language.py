"""A language model's costs on each device, from the serving simulator, and the activations within it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.pruning import DROP
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import TensorShape
from moosearch.simulators.placement.machine import HOST, Machine
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import parameters, scope_of
from moosearch.simulators.serving.simulator import ServingCosts, ServingSimulator


def kept_awake(machine: Machine, engine: Engine, calibration: Calibration) -> Machine:
    """A GPU that waits for its turn keeps its clocks up, and draws what the serving simulator has fitted."""
    column, (host, *others) = parameters().column["idle_power"], machine.units
    shares = [calibration.values(scope_of(engine.name, unit.device))[column] for unit in others]
    awake = (
        replace(u, waiting_w=float(share) * u.device.tdp_w) for u, share in zip(others, shares, strict=True)
    )
    return replace(machine, units=(host, *awake))


def language_tables(
    model: LanguageModel,
    engine: Engine,
    levels: Sequence[str],
    machine: Machine,
    workload: Workload,
    calibration: Calibration,
    *,
    batch: int,
    kv_cache: str,
    batches_in_flight: int,
) -> dict[str, Any]:
    """The fields of `Costs` that follow from the shapes and the machine, for every format of ``engine``."""
    simulator = ServingSimulator(model, engine, list(engine.formats), levels, calibration)
    deployments = [Deployment(unit.device, 1, batch, kv_cache) for unit in machine.units]
    served = [simulator.costs(deployment, workload) for deployment in deployments]
    sites, traits = _Sites(model), engine.traits
    repeats = np.array([1.0, workload.output_tokens - 1])
    seconds = np.array([sites.table(served, total) for total in ("ttft_ms", "tpot_ms")]) / 1000
    idle_joules = (
        np.tensordot(repeats, seconds, axes=1)
        * np.resize(machine.column("idle_w"), len(machine) + 1)[:, None, None]
    )
    joules = np.maximum(batch * sites.table(served, "joules") - idle_joules, 0.0)
    weights = sites.table(served, "weights")
    # With each later token come the prompts of the batch's other requests.
    waiting_prompts = (batch - 1) / repeats[1] if repeats[1] else 0.0
    prompts = np.array([1 if repeats[1] else batch, waiting_prompts])

    passes = math.ceil(workload.prompt_tokens / traits.pass_tokens)
    if workload.prompt_tokens / passes >= (traits.least_streamed_tokens or math.inf):
        inside = np.flatnonzero(sites.group[: len(model.tensors)] >= 0)
        stream_s = passes * weights[inside, HOST] / machine.units[HOST + 1].link_bytes_per_s
        seconds[:, inside, HOST], joules[inside, HOST] = _streamed(
            seconds[:, inside], joules[inside], stream_s, prompts, repeats
        )

    sender, receiver, activation, width = np.array(list(sites.edges(traits.embedding_on_host))).T
    tokens = np.outer(prompts, np.full(len(width), workload.prompt_tokens)) + np.array([[0], [batch]])
    # The head sees only the token that is sampled.
    is_sampled = (sender == sites.head) & (receiver == sites.host) | (receiver == sites.head) & (
        sender != sites.host
    )
    tokens[:, is_sampled] = np.array([[1], [batch]])
    shapes = [tensor.shape for tensor in model.tensors]
    depth = np.maximum(sites.group[: len(shapes)], 0)
    depth[sites.head] = len(model.blocks)
    # Only the device that has the head needs room for the logits.
    head_bytes = np.array([simulator.memory.head_bytes(deployment, workload) for deployment in deployments])
    held_bytes = weights + batches_in_flight * sites.table(served, "kv_cache")
    held_bytes[sites.head] += np.append(head_bytes, head_bytes[HOST])[:, None, None]
    working_bytes = np.array(
        [costs.parts["activations"].fixed + costs.parts["runtime"].fixed for costs in served]
    )
    return {
        "repeats": repeats,
        "seconds": seconds,
        "joules": joules,
        "held_bytes": held_bytes,
        "working_bytes": np.zeros(len(sites.group)),
        "runtime_bytes": working_bytes - head_bytes,
        "group": sites.group,
        "removing_level": list(levels).index(DROP) if DROP in levels else -1,
        "activation": activation,
        "sender": sender,
        "receiver": receiver,
        "message_bytes": tokens * width * traits.activation_bytes,
        "anchor": np.array(list(map(sites.anchor, range(len(model.blocks))))),
        "blocks_in_order": traits.blocks_in_order,
        "flops": np.array([float(batch * shape.flops_per_token) for shape in shapes]),
        "activation_bytes": np.array(
            [float(batch * traits.activation_bytes * sum(_widths(s))) for s in shapes]
        ),
        "suits_gpu": np.array([shape.multiplied for shape in shapes]),
        "depth": depth,
    }


def _streamed(
    seconds: Floats, joules: Floats, stream_s: Floats, prompts: Floats, repeats: Floats
) -> tuple[Floats, Floats]:
    """The host's seconds and joules once each prompt is multiplied on the first accelerator."""
    host_s, gpu_s = seconds[:, :, HOST], seconds[:, :, HOST + 1]
    by_phase = prompts[:, None, None, None]
    decode_s = np.maximum(host_s - by_phase * host_s[0] / prompts[0], 0.0)
    prefill_s = by_phase * gpu_s[0] / prompts[0]

    def share(part: Floats, whole: Floats) -> Floats:
        part, whole = (np.tensordot(repeats, table, axes=1) for table in (part, whole))
        return np.asarray(part / np.where(whole > 0, whole, 1.0))

    shared = joules[:, HOST] * share(decode_s, host_s) + joules[:, HOST + 1] * share(prefill_s, gpu_s)
    return decode_s + prefill_s + by_phase * stream_s, shared


def _widths(shape: TensorShape) -> tuple[int, int]:
    """The numbers that go into a weight for each token, and those that come out."""
    inputs = shape.columns * (shape.active_experts if shape.is_split_by_input else 1)
    return inputs, shape.rows * shape.active_experts


class _Sites:
    """The tensors of a model, then its blocks, then the host."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.first_block = len(model.tensors)
        self.host = self.first_block + len(model.blocks)
        #: For each block, role -> tensor.
        self.roles: list[dict[str, int]] = [{} for _ in model.blocks]
        for index, tensor in enumerate(model.tensors):
            if tensor.block is not None:
                self.roles[tensor.block][tensor.shape.role] = index
            elif tensor.shape.multiplied:
                self.head = index
        blocks = [-1 if tensor.block is None else tensor.block for tensor in model.tensors]
        self.group = np.array([*blocks, *range(len(model.blocks)), -1])

    def anchor(self, block: int) -> int:
        """The tensor whose device a block's cache and norms share: its mixer's last, or else its first."""
        roles, mixer = self.roles[block], self.model.blocks[block].mixer
        return next(
            (roles[shape.role] for shape in mixer.tensors if shape.is_split_by_input), min(roles.values())
        )

    def table(self, served: Sequence[ServingCosts], total: str) -> Floats:
        """[site, device, format, level]. What belongs to no tensor or block goes with the head."""
        model = self.model
        tensors = np.stack([own.parts[total].tensors for own in (*served, served[HOST])], axis=1)
        blocks = np.stack([own.parts[total].blocks for own in (*served, served[HOST])], axis=1)
        shape_number = {shape: number for number, shape in enumerate(model.tensor_shapes)}
        table = np.zeros((len(self.group), *tensors.shape[1:]))
        table[: self.first_block] = tensors[[shape_number[tensor.shape] for tensor in model.tensors]]
        table[self.first_block : self.host] = blocks[
            list(map(model.distinct_blocks.index, model.blocks)), :, None
        ]
        table[self.head] += np.array([own.parts[total].fixed for own in (*served, served[HOST])])[
            :, None, None
        ]
        return table

    def edges(self, embedding_on_host: bool) -> Iterator[tuple[int, int, int, int]]:
        """Each edge's sender and receiver, its activation's number, and the numbers in it for each token."""
        for number, (sender, receivers, width) in enumerate(self._activations(embedding_on_host)):
            yield from ((sender, receiver, number, width) for receiver in receivers)

    def _activations(self, embedding_on_host: bool) -> Iterator[tuple[int, list[int], int]]:
        tensors, hidden = self.model.tensors, self.model.hidden_size
        previous = self.host if embedding_on_host else 0
        yield self.host, [previous], 1
        for index, tensor in enumerate(tensors):
            if index and tensor.shape.looked_up:
                yield self.host, [index], 1
                yield index, [self.first_block], tensor.shape.columns
        for block, roles in enumerate(self.roles, start=self.first_block):
            yield previous, [block], hidden
            readers: dict[bool, list[int]] = {False: [], True: []}
            fed = {tensors[index].shape.purpose.feeds for index in roles.values()}
            for role, index in roles.items():
                shape = tensors[index].shape
                if shape.is_split_by_input and not shape.is_mlp:
                    yield block, [index], shape.columns
                elif role not in fed and not shape.is_split_by_input:
                    readers[shape.is_mlp].append(index)
                yield index, [roles.get(shape.purpose.feeds or "", block)], _widths(shape)[1]
            yield from ((block, indices, hidden) for indices in readers.values())
            previous = block
        yield previous, [self.head], hidden
        yield self.head, [self.host], self.model.vocabulary
