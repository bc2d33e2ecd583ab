"""Measurements as a table with one figure in each row."""

import re
from dataclasses import replace

from moosearch.design.deployment import SPLITS, Deployment, Workload
from moosearch.design.engines import Engine, load_engine
from moosearch.errors import InputError
from moosearch.inputs.names import fold, match, quoted
from moosearch.inputs.tables import Table
from moosearch.simulators.calibration.measurements import Measured, Measurement, Subject
from moosearch.simulators.calibration.setups import Row, Setups, UnusableRowError, kv_format, rows_of, whole

COLUMNS = ("engine", "metric", "value")
METRICS = ("decode_tps", "prefill_tps", "output_tps", "ttft_ms", "tpot_ms", "power_w")

#: Engines and formats that published tables hold and that are not simulated. Any other is taken for a typo.
_OTHER_ENGINES = ("mlc", "tinychat", "transformers", "tgi", "mlx", "exllamav2", "lmdeploy")
_OTHER_FORMATS = ("w4a8",)
_TEXTS = (
    *("engine", "metric", "device", "model", "config", "format", "dataset", "parallelism", "kv_format"),
    *("host", "gpu_layers"),
)
#: The least value of each.
_COUNTS = {"device_count": 1, "batch": 1, "prompt_tokens": 0, "output_tokens": 0} | {
    "depth": 0,
    "ubatch": 1,
    "cpu_expert_layers": 0,
}
_BATCH_AT_FULL_LOAD = 2048


def read_speed_table(table: Table, setups: Setups) -> list[Measurement]:
    rows = rows_of(table, _TEXTS, list(_COUNTS), required=COLUMNS)
    # Without the column every row is of one request; a blank in it means as many as fit.
    usual = {} if table.has("batch") else {"batch": 1}
    return setups.read_each(rows, lambda row: [_read_row(row, usual, setups)])


def _read_row(row: Row, usual: dict[str, int], setups: Setups) -> Measurement:
    cells, value = row.texts, row.numbers["value"]
    counts = usual | {
        name: whole(row.numbers[name], name, least) for name, least in _COUNTS.items() if name in row.numbers
    }
    metric = match(cells["metric"], METRICS, "metric")
    if fold(cells["engine"]) in _OTHER_ENGINES:
        raise UnusableRowError(f"the engine {cells['engine']} is not simulated")
    if fold(cells["format"]) in _OTHER_FORMATS:
        raise UnusableRowError(f"the format {cells['format']} is not simulated")
    engine = load_engine(cells["engine"])
    model = cells["config"] or cells["model"] or setups.model_name or ""
    precision = cells["format"] or setups.precision or ""
    if not precision and not model.lower().endswith(".gguf"):
        raise InputError('no format is named. Add a "format" column, or give --precision.')
    subject = setups.subject(model, engine, precision)
    layers = _gpu_layers(cells["gpu_layers"]), counts.get("cpu_expert_layers", 0)
    device, offload = setups.placed(cells["device"], subject.model, *layers, cells["host"])
    deployment = Deployment(
        device,
        counts.get("device_count", setups.devices or 1),
        counts.get("batch", _BATCH_AT_FULL_LOAD),
        kv_format(cells["kv_format"], engine),
        _split(cells["parallelism"], engine),
        pass_tokens=counts.get("ubatch"),
        offload=offload,
    )
    if "batch" not in counts and metric != "output_tps":
        raise InputError("the batch is blank. Only output_tps can be measured at full load, without one.")
    lengths = counts.get("prompt_tokens"), counts.get("output_tokens"), counts.get("depth", 0)
    found = measurement_of(subject, deployment, metric, value, *lengths)
    return replace(found, place=row.place, dataset=cells["dataset"])


def _gpu_layers(cell: str) -> int:
    if fold(cell) in ("", "all") or cell == "-1":
        return -1
    if not re.fullmatch(r"\d{1,9}(\.0*)?", cell):
        raise InputError(f'gpu_layers must be a whole number or "all", not {quoted(cell)}.')
    return int(float(cell))


def _split(name: str, engine: Engine) -> str:
    return match(name, SPLITS, "parallelism") if name else next(iter(engine.splits), "tensor")


def measurement_of(
    subject: Subject,
    deployment: Deployment,
    metric: str,
    value: float,
    prompt_tokens: int | None,
    output_tokens: int | None,
    cached_tokens: int = 0,
) -> Measurement:
    """A benchmark's figure, as one of the simulator's own quantities. Rates are totals over the batch."""
    engine = subject.engine
    if refusal := engine.device_refusal(deployment.device) or next(iter(deployment.refusals()), None):
        raise InputError(refusal)
    if not 1e-6 <= value <= 1e9:
        raise InputError(f"{quoted(f'{value:g}')} is not a plausible {metric}.")
    prompt, output = prompt_tokens or 0, output_tokens or 0
    if metric in ("prefill_tps", "ttft_ms") and not prompt:
        raise InputError(f"{metric} needs prompt_tokens.")
    if metric in ("output_tps", "power_w") and not output:
        raise InputError(f"{metric} needs output_tokens.")
    if metric == "ttft_ms" and deployment.batch > 1 and output > 1:
        raise UnusableRowError("a time to the first token under load includes queueing")

    workload = Workload(prompt, max(output, 1), cached_tokens=cached_tokens)
    if metric in ("prefill_tps", "ttft_ms"):
        workload = replace(workload, output_tokens=1)
    elif metric == "decode_tps":
        workload = replace(workload, prompt_tokens=0, cached_tokens=cached_tokens + prompt)
    deployment = subject.running(deployment, workload)
    quantities: dict[str, tuple[Measured, float]] = {
        "decode_tps": ("decode", 1e3 * deployment.batch / value),
        "prefill_tps": ("prefill", 1e3 * deployment.batch * prompt / value),
        "output_tps": ("request", 1e3 * deployment.batch * output / value),
        "ttft_ms": ("prefill", value),
        "tpot_ms": ("decode", value),
        "power_w": ("power", value),
    }
    return Measurement(subject, deployment, workload, *quantities[metric])
