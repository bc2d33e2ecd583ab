import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest

import moosearch as ms
from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.deploy import llama_programs
from moosearch.deploy.export import gguf_builder, gguf_source, gguf_vocabulary
from moosearch.deploy.export.gguf_conversion import convert_checkpoint
from moosearch.deploy.launch.scripts import launch
from moosearch.design.choices import searched_choices
from moosearch.design.deployment import Offload
from moosearch.design.engines import load_engine
from moosearch.errors import InputError, MissingExtraError
from moosearch.inputs.ownership import OutputFolder
from moosearch.models.load import load_language_model
from moosearch.models.readers.safetensors_file import read_safetensors

FORMATS = ["F16", "Q8_0", "Q6_K", "Q5_1", "Q5_K", "Q5_0", "Q4_1", "Q4_K", "Q4_0", "IQ4_XS", "Q3_K", "Q2_K"]
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def types_matching(exported, name):
    """The type of each pattern that llama-quantize would find anywhere in a tensor's name."""
    flags = exported.details["arguments"]
    entries = [
        value.split("=")
        for flag, value in zip(flags[::2], flags[1::2], strict=True)
        if flag == "--tensor-type"
    ]
    return [kind for pattern, kind in entries if re.search(pattern.lower(), f"{name}.weight")]


def steps_of(folder):
    lines = (folder / "quantize.sh").read_text().splitlines()
    return [shlex.split(line) for line in lines if line.startswith("llama-")]


def every_format(folder):
    return {t.name: FORMATS[n % len(FORMATS)] for n, t in enumerate(load_language_model(folder).tensors)}


