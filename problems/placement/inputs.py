"""Reads what a placement experiment names, and places its baselines."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Integers
from moosearch.errors import InputError, NoDesignError, blame
from moosearch.hardware.catalogue import resolve_hardware
from moosearch.hardware.device import Device
from moosearch.hardware.discovery import host_cpu
from moosearch.hardware.pricing import Pricing, choose_pricing
from moosearch.inputs.names import lookup, match, quoted
from moosearch.models.readers.onnx_graph import is_onnx
from moosearch.search.configurable import Choice, Inputs
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.ledger import Task
from moosearch.simulators.placement.machine import HOST, MAX_DEVICES, Machine, build_machine
from moosearch.simulators.placement.selection import Selector
from moosearch.simulators.placement.simulator import Simulator
from moosearch.simulators.placement.strategies import STRATEGIES, CustomStrategy, Placer, Weights
from moosearch.simulators.placement.timings import read_timings, with_timings

from ..describing import unpriced_notes
from .graph import placeable_graph
from .language import placeable_language
from .placeable import Placeable, PlacementInputs, Study
from .settings import PlacementSettings, strategy_name

#: What places the layers of an estimate, unless a plan or another strategy does.
DEFAULT_STRATEGY = "latency"


def gather_inputs(settings: PlacementSettings, choice: Choice | None = None) -> Inputs:
    """For a search or, with a ``choice``, for an estimate, whose only baseline is the design asked about."""
    machine, hardware, pricing = _machine(settings)
    is_graph = is_onnx(settings.model)
    placeable = (placeable_graph if is_graph else placeable_language)(settings, machine, choice)
    study, costs = placeable.study, placeable.costs
    machine = placeable.machine.with_link(settings.link_gb_s, settings.link_latency_us)
    notes = _machine_notes(machine, pricing)
    if study.refusals and choice is None:
        raise NoDesignError(f"No design can run. {' '.join(study.refusals)}")
    selector = Selector(study.layers, study.operations)
    if settings.timings:
        with blame("timings"):
            spellings = placeable.format_spellings
            recorded = read_timings(
                settings.timings, costs, machine, selector, lambda name: lookup(name, spellings, "precision")
            )
        costs = with_timings(costs, recorded)
        notes.append(f"Recorded times replace the estimates of {costs.recorded.any(axis=1).sum():,} layers.")
    with blame("preferred_devices"):
        costs = _with_preferences(costs, settings, machine, selector, study)

    searched = np.flatnonzero(costs.allowed.any(axis=(0, 1)))
    costs, forms = costs.with_formats(searched), np.searchsorted(searched, placeable.forms)
    pipeline = is_graph if settings.pipeline is None else settings.pipeline
    task = Task.of(Simulator(costs, machine, pipeline), forms, np.tile(placeable.level, (len(forms), 1)))
    with blame("strategy"):
        strategies = _strategies(settings, is_estimate=choice is not None)
    if choice is not None:
        task, unplanned = _with_planned_devices(task, placeable, machine, notes)
        notes += [f"The strategy {next(iter(strategies))} placed {unplanned:,} layers."] * bool(unplanned)
    with blame("strategy"):
        placements = _place(task, strategies, Weights(**settings.weights.model_dump()), study)

    if pipeline:
        notes.append("Devices work on different requests at once, so the busiest one sets the throughput.")
    study = replace(study, formats=[study.formats[index] for index in searched], notes=[*study.notes, *notes])
    stored = PlacementInputs(study, machine, list(strategies), pipeline, hardware, placeable.language)
    arrays = {
        "parameters": placeable.parameters,
        "forms": forms,
        "level": placeable.level,
        "placements": placements,
    }
    return Inputs.of(stored, costs.to_arrays() | arrays)


def _machine(settings: PlacementSettings) -> tuple[Machine, str, Pricing]:
    """The machine, its ``hardware`` label, and how it is priced."""
    with blame("hardware"):
        named = [device for entry in settings.hardware for device in _resolve(entry)]
    hosts = [device for device in named if device.vendor == "cpu"]
    if settings.host:
        if settings.host.vendor != "cpu":
            raise InputError('the host\'s vendor must be cpu. Name other devices under "hardware".', "host")
        hosts.append(settings.host.device())
    others = [device for device in named if device.vendor != "cpu"]
    devices = [*(hosts or [host_cpu()]), *others * min(settings.devices, MAX_DEVICES)]
    with blame("pricing"):
        pricing = choose_pricing(devices, settings.pricing)
    with blame("hardware"):
        machine = build_machine(
            devices,
            pricing,
            reserve_gib=settings.reserve_gib,
        )
    return machine, "+".join(device.id for device in others), pricing


def _machine_notes(machine: Machine, pricing: Pricing) -> list[str]:
    host, rates = machine.units[HOST], machine.column("link_bytes_per_s")[HOST + 1 :] / 1e9
    notes = [
        f"The host is {host.device.name}, with {host.capacity_bytes / 1e9:.1f} GB to fill"
        + (f", as discovered: {host.device.notes}" if host.device.source == "discovered" else "."),
        f"A copy to or from the host is taken to need {1e6 * machine.link_latency_s:g} microseconds, at "
        f"{' or '.join(dict.fromkeys(f'{rate:.3g}' for rate in rates))} GB/s.",
        pricing.describe(),
        "The host is charged once, at its own price if it has one. A device without layers costs nothing.",
    ]
    notes += unpriced_notes([unit.name for unit in machine.units if np.isnan(unit.usd_per_hour)])
    if shared := [unit.name for unit in machine.units[HOST + 1 :] if unit.device.shared_memory]:
        notes.append(
            f"{shared[0]} shares its memory with a host, but each is given the whole of its own figure."
        )
    return notes


def _resolve(entry: str | dict[str, Any]) -> list[Device]:
    """An entry may also be a design's ``hardware``, which joins several ids with ``+``."""
    if isinstance(entry, str) and "+" in entry:
        with contextlib.suppress(InputError):
            return [device for part in entry.split("+") for device in resolve_hardware(part.strip())]
    return resolve_hardware(entry)


