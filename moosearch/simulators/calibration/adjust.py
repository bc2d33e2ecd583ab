"""Moving a calibration towards a user's own measurements, which may be few, and far from it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.calibration.fit import VENDOR_FREEDOM, Fit, shifted, spread_of
from moosearch.simulators.calibration.measurements import Measurement, ratios
from moosearch.simulators.calibration.solver import Group
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import Scope, kind_of, parameters

#: Rows change only their own device, until this many devices of one vendor agree on a change.
DEVICES_OF_A_VENDOR = 3

#: A CPU's figures are estimates and its builds differ tenfold, so its starting values count for little.
_DEVICE_FREEDOM, _CPU_FREEDOM = 0.7, 4.0
#: How far each row may scale an accelerator's overall speed, as a logarithm. One row at most doubles it.
_REACH_PER_ROW = 0.35
_OF_THE_LINK = ("stream_share", "handover_us")
_ARITHMETIC = {"arithmetic_share": -1, "attention_share": -1, "prefill_block_us": 1, "convert_ns": 1}
_OVERHEADS = ("launch_us", "unfused_us", "step_us", "sequence_us", "quantise_us", "routing_us", "scan_us")
_TRAFFIC = {"bandwidth_share": -1, "kv_share": -1} | dict.fromkeys(_OVERHEADS, 1)
#: A build is taken to have BLAS if that leaves at most this share of the misses, as a sum of their sizes.
_MISSES_LEFT_BY_BLAS = 0.8


def adjust(measurements: Sequence[Measurement], start: Calibration) -> Calibration:
    """``start``, moved towards ``measurements``.

    On a CPU, a build with BLAS converts the weights to floats in every large pass, and others do not. Where
    the rows could tell, they are fitted with and without that cost, and it is kept if it clearly helps.
    """
    plain = _moved(measurements, start)
    convert_ns = parameters().column["convert_ns"]
    undecided = [
        scope for scope in _scopes_that_could_show_blas(measurements) if not start.values(scope)[convert_ns]
    ]
    if not undecided:
        return plain
    switched_on = {"convert_ns": float(parameters().start[convert_ns])}
    settings = {scope: {**start.settings.get(scope, {}), **switched_on} for scope in undecided}
    with_blas = _moved(measurements, replace(start, settings={**start.settings, **settings}))
    rows = [entry for entry in measurements if entry.scope in undecided]
    plain_misses, blas_misses = (np.abs(np.log(ratios(rows, fit))).sum() for fit in (plain, with_blas))
    return with_blas if blas_misses < _MISSES_LEFT_BY_BLAS * plain_misses else plain


def _scopes_that_could_show_blas(measurements: Sequence[Measurement]) -> list[Scope]:
    """Those with prompt passes of several sizes, which tell a cost of a pass from that of its tokens."""
    sizes: dict[Scope, set[int]] = defaultdict(set)
    for entry in measurements:
        engine, deployment = entry.subject.engine, entry.deployment
        least_tokens = engine.traits.back_end(deployment.device).least_blas_tokens
        prompts = deployment.batch if entry.workload.output_tokens == 1 else 1
        pass_tokens = min(prompts * entry.workload.prompt_tokens, engine.pass_tokens(deployment))
        if least_tokens and pass_tokens >= least_tokens and entry.quantity in ("prefill", "request"):
            sizes[entry.scope].add(pass_tokens)
    return [scope for scope, found in sizes.items() if len(found) > 1]


def _moved(measurements: Sequence[Measurement], start: Calibration) -> Calibration:
    """First the overall speed moves to the median row, so that outliers stand out; then each parameter."""
    vendors = vendors_among(measurements)

    def freedom(entry: Measurement, scope: Scope) -> dict[Group, Floats]:
        spread, own = spread_of(power=entry.quantity == "power"), _own_scope(entry, scope)
        if entry.case == "offloaded" and scope[1] != "cpu":
            # Such a row is mostly the host's time. It says nothing of a model that the device holds whole.
            stays = tuple(name for name in parameters().column if name not in _OF_THE_LINK)
            return {Group((own,)): _CPU_FREEDOM * spread_of(power=False, leaving=stays)}
        groups = {Group((own,)): (_CPU_FREEDOM if scope[1] == "cpu" else _DEVICE_FREEDOM) * spread}
        if entry.case == "dense" and scope[:2] in vendors:
            groups |= {Group((scope[:length],)): times * spread for length, times in VENDOR_FREEDOM.items()}
        return groups

    by_scope: dict[Scope, list[Measurement]] = defaultdict(list)
    for entry in measurements:
        if entry.quantity != "power":
            *_, scope = entry.operations
            is_wide = entry.case == "dense" and scope[:2] in vendors
            by_scope[scope[:2] if is_wide else _own_scope(entry, scope)].append(entry)
    # A narrow scope adds to what the wider ones have moved.
    for scope in sorted(by_scope, key=len):
        start = shifted(start, {scope: _overall_shift(by_scope[scope], scope, start)})
    return Fit(measurements, start, freedom).calibration


def _own_scope(entry: Measurement, scope: Scope) -> Scope:
    """Every model has dense parts, so a dense one speaks for all. Another speaks only for its own kind."""
    return scope[:-1] if kind_of(entry.subject.model) == "dense" else scope


def vendors_among(measurements: Sequence[Measurement]) -> set[Scope]:
    """Each engine and vendor with enough devices measured to speak for the others."""
    devices: dict[Scope, set[Scope]] = defaultdict(set)
    for entry in measurements:
        if entry.case == "dense":
            devices[entry.scope[:2]].add(entry.scope)
    return {vendor for vendor, members in devices.items() if len(members) >= DEVICES_OF_A_VENDOR}


def _overall_shift(rows: Sequence[Measurement], scope: Scope, start: Calibration) -> Floats:
    """Prefill scales the arithmetic, and the other rows scale the traffic and the overheads."""
    table, slowness = parameters(), -np.log(ratios(rows, start))
    is_prefill = np.array([entry.quantity == "prefill" for entry in rows])
    # Within a vendor, it is the values of the devices that were measured that have to scale.
    values = np.mean([start.values(entry.scope if len(scope) == 2 else scope) for entry in rows], 0)
    scaled = values.copy()
    for signs, chosen in ((_ARITHMETIC, is_prefill), (_TRAFFIC, ~is_prefill)):
        # No change has a vote too, which keeps one wild row of two from deciding.
        votes = slowness[chosen] if chosen.any() else slowness
        reach = np.inf if scope[1] == "cpu" else _REACH_PER_ROW * (len(votes) + 1)
        change = np.clip(np.median(np.append(votes, 0.0) if len(votes) % 2 == 0 else votes), -reach, reach)
        for name, sign in signs.items():
            scaled[table.column[name]] *= np.exp(sign * change)
    inside = np.clip(
        scaled, np.minimum(values, 1.02 * table.least), np.maximum(values, 0.98 * table.greatest)
    )
    return table.unbounded(inside) - table.unbounded(values)
