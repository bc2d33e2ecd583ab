"""The bill over a day, for each kind of token and beside an API, against hand calculations."""

import math

import numpy as np
import pytest

import moosearch as ms
from moosearch.design.autoscaling import Autoscaling
from moosearch.search.need import Limit
from moosearch.views.answer_text import bill_sentences
from moosearch_problems import ServingProblem

SETUP = {
    "model": "llama-3.1-8b",
    "engine": "vllm",
    "hardware": "h100-sxm",
    "pricing": {"usd_per_hour": {"h100-sxm": 2.0}},
}
#: Twelve quiet hours at a quarter of the rate, eleven at the rate, and one at twice the rate.
HOURLY = [0.25] * 12 + [1] * 11 + [2]
TRAFFIC = {"requests_per_second": 50, "prompt_tokens": 1000, "output_tokens": 200}
API = {"input": 0.5, "output": 2.0}
SECONDS_IN_A_MONTH = 730 * 3600


def estimate(traffic=None, **keys):
    return ms.estimate(**SETUP, precision="FP8", traffic=TRAFFIC | (traffic or {}), **keys)


def test_a_fixed_fleet_is_timed_in_the_busiest_hour_and_billed_over_the_day():
    day = estimate({"hourly": HOURLY}, replicas=10)
    busiest_hour = estimate({"requests_per_second": 100}, replicas=10)

    assert day.ttft_p99_ms == busiest_hour.ttft_p99_ms
    assert day.utilization == pytest.approx(busiest_hour.utilization)
    assert day.usd_per_month == pytest.approx(10 * 2.0 * 730)
    requests_in_a_day = 50 * 3600 * (3 + 11 + 2)
    assert day.cost == pytest.approx(10 * 2.0 * 24 / requests_in_a_day * 1e6)


def test_scaled_replicas_follow_the_hour_and_keep_its_times():
    day = estimate({"hourly": HOURLY}, replicas=10, autoscale=True)

    assert day.replicas_by_hour == [2] * 12 + [5] * 11 + [10]
    assert day.usd_per_month == pytest.approx((24 + 55 + 10) / 24 * 2.0 * 730)
    assert "from 2 to 10" in " ".join(bill_sentences(day))
    quiet_hour = estimate({"requests_per_second": 12.5}, replicas=2)
    assert quiet_hour.tpot_p99_ms <= day.tpot_p99_ms


def test_a_long_trace_has_hours_of_its_own(tmp_path):
    # Three hours, at one request in 8, 2 and 4 seconds.
    arrivals = np.concatenate([3600 * hour + np.arange(0, 3600, gap) for hour, gap in enumerate([8, 2, 4])])
    trace = tmp_path / "trace.csv"
    trace.write_text("time_s,prompt_tokens,output_tokens\n" + "".join(f"{at},100,10\n" for at in arrivals))
    keys = SETUP | {"precision": "FP8", "replicas": 7, "autoscale": True}

    design = ms.estimate(**keys, traffic=str(trace))

    assert design.replicas_by_hour == [2, 7, 4]
    assert design.usd_per_month == pytest.approx(13 / 3 * 2.0 * 730)
    with pytest.raises(ms.InputError, match="hours of its own"):
        ms.estimate(**keys, traffic={"trace": str(trace), "hourly": HOURLY})


def test_steady_traffic_has_nothing_to_scale_to():
    design = estimate(replicas=4, autoscale=True)

    assert design.usd_per_month == pytest.approx(4 * 2.0 * 730)
    assert "autoscale changes nothing" in " ".join(design.warnings)


def test_the_api_costs_as_much_as_the_design_at_the_break_even_rate():
    design = estimate({"hourly": HOURLY}, replicas=10, api_price=API)

    usd_per_request = (1000 * 0.5 + 200 * 2.0) / 1e6
    assert design.api_usd_per_month == pytest.approx(50 * 16 / 24 * SECONDS_IN_A_MONTH * usd_per_request)
    at_break_even = design.break_even_requests_per_second * SECONDS_IN_A_MONTH * usd_per_request
    assert at_break_even == pytest.approx(design.usd_per_month)
    assert "more than the design can serve" not in " ".join(bill_sentences(design))
    cheap_api = estimate(replicas=10, api_price={"input": 0, "output": 0.001})
    assert "more than the design can serve" in " ".join(bill_sentences(cheap_api))


