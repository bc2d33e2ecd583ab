import json
import sys

import pytest

import moosearch as ms
from moosearch.accuracy.profiling.sample_text import tokenise
from moosearch.accuracy.profiling.weights import weights_of
from moosearch.accuracy.quantisers import ggml
from moosearch.models.load import load_language_model
from tests.files import visible_files

KEYS = {"engine": "llama.cpp", "hardware": "rtx-4090", "devices": 1, "batch": 1}


@pytest.fixture(scope="module")
def small(make_llama):
    return make_llama(num_hidden_layers=2, tie_word_embeddings=True)


def figures(path):
    document = json.loads(path.read_text())
    return document["tensors"], document["blocks"], document["details"]["channels"], document["narrowings"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_profile_opens_and_is_refused_for_another_model(root, version):
    path = root / "tests" / "fixtures" / f"profile-gpt2-v{version}.json"
    tensors = json.loads(path.read_text())["tensors"]
    design = ms.estimate(model="gpt2", precision="pure-Q8_0", sensitivity=path, **KEYS)
    assert design.kl == pytest.approx(sum(costs["ggml/Q8_0"] for costs in tensors.values()))
    with pytest.raises(ms.InputError, match=r'this profile is of "gpt2", not of "smollm2-135m"'):
        ms.estimate(model="smollm2-135m", sensitivity=path, **KEYS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--inputs", "TEXT"], "takes no --inputs"),
        (["--text", "absent.txt"], "absent.txt: no such file"),
        (["--text", "TEXT", "--engine", "vlm"], 'Did you mean "vllm"?'),
        (["--text", "TEXT", "--tokens", "0"], "must be from 32"),
        (["--text", "TEXT", "--imatrix", "TEXT"], "not an importance matrix"),
        (["--text", "TEXT", "--imatrix", "TEXT", "--no-imatrix"], "either --imatrix or"),
        (["--text", "TEXT", "--quantizer", "awq"], 'prices rtn and gptq, not "awq"'),
        (["--text", "TEXT", "--quantizer", "gptq", "--engine", "qnn"], "loads no gptq checkpoint"),
        (["--text", "TEXT", "--calibration-text", "TEXT", "--no-pruning"], "Add --quantizer gptq"),
        (["--text", "TEXT", "--mlp-kept", "75"], "a share above 0 and at most 1"),
        (["--text", "TEXT", "--experts-kept", "0.5"], "has no routed experts"),
        (["--text", "TEXT", "--out", "TEXT"], "this is an input"),
        (["--text", "TEXT"], 'pip install ".[profile]"'),
    ],
)
def test_bad_input_gets_a_message(cli, llama, texts, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.setitem(sys.modules, "torch", None)
    arguments = [texts[0] if argument == "TEXT" else argument for argument in arguments]
    outcome = cli("profile", llama, "--out", tmp_path / "profile.json", *arguments)
    assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.real
def test_each_tensors_cost_agrees_with_rounding_it_alone(small, texts, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    ms.profile(
        small,
        text=texts[0],
        out=tmp_path / "profile.json",
        engine="llama.cpp",
        tokens=2048,
        pruning=False,
        imatrix=False,
    )
    predicted = figures(tmp_path / "profile.json")[0]
    module = AutoModelForCausalLM.from_pretrained(small).requires_grad_(False)
    tokens = AutoTokenizer.from_pretrained(small)(texts[0].read_text("utf-8"), return_tensors="pt").input_ids
    tokens = tokens[:, :1024].reshape(2, 512)
    expected = module(tokens).logits.log_softmax(-1)
    for tensor in load_language_model(small).tensors:
        weight = module.get_submodule(tensor.module).weight
        original = weight.clone()
        weight.copy_(torch.from_numpy(ggml.round_trip(original.numpy(), "Q4_0")))
        kl = float((expected.exp() * (expected - module(tokens).logits.log_softmax(-1))).sum(-1).mean())
        weight.copy_(original)
        assert predicted[tensor.name]["ggml/Q4_0"] == pytest.approx(kl, rel=0.35), tensor.name


@pytest.mark.real
@pytest.mark.parametrize(("stop_at", "kept"), [(140, 4), (800, 8)])
def test_an_interrupted_profile_goes_on_to_the_same_result(small, texts, tmp_path, stop_at, kept):
    options = {"text": texts[0], "engine": "generic", "tokens": 128}
    ms.profile(small, out=tmp_path / "whole.json", **options)

    def interrupt(done, total):
        if done >= stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ms.profile(small, out=tmp_path / "resumed.json", progress=interrupt, **options)
    steps = []
    summary = ms.profile(
        small, out=tmp_path / "resumed.json", progress=lambda done, total: steps.append(done), **options
    )
    assert summary["resumed_steps"] == kept
    assert (steps[0], steps[-1], steps) == (0, 1000, sorted(steps))
    assert figures(tmp_path / "resumed.json") == figures(tmp_path / "whole.json")
    assert sorted(visible_files(tmp_path)) == ["resumed.json", "whole.json"]

    with pytest.raises(KeyboardInterrupt):
        ms.profile(small, out=tmp_path / "other.json", progress=interrupt, **options)
    assert (
        ms.profile(small, out=tmp_path / "other.json", **options | {"text": texts[1]})["resumed_steps"] == 0
    )


@pytest.mark.real
def test_an_engine_limits_the_formats_and_activations_cost_extra(cli, small, texts, tmp_path):
    arguments = ["--text", texts[0], "--out", tmp_path / "p.json", "--tokens", 256, "--json"]
    outcome = cli("profile", small, "--engine", "qnn", *arguments)
    kl = {row["format"]: row["kl"] for row in outcome.json["formats"]}
    assert sorted(kl, key=kl.get) == ["qnn/W8A16", "qnn/W8A8", "qnn/W4A16"]
    assert list(outcome.json["blocks"][0]) == ["block", "drop"]
    assert ": 100 %" in outcome.err


@pytest.mark.real
def test_without_llama_cpp_the_formats_of_the_gguf_package_are_measured(small, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(ggml, "_library", lambda: None)
    summary = ms.profile(small, text=texts[0], out=tmp_path / "p.json", engine="llama.cpp", tokens=64)
    assert {row["format"][5:] for row in summary["formats"]} == {
        "Q8_0",
        "Q5_1",
        "Q5_0",
        "Q4_1",
        "Q4_0",
        "MXFP4",
    }
    assert "Q4_K" in summary["notes"][-1]
    assert "conda-forge" in summary["notes"][-1]


@pytest.mark.real
def test_a_text_of_a_few_words_is_refused(small, tmp_path):
    (tmp_path / "short.txt").write_text("Hello.")
    with pytest.raises(ms.InputError, match="finds 6 tokens"):
        ms.profile(small, text=tmp_path / "short.txt", out=tmp_path / "p.json")


KINDS = {
    "granitemoe": {"num_local_experts": 4, "num_experts_per_tok": 4, "attention_multiplier": 0.18},
    "qwen3_moe": {"num_experts": 96, "num_experts_per_tok": 1, "moe_intermediate_size": 32},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
    },
}


@pytest.fixture
def checkpoint(add_tokenizer, tmp_path):
    def make(kind):
        import torch
        from transformers import AutoConfig, AutoModelForCausalLM

        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 258}
        heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}
        config = AutoConfig.for_model(kind, **sizes, **heads, initializer_range=0.1, **KINDS[kind])
        torch.manual_seed(0)
        module = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
        module.save_pretrained(tmp_path / kind)
        add_tokenizer(tmp_path / kind)
        return tmp_path / kind, module

    return make


