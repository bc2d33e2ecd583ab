"""The HTP problem on a layer table."""

import itertools

import numpy as np
import pytest

import moosearch as ms
from moosearch.errors import InputError
from moosearch.search.need import Need
from moosearch_problems.htp import HTPProblem

BUDGETS = ["latency <= 20ms", "memory <= 40MB", "accuracy >= 90"]
PLAN = "layer,precision,pruning\na,INT4,HIGH\nB,fp16,low\n"


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "layers.csv").write_text(
        "layer_id,layer_type,base_latency_ms,base_memory_mb,sensitivity,param_count\n"
        "a,conv,10,40,0.04,8000000\nb,linear,20,50,0.10,10000000\nc,attention,5,10,0.30,2000000\n"
    )
    (tmp_path / "plan.csv").write_text(PLAN)
    return {"problem": "htp", "model": tmp_path / "layers.csv"}


@pytest.mark.parametrize(
    ("precision", "pruning", "latency", "memory", "penalty"),
    [
        ("FP32", "NONE", 1, 1, 0),
        ("FP16", "NONE", 0.62, 0.5, 0.3),
        ("INT8", "NONE", 0.42, 0.25, 2),
        ("int4", "NONE", 0.28, 0.125, 7),
        ("FP32", "LOW", 0.82, 0.75, 0.8),
        ("INT8", "medium", 0.42 * 0.65, 0.25 * 0.5, 4.5),
        ("INT4", "HIGH", 0.28 * 0.45, 0.125 * 0.25, 13),
    ],
)
def test_uniform_designs_by_hand(keys, precision, pruning, latency, memory, penalty):
    design = ms.estimate(**keys, precision=precision, pruning=pruning)
    usd_per_hour = 800 / (3 * 8760) + 0.005 * 0.15
    assert design.values | {"reward": 0} == pytest.approx(
        {
            "latency": 35 * latency,
            "memory": 0.1 * memory,
            "size": 0.08 * memory,
            "penalty": 0.44 * penalty,
            "accuracy": 100 - 0.44 * penalty,
            "throughput": 1000 / (35 * latency),
            "power": 5,
            "energy": 5 * 0.035 * latency,
            "usd_per_hour": usd_per_hour,
            "cost": usd_per_hour / 3600 * 0.035 * latency * 1e6,
            "reward": 0,
        }
    )


def test_a_plan_and_both_reports_by_hand(keys, tmp_path):
    design = ms.estimate(**keys, plan=tmp_path / "plan.csv", constraints=BUDGETS)
    latency, memory, penalty = [1.26, 10.168, 5], [1.25, 18.75, 10], [0.52, 0.11, 0]
    reward = 0.4 * (1 - 16.428 / 35) + 0.3 + 0.2 * (0.9937 - 0.9) / 0.1 + 0.1
    assert design.report == {
        "latency_ms": {"base": 35, "result": pytest.approx(16.428), "budget": 20, "met": True},
        "memory_mb": {"base": 100, "result": pytest.approx(30), "budget": pytest.approx(40), "met": True},
        "retention": {"base": 1, "result": pytest.approx(0.9937), "budget": 0.9, "met": True},
        "all_met": True,
        "reward": pytest.approx(reward),
    }
    layers = design.layers
    assert layers.latency_ms.tolist() == pytest.approx(latency)
    assert layers.memory_share.tolist() == pytest.approx(np.divide(memory, 30))
    assert layers.penalty.tolist() == pytest.approx(penalty)
    assert layers.risk.tolist() == ["low", "medium", "high"]
    assert layers.pruning_advice.tolist() == ["HIGH is safe", "up to MEDIUM", "none"]
    assert (design.parameters, design.mix) == (11_500_000, "FP16 65%, INT4 17%, FP32 17%")
    assert ms.estimate(**keys, plan=layers, constraints=BUDGETS).values == design.values


@pytest.mark.parametrize(
    ("constraints", "beyond_latency"),
    [
        (["latency <= 1ms", "accuracy >= 90"], 0.3 + 0.2 * 0.912),
        (["memory <= 1MB", "penalty <= 10"], 0.2 * 0.912),
        (["accuracy >= 100"], 0.3),
        (["memory <= 25MB"], 0.3 + 0.2 * 0.956 + 0.1),
    ],
)
def test_each_missed_budget_costs_its_part_of_the_reward(keys, constraints, beyond_latency):
    design = ms.estimate(**keys, precision="INT8", constraints=constraints)
    assert design.reward == pytest.approx(0.4 * 0.58 + beyond_latency)


