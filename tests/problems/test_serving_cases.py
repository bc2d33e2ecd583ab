"""Mistakes that users of similar tools have reported, each with its right value."""

import pandas as pd
import pytest

import moosearch as ms
from moosearch_problems.serving import ServingProblem

LONG = {"prompt_tokens": 8000, "output_tokens": 192}


def vllm(model="llama-3.1-8b", hardware="h100-sxm", **keys):
    return ms.estimate(model=model, engine="vllm", hardware=hardware, **keys)


def search(tmp_path, **keys):
    return ms.optimize(budget="2000evals", seed=1, jobs=1, out=tmp_path / "run", **keys)


def kv_bytes(design):
    return design.memory_parts["kv_cache"] * 1e9


def test_a_sliding_window_trims_the_cache():
    assert kv_bytes(vllm("gpt-oss-20b", context_tokens=32768)) == pytest.approx(808_452_096)


def test_the_window_of_qwen_is_switched_off():
    assert kv_bytes(vllm("qwen2.5-32b", context_tokens=131072)) == pytest.approx(131072 * 262_144)


def test_a_latent_cache_is_not_doubled():
    assert kv_bytes(vllm("deepseek-v3", context_tokens=1024)) == pytest.approx(1024 * 70_272)


def test_every_expert_takes_memory():
    design = vllm("mixtral-8x7b", precision="BF16")
    assert design.size * 1e9 == pytest.approx(2 * 46_702_792_704)
    assert "does not fit" in design.reasons[0]
    assert vllm("mixtral-8x7b", precision="BF16", devices=2).feasible


def test_a_larger_batch_reads_more_experts():
    steps = [
        vllm("qwen3-30b-a3b", batch=batch, prompt_tokens=1, output_tokens=64).tpot_ms for batch in (1, 16, 64)
    ]
    dense = [vllm(batch=batch, prompt_tokens=1, output_tokens=64).tpot_ms for batch in (1, 16)]
    assert steps[1] / steps[0] > 1.5 * dense[1] / dense[0]
    assert steps[2] / steps[1] < 2


def test_the_whole_card_cannot_be_filled_from_yaml_the_command_line_or_python(cli, tmp_path):
    config = tmp_path / "full.yaml"
    config.write_text(
        "model: llama-3.1-8b\nengine: vllm\nhardware: h100-sxm\nbatch: 64\ncontext_tokens: 8192\n"
    )
    flags = ["--model", "llama-3.1-8b", "--engine", "vllm", "--hardware", "h100-sxm", "--batch", 64]
    designs = [
        vllm(batch=64, context_tokens=8192, precision="BF16").to_dict(),
        ms.estimate(config, precision="BF16").to_dict(),
        cli("estimate", *flags, "--set", "context_tokens=8192", "--precision", "BF16", "--json").json,
    ]
    assert [design["feasible"] for design in designs] == [False] * 3
    front = search(tmp_path, config=config, batch=[32, 64], precisions="BF16", pruning="none").front
    assert set(front.batch) == {32}


@pytest.mark.parametrize(("devices", "each"), [(1, 98_304), (2, 49_152), (4, 24_576), (8, 24_576)])
def test_spare_devices_hold_copies_of_the_kv_heads(devices, each):
    design = vllm("qwen3-30b-a3b", devices=devices, context_tokens=1024)
    assert kv_bytes(design) / devices / 1024 == pytest.approx(each)


def test_a_split_must_divide_the_heads():
    counts = [1, 2, 3, 4, 8]
    assert [count for count in counts if vllm("qwen2.5-7b", devices=count).feasible] == [1, 2, 4]
    problem = ServingProblem(model="qwen2.5-7b", engine="vllm", hardware="h100-sxm", devices=counts, batch=1)
    assert [deployment.devices for deployment in problem.deployments] == [1, 2, 4]
    assert "28 attention heads" in " ".join(problem.notes())


def test_a_split_must_not_cut_a_quantisation_group(tmp_path):
    assert vllm("qwen2.5-72b", precision="W4A16").feasible
    assert "groups of 128" in vllm("qwen2.5-72b", precision="W4A16", devices=2).reasons[0]
    run = search(tmp_path, model="qwen2.5-72b", engine="vllm", hardware="h100-sxm", devices=2, batch=1)
    layers = run.pick(minimize="size", nominal=True).layers.query("pruning == 'none'")
    assert set(layers.precision[layers.layer.str.endswith("ffn_down")]).isdisjoint({"W8A16", "W4A16"})
    assert "W4A16" in set(layers.precision)


def test_a_context_past_the_models_is_infeasible(cli, tmp_path):
    design = vllm("gemma-2-9b", context_tokens=16384)
    assert design.reasons == ["A context of 16,384 tokens passes the 8,192 of gemma-2-9b."]
    assert vllm("gemma-2-9b", **LONG).feasible
    outcome = cli("run", "--model", "gemma-2-9b", "--set", "context_tokens=16384", "--out", tmp_path / "run")
    assert outcome.status == 1
    assert design.reasons[0] in outcome.err


