"""The errors of speed and memory in a serving design's chance, at a fixed batch and under traffic."""

from dataclasses import replace

import numpy as np
import pytest

import moosearch as ms
from moosearch.search.metrics import Metric
from moosearch.search.need import Limit
from moosearch.simulators.queueing.errors import QUEUE_ERRORS, QueueError, time_uncertainties, times_by_speed
from moosearch.uncertainty import Uncertainty
from moosearch_problems.serving.problem import ServingProblem
from moosearch_problems.serving.traffic.space import with_spare

HOST = {"memory_gib": 64, "bandwidth_gb_s": 89.6, "fp16_tflops": 2.3, "tdp_w": 170}
CHAT = {"requests_per_second": 40, "prompt_tokens": {"mean": 1000, "p99": 4000}, "output_tokens": 100}


def at_most(name, value):
    return Limit(Metric(name), "<=", value)


def random_designs(model, count):
    options = model.space.options
    genes = np.random.default_rng(0).integers(options, size=(count, len(options)))
    return model.space.canonical(genes.astype(np.int16))


@pytest.fixture(scope="module")
def fixed():
    hardware = ["rtx-4090", "rx-7900-xtx", "a10"]
    return ServingProblem(model="llama-3.2-1b", hardware=hardware, host=HOST).formulation.model


@pytest.fixture(scope="module", params=["vllm", "llama.cpp"])
def under_traffic(request):
    keys = {"model": "llama-3.1-8b", "engine": request.param, "hardware": ["l40s", "h100-sxm"]}
    return ServingProblem(**keys, traffic=CHAT, batch=[4, 32, 128]).formulation.model


def test_every_design_has_one_of_the_possible_errors_of_its_batch(fixed):
    genes = random_designs(fixed, 60)
    points, found = fixed.space.additive.points(genes), fixed.errors.uncertainties(genes)
    for row, batch in enumerate(fixed.space.additive.loads[points.load]):
        for possible in (fixed.errors.possible, fixed.errors.possible_between(batch, batch)):
            for name in ("latency", "ttft_ms", "tokens_per_second", "energy", "memory"):
                cases = possible[name].ratio_at(1.0)[:, points.deployment[row]]
                assert np.isclose(cases, found[name].ratio_at(1.0)[row]).any(), name


def test_measuring_the_speed_narrows_only_the_times(fixed):
    genes = random_designs(fixed, 30)
    before = fixed.errors.uncertainties(genes)
    after = replace(fixed.errors, measured={"speed"}).uncertainties(genes)
    assert (after["latency"].high < before["latency"].high).all()
    assert (after["latency"].high < 1.25).all()
    assert (after["kl"].high == before["kl"].high).all()


@pytest.mark.parametrize(
    ("model", "devices", "engine", "allowance_mib"),
    [
        ("llama-3.2-1b", 1, "llama.cpp", 256),
        ("llama-3.1-70b", 1, "llama.cpp", 256),
        ("llama-3.1-70b", 4, "vllm", 4096),
    ],
)
def test_only_the_runtimes_allowance_errs_in_the_memory(model, devices, engine, allowance_mib):
    keys = {"model": model, "engine": engine, "hardware": "h200", "devices": devices, "batch": 1}
    cost_model = ServingProblem(**keys).formulation.model
    estimate = cost_model.estimate(random_designs(cost_model, 1))
    low, high = np.ravel(estimate.intervals()["memory"]) - estimate.nominal("memory")
    assert (low, high) == pytest.approx(np.array([-0.3, 1.0]) * allowance_mib * 2**20 / 1e9)


def test_a_design_that_just_fits_on_paper_fits_half_of_the_time(fixed):
    genes = random_designs(fixed, 1).repeat(3, axis=0)
    estimate = fixed.estimate(genes)
    allowance = estimate.uncertainties["memory_share"].erring
    at_the_edge = replace(estimate, values=estimate.values | {"memory_share": 1 - allowance * [0, 1, 10]})
    assert at_the_edge.probability([]) == pytest.approx([0.5, 0.9, 1.0], abs=1e-3)


