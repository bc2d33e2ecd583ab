"""A design built in PyTorch: structure really removed, and weights rounded to their formats."""

import inspect
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from moosearch.accuracy.profiling.channels import CHANNEL_LEVELS, is_down_projection, remove_channels
from moosearch.accuracy.profiling.steps import Progress
from moosearch.accuracy.profiling.torch_model import find_blocks, load_module, load_pretrained
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.imatrix import Importance, read_imatrix
from moosearch.accuracy.quantisers.rounding import activation_rounding, round_activations, round_weights
from moosearch.deploy.checkpoints import open_checkpoint
from moosearch.deploy.export import standalone_loader
from moosearch.deploy.export.builders import resumable_builder
from moosearch.deploy.export.bundle import Built, Bundle
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.export.repair import needs_repair, repair_notes, require_repairable, with_profiled_text
from moosearch.deploy.export.standalone_compressor import drop_blocks
from moosearch.design.formats import Format
from moosearch.design.pruning import NONE, pruned_shape
from moosearch.errors import InputError, StorageError
from moosearch.inputs.storage import write_text
from moosearch.runs.specification import Specification

Rounder = Callable[[NDArray[np.float32], Format, NDArray[np.float32] | None], NDArray[np.float32]]

#: What the export writes, and what else transformers would read from the folder as a part of the model.
PRETRAINED_FILES = (
    *("config.json", "generation_config.json", "adapter_config.json", "load.py"),
    *("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.json", "vocab.txt", "merges.txt", "chat_template.jinja"),
)

_LOADS_AS_USUAL = "It loads with AutoModelForCausalLM.from_pretrained, or with `from load import load`."
_ROWS_AT_A_TIME = 2048
_WIDTH_KEYS = ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size")


def compress_module(
    module: Any, spec: Specification, importance: Importance, rounder: Rounder = round_weights
) -> list[tuple[Weight, Format]]:
    """Change ``module`` into the design, and give each of its tensors that stay with its format.

    For a design that needs repair, ``module`` is that of its `Builder.repaired_checkpoint`.
    """
    model = spec.model
    blocks = find_blocks(module, len(model.blocks))[1]
    weights = {weight.tensor.name: weight for weight in weights_of(model, None, module)}
    for index in spec.plan.new_numbers:
        own = weights_of(model, index, blocks[index])
        if spec.plan.levels[index] != NONE:
            remove_channels(own, spec.plan.levels[index], spec.profile.get("channels", {}))
        weights |= {weight.tensor.name: weight for weight in own}
    if spec.plan.dropped:
        drop_blocks(module, blocks, spec.plan.dropped)
    standalone_loader.restate_widths(module)
    stored = [(weights[tensor.name], fmt) for tensor, fmt in spec.plan.stored()]
    for weight, fmt in (pair for pair in stored if not pair[1].is_lossless):
        round_matrices(weight.matrices, fmt, importance.get(weight.tensor.name), rounder)
    return stored


def round_matrices(
    matrices: Any, fmt: Format, columns: NDArray[np.float32] | None, rounder: Rounder = round_weights
) -> None:
    """Round [expert, row, column] in place. ``columns`` has the importance of each [expert, column]."""
    for expert, matrix in enumerate(matrices):
        for rows in matrix.split(_ROWS_AT_A_TIME):
            rounded = rounder(rows.float().numpy(), fmt, None if columns is None else columns[expert])
            rows.copy_(rows.new_tensor(rounded))


def round_inputs(stored: list[tuple[Weight, Format]]) -> list[Any]:
    """Make each layer round its input as its format does, and return the hooks. No checkpoint holds this."""
    return [
        weight.module.register_forward_pre_hook(partial(_rounded_input, rounding))
        for weight, fmt in stored
        if (rounding := activation_rounding(fmt))
        and weight.tensor.shape.experts == 1
        and weight.tensor.shape.multiplied
    ]