@pytest.mark.real
@pytest.mark.parametrize("kind", ["granitemoe", "lfm2", "qwen3_5_text"])
def test_experts_and_hybrids_agree_with_rounding_every_block(checkpoint, texts, tmp_path, caplog, kind):
    import torch

    folder, module = checkpoint(kind)
    ms.profile(
        folder,
        text=texts[0],
        out=tmp_path / "p.json",
        engine="llama.cpp",
        tokens=512,
        pruning=False,
        imatrix=False,
    )
    assert "into memory" not in caplog.text
    predicted, model = figures(tmp_path / "p.json")[0], load_language_model(folder)
    tokens = tokenise(texts[0].read_text("utf-8"), "text", folder, 512, 512)[0]
    expected, total = module(tokens).logits.log_softmax(-1), 0.0
    for index, block in enumerate(module.model.layers):
        for weight in weights_of(model, index, block):
            for matrix in weight.matrices:
                matrix.copy_(torch.from_numpy(ggml.round_trip(matrix.numpy(), "Q5_0")))
            total += predicted[weight.tensor.name]["ggml/Q5_0"]
    kl = float((expected.exp() * (expected - module(tokens).logits.log_softmax(-1))).sum(-1).mean())
    assert total == pytest.approx(kl, rel=0.3)


@pytest.mark.real
def test_experts_that_no_token_reaches_are_counted(checkpoint, texts, tmp_path):
    folder, _ = checkpoint("qwen3_moe")
    summary = ms.profile(folder, text=texts[0], out=tmp_path / "p.json", engine="generic", tokens=32)
    # 32 tokens reach at most 32 of each block's 96.
    assert json.loads((tmp_path / "p.json").read_text())["details"]["unreached_experts"] >= 128
    assert "of the 192 experts" in summary["notes"][-1]


@pytest.mark.real
def test_the_caches_cost_agrees_with_rounding_it_and_unlike_texts_widen_the_interval(
    small, texts, tmp_path, monkeypatch
):
    import torch
    from transformers import AutoModelForCausalLM

    (dull := tmp_path / "dull.txt").write_text("a" * 600)
    options = {"engine": "vllm", "pruning": False}
    ms.profile(small, text=texts[0], out=tmp_path / "one.json", tokens=4096, **options)
    ms.profile(small, text=[texts[0], dull], out=tmp_path / "two.json", tokens=512, **options)
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json"))
    assert two["ratio"]["high"] > 1.2 * one["ratio"]["high"]

    module = AutoModelForCausalLM.from_pretrained(small).requires_grad_(False)
    tokens = tokenise(texts[0].read_text("utf-8"), "text", small, 1024, 512)[0]
    expected, attend = module(tokens).logits.log_softmax(-1), torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(
        torch.nn.functional,
        "scaled_dot_product_attention",
        lambda query, *cached, **rest: attend(
            query, *(c.to(torch.float8_e4m3fn).float() for c in cached), **rest
        ),
    )
    kl = float((expected.exp() * (expected - module(tokens).logits.log_softmax(-1))).sum(-1).mean())
    # The model has few heads, and each is one draw in a window.
    assert one["kv_cache"]["FP8"] == pytest.approx(kl, rel=0.6)


@pytest.mark.parametrize("name", ["mine.yaml", "mine.yaml.unfinished.json"])
@pytest.mark.parametrize("kind", ["language", "graph"])
def test_a_users_file_is_refused_before_any_work(cli, llama, texts, tmp_path, monkeypatch, kind, name):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / name).write_text("mine")
    arguments = [llama, "--text", texts[0]] if kind == "language" else ["net.onnx", "--inputs", "samples.npy"]
    outcome = cli("profile", *arguments, "--out", tmp_path / "mine.yaml")
    assert (outcome.status, outcome.err.startswith(f"{tmp_path / name}: ")) == (2, True), outcome.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]