@pytest.fixture(scope="module")
def sixteen_bit(llama, tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "tiny.gguf"
    convert_checkpoint(load_language_model(llama), llama, path)
    return path


def test_no_search_offers_the_ends_a_format_that_llama_quantize_aborts_on():
    choices = searched_choices(load_language_model("llama-3.1-8b"), load_engine("llama.cpp"), imatrix=True)
    embedding, query, head = ({fmt.name for fmt in choices.options[at]} for at in (0, 1, -1))
    assert query - embedding == query - head == {"IQ2_XS", "IQ2_XXS"}


def test_a_format_for_block_1_reaches_no_other_tensor(designed, tmp_path):
    run, design = designed(
        "llama-3.1-8b", "llama.cpp", {"blk.1.attn_q": "Q2_K", "output": "Q6_K"}, rest="Q8_0"
    )
    exported = ms.export(run, design, to="llama.cpp", out=tmp_path)
    for layer in design.layers.layer:
        expected = ["q2_k"] if layer == "blk.1.attn_q" else ["q8_0"] if layer.startswith("blk") else []
        assert types_matching(exported, layer) == expected
    command = steps_of(tmp_path)[-1]
    assert command == [
        "llama-quantize",
        *exported.details["arguments"],
        "model-f16.gguf",
        "$unfinished/model.gguf",
        "Q8_0",
    ]
    assert "--token-embedding-type q8_0 --output-tensor-type q6_k" in " ".join(command)
    assert "--pure" not in command


def test_patterns_use_the_numbers_after_dropping(designed, llama, tmp_path):
    run, design = designed(
        llama, "llama.cpp", {"blk.11.attn_v": "Q4_K"}, {3: "drop", 7: "drop"}, imatrix=False
    )
    exported = ms.export(run, design, to="llama.cpp", out=tmp_path)
    assert exported.details["arguments"][:2] == ["--prune-layers", "10,11"]
    assert " 3 7 --of 12\n" in (tmp_path / "quantize.sh").read_text()
    assert [types_matching(exported, f"blk.{n}.attn_v") for n in (8, 9, 10)] == [["f16"], ["q4_k"], []]


@pytest.mark.parametrize(
    ("architecture", "blocks"), [("deepseek_v2", 27), ("gemma2", 46), ("gemma3_text", 62)]
)
def test_a_variant_that_llama_cpp_tells_by_its_blocks_keeps_them_all(architecture, blocks):
    model, engine = load_language_model("llama-3.1-8b"), load_engine("llama.cpp")
    for count in (blocks, blocks - 4):
        variant = replace(model, architecture=architecture, blocks=model.blocks[:1] * count)
        assert (engine.pruning_refusal(variant, count - 1, "drop") is None) == (count != blocks)


@pytest.mark.parametrize(("precision", "imatrix"), [("Q4_K", True), ("IQ2_XXS", False)])
def test_a_design_that_assumes_or_needs_an_importance_matrix_gets_one(designed, tmp_path, precision, imatrix):
    run, design = designed("llama-3.1-8b", "llama.cpp", {"blk.1.attn_q": precision}, imatrix=imatrix)
    ms.export(run, design, out=tmp_path)
    measure, quantize = steps_of(tmp_path)
    assert (measure[0], measure[-1]) == ("llama-imatrix", "$unfinished/imatrix.gguf")
    assert quantize[1:3] == ["--imatrix", "imatrix.gguf"]


def test_llama_cpps_converter_is_used_and_is_shown_no_code(
    designed, make_llama, sixteen_bit, tmp_path, monkeypatch
):
    folder = make_llama()
    (folder / "modeling.py").write_text("")
    (tmp_path / "convert_hf_to_gguf.py").write_text(
        "import os, shutil, sys\n"
        "assert not [name for name in os.listdir(sys.argv[1]) if name.endswith('.py')]\n"
        "assert os.path.getsize(sys.argv[1] + '/model.safetensors')\n"
        f"shutil.copy({str(sixteen_bit)!r}, sys.argv[-1])\n"
    )
    spec = designed(folder, "llama.cpp", {})[1].specification
    monkeypatch.setenv("LLAMA_CPP_DIR", str(tmp_path))
    monkeypatch.setattr(gguf_source, "convert_checkpoint", None)
    source, warnings = gguf_source.sixteen_bit_gguf(spec, None, None, tmp_path)
    assert (source.read_bytes() == sixteen_bit.read_bytes(), warnings) == (True, [])
    monkeypatch.setenv("LLAMA_CPP_DIR", str(folder))
    with pytest.raises(InputError, match="holds no convert_hf_to_gguf"):
        gguf_source.sixteen_bit_gguf(spec, None, None, tmp_path)


@pytest.mark.real
def test_a_build_makes_its_importance_matrix_and_llama_server_serves_it(
    designed, make_llama, texts, tmp_path
):
    formats = {
        "token_embd": "IQ2_XS",
        "blk.0.attn_q": "IQ2_XXS",
        "blk.1.ffn_up": "IQ3_S",
        "output": "IQ2_XXS",
    }
    run, design = designed(make_llama(num_hidden_layers=2), "llama.cpp", formats, imatrix=True, batch=2)
    (tmp_path / "sample.txt").write_text(texts[0].read_text("utf-8")[:1200], encoding="utf-16")
    details = ms.export(run, design, out=tmp_path, build=True, text=tmp_path / "sample.txt").details
    assert details["tensor_bytes"] == details["predicted_tensor_bytes"]
    offload = Offload(design.specification.deployment.device, cpu_expert_blocks=1)
    deployment = replace(design.specification.deployment, offload=offload, pass_tokens=128, kv_cache="Q8_0")
    started = launch(replace(design.specification, deployment=deployment), deployment, "model.gguf")
    OutputFolder(tmp_path, "export").write(started.files)
    command = [tmp_path / "serve.sh", "--host", "127.0.0.1", "--port", "0", "-t", "1", "-lv", "4"]
    log = ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as server:
        try:
            while (line := server.stdout.readline()) and "slots are idle" not in line:
                log += line
        finally:
            server.kill()
    for setting in (
        r"n_ubatch += 128",
        r"n_seq_max += 2",
        r"n_ctx_seq += 768",
        r"K \(q8_0\)",
        "size limit: 8192 MiB",
    ):
        assert re.search(setting, log), log[-2000:]


@pytest.mark.real
def test_a_tensor_that_is_quantised_already_is_copied_and_the_rest_are_built(designed, llama, tmp_path):
    kept = {"blk.0.ffn_up": "MXFP4"}
    ms.export(*designed(llama, "llama.cpp", kept), out=tmp_path / "a", build=True)
    files = [tmp_path / name / "model.gguf" for name in "ab"]
    ms.export(*designed(llama, "llama.cpp", kept, rest="Q8_0"), out=tmp_path / "b", build=True, gguf=files[0])
    before, after = ({tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors} for path in files)
    assert np.array_equal(before["blk.0.ffn_up.weight"].data, after["blk.0.ffn_up.weight"].data)
    assert after["blk.0.ffn_gate.weight"].tensor_type.name == "Q8_0"


def test_a_fallback_is_spelled_out(designed, tmp_path):
    # --token-embedding-type skips llama-quantize's own fallback, and these rows are 576 wide.
    run, design = designed("smollm2-135m", "llama.cpp", {}, rest="Q4_K", imatrix=False)
    exported = ms.export(run, design, to="llama.cpp", out=tmp_path)
    assert exported.details["arguments"][:2] == ["--token-embedding-type", "q5_0"]
    assert types_matching(exported, "blk.0.ffn_down") == ["q4_k"]


def test_the_server_command_follows_the_deployment(designed, tmp_path):
    run, design = designed("llama-3.1-8b", "llama.cpp", {}, batch=4, kv_cache="Q8_0", context_tokens=2048)
    serve = ms.export(run, design, to="llama.cpp", out=tmp_path).commands[-1]
    assert "--ctx-size 8192 --parallel 4 --cache-type-k q8_0 --cache-type-v q8_0" in serve


def test_the_converter_keeps_the_shapes_and_pairs_up_rotary_rows(llama, sixteen_bit):
    original, converted = load_language_model(llama), load_language_model(sixteen_bit)
    assert (converted.parameters, converted.blocks) == (original.parameters, original.blocks)
    keys = read_safetensors(llama)["model.layers.0.self_attn.k_proj.weight"].read().astype(np.float16)
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(sixteen_bit).tensors}
    assert np.array_equal(stored["blk.0.attn_k.weight"][[0, 1, 2, 3, 64, 65]], keys[[0, 32, 1, 33, 64, 96]])


