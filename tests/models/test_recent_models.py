import csv
import json
import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import moosearch as ms
from moosearch.design.engines import load_engine
from moosearch.models.architectures.keys import text_keys
from moosearch.models.architectures.table import architectures
from moosearch.models.load import load_language_model
from moosearch.models.readers.config import language_model_from_config
from moosearch.models.readers.headers import language_model_from_safetensors
from moosearch.models.readers.meta_device import language_model_from_transformers
from tests.hollow_gguf import CHANNELS, HEAD_DIM, HEADS, HIDDEN, INNER, MLP, MODELS, STATE, Hollow

COLUMNS = {
    "parameters": "parameters",
    "active_parameters": "active_parameters",
    "kv_bytes_per_token": "kv_cache_bytes_per_token",
    "kv_bytes_per_token_beyond_window": "kv_bytes_per_token_beyond_window",
    "state_elements_per_sequence": "state_elements_per_sequence",
    "max_context": "max_context",
}
HOST = {"memory_gib": 96, "bandwidth_gb_s": 90, "fp16_tflops": 2, "tdp_w": 150}
NAMED = {"name": "m", "source": "m", "place": "config.json"}
SMALL = {
    "hidden_size": HIDDEN,
    "intermediate_size": MLP,
    "num_hidden_layers": 4,
    "num_attention_heads": HEADS,
    "num_key_value_heads": 2,
    "head_dim": HEAD_DIM,
    "vocab_size": 512,
    "max_position_embeddings": 65536,
    "pad_token_id": 0,
}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 48}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 64, "mamba_d_state": STATE, "mamba_n_groups": 2}
DELTA_NET = {
    "linear_key_head_dim": STATE,
    "linear_value_head_dim": STATE,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 8,
}
NEMOTRON = {"mamba_num_heads": 8, "mamba_head_dim": 64, "ssm_state_size": STATE, "n_groups": 2}
LATENT = {
    "kv_lora_rank": 32,
    "q_lora_rank": 48,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 24,
    "v_head_dim": 40,
}
LATENT |= EXPERTS | {"n_routed_experts": 4, "num_key_value_heads": HEADS, "n_group": 1, "topk_group": 1}
FAMILIES = {
    "qwen3_5_text": DELTA_NET,
    "qwen3_next": DELTA_NET | EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 40},
    "nemotron_h": NEMOTRON
    | EXPERTS
    | {"hybrid_override_pattern": "M*-E", "n_routed_experts": 4, "moe_latent_size": 64}
    | {"moe_shared_expert_intermediate_size": 80},
    "falcon_h1": MAMBA | {"mamba_d_ssm": INNER, "mamba_rms_norm": True},
    "granitemoehybrid": MAMBA
    | {"layer_types": ["mamba", "attention"] * 2, "shared_intermediate_size": 80, "num_local_experts": 0},
    "granitemoe": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "lfm2": {"full_attn_idxs": [2], "conv_bias": True},
    "lfm2_moe": EXPERTS | {"layer_types": ["conv", "full_attention"] * 2, "num_experts": 4},
    "gemma4_text": {
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "hidden_size_per_layer_input": 16,
        "vocab_size_per_layer_input": 512,
        "global_head_dim": 128,
    },
    "llama4_text": {"num_local_experts": 4, "num_experts_per_tok": 1, "intermediate_size_mlp": 96}
    | {"interleave_moe_layer_step": 2},
    "deepseek_v32": LATENT | {"index_head_dim": 32, "index_n_heads": 2, "index_topk": 64},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "olmo3": {},
}


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def small(family, **keys):
    return SMALL | {"model_type": family} | FAMILIES.get(family, {}) | keys


def figures(model):
    return {name: getattr(model, name) for name in COLUMNS}


@pytest.mark.parametrize(
    ("model", "right"),
    [
        ("qwen3.5-27b", (26_895_998_464, 26_895_998_464, 65_536, 65_536, 39_223_296)),
        ("qwen3-next-80b-a3b", (79_674_391_296, 3_874_929_408, 24_576, 24_576, 19_759_104)),
        ("nemotron-3-nano-30b-a3b", (31_577_937_344, 3_580_073_408, 6_144, 6_144, 12_482_560)),
        ("granite-4.0-h-tiny", (6_939_037_248, 1_465_470_528, 8_192, 8_192, 14_515_200)),
        ("lfm2.5-1.2b", (1_170_340_608, 1_170_340_608, 12_288, 12_288, 40_960)),
        ("gemma-4-e2b", (4_628_569_344, 4_628_569_344, 18_432, 6_144, 0)),
        ("gemma-4-26b-a4b", (25_233_141_760, 3_822_530_560, 225_280, 20_480, 0)),
        ("llama-4-scout", (107_769_861_120, 17_172_894_720, 196_608, 49_152, 0)),
        ("deepseek-v3.2", (671_877_929_216, 38_403_807_488, 85_888, 85_888, 0)),
        ("deepseek-v4-flash", (284_332_230_231, 13_799_622_231, 50_912, 6_880, 0)),
        ("glm-5.3-flash", (313_326_799_870, 17_376_709_630, 11_968, 11_968, 38_158_336)),
    ],
)
def test_figures_measured_in_transformers(model, right):
    found = ms.inspect(model)
    assert tuple(found[key] for key in list(COLUMNS)[:5]) == right


