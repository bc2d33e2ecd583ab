"""The reports on one design: each layer's part of its totals, and what fusion and the memory pool saved.

Here ``genes`` is a single row: the number of the device, and then that of each layer's option.
"""

from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.models.readers.layer_table import pruning_advice, risk
from moosearch.simulators.htp.costs import Conversions

from .stored import Costed

#: For each of a layer's parts, the column that gives it as a share of the design's total.
_SHARE_COLUMNS = {
    "latency_ms": "latency_share",
    "memory_mb": "memory_share",
    "size_mb": "size_share",
    "penalty": "penalty_share",
}


def layer_choices(costed: Costed, genes: Genes) -> list[dict[str, Any]]:
    """The design as a plan: a row for each layer, with its precision and its pruning level."""
    options = [costed.stored.options[choice] for choice in genes[1:].tolist()]
    return [
        {"layer": layer.layer_id, "precision": option.precision, "pruning": option.pruning}
        for layer, option in zip(costed.stored.table.layers, options, strict=True)
    ]


def layer_report(costed: Costed, genes: Genes) -> list[dict[str, Any]]:
    """The plan's rows, each with its layer's profile and its part of each total."""
    device, graph = int(genes[0]), costed.stored.graph
    columns = _parts_by_layer(costed, genes)
    for name, share_name in _SHARE_COLUMNS.items():
        columns[share_name] = columns[name] / (columns[name].sum() or 1.0)

    rows = layer_choices(costed, genes)
    for number, (row, layer) in enumerate(zip(rows, costed.stored.table.layers, strict=True)):
        row["type"] = layer.layer_type
        row["parameters"] = layer.param_count
        if graph is not None:
            row["flops"] = graph.layers[number].flops
        row["base_latency_ms"] = float(costed.costs.base_latency_ms[device, number])
        row["base_memory_mb"] = layer.base_memory_mb
        row["sensitivity"] = layer.sensitivity
        row["risk"] = risk(layer.sensitivity)
        row["pruning_advice"] = pruning_advice(layer.sensitivity)
        for name, column in columns.items():
            row[name] = float(column[number])
    return rows


def _parts_by_layer(costed: Costed, genes: Genes) -> dict[str, Floats]:
    """Each total as [layer]. A conversion is charged to the layer that writes the activation."""
    costs, device, choices = costed.costs, int(genes[0]), genes[1:]
    layers = np.arange(len(choices))
    parts = {
        "latency_ms": costs.latency_ms[device, layers, choices],
        "memory_mb": costs.memory_mb[layers, choices],
        "size_mb": costs.size_mb[layers, choices],
        "penalty": costs.penalty[layers, choices],
    }
    if costed.conversions is not None:
        np.add.at(parts["latency_ms"], costed.conversions.writer, _charges_ms(costed.conversions, genes))
    if costed.pool is not None:
        parts["memory_mb"] = parts["size_mb"] + costed.pool.blame_mb(choices)
    return parts


def savings_report(costed: Costed, genes: Genes, *, is_fused: bool) -> dict[str, Any]:
    """What conversions cost the design and, for a graph, what fusion and the memory pool saved it."""
    details: dict[str, Any] = {}
    if costed.conversions is not None:
        charges_ms = _charges_ms(costed.conversions, genes)
        details["conversions"] = {"count": int((charges_ms > 0).sum()), "latency_ms": float(charges_ms.sum())}
    savings, graph = costed.savings, costed.stored.graph
    if savings is None or graph is None:
        return details

    device, choices = int(genes[0]), genes[1:]
    layers = np.arange(len(choices))
    details["fusion"] = {
        "enabled": is_fused,
        "operations": graph.operations,
        "groups": graph.groups,
        "launches_saved": graph.operations - graph.groups,
        "traffic_saved_mb": float(savings.fused_traffic_mb[layers, choices].sum()),
        "latency_saved_ms": float(savings.fused_latency_ms[device, layers, choices].sum()),
    }
    unpooled_mb = float(savings.activations_mb[layers, choices].sum())
    peak_mb = unpooled_mb if costed.pool is None else float(costed.pool.peak_mb(choices[None])[0])
    details["memory_pool"] = {
        "enabled": costed.pool is not None,
        "allocations": graph.allocations,
        "reuses": graph.buffers - graph.allocations,
        "peak_mb": peak_mb,
        "saved_mb": unpooled_mb - peak_mb,
    }
    return details


def _charges_ms(conversions: Conversions, genes: Genes) -> Floats:
    """[activation]: the time of its conversions in the one design."""
    as_batch = genes[None]
    return np.asarray(conversions.charges_ms(as_batch[:, 0].astype(np.intp), as_batch[:, 1:])[0])
