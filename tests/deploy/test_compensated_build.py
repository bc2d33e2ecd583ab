"""Compensated rounding as a whole: its build, profile and refinement, against llama.cpp."""

from dataclasses import replace
from pydoc_data.topics import topics

import numpy as np
import pytest

import moosearch as ms
from moosearch.accuracy.compensation.rounder import Rounder
from moosearch.accuracy.profile_file import read_profile
from moosearch.accuracy.profiling.calibration_sweep import calibration_sample, gather_statistics
from moosearch.accuracy.profiling.sample_text import tokenise
from moosearch.accuracy.profiling.weights import weights_of
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.compression.balancing import Balancing
from moosearch.compression.build import build_compensated, build_together, write_imatrix
from moosearch.compression.passes import Array, Block
from moosearch.deploy import llama_programs
from moosearch.deploy.export.gguf_conversion import convert_checkpoint
from moosearch.design.engines import load_engine
from moosearch.design.formats import family_formats
from moosearch.design.plan import Plan
from moosearch.models.load import load_language_model
from moosearch.models.readers.gguf_file import read_gguf
from tests.files import visible_files

pytestmark = pytest.mark.real

GGML = family_formats("ggml")
KEYS = {"engine": "llama.cpp", "hardware": "rtx-4090", "devices": 1, "batch": 1}
CALIBRATION = " ".join(topics["types"].split())
TOKENS = 2048
MIXTURE = {"num_local_experts": 4, "num_experts_per_tok": 2}
KINDS = {
    "granitemoe": MIXTURE | {"attention_multiplier": 0.18},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
}


def uniform(model, name):
    return Plan.unpruned(model, [GGML[name]] * len(model.tensors))


@pytest.fixture(scope="module")
def small(make_llama):
    return make_llama(num_hidden_layers=3, tie_word_embeddings=True)


@pytest.fixture(scope="module")
def model(small):
    return load_language_model(small)


@pytest.fixture(scope="module")
def inputs(small, model, tmp_path_factory):
    """The arguments that all builds of the small model share. So do they its work folder."""
    folder = tmp_path_factory.mktemp("compensated")
    convert_checkpoint(model, small, folder / "f16.gguf")
    texts = {"sample": CALIBRATION}
    return {
        "checkpoint": small,
        "source": folder / "f16.gguf",
        "texts": texts,
        "work": folder,
        "tokens": TOKENS,
    }


@pytest.fixture(scope="module")
def kl_of(inputs, texts):
    logits = inputs["work"] / "logits"
    llama_programs.save_logits(inputs["source"], texts[1], 256, 2, logits)
    return lambda path: llama_programs.compare_logits(path, logits, 256)["kl"].value


def without_source(inputs):
    return {key: value for key, value in inputs.items() if key != "source"}


def test_llama_cpp_measures_less_kl_than_for_its_own_rounding_and_about_what_the_profile_says(
    model, inputs, kl_of, texts, tmp_path
):
    plan = uniform(model, "Q4_0")
    report = build_compensated(plan, out=tmp_path / "ours.gguf", **inputs)
    write_imatrix(model, out=tmp_path / "imatrix.gguf", **without_source(inputs))
    flags = ["--pure", "--imatrix", str(tmp_path / "imatrix.gguf"), "--token-embedding-type", "q4_0"]
    llama_programs.quantize(flags, inputs["source"], tmp_path / "theirs.gguf", "Q4_0")
    ours, theirs = (read_gguf(tmp_path / name) for name in ("ours.gguf", "theirs.gguf"))
    assert (report.tokens, report.notes) == (TOKENS, [])
    assert ours.tensor_bytes == theirs.tensor_bytes == load_engine("llama.cpp").stored_bytes(plan)
    measured = kl_of(tmp_path / "ours.gguf")
    assert measured < 0.6 * kl_of(tmp_path / "theirs.gguf")

    (tmp_path / "sample.txt").write_text(CALIBRATION, "utf-8")
    options = {
        "calibration_text": tmp_path / "sample.txt",
        "calibration_tokens": TOKENS,
        "work": inputs["work"],
    }
    options |= {"quantizer": "gptq", "engine": "llama.cpp", "tokens": 1024, "pruning": False}
    ms.profile(inputs["checkpoint"], text=texts[0], out=tmp_path / "profile.json", **options)
    keys = KEYS | {"model": str(inputs["checkpoint"]), "sensitivity": tmp_path / "profile.json"}
    predicted = ms.estimate(precision="pure-Q4_0", quantizer="gptq", **keys)
    assert predicted.kl == pytest.approx(measured, rel=0.35)
    assert predicted.kl < 0.6 * ms.estimate(precision="pure-Q4_0", **keys).kl


