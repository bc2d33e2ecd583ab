"""A design as the arguments of ``llama-quantize``, and as the file that they make."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.deploy.checkpoints import checkpoint_note, is_as_stored, open_checkpoint, weights_source
from moosearch.deploy.designs import served_as
from moosearch.deploy.export.bundle import Built, Bundle
from moosearch.deploy.export.gguf_conversion import convert_checkpoint, is_convertible, require_convertible
from moosearch.deploy.export.launch_only import launch_only
from moosearch.deploy.export.llama_converter import conversion_steps, find_converter, run_converter
from moosearch.deploy.export.quantize_script import quantize_script, unfinished
from moosearch.deploy.launch.scripts import launch
from moosearch.deploy.llama_programs import find_program, imatrix_arguments, make_imatrix, quantize
from moosearch.deploy.scratch import scratch_folder
from moosearch.design.choices import plan_refusals
from moosearch.errors import InputError
from moosearch.inputs.storage import write_text
from moosearch.inputs.text import PathLike
from moosearch.models.readers.gguf_file import GgufHeader, read_gguf
from moosearch.models.tensors import purpose_of
from moosearch.runs.specification import Specification

# Builds ignore --tensor-type under a 16-bit base, and some do under --pure. Others let the base's mix
# overrule a pattern that names the base's own type. Q8_0 is quantised and has no mix, so it suits them all.
BASE = "Q8_0"
MODEL_FILE = "model.gguf"

_SOURCE_FILE, _IMATRIX_FILE, _TEXT_FILE = "model-f16.gguf", "imatrix.gguf", "calibration.txt"
_SCRIPT_FILE = "quantize.sh"
_END_FLAGS = {"token_embd": "--token-embedding-type", "output": "--output-tensor-type"}
_UNQUANTISED_TYPES = ("F32", "F16", "BF16")


def quantize_flags(spec: Specification, imatrix: Path | None = None) -> list[str]:
    """A type for every tensor, in anchored patterns of which no two overlap."""
    flags = ["--imatrix", str(imatrix)] if imatrix else []
    if spec.plan.dropped:
        flags += ["--prune-layers", ",".join(map(str, spec.plan.dropped))]
    blocks = defaultdict(list)
    for tensor, fmt in spec.plan.stored():
        role, kind = tensor.shape.role, fmt.name.lower()
        if tensor.block is not None:
            # Blocks are renumbered before types are chosen.
            blocks[role, kind].append(str(spec.plan.new_numbers[tensor.block]))
        elif role in _END_FLAGS:
            flags += [_END_FLAGS[role], kind]
            if role == "token_embd" and spec.model.tied:
                # Some converters store a tied embedding a second time, as the head.
                flags += [_END_FLAGS["output"], kind]
        else:
            flags += ["--tensor-type", rf"^{role}\.weight$={kind}"]
    for (role, kind), numbers in blocks.items():
        roles = f"({'|'.join((role, *halves))})" if (halves := purpose_of(role).halves) else role
        flags += ["--tensor-type", rf"^blk\.({'|'.join(numbers)})\.{roles}\.weight$={kind}"]
    return flags


def sixteen_bit_gguf(
    spec: Specification, gguf: Path | None, weights: PathLike | None, scratch: Path
) -> tuple[Path, list[str]]:
    """The file to quantise, converted into ``scratch`` if there is none, and any warnings."""
    if source := gguf or _own_gguf(spec, weights):
        _check_source(spec, Path(source))
        return Path(source), []
    if (converter := find_converter()) is None:
        require_convertible(spec.model)
    folder, warnings = open_checkpoint(spec, weights)
    out = scratch / _SOURCE_FILE
    if converter:
        try:
            run_converter(converter, folder, out)
        except InputError as error:
            if not is_convertible(spec.model):
                raise
            warnings.append(f"The checkpoint was converted here, since {error}")
        else:
            _check_source(spec, out)
            return out, warnings
    convert_checkpoint(spec.model, folder, out)
    return out, warnings


def build_gguf(spec: Specification, source: Path, out: Path, imatrix: Path | None) -> GgufHeader:
    """Quantise ``source`` to ``out``, which appears only if every tensor has come out as designed."""
    with scratch_folder(out.parent) as scratch:
        quantize(quantize_flags(spec, imatrix and imatrix.absolute()), source, scratch / MODEL_FILE, BASE)
        header = read_gguf(scratch / MODEL_FILE)
        _check_result(spec, header)
        (scratch / MODEL_FILE).replace(out)
    return header


def imatrix_notes(spec: Specification, imatrix: Path | None) -> list[str]:
    """Check an importance matrix, and say so if the design's accuracy assumes otherwise."""
    if imatrix:
        read_imatrix(imatrix, spec.model)
    elif needy := next((fmt for _, fmt in spec.plan.stored() if fmt.needs_imatrix), None):
        raise InputError(
            f"{needy.name} needs an importance matrix. Give --imatrix, or --text to make one from."
        )
    return _importance_notes(spec, has_imatrix=bool(imatrix))