def test_unfit_sources_are_refused(designed, llama, sixteen_bit, tmp_path, monkeypatch):
    run, design = designed("qwen2.5-7b", "llama.cpp", {})
    with pytest.raises(InputError, match=r"this is not qwen2\.5-7b"):
        ms.export(run, design, to="llama.cpp", out=tmp_path, gguf=sixteen_bit)
    with pytest.raises(InputError, match="its shapes are not those"):
        ms.export(run, design, to="transformers", out=tmp_path, weights=llama)
    with pytest.raises(InputError, match="this is an input"):
        ms.export(run, design, to="llama.cpp", out=tmp_path, gguf=tmp_path / "model.gguf", build=True)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MissingExtraError, match="llama-quantize, which is not on PATH"):
        ms.export(run, design, to="llama.cpp", out=tmp_path, build=True)
    monkeypatch.setattr(gguf_builder, "find_program", str)
    with pytest.raises(InputError, match=r'is "qwen2".*--gguf'):
        ms.export(run, design, to="llama.cpp", out=tmp_path, build=True)


def test_a_build_that_ignores_the_patterns_is_caught(designed, llama, tmp_path, monkeypatch):
    monkeypatch.setattr(gguf_builder, "find_program", str)
    monkeypatch.setattr(gguf_builder, "quantize", lambda flags, source, out, *_: shutil.copy(source, out))
    run, design = designed(llama, "llama.cpp", {"blk.1.attn_q": "Q4_K"}, imatrix=False)
    with pytest.raises(InputError, match=r"blk\.1\.attn_q is F16 instead of Q4_K"):
        ms.export(run, design, to="llama.cpp", out=tmp_path, build=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.real
@pytest.mark.parametrize("pruning", [{}, {1: "drop", 6: "drop"}])
def test_the_built_file_has_the_predicted_types_and_bytes(designed, llama, tmp_path, pruning):
    run, design = designed(llama, "llama.cpp", every_format(llama), pruning, imatrix=bool(pruning))
    ms.export(run, design, to="llama.cpp", out=tmp_path, build=True)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "model.gguf").tensors}
    assert sum(tensor.n_bytes for tensor in tensors.values()) == round(design.size * 1e9)
    kept = [block for block in range(12) if block not in pruning]
    for row in design.layers.query("pruning == 'none'").itertuples():
        name = re.sub(r"\d+", lambda number: str(kept.index(int(number[0]))), row.layer)
        assert tensors[f"{name}.weight"].tensor_type.name == row.precision
    run, other = designed(llama, "llama.cpp", dict.fromkeys(every_format(llama), "Q8_0"), pruning)
    with pytest.raises(InputError, match="already quantised"):
        ms.export(run, other, to="llama.cpp", out=tmp_path / "again", gguf=tmp_path / "model.gguf")


@pytest.mark.real
@pytest.mark.parametrize("output_format", ["gguf", "dat"])
def test_the_blocks_that_stay_have_their_own_weights_and_importance(
    designed, llama, sixteen_bit, texts, tmp_path, output_format
):
    imatrix = tmp_path / f"given.{output_format}"
    options = ["-c", "32", "--chunks", "2", "-t", "1", "--output-format", output_format, "-o", imatrix]
    subprocess.run(
        ["llama-imatrix", "-m", sixteen_bit, "-f", texts[0], *options], check=True, capture_output=True
    )
    importance = read_imatrix(imatrix, load_language_model(llama))
    run, design = designed(llama, "llama.cpp", {}, {1: "drop", 6: "drop"}, rest="Q4_0")
    files = {"gguf": sixteen_bit, "imatrix": imatrix}
    ms.export(run, design, out=tmp_path / "built", build=True, **files)
    ms.export(run, design, out=tmp_path / "by hand", **files)
    subprocess.run([tmp_path / "by hand/quantize.sh"], check=True, capture_output=True)

    before = {tensor.name: tensor.data for tensor in gguf.GGUFReader(sixteen_bit).tensors}
    for folder in ("built", "by hand"):
        after = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / folder / "model.gguf").tensors}
        for new, old in enumerate([0, 2, 3, 4, 5, 7, 8, 9, 10, 11]):
            expected = ggml.round_trip(
                before[f"blk.{old}.attn_q.weight"], "Q4_0", importance[f"blk.{old}.attn_q"]
            )
            built = after[f"blk.{new}.attn_q.weight"]
            assert np.array_equal(gguf.dequantize(built.data, built.tensor_type), expected)


