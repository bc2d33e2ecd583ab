"""A need with a chance, as needs with plain limits that the exact methods for sums can solve.

A limit that an error can break must hold for the metric's *real* value: the prediction, worsened by as many
standard deviations as that error's share of the risk allows. On each deployment that is a cap on one total,
such as the time or the KL. Under a demand, the copies are counted at the real speed.

Designs on one deployment differ in their errors, by their batch and their formats. A bound takes the least of
those errors. A search for good designs takes the errors of a design that it expects to be like.
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.estimate import is_at_risk
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.allowances import Allowances
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.risk import deviations_for
from moosearch.uncertainty import Uncertainty

from ..demand import with_demand
from .cost_model import ServingCostModel
from .metrics import FITS, MEMORY_SHARE
from .tables import MS_PER_REQUEST

_OF_ACCURACY = ("kl", "accuracy", "score")
#: The multiples of its batch at which a design is tried if no smaller batch is found to have the chance.
_OTHER_BATCHES = (1.03, 0.95, 1.1, 0.85, 1.25, 1.5, 2.0, 4.0)
#: The copies that a demand takes at the real speed, as a share of those that are owned.
_WITHIN_THE_INVENTORY = Limit(Metric("share of the inventory"), "<=", 1.0)

#: Gives the real value of one metric for some designs, from their deployments and their predicted metrics.
_RealValue = Callable[[Indices, Values], Floats]
_Finish = Callable[[Indices, Values], Values]
#: Chooses one ratio from those of all cases, [case, design].
_OfCases = Callable[[Floats], Floats]


def _least(ratios: Floats) -> Floats:
    return np.asarray(ratios.min(axis=0))


def _largest(ratios: Floats) -> Floats:
    return np.asarray(ratios.max(axis=0))


def _unpruned(ratios: Floats) -> Floats:
    """Of the cases of the KL, the first is that of a plan that prunes nothing."""
    return np.asarray(ratios[0])


class Margins:
    """Sums whose caps leave the margins that ``need`` asks for. Shares are in the order of `sources`."""

    def __init__(self, model: ServingCostModel, need: Need) -> None:
        self.model, self.need = model, need
        self._additive = model.space.additive
        self._drivers = self._additive.drivers | {MEMORY_SHARE: "resident"}
        self._possible = {} if need.chance is None else model.errors.possible
        uncertain = [limit for limit in (FITS, *need.limits) if limit.metric.name in self._possible]
        self._at_risk = [limit for limit in uncertain if is_at_risk(limit, self._possible[limit.metric.name])]
        self._demand = None if need.chance is None else model.requests_per_second
        #: The metrics whose real values matter.
        self._worsened = [limit.metric.name for limit in self._at_risk]
        if self._demand is not None:
            self._worsened.append("throughput")
        #: The sources of error that bear on the need. There is none without a chance.
        self.sources = sorted({self._possible[name].source for name in self._worsened})

    def lenient(self, within: Within, shares: Floats | None = None, *, is_mix: bool = True) -> Additive:
        """Caps that every design with ``shares`` is within. By default each source may take all the risk.

        They are for mixes, or else for plain formats, whose KL is surer.
        """
        if shares is None:
            shares = np.ones(len(self.sources))
        return self._for_cases(within, shares, _least, is_mix)

    def strict(self, within: Within) -> Additive:
        """Caps that ensure the chance, with an equal share of the risk for each source."""
        shares = np.ones(len(self.sources)) / max(len(self.sources), 1)
        return self._for_cases(within, shares, _largest, is_mix=True)

    def like(self, design: Genes, shares: Floats) -> Additive:
        """Caps that ensure the chance for mixes that have the errors of ``design``."""
        uncertainties = self.model.estimate(design[None]).uncertainties
        on_every_deployment = np.zeros(len(self.model.space.deployments), dtype=np.intp)
        is_pruned = self.model.space.choices_of(design)[1].levels.any()
        real_values = {}
        for name, deviations in self._deviations(shares).items():
            if name in _OF_ACCURACY and not is_pruned:
                real_values[name] = self._real_accuracy(name, deviations, _unpruned, is_mix=True)
            else:
                by_deployment = uncertainties[name].for_designs(on_every_deployment)
                real_values[name] = _real_by_deployment(name, by_deployment, deviations, _largest)
        return self._capped(real_values)

    def shares_of(self, design: Genes) -> Floats:
        """The shares of the risk that one design takes."""
        assert self.need.chance is not None
        estimate = self.model.estimate(design[None])
        risks = dict.fromkeys(self.sources, 0.0)
        for limit, risk in estimate.risks(self._at_risk).items():
            source = estimate.uncertainties[limit.metric.name].source
            risks[source] = max(risks[source], min(float(risk[0]), 1 - self.need.chance))
        if self._demand is not None:
            # Spare copies are added until keeping up takes just the risk that the others leave.
            others = math.prod(1 - risk for source, risk in risks.items() if source != "time")
            risks["time"] = 1 - min(self.need.chance / others, math.sqrt(self.need.chance))
        return np.asarray(np.log1p(-np.array(list(risks.values()))) / math.log(self.need.chance))

    @property
    def traded_totals(self) -> list[str]:
        """The totals that the objective and the limits at risk rest on, apart from the loss."""
        names = [self.need.metric.name, *self._worsened]
        totals = [self._drivers[name] for name in names if name in self._drivers]
        return [total for total in dict.fromkeys(totals) if total != self._additive.loss]

    def ranks(self, genes: Genes) -> Floats:
        """Each design's rank if it truly meets the need, with any spare copies, and otherwise infinity."""
        values = self.model.with_spare_copies(genes, self.model.measure(genes), self.need)
        is_met = self.model.estimate(genes, values).meets(self.need)
        return np.where(is_met, self.need.rank(values[self.need.metric.name]), np.inf)

    def at_safe_loads(self, genes: Genes, within: Within) -> Genes:
        """The designs, of which each that lacks the chance is moved to the nearest batch that has it.

        A smaller batch is quicker and takes less memory, so that is sought first. A limit on the throughput
        or the cost may take a larger one. Where neither will do, the design stays as it is.
        """
        moved = genes.copy()
        first, last = within.loads
        rows = np.flatnonzero(self.ranks(genes) == np.inf)
        loads = self._additive.points(genes).load
        self._bisect_loads(moved, rows, failing=loads[rows], safe=np.full(len(rows), first - 1))

        rows = rows[self._additive.points(moved[rows]).load == loads[rows]]
        if first == last or not len(rows):
            return moved
        # The batches that have the chance may be a narrow range, so some are tried, the nearest first.
        batches = self._additive.loads
        tried = np.searchsorted(batches, np.outer(batches[loads[rows]], _OTHER_BATCHES)).clip(first, last)
        designs = self._additive.at_loads(np.repeat(genes[rows], tried.shape[1], axis=0), tried.ravel())
        is_met = (self.ranks(designs) < np.inf).reshape(tried.shape)
        has_one = is_met.any(axis=1)
        rows, safe = rows[has_one], tried[has_one, is_met[has_one].argmax(axis=1)]
        moved[rows] = self._additive.at_loads(genes[rows], safe)
        self._bisect_loads(moved, rows, failing=loads[rows], safe=safe)
        return moved

    def _bisect_loads(self, genes: Genes, rows: Indices, *, failing: Indices, safe: Indices) -> None:
        """Move some ``rows`` of ``genes`` to the safe load that is nearest to the failing one, if any is."""
        while (np.abs(failing - safe) > 1).any():
            is_open = np.abs(failing - safe) > 1
            rows, safe, failing = rows[is_open], safe[is_open], failing[is_open]
            middle = (safe + failing) // 2
            tried = self._additive.at_loads(genes[rows], middle)
            is_met = self.ranks(tried) < np.inf
            genes[rows[is_met]] = tried[is_met]
            safe, failing = np.where(is_met, middle, safe), np.where(is_met, failing, middle)

    def _deviations(self, shares: Floats) -> dict[str, float]:
        """For each metric that matters, by how many standard deviations it may turn out worse."""
        assert self.need.chance is not None
        of_source = dict(zip(self.sources, deviations_for(self.need.chance, shares), strict=True))
        return {name: of_source[self._possible[name].source] for name in self._worsened}

    def _for_cases(self, within: Within, shares: Floats, of_cases: _OfCases, is_mix: bool) -> Additive:
        first_load, last_load = within.loads
        if not self.sources or first_load > last_load:
            return self._additive
        possible = self.model.errors.possible_between(*self._additive.loads[[first_load, last_load]])
        real_values = {}
        for name, deviations in self._deviations(shares).items():
            if name in _OF_ACCURACY:
                real_values[name] = self._real_accuracy(name, deviations, of_cases, is_mix)
            else:
                real_values[name] = _real_by_deployment(name, possible[name], deviations, of_cases)
        return self._capped(real_values)

    def _real_accuracy(self, name: str, deviations: float, of_cases: _OfCases, is_mix: bool) -> _RealValue:
        """The error of the KL turns on the KL itself, which tells how much of it is the cache's."""

        def real_value(deployment: Indices, values: Values) -> Floats:
            cases = self.model.errors.accuracy.possible_at(deployment, values["kl"], is_mix=is_mix)[name]
            return cases.real(values[name], of_cases(cases.ratio_at(deviations)))

        return real_value

    def _capped(self, real_values: Mapping[str, _RealValue]) -> Additive:
        """The sums, with caps within which the ``real_values`` meet their limits."""
        sums = copy.copy(self._additive)
        sums.caps = dict(sums.caps)
        limited = [
            (limit, self._drivers[limit.metric.name], real_values[limit.metric.name])
            for limit in self._at_risk
            if limit.metric.name in self._drivers
        ]
        if self._demand is not None:
            sums.finish = self._with_real_copies(self._demand, real_values["throughput"])
            owned = self.model.most_copies_by_deployment

            def share_of_inventory(deployment: Indices, values: Values) -> Floats:
                return np.asarray(values["replicas"] / owned[deployment])

            limited.append((_WITHIN_THE_INVENTORY, MS_PER_REQUEST, share_of_inventory))
        for limit, total, real_value in limited:
            sums.caps[total] = _ceiling(sums, limit, total, real_value)
        return sums

    def _with_real_copies(self, demand: float, real_throughput: _RealValue) -> _Finish:
        def finish(deployment: Indices, totals: Values) -> Values:
            values = self._additive.finish(deployment, totals)
            slowdown = values["throughput"] / real_throughput(deployment, values)
            return with_demand(values, demand * np.maximum(slowdown, 1.0))

        return finish


def _ceiling(sums: Additive, limit: Limit, total: str, real_value: _RealValue) -> Floats:
    """[deployment]: the most of ``total``, within its cap, at which the real value meets ``limit``."""
    name = limit.metric.name
    of_real_value = copy.copy(sums)
    of_real_value.drivers = {name: total}
    of_real_value.finish = lambda deployment, totals: {
        name: real_value(deployment, sums.finish(deployment, totals))
    }
    return Allowances(of_real_value, [limit]).ceiling[total]


def _real_by_deployment(name: str, cases: Uncertainty, deviations: float, of_cases: _OfCases) -> _RealValue:
    """``cases`` has the deployments along its last axis."""
    ratios = of_cases(np.atleast_2d(cases.ratio_at(deviations)))
    # Only the range and the erring part are used from here on, so the cases need not be copied each time.
    without_cases = replace(cases, low=ratios, high=ratios, middle=None)

    def real_value(deployment: Indices, values: Values) -> Floats:
        return without_cases.for_designs(deployment).real(values[name], ratios[deployment])

    return real_value