def test_an_api_may_charge_less_for_repeated_input():
    design = estimate({"cached_share": 0.6}, replicas=10, api_price=API | {"cached_input": 0.05})

    usd_per_request = (400 * 0.5 + 600 * 0.05 + 200 * 2.0) / 1e6
    assert design.api_usd_per_month == pytest.approx(50 * SECONDS_IN_A_MONTH * usd_per_request)


def test_spare_copies_for_a_demand_count_in_the_break_even_rate(tmp_path):
    keys = SETUP | {"precisions": "FP8", "requests_per_second": 2000, "api_price": API, "batch": 64}

    design = ms.pick(**keys, minimize="usd_per_month", chance=0.9, out=tmp_path / "run")

    assert design.replicas > math.ceil(2000 / design.throughput)
    assert design.break_even_requests_per_second == pytest.approx(
        2000 * design.usd_per_month / design.api_usd_per_month
    )


@pytest.mark.parametrize("load", [{"traffic": TRAFFIC, "replicas": 4}, {"batch": 32}])
def test_the_prices_of_input_and_output_add_up_to_the_cost(load):
    design = ms.estimate(**SETUP, **load, precision="FP8", prompt_tokens=1000, output_tokens=200)

    input_usd, output_usd = design.usd_per_million_input_tokens, design.usd_per_million_output_tokens
    assert 1000 * input_usd + 200 * output_usd == pytest.approx(design.cost)
    assert 0 < input_usd < output_usd


def test_a_limit_on_the_bill_allows_the_replicas_that_counting_up_does():
    random = np.random.default_rng(0)
    hourly = random.uniform(0, 1, 24).round(2).tolist()
    problem = ServingProblem(**SETUP, precisions="FP8", traffic=TRAFFIC | {"hourly": hourly}, autoscale=True)
    fleet, metric = problem.formulation.space.fleet, problem.metrics["usd_per_month"]
    shares = [factor / max(hourly) for factor in hourly]
    bills = [
        np.mean([max(math.ceil(count * share), 1) for share in shares]) * 1460 for count in range(1, 200)
    ]

    for most_usd in random.uniform(0, 100_000, 30):
        expected = sum(bill <= most_usd for bill in bills)
        assert fleet.most_replicas_within(0, Limit(metric, "<=", most_usd)) == expected


def test_a_pick_pays_less_with_scaling_and_its_stored_run_says_the_same(tmp_path):
    keys = SETUP | {"precisions": "FP8", "traffic": TRAFFIC | {"hourly": HOURLY}, "api_price": API}
    need = {"minimize": "usd_per_month", "where": "tpot_ms <= 15ms", "nominal": True}

    fixed = ms.pick(**keys, **need, out=tmp_path / "fixed")
    scaled = ms.pick(**keys, **need, autoscale=True, out=tmp_path / "scaled")

    assert scaled.replicas == fixed.replicas > 1
    assert scaled.usd_per_month < fixed.usd_per_month
    again = ms.load(tmp_path / "scaled").design(scaled.name)
    assert again.replicas_by_hour == scaled.replicas_by_hour
    assert again.specification.autoscaling == Autoscaling(tuple(np.divide(HOURLY, 2)), is_daily=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"traffic": TRAFFIC | {"hourly": [1, 2]}}, "24 hours from midnight, and has 2"),
        ({"traffic": TRAFFIC | {"hourly": [0] * 24}}, "no hour has any requests"),
        ({"autoscale": True}, 'needs "traffic"'),
        ({"api_price": {"input": 0.5}}, "output"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(ms.InputError, match=message):
        ms.estimate(**SETUP, **keys)