def llama_cpp_bundle(
    spec: Specification,
    out: Path,
    *,
    build: bool,
    gguf: Path | None,
    weights: PathLike | None,
    imatrix: Path | None,
    text: str | None,
) -> Bundle:
    """``out`` is where it will be written, and ``text`` is what to make an importance matrix from."""
    deployment = served_as(spec, "gguf", "llama.cpp", "llama.cpp")
    if imatrix and text:
        raise InputError("Give either --imatrix or the --text to make one from.")
    if gguf is None and is_as_stored(spec, weights):
        return launch_only(spec, deployment, weights_source(spec, weights))
    if refusals := plan_refusals(spec.plan, spec.engine):
        raise InputError(refusals[0])
    notes = _importance_notes(spec, has_imatrix=True) if text else imatrix_notes(spec, imatrix)
    started = launch(spec, deployment, MODEL_FILE)
    source = str(gguf.absolute()) if gguf else _own_gguf(spec, weights)
    if not source:
        notes.insert(0, checkpoint_note(weights_source(spec, weights)))
    if not build:
        notes += _source_notes(spec, source, weights, out)

    flags = quantize_flags(spec, Path(_IMATRIX_FILE) if text else imatrix and imatrix.absolute())
    sixteen_bit = source or _SOURCE_FILE
    texts, steps = {}, {}
    if text:
        texts[_TEXT_FILE] = text
        *options, output = imatrix_arguments(sixteen_bit, _TEXT_FILE, _IMATRIX_FILE)
        steps[_IMATRIX_FILE] = ["llama-imatrix", *options, unfinished(output)]
    steps[MODEL_FILE] = ["llama-quantize", *flags, sixteen_bit, unfinished(MODEL_FILE), BASE]
    texts[_SCRIPT_FILE] = quantize_script(steps, source or weights_source(spec, weights))
    return Bundle(
        texts | started.files,
        commands=started.commands if build else [f"sh {_SCRIPT_FILE}", *started.commands],
        notes=[*notes, *started.notes],
        details={"arguments": flags, "base": BASE},
        model_files=tuple(steps),
        recipe_files=tuple(texts),
        build=partial(_build, spec, gguf, weights, imatrix, text) if build else None,
        kept_on_failure=(_IMATRIX_FILE,),
    )


def _source_notes(spec: Specification, source: str | None, weights: PathLike | None, out: Path) -> list[str]:
    """Check the 16-bit file that ``quantize.sh`` will read, or say how to make it."""
    if source:
        _check_source(spec, Path(source))
        return []
    if (out / _SOURCE_FILE).exists():
        _check_source(spec, out / _SOURCE_FILE)
        return [
            f"{_SCRIPT_FILE} reads the {_SOURCE_FILE} that is already there, which has this model's shapes."
        ]
    return [conversion_steps(weights_source(spec, weights), _SOURCE_FILE)]


def _build(
    spec: Specification,
    gguf: Path | None,
    weights: PathLike | None,
    imatrix: Path | None,
    text: str | None,
    out: Path,
) -> Built:
    find_program("llama-quantize")
    if text:
        find_program("llama-imatrix")
    with scratch_folder(out) as scratch:
        source, warnings = sixteen_bit_gguf(spec, gguf, weights, scratch)
        if text:
            write_text(scratch / _TEXT_FILE, text)
            make_imatrix(source, scratch / _TEXT_FILE, scratch / _IMATRIX_FILE)
            imatrix = (scratch / _IMATRIX_FILE).replace(out / _IMATRIX_FILE)
        built_bytes = build_gguf(spec, source, out / MODEL_FILE, imatrix).tensor_bytes
    predicted = spec.predicted_bytes()
    return Built(
        [*warnings, f"Every tensor has its type. Their bytes: {built_bytes:,}; predicted: {predicted:,}."],
        {"tensor_bytes": built_bytes, "predicted_tensor_bytes": predicted},
    )


def _own_gguf(spec: Specification, weights: PathLike | None) -> str | None:
    """The model's source, if that is a GGUF file already."""
    source = weights_source(spec, weights) if weights else spec.model.source
    return source if source.lower().endswith(".gguf") else None


def _importance_notes(spec: Specification, *, has_imatrix: bool) -> list[str]:
    if has_imatrix == spec.profile.get("imatrix", spec.imatrix):
        return []
    if has_imatrix:
        return ["The design's accuracy assumes no importance matrix. With one, its KL should be lower."]
    return [
        "The design's accuracy assumes an importance matrix. Give it as --imatrix, or export with --text to "
        "make one, or its KL will be higher."
    ]


def _check_source(spec: Specification, path: Path) -> None:
    tensors = read_gguf(path).tensors
    wanted = {tensor: fmt.name for tensor, fmt in spec.plan.stored()}
    for tensor in spec.model.tensors:
        found = tensors.get(f"{tensor.name}.weight")
        if found is None and tensor.shape.purpose.halves:
            continue
        if found is None or found.shape[-2:] != (tensor.shape.rows, tensor.shape.columns):
            raise InputError(f"{path}: this is not {spec.model.name}: {tensor.name} is missing or differs.")
        # A quantised tensor is copied if it keeps its type, as gpt-oss's experts do.
        if found.type_name not in (*_UNQUANTISED_TYPES, wanted.get(tensor, found.type_name)):
            raise InputError(
                f"{path}: it is already quantised ({tensor.name} is {found.type_name}, and the design "
                f"has {wanted[tensor]}). Give a 16-bit file as --gguf, or serve this one as it is, with "
                '"precision: published".'
            )


def _check_result(spec: Specification, header: GgufHeader) -> None:
    faults = []
    for tensor, fmt in spec.plan.stored():
        role = tensor.shape.role
        start = "" if tensor.block is None else f"blk.{spec.plan.new_numbers[tensor.block]}."
        if (found := header.tensors.get(f"{start}{role}.weight")) is None and tensor.shape.purpose.halves:
            # The halves have other row lengths, so their formats may rightly have fallen back.
            continue
        if found is None or found.type_name != fmt.name:
            faults.append(f"{start}{role} is {found.type_name if found else 'missing'} instead of {fmt.name}")
    if any(name.startswith(f"blk.{len(spec.plan.new_numbers)}.") for name in header.tensors):
        faults.append(f"it has more than {len(spec.plan.new_numbers)} blocks")
    if faults:
        raise InputError(
            f"llama-quantize did not build the design: {faults[0]} ({len(faults)} such faults). "
            "Try a newer build of llama.cpp."
        )
