import re
import runpy
import shlex
import sys
from dataclasses import replace
from operator import attrgetter
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import moosearch as ms
from moosearch.deploy.export.llm_compressor import llm_compressor_bundle
from moosearch.design.formats import family_formats
from moosearch.errors import InputError

MIX = {
    **{f"blk.1.attn_{role}": "W4A16" for role in "qkv"},
    **{f"blk.11.ffn_{role}": "FP8" for role in ("gate", "up")},
    "blk.2.ffn_down": "W8A8",
    "blk.10.attn_output": "W8A16",
}


def modifier(folder):
    return yaml.safe_load((folder / "recipe.yaml").read_text())["quant_stage"]["quant_modifiers"][
        "QuantizationModifier"
    ]


def claims(folder, module):
    """Each group, or the ignore list, with a target that matches ``module`` as compressed-tensors matches."""
    recipe = modifier(folder)
    targets = {name: group["targets"] for name, group in recipe["config_groups"].items()} | {
        "ignore": recipe["ignore"]
    }
    return [
        name
        for name, own in targets.items()
        for target in own
        if target == module or (target.startswith("re:") and re.match(target[3:], module))
    ]


def test_each_module_is_claimed_exactly_once(designed, tmp_path):
    ms.export(*designed("llama-3.1-8b", "vllm", MIX), to="llm-compressor", out=tmp_path)
    for block in range(32):
        assert claims(tmp_path, f"model.layers.{block}.self_attn.k_proj") == [
            "W4A16" if block == 1 else "ignore"
        ]
        assert claims(tmp_path, f"model.layers.{block}.mlp.up_proj") == ["FP8" if block == 11 else "ignore"]
    assert claims(tmp_path, "lm_head") == ["ignore"]


def test_experts_are_claimed_under_both_names_and_the_router_is_not(designed, tmp_path):
    experts = {f"blk.1.ffn_{role}_exps": "W4A16" for role in ("gate", "up", "down")}
    ms.export(*designed("mixtral-8x7b", "vllm", experts), to="llm-compressor", out=tmp_path)
    assert claims(tmp_path, "model.layers.1.block_sparse_moe.experts.7.w2") == ["W4A16"]
    assert claims(tmp_path, "model.layers.1.mlp.experts.0.gate_proj") == ["W4A16"]
    assert claims(tmp_path, "model.layers.1.mlp.gate") == []


def test_fused_projections_that_differ_are_refused(designed, tmp_path):
    with pytest.raises(InputError, match=r"share a format, but blk.1.attn_q is W4A16, blk.1.attn_k is W8A16"):
        ms.export(
            *designed("llama-3.1-8b", "vllm", MIX | {"blk.1.attn_k": "W8A16"}),
            to="llm-compressor",
            out=tmp_path,
        )


def test_the_text_model_is_claimed_under_each_of_its_names_and_a_tower_is_not(designed, tmp_path):
    ms.export(*designed("llama-3.1-8b", "vllm", MIX), out=tmp_path)
    for start in ("language_model.model", "model.language_model", "model.model"):
        assert claims(tmp_path, f"{start}.layers.1.self_attn.k_proj") == ["W4A16"]
    for start in ("model.vision_tower.vision_model.encoder", "model.audio_tower", "mtp"):
        assert claims(tmp_path, f"{start}.layers.1.self_attn.k_proj") == []


def test_gpt_neox_is_claimed_under_the_name_that_vllm_gives_it_too(designed, tmp_path):
    ms.export(*designed("pythia-1.4b", "vllm", {"blk.1.ffn_down": "FP8"}), out=tmp_path)
    for start in ("gpt_neox", "model"):
        assert claims(tmp_path, f"{start}.layers.1.mlp.dense_4h_to_h") == ["FP8"]


@pytest.mark.parametrize(
    ("quantizer", "modifiers"), [("gptq", ["GPTQModifier"]), ("awq", ["AWQModifier", "QuantizationModifier"])]
)
def test_a_quantizer_that_learns_is_given_the_text(designed, quantizer, modifiers):
    spec = replace(designed("llama-3.1-8b", "vllm", MIX)[1].specification, quantizer=quantizer)
    exported = llm_compressor_bundle(spec, None, "Some text")
    found = yaml.safe_load(exported.texts["recipe.yaml"])["quant_stage"]["quant_modifiers"]
    assert list(found) == modifiers
    assert set(found[modifiers[-1]]["config_groups"]) == {"W4A16", "FP8", "W8A8", "W8A16"}
    assert exported.commands[0].endswith(" --text calibration.txt")
    assert exported.texts["calibration.txt"] == "Some text"
    write, compress, *_ = llm_compressor_bundle(spec, None, "").commands
    assert (write.split()[1], write.split()[3], compress) == (
        "write_text.py",
        "calibration.txt",
        exported.commands[0],
    )


