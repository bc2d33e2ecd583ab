"""The simulator's costs for one model on one engine, laid out as tables for the search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats, Indices
from moosearch.design.choices import LayerChoices
from moosearch.design.deployment import Deployment, Offload, Workload
from moosearch.design.engines import Engine
from moosearch.design.kernels import origin_of
from moosearch.design.pruning import DROP
from moosearch.hardware.device import Device
from moosearch.search.exact.tables import Tables, knot_and_share
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.memory import MEMORY_PARTS
from moosearch.simulators.serving.offload import held_on_host
from moosearch.simulators.serving.simulator import HOST_TOTALS, TOTALS, ServingSimulator

#: Latency over the batch. With it every metric has a driver whose meaning does not depend on the batch.
MS_PER_REQUEST = "ms_per_request"
#: The batches that are simulated. Between two of them every cost is linear in the batch, for an estimate as
#: for a search, so that the two agree and a bound can cover every batch.
SIMULATED_BATCHES = np.array([1, *(n * 2**power for power in range(30) for n in (2, 3))])


@dataclass(frozen=True)
class Draft:
    """A candidate before its tables are built."""

    choices: LayerChoices
    deployments: Sequence[Deployment]
    #: The batches at which its tables hold.
    knots: Sequence[int]
    offloads: Sequence[Offload]
    most_dropped: int

    @property
    def table_entries(self) -> int:
        places = 2 if self.offloads else 1
        return len(self.deployments) * len(self.knots) * self.choices.stored_bytes.size * places


def batch_knots(batches: Sequence[int] | None, engine: Engine) -> list[int]:
    """Those of ``batches`` that the engine runs, or with None the knots that span all that it does."""
    if batches is None:
        return [*SIMULATED_BATCHES[engine.largest_batch > SIMULATED_BATCHES].tolist(), engine.largest_batch]
    return sorted({batch for batch in batches if batch <= engine.largest_batch})


def build_tables(
    draft: Draft, sensitivity: Sensitivity, workload: Workload, calibration: Calibration
) -> tuple[Tables, Tables]:
    """The totals that the search needs, and the parts of memory, which only a description does.

    With an offload there are twice as many kinds: each on the device, and then each on the host.
    """
    choices, deployments, knots = draft.choices, draft.deployments, len(draft.knots)
    by_kind, fixed, caps = _simulate(draft, workload, calibration)
    parts = {name: by_kind.pop(name) for name in MEMORY_PARTS}
    fixed_parts = {name: fixed.pop(name) for name in MEMORY_PARTS}
    for tables, memory in ((by_kind, parts), (fixed, fixed_parts)):
        tables["memory"] = sum(memory.values(), np.zeros(1))
        tables["latency"] = tables["ttft_ms"] + (workload.output_tokens - 1) * tables["tpot_ms"]
    shape, places = by_kind["memory"].shape, 2 if draft.offloads else 1

    def everywhere(table: Floats) -> Floats:
        return np.broadcast_to(np.tile(table, (places, 1, 1)), shape)

    by_kind["size"] = everywhere(choices.stored_bytes)
    fixed["size"] = np.full(shape[0], float(choices.engine.fixed_bytes(choices.model)))
    fixed["kl"] = np.repeat([sensitivity.kv_kl(deployment.kv_cache) for deployment in deployments], knots)
    if DROP in choices.levels:
        by_kind["dropped"] = everywhere(choices.dropped_blocks)
        caps["dropped"] = np.full(len(deployments), float(draft.most_dropped))
    if (unloadable := _unloadable(choices, deployments)).any():
        by_kind["unloadable"] = np.tile(np.repeat(unloadable, knots, axis=0), (1, places, 1, 1))
        caps["unloadable"] = np.zeros(len(deployments))
    searched = Tables(
        options=np.array([len(own) for own in choices.options]),
        levels=choices.level_counts,
        group=choices.block_of_unit,
        kind=choices.kinds[1],
        fixed={total: np.zeros(shape[0]) for total in by_kind} | fixed,
        by_kind=by_kind,
        by_layer={"kl": sensitivity.kl_table(choices)},
        caps=caps,
        removing_level=choices.removing_level,
        knots=np.array(draft.knots),
        layouts=_layouts(draft),
    )
    varying = {name: table for name, table in parts.items() if table.any()}
    return searched, replace(searched, fixed=fixed_parts, by_kind=varying, by_layer={}, caps={})


def _layouts(draft: Draft) -> Indices | None:
    if not draft.offloads:
        return None
    (kinds, kind), first_tensors = draft.choices.kinds, [unit[0] for unit in draft.choices.units]
    on_host = [held_on_host(draft.choices.model, offload)[0][first_tensors] for offload in draft.offloads]
    return np.asarray(kind + len(kinds) * np.array(on_host))


def _simulate(
    draft: Draft, workload: Workload, calibration: Calibration
) -> tuple[dict[str, Floats], dict[str, Floats], dict[str, Floats]]:
    """Each total's [row, kind, option, level] and its fixed part, and the caps on memory."""
    choices, names = draft.choices, [fmt.name for fmt in draft.choices.formats]
    simulator = ServingSimulator(choices.model, choices.engine, names, choices.levels, calibration)
    batches, weights = _interpolation(np.array(draft.knots))
    offload = draft.offloads[0] if draft.offloads else None
    costs = [
        simulator.costs_by_batch(replace(own, offload=offload), batches.tolist(), workload)
        for own in draft.deployments
    ]
    uses = cell_uses(choices)

    def by_kind(cells: Sequence[Parts]) -> Floats:
        levels = len(choices.levels)
        tensors = np.array([own.tensors for own in cells]).reshape(len(cells), len(batches), -1, levels)
        by_cell = np.concatenate([tensors, np.array([own.blocks for own in cells])], axis=2).transpose(
            2, 0, 1, 3
        )
        # A choice uses few of the cells, so these short sums are much quicker than one product.
        table = np.stack([np.tensordot(own[own > 0], by_cell[own > 0], 1) for own in uses], axis=2)
        if weights is not None:
            table = np.einsum("kb,dbcl->dkcl", weights, table)
        return np.asarray(table.reshape(-1, *choices.stored_bytes.shape))

    tables = {total: by_kind([own.parts[total] for own in costs]) for total in TOTALS}
    fixed = {total: np.array([own.parts[total].fixed for own in costs], dtype=float) for total in TOTALS}
    fixed = {total: (own if weights is None else own @ weights.T).ravel() for total, own in fixed.items()}
    caps = {"resident": np.array([own.cap_bytes for own in costs], dtype=float)}
    if offload:
        nothing = np.zeros_like(tables["resident"])
        on_host = {total: by_kind([own.on_host[total] for own in costs]) for total in HOST_TOTALS}
        tables = {
            total: np.hstack([tables.get(total, nothing), on_host.get(total, nothing)])
            for total in tables | on_host
        }
        # A device that shares the host's memory has nowhere else to put a block.
        has_host = [not own.device.shared_memory for own in draft.deployments]
        caps["host_bytes"] = np.array([own.host_cap_bytes for own in costs]) * has_host
    return tables, fixed, caps


