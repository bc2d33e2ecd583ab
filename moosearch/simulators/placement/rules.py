"""Strategies that walk through the layers once, and give each the device that a rule ranks first.

A rule only ranks. `PartialPlacements.choose` then passes over the devices that are full or not allowed. Each
public function below builds the rule of one strategy, for the plans that it is given.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import nnls

from moosearch.arrays import Floats, Integers
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.partial import PartialPlacements
from moosearch.simulators.placement.plans import FixedPlans

#: Ranks the devices for one layer, given the placements so far: [plan, device] or [device], lowest first.
Rule = Callable[[PartialPlacements, int], Floats]

# Below either of these, `auto` takes a layer to be too small to be worth a GPU. They are round figures that
# define the baseline, and are not fitted.
_LEAST_GPU_FLOPS = 1e6
_LEAST_GPU_BYTES = 2**20
#: Ranks before and behind any time. The last resort is finite, since infinity would rule a device out.
_FIRST_CHOICE = -1.0
_LAST_RESORT = 1e200


def walk(plans: FixedPlans, rule: Rule, order: Iterable[int] | None = None) -> Integers:
    """[plan, layer]: the devices that ``rule`` gives. The layers go in ``order``, or from the first."""
    so_far = PartialPlacements(plans)
    for layer in range(plans.layer_count) if order is None else order:
        so_far.place(layer, so_far.choose(layer, rule(so_far, layer)))
    return so_far.devices


def cpu_only(plans: FixedPlans) -> Rule:
    """The host, even when it is full."""
    rank = np.full(plans.device_count, np.inf)
    rank[HOST] = 0.0
    return lambda so_far, layer: rank


def gpu_preferred(plans: FixedPlans) -> Rule:
    """The first GPU with room, then an NPU, then the host."""
    rank_of_kind = {"gpu": 0.0, "npu": 1.0, "cpu": 2.0}
    rank = np.array([rank_of_kind[unit.kind] for unit in plans.simulator.machine.units])
    return lambda so_far, layer: rank


def round_robin(plans: FixedPlans) -> Rule:
    """Each device in turn, or the next one that has room."""
    devices = np.arange(plans.device_count, dtype=float)
    return lambda so_far, layer: (devices - layer) % len(devices)


def auto(plans: FixedPlans) -> Rule:
    """The host for layers that are small or do not suit a GPU, and else the least loaded accelerator."""
    costs = plans.simulator.costs
    has_work_for_gpu = costs.suits_gpu & (costs.flops >= _LEAST_GPU_FLOPS)
    is_worth_a_gpu = has_work_for_gpu[:, None] & (plans.moved_bytes >= _LEAST_GPU_BYTES)
    host_rank = np.where(is_worth_a_gpu, _LAST_RESORT, _FIRST_CHOICE)
    is_host = np.arange(plans.device_count) == HOST
    return lambda so_far, layer: np.where(is_host, host_rank[layer, :, None], so_far.load_s)


def load_balanced(plans: FixedPlans) -> Rule:
    """The device with the least load after adding the layer."""
    return lambda so_far, layer: so_far.load_s + plans.seconds[layer]


def memory_aware(plans: FixedPlans) -> Rule:
    """The device with the least share of its memory in use."""
    room_bytes = np.maximum(plans.room_bytes, 1.0)
    return lambda so_far, layer: so_far.memory_bytes / room_bytes


def performance(plans: FixedPlans) -> Rule:
    """The device with the best recorded time for the layer. A layer without a record goes as with `auto`."""
    is_recorded, fallback = plans.simulator.costs.recorded, auto(plans)

    def rank(so_far: PartialPlacements, layer: int) -> Floats:
        if not is_recorded[layer].any():
            return fallback(so_far, layer)
        return np.where(is_recorded[layer], plans.step_seconds[layer], _LAST_RESORT)

    return rank


def learned(plans: FixedPlans) -> Rule:
    """The device with the least time by a regression on its records. Without any record, this is `auto`.

    For each device it fits ``time = a x FLOPs + b x bytes + c`` by non-negative least squares.
    """
    costs = plans.simulator.costs
    if not costs.recorded.any():
        return auto(plans)
    predicted_s = np.full(plans.seconds.shape, _LAST_RESORT)
    for plan in range(len(plans)):
        features = np.column_stack([costs.flops, plans.moved_bytes[:, plan], np.ones(plans.layer_count)])
        # Scaling each feature to at most 1 keeps the fit well conditioned.
        features /= np.maximum(features.max(axis=0), 1.0)
        for device in range(plans.device_count):
            seconds = plans.step_seconds[:, plan, device]
            is_known = costs.recorded[:, device] & (seconds > 0)
            if is_known.any():
                # Each equation is divided by its time, so that the fit minimises relative errors.
                coefficients, _ = nnls(features[is_known] / seconds[is_known, None], np.ones(is_known.sum()))
                predicted_s[:, plan, device] = features @ coefficients
    return lambda so_far, layer: predicted_s[layer]


def predictive(plans: FixedPlans) -> Rule:
    """The device with the least time for this layer and the next, with their copies."""

    def rank(so_far: PartialPlacements, layer: int) -> Floats:
        this_s: Floats = plans.seconds[layer] + so_far.copies_s(layer)
        next_layer = layer + 1
        if next_layer == plans.layer_count:
            return this_s
        next_s = plans.seconds[next_layer] + so_far.copies_s(next_layer, unplaced=layer)
        next_fits = plans.allowed[next_layer] & (so_far.memory_with(next_layer) <= plans.room_bytes)
        fits_nowhere = ~next_fits.any(axis=1, keepdims=True)
        next_s = np.where(next_fits | fits_nowhere, next_s, np.inf)
        # [plan, this layer's device, the next layer's device]
        next_with_copy_s = next_s[:, None, :] + plans.links[next_layer].get(layer, 0.0)
        return np.asarray(this_s + next_with_copy_s.min(axis=-1))

    return rank


RULES: dict[str, Callable[[FixedPlans], Rule]] = {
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