def _with_preferences(
    costs: Costs, settings: PlacementSettings, machine: Machine, selector: Selector, study: Study
) -> Costs:
    """Where entries overlap, the one that names fewer layers holds, and then the later one."""
    allowed = costs.allowed.copy()
    entries = [
        (text, selector.find(text), machine.find(name)) for text, name in settings.preferred_devices.items()
    ]
    for text, layers, device in sorted(entries, key=lambda entry: -len(entry[1])):
        able = [layer for layer in layers if costs.allowed[layer, device].any()]
        if not able:
            raise InputError(f"{quoted(text)} cannot run on {machine.names[device]} with {study.engine}.")
        allowed[able] = False
        allowed[able, device] = costs.allowed[able, device]
    return replace(costs, allowed=allowed)


def _strategies(settings: PlacementSettings, is_estimate: bool) -> dict[str, CustomStrategy | None]:
    """Each by its name, with its function if it is a user's."""
    strategies: dict[str, CustomStrategy | None] = {}
    for entry in settings.strategy or ([DEFAULT_STRATEGY] if is_estimate else STRATEGIES):
        if isinstance(entry, str):
            strategies[match(entry, STRATEGIES, "strategy")] = None
            continue
        name = strategy_name(entry)
        strategies[f"{name}-{len(strategies) + 1}" if name in (*strategies, *STRATEGIES) else name] = entry
    if is_estimate and len(strategies) > 1:
        raise InputError(f"an estimate takes one strategy, not {len(strategies)}.")
    return strategies


def _with_planned_devices(
    task: Task, placeable: Placeable, machine: Machine, notes: list[str]
) -> tuple[Task, int]:
    """``task`` with each layer held to the plan's device, and how many layers still have a choice."""
    allowed, plan, study = task.allowed.copy(), placeable.plan, placeable.study
    is_removed = task.simulator.site_levels(task.level)[0] == task.simulator.costs.removing_level
    for layer, device in (plan.choices("device", machine.spellings) if plan else {}).items():
        if allowed[layer, 0, device]:
            allowed[layer, 0] = np.arange(len(machine)) == device
        elif (
            study.operations[layer].endswith("token_embd")
            and not placeable.costs.allowed[layer, device].any()
        ):
            notes.append(f"{study.engine} keeps the embedding table on the host, wherever the plan puts it.")
        elif plan and not is_removed[layer]:
            raise InputError(
                f"{plan.table.place(plan.rows[layer], 'device')}: {quoted(study.layers[layer])} cannot go to "
                f"{machine.names[device]}: it has another preferred device, or that one cannot run it."
            )
    return replace(task, allowed=allowed), int((allowed.sum(axis=2) > 1).sum())


def _place(
    task: Task, strategies: dict[str, CustomStrategy | None], weights: Weights, study: Study
) -> Integers:
    """[strategy, plan, layer]"""
    if (task.allowed.sum(axis=2) == 1).all():
        return np.array([task.allowed.argmax(axis=2).T] * len(strategies), dtype=np.int8)
    placer = Placer(task, weights)
    return np.array(
        [
            placer.place_custom(function, study.layers, study.operations) if function else placer.place(name)
            for name, function in strategies.items()
        ],
        dtype=np.int8,
    )
