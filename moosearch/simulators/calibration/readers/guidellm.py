"""GuideLLM's reports, as JSON of any release or as CSV, put in the keys of ``vllm bench serve``."""

import csv
import io
import json
from typing import Any

from moosearch.errors import InputError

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


def json_records(report: dict[str, Any], source: str) -> list[dict[str, object]]:
    """A record for each benchmark in a report."""
    try:
        return list(map(_from_json, report["benchmarks"]))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{source}: not a whole GuideLLM report: {type(error).__name__} {error}.") from None


def csv_records(text: str, source: str) -> dict[int, dict[str, object]]:
    """The records by their row, or none if this is not GuideLLM's table with its three lines of headings."""
    if not text.startswith("Run Info,"):
        return {}
    try:
        rows = list(csv.reader(io.StringIO(text)))
        headings, records = list(zip(*rows[:3], strict=True)), {}
        for number, row in enumerate(rows[3:], start=4):
            if row:
                cells = {name: row[headings.index(heading)] for name, heading in _IN_CSV.items()}
                model = json.loads(cells["backend"]).get("model")
                means = {name: float(cells[name]) for name in _IN_JSON}
                records[number] = _record(
                    means, float(cells["completed"]), {"type_": cells["strategy"]}, model
                )
    except (LookupError, ValueError, AttributeError, csv.Error):
        raise InputError(f"{source}: this GuideLLM table lacks some columns. Give its JSON report.") from None
    return records


def _from_json(benchmark: dict[str, Any]) -> dict[str, object]:
    metrics, config = benchmark["metrics"], benchmark.get("config") or benchmark["args"]
    totals = metrics.get("request_totals") or benchmark["request_totals"]
    model = config.get("backend", {}).get("model") or benchmark.get("worker", {}).get("backend_model")
    means = {name: float(metrics[key]["successful"]["mean"]) for name, key in _IN_JSON.items()}
    return _record(means, totals["successful"], config["strategy"], model)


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
