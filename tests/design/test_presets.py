import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moosearch as ms
from moosearch.design.engines import load_engine
from moosearch.design.formats import family_formats
from moosearch.design.presets import precision_formats, preset_names
from moosearch.models.load import load_language_model
from moosearch.models.tensors import TensorShape

LLAMA_CPP = load_engine("llama.cpp")


def stored_bytes(model, precision, **keys):
    return round(1e9 * ms.estimate(model=model, hardware="h100-sxm", precision=precision, **keys).size)


def formats(name, precision, imatrix=False):
    model = load_language_model(name)
    chosen = precision_formats(model, LLAMA_CPP, precision, imatrix=imatrix)
    return {tensor.name: fmt.name for tensor, fmt in zip(model.tensors, chosen, strict=True)}


@pytest.mark.parametrize(
    ("model", "preset", "imatrix", "right"),
    [
        ("llama-3.1-8b", "Q4_K_M", False, 4912898304),
        ("llama-3.1-8b", "Q5_K_S", False, 5591458048),
        ("llama-3.1-8b", "Q5_K_M", False, 5725151488),
        ("llama-3.1-8b", "Q6_K", False, 6588170496),
        ("llama-3.1-8b", "Q8_0", False, 8532934912),
        ("llama-3.1-8b", "F16", False, 16061055232),
        ("llama-3.2-1b", "Q4_0", True, 765194368),
    ],
)
def test_preset_sizes_to_the_byte(model, preset, imatrix, right):
    assert stored_bytes(model, preset, imatrix=imatrix) == right


