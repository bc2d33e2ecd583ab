"""A need with a chance, as needs with plain limits that the exact methods for sums can solve.

Each limit that an error can break gets a twin on the metric's *real* value: the prediction, worsened by as
many standard deviations as that error's share of the risk allows. `moosearch.search.risk` chooses the shares.
Under a demand, the copies are counted at the real speed.

Designs on one deployment differ in their errors, by their batch and their formats. A bound takes the least of
those errors. A search for good designs takes the errors of a design that it expects to be like. Both are
about mixes: the plain formats, whose KL is surer, are few enough to be tried one by one.
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.estimate import is_at_risk
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.risk import deviations_for
from moosearch.uncertainty import Uncertainty

from ..demand import with_demand
from .cost_model import ServingCostModel
from .metrics import FITS, MEMORY_SHARE
from .tables import MS_PER_REQUEST

#: The copies that a demand takes at the real speed, as a share of those that are owned.
_WITHIN_THE_INVENTORY = Limit(Metric("share of the inventory"), "<=", 1.0)
_OF_ACCURACY = ("kl", "accuracy", "score")
#: A better design has another batch, and so other errors. It is then sought again with its own.
_ROUNDS_OF_IMPROVING = 2

#: Gives the real value of a metric for some designs, from their deployments and their predicted metrics.
_RealValue = Callable[[Indices, Values], Floats]
#: Chooses among the ratios of the cases, [case, design]: the least for a bound, or the largest to be sure.
_OfCases = Callable[..., Floats]


class PlainNeed(NamedTuple):
    """A need without a chance, and sums that report every metric that it limits."""

    additive: Additive
    need: Need


class Margins:
    """The plain needs that stand for ``need``. Shares of the risk are [source], in the order of `sources`."""

    def __init__(self, model: ServingCostModel, need: Need) -> None:
        self.model, self.need = model, need
        self._additive = model.space.additive
        self._possible: dict[str, Uncertainty] = {}
        self._limits_at_risk: list[Limit] = []
        if need.chance is not None:
            self._possible = model.errors.possible
            uncertain = [limit for limit in (FITS, *need.limits) if limit.metric.name in self._possible]
            self._limits_at_risk = [
                limit for limit in uncertain if is_at_risk(limit, self._possible[limit.metric.name])
            ]
        #: The metrics whose real values matter.
        self._worsened = [limit.metric.name for limit in self._limits_at_risk]
        self._has_demand = need.chance is not None and model.requests_per_second is not None
        if self._has_demand:
            self._worsened.append("throughput")
        #: The sources of error that bear on the need. There is none without a chance.
        self.sources = sorted({self._possible[name].source for name in self._worsened})

    def lenient(self, within: Within, shares: Floats | None = None, *, is_mix: bool = True) -> PlainNeed:
        """Limits that every design with ``shares`` meets. By default each source may take all the risk."""
        if shares is None:
            shares = np.ones(len(self.sources))
        return self._for_cases(within, shares, np.min, is_mix)

    def strict(self, within: Within) -> PlainNeed:
        """Limits that ensure the chance, with an equal share of the risk for each source."""
        shares = np.ones(len(self.sources)) / max(len(self.sources), 1)
        return self._for_cases(within, shares, np.max, is_mix=True)

    def like(self, design: Genes, shares: Floats) -> PlainNeed:
        """Limits that ensure the chance for mixes whose speed has the errors of ``design``."""
        uncertainties = self.model.estimate(design[None]).uncertainties
        on_every_deployment = np.zeros(len(self.model.space.deployments), dtype=np.intp)
        real_values = {}
        for name, deviations in self._deviations(shares).items():
            if name in _OF_ACCURACY and not self._is_pruned(design):
                # The first case is that of a plan that prunes nothing.
                real_values[name] = self._real_accuracy(
                    name, deviations, lambda ratios, axis: ratios[0], True
                )
            else:
                by_deployment = uncertainties[name].for_designs(on_every_deployment)
                real_values[name] = _real_by_deployment(name, by_deployment, deviations, np.max)
        return self._plain(real_values)

    def shares_of(self, design: Genes) -> Floats:
        """The shares of the risk that one design takes."""
        assert self.need.chance is not None
        estimate = self.model.estimate(design[None])
        risks = dict.fromkeys(self.sources, 0.0)
        for limit, risk in estimate.risks(self._limits_at_risk).items():
            source = estimate.uncertainties[limit.metric.name].source
            risks[source] = max(risks[source], float(risk[0]))
        if self._has_demand:
            # With the fewest copies, keeping up takes whatever risk there is to take.
            risks[self._possible["throughput"].source] = 1 - self.need.chance
        chances = 1 - np.array(list(risks.values()))
        return np.asarray(np.log(np.maximum(chances, 1e-12)) / math.log(self.need.chance))

    def ranks(self, genes: Genes) -> Floats:
        """Each design's rank if it truly meets the need, with any spare copies, and otherwise infinity."""
        values = self.model.with_spare_copies(genes, self.model.measure(genes), self.need)
        is_met = self.model.estimate(genes, values).meets(self.need)
        return np.where(is_met, self.need.rank(values[self.need.metric.name]), np.inf)

    def at_safe_loads(self, genes: Genes, within: Within) -> Genes:
        """The designs, of which each that lacks the chance has the largest smaller batch that has it.

        A smaller batch is quicker and takes less memory, so that batch is bisected. Where none will do, as
        under a limit on the throughput, the design stays as it is.
        """
        rows = np.flatnonzero(self.ranks(genes) == np.inf)
        too_large = self._additive.points(genes[rows]).load
        safe = np.full(len(rows), within.loads[0] - 1)
        moved = genes.copy()
        while (too_large - safe > 1).any():
            is_open = too_large - safe > 1
            rows, safe, too_large = rows[is_open], safe[is_open], too_large[is_open]
            middle = (safe + too_large) // 2
            tried = self._additive.at_loads(genes[rows], middle)
            is_met = self.ranks(tried) < np.inf
            moved[rows[is_met]] = tried[is_met]
            safe, too_large = np.where(is_met, middle, safe), np.where(is_met, too_large, middle)
        return moved

    def _is_pruned(self, design: Genes) -> bool:
        return bool(self.model.space.choices_of(design)[1].levels.any())

    def _deviations(self, shares: Floats) -> dict[str, float]:
        """For each metric that matters, by how many standard deviations it may turn out worse."""
        if self.need.chance is None:
            return {}
        of_source = dict(zip(self.sources, deviations_for(self.need.chance, shares), strict=True))
        return {name: of_source[self._possible[name].source] for name in self._worsened}

    def _for_cases(self, within: Within, shares: Floats, of_cases: _OfCases, is_mix: bool) -> PlainNeed:
        first_load, last_load = within.loads
        if self.need.chance is None or first_load > last_load:
            return PlainNeed(self._additive, self.need.on_paper)
        possible = self.model.errors.possible_between(*self._additive.loads[[first_load, last_load]])
        real_values = {}
        for name, deviations in self._deviations(shares).items():
            if name in _OF_ACCURACY:
                real_values[name] = self._real_accuracy(name, deviations, of_cases, is_mix)
            else:
                real_values[name] = _real_by_deployment(name, possible[name], deviations, of_cases)
        return self._plain(real_values)

    def _real_accuracy(self, name: str, deviations: float, of_cases: _OfCases, is_mix: bool) -> _RealValue:
        """The error of the KL turns on the KL itself, which tells how much of it is the cache's."""

        def real_value(deployment: Indices, values: Values) -> Floats:
            uncertainty = self.model.errors.accuracy.possible_at(deployment, values["kl"], is_mix=is_mix)[
                name
            ]
            return uncertainty.real(values[name], of_cases(uncertainty.ratio_at(deviations), axis=0))

        return real_value

    def _plain(self, real_values: Mapping[str, _RealValue]) -> PlainNeed:
        demand = self.model.requests_per_second

        def finish(deployment: Indices, totals: Values) -> Values:
            values = self._additive.finish(deployment, totals)
            if demand is not None:
                real_throughput = real_values["throughput"](deployment, values)
                values = with_demand(values, demand * np.maximum(values["throughput"] / real_throughput, 1.0))
                owned = self.model.most_copies_by_deployment[deployment]
                values[_WITHIN_THE_INVENTORY.metric.name] = values["replicas"] / owned
            for name, real_value in real_values.items():
                values[_real(name)] = real_value(deployment, values)
            return values

        sums = copy.copy(self._additive)
        sums.finish = finish
        drivers = sums.drivers | {MEMORY_SHARE: "resident", _WITHIN_THE_INVENTORY.metric.name: MS_PER_REQUEST}
        sums.drivers = drivers | {_real(name): drivers[name] for name in real_values if name in drivers}
        limits = list(self.need.limits)
        for limit in self._limits_at_risk:
            limits.append(replace(limit, metric=replace(limit.metric, name=_real(limit.metric.name))))
        if demand is not None:
            limits.append(_WITHIN_THE_INVENTORY)
        return PlainNeed(sums, replace(self.need, limits=tuple(limits), chance=None))


