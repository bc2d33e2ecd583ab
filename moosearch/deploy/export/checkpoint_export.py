"""A design for a GPU server: llm-compressor's recipe, and if it is pruned the checkpoint to round."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from moosearch.accuracy.profiling.steps import Progress
from moosearch.deploy.export.builders import resumable_builder
from moosearch.deploy.export.bundle import Built, Bundle
from moosearch.deploy.export.llm_compressor import MODEL_FOLDER, PRUNED_FOLDER, llm_compressor_bundle
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.export.recipe import recipe
from moosearch.deploy.export.repair import needs_repair, repair_notes, require_repairable, with_profiled_text
from moosearch.runs.specification import Specification


def checkpoint_bundle(
    spec: Specification, out: Path, materials: Materials, progress: Progress | None = None
) -> Bundle:
    """``out`` is the folder where it will be written. No script can prune and repair, so that is done now."""
    bundle = llm_compressor_bundle(spec, materials.weights, materials.text)
    if not needs_repair(spec):
        return bundle
    require_repairable(spec, materials)
    return replace(
        bundle,
        notes=[*repair_notes(spec, materials), *bundle.notes],
        build=partial(_build, spec, with_profiled_text(materials, spec), out, progress),
    )


def _build(
    spec: Specification, materials: Materials, folder: Path, progress: Progress | None, out: Path
) -> Built:
    with resumable_builder(spec, materials, folder) as builder:
        builder.repaired_checkpoint(spec, progress).replace(
            out / (PRUNED_FOLDER if recipe(spec) else MODEL_FOLDER)
        )
    return Built(list(dict.fromkeys(builder.warnings)), {"parameters": spec.model.parameters})
