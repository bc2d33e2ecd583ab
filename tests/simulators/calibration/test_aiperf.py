"""AIPerf's summaries, as measurements."""

import json

import pytest

from moosearch.errors import InputError
from moosearch.simulators.calibration.readers.sources import read_measurements
from moosearch.simulators.calibration.setups import Setups

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
#: Four requests a second that take 2.03 s each: eight are in flight.
TABLE = """\
Metric,avg,min,max,sum,p50
Input Sequence Length (tokens),500.00,500.00,500.00,45000.00,500.00
Inter Token Latency (ms),10.00,9.00,11.00,900.00,10.00
Output Sequence Length (tokens),200.00,200.00,200.00,18000.00,200.00
Output Token Throughput Per User (tokens/sec/user),100.00,91.00,111.00,9000.00,100.00
Request Latency (ms),2030.00,1900.00,2200.00,182700.00,2030.00
Time to First Token (ms),40.00,30.00,50.00,3600.00,40.00

Metric,Value
Output Token Throughput (tokens/sec),800.00
Request Count,90.00
Request Throughput (requests/sec),4.00
Total Input Sequence Length (tokens),45000.00
"""


def summary(requests_per_second=4.0, **others):
    means = {
        "request_throughput": ("requests/sec", requests_per_second),
        "request_latency": ("ms", 2030),
        "request_count": ("requests", 90),
        "time_to_first_token": ("ms", 40),
        "inter_token_latency": ("ms", 10),
        "input_sequence_length": ("tokens", 500),
        "output_sequence_length": ("tokens", 200),
    }
    return json.dumps({name: {"unit": unit, "avg": mean} for name, (unit, mean) in means.items()} | others)


def in_phases(*phases, **others):
    return {"models": {"items": [{"name": MODEL}]}, "phases": list(phases)} | others


def read(tmp_path, text, model=None):
    (tmp_path / "summary").write_text(text)
    found = read_measurements(tmp_path / "summary", Setups(tmp_path, model, ["h100-sxm"]))
    return [
        (entry.quantity, entry.value, entry.deployment.batch, entry.workload.prompt_tokens) for entry in found
    ]


@pytest.mark.parametrize(
    "text",
    [
        summary(),
        summary(inter_token_latency={"unit": "sec", "avg": 0.01}),
        TABLE,
        "A run\n" + TABLE.replace(",", ";").replace(".", ","),
    ],
)
def test_the_batch_follows_from_littles_law(tmp_path, text):
    assert read(tmp_path, text, MODEL) == [("decode", 10, 8, 500)]


def test_one_request_at_a_time_gives_the_prefill_too(tmp_path):
    assert read(tmp_path, summary(0.49), MODEL) == [("decode", 10, 1, 500), ("prefill", 40, 1, 500)]


WARM_UP = {"name": "warmup", "type": "concurrency", "concurrency": 1}
CLOSED = {"name": "profiling", "type": "concurrency", "concurrency": 10}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (in_phases(WARM_UP, CLOSED), [("decode", 10, 10, 500)]),
        # A Poisson arrival finds the eight there.
        (in_phases({"name": "profiling", "type": "poisson", "rate": 4}), [("decode", 10, 9, 500)]),
        (
            in_phases(CLOSED, datasets=[{"prefix_prompts": {"shared_system_length": 300}}]),
            [("decode", 10, 10, 200)],
        ),
        (in_phases(CLOSED, CLOSED), []),
        ({"endpoint": {"model_names": [MODEL]}, "loadgen": {"concurrency": 10}}, [("decode", 10, 10, 500)]),
    ],
)
def test_its_config_gives_the_model_and_the_load(tmp_path, config, expected):
    assert read(tmp_path, summary(input_config=config)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (summary(), "--model"),
        (summary(request_count=None), "no request_count"),
        (summary(request_count={"unit": "requests"}), "request_count needs a number"),
        (TABLE.replace("10.00,9.00", "fast,9.00"), 'line 3: "fast"'),
        (TABLE + TABLE, "one summary in a file"),
    ],
)
def test_a_summary_that_cannot_be_used_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
