"""Steering children onto equality constraints, which chance alone would hardly ever meet."""

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.batch import Batch
from moosearch.search.evolution.operators import FEWEST_CONTINUOUS_OPTIONS
from moosearch.search.problem import Problem

#: A design meets an equality if its residual is within this, which is pymoo's tolerance.
TOLERANCE = 1e-4
_NEIGHBOURS_PER_VARIABLE = 3


def projected(children: Batch, known: Batch, problem: Problem) -> Genes:
    """Each child that misses an equality, after one step of Newton's method on its real variables.

    The slopes are fitted to the nearest ``known`` designs, so they cost no evaluation.
    """
    real = np.flatnonzero(problem.options >= FEWEST_CONTINUOUS_OPTIONS)
    columns = [list(problem.metrics).index(name) for name in problem.equalities]
    known = known[np.flatnonzero(np.isfinite(known.values[:, columns]).all(axis=1))]
    misses = np.abs(children.values[:, columns]).max(axis=1, initial=0)
    children = children[(misses > TOLERANCE) & np.isfinite(misses) & bool(len(real))]
    widths = np.maximum(problem.options - 1, 1)
    genes = children.genes.copy()
    for row, residuals in zip(genes, children.values[:, columns], strict=True):
        offsets = (known.genes - row) / widths
        distances = np.linalg.norm(offsets, axis=1)
        near = np.argsort(distances, kind="stable")[: _NEIGHBOURS_PER_VARIABLE * len(widths) + 2]
        # A slope from afar is off by the curvature between, so near designs weigh far more.
        weights = 1 / np.maximum(distances[near, None], 1e-6) ** 2
        changes = known.values[near][:, columns] - residuals
        slopes = np.linalg.lstsq(weights * offsets[near], weights * changes)[0][real]
        step = np.linalg.lstsq(slopes.T, -residuals)[0]
        row[real] = np.clip(np.rint(row[real] + step * widths[real]), 0, widths[real])
    return genes
