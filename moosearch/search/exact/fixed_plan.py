"""The best load and layout for a plan that is given, on each deployment.

Trying every load would be slow, since a batch can take thousands of values. But a metric with a driver is
monotone between two knots. So the plan is first judged at the *corners*, which are the knots and the ends of
the range of loads. A load between two corners can then only win if one of the two ranks better than the best
corner that meets the need, and if no limit is missed at both. Only such intervals are tried load by load.
"""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.search.exact.additive import Additive, Points, Within
from moosearch.search.exact.tables import knot_and_share
from moosearch.search.need import Need


class _Judgement(NamedTuple):
    """How a plan does at some points."""

    #: [point]: the rank of the need's metric, where less is better, whether or not the limits are met.
    rank: Floats
    #: [limit or cap, point]: which are missed.
    misses: Mask

    def rank_if_met(self) -> Floats:
        """[point]: the rank, or infinity where a limit or a cap is missed."""
        return np.where(self.misses.any(axis=0), np.inf, self.rank)


def best_points(
    additive: Additive, need: Need, within: Within, which: int, options: Genes, levels: Genes
) -> tuple[Genes, Floats]:
    """Place one plan at its best load and layout on each deployment.

    Args:
        additive: The problem.
        need: What is best, and which limits hold. A limit on a metric that ``additive`` lacks is ignored.
        within: The deployments and the loads that may be taken.
        which: The set of tables that the plan belongs to.
        options: [layer]: the plan's options.
        levels: [group]: the plan's levels.

    Returns:
        A design for each deployment on which the plan can meet the need, and the rank of each design.
    """
    tables = additive.all_tables[which]
    deployments = np.flatnonzero(within.deployments & (additive.tables_of == which))
    first_load = within.loads[0]
    last_load = min(within.loads[1], additive.load_counts[which] - 1)
    if first_load > last_load or not len(deployments):
        return additive.no_designs(), np.zeros(0)
    at_knots = tables.at_knots(options, levels)

    corners = np.unique(np.clip(np.searchsorted(additive.loads, tables.knots), first_load, last_load))
    layouts = np.arange(additive.layout_counts[which])
    deployment, layout, load = np.meshgrid(deployments, layouts, corners, indexing="ij")
    points = Points(deployment=deployment.ravel(), load=load.ravel(), layout=layout.ravel())
    at_corners = _judge(additive, need, which, at_knots, points)
    ranks = at_corners.rank_if_met()

    is_promising = _promising_intervals(at_corners, deployment.shape)
    inner = _points_inside(is_promising, deployments, corners)
    if len(inner.load):
        ranks = np.append(ranks, _judge(additive, need, which, at_knots, inner).rank_if_met())
        points = Points(
            deployment=np.append(points.deployment, inner.deployment),
            load=np.append(points.load, inner.load),
            layout=np.append(points.layout, inner.layout),
        )

    best = _best_of_each_deployment(points.deployment, ranks)
    designs = additive.join(points.deployment[best], options, levels, points.load[best], points.layout[best])
    return designs, ranks[best]


def _judge(additive: Additive, need: Need, which: int, at_knots: Values, points: Points) -> _Judgement:
    totals = _totals_at(additive, which, at_knots, points)
    values = additive.finish(points.deployment, totals)
    excesses = [
        limit.excess(values[limit.metric.name]) for limit in need.limits if limit.metric.name in values
    ]
    excesses += additive.overflows(points.deployment, totals)
    # The shape is given because there may be no limit and no cap at all.
    misses = np.reshape(excesses, (-1, len(points.load))) > 0
    return _Judgement(need.rank(values[need.metric.name]), misses)


def _totals_at(additive: Additive, which: int, at_knots: Values, points: Points) -> Values:
    """The plan's totals at the points, from ``at_knots``, which is [deployment, layout, knot]."""
    tables = additive.all_tables[which]
    deployment = points.deployment - additive.first_deployment[which]
    loads = additive.loads[points.load]
    if len(tables.knots) == 1:
        totals = {name: table[deployment, points.layout, 0] for name, table in at_knots.items()}
    else:
        knot, share = knot_and_share(tables.knots, loads)
        totals = {}
        for name, table in at_knots.items():
            before, after = table[deployment, points.layout, [knot, knot + 1]]
            totals[name] = before + share * (after - before)
    for name, source in tables.per_load.items():
        totals[name] = totals[source] / loads
    return totals


def _promising_intervals(at_corners: _Judgement, shape: tuple[int, ...]) -> Mask:
    """[deployment, layout, interval]: where a load between two corners may beat its deployment's best corner.

    ``shape`` is that of the points, as [deployment, layout, corner].
    """
    rank = at_corners.rank.reshape(shape)
    misses = at_corners.misses.reshape(len(at_corners.misses), *shape)
    best_corner = at_corners.rank_if_met().reshape(shape).min(axis=(1, 2), keepdims=True)
    may_rank_better = np.minimum(rank[..., :-1], rank[..., 1:]) < best_corner
    misses_throughout = (misses[..., :-1] & misses[..., 1:]).any(axis=0)
    return np.asarray(may_rank_better & ~misses_throughout)


def _points_inside(is_promising: Mask, deployments: Indices, corners: Indices) -> Points:
    """Every load strictly between the two corners of each promising interval."""
    row, layout, interval = np.nonzero(is_promising)
    load_counts = np.diff(corners)[interval] - 1
    # The points of all intervals stand in one array. A point's offset counts from 0 in its interval.
    starts = np.cumsum(load_counts) - load_counts
    offsets = np.arange(load_counts.sum()) - np.repeat(starts, load_counts)
    return Points(
        deployment=np.repeat(deployments[row], load_counts),
        load=np.repeat(corners[interval] + 1, load_counts) + offsets,
        layout=np.repeat(layout, load_counts),
    )


def _best_of_each_deployment(deployment: Indices, ranks: Floats) -> Indices:
    """The index of the point with the least rank on each deployment, if that rank is finite."""
    order = np.lexsort((ranks, deployment))
    _, first_of_each = np.unique(deployment[order], return_index=True)
    best = order[first_of_each]
    return np.asarray(best[ranks[best] < np.inf])
