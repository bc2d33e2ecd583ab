"""Catalogue models as full-size GGUF files that take no disk, and what llama.cpp allocates for them.

The matrices are those that moosearch lists, in Q4_0. The keys and the small tensors are written here from
each model's config, and llama.cpp refuses a file in which the two do not agree.
"""

import math
import os
import re
import subprocess
from dataclasses import dataclass, field

import gguf
import numpy as np

from moosearch.models.load import load_language_model

COMPUTE_BUFFER = r"CPU compute buffer size = +([\d.]+) MiB"
DRY_RUN_TRIES = 100

Q4_0, F32 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.F32


@dataclass
class FullSize:
    architecture: str
    keys: dict
    #: For a block that has the matrix of the key, the names and shapes of the F32 tensors that go with it.
    beside: dict
    ends: dict = field(default_factory=dict)
    #: What the dry run of ``llama-fit-params`` counts twice, and a real load maps once.
    counted_twice_mib: float = 0.0

    def write(self, name, path):
        model = load_language_model(name)
        writer = gguf.GGUFWriter(path, self.architecture)
        keys = {
            "block_count": len(model.blocks),
            "context_length": model.max_context,
            "embedding_length": model.hidden_size,
            "vocab_size": model.vocabulary,
            "attention.layer_norm_rms_epsilon": 1e-5,
        }
        adders = {int: writer.add_uint32, float: writer.add_float32}
        for key, value in (keys | self.keys).items():
            adders.get(type(value), writer.add_array)(f"{self.architecture}.{key}", value)
        writer.add_tokenizer_model("none")
        data_bytes = 0
        for tensor, (shape, kind) in self._tensors(model).items():
            block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
            size = math.prod(shape) // block_values * block_bytes
            is_bare = tensor.endswith((".bias", ".ssm_a", ".ssm_d"))
            full_name = tensor if is_bare else f"{tensor}.weight"
            writer.add_tensor_info(full_name, shape, np.dtype("f4"), size, raw_dtype=kind)
            data_bytes += 32 * math.ceil(size / 32)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        os.truncate(path, 32 * math.ceil(path.stat().st_size / 32) + data_bytes)
        return path

    def _tensors(self, model):
        ends = {"output_norm": (model.hidden_size,)} | self.ends
        tensors = {name: (shape, F32) for name, shape in ends.items() if shape}
        for tensor in model.tensors:
            shape, prefix = tensor.shape, f"blk.{tensor.block}."
            stack = (shape.experts,) if shape.experts > 1 else ()
            if shape.role == "attn_kv_b":
                # The converter stores it as a half for the keys and a half for the values, head by head.
                tensors[prefix + "attn_k_b"] = ((16, 512, 128), Q4_0)
                tensors[prefix + "attn_v_b"] = ((16, 128, 512), Q4_0)
            else:
                tensors[tensor.name] = ((*stack, shape.rows, shape.columns), Q4_0)
            small = self.beside.get((shape.role, shape.rows), self.beside.get(shape.role, {}))
            tensors |= {prefix + name: (small_shape, F32) for name, small_shape in small.items()}
        return tensors


def vectors(width, *names):
    return dict.fromkeys(names, (width,))


def heads(count, kv_count, width):
    sizes = {"head_count": count, "head_count_kv": kv_count, "key_length": width, "value_length": width}
    return {f"attention.{key}": value for key, value in sizes.items()}


def experts(count, used, width):
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": width}


def state_space(inner, state, head_count, groups):
    sizes = {"inner_size": inner, "state_size": state, "time_step_rank": head_count, "group_count": groups}
    return {"ssm.conv_kernel": 4} | {f"ssm.{key}": value for key, value in sizes.items()}


NORMS, HEAD_NORMS = ("attn_norm", "ffn_norm"), ("attn_q_norm", "attn_k_norm")
GEMMA_NORMS = (*NORMS, "post_attention_norm", "post_ffw_norm")
NEMOTRON_BLOCKS = "MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEMEMEME"

