"""Traces of requests: Azure's CSV, Mooncake's JSONL, or any table with a time and two lengths."""

import io
import itertools
import json
import math
import re
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.traffic import Requests, Trace
from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted, suggestion
from moosearch.inputs.schema import Schema, Text
from moosearch.inputs.tables import Table, parse_table
from moosearch.inputs.text import PathLike, read_text

MAX_TABLE_BYTES = 150_000_000
MAX_JSON_LINES_BYTES = 1_000_000_000
_MOST_TOKENS = 10**8

#: What each column is called in the traces of Azure, Mooncake, BurstGPT, Vidur and the benchmark tools.
_SPELLINGS = {
    "time": "timestamp time arrival arrival_time arrived_at start_time created_at datetime date t",
    "prompt_tokens": "prompt_tokens context_tokens input_length input_tokens request_tokens "
    "num_prefill_tokens prompt_length prompt_len input_len input_toks isl prompt input",
    "output_tokens": "output_tokens generated_tokens output_length completion_tokens response_tokens "
    "num_decode_tokens output_len output_toks osl output completion",
}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "sec": 1.0, "seconds": 1.0}
_MOONCAKE_BLOCK_TOKENS = 512
#: Up to here a file goes through the common readers, which forgive more and are slower.
_SMALL_FILE_BYTES = 1_000_000
_HEAD_LINES = 100


class TraceColumns(Schema):
    """The columns' names, where they are none of the usual ones."""

    time: Text | None = None
    prompt_tokens: Text | None = None
    output_tokens: Text | None = None


class _Recorded(NamedTuple):
    #: As the file has them, in any order and unit.
    requests: Requests
    #: The unit of the times, if the file tells it.
    time_unit: str | None
    shared_prefix_tokens: int = 0


def read_trace(path: PathLike, columns: TraceColumns | None = None, time_unit: str | None = None) -> Trace:
    """The requests in a trace file. The rows may be in any order.

    Rows without a prompt are left out. A reply of no tokens counts as one, since its prompt was processed.
    """
    file, columns = Path(path).expanduser(), columns or TraceColumns()
    if _is_json_lines(file):
        recorded = _read_json_lines(_lines(file), str(path), columns)
    else:
        text = read_text(path, MAX_TABLE_BYTES)
        if text.lstrip()[:1] == "{":
            recorded = _read_json_lines(text.split("\n"), str(path), columns)
        elif re.match(r"\s*\[\s*\{", text):
            raise InputError(
                f"{path}: this is a JSON list. Put one request on each line, as `jq -c '.[]'` does."
            )
        else:
            recorded = _read_table(text, str(path), columns)
    requests = recorded.requests.take(recorded.requests.prompt_tokens > 0)
    if len(requests) < 2:
        raise InputError(f"{path}: a rate needs at least two requests with a prompt, not {len(requests)}.")
    if (longest := max(requests.prompt_tokens.max(), requests.output_tokens.max())) > _MOST_TOKENS:
        raise InputError(f"{path}: a length of {longest:g} tokens is past the limit of {_MOST_TOKENS:,}.")
    requests = requests.take(np.argsort(requests.arrival_s, kind="stable"))
    unit = time_unit or recorded.time_unit or _unit_of_epoch(requests.arrival_s[0])
    gaps_s = np.diff(requests.arrival_s) * _SECONDS[unit]
    if not gaps_s.any():
        raise InputError(f"{path}: all {len(requests):,} requests have the same time, so there is no rate.")
    prompts, outputs = np.ceil(requests.prompt_tokens), np.maximum(np.ceil(requests.output_tokens), 1)
    played = Requests(np.append(0.0, np.cumsum(gaps_s)), prompts, outputs)
    return Trace(file.name, played, len(recorded.requests) - len(played), recorded.shared_prefix_tokens)


def _unit_of_epoch(first: float) -> str:
    """Times since 1970 show their unit by their size. Any others are taken as seconds."""
    return "ns" if first > 1e17 else "us" if first > 1e14 else "ms" if first > 1e11 else "s"


def _find_columns(header: Sequence[str], source: str, given: TraceColumns) -> tuple[list[str], str | None]:
    """The columns of the time and the two lengths, and the unit in the time's name."""
    by_fold = {fold(name): name for name in header}
    unit_of = {fold(name + unit): unit for name in _SPELLINGS["time"].split() for unit in _SECONDS}
    found = []
    for key, usual in _SPELLINGS.items():
        named = getattr(given, key)
        spellings = [named] if named else [*usual.split(), *(unit_of if key == "time" else ())]
        column = next((by_fold[fold(name)] for name in spellings if fold(name) in by_fold), None)
        if column is None and named:
            raise InputError(f"{source}: no column {quoted(named)}. {suggestion(named, header)}")
        if column is None:
            raise InputError(
                f"{source}: no column for {key} among {', '.join(map(quoted, header[:12]))}. "
                f"Call it {usual.split()[0]}, or name it under traffic.columns.{key}."
            )
        found.append(column)
    return found, unit_of.get(fold(found[0]))


