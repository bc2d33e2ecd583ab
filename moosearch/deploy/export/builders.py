"""Which builder makes a design."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moosearch.accuracy.compensation.statistics import calibration_tokens
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING
from moosearch.deploy.checkpoints import open_checkpoint
from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.checkpoint_builder import CheckpointBuilder
from moosearch.deploy.export.compensating_builder import CompensatingBuilder
from moosearch.deploy.export.gguf_builder import GgufBuilder, imatrix_tokens
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.scratch import resumable_folder
from moosearch.runs.specification import Specification
from moosearch.version import __version__

_CHECKPOINT_FILES = ("config.json", "tokenizer*", "*.safetensors")


def is_gguf(spec: Specification) -> bool:
    return spec.plan.formats[0].scheme == "gguf"


def usual_tokens(spec: Specification) -> int:
    """How much text the design's way of rounding is calibrated on."""
    if is_gguf(spec) and not _gathers_statistics(spec):
        return imatrix_tokens(spec.model)
    return calibration_tokens(spec.model.unpruned)


def _gathers_statistics(spec: Specification) -> bool:
    return spec.quantizer != PLAIN_ROUNDING or spec.model.is_narrowed


def builder_for(spec: Specification, materials: Materials, work: Path, tokens: int | None = None) -> Builder:
    """``tokens`` is how much text to calibrate on, if not the usual."""
    tokens = tokens or usual_tokens(spec)
    if not is_gguf(spec):
        return CheckpointBuilder(spec, materials, work, tokens)
    if _gathers_statistics(spec):
        return CompensatingBuilder(spec, materials, work, tokens)
    return GgufBuilder(spec, materials, work, tokens)


@contextmanager
def resumable_builder(
    spec: Specification,
    materials: Materials,
    out: Path,
    tokens: int | None = None,
    *,
    job: object = None,
    as_checkpoint: bool = False,
) -> Iterator[Builder]:
    """A builder with all that an interrupted one made in ``out`` from the same weights and text.

    ``job`` holds whatever else the caller's own files in the work folder depend on. With
    ``as_checkpoint`` it needs nothing of llama.cpp, whatever the design's engine.
    """
    checkpoint, _ = open_checkpoint(spec, materials.weights)
    files = [path for pattern in _CHECKPOINT_FILES for path in sorted(checkpoint.glob(pattern))]
    if materials.gguf and materials.gguf.exists():
        files.append(materials.gguf)
    states = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    identity = (__version__, states, materials.text, spec.engine.name, spec.quantizer, tokens, job)
    with resumable_folder(out, identity) as work:
        if as_checkpoint:
            yield CheckpointBuilder(spec, materials, work, tokens or usual_tokens(spec))
        else:
            yield builder_for(spec, materials, work, tokens)
