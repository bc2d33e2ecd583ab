import pytest

import moosearch as ms

SMALL = {"model": "llama-3.2-1b", "precisions": ["Q8_0"], "pruning": "none"}
EXPERTS = {"model": "qwen3-30b-a3b", "precisions": ["Q4_K", "Q2_K"], "pruning": "none", "batch": 1}


def warnings_of(run, **need):
    return " ".join(run.pick(**need).warnings)


def searched(folder, **keys):
    return ms.optimize(**keys, budget="100evals", jobs=1, out=folder)


def test_the_throughput_of_an_inventory_points_to_the_total(tmp_path):
    run = searched(tmp_path, **SMALL, inventory={"l40s": 2})
    assert "maximize total_throughput" in warnings_of(run, maximize="throughput")
    assert "maximize total_throughput" not in warnings_of(run, maximize="total_throughput")


def test_the_least_latency_under_traffic_asks_for_a_limit_on_the_fleet(tmp_path):
    run = searched(tmp_path, **SMALL, hardware="l40s", batch=4, traffic={"requests_per_second": 0.2})
    assert "Nothing limits the bill" in warnings_of(run, minimize="latency_p99_ms")
    assert "Nothing limits" not in warnings_of(run, minimize="latency_p99_ms", where="replicas <= 2")


# 30.5 billion weights take 10 GB in Q2_K and 17 GB in Q4_K.
@pytest.mark.parametrize(("card", "is_full"), [("rtx-3060-12", True), ("l40s", False)])
def test_experts_that_fill_a_card_point_to_the_host(tmp_path, card, is_full):
    run = searched(tmp_path, **EXPERTS, hardware=card, constraints="accuracy >= 0")
    assert ("host={" in warnings_of(run, maximize="accuracy")) == is_full
