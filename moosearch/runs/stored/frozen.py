"""The stand-in for a problem whose code a run folder could not store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Values
from moosearch.runs.stored.folder import Results
from moosearch.search.metrics import Metric
from moosearch.search.problem import VIOLATION, Description, Problem


class FrozenFront(Problem):
    """Knows the stored designs and no others. ``base`` is the built-in problem under the user's functions."""

    expensive = False

    def __init__(
        self,
        results: Results,
        metrics: Mapping[str, Metric],
        config: Mapping[str, Any],
        notes: Sequence[str],
        base: Problem | None,
    ) -> None:
        self._designs, self._base, self._notes = results.designs, base, notes
        self._labels = results.front.drop(columns=["name", *metrics], errors="ignore")
        self._row_of = {tuple(genes): row for row, genes in enumerate(results.designs.genes.tolist())}
        for hook in ("labels", "specification") if base else ():
            setattr(self, hook, getattr(base, hook))
        super().__init__(
            results.designs.genes.max(axis=0, initial=0) + 1,
            metrics.values(),
            objectives=config["objectives"],
            constraints=config["constraints"],
        )

    def measure(self, genes: Genes) -> Values:
        rows = np.array([self._row_of.get(tuple(row), -1) for row in genes.tolist()])
        table = np.where(rows[:, None] < 0, np.nan, self._designs.values[rows])
        return dict(zip([*self.metrics, VIOLATION], table.T, strict=True))

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        rows = [self._row_of.get(tuple(row), -1) for row in genes.tolist()]
        stored = self._labels.reindex(rows)
        return {"name": ["design"] * len(rows)} | {str(name): stored[name].tolist() for name in stored}

    def describe(self, genes: Genes) -> Description:
        return replace(self._base.describe(genes), errors={}) if self._base else super().describe(genes)

    def notes(self) -> list[str]:
        return [
            "This run used your own code, which is not stored, so only its front can be picked from.",
            *self._notes,
        ]