def test_gpt_oss_is_refused_before_the_work():
    design = ms.estimate(model="gpt-oss-20b", engine="vllm", hardware="h100-sxm", precision="FP8")
    with pytest.raises(InputError, match="precision: published"):
        llm_compressor_bundle(design.specification, None, None)


def test_the_export_says_which_checkpoint_it_names(designed, tmp_path):
    exported = ms.export(*designed("qwen2.5-32b", "vllm", {}), out=tmp_path)
    assert exported.notes[0].startswith("The checkpoint is Qwen/Qwen2.5-32B. If that is a base model")


def test_a_design_that_compresses_nothing_gets_no_recipe(designed, tmp_path):
    exported = ms.export(*designed("llama-3.1-8b", "vllm", {}), to="llm-compressor", out=tmp_path)
    assert [path.name for path in exported.files] == ["serve.sh", "plan.csv"]
    assert exported.commands[0].startswith("vllm serve meta-llama/")


@pytest.mark.real
def test_compressed_tensors_applies_the_recipe_to_the_right_modules(designed, llama, tmp_path, monkeypatch):
    from compressed_tensors.quantization import (
        QuantizationConfig,
        apply_quantization_config,
        preset_name_to_scheme,
    )

    schemes = {}

    def oneshot(model, processor, recipe):
        """llm-compressor's part that decides which module gets which scheme."""
        assert recipe == str(tmp_path / "recipe.yaml")
        apply_quantization_config(model, QuantizationConfig(**modifier(tmp_path)))
        schemes.update(
            {n: m.quantization_scheme for n, m in model.named_modules() if hasattr(m, "quantization_scheme")}
        )
        assert model.config.num_hidden_layers == 11
        raise SystemExit

    exported = ms.export(*designed(llama, "vllm", MIX, {5: "drop"}), to="llm-compressor", out=tmp_path)
    monkeypatch.setitem(sys.modules, "llmcompressor", SimpleNamespace(oneshot=oneshot))
    linearize = SimpleNamespace(linearize_moe=lambda model: model)
    monkeypatch.setitem(sys.modules, "llmcompressor.modeling.moe.linearize", linearize)
    monkeypatch.setattr(sys, "argv", shlex.split(exported.commands[0])[1:])
    with pytest.raises(SystemExit):
        runpy.run_path(tmp_path / "compress.py", run_name="__main__")
    expected = {
        **{f"model.layers.1.self_attn.{role}_proj": "W4A16" for role in "qkv"},
        **{f"model.layers.10.mlp.{role}_proj": "FP8_DYNAMIC" for role in ("gate", "up")},
        "model.layers.2.mlp.down_proj": "W8A8",
        "model.layers.9.self_attn.o_proj": "W8A16",
    }
    assert schemes.keys() == expected.keys()
    for name, preset in expected.items():
        theirs = preset_name_to_scheme(preset, ["Linear"])
        assert (schemes[name].weights, schemes[name].input_activations) == (
            theirs.weights,
            theirs.input_activations,
        )


@pytest.mark.real
@pytest.mark.parametrize(
    "fmt", [f for f in family_formats("compressed-tensors").values() if f.preset], ids=attrgetter("name")
)
def test_each_scheme_is_its_preset(designed, llama, tmp_path, fmt):
    from compressed_tensors.quantization import QuantizationScheme, preset_name_to_scheme

    ms.export(*designed(llama, "vllm", {"blk.2.ffn_down": fmt.name}), out=tmp_path)
    ours = QuantizationScheme(**modifier(tmp_path)["config_groups"][fmt.name])
    theirs = preset_name_to_scheme(fmt.preset, ["Linear"])
    assert (ours.weights, ours.input_activations) == (theirs.weights, theirs.input_activations)


@pytest.mark.real
@pytest.mark.parametrize("name", ["W4A16", "W8A16", "W8A8", "FP8"])
def test_our_rounding_is_that_of_compressed_tensors(name):
    import torch
    from compressed_tensors.quantization import fake_quantize, preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams

    from moosearch.accuracy.quantisers.rounding import round_weights

    fmt = family_formats("compressed-tensors")[name]
    arguments = preset_name_to_scheme(name.replace("FP8", "FP8_DYNAMIC"), ["Linear"]).weights
    rows = np.random.default_rng(0).standard_t(8, (16, 512)).astype(np.float32)
    groups = torch.from_numpy(rows).reshape(16, -1, fmt.group or 512)
    scales, zero_points = calculate_qparams(groups.amin(-1), groups.amax(-1), arguments)
    theirs = fake_quantize(torch.from_numpy(rows), scales, zero_points, arguments).numpy()
    np.testing.assert_allclose(round_weights(rows, fmt), theirs, atol=1e-5)
