"""The measurements that the accuracy prior is fitted to, as models and plans.

The KL of whole formats and of single tensors is by Thireus, GGUF Tool Suite and its contributors. Llama's is
from llama.cpp's examples/perplexity/README.md. Rows that the reference data flags are left out.
"""

import json
import math
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
from common import reference_file

from moosearch.design.engines import load_engine
from moosearch.design.presets import precision_formats, preset_names
from moosearch.models.load import load_language_model

ENGINE = load_engine("llama.cpp")
# A catalogue model with the same shapes, or the changes to Qwen3.5 27B's config that its tensors imply:
# width, MLP width, blocks, heads, KV heads, value heads, and whether the embedding is tied.
SHAPES = {
    "Qwen3.5-2B": (2048, 6144, 24, 8, 2, 16, True),
    "Qwen3.5-4B": (2560, 9216, 32, 16, 4, 32, True),
    "Qwen3.5-9B": (4096, 12288, 32, 16, 4, 32, False),
    "Qwen3.6-27B": "qwen3.5-27b",
    "Qwen3.8-27B": "qwen3.5-27b",
    "Meta-Llama-3-8B": "llama-3-8b",
    "Meta-Llama-3-70B": "llama-3.1-70b",
    "Llama-2-7b-hf": "llama-2-7b",
}
# Presets without an importance matrix, measured with llama-perplexity --kl-divergence on WikiText-2.
SMALL_MODELS = {
    ("SmolLM2", "smollm2-135m"): {"Q4_0": 0.239, "Q3_K_M": 0.162, "Q4_K_M": 0.047, "Q5_K_M": 0.029},
    ("GPT-2", "gpt2"): {"Q3_K_M": 0.159, "Q4_K_M": 0.094, "Q5_K_M": 0.063},
}
# From a profile of SmolLM2 135M: each role's KL in Q4_0, and the excess of the first and of the last block.
SMOLLM2_ROLES = {"attn_q": 3.3, "attn_k": 3.0, "attn_v": 14.2, "attn_output": 3.2}
SMOLLM2_ROLES |= {"ffn_gate": 6.6, "ffn_up": 14.8, "ffn_down": 25.0}
SMOLLM2_EXCESSES = (1.5, 6.0)


@dataclass(frozen=True)
class Case:
    family: str
    model: str
    formats: tuple
    imatrix: bool
    kl: float
    #: Whether ``kl`` is only the logarithm of a ratio of perplexities. Those are fitted, but not scored.
    is_proxy: bool = False


@cache
def model_of(name):
    shapes = SHAPES.get(name, name.lower())
    if isinstance(shapes, str):
        return load_language_model(shapes)
    config = json.loads(reference_file("models/recent/configs/qwen3.5-27b.json").read_text())
    text = config["text_config"]
    keys = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    text |= zip(
        (*keys, "num_key_value_heads", "linear_num_value_heads", "tie_word_embeddings"), shapes, strict=True
    )
    text["layer_types"], config["tie_word_embeddings"] = text["layer_types"][: shapes[2]], shapes[-1]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "config.json").write_text(json.dumps(config))
        return load_language_model(path)


def family_of(name):
    return "Llama 2" if "Llama-2" in name else "Llama 3" if "Llama-3" in name else name.split("-")[0]


def preset_case(family, name, preset, imatrix, kl, is_proxy=False):
    formats = precision_formats(model_of(name), ENGINE, preset, imatrix=imatrix)
    return Case(family, name, tuple(formats), imatrix, kl, is_proxy)


def cases():
    found = []
    pure = pd.read_csv(reference_file("measurements/load/kl_by_format.csv"))
    for row in pure[(pure.dataset == "thireus_pure") & pure.flag.isna()].itertuples():
        name = row.model.split("/")[1]
        formats = (ENGINE.formats[row.format],) * len(model_of(name).tensors)
        found.append(Case(family_of(name), name, formats, True, row.kl_divergence))
    quality = pd.read_csv(reference_file("measurements/quality.csv"))
    presets = quality[(quality.dataset == "llamacpp_ppl") & quality.format.isin(preset_names(ENGINE))]
    for row in presets[presets.format != "F16"].itertuples():
        name, is_proxy = row.model.split("/")[1], math.isnan(row.kl_divergence)
        kl = math.log(row.perplexity / row.base_perplexity) if is_proxy else row.kl_divergence
        if name in SHAPES and (kl > 0.02 or not is_proxy):
            found.append(
                preset_case(
                    family_of(name), name, row.format, is_proxy or row.method == "imatrix", kl, is_proxy
                )
            )
    for (family, name), kls in SMALL_MODELS.items():
        found += [preset_case(family, name, preset, False, kl) for preset, kl in kls.items()]
    return found


def tensor_tables():
    """(family, table) for each model with a KL for each tensor, less the floor that all of them include."""
    index = pd.read_csv(reference_file("measurements/load/tensor_sensitivity/index.csv"))
    for row in index[~index.flag.fillna("").str.contains("do not fit")].itertuples():
        table = pd.read_csv(reference_file(f"measurements/load/tensor_sensitivity/{row.file}"))
        yield family_of(row.model.split("/")[1]), table.assign(kl=table.kl_divergence - 0.9 * row.min_kl)
