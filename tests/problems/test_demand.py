import math

import pytest

import moosearch as ms

HOST = {"memory_gib": 32, "bandwidth_gb_s": 60, "fp16_tflops": 1, "tdp_w": 100, "usd_per_hour": 0.1}


def test_a_demand_by_hand():
    # 8.03 GB gets a V100 at 2.50 USD an hour, which serves 300 requests a second.
    keys = {"problem": "tiers", "model": "llama-3.1-8b", "precision": "INT8"}
    exact, over = (ms.estimate(**keys, requests_per_second=rate) for rate in (900, 901))
    assert (exact.replicas, over.replicas) == (3, 4)
    assert over.usd_per_month == pytest.approx(4 * 2.5 * 730)


@pytest.mark.parametrize(
    "keys",
    [
        {"problem": "tiers", "model": "llama-3.2-3b"},
        {"problem": "htp", "model": "experiments/keyword-spotter-layers.csv"},
        {"problem": "placement", "model": "smollm2-135m", "host": HOST, "kv_cache": "fp16"},
    ],
    ids=lambda keys: keys["problem"],
)
def test_every_problem_finds_the_least_monthly_bill(keys, root, tmp_path):
    if keys["problem"] == "htp":
        keys = keys | {"model": root / keys["model"]}
    run = ms.optimize(**keys, requests_per_second=5000, budget="400evals", out=tmp_path / "run")
    design = run.pick(minimize="usd_per_month", nominal=True)
    assert design.replicas == math.ceil(5000 / design.throughput)
    assert design.usd_per_month == pytest.approx(design.replicas * design.usd_per_hour * 730)
    assert design.usd_per_month <= run.front.usd_per_month.min()
    assert 0 <= design.gap < 1
