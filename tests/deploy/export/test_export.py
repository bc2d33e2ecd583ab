import json
import shlex

import pytest

import moosearch as ms
from moosearch.deploy.launch.override_tensor import placement_arguments


@pytest.fixture(scope="module")
def run(designed):
    return designed("llama-3.1-8b", "llama.cpp", {})[0]


def test_an_exported_plan_gives_the_same_design(cli, run, tmp_path):
    design = run.pick(minimize="size", where="accuracy >= 95")
    result = cli("export", run.folder, design.name, "--to", "plan", "--out", tmp_path, "--json").json
    keys = {"model": "llama-3.1-8b", "hardware": "h100-sxm", "devices": 1, "batch": 1}
    again = ms.estimate(plan=result["files"][0], **keys)
    assert (again.size, again.kl) == pytest.approx((design.size, design.kl), rel=1e-9)


def test_commands_are_printed_whole(cli, run, tmp_path):
    outcome = cli("export", run.folder, run.front.name[0], "--to", "LLAMA.CPP", "--out", tmp_path / "a $b")
    assert "sh quantize.sh" in outcome.out.splitlines()
    assert outcome.out.splitlines()[-1] in (tmp_path / "a $b" / "serve.sh").read_text().splitlines()[-1]
    assert outcome.out.splitlines()[-1].startswith("llama-server")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--to", "lama.cpp"], 'Did you mean "llama.cpp"?'),
        (["--to", "llm-compressor"], 'Search with "engine: vllm"'),
        (["--to", "plan", "--build"], "--build does not apply to plan"),
        (["--to", "llama.cpp", "--imatrix", "absent.gguf"], "absent.gguf: no such file"),
        (["--to", "aimet"], "ONNX"),
        (["--to", "vlm"], 'Did you mean "vllm"?'),
        (["--text", "absent.txt"], "absent.txt: no such file"),
        (["--text", __file__, "--imatrix", "any.gguf"], "either --imatrix or"),
    ],
)
def test_a_request_that_cannot_be_met_writes_nothing(cli, run, tmp_path, arguments, cause):
    outcome = cli("export", run.folder, run.front.name[0], "--out", tmp_path / "out", *arguments)
    assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("engine", "program"),
    [("llama.cpp", "llama-server"), ("vllm", "vllm serve"), ("tensorrt-llm", "trtllm-serve")],
)
def test_the_default_target_is_what_the_engine_loads(designed, llama, tmp_path, engine, program):
    assert ms.export(*designed(llama, engine, {}), out=tmp_path).commands[-1].startswith(program)


def test_another_engine_of_the_family_may_be_named(designed, llama, tmp_path):
    exported = ms.export(*designed(llama, "tensorrt-llm", {}), to="vllm", out=tmp_path)
    assert exported.commands[-1].startswith("vllm serve")
    assert exported.notes[-1] == "The design's numbers are those of tensorrt-llm, not of vllm."


def test_another_checkpoint_is_never_overwritten(designed, llama):
    with pytest.raises(ms.InputError, match=r"config.json: this is an input"):
        ms.export(*designed(llama, "generic", {}), to="transformers", out=llama)


def test_a_placement_exports_its_formats_and_its_devices(tmp_path):
    keys = {
        "problem": "placement",
        "model": "llama-3.1-8b",
        "engine": "llama.cpp",
        "budget": "500evals",
        "jobs": 1,
    }
    run = ms.optimize(**keys, hardware=["host", "rtx-3080-ti"], out=tmp_path / "run")
    design = run.design(run.front.name[0])
    serve = ms.export(run, design, to="llama.cpp", out=tmp_path).commands[-1]
    quantize = (tmp_path / "quantize.sh").read_text()
    assert f"--token-embedding-type {design.layers.precision[0].lower()}" in quantize
    assert serve.endswith(
        shlex.join(placement_arguments(design.specification.plan, design.specification.placement))
    )


def test_a_design_of_a_layer_table_is_a_plan_and_says_why_it_is_no_more(cli, texts, tmp_path):
    header = "layer_id,layer_type,base_latency_ms,base_memory_mb,sensitivity,param_count"
    (tmp_path / "layers.csv").write_text(f"{header}\nconv1,conv,2,4,0.1,1000\n")
    run = ms.optimize(
        problem="htp", model=tmp_path / "layers.csv", budget="100evals", jobs=1, out=tmp_path / "run"
    )
    name = run.front.name[0]
    assert "conv1" in ms.export(run, name, to="plan", out=tmp_path).files[0].read_text()
    for verb, *options in (
        ["export", "--to", "transformers", "--out", tmp_path],
        ["verify", "--text", texts[1]],
    ):
        outcome = cli(verb, run.folder, name, *options)
        assert (outcome.status, "not a design of a language model" in outcome.err) == (2, True)


def test_an_export_replaces_its_own_plan_but_not_the_users(root, tmp_path):
    run = ms.load(root / "tests/fixtures/run-v1")
    for name in run.front.name[:2]:
        ms.export(run, name, to="plan", out=tmp_path)
    (tmp_path / "plan.csv").write_text("layer,precision\ntoken_embd,Q8_0\n")
    with pytest.raises(ms.InputError, match=r"plan.csv: this file has changed"):
        ms.export(run, name, to="plan", out=tmp_path)


def test_a_published_checkpoint_is_just_served(run, tmp_path):
    design = ms.estimate(model="gpt-oss-120b", engine="vllm", hardware="h100-sxm", precision="published")
    exported = ms.export(run, design, out=tmp_path)
    assert [path.name for path in exported.files] == ["serve.sh", "plan.csv"]
    (command,) = exported.commands
    assert command.startswith("vllm serve openai/gpt-oss-120b ")


def test_a_quantised_checkpoint_is_not_quantised_again(run, llama, tmp_path):
    config = json.loads((llama / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    design = ms.estimate(model=tmp_path, engine="vllm", hardware="h100-sxm", precision="W4A16")
    with pytest.raises(ms.InputError, match="already quantised"):
        ms.export(run, design, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert str(llama) in ms.export(run, design, out=tmp_path / "out", weights=llama).commands[0]


def test_a_picks_replicas_are_started(tmp_path):
    keys = {"model": "llama-3.1-8b", "engine": "vllm", "inventory": {"l40s": 4}, "devices": 1, "batch": 8}
    design = ms.pick(**keys, maximize="total_throughput", out=tmp_path / "run")
    assert ms.export(tmp_path / "run", design, out=tmp_path).commands[-1].endswith("--data-parallel-size 4")