def test_the_importance_matrix_is_llama_imatrixs(model, inputs, tmp_path):
    (tmp_path / "sample.txt").write_text(CALIBRATION[:1200], "utf-8")
    llama_programs.make_imatrix(inputs["source"], tmp_path / "sample.txt", tmp_path / "theirs.gguf")
    write_imatrix(model, out=tmp_path / "ours.gguf", **without_source(inputs) | {"tokens": 1024})
    ours, theirs = (read_imatrix(tmp_path / name, model) for name in ("ours.gguf", "theirs.gguf"))
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        np.testing.assert_allclose(values, theirs[name], rtol=0.08, err_msg=name)


def test_balancing_changes_the_weights_and_not_the_model(model, inputs, kl_of, tmp_path):
    import gguf

    build_compensated(uniform(model, "F16"), out=tmp_path / "balanced.gguf", **inputs)
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "balanced.gguf").tensors}
    assert tensors["blk.1.ffn_norm.weight"].std() > 0.02
    assert kl_of(tmp_path / "balanced.gguf") < 2e-5


def test_the_blocks_after_a_dropped_one_move_up(model, inputs, kl_of, tmp_path):
    import gguf

    plan = replace(uniform(model, "Q8_0"), levels=("none", "drop", "none"))
    build_compensated(plan, out=tmp_path / "ours.gguf", **inputs)
    ours, original = (
        {
            tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type)
            for tensor in gguf.GGUFReader(path).tensors
        }
        for path in (tmp_path / "ours.gguf", inputs["source"])
    )
    assert ours.keys() == {name for name in original if not name.startswith("blk.2.")}
    np.testing.assert_allclose(
        ours["blk.1.attn_output.weight"], original["blk.2.attn_output.weight"], atol=0.01
    )
    assert 0.05 < kl_of(tmp_path / "ours.gguf") < 1


def test_plans_that_are_built_together_or_later_round_each_tensor_once(model, inputs, tmp_path):
    first = uniform(model, "Q5_0")
    second = replace(first, formats=(GGML["IQ4_NL"], *first.formats[1:]))
    build_together({tmp_path / "first.gguf": first, tmp_path / "second.gguf": second}, **inputs)
    kept = {path: path.stat().st_mtime_ns for path in inputs["work"].rglob("rounded/*")}
    assert len([path for path in kept if path.suffix == ".Q5_0"]) == len(model.tensors)
    build_compensated(second, out=tmp_path / "later.gguf", **inputs)
    assert {path: path.stat().st_mtime_ns for path in inputs["work"].rglob("rounded/*")} == kept
    assert (tmp_path / "later.gguf").read_bytes() == (tmp_path / "second.gguf").read_bytes()


