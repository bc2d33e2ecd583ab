"""Runs the quick form of every benchmark, in this process so that the imports are paid once."""

import ast
import json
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
    printed = run_quickly(SCRIPTS["same_numbers"], "compare", "numbers.json")
    assert printed.endswith("Of 23: 0 estimates changed, 0 picks worse, 0 picks differ.\n")


def test_a_changed_estimate_and_a_pick_worse_than_its_gap_fail_the_comparison(run_quickly, work, capsys):
    script, path = SCRIPTS["same_numbers"], work / "altered.json"
    run_quickly(script, "record", path.name, "--part", "chance_picks")
    run_quickly(script, "record", path.name, "--part", "traffic_estimates")
    recorded = json.loads(path.read_text())
    within_gap, past_gap, improved = (case["numbers"] for case in recorded["chance_picks"]["cases"])
    within_gap["size"] *= 1 - 0.9 * within_gap["gap"]
    past_gap["size"] *= 0.999 - past_gap["gap"]
    improved["latency"] *= 2
    recorded["traffic_estimates"]["cases"][0]["numbers"]["ttft_p99_ms.high"] *= 1.000001
    path.write_text(json.dumps(recorded))

    with pytest.raises(SystemExit):
        run_quickly(script, "compare", path.name)
    assert capsys.readouterr().out.endswith("Of 4: 1 estimates changed, 1 picks worse, 2 picks differ.\n")


# search_scaling reads its table only after a whole run.
@pytest.mark.parametrize("name", [name for name in NEED_SHARED if name != "search_scaling"])
def test_one_that_needs_the_reference_data_says_so_and_fails_without_them(name, run_quickly, tmp_path):
    assert "../shared" in ast.get_docstring(ast.parse(SCRIPTS[name].read_text()))
    alone = shutil.copytree(FOLDER, tmp_path / "clone" / "benchmarks")
    forget_their_modules()
    with pytest.raises(SystemExit, match=r"needs \.\./shared/.*docs/validation/benchmarks\.md"):
        run_quickly(alone / f"{name}.py")
    forget_their_modules()
