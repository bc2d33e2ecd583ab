"""Loads this checkpoint, even if its MLPs differ in width, which a transformers config cannot state.

This file needs only torch and transformers. ``python load.py "Some text"`` goes on with the text.
"""

import sys
from pathlib import Path
from typing import Any


def load(folder: str | Path = Path(__file__).parent) -> Any:
    """The model in ``folder``, ready for ``generate``."""
    from safetensors.torch import load_file
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(folder)
    if not getattr(config, "uneven_mlp_widths", False):
        return AutoModelForCausalLM.from_pretrained(folder)
    weights = {}
    for shard in [*Path(folder).glob("model.safetensors"), *Path(folder).glob("model-*-of-*.safetensors")]:
        weights.update(load_file(shard))
    model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        parameter.data = weights[name]
    model.load_state_dict(weights, strict=False)
    restate_widths(model)
    return model.eval()


def restate_widths(model: Any) -> None:
    """Bring the widths that layers remember into line with their weights."""
    for layer in model.modules():
        if hasattr(layer, "out_features"):
            layer.out_features, layer.in_features = layer.weight.shape
        elif hasattr(layer, "nf"):
            layer.nx, layer.nf = layer.weight.shape


if __name__ == "__main__":
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(Path(__file__).parent)
    prompt = tokenizer(" ".join(sys.argv[1:]) or "Once upon a time", return_tensors="pt")
    print(tokenizer.decode(load().generate(**prompt, max_new_tokens=32)[0]))
