"""Steering children onto equality constraints, which random variation would hardly ever meet.

An equality is a metric h(x), its *residual*, that must be 0. A child x that misses takes a step of Newton's
method in its real genes: the shortest step s for which ``J s = -h(x)``. The Jacobian J is fitted by weighted
least squares to designs that have been evaluated already, so it costs no evaluation.
"""

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.search.batch import Batch
from moosearch.search.evolution.genome import FEWEST_CONTINUOUS_OPTIONS
from moosearch.search.problem import Problem

#: A design meets an equality if its residual is within this, which is pymoo's tolerance.
TOLERANCE = 1e-4

# A fit needs one neighbour for each gene. These numbers are a choice: more neighbours steady the fit, but lie
# further away.
_NEIGHBOURS_PER_GENE = 3
_SPARE_NEIGHBOURS = 2
# A nearer neighbour, such as the child itself, is weighted as if it were this far away.
_LEAST_DISTANCE = 1e-6


def projected(children: Batch, known: Batch, problem: Problem) -> Genes:
    """The genes of each child that misses an equality, after one Newton step. Other children are left out.

    The slopes are fitted to the ``known`` designs.
    """
    real_genes = np.flatnonzero(problem.options >= FEWEST_CONTINUOUS_OPTIONS)
    if not len(real_genes):
        return children.genes[:0]
    metric_names = list(problem.metrics)
    residual_columns = [metric_names.index(name) for name in problem.equalities]

    has_residuals = np.isfinite(known.values[:, residual_columns]).all(axis=1)
    known = known[np.flatnonzero(has_residuals)]
    known_residuals = known.values[:, residual_columns]
    worst_residual = np.abs(children.values[:, residual_columns]).max(axis=1, initial=0)
    missing = children[(worst_residual > TOLERANCE) & np.isfinite(worst_residual)]

    # Offsets and steps are shares of each gene's range.
    ranges = np.maximum(problem.options - 1, 1)
    genes = missing.genes.copy()
    for child, residuals in zip(genes, missing.values[:, residual_columns], strict=True):
        slopes = _fitted_slopes((known.genes - child) / ranges, known_residuals - residuals)
        jacobian = slopes[real_genes].T
        step = np.linalg.lstsq(jacobian, -residuals)[0]
        moved = np.rint(child[real_genes] + step * ranges[real_genes])
        child[real_genes] = np.clip(moved, 0, ranges[real_genes])
    return genes


def _fitted_slopes(offsets: Floats, changes: Floats) -> Floats:
    """The slope of each residual in each gene at one child, [gene, equality].

    Args:
        offsets: [known design, gene]: the known designs' genes, less the child's.
        changes: [known design, equality]: their residuals, less the child's.
    """
    distances = np.linalg.norm(offsets, axis=1)
    neighbour_count = _NEIGHBOURS_PER_GENE * offsets.shape[1] + _SPARE_NEIGHBOURS
    nearest = np.argsort(distances, kind="stable")[:neighbour_count]
    # Curvature puts a linear model off by the square of the distance, so each design is divided by that.
    weights = 1 / np.maximum(distances[nearest, None], _LEAST_DISTANCE) ** 2
    return np.asarray(np.linalg.lstsq(weights * offsets[nearest], weights * changes[nearest])[0])
