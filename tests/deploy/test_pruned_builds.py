"""Designs with narrower MLPs, fewer experts or a bridged block, built and run by stock programs."""

import json
from pydoc_data.topics import topics

import pytest

import moosearch as ms
from moosearch.accuracy.profiling.calibration_sweep import calibration_sample, gather_statistics
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.sample_text import tokenise
from moosearch.accuracy.profiling.torch_model import load_module, open_network
from moosearch.accuracy.profiling.weights import weights_of
from moosearch.compression.passes import Array, Block
from moosearch.compression.repairing import Repairing
from moosearch.deploy import llama_programs
from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.gguf_conversion import convert_checkpoint
from moosearch.deploy.export.pruned_checkpoint import narrowed_config, write_pruned_checkpoint
from moosearch.deploy.text.profiled_text import profiled_text, text_record
from moosearch.models.language import Narrowing
from moosearch.models.load import load_language_model
from moosearch.models.narrowing import narrowed
from moosearch.models.readers.gguf_file import read_gguf

SITE = {"hardware": "rtx-4090", "devices": 1, "batch": 1}
PROSE = " ".join(topics["types"].split())
SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 258}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2}
FAMILIES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "vocab_size": 258},
    "phi3": SIZES | HEADS | {"pad_token_id": 0},
    "granitemoe": SIZES | HEADS | {"num_local_experts": 8, "num_experts_per_tok": 2},
    "gpt_oss": SIZES | HEADS | {"num_local_experts": 8, "num_experts_per_tok": 2, "head_dim": 32},
    "deepseek_v3": SIZES
    | HEADS
    | {"q_lora_rank": 32, "kv_lora_rank": 32, "first_k_dense_replace": 1, "moe_intermediate_size": 128}
    | {"n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 2, "topk_group": 1},
}


@pytest.fixture(autouse=True)
def prose_for_own_text(monkeypatch):
    """What a model with random weights writes is no text, and writing it takes long."""
    monkeypatch.setattr(Builder, "own_text", lambda self, tokens, progress=None: PROSE[-tokens:])


@pytest.fixture(scope="module")
def small(make_llama):
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 3, "num_attention_heads": 2}
    return make_llama(**sizes, tie_word_embeddings=True)


@pytest.fixture(scope="module")
def profiled(small, tmp_path_factory):
    """The keys of a config with a profile, which also prices gptq and dropped blocks."""
    folder = tmp_path_factory.mktemp("profiled")
    (folder / "sample.txt").write_text(PROSE[:20_000], "utf-8")
    options = {"engine": "llama.cpp", "tokens": 1024, "quantizer": "gptq"}
    ms.profile(small, text=folder / "sample.txt", out=folder / "profile.json", **options)
    return {"sensitivity": folder / "profile.json"}


