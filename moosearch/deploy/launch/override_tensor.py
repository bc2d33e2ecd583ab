"""A placement as the arguments that make llama.cpp load it.

llama.cpp gives each block a device from ``--n-gpu-layers`` and ``--tensor-split``: the last blocks go to the
GPUs, in order, and the output head counts as one more. That fixes where a block's KV cache and norms are.
``--n-cpu-moe`` keeps the experts of the first blocks on the host. ``--override-tensor`` then moves single
weights. It cuts its value at commas and at the first ``=``, and searches each pattern anywhere in a tensor's
name, so every pattern here is anchored.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile

from moosearch.design.plan import Plan
from moosearch.hardware.device import Device
from moosearch.models.tensors import purpose_of
from moosearch.runs.specification import Placement

#: A buffer type is named after its back end and, in most, the device's number there.
_BUFFER_PREFIXES = {"nvidia": "CUDA", "amd": "ROCm", "apple": "MTL", "qualcomm": "HTP"}
_HOST_BUFFER = "CPU"


def placement_arguments(plan: Plan, placement: Placement) -> list[str]:
    """Arguments for ``llama-server`` or ``llama-cli``. Blocks are numbered as after ``--prune-layers``."""
    device_of = dict(zip(plan.model.tensors, placement.of_tensors, strict=True))
    tensors = [tensor for tensor, _ in plan.stored()]
    homes = sorted(placement.of_blocks[block] for block in plan.new_numbers)
    buffers = _buffer_names(placement.devices, {*homes, *map(device_of.__getitem__, tensors)})
    host, *accelerators = buffers
    head = next(tensor for tensor in tensors if tensor.block is None and tensor.shape.multiplied)
    homes.append(max(*homes, device_of[head], host))
    counts = [homes.count(device) for device in accelerators]

    experts = [tensor for tensor in tensors if tensor.shape.experts > 1]
    on_host = list(takewhile(lambda tensor: device_of[tensor] == host, experts))
    # --n-cpu-moe takes all the experts of the first blocks, so a block that is divided needs patterns.
    divided = experts[len(on_host)].block if len(on_host) < len(experts) else None
    leading = {tensor: plan.new_numbers[tensor.block or 0] for tensor in on_host if tensor.block != divided}

    moved: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for tensor in tensors:
        position, device = -1 if tensor.block is None else plan.new_numbers[tensor.block], device_of[tensor]
        if tensor not in leading and (device == host or device != homes[position]):
            moved[tensor.shape.role, buffers[device]] += [] if tensor.block is None else [position]

    arguments = ["--n-gpu-layers", str(sum(counts))]
    if not accelerators:
        arguments += ["--device", "none"]
    elif len(placement.devices) > 2:
        arguments += ["--device", ",".join(buffers[device] for device in accelerators)]
    if len(accelerators) > 1 and any(counts):
        arguments += ["--tensor-split", ",".join(map(str, counts))]
    if leading:
        arguments += ["--n-cpu-moe", str(max(leading.values()) + 1)]
    if moved:
        overrides = (f"{_pattern(role, numbers)}={buffer}" for (role, buffer), numbers in moved.items())
        arguments += ["--override-tensor", ",".join(overrides)]
    return arguments


def _buffer_names(devices: Sequence[Device], used: Collection[int]) -> dict[int, str]:
    """The buffer type of the host, and of each other device that is in use."""
    vendors = [device.vendor for device in devices]
    return {0: _HOST_BUFFER} | {
        at: f"{_BUFFER_PREFIXES[vendor]}{vendors[:at].count(vendor)}"
        for at, vendor in enumerate(vendors)
        if at and at in used
    }


def _pattern(role: str, blocks: list[int]) -> str:
    r"""A pattern for this weight in exactly these blocks, or outside the blocks.

    >>> print(_pattern("ffn_up", [1, 12]), _pattern("output", []))
    ^blk\.(1|12)\.ffn_up\.weight$ ^output\.weight$
    """
    prefix = rf"blk\.({'|'.join(map(str, blocks))})\." if blocks else ""
    names = "|".join(map(re.escape, (role, *purpose_of(role).halves)))
    return rf"^{prefix}({names})\.weight$" if "|" in names else rf"^{prefix}{names}\.weight$"
