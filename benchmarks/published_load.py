"""The published measurements of batches, depth, offload, formats and mixtures of experts.

Their sources leave things unsaid. Each assumption made in their place is here, and none was tuned to the fit.
"""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from moosearch.design.deployment import Deployment, Offload
from moosearch.design.engines import load_engine
from moosearch.design.plan import Plan
from moosearch.design.presets import preset_names
from moosearch.errors import InputError
from moosearch.hardware.cpu import InstructionSet
from moosearch.hardware.device import GIB, Device
from moosearch.hardware.discovery import cpu_device
from moosearch.simulators.calibration.measurements import Measurement, Subject
from moosearch.simulators.calibration.readers.speed_table import measurement_of
from moosearch.simulators.calibration.setups import Setups, UnusableRowError, kv_format

#: ML.ENERGY does not state the prompts' lengths. This is an assumption, and the same for all its rows.
CHAT_PROMPT_TOKENS = 512
#: InferenceMAX draws each length between 0.8 and 1.0 times the one that it states.
MEAN_LENGTH_SHARE = {"inferencemax": 0.9, "aic_inferencex": 0.9, "inferencex": 0.9}
#: As in the dense rows of this series, its time per token does not grow with the prompts that share a step.
AIC_MOE_UNFITTED = "aic_moe (vLLM 0.12)"
#: Why rows were left out, with how many.
SKIPPED: Counter[str] = Counter()


def _cpu(name: str, threads: float = np.nan) -> Device:
    """A run on fewer threads than cores has only their arithmetic."""
    cores, clock_ghz, unit, bandwidth_gb_s = CPUS[name]
    device = cpu_device(name, int(np.fmin(cores, threads)), clock_ghz, unit, memory_gib=512)
    return replace(device, id=name, bandwidth_gb_s=bandwidth_gb_s)