@pytest.fixture(scope="module")
def kl_in_llama_cpp(small, texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    convert_checkpoint(load_language_model(small), small, folder / "f16.gguf")
    llama_programs.save_logits(folder / "f16.gguf", texts[1], 512, 2, folder / "logits")
    return lambda path: llama_programs.compare_logits(path, folder / "logits", 512)["kl"].value


def kl_in_transformers(original, pruned, text):
    tokens = tokenise(text.read_text("utf-8"), "text", original, 1024, 512)[0]
    expected, found = (load_module(folder)(tokens).logits.log_softmax(-1) for folder in (original, pruned))
    return float((expected.exp() * (expected - found)).sum(-1).mean())


@pytest.fixture
def family(add_tokenizer, tmp_path):
    """A checkpoint in single precision, with its model, its network and its repairer."""

    def make(kind, change=lambda module: None):
        import torch
        from transformers import AutoConfig, AutoModelForCausalLM

        torch.manual_seed(0)
        config = AutoConfig.for_model(kind, initializer_range=0.1, **FAMILIES[kind])
        module = AutoModelForCausalLM.from_config(config).requires_grad_(False)
        change(module)
        module.save_pretrained(folder := tmp_path / kind)
        add_tokenizer(folder)
        model = load_language_model(folder)
        sample = calibration_sample(model, folder, {"prose": PROSE}, 1024)
        network = open_network(folder, len(model.blocks))
        return folder, model, network, Repairer(gather_statistics(model, folder, sample, tmp_path), network)

    return make


def narrowed_in_both(model):
    return narrowed(model, Narrowing(0.75, 0.75 if model.has_experts else 1.0))


@pytest.mark.real
@pytest.mark.parametrize("quantizer", ["rtn", "gptq"])
def test_llama_cpp_runs_a_narrowed_file_of_the_predicted_bytes_and_kl(
    small, profiled, designed, kl_in_llama_cpp, tmp_path, quantizer
):
    run, design = designed(
        small, "llama.cpp", {}, rest="Q8_0", mlp_kept=0.75, quantizer=quantizer, **profiled
    )
    exported = ms.export(run, design, out=tmp_path, build=True)
    header = read_gguf(tmp_path / "model.gguf")
    assert header.tensors["blk.2.ffn_down.weight"].shape == (64, 192)
    assert header.tensor_bytes == design.specification.predicted_bytes()
    assert kl_in_llama_cpp(tmp_path / "model.gguf") == pytest.approx(design.kl, rel=0.25)
    assert "repaired on the profile's text" in " ".join(exported.notes)
    assert str(profiled["sensitivity"].with_name("sample.txt")) not in repr(exported)


@pytest.mark.real
def test_transformers_runs_a_narrowed_checkpoint_and_verify_compares_it_with_the_whole(
    small, profiled, designed, texts, tmp_path
):
    run, design = designed(small, "llama.cpp", {}, mlp_kept=0.75, quantizer="rtn", **profiled)
    ms.export(run, design, to="transformers", out=tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["intermediate_size"] == 192
    kl = kl_in_transformers(small, tmp_path, texts[1])
    assert kl == pytest.approx(design.kl, rel=0.25)
    verification = ms.verify(run, design, text=texts[1], tokens=1024, speed=False)
    assert verification.measured("design", "kl") == pytest.approx(kl, rel=0.25)
    assert verification.measured(verification.document["preset"], "kl") < 0.1 * kl


@pytest.mark.real
def test_a_run_stores_the_rankings_once_and_each_of_its_designs_has_them(small, profiled, tmp_path):
    keys = SITE | profiled | {"engine": "llama.cpp", "budget": "200evals", "jobs": 1}
    ms.optimize(model=small, objectives=["accuracy", "size"], out=tmp_path, **keys)
    tiers = json.loads(profiled["sensitivity"].read_text())["details"]["channel_tiers"]
    stored = "".join(path.read_text() for path in tmp_path.glob("inputs/*.json"))
    assert stored.count(tiers["blk.0.ffn_down"]) == 1
    design = ms.load(tmp_path).pick(minimize="size", where="mlp_kept <= 0.8", nominal=True)
    assert design.specification.profile["channel_tiers"] == tiers


@pytest.mark.real
def test_a_bridge_is_priced_and_built_only_with_gptq(small, profiled, designed, kl_in_llama_cpp, tmp_path):
    kl, predicted = {}, {}
    for quantizer in ("rtn", "gptq"):
        keys = profiled | {"quantizer": quantizer, "mlp_kept": 1, "max_dropped_share": 0.5}
        run, design = designed(small, "llama.cpp", {}, {1: "drop"}, rest="Q8_0", **keys)
        ms.export(run, design, out=tmp_path / quantizer, build=True)
        kl[quantizer] = kl_in_llama_cpp(tmp_path / quantizer / "model.gguf")
        predicted[quantizer] = design.kl
    assert kl["gptq"] < 0.8 * kl["rtn"]
    assert predicted["gptq"] < 0.8 * predicted["rtn"]


@pytest.mark.real
def test_for_vllm_the_export_builds_what_is_to_be_rounded_or_served(small, designed, texts, tmp_path):
    run, rounded = designed(small, "vllm", {}, mlp_kept=0.75)
    exported = ms.export(run, rounded, out=tmp_path, text=texts[0])
    assert load_language_model(tmp_path / "model").parameters == rounded.specification.model.parameters
    assert "vllm serve ./model" in exported.commands[-1]
    mlps = {f"blk.{block}.ffn_{part}": "FP8" for block in range(3) for part in ("gate", "up", "down")}
    run, rounded = designed(small, "vllm", mlps, mlp_kept=0.75)
    exported = ms.export(run, rounded, out=tmp_path, text=texts[0])
    assert exported.commands[0] == "python compress.py pruned"
    assert (tmp_path / "pruned/config.json").exists()
    assert not (tmp_path / "model/config.json").exists()


@pytest.mark.real
def test_compress_narrows_and_its_card_says_so(small, tmp_path):
    (tmp_path / "sample.txt").write_text(PROSE, "utf-8")
    options = {"text": tmp_path / "sample.txt", "tokens": 2048, "quantizer": "rtn"}
    result = ms.compress(small, size="40%", mlp_kept=0.75, out=tmp_path / "out", **options)
    assert read_gguf(result.model).tensors["blk.0.ffn_up.weight"].shape == (192, 64)
    assert "Each block keeps 192 of 256 MLP channels" in (tmp_path / "out/README.md").read_text()
    assert result.verification.measured("design", "kl") == pytest.approx(result.design.kl, rel=0.35)


@pytest.mark.real
@pytest.mark.parametrize("kind", FAMILIES)
def test_a_familys_checkpoint_computes_what_the_profile_ran_even_after_an_interruption(
    family, tmp_path, kind
):
    import torch

    folder, model, network, repairer = family(kind)
    narrow, tokens = narrowed_in_both(model), torch.arange(20, 60)
    arguments = {"checkpoint": folder, "network": network, "repairer": repairer, "out": tmp_path / "pruned"}
    shares = []

    def interrupt(share):
        shares.append(share)
        if len(shares) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_pruned_checkpoint(narrow, [], advance=interrupt, **arguments)
    assert not (tmp_path / "pruned").exists()
    write_pruned_checkpoint(narrow, [], **arguments)

    hidden = network.embed(tokens)
    for index in range(network.depth):
        hidden = network.run_block(index, repairer.block(index, narrow), hidden)
    loaded = load_module(tmp_path / "pruned")
    torch.testing.assert_close(loaded(tokens[None]).logits[0], network.logits(hidden), atol=1e-3, rtol=1e-3)
    assert sum(parameter.numel() for parameter in loaded.parameters()) == narrow.parameters


@pytest.mark.real
def test_experts_that_add_nothing_go_and_the_gguf_pass_cuts_the_same(family):
    import torch

    def silence_two(module):
        for block in module.model.layers:
            block.block_sparse_moe.experts.down_proj[[2, 5]] = 0

    _, model, network, repairer = family("granitemoe", silence_two)
    narrow = narrowed_in_both(model)
    assert repairer.selection(1, narrow).experts.tolist() == [0, 1, 3, 4, 6, 7]

    def arrays_of(of_model, block):
        arrays = {
            f"{weight.tensor.name}.weight": Array(weight.matrices.clone(), [], weight.tensor)
            for weight in weights_of(of_model, 1, block)
        }
        return arrays | {"blk.1.ffn_gate_inp.weight": Array(block.block_sparse_moe.router.weight, [])}

    block, statistics = Block(1, arrays_of(model, network.block(1))), repairer.statistics_of(model)
    for array in block.arrays.values():
        array.moments = array.tensor and statistics.moments(array.tensor)
    Repairing(repairer, narrow).apply(block)
    for name, expected in arrays_of(narrow, repairer.block(1, narrow)).items():
        torch.testing.assert_close(block.arrays[name].values, expected.values)
    assert block.arrays["blk.1.ffn_down_exps.weight"].moments.diagonal.shape == (6, 96)


def test_a_config_keeps_its_spellings_and_promises_no_speculative_head():
    model = narrowed(load_language_model("deepseek-v3"), Narrowing(experts_kept=0.5))
    stored = {"n_routed_experts": 256, "moe_intermediate_size": 2048, "num_nextn_predict_layers": 1}
    expected = {"n_routed_experts": 128, "moe_intermediate_size": 2048, "num_nextn_predict_layers": 0}
    assert narrowed_config({"text_config": stored}, model) == {"text_config": expected}


def test_a_narrowed_design_has_no_script_and_takes_no_importance_matrix(small, designed, tmp_path):
    run, design = designed(small, "llama.cpp", {}, rest="Q8_0", mlp_kept=0.75)
    exported = ms.export(run, design, out=tmp_path / "out")
    assert "quantize.sh" not in [path.name for path in exported.files]
    assert "It keeps 192 of 256 MLP channels" in " ".join(exported.notes)
    with pytest.raises(ms.InputError, match="--imatrix is of the whole model"):
        ms.export(run, design, out=tmp_path / "out", imatrix=tmp_path / "imatrix.gguf")


def test_the_profiles_text_is_found_again_only_as_it_was(tmp_path):
    (path := tmp_path / "sample.txt").write_text("Some text.")
    record = text_record([path])
    assert profiled_text(record) == "Some text."
    path.write_text("Other text.")
    assert profiled_text(record) == ""
    path.unlink()
    assert profiled_text(record) == ""
