"""The best that can be hoped for on a deployment.

`least_possible_replicas` is a proof, and `ideal_values` only a screen. Both rest on the *ideal plan*, whose
every total is the least that any plan within the limits has. No real plan is at once the fastest, the
smallest and the most accurate, so none does better.
"""

import math

import numpy as np

from moosearch.arrays import Indices, Values
from moosearch.search.need import Need

from .fleet import BILLED, Fleet, Sized
from .plans import Plans
from .standing import rank_of
from .table import ALL_REPLICAS, FLEET_LADDER, DesignTable, caps_at_most


def is_on_the_bill(need: Need) -> bool:
    """Whether the need's objective only rises with the count of replicas."""
    return need.metric.name in BILLED and not need.maximize


def most_affordable(fleet: Fleet, need: Need, table: DesignTable, to_beat: float) -> int:
    """For a need on the bill, the most replicas that are within its limits and rank below ``to_beat``."""
    counts = np.arange(1.0, table.values["replicas"].max() + 1)
    bills = fleet.bill(np.full(len(counts), table.deployment), counts)
    is_affordable = rank_of(need, bills) < to_beat
    for limit in need.limits:
        if limit.is_upper and limit.metric.name in bills:
            is_affordable &= limit.excess(bills[limit.metric.name]) <= 0
    return int(is_affordable.sum())


def rank_by_price(fleet: Fleet, need: Need, deployment: int, replicas: float = 1.0) -> float:
    """The least rank of a fleet of at least so many replicas. Only a need on the bill has one."""
    if not is_on_the_bill(need):
        return -math.inf
    return float(rank_of(need, fleet.bill(np.array([deployment]), np.array([replicas])))[0])


def least_possible_replicas(fleet: Fleet, need: Need, plans: Plans, caps: Indices) -> float | None:
    """A proven bound on the replicas of a design that meets ``need``, or None if no design can.

    The replicas must keep up, and no queue makes a request faster than it is alone. This leaves out all
    waiting, so it does not rest on the closed form's times.
    """
    designs = _ideal_plan_at(plans, caps)
    alone = fleet.queue(designs.take([0])).least_times()
    for limit in need.limits:
        if limit.is_upper and limit.metric.name in alone and limit.excess(alone[limit.metric.name])[0] > 0:
            return None
    queue = fleet.queue(designs)
    starts = queue.servers.missing_bytes[:, 0] <= 0
    if not starts.any():
        return None
    on_utilization = [limit for limit in need.limits if limit.metric.name == "utilization" and limit.is_upper]
    fullest = min([1.0, *(limit.value for limit in on_utilization)])
    busy_replicas = fleet.traffic.requests_per_second / queue.capacity_per_s[starts].max()
    least, most = fleet.replica_range[:, plans.deployment]
    replicas = max(np.ceil(busy_replicas / max(fullest, 1e-9)), least)
    return float(replicas) if replicas <= most else None


def ideal_values(fleet: Fleet, plans: Plans, caps: Indices) -> Values:
    """The ideal plan by the closed form, at caps that halve and in fleets that grow."""
    top_cap = fleet.largest_useful_caps(_ideal_plan_at(plans, caps[:1]), caps)[0]
    halvings = np.arange(int(top_cap).bit_length())
    designs = _ideal_plan_at(plans, np.unique(caps_at_most(caps, top_cap // 2**halvings)))
    fewest = fleet.least_replicas(fleet.queue(designs))[:, None]
    # [cap, fleet]: the four smallest fleets that keep up, then ever larger ones.
    wanted = np.hstack([fewest + np.arange(4), np.ceil(fewest * FLEET_LADDER[1:]) + 3, fewest + ALL_REPLICAS])
    each_fleet = np.repeat(np.arange(len(wanted)), wanted.shape[1])
    values = fleet.measure(designs.take(each_fleet), wanted=wanted.ravel())
    # A fleet between two that were measured may have the larger one's times. So that this stays hopeful, each
    # is billed as the smallest fleet above the one before it.
    replicas = values["replicas"].reshape(wanted.shape)
    billed = np.minimum(np.hstack([replicas[:, :1], replicas[:, :-1] + 1]), replicas).ravel()
    return values | fleet.bill(np.full(len(billed), plans.deployment), billed)


def _ideal_plan_at(plans: Plans, caps: Indices) -> Sized:
    totals = {name: np.repeat(least, len(caps)) for name, least in plans.least_totals.items()}
    return Sized(np.full(len(caps), plans.deployment), totals, caps.astype(float))
