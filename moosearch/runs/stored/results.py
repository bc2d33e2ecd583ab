"""The tables of a search as it stands."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from moosearch.runs.describing import design_table
from moosearch.runs.stored.folder import Results
from moosearch.search.archive import thin
from moosearch.search.batch import Batch, nondominated
from moosearch.search.driver import Search
from moosearch.search.evaluator import RememberingEvaluator
from moosearch.search.quality.progress import ProgressLog

_MOST_DESIGNS_PER_BASELINE = 200


class Baselines(NamedTuple):
    table: pd.DataFrame
    designs: Batch


def results_of(
    search: Search, log: ProgressLog, baselines: Baselines, named: Mapping[str, list[int]]
) -> Results:
    """``named`` has the genes of designs that keep the names that an earlier release gave them."""
    problem, archive = search.problem, search.state.archive
    designs = archive[np.lexsort(archive.scores.T[::-1])]
    front = designs[designs.violation <= 0]
    table = design_table(problem, front)
    names = {tuple(genes): name for name, genes in named.items()}
    if names:
        table["name"] = list(map(names.get, map(tuple, front.genes.tolist()), table["name"]))
    sample = search.state.sample
    sample = sample[np.unique(sample.scores, axis=0, return_index=True)[1]]
    on_front = set(map(bytes, front.scores))
    is_beaten = ~nondominated(np.vstack([front.scores, sample.scores]))[len(front) :]
    dominated = sample[
        is_beaten & np.array([bytes(row) not in on_front for row in sample.scores], dtype=bool)
    ]
    progress = pd.DataFrame(log.rows, columns=log.columns).astype({"evaluations": int, "front_size": int})
    return Results(
        designs, table, baselines.table, design_table(problem, dominated), progress, baselines.designs
    )


def baselines_of(search: Search) -> Baselines:
    """The baselines that can run, with their label and whether they meet the limits.

    Those of an expensive problem are listed only if the search has evaluated them.
    """
    evaluator, space = search.evaluator, search.problem.formulation.space
    labels: list[str] = []
    batches = [evaluator.empty()]
    for label, genes in space.baselines():
        genes = np.atleast_2d(genes)
        batch = evaluator.recall(genes) if isinstance(evaluator, RememberingEvaluator) else evaluator(genes)
        batch = batch[batch.values[:, -1] <= 0]
        if len(batch) > _MOST_DESIGNS_PER_BASELINE:
            batch = batch[thin(batch.scores, space.niches(batch.genes), _MOST_DESIGNS_PER_BASELINE)]
        labels += [label] * len(batch)
        batches.append(batch)
    designs = Batch.concatenate(batches)
    table = design_table(search.problem, designs).assign(baseline=labels, meets_limits=designs.violation <= 0)
    return Baselines(table, designs)
