"""Reads what an HTP experiment names, and costs every option of every layer."""

from typing import Any

from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import resolve_hardware
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing, choose_pricing
from moosearch.inputs.schema import validate
from moosearch.models.readers.layer_table import is_layer_table, read_layer_table
from moosearch.search.configurable import Inputs
from moosearch.simulators.htp.costs import chain_conversions
from moosearch.simulators.htp.factors import BASE_PRECISION, factor_table
from moosearch.simulators.htp.kernels import htp_formats

from .graph import graph_inputs
from .settings import HTPSettings
from .stored import HTPInputs


def uses_factors(settings: HTPSettings) -> bool:
    if settings.costs == "fitted" and (settings.factors or is_layer_table(settings.model)):
        raise InputError('"fitted" costs need a graph, and take no factors.', "costs")
    return is_layer_table(settings.model) or settings.costs == "factors" or settings.factors is not None


def widest_keys(keys: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """``keys`` with every option allowed, and the pruning level to which they had narrowed it, if to one."""
    settings = validate(HTPSettings, {key: keys[key] for key in keys if key in HTPSettings.model_fields})
    widest = (
        {"precisions": None, "pruning": None}
        if uses_factors(settings)
        else {"precisions": list(htp_formats())}
    )
    return keys | widest, settings.pruning[0] if settings.pruning and len(settings.pruning) == 1 else None


def gather_inputs(settings: HTPSettings) -> Inputs:
    with blame("hardware"):
        devices = resolve_hardware(settings.hardware)
    with blame("pricing"):
        pricing = choose_pricing(devices, settings.pricing)
    by_factors = uses_factors(settings)
    if is_layer_table(settings.model):
        stored, arrays = _table_inputs(settings, devices, pricing)
    else:
        stored, arrays = graph_inputs(settings, devices, pricing, by_factors)
    stored.notes.extend([pricing.describe(), "Power is the device's TDP."])
    return Inputs.of(stored, arrays)


def _table_inputs(
    settings: HTPSettings, devices: list[Device], pricing: Pricing
) -> tuple[HTPInputs, dict[str, Any]]:
    settings.refuse_changed(settings.graph_keys, "is for a graph. A layer table gives its own figures.")
    if len(devices) > 1:
        raise InputError(
            f"a layer table's latencies hold for one device, not {len(devices)}. Name one, or give a graph.",
            "hardware",
        )
    if settings.conversions is True:
        raise InputError(
            'a layer table has no activations. Give the milliseconds of each, like "conversions: 0.05".',
            "conversions",
        )
    with blame("model"):
        table = read_layer_table(settings.model)
    with blame("factors"):
        factors = factor_table(settings.factors)
    options = factors.options(settings.precisions, settings.pruning)
    arrays = factors.costs(table, options).to_arrays()
    if settings.conversions:
        arrays |= chain_conversions(len(table.layers), options, settings.conversions).to_arrays()
    notes = [
        f"Latency, memory and accuracy are estimates: the layer table's figures times "
        f"{'your' if settings.factors else 'the default'} factors, which were not checked against a device."
    ]
    return HTPInputs(table, devices, pricing, options, BASE_PRECISION, ["uncalibrated"], [{}], notes), arrays