def test_fused_projections_must_share_a_format(tmp_path):
    layers = [f"model.layers.3.self_attn.{name}_proj" for name in "qkv"]
    design = vllm(plan=pd.DataFrame({"layer": layers, "precision": ["W4A16", "W8A16", "W8A16"]}))
    assert "blk.3.attn_q is W4A16, blk.3.attn_k is W8A16" in design.reasons[0]
    assert design.size < vllm(plan=pd.DataFrame({"layer": layers, "precision": "W8A16"})).size < vllm().size
    run = search(tmp_path, model="llama-3.2-1b", engine="vllm", hardware="h100-sxm", batch=1)
    for name in run.front.name[:: len(run.front) // 10]:
        precision = run.design(name).layers.set_index("layer").precision
        for block in range(16):
            assert precision[[f"blk.{block}.attn_{part}" for part in "qkv"]].nunique() == 1
            assert precision[f"blk.{block}.ffn_gate"] == precision[f"blk.{block}.ffn_up"]
        assert precision["token_embd"] == "BF16"


def test_four_bits_speed_up_decoding_but_not_a_long_prefill():
    narrow, wide = (vllm(precision=name, prompt_tokens=4096) for name in ("W4A16", "BF16"))
    assert 1 < wide.tpot_ms / narrow.tpot_ms < 4
    assert narrow.ttft_ms >= wide.ttft_ms


def test_the_device_table_holds_dense_peaks():
    peaks = ms.catalogue("hardware").set_index("id").fp16_tflops
    assert [round(peaks[name]) for name in ("h100-sxm", "l40s")] == [989, 362]


def test_fp8_without_its_arithmetic_is_weight_only_or_refused():
    fp8, bf16 = (vllm(hardware="a100-80-sxm", precision=name, prompt_tokens=4096) for name in ("FP8", "BF16"))
    assert fp8.feasible
    assert fp8.ttft_ms >= 0.98 * bf16.ttft_ms
    refused = ms.estimate(
        model="llama-3.1-8b", engine="tensorrt-llm", hardware="a100-80-sxm", precision="FP8"
    )
    assert "FP8 arithmetic" in refused.reasons[0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"engine": "vllm", "hardware": "m2-ultra"}, "does not run on"),
        ({"engine": "tensorrt-llm", "hardware": "mi300x"}, "does not run on"),
        ({"engine": "qnn", "hardware": "h100-sxm"}, "does not run on"),
        ({"hardware": "sd-8-elite-htp"}, "these do: qnn, generic"),
        ({"engine": "vllm", "hardware": "v100-32"}, "compute capability 7.5"),
        ({"engine": "vllm", "hardware": "rtx-5090", "precision": "W8A8"}, "refuses W8A8"),
        ({"engine": "qnn", "hardware": "sd-8-elite-htp", "devices": 2}, "one device only"),
        ({"hardware": "jetson-agx-orin-64", "devices": 2}, "No link"),
        ({"hardware": "h100-sxm", "devices": 24}, "16 blocks cannot be spread"),
        ({"hardware": "h100-sxm", "model": "opt-1.3b"}, "opt architecture"),
        ({"hardware": "h100-sxm", "model": "phi-4", "engine": "vllm", "devices": 4}, "10 KV heads"),
        ({"hardware": "mi250x", "model": "falcon-7b", "engine": "vllm"}, "71 attention heads"),
        (
            {"hardware": "h100-sxm", "model": "gpt-oss-20b", "engine": "vllm", "precision": "W4A16"},
            "2880 inputs",
        ),
        ({"hardware": "rtx-3080-ti", "reserve_gib": 11}, "does not fit"),
    ],
)
def test_what_an_engine_would_refuse_has_a_reason_and_its_numbers(keys, cause):
    design = ms.estimate(**{"model": "llama-3.2-1b"} | keys)
    assert not design.feasible
    assert cause in " ".join(design.reasons)
    assert design.size > 0
    assert design.latency > 0


def test_when_nothing_fits_the_limit_and_the_nearest_miss_are_named(cli, tmp_path):
    keys = ["--set", "hardware=jetson-orin-nano-8", "--budget", "500evals"]
    outcome = cli("run", "--model", "llama-3.1-70b", *keys, "--out", tmp_path / "run")
    assert outcome.status == 1
    assert "Jetson Orin Nano (8GB) offers" in outcome.err
    assert "it needs" in outcome.err


@pytest.mark.parametrize(
    ("per_node", "expected"),
    [
        (4, [(4, "tensor"), (4, "pipeline"), (8, "tensor"), (8, "pipeline"), (8, "tensor+pipeline")]),
        (1, [(4, "tensor"), (4, "pipeline"), (8, "tensor"), (8, "pipeline")]),
    ],
)
def test_no_deployment_is_searched_under_two_names(per_node, expected):
    cluster = {"nodes": 8, "devices_per_node": per_node, "hardware": "h100-sxm"}
    problem = ServingProblem(model="llama-3.2-1b", engine="vllm", cluster=cluster, devices=[4, 8], batch=1)
    assert [(own.devices, own.split) for own in problem.deployments] == expected
    assert any(f"8 x {per_node} devices" in note for note in problem.notes())


@pytest.mark.parametrize(
    ("devices", "opening"),
    [
        ([1, 3], "1 deployment that cannot run is left out."),
        ([1, 3, 8], "2 deployments that cannot run are left out. For example:"),
    ],
)
def test_the_note_on_what_is_left_out(devices, opening):
    problem = ServingProblem(model="qwen2.5-7b", engine="vllm", hardware="a10", devices=devices, batch=1)
    cause = "A tensor split over 3 devices does not divide the 28 attention heads."
    assert f"{opening} {cause}" in problem.notes()


def test_a_built_in_graph_is_sent_to_its_problem():
    with pytest.raises(ms.InputError, match="problem: htp"):
        ServingProblem(model="onnx:resnet50")
