"""Placements that are being built one layer at a time, with what each device holds so far."""

import numpy as np

from moosearch.arrays import Floats, Integers
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.plans import FixedPlans

#: A rank behind any real one, which still sorts before infinity.
_WORST_FINITE_RANK = 1e300


class PartialPlacements:
    """Several placements that grow side by side, each in a row of its own.

    Where a method takes a ``layer``, that is one number for all rows, or an array with one for each row.

    Args:
        plans: The plans to place.
        rows_per_plan: How many placements each plan has. Those of one plan are adjacent rows.
    """

    def __init__(self, plans: FixedPlans, rows_per_plan: int = 1) -> None:
        self.plans = plans
        self._rows_per_plan = rows_per_plan
        self._rows = np.arange(len(plans) * rows_per_plan)
        self.plan_of_row = self._rows // rows_per_plan
        # One more column follows the layers, so that `plans.PROGRAM`, which is -1, finds the host there.
        self._devices = np.full((len(self._rows), plans.layer_count + 1), HOST, dtype=np.int8)
        #: [row, device]: the time of the layers that each device has so far.
        self.load_s = np.zeros((len(self._rows), plans.device_count))
        self._held_bytes = np.zeros_like(self.load_s)
        self._peak_bytes = np.zeros_like(self.load_s)

    @property
    def devices(self) -> Integers:
        """[row, layer]. A layer that is not placed yet shows as on the host."""
        return self._devices[:, :-1]

    @property
    def memory_bytes(self) -> Floats:
        """[row, device]: the memory in use so far, without the runtime."""
        return np.asarray(self._held_bytes + self._peak_bytes)

    def memory_with(self, layer: int | Integers) -> Floats:
        """[row, device]: each device's memory if it took the layer."""
        index = self._index(layer)
        peak_bytes = np.maximum(self._peak_bytes, self.plans.peak_bytes[index])
        return np.asarray(self._held_bytes + self.plans.held_bytes[index] + peak_bytes)

    def copies_s(self, layer: int, unplaced: int | None = None) -> Floats:
        """[row, device]: the time of the copies between ``layer`` and earlier layers, if it took each device.

        Args:
            unplaced: An earlier layer that has no device yet, and whose copies are left out.
        """
        total_s = np.zeros(self.load_s.shape)
        for earlier, seconds in self.plans.links[layer].items():
            if earlier != unplaced:
                total_s += seconds[self._devices[:, earlier]]
        return total_s

    def choose(self, layer: int | Integers, rank: Floats) -> Integers:
        """[row]: the device of lowest rank that has room, or if none has room, the one that lacks least.

        Args:
            rank: [row, device] or [device]. Infinity rules a device out, unless the layer can go nowhere
                else.
        """
        allowed = self.plans.allowed[self._index(layer)]
        eligible = allowed & (rank < np.inf)
        eligible = np.where(eligible.any(axis=1, keepdims=True), eligible, allowed)
        missing_bytes = self.memory_with(layer) - self.plans.room_bytes
        fits = eligible & (missing_bytes <= 0)
        best_ranked = np.where(fits, np.minimum(rank, _WORST_FINITE_RANK), np.inf).argmin(axis=1)
        nearest_to_fitting = np.where(eligible, missing_bytes, np.inf).argmin(axis=1)
        return np.asarray(np.where(fits.any(axis=1), best_ranked, nearest_to_fitting))

    def place(self, layer: int | Integers, device: Integers) -> None:
        """Put the layer on ``device`` [row]."""
        taker, choice = (self._rows, device), (layer, self.plan_of_row, device)
        self._devices[self._rows, layer] = device
        self.load_s[taker] += self.plans.seconds[choice]
        self._held_bytes[taker] += self.plans.held_bytes[choice]
        self._peak_bytes[taker] = np.maximum(self._peak_bytes[taker], self.plans.peak_bytes[choice])

    def continue_from(self, rows: Integers) -> None:
        """Replace each row ``i`` by a copy of ``rows[i]``, which must belong to the same plan."""
        self._devices = self._devices[rows]
        self.load_s = self.load_s[rows]
        self._held_bytes = self._held_bytes[rows]
        self._peak_bytes = self._peak_bytes[rows]

    def _index(self, layer: int | Integers) -> int | tuple[int | Integers, Integers]:
        """What takes [row, device] out of a table of the plans."""
        if isinstance(layer, int) and self._rows_per_plan == 1:
            # This gives the same as the general index, but as a view, which is quicker.
            return layer
        return layer, self.plan_of_row
