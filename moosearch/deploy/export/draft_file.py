"""The GGUF file of a draft that comes as a checkpoint, which llama-server cannot load."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

from moosearch.deploy.export.bundle import Built, Bundle
from moosearch.deploy.export.gguf_conversion import convert_checkpoint, is_convertible, require_convertible
from moosearch.deploy.export.llama_converter import conversion_steps, find_converter, run_converter
from moosearch.deploy.launch.drafting import converted_draft_file
from moosearch.deploy.llama_programs import find_program, quantize
from moosearch.deploy.scratch import scratch_folder
from moosearch.design.speculation import Speculation
from moosearch.models.readers.checkpoint import checkpoint_folder
from moosearch.runs.specification import Specification

_SIXTEEN_BIT_FILE = "draft-f16.gguf"


def with_draft_file(bundle: Bundle, spec: Specification, *, build: bool) -> Bundle:
    """``bundle`` for llama.cpp, which also makes its draft's file, or else says how to."""
    speculation = spec.deployment.speculation if spec.deployment else None
    if speculation is None or (name := converted_draft_file(speculation)) is None:
        return bundle
    source = str(speculation.draft_source)
    if speculation.draft_model is None:
        note = (
            f"First make {name} from {source}, with llama.cpp's convert_hf_to_gguf.py. Its "
            "--target-model-dir must name the model's checkpoint."
        )
        return replace(bundle, notes=[*bundle.notes, note])
    if not build:
        rounding = shlex.join(["llama-quantize", "--pure", _SIXTEEN_BIT_FILE, name, _format_of(speculation)])
        steps = conversion_steps(source, _SIXTEEN_BIT_FILE, download_folder="draft-checkpoint")
        return replace(bundle, notes=[*bundle.notes, f"The draft is {source}. {steps} && {rounding}"])
    find_program("llama-quantize")
    if find_converter() is None:
        require_convertible(speculation.draft_model)
    building = partial(_build, bundle, speculation, name)
    return replace(bundle, model_files=(*bundle.model_files, name), build=building)


def _format_of(speculation: Speculation) -> str:
    return speculation.draft_format or "F16"


def _build(bundle: Bundle, speculation: Speculation, name: str, out: Path) -> Built:
    """The draft comes first, since it is quick, and a failure would lose the model's build."""
    model = speculation.draft_model
    assert model is not None
    checkpoint = checkpoint_folder(model.source)
    with scratch_folder(out) as work:
        converter = find_converter()
        if converter is None or is_convertible(model):
            convert_checkpoint(model, checkpoint, work / _SIXTEEN_BIT_FILE)
        else:
            run_converter(converter, checkpoint, work / _SIXTEEN_BIT_FILE)
        quantize(["--pure"], work / _SIXTEEN_BIT_FILE, out / name, _format_of(speculation))
    return bundle.build(out) if bundle.build else Built([], {})