def test_every_recent_config_gives_the_reference_figures(shared):
    folder = shared / "models" / "recent"
    table, listed = rows(folder / "models.csv"), set(ms.catalogue("models").id)
    assert len(table) >= 35
    for row in table:
        read = load_language_model(folder / "configs" / f"{row['name']}.json")
        assert figures(read) == {key: int(row[column]) for key, column in COLUMNS.items()}, row["name"]
        if row["name"] in listed:
            known = load_language_model(row["name"])
            assert (known.blocks, known.published, known.has_towers) == (
                read.blocks,
                read.published,
                read.has_towers,
            )


@pytest.mark.real
@pytest.mark.parametrize(
    "name", ["qwen3.5-35b-a3b", "nemotron-3-super-120b-a12b", "gemma-4-e2b", "glm-5.3-flash"]
)
def test_a_family_taken_out_of_the_table_still_reads(shared, monkeypatch, name):
    folder = shared / "models" / "recent"
    path = folder / "configs" / f"{name}.json"
    row, listed = (
        next(row for row in rows(folder / "models.csv") if row["name"] == name),
        load_language_model(path),
    )
    monkeypatch.delitem(architectures(), listed.architecture)
    built = load_language_model(path)
    assert figures(built) == {key: int(row[column]) for key, column in COLUMNS.items()}
    assert built.blocks == listed.blocks


@pytest.mark.real
@pytest.mark.parametrize("family", FAMILIES)
def test_the_config_transformers_and_the_saved_weights_give_one_model(tmp_path, family):
    import transformers

    config = small(family)
    module = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**config))
    module.save_pretrained(tmp_path)
    listed = language_model_from_config(config, **NAMED)
    assert listed.parameters == sum(math.prod(weight.shape) for weight in module.parameters())
    others = (
        load_language_model(tmp_path),
        language_model_from_transformers(config, **NAMED),
        language_model_from_safetensors(tmp_path),
    )
    for other in others:
        assert (figures(other), other.blocks) == (figures(listed), listed.blocks)