#: Zen 4 runs AVX-512 on 256-bit units. Where a source gives no RAM speed, it is the fastest that the
#: CPU's maker supports: two channels of DDR5-5200. The laptop's CPU is not named, and is taken as eight
#: such cores. The CPU of an M2 Max is taken to reach a third of the whole chip's 400 GB/s at most.
_ZEN4 = InstructionSet("avx512", 256, 1, 4)
#: Cores, GHz, the vector unit, and GB/s.
CPUS = {
    "cpu-ryzen-7950x": (16, 4.5, _ZEN4, 83.2),
    "cpu-epyc-9355": (24, 3.55, InstructionSet("avx512", 512, 1, 4), 576.0),
    "cpu-m2-max": (8, 3.5, InstructionSet("neon", 256, 2, 4), 133.0),
    "cpu-threadripper-3960x": (24, 3.8, InstructionSet("avx2", 256, 1, 2), 102.4),
    "cpu-laptop": (8, 4.0, _ZEN4, 83.2),
}
HOST_OF = {
    "rtx-3090": "cpu-epyc-9355",
    "rtx-4080": "cpu-ryzen-7950x",
    "rtx-2080-ti": "cpu-threadripper-3960x",
    "rtx-4070-laptop": "cpu-laptop",
}
_LADDER = ("IQ1_M", "IQ2_XXS", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_0", "F16")
_SIZE_TOLERANCE = 0.03


class Reader:
    """Turns rows into measurements, and counts in `SKIPPED` those of models or formats that are not known."""

    def __init__(self, folder):
        self.setups, self._subjects = Setups(folder), {}

    def each(self, rows: pd.DataFrame, read) -> list[Measurement]:
        found = []
        for row in rows.itertuples():
            try:
                if pd.isna(row.config):
                    raise UnusableRowError("the model's config is not at hand")
                place = f"{row.dataset} {row.Index + 2}"
                found += [replace(entry, dataset=row.dataset, place=place) for entry in read(row)]
            except (UnusableRowError, InputError) as reason:
                SKIPPED[f"{row.dataset}: {reason}"] += 1
        return found

    def config(self, name: str) -> str:
        paths = (f"../models/{folder}/{name}.json" for folder in ("configs", "recent/configs"))
        return next((path for path in paths if self.setups.path(path)), name)

    def llama_cpp(self, row) -> list[Measurement]:
        if row.metric == "prefill_tps" and "not a clean CPU figure" in str(row.flag):
            raise UnusableRowError("its source says that a GPU took part in the prefill")
        key = (row.config, row.format, None if pd.isna(row.file_gib) else row.file_gib)
        if key not in self._subjects:
            self._subjects[key] = self._like_file(*key)
        subject, offload = self._subjects[key], None
        device = _cpu(row.device, row.threads) if row.device in CPUS else self.setups.device(row.device)
        if getattr(row, "placement", "cpu") != "cpu":
            blocks = len(subject.model.blocks)
            whole = 0 if row.gpu_layers == "all" else max(blocks + 1 - int(row.gpu_layers), 0)
            # The experts of whole blocks on the host are not among those counted.
            experts = min(whole + int(np.nan_to_num(row.cpu_expert_layers)), blocks)
            offload = Offload(_cpu(HOST_OF[row.device], row.threads), whole, experts)
        kv_cache = "F16" if pd.isna(row.kv_format) else row.kv_format.split()[0]
        pass_tokens = None if pd.isna(row.ubatch) else int(row.ubatch)
        deployment = Deployment(
            device, row.device_count, row.batch, kv_cache, "layer", None, pass_tokens, offload
        )
        lengths = row.prompt_tokens, row.output_tokens, row.depth
        return [measurement_of(subject, deployment, row.metric, row.value, *lengths)]

    def _like_file(self, config: str, precision: str, file_gib: float | None) -> Subject:
        """The named preset, if it has the file's size. Otherwise a mix of two neighbouring formats that has.

        In such a mix a mixture of experts keeps all but its experts in Q8_0, as the makers of those files do.
        """
        engine, name = load_engine("llama.cpp"), self.config(config)
        model = self.setups.model(name)

        def gib(formats):
            return engine.stored_bytes(Plan.unpruned(model, map(engine.format, formats))) / GIB

        if precision in (*preset_names(engine), "F16", "BF16", "MXFP4") or not file_gib:
            subject = self.setups.subject(name, engine, precision.removeprefix("UD-"))
            if not file_gib or abs(gib(subject.formats) / file_gib - 1) < _SIZE_TOLERANCE:
                return subject
        is_routed = [tensor.shape.experts > 1 for tensor in model.tensors]
        varies = is_routed if any(is_routed) and precision.startswith("UD") else [True] * len(is_routed)
        ladder = [re.sub("Q4_K", "IQ4_XS", fmt) if "IQ4" in precision else fmt for fmt in _LADDER]
        sizes = [gib([fmt if own else "Q8_0" for own in varies]) for fmt in ladder]
        lower, share = divmod(min(np.interp(file_gib, sizes, range(len(sizes))), len(sizes) - 1.001), 1)
        # Multiples of the golden ratio spread the wider format evenly over blocks and roles.
        formats = [
            ladder[int(lower) + int(at * 0.618034 % 1 < share)] if own else "Q8_0"
            for at, own in enumerate(varies)
        ]
        return Subject(model, engine, precision, tuple(formats))

    def serving(self, row) -> list[Measurement]:
        """No row has data-parallel attention: those with ``ep`` share out the experts of a tensor group."""
        engine = load_engine(row.engine)
        model = self.setups.model(self.config(row.config))
        precision = "FP8_BLOCK" if row.format == "FP8" and "llama" not in model.architecture else row.format
        subject = self.setups.subject(self.config(row.config), engine, precision)
        replicas, stages = (1 if pd.isna(count) else int(count) for count in (row.dp, row.pp))
        batch = np.fmin(np.fmax(row.concurrency, row.avg_batch) / replicas, row.max_num_seqs)
        # NVIDIA's FP8 checkpoints bring an FP8 cache to TensorRT-LLM.
        usual_kv = "FP8" if (engine.name, row.format) == ("tensorrt-llm", "FP8") else "F16"
        deployment = Deployment(
            self.setups.device(row.device),
            row.device_count // replicas,
            max(round(batch), 1),
            usual_kv if pd.isna(row.kv_format) else kv_format(row.kv_format, engine),
            "pipeline" if stages > 1 else "tensor",
            expert_groups=1 if pd.isna(row.ep) else int(row.ep),
        )
        if refusal := engine.split_refusal(model, deployment.tensor_parallel, "tensor"):
            raise UnusableRowError(f"it cannot have run as stated. {refusal}")
        share = MEAN_LENGTH_SHARE.get(row.dataset, 1.0)
        prompt = CHAT_PROMPT_TOKENS if pd.isna(row.prompt_tokens) else round(share * row.prompt_tokens)
        if pd.notna(row.avg_batch):
            figures = {"tpot_ms": 1e3 * row.avg_batch / row.output_tps, "power_w": row.avg_power_w}
        elif row.dataset == "cloudrift":
            # Most of these are overloaded, and then a time per token includes being put aside.
            figures = {"output_tps": row.output_tps / replicas}
        else:
            figures = {"tpot_ms": np.fmin(row.tpot_ms, row.tpot_mean_ms)}
        output = round(share * row.output_tokens)
        # Real replies vary in length about as much as their mean. A token then falls in a long one more
        # often, and has a whole mean reply before it, not half of one.
        lengths = prompt, output, output // 2 * pd.notna(row.avg_batch)
        found = [measurement_of(subject, deployment, *figure, *lengths) for figure in figures.items()]
        # A server that cannot fill its batch has run out of cache, and wastes time on evictions.
        is_evicting = row.avg_batch < 0.9 * row.max_num_seqs
        return [replace(entry, is_fitted=entry.quantity == "power" or not is_evicting) for entry in found]


def measurements(folder, table) -> list[Measurement]:
    """``table`` reads one of the tables in ``folder`` by its name."""
    reader, formats = Reader(folder), table("load/format_speed").query("device != 'unstated'")
    llama_cpp = (table("load/llama_batched"), table("load/offload"), formats)
    found = [entry for rows in llama_cpp for entry in reader.each(rows, reader.llama_cpp)]
    dense = table("energy").query("dataset == 'mlenergy_v3'")
    dense = dense.rename(columns={"max_batch": "max_num_seqs", "avg_output_tokens": "output_tokens"})
    serving = pd.concat([table("load/moe_serving"), dense])
    serving.loc[(serving.dataset == "aic_moe") & (serving.engine_version == "0.12.0"), "dataset"] = (
        AIC_MOE_UNFITTED
    )
    return found + reader.each(serving, reader.serving)
