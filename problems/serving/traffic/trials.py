"""Putting one design to the test of a simulation."""

from typing import NamedTuple

from moosearch.arrays import Genes
from moosearch.search.estimate import VIOLATION, Estimate
from moosearch.search.need import Need

from .cost_model import SchedulerVerifier, TrafficCostModel
from .standing import rank_of


class Trial(NamedTuple):
    """One design, as a simulation found it."""

    genes: Genes
    #: A batch of one.
    estimate: Estimate

    def meets(self, need: Need) -> bool:
        return bool(self.estimate.nominal(VIOLATION)[0] <= 0 and self.estimate.shortfall(need)[0] <= 0)

    def rank(self, need: Need) -> float:
        return float(rank_of(need, self.estimate.values)[0])

    @property
    def replicas(self) -> int:
        return int(self.estimate.nominal("replicas")[0])


def simulate(model: TrafficCostModel, verifier: SchedulerVerifier, genes: Genes) -> Trial:
    return Trial(genes, model.estimate(genes[None], verifier.measure(genes[None])))
