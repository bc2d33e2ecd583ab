"""Seeds and bounds for tiers, by the exact methods for sums over layers.

Those methods need the hardware to be chosen first, whereas here it follows from the size. So they work on a
relaxation, in which each pair of a speed-up and a tier is a deployment, open to every design that fits
the tier. Each real design is in it with its real numbers, so the relaxation's bounds hold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from moosearch.arrays import Genes, Indices, Values
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer
from moosearch.simulators.tiers import MIXED_SPEEDUP, size_limits_gb

from .cost_model import TierCostModel
from .space import TierSpace


class TierProposer(Proposer):
    """The relaxation has a *variant* for each uniform format and a last one for mixes, each on every tier."""

    space: TierSpace

    def __init__(self, model: TierCostModel) -> None:
        super().__init__(model.space)
        self._model = model
        largest_gb = self.space.tables.by_layer["bytes"].max(axis=(1, 2)).sum() / 1e9
        self._tier_limits_gb = size_limits_gb(largest_gb)
        self._speedup_of_variant = np.append(model.speedup_of_format, MIXED_SPEEDUP)

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterator[Genes]:
        return map(self._real_genes, weighted_seeds(self._relaxation, objectives, limits))

    def bound(self, need: Need) -> Bound | None:
        bound = relaxation_bound(self._relaxation, need)
        if bound is None:
            return None
        return replace(bound, candidates=self._real_genes(bound.candidates))

    @cached_property
    def _relaxation(self) -> Additive:
        tables, tier_count = self.space.tables, len(self._tier_limits_gb)
        caps = {
            "bytes": 1e9 * self._tier_limits_gb,
            "dropped": np.full(tier_count, float(self._model.most_dropped)),
        }
        mixed = replace(tables, fixed={total: np.zeros(tier_count) for total in tables.fixed}, caps=caps)
        uniform = [
            replace(
                mixed,
                options=np.ones_like(tables.options),
                by_layer={total: parts[:, [only_format]] for total, parts in tables.by_layer.items()},
            )
            for only_format in range(len(self.space.choices.formats))
        ]
        drivers = {name: "kl" if name in ("accuracy", "kl") else "bytes" for name in self._model.metrics}
        return Additive([*uniform, mixed], self._relaxed_metrics, drivers=drivers, loss="kl")

    def _relaxed_metrics(self, deployment: Indices, totals: Values) -> Values:
        variant, tier = np.divmod(deployment, len(self._tier_limits_gb))
        return self._model.from_totals(totals, self._tier_limits_gb[tier], self._speedup_of_variant[variant])

    def _real_genes(self, relaxed: Genes) -> Genes:
        """A relaxed design's first gene is its deployment. In a uniform variant, that gives the format."""
        variant = relaxed[:, :1] // len(self._tier_limits_gb)
        formats, levels = self.space.split(relaxed[:, 1:])
        is_uniform = variant < len(self.space.choices.formats)
        return np.hstack([np.where(is_uniform, variant, formats), levels])