FULL_SIZE = {
    "llama-3.1-8b": FullSize(
        "llama", heads(32, 8, 128) | {"feed_forward_length": 14336}, {"attn_q": vectors(4096, *NORMS)}
    ),
    "llama-3.2-1b": FullSize(
        "llama", heads(32, 8, 64) | {"feed_forward_length": 8192}, {"attn_q": vectors(2048, *NORMS)}
    ),
    "gemma-3-4b": FullSize(
        "gemma3",
        heads(8, 4, 256) | {"feed_forward_length": 10240, "attention.sliding_window": 1024},
        {"attn_q": vectors(2560, *GEMMA_NORMS) | vectors(256, *HEAD_NORMS)},
    ),
    "gemma-4-e2b": FullSize(
        "gemma4",
        heads(8, 1, 512)
        | {
            "feed_forward_length": [6144] * 15 + [12288] * 20,
            "attention.key_length_swa": 256,
            "attention.value_length_swa": 256,
            "attention.sliding_window": 512,
            "attention.sliding_window_pattern": [True, True, True, True, False] * 7,
            "attention.shared_kv_layers": 20,
            "embedding_length_per_layer_input": 256,
        },
        {
            "ffn_up": vectors(1536, *GEMMA_NORMS, "post_norm"),
            ("attn_q", 2048): vectors(256, "attn_q_norm"),
            ("attn_q", 4096): vectors(512, "attn_q_norm"),
            ("attn_k", 256): vectors(256, "attn_k_norm"),
            ("attn_k", 512): vectors(512, "attn_k_norm"),
        },
        vectors(256, "rope_freqs", "per_layer_proj_norm") | {"per_layer_model_proj": (8960, 1536)},
        # Its tied embedding. The dry run gives 2,745 MiB of weights, and llama-bench maps 2,529.
        counted_twice_mib=216,
    ),
    "qwen3-30b-a3b": FullSize(
        "qwen3moe",
        heads(32, 4, 128) | experts(128, 8, 768) | {"feed_forward_length": 6144},
        {"attn_q": vectors(2048, *NORMS) | vectors(128, *HEAD_NORMS) | {"ffn_gate_inp": (128, 2048)}},
    ),
    "gpt-oss-20b": FullSize(
        "gpt-oss",
        heads(64, 8, 64)
        | experts(32, 4, 2880)
        | {"feed_forward_length": 2880, "attention.sliding_window": 128},
        {
            "attn_q": vectors(2880, "attn_norm", "post_attention_norm", "attn_output.bias")
            | {"attn_sinks": (64,), "ffn_gate_inp": (32, 2880), "ffn_gate_inp.bias": (32,)}
            | {f"ffn_{part}_exps.bias": (32, 2880) for part in ("gate", "up", "down")}
        },
    ),
    "deepseek-v2-lite": FullSize(
        "deepseek2",
        heads(16, 1, 576)
        | experts(64, 6, 1408)
        | {
            "feed_forward_length": 10944,
            "attention.value_length": 512,
            "attention.key_length_mla": 192,
            "attention.value_length_mla": 128,
            "attention.kv_lora_rank": 512,
            "rope.dimension_count": 64,
            "expert_shared_count": 2,
            "leading_dense_block_count": 1,
            "expert_weights_scale": 1.0,
        },
        {
            "attn_q": vectors(2048, *NORMS) | vectors(512, "attn_kv_a_norm"),
            "ffn_up_exps": {"ffn_gate_inp": (64, 2048)},
        },
    ),
    "qwen3.5-27b": FullSize(
        "qwen35",
        heads(24, 4, 256)
        | state_space(6144, 128, 48, 16)
        | {
            "feed_forward_length": 17408,
            "rope.dimension_sections": [11, 11, 10, 0],
            "full_attention_interval": 4,
        },
        {
            "ffn_up": vectors(5120, "attn_norm", "post_attention_norm"),
            "attn_q": vectors(256, *HEAD_NORMS),
            "ssm_out": vectors(48, "ssm_dt.bias", "ssm_a") | {"ssm_conv1d": (10240, 4), "ssm_norm": (128,)},
        },
    ),
    "nemotron-3-nano-30b-a3b": FullSize(
        "nemotron_h_moe",
        heads(32, [2 if kind == "*" else 0 for kind in NEMOTRON_BLOCKS], 128)
        | state_space(4096, 128, 64, 8)
        | experts(128, 6, 1856)
        | {
            "feed_forward_length": [1856 if kind == "E" else 0 for kind in NEMOTRON_BLOCKS],
            "expert_shared_feed_forward_length": 3712,
            "expert_shared_count": 1,
        },
        {
            "attn_q": vectors(2688, "attn_norm"),
            "ffn_up_exps": {"attn_norm": (2688,), "ffn_gate_inp": (128, 2688), "exp_probs_b.bias": (128,)},
            "ssm_out": {"attn_norm": (2688,), "ssm_conv1d": (6144, 4), "ssm_dt.bias": (64,)}
            | {"ssm_a": (64, 1), "ssm_d": (64, 1), "ssm_norm": (8, 512), "ssm_conv1d.bias": (6144,)},
        },
    ),
    "lfm2.5-1.2b": FullSize(
        "lfm2",
        heads(32, [8 if block in (2, 5, 8, 10, 12, 14) else 0 for block in range(16)], 64)
        | {"feed_forward_length": 8192, "shortconv.l_cache": 3},
        {
            "ffn_up": vectors(2048, *NORMS),
            "attn_q": vectors(64, *HEAD_NORMS),
            "shortconv.in_proj": {"shortconv.conv": (2048, 3)},
        },
        {"output_norm": None, "token_embd_norm": (2048,)},
    ),
}


def dry_run(path, flags):
    """What ``llama-fit-params`` prints, with a log that reaches the compute buffer, which follows the caches.

    On a busy machine it often exits before its logging thread has written that far, so it is run again.
    """
    command = ["llama-fit-params", "--model", path, "--fit-print", "on", "--verbose", *map(str, flags)]
    for _ in range(DRY_RUN_TRIES):
        printed = subprocess.run(command, capture_output=True, text=True, check=True)
        if re.search(COMPUTE_BUFFER, printed.stderr):
            return printed
    raise AssertionError(f"llama-fit-params never logged its compute buffer:\n{printed.stderr[-2000:]}")


def allocated_mib(path, flags):
    """The weights, the cache and the compute buffer that ``llama-fit-params`` finds for the CPU.

    The compute buffer is taken from its log. The summary counts it twice, as BLAS and the CPU share it.
    """
    printed = dry_run(path, flags)
    weights, cache = re.search(r"^Host +(\d+) +(\d+)", printed.stdout, re.MULTILINE).groups()
    compute = re.search(COMPUTE_BUFFER, printed.stderr)[1]
    return float(weights), float(cache), float(compute)
