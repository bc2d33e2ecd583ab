"""What a placement is called, and what there is to say of its layers and devices.

Throughout, ``devices`` and ``formats`` are [design, layer], and ``levels`` is [design, group]. A function
that describes one design takes them with one row.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.design.mix import largest_shares
from moosearch.simulators.placement.machine import Machine
from moosearch.simulators.placement.simulator import Outcome
from moosearch.wording import reasons as reason_texts

from ..describing import design_names, plan_rows
from ..dropping import dropped_reasons
from .stored import NetworkOnMachine


def design_labels(
    network: NetworkOnMachine, devices: Genes, formats: Genes, levels: Genes, in_use: Indices
) -> dict[str, Sequence[Any]]:
    """The front's columns that say what each design is.

    ``hardware`` and ``devices`` are the machine's, and ``placed`` says where a design's weights are.

    Args:
        in_use: [design]: the accelerators that each design uses, with one bit for each.
    """
    info, simulator = network.info, network.simulator
    costs, machine = simulator.costs, simulator.machine
    # One flat index into a table is much quicker than an index for each of its axes.
    layer_levels = simulator.site_levels(levels)[:, : costs.layer_count]
    layer_and_level = np.arange(costs.layer_count, dtype=np.int32) * len(info.levels) + layer_levels
    layer_parameters = np.take(network.parameters, layer_and_level)
    layer_bytes = np.take(
        costs.stored_bytes.transpose(0, 2, 1), layer_and_level * len(info.formats) + formats
    )
    parameters_by_format = _sums_by_bin(layer_parameters, formats, len(info.formats))
    bytes_by_device = _sums_by_bin(layer_bytes, devices, len(machine))
    # The last site has the weights that no choice changes.
    parameters = parameters_by_format.sum(axis=1) + network.parameters[-1, 0]
    stored_bytes = bytes_by_device.sum(axis=1) + costs.stored_bytes[-1, 0, 0]
    bits = (8 * stored_bytes / np.maximum(parameters, 1)).tolist()
    name_of_set = {bit_set: _devices_name(machine, bit_set) for bit_set in np.unique(in_use).tolist()}
    places = [name_of_set[bit_set] for bit_set in in_use.tolist()]

    count = len(devices)
    labels: dict[str, Sequence[Any]] = {
        "name": design_names(info.display_name, bits, info.levels, levels, places),
        "model": [info.model] * count,
        "engine": [info.engine] * count,
        "hardware": [network.stored.hardware] * count,
        "devices": [network.settings.devices] * count,
        "batch": [network.settings.batch] * count,
    }
    if info.kv_cache:
        labels["kv_cache"] = [info.kv_cache] * count
    return labels | {
        "parameters": np.rint(parameters).astype(np.int64).tolist(),
        "bits": bits,
        "mix": largest_shares(info.formats, parameters_by_format),
        "placed": largest_shares(machine.names, bytes_by_device),
        "confidence": ["uncalibrated"] * count,
        "sensitivity": [info.basis] * count,
    }


def layer_choices(
    network: NetworkOnMachine, devices: Genes, formats: Genes, levels: Genes
) -> Iterator[dict[str, list[str]]]:
    """The columns of each design's plan."""
    info, simulator = network.info, network.simulator
    format_names = np.array(info.formats, dtype=object)
    level_names = np.array(info.levels, dtype=object)
    device_names = np.array(simulator.machine.names, dtype=object)
    layer_levels = simulator.site_levels(levels)[:, : len(info.layers)]
    layer_devices = simulator.site_devices(devices, levels)[:, : len(info.layers)]
    for design in range(len(formats)):
        yield {
            "layer": info.layers,
            "precision": format_names[formats[design]].tolist(),
            "pruning": level_names[layer_levels[design]].tolist(),
            "device": device_names[layer_devices[design]].tolist(),
        }


def layer_rows(
    network: NetworkOnMachine, devices: Genes, formats: Genes, levels: Genes
) -> list[dict[str, Any]]:
    """One design's plan. A block's attention and norms count towards the latency of its anchor layer."""
    info, simulator, costs = network.info, network.simulator, network.simulator.costs
    sites, layers = np.arange(costs.site_count), slice(costs.layer_count)
    site_columns = simulator.columns(simulator.site_devices(devices, levels))[0]
    site_formats, site_levels = simulator.site_formats(formats)[0], simulator.site_levels(levels)[0]
    latency_s = costs.repeats @ costs.seconds[:, sites, site_columns, site_formats, site_levels]
    latency_s[costs.anchor] += latency_s[costs.layer_count : -1]
    totals = {
        "size": costs.stored_bytes[sites, site_formats, site_levels][layers],
        "latency": latency_s[layers],
        info.loss: costs.loss[sites, site_formats, site_levels][layers],
    }
    [choices] = layer_choices(network, devices, formats, levels)
    parameters = network.parameters[sites, site_levels][layers]
    return plan_rows(choices | {"operation": info.operations}, parameters, **totals)


def device_report(
    network: NetworkOnMachine, outcome: Outcome, devices: Genes, levels: Genes
) -> dict[str, Any]:
    """One design's layers, blocks of KV cache, load and memory on each device, and the time of its copies."""
    simulator, costs = network.simulator, network.simulator.costs
    is_kept = simulator.site_levels(levels)[0] != costs.removing_level
    site_devices = simulator.site_devices(devices, levels)[0]
    placement = []
    for device, unit in enumerate(simulator.machine.units):
        is_here = is_kept & (site_devices == device)
        placement.append(
            {
                "device": unit.name,
                "vendor": unit.device.vendor,
                "used": bool(outcome.used[0, device]),
                "layers": int(is_here[: costs.layer_count].sum()),
                "kv_blocks": int(is_here[costs.layer_count : -1].sum()),
                "busy_ms": 1000 * float(outcome.busy_s[0, device]),
                "memory_gb": float(outcome.memory_bytes[0, device]) / 1e9,
                "capacity_gb": unit.capacity_bytes / 1e9,
            }
        )
    return {"placement": placement, "transfer_ms": 1000 * float(outcome.transfer_s[0])}


def reasons(network: NetworkOnMachine, outcome: Outcome, levels: Genes) -> list[str]:
    """Why one design cannot run, one sentence each."""
    costs, machine = network.simulator.costs, network.simulator.machine
    sentences = list(network.info.refusals)
    for unit, needed_bytes in zip(machine.units, outcome.memory_bytes[0], strict=True):
        if needed_bytes > unit.capacity_bytes:
            sentences.append(
                reason_texts.placement_out_of_memory(unit.name, needed_bytes, unit.capacity_bytes)
            )
    dropped_blocks = int((levels[0] == costs.removing_level).sum())
    return sentences + dropped_reasons(dropped_blocks, costs.most_removed, len(levels[0]))


def _devices_name(machine: Machine, bit_set: int) -> str:
    """A name such as ``RTX4090+CPU``, for the accelerators whose bits are set and the host."""
    names = [unit.device.short_name for bit, unit in enumerate(machine.accelerators) if bit_set & (1 << bit)]
    return "+".join([*names, "CPU"])


def _sums_by_bin(values: Floats, bins: Genes, bin_count: int) -> Floats:
    """[design, bin]: the sum of ``values`` [design, layer] over the layers that ``bins`` puts in each bin."""
    design_count = len(bins)
    # Each design gets bins of its own, so that one count serves them all.
    distinct_bins = bins + np.arange(design_count)[:, None] * bin_count
    sums = np.bincount(distinct_bins.ravel(), values.ravel(), design_count * bin_count)
    return sums.reshape(design_count, bin_count).astype(float)
