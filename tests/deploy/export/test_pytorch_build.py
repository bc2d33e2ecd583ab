"""Each way in which transformers lays out a block, on tiny models with random weights."""

import runpy

import numpy as np
import pytest

import moosearch as ms
from moosearch.models.load import load_language_model

pytestmark = pytest.mark.real

SIZES = {
    "vocab_size": 258,
    "hidden_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "pad_token_id": 0,
}
USUAL = {"intermediate_size": 128, "num_key_value_heads": 2, "max_position_embeddings": 1024}
EXPERTS = {"num_experts_per_tok": 2}
ARCHITECTURES = {
    "llama": USUAL | {"mlp_bias": True},
    "gpt2": {},
    "phi3": USUAL,
    "gemma2": USUAL | {"head_dim": 16, "sliding_window": 16},
    "falcon": {},
    "opt": {"ffn_dim": 128, "word_embed_proj_dim": 64},
    "gpt_neox": {"intermediate_size": 128},
    "mixtral": USUAL | EXPERTS | {"num_local_experts": 4},
    "gpt_oss": USUAL | EXPERTS | {"num_local_experts": 4, "head_dim": 16, "sliding_window": 16},
    "deepseek_v3": EXPERTS
    | {
        "intermediate_size": 128,
        "moe_intermediate_size": 32,
        "n_routed_experts": 4,
        "n_group": 1,
        "topk_group": 1,
    }
    | {"num_key_value_heads": 4, "first_k_dense_replace": 2, "q_lora_rank": 32, "kv_lora_rank": 32},
    # This one is not in the list of architectures, so its shapes come from the header.
    "cohere": USUAL,
}


@pytest.fixture(params=ARCHITECTURES)
def checkpoint(request, tmp_path, add_tokenizer):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    config = AutoConfig.for_model(request.param, **SIZES, **ARCHITECTURES[request.param])
    module = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for name, parameter in module.named_parameters():
        if parameter.ndim > 1 or name.endswith("bias"):
            parameter.normal_(0, 0.08)
    module.save_pretrained(folder := tmp_path / request.param)
    add_tokenizer(folder)
    return folder


def mean_kl(folder, module, text):
    """From the original in ``folder``, by plain forward passes on the tokens that the profile prunes with."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(folder)(text.read_text("utf-8"), return_tensors="pt").input_ids[
        :, :128
    ]
    before, after = (
        m(tokens).logits[0].detach().log_softmax(-1)
        for m in (AutoModelForCausalLM.from_pretrained(folder), module)
    )
    return float((before.exp() * (before - after)).sum(-1).mean())


def test_exported_pruning_is_real_and_costs_what_the_profile_measured(checkpoint, designed, texts, tmp_path):
    profile = tmp_path / "profile.json"
    summary = ms.profile(checkpoint, text=texts[0], out=profile, engine="generic", tokens=256)
    for block, level in ((2, "medium"), (3, "drop")):
        run, design = designed(checkpoint, "generic", {}, {block: level}, sensitivity=str(profile))
        ms.export(run, design, to="transformers", out=tmp_path / "out")
        module = runpy.run_path(tmp_path / "out" / "load.py")["load"]()
        assert sum(parameter.numel() for parameter in module.parameters()) == design.parameters
        assert design.parameters < load_language_model(checkpoint).parameters
        assert mean_kl(checkpoint, module, texts[0]) == pytest.approx(
            summary["blocks"][block][level], rel=0.01
        )

    run, design = designed(
        checkpoint, "generic", {}, {0: "drop", 2: "low"}, rest="INT4", sensitivity=str(profile)
    )
    table = ms.verify(run, design, text=texts[1], tokens=64).table.set_index(["subject", "quantity"])
    assert table.measured["design", "size"] == pytest.approx(design.size, rel=1e-9)
    assert table.measured["design", "decode"] > 0


def test_even_pruning_loads_without_our_loader_and_weights_are_rounded(designed, llama, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    pruning = dict.fromkeys(range(12), "high") | {4: "drop"}
    exported = ms.export(
        *designed(llama, "generic", {"blk.5.attn_q": "INT4"}, pruning), to="transformers", out=tmp_path
    )
    assert any("smallest weights" in note for note in exported.notes)
    module = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert (module.config.num_hidden_layers, module.config.intermediate_size) == (11, 96)
    distinct = [
        len(np.unique(block.self_attn.q_proj.weight[0, :128].detach())) for block in module.model.layers
    ]
    assert [count <= 16 for count in distinct] == [place == 4 for place in range(11)]
    assert module.generate(torch.tensor([[1, 2, 3]]), min_new_tokens=4, max_new_tokens=4).shape == (1, 7)
