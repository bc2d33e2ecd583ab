"""Hyper-parameters from a Hugging Face ``config.json``, without transformers."""

from collections.abc import Mapping
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.models.language import MAX_BLOCKS
from moosearch.models.readers.architectures import FULL, SLIDING, Architecture, Hyperparameters, architectures

#: The largest width, count or length that a config may state.
MAX_DIMENSION = 100_000_000

_OTHER_SPELLINGS = {
    "hidden_size": ("n_embd", "n_embed"),
    "num_hidden_layers": ("n_layer",),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size"),
    "max_position_embeddings": ("n_positions",),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
    "sliding_window_pattern": ("_sliding_window_pattern",),
}
_LAYER_TYPES = {"full_attention": FULL, "attention": FULL, "sliding_attention": SLIDING}
# Each of these changes the tensors unless it has the value given here.
_MODELLED_ONLY_AS = {
    "add_cross_attention": False,
    "do_layer_norm_before": True,
    "layer_norm_elementwise_affine": True,
    "_remove_final_layer_norm": False,
    "qk_layernorm": False,
    "moe_layer_freq": 1,
}


class UnlistedArchitectureError(InputError):
    """The config is sound, but its ``model_type`` is not one whose tensors are known."""


class _Keys:
    """A config's values, checked as they are read."""

    def __init__(self, values: Mapping[str, Any], source: str) -> None:
        self._values = values
        self._source = source

    def get(self, key: str) -> Any:
        found = (self._values.get(name) for name in (key, *_OTHER_SPELLINGS.get(key, ())))
        return next((value for value in found if value is not None), None)

    def count(
        self, key: str, default: int | None = None, *, least: int = 1, most: int = MAX_DIMENSION
    ) -> int:
        value = self.get(key)
        if value is None:
            if default is None:
                raise self.error(f'the key "{key}" is missing.')
            return default
        if isinstance(value, str):
            raise self.error(f'"{key}" must be a whole number, not the text {quoted(value)}.')
        if type(value) not in (int, float) or not least <= value <= most or value != int(value):
            raise self.error(f'"{key}" must be a whole number from {least} to {most:,}, not {quoted(value)}.')
        return int(value)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key)
        if value not in (None, True, False):
            raise self.error(f'"{key}" must be true or false, not {quoted(value)}.')
        return default if value is None else bool(value)

    def items(self, key: str) -> list[Any]:
        value = self.get(key) or []
        if not isinstance(value, list):
            raise self.error(f'"{key}" must be a list, not {quoted(value)}.')
        return value

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._source}: {cause}")


def read_hyperparameters(config: Mapping[str, Any], source: str) -> Hyperparameters:
    """The text model that ``config`` describes. ``source`` starts each message."""
    if isinstance(text := config.get("text_config"), Mapping):
        config = {key: config[key] for key in ("model_type", "tie_word_embeddings") if key in config} | dict(
            text
        )
    name = _architecture_name(_Keys(config, source), source)
    architecture = architectures()[name]
    keys = _Keys({**architecture.defaults, **config}, source)
    hidden, heads = keys.count("hidden_size"), keys.count("num_attention_heads")
    blocks = keys.count("num_hidden_layers", most=MAX_BLOCKS)
    context = keys.count("max_position_embeddings")
    for key, modelled in (_MODELLED_ONLY_AS | {"word_embed_proj_dim": hidden}).items():
        if keys.get(key) not in (None, modelled):
            raise keys.error(f'{quoted(name)} with "{key}" set to {quoted(keys.get(key))} is not modelled.')
    is_latent = "attn_kv_b" in architecture.attention
    attention = _latent_attention(keys, heads) if is_latent else _attention(keys, name, hidden, heads)
    return Hyperparameters(
        architecture=name,
        blocks=blocks,
        hidden=hidden,
        heads=heads,
        mlp=keys.count("intermediate_size", architecture.mlp_ratio and architecture.mlp_ratio * hidden),
        vocabulary=keys.count("vocab_size"),
        context=context,
        tied=keys.flag("tie_word_embeddings"),
        biases=[role for key, roles in architecture.bias_keys.items() if keys.flag(key) for role in roles],
        norms=2 if _shares_one_norm(keys, name) else None,
        **attention,
        **_windows(keys, name, blocks, context),
        **_experts(keys, architecture, blocks),
    )


