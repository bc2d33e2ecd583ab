import json
import math
import re

import gguf
import numpy as np
import pytest

import moosearch as ms
from moosearch.errors import InputError
from moosearch.models.readers.gguf_file import read_gguf
from moosearch.models.readers.headers import language_model_from_gguf, language_model_from_safetensors
from moosearch.models.readers.safetensors_file import read_safetensors

CONFIG = {
    "model_type": "novel",
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
ENDS = {"model.embed_tokens.weight": (100, 64), "model.norm.weight": (64,)}
ATTENTION = {
    "self_attn.q_proj.weight": (64, 64),
    "self_attn.k_proj.weight": (32, 64),
    "self_attn.v_proj.weight": (32, 64),
    "self_attn.o_proj.weight": (64, 64),
    "input_layernorm.weight": (64,),
}
MLP = {"mlp.fc_in.weight": (128, 64), "mlp.fc_in.bias": (128,), "mlp.fc_out.weight": (64, 128)}


def blocks(*contents):
    return {
        f"model.layers.{index}.{name}": shape
        for index, block in enumerate(contents)
        for name, shape in block.items()
    }


def write_safetensors(path, shapes):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        header[name] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [end, end := end + 2 * math.prod(shape)],
        }
    text = json.dumps(header).encode()
    # 0x3FC0 is 1.5 in bfloat16.
    path.write_bytes(len(text).to_bytes(8, "little") + text + b"\xc0\x3f" * (end // 2))
    return path


def checkpoint(folder, shapes, **config):
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    write_safetensors(folder / "model.safetensors", shapes)
    return folder


def write_gguf(path, **options):
    writer = gguf.GGUFWriter(path, "gemma2", **options)
    writer.add_context_length(512)
    writer.add_head_count(4)
    writer.add_head_count_kv([2, 1])
    writer.add_sliding_window(128)
    writer.add_token_list([f"token{index}" for index in range(3000)])
    q4 = gguf.GGMLQuantizationType.Q4_0
    writer.add_tensor("token_embd.weight", gguf.quantize(np.ones((100, 64), np.float32), q4), raw_dtype=q4)
    writer.add_tensor("rope_freqs.weight", np.ones(8, np.float32))
    for index, keys in enumerate([32, 16]):
        for role, rows in {
            "attn_q": 64,
            "attn_k": keys,
            "attn_v": keys,
            "attn_output": 64,
            "ffn_up": 96,
        }.items():
            writer.add_tensor(f"blk.{index}.{role}.weight", np.ones((rows, 64), np.float16))
        writer.add_tensor(f"blk.{index}.attn_norm.weight", np.ones(64, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_an_unlisted_architecture_gets_exact_sizes(cli, tmp_path):
    shapes = ENDS | blocks(ATTENTION | MLP, ATTENTION | MLP)
    vision = {"vision_tower.layers.0.mlp.fc1.weight": (8, 8)}
    result = cli("inspect", checkpoint(tmp_path, shapes | vision), "--json").json
    assert result["parameters"] == sum(map(math.prod, shapes.values())) == 64_192
    assert result["kv_bytes_per_token"] == 2 * 2 * (32 + 32)
    model = language_model_from_safetensors(tmp_path)
    assert model.tied
    assert [tensor.name.removeprefix("blk.1.") for tensor in model.tensors if tensor.block == 1] == [
        *("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down")
    ]
    assert (model.blocks[0].mixer.key_dim, model.blocks[0].feed_forward.channel_biases) == (16, 128)


def test_a_listed_and_an_unlisted_family_agree_on_the_same_tensors_and_window(tmp_path):
    gated = {f"mlp.{name}_proj.weight": (128, 64) for name in ("gate", "up")}
    shapes = ENDS | blocks(*[ATTENTION | gated | {"mlp.down_proj.weight": (64, 128)}] * 2)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 100}
    for family in ("mistral", "starcoder2"):
        checkpoint(tmp_path, shapes, model_type=family, sliding_window=128, **sizes)
        found = ms.inspect(tmp_path)
        # Two blocks, each with 32 keys and 32 values of two bytes.
        assert (found["kv_bytes_per_token"], found["kv_bytes_per_token_beyond_window"]) == (256, 0)


def test_experts_are_stacked_and_their_router_is_not_quantised(tmp_path):
    experts = {f"mlp.experts.{n}.{m}_proj.weight": (64, 64) for n in range(4) for m in ("gate", "up", "down")}
    shapes = ENDS | {"lm_head.weight": (100, 64)} | blocks(ATTENTION | experts | {"mlp.gate.weight": (4, 64)})
    model = language_model_from_safetensors(checkpoint(tmp_path, shapes, num_experts_per_tok=1))
    assert model.parameters == sum(map(math.prod, shapes.values()))
    assert model.parameters - model.active_parameters == 3 * 3 * 64 * 64
    assert [tensor.name for tensor in model.tensors[-2:]] == ["blk.0.ffn_down_exps", "output"]
    assert model.blocks[0].unquantized_parameters == 64 + 4 * 64


def test_a_state_space_block_holds_a_state_and_no_kv_cache(tmp_path):
    mixer = {"mixer.in_proj.weight": (128, 64), "mixer.conv1d.weight": (64, 1, 4), "mixer.A_log": (64, 16)}
    mixer |= {"mixer.x_proj.weight": (36, 64), "mixer.out_proj.weight": (64, 64)}
    model = language_model_from_safetensors(checkpoint(tmp_path, ENDS | blocks(mixer | MLP, ATTENTION | MLP)))
    assert [block.mixer.kv_values_per_token for block in model.blocks] == [0, 64]
    assert model.state_elements_per_sequence == 64 * 16 + 64 * 3


@pytest.mark.parametrize(
    ("shapes", "config", "cause"),
    [
        (
            ENDS | blocks({"attn.mystery.weight": (64, 64)} | MLP),
            {},
            '"novel" is not modelled: the keys and values',
        ),
        (ENDS, {}, '"novel" is not modelled'),
        (ENDS | blocks(ATTENTION), {"num_attention_heads": None}, "num_attention_heads"),
        (ENDS | blocks(ATTENTION | {"time_mix.key.weight": (64, 64)}), {}, "the state of block 0"),
        (ENDS | blocks(ATTENTION | MLP), {"num_experts": 8}, "which weights are theirs"),
        (ENDS | blocks(ATTENTION | {"mlp.fc_in.qweight": (8, 64)}), {}, "packed weight"),
    ],
)
def test_what_shapes_cannot_tell_is_refused(tmp_path, shapes, config, cause):
    with pytest.raises(InputError, match=cause):
        language_model_from_safetensors(checkpoint(tmp_path, shapes, **config))


def test_shards_are_joined_and_a_missing_one_is_named(tmp_path):
    names = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": dict(enumerate(names))}))
    write_safetensors(tmp_path / names[0], ENDS)
    with pytest.raises(InputError, match=f"{names[1]}: no such file"):
        read_safetensors(tmp_path)
    write_safetensors(tmp_path / names[1], {"last.weight": (2, 3)})
    tensors = read_safetensors(tmp_path)
    assert len(tensors) == 3
    assert tensors["last.weight"].read().tolist() == [[1.5] * 3] * 2


def test_the_gguf_header_agrees_with_the_gguf_package(tmp_path):
    path = write_gguf(tmp_path / "tiny.gguf")
    ours = {
        name: (t.shape, t.type_name, t.stored_bytes, t.offset) for name, t in read_gguf(path).tensors.items()
    }
    assert ours == {
        t.name: (tuple(t.shape[::-1].tolist()), t.tensor_type.name, t.n_bytes, t.data_offset)
        for t in gguf.GGUFReader(path).tensors
    }


def test_a_gguf_file_is_a_model(cli, tmp_path):
    path = write_gguf(tmp_path / "tiny.gguf")
    result = cli("inspect", path, "--json").json
    assert result["parameters"] == 64 * (100 + 2 * (64 + 64 + 96 + 1) + 2 * 32 + 2 * 16)
    assert result["kv_bytes_per_token"] == 2 * (64 + 32)
    model = language_model_from_gguf(path)
    assert [(block.mixer.kv_heads, block.mixer.key_dim, block.mixer.window) for block in model.blocks] == [
        (2, 16, 128),
        (1, 16, None),
    ]
    assert model.buffer_values == 8


def test_one_shard_of_a_split_gguf_stands_for_all(tmp_path):
    write_gguf(tmp_path / "split.gguf", split_max_tensors=8)
    whole = read_gguf(write_gguf(tmp_path / "whole.gguf"))
    assert read_gguf(tmp_path / "split-00002-of-00002.gguf").tensor_bytes == whole.tensor_bytes


@pytest.mark.parametrize("share", [0.0001, 0.001, 0.2, 0.7, 0.999])
@pytest.mark.parametrize("kind", ["gguf", "safetensors"])
def test_a_truncated_file_says_so(cli, tmp_path, kind, share):
    checkpoint(tmp_path, ENDS | blocks(ATTENTION | MLP, ATTENTION | MLP))
    path = write_gguf(tmp_path / "model.gguf").with_suffix(f".{kind}")
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    outcome = cli("inspect", path)
    assert outcome.status == 2
    assert f"model.{kind}: truncated" in outcome.err


@pytest.mark.parametrize("kind", ["gguf", "safetensors"])
def test_a_damaged_header_never_crashes(tmp_path, kind):
    checkpoint(tmp_path, ENDS | blocks(ATTENTION | MLP))
    path = write_gguf(tmp_path / "model.gguf").with_suffix(f".{kind}")
    read = language_model_from_gguf if kind == "gguf" else language_model_from_safetensors
    content, rng, refusals = path.read_bytes(), np.random.default_rng(0), 0
    table = content.index(b"token_embd") if kind == "gguf" else 0
    for place in [*rng.integers(0, 250, 40), *rng.integers(table, table + 700, 80)]:
        path.write_bytes(content[:place] + bytes([rng.integers(256)]) + content[place + 1 :])
        try:
            assert read(path).parameters > 0
        except InputError:
            refusals += 1
    assert refusals > 40


def test_a_git_lfs_pointer_is_recognised(tmp_path):
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read_safetensors(tmp_path)


@pytest.mark.parametrize(
    "packed",
    [
        # AWQ and GPTQ at 4 bits in groups of 32, compressed-tensors' NVFP4, and FP8.
        {"qweight": ("I32", 64, 16), "scales": ("F16", 2, 128), "qzeros": ("I32", 2, 16)},
        {
            "qweight": ("I32", 8, 128),
            "scales": ("F16", 2, 128),
            "qzeros": ("I32", 2, 16),
            "g_idx": ("I32", 64),
        },
        {"weight_packed": ("U8", 128, 32), "weight_scale": ("U8", 128, 4), "weight_global_scale": ("F32", 1)},
        {"weight_packed": ("I32", 128, 8), "weight_scale": ("F16", 128, 2), "weight_shape": ("I64", 2)},
        {"weight": ("F8_E4M3", 128, 64), "weight_scale_inv": ("F32", 1, 1)},
    ],
    ids=["awq", "gptq", "nvfp4", "w4a16", "fp8"],
)
def test_a_packed_weight_has_its_logical_shape(tmp_path, packed):
    shapes = ENDS | blocks(ATTENTION | MLP)
    plain = language_model_from_safetensors(checkpoint(tmp_path, shapes))
    del shapes["model.layers.0.mlp.fc_in.weight"]
    tensors = {name: ("F16", *shape) for name, shape in shapes.items()}
    tensors |= {f"model.layers.0.mlp.fc_in.{name}": stored for name, stored in packed.items()}
    header, data = {}, b""
    for name, (dtype, *shape) in tensors.items():
        size = math.prod(shape) * int(re.search(r"\d+", dtype)[0]) // 8
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + size]}
        data += np.array([128, 64], "<i8").tobytes() if name.endswith("shape") else bytes(size)
    text = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    assert language_model_from_safetensors(tmp_path) == plain
