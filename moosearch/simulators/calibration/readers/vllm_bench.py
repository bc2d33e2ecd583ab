"""The results of ``vllm bench serve --save-result``, as JSON or gathered into a CSV file."""

import re
from dataclasses import replace

from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.errors import InputError
from moosearch.inputs.tables import Table
from moosearch.simulators.calibration.measurements import Measurement
from moosearch.simulators.calibration.readers.speed_table import measurement_of
from moosearch.simulators.calibration.setups import Row, Setups, UnusableRowError, kv_format, rows_of, whole

COLUMNS = ("completed", "total_input_tokens", "total_output_tokens")

#: The benchmark does not know the server's set-up, so these are there only if ``--metadata`` added them.
_DEVICE_KEYS = ("hardware", "device", "gpu")
_DEVICE_COUNT_KEYS = ("tensor_parallel_size", "tp", "devices", "device_count")
_PRECISION_KEYS = ("precision", "format", "quantization")
_TEXTS = ("model_id", "backend", "request_rate", "kv_cache_dtype", *_DEVICE_KEYS, *_PRECISION_KEYS)
_NUMBERS = ("max_concurrency", "mean_ttft_ms", "mean_tpot_ms", "output_throughput", *_DEVICE_COUNT_KEYS)
#: How checkpoints and flags name each format.
_FORMAT_WORDS = {
    "W8A16": r"w8a16|gptq.?int8",
    "W4A16": r"w4a16|awq|gptq|int4",
    "W8A8": r"w8a8(?!.?fp8)|int8",
    "FP8": r"fp8",
}


def read_vllm_bench(table: Table, setups: Setups) -> list[Measurement]:
    return setups.read_each(
        rows_of(table, _TEXTS, _NUMBERS, required=COLUMNS), lambda row: _read_row(row, setups)
    )


def _read_row(row: Row, setups: Setups) -> list[Measurement]:
    texts, numbers = row.texts, row.numbers
    engine = load_engine("tensorrt-llm" if texts["backend"] == "tensorrt-llm" else "vllm")
    if not numbers["completed"]:
        raise UnusableRowError("no request was completed")
    prompt, output = (
        whole(round(numbers[name] / numbers["completed"]), f"{name} for each request", 1)
        for name in COLUMNS[1:]
    )
    stated = next(filter(None, map(texts.get, _PRECISION_KEYS)), "")
    precision = setups.precision or _format_in(stated) or stated or _format_in(texts["model_id"]) or "BF16"
    subject = setups.subject(setups.model_name or texts["model_id"], engine, precision)
    count = next(filter(None, map(numbers.get, _DEVICE_COUNT_KEYS)), setups.devices or 1)
    deployment = Deployment(
        setups.device(next(filter(None, map(texts.get, _DEVICE_KEYS)), "")),
        whole(count, "the number of devices", 1),
        _batch(row),
        kv_format(texts["kv_cache_dtype"], engine),
    )
    figures = {"tpot_ms": numbers.get("mean_tpot_ms") if output > 1 else None}
    if numbers.get("max_concurrency") == 1:
        # Under load, the time to the first token is mostly queueing.
        figures["ttft_ms"] = numbers.get("mean_ttft_ms")
    if not any(figures.values()):
        figures["output_tps"] = numbers.get("output_throughput")
    if not any(figures.values()):
        raise InputError("it has neither mean_tpot_ms nor output_throughput.")
    return [
        replace(measurement_of(subject, deployment, metric, value, prompt, output), place=row.place)
        for metric, value in figures.items()
        if value
    ]


def _batch(row: Row) -> int:
    """The requests in flight: the client's limit if it sent them flat out, and else by Little's law."""
    numbers = row.numbers
    limit = min(numbers.get("max_concurrency") or numbers["completed"], numbers["completed"])
    is_flat_out = row.texts["request_rate"].lower() in ("", "inf")
    if not (is_flat_out and "max_concurrency" in numbers) and numbers.get("mean_tpot_ms"):
        in_flight = numbers.get("output_throughput", 0) * numbers["mean_tpot_ms"] / 1000
        limit = min(limit, in_flight or limit)
    return whole(max(round(limit), 1), "the number of concurrent requests", 1)


def _format_in(name: str) -> str:
    """The format that a checkpoint's name announces, if any.

    >>> _format_in("nvidia/Llama-3.1-8B-Instruct-FP8"), _format_in("Qwen/Qwen2.5-7B-Instruct-GPTQ-Int8")
    ('FP8', 'W8A16')
    """
    return next((fmt for fmt, words in _FORMAT_WORDS.items() if re.search(words, name, re.IGNORECASE)), "")
