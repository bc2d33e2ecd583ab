"""The key ``traffic``."""

import numpy as np
import pytest

from moosearch.design.traffic_keys import TrafficKeys
from moosearch.errors import InputError
from moosearch.inputs.schema import validate


def traffic(keys):
    return validate(TrafficKeys, keys).traffic(512, 256)


def test_the_requests_have_the_stated_statistics():
    keys = {
        "requests_per_second": 20,
        "arrivals": {"burstiness": 2},
        "prompt_tokens": {"mean": 2000, "p99": 8000},
    }
    requests = traffic(keys | {"output_tokens": {"min": 5, "max": 8}}).requests
    gaps = np.diff(requests.arrival_s)
    assert (gaps.mean(), gaps.std()) == pytest.approx((1, 2), rel=0.01)
    prompts = requests.prompt_tokens
    assert (prompts.mean(), np.quantile(prompts, 0.99)) == pytest.approx((2000, 8000), rel=0.005)
    assert np.bincount(requests.output_tokens.astype(int))[5:].tolist() == [4000] * 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"requests_per_second": None}, "give requests_per_second, or a trace"),
        ({"arrivals": "poison"}, 'Did you mean "poisson"'),
        ({"prompt_tokens": {"mean": 100}}, "give mean and p99"),
        ({"prompt_tokens": {"mean": 100, "p99": 50}}, "p99 must be from the mean"),
        ({"output_tokens": {"min": 9, "max": 3}}, "is above max"),
        ({"output_tokens": 0}, "whole number from 1"),
        ({"shared_prefix_tokens": 600}, "part of the prompt"),
        ({"rate_scale": 2}, "needs a trace"),
        ({"trace": "a.csv", "arrivals": "even"}, "set by the trace"),
    ],
)
def test_a_slip_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        traffic({"requests_per_second": 1} | keys)
