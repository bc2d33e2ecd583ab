"""Which designs are repaired after their pruning, and on which text."""

import hashlib
from dataclasses import replace

from moosearch.accuracy.profiling.repairer import RANKING_KEYS
from moosearch.accuracy.rounding_methods import bridges_drops
from moosearch.deploy.checkpoints import require_sixteen_bits
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.text.profiled_text import had_users_text, profiled_text
from moosearch.design.pruning import DROP, NONE
from moosearch.errors import InputError
from moosearch.runs.specification import Specification
from moosearch.wording.narrowing import kept_phrases


def bridged_blocks(spec: Specification) -> list[int]:
    """The dropped blocks whose price assumes that the block before them makes up for them."""
    return spec.plan.dropped if bridges_drops(spec.sensitivity, spec.quantizer) else []


def needs_repair(spec: Specification) -> bool:
    return spec.model.is_narrowed or bool(bridged_blocks(spec))


def repair_digest(spec: Specification) -> str:
    """A short name for all that the repaired weights depend on, beside the checkpoint and the text."""
    choices = (spec.model.narrowing, bridged_blocks(spec), [spec.profile.get(key) for key in RANKING_KEYS])
    return hashlib.sha256(repr(choices).encode()).hexdigest()[:12]


def plan_digest(spec: Specification) -> str:
    """A short name for a design's formats, its pruning and its way of rounding."""
    choices: tuple[object, ...] = ([fmt.name for fmt in spec.plan.formats], spec.plan.levels, spec.quantizer)
    if needs_repair(spec):
        choices += (repair_digest(spec),)
    return hashlib.sha256(repr(choices).encode()).hexdigest()[:12]


def require_repairable(spec: Specification, materials: Materials) -> None:
    if not needs_repair(spec):
        return
    require_sixteen_bits(spec, materials.weights)
    if materials.imatrix:
        raise InputError(
            "--imatrix is of the whole model, and this design is pruned. Give --text instead, from which it "
            "is also repaired."
        )
    if spec.model.is_narrowed and set(spec.plan.levels) - {NONE, DROP}:
        raise InputError(
            "A design with mlp_kept or experts_kept can drop blocks, but cannot narrow some of them further."
        )


def with_profiled_text(materials: Materials, spec: Specification) -> Materials:
    """``materials``, in which a narrowed design that was given no text has that of its profile."""
    if not spec.model.is_narrowed or materials.text or materials.imatrix:
        return materials
    return replace(materials, text=profiled_text(spec.profile))


def lost_text_warnings(spec: Specification, materials: Materials) -> list[str]:
    if (
        not spec.model.is_narrowed
        or not had_users_text(spec.profile)
        or with_profiled_text(materials, spec).text
    ):
        return []
    return [
        "The profile's text has moved or changed, so the repair has only the model's own, and the KL may be "
        "higher than predicted. Give that text again."
    ]


def repair_notes(spec: Specification, materials: Materials) -> list[str]:
    """What was pruned, and what the repair learns from. ``materials`` are as the user gave them."""
    notes = []
    if spec.model.is_narrowed:
        chooser = "the profile" if any(spec.profile.get(key) for key in RANKING_KEYS) else "the calibration"
        notes.append(f"It keeps {' and '.join(kept_phrases(spec.model))} in each block, chosen by {chooser}.")
        if with_profiled_text(materials, spec).text != materials.text:
            notes.append(
                "It is repaired on the profile's text, mixed with text that the model writes itself."
            )
        notes += lost_text_warnings(spec, materials)
    if bridged_blocks(spec):
        notes.append("The MLP before each dropped block is refitted to make up for it, where that helps.")
    return notes
