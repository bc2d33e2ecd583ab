"""The plans that lie near a design on the best trade between one total and the loss."""

from collections.abc import Iterable

import numpy as np

from moosearch.arrays import Genes, Mask
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.choices import Optima
from moosearch.search.exact.knapsack import Knapsack, Region
from moosearch.search.exact.sweep import Sweep

# The design's own weight of the loss is sought among these powers of ten, to within a tenth of one.
_EXPONENTS, _HALVINGS = (-6.0, 10.0), 7
# The plans lie this far from that weight. Ten times the weight leaves about a third of the loss.
_OFFSETS = np.linspace(-0.2, 1.8, 26)


def more_accurate_plans(additive: Additive, design: Genes, totals: Iterable[str]) -> Genes:
    """For each of ``totals``, the plans with the least of it, from the design's loss down to a tenth of that.

    They have the deployment, the load and the layout of ``design``, which is one row of genes.
    """
    deployment, load, layout = (int(each[0]) for each in additive.points(design[None]))
    knapsack = Knapsack(additive, Region(deployment, (load, load), (layout, layout)), [])
    loss = knapsack.parts(additive.loss)
    its_loss = additive.totals(design[None])[additive.loss][0] - knapsack.fixed(additive.loss, 1.0)

    def loses_no_more(plans: Optima) -> Mask:
        return np.asarray(knapsack.sums(loss, plans) <= its_loss)

    paths = [additive.no_designs()]
    for total in totals:
        costs = knapsack.parts(total)
        unit = (np.ptp(costs[knapsack.allowed]) or 1.0) / (np.ptp(loss[knapsack.allowed]) or 1.0)
        sweep = Sweep(knapsack, costs, loss, unit)
        plans = sweep.at(sweep.bisect(loses_no_more, _EXPONENTS, _HALVINGS).enough + _OFFSETS)
        paths.append(knapsack.genes(plans.options, plans.levels))
    return np.vstack(paths)
