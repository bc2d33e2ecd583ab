import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moosearch.errors import InputError
from moosearch.simulators.placement import constructions
from moosearch.simulators.placement.plans import FixedPlans
from moosearch.simulators.placement.strategies import STRATEGIES, Placer, Weights


def placer(simulator, weights=None):
    formats = np.zeros((1, simulator.costs.layer_count), dtype=int)
    return Placer(FixedPlans.of(simulator, formats, np.zeros((1, 0), dtype=int)), weights or Weights())


def place(simulator, strategy, weights=None):
    return placer(simulator, weights).place(strategy)[0].tolist()


def random_case(toy, seed, layers, devices=3, **changes):
    random = np.random.default_rng(seed)
    held = random.integers(1, 10, layers)
    keys = {
        "watts": random.uniform(1, 10, devices),
        "held": held,
        "capacity": [1e3, *(held.sum() * random.uniform(0.2, 0.9, devices - 1))],
        "prices": random.uniform(1, 5, devices).tolist(),
        "message_bytes": random.random(layers + 1),
        "flops": 10 ** random.uniform(5, 9, layers),
        "recorded": random.random((layers, 1)).repeat(devices, axis=1) < 0.4,
    }
    seconds = random.uniform(0.2, 2, (layers, devices)) * np.array([4, 1, 1.5][:devices])
    return toy(seconds, **keys | changes)


def test_the_named_rules(toy):
    simulator = toy(np.ones((5, 3)), capacity=[9, 2, 1])
    assert place(simulator, "cpu-only") == [0, 0, 0, 0, 0]
    assert place(simulator, "gpu-preferred") == [1, 1, 2, 0, 0]
    assert place(simulator, "round-robin") == [0, 1, 2, 0, 1]


def test_the_first_or_last_layers_form_one_run(toy):
    simulator = toy(np.ones((5, 2)), held=[2, 2, 5, 1, 3], capacity=[99, 5])
    assert place(simulator, "first-n") == [1, 1, 0, 0, 0]
    assert place(simulator, "last-n") == [0, 0, 0, 1, 1]
    assert place(simulator, "gpu-preferred") == [1, 1, 0, 1, 0]
    assert place(toy(np.ones((3, 2))), "last-n") == [1, 1, 1]


def test_cpu_only_does_not_spill(toy):
    assert place(toy(np.ones((3, 2)), capacity=[1, 9]), "cpu-only") == [0, 0, 0]


def test_auto_keeps_small_and_unsuited_layers_on_the_host(toy):
    simulator = toy(
        [[1, 5, 5], *[[1, 1, 1]] * 5],
        flops=[1e6, 1e6 - 1, 1e9, 1e9, 1e9, 1e9],
        activation_bytes=[2**20, 1e7, 2**20 - 2, 1e7, 1e7, 1e7],
        suits_gpu=[True, True, True, False, True, True],
    )
    assert place(simulator, "auto") == [1, 0, 0, 0, 2, 2]


def test_load_balanced_counts_the_layer_itself(toy):
    assert place(toy([[2.5, 1]] * 4), "load-balanced") == [1, 1, 0, 1]


def test_memory_aware_evens_out_shares_where_there_is_room(toy):
    assert place(toy(np.ones((4, 2)), held=[2, 1, 1, 3], capacity=[10, 4]), "memory-aware") == [0, 1, 0, 1]
    assert place(toy(np.ones((2, 2)), held=[2, 5], capacity=[10, 4]), "memory-aware") == [0, 0]


def test_learned_carries_records_over_to_layers_that_performance_has_not_seen(toy):
    # The GPU takes 1 s to launch and the host 1 s for each GFLOP. The last two estimates say otherwise.
    simulator = toy(
        [[0.1, 1], [10, 1], [9, 1], [1, 9]],
        flops=[1e8, 1e10, 2e8, 5e9],
        recorded=[[True, True], [True, True], [False, False], [False, False]],
    )
    assert place(simulator, "performance") == [0, 1, 1, 1]
    assert place(simulator, "learned") == [0, 1, 0, 1]


def test_predictive_looks_exactly_one_layer_ahead(toy):
    edges = [(index, index - 1, index) for index in range(3)]
    # Moving early, while the activation is small, pays at the next layer. Two layers on, it is not seen.
    assert place(toy([[1, 2], [9, 1], [1, 1]], edges=edges, message_bytes=[1, 20, 20]), "predictive") == [
        1,
        1,
        1,
    ]
    far = toy([[1, 2], [1, 1], [9, 1]], edges=edges, message_bytes=[1, 20, 20])
    assert (place(far, "predictive"), place(far, "latency")) == ([0, 0, 0], [1, 1, 1])


