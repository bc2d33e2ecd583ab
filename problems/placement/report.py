"""What a placement is called, and what there is to say of its layers and devices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices
from moosearch.design.mix import largest_shares
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.simulator import Outcome, Simulator

from ..describing import design_names, plan_rows
from ..dropping import dropped_reasons
from .placeable import PlacementInputs
from .settings import PlacementSettings


@dataclass(frozen=True)
class Described:
    """What designs are described from."""

    stored: PlacementInputs
    settings: PlacementSettings
    simulator: Simulator
    #: [site, level]
    parameters: Floats


def design_labels(
    problem: Described, device: Genes, form: Genes, level: Genes, niches: Indices
) -> dict[str, Sequence[Any]]:
    """``hardware`` and ``devices`` are the machine's, and ``placed`` says where a design's weights are."""
    study, simulator, count = problem.stored.study, problem.simulator, len(device)
    costs, units, layers = simulator.costs, simulator.machine.units, simulator.costs.layer_count
    cell = np.arange(layers, dtype=np.int32) * len(study.levels) + simulator.site_levels(level)[:, :layers]
    parameters = np.take(problem.parameters, cell)
    stored = np.take(costs.stored_bytes.transpose(0, 2, 1), cell * len(study.formats) + form)
    by_format, by_device = _sums(parameters, form, len(study.formats)), _sums(stored, device, len(units))
    all_parameters = by_format.sum(axis=1) + problem.parameters[-1, 0]
    bits = (
        8 * (by_device.sum(axis=1) + costs.stored_bytes[-1, 0, 0]) / np.maximum(all_parameters, 1)
    ).tolist()
    short_names = ["CPU", *(unit.device.short_name for unit in units[HOST + 1 :])]
    sets, set_of_design = np.unique(niches, return_inverse=True)
    places = [
        "+".join(
            [*(name for index, name in enumerate(short_names[1:]) if used >> index & 1), short_names[HOST]]
        )
        for used in sets.tolist()
    ]
    return {
        "name": design_names(
            study.display_name, bits, study.levels, level, [places[i] for i in set_of_design]
        ),
        "model": [study.model] * count,
        "engine": [study.engine] * count,
        "hardware": [problem.stored.hardware] * count,
        "devices": [problem.settings.devices] * count,
        "batch": [problem.settings.batch] * count,
        **({"kv_cache": [study.kv_cache] * count} if study.kv_cache else {}),
        "parameters": np.rint(all_parameters).astype(np.int64).tolist(),
        "bits": bits,
        "mix": largest_shares(study.formats, by_format),
        "placed": largest_shares(simulator.machine.names, by_device),
        "confidence": ["uncalibrated"] * count,
        "sensitivity": [study.basis] * count,
    }


def layer_choices(
    problem: Described, device: Genes, form: Genes, level: Genes
) -> Iterator[dict[str, list[str]]]:
    """The columns of each design's plan."""
    study, simulator, layers = problem.stored.study, problem.simulator, len(problem.stored.study.layers)
    formats, levels, devices = (
        np.array(names, dtype=object) for names in (study.formats, study.levels, simulator.machine.names)
    )
    for own_form, own_level, own_device in zip(
        form, simulator.site_levels(level), simulator.site_devices(device, level), strict=True
    ):
        yield {
            "layer": study.layers,
            "precision": formats[own_form].tolist(),
            "pruning": levels[own_level[:layers]].tolist(),
            "device": devices[own_device[:layers]].tolist(),
        }


def layer_rows(problem: Described, device: Genes, form: Genes, level: Genes) -> list[dict[str, Any]]:
    """One design's plan. A block's attention and norms count towards the latency of its anchor layer."""
    study, simulator, costs = problem.stored.study, problem.simulator, problem.simulator.costs
    sites, layers = simulator.site_devices(device, level), costs.layer_count
    site, site_level = np.arange(len(costs.group)), simulator.site_levels(level)[0]
    site_form = np.pad(form[0], (0, len(site) - layers))
    latency = costs.repeats @ costs.seconds[:, site, simulator.columns(sites)[0], site_form, site_level]
    latency[costs.anchor] += latency[layers:-1]
    choices = next(layer_choices(problem, device, form, level)) | {"operation": study.operations}
    size, loss = (table[site, site_form, site_level][:layers] for table in (costs.stored_bytes, costs.loss))
    parameters = problem.parameters[site, site_level][:layers]
    return plan_rows(choices, parameters, size=size, latency=latency[:layers], **{study.loss: loss})


def device_report(problem: Described, outcome: Outcome, device: Genes, level: Genes) -> dict[str, Any]:
    """Each device's layers, blocks of KV cache, load and memory, and the time spent on copies."""
    simulator, costs = problem.simulator, problem.simulator.costs
    kept = simulator.site_levels(level)[0] != costs.removing_level
    sites = np.where(kept, simulator.site_devices(device, level)[0], -1)
    placement = [
        {
            "device": unit.name,
            "vendor": unit.device.vendor,
            "used": bool(outcome.used[0, index]),
            "layers": int((sites[: costs.layer_count] == index).sum()),
            "kv_blocks": int((sites[costs.layer_count : -1] == index).sum()),
            "busy_ms": 1000 * float(outcome.busy_s[0, index]),
            "memory_gb": float(outcome.memory_bytes[0, index]) / 1e9,
            "capacity_gb": unit.capacity_bytes / 1e9,
        }
        for index, unit in enumerate(simulator.machine.units)
    ]
    return {"placement": placement, "transfer_ms": 1000 * float(outcome.transfer_s[0])}


def reasons(problem: Described, outcome: Outcome, level: Genes) -> list[str]:
    costs, found = problem.simulator.costs, list(problem.stored.study.refusals)
    for unit, needed in zip(problem.simulator.machine.units, outcome.memory_bytes[0], strict=True):
        if needed > unit.capacity_bytes:
            found.append(
                f"It does not fit in memory: it needs {needed / 1e9:.5g} GB on {unit.name}, which offers "
                f"{unit.capacity_bytes / 1e9:.5g} GB."
            )
    return found + dropped_reasons(int((level == costs.removing_level).sum()), costs.most_removed, len(level))


def _sums(weights: Floats, bins: Genes, count: int) -> Floats:
    """[design, bin]"""
    flat = bins + np.arange(len(bins))[:, None] * count
    return (
        np.bincount(flat.ravel(), weights.ravel(), len(bins) * count).reshape(len(bins), count).astype(float)
    )
