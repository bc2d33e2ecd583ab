"""A design as a script that compresses it with llm-compressor."""

import inspect
import json
import shlex
from pathlib import Path

import yaml

from moosearch.deploy.checkpoints import checkpoint_note, is_as_stored, require_sixteen_bits, weights_source
from moosearch.deploy.designs import served_as
from moosearch.deploy.export import standalone_compressor
from moosearch.deploy.export.bundle import Bundle
from moosearch.deploy.export.launch_only import launch_only
from moosearch.deploy.export.recipe import needs_text, recipe
from moosearch.deploy.export.repair import needs_repair, repair_digest
from moosearch.deploy.launch.weights import Weights
from moosearch.deploy.text import standalone_writer
from moosearch.deploy.text.own_text import USERS_TEXT_FILE, WRITER_FILE
from moosearch.design.choices import plan_refusals
from moosearch.errors import InputError
from moosearch.inputs.text import PathLike
from moosearch.runs.specification import Specification

#: What a server loads, and the repaired 16-bit checkpoint that a pruned design is rounded from.
MODEL_FOLDER, PRUNED_FOLDER = "model", "pruned"
#: GPTQ's usual sample is 128 windows of 2,048 tokens. Writing takes far longer than reading, so this is less.
_OWN_TEXT_TOKENS = 32_768


def llm_compressor_bundle(spec: Specification, weights: PathLike | None, text: str) -> Bundle:
    """``text`` is what a recipe that needs data learns from.

    A design that needs repair also needs its checkpoint: in `PRUNED_FOLDER`, or if nothing is to be rounded,
    in `MODEL_FOLDER`. The caller builds that.
    """
    served_as(spec, "compressed-tensors", "llm-compressor", "vllm")
    source = weights_source(spec, weights)
    source = str(Path(source).parent) if Path(source).is_file() else source
    if is_as_stored(spec, weights):
        return launch_only(source)
    _refuse_what_cannot_load(spec)
    require_sixteen_bits(spec, weights)
    stages = recipe(spec)
    if not stages and spec.plan.dropped:
        raise InputError("This design drops blocks and quantises nothing. Export it to transformers instead.")
    is_repaired = needs_repair(spec)
    if not stages and not is_repaired:
        return launch_only(source)

    notes, served = [checkpoint_note(source)], Weights(f"./{MODEL_FOLDER}", checkpoint=source)
    folders = (MODEL_FOLDER, PRUNED_FOLDER) if is_repaired and stages else (MODEL_FOLDER,)
    model_files = tuple(
        f"{folder}/{pattern}" for folder in folders for pattern in standalone_compressor.CHECKPOINT_FILES
    )
    if not stages:
        return Bundle({}, notes=notes, model_files=model_files, served=served)
    compress = [
        "python",
        "compress.py",
        PRUNED_FOLDER if is_repaired else source,
        *map(str, spec.plan.dropped),
    ]
    # With this line, two recipes that are the same also give the same model.
    heading = f"# For the checkpoint {json.dumps(source)}, less the blocks {list(spec.plan.dropped)}.\n"
    if is_repaired:
        heading += f"# It is first pruned and repaired by moosearch ({repair_digest(spec)}).\n"
    files = {
        "recipe.yaml": heading + yaml.safe_dump(stages, sort_keys=False, width=1000),
        "compress.py": inspect.getsource(standalone_compressor),
    }
    notes.append("compress.py needs `pip install llmcompressor`.")
    commands = []
    if needs_text(spec):
        compress += ["--text", USERS_TEXT_FILE]
        if text:
            files[USERS_TEXT_FILE] = text
        else:
            files[WRITER_FILE] = inspect.getsource(standalone_writer)
            write = ["python", WRITER_FILE, source, USERS_TEXT_FILE, "--tokens", str(_OWN_TEXT_TOKENS)]
            commands.append(shlex.join(write))
            notes.append(
                f"The recipe learns from {USERS_TEXT_FILE}. {WRITER_FILE} has the model write that, unless "
                "you put text there that is like what the model will see."
            )
    elif text and not is_repaired:
        notes.append("The recipe rounds plainly, so the text is not used. `quantizer: gptq` would use it.")
    if spec.plan.dropped:
        notes.append("The recipe numbers the blocks as they are once compress.py has dropped some.")
    if not spec.profile and any(fmt.activations == "int8" for _, fmt in spec.plan.stored()):
        notes.append("The prior assumes SmoothQuant for W8A8: add a SmoothQuantModifier, and give --text.")
    return Bundle(
        files,
        commands=[*commands, shlex.join(compress)],
        notes=notes,
        model_files=model_files,
        recipe_files=tuple(files),
        served=served,
    )


def _refuse_what_cannot_load(spec: Specification) -> None:
    if refusals := plan_refusals(spec.plan, spec.engine):
        raise InputError(refusals[0])
    rounded = [(tensor, fmt) for tensor, fmt in spec.plan.stored() if not fmt.is_lossless]
    if rounded and spec.model.architecture == "gpt2":
        raise InputError(
            "llm-compressor quantises Linear layers, and GPT-2 has none. Export it to transformers."
        )
    if rounded and spec.model.architecture == "gpt_oss":
        raise InputError(
            "llm-compressor does not take gpt-oss's MXFP4 checkpoint, and vLLM would not load the experts "
            'that it writes. Serve it as it is, with "precision: published".'
        )
    for tensor, fmt in rounded:
        if spec.engine.cannot_match(spec.model, tensor.shape):
            raise InputError(f"{spec.engine.name} loads this family's {tensor.shape.role} only at 16 bits.")
        if fmt.published_only:
            raise InputError(f"{fmt.name} is known only from checkpoints that come in it, and has no recipe.")
        if refusal := spec.engine.tensor_refusal(tensor.shape, fmt):
            raise InputError(refusal)
