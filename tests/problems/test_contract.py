"""What every problem must do, and every verb with it."""

import pickle
import shutil

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import moosearch as ms
from moosearch.runs.config import problem_types
from moosearch.search.metrics import SEVEN

SERVING = {"problem": "serving", "model": "llama-3.2-1b", "hardware": "rtx-4090", "batch": 4}
CASES = {
    "serving": SERVING,
    "serving-vllm": SERVING | {"engine": "vllm"},
    "htp-table": {"problem": "htp", "model": "experiments/keyword-spotter-layers.csv"},
    "htp-graph": {"problem": "htp", "model": "onnx:squeezenet"},
    "tiers": {"problem": "tiers", "model": "llama-3.2-1b"},
    "placement": {"problem": "placement", "model": "llama-3.2-1b", "hardware": ["host", "rtx-4090"]},
}
GGUF_FILES = {"quantize.sh", "write_text.py", "serve.sh"}
#: The files that each target must write beside the plan, which every export has. The target `transformers`
#: needs a real checkpoint, and is tested in tests/deploy.
WRITES = {
    "serving": {"plan": set(), "llama.cpp": GGUF_FILES},
    "serving-vllm": {"plan": set(), "llm-compressor": {"recipe.yaml", "compress.py", "serve.sh"}},
    "htp-table": {"plan": set()},
    "htp-graph": {"plan": set(), "aimet": {"encodings.json"}, "qnn": {"quantization_overrides.json"}},
    "tiers": {"plan": set()},
    "placement": {"plan": set(), "llama.cpp": GGUF_FILES},
}
NO_GRAPH = {target: f"{target} encodings name the tensors of an ONNX graph" for target in ("aimet", "qnn")}
NO_LANGUAGE_MODEL = dict.fromkeys(["llama.cpp", "llm-compressor"], "is not a design of a language model")


def other_engine(engine, *targets):
    return {target: f"for the engine {engine}, whose formats {target} does not have" for target in targets}


#: The cause with which each of the other targets must refuse.
REFUSES = {
    "serving": NO_GRAPH | other_engine("llama.cpp", "llm-compressor"),
    "serving-vllm": NO_GRAPH | other_engine("vllm", "llama.cpp"),
    "htp-table": NO_GRAPH | NO_LANGUAGE_MODEL,
    "htp-graph": NO_LANGUAGE_MODEL,
    "tiers": NO_GRAPH | other_engine("generic", "llama.cpp", "llm-compressor"),
    "placement": NO_GRAPH | other_engine("llama.cpp", "llm-compressor"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def run(case, tmp_path_factory, root):
    keys = dict(CASES[case])
    if keys["model"].startswith("onnx"):
        pytest.importorskip("onnx")
    if keys["model"].endswith(".csv"):
        keys["model"] = root / keys["model"]
    folder = ms.optimize(**keys, budget="400evals", out=tmp_path_factory.mktemp("run")).folder
    return ms.load(folder)


@pytest.fixture(scope="module")
def compressed(run):
    """A design that has something to build, as a model in 16 bits may not."""
    return run.pick(minimize="size", where="accuracy >= 99")


def test_every_installed_problem_has_a_case():
    assert {case["problem"] for case in CASES.values()} == set(problem_types())


def test_any_genes_give_seven_consistent_numbers(run):
    problem = pickle.loads(pickle.dumps(run.problem))
    genes = (
        np.random.default_rng(0).integers(problem.options, size=(50, problem.n_var)).astype(problem.gene_type)
    )
    values, canonical = problem.measure(genes), problem.measure(problem.canonical(genes))
    for name in SEVEN:
        assert (values[name] >= 0).all() or name == "cost"
        np.testing.assert_allclose(values[name], canonical[name], rtol=1e-12)
        np.testing.assert_allclose(values[name][7:8], problem.measure(genes[7:8])[name], rtol=1e-12)
    np.testing.assert_allclose(values["energy"] * values["throughput"], values["power"])
    np.testing.assert_allclose(values["cost"] * values["throughput"] * 3600 / 1e6, values["usd_per_hour"])


def test_plain_pymoo_can_minimize_it(run):
    result = minimize(run.problem, NSGA2(pop_size=12), ("n_gen", 3), seed=1)
    genes = np.rint(result.pop.get("X")).astype(run.problem.gene_type)
    np.testing.assert_allclose(result.pop.get("F")[:, 1], run.problem.measure(genes)["size"])


def test_a_design_on_the_front_is_a_plan_with_the_same_numbers(run):
    design = run.design(run.front.name[len(run.front) // 2])
    again = ms.estimate(run.folder / "config.yaml", plan=design.layers)
    assert again.feasible
    assert [again[name] for name in SEVEN] == pytest.approx([design[name] for name in SEVEN], nan_ok=True)


def test_a_pick_is_no_worse_than_the_front(run):
    design = run.pick(minimize="latency", where="accuracy >= 95", nominal=True)
    assert design.accuracy >= 95 - 1e-9
    assert design.latency <= run.front.query("accuracy >= 95").latency.min() * (1 + 1e-9)
    assert design.gap_note


def test_every_verb_works(cli, run, tmp_path):
    folder, name = shutil.copytree(run.folder, tmp_path / "run"), run.front.name[0]
    for verb in (
        ["resume", folder, "--budget", "100evals"],
        ["show", folder],
        ["plot", folder, "--kind", "layers"],
        ["report", folder],
        ["inspect", np.ravel(run.config["model"])[0]],
        ["export", run.folder, name, "--to", "plan", "--out", tmp_path / "plan"],
        [
            "compare",
            folder / "config.yaml",
            "--set",
            "algorithm=[nsga2, random]",
            "--out",
            tmp_path / "c",
            "--no-plots",
        ],
    ):
        assert cli(*verb, "--json").json


@pytest.mark.parametrize("target", ["plan", "llama.cpp", "llm-compressor", "aimet", "qnn"])
def test_each_target_writes_its_files_or_refuses_with_its_cause(cli, case, run, compressed, target, tmp_path):
    out = tmp_path / "export"
    outcome = cli("export", run.folder, compressed.name, "--to", target, "--out", out)
    if target in REFUSES[case]:
        assert outcome.status == 2
        assert REFUSES[case][target] in outcome.err
        assert outcome.err.count("\n") == 1
        assert not out.exists()
        return

    assert outcome.status == 0, outcome.err
    written = {path.name for path in out.glob("[!.]*") if path.stat().st_size > 0}
    assert written == {"plan.csv", *WRITES[case][target]}
    again = ms.estimate(run.folder / "config.yaml", plan=out / "plan.csv")
    assert (again.size, again.accuracy) == pytest.approx((compressed.size, compressed.accuracy))
