"""The published measurements in ../shared, as the refit and the validation read them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import published_fleet
import published_load
from common import reference_file
from published_fleet import KERNELS, POOLS
from published_load import CHAT_PROMPT_TOKENS
from scipy.optimize import least_squares

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.cluster.cluster import Cluster
from moosearch.hardware.cluster.collectives import allreduce_seconds
from moosearch.hardware.cluster.links import LinkBehaviour
from moosearch.inputs.tables import parse_table
from moosearch.simulators.calibration.fit import Fit
from moosearch.simulators.calibration.measurements import Measurement, Subject
from moosearch.simulators.calibration.readers.speed_table import read_speed_table
from moosearch.simulators.calibration.setups import Setups
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import Scope

MEASUREMENTS = reference_file("measurements")

#: The built-in calibration stands for these.
CURRENT = (
    "scoreboard_cuda",
    "scoreboard_rocm",
    "scoreboard_apple_2026",
    "aic_silicon",
    "amd_vllm",
    "jetson_vllm",
    "qualcomm",
    "mlenergy_v3",
    *("ggml_batched", "ggml_depth", "kyuz0_depth", "llama_server", "cuda_microbatch"),
    *("ghost91", "elvatis", "sweep_offload", "ikawrakow_cpu"),
    *("aic_moe", "aic_inferencex", "inferencemax", "cloudrift"),
    *("inferencex", "inferencex" + POOLS, "aic_inferencex" + POOLS, "dstack" + POOLS),
)
#: Releases of 2024 and before. They add models, formats and devices, and each is allowed its own speed.
OLD = ("scoreboard_apple_2023", "xiongjie", "argonne", "qwen", "modelopt", "nim", "trtllm_0.5")
#: vLLM with its defaults of 2025, at an unstated version and with prompts of unstated length. It is allowed
#: its own speed too, but its rows count towards the errors that are stored.
OWN_SPEED = ("mlenergy_v3",)

#: A mixture's time on a server depends on which of many kernels its release picks, and on how its text is
#: routed. Runs of one set-up, some months apart, differ by about this much, as a logarithm.
_SCATTER_OF_MIXTURES = 0.2
SERVERS = ("vllm", "sglang", "tensorrt-llm")

#: Models, and devices, are left out in this many groups.
FOLDS = 6

AIC_UNFITTED = "aic_silicon (vLLM 0.12)"


def table(name: str) -> pd.DataFrame:
    return pd.read_csv(reference_file(f"measurements/{name}.csv"))


def read(rows: pd.DataFrame) -> list[Measurement]:
    return read_speed_table(parse_table(rows.to_csv(index=False), "published"), Setups(MEASUREMENTS))


def speeds(*, infer_kv_format: bool = True) -> list[Measurement]:
    """Every row of speed. Those of engines that are not simulated are given to ``generic``."""
    rows = table("speed")
    other = rows.engine.isin(["mlc", "tinychat"])
    rows.loc[other, "format"] = rows.format[other].replace({"W4A16": "INT4"})
    rows.loc[other, "engine"] = "generic"
    # Most rows of this series are faster than the GPU's peak allows with the others' prefill charged to them,
    # so they time something else. They are scored with the rest of their dataset, and never fitted.
    rows.loc[(rows.dataset == "aic_silicon") & (rows.engine_version == "0.12.0"), "dataset"] = AIC_UNFITTED
    if infer_kv_format:
        # Where a source does not say, each engine's usual way is assumed: NVIDIA's FP8 checkpoints bring an
        # FP8 cache to TensorRT-LLM, and Qualcomm's graphs keep 8 bits.
        unstated = rows.kv_format.isna()
        rows.loc[unstated & (rows.engine == "tensorrt-llm") & (rows.format == "FP8"), "kv_format"] = "FP8"
        rows.loc[unstated & (rows.engine == "qnn"), "kv_format"] = "INT8"
    fixed = rows.engine == "qnn"
    contexts = [int(re.findall(r"context (\d+)", note)[0]) for note in rows.note[fixed]]
    return read(rows[~fixed]) + [
        replace(entry, workload=replace(entry.workload, context_tokens=context))
        for entry, context in zip(read(rows[fixed]), contexts, strict=True)
    ]


def powers() -> list[Measurement]:
    """Those of older sources. `published_load` reads the rest, with their times."""
    rows = table("energy").query("dataset != 'mlenergy_v3'")
    return read(
        rows.assign(
            metric="power_w",
            value=rows.avg_power_w,
            batch=rows.avg_batch.round(),
            prompt_tokens=rows.prompt_tokens.fillna(CHAT_PROMPT_TOKENS),
            output_tokens=rows.avg_output_tokens.round(),
        )
    )


@cache
def everything() -> list[Measurement]:
    """Every published row of speed and power. Those that are neither current nor old are not fitted."""
    rows = speeds() + powers() + published_load.measurements(MEASUREMENTS, table)
    rows += published_fleet.measurements(MEASUREMENTS, table)
    return [_with_its_standing(entry) for entry in rows]


def _with_its_standing(entry: Measurement) -> Measurement:
    if entry.dataset not in (*CURRENT, *OLD, KERNELS):
        return replace(entry, is_fitted=False)
    if is_time_on_a_server(entry) and entry.subject.model.has_experts and entry.is_whole_model:
        return replace(entry, scatter=_SCATTER_OF_MIXTURES)
    return entry


def is_time_on_a_server(entry: Measurement) -> bool:
    return entry.subject.engine.name in SERVERS and entry.quantity != "power"


def thinned(measurements: Sequence[Measurement]) -> list[Measurement]:
    """The first and the last row of each kind, for a quick run."""
    kinds = defaultdict(list)
    for entry in measurements:
        kinds[entry.dataset, entry.scope[0], entry.quantity, entry.case].append(entry)
    return [entry for rows in kinds.values() for entry in dict.fromkeys((rows[0], rows[-1]))]


def fit_built_in(measurements: Sequence[Measurement]) -> Fit:
    """The fit that ships, on whichever of its rows are given."""
    return Fit(measurements, Calibration.unfitted(), old_datasets=OLD + OWN_SPEED)


def fit_servers(measurements: Sequence[Measurement], others: Calibration) -> Calibration:
    """The servers' times fitted afresh. Power, and every other engine, keep their values from ``others``."""
    fitted = fit_built_in([row for row in measurements if is_time_on_a_server(row) and row.is_fitted])
    kept = {scope: values for scope, values in others.settings.items() if not _is_of_a_server(scope)}
    new = {scope: values for scope, values in fitted.calibration.settings.items() if _is_of_a_server(scope)}
    return replace(others, settings=kept | new)


