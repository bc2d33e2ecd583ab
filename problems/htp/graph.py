"""The layer table of an HTP experiment, derived from an ONNX graph or a language model."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.accuracy.graph_sensitivity import GraphSensitivity, graph_prior, read_graph_profile
from moosearch.accuracy.prior import load_sensitivity
from moosearch.arrays import Floats
from moosearch.design.engines import load_engine
from moosearch.design.formats import Format
from moosearch.errors import InputError, blame
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import Pricing
from moosearch.inputs.names import fold, match
from moosearch.inputs.schema import validate
from moosearch.models.graph import Graph
from moosearch.models.language import LanguageModel
from moosearch.models.language_graph import language_graph
from moosearch.models.load import load_language_model
from moosearch.models.readers.layer_table import MAX_LAYERS, Layer, LayerTable
from moosearch.models.readers.onnx_graph import is_onnx, read_onnx_graph
from moosearch.simulators.htp.costs import NO_PRUNING, Option
from moosearch.simulators.htp.factors import BASE_BYTES_PER_PARAMETER, BASE_PRECISION, factor_table
from moosearch.simulators.htp.fusion import BUILT_IN_PATTERNS, fuse
from moosearch.simulators.htp.graph_costs import GraphCosts, GraphSimulator
from moosearch.simulators.htp.kernels import (
    FITTED_PRECISIONS,
    UNCOMPRESSED,
    activation_element_bytes,
    built_in_efficiencies,
    built_in_fit,
    htp_formats,
)
from moosearch.simulators.htp.layers import GraphLayer, divide
from moosearch.simulators.htp.tiles import has_attention

from .settings import HTPSettings
from .stored import HTPInputs, LayerMembers, Structure

Penalty = Callable[[GraphLayer, Format], float]


def graph_inputs(
    settings: HTPSettings, devices: list[Device], pricing: Pricing, by_factors: bool
) -> tuple[HTPInputs, dict[str, Any]]:
    graph, language_model = _read_graph(settings)
    simulator = _simulator(settings, graph.without_views(), devices, matrices_only=language_model is not None)
    layers = simulator.layers
    with blame("sensitivity"):
        penalty, accuracy_notes = (
            _language_penalty(settings, language_model) if language_model else _onnx_penalty(settings, layers)
        )
    # On the factor table's scale, so that its INT8 costs a layer what W8A8 does.
    int8_penalty = factor_table().precisions["INT8"].penalty
    sensitivity = np.array([penalty(layer, htp_formats()["W8A8"]) / int8_penalty for layer in layers])
    base = simulator.costs([htp_formats()[UNCOMPRESSED]], np.zeros((len(layers), 1)))
    if by_factors:
        options, costs, widths = _by_factors(settings, base, sensitivity)
        types = [option.precision for option in options]
        base = _by_factors(
            validate(HTPSettings, {"model": settings.model, "precisions": BASE_PRECISION}), base, sensitivity
        )[1]
    else:
        formats = _fitted_formats(settings)
        options = [Option(fmt.name) for fmt in formats]
        costs = simulator.costs(
            formats, np.array([[penalty(layer, fmt) for fmt in formats] for layer in layers])
        )
        types = [fmt.activations or "float" for fmt in formats]
        widths = [activation_element_bytes(fmt) for fmt in formats]

    arrays = replace(costs.layers, base_latency_ms=base.layers.latency_ms[:, :, 0]).to_arrays()
    arrays |= costs.savings.to_arrays() | (costs.pool.to_arrays() if costs.pool else {})
    if settings.conversions:
        each_ms = None if settings.conversions is True else settings.conversions
        arrays |= simulator.conversions(types, widths, each_ms, built_in_efficiencies()).to_arrays()
    structure = _structure(simulator, base, is_onnx=language_model is None)
    confidence, errors, notes = _trust(devices, by_factors, simulator.graph, is_onnx=language_model is None)
    notes += [*accuracy_notes, *graph.notes, *_optimisation_notes(settings, base, structure)]
    table = _layer_table(graph.name, layers, base, sensitivity)
    study = (options, BASE_PRECISION if by_factors else UNCOMPRESSED, confidence, errors, notes)
    is_language = language_model is not None
    return HTPInputs(table, devices, pricing, *study, structure, is_language, list(graph.warnings)), arrays


def _read_graph(settings: HTPSettings) -> tuple[Graph, LanguageModel | None]:
    if is_onnx(settings.model):
        settings.refuse_changed(
            ["prompt_tokens"], 'is for a language model. Size this one with "dimensions".'
        )
        with blame("model"):
            return read_onnx_graph(settings.model, settings.dimensions), None
    settings.refuse_changed(["dimensions"], 'is for an ONNX model. Size this one with "prompt_tokens".')
    with blame("model"):
        model = load_language_model(settings.model)
    if settings.prompt_tokens > model.max_context:
        raise InputError(f"{model.name} takes at most {model.max_context:,} tokens.", "prompt_tokens")
    note = (
        f"A request is one pass over {settings.prompt_tokens:,} tokens. For whole replies, use "
        '"problem: serving" with "engine: qnn".'
    )
    return replace(language_graph(model, settings.prompt_tokens), notes=(note,)), model


def _simulator(
    settings: HTPSettings, graph: Graph, devices: list[Device], matrices_only: bool
) -> GraphSimulator:
    if not settings.memory_pool:
        settings.refuse_changed(["pool_cap_mb"], "needs the memory pool, which is switched off.")
    with blame("fusion_patterns"):
        groups = fuse(
            graph, (*BUILT_IN_PATTERNS, *(settings.fusion_patterns or ())) if settings.fusion else ()
        )
    layers = divide(graph, groups, matrices_only=matrices_only)
    if len(layers) > MAX_LAYERS:
        raise InputError(f"{len(layers):,} layers are more than the limit of {MAX_LAYERS:,}.", "model")
    return GraphSimulator(graph, groups, layers, devices, built_in_efficiencies(), settings.memory_pool)


def onnx_sensitivity(model: str, profile: str | None, layers: Sequence[GraphLayer]) -> GraphSensitivity:
    """From ``profile``, or else the prior."""
    matrices = [name for layer in layers for name in layer.matrices]
    activations = [name for layer in layers for name in layer.quantised_activations]
    if profile is None:
        return graph_prior(matrices, activations)
    return read_graph_profile(profile, model, matrices, activations)


def _onnx_penalty(settings: HTPSettings, layers: Sequence[GraphLayer]) -> tuple[Penalty, list[str]]:
    known = onnx_sensitivity(settings.model, settings.sensitivity, layers)
    return lambda layer, fmt: known.penalty(fmt, layer.matrices, layer.quantised_activations), known.notes


def _language_penalty(settings: HTPSettings, model: LanguageModel) -> tuple[Penalty, list[str]]:
    known = load_sensitivity(model, load_engine("qnn"), settings.sensitivity)
    tensors = {tensor.name: tensor for tensor in model.tensors}
    notes = [*known.notes, "The penalty is 100 times the KL divergence."]
    return lambda layer, fmt: 100 * known.tensor_kl(tensors[layer.name], fmt), notes


def _fitted_formats(settings: HTPSettings) -> list[Format]:
    if any(fold(level) != fold(NO_PRUNING) for level in settings.pruning or ()):
        raise InputError('pruning needs the factor table: set "costs: factors".', "pruning")
    with blame("precisions"):
        chosen = {match_precision(name, htp_formats()) for name in settings.precisions or FITTED_PRECISIONS}
    return [fmt for name, fmt in htp_formats().items() if name in chosen]


def match_precision(name: str, known: Collection[str]) -> str:
    """As `match`, with advice for a precision that only the factor table has."""
    if fold(name) not in map(fold, known) and fold(name) in map(fold, factor_table().precisions):
        raise InputError(
            f'{name} is in the factor table: set "costs: factors", or choose from {", ".join(known)}.'
        )
    return match(name, known, "precision")


def _by_factors(
    settings: HTPSettings, base: GraphCosts, sensitivity: Floats
) -> tuple[list[Option], GraphCosts, list[float]]:
    """The options, their costs, and their activations' bytes. The default table's FP16 is the fitted FP16."""
    with blame("factors"):
        table = factor_table(settings.factors)
    options = table.options(settings.precisions, settings.pruning)
    factors, anchor = [table.of(option) for option in options], factor_table().precisions[UNCOMPRESSED]
    costs = base.scaled(
        np.array([factor.latency / anchor.latency for factor in factors]),
        np.array([factor.memory / anchor.memory for factor in factors]),
        np.outer(sensitivity, [factor.penalty for factor in factors]),
    )
    return options, costs, [BASE_BYTES_PER_PARAMETER * table.precisions[o.precision].memory for o in options]


def _layer_table(
    name: str, layers: Sequence[GraphLayer], base: GraphCosts, sensitivity: Floats
) -> LayerTable:
    figures = np.column_stack([base.layers.latency_ms[0, :, 0], base.layers.memory_mb[:, 0], sensitivity])
    rows = zip(layers, figures.tolist(), strict=True)
    return LayerTable(
        name,
        tuple(
            Layer(layer.name, layer.layer_type, ms, mb, s, layer.parameters) for layer, (ms, mb, s) in rows
        ),
    )


def _structure(simulator: GraphSimulator, base: GraphCosts, is_onnx: bool) -> Structure:
    buffers = sum(len(layer.activations) for layer in simulator.layers)
    allocations = len(base.pool.slot_starts) if base.pool else buffers
    members = [
        LayerMembers(round(sum(op.flops for op in own.operations)), own.matrices, own.quantised_activations)
        for own in simulator.layers
    ]
    return Structure(
        is_onnx, len(simulator.graph.operations), len(simulator.groups), buffers, allocations, members
    )


def _trust(
    devices: list[Device], by_factors: bool, graph: Graph, is_onnx: bool
) -> tuple[list[str], list[dict[str, float]], list[str]]:
    """Each device's confidence and typical errors, and the notes that explain them."""
    fit = built_in_fit()
    notes = [
        f"Latency is an estimate from a fit to {fit['networks']} networks. With each family left out in "
        f"turn, it was off by {fit['median_error']:.0%} at the median, by under "
        f"{fit['error_of_nine_in_ten']:.0%} nine times in ten, and by {fit['worst_error']:.0%} at worst. "
        "Only whole networks in one precision were measured, and none with 4-bit weights.",
        "Memory is weights and activations, without the runtime's own.",
    ]
    unfitted = [device.name for device in devices if device.id not in fit["devices"]]
    if unfitted := unfitted + ["a language model"] * (not is_onnx):
        notes.append(f"The fit has no measurement of {', '.join(unfitted)}.")
    if by_factors:
        notes.append(
            "Costs are the FP16 estimate times the factors, which were not checked against a device."
        )
    fitted = [device.id in fit["devices"] and is_onnx and not by_factors for device in devices]
    error = fit["median_error_with_attention" if has_attention(graph) else "median_error_without_attention"]
    errors = dict.fromkeys(("latency", "throughput", "cost", "energy"), error)
    confidence = ["inferred" if is_fitted else "uncalibrated" for is_fitted in fitted]
    return confidence, [errors if is_fitted else {} for is_fitted in fitted], notes


def _optimisation_notes(settings: HTPSettings, base: GraphCosts, structure: Structure) -> list[str]:
    fusion, pool = "Fusion is switched off.", "The memory pool is switched off: every activation is kept."
    if settings.fusion:
        fusion = (
            f"Fusion runs {structure.operations:,} operations as {structure.groups:,} groups. "
            f"Uncompressed, that saves {base.savings.fused_latency_ms[0, :, 0].sum():.3g} ms and "
            f"{base.savings.fused_traffic_mb[:, 0].sum():,.1f} MB of traffic."
        )
    if base.pool:
        peak_mb = (base.layers.memory_mb - base.layers.size_mb)[:, 0].sum()
        pool = (
            f"The memory pool holds {structure.buffers:,} activations in {structure.allocations:,} "
            f"buffers. Uncompressed, that is {peak_mb:,.1f} MB in place of "
            f"{base.savings.activations_mb[:, 0].sum():,.1f} MB."
        )
    free = (
        []
        if settings.conversions
        else ['Changes of precision are free; "conversions: true" charges for them.']
    )
    return [fusion, pool, *free]
