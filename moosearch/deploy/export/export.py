"""`export`: a design in the form that a tool or an engine reads."""

from dataclasses import replace
from pathlib import Path

from moosearch.deploy.designs import open_design, specification_of
from moosearch.deploy.export.encodings import export_encodings
from moosearch.deploy.export.exported import Exported
from moosearch.deploy.export.llama_cpp import export_llama_cpp
from moosearch.deploy.export.llm_compressor import export_llm_compressor
from moosearch.deploy.export.pytorch_build import export_transformers
from moosearch.errors import InputError
from moosearch.inputs.names import fold, match
from moosearch.inputs.storage import write_csv
from moosearch.inputs.tables import read_table
from moosearch.inputs.text import PathLike
from moosearch.runs.design import Design
from moosearch.runs.run import Run

#: Each target, with the options that it takes.
TARGETS = {
    "llama.cpp": ("build", "gguf", "weights", "imatrix"),
    "llm-compressor": ("weights",),
    "transformers": ("build", "weights", "imatrix"),
    "plan": (),
    "aimet": (),
    "qnn": (),
}
_OTHER_NAMES = {"llamacpp": "llama.cpp", "vllm": "llm-compressor"}


def export(
    run: Run | PathLike,
    design: Design | str,
    *,
    to: str,
    out: PathLike,
    build: bool = False,
    gguf: PathLike | None = None,
    weights: PathLike | None = None,
    imatrix: PathLike | None = None,
) -> Exported:
    """Write a design in the form that a tool or an engine reads, with its ``plan.csv``.

    Args:
        run: A run, or its folder.
        design: A design, or its name in the run.
        to: ``llama.cpp``, ``llm-compressor``, ``transformers``, ``plan``, ``aimet`` or ``qnn``.
        out: The folder.
        build: For llama.cpp, whether to run ``llama-quantize`` too.
        gguf: The model as a 16-bit GGUF file. Default: converted from the checkpoint.
        weights: The checkpoint's folder or Hub id, if not the one that the run or its profile named.
        imatrix: An importance matrix from ``llama-imatrix``.

    Example::

        ms.export(run, run.pick(minimize="size"), to="llama.cpp", out="deploy/", build=True)
    """
    target = match(_OTHER_NAMES.get(fold(to), to), TARGETS, "target")
    for option, value in {"build": build, "gguf": gguf, "weights": weights, "imatrix": imatrix}.items():
        if value and option not in TARGETS[target]:
            takers = " and ".join(name for name, options in TARGETS.items() if option in options)
            raise InputError(f"--{option} does not apply to {target}. It is for {takers}.")
    run, design = open_design(run, design)
    folder = Path(out).expanduser()
    if folder.is_file():
        raise InputError(f"{out}: this is a file. Name a folder to export into.")
    _refuse_to_replace_own_plan(folder / "plan.csv", design)
    gguf_path, imatrix_path = (Path(path).expanduser() if path else None for path in (gguf, imatrix))
    if target == "plan":
        if not design.plan:
            raise InputError("This run's problem describes no layers, so its designs have no plan.")
        exported = Exported([])
    elif target in ("aimet", "qnn"):
        exported = export_encodings(design, target, folder)
    elif target == "llama.cpp":
        files = {"gguf": gguf_path, "imatrix": imatrix_path}
        exported = export_llama_cpp(specification_of(design), folder, build=build, weights=weights, **files)
    elif target == "llm-compressor":
        exported = export_llm_compressor(specification_of(design), folder, weights)
    else:
        exported = export_transformers(specification_of(design), folder, weights, imatrix_path)
    write_csv(folder / "plan.csv", design.layers)
    return replace(exported, files=[*exported.files, folder / "plan.csv"])


def _refuse_to_replace_own_plan(path: Path, design: Design) -> None:
    """An earlier export's plan, known by its columns, may be replaced. One that the user wrote may not."""
    if path.is_file() and list(read_table(path).columns) != list(design.layers):
        raise InputError(f"{path}: the export would replace this plan. Choose another folder.")