def _read_table(text: str, source: str, given: TraceColumns) -> _Recorded:
    is_small = len(text) <= _SMALL_FILE_BYTES
    table = parse_table(text if is_small else text[: text.rfind("\n", 0, _SMALL_FILE_BYTES // 50)], source)
    columns, unit = _find_columns(table.columns, source, given)
    has_dates = any(":" in cell or cell[1:].count("-") > 1 for cell in table.texts(columns[0])[:_HEAD_LINES])
    requests = None if is_small else _read_plain_rows(text, table, columns, has_dates)
    if requests is None:
        table = table if is_small else parse_table(text, source)
        if has_dates:
            times = _seconds_of_dates(cells := table.texts(columns[0]), source)
            if np.isnan(times).any():
                row = int(np.argmax(np.isnan(times)))
                raise InputError(f"{table.place(row, columns[0])}: {quoted(cells[row])} is not a time.")
        else:
            times = np.array(table.numbers(columns[0], signed=True))
        requests = Requests(times, *(np.array(table.numbers(name)) for name in columns[1:]))
    return _Recorded(requests, "s" if has_dates else unit)


def _read_plain_rows(text: str, head: Table, columns: Sequence[str], has_dates: bool) -> Requests | None:
    """A large table at pandas' speed, or None if it has a cell that the common reader must judge."""
    import pandas as pd

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=head.separator,
                header=None,
                skiprows=head.lines[0] - 1,
                usecols=(places := [head.columns.index(name) for name in columns]),
                skipinitialspace=True,
            )
        times = (
            _seconds_of_dates(frame[places[0]], head.source)
            if has_dates
            else frame[places[0]].to_numpy(float)
        )
        lengths = frame[places[1:]].to_numpy(float).T
    except ValueError:
        return None
    # Whole numbers rule out a point that separates thousands, and the first row a column without a name.
    is_plain = np.isfinite(times).all() and (lengths >= 0).all() and (lengths % 1 == 0).all()
    is_aligned = lengths[:, 0].tolist() == [head.numbers(name)[0] for name in columns[1:]]
    return Requests(times, *lengths) if is_plain and is_aligned else None


def _seconds_of_dates(cells: Any, source: str) -> Floats:
    """Seconds from the earliest, and NaN for a cell that is no date."""
    import pandas as pd

    dates = pd.to_datetime(pd.Series(cells), format="ISO8601", errors="coerce", utc=True)
    if dates.isna().iloc[0]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            readings = [
                pd.to_datetime(pd.Series(cells), errors="coerce", utc=True, dayfirst=first)
                for first in (False, True)
            ]
        dates, other = sorted(readings, key=lambda own: own.isna().sum())
        if other.notna().all() and not (dates - dates.min()).equals(other - other.min()):
            raise InputError(f"{source}: the dates could have the day or the month first. Write 2025-03-04.")
    return np.asarray((dates - dates.min()).dt.total_seconds(), dtype=float)


def _is_json_lines(file: Path) -> bool:
    """Whether it is a large file of JSON lines, which is read a line at a time."""
    try:
        if file.stat().st_size <= _SMALL_FILE_BYTES:
            return False
        with file.open("rb") as opened:
            return opened.read(64).lstrip(b"\xef\xbb\xbf \r\n").startswith(b'{"')
    except (OSError, ValueError):
        return False


def _lines(file: Path) -> Iterator[str]:
    if file.stat().st_size > MAX_JSON_LINES_BYTES:
        raise InputError(f"{file}: larger than the limit of {MAX_JSON_LINES_BYTES / 1e6:g} MB for a trace.")
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        yield from opened


def _read_json_lines(lines: Iterable[str], source: str, given: TraceColumns) -> _Recorded:
    columns: list[str] = []
    times: list[Any] = []
    lengths, unit = array("d"), None
    # Mooncake numbers the blocks of each prompt, so those with which all prompts start are a shared prefix.
    shared: list[Any] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if not columns:
                columns, unit = _find_columns(list(record.keys()), source, given)
                shared = list(record.get("hash_ids") or ())
                unit = unit or ("ms" if "hash_ids" in record or "input_length" in record else None)
            prompt, output = float(record[columns[1]]), float(record[columns[2]])
            if not (0 <= prompt < math.inf and 0 <= output < math.inf):
                raise InputError(f"{source}, line {number}: a length must be a number from 0 up.")
            times.append(record[columns[0]])
            lengths.extend((prompt, output))
            if shared and (blocks := record.get("hash_ids") or [])[: len(shared)] != shared:
                pairs = itertools.takewhile(
                    lambda pair: pair[0] == pair[1], zip(shared, blocks, strict=False)
                )
                shared = shared[: len(list(pairs))]
        except InputError:
            raise
        except KeyError as missing:
            raise InputError(f"{source}, line {number}: no field {quoted(missing.args[0])}.") from None
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise InputError(
                f"{source}, line {number}: not a JSON object with a time and two lengths."
            ) from None
    try:
        arrivals = np.array(times, dtype=float).reshape(len(times))
    except (ValueError, TypeError, OverflowError):
        arrivals, unit = _seconds_of_dates([str(time) for time in times], source), "s"
    if not np.isfinite(arrivals).all():
        row = int(np.argmin(np.isfinite(arrivals)))
        raise InputError(f"{source}, request {row + 1}: {quoted(times[row])} is not a time.")
    prompts, outputs = np.array(lengths).reshape(-1, 2).T
    prefix = min(len(shared) * _MOONCAKE_BLOCK_TOKENS, int(prompts.max(initial=0)))
    return _Recorded(Requests(arrivals, prompts, outputs), unit, prefix)
