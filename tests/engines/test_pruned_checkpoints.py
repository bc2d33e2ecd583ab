"""vLLM's own code builds a pruned model from its config, and loads its checkpoint into it."""

import runpy
import shlex
import sys
from pydoc_data.topics import topics

import pytest

from moosearch.accuracy.loading import load_sensitivity
from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.bundle import write_bundle
from moosearch.deploy.export.checkpoint_export import checkpoint_bundle
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.launch.scripts import launch
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.design.plan import Plan
from moosearch.hardware.catalogue import resolve_device
from moosearch.inputs.ownership import OutputFolder
from moosearch.models.language import Narrowing
from moosearch.models.load import load_language_model
from moosearch.models.narrowing import narrowed
from moosearch.runs.specification import Specification
from tests.engines.vllm_on_cpu import engine_config, loaded_layers

VLLM = load_engine("vllm")


@pytest.mark.parametrize(
    ("kind", "narrowing", "mlp_format"),
    [
        ("llama", Narrowing(mlp_kept=0.75), "BF16"),
        ("llama", Narrowing(mlp_kept=0.75), "W4A16"),
        ("granitemoe", Narrowing(experts_kept=0.75), "BF16"),
        ("granitemoe", Narrowing(0.75, 0.75), "W4A16"),
        ("deepseek_v3", Narrowing(0.75, 0.75), "BF16"),
        ("qwen3_5_moe", Narrowing(experts_kept=0.75), "FP8"),
    ],
)
def test_vllm_loads_a_pruned_checkpoint(checkpoint, tmp_path, monkeypatch, kind, narrowing, mlp_format):
    model = narrowed(load_language_model(checkpoint(kind)), narrowing)
    formats = [VLLM.formats[mlp_format if tensor.shape.is_mlp else "BF16"] for tensor in model.tensors]
    deployment = Deployment(resolve_device("h200"), batch=4)
    spec = Specification(
        Plan.unpruned(model, formats), VLLM, load_sensitivity(model, VLLM), deployment=deployment
    )
    # What a model with random weights writes is no text.
    monkeypatch.setattr(Builder, "own_text", lambda *_, **__: topics["execmodel"][:1200])
    bundle = checkpoint_bundle(spec, tmp_path, Materials())
    write_bundle(bundle, "llm-compressor", OutputFolder(tmp_path, "export"))
    monkeypatch.chdir(tmp_path)
    for command in bundle.commands:
        monkeypatch.setattr(sys, "argv", shlex.split(command)[1:])
        runpy.run_path(str(tmp_path / "compress.py"), run_name="__main__")

    (serve,) = launch(spec, deployment, bundle.served.path, bundle.served.checkpoint).commands
    layers = loaded_layers(engine_config(serve))
    mlp_weights = sum(tensor.shape.parameters for tensor in model.tensors if tensor.shape.is_mlp)
    assert mlp_weights < 0.9 * sum(t.shape.parameters for t in model.unpruned.tensors if t.shape.is_mlp)
    if mlp_format != "BF16":
        assert sum(weights for scheme, weights in layers.values() if scheme) == mlp_weights
