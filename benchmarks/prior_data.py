"""The measurements that the accuracy prior is fitted to, as models and plans.

The KL of whole formats and of single tensors in Qwen's models is by Thireus, GGUF Tool Suite and its
contributors. Llama's is from llama.cpp's examples/perplexity/README.md. Rows that the reference data flags
are left out. The small models were measured here: ``data/profiles`` has the KL of each of their tensors in
each format, as `moosearch profile` gave it on 1,024 tokens of prose and code, with no importance matrix.
"""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import reference_file

from moosearch.design.engines import load_engine
from moosearch.design.plan import Plan
from moosearch.design.presets import precision_formats, preset_names
from moosearch.models.load import load_language_model
from moosearch.models.readers.config import language_model_from_config

ENGINE = load_engine("llama.cpp")
PROFILES = Path(__file__).parent / "data" / "profiles"

#: The catalogue's model with the same shapes, where the name differs.
SAME_SHAPES = {
    "Qwen3-4B-Thinking-2507": "qwen3-4b",
    "Qwen3.6-27B": "qwen3.5-27b",
    "Qwen3.8-27B": "qwen3.5-27b",
    "Meta-Llama-3-8B": "llama-3-8b",
    "Meta-Llama-3-70B": "llama-3.1-70b",
    "Llama-2-7b-hf": "llama-2-7b",
    "Llama-2-70b-hf": "Llama-2-70B",
    "gemma-4-31B-it": "gemma-4-31b",
}
_WIDTHS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
_HYBRID_KEYS = (*_WIDTHS, "num_key_value_heads", "linear_num_value_heads", "tie_word_embeddings")
#: The changes to Qwen3.5 27B's config that each model's tensors imply, in the order of those keys.
SMALL_HYBRIDS = {
    "Qwen3.5-2B": (2048, 6144, 24, 8, 2, 16, True),
    "Qwen3.5-4B": (2560, 9216, 32, 16, 4, 32, True),
    "Qwen3.5-9B": (4096, 12288, 32, 16, 4, 32, False),
}
_PLAIN_KEYS = ("model_type", *_WIDTHS, "num_key_value_heads", "vocab_size", "tie_word_embeddings")
_EXPERT_KEYS = ("num_local_experts", "num_experts_per_tok")
#: The configs of other models that the catalogue lacks, in the order of those keys.
OTHER_CONFIGS = {
    "Llama-2-70B": ("llama", 8192, 28672, 80, 64, 8, 32000, False),
    "smollm2-1.7b": ("llama", 2048, 8192, 24, 32, 32, 49152, True),
    "granite-1b-a400m": ("granitemoe", 1024, 512, 24, 16, 8, 49155, True, 32, 8),
}

#: Presets without an importance matrix, measured with llama-perplexity --kl-divergence on WikiText-2.
SMALL_MODELS = {
    "smollm2-135m": {"Q4_0": 0.239, "Q3_K_M": 0.162, "Q4_K_M": 0.047, "Q5_K_M": 0.029},
    "gpt2": {"Q3_K_M": 0.159, "Q4_K_M": 0.094, "Q5_K_M": 0.063},
}

#: How each family's names start, with the family and its maker.
_FAMILIES = {
    "Llama-2": ("Llama 2", "Meta"),
    "Meta-Llama-3": ("Llama 3", "Meta"),
    "Qwen3-": ("Qwen3", "Qwen"),
    "Qwen3.5": ("Qwen3.5", "Qwen"),
    "Qwen3.6": ("Qwen3.6", "Qwen"),
    "Qwen3.8": ("Qwen3.8", "Qwen"),
    "GLM": ("GLM", "Z.ai"),
    "gemma": ("Gemma", "Google"),
    "gpt2": ("GPT-2", "OpenAI"),
    "granite": ("Granite", "IBM"),
    "smollm2": ("SmolLM2", "Hugging Face"),
}
#: Below this, the logarithm of a ratio of perplexities is too noisy to stand in for the KL.
_LEAST_PROXY = 0.02
#: That logarithm over the KL, for Llama 3 8B from Q4_K_M to Q2_K, where both are published.
_PROXY_OVER_KL = 0.9
#: Those whose files follow llama-quantize's presets, with an importance matrix.
_PRESET_PUBLISHERS = ("bartowski", "mradermacher", "preset")
#: A download counts as the preset whose name it has unless its size is further than this from the preset's.
_SIZE_TOLERANCE = 0.04
#: The gates of a recurrent mixer have so few weights that their figures show little but the floor.
_TINY_ROLES = ("ssm_alpha", "ssm_beta")
#: The share of the least figure near a tensor that is taken to be the floor.
_FLOOR_SHARE = 0.9


def family_of(name):
    return next(family for start, (family, _) in _FAMILIES.items() if name.startswith(start))


def maker_of(name):
    return next(maker for start, (_, maker) in _FAMILIES.items() if name.startswith(start))


@cache
def model_of(name):
    """A model with the shapes of the one that was measured."""
    name = SAME_SHAPES.get(name, name)
    if name in SMALL_HYBRIDS:
        config = json.loads(reference_file("models/recent/configs/qwen3.5-27b.json").read_text())
        text = config["text_config"]
        text |= zip(_HYBRID_KEYS, SMALL_HYBRIDS[name], strict=True)
        text["layer_types"] = text["layer_types"][: text["num_hidden_layers"]]
        config["tie_word_embeddings"] = text["tie_word_embeddings"]
    elif name in OTHER_CONFIGS:
        config = dict(zip((*_PLAIN_KEYS, *_EXPERT_KEYS), OTHER_CONFIGS[name], strict=False))
        config["max_position_embeddings"] = 4096
    else:
        return load_language_model(name.lower().removesuffix("-instruct"))
    return language_model_from_config(config, name=name, source=name, place=name)


