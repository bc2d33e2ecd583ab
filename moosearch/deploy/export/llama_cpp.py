"""A design as the arguments of ``llama-quantize``, and as the file that they make."""

import shlex
from collections import defaultdict
from pathlib import Path

from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.deploy.checkpoints import open_checkpoint, weights_source
from moosearch.deploy.designs import served_as
from moosearch.deploy.export.exported import Exported
from moosearch.deploy.export.gguf_conversion import convert_checkpoint, require_convertible
from moosearch.deploy.export.override_tensor import placement_arguments
from moosearch.deploy.llama_programs import find_program, kv_cache_flags, quantize
from moosearch.deploy.scratch import scratch_folder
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

_END_FLAGS = {"token_embd": "--token-embedding-type", "output": "--output-tensor-type"}
_UNQUANTISED_TYPES = ("F32", "F16", "BF16")


def quantize_flags(spec: Specification, imatrix: Path | None = None) -> list[str]:
    """A type for every tensor, in anchored patterns of which no two overlap."""
    flags = ["--imatrix", str(imatrix.absolute())] if imatrix else []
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
    source = weights_source(spec, weights) if weights else spec.model.source
    if gguf is None and source.lower().endswith(".gguf"):
        gguf = Path(source)
    if gguf is not None:
        _check_source(spec, gguf)
        return gguf, []
    require_convertible(spec.model)
    folder, warnings = open_checkpoint(spec, weights)
    convert_checkpoint(spec.model, folder, scratch / "model-f16.gguf")
    return scratch / "model-f16.gguf", warnings


def build_gguf(spec: Specification, source: Path, out: Path, imatrix: Path | None) -> GgufHeader:
    """Quantise ``source`` to ``out``, which appears only if every tensor has come out as designed."""
    with scratch_folder(out.parent) as scratch:
        quantize(quantize_flags(spec, imatrix), source, scratch / MODEL_FILE, BASE)
        header = read_gguf(scratch / MODEL_FILE)
        _check_result(spec, header)
        (scratch / MODEL_FILE).replace(out)
    return header


def imatrix_notes(spec: Specification, imatrix: Path | None) -> list[str]:
    """Check an importance matrix, and say so if the design's accuracy assumes otherwise."""
    if imatrix:
        read_imatrix(imatrix, spec.model)
    if bool(imatrix) == spec.profile.get("imatrix", spec.imatrix):
        return []
    if imatrix:
        return ["The design's accuracy assumes no importance matrix. With one, its KL should be lower."]
    return [
        "The design's accuracy assumes an importance matrix. Give it as --imatrix, or its KL will be higher."
    ]


def export_llama_cpp(
    spec: Specification,
    out: Path,
    *,
    build: bool,
    gguf: Path | None,
    weights: PathLike | None,
    imatrix: Path | None,
) -> Exported:
    batch = served_as(spec, "gguf", "llama.cpp", "llama.cpp").batch
    if gguf and gguf.resolve() == (out / MODEL_FILE).resolve():
        raise InputError(f"{gguf}: the export would overwrite its own input. Choose another folder.")
    notes = imatrix_notes(spec, imatrix)
    files, details = [], {}
    if build:
        find_program("llama-quantize")
        with scratch_folder(out) as scratch:
            source, warnings = sixteen_bit_gguf(spec, gguf, weights, scratch)
            header = build_gguf(spec, source, out / MODEL_FILE, imatrix)
        predicted = spec.predicted_bytes()
        details = {"tensor_bytes": header.tensor_bytes, "predicted_tensor_bytes": predicted}
        notes += [
            *warnings,
            f"Every tensor has its type. Their bytes: {header.tensor_bytes:,}; predicted: {predicted:,}.",
        ]
        files.append(out / MODEL_FILE)
    elif gguf:
        _check_source(spec, gguf)

    flags = quantize_flags(spec, imatrix)
    source_name = str(gguf.absolute()) if gguf else "model-f16.gguf"
    command = shlex.join(["llama-quantize", *flags, source_name, MODEL_FILE, BASE])
    slots = ["--ctx-size", str(batch * spec.workload.reserved_tokens), "--parallel", str(batch)]
    placed = placement_arguments(spec.plan, spec.placement) if spec.placement else ["--n-gpu-layers", "999"]
    serve = shlex.join(
        ["llama-server", "--model", MODEL_FILE, *slots, *kv_cache_flags(spec.kv_cache), *placed]
    )
    write_text(out / "quantize.sh", f"#!/bin/sh\n{command}\n")
    write_text(out / "serve.sh", f"#!/bin/sh\n{serve}\n")
    if not build and not gguf:
        notes.append(f"The command reads {source_name}, the model as a 16-bit GGUF file. Or add --build.")
    return Exported(
        [*files, out / "quantize.sh", out / "serve.sh"],
        [serve] if build else [command, serve],
        notes,
        details | {"arguments": flags, "base": BASE},
    )


def _check_source(spec: Specification, path: Path) -> None:
    tensors = read_gguf(path).tensors
    for tensor in spec.model.tensors:
        found = tensors.get(f"{tensor.name}.weight")
        if found is None and tensor.shape.purpose.halves:
            continue
        if found is None or found.shape[-2:] != (tensor.shape.rows, tensor.shape.columns):
            raise InputError(f"{path}: this is not {spec.model.name}: {tensor.name} is missing or differs.")
        if found.type_name not in _UNQUANTISED_TYPES:
            raise InputError(
                f"{path}: it is already quantised ({tensor.name} is {found.type_name}). "
                "Give a 16-bit file as --gguf."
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
