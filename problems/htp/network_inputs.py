"""Costs every option of every layer of an ONNX graph or a language model, and derives its layer table.

There are two kinds of costs. *Fitted* costs come from the network's simulator, in the HTP's own formats.
Costs *by factors* scale the simulator's FP16 by the factor table, which also has pruning levels. Two anchors
tie the table to the simulator: its default FP16 is the simulator's FP16, and its default INT8 costs a layer
as much accuracy as W8A8 does.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.arrays import Floats, NamedArrays
from moosearch.design.formats import Format
from moosearch.errors import InputError, blame
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing
from moosearch.inputs.names import fold, match
from moosearch.models.readers.layer_table import Layer, LayerTable
from moosearch.models.readers.onnx_graph import is_onnx
from moosearch.simulators.htp.costs import NO_PRUNING, GraphCosts, Option
from moosearch.simulators.htp.dataflow import Dataflow
from moosearch.simulators.htp.factors import BASE_BYTES_PER_PARAMETER, BASE_PRECISION, Factor, factor_table
from moosearch.simulators.htp.kernels import (
    FITTED_PRECISIONS,
    UNCOMPRESSED,
    activation_element_bytes,
    htp_formats,
    uncompressed_format,
)
from moosearch.wording import notes as note_texts

from .graph import OnnxNetwork
from .language import LanguageNetwork
from .network import Network, Trust
from .settings import HTPSettings
from .stored import HTPInputs, LayerMembers, Structure


@dataclass(frozen=True)
class _Offer:
    """The options that every layer is offered, with their costs."""

    options: list[Option]
    costs: GraphCosts
    #: The precision that stands for no compression, and its costs as a single option.
    uncompressed: str
    base: GraphCosts
    #: For each option, the name of its activations' type, and the size of one element of that.
    activation_types: list[str]
    element_bytes: list[float]
    trust: Trust


def network_inputs(
    settings: HTPSettings, devices: list[Device], pricing: Pricing
) -> tuple[HTPInputs, NamedArrays]:
    """What a run stores for the ONNX graph or the language model of ``settings``."""
    if not settings.memory_pool:
        settings.refuse_changed(["pool_cap_mb"], "needs the memory pool, which is switched off.")
    is_graph_file = is_onnx(settings.model)
    network = OnnxNetwork(settings, devices) if is_graph_file else LanguageNetwork(settings, devices)
    flow = network.flow

    w8a8_penalty = network.penalties([htp_formats()["W8A8"]])[:, 0]
    sensitivity = w8a8_penalty / factor_table().precisions["INT8"].penalty
    if settings.uses_factors():
        offer = _offer_by_factors(settings, network, sensitivity)
    else:
        offer = _fitted_offer(settings, network)

    layer_costs = replace(offer.costs.layers, base_latency_ms=offer.base.layers.latency_ms[:, :, 0])
    arrays = replace(offer.costs, layers=layer_costs).to_arrays()
    if settings.conversions:
        each_ms = None if settings.conversions is True else settings.conversions
        arrays |= flow.conversions(devices, offer.activation_types, offer.element_bytes, each_ms).to_arrays()

    structure = _structure(flow, offer.base, is_onnx=is_graph_file)
    stored = HTPInputs(
        table=_layer_table(flow, offer.base, sensitivity),
        devices=devices,
        pricing=pricing,
        options=offer.options,
        uncompressed=offer.uncompressed,
        confidence=offer.trust.confidence,
        errors=offer.trust.errors,
        notes=[
            *offer.trust.notes,
            *network.accuracy_notes,
            *flow.graph.notes,
            *_optimisation_notes(settings, offer.base, structure),
        ],
        graph=structure,
        penalty_is_kl=not is_graph_file,
        warnings=list(flow.graph.warnings),
        runtime_mb=network.runtime_mb,
    )
    return stored, arrays


def match_precision(name: str, known: Collection[str]) -> str:
    """The one of ``known`` that ``name`` spells, with advice for a precision that only the factors have."""
    is_known = fold(name) in map(fold, known)
    is_in_factor_table = fold(name) in map(fold, factor_table().precisions)
    if is_in_factor_table and not is_known:
        raise InputError(
            f'{name} is in the factor table: set "costs: factors", or choose from {", ".join(known)}.'
        )
    return match(name, known, "precision")


def _fitted_offer(settings: HTPSettings, network: Network) -> _Offer:
    formats = _fitted_formats(settings)
    return _Offer(
        options=[Option(fmt.name) for fmt in formats],
        costs=network.costs(formats),
        uncompressed=UNCOMPRESSED,
        base=network.costs([uncompressed_format()]),
        activation_types=[fmt.activations or "float" for fmt in formats],
        element_bytes=[activation_element_bytes(fmt) for fmt in formats],
        trust=network.trust(formats),
    )


def _fitted_formats(settings: HTPSettings) -> list[Format]:
    """The formats that the config names, from the least compressed to the most."""
    if any(fold(level) != fold(NO_PRUNING) for level in settings.pruning or ()):
        raise InputError('pruning needs the factor table: set "costs: factors".', "pruning")
    with blame("precisions"):
        chosen = {match_precision(name, htp_formats()) for name in settings.precisions or FITTED_PRECISIONS}
    return [fmt for name, fmt in htp_formats().items() if name in chosen]


def _offer_by_factors(settings: HTPSettings, network: Network, sensitivity: Floats) -> _Offer:
    with blame("factors"):
        table = factor_table(settings.factors)
    options = table.options(settings.precisions, settings.pruning)
    fp16_costs = network.costs([uncompressed_format()])

    fp16_trust = network.trust([uncompressed_format()])
    return _Offer(
        options=options,
        costs=_scaled(fp16_costs, [table.of(option) for option in options], sensitivity),
        uncompressed=BASE_PRECISION,
        base=_scaled(fp16_costs, [factor_table().of(Option(BASE_PRECISION))], sensitivity),
        activation_types=[option.precision for option in options],
        element_bytes=[
            BASE_BYTES_PER_PARAMETER * table.precisions[option.precision].memory for option in options
        ],
        trust=Trust(
            confidence=["uncalibrated" for _ in fp16_trust.confidence],
            errors=[{} for _ in fp16_trust.errors],
            notes=[*fp16_trust.notes, note_texts.FACTORS_UNCHECKED],
        ),
    )


def _scaled(fp16_costs: GraphCosts, factors: Sequence[Factor], sensitivity: Floats) -> GraphCosts:
    """The costs of options with these ``factors``, which are relative to FP32 as in the factor table."""
    fp16 = factor_table().precisions[UNCOMPRESSED]
    return fp16_costs.scaled(
        latency=np.array([factor.latency / fp16.latency for factor in factors]),
        memory=np.array([factor.memory / fp16.memory for factor in factors]),
        penalty=np.outer(sensitivity, [factor.penalty for factor in factors]),
    )


def _layer_table(flow: Dataflow, base: GraphCosts, sensitivity: Floats) -> LayerTable:
    """The network as a user's table of layers would describe it, on the first device."""
    rows = [
        Layer(
            layer_id=layer.name,
            layer_type=layer.layer_type,
            base_latency_ms=float(base.layers.latency_ms[0, number, 0]),
            base_memory_mb=float(base.layers.memory_mb[number, 0]),
            sensitivity=float(sensitivity[number]),
            param_count=layer.parameters,
        )
        for number, layer in enumerate(flow.layers)
    ]
    return LayerTable(flow.graph.name, tuple(rows))


