"""One serving design in detail: what each of its tensors costs, and why it cannot run.

Throughout, ``design`` is a `Designs` with one row.
"""

from typing import Any

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.plan import Plan
from moosearch.design.pruning import pruned_shape
from moosearch.design.speculation_rules import has_head
from moosearch.wording import reasons as reason_texts
from moosearch.wording.speculation import HEAD_NEEDS_EVERY_BLOCK

from ..describing import plan_rows
from ..dropping import dropped_reasons
from .candidate import Candidate, Designs
from .tables import MS_PER_REQUEST


def layer_rows(candidate: Candidate, design: Designs) -> list[dict[str, Any]]:
    """A row for each tensor, with its choices and its shares of the size, the latency and the KL.

    Each column of shares sums to 1, or is all 0.
    """
    plan = candidate.choices.plan(design.options[0], design.levels[0])
    parameter_counts, byte_counts = [], []
    for tensor, fmt in zip(candidate.model.tensors, plan.formats, strict=True):
        # A tensor of a dropped block has no shape.
        shape = pruned_shape(tensor.shape, plan.level(tensor))
        parameter_counts.append(shape.parameters if shape else 0)
        byte_counts.append(fmt.stored_bytes(shape) if shape else 0)
    parameters, stored_bytes = np.array(parameter_counts), np.array(byte_counts)
    latency_ms = _latency_by_tensor(candidate, design, stored_bytes)
    kl = _kl_by_tensor(candidate, plan, parameters)
    return plan_rows(plan.columns(), parameters, size=stored_bytes, latency=latency_ms, kl=kl)


def _kl_by_tensor(candidate: Candidate, plan: Plan, kept_parameters: Floats) -> Floats:
    """The KL of each tensor's format, plus a share of the KL of pruning its block.

    A block's tensors share that in proportion to the parameters that each loses, and so do all the tensors
    the KL of narrowing the model.
    """
    tensors, sensitivity = candidate.model.tensors, candidate.sensitivity
    with_formats = zip(tensors, plan.formats, strict=True)
    kl = np.array([sensitivity.tensor_kl(tensor, fmt, plan.level(tensor)) for tensor, fmt in with_formats])
    removed = np.array([tensor.shape.parameters for tensor in tensors]) - kept_parameters
    block_of_tensor = np.array([-1 if tensor.block is None else tensor.block for tensor in tensors])
    for block in np.unique(block_of_tensor[removed > 0]).tolist():
        removed_in_block = np.where(block_of_tensor == block, removed, 0)
        kl += sensitivity.block_kl(block, plan.levels[block]) * removed_in_block / removed_in_block.sum()
    if candidate.model.is_narrowed:
        pairs = zip(candidate.model.unpruned.tensors, tensors, strict=True)
        lost = np.array([whole.shape.parameters - left.shape.parameters for whole, left in pairs])
        kl += sensitivity.narrowing_kl * lost / lost.sum()
    return kl


def _latency_by_tensor(candidate: Candidate, design: Designs, stored_bytes: Floats) -> Floats:
    """Each unit's latency in milliseconds, divided among its tensors in proportion to their bytes.

    A block's attention over its cache counts towards the block's first unit.
    """
    choices = candidate.choices
    by_choice = candidate.tables.parts("latency", design.deployment[0], design.load[0], design.layout[0])
    unit_levels = choices.unit_levels(design.levels)[0]
    by_unit = by_choice[np.arange(len(choices.units)), design.options[0], unit_levels]
    latency_ms = np.zeros(len(stored_bytes))
    for unit, unit_ms in zip(choices.units, by_unit, strict=True):
        tensors = list(unit)
        latency_ms[tensors] = unit_ms * stored_bytes[tensors] / max(stored_bytes[tensors].sum(), 1)
    return latency_ms


def reasons_against(candidate: Candidate, design: Designs) -> list[str]:
    """Why the design cannot run, or passes the search's limit on dropped blocks. Each reason stands once."""
    number = design.deployment[0]
    deployment = candidate.deployment(number, design.layout[0], design.load[0])
    engine, model = candidate.engine, candidate.model
    totals = {name: column[0] for name, column in design.totals(candidate.tables).items()}
    caps = {name: column[number] for name, column in candidate.tables.caps.items()}
    exceeded = [name for name, cap in caps.items() if totals[name] > cap]

    reasons = []
    if "resident" in exceeded:
        reasons.append(
            reason_texts.deployment_out_of_memory(engine, deployment, totals["resident"], caps["resident"])
        )
    if "host_bytes" in exceeded:
        reasons.append(reason_texts.host_out_of_memory(totals["host_bytes"], caps["host_bytes"]))
    if MS_PER_REQUEST in exceeded:
        share_met = caps[MS_PER_REQUEST] / totals[MS_PER_REQUEST]
        reasons.append(reason_texts.demand_unmet(deployment.device, share_met))
    if "dropped" in exceeded and has_head(deployment):
        reasons.append(HEAD_NEEDS_EVERY_BLOCK)
    elif "dropped" in exceeded:
        reasons += dropped_reasons(int(totals["dropped"]), int(caps["dropped"]), len(model.blocks))

    plan = candidate.choices.plan(design.options[0], design.levels[0])
    for tensor, fmt in zip(model.tensors, plan.formats, strict=True):
        shape = pruned_shape(tensor.shape, plan.level(tensor))
        refusal = engine.load_refusal(model, deployment, shape, fmt) if shape else None
        if refusal:
            reasons.append(refusal)
    return list(dict.fromkeys(reasons))
