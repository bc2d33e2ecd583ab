"""Telling the kinds of measurement file apart, and reading each."""

from collections.abc import Callable
from dataclasses import dataclass

from moosearch.errors import InputError
from moosearch.inputs.documents import looks_like_json, parse_json
from moosearch.inputs.names import fold
from moosearch.inputs.tables import MAX_TABLE_BYTES, MAX_TABLE_CELLS, Table, parse_table
from moosearch.inputs.text import PathLike, decode, read_bytes, unfenced
from moosearch.inputs.workbooks import is_workbook, sheet_texts
from moosearch.simulators.calibration.measurements import Measurement
from moosearch.simulators.calibration.readers import (
    aiperf,
    batched_bench,
    guidellm,
    llama_bench,
    llama_bench_table,
    speed_table,
    vllm_bench,
)
from moosearch.simulators.calibration.setups import Setups

MAX_MEASUREMENT_ROWS = 5000

#: Each reader, under the columns that its files must have.
_READERS: dict[tuple[str, ...], Callable[[Table, Setups], list[Measurement]]] = {
    speed_table.COLUMNS: speed_table.read_speed_table,
    llama_bench.COLUMNS: llama_bench.read_llama_bench,
    batched_bench.COLUMNS: batched_bench.read_batched_bench,
    vllm_bench.COLUMNS: vllm_bench.read_vllm_bench,
}
_HEADER_CHARACTERS = 20_000


@dataclass(frozen=True)
class _Results(Table):
    """JSON records as a table. Its `lines` count the records."""

    def place(self, row: int, column: str | None = None) -> str:
        return f"{self.source}, result {self.lines[row]}" + (f', key "{column}"' if column else "")


def read_measurements(path: PathLike, setups: Setups) -> list[Measurement]:
    text, source = _text_of(path), str(path)
    printed = (
        guidellm.csv_records(text, source)
        or aiperf.csv_records(text, source)
        or batched_bench.printed_records(text)
        or llama_bench_table.printed_records(text, source)
        or vllm_bench.printed_records(text)
    )
    if printed:
        records: Table | None = _table_of(Table, source, printed)
    else:
        records = _json_table(text, source) if looks_like_json(text) else None
    header = fold(",".join(records.columns) if records else text[:_HEADER_CHARACTERS])
    if records and (records.has("avg_latency") or records.has("elapsed_time")):
        raise InputError(
            f"{source}: vLLM's latency and throughput benchmarks do not save what they ran. "
            "Use `vllm bench serve --save-result`, or write a table of measurements."
        )
    columns = max(_READERS, key=lambda names: sum(len(name) for name in names if fold(name) in header))
    if 2 * sum(fold(name) in header for name in columns) <= len(columns) and text.strip():
        raise InputError(
            f"{source}: not the results of llama-bench, llama-batched-bench, vLLM, SGLang, GuideLLM or "
            f"AIPerf as they write them, nor a table with the columns {', '.join(speed_table.COLUMNS)}."
        )
    table = records or parse_table(text, source, columns)
    if len(table) > MAX_MEASUREMENT_ROWS:
        raise _too_many(source)
    return _READERS[columns](table, setups)


def _text_of(path: PathLike) -> str:
    """Of a workbook, the first sheet that holds something."""
    content = read_bytes(path, MAX_TABLE_BYTES)
    if is_workbook(content):
        return next((text for _, text in sheet_texts(content, str(path), MAX_TABLE_CELLS)), "")
    return unfenced(decode(content, path))


def _json_table(text: str, source: str) -> Table:
    """One record, a list of them, or one on each line."""
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    if len(lines) > 1 and all(line.startswith("{") and line.endswith("}") for line in lines):
        text = "[" + ",\n".join(lines) + "]"
    data = parse_json(text, source, allow_infinity=True).data
    if isinstance(data, dict) and "benchmarks" in data:
        data = guidellm.json_records(data, source)
    records = data if isinstance(data, list) else [data]
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{source}: expected one or more results, each with keys and values.")
    records = [
        aiperf.json_record(record, source) if aiperf.is_summary(record) else record for record in records
    ]
    for record in records:
        if isinstance(server := record.get(vllm_bench.SERVER_KEY), dict):
            record |= {key: server[key] for key in vllm_bench.SERVER_ARGUMENTS if key in server}
    return _table_of(_Results, source, dict(enumerate(records, start=1)))


def _table_of(kind: type[Table], source: str, records: dict[int, dict[str, object]]) -> Table:
    if len(records) > MAX_MEASUREMENT_ROWS:
        raise _too_many(source)
    columns = tuple(dict.fromkeys(key for record in records.values() for key in record))
    if len(columns) > _HEADER_CHARACTERS // 20:
        raise InputError(f"{source}: {len(columns):,} different keys are not a benchmark's results.")
    rows = [[_cell(record.get(key)) for key in columns] for record in records.values()]
    return kind(source, columns, rows, list(records), ",")


def _cell(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict) else str(value).strip()


def _too_many(source: str) -> InputError:
    return InputError(f"{source}: more than the limit of {MAX_MEASUREMENT_ROWS:,} measurements.")