def _real_by_deployment(name: str, cases: Uncertainty, deviations: float, of_cases: _OfCases) -> _RealValue:
    """``cases`` has the deployments along its last axis."""
    ratios = of_cases(np.atleast_2d(cases.ratio_at(deviations)), axis=0)
    # Only the range and the erring part are used from here on, so the cases need not be copied each time.
    without_cases = replace(cases, low=ratios, high=ratios, middle=None)
    return lambda deployment, values: without_cases.for_designs(deployment).real(
        values[name], ratios[deployment]
    )


class MarginSolver:
    """The `PlainSolver` for one need, within a part of the space. ``to_beat`` are designs to start from."""

    def __init__(self, margins: Margins, within: Within, to_beat: Genes) -> None:
        self._margins, self._within = margins, within
        self._additive = margins.model.space.additive
        #: The designs to beat, and every one that has turned up since.
        self.found = self._additive.no_designs()
        self.best_rank = math.inf
        self._keep(to_beat)

    def relaxed(self, part: Within, shares: Floats) -> tuple[float, Genes | None]:
        return self._solve(self._margins.lenient(part, shares), part)

    def improve(self, shares: Floats, like: Genes) -> None:
        number = self._additive.grid.numbers(like[None])[0]
        is_its_deployment = np.arange(len(self._within.deployments)) == number
        within = Within(is_its_deployment, self._within.loads)
        for _ in range(_ROUNDS_OF_IMPROVING):
            _, design = self._solve(self._margins.like(like, shares), within)
            if design is None or self._margins.ranks(design[None])[0] < math.inf:
                return
            like = design
        self._keep(self._margins.at_safe_loads(like[None], within))

    def shares_of(self, design: Genes) -> Floats:
        return self._margins.shares_of(design)

    def smaller_parts(self, part: Within, design: Genes) -> list[Within]:
        """The batches below the design's step of errors, those in it, and those above."""
        if "time" not in self._margins.sources and "power" not in self._margins.sources:
            return []
        first, last = part.loads
        steps = np.searchsorted(self._margins.model.errors.batch_steps, self._additive.loads, "right")
        alike = np.flatnonzero(steps == steps[self._additive.points(design[None]).load[0]])
        start, end = max(first, int(alike[0])), min(last, int(alike[-1]))
        ranges = [
            (low, high) for low, high in ((start, end), (first, start - 1), (end + 1, last)) if low <= high
        ]
        return [Within(part.deployments, loads) for loads in ranges] if len(ranges) > 1 else []

    def _solve(self, plain: PlainNeed, within: Within) -> tuple[float, Genes | None]:
        """A bound on the rank, and the best design for ``plain``. Work stops at the best rank so far."""
        deployment, load, _ = self._additive.points(self.found)
        known = self.found[
            within.deployments[deployment] & (within.loads[0] <= load) & (load <= within.loads[1])
        ]
        bound = relaxation_bound(plain.additive, plain.need, within, known, cutoff=self.best_rank)
        assert bound is not None
        self._keep(bound.candidates)
        if bound.impossible:
            return math.inf, None
        sign = -1 if plain.need.maximize else 1
        return -math.inf if math.isnan(bound.value) else sign * bound.value, bound.best

    def _keep(self, genes: Genes) -> None:
        if len(genes):
            self.found = np.vstack([self.found, genes])
            self.best_rank = min(self.best_rank, float(self._margins.ranks(genes).min()))


def _real(metric_name: str) -> str:
    return f"real {metric_name}"
