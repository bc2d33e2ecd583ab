"""Reads what an HTP experiment names, and costs every option of every layer."""

from moosearch.arrays import NamedArrays
from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import resolve_hardware
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing, choose_pricing
from moosearch.models.readers.layer_table import is_layer_table, read_layer_table
from moosearch.search.configurable import Inputs
from moosearch.simulators.htp.costs import chain_conversions
from moosearch.simulators.htp.factors import BASE_PRECISION, factor_table
from moosearch.wording import notes as note_texts

from .network_inputs import network_inputs
from .settings import HTPSettings
from .stored import HTPInputs


def gather_inputs(settings: HTPSettings) -> Inputs:
    """All that a run stores, so that it never needs the model's file or the catalogues again."""
    with blame("hardware"):
        devices = resolve_hardware(settings.hardware)
    with blame("pricing"):
        pricing = choose_pricing(devices, settings.pricing)
    is_table = is_layer_table(settings.model)
    if settings.costs == "fitted" and (settings.factors or is_table):
        raise InputError('"fitted" costs need a graph, and take no factors.', "costs")
    if is_table:
        stored, arrays = _table_inputs(settings, devices, pricing)
    else:
        stored, arrays = network_inputs(settings, devices, pricing)
    stored.notes.extend([pricing.describe(), note_texts.POWER_IS_TDP])
    return Inputs.of(stored, arrays)


def _table_inputs(
    settings: HTPSettings, devices: list[Device], pricing: Pricing
) -> tuple[HTPInputs, NamedArrays]:
    """What a run stores for a table of layers, which is always costed by the factor table."""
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
    stored = HTPInputs(
        table=table,
        devices=devices,
        pricing=pricing,
        options=options,
        uncompressed=BASE_PRECISION,
        confidence=["uncalibrated"],
        errors=[{}],
        notes=[note_texts.layer_table_factors(are_given=bool(settings.factors))],
    )
    return stored, arrays
