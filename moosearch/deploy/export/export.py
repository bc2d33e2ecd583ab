"""`export`: a design in the form that a tool or an engine reads."""

from dataclasses import replace
from pathlib import Path

from moosearch.accuracy.profiling.sample_text import MAX_TEXT_BYTES
from moosearch.deploy.designs import open_design, specification_of
from moosearch.deploy.export.encodings import export_encodings
from moosearch.deploy.export.exported import Exported
from moosearch.deploy.export.llama_cpp import export_llama_cpp
from moosearch.deploy.export.llm_compressor import export_llm_compressor
from moosearch.deploy.export.load_test import export_load_test
from moosearch.deploy.export.pytorch_build import export_transformers
from moosearch.deploy.launch.scripts import SERVERS
from moosearch.design.engines import Engine, engines
from moosearch.errors import InputError
from moosearch.inputs.names import match
from moosearch.inputs.storage import write_csv
from moosearch.inputs.tables import read_table
from moosearch.inputs.text import PathLike, read_text
from moosearch.runs.design import Design
from moosearch.runs.run import Run
from moosearch.runs.specification import GraphSpecification, Specification

#: Each target, with the options that it takes.
TARGETS = {
    "llama.cpp": ("build", "gguf", "weights", "imatrix", "text"),
    "llm-compressor": ("weights", "text"),
    "transformers": ("build", "weights", "imatrix"),
    "plan": (),
    "aimet": (),
    "qnn": (),
}
_TARGET_OF_SCHEME = {"gguf": "llama.cpp", "compressed-tensors": "llm-compressor"}


def suited_target(design: Design) -> str:
    """The target that gives what a design's own engine loads, or else the most that can be made of it."""
    spec = design.specification
    if isinstance(spec, GraphSpecification):
        return "qnn"
    if spec is None:
        return "plan"
    return _target_for(spec.engine) if spec.deployment else "transformers"


def export(
    run: Run | PathLike,
    design: Design | str,
    *,
    to: str | None = None,
    out: PathLike,
    build: bool = False,
    gguf: PathLike | None = None,
    weights: PathLike | None = None,
    imatrix: PathLike | None = None,
    text: PathLike | None = None,
) -> Exported:
    """Write a design in the form that a tool or an engine reads, with its ``plan.csv``.

    Args:
        run: A run, or its folder.
        design: A design, or its name in the run.
        to: ``llama.cpp``, ``llm-compressor``, ``transformers``, ``plan``, ``aimet`` or ``qnn``; or
            an engine, such as ``sglang``, for what it loads. Default: what suits the design.
        out: The folder.
        build: For llama.cpp, whether to run ``llama-quantize`` too.
        gguf: The model as a 16-bit GGUF file. Default: converted from the checkpoint.
        weights: The checkpoint's folder or Hub id, if not the one that the run or its profile named.
        imatrix: An importance matrix from ``llama-imatrix``.
        text: A file of text like what the model will see. llama.cpp makes an importance matrix from it, and
            GPTQ, AWQ and NVFP4 are calibrated on it.

    Example::

        ms.export(run, run.pick(minimize="size"), to="llama.cpp", out="deploy/", build=True)
    """
    run, design = open_design(run, design)
    servers = {
        name: engine
        for engine in engines().values()
        if engine.name in SERVERS
        for name in (engine.name, *engine.other_names)
    }
    named = suited_target(design) if to is None else match(to, dict.fromkeys([*TARGETS, *servers]), "target")
    target = _target_for(servers[named]) if named in servers else named
    options = {"build": build, "gguf": gguf, "weights": weights, "imatrix": imatrix, "text": text}
    for option, value in options.items():
        if value and option not in TARGETS[target]:
            takers = " and ".join(name for name, options in TARGETS.items() if option in options)
            raise InputError(f"--{option} does not apply to {target}. It is for {takers}.")
    folder = Path(out).expanduser()
    if folder.is_file():
        raise InputError(f"{out}: this is a file. Name a folder to export into.")
    _refuse_to_replace_own_plan(folder / "plan.csv", design)
    gguf_path, imatrix_path = (Path(path).expanduser() if path else None for path in (gguf, imatrix))
    sample = read_text(Path(text).expanduser(), MAX_TEXT_BYTES) if text else None
    if sample is not None and not sample.strip():
        raise InputError(f"{text}: holds no text.")
    if target == "plan":
        if not design.plan:
            raise InputError("This run's problem describes no layers, so its designs have no plan.")
        exported = Exported([])
    elif target in ("aimet", "qnn"):
        exported = export_encodings(design, target, folder)
    elif target == "llama.cpp":
        files = {"gguf": gguf_path, "imatrix": imatrix_path}
        exported = export_llama_cpp(
            specification_of(design), folder, build=build, weights=weights, text=sample, **files
        )
    elif target == "llm-compressor":
        exported = _export_checkpoint(specification_of(design), servers.get(named), folder, weights, sample)
    else:
        exported = export_transformers(specification_of(design), folder, weights, imatrix_path)
    if target in _TARGET_OF_SCHEME.values():
        test = export_load_test(specification_of(design), folder)
        exported = replace(
            exported, files=[*exported.files, *test.files], notes=[*exported.notes, *test.notes]
        )
    write_csv(folder / "plan.csv", design.layers)
    return replace(exported, files=[*exported.files, folder / "plan.csv"])


def _target_for(engine: Engine) -> str:
    return _TARGET_OF_SCHEME.get(engine.formats[engine.uncompressed].scheme or "", "transformers")


def _export_checkpoint(
    spec: Specification, engine: Engine | None, out: Path, weights: PathLike | None, text: str | None
) -> Exported:
    """Engines of one family load the same checkpoint, so a design may be tried on another of them."""
    if engine is None or engine.name == spec.engine.name or engine.family != spec.engine.family:
        return export_llm_compressor(spec, out, weights, text)
    exported = export_llm_compressor(replace(spec, engine=engine), out, weights, text)
    caveat = f"The design's numbers are those of {spec.engine.name}, not of {engine.name}."
    return replace(exported, notes=[*exported.notes, caveat])


def _refuse_to_replace_own_plan(path: Path, design: Design) -> None:
    """An earlier export's plan, known by its columns, may be replaced. One that the user wrote may not."""
    if path.is_file() and list(read_table(path).columns) != list(design.layers):
        raise InputError(f"{path}: the export would replace this plan. Choose another folder.")
