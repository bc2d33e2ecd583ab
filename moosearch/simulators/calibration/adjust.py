"""Moving a calibration towards a user's own measurements, which may be few, and far from it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.calibration.fit import VENDOR_FREEDOM, fit, shifted
from moosearch.simulators.calibration.measurements import Measurement, ratios
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import Scope, parameters

#: Rows change only their own device, until this many devices of one vendor agree on a change.
DEVICES_OF_A_VENDOR = 3

#: A CPU's figures are estimates and its builds differ tenfold, so its starting values count for little.
_DEVICE_FREEDOM, _CPU_FREEDOM = 0.7, 4.0
#: How far each row may scale an accelerator's overall speed, as a logarithm. One row at most doubles it.
_REACH_PER_ROW = 0.35
_ARITHMETIC = {"arithmetic_share": -1, "attention_share": -1, "prefill_block_us": 1}
_TRAFFIC = {"bandwidth_share": -1, "kv_share": -1, "launch_us": 1, "step_us": 1, "sequence_us": 1}


def adjust(measurements: Sequence[Measurement], start: Calibration) -> Calibration:
    """First the overall speed moves to the median row, so that outliers stand out; then each parameter."""
    vendors = vendors_among(measurements)

    def freedom(entry: Measurement) -> dict[Scope, float]:
        own = {entry.scope: _CPU_FREEDOM if _is_cpu(entry) else _DEVICE_FREEDOM}
        if entry.scope[:2] not in vendors:
            return own
        return {entry.scope[:length]: times for length, times in VENDOR_FREEDOM.items()} | own

    groups: dict[Scope, list[Measurement]] = defaultdict(list)
    for entry in measurements:
        if entry.quantity != "power":
            groups[entry.scope[:2] if entry.scope[:2] in vendors else entry.scope].append(entry)
    scaled = shifted(start, {scope: _overall_shift(rows, scope, start) for scope, rows in groups.items()})
    return fit(measurements, scaled, freedom)


def vendors_among(measurements: Sequence[Measurement]) -> set[Scope]:
    """Each engine and vendor with enough devices measured to speak for the others."""
    devices: dict[Scope, set[Scope]] = defaultdict(set)
    for entry in measurements:
        devices[entry.scope[:2]].add(entry.scope)
    return {vendor for vendor, members in devices.items() if len(members) >= DEVICES_OF_A_VENDOR}


def _is_cpu(entry: Measurement) -> bool:
    return entry.deployment.device.vendor == "cpu"


def _overall_shift(rows: Sequence[Measurement], scope: Scope, start: Calibration) -> Floats:
    """Prefill scales the arithmetic, and the other rows scale the traffic and the overheads."""
    table, slowness = parameters(), -np.log(ratios(rows, start))
    is_prefill = np.array([entry.quantity == "prefill" for entry in rows])
    values = start.values(scope)
    scaled = values.copy()
    for signs, chosen in ((_ARITHMETIC, is_prefill), (_TRAFFIC, ~is_prefill)):
        # No change has a vote too, which keeps one wild row of two from deciding.
        votes = slowness[chosen] if chosen.any() else slowness
        reach = np.inf if _is_cpu(rows[0]) else _REACH_PER_ROW * (len(votes) + 1)
        change = np.clip(np.median(np.append(votes, 0.0) if len(votes) % 2 == 0 else votes), -reach, reach)
        for name, sign in signs.items():
            scaled[table.column[name]] *= np.exp(sign * change)
    inside = np.clip(
        scaled, np.minimum(values, 1.02 * table.least), np.maximum(values, 0.98 * table.greatest)
    )
    return table.unbounded(inside) - table.unbounded(values)
