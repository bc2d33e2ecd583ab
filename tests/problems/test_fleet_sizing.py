"""The sizing of a fleet, against a simulation of every cap with one replica fewer."""

import numpy as np
import pytest

import moosearch as ms
from moosearch.search.need import Need
from moosearch.search.solve import solve
from moosearch_problems.serving import ServingProblem
from moosearch_problems.serving.traffic.sizing import Sizing

CAPS = [2, 4, 8, 16, 64]


class Threshold(Sizing):
    """A deployment on which every fleet of ``fewest`` replicas or more meets the need."""

    def __init__(self, fewest):
        self.fewest, self.asked = fewest, []

    def design_with(self, replicas):
        self.asked.append(replicas)
        return replicas if replicas >= self.fewest else None


@pytest.mark.parametrize("seed", range(20))
def test_the_smallest_fleet_is_found_from_any_guess_in_few_trials(seed):
    fewest, guess, most = np.random.default_rng(seed).integers(1, 10 ** (1 + seed % 4), 3).tolist()
    sizing = Threshold(fewest)
    found = sizing.smallest_fleet(guess, most)
    if fewest > most:
        assert found is None
    else:
        assert fewest <= found <= min(most, 1.006 * fewest)
    assert len(sizing.asked) == len(set(sizing.asked)) <= 2 * np.log2(most) + 2


@pytest.mark.parametrize(
    ("engine", "rate", "where"),
    [
        ("vllm", 30, ["tpot_p99_ms <= 14", "ttft_p99_ms <= 1500"]),
        ("sglang", 20, ["tpot_p99_ms <= 16", "ttft_p99_ms <= 4000"]),
        ("llama.cpp", 8, ["tpot_p99_ms <= 25", "ttft_p99_ms <= 3000"]),
    ],
)
def test_no_cap_meets_the_need_with_one_replica_fewer(engine, rate, where):
    keys = {"model": "llama-3.2-3b", "engine": engine, "hardware": "l40s", "devices": 1}
    keys["traffic"] = {"requests_per_second": rate, "prompt_tokens": 1000, "output_tokens": 100}
    precision = "Q8_0" if engine == "llama.cpp" else "FP8"
    problem = ServingProblem(**keys, precisions=[precision], pruning="none", batch=CAPS)
    limits = tuple(problem.parse_limits(where))
    answer = solve(problem, Need(problem.metrics["replicas"], False, limits))
    replicas = int(answer.value(problem.metrics["replicas"]))
    assert answer.is_met
    assert replicas > 1

    for cap in CAPS:
        by_hand = ms.estimate(**keys, precision=precision, batch=cap, replicas=replicas - 1)
        assert not by_hand.feasible or by_hand.missed_limits(limits), cap
