"""A plan as an llm-compressor recipe."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.models.tensors import Tensor
from moosearch.runs.specification import Specification

# The checkpoint, transformers and each engine put the text model under these names in their own order, and
# vLLM does not rename inside every pattern. A vision tower or a speculative head is under none of them.
_WRAPPERS = ("model", "language_model")
# vLLM looks these parts of a block up under another name.
_ALSO_CALLED = {"mamba": "mixer", "conv": "short_conv"}
_MODIFIERS = {"rtn": "QuantizationModifier", "gptq": "GPTQModifier", "awq": "QuantizationModifier"}


def recipe(spec: Specification) -> dict[str, Any]:
    """One group for each format. Targets never overlap, since vLLM and compressed-tensors would disagree."""
    plan = spec.plan
    groups: dict[Format, list[Tensor]] = defaultdict(list)
    ignored: list[Tensor] = []
    for tensor, fmt in plan.stored():
        (ignored if fmt.is_lossless else groups[fmt]).append(tensor)
    if not groups:
        # A modifier without groups would quantise every layer to its default.
        return {}
    head = ["lm_head"] if spec.model.tied else []
    modifier = {
        "ignore": [*head, *_targets(plan, ignored)],
        "config_groups": {
            fmt.name: {"targets": _targets(plan, tensors), **_scheme(fmt)} for fmt, tensors in groups.items()
        },
    }
    # AWQ only rescales channels, and leaves the rounding to the modifier after it. Its scaling by the weights
    # too fails on a layer whose neighbours stay at 16 bits.
    first: dict[str, Any] = {"AWQModifier": {"duo_scaling": False}} if spec.quantizer == "awq" else {}
    return {"quant_stage": {"quant_modifiers": first | {_MODIFIERS[spec.quantizer]: modifier}}}


def needs_text(spec: Specification) -> bool:
    """Whether the recipe learns from a sample of inputs. NVFP4 takes one scale of each input from it."""
    return spec.quantizer != "rtn" or any(fmt.activations == "nvfp4" for _, fmt in spec.plan.stored())


def _scheme(fmt: Format) -> dict[str, Any]:
    """The format's preset, spelled out, since releases of compressed-tensors have changed what one means."""
    number = {"num_bits": fmt.bits, "type": fmt.number, "symmetric": fmt.quantiser != "affine-offset"}
    grouped = number | {"strategy": "group", "group_size": fmt.group}
    if fmt.quantiser == "nvfp4":
        weights = grouped | {"strategy": "tensor_group"} | _scales_in("float8_e4m3fn")
        inputs = weights | {"dynamic": "local", "observer": "static_minmax"}
    elif fmt.quantiser == "mx":
        weights = grouped | _scales_in("uint8")
        inputs = weights | {"dynamic": True}
    elif fmt.group_rows > 1:
        weights = number | {"strategy": "block", "block_structure": [fmt.group_rows, fmt.group]}
        inputs = grouped | {"dynamic": True}
    else:
        weights = grouped if fmt.group else number | {"strategy": "channel"}
        inputs = number | {"strategy": "token", "dynamic": True}
    return {"weights": weights} | ({"input_activations": inputs} if fmt.activations else {})


def _scales_in(dtype: str) -> dict[str, Any]:
    return dict.fromkeys(("scale_dtype", "zp_dtype"), f"torch.{dtype}")


def _targets(plan: Plan, tensors: Iterable[Tensor]) -> list[str]:
    """Anchored patterns, one for each module of a block, that list the blocks by their new numbers."""
    ends, blocks = [], defaultdict(list)
    has_gates = any(shape.experts > 1 and shape.purpose.is_gate for shape in plan.model.tensor_shapes)
    for tensor in tensors:
        if tensor.block is None:
            ends.append(f"re:^{_under_any_wrapper(tensor.module)}$")
            continue
        before, _, after = tensor.module.partition(f".{tensor.block}.")
        blocks[before, _module_pattern(tensor, after, has_gates)].append(str(plan.new_numbers[tensor.block]))
    return ends + [
        rf"re:^{_under_any_wrapper(before)}\.({'|'.join(numbers)})\.{after}$"
        for (before, after), numbers in blocks.items()
    ]


def _under_any_wrapper(path: str) -> str:
    r"""
    >>> print(_under_any_wrapper("gpt_neox.layers"))
    ((model|language_model|gpt_neox)\.)*layers
    """
    *wrappers, name = map(re.escape, path.split("."))
    return rf"(({'|'.join(dict.fromkeys((*_WRAPPERS, *wrappers)))})\.)*{name}"


def _module_pattern(tensor: Tensor, path: str, has_gates: bool) -> str:
    if tensor.shape.experts == 1:
        part, dot, rest = path.partition(".")
        return (
            f"({part}|{_ALSO_CALLED[part]}){re.escape(dot + rest)}"
            if part in _ALSO_CALLED
            else re.escape(path)
        )
    # llm-compressor and vLLM may give an expert's layers the usual names, whatever the checkpoint has.
    layer = "down" if tensor.shape.is_split_by_input else "gate" if tensor.shape.purpose.is_gate else "up"
    stored = path.rpartition(".*.")[2] if ".*." in path else f"{layer}_proj"
    # An engine looks up three matrices of each expert, and vLLM calls an absent one "None".
    absent = ("gate_proj", "None") if layer == "up" and not has_gates else ()
    names = "|".join(dict.fromkeys((f"{layer}_proj", re.escape(stored), *absent)))
    return rf"(\w+\.)?experts\.\d+\.({names})"
