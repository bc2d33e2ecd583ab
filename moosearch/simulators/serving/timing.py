"""Adds the time and the energy of operations up, cell by cell."""

from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats
from moosearch.hardware.device import Device
from moosearch.simulators.serving import roofline
from moosearch.simulators.serving.cells import Cells
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import Scope, scope_of
from moosearch.simulators.serving.roofline import Operations

#: The totals that follow from operations. Joules are for one request.
TIMED = ("ttft_ms", "tpot_ms", "joules")


class Timer:
    """Times the operations of one model on one engine.

    ``overrides`` replace some of the calibration's parameters, by their names.
    """

    def __init__(self, cells: Cells, calibration: Calibration, **overrides: float) -> None:
        self._cells, self._calibration, self._overrides = cells, calibration, overrides
        self._values: dict[Scope, roofline.Values] = {}

    def timed(self, groups: Sequence[Operations], device: Device, batches: int) -> Floats:
        """[total, batch, cell]."""
        values, table = self._values_on(device), np.zeros((batches, len(TIMED), self._cells.fixed + 1))
        for group in groups:
            seconds, working_s = roofline.run(group, values)
            factors = (
                1e3 * group.runs_in_ttft,
                1e3 * group.runs_in_tpot,
                values["idle_power"] * group.waiting_w,
            )
            # Each product sums over the kinds of pass.
            figures = np.concatenate(factors, axis=2).swapaxes(1, 2) @ seconds
            figures[:, 2:] += group.working_w.swapaxes(1, 2) @ working_s
            table[:, :, group.cell] += figures
        return table.swapaxes(0, 1)

    def _values_on(self, device: Device) -> roofline.Values:
        scope = scope_of(self._cells.engine.name, device, self._cells.model)
        if scope not in self._values:
            self._values[scope] = roofline.Values(self._calibration.values(scope)[None])
            self._values[scope].update(self._overrides)
        return self._values[scope]
