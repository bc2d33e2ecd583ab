"""The simulator's costs for one model on one engine, laid out as tables for the search."""

from collections.abc import Sequence

import numpy as np

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats
from moosearch.design.choices import LayerChoices
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.formats import Format
from moosearch.design.pruning import DROP
from moosearch.models.tensors import TensorShape
from moosearch.search.exact.tables import Tables
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.memory import MEMORY_PARTS
from moosearch.simulators.serving.simulator import TOTALS, ServingSimulator


def build_tables(
    choices: LayerChoices,
    sensitivity: Sensitivity,
    deployments: Sequence[Deployment],
    workload: Workload,
    calibration: Calibration,
    *,
    most_dropped: int,
) -> tuple[Tables, Tables]:
    """The totals that the search needs, and the parts of memory, which only a description does.

    Bytes stay bytes, so that their sums are exact.
    """
    by_kind, fixed, cap_bytes = _simulate(choices, deployments, workload, calibration)
    parts = {name: by_kind.pop(name) for name in MEMORY_PARTS}
    fixed_parts = {name: fixed.pop(name) for name in MEMORY_PARTS}
    for tables, memory in ((by_kind, parts), (fixed, fixed_parts)):
        tables["memory"] = np.sum(list(memory.values()), axis=0)
        tables["latency"] = tables["ttft_ms"] + (workload.output_tokens - 1) * tables["tpot_ms"]
    count, shape = len(deployments), by_kind["memory"].shape
    by_kind["size"] = np.broadcast_to(choices.stored_bytes, shape)
    fixed["size"] = np.full(count, float(choices.engine.fixed_bytes(choices.model)))
    fixed["kl"] = np.array([sensitivity.kv_kl(deployment.kv_cache) for deployment in deployments])
    caps = {"resident": cap_bytes}
    if DROP in choices.levels:
        by_kind["dropped"] = np.broadcast_to(choices.dropped_blocks, shape)
        caps["dropped"] = np.full(count, float(most_dropped))
    if (unloadable := _unloadable(choices, deployments)).any():
        by_kind["unloadable"], caps["unloadable"] = unloadable, np.zeros(count)
    options = np.array([len(own) for own in choices.options])
    layout = (options, choices.level_counts, choices.block_of_unit, choices.kinds[1])
    searched = Tables(
        *layout,
        fixed={total: np.zeros(count) for total in by_kind} | fixed,
        by_kind=by_kind,
        by_layer={"kl": sensitivity.kl_table(choices)},
        caps=caps,
        removing_level=choices.removing_level,
    )
    return searched, Tables(*layout, fixed=fixed_parts, by_kind={n: t for n, t in parts.items() if t.any()})


def load_refusal(
    choices: LayerChoices, deployment: Deployment, shape: TensorShape, fmt: Format
) -> str | None:
    """Why the engine would not load one tensor in ``fmt`` on ``deployment``."""
    refusal = choices.engine.format_refusal(fmt, deployment.device)
    return refusal or choices.engine.tensor_refusal(shape, fmt, deployment.tensor_parallel)


def _simulate(
    choices: LayerChoices, deployments: Sequence[Deployment], workload: Workload, calibration: Calibration
) -> tuple[dict[str, Floats], dict[str, Floats], Floats]:
    """Each total's [deployment, kind, option, level] and its fixed part, and the cap on resident bytes."""
    model, kinds = choices.model, choices.kinds[0]
    names = [fmt.name for fmt in choices.formats]
    simulator = ServingSimulator(model, choices.engine, names, choices.levels, calibration)
    # For each kind and option: how many tensors of each shape and format it holds, and which block.
    cells = choices.stored_bytes.shape[:2]
    tensors = np.zeros((*cells, len(model.tensor_shapes), len(names)))
    blocks = np.zeros((*cells, len(model.distinct_blocks)))
    for index, kind in enumerate(kinds):
        for option, fmt in enumerate(kind.options):
            for shape in kind.shapes:
                tensors[index, option, model.tensor_shapes.index(shape), names.index(fmt.name)] += 1
            if kind.block:
                blocks[index, option, model.distinct_blocks.index(kind.block)] = 1
    costs = [simulator.costs(deployment, workload) for deployment in deployments]
    by_kind, fixed = {}, {}
    for total in TOTALS:
        table = np.tensordot(tensors, np.array([own.parts[total].tensors for own in costs]), ([2, 3], [1, 2]))
        table += np.tensordot(blocks, np.array([own.parts[total].blocks for own in costs]), ([2], [1]))
        by_kind[total] = np.ascontiguousarray(table.transpose(2, 0, 1, 3))
        fixed[total] = np.array([own.parts[total].fixed for own in costs], dtype=float)
    return by_kind, fixed, np.array([own.cap_bytes for own in costs], dtype=float)


def _unloadable(choices: LayerChoices, deployments: Sequence[Deployment]) -> Floats:
    """[deployment, kind, option, level]: how many tensors the engine would refuse."""

    def count(deployment: Deployment) -> Floats:
        return choices.kind_table(
            lambda shape, fmt: load_refusal(choices, deployment, shape, fmt) is not None
        )

    # Only the formats that a device refuses and the width of a tensor split make a difference.
    refused = {
        device.id: tuple(choices.engine.format_refusal(fmt, device) is not None for fmt in choices.formats)
        for device in {deployment.device.id: deployment.device for deployment in deployments}.values()
    }
    keys = [(refused[deployment.device.id], deployment.tensor_parallel) for deployment in deployments]
    tables = {key: count(deployment) for key, deployment in dict(zip(keys, deployments, strict=True)).items()}
    return np.array([tables[key] for key in keys])
