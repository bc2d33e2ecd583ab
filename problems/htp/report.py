"""The labels of HTP designs, each layer's report, and what fusion and the memory pool saved."""

from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes
from moosearch.design.mix import largest_shares
from moosearch.models.readers.layer_table import pruning_advice, risk

from .stored import Costed

# A large front of a deep network is labelled in slices, to hold the memory down.
_CELLS_PER_SLICE = 2_000_000


def design_labels(costed: Costed, genes: Genes) -> dict[str, list[Any]]:
    options, choices, count = costed.stored.options, genes[:, 1:], len(genes)
    slices = np.array_split(choices, 1 + choices.size // _CELLS_PER_SLICE)
    kept, size_mb = map(np.concatenate, zip(*(_weights(costed, rows) for rows in slices), strict=True))
    precisions = sorted({option.precision for option in options}, reverse=True)
    by_precision = kept @ np.array(
        [[o.precision == name for name in precisions] for o in options], dtype=float
    )
    parameters = kept.sum(axis=1)
    bits = (8e6 * size_mb / np.maximum(parameters, 1)).round(2).tolist()
    devices = [costed.stored.devices[index] for index in genes[:, 0].tolist()]
    confidence = costed.stored.confidence
    return {
        "name": [
            f"{costed.stored.table.name}-{b:.1f}bit-{d.short_name}"
            for b, d in zip(bits, devices, strict=True)
        ],
        "model": [costed.stored.table.name] * count,
        "engine": ["qnn"] * count,
        "hardware": [device.id for device in devices],
        "devices": [1] * count,
        "batch": [1] * count,
        "bits": bits,
        "parameters": np.rint(parameters).astype(np.int64).tolist(),
        "mix": largest_shares(precisions, by_precision, most=len(precisions)),
        "confidence": [confidence[index] for index in genes[:, 0].tolist()],
    }


def _weights(costed: Costed, choices: Genes) -> tuple[Floats, Floats]:
    """The parameters that are kept, as [design, option], and each design's size."""
    count, options = len(choices), costed.stored.options
    parameters = np.array([layer.param_count for layer in costed.stored.table.layers], dtype=float)
    cells = choices + len(options) * np.arange(count)[:, None]
    by_option = np.bincount(cells.ravel(), np.tile(parameters, count), count * len(options))
    kept = by_option.reshape(count, len(options)) * [option.kept for option in options]
    return kept, costed.costs.size_mb[np.arange(len(parameters)), choices].sum(axis=1)


def layer_choices(costed: Costed, genes: Genes) -> list[dict[str, Any]]:
    options = (costed.stored.options[choice] for choice in genes[1:].tolist())
    return [
        {"layer": layer.layer_id, "precision": option.precision, "pruning": option.pruning}
        for layer, option in zip(costed.stored.table.layers, options, strict=True)
    ]


def layer_report(costed: Costed, genes: Genes) -> list[dict[str, Any]]:
    """Each layer's choice, its profile, and its part of each total."""
    costs, device, choices = costed.costs, int(genes[0]), genes[1:]
    chosen = np.arange(len(choices)), choices
    parts = {
        "latency_ms": costs.latency_ms[device][chosen],
        "memory_mb": costs.memory_mb[chosen],
        "size_mb": costs.size_mb[chosen],
        "penalty": costs.penalty[chosen],
    }
    if costed.conversions is not None:
        np.add.at(parts["latency_ms"], costed.conversions.writer, _charges_ms(costed, genes))
    if costed.pool is not None:
        parts["memory_mb"] = parts["size_mb"] + costed.pool.blame_mb(choices)
    shares = {f"{name.partition('_')[0]}_share": part / (part.sum() or 1.0) for name, part in parts.items()}
    plan = layer_choices(costed, genes)
    members = costed.stored.graph and costed.stored.graph.layers
    return [
        {
            **plan[index],
            "type": layer.layer_type,
            "parameters": layer.param_count,
            **({"flops": members[index].flops} if members else {}),
            "base_latency_ms": float(costs.base_latency_ms[device, index]),
            "base_memory_mb": layer.base_memory_mb,
            "sensitivity": layer.sensitivity,
            "risk": risk(layer.sensitivity),
            "pruning_advice": pruning_advice(layer.sensitivity),
            **{name: float(column[index]) for name, column in (parts | shares).items()},
        }
        for index, layer in enumerate(costed.stored.table.layers)
    ]


def savings_report(costed: Costed, genes: Genes, fusion: bool) -> dict[str, Any]:
    """What conversions cost this design, and for a graph what fusion and the memory pool saved."""
    details: dict[str, Any] = {}
    if costed.conversions is not None:
        charges_ms = _charges_ms(costed, genes)
        details["conversions"] = {"count": int((charges_ms > 0).sum()), "latency_ms": float(charges_ms.sum())}
    savings, graph, choices = costed.savings, costed.stored.graph, genes[1:]
    if savings is None or graph is None:
        return details
    chosen = np.arange(len(choices)), choices
    details["fusion"] = {
        "enabled": fusion,
        "operations": graph.operations,
        "groups": graph.groups,
        "launches_saved": graph.operations - graph.groups,
        "traffic_saved_mb": float(savings.fused_traffic_mb[chosen].sum()),
        "latency_saved_ms": float(savings.fused_latency_ms[genes[0]][chosen].sum()),
    }
    unpooled_mb = float(savings.activations_mb[chosen].sum())
    peak_mb = unpooled_mb if costed.pool is None else float(costed.pool.peak_mb(choices[None])[0])
    details["memory_pool"] = {
        "enabled": costed.pool is not None,
        "allocations": graph.allocations,
        "reuses": graph.buffers - graph.allocations,
        "peak_mb": peak_mb,
        "saved_mb": unpooled_mb - peak_mb,
    }
    return details


def _charges_ms(costed: Costed, genes: Genes) -> Floats:
    assert costed.conversions is not None
    return np.asarray(costed.conversions.charges_ms(genes[:1].astype(np.intp), genes[None, 1:])[0])
