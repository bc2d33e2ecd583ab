"""Good whole placements, among which the strategies that optimise a total then choose.

Placing layers under memory limits is a knapsack problem, and with copies it is a graph cut too. Small cases
are enumerated. For the rest there are four heuristics, each of which is strong in one situation:

* `_by_gain` is the greedy rule for a knapsack, for when memory is short and copies are cheap.
* `_shortest_path` is dynamic programming along the layers, for when memory is ample and copies are dear.
* `_from_the_end` gives each device one run of layers, for when memory is short and copies are dear.
* `_even_stages` gives each device one run of about equal time, for a pipeline.

A device that holds any layer is paid for and draws idle power. No heuristic sees that, so each one is run for
several sets of devices.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Integers, Mask
from moosearch.simulators.placement.machine import FIRST_ACCELERATOR, HOST, Machine
from moosearch.simulators.placement.partial import PartialPlacements
from moosearch.simulators.placement.plans import FixedPlans
from moosearch.simulators.placement.rules import walk

# The next two limits are choices. Raising either makes more answers exact, and takes exponentially longer.
#: With no more placements than this, all are tried.
MOST_ENUMERATED = 4096
#: With no more devices than this, `device_sets` lists every set.
MOST_DEVICES_FOR_ALL_SETS = 4

#: A cost in seconds that is far above any real one. It is finite, so that sums of it can be compared.
_PENALTY_S = 1e12
#: `constructed` works on about this many layers x plans x devices at once, which bounds its memory.
_CELLS_AT_ONCE = 1_000_000
#: `_by_gain` takes gains as equal within steps of about 1 / 20, or 5 %. This is a choice: wider steps keep
#: more neighbouring layers together, and narrower ones fill the memory better.
_GRADES_PER_LOG_UNIT = 20
#: A relative difference that breaks ties, and is too small to decide anything else.
_TIE_BREAK = 1e-9


def device_sets(machine: Machine) -> Mask:
    """[set, device]: the sets of devices to try. All have the host, and the first has nothing else."""
    ids = [unit.device.id for unit in machine.accelerators]
    if len(machine) <= MOST_DEVICES_FOR_ALL_SETS:
        accelerators = np.array(list(itertools.product([False, True], repeat=len(ids))))
    else:
        # These are the first n accelerators for every n, and then one of each other kind on its own.
        leading = np.arange(len(ids)) < np.arange(len(ids) + 1)[:, None]
        first_of_other_kinds = sorted({ids.index(name) for name in ids if name != ids[0]})
        accelerators = np.vstack([leading, np.eye(len(ids), dtype=bool)[first_of_other_kinds]])
    host = np.ones(len(accelerators), dtype=bool)
    return np.column_stack([host, accelerators])


def every_placement(plans: FixedPlans) -> Integers | None:
    """[candidate, plan, layer]: all the placements, or None if there are more than `MOST_ENUMERATED`."""
    devices_by_layer = [np.flatnonzero(allowed.any(axis=0)) for allowed in plans.allowed]
    log_count = sum(np.log2(len(devices)) for devices in devices_by_layer)
    if log_count > np.log2(MOST_ENUMERATED):
        return None
    placements = np.array(list(itertools.product(*devices_by_layer)), dtype=np.int8)
    return np.broadcast_to(placements[:, None], (len(placements), *plans.formats.shape))


def constructed(plans: FixedPlans, energy_shares: Sequence[float]) -> Integers:
    """[candidate, plan, layer]: what each heuristic gives, for each set of devices that has an accelerator.

    Args:
        energy_shares: The mixes of time and energy to minimise, from 0 for time alone to 1 for energy alone.
    """
    sets_with_accelerators = device_sets(plans.simulator.machine)[1:]
    variants = list(itertools.product(sets_with_accelerators, energy_shares))
    step = max(_CELLS_AT_ONCE // plans.seconds.size, 1)
    candidates = []
    for start in range(0, len(variants), step):
        candidates.append(_construct(plans, variants[start : start + step]))
    return np.concatenate(candidates)


def longest_run(plans: FixedPlans, *, from_the_end: bool) -> Integers:
    """[plan, layer]: as many of the first (or last) blocks as fit the first accelerator.

    The rest go to the host. In a graph, each layer counts as a block.
    """
    depth = plans.simulator.costs.depth
    if from_the_end:
        depth = depth.max() - depth
    # A layer that may not take its first choice takes the other of these two devices, and then any device.
    rank_outside = np.minimum(np.arange(plans.device_count), 2)
    rank_inside = rank_outside.copy()
    rank_inside[[FIRST_ACCELERATOR, HOST]] = 0, 1
    rank_if_not_allowed = 3

    def placed(run_lengths: Integers) -> Integers:
        is_inside = depth[:, None, None] < run_lengths[:, None]
        rank = np.where(is_inside, rank_inside, rank_outside)
        return np.asarray(np.where(plans.allowed, rank, rank_if_not_allowed).argmin(axis=2).T)

    # The accelerator's memory only grows with the run, so bisection finds the longest one that fits.
    capacity_bytes = plans.simulator.machine.units[FIRST_ACCELERATOR].capacity_bytes
    whole_network = depth.max() + 1
    fitting = np.zeros(len(plans), dtype=int)
    too_long = np.full(len(plans), whole_network + 1)
    while (too_long - fitting > 1).any():
        middle = (fitting + too_long) // 2
        outcome = plans.evaluate(placed(middle)[None])
        fits = outcome.memory_bytes[:, FIRST_ACCELERATOR] <= capacity_bytes
        fitting = np.where(fits, middle, fitting)
        too_long = np.where(fits, too_long, middle)
    return placed(fitting)


def _construct(plans: FixedPlans, variants: Sequence[tuple[Mask, float]]) -> Integers:
    """[candidate, plan, layer]. A variant is a set of devices and a share of energy."""
    simulator = plans.simulator
    # Every plan is repeated for each variant, so that one walk through the layers serves them all.
    repeated = plans.take(np.tile(np.arange(len(plans)), len(variants)))
    in_set = np.repeat([devices for devices, _ in variants], len(plans), axis=0)
    energy_share = np.repeat([share for _, share in variants], len(plans))
    # A layer that no device of the set may take keeps the devices that it had.
    allowed_in_set = repeated.allowed & in_set
    has_device = allowed_in_set.any(axis=2, keepdims=True)
    repeated = replace(repeated, allowed=np.where(has_device, allowed_in_set, repeated.allowed))

    # Every device of the set draws idle power while any layer runs.
    idle_w = (in_set * simulator.machine.column("idle_w")).sum(axis=1)
    joules = repeated.joules + idle_w[:, None] * repeated.seconds
    # To mix them with time, joules are divided by a typical power: the least energy over the least time.
    typical_w = joules.min(axis=2).sum(axis=0) / repeated.seconds.min(axis=2).sum(axis=0)
    time_share = 1 - energy_share
    cost = time_share[:, None] * repeated.seconds + (energy_share / typical_w)[:, None] * joules
    cost_of_copy_second = time_share + energy_share * (idle_w + simulator.costs.copying_w) / typical_w

    placements = [
        _by_gain(repeated, cost),
        _shortest_path(repeated, cost, cost_of_copy_second),
        _from_the_end(repeated, cost),
    ]
    if simulator.pipeline:
        placements.append(_even_stages(repeated, in_set))
    return np.concatenate(placements).reshape(-1, *plans.formats.shape)


def _by_gain(plans: FixedPlans, cost: Floats) -> Integers:
    """Give the accelerators' memory first to the layers that save most for each byte. Copies are ignored.

    Here and below, ``cost`` is [layer, plan, device], and the result is [plan, layer].
    """
    cost = np.where(plans.allowed, cost, _PENALTY_S)
    saving = cost[:, :, HOST] - cost.min(axis=2)
    gain = saving / np.maximum(plans.held_bytes.max(axis=2), 1.0)
    # The floor gives a layer that gains nothing a finite grade, which is the lowest.
    grade = np.rint(_GRADES_PER_LOG_UNIT * np.log(np.maximum(gain, 1e-300)))
    # Within a grade the later layers go first, which keeps neighbours together. Each plan has its own order.
    best_first = np.argsort(grade, axis=0, kind="stable")[::-1]
    so_far = PartialPlacements(plans)
    for layers in best_first:
        so_far.place(layers, so_far.choose(layers, cost[layers, so_far.plan_of_row]))
    return so_far.devices


def _from_the_end(plans: FixedPlans, cost: Floats) -> Integers:
    """Fill the best device from the last layer backwards, then the next best, and so on."""
    whole_network_cost = cost.sum(axis=0)
    # Among equal devices the last is filled first, so that the runs come in the devices' order.
    rank = whole_network_cost * (1 - _TIE_BREAK * np.arange(plans.device_count))
    return walk(plans, lambda so_far, layer: rank, order=reversed(range(plans.layer_count)))


def _even_stages(plans: FixedPlans, in_set: Mask) -> Integers:
    """Give each device of ``in_set`` [plan, device] one run of layers, all of about the same time.

    If device ``d`` alone takes ``T[d]`` for the network, an even split takes ``1 / sum(1 / T[d])`` on each.
    """
    networks_per_s = in_set / plans.seconds.sum(axis=0)
    quota_s = 1 / networks_per_s.sum(axis=1, keepdims=True)
    position = np.arange(plans.device_count)

    def rank(so_far: PartialPlacements, layer: int) -> Floats:
        load_s = so_far.load_s + plans.seconds[layer]
        # A device takes a layer if at least half of the layer is within its quota.
        is_within_quota = load_s - plans.seconds[layer] / 2 <= quota_s
        # Devices within their quota come first, in their order. The others follow by their load.
        return np.where(is_within_quota, position, plans.device_count + load_s / quota_s)

    return walk(plans, rank)


def _shortest_path(plans: FixedPlans, cost: Floats, cost_of_copy_second: Floats) -> Integers:
    """Keep, for each device, the cheapest placement so far whose latest layer is on that device.

    This is the Viterbi algorithm with a device as the state. It is exact for a chain of layers that fits
    anywhere. Otherwise the past matters beyond the latest device, and it is a heuristic.
    """
    device_count = plans.device_count
    so_far = PartialPlacements(plans, rows_per_plan=device_count)
    plan_of_row = so_far.plan_of_row
    latest_device = np.tile(np.arange(device_count), len(plans))
    first_row_of_plan = np.arange(len(plans)) * device_count
    path_cost = np.zeros(len(plan_of_row))
    for layer in range(plans.layer_count):
        step_cost = cost[layer, plan_of_row] + cost_of_copy_second[plan_of_row, None] * so_far.copies_s(layer)
        # One device that is not allowed is as bad as an overflow at every layer.
        faults = np.where(plans.allowed[layer, plan_of_row], 0, plans.layer_count)
        faults += so_far.memory_with(layer) > plans.room_bytes
        step_cost += _PENALTY_S * faults
        # [plan, the previous layer's device, this layer's device]
        extended_cost = (path_cost[:, None] + step_cost).reshape(len(plans), device_count, device_count)
        best_previous = extended_cost.argmin(axis=1)
        so_far.continue_from((first_row_of_plan[:, None] + best_previous).ravel())
        so_far.place(layer, latest_device)
        path_cost = extended_cost.min(axis=1).ravel()
    best_last_device = path_cost.reshape(len(plans), device_count).argmin(axis=1)
    return np.asarray(so_far.devices[first_row_of_plan + best_last_device])