# Whole models


@dataclass(frozen=True)
class Case:
    """The measured KL of one model in one plan."""

    model: str
    #: The preset or the uniform format, as the key ``precision`` takes it.
    precision: str
    imatrix: bool
    kl: float
    #: Whether ``kl`` is only worked out from a ratio of perplexities.
    is_proxy: bool = False

    @property
    def plan(self):
        return plan_of(self.model, self.precision, self.imatrix)


@cache
def plan_of(name, precision, imatrix):
    model = model_of(name)
    return Plan.unpruned(model, precision_formats(model, ENGINE, precision, imatrix=imatrix))


def _name(hub_id):
    return hub_id.split("/")[1]


@cache
def pure_rows():
    """The rows in which every tensor has one format, with the model's short name in ``name``."""
    rows = pd.read_csv(reference_file("measurements/load/kl_by_format.csv"))
    rows = rows[rows.dataset == "thireus_pure"]
    return rows.assign(name=rows.model.map(_name))


@cache
def cases():
    pure = pure_rows()
    found = [
        Case(row.name, f"pure-{row.format}", True, row.kl_divergence)
        for row in pure[pure.flag.isna()].itertuples()
    ]
    quality = pd.read_csv(reference_file("measurements/quality.csv"))
    presets = quality[(quality.dataset == "llamacpp_ppl") & quality.format.isin(preset_names(ENGINE))]
    for row in presets[presets.format != "F16"].itertuples():
        name = _name(row.model)
        if not math.isnan(row.kl_divergence):
            found.append(Case(name, row.format, row.method == "imatrix", row.kl_divergence))
        elif (proxy := math.log(row.perplexity / row.base_perplexity)) > _LEAST_PROXY:
            # Llama 3 70B's table has formats that need an importance matrix. Llama 2's predates those.
            found.append(
                Case(name, row.format, family_of(name) == "Llama 3", proxy / _PROXY_OVER_KL, is_proxy=True)
            )
    for name, kl_of_preset in SMALL_MODELS.items():
        found += [Case(name, preset, False, kl) for preset, kl in kl_of_preset.items()]
    return found


@cache
def download_rows():
    """The rows of downloadable files that follow a preset, with the model's short name in ``name``."""
    rows = pd.read_csv(reference_file("measurements/fleet/published_quants.csv"))
    rows = rows.assign(name=rows.model.map(_name), preset=rows.format.str.removeprefix("i1-"))
    is_preset = rows.publisher.isin(_PRESET_PUBLISHERS) | (rows.dataset == "daslab")
    return rows[is_preset & rows.preset.isin(preset_names(ENGINE)) & (rows.dataset != "thireus_ppl")]


@cache
def downloads():
    """Those as cases. The prior is not fitted to them, and they have other texts than `cases`."""
    found = []
    for row in download_rows().itertuples():
        gib = ENGINE.stored_bytes(plan_of(row.name, row.preset, True)) / 2**30
        if abs(row.file_size_gib / gib - 1) > _SIZE_TOLERANCE:
            continue
        if not math.isnan(row.kl_divergence):
            found.append(Case(row.name, row.preset, True, row.kl_divergence))
        elif (proxy := math.log(row.perplexity / row.base_perplexity)) > _LEAST_PROXY:
            found.append(Case(row.name, row.preset, True, proxy / _PROXY_OVER_KL, is_proxy=True))
    return found


# Single tensors


@cache
def tensor_index():
    """A row for each model whose single tensors are published, by its short name."""
    index = pd.read_csv(reference_file("measurements/load/tensor_sensitivity/index.csv"))
    index["is_anomalous"] = index.flag.fillna("").str.contains("do not fit")
    return index.set_index(index.model.map(_name))


def profiled_models():
    return sorted(path.stem for path in PROFILES.glob("*.csv"))


def measured_models():
    """The names of the models whose single tensors are measured, but for the anomalous ones."""
    index = tensor_index()
    return [*index.index[~index.is_anomalous], *profiled_models()]


@cache
def profile_of(name):
    """[tensor, format]: the KL by one of our own profiles."""
    return pd.read_csv(PROFILES / f"{name}.csv", index_col="tensor")


@cache
def measured_shares(name):
    """Each tensor's part of the KL that one format in every layer costs, by the tensor's name."""
    kl = profile_of(name)["Q4_0"] if name in profiled_models() else _published_tensor_kl(name)
    return kl / kl.sum()


def _published_tensor_kl(name):
    """The KL with each tensor alone at 1 or 2 bits, less the floor.

    Any change to a tensor, however small, costs a floor, since the arithmetic after it rounds differently and
    may route to other experts. It is paid once for a whole model, but stands in every tensor's figure. It is
    highest in the first blocks: with experts, ten times that in the last.
    """
    table = pd.read_csv(reference_file(f"measurements/load/tensor_sensitivity/{tensor_index().file[name]}"))
    table.index = table.tensor.str.removesuffix(".weight")
    is_head = table.role == "output"
    depth = table.block.fillna(is_head * table.block.max())
    least = table[table.role.isin(_TINY_ROLES)].groupby("block").kl_divergence.min()
    floor = np.interp(depth, least.index, least) if len(least) else table.kl_divergence.min()
    kl = np.maximum(table.kl_divergence - _FLOOR_SHARE * floor, (1 - _FLOOR_SHARE) * floor)
    # Some roles were measured together, and share one figure. Elsewhere two figures are equal by chance.
    kl /= table.groupby("role").group_size.transform("min")
    # A GGUF file holds latent attention's one matrix for keys and values as two.
    return kl.groupby(kl.index.str.replace(r"attn_[kv]_b$", "attn_kv_b", regex=True), sort=False).sum()