@pytest.mark.real
@pytest.mark.parametrize(
    ("config", "kv_bytes", "beyond_window", "state"),
    [
        # Mamba 1 keeps 16 values and 3 past inputs for each of its 512 channels.
        ({"model_type": "mamba", "hidden_size": HIDDEN, "num_hidden_layers": 2}, 0, 0, 2 * 512 * (16 + 3)),
        (small("jamba", attn_layer_period=4, attn_layer_offset=2), 512, 512, 3 * 512 * (16 + 3)),
        (small("starcoder2", sliding_window=128), 4 * 512, 0, 0),
        (small("olmo_hybrid", **DELTA_NET), 512, 512, 3 * (8 * STATE * STATE + 3 * CHANNELS)),
        (small("cohere2"), 4 * 512, 512, 0),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else "",
)
def test_an_unlisted_family_reads_through_transformers(tmp_path, config, kv_bytes, beyond_window, state):
    assert config["model_type"] not in architectures()
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = ms.inspect(tmp_path)
    assert [found[key] for key in list(COLUMNS)[2:5]] == [kv_bytes, beyond_window, state]


@pytest.mark.real
@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "bert"}, "is an encoder"),
        ({"model_type": "t5"}, "not a decoder-only"),
        ({"model_type": "vit"}, "not a decoder-only"),
        ({"model_type": "rwkv", "num_hidden_layers": 2}, "cannot be told"),
        (small("minimax", num_local_experts=2), "the state of block 1 cannot be told"),
        (small("novel", auto_map={"AutoConfig": "own.Config"}), "never run"),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else "",
)
def test_what_transformers_cannot_tell_is_refused_by_name(cli, tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    outcome = cli("inspect", tmp_path)
    assert outcome.status == 2
    assert cause in outcome.err
    assert f'"{config["model_type"]}"' in outcome.err


@pytest.mark.real
def test_code_that_comes_with_a_model_is_never_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    config = small("starcoder2", auto_map=classes, _name_or_path=str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert ms.inspect(tmp_path)["blocks"] == 4
    assert not (tmp_path / "ran").exists()


def test_listed_families_need_no_pytorch_and_the_rest_name_the_extra(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(small("starcoder2")))
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None)\n"
        "from moosearch.models.load import load_language_model as load\n"
        "print(load('qwen3.5-27b').parameters); load(sys.argv[1])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=False
    )
    assert done.stdout == "26895998464\n"
    assert '"starcoder2" is not modelled without transformers' in done.stderr


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("qwen35", small("qwen3_5_text", num_hidden_layers=8)),
        ("nemotron_h", small("nemotron_h", num_hidden_layers=8, hybrid_override_pattern="M-M*" * 2)),
        ("falcon-h1", small("falcon_h1")),
        (
            "lfm2",
            small(
                "lfm2",
                num_hidden_layers=6,
                full_attn_idxs=[2, 5],
                conv_bias=False,
                block_auto_adjust_ff_dim=False,
            ),
        ),
        ("gemma3", small("gemma3_text", num_hidden_layers=12, sliding_window=1024)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gguf_file_and_its_config_give_one_model(tmp_path, name, config):
    read = load_language_model(MODELS[name].write(tmp_path / "model.gguf"))
    listed = language_model_from_config(config | {"tie_word_embeddings": True}, **NAMED)
    assert figures(read) == figures(listed)
    assert [(t.name, t.shape) for t in read.tensors] == [(t.name, t.shape) for t in listed.tensors]
    assert read.architecture == listed.architecture


def test_a_delta_net_by_hand():
    state = language_model_from_config(small("qwen3_5_text"), **NAMED).blocks[0].mixer.state
    assert (state.recurrent_values, state.convolution_values) == (8 * STATE * STATE, 3 * CHANNELS)
    assert (state.heads, state.groups, state.undivided_by(2)) == (8, 2, None)
    assert state.undivided_by(4) == "the 2 groups of the recurrent state"


def test_sparse_attention_attends_only_to_what_it_picks():
    mixer = load_language_model("deepseek-v3.2").blocks[0].mixer
    assert mixer.attended_pairs(100_000, 100_001) == 2048
    assert mixer.index.flops_per_pair == 2 * 64 * 128


@pytest.mark.parametrize("keys", [{"attention.causal": False}, {}])
def test_an_encoders_gguf_is_refused(cli, tmp_path, keys):
    path = Hollow("llama" if keys else "bert", MODELS["llama"].blocks, keys).write(tmp_path / "m.gguf")
    outcome = cli("estimate", "--model", path, "--hardware", "rtx-3090")
    assert outcome.status == 2
    assert "is an encoder" in outcome.err


@pytest.mark.parametrize(
    ("rope", "context"),
    [
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}, 131_072),
        ({"type": "yarn", "factor": 4}, 262_144),
        ({"type": "yarn", "factor": 16, "original_max_position_embeddings": 4096}, 65_536),
        ({"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 32768}, 65_536),
    ],
)
@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_yarn_extends_the_context(key, rope, context):
    assert language_model_from_config(small("qwen2", **{key: rope}), **NAMED).max_context == context


def test_a_text_config_takes_the_sizes_that_it_leaves_out_and_infinity_is_read(tmp_path):
    path = tmp_path / "llava.json"
    path.write_text('{"model_type": "llava", "text_config": {"vocab_size": 32064, "limit": Infinity}}')
    assert ms.inspect(path)["parameters"] == 6_738_939_904


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_kind_of_block_is_served_and_placed(tmp_path, family, engine):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(small(family)))
    served = ms.estimate(model=path, engine=engine, hardware="h100-sxm")
    assert served.feasible
    assert served["tpot_ms"] > 0
    if engine == "llama.cpp":
        placed = ms.estimate(problem="placement", model=path, hardware="h100-sxm", host=HOST)
        assert placed["size"] == pytest.approx(served["size"])


def test_most_downloads_are_of_a_listed_type(shared):
    """A type that wraps a text model reads if that one does. These are the ones that its releases wrap."""
    wrapped = {"llava": "llama", "internvl_chat": "qwen2", "smolvlm": "llama", "mistral3": "mistral"}
    wrapped |= {"kimi_k3": "kimi_linear", "kimi_k25": "deepseek_v3", "internvl": "qwen3"}
    share = 0.0
    for row in rows(shared / "models" / "recent" / "popularity_by_type.csv"):
        name = text_keys({"model_type": wrapped.get(row["model_type"], row["model_type"])}, "").model_type
        share += float(row["share_of_downloads"]) * (name in architectures())
    assert share > 0.92


@given(
    family=st.sampled_from(sorted(FAMILIES)),
    choice=st.randoms(use_true_random=False),
    value=st.sampled_from(
        [None, True, 0, 1, 7, -1, 2.5, math.inf, 10**8, "x", [], [0], [[1]], {}, {"0": [1]}]
    ),
)
def test_any_value_in_a_recent_config_gives_a_model_or_a_message(family, choice, value):
    config = small(family)
    key = choice.choice(
        [*config, "per_layer_config", "compress_rates", "linear_attn_config", "rope_parameters"]
    )
    try:
        model = language_model_from_config(config | {key: value}, **NAMED)
    except ms.InputError as error:
        assert str(error).startswith("config.json: ")
    else:
        assert 0 < model.active_parameters <= model.parameters


@pytest.mark.parametrize(
    ("model", "is_refused"), [("gemma-4-e2b", True), ("glm-5.3", True), ("deepseek-v3.2", False)]
)
def test_no_block_is_dropped_where_others_lean_on_it(model, is_refused):
    refusal = load_engine("generic").pruning_refusal(load_language_model(model), 5, "drop")
    assert (refusal is not None) == is_refused
