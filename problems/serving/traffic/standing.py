"""How designs under traffic are compared for one need, and how far the closed form is trusted in that."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices, Values
from moosearch.design.traffic import Traffic
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.need import Need
from moosearch.simulators.queueing.simulation import TIMES

from ..metrics import DERIVED
from .fleet import SIMULATED

#: For each of the `TIMES`, what the closed form's value is multiplied by: one number, or one for each design.
Factors = Mapping[str, Floats | float]
#: The closed form, taken at its word.
UNCORRECTED: Factors = dict.fromkeys(TIMES, 1.0)

#: Up to this strain a design is comfortable, and further room is not worth any accuracy. It is the usual rule
#: of thumb for a queue, whose waits grow steeply beyond it.
_COMFORTABLE_STRAIN = 0.8


def optimism(traffic: Traffic) -> Factors:
    """The least that a simulation has been seen to give, as a share of the closed form's time.

    A design is ruled out without a simulation only if it misses the need even at these factors. On described
    traffic, the closed form's times per token have been up to 1.3 times the simulated ones. Its waits have
    been up to twice as long, where requests often wait for admission. On the burstiest published trace,
    Azure's code service, those ratios were 1.5 and 3.5.
    """
    per_token, waits = (0.75, 0.5) if traffic.trace is None else (0.6, 0.25)
    return {name: per_token if name.startswith("tpot") else waits for name in TIMES}


class Standing(NamedTuple):
    """Each array has an entry for each design. Less is better in all."""

    #: How far the design is from running and from meeting the need. 0 if it does both.
    miss: Floats
    #: The need's objective, in single precision, so that equal bills tie.
    rank: Floats
    #: The largest share that the design uses of its capacity, of a limit on a time, or of the risk that the
    #: need's chance allows.
    strain: Floats
    kl: Floats

    @classmethod
    def of(cls, need: Need, estimate: Estimate) -> "Standing":
        shares = [estimate.nominal("peak_utilization")]
        for limit in need.limits:
            if limit.metric.name in SIMULATED:
                shares.append(1 + limit.excess(estimate.nominal(limit.metric.name)))
        if need.chance is not None:
            shares.append((1 - estimate.probability(need.limits)) / (1 - need.chance))
        return cls(
            miss=estimate.nominal(VIOLATION) + estimate.shortfall(need),
            rank=rank_of(need, estimate.values),
            strain=np.max(shares, axis=0),
            kl=estimate.nominal("kl").astype(np.float32),
        )

    def take(self, rows: Indices) -> "Standing":
        return Standing(self.miss[rows], self.rank[rows], self.strain[rows], self.kl[rows])

    def best_first(self) -> Indices:
        """By miss and then by rank. Of those that tie, the most accurate comfortable design leads."""
        discomfort = np.maximum(self.strain, _COMFORTABLE_STRAIN)
        return np.lexsort([self.strain, self.kl, discomfort, self.rank, self.miss])

    def roomiest_first(self) -> Indices:
        return np.lexsort([self.kl, self.strain, self.miss])

    def place(self, row: int) -> tuple[float, ...]:
        """A key that sorts designs of different tables as `best_first` would."""
        discomfort = max(self.strain[row], _COMFORTABLE_STRAIN)
        return self.rank[row], discomfort, self.kl[row], self.strain[row]


def corrected(values: Values, factors: Factors) -> Values:
    """``values`` with the times multiplied by their ``factors``, and what is derived from those."""
    scaled = {name: values[name] * factor for name, factor in factors.items()}
    for derived in DERIVED:
        if derived.base in factors:
            name, factor = derived.metric.name, factors[derived.base]
            scaled[name] = values[name] / factor if derived.is_inverse else values[name] * factor
    return values | scaled


def rank_of(need: Need, values: Values) -> Floats:
    return need.rank(values[need.metric.name]).astype(np.float32).astype(float)
