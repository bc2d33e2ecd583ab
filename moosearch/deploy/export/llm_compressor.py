"""A design as an llm-compressor recipe, and the command that serves the result with vLLM."""

import inspect
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from moosearch.deploy.checkpoints import weights_source
from moosearch.deploy.designs import served_as
from moosearch.deploy.export import standalone_compressor
from moosearch.deploy.export.exported import Exported
from moosearch.design.choices import plan_refusals
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.formats import Format
from moosearch.errors import InputError
from moosearch.inputs.storage import write_text
from moosearch.inputs.text import PathLike
from moosearch.models.tensors import Tensor
from moosearch.runs.specification import Specification

# Gemma 3 keeps its text model under one more name when it has a vision tower too.
_PREFIXES = {"gemma3_text": (r"model\.layers", r"(language_model\.)?model\.(language_model\.)?layers")}


def recipe(spec: Specification) -> dict[str, Any]:
    """One group for each format. Targets never overlap, since vLLM and compressed-tensors would disagree."""
    _refuse_what_cannot_load(spec)
    groups: dict[Format, list[Tensor]] = defaultdict(list)
    ignored: list[Tensor] = []
    for tensor, fmt in spec.plan.stored():
        (ignored if fmt.is_lossless else groups[fmt]).append(tensor)
    head = ["lm_head"] if spec.model.tied else []
    modifier = {
        "ignore": [*head, *_targets(spec, ignored)],
        "config_groups": {
            fmt.name: {"targets": _targets(spec, tensors), **_scheme(fmt)} for fmt, tensors in groups.items()
        },
    }
    # A modifier without groups would quantise every layer to its default.
    return {"quant_stage": {"quant_modifiers": {"QuantizationModifier": modifier}}} if groups else {}


def export_llm_compressor(spec: Specification, out: Path, weights: PathLike | None) -> Exported:
    deployment = served_as(spec, "compressed-tensors", "llm-compressor", "vllm")
    source, stages = weights_source(spec, weights), recipe(spec)
    source = str(Path(source).parent) if Path(source).is_file() else source
    if not stages and spec.plan.dropped:
        raise InputError("This design drops blocks and quantises nothing. Export it to transformers instead.")
    files, commands = [], []
    notes = ["This design compresses nothing, so it needs no recipe."]
    if stages:
        write_text(out / "recipe.yaml", yaml.safe_dump(stages, sort_keys=False, width=1000))
        write_text(out / "compress.py", inspect.getsource(standalone_compressor))
        files = [out / "recipe.yaml", out / "compress.py"]
        commands = [shlex.join(["python", "compress.py", source, *map(str, spec.plan.dropped)])]
        notes = [
            "compress.py needs `pip install llmcompressor`. The recipe rounds plainly, which needs no data; "
            "GPTQModifier takes the same groups, and with calibration data loses less."
        ]
    if spec.plan.dropped:
        notes.append("The recipe numbers the blocks as they are once compress.py has dropped some.")
    if not spec.profile and any(fmt.activations == "int8" for _, fmt in spec.plan.stored()):
        notes.append(
            "The prior assumes SmoothQuant for W8A8: add a SmoothQuantModifier, and calibration data."
        )
    serve = shlex.join(
        ["vllm", "serve", "./model" if stages else source, *_serving_flags(deployment, spec.workload)]
    )
    write_text(out / "serve.sh", f"#!/bin/sh\n{serve}\n")
    return Exported([*files, out / "serve.sh"], [*commands, serve], notes)


def _refuse_what_cannot_load(spec: Specification) -> None:
    if spec.model.architecture == "gpt2":
        raise InputError(
            "llm-compressor quantises Linear layers, and GPT-2 has none. Export it to transformers."
        )
    if refusals := plan_refusals(spec.plan, spec.engine):
        raise InputError(refusals[0])
    for tensor, fmt in spec.plan.stored():
        if refusal := spec.engine.tensor_refusal(tensor.shape, fmt):
            raise InputError(refusal)


def _scheme(fmt: Format) -> dict[str, Any]:
    number = {"num_bits": fmt.bits, "type": fmt.number, "symmetric": True}
    scales = {"strategy": "group", "group_size": fmt.group} if fmt.group else {"strategy": "channel"}
    inputs = {"input_activations": number | {"strategy": "token", "dynamic": True}} if fmt.activations else {}
    return {"weights": number | scales, **inputs}


def _targets(spec: Specification, tensors: Iterable[Tensor]) -> list[str]:
    """Anchored patterns, one for each module of a block, that list the blocks by their new numbers."""
    names, blocks = [], defaultdict(list)
    for tensor in tensors:
        if tensor.block is None:
            names.append(tensor.module)
            continue
        before, _, after = tensor.module.partition(f".{tensor.block}.")
        blocks[re.escape(before), _module_pattern(tensor, after)].append(
            str(spec.plan.new_numbers[tensor.block])
        )
    usual, wider = _PREFIXES.get(spec.model.architecture, ("", ""))
    return names + [
        rf"re:^{wider if before == usual else before}\.({'|'.join(numbers)})\.{after}$"
        for (before, after), numbers in blocks.items()
    ]


def _module_pattern(tensor: Tensor, path: str) -> str:
    if tensor.shape.experts == 1:
        return re.escape(path)
    # llm-compressor and vLLM may give an expert's layers the usual names, whatever the checkpoint has.
    layer = "down" if tensor.shape.is_split_by_input else "gate" if tensor.shape.purpose.is_gate else "up"
    stored = path.rpartition(".*.")[2] if ".*." in path else f"{layer}_proj"
    names = "|".join(dict.fromkeys((f"{layer}_proj", re.escape(stored))))
    return rf"(mlp|block_sparse_moe)\.experts\.\d+\.({names})"


def _serving_flags(deployment: Deployment, workload: Workload) -> list[str]:
    flags = ["--max-model-len", str(workload.reserved_tokens), "--max-num-seqs", str(deployment.batch)]
    if deployment.tensor_parallel > 1:
        flags += ["--tensor-parallel-size", str(deployment.tensor_parallel)]
    if deployment.stages > 1:
        flags += ["--pipeline-parallel-size", str(deployment.stages)]
    if deployment.kv_cache != "F16":
        flags += ["--kv-cache-dtype", deployment.kv_cache.lower()]
    return flags if deployment.device.bf16 else [*flags, "--dtype", "float16"]
