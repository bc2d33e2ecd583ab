import re
import runpy
import shlex
import sys
from collections import Counter
from itertools import cycle
from pydoc_data.topics import topics

import pytest
from compressed_tensors.quantization import preset_name_to_scheme
from safetensors import safe_open

from moosearch.accuracy.loading import load_sensitivity
from moosearch.deploy.export.llm_compressor import llm_compressor_bundle
from moosearch.deploy.launch.scripts import launch
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.design.plan import Plan
from moosearch.hardware.catalogue import resolve_device
from moosearch.inputs.ownership import OutputFolder
from moosearch.models.load import load_language_model
from moosearch.runs.specification import Specification
from tests.engines.tiny_models import CONFIGS
from tests.engines.vllm_on_cpu import engine_config, loaded_layers

VLLM = load_engine("vllm")
USUAL = ["W4A16", "FP8", "BF16", "W8A16", "W8A8", "NVFP4A16", "MXFP4"]
# One for each way in which a config numbers its blocks.
DROPPED = [
    "falcon",
    "deepseek_v3",
    "gemma3",
    "qwen3_next",
    "nemotron_h",
    "lfm2",
    "llama4_text",
    "gemma4_text",
]
EVERY = [name for name, fmt in VLLM.formats.items() if fmt.preset]


def mixed(folder, names, dropped, quantizer):
    """A design that gives each group of fused layers the next format that it can have."""
    model, turns, format_of = load_language_model(folder), cycle(names), {}
    for unit in VLLM.units(model):
        fmt = VLLM.formats["BF16" if VLLM.keeps(model, unit[0].shape) else next(turns)]
        is_refused = any(VLLM.tensor_refusal(tensor.shape, fmt) for tensor in unit)
        format_of |= dict.fromkeys(unit, VLLM.formats["BF16"] if is_refused else fmt)
    levels = tuple("drop" if block in dropped else "none" for block in range(len(model.blocks)))
    plan = Plan(model, tuple(map(format_of.get, model.tensors)), levels)
    deployment = Deployment(resolve_device("h200"), batch=4)
    return Specification(
        plan, VLLM, load_sensitivity(model, VLLM), deployment=deployment, quantizer=quantizer
    )


def preset_of(scheme):
    def traits(arguments):
        keys = ("num_bits", "type", "symmetric", "strategy", "group_size", "block_structure", "dynamic")
        return arguments and [getattr(arguments, key) for key in keys]

    for name in EVERY:
        preset = preset_name_to_scheme(VLLM.formats[name].preset, ["Linear"])
        if all(
            traits(scheme.get(part)) == traits(getattr(preset, part))
            for part in ("weights", "input_activations")
        ):
            return name
    raise AssertionError(f"{scheme} is no preset")


@pytest.mark.parametrize(
    ("kind", "names", "dropped", "quantizer"),
    [
        *(pytest.param(kind, USUAL, [], "rtn", id=kind) for kind in CONFIGS),
        *(pytest.param(kind, USUAL, [2], "rtn", id=f"{kind}-dropped") for kind in DROPPED),
        *(pytest.param(kind, EVERY, [], "rtn", id=f"{kind}-every-format") for kind in ("llama", "qwen3_moe")),
        *(
            pytest.param(kind, ["W4A16", "W8A16", "BF16", "FP8", "NVFP4"], [], how, id=f"{kind}-{how}")
            for kind in ("llama", "qwen3_moe", "qwen3_5")
            for how in ("gptq", "awq")
        ),
    ],
)
def test_vllm_finds_each_layer_in_its_format(
    checkpoint, tmp_path, monkeypatch, kind, names, dropped, quantizer
):
    spec = mixed(checkpoint(kind), names, dropped, quantizer)
    bundle = llm_compressor_bundle(spec, None, topics["execmodel"][:120])
    OutputFolder(tmp_path, "export").write(bundle.texts)
    (compress,) = bundle.commands
    (serve,) = launch(spec, spec.deployment, bundle.served.path).commands
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", shlex.split(compress)[1:])
    runpy.run_path(str(tmp_path / "compress.py"), run_name="__main__")
    assert (tmp_path / "model/preprocessor_config.json").exists() == spec.model.has_towers

    with safe_open(tmp_path / "model/model.safetensors", "pt") as file:
        stored = {name: file.get_tensor(name).nbytes for name in file.keys()}  # noqa: SIM118
    text_bytes = sum(size for name, size in stored.items() if not re.search("vis|multi_modal", name))
    assert text_bytes == pytest.approx(spec.predicted_bytes(), rel=0.005)

    designed, found = Counter(), Counter()
    for tensor, fmt in spec.plan.stored():
        if not fmt.is_lossless:
            designed[spec.plan.new_numbers[tensor.block], fmt.name] += tensor.shape.parameters
    for name, (scheme, weights) in loaded_layers(engine_config(serve)).items():
        if scheme:
            found[int(re.search(r"\.(\d+)\.", name)[1]), preset_of(scheme)] += weights
    assert found == designed