def test_a_need_for_no_loss_is_met_by_no_loss(keys):
    assert ms.estimate(**keys, constraints="accuracy >= 100").reward == pytest.approx(0.6)


def test_own_factors_change_rows_and_add_them(keys, tmp_path):
    (tmp_path / "factors.yaml").write_text(
        "precisions:\n  int8: {latency: 0.5}\n  INT2: {latency: 0.1, memory: 0.0625, penalty: 300}\n"
    )
    changed = ms.estimate(**keys, factors=tmp_path / "factors.yaml", precision="INT8")
    assert (changed.latency, changed.memory) == pytest.approx((17.5, 0.025))
    added = ms.estimate(**keys, factors=tmp_path / "factors.yaml", precision="INT2")
    assert (added.penalty, added.accuracy) == pytest.approx((132, 0))


def test_conversions_are_charged_between_unlike_neighbours(keys, tmp_path):
    design = ms.estimate(**keys, plan=tmp_path / "plan.csv", conversions=0.5)
    assert (design.latency, design.layers.latency_ms.sum()) == pytest.approx((17.428, 17.428))
    assert design.conversions == {"count": 2, "latency_ms": 1.0}
    assert ms.estimate(**keys, precision="INT8", conversions=0.5).latency == pytest.approx(14.7)


def test_options_are_narrowed_and_run_from_least_to_most_compressed(keys):
    problem = HTPProblem(model=keys["model"], precisions=["int8", "FP16"], pruning=["high", "none"])
    assert [label for label, _ in problem.baselines()] == [
        "FP16",
        "INT8",
        "FP16+HIGH",
        "INT8+HIGH",
    ]


def test_the_front_equals_brute_force(keys, tmp_path):
    run = ms.optimize(
        **keys, objectives=["memory", "penalty"], budget="20000evals", seed=1, out=tmp_path / "run"
    )
    precisions, levels = (
        [(1, 0), (0.5, 0.3), (0.25, 2), (0.125, 7)],
        [(1, 0), (0.75, 0.8), (0.5, 2.5), (0.25, 6)],
    )
    options = [(a * b, c + d) for a, c in precisions for b, d in levels]
    plans = np.array(list(itertools.product(options, repeat=3)))
    points = np.column_stack([plans[:, :, 0] @ [0.04, 0.05, 0.01], plans[:, :, 1] @ [0.04, 0.1, 0.3]])

    def best_of(points):
        points = np.unique(points.round(10), axis=0)
        return points[points[:, 1] < np.minimum.accumulate([np.inf, *points[:-1, 1]])].tolist()

    assert best_of(run.front[["memory", "penalty"]].to_numpy()) == best_of(points)


def test_a_model_too_large_for_the_phone_cannot_run(keys):
    keys["model"].write_text(keys["model"].read_text().replace("20,50,", "20,50000,"))
    assert "offers 9.66 GB" in ms.estimate(**keys).reasons[0]
    assert ms.estimate(**keys, precision="INT4").feasible


def test_no_bound_is_claimed_where_none_is_valid(keys):
    problem = HTPProblem(model=keys["model"], conversions=1.0)
    assert problem.bound(Need(problem.metrics["reward"], maximize=True)) is None
    assert problem.bound(Need(problem.metrics["latency"], maximize=True)) is None
    assert problem.bound(Need(problem.metrics["latency"], maximize=False)).value == pytest.approx(35 * 0.126)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"precisions": ["INT9"]}, 'unknown precision "INT9"'),
        ({"pruning": ["drop"]}, "unknown pruning level"),
        ({"hardware": ["sd-8-gen-3-htp", "sd-8-elite-htp"]}, "hold for one device"),
        ({"fusion": False}, "is for a graph"),
        ({"costs": "fitted"}, "need a graph"),
        ({"conversions": True}, "Give the milliseconds"),
        ({"conversions": -1}, "must be true, false, or"),
        ({"factors": {"precisions": {"INT9": {"latency": 1}}}}, "lacks memory and penalty"),
        ({"factors": {"pruning": {"LOW": {"memory": 0}}}}, "greater than 0"),
    ],
)
def test_bad_keys_are_refused(keys, more, message):
    with pytest.raises(InputError, match=message):
        HTPProblem(model=keys["model"], **more)


def test_hardware_may_be_written_in_the_config(keys):
    board = {"name": "board", "vendor": "qualcomm", "memory_gib": 4, "bandwidth_gb_s": 30, "fp16_tflops": 2}
    assert ms.estimate(**keys, hardware=board | {"tdp_w": 3}).energy == pytest.approx(3 * 0.035)
