"""The numbers of a design on its tier, from the round figures of `moosearch.simulators.tiers`."""

import numpy as np

from moosearch.arrays import Floats, Genes, Values
from moosearch.search.cost_model import CostModel, Description
from moosearch.search.estimate import VIOLATION
from moosearch.search.metrics import standard_metrics
from moosearch.simulators.tiers import MIXED_SPEEDUP, SPEEDUPS, tier_costs
from moosearch.wording import notes as note_texts

from ..demand import demand_metrics, with_demand
from ..describing import kl_errors, plan_rows
from ..dropping import dropped_reasons, dropping_notes, most_dropped
from .space import TierSpace


class TierCostModel(CostModel):
    """A design in one format has that format's speed-up, and every mix has the same one."""

    space: TierSpace

    def __init__(self, space: TierSpace, max_dropped_share: float, requests_per_second: float | None) -> None:
        super().__init__(space, standard_metrics("kl") + demand_metrics(requests_per_second))
        self._max_dropped_share, self._requests_per_second = max_dropped_share, requests_per_second
        self._block_count = len(space.choices.model.blocks)
        self.most_dropped = most_dropped(max_dropped_share, self._block_count)
        self.speedup_of_format = np.array(
            [SPEEDUPS.get(fmt.name, MIXED_SPEEDUP) for fmt in space.choices.formats]
        )

    def measure(self, genes: Genes) -> Values:
        formats, levels = self.space.split(genes)
        totals = self.space.totals(genes)
        # The embedding is never removed, so any other format beside its own makes a mix.
        is_uniform = ((formats == formats[:, :1]) | self.space.is_removed(levels)).all(axis=1)
        speedup = np.where(is_uniform, self.speedup_of_format[formats[:, 0]], MIXED_SPEEDUP)
        violation = np.maximum(totals["dropped"] - self.most_dropped, 0.0) / self._block_count
        return self.from_totals(totals, totals["bytes"] / 1e9, speedup) | {VIOLATION: violation}

    def from_totals(self, totals: Values, tier_size_gb: Floats, speedup: Floats) -> Values:
        """Every metric, on the tier that would hold a model of ``tier_size_gb``."""
        values = tier_costs(totals["bytes"], totals["kl"], speedup, hardware_for_gb=tier_size_gb)
        return with_demand(values | {"kl": totals["kl"]}, self._requests_per_second)

    def explain(self, genes: Genes) -> Description:
        space, tables = self.space, self.space.tables
        formats, levels = space.split(space.canonical(np.atleast_2d(genes)))
        chosen = np.arange(formats.shape[1]), formats[0], tables.layer_levels(levels)[0]
        size, kl, dropped = (tables.by_layer[total][chosen] for total in ("bytes", "kl", "dropped"))
        plan = space.choices.plan(formats[0], levels[0])
        return Description(
            layers=plan_rows(plan.columns(), space.parameters[chosen], size=size, kl=kl),
            reasons=dropped_reasons(int(dropped.sum()), self.most_dropped, self._block_count),
            errors=kl_errors(space.sensitivity.error, kl.sum()),
        )

    def notes(self) -> list[str]:
        dropping = dropping_notes(self._max_dropped_share, self.space.choices.levels)
        return [note_texts.TIERS_ARE_ROUGH, *self.space.sensitivity.notes, *dropping]
