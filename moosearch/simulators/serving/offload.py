"""What a tensor or a block costs when it lives in the host's memory, and which ones an offload puts there."""

import math
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Mask
from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.passes import by_pass, plan_passes
from moosearch.simulators.serving.roofline import Figures, Operations
from moosearch.simulators.serving.work import ServingWork


def held_on_host(model: LanguageModel, offload: Offload | None) -> tuple[Mask, Mask]:
    """Which of ``model.tensors``, and which of ``model.blocks``, live in the host's memory."""
    whole, experts = (offload.cpu_blocks, offload.cpu_expert_blocks) if offload else (0, 0)
    tensors = [
        tensor.block is not None and tensor.block < max(whole, experts * (tensor.shape.experts > 1))
        for tensor in model.tensors
    ]
    return np.array(tensors, dtype=bool), np.arange(len(model.blocks)) < whole


def host_operations(
    work: ServingWork, deployment: Deployment, offload: Offload, batches: Floats, workload: Workload
) -> tuple[list[Operations], list[Operations]]:
    """What the CPU does for each cell that the host holds, and what the first GPU does for it.

    The CPU takes small passes. For a large one the weights are copied to the GPU, which multiplies.
    """
    engine, gpu = work.engine, deployment.device.die
    passes = plan_passes(deployment, batches, workload, engine)
    on_gpu = replace(deployment, device=gpu, devices=1, cluster=None)
    on_cpu = replace(on_gpu, device=offload.host)
    is_streamed = passes.tokens >= (engine.traits.least_streamed_tokens or math.inf)
    link_ratio = gpu.bandwidth_gb_s / gpu.pcie_gb_s
    # The hidden state goes to the host, and each expert's result comes back to be weighted and summed.
    token_s = work.model.hidden_size * engine.traits.activation_bytes / (gpu.pcie_gb_s * 1e9)

    def only(group: Operations, chosen: Figures, working_w: float) -> Operations:
        runs = {name: getattr(group, name) * chosen for name in ("runs_in_ttft", "runs_in_tpot")}
        return work.paced(replace(group, **runs), deployment, workload, passes, working_w)

    computed, streamed = [], []
    for matrices in work.matrices:
        by_cpu, by_gpu = (matrices.operations(site, passes) for site in (on_cpu, on_gpu))
        if matrices.kind == "routed":
            transfer_s = passes.tokens * (matrices.is_last * (1 + matrices.active) * token_s)
            by_cpu = replace(by_cpu, handovers=2 * matrices.is_last, transfer_s=transfer_s, routings=0.0)
        computed.append(only(by_cpu, ~is_streamed, offload.host.tdp_w))
        by_gpu = replace(by_gpu, stream_s=by_gpu.weights_s * link_ratio)
        streamed.append(only(by_gpu, is_streamed, gpu.tdp_w))

    (cpu_attention, cpu_rest), (gpu_attention, gpu_rest) = (
        work.block_operations(site, workload, passes) for site in (on_cpu, on_gpu)
    )
    # A new token attends where the cache is. A streamed prompt has the cache copied too.
    attends_on_gpu = by_pass(is_streamed[:, :1].astype(float), 0.0, 0.0, batches)
    gpu_attention = replace(gpu_attention, stream_s=gpu_attention.kv_s * link_ratio)
    computed += [
        only(cpu_attention, 1 - attends_on_gpu, offload.host.tdp_w),
        only(cpu_rest, ~is_streamed, offload.host.tdp_w),
    ]
    streamed += [only(gpu_attention, attends_on_gpu, gpu.tdp_w), only(gpu_rest, is_streamed, gpu.tdp_w)]
    return computed, streamed