def test_bits_a_weight_equal_those_that_llama_cpp_publishes(shared):
    with (shared / "measurements" / "quality.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["dataset"] == "llamacpp_size"]
    published = {
        row["format"]: float(row["bits_per_weight"])
        for row in rows
        if row["format"] in preset_names(LLAMA_CPP)
    }
    assert len(published) == 21
    for preset, bits in published.items():
        size = stored_bytes(
            "llama-3.1-8b", preset, imatrix=preset not in preset_names(LLAMA_CPP, imatrix=False)
        )
        assert round(8 * size / 8_030_261_248, 4) == bits, preset


def test_the_favoured_blocks_of_q4_k_m():
    chosen = formats("llama-3.1-8b", "Q4_K_M")
    favoured = [block for block in range(32) if chosen[f"blk.{block}.ffn_down"] == "Q6_K"]
    assert favoured == [0, 1, 2, 3, 6, 9, 12, 15, 18, 21, 24, 27, 28, 29, 30, 31]


@pytest.mark.parametrize(
    ("model", "precision", "layer", "right"),
    [
        ("llama-3.1-70b", "Q4_K_M", "blk.10.attn_v", "Q5_K"),
        ("mixtral-8x7b", "Q4_K_M", "blk.4.attn_k", "Q8_0"),
        ("mixtral-8x7b", "Q4_K_M", "blk.4.attn_output", "Q5_K"),
        ("mixtral-8x7b", "Q4_K_M", "blk.0.ffn_down_exps", "Q6_K"),
        ("falcon-40b", "Q4_K_M", "token_embd", "Q8_0"),
        ("falcon-40b", "Q4_K_M", "blk.2.ffn_down", "Q6_K"),
        ("falcon-40b", "Q4_K_M", "blk.3.ffn_down", "Q5_K"),
        ("phi-4", "Q4_K_M", "blk.0.attn_qkv", "Q6_K"),
        ("qwen2.5-0.5b", "Q4_K_M", "token_embd", "Q8_0"),
        ("qwen2.5-72b", "Q4_K_M", "blk.10.ffn_down", "Q5_0"),
        ("llama-3.1-8b", "Q4_0", "output", "Q6_K"),
        ("llama-3.1-8b", "pure-Q4_0", "output", "Q4_0"),
        ("llama-3.1-8b", "q4_k", "output", "Q4_K"),
    ],
)
def test_the_special_rules(model, precision, layer, right):
    assert formats(model, precision)[layer] == right


def test_by_default_a_preset_is_the_one_that_is_made_with_an_importance_matrix():
    # llama.cpp's docs/backend/snapdragon gives 729.75 MiB for the download of this file.
    assert stored_bytes("llama-3.2-1b", "Q4_0") / 2**20 == pytest.approx(729.75, abs=0.005)
    assert stored_bytes("llama-3.2-1b", "Q4_0", imatrix=False) / 2**20 < 729


def test_a_preset_that_needs_an_imatrix_says_so():
    with pytest.raises(ms.InputError, match="imatrix: true"):
        stored_bytes("llama-3.1-8b", "Q2_K_S", imatrix=False)


def test_a_row_that_the_block_does_not_divide_is_priced_as_its_fallback():
    q4_k = LLAMA_CPP.format("Q4_K")
    assert q4_k.stored_bytes(TensorShape("attn_k", 1024, 2688)) == 1_892_352
    assert q4_k.stored_bytes(TensorShape("attn_k", 10, 100)) == 2000


@given(name=st.sampled_from(list(LLAMA_CPP.formats)), rows=st.integers(1, 5000), blocks=st.integers(1, 60))
def test_bytes_equal_those_of_the_gguf_package(name, rows, blocks):
    gguf = pytest.importorskip("gguf")
    byte_shape = gguf.quant_shape_to_byte_shape((rows, 256 * blocks), gguf.GGMLQuantizationType[name])
    assert LLAMA_CPP.format(name).stored_bytes(TensorShape("attn_q", rows, 256 * blocks)) == np.prod(
        byte_shape
    )


@pytest.mark.parametrize(("name", "bits"), [("W4A16", 4.125), ("W8A16", 8.125), ("W8A8", 8 + 16 / 4096)])
def test_compressed_tensors_bits_a_weight(name, bits):
    shape = TensorShape("ffn_up", 512, 4096)
    assert 8 * family_formats("compressed-tensors")[name].stored_bytes(shape) / shape.parameters == bits


def write_llama(path, gguf, *, blocks, hidden, kv_heads, tied, experts):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(blocks)
    writer.add_context_length(64)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(256)
    writer.add_head_count(8)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(32)
    writer.add_tokenizer_model("none")
    keys = kv_heads * hidden // 8
    shapes = {"attn_q": (hidden, hidden), "attn_k": (keys, hidden), "attn_v": (keys, hidden)}
    shapes["attn_output"] = (hidden, hidden)
    mlp = {"ffn_gate": (256, hidden), "ffn_up": (256, hidden), "ffn_down": (hidden, 256)}
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
        mlp = {f"{role}_exps": (experts, *shape) for role, shape in mlp.items()}
    tensors = dict.fromkeys(["token_embd"] if tied else ["token_embd", "output"], (32, hidden))
    tensors |= {
        f"blk.{block}.{role}": shape for block in range(blocks) for role, shape in (shapes | mlp).items()
    }
    for name, shape in tensors.items():
        writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_imatrix(path, gguf, source):
    writer = gguf.GGUFWriter(path, "imatrix")
    writer.add_array("imatrix.datasets", ["even"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    columns = int(gguf.GGUFReader(source).tensors[0].shape[0])
    writer.add_tensor("blk.0.attn_q.weight.in_sum2", np.ones((1, columns), np.float32))
    writer.add_tensor("blk.0.attn_q.weight.counts", np.ones((1, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.real
@pytest.mark.parametrize(
    "sizes",
    [
        {"blocks": 18, "hidden": 256, "kv_heads": 2, "tied": False, "experts": 0},
        {"blocks": 9, "hidden": 320, "kv_heads": 8, "tied": True, "experts": 0},
        {"blocks": 8, "hidden": 256, "kv_heads": 4, "tied": False, "experts": 8},
        {"blocks": 16, "hidden": 256, "kv_heads": 8, "tied": True, "experts": 4},
        {"blocks": 80, "hidden": 256, "kv_heads": 1, "tied": False, "experts": 0},
    ],
)
def test_every_preset_gives_the_types_that_llama_quantize_gives(tmp_path, sizes):
    import gguf

    if not shutil.which("llama-quantize"):
        pytest.skip("llama-quantize is not on PATH")
    source, built = tmp_path / "f16.gguf", tmp_path / "built.gguf"
    write_llama(source, gguf, **sizes)
    for preset in preset_names(LLAMA_CPP, imatrix=False):
        subprocess.run(["llama-quantize", source, built, preset, "1"], check=True, capture_output=True)
        real = {re.sub(r"\.weight$", "", t.name): t.tensor_type.name for t in gguf.GGUFReader(built).tensors}
        assert formats(source, preset) == real, preset
    # Rounding to the narrowest formats takes minutes, so for these llama-quantize only says what it would do.
    write_imatrix(tmp_path / "imatrix.gguf", gguf, source)
    for preset in preset_names(LLAMA_CPP):
        command = ["llama-quantize", "--dry-run", "--imatrix", tmp_path / "imatrix.gguf", source, preset]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        real = dict(re.findall(r"\] (\S+)\.weight +- \[(?:(?!\n\[).)*?MiB \((\w+)\)", log, re.DOTALL))
        ours = formats(source, preset, imatrix=True)
        assert ours == {name: real.get(name, "F16").upper() for name in ours}, preset
