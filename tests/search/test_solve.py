import numpy as np
import pytest

from moosearch.search.alternatives import nearest_miss
from moosearch.search.judge import Known, column
from moosearch.search.need import Limit, Need
from moosearch.search.solve import solve

NAMES = ["quality", "size", "rate", "cost"]


def random_need(problem, values, random):
    objective, *limited = random.permutation(NAMES)[: random.integers(2, 5)]
    limits = []
    for name in limited:
        metric = problem.metrics[name]
        is_upper = metric.maximize == (random.random() < 0.1)
        value = np.quantile(values[name], random.uniform(0.0, 0.5) if is_upper else random.uniform(0.5, 1.0))
        limits.append(Limit(metric, "<=" if is_upper else ">=", float(value)))
    metric = problem.metrics[objective]
    return Need(metric, metric.maximize != (random.random() < 0.1), tuple(limits))


def meeting(need, values, runs):
    for limit in need.limits:
        limited = values[limit.metric.name]
        runs = runs & (
            limited <= limit.value * (1 + 1e-12) if limit.is_upper else limited >= limit.value * (1 - 1e-12)
        )
    return runs


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_and_the_gap_hold_against_brute_force(toy, seed):
    problem = toy(seed, layers=(6,) if seed % 2 else (4, 5))
    _, values, runs = problem.everything()
    random = np.random.default_rng(seed)
    met = 0
    for _ in range(15):
        need = random_need(problem, values, random)
        allowed = meeting(need, values, runs)
        bound, answer = problem.bound(need), solve(problem, need)
        assert answer.is_met == allowed.any()
        if not allowed.any():
            assert answer.is_impossible
            continue
        met += 1
        sign = -1 if need.maximize else 1
        assert not bound.impossible
        assert sign * bound.value <= (sign * values[need.metric.name][allowed]).min() + 1e-9
        reachable = values[answer.proof.metric.name][allowed]
        optimum = reachable.max() if need.maximize != bool(need.metric.loss) else reachable.min()
        found = answer.value(answer.proof.metric)
        assert abs(found - optimum) <= answer.proof.gap * found + 1e-9
        assert answer.proof.gap <= 0.01
    assert met >= 3


def test_a_metric_without_a_driver_is_searched_and_has_no_gap(toy):
    problem = toy(1)
    _, values, runs = problem.everything()
    need = Need(problem.metrics["density"], False, tuple(problem.parse_limits("quality >= 90")))
    answer = solve(problem, need)
    assert answer.proof.gap is None
    optimum = values["density"][meeting(need, values, runs)].min()
    assert answer.value(need.metric) == pytest.approx(optimum)


def test_the_nearest_miss_is_the_best_that_the_other_limits_allow(toy):
    problem = toy(2)
    _, values, runs = problem.everything()
    need = Need(problem.metrics["cost"], False, tuple(problem.parse_limits(["size <= 0.5", "quality >= 90"])))
    limit, design = nearest_miss(problem, need, Known.nothing(problem))
    assert limit.metric.name == "size"
    smallest = values["size"][runs & (values["quality"] >= 90)].min()
    assert column(problem, design, limit.metric)[0] == pytest.approx(smallest, rel=0.003)
