"""Seeds and bounds for a placement.

Copies between devices make a placement's time more than a sum over layers. So formats and pruning come from a
`Relaxation` that leaves the copies out, and the constructions of the simulator then place them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Genes
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit, Need
from moosearch.search.proposer import Bound, Proposer
from moosearch.simulators.placement.constructions import constructed, device_sets
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.plans import FixedPlans

from .cost_model import PlacementCostModel
from .relaxation import Relaxation
from .space import PlacementSpace

# Placing takes time in proportion to layers x devices x plans x sets of devices. Seeds come in a few batches
# of about this many such cells, so that a short budget can stop between two of them. All three numbers are
# choices: more seeds start the front nearer its end, and leave less of the budget to evolution.
_CELLS_IN_A_BATCH = 100_000
_MOST_PLANS_IN_A_BATCH = 64
_BATCHES = 3


class PlacementProposer(Proposer):
    """Proposes the relaxation's formats and pruning, with the devices that the constructions give them."""

    space: PlacementSpace

    def __init__(self, model: PlacementCostModel) -> None:
        super().__init__(model.space)
        self._model, self._simulator = model, model.space.network.simulator

    def seeds(self, objectives: Sequence[Metric], limits: Sequence[Limit]) -> Iterator[Genes]:
        """Formats and pruning from weighted sums, each placed in several ways; then the front's corners."""
        layer_count, device_count, _ = self._simulator.costs.allowed.shape
        sets_with_accelerators = len(device_sets(self._simulator.machine)) - 1
        cells_of_a_plan = layer_count * device_count * sets_with_accelerators
        plans_in_a_batch = min(_CELLS_IN_A_BATCH // cells_of_a_plan + 1, _MOST_PLANS_IN_A_BATCH)
        plans = self._relaxation().plans(objectives, limits, _BATCHES * plans_in_a_batch)
        for start in range(min(_BATCHES, len(plans))):
            yield self._placed_anew(plans[start::_BATCHES])
        # Weighted sums do not land on a limit, which is where the smallest and the fastest design lie.
        for name in ("size", "latency"):
            bound = self.bound(Need(self._model.metrics[name], maximize=False, limits=tuple(limits)))
            if bound is not None and len(bound.candidates):
                yield bound.candidates

    def bound(self, need: Need) -> Bound | None:
        bound = self._relaxation().bound(need)
        if bound is None or not len(bound.candidates):
            return bound
        # The relaxation does not see copies, and so scatters like layers over the devices.
        return replace(bound, candidates=np.vstack([bound.candidates, self._placed_anew(bound.candidates)]))

    def _relaxation(self) -> Relaxation:
        return Relaxation(self._simulator, self._model.from_totals, self.space.network.info.loss)

    def _placed_anew(self, genes: Genes) -> Genes:
        """The formats and pruning of ``genes`` on the host alone, and as each construction places them."""
        _, formats, levels = self.space.split(genes)
        placements = constructed(FixedPlans.of(self._simulator, formats, levels), energy_shares=(0.0, 1.0))
        on_the_host = np.full_like(formats, HOST)
        rows = np.vstack([np.hstack([devices, formats, levels]) for devices in (on_the_host, *placements)])
        distinct = {row.tobytes(): row for row in self.space.canonical(rows)}
        return np.array(list(distinct.values()), dtype=np.int16)