def _structure(flow: Dataflow, base: GraphCosts, *, is_onnx: bool) -> Structure:
    buffer_count = sum(len(layer.activations) for layer in flow.layers)
    members = [
        LayerMembers(
            flops=round(sum(operation.flops for operation in layer.operations)),
            matrices=layer.matrices,
            activations=layer.quantised_activations,
        )
        for layer in flow.layers
    ]
    return Structure(
        is_onnx=is_onnx,
        operations=len(flow.graph.operations),
        groups=len(flow.groups),
        buffers=buffer_count,
        allocations=buffer_count if base.pool is None else len(base.pool.slot_starts),
        layers=members,
    )


def _optimisation_notes(settings: HTPSettings, base: GraphCosts, structure: Structure) -> list[str]:
    """What fusion and the memory pool save the uncompressed network on the first device."""
    notes = []
    if settings.fusion:
        saved_ms = base.savings.fused_latency_ms[0, :, 0].sum()
        saved_mb = base.savings.fused_traffic_mb[:, 0].sum()
        notes.append(
            note_texts.fusion_savings(
                structure.operations, structure.groups, saved_ms=saved_ms, saved_mb=saved_mb
            )
        )
    else:
        notes.append(note_texts.FUSION_OFF)
    if settings.memory_pool:
        pooled_mb = (base.layers.memory_mb - base.layers.size_mb)[:, 0].sum()
        unpooled_mb = base.savings.activations_mb[:, 0].sum()
        notes.append(
            note_texts.pool_savings(
                structure.buffers, structure.allocations, pooled_mb=pooled_mb, unpooled_mb=unpooled_mb
            )
        )
    else:
        notes.append(note_texts.POOL_OFF)
    if not settings.conversions:
        notes.append(note_texts.CONVERSIONS_FREE)
    return notes
