"""AIPerf's summary, ``profile_export_aiperf.json`` or ``.csv``, put in the keys of ``vllm bench serve``."""

import csv
import io
import math
import re
from collections.abc import Mapping
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted
from moosearch.inputs.numerals import decimal_mark, parse_numeral
from moosearch.simulators.calibration.readers.vllm_bench import UNUSABLE_KEY

_REQUIRED = ("request_count", "input_sequence_length", "output_sequence_length", "request_latency")
#: The time between tokens leaves out the first, as vLLM's time per output token does.
_TIMES = ("request_latency", "time_to_first_token", "inter_token_latency")
_METRICS = {
    fold(name): name for name in (*_REQUIRED, *_TIMES, "request_throughput", "output_token_throughput")
}
_MILLISECONDS_IN = {"ms": 1.0, "ns": 1e-6, "us": 1e-3, "sec": 1e3, "s": 1e3}
_FIRST_HEADING = re.compile(r'^[ "]*metric[ "]*([,;\t|])[ "]*avg\b', re.IGNORECASE | re.MULTILINE)
_HEAD_CHARACTERS = 2000
#: The shape of the gaps' gamma distribution, which vLLM calls burstiness, for each kind of arrivals.
_BURSTINESS = {"poisson": 1.0, "gamma": 1.0, "constant": 1e6}


def is_summary(data: Any) -> bool:
    return isinstance(data, dict) and isinstance(data.get("request_latency"), dict)


def json_record(summary: dict[str, Any], source: str) -> dict[str, object]:
    """The record of a summary, with the model and the load from its ``input_config`` if it has one."""
    means = {}
    for name in filter(summary.get, _METRICS.values()):
        try:
            mean = float(summary[name]["avg"])
        except (LookupError, TypeError, ValueError, OverflowError):
            mean = math.nan
        if not 0 <= mean < math.inf:
            raise InputError(f'{source}: {name} needs a number from 0 up under "avg".')
        means[name] = _in_our_units(name, mean, str(summary[name].get("unit") or ""), source)
    try:
        settings = _settings(summary.get("input_config") or {})
    except (LookupError, TypeError, AttributeError):
        raise InputError(
            f"{source}: input_config is not as AIPerf writes it. Delete it, and give --model."
        ) from None
    return _record(means, source) | settings


def csv_records(text: str, source: str) -> dict[int, dict[str, object]]:
    """The one record by its first line, or none if this is not AIPerf's table.

    Each of its rows is a metric, named with its unit, as in "Request Latency (ms)". The mean comes next.
    """
    start = _FIRST_HEADING.search(text[:_HEAD_CHARACTERS])
    if not start:
        return {}
    separator, lines_above = start[1], text.count("\n", 0, start.start())
    try:
        lines = csv.reader(io.StringIO(text[start.start() :]), delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in lines]
    except csv.Error as error:
        raise InputError(f"{source}: not a readable table: {error}.") from None
    mark = decimal_mark(cell for row in rows for cell in row[1:]) or ("." if separator == "," else None)
    means: dict[str, float] = {}
    for number, row in enumerate(rows, start=lines_above + 1):
        label, _, unit = row[0].removesuffix(")").partition("(") if len(row) > 1 else ("", "", "")
        name = _METRICS.get(fold(label))
        place = f"{source}, line {number}"
        if name in means:
            raise InputError(f"{place}: {quoted(row[0])} appears twice. Keep one summary in a file.")
        if name:
            try:
                mean = parse_numeral(row[1], mark)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            means[name] = _in_our_units(name, mean, unit, place)
    return {lines_above + 1: _record(means, source)}


def _in_our_units(name: str, mean: float, unit: str, place: str) -> float:
    """Times become milliseconds. The other metrics have only one unit."""
    if name not in _TIMES:
        return mean
    factor = _MILLISECONDS_IN.get((unit or "ms").lower())
    if factor is None:
        raise InputError(f"{place}: {name} is in {quoted(unit)}, which is not a unit of time.")
    return mean * factor


def _record(means: Mapping[str, float], source: str) -> dict[str, object]:
    for name in _REQUIRED:
        if not means.get(name):
            raise InputError(f"{source}: this AIPerf summary has no {name}.")
    completed, output = means["request_count"], means["output_sequence_length"]
    # The table has two decimals, which is too few for a rate of requests.
    tokens_per_s = means.get("output_token_throughput") or means.get("request_throughput", 0) * output
    if not tokens_per_s:
        raise InputError(f"{source}: this AIPerf summary has no request_throughput.")
    # Little's law. A client that holds its concurrency gives just under a whole number.
    in_flight = tokens_per_s / output * means["request_latency"] / 1000
    is_closed_loop = abs(in_flight - round(in_flight)) <= 0.05 * round(in_flight)
    return {
        "completed": completed,
        "total_input_tokens": means["input_sequence_length"] * completed,
        "total_output_tokens": output * completed,
        "mean_ttft_ms": means.get("time_to_first_token"),
        "mean_tpot_ms": means.get("inter_token_latency"),
        "output_throughput": tokens_per_s,
        "max_concurrency": round(in_flight) if is_closed_loop else None,
    }


def _settings(config: dict[str, Any]) -> dict[str, object]:
    """What the client was told. Older releases have ``endpoint`` and ``loadgen``, and newer ones phases."""
    if "phases" in config:
        models = [item["name"] for item in config["models"]["items"]]
        phases = [
            phase for phase in config["phases"] if "warmup" not in (phase.get("kind"), phase.get("name"))
        ]
        if len(phases) != 1:
            return {UNUSABLE_KEY: "it sums up several phases of load"}
        concurrency, rate, arrivals = phases[0].get("concurrency"), phases[0].get("rate"), phases[0]["type"]
        burstiness = phases[0].get("smoothness") or _BURSTINESS.get(arrivals)
        prefix = (config.get("datasets") or [{}])[0].get("prefix_prompts") or {}
    else:
        models, load = config.get("endpoint", {}).get("model_names", []), config.get("loadgen", {})
        concurrency, rate = load.get("concurrency"), load.get("request_rate")
        burstiness = _BURSTINESS.get(load.get("request_rate_mode", "poisson"))
        prefix = config.get("input", {}).get("prompt", {}).get("prefix_prompt", {})
    if len(models) > 1:
        return {UNUSABLE_KEY: "it measured several models together"}

    settings: dict[str, object] = {}
    if models:
        is_gguf = str(models[0]).lower().endswith(".gguf")
        settings |= {"model_id": models[0], "backend": "llama.cpp" if is_gguf else "vllm"}
    if rate or concurrency:
        settings |= {"request_rate": rate or "inf", "burstiness": burstiness, "max_concurrency": concurrency}
    pooled_tokens = prefix.get("length") if prefix.get("pool_size") else None
    return settings | {"shared_prefix_tokens": prefix.get("shared_system_length") or pooled_tokens}
