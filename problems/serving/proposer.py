"""Seeds, bounds and the best plain formats for serving a fixed batch, by the exact methods for sums.

Those methods know only plain limits. For a need with a chance, each limit that an error can break gets a
twin on the metric's *real* value: the prediction, worsened by as many standard deviations as the chance
takes. `risk.share_risk` decides how many that is for each source of error.
"""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Genes, Indices, Values
from moosearch.search.estimate import VIOLATION, is_at_risk
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.fixed_plan import best_points
from moosearch.search.exact.relaxation import best_of_each, relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer
from moosearch.search.risk import deviations_for, share_risk

from .cost_model import ServingCostModel
from .space import ServingSpace


class _PlainNeed(NamedTuple):
    """A need without a chance, and sums that report every metric that it limits."""

    additive: Additive
    need: Need


class ServingProposer(Proposer):
    space: ServingSpace

    def __init__(self, model: ServingCostModel) -> None:
        super().__init__(model.space)
        self._model, self._additive = model, model.space.additive
        #: One pick asks for the same baselines several times.
        self._latest_baselines: tuple[Need, list[tuple[str, Genes]]] | None = None

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterable[Genes]:
        return weighted_seeds(self._additive, objectives, limits)

    def baselines(self, need: Need) -> list[tuple[str, Genes]]:
        """Each plain format at its best batch and offload, on every deployment where it meets the need."""
        if self._latest_baselines is None or self._latest_baselines[0] != need:
            within, plain_needs = self.space.within(need.conditions), self._lenient_and_strict(need)

            def at_its_best(number: int, options: Genes, levels: Genes) -> Genes:
                found = [best_points(*plain, within, number, options, levels)[0] for plain in plain_needs]
                return np.vstack(found)

            self._latest_baselines = need, list(self.space.plain_plans(at_its_best))
        return self._latest_baselines[1]

    def bound(self, need: Need) -> Bound | None:
        within, to_beat = self.space.within(need.conditions), self._baseline_designs(need)
        sources = self._sources_at_risk(need)
        if need.chance is None or not sources or need.metric.name not in self._additive.drivers:
            return relaxation_bound(self._additive, need, within, to_beat)
        sign = -1 if need.maximize else 1

        def solve_plainly(deviations: Sequence[float], cautiously: bool) -> tuple[float, Genes]:
            plain = self._with_real_values(need, dict(zip(sources, deviations, strict=True)), cautiously)
            bound = relaxation_bound(plain.additive, plain.need, within, to_beat)
            assert bound is not None
            if bound.impossible:
                return math.inf, bound.candidates
            return -math.inf if math.isnan(bound.value) else sign * bound.value, bound.candidates

        rank, found = share_risk(
            need.chance, len(sources), solve_plainly, lambda genes: self._best_rank(need, genes)
        )
        return Bound(sign * rank if math.isfinite(rank) else math.nan, found, impossible=rank == math.inf)

    def rivals(self, need: Need, most: int | None) -> Genes:
        is_open, loads = self.space.within(need.conditions)
        groups = self.space.rival_groups
        parts = [Within(is_open & (groups == group), loads) for group in np.unique(groups[is_open])]
        strict = self._lenient_and_strict(need)[-1]
        return best_of_each(strict.additive, strict.need, parts, self._baseline_designs(need), most)

    def _baseline_designs(self, need: Need) -> Genes:
        nothing = np.zeros((0, len(self.space.options)), dtype=np.int16)
        return np.vstack([nothing, *(genes for _, genes in self.baselines(need))])

    def _best_rank(self, need: Need, genes: Genes) -> float:
        """The rank of the best of these designs that meets ``need`` with its chance, or infinity."""
        if not len(genes):
            return math.inf
        estimate = self._model.estimate(genes)
        is_met = (estimate.nominal(VIOLATION) <= 0) & (estimate.shortfall(need) <= 0)
        return float(need.rank(estimate.nominal(need.metric.name))[is_met].min(initial=math.inf))

    # From a chance to plain limits

    def _limits_at_risk(self, need: Need) -> list[Limit]:
        if need.chance is None:
            return []
        possible = self._model.errors.possible
        uncertain = [limit for limit in need.limits if limit.metric.name in possible]
        return [limit for limit in uncertain if is_at_risk(limit, possible[limit.metric.name])]

    def _sources_at_risk(self, need: Need) -> list[str]:
        limits = self._limits_at_risk(need)
        return sorted({self._model.errors.possible[limit.metric.name].source for limit in limits})

    def _lenient_and_strict(self, need: Need) -> list[_PlainNeed]:
        """Plain limits that every design with the chance meets, and then ones that ensure the chance."""
        sources = self._sources_at_risk(need)
        if need.chance is None or not sources:
            return [_PlainNeed(self._additive, need)]
        with_all_the_risk, with_an_equal_share = deviations_for(need.chance, [1.0, 1 / len(sources)])
        return [
            self._with_real_values(need, dict.fromkeys(sources, with_all_the_risk), cautiously=False),
            self._with_real_values(need, dict.fromkeys(sources, with_an_equal_share), cautiously=True),
        ]

    def _with_real_values(self, need: Need, deviations: Mapping[str, float], cautiously: bool) -> _PlainNeed:
        """``need`` with limits on "real latency" and the like, at so many ``deviations`` of each source.

        Designs on one deployment differ in their errors. A bound must take the least of those, and
        ``cautiously`` takes the largest.
        """
        sums, limits = self._additive, self._limits_at_risk(need)
        uncertainties = {
            limit.metric.name: self._model.errors.possible[limit.metric.name] for limit in limits
        }
        ratios = {}
        for name, uncertainty in uncertainties.items():
            by_case = np.atleast_2d(uncertainty.ratio_at(deviations[uncertainty.source]))
            ratios[name] = by_case.max(axis=0) if cautiously else by_case.min(axis=0)

        def finish(deployment: Indices, totals: Values) -> Values:
            values = sums.finish(deployment, totals)
            for name in ratios.keys() & values.keys():
                most = np.broadcast_to(uncertainties[name].most, ratios[name].shape)[deployment]
                here = replace(uncertainties[name], most=most)
                values[f"real {name}"] = here.real(values[name], ratios[name][deployment])
            return values

        with_real_values = copy.copy(sums)
        with_real_values.finish = finish
        driven = [name for name in ratios if name in sums.drivers]
        with_real_values.drivers = sums.drivers | {f"real {name}": sums.drivers[name] for name in driven}
        twins = [
            replace(limit, metric=replace(limit.metric, name=f"real {limit.metric.name}")) for limit in limits
        ]
        return _PlainNeed(with_real_values, replace(need, limits=(*need.limits, *twins), chance=None))