def test_a_build_that_is_interrupted_in_either_stage_ends_in_the_same_file(model, inputs, tmp_path):
    plan = uniform(model, "Q4_K")
    build_compensated(plan, out=tmp_path / "whole.gguf", **inputs)
    again = inputs | {"work": tmp_path / "work", "out": tmp_path / "resumed.gguf"}
    for sign in ("blk.1.safetensors", "blk.0.ffn_down.*"):

        def interrupt(done, total, sign=sign):
            if any(again["work"].rglob(sign)):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            build_compensated(plan, progress=interrupt, **again)
        assert not again["out"].exists()
    # What a killed process leaves of the file that it was writing.
    [folder] = again["work"].iterdir()
    (folder / "rounded" / ".blk.1.attn_q.weight.0.Q4_K.0.partial").write_bytes(b"half")
    steps = []
    build_compensated(plan, progress=lambda done, total: steps.append(done), **again)
    assert again["out"].read_bytes() == (tmp_path / "whole.gguf").read_bytes()
    assert (steps[0], steps[-1], steps) == (0, 1000, sorted(steps))
    assert not any(folder.rglob("*.partial"))


def edited(source, out, edit):
    import gguf

    out.write_bytes(source.read_bytes())
    reader = gguf.GGUFReader(out, "r+")
    edit({tensor.name: tensor.data for tensor in reader.tensors})
    reader.data.flush()
    return out


def test_columns_that_a_converter_has_reordered_keep_their_statistics(model, inputs, kl_of, tmp_path):
    order = np.random.default_rng(0).permutation(384)

    def reorder_channels(tensors):
        for block in range(3):
            for role in ("ffn_gate", "ffn_up"):
                tensors[f"blk.{block}.{role}.weight"][:] = tensors[f"blk.{block}.{role}.weight"][order]
            tensors[f"blk.{block}.ffn_down.weight"][:] = tensors[f"blk.{block}.ffn_down.weight"][:, order]

    source = edited(inputs["source"], tmp_path / "reordered.gguf", reorder_channels)
    plan = Plan.unpruned(
        model, [GGML["Q4_0" if "down" in tensor.name else "F16"] for tensor in model.tensors]
    )
    build_compensated(plan, out=tmp_path / "plain.gguf", **inputs)
    report = build_compensated(plan, out=tmp_path / "out.gguf", **inputs | {"source": source})
    assert report.notes == []
    assert kl_of(tmp_path / "out.gguf") < 1.4 * kl_of(tmp_path / "plain.gguf")


@pytest.mark.parametrize(("value", "cause"), [(0.5, "not those of the checkpoint"), (np.nan, "not finite")])
def test_a_file_with_other_weights_is_refused(model, inputs, tmp_path, value, cause):
    def overwrite(tensors):
        for values in tensors.values():
            values[0] = value

    source = edited(inputs["source"], tmp_path / "other.gguf", overwrite)
    with pytest.raises(ms.InputError, match=cause):
        build_compensated(uniform(model, "Q4_0"), out=tmp_path / "out.gguf", **inputs | {"source": source})
    assert list(visible_files(tmp_path)) == ["other.gguf"]


def test_a_profile_is_not_priced_on_the_text_that_it_is_calibrated_on(small, texts, tmp_path):
    options = {"text": texts[0], "out": tmp_path / "p.json", "engine": "vllm", "quantizer": "gptq"}
    with pytest.raises(ms.InputError, match="repeats the profile's text"):
        ms.profile(small, calibration_text=texts[0], tokens=512, **options)
    with pytest.raises(ms.InputError, match="too little of it is left"):
        ms.profile(small, tokens=100_000, **options)


@pytest.fixture
def checkpoint(add_tokenizer, tmp_path):
    def make(kind, **settings):
        import torch
        from transformers import AutoConfig, AutoModelForCausalLM

        sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 258}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
        config = AutoConfig.for_model(kind, **sizes, **heads, initializer_range=0.06, **settings)
        torch.manual_seed(0)
        module = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
        module.save_pretrained(tmp_path / kind)
        add_tokenizer(tmp_path / kind)
        return tmp_path / kind, module

    return make