@pytest.mark.parametrize("engine", ["vllm", "llama.cpp"])
def test_a_slower_machine_lengthens_waits_as_the_queue_does(engine):
    """With a cap of one, constant requests and Poisson arrivals, this is the M/D/1 queue."""
    traffic = {"requests_per_second": 0.5, "prompt_tokens": 500, "output_tokens": 50}
    keys = {"model": "llama-3.1-8b", "engine": engine, "hardware": "l40s", "batch": 1, "traffic": traffic}
    model = ServingProblem(**keys).formulation.model
    queue = model.space.fleet.queue(model.space.sized(random_designs(model, 1)))
    # A fraction of a replica puts the load at just 0.8.
    replicas = 0.5 / queue.capacity_per_s / 0.8
    speed = Uncertainty("time", np.array([0.9]), np.array([1.15]), middle=np.ones(1))
    exact_queue = dict.fromkeys(QUEUE_ERRORS, QueueError(0.0, 0.0))
    found = time_uncertainties(times_by_speed(queue, replicas, speed, speed), exact_queue)

    def stay(slower):
        load = 0.8 * slower
        return slower * (1 + load / (2 * (1 - load)))

    assert found["latency"].high == pytest.approx(stay(1.15) / stay(1), rel=0.02)
    assert found["latency"].low == pytest.approx(stay(0.9) / stay(1), rel=0.02)


def test_a_fleet_that_is_nearly_full_is_not_sure_to_keep_up(under_traffic):
    genes = random_designs(under_traffic, 400)
    genes[:, -1] = 0
    estimate = under_traffic.estimate(genes)
    is_nearly_full = estimate.nominal("utilization") > 0.98
    assert is_nearly_full.any()
    assert estimate.probability([at_most("latency", 1e9)])[is_nearly_full].max() < 0.8


def test_the_requirements_hold_when_only_the_columns_are_given(under_traffic):
    genes = random_designs(under_traffic, 100)
    values = under_traffic.measure(genes)
    whole = under_traffic.estimate(genes, values)
    of_columns = under_traffic.estimate(genes, {name: values[name] for name in under_traffic.metrics})
    assert {limit.metric.name for limit in of_columns.requirements} == {"memory_share", "utilization"}
    assert of_columns.probability([]) == pytest.approx(whole.probability([]))
    alone = under_traffic.estimate(genes[7:8])
    assert alone.quantile("ttft_p99_ms", 0.9) == pytest.approx(whole.quantile("ttft_p99_ms", 0.9)[7])


def test_more_replicas_never_lower_the_chance(under_traffic):
    plans, spares = random_designs(under_traffic, 12)[:, :-1], np.arange(12)
    genes = with_spare(plans.repeat(len(spares), axis=0), np.tile(spares, len(plans)))
    estimate = under_traffic.estimate(genes)
    assert (np.diff(estimate.nominal("replicas").reshape(len(plans), -1)) > 0).all()
    rises = 0
    for name in ("ttft_ms", "ttft_p99_ms", "tpot_ms", "latency", "latency_p99_ms"):
        for value in np.quantile(estimate.nominal(name), [0.2, 0.5, 0.8]):
            steps = np.diff(estimate.probability([at_most(name, value)]).reshape(len(plans), -1))
            assert steps.min() > -1e-9, name
            rises += (steps > 0.05).sum()
    assert rises > 50


def test_a_loose_limit_does_not_hide_the_risk_of_falling_behind():
    """Waits that are 22 % longer would still meet this limit, but a slower card never catches up."""
    keys = {"model": "llama-3.1-8b", "engine": "vllm", "hardware": "l40s", "precision": "FP8"}
    capacity = ms.estimate(**keys, traffic={"requests_per_second": 1}).throughput
    limit = at_most("latency", 60_000)
    chances = []
    for utilization in (0.5, 0.985):
        design = ms.estimate(**keys, traffic={"requests_per_second": utilization * capacity})
        assert 1.22 * design.latency < limit.value
        chances.append(design.estimate.probability([limit]).item())
    assert chances[0] > 0.99
    assert chances[1] < 0.75
