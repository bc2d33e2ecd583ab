"""Checkpoints of each kind of block, with random weights."""

import json

import torch
import transformers

from tests.deploy.conftest import write_tokenizer

TOKENS = {"vocab_size": 384, "bos_token_id": 257, "eos_token_id": 257, "pad_token_id": 257}
ENDS = TOKENS | {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4}
SIZES = ENDS | {"intermediate_size": 512, "num_key_value_heads": 2, "max_position_embeddings": 4096}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
DELTA_NET = {
    "head_dim": 64,
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 64,
    "linear_value_head_dim": 64,
}
TOWER = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN_TOWER = {"depth": 1, "hidden_size": 128, "num_heads": 2, "out_hidden_size": 256}

CONFIGS = {
    "llama": SIZES,
    "phi3": SIZES,
    "falcon": ENDS,
    "gpt_neox": ENDS | {"intermediate_size": 512},
    "mixtral": SIZES | {"num_local_experts": 4},
    "qwen3_moe": SIZES | EXPERTS | {"head_dim": 64},
    "deepseek_v3": SIZES
    | {"num_key_value_heads": 4, "q_lora_rank": 128, "kv_lora_rank": 512, "first_k_dense_replace": 1}
    | {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    | {"n_group": 1, "topk_group": 1, "topk_method": "noaux_tc"},
    "gemma3": {
        "text_config": SIZES | {"head_dim": 64, "layer_types": ["sliding_attention", "full_attention"] * 2},
        "vision_config": TOWER | {"image_size": 28, "patch_size": 14},
        "mm_tokens_per_image": 4,
    },
    "qwen3_next": SIZES | EXPERTS | DELTA_NET | {"shared_expert_intermediate_size": 128},
    "qwen3_5": {
        "text_config": SIZES | DELTA_NET,
        "vision_config": QWEN_TOWER,
    },
    "nemotron_h": {key: value for key, value in SIZES.items() if key != "num_hidden_layers"}
    | {"layers_block_type": ["mamba", "attention", "mlp", "moe", "mamba"], "head_dim": 64}
    | {"mamba_num_heads": 8, "mamba_head_dim": 64, "n_groups": 2, "ssm_state_size": 32}
    | {"n_routed_experts": 4, "moe_intermediate_size": 128, "moe_shared_expert_intermediate_size": 128},
    "lfm2": SIZES
    | {"layer_types": ["conv", "full_attention"] * 2, "block_auto_adjust_ff_dim": False, "conv_dim": 256}
    | {"block_dim": 256},
    "falcon_h1": SIZES | {"mamba_d_ssm": 256, "mamba_n_heads": 4, "mamba_d_state": 32},
    # These store a block's experts as one tensor.
    "granitemoe": SIZES | {"num_local_experts": 4},
    "qwen3_5_moe": {
        "text_config": SIZES | DELTA_NET | EXPERTS | {"shared_expert_intermediate_size": 128},
        "vision_config": QWEN_TOWER,
    },
    "llama4_text": SIZES | {"num_local_experts": 4, "intermediate_size_mlp": 512, "head_dim": 64},
    "gemma4_text": SIZES
    | {"head_dim": 64, "global_head_dim": 128, "layer_types": ["sliding_attention", "full_attention"] * 2}
    | {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 128}
    | {"hidden_size_per_layer_input": 0},
    "granitemoehybrid": SIZES
    | {"num_local_experts": 4, "layer_types": ["mamba", "attention"] * 2, "shared_intermediate_size": 128}
    | {"mamba_n_heads": 8, "mamba_d_state": 32},
}


def write_checkpoint(kind, folder):
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    has_tower = "vision_config" in CONFIGS[kind]
    maker = transformers.AutoModelForImageTextToText if has_tower else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    maker.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    write_tokenizer(folder)
    if has_tower:
        (folder / "preprocessor_config.json").write_text(json.dumps({"do_resize": True}))
    return folder
