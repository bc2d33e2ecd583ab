"""Good whole placements, among which the strategies that optimise a total then choose.

Placing under memory limits is a knapsack problem and, with copies, a graph cut too. Small cases are
enumerated. For the rest each construction here is strong where one of those two dominates.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Integers, Mask
from moosearch.simulators.placement.ledger import Ledger, Task
from moosearch.simulators.placement.machine import HOST, Machine
from moosearch.simulators.placement.rules import walk

#: With no more placements than this, all are tried.
MOST_ENUMERATED = 4096
#: With no more devices than this, `device_sets` lists every set.
MOST_DEVICES_FOR_ALL_SETS = 4

_UNFIT = 1e12
_CELLS_AT_ONCE = 1_000_000


def device_sets(machine: Machine) -> Mask:
    """[set, device]: which to use beside the host, since an unused device costs nothing."""
    count, ids = len(machine), [unit.device.id for unit in machine.units[HOST + 1 :]]
    if count <= MOST_DEVICES_FOR_ALL_SETS:
        others = np.array(list(itertools.product([False, True], repeat=count - 1)))
    else:
        # The first few, and each other kind alone.
        alone = sorted(set(map(ids.index, ids)) - {0})
        others = np.vstack([np.tri(count, count - 1, -1, dtype=bool), np.eye(count - 1, dtype=bool)[alone]])
    return np.column_stack([np.ones(len(others), dtype=bool), others])


def every_placement(task: Task) -> Integers | None:
    """[candidate, plan, layer], or None if there are too many."""
    choices = [np.flatnonzero(by_plan.any(axis=0)) for by_plan in task.allowed]
    if sum(np.log2(len(devices)) for devices in choices) > np.log2(MOST_ENUMERATED):
        return None
    placements = np.array(list(itertools.product(*choices)), dtype=np.int8)
    return np.broadcast_to(placements[:, None], (len(placements), *task.form.shape))


def constructed(task: Task, energy_shares: Sequence[float]) -> Integers:
    """[candidate, plan, layer]: each construction, for each set of devices and mix of time and energy."""
    variants = list(itertools.product(device_sets(task.simulator.machine)[1:], energy_shares))
    step = max(_CELLS_AT_ONCE // task.seconds.size, 1)
    return np.concatenate(
        [_construct(task, variants[at : at + step]) for at in range(0, len(variants), step)]
    )


def longest_run(task: Task, *, from_the_end: bool) -> Integers:
    """[plan, layer]: as many of the first (or last) blocks or layers as fit the first accelerator."""
    depth = task.simulator.costs.depth
    depth = depth.max() - depth if from_the_end else depth
    plans = len(task.form)

    def placed(count: Integers) -> Integers:
        rank = np.where(depth[:, None, None] < count[:, None], [1, 0], [0, 1])
        rank = np.pad(rank, ((0, 0), (0, 0), (0, task.allowed.shape[2] - 2)), constant_values=2)
        return np.asarray(np.where(task.allowed, rank, 3).argmin(axis=2).T)

    # The accelerator's memory only grows with the count, so bisection finds the most that fit.
    capacity = task.simulator.machine.units[HOST + 1].capacity_bytes
    fits, too_many = np.zeros(plans, dtype=int), np.full(plans, depth.max() + 2)
    while (too_many - fits > 1).any():
        middle = (fits + too_many) // 2
        has_room = task.evaluate(placed(middle)[None]).memory_bytes[:, HOST + 1] <= capacity
        fits, too_many = np.where(has_room, middle, fits), np.where(has_room, too_many, middle)
    return placed(fits)


def _construct(task: Task, variants: Sequence[tuple[Mask, float]]) -> Integers:
    plans, machine = len(task.form), task.simulator.machine
    usable, share = (np.repeat(column, plans, axis=0) for column in zip(*variants, strict=True))
    wide = task.take(np.tile(np.arange(plans), len(variants)))
    within = wide.allowed & usable
    wide = replace(wide, allowed=np.where(within.any(axis=2, keepdims=True), within, wide.allowed))

    # Joules are counted in seconds, at the power of the plan when each layer is where it is fastest.
    idle_w = (usable * machine.column("idle_w")).sum(axis=1)
    joules = wide.joules + idle_w[:, None] * wide.seconds
    typical_w = joules.min(axis=2).sum(axis=0) / wide.seconds.min(axis=2).sum(axis=0)
    cost = (1 - share)[:, None] * wide.seconds + (share / typical_w)[:, None] * joules
    copy_weight = 1 - share + share * (idle_w + task.simulator.costs.copying_w) / typical_w

    found = [_by_gain(wide, cost), _shortest_path(wide, cost, copy_weight), _from_the_end(wide, cost)]
    if task.simulator.pipeline:
        found.append(_even_stages(wide, usable))
    return np.concatenate(found).reshape(-1, *task.form.shape)


def _by_gain(task: Task, cost: Floats) -> Integers:
    """Accelerator memory goes first to the layers that save most for each byte. Copies are ignored."""
    cost = np.where(task.allowed, cost, _UNFIT)
    gain = (cost[:, :, HOST] - cost.min(axis=2)) / np.maximum(task.held_bytes.max(axis=2), 1.0)
    # Gains within a few percent count as equal. Later layers then go first, which keeps neighbours together.
    grade = np.rint(20 * np.log(np.maximum(gain, 1e-300)))
    ledger = Ledger(task)
    for layer in np.argsort(grade, axis=0, kind="stable")[::-1]:
        ledger.place(layer, ledger.choose(layer, cost[layer, ledger.plans]))
    return ledger.device


def _from_the_end(task: Task, cost: Floats) -> Integers:
    """One run of layers for each device, with the best device filled from the last layer back."""
    total = cost.sum(axis=0)
    # Among equal devices the last is filled first, so that runs come in the devices' order.
    rank = total * (1 - 1e-9 * np.arange(total.shape[1]))
    return walk(task, lambda ledger, layer: rank, reversed(range(len(cost))))


def _even_stages(task: Task, usable: Mask) -> Integers:
    """One run of layers for each device, each taking about the same time."""
    quota_s = 1 / (usable / task.seconds.sum(axis=0)).sum(axis=1, keepdims=True)
    position = np.arange(usable.shape[1])

    def rank(ledger: Ledger, layer: int) -> Floats:
        load_s = ledger.load_s + task.seconds[layer]
        within_quota = load_s - task.seconds[layer] / 2 <= quota_s
        return np.where(within_quota, position, len(position) + load_s / quota_s)

    return walk(task, rank)


def _shortest_path(task: Task, cost: Floats, copy_weight: Floats) -> Integers:
    """Keeps the cheapest placement so far that ends on each device. It is exact for a chain that fits."""
    layers, plans, devices = cost.shape
    plan, last_device = np.divmod(np.arange(plans * devices), devices)
    ledger, total = Ledger(task, tries=devices), np.zeros(plans * devices)
    for layer in range(layers):
        lacks_room = ledger.memory_with(layer) > task.room_bytes
        step = cost[layer, plan] + copy_weight[plan, None] * ledger.copies_s(layer)
        step += _UNFIT * (lacks_room + layers * ~task.allowed[layer, plan])
        extended = (total[:, None] + step).reshape(plans, devices, devices)
        ledger.adopt(plan * devices + extended.argmin(axis=1).ravel())
        ledger.place(layer, last_device)
        total = extended.min(axis=1).ravel()
    best = np.arange(plans) * devices + total.reshape(plans, devices).argmin(axis=1)
    return np.asarray(ledger.device[best])
