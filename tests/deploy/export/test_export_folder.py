"""Exports, and the scripts that they leave, in folders that hold the user's files or an earlier export."""

import os
import re
import runpy
import shutil
import subprocess

import pytest

import moosearch as ms
from moosearch.deploy.export import llama_cpp
from moosearch.deploy.export.gguf_source import sixteen_bit_gguf
from tests.files import edit, visible_files

TRACE = "".join(
    f'{{"timestamp": {1000 * second}, "input_length": 200, "output_length": 20, "user": "u{second}"}}\n'
    for second in range(40)
)


@pytest.fixture(scope="module")
def tiny(make_llama):
    return make_llama(num_hidden_layers=2)


@pytest.fixture(scope="module")
def run(root):
    return ms.load(root / "tests/fixtures/run-v1")


@pytest.fixture(scope="module")
def design(tiny):
    def estimate(precision, engine="llama.cpp", **keys):
        return ms.estimate(model=tiny, engine=engine, hardware="l40s", precision=precision, **keys)

    return estimate


@pytest.fixture
def run_script(tmp_path_factory):
    """Runs ``quantize.sh`` from elsewhere, with programs that write their own arguments as their output."""
    programs = tmp_path_factory.mktemp("programs")
    for name, place in (("llama-quantize", "$(($# - 1))"), ("llama-imatrix", "$#"), ("python3", "3")):
        body = f'eval "out=\\${{{place}}}"\necho "$@" >"$out"\nexit "${{STATUS:-0}}"\n'
        (programs / name).write_text(f"#!/bin/sh\n{body}")
        (programs / name).chmod(0o755)

    def run(folder, **variables):
        environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"} | variables
        return subprocess.run(
            [folder / "quantize.sh"],
            env=environment,
            cwd=programs,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def assert_refused(folder, name, *arguments, **options):
    before = visible_files(folder)
    with pytest.raises(ms.InputError, match=re.escape(f"{folder / name}: ")):
        ms.export(*arguments, out=folder, **options)
    assert visible_files(folder) == before


@pytest.mark.parametrize(
    ("engine", "precision", "name"),
    [
        *(("llama.cpp", "Q8_0", name) for name in ("serve.sh", "quantize.sh", "model.gguf", "bench.sh")),
        *(("vllm", "FP8", name) for name in ("plan.csv", "recipe.yaml", "compress.py", "traffic.jsonl")),
        *(("vllm", "FP8", name) for name in ("model/config.json", "model/model-finetuned.safetensors")),
    ],
)
def test_a_users_file_and_an_edit_are_both_refused(run, design, tmp_path, engine, precision, name):
    chosen = design(precision, engine, batch=8, traffic={"requests_per_second": 1})
    edit(tmp_path / "theirs" / name)
    assert_refused(tmp_path / "theirs", name, run, chosen)
    for _ in range(2):
        ms.export(run, chosen, out=tmp_path / "edited")
    edit(tmp_path / "edited" / name)
    assert_refused(tmp_path / "edited", name, run, chosen)


def test_a_build_is_refused_before_it_starts(run, design, tmp_path, monkeypatch):
    monkeypatch.setattr(llama_cpp, "_build", lambda *_: pytest.fail("The build began."))
    for name in ("model.gguf", "plan.csv"):
        edit(tmp_path / name / name)
        assert_refused(tmp_path / name, name, run, design("Q8_0"), build=True)


@pytest.mark.parametrize("origin", ["the user", "an export"])
def test_the_runs_own_trace_is_not_replaced(cli, run, design, tiny, tmp_path, monkeypatch, origin):
    monkeypatch.chdir(tmp_path)
    if origin == "the user":
        (tmp_path / "traffic.jsonl").write_text(TRACE)
    else:
        ms.export(run, design("FP8", "vllm", batch=8, traffic={"requests_per_second": 1}), out=".")
    traffic = {"trace": "traffic.jsonl", "rate_scale": 2}
    keys = {"model": tiny, "engine": "vllm", "hardware": "l40s", "batch": 8, "traffic": traffic}
    searched = ms.optimize(**keys, budget="20evals", jobs=1, out="run")
    before = visible_files(tmp_path)
    outcome = cli("export", "run", searched.front.name[0], "--out", ".")
    assert (outcome.status, "traffic.jsonl: this is an input" in outcome.err) == (2, True), outcome.err
    assert visible_files(tmp_path) == before


@pytest.mark.parametrize(("engine", "precision"), [("llama.cpp", "Q4_0"), ("vllm", "FP8")])
def test_a_second_export_leaves_nothing_of_the_first(
    run, design, run_script, texts, tmp_path, engine, precision
):
    first = design("Q8_0", batch=8, replicas=9, traffic={"requests_per_second": 1})
    out = tmp_path / "a $b"
    ms.export(run, first, out=out, text=texts[0])
    assert run_script(out).returncode == 0
    assert {"model.gguf", "imatrix.gguf", "serve-last.sh", "traffic.jsonl"} <= visible_files(out).keys()
    edit(out / "notes.txt")
    edit(out / "bench.sh")
    exported = ms.export(run, design(precision, engine), out=out)
    assert visible_files(out).keys() == {path.name for path in exported.files} | {"notes.txt", "bench.sh"}
    assert "model.gguf" in exported.notes[0]
    assert "bench.sh" in exported.notes[1]


def test_a_model_stays_while_its_recipe_does(run, design, make_llama, run_script, tmp_path):
    ms.export(run, design("Q8_0"), out=tmp_path)
    run_script(tmp_path)
    for to in ("llama.cpp", "plan"):
        ms.export(run, design("Q8_0", batch=4), to=to, out=tmp_path)
        assert {"model.gguf", "serve.sh"} <= visible_files(tmp_path).keys()
    ms.export(run, design("Q8_0"), out=tmp_path, weights=make_llama(num_hidden_layers=2))
    assert not (tmp_path / "model.gguf").exists()


def test_a_stale_model_that_the_user_changed_is_refused(run, design, run_script, tmp_path):
    ms.export(run, design("Q8_0"), out=tmp_path)
    run_script(tmp_path)
    edit(tmp_path / "model.gguf")
    assert_refused(tmp_path, "model.gguf", run, design("Q4_0"))


def test_text_that_the_user_put_in_place_is_used_and_never_removed(run, design, tmp_path):
    (tmp_path / "calibration.txt").write_text("Text of my own.")
    ms.export(run, design("Q8_0"), out=tmp_path, text=tmp_path / "calibration.txt")
    ms.export(run, design("Q4_0"), out=tmp_path)
    assert (tmp_path / "calibration.txt").read_text() == "Text of my own."


@pytest.mark.parametrize("name", ["model.gguf", "imatrix.gguf"])
def test_quantize_sh_replaces_only_what_it_built(run, design, run_script, texts, tmp_path, name):
    ms.export(run, design("Q8_0"), out=tmp_path, text=texts[0])
    assert [run_script(tmp_path).returncode for _ in range(2)] == [0, 0]
    before = visible_files(tmp_path)
    assert run_script(tmp_path, STATUS="1").returncode == 1
    assert visible_files(tmp_path) == before
    edit(tmp_path / name)
    before = visible_files(tmp_path)
    refused = run_script(tmp_path)
    assert (refused.returncode, f"{name}: " in refused.stderr) == (2, True)
    assert visible_files(tmp_path) == before


def test_compress_py_replaces_only_what_it_built_and_an_export_removes_that(run, design, tmp_path):
    out = tmp_path / "out"
    ms.export(run, design("FP8", "vllm"), out=out)
    install = runpy.run_path(out / "compress.py")["install"]

    def build(*names):
        shutil.rmtree(tmp_path / "finished", ignore_errors=True)
        for name in names:
            edit(tmp_path / "finished" / name)
        install(tmp_path / "finished", out / "model")

    build("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
    edit(out / "model/notes.md")
    build("config.json", "model.safetensors")
    ms.export(run, design("FP8", "vllm", batch=4), out=out)
    assert visible_files(out / "model").keys() == {"config.json", "model.safetensors", "notes.md"}

    edited = shutil.copytree(out, tmp_path / "edited")
    edit(edited / "model/config.json")
    with pytest.raises(SystemExit, match=r"config\.json: this script did not write it"):
        runpy.run_path(edited / "compress.py")["earlier_files"](edited / "model")
    assert_refused(edited, "model/config.json", run, design("W8A16", "vllm"))

    ms.export(run, design("W8A16", "vllm"), out=out)
    assert list(visible_files(out / "model")) == ["notes.md"]


@pytest.mark.parametrize("name", ["config.json", "model-00001-of-00002.safetensors", "tokenizer.json"])
def test_transformers_refuses_a_part_of_another_model_before_loading_any(run, design, tmp_path, name):
    edit(tmp_path / name)
    assert_refused(tmp_path, name, run, design("Q8_0"), to="transformers")


@pytest.mark.real
def test_transformers_keeps_the_users_weights_and_does_not_load_them(designed, tiny, tmp_path):
    mine = ("model-finetuned.safetensors", "model_ema.safetensors.bak")
    for name in mine:
        edit(tmp_path / name)
    for pruning in ({}, {0: "low"}):
        run, design = designed(tiny, "generic", {}, pruning)
        ms.export(run, design, to="transformers", out=tmp_path)
        module = runpy.run_path(tmp_path / "load.py")["load"]()
        assert sum(parameter.numel() for parameter in module.parameters()) == design.parameters
    assert [(tmp_path / name).read_text() for name in mine] == ["\n# mine\n"] * 2
    assert_refused(
        tmp_path, "config.json", *designed(tiny, "generic", {}), to="transformers", weights=tmp_path
    )


@pytest.mark.real
@pytest.mark.parametrize("has_text", [False, True])
def test_quantize_sh_builds_what_build_does_and_each_replaces_the_other(run, design, tmp_path, has_text):
    (tmp_path / "short.txt").write_text("A text that is too short for llama-imatrix by itself.")
    text = tmp_path / "short.txt" if has_text else None
    source = sixteen_bit_gguf(design("Q8_0").specification, None, None, tmp_path)[0]
    out = tmp_path / "out"
    ms.export(run, design("Q4_0"), out=out, gguf=source, build=True, text=text)
    built = visible_files(out)
    assert built["calibration-sample.txt"].count(b"Question: Why does") == 1
    assert b"quantize.imatrix.file" in built["model.gguf"]
    assert str(tmp_path).encode() not in built["model.gguf"]
    subprocess.run([out / "quantize.sh"], check=True, capture_output=True)
    assert visible_files(out) == built
    ms.export(run, design("Q8_0"), out=out, gguf=source, build=True)
    assert (out / "model.gguf").stat().st_size > 1.4 * len(built["model.gguf"])
    ms.export(run, design("Q4_0", imatrix=False), out=out, gguf=source)
    assert visible_files(out).keys() == {"plan.csv", "quantize.sh", "serve.sh"}
