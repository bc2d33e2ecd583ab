"""Small GGUF files of many architectures whose weights take no disk. llama.cpp loads each of them."""

import math
import os
from dataclasses import dataclass, field

import gguf
import numpy as np

HIDDEN, VOCABULARY, HEADS, HEAD_DIM, MLP, CONTEXT = 256, 512, 4, 64, 256, 65536
INNER, STATE, GROUPS, SSM_HEADS, KERNEL = 512, 64, 2, 8, 4
CHANNELS = INNER + 2 * GROUPS * STATE


@dataclass
class Hollow:
    architecture: str
    #: For each block, name -> shape. A name with no dot in it is a ``.weight``.
    blocks: list
    keys: dict = field(default_factory=dict)
    ends: dict = field(default_factory=lambda: vectors("output_norm"))
    #: A server needs one to turn its reply into text.
    has_tokenizer: bool = False

    def write(self, path):
        writer = gguf.GGUFWriter(path, self.architecture)
        keys = {
            "block_count": len(self.blocks),
            "context_length": CONTEXT,
            "embedding_length": HIDDEN,
            "feed_forward_length": MLP,
            "vocab_size": VOCABULARY,
            "attention.head_count": HEADS,
            "attention.head_count_kv": 2,
            "attention.key_length": HEAD_DIM,
            "attention.value_length": HEAD_DIM,
            "attention.layer_norm_rms_epsilon": 1e-5,
        }
        adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32}
        for key, value in (keys | self.keys).items():
            adders.get(type(value), writer.add_array)(f"{self.architecture}.{key}", value)
        if self.has_tokenizer:
            add_tokenizer(writer)
        else:
            writer.add_tokenizer_model("none")
        shapes = {"token_embd": (VOCABULARY, HIDDEN)} | self.ends
        for index, block in enumerate(self.blocks):
            shapes |= {f"blk.{index}.{name}": shape for name, shape in block.items()}
        sizes = {name: 4 * math.prod(shape) for name, shape in shapes.items()}
        for name, shape in shapes.items():
            is_bare = name.endswith((".bias", ".ssm_a", ".ssm_d", ".ffn_norm."))
            writer.add_tensor_info(
                name.rstrip(".") + ".weight" * (not is_bare), shape, np.dtype("f4"), sizes[name]
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        os.truncate(path, sum(32 * math.ceil(size / 32) for size in (path.stat().st_size, *sizes.values())))
        return path


def add_tokenizer(writer):
    """Three special tokens, one for each byte, and words for the rest."""
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {f"word{number}": kinds.NORMAL for number in range(len(tokens), VOCABULARY)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * VOCABULARY)


def vectors(*names, width=HIDDEN):
    return dict.fromkeys(names, (width,))


def attention(kv_heads=2, head_dim=HEAD_DIM, *, normed=False, gated=False):
    queries, keys = HEADS * head_dim, kv_heads * head_dim
    matrices = {"attn_q": (queries * (1 + gated), HIDDEN), "attn_k": (keys, HIDDEN), "attn_v": (keys, HIDDEN)}
    norms = vectors("attn_q_norm", "attn_k_norm", width=head_dim) if normed else {}
    return matrices | {"attn_output": (HIDDEN, queries)} | norms


def mlp(suffix="", *stack):
    up = (*stack, MLP, HIDDEN)
    return {f"ffn_gate{suffix}": up, f"ffn_up{suffix}": up, f"ffn_down{suffix}": (*stack, HIDDEN, MLP)}


def latent(*, split):
    expansion = {"attn_kv_b": (HEADS * 128, 128)}
    if split:
        expansion = {"attn_k_b": (HEADS, 128, 64), "attn_v_b": (HEADS, 64, 128)}
    shapes = {"attn_q": (HEADS * 96, HIDDEN), "attn_kv_a_mqa": (160, HIDDEN), "attn_kv_a_norm": (128,)}
    return shapes | expansion | {"attn_output": (HIDDEN, HEADS * 64)}


def without(shapes, *names):
    return {name: shape for name, shape in shapes.items() if name not in names}


NORMS = vectors("attn_norm", "ffn_norm")
GEMMA_NORMS = NORMS | vectors("post_attention_norm", "post_ffw_norm")
HEAD = vectors("output_norm") | {"output": (VOCABULARY, HIDDEN)}
ROUTED = mlp("_exps", 4) | mlp("_shexp") | {"ffn_gate_inp": (4, HIDDEN)}
ROUTED_KEYS = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": MLP}
LATENT_KEYS = ROUTED_KEYS | {
    "attention.kv_lora_rank": 128,
    "rope.dimension_count": 32,
    "expert_shared_count": 1,
    "leading_dense_block_count": 1,
    "expert_weights_scale": 1.0,
}
SPLIT_KEYS = {
    "attention.head_count_kv": 1,
    "attention.key_length": 160,
    "attention.value_length": 128,
    "attention.key_length_mla": 96,
    "attention.value_length_mla": 64,
}
SSM_KEYS = {
    "ssm.conv_kernel": KERNEL,
    "ssm.inner_size": INNER,
    "ssm.state_size": STATE,
    "ssm.time_step_rank": SSM_HEADS,
    "ssm.group_count": GROUPS,
}
SSM = {"ssm_conv1d": (CHANNELS, KERNEL), "ssm_dt.bias": (SSM_HEADS,), "ssm_out": (HIDDEN, INNER)}
DELTA_NET = SSM | {
    "attn_qkv": (CHANNELS, HIDDEN),
    "attn_gate": (INNER, HIDDEN),
    "ssm_beta": (SSM_HEADS, HIDDEN),
    "ssm_alpha": (SSM_HEADS, HIDDEN),
    "ssm_a": (SSM_HEADS,),
    "ssm_norm": (STATE,),
}
MAMBA2 = SSM | {
    "ssm_in": (INNER + CHANNELS + SSM_HEADS, HIDDEN),
    "ssm_conv1d.bias": (CHANNELS,),
    "ssm_a": (SSM_HEADS, 1),
    "ssm_d": (SSM_HEADS, 1),
    "ssm_norm": (GROUPS, INNER // GROUPS),
}
MAMBA1 = vectors("ssm_conv1d.bias", "ssm_dt.bias", "ssm_d", width=INNER) | {
    "ssm_in": (2 * INNER, HIDDEN),
    "ssm_conv1d": (INNER, KERNEL),
    "ssm_x": (SSM_HEADS + 2 * STATE, INNER),
    "ssm_dt": (INNER, SSM_HEADS),
    "ssm_a": (INNER, STATE),
    "ssm_out": (HIDDEN, INNER),
}
KDA = (
    attention(kv_heads=HEADS)
    | {f"ssm_conv1d_{part}": (HIDDEN, 1, KERNEL) for part in "qkv"}
    | {f"ssm_{gate}_a": (HEAD_DIM, HIDDEN) for gate in "fg"}
    | {f"ssm_{gate}_b": (HIDDEN, HEAD_DIM) for gate in "fg"}
    | {"ssm_beta": (HEADS, HIDDEN), "ssm_a": (HEADS, 1), "ssm_dt.bias": (HIDDEN,), "ssm_norm": (HEAD_DIM,)}
)
CONVOLUTION = {
    "shortconv.conv": (HIDDEN, 3),
    "shortconv.in_proj": (3 * HIDDEN, HIDDEN),
    "shortconv.out_proj": (HIDDEN, HIDDEN),
}
GEMMA4_SLIDING = attention(normed=True) | mlp() | GEMMA_NORMS
GEMMA4_WHOLE = attention(1, 128, normed=True) | mlp() | GEMMA_NORMS
DEEPSEEK = [NORMS | mlp(), *[NORMS | ROUTED] * 26]

MODELS = {
    "llama": Hollow("llama", [attention() | mlp() | NORMS] * 4, {"attention.sliding_window": 1024}),
    "phi3": Hollow(
        "phi3",
        [
            {"attn_qkv": (512, HIDDEN), "attn_output": (HIDDEN, HIDDEN), "ffn_up": (2 * MLP, HIDDEN)}
            | NORMS
            | without(mlp(), "ffn_gate", "ffn_up")
        ]
        * 4,
        {"attention.sliding_window": 2047},
    ),
    "gemma3": Hollow("gemma3", [GEMMA4_SLIDING] * 12, {"attention.sliding_window": 1024}),
    "gemma4": Hollow(
        "gemma4",
        [GEMMA4_SLIDING, GEMMA4_SLIDING, GEMMA4_WHOLE] * 3,
        {
            "attention.head_count_kv": [2, 2, 1] * 3,
            "attention.key_length": 128,
            "attention.value_length": 128,
            "attention.key_length_swa": HEAD_DIM,
            "attention.value_length_swa": HEAD_DIM,
            "attention.sliding_window": 512,
            "attention.sliding_window_pattern": [True, True, False] * 3,
            "attention.shared_kv_layers": 3,
            "embedding_length_per_layer_input": 0,
        },
        vectors("output_norm") | {"rope_freqs": (64,)},
    ),
    "llama4": Hollow(
        "llama4", [attention() | ROUTED | NORMS] * 8, ROUTED_KEYS | {"interleave_moe_layer_step": 1}
    ),
    "deepseek2": Hollow("deepseek2", [b | latent(split=True) for b in DEEPSEEK], LATENT_KEYS | SPLIT_KEYS),
    "deepseek2-unsplit": Hollow(
        "deepseek2",
        [block | latent(split=False) for block in DEEPSEEK],
        LATENT_KEYS | {"attention.head_count_kv": HEADS, "attention.key_length": 96},
    ),
    "qwen35": Hollow(
        "qwen35",
        [
            mixer | mlp() | vectors("attn_norm", "post_attention_norm")
            for mixer in [DELTA_NET, DELTA_NET, DELTA_NET, attention(normed=True, gated=True)] * 2
        ],
        SSM_KEYS | {"rope.dimension_sections": [11, 11, 10, 0], "full_attention_interval": 4},
    ),
    "nemotron_h": Hollow(
        "nemotron_h",
        [
            part | vectors("attn_norm")
            for part in [MAMBA2, without(mlp(), "ffn_gate"), MAMBA2, attention()] * 2
        ],
        SSM_KEYS | {"attention.head_count_kv": [0, 0, 0, 2] * 2, "feed_forward_length": [0, MLP, 0, 0] * 2},
    ),
    "falcon-h1": Hollow(
        "falcon-h1", [MAMBA2 | attention() | mlp() | vectors("attn_norm", "ffn_norm.")] * 4, SSM_KEYS
    ),
    "mamba": Hollow(
        "mamba",
        [MAMBA1 | vectors("attn_norm")] * 4,
        without(SSM_KEYS, "ssm.group_count") | {"attention.head_count": 0, "attention.head_count_kv": 0},
    ),
    "lfm2": Hollow(
        "lfm2",
        [mixer | mlp() | NORMS for mixer in [CONVOLUTION, CONVOLUTION, attention(normed=True)] * 2],
        {"attention.head_count_kv": [0, 0, 2] * 2, "shortconv.l_cache": 3},
        vectors("token_embd_norm"),
    ),
    "kimi-linear": Hollow(
        "kimi-linear",
        [KDA | mlp() | NORMS]
        + [mixer | ROUTED | NORMS | {"exp_probs_b.bias": (4,)} for mixer in (KDA, KDA, latent(split=True))],
        LATENT_KEYS
        | SPLIT_KEYS
        | {
            "attention.head_count_kv": [0, 0, 0, 1],
            "ssm.conv_kernel": KERNEL,
            "kda.head_dim": HEAD_DIM,
            "expert_gating_func": 2,
        },
        HEAD,
    ),
}
