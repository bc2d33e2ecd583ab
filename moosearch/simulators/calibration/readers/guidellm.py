"""GuideLLM's reports, as JSON of any release or as CSV, put in the keys of ``vllm bench serve``."""

import csv
import io
import json
import re
from itertools import zip_longest
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import fold
from moosearch.simulators.calibration.readers.vllm_bench import COLUMNS, UNUSABLE_KEY

#: Its "time per output token" counts the first token too, so the time between tokens is what is read.
_IN_JSON = {
    "prompt": "prompt_token_count",
    "output": "output_token_count",
    "ttft": "time_to_first_token_ms",
    "tpot": "inter_token_latency_ms",
    "rate": "requests_per_second",
}
_IN_CSV = {
    "prompt": ("Token Metrics", "Successful Input Tokens", "Mean"),
    "output": ("Token Metrics", "Successful Output Tokens", "Mean"),
    "ttft": ("Time to First Token", "Successful ms", "Mean"),
    "tpot": ("Inter Token Latency", "Successful ms", "Mean"),
    "rate": ("Server Throughput", "Successful Requests/Sec", "Mean"),
    "completed": ("Request Counts", "Successful", ""),
    "strategy": ("Benchmark", "Strategy", ""),
    "backend": ("Run Info", "Backend", ""),
}
_FIRST_HEADING = re.compile(r'^[ "]*run.info[ "]*([,;\t])', re.IGNORECASE | re.MULTILINE)
_HEAD_CHARACTERS = 2000
#: The headings are the first run's. A run with other kinds of unfinished request has other columns, which
#: stand between those, so its figures are under the wrong headings.
_SHIFTED: dict[str, object] = dict.fromkeys(COLUMNS, 0) | {
    UNUSABLE_KEY: "its cells do not match GuideLLM's headings, so give the JSON report"
}


def json_records(report: dict[str, Any], source: str) -> list[dict[str, object]]:
    """A record for each benchmark in a report."""
    try:
        return list(map(_from_json, report["benchmarks"]))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{source}: not a whole GuideLLM report: {type(error).__name__} {error}.") from None


def csv_records(text: str, source: str) -> dict[int, dict[str, object]]:
    """The records by their row, or none if this is not GuideLLM's table with its three lines of headings."""
    if not (start := _FIRST_HEADING.search(text[:_HEAD_CHARACTERS])):
        return {}
    separator, lines_above = start[1], text.count("\n", 0, start.start())
    try:
        lines = csv.reader(io.StringIO(text[start.start() :]), delimiter=separator, skipinitialspace=True)
        rows = [(number, _trimmed(row)) for number, row in enumerate(lines, start=lines_above + 1)]
        rows = [(number, row) for number, row in rows if row]
        headings = list(zip_longest(*(map(fold, row) for _, row in rows[:3]), fillvalue=""))
        places = {name: headings.index(tuple(map(fold, heading))) for name, heading in _IN_CSV.items()}
        records = {
            number: _from_csv({name: row[place] for name, place in places.items()}, separator)
            if len(row) == len(headings)
            else _SHIFTED
            for number, row in rows[3:]
        }
    except (LookupError, ValueError, AttributeError, csv.Error):
        raise InputError(f"{source}: this GuideLLM table lacks some columns. Give its JSON report.") from None
    return records


def _trimmed(row: list[str]) -> list[str]:
    """Without the empty cells at its end, with which a spreadsheet pads every row to the longest."""
    return row[: max((place for place, cell in enumerate(row, start=1) if cell.strip()), default=0)]


def _from_csv(cells: dict[str, str], separator: str) -> dict[str, object]:
    decimal_mark = "," if separator == ";" else "."
    means = {name: float(cells[name].replace(decimal_mark, ".")) for name in _IN_JSON}
    model = json.loads(cells["backend"]).get("model")
    return _record(means, float(cells["completed"]), {"type_": cells["strategy"].strip().lower()}, model)


def _from_json(benchmark: dict[str, Any]) -> dict[str, object]:
    metrics, config = benchmark["metrics"], benchmark.get("config") or benchmark["args"]
    totals = metrics.get("request_totals") or benchmark["request_totals"]
    model = config.get("backend", {}).get("model") or benchmark.get("worker", {}).get("backend_model")
    means = {name: float(metrics[key]["successful"]["mean"]) for name, key in _IN_JSON.items()}
    return _record(means, float(totals["successful"]), config["strategy"], model)


def _record(
    means: dict[str, float], completed: float, strategy: dict[str, Any], model: Any
) -> dict[str, object]:
    kind = strategy["type_"].partition("@")[0]
    return {
        "model_id": model,
        "backend": "llama.cpp" if str(model).lower().endswith(".gguf") else "vllm",
        "completed": completed,
        "total_input_tokens": means["prompt"] * completed,
        "total_output_tokens": means["output"] * completed,
        "mean_ttft_ms": means["ttft"],
        "mean_tpot_ms": means["tpot"],
        "output_throughput": means["rate"] * means["output"],
        "request_rate": means["rate"] if kind in ("constant", "poisson", "trace") else "inf",
        "burstiness": 1e6 if kind == "constant" else 1,
        "max_concurrency": 1 if kind == "synchronous" else strategy.get("streams"),
    }