def _interpolation(knots: Indices) -> tuple[Indices, Floats | None]:
    """The batches to simulate, and unless those are the knots, each one's weight in each: [knot, batch]."""
    if np.isin(knots, SIMULATED_BATCHES).all():
        return knots, None
    before, share = knot_and_share(SIMULATED_BATCHES, knots)
    weights = np.zeros((len(knots), len(SIMULATED_BATCHES)))
    weights[np.arange(len(knots)), [before, before + 1]] = 1 - share, share
    needed = weights.any(axis=0)
    return SIMULATED_BATCHES[needed], weights[:, needed]


def cell_uses(choices: LayerChoices) -> Floats:
    """[kind and option, cell]: how many tensors of each shape and format it holds, and then which block."""
    model, cells = choices.model, choices.stored_bytes.shape[:2]
    tensors = np.zeros((*cells, len(model.tensor_shapes), len(choices.formats)))
    blocks = np.zeros((*cells, len(model.distinct_blocks)))
    for index, kind in enumerate(choices.kinds[0]):
        shapes = list(map(model.tensor_shapes.index, kind.shapes))
        for option, fmt in enumerate(kind.options):
            np.add.at(tensors[index, option], (shapes, choices.formats.index(fmt)), 1)
        if kind.block:
            blocks[index, : len(kind.options), model.distinct_blocks.index(kind.block)] = 1
    return np.concatenate([tensors.reshape(*cells, -1), blocks], axis=2).reshape(cells[0] * cells[1], -1)


def _unloadable(choices: LayerChoices, deployments: Sequence[Deployment]) -> Floats:
    """[deployment, kind, option, level]: how many tensors the engine would refuse."""

    engine, model = choices.engine, choices.model

    def count(deployment: Deployment) -> Floats:
        return choices.kind_table(
            lambda shape, fmt: engine.load_refusal(model, deployment, shape, fmt) is not None
        )

    def verdicts(device: Device) -> tuple[bool, ...]:
        return tuple(
            engine.format_refusal(fmt, device, experts=experts, origin=origin_of(model, fmt)) is None
            for fmt in choices.formats
            for experts in (False, True)
        )

    # Only the formats that a device loads and the width of a tensor split make a difference.
    devices = {deployment.device.id: deployment.device for deployment in deployments}
    loaded = {name: verdicts(device) for name, device in devices.items()}
    keys = [(loaded[deployment.device.id], deployment.tensor_parallel) for deployment in deployments]
    tables = {key: count(deployment) for key, deployment in dict(zip(keys, deployments, strict=True)).items()}
    return np.array([tables[key] for key in keys])
