"""GuideLLM's reports, and open-loop runs, as measurements."""

import json

import pytest

from moosearch.errors import InputError
from moosearch.simulators.calibration.readers.sources import read_measurements
from moosearch.simulators.calibration.setups import Setups

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
MEANS = {
    "prompt_token_count": 500,
    "output_token_count": 200,
    "time_to_first_token_ms": 40,
    "time_per_output_token_ms": 10.15,
    "inter_token_latency_ms": 10,
    "requests_per_second": 4,
}


def benchmark(kind, *, is_of_2025=False):
    metrics, totals = {key: {"successful": {"mean": mean}} for key, mean in MEANS.items()}, {"successful": 90}
    config = {"strategy": {"type_": kind}}
    if is_of_2025:
        return {
            "args": config,
            "worker": {"backend_model": MODEL},
            "metrics": metrics,
            "request_totals": totals,
        }
    return {"config": config | {"backend": {"model": MODEL}}, "metrics": metrics | {"request_totals": totals}}


def read(tmp_path, text):
    (tmp_path / "benchmarks").write_text(text)
    found = read_measurements(tmp_path / "benchmarks", Setups(tmp_path, hardware=["h100-sxm"]))
    return [(own.quantity, own.value, own.deployment.batch, own.workload.prompt_tokens) for own in found]


@pytest.mark.parametrize("is_of_2025", [False, True])
def test_each_strategy_gives_its_concurrency(tmp_path, is_of_2025):
    runs = [benchmark(kind, is_of_2025=is_of_2025) for kind in ("synchronous", "constant", "poisson")]
    # Little's law: 4 requests a second, for 2 seconds each, are 8. A Poisson arrival finds those 8 there.
    assert read(tmp_path, json.dumps({"benchmarks": runs})) == [
        ("decode", 10, 1, 500),
        ("prefill", 40, 1, 500),
        ("decode", 10, 8, 500),
        ("decode", 10, 9, 500),
    ]


def test_its_table_reads_like_its_json_but_for_rows_that_are_out_of_line(tmp_path):
    lines = [
        "Run Info,Benchmark,Request Counts,Time to First Token,Inter Token Latency,Server Throughput,"
        "Token Metrics,Token Metrics",
        "Backend,Strategy,Successful,Successful ms,Successful ms,Successful Requests/Sec,"
        "Successful Input Tokens,Successful Output Tokens",
        ",,,Mean,Mean,Mean,Mean,Mean",
        f'"{{""model"": ""{MODEL}""}}",constant,90,40,10,4,500,200',
        # Unfinished requests add columns among the others, here a time to the first token of 95 ms.
        f'"{{""model"": ""{MODEL}""}}",constant,90,40,95,10,4,500,200',
    ]
    assert read(tmp_path, "\n".join(lines)) == [("decode", 10, 8, 500)]
    from_a_spreadsheet = ["A sweep", *(line.replace(",", ";") + ";;" for line in lines), ";;;"]
    assert read(tmp_path, "\n".join(from_a_spreadsheet).replace(";10;", ";10,0;")) == [("decode", 10, 8, 500)]


def test_a_report_without_its_metrics_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a whole GuideLLM report"):
        read(tmp_path, '{"benchmarks": [{"config": {}}]}')
