"""Which builder makes a design."""

from pathlib import Path

from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.checkpoint_builder import CheckpointBuilder
from moosearch.deploy.export.gguf_builder import GgufBuilder, imatrix_tokens
from moosearch.deploy.export.materials import Materials
from moosearch.runs.specification import Specification


def builder_for(spec: Specification, materials: Materials, work: Path, tokens: int | None = None) -> Builder:
    """``tokens`` is how much text to calibrate on, if not what the design's way of rounding wants."""
    if spec.plan.formats[0].scheme != "gguf":
        return CheckpointBuilder(spec, materials, work, tokens or 16_384)
    return GgufBuilder(spec, materials, work, tokens or imatrix_tokens(spec.model))
