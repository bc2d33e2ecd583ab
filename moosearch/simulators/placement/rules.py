"""Strategies that walk through the layers once, and give each the device that a rule ranks first."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import nnls

from moosearch.arrays import Floats, Integers
from moosearch.simulators.placement.ledger import Ledger, Task
from moosearch.simulators.placement.machine import HOST

#: Ranks the devices for one layer: [plan, device] or [device], lowest first.
Rule = Callable[[Ledger, int], Floats]

# Below either, `auto` takes a layer to be too small to be worth a GPU.
_LEAST_GPU_FLOPS = 1e6
_LEAST_GPU_BYTES = 2**20
_LAST_RESORT = 1e200


def walk(task: Task, rule: Rule, order: Iterable[int] | None = None) -> Integers:
    """Each layer's device, [plan, layer]. A device that is full or ruled out is skipped."""
    ledger = Ledger(task)
    for layer in range(len(task.seconds)) if order is None else order:
        ledger.place(layer, ledger.choose(layer, rule(ledger, layer)))
    return ledger.device


def cpu_only(task: Task) -> Rule:
    rank = np.where(_devices(task) == HOST, 0.0, np.inf)
    return lambda ledger, layer: rank


def gpu_preferred(task: Task) -> Rule:
    """The first GPU with room, then an NPU, then the host."""
    rank = np.array([("gpu", "npu", "cpu").index(unit.kind) for unit in task.simulator.machine.units], float)
    return lambda ledger, layer: rank


def round_robin(task: Task) -> Rule:
    devices = _devices(task)
    return lambda ledger, layer: (devices - layer) % len(devices)


def auto(task: Task) -> Rule:
    """The host for small layers and those that do not suit a GPU; else the least loaded accelerator."""
    costs, is_host = task.simulator.costs, _devices(task) == HOST
    worthwhile = costs.suits_gpu & (costs.flops >= _LEAST_GPU_FLOPS)
    worthwhile = worthwhile[:, None] & (task.moved_bytes >= _LEAST_GPU_BYTES)
    host_rank = np.where(worthwhile, _LAST_RESORT, -1.0)
    return lambda ledger, layer: np.where(is_host, host_rank[layer, :, None], ledger.load_s)


def load_balanced(task: Task) -> Rule:
    """The least load after adding the layer."""
    return lambda ledger, layer: ledger.load_s + task.seconds[layer]


def memory_aware(task: Task) -> Rule:
    """The least share of its memory in use."""
    room = np.maximum(task.room_bytes, 1.0)
    return lambda ledger, layer: ledger.memory_bytes / room


def performance(task: Task) -> Rule:
    """The best recorded time for the layer; `auto` without a record."""
    recorded, fallback = task.simulator.costs.recorded, auto(task)

    def rank(ledger: Ledger, layer: int) -> Floats:
        if not recorded[layer].any():
            return fallback(ledger, layer)
        return np.where(recorded[layer], task.step_seconds[layer], _LAST_RESORT)

    return rank


def learned(task: Task) -> Rule:
    """The least time by a regression on each device's records; `auto` if there are none at all.

    It fits a time for each FLOP, one for each byte and one for a launch, none negative, to relative errors.
    """
    costs = task.simulator.costs
    if not costs.recorded.any():
        return auto(task)
    predicted = np.full(task.seconds.shape, _LAST_RESORT)
    for plan, moved_bytes in enumerate(task.moved_bytes.T):
        features = np.column_stack([costs.flops, moved_bytes, np.ones(costs.layer_count)])
        features /= np.maximum(features.max(axis=0), 1.0)
        for device, recorded in enumerate(costs.recorded.T):
            seconds = task.step_seconds[:, plan, device]
            rows = recorded & (seconds > 0)
            if rows.any():
                rates = nnls(features[rows] / seconds[rows, None], np.ones(rows.sum()))[0]
                predicted[:, plan, device] = features @ rates
    return lambda ledger, layer: predicted[layer]


def predictive(task: Task) -> Rule:
    """The least time for this layer and the next, with their copies."""

    def rank(ledger: Ledger, layer: int) -> Floats:
        own: Floats = task.seconds[layer] + ledger.copies_s(layer)
        following = layer + 1
        if following == len(task.seconds):
            return own
        fits = task.allowed[following] & (ledger.memory_with(following) <= task.room_bytes)
        next_s = task.seconds[following] + ledger.copies_s(following, unplaced=layer)
        next_s = np.where(fits | ~fits.any(axis=1, keepdims=True), next_s, np.inf)
        return np.asarray(own + (next_s[:, None, :] + task.links[following].get(layer, 0.0)).min(axis=-1))

    return rank


RULES: dict[str, Callable[[Task], Rule]] = {
    "cpu-only": cpu_only,
    "gpu-preferred": gpu_preferred,
    "round-robin": round_robin,
    "auto": auto,
    "load-balanced": load_balanced,
    "memory-aware": memory_aware,
    "performance": performance,
    "learned": learned,
    "predictive": predictive,
}


def _devices(task: Task) -> Floats:
    return np.arange(len(task.simulator.machine), dtype=float)
