"""The best load and layout for a plan that is given, on each deployment."""

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.tables import knot_and_share
from moosearch.search.need import Need


def best_points(
    additive: Additive, need: Need, within: Within, which: int, options: Genes, levels: Genes
) -> tuple[Genes, Floats]:
    """The plan at its best on each deployment of tables ``which`` where it meets the need, and its ranks.

    A metric with a driver is monotone between two knots. So only an interval whose ends promise more than
    the best knot, and do not both miss one limit, has its loads tried one by one.
    """
    tables, first = additive.all_tables[which], additive.first_deployment[which]
    local = np.flatnonzero(within.deployments[first : first + tables.deployments])
    low, high = within.loads[0], min(within.loads[1], additive.load_counts[which] - 1)
    if low > high or not len(local):
        return np.zeros((0, len(additive.options)), dtype=np.int16), np.zeros(0)
    at_knots = tables.at_knots(options, levels)

    def judged(deployment: Indices, layout: Indices, load: Indices) -> tuple[Floats, Mask]:
        """Each point's rank, and [limit or cap, point]: what it misses."""
        loads = additive.loads[load]
        if len(tables.knots) == 1:
            totals = {name: table[deployment, layout, 0] for name, table in at_knots.items()}
        else:
            knot, share = knot_and_share(tables.knots, loads)
            ends = {name: table[deployment, layout, [knot, knot + 1]] for name, table in at_knots.items()}
            totals = {name: before + share * (after - before) for name, (before, after) in ends.items()}
        totals |= {name: totals[source] / loads for name, source in tables.per_load.items()}
        values = additive.finish(first + deployment, totals)
        limits = [limit for limit in need.limits if limit.metric.name in values]
        excesses = [limit.excess(values[limit.metric.name]) for limit in limits]
        misses = (
            np.reshape([*excesses, *additive.overflows(first + deployment, totals)], (-1, len(loads))) > 0
        )
        return need.rank(values[need.metric.name]), misses

    corners = np.unique(np.clip(np.searchsorted(additive.loads, tables.knots), low, high))
    grid = np.meshgrid(local, np.arange(additive.layout_counts[which]), corners, indexing="ij")
    deployment, layout, load = (axis.ravel() for axis in grid)
    rank, misses = judged(deployment, layout, load)
    ends, missed = rank.reshape(grid[0].shape), misses.reshape(len(misses), *grid[0].shape)
    rank = np.where(misses.any(axis=0), np.inf, rank)
    best = rank.reshape(len(local), -1).min(axis=1)[:, None, None]
    promising = (np.minimum(ends[..., 1:], ends[..., :-1]) < best) & ~(
        missed[..., 1:] & missed[..., :-1]
    ).any(axis=0)
    row, in_layout, interval = np.nonzero(promising)
    if (widths := np.diff(corners)[interval] - 1).any():
        steps = 1 + np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
        inner = (
            np.repeat(local[row], widths),
            np.repeat(in_layout, widths),
            np.repeat(corners[interval], widths) + steps,
        )
        inner_rank, misses = judged(*inner)
        deployment, layout, load = map(np.append, (deployment, layout, load), inner)
        rank = np.append(rank, np.where(misses.any(axis=0), np.inf, inner_rank))
    order = np.lexsort((rank, deployment))
    chosen = order[np.unique(deployment[order], return_index=True)[1]]
    chosen = chosen[rank[chosen] < np.inf]
    return additive.join(first + deployment[chosen], options, levels, load[chosen], layout[chosen]), rank[
        chosen
    ]