@pytest.mark.parametrize(
    ("kind", "engine", "key"),
    [("granitemoe", "vllm", "compressed-tensors/W4A16"), ("lfm2", "llama.cpp", "ggml/Q4_0")],
)
def test_the_profile_of_experts_and_hybrids_agrees_with_rounding_every_block(
    checkpoint, texts, tmp_path, kind, engine, key
):
    # With every expert in use, no change of routing adds to the KL.
    folder, module = checkpoint(kind, **KINDS[kind] | ({"num_experts_per_tok": 4} if "moe" in kind else {}))
    model, fmt = load_language_model(folder), family_formats(key.split("/")[0])[key.split("/")[1]]
    (tmp_path / "sample.txt").write_text(CALIBRATION, "utf-8")
    options = {
        "calibration_text": tmp_path / "sample.txt",
        "calibration_tokens": 1024,
        "work": tmp_path / "work",
    }
    options |= {"quantizer": "gptq", "engine": engine, "tokens": 512, "pruning": False}
    ms.profile(folder, text=texts[0], out=tmp_path / "p.json", **options)
    profile = read_profile(tmp_path / "p.json", model)

    sample = calibration_sample(model, folder, {"sample": CALIBRATION}, 1024)
    rounder = Rounder(gather_statistics(model, folder, sample, tmp_path / "work"))
    tokens = tokenise(texts[0].read_text("utf-8"), "text", folder, 512, 512)[0]
    expected, predicted, plain = module(tokens).logits.log_softmax(-1), 0.0, 0.0
    for index, block in enumerate(module.model.layers):
        for weight in weights_of(model, index, block):
            for expert, matrix in enumerate(weight.matrices):
                matrix.copy_(rounder.round(weight.tensor, expert, matrix, fmt))
            predicted += profile.compensated[weight.tensor.name][key]
            plain += profile.tensors[weight.tensor.name][key]
    kl = float((expected.exp() * (expected - module(tokens).logits.log_softmax(-1))).sum(-1).mean())
    assert predicted == pytest.approx(kl, rel=0.35)
    assert kl < 0.8 * plain


def test_balancing_leaves_a_mixture_of_experts_as_it_was(checkpoint, tmp_path):
    """The pass goes by GGUF's names, which here stand for the parameters of transformers' own module."""
    import torch

    folder, module = checkpoint("granitemoe", **KINDS["granitemoe"])
    model, layer = load_language_model(folder), module.model.layers[0]
    sample = calibration_sample(model, folder, {"sample": CALIBRATION}, 256)
    expected = module(sample.windows[0][None]).logits
    views = {weight.tensor.shape.role: weight.matrices for weight in weights_of(model, 0, layer)}
    views["attn_norm"], views["ffn_norm"] = (
        layer.input_layernorm.weight,
        layer.post_attention_layernorm.weight,
    )
    [views["ffn_gate_inp"]] = [values for values in layer.parameters() if values.shape == (4, 128)]

    block = Block(0, {f"blk.0.{role}.weight": Array(values.clone(), []) for role, values in views.items()})
    Balancing(gather_statistics(model, folder, sample, tmp_path / "work")).apply(block)
    for role, values in views.items():
        balanced = block.arrays[f"blk.0.{role}.weight"].values
        assert torch.equal(balanced, values) == (role == "attn_output")
        values.copy_(balanced)
    torch.testing.assert_close(module(sample.windows[0][None]).logits, expected, atol=1e-4, rtol=0)


def test_refine_measures_the_compensated_rounding(small, tmp_path):
    (tmp_path / "text.txt").write_text(CALIBRATION[:2200], "utf-8")
    before = {}
    for quantizer in ("rtn", "gptq"):
        keys = KEYS | {"quantizer": quantizer, "precisions": ["Q4_0", "Q5_0"], "constraints": "accuracy >= 0"}
        run = ms.optimize(
            model=str(small),
            **keys,
            objectives=["accuracy", "size"],
            budget="100evals",
            out=tmp_path / quantizer,
        )
        smallest = run.design(run.front.name[run.front["size"].idxmin()])
        refined = ms.refine(run, smallest, text=tmp_path / "text.txt", tokens=128, budget="4evals")
        before[quantizer] = refined.refinement["kl_before"]
    assert before["gptq"] < 0.7 * before["rtn"]
