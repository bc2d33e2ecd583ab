import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.errors import InputError
from moosearch.search.budget import Budget, parse_budget
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.search.need import Limit, overridden, parse_limit

METRICS = {metric.name: metric for metric in standard_metrics("kl")}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("latency <= 3s", 3000),
        ("Latency<=250", 250),
        ("latency \u2264 1.5 min", 90_000),
        ("memory <= 24GiB", 25.769803776),
        ("size < 500 mb", 0.5),
        ("accuracy >= 97 %", 97),
        ("accuracy => 97,5", 97.5),
        ("energy <= 1Wh", 3600),
        ("energy <= 5 J/request", 5),
        ("cost <= $20", 20),
        ("throughput > 1e2 req/s", 100),
        ("usd-per-hour <= 2 USD/h", 2),
    ],
)
def test_limits_convert_their_units(text, value):
    assert parse_limit(text, METRICS).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("latncy <= 3s", 'Did you mean "latency"'),
        ("latency <= 3GB", "does not fit here"),
        ("latency = 3s", "not a limit"),
        ("1 <= size <= 2", "not a limit"),
        ("accuracy >= 120", "from 0 to 100"),
        ("accuracy >= 0.97", "in percent. Write 97"),
        ("hardware == a10", "fixed by its key in the config"),
        ("memory <= -1", "negative"),
        ("memory <= 24Gb", "gigabits"),
        ("size <= nan", "not a number"),
        ("size <= 1e999", "not a finite"),
        ("latency <= 1,500", "thousands"),
        ("kl <= 1s", "no unit"),
    ],
)
def test_a_bad_limit_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_limit(text, METRICS)


@given(st.sampled_from(list(METRICS)), st.sampled_from(["<=", ">=", "<", ">"]), st.floats(0, 100))
def test_a_printed_limit_reads_back_exactly(name, operator, value):
    limit = Limit(METRICS[name], operator, value)
    assert parse_limit(str(limit), METRICS) == limit


@given(st.text("0123456789.,:e+- <>=smhGBsizevals$", max_size=14), st.sampled_from(["", "size <= "]))
def test_no_text_crashes_a_parser(text, start):
    for parse in (
        lambda: parse_limit(start + text, METRICS).value,
        lambda: min(vars(parse_budget(text)).values()),
    ):
        try:
            value = parse()
        except InputError:
            continue
        assert 0 <= value < math.inf


def test_only_a_strict_limit_excludes_its_own_value_and_a_blank_meets_none():
    values = np.array([5.0, np.nan])
    assert (parse_limit("cost <= 5", METRICS).excess(values) <= 0).tolist() == [True, False]
    assert (parse_limit("cost < 5", METRICS).excess(values) <= 0).tolist() == [False, False]


def test_a_limit_on_the_loss_replaces_the_floor_and_a_ceiling_does_not():
    floor, loss, ceiling = (parse_limit(t, METRICS) for t in ("accuracy >= 80", "kl <= 1", "accuracy <= 99"))
    assert overridden([floor], [loss]) == (loss,)
    assert overridden([floor], [ceiling]) == (ceiling, floor)


@pytest.mark.parametrize(
    ("value", "budget"),
    [
        ("2s", Budget(2)),
        ("99:00:00", Budget(356_400)),
        ("1h30m", Budget(5400)),
        ("500ms", Budget(0.5)),
        ("1e6evals", Budget(evaluations=10**6)),
        ("100,000 Evaluations", Budget(evaluations=10**5)),
        ({"Time": "2h", "evaluations": 1e6}, Budget(7200, 10**6)),
    ],
)
def test_budgets(value, budget):
    assert parse_budget(value) == budget == parse_budget(budget.to_config())


@given(st.integers(0, 999), st.integers(0, 59), st.integers(1, 59))
def test_both_spellings_of_a_duration_agree(hours, minutes, seconds):
    expected = Budget(3600 * hours + 60 * minutes + seconds)
    assert parse_budget(f"{hours}:{minutes:02}:{seconds:02}") == expected
    assert parse_budget(f"{hours}h {minutes}min {seconds}s") == expected


@pytest.mark.parametrize(
    "value", [30, "0s", "-5s", "1.5evals", "0evals", "10 parsecs", "1:30", {}, {"tme": "1s"}]
)
def test_bad_budgets_are_refused(value):
    with pytest.raises(InputError):
        parse_budget(value)


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("usd_per_hour <= $2/h", "usd_per_hour", 2),
        ("$/h < 2 USD per hour", "usd_per_hour", 2),
        ("tokens/s >= 20", "tokens_per_second", 20),
        ("tokens_per_second >= 20 tok/s", "tokens_per_second", 20),
        ("usd_per_month <= $900/month", "usd_per_month", 900),
    ],
)
def test_rates_are_read_as_people_write_them(text, name, value):
    units = {"usd_per_hour": "USD/h", "tokens_per_second": "tokens/s", "usd_per_month": "USD/month"}
    metrics = {name: Metric(name, unit) for name, unit in units.items()}
    limit = parse_limit(text, metrics)
    assert (limit.metric.name, limit.value) == (name, value)
    with pytest.raises(InputError, match="does not fit"):
        parse_limit("usd_per_hour <= $2/month", metrics)
