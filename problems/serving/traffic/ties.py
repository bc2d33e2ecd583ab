"""The choice among designs that are equally good for a need's objective.

Replicas come whole, so many designs have the same bill. Of those the pick is the most accurate one that is
comfortable, or else the one with the most room. For any other objective it is the cheapest.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.search.estimate import Estimate
from moosearch.search.need import Limit, Need

from .bench import Bench, Found
from .bounds import Site
from .boxes import cap_ladder
from .fleet import SIMULATED
from .goal import CLOSE_ENOUGH, Goal

#: Up to this strain a design is comfortable, and further room is not worth any accuracy. It is the usual rule
#: of thumb for a queue, whose waits grow steeply beyond it.
_COMFORTABLE_STRAIN = 0.8
#: So many designs are simulated in the hope of a better one for the same bill.
MOST_TRIALS = 2
#: Equal numbers may differ by this share, since they are summed in different orders.
_ROUNDING = 1e-6


def as_good_as(need: Need, found: Found) -> Limit:
    """The limit that a design meets if it ties with ``found``. A simulated time never ties exactly."""
    value = float(found.values[need.metric.name][0])
    slack = abs(value) * (CLOSE_ENOUGH / 2 if need.metric.name in SIMULATED else _ROUNDING)
    return (
        Limit(need.metric, ">=", value - slack) if need.maximize else Limit(need.metric, "<=", value + slack)
    )


def cheapest_goal(bench: Bench, need: Need, found: Found) -> Goal:
    """To tie with ``found`` on the objective and be cheaper, or have fewer replicas if it has no price."""
    bill = "replicas" if np.isnan(found.values["usd_per_month"][0]) else "usd_per_month"
    goal = Goal(
        replace(need, metric=bench.model.metrics[bill], maximize=False), on_paper=(as_good_as(need, found),)
    )
    return goal.better_than(goal.ranks(found.values)[0])


def best_for_the_bill(
    bench: Bench, need: Need, found: Found, sites: Sequence[Site], *, is_plain: bool
) -> Found:
    """The preferred design among ``found`` and those of some plans and caps that cost no more."""
    goal, table = Goal(need, on_paper=(as_good_as(need, found),)), bench.table
    candidates = [np.array([found.row])]
    for site in sites:
        most = goal.most_replicas(bench.model.space.fleet, site.deployment)
        fewest = site.least_replicas(goal.limits) if 1 <= most < np.inf else None
        if fewest is not None and fewest <= most:
            genes = site.plans.at([(span.path, span.first) for span in site.plans.plain])
            if not is_plain:
                genes = np.vstack([genes, site.plans.outline()])
            plans = np.unique(table.plan_numbers(genes))
            caps = np.array(cap_ladder(site.caps))
            if table.caps[found.row] in site.caps:
                caps = np.append(caps, table.caps[found.row])
            candidates.append(table.rows(plans[:, None], caps, int(most)).ravel())
    rows = np.unique(np.concatenate(candidates))

    for _ in range(MOST_TRIALS):
        rows = rows[bench.passing(goal, rows, bench.evidence.expected) | (rows == found.row)]
        preferred = int(rows[in_order_of_preference(goal, _expected(bench, need, rows))[0]])
        if preferred == found.row:
            break
        found = bench.simulate(goal, preferred) or found
    return found


def _expected(bench: Bench, need: Need, rows: Indices) -> Estimate:
    values = bench.evidence.expected(rows)
    return Estimate(values) if need.chance is None else bench.table.with_errors(rows, values, need.limits)


def in_order_of_preference(goal: Goal, estimate: Estimate) -> Indices:
    """The places of some designs that meet ``goal``, from the one to prefer down."""
    values = estimate.values
    strain = _strain(goal.need, estimate)
    kl = values["kl"].astype(np.float32).astype(float)
    return np.lexsort([strain, kl, np.maximum(strain, _COMFORTABLE_STRAIN), goal.ranks(values)])


def _strain(need: Need, estimate: Estimate) -> Floats:
    """The largest share that each design uses of its capacity, of a limit on a time, or of its risk."""
    shares = [estimate.nominal("peak_utilization")]
    for limit in need.limits:
        if limit.metric.name in SIMULATED:
            shares.append(1 + limit.excess(estimate.nominal(limit.metric.name)))
    if need.chance is not None:
        shares.append((1 - estimate.probability(need.limits)) / (1 - need.chance))
    return np.asarray(np.max(shares, axis=0))
