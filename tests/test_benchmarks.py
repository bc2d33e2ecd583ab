"""Runs the quick form of every benchmark, in this process so that the imports are paid once."""

import ast
import runpy
import shutil
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "benchmarks"
SCRIPTS = {path.stem: path for path in sorted(FOLDER.glob("*.py")) if "__main__" in path.read_text()}
#: Words from the end of each one's output.
PLAIN = {
    "htp_fit": "rows are over 40%",
    "onnx_counts": "groups; onnxruntime",
    "open_loop": "from the steady state",
    "pick_gaps": "a plain design is better",
    "pick_speed": "Qwen2.5 32B",
    "placement": "Q3_K_M",
    "prior": "first_block_excess",
    "recovery": "exponent",
    "refit": "| inferred |",
    "search_regret": "1 of 1 seeds give the exact front",
    "search_scaling": "An evaluation takes",
    "search_speed": "`nsga3`",
    "search_unseeded": "zdt1",
    "traffic": "t.jsonl",
    "validation": "Rows left out",
}
REAL = {
    "experts_accuracy": "Spearman",
    "host_speed": "| decode |",
    "preset_gain": "Q4_K_M, imatrix",
    "profile_accuracy": "forward pass, GB",
    "pruning_prior": "| drop | prior |",
    "real_server": "| 60% |",
    "real_size_gain": "from the prior",
    "refine_gain": "| gpt2-pruned |",
}
NEED_SHARED = ["open_loop", "prior", "recovery", "refit", "search_regret", "search_scaling", "validation"]


def forget_their_modules():
    for path in FOLDER.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """One folder for all, since those on a real model share its profile and its GGUF file."""
    yield tmp_path_factory.mktemp("benchmarks")
    forget_their_modules()


@pytest.fixture
def run_quickly(work, monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.chdir(work)
        monkeypatch.syspath_prepend(script.parent)
        monkeypatch.setattr(sys, "argv", [str(script), "--quick", *arguments])
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as ending:
            if ending.code:
                raise
        return capsys.readouterr().out

    return run


def test_every_script_is_run_here():
    assert set(SCRIPTS) == {*PLAIN, *REAL, "same_numbers"}


@pytest.mark.parametrize("name", [*PLAIN, *(pytest.param(name, marks=pytest.mark.real) for name in REAL)])
def test_the_quick_form_runs_to_its_end(name, run_quickly, request):
    if name in NEED_SHARED:
        request.getfixturevalue("shared")
    assert (PLAIN | REAL)[name] in run_quickly(SCRIPTS[name])


def test_recorded_numbers_come_out_the_same_again(run_quickly):
    run_quickly(SCRIPTS["same_numbers"], "record", "numbers.json")
    assert run_quickly(SCRIPTS["same_numbers"], "compare", "numbers.json") == "0 of 18 differ.\n"


# search_scaling reads its table only after a whole run.
@pytest.mark.parametrize("name", [name for name in NEED_SHARED if name != "search_scaling"])
def test_one_that_needs_the_reference_data_says_so_and_fails_without_them(name, run_quickly, tmp_path):
    assert "../shared" in ast.get_docstring(ast.parse(SCRIPTS[name].read_text()))
    alone = shutil.copytree(FOLDER, tmp_path / "clone" / "benchmarks")
    forget_their_modules()
    with pytest.raises(SystemExit, match=r"needs \.\./shared/.*docs/validation/benchmarks\.md"):
        run_quickly(alone / f"{name}.py")
    forget_their_modules()