def _architecture_name(keys: _Keys, source: str) -> str:
    name = keys.get("model_type")
    if name is None:
        raise keys.error('the key "model_type" is missing. Is this a Hugging Face config.json?')
    name = "gemma3_text" if name == "gemma3" else str(name)
    for kind in keys.items("layer_types"):
        if str(kind) not in _LAYER_TYPES:
            raise keys.error(
                f"the layer type {quoted(kind)} of {quoted(name)} is not modelled: only full and "
                "sliding-window attention are."
            )
    if name not in architectures():
        raise UnlistedArchitectureError(
            f"{source}: the architecture {quoted(name)} is not modelled. These are: "
            f"{', '.join(sorted(architectures()))}. For another decoder with plain attention, give its .gguf "
            "file or the folder that holds its .safetensors files."
        )
    return name


def _attention(keys: _Keys, name: str, hidden: int, heads: int) -> dict[str, Any]:
    if name == "falcon":
        grouped = keys.flag("new_decoder_architecture")
        kv_heads = keys.count("num_kv_heads", heads) if grouped else 1 if keys.flag("multi_query") else heads
    else:
        kv_heads = keys.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise keys.error(
            f'"num_attention_heads" ({heads}) is not a multiple of "num_key_value_heads" ({kv_heads}).'
        )
    if keys.get("head_dim") is None and hidden % heads:
        raise keys.error(f'"hidden_size" ({hidden}) is not a multiple of "num_attention_heads" ({heads}).')
    head_dim = keys.count("head_dim", hidden // heads)
    return {"kv_heads": kv_heads, "head_dim": head_dim, "rope_factors": _rope_factors(keys, head_dim)}


def _latent_attention(keys: _Keys, heads: int) -> dict[str, Any]:
    rope_dim = keys.count("qk_rope_head_dim")
    return {
        "kv_heads": heads,
        "head_dim": keys.count("qk_nope_head_dim") + rope_dim,
        "q_rank": keys.count("q_lora_rank", 0),
        "kv_rank": keys.count("kv_lora_rank"),
        "rope_dim": rope_dim,
        "value_dim": keys.count("v_head_dim"),
    }


def _rope_factors(keys: _Keys, head_dim: int) -> int:
    scaling = keys.get("rope_scaling") or keys.get("rope_parameters")
    if not isinstance(scaling, Mapping):
        return 0
    if scaling.get("rope_type", scaling.get("type")) == "llama3":
        return head_dim // 2
    factors = (scaling.get("long_factor"), scaling.get("short_factor"))
    return sum(len(values) for values in factors if isinstance(values, list))


def _shares_one_norm(keys: _Keys, name: str) -> bool:
    """Whether attention and the MLP run side by side from one layer norm."""
    if name == "falcon":
        usual = 2 if keys.flag("new_decoder_architecture") else 1
        return keys.flag("parallel_attn") and keys.count("num_ln_in_parallel_attn", usual) == 1
    return name == "stablelm" and keys.flag("use_parallel_residual")


def _windows(keys: _Keys, name: str, blocks: int, context: int) -> dict[str, Any]:
    listed = "".join(_LAYER_TYPES[kind] for kind in keys.items("layer_types"))
    if listed and len(listed) != blocks:
        raise keys.error(f'"layer_types" has {len(listed)} entries, but "num_hidden_layers" is {blocks}.')
    if not keys.flag("use_sliding_window", default=True):
        return {}
    window = keys.count("sliding_window", None if SLIDING in listed else 0, least=0)
    if not 0 < window < context:
        return {}
    if period := keys.count("sliding_window_pattern", 0, most=MAX_BLOCKS):
        pattern = SLIDING * (period - 1) + FULL
    elif name in ("qwen2", "qwen3"):
        pattern = (FULL * min(keys.count("max_window_layers", least=0), blocks)).ljust(blocks, SLIDING)
    else:
        pattern = SLIDING
    return {"window": window, "attention_pattern": listed or pattern}


def _experts(keys: _Keys, architecture: Architecture, blocks: int) -> dict[str, Any]:
    if not architecture.experts:
        if keys.count("num_experts", 0, least=0) > 1:
            raise keys.error(f"{quoted(keys.get('model_type'))} with experts is not modelled.")
        return {}
    experts = keys.count("num_experts")

    width = keys.count(architecture.expert_width_key)
    first_routed = keys.count("first_k_dense_replace", 0, least=0)
    step, plain = keys.count("decoder_sparse_step", 1), keys.items("mlp_only_layers")
    shared = keys.count("n_shared_experts", 0, least=0) if "ffn_up_shexp" in architecture.experts else 0
    return {
        "experts": experts,
        "active_experts": keys.count("num_experts_per_tok", most=experts),
        "expert_mlp": width,
        "shared_mlp": shared * width,
        "dense_blocks": [i for i in range(blocks) if i < first_routed or (i + 1) % step or i in plain],
    }
