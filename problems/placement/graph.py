"""An ONNX graph as a network to place."""

import numpy as np

from moosearch.design.pruning import NONE
from moosearch.errors import blame
from moosearch.inputs.names import lookup, match
from moosearch.models.graph import Kind
from moosearch.models.readers.onnx_graph import read_onnx_graph
from moosearch.search.configurable import Choice
from moosearch.simulators.htp.factors import factor_table
from moosearch.simulators.htp.fusion import BUILT_IN_PATTERNS, fuse
from moosearch.simulators.htp.kernels import FITTED_PRECISIONS, UNCOMPRESSED, htp_formats
from moosearch.simulators.htp.layers import divide
from moosearch.simulators.placement.costs import Costs, check_size
from moosearch.simulators.placement.graph import ARITHMETIC_SHARE, BANDWIDTH_SHARE, graph_tables
from moosearch.simulators.placement.machine import Machine

from ..htp.graph import onnx_sensitivity
from .placeable import Placeable, Study, chosen_plan
from .settings import PlacementSettings


def placeable_graph(settings: PlacementSettings, machine: Machine, choice: Choice | None) -> Placeable:
    """As `placeable_language`. Formats, accuracy and pruning factors are those of the problem ``htp``."""
    settings.refuse_changed(settings.language_keys, "does not apply to a graph.")
    with blame("engine"):
        match(settings.engine or "generic", ["generic"], "engine for a graph")
    with blame("model"):
        graph = read_onnx_graph(settings.model, settings.dimensions).without_views()
    groups = fuse(graph, BUILT_IN_PATTERNS if settings.fusion else ())
    layers, formats, table = divide(graph, groups), htp_formats(), factor_table()
    factors = {name.lower(): factor for name, factor in table.pruning.items()}
    spellings = {name: index for index, name in enumerate(formats)}
    with blame("precisions"):
        searched = sorted(
            {lookup(name, spellings, "precision") for name in settings.precisions or FITTED_PRECISIONS}
        )
    with blame("pruning"):
        asked = {NONE, *(match(name, factors, "pruning level") for name in settings.pruning or ())}
    levels = [name for name in factors if choice or name in asked]
    check_size(len(layers), len(machine), len(formats), len(levels))
    with blame("sensitivity"):
        known = onnx_sensitivity(settings.model, settings.sensitivity, layers)
    penalty = np.zeros((len(layers) + 1, len(formats)))
    penalty[:-1] = [
        [known.penalty(f, own.matrices, own.quantised_activations) for f in formats.values()]
        for own in layers
    ]
    # The factor table's penalties are multiples of a sensitivity at which its INT8 costs what W8A8 does.
    sensitivity = penalty[:, spellings["W8A8"], None, None] / table.precisions["INT8"].penalty
    pruning = [factors[name] for name in levels]
    allowed = np.zeros((len(layers), len(machine), len(formats)), dtype=bool)
    allowed[:, :, slice(None) if choice else searched] = True
    is_unknown = np.array([any(op.kind is Kind.UNKNOWN for op in layer.operations) for layer in layers])
    allowed[np.outer(is_unknown, [unit.kind == "npu" for unit in machine.units])] = False
    costs = Costs(
        **graph_tables(graph, groups, layers, machine, list(formats.values()), pruning),
        loss=penalty[..., None] + sensitivity * [factor.penalty for factor in pruning],
        allowed=allowed,
        recorded=np.zeros(allowed.shape[:2], dtype=bool),
    )
    notes = [
        "An NPU's times come from the fit of the problem htp. A CPU or GPU is assumed to reach "
        f"{ARITHMETIC_SHARE:.0%} of its arithmetic and {BANDWIDTH_SHARE:.0%} of its bandwidth, and every "
        "device to draw its TDP while it works.",
        *known.notes,
        *graph.notes,
    ]
    study = Study(
        graph.name,
        graph.name,
        "generic",
        layers=[layer.name for layer in layers],
        operations=[layer.layer_type for layer in layers],
        formats=list(formats),
        levels=levels,
        loss="penalty",
        basis="profile" if settings.sensitivity else "prior",
        loss_error=None,
        notes=notes,
        warnings=list(graph.warnings),
    )
    forms = np.repeat(np.array(searched, dtype=np.int16)[:, None], len(layers), axis=1)
    level, plan = np.zeros(len(costs.levels), dtype=np.int16), None
    if choice is not None:
        with blame("precision"):
            forms = np.full_like(forms[:1], lookup(choice.precision or UNCOMPRESSED, spellings, "precision"))
        if plan := chosen_plan(choice, study.layers):
            for index, form in plan.choices("precision", spellings).items():
                forms[0, index] = form
            groups_of = [None if group < 0 else group for group in costs.group.tolist()]
            for group, name in plan.block_levels(groups_of).items():
                level[group] = levels.index(match(name, levels, "pruning level of a graph"))
    parameters = np.outer([*(layer.parameters for layer in layers), 0], [factor.memory for factor in pruning])
    return Placeable(
        study, costs, parameters, spellings | {"": spellings[UNCOMPRESSED]}, forms, level, plan, machine
    )
