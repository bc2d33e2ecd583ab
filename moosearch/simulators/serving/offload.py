"""What a tensor or a block costs when it lives in the host's memory, and which ones an offload puts there.

This follows llama.cpp. In a small pass, the CPU multiplies by the weights that the host holds. A pass of at
least ``least_streamed_tokens`` tokens is *streamed* instead: the weights are copied over the link to the
first GPU, which multiplies. Where the CPU runs a block's experts and the GPU runs the rest, the activations
are *handed over* twice. With the fitted parameters of `roofline.run`:

    streaming = bytes read / (stream_share x the link's rate)
    hand-over = handover_us + communication_cost x bytes / the link's rate

The problems ``serving`` and ``placement`` both take these costs from here.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Mask
from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.design.engines import Engine
from moosearch.hardware.device import Device
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.passes import Passes, by_pass, plan_passes
from moosearch.simulators.serving.roofline import Figures, Operations, Values
from moosearch.simulators.serving.work import ServingWork


class HandoverLink(NamedTuple):
    """A hand-over takes ``latency_s + bytes / bytes_per_s``."""

    latency_s: float
    bytes_per_s: float


def handover_link(gpu: Device, of_host: Values) -> HandoverLink:
    """The link over which ``gpu`` and its host hand activations over, from the host's fitted parameters."""
    return HandoverLink(1e-6 * of_host["handover_us"], 1e9 * gpu.pcie_gb_s / of_host["communication_cost"])


def with_stream_rate(gpu: Device, gb_s: float, of_gpu: Values) -> Device:
    """``gpu`` on a link over which weights stream at ``gb_s``, given its fitted parameters."""
    return replace(gpu, pcie_gb_s=gb_s / of_gpu["stream_share"])


def streamed_passes(passes: Passes, engine: Engine) -> Mask:
    """[batch, pass, 1]: whether each kind of pass is streamed."""
    return passes.tokens >= (engine.traits.least_streamed_tokens or math.inf)


def held_on_host(model: LanguageModel, offload: Offload | None) -> tuple[Mask, Mask]:
    """Which of ``model.tensors``, and which of ``model.blocks``, live in the host's memory."""
    whole_blocks = offload.cpu_blocks if offload else 0
    expert_blocks = max(whole_blocks, offload.cpu_expert_blocks) if offload else 0
    tensors = []
    for tensor in model.tensors:
        hosted_blocks = expert_blocks if tensor.shape.experts > 1 else whole_blocks
        tensors.append(tensor.block is not None and tensor.block < hosted_blocks)
    return np.array(tensors, dtype=bool), np.arange(len(model.blocks)) < whole_blocks


def host_operations(
    work: ServingWork,
    deployment: Deployment,
    offload: Offload,
    batches: Floats,
    workload: Workload,
    *,
    with_handovers: bool = True,
) -> tuple[list[Operations], list[Operations]]:
    """What the CPU does for each cell that the host holds, and what the first GPU does for it.

    Args:
        batches: The batch sizes to count for, each in place of the deployment's own.
        with_handovers: Whether each block's experts are charged for their two hand-overs. A caller that
            follows the activations between devices counts those itself, with `handover_link`.
    """
    engine, gpu, host = work.engine, deployment.device.die, offload.host
    passes = plan_passes(deployment, batches, workload, engine)
    on_gpu = replace(deployment, device=gpu, devices=1, cluster=None)
    on_cpu = replace(on_gpu, device=host)
    is_streamed = streamed_passes(passes, engine)
    # Bytes take this many times longer to cross the link than to be read from the GPU's memory.
    link_slowdown = gpu.bandwidth_gb_s / gpu.pcie_gb_s
    hidden_state_s = work.model.hidden_size * engine.traits.activation_bytes / (gpu.pcie_gb_s * 1e9)

    def only_in(chosen_passes: Figures, group: Operations, worker: Device) -> Operations:
        in_ttft, in_tpot = group.runs_in_ttft * chosen_passes, group.runs_in_tpot * chosen_passes
        chosen = replace(group, runs_in_ttft=in_ttft, runs_in_tpot=in_tpot)
        return work.paced(chosen, deployment, workload, passes, worker.tdp_w)

    computed, streamed = [], []
    for matrices in work.matrices:
        by_cpu = replace(matrices.operations(on_cpu, passes), routings=0.0)
        if matrices.kind == "routed" and with_handovers:
            # The hidden state goes to the host, and each expert's result comes back to be weighted and
            # summed.
            # The last tensor of a block's experts is charged for both.
            transfer_s = passes.tokens * (matrices.is_last * (1 + matrices.active) * hidden_state_s)
            by_cpu = replace(by_cpu, handovers=2 * matrices.is_last, transfer_s=transfer_s)
        computed.append(only_in(~is_streamed, by_cpu, host))
        by_gpu = matrices.operations(on_gpu, passes)
        by_gpu = replace(by_gpu, stream_s=by_gpu.weights_s * link_slowdown)
        streamed.append(only_in(is_streamed, by_gpu, gpu))

    cpu_attention, cpu_rest = work.block_operations(on_cpu, workload, passes)
    gpu_attention, gpu_rest = work.block_operations(on_gpu, workload, passes)
    # A new token attends where the cache is. A streamed prompt has the cache copied too.
    is_prompt_streamed = is_streamed[:, :1].astype(float)
    attends_on_gpu = by_pass(prefill=is_prompt_streamed, decode=0.0, mixed=0.0, like=batches)
    gpu_attention = replace(gpu_attention, stream_s=gpu_attention.kv_s * link_slowdown)
    computed += [only_in(1 - attends_on_gpu, cpu_attention, host), only_in(~is_streamed, cpu_rest, host)]
    streamed += [only_in(attends_on_gpu, gpu_attention, gpu), only_in(is_streamed, gpu_rest, gpu)]
    return computed, streamed