def _rounded_input(rounding: str, _: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return (round_activations(rounding, inputs[0]), *inputs[1:])


def channel_notes(spec: Specification) -> list[str]:
    if spec.profile.get("channels") or not set(spec.plan.levels) & set(CHANNEL_LEVELS):
        return []
    return [
        "Without a profile, the channels with the smallest weights are removed. A profile chooses better."
    ]


def transformers_bundle(
    spec: Specification, folder: Path, materials: Materials, progress: Progress | None = None
) -> Bundle:
    """``folder`` is where it will be written."""
    require_repairable(spec, materials)
    if materials.text and not needs_repair(spec):
        raise InputError(
            "--text is what pruning is repaired on, and this design has no repair. Leave it out."
        )
    return Bundle(
        {},
        commands=[shlex.join(["python", "load.py", "Once upon a time"])],
        notes=repair_notes(spec, materials),
        model_files=PRETRAINED_FILES,
        build=partial(_build, spec, with_profiled_text(materials, spec), folder, progress),
    )


def _build(
    spec: Specification, materials: Materials, folder: Path, progress: Progress | None, out: Path
) -> Built:
    if not needs_repair(spec):
        importance = read_imatrix(materials.imatrix, spec.model) if materials.imatrix else {}
        checkpoint, warnings = open_checkpoint(spec, materials.weights)
        return _round_and_save(spec, checkpoint, importance, warnings, out)
    with resumable_builder(spec, materials, folder, as_checkpoint=True) as builder:
        repaired = builder.repaired_checkpoint(spec, progress)
        if spec.plan.dropped or not all(fmt.is_lossless for _, fmt in spec.plan.stored()):
            return _round_and_save(spec, repaired, {}, builder.warnings, out)
        # It is the design already, so the whole model need never be in memory.
        for path in repaired.iterdir():
            path.replace(out / path.name)
    write_text(out / "load.py", inspect.getsource(standalone_loader))
    return Built([_LOADS_AS_USUAL, *builder.warnings], {"parameters": spec.model.parameters})


def _round_and_save(
    spec: Specification, folder: Path, importance: Importance, warnings: list[str], out: Path
) -> Built:
    module, tokenizer = load_module(folder), load_pretrained(folder, "AutoTokenizer")
    compress_module(module, spec, importance)
    is_standard = _state_width(module.config.get_text_config(), spec)
    if not is_standard:
        module.config.uneven_mlp_widths = True
    try:
        # The loader goes by the names in memory, which for experts are not those of the original files.
        module.save_pretrained(out, save_original_format=is_standard)
    except Exception as error:
        # safetensors reports a full disk with an error type of its own.
        raise StorageError(f"{out}: cannot be written: {error}") from error
    tokenizer.save_pretrained(out)
    write_text(out / "load.py", inspect.getsource(standalone_loader))
    how = (
        _LOADS_AS_USUAL
        if is_standard
        else "Its MLPs differ in width, which a config cannot state. Load it with `from load import load`."
    )
    storage = "The weights are rounded but stored as floats: it has the design's accuracy, not its size."
    if any(fmt.activations for _, fmt in spec.plan.stored()):
        storage += " Activations are not rounded."
    notes = [how, storage, *channel_notes(spec), *warnings]
    parameters = sum(parameter.numel() for parameter in module.parameters())
    return Built(notes, {"parameters": parameters})


def _state_width(config: Any, spec: Specification) -> bool:
    """Put the MLPs' new width in ``config``, and say whether it then describes the model."""
    levels = {spec.plan.levels[index] for index in spec.plan.new_numbers}
    if levels == {NONE}:
        return True
    downs = [shape for shape in spec.model.tensor_shapes if is_down_projection(shape)]
    key = next((key for key in _WIDTH_KEYS if hasattr(config, key)), None)
    if len(levels) > 1 or len(downs) > 1 or downs[0].experts > 1 or key is None:
        return False
    setattr(config, key, (pruned_shape(downs[0], levels.pop()) or downs[0]).columns)
    return True