@pytest.mark.real
@pytest.mark.parametrize("output_format", [None, "gguf", "dat"])
def test_our_rounding_is_that_of_llama_quantize(designed, llama, sixteen_bit, texts, tmp_path, output_format):
    imatrix, importance = None, {}
    if output_format:
        imatrix = tmp_path / f"imatrix.{output_format}"
        options = ["-c", "32", "--chunks", "2", "-t", "1", "--output-format", output_format, "-o", imatrix]
        subprocess.run(
            ["llama-imatrix", "-m", sixteen_bit, "-f", texts[0], *options], check=True, capture_output=True
        )
        importance = read_imatrix(imatrix, load_language_model(llama))
    run, design = designed(llama, "llama.cpp", dict(list(every_format(llama).items())[:15]), imatrix=False)
    ms.export(run, design, to="llama.cpp", out=tmp_path, build=True, gguf=sixteen_bit, imatrix=imatrix)
    before = {tensor.name: tensor.data for tensor in gguf.GGUFReader(sixteen_bit).tensors}
    rounded = [t for t in gguf.GGUFReader(tmp_path / "model.gguf").tensors if "Q" in t.tensor_type.name]
    assert len(rounded) == 13
    for tensor in rounded:
        columns = importance.get(tensor.name.removesuffix(".weight"))
        ours = ggml.round_trip(before[tensor.name], tensor.tensor_type.name, columns)
        assert np.array_equal(ours, gguf.dequantize(tensor.data, tensor.tensor_type))


@pytest.mark.real
@pytest.mark.parametrize(
    "changes", [{}, {"rope_scaling": LLAMA_3_ROPE, "tie_word_embeddings": True}], ids=["plain", "llama-3"]
)
def test_a_converted_file_predicts_as_its_checkpoint_does(make_llama, texts, tmp_path, changes):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = make_llama(num_hidden_layers=2, **changes)
    convert_checkpoint(load_language_model(folder), folder, path := tmp_path / "model.gguf")
    assert llama_programs.save_logits(path, texts[1], 256, 1, tmp_path / "logits") == 127
    readings = llama_programs.compare_logits(path, tmp_path / "logits", 256)
    tokens = AutoTokenizer.from_pretrained(folder)(texts[1].read_text("utf-8"), return_tensors="pt").input_ids
    logits = AutoModelForCausalLM.from_pretrained(folder)(tokens[:, :256]).logits[0].detach()
    expected = torch.nn.functional.cross_entropy(logits[128:255], tokens[0, 129:256]).exp()
    assert readings["perplexity"].value == pytest.approx(float(expected), rel=1e-3)


@pytest.mark.real
@pytest.mark.parametrize("kind", ["sentencepiece", "llama-3", "digits"])
def test_a_converted_tokenizer_gives_the_same_tokens(make_llama, texts, tmp_path, kind):
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

    tokenizer = Tokenizer(models.BPE(byte_fallback=kind == "sentencepiece", ignore_merges=kind == "llama-3"))
    special, alphabet = ["<unk>", "<s>", "</s>"], pre_tokenizers.ByteLevel.alphabet()
    if kind == "sentencepiece":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        special, alphabet = [*special, *(f"<0x{byte:02X}>" for byte in range(256))], []
    else:
        split = pre_tokenizers.Split(Regex(gguf_vocabulary._LLAMA_3_SPLIT), "isolated")
        first = split if kind == "llama-3" else pre_tokenizers.Digits(individual_digits=True)
        byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=kind == "digits")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, byte_level])
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([*texts[0].read_text("utf-8").split(". "), "12345 " * 30], trainer)
    if kind != "digits":
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    stored = json.loads(tokenizer.to_str())
    folder = make_llama(num_hidden_layers=1, vocab_size=640, bos_token_id=1, eos_token_id=2)
    (folder / "tokenizer.json").write_text(json.dumps(stored | {"added_tokens": stored["added_tokens"][:3]}))
    convert_checkpoint(load_language_model(folder), folder, tmp_path / "model.gguf")

    text = texts[1].read_text("utf-8")[:600] + " It's 12345 naïve ☃"
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    command = ["llama-tokenize", "-m", tmp_path / "model.gguf", "-f", tmp_path / "text.txt", "--ids"]
    assert (
        json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        == tokenizer.encode(text).ids
    )