def test_latency_throughput_and_energy_each_get_their_own(toy):
    simulator = toy([[3, 2]] * 2, watts=[1, 10])
    assert place(simulator, "latency") == [1, 1]
    assert sorted(place(simulator, "throughput")) == [0, 1]
    assert place(simulator, "energy") == [0, 0]


@pytest.mark.parametrize("layers", [2, 40])
def test_the_weights_change_the_answer(toy, layers):
    simulator = toy([[4, 1, 3]] * layers, watts=[10, 100, 1], prices=[1, 50, 20])
    assert place(simulator, "multi-objective", Weights(1, 0, 0)) == [1] * layers
    assert place(simulator, "multi-objective", Weights(0, 1, 0)) == [2] * layers
    assert place(simulator, "multi-objective", Weights(0, 0, 1)) == [0] * layers


@pytest.fixture(scope="module")
def answers(toy):
    placers = [placer(random_case(toy, seed, 7)) for seed in range(6)]
    return {strategy: [each.place(strategy).tolist() for each in placers] for strategy in STRATEGIES}


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(STRATEGIES, 2)))
def test_each_pair_of_strategies_differs(answers, first, second):
    assert answers[first] != answers[second]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([5, 20]), st.booleans())
def test_every_strategy_keeps_to_memory_and_to_preferred_devices(toy, seed, layers, pipeline):
    allowed = np.ones((layers, 3, 1), dtype=bool)
    allowed[0], allowed[3] = [[False], [False], [True]], [[True], [False], [False]]
    held = [1, *np.random.default_rng(seed).integers(1, 10, layers - 1)]
    keys = {"allowed": allowed, "held": held, "working_bytes": [0, *held], "pipeline": pipeline}
    each = placer(random_case(toy, seed, layers, **keys))
    for strategy in STRATEGIES:
        device = each.place(strategy)
        assert device[0, [0, 3]].tolist() == [2, 0], strategy
        assert each.plans.evaluate(device[None]).violation == 0, strategy


def brute_force_seconds(plans):
    layers, _, devices = plans.seconds.shape
    outcome = plans.evaluate(np.array(list(itertools.product(range(devices), repeat=layers)))[:, None])
    return outcome.latency_s[outcome.violation == 0].min()


def test_without_enumeration_latency_is_exact_on_a_chain_that_fits_and_near_otherwise(toy, monkeypatch):
    monkeypatch.setattr(constructions, "MOST_ENUMERATED", 1)

    def excess(seed, **changes):
        each = placer(random_case(toy, seed, 8, **changes))
        return (
            each.plans.evaluate(each.place("latency")[None]).latency_s[0] / brute_force_seconds(each.plans)
            - 1
        )

    assert max(excess(seed, capacity=None) for seed in range(10)) == pytest.approx(0, abs=1e-12)
    assert np.median([excess(seed) for seed in range(20)]) < 0.02


def test_plans_placed_together_get_what_each_gets_alone(toy):
    simulator = random_case(toy, 1, 20)
    formats = np.zeros((3, 20), dtype=int)
    together = Placer(FixedPlans.of(simulator, formats, np.zeros((3, 0), dtype=int)), Weights())
    for strategy in STRATEGIES:
        assert together.place(strategy).tolist() == [place(simulator, strategy)] * 3


def test_a_custom_strategy_sees_load_and_room(toy):
    seen = []

    def roomiest(layer, devices):
        seen.append((layer.name, layer.operation, [(d.kind, d.load_s, d.free_bytes) for d in devices]))
        return max(devices, key=lambda device: device.free_bytes)

    each = placer(toy([[4, 1]] * 2, held=[3, 3], capacity=[8, 10]))
    assert each.place_custom(roomiest, ["x", "y"], ["Conv", "Gemm"]).tolist() == [[1, 0]]
    assert seen[1] == ("y", "Gemm", [("cpu", 0, 5), ("gpu", 1, 4)])
    with pytest.raises(InputError, match='layer "x": unknown device "tpu"'):
        each.place_custom(lambda layer, devices: "tpu", ["x", "y"], ["Conv", "Gemm"])
