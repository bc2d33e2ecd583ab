import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.simulators.placement.costs import Costs


def evaluate(simulator, *placements):
    device = np.array(placements)
    return simulator.evaluate(device, np.zeros_like(device), np.zeros((len(device), 0), dtype=int))


def test_a_chain_by_hand(toy):
    simulator = toy(
        [[5, 1], [7, 2], [3, 4]],
        watts=[10, 100],
        held=[1, 2, 4],
        prices=[1, 3],
        idle_w=2,
        message_bytes=[0.1, 0.2, 0.3, 0.4],
        working_bytes=[8, 16, 32, 0],
        runtime_bytes=[100, 200],
    )
    outcome = evaluate(simulator, [1, 1, 0], [0, 0, 0])
    assert outcome.latency_s == pytest.approx([0.1 + 1 + 2 + 0.3 + 3, 15])
    assert outcome.transfer_s == pytest.approx([0.4, 0])
    assert outcome.busy_s[0] == pytest.approx([3.3, 3.1])
    assert outcome.memory_bytes.tolist() == [[4 + 32 + 100, 3 + 16 + 200], [7 + 32 + 100, 0]]
    assert outcome.joules == pytest.approx([3 * 100 + 3 * 10 + 6.4 * 4, 150 + 15 * 2])
    assert outcome.usd_per_hour.tolist() == [4, 1]


def test_the_slowest_device_paces_a_pipeline(toy):
    seconds = [[5, 1], [3, 4]]
    assert evaluate(toy(seconds), [1, 0]).interval_s == [4]
    assert evaluate(toy(seconds, pipeline=True), [1, 0]).interval_s == [3]


def test_an_activation_goes_once_to_each_device_and_through_the_host(toy):
    simulator = toy(np.zeros((4, 3)), edges=[(0, 0, 1), (0, 0, 2), (0, 0, 3)], message_bytes=1)
    outcome = evaluate(simulator, [0, 1, 0, 1], [0, 1, 2, 1], [1, 2, 2, 2], [1, 1, 1, 1])
    assert outcome.transfer_s.tolist() == [1, 2, 2, 0]


def test_overflow_and_forbidden_devices_are_violations(toy):
    allowed = np.ones((2, 2, 1), dtype=bool)
    allowed[0, 0] = False
    simulator = toy(np.ones((2, 2)), held=[4, 2], capacity=[10, 4], allowed=allowed)
    assert evaluate(simulator, [1, 0], [1, 1], [0, 1]).violation.tolist() == [0, 0.5, 0.5]


def test_an_unknown_price_matters_only_where_the_device_is_used(toy):
    prices = evaluate(toy(np.ones((1, 2)), prices=[1, np.nan]), [0], [1]).usd_per_hour
    assert prices[0] == 1
    assert np.isnan(prices[1])


@given(st.integers(0, 10**6))
def test_latency_equals_a_plain_loop_on_any_graph(toy, seed):
    random = np.random.default_rng(seed)
    layers, devices = random.integers(2, 9), random.integers(2, 5)
    seconds, sizes = random.random((layers, devices)), random.random(layers)
    edges = [
        (a, a, b) for a in range(layers) for b in range(a + 1, layers) if b == a + 1 or random.random() < 0.5
    ]
    simulator = toy(seconds, edges=edges, message_bytes=[sizes[a] for a, _, _ in edges])
    device = random.integers(devices, size=layers)
    copies = {(a, device[b]) for a, _, b in edges if device[a] != device[b]}
    legs = sum(sizes[a] * (int(device[a] > 0) + int(target > 0)) for a, target in copies)
    outcome = evaluate(simulator, device)
    assert outcome.latency_s[0] == pytest.approx(seconds[np.arange(layers), device].sum() + legs)
    assert outcome.busy_s.sum() == pytest.approx(outcome.latency_s[0])


def test_costs_survive_being_stored(toy):
    costs = toy([[5, 1], [3, 4]]).costs
    restored = Costs.from_arrays(costs.to_arrays())
    assert restored.removing_level == -1
    assert restored.blocks_in_order is False
    assert (restored.seconds == costs.seconds).all()


def test_a_streamed_pass_copies_to_the_first_accelerator_only_while_that_is_in_use(toy):
    simulator = toy(
        np.zeros((2, 3)), streamed_bytes=[[1, 10, 100]], can_stream=[True, True, False], copying_w=2
    )
    outcome = evaluate(simulator, [0, 1], [1, 1], [0, 2], [0, 0])
    # The host's layer runs on the first accelerator, so the input crosses the link and its result does not.
    assert outcome.transfer_s.tolist() == [1 + 100, 1 + 100, 10 + 100, 0]
    assert outcome.joules == pytest.approx(2 * outcome.transfer_s)
