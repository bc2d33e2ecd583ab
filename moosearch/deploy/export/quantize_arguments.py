"""A design as the arguments of ``llama-quantize``, and the check that a file came out as designed."""

from collections import defaultdict

from moosearch.errors import InputError
from moosearch.models.readers.gguf_file import GgufHeader
from moosearch.models.tensors import purpose_of
from moosearch.runs.specification import Specification

# Builds ignore --tensor-type under a 16-bit base, and some do under --pure. Others let the base's mix
# overrule a pattern that names the base's own type. Q8_0 is quantised and has no mix, so it suits them all.
BASE = "Q8_0"

_END_FLAGS = {"token_embd": "--token-embedding-type", "output": "--output-tensor-type"}


def quantize_flags(spec: Specification) -> list[str]:
    """A type for every tensor, in anchored patterns of which no two overlap.

    They are for a source in which `standalone_reorderer` has made any dropped blocks the last.
    """
    flags = []
    if spec.plan.dropped:
        last_blocks = range(len(spec.plan.new_numbers), len(spec.model.blocks))
        flags += ["--prune-layers", ",".join(map(str, last_blocks))]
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


def check_result(spec: Specification, header: GgufHeader) -> None:
    """Refuse a built file unless every tensor has its type."""
    faults = []
    for tensor, fmt in spec.plan.stored():
        role = tensor.shape.role
        start = "" if tensor.block is None else f"blk.{spec.plan.new_numbers[tensor.block]}."
        if (found := header.tensors.get(f"{start}{role}.weight")) is None and tensor.shape.purpose.halves:
            # The halves have other row lengths, so their formats may rightly have fallen back.
            continue
        if found is None or found.type_name != fmt.name:
            faults.append(f"{start}{role} is {found.type_name if found else 'missing'} instead of {fmt.name}")
    # A multi-token head is stored as one more block. No pattern names it, so it has the type of `BASE`.
    beyond = [name for name in header.tensors if name.startswith(f"blk.{len(spec.plan.new_numbers)}.")]
    if beyond and not any(".nextn." in name for name in beyond):
        faults.append(f"it has more than {len(spec.plan.new_numbers)} blocks")
    if faults:
        raise InputError(
            f"llama-quantize did not build the design: {faults[0]} ({len(faults)} such faults). "
            "Try a newer build of llama.cpp."
        )
