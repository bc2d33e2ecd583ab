"""The results of llama.cpp's ``llama-batched-bench``: its table, or ``--output-format jsonl``."""

import re
from dataclasses import replace

from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted
from moosearch.inputs.tables import Table
from moosearch.models.catalogue import find_model
from moosearch.simulators.calibration.measurements import Measurement, Subject
from moosearch.simulators.calibration.readers.speed_table import measurement_of
from moosearch.simulators.calibration.setups import Row, Setups, UnusableRowError, kv_format, rows_of, whole

COLUMNS = ("pp", "tg", "pl", "speed_pp", "speed_tg")

#: The table's headings, as the keys of its other format.
_KEYS = {"PP": "pp", "TG": "tg", "B": "pl", "S_PP t/s": "speed_pp", "S_TG t/s": "speed_tg"}
_SETTINGS = ("n_ubatch", "n_gpu_layers", "is_pp_shared", "is_tg_separate")
_TEXTS = ("model", "models_in_file", "type_k")


def printed_records(text: str) -> dict[int, dict[str, object]]:
    """The rows of every table in ``text`` by their line, each with the settings printed before it."""
    records: dict[int, dict[str, object]] = {}
    settings: dict[str, object] = {}
    headings: list[str] = []
    for number, line in enumerate(text.splitlines(), start=1):
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if set(_KEYS) <= set(cells):
            headings = cells
        elif headings and len(cells) == len(headings) and cells[0].isdecimal():
            row = dict(zip(headings, cells, strict=True))
            records[number] = settings | {key: row[heading] for heading, key in _KEYS.items()}
        elif "n_kv_max" in line:
            settings |= {
                key: value for key, value in re.findall(r"\b(\w{1,20}) = (-?\d+)", line) if key in _SETTINGS
            }
        elif found := re.match(r"Model: \S*?([^/\s]+/[^/\s]+)\s*$", line[:300]):
            settings["model"] = re.sub(r"(?i)-GGUF$", "", found[1])
        elif found := re.search(r"\bK \((\w+)\):", line):
            settings["type_k"] = found[1]
        elif "|" in line and not set(line) <= set("|-: "):
            headings = []
    models = {record.get("model") for record in records.values()}
    return {line: record | {"models_in_file": len(models)} for line, record in records.items()}


def read_batched_bench(table: Table, setups: Setups) -> list[Measurement]:
    rows = rows_of(table, _TEXTS, _SETTINGS, required=COLUMNS, signed=("n_gpu_layers",))
    return setups.read_each(rows, lambda row: _read_row(row, setups))


def _read_row(row: Row, setups: Setups) -> list[Measurement]:
    numbers, subject = row.numbers, _subject(row, setups)
    if numbers.get("is_pp_shared") or numbers.get("is_tg_separate"):
        raise UnusableRowError("its requests shared one prompt, or were decoded one by one")
    prompt, generated = (whole(numbers[name], name, 0) for name in ("pp", "tg"))
    device, offload = setups.placed("", subject.model, numbers.get("n_gpu_layers", -1))
    deployment = Deployment(
        device,
        setups.devices or 1,
        whole(numbers["pl"], "the batch", 1),
        kv_format(row.texts["type_k"], subject.engine),
        "layer",
        pass_tokens=whole(numbers["n_ubatch"], "n_ubatch", 1) if "n_ubatch" in numbers else None,
        offload=offload,
    )
    rates = {"prefill_tps": prompt and numbers["speed_pp"], "decode_tps": generated and numbers["speed_tg"]}
    return [
        replace(measurement_of(subject, deployment, metric, rate, prompt, generated), place=row.place)
        for metric, rate in rates.items()
        if rate
    ]


def _subject(row: Row, setups: Setups) -> Subject:
    """The program prints neither the model nor its formats, though a report may name the first."""
    stated = row.texts["model"].rpartition("/")[2]
    name = setups.model_name or (stated if stated and find_model(stated) else "")
    is_one_of_several = row.texts["models_in_file"] not in ("", "1")
    known = fold(setups.model(name).name) if name else None
    if is_one_of_several and not (known and (known in fold(stated) or fold(stated) in known)):
        raise UnusableRowError(f"it measured {quoted(stated)}; keep one model in a file, and give --model")
    if name and not setups.precision and not name.lower().endswith(".gguf"):
        raise InputError("no format is named. Give one with --precision, or the GGUF file as --model.")
    return setups.subject(name, load_engine("llama.cpp"), setups.precision or "")
