"""The published runs of large mixtures, aggregated or with separate pools, and the times of experts' kernels.

Runs with speculation are not read here. Each assumption made in place of what a source leaves unsaid is here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from published_load import MEAN_LENGTH_SHARE, Reader

import moosearch as ms
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.inputs.storage import write_json
from moosearch.simulators.calibration.measurements import Measurement, Subject, ratios
from moosearch.simulators.calibration.readers.speed_table import measurement_of
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import Scope, scope_of
from moosearch.simulators.serving.passes import plan_passes
from moosearch.simulators.serving.roofline import Operations

#: What is added to a source's name for its runs with separate pools, and the name of the kernels' times.
POOLS, KERNELS = " (pools)", "expert kernels"
#: Of the kernels' three synthetic routings, the one that lies between the others.
_ROUTING = "power_law_1.01"
_KERNEL_TOKENS = (1, 4, 16, 64, 256, 1024, 4096)
#: A curve's points are nearly copies, and so are the curves of one format. So many stand for them all.
_POINTS_OF_A_FORMAT = 3
#: A kernel was timed under synthetic routing, and need not be the one that a server picks.
_KERNEL_SCATTER = 0.3


@dataclass(frozen=True, eq=False)
class PoolRun(Measurement):
    """A run with separate pools. The fit sees one decode worker, with the requests that were decoding."""

    #: The keys with which a user asks ``estimate`` for the whole run.
    keys: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class KernelTime(Measurement):
    """The routed experts of one block, in a pass of as many tokens as its batch."""

    is_whole_model = False

    @cached_property
    def operations(self) -> dict[Scope, Operations]:
        subject, deployment = self.subject, self.deployment
        passes = plan_passes(deployment, np.array([float(deployment.batch)]), self.workload, subject.engine)
        routed = next(matrices for matrices in subject.simulator.work.matrices if matrices.kind == "routed")
        blocks = len({tensor.block for tensor in subject.model.tensors if tensor.shape.experts > 1})
        counted = self._counted([routed.operations(deployment, passes)], subject.uses.flat() / blocks)
        return {scope_of(subject.engine.name, deployment.device, subject.model): counted}


class FleetReader(Reader):
    def subject_of(self, row) -> Subject:
        precision = "FP8_BLOCK" if row.format == "FP8" else row.format
        return self.setups.subject(self.config(row.config), load_engine(row.engine), precision)

    def worker(self, row, devices: float, expert_groups: float, dp_attention: str) -> Deployment:
        """One copy of the model. InferenceX's scripts keep the cache in FP8, and dstack names no format."""
        is_split_by_expert = dp_attention == "yes"
        return Deployment(
            self.setups.device(row.device),
            int(devices),
            kv_cache="FP8" if "inferencex" in row.dataset else "F16",
            split="expert" if is_split_by_expert else "tensor",
            expert_groups=1 if is_split_by_expert else int(min(expert_groups, devices)),
        )

    def aggregated(self, row) -> list[Measurement]:
        worker = self.worker(row, row.device_count // row.replicas, row.ep, row.dp_attention)
        deployment = replace(worker, batch=round(row.concurrency / row.replicas))
        return [measurement_of(self.subject_of(row), deployment, "tpot_ms", tpot_ms(row), *lengths(row))]

    def decode_worker(self, row) -> list[Measurement]:
        """One worker of the decode pool, with the requests that the run shows to have been decoding.

        By Little's law those are the share of all requests in flight that decoding has of a request's time.
        """
        prompt_tokens, output_tokens = lengths(row)
        decoding_ms = (output_tokens - 1) * tpot_ms(row)
        decoding = row.concurrency * decoding_ms / (ttft_ms(row) + decoding_ms)
        worker = self.worker(row, row.decode_gpus_each, row.decode_ep, row.decode_dp_attention)
        prefill = self.worker(row, row.prefill_gpus_each, 1, row.prefill_dp_attention)
        deployment = replace(
            worker,
            batch=max(round(decoding / row.decode_workers), 1),
            replicas=int(row.decode_workers),
            prefill=replace(prefill, replicas=int(row.prefill_workers)),
        )
        workload = Workload(0, output_tokens, cached_tokens=prompt_tokens)
        subject = self.subject_of(row)
        keys = {
            "model": str(self.setups.path(self.config(row.config)) or row.config),
            "engine": subject.engine.name,
            "precision": "published" if row.config.startswith("gpt-oss") else subject.precision,
            "kv_cache": worker.kv_cache,
            "prompt_tokens": prompt_tokens,
            "output_tokens": output_tokens,
            "batch": max(round(row.concurrency / row.decode_workers), 1),
            **_pool_keys(deployment),
            "prefill": _pool_keys(deployment.prefill),
        }
        return [PoolRun(subject, deployment, workload, "decode", tpot_ms(row), keys=keys)]

    def kernel(self, row) -> list[Measurement]:
        device = self.setups.device(row.device)
        # Without 4-bit arithmetic the two are one kernel, which the serving runs call MXFP4.
        precision = "MXFP4" if row.format == "MXFP4A16" and not device.fp4_tflops else row.format
        subject = self.setups.subject(self.config(row.config), load_engine(row.engine), precision)
        deployment = Deployment(device, row.tp * row.ep, row.tokens, expert_groups=row.ep)
        value_ms = row.us / 1e3
        return [KernelTime(subject, deployment, Workload(0, 2), "decode", value_ms, scatter=_KERNEL_SCATTER)]


def _pool_keys(pool: Deployment) -> dict[str, object]:
    return {
        "hardware": pool.device.id,
        "devices": pool.devices,
        "split": pool.split,
        "replicas": pool.replicas,
    }


def lengths(row) -> tuple[int, int]:
    """The mean tokens of a prompt and of a reply."""
    share = MEAN_LENGTH_SHARE.get(row.dataset.removesuffix(POOLS), 1.0)
    return round(share * row.prompt_tokens), round(share * row.output_tokens)


def tpot_ms(row) -> float:
    """The mean, or else the median."""
    return row.tpot_p50_ms if pd.isna(row.tpot_mean_ms) else row.tpot_mean_ms


def ttft_ms(row) -> float:
    return row.ttft_p50_ms if pd.isna(row.ttft_mean_ms) else row.ttft_mean_ms


def estimated_ratios(rows: Sequence[Measurement], calibration: Calibration) -> np.ndarray:
    """What ``estimate`` gives a user for each row's set-up, over what was measured.

    A user cannot ask for whole experts within a tensor group, so such a run is estimated as a tensor split.
    Of a run with separate pools this takes only the decode worker, and `pool_ratios` takes the whole.
    """
    return ratios([_as_asked(row) for row in rows], calibration)


def pool_ratios(runs: Sequence[PoolRun], calibration: Calibration) -> list[float]:
    """The time per token that ``estimate`` gives for each run, over the measured one.

    It is told only the set-up, and works out for itself how many of the requests decode at once.
    """
    with TemporaryDirectory() as folder:
        path = Path(folder) / "calibration.json"
        write_json(path, calibration.to_dict())
        return [ms.estimate(calibration=path, **run.keys).tpot_ms / run.value for run in runs]


@cache
def _as_asked(row: Measurement) -> Measurement:
    if row.deployment.expert_groups == 1 or not row.is_whole_model:
        return row
    return replace(row, deployment=replace(row.deployment, expert_groups=1))


def closed_loop_runs(table) -> pd.DataFrame:
    """The runs without speculation that held a known number of requests in flight."""
    runs = table("fleet/disaggregated").query("speculative == 'none' and concurrency.notna()")
    return runs.assign(dataset=runs.dataset.where(runs["mode"] == "aggregated", runs.dataset + POOLS))


def kernel_points(table) -> pd.DataFrame:
    """One time in each row. Of an engine's kernels for one case, a server is taken to pick the quickest."""
    curves = table("fleet/moe_kernels").query("routing == @_ROUTING")
    case = ["device", "engine", "config", "format", "tp", "ep"]
    columns = {f"us_{tokens}": tokens for tokens in _KERNEL_TOKENS}
    quickest = curves.groupby(case)[list(columns)].min().rename(columns=columns).reset_index()
    points = quickest.melt(case, var_name="tokens", value_name="us").dropna()
    return points.assign(dataset=KERNELS)


def measurements(folder, table) -> list[Measurement]:
    """``table`` reads one of the tables in ``folder`` by its name."""
    reader, runs = FleetReader(folder), closed_loop_runs(table)
    shuffled = kernel_points(table).sample(frac=1, random_state=0)
    points = shuffled.groupby(["device", "engine", "config", "format"]).head(_POINTS_OF_A_FORMAT)
    return [
        *reader.each(runs.query("mode == 'aggregated'"), reader.aggregated),
        *reader.each(runs.query("mode == 'disaggregated'"), reader.decode_worker),
        *reader.each(points.sort_index(), reader.kernel),
    ]
