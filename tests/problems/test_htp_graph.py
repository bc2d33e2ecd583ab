"""The HTP problem on an ONNX graph or a language model."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import moosearch as ms
from moosearch.errors import InputError
from moosearch.models.load import load_language_model
from moosearch.search.need import Need
from moosearch.simulators.htp.kernels import built_in_fit
from moosearch_problems.htp import HTPProblem
from tests.onnx_networks import save_network, small_network

FIT = built_in_fit()["efficiencies"]
RATES = FIT["vector_gb_s_per_tflops"]
ACTIVATION_BYTES_PER_MS = 12e6 * RATES["plain"]
LAUNCH_MS = FIT["launch_us_tflops"] / 12 / 1000


@pytest.fixture
def keys(tmp_path):
    return {"problem": "htp", "model": small_network(tmp_path)}


def test_the_derived_table_by_hand(keys):
    design = ms.estimate(**keys)
    layers = design.layers
    assert layers.layer.tolist() == ["stem", "inner", "skip", "head"]
    assert layers.precision.tolist() == ["FP16"] * 4
    # The addition writes 256 elements. The head reads 2,560 weights while it writes 10 results.
    weights_ms = 2 * 2560 / (76.8e6 * FIT["bandwidth_share"])
    busy_ms = [2 * 256 / ACTIVATION_BYTES_PER_MS, np.hypot(weights_ms, 2 * 10 / ACTIVATION_BYTES_PER_MS)]
    assert layers.latency_ms.tolist()[2:] == pytest.approx(np.add(busy_ms, LAUNCH_MS))
    # The residual addition holds three activations of 256 elements at once.
    assert (1e9 * design.size, 1e9 * design.memory) == pytest.approx((2 * 2700, 2 * 2700 + 3 * 512))
    assert 1e9 * ms.estimate(**keys, precision="W8A8").size == pytest.approx(2684 + 4 * (4 + 4 + 10) + 2 * 16)


@pytest.mark.parametrize("choice", [{"precision": "W8A8"}, {"precision": "INT4", "costs": "factors"}])
def test_what_is_reported_as_saved_is_what_switching_off_costs(keys, choice):
    both = ms.estimate(**keys, **choice)
    unfused, unpooled = (
        ms.estimate(**keys, **choice, fusion=False),
        ms.estimate(**keys, **choice, memory_pool=False),
    )
    assert unfused.latency - both.latency == pytest.approx(both.fusion["latency_saved_ms"])
    assert 1000 * (unpooled.memory - both.memory) == pytest.approx(both.memory_pool["saved_mb"])
    assert (both.fusion["launches_saved"], len(unfused.layers), unfused.fusion["latency_saved_ms"]) == (
        2,
        6,
        0,
    )
    assert (both.memory_pool["allocations"], both.memory_pool["reuses"], unpooled.memory_pool["reuses"]) == (
        3,
        2,
        0,
    )
    assert both.memory < unpooled.memory and both.layers.memory_mb.sum() == pytest.approx(1000 * both.memory)


def test_a_users_pattern_sets_the_groups(keys):
    assert ms.estimate(**keys, fusion_patterns="Conv + Add").layers.layer.tolist() == [
        "stem",
        "inner",
        "head",
    ]


def test_a_capped_pool_says_when_it_is_exhausted(keys):
    assert "pool is exhausted: it needs 0.001536 MB" in ms.estimate(**keys, pool_cap_mb=0.001).reasons[0]
    assert ms.estimate(**keys, pool_cap_mb=0.001, precision="W8A8").feasible


def test_an_activation_is_converted_once_for_all_readers_of_one_type(keys):
    plan = pd.DataFrame({"layer": ["stem"], "precision": ["W8A8"]})
    free, charged = ms.estimate(**keys, plan=plan), ms.estimate(**keys, plan=plan, conversions=True)
    assert charged.conversions["count"] == 1
    assert charged.latency - free.latency == pytest.approx(LAUNCH_MS + 256 * 3 / ACTIVATION_BYTES_PER_MS)


def test_the_factor_table_scales_the_fitted_fp16(keys):
    fitted = ms.estimate(**keys)
    pruned = ms.estimate(**keys, costs="factors", precision="INT8", pruning="MEDIUM")
    assert pruned.latency == pytest.approx(fitted.latency / 0.62 * 0.42 * 0.65)
    assert 1e9 * pruned.size == pytest.approx(4 * 2700 * 0.25 * 0.5)
    assert pruned.report["latency_ms"]["base"] == pytest.approx(fitted.latency / 0.62)


def test_the_prior_is_labelled_and_does_not_grow_with_depth():
    shallow, deep = (
        ms.estimate(problem="htp", model=f"onnx:{name}", precision="W8A8")
        for name in ("vgg19", "densenet121")
    )
    assert shallow.penalty == pytest.approx(deep.penalty) and shallow.penalty > 0
    assert any("Accuracy is a prior" in note for note in deep.notes)


def test_a_shared_matrix_takes_one_precision(tmp_path):
    text = """(float[1, 8] x) => (float[1, 8] y) {
        [one] a = MatMul (x, w)
        [mid] b = Softmax (a)
        y = MatMul (b, w)
    }"""
    layers = ms.estimate(problem="htp", model=save_network(tmp_path / "tied.onnx", text, w=(8, 8))).layers
    assert (layers.layer.tolist(), layers.parameters.tolist()) == (["one", "mid"], [64, 0])


@pytest.mark.parametrize("conversions", [False, True])
def test_bounds_hold_against_brute_force(keys, conversions):
    problem = HTPProblem(
        model=keys["model"], hardware=["sd-8-gen-3-htp", "sd-8-elite-htp"], conversions=conversions
    )
    values = problem.measure(np.array(list(itertools.product(*map(range, problem.options)))))
    for goal, limited, quantile in itertools.product(*[("latency", "memory", "penalty")] * 2, (0.1, 0.5)):
        for operator in ("<=", ">="):
            (limit,) = problem.parse_limits(
                f"{limited} {operator} {np.quantile(values[limited], quantile):.17g}"
            )
            bound = problem.bound(Need(problem.metrics[goal], False, (limit,)))
            best = values[goal][limit.excess(values[limited]) <= 0].min()
            assert not bound.impossible and bound.value <= best * (1 + 1e-9)


def test_a_run_does_not_need_its_model_again(keys, tmp_path):
    run = ms.optimize(**keys, conversions=True, budget="2000evals", seed=1, out=tmp_path / "run")
    design = run.pick(minimize="latency", where="accuracy >= 95")
    assert ms.estimate(**keys, conversions=True, plan=design.layers).latency == design.latency
    Path(keys["model"]).unlink()
    assert ms.load(tmp_path / "run").pick(minimize="latency", where="accuracy >= 95").values == design.values


def test_a_language_models_layers_are_its_tensors():
    model = load_language_model("llama-3.2-1b")
    design = ms.estimate(problem="htp", model="llama-3.2-1b")
    assert design.layers.layer.tolist() == [tensor.name for tensor in model.tensors]
    assert (1e9 * design.size, design.confidence) == (pytest.approx(2 * 1_235_814_400), "inferred")
    assert 50 < ms.estimate(problem="htp", model="llama-3.2-1b", precision="W8A8").accuracy < 100


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"precision": "INT8"}, 'set "costs: factors"'),
        ({"pruning": "LOW"}, 'set "costs: factors"'),
        ({"prompt_tokens": 5}, "is for a language model"),
        ({"memory_pool": False, "pool_cap_mb": 5}, "needs the memory pool"),
        ({"dimensions": {"width": 3}}, "unknown dynamic dimension"),
        ({"model": "onnx:resnet5"}, 'Did you mean "onnx:resnet50"'),
    ],
)
def test_bad_keys_are_refused(keys, more, message):
    with pytest.raises(InputError, match=message):
        ms.estimate(**keys | more)


@pytest.mark.parametrize("name", ["resnet-50-snapdragon", "keyword-spotter-htp"])
def test_the_experiments_find_designs_within_their_budgets(root, tmp_path, name):
    run = ms.optimize(root / "experiments" / f"{name}.yaml", budget="5000evals", out=tmp_path / "run")
    assert len(run.front) > 20 and run.design(run.front.name[0]).report["all_met"]