def _is_of_a_server(scope: Scope) -> bool:
    return bool(scope) and scope[0] in SERVERS


def in_folds(rows: Sequence[Measurement], unit_of: Callable[[Measurement], Hashable]) -> Callable:
    """Each row's fold. A model or a device lies in one fold, and a family's folds are of about one size."""
    sizes, fold = Counter((entry.subject.engine.family, unit_of(entry)) for entry in rows), {}
    filled = defaultdict(lambda: [0] * FOLDS)
    for (family, unit), size in sizes.most_common():
        fold[family, unit] = at = int(np.argmin(filled[family]))
        filled[family][at] += size
    return lambda entry: fold[entry.subject.engine.family, unit_of(entry)]


def memory_ratios() -> np.ndarray:
    """Predicted over allocated memory. Transformers takes a prompt in one pass, and counts no runtime."""
    setups, engine, found = Setups(MEASUREMENTS), load_engine("vllm"), []
    for row in table("memory").itertuples():
        subject = setups.subject(row.config, engine, row.format)
        deployment = Deployment(resolve_device(row.device))
        parts = subject.memory_bytes(deployment, Workload(row.prompt_tokens, row.output_tokens))
        activations = subject.simulator.memory.activation_bytes(deployment, row.prompt_tokens, 1)
        found.append((parts["weights"] + parts["kv_cache"] + activations) / 2**30 / row.peak_allocated_gib)
    return np.array(found)


def median_error(found: Sequence[float] | np.ndarray) -> float:
    return float(np.median(np.abs(np.asarray(found) - 1)))


def model_series(entry: Measurement) -> object:
    """Models of the same shapes, such as Llama 3 8B and 3.1 8B, are left out together."""
    return _series(entry.subject)


@cache
def _series(subject: Subject) -> str:
    return str(subject.model.tensor_shapes)


def device_of(entry: Measurement) -> str:
    return entry.deployment.device.id


def predict_allreduce_us(rows: pd.DataFrame, behaviours: tuple[LinkBehaviour, ...]) -> np.ndarray:
    times = []
    for row in rows.itertuples():
        cluster = Cluster(behaviours=behaviours).built_of(resolve_device(row.device), row.device_count)
        if row.link == "pairwise_nvlink":
            bridge, pcie = ("nvlink", resolve_device("a100-80-sxm").link_gb_s), ("pcie", cluster.pcie_gb_s)
            ranks = range(cluster.devices_per_node)
            pairs = tuple(
                tuple(bridge if one // 2 == other // 2 else pcie for other in ranks) for one in ranks
            )
            cluster = replace(cluster, pairs=pairs)
        times.append(1e6 * allreduce_seconds(cluster, row.device_count, float(row.message_bytes)))
    return np.array(times)


def fit_links(rows: pd.DataFrame) -> tuple[LinkBehaviour, ...]:
    """Each kind of link among ``rows``. A switched link has no contention to fit."""
    fitted = []
    for kind, its_rows in rows.groupby(rows.link.str.rstrip("345")):
        free = 4 if kind == "pcie" else 3

        def misses(values: np.ndarray, its_rows: pd.DataFrame = its_rows) -> np.ndarray:
            figures = [*values, 0.0][:4]
            trial = tuple(LinkBehaviour(name, *figures) for name in ("nvlink", "pcie"))
            return np.log(predict_allreduce_us(its_rows, trial) / its_rows.time_us)

        start, least, greatest = [0.7, 1.0, 4.0, 1.0], [0.2, 0.1, 1.0, 0.0], [1.0, 20.0, 50.0, 2.0]
        bounds = (least[:free], greatest[:free])
        solution = least_squares(misses, start[:free], bounds=bounds, loss="cauchy", f_scale=0.15, ftol=1e-5)
        fitted.append(LinkBehaviour(str(kind), *[round(float(value), 3) for value in [*solution.x, 0.0][:4]]))
    return tuple(fitted)
