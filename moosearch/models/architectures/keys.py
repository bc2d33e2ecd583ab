"""The values of a Hugging Face config, checked as they are read and under whichever name it gives them."""

from collections.abc import Mapping
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.models.architectures.table import architectures

#: The largest width, count or length that a config may state.
MAX_DIMENSION = 100_000_000

_OTHER_SPELLINGS = {
    "hidden_size": ("n_embd", "n_embed", "d_model"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size"),
    "max_position_embeddings": ("n_positions", "max_seq_len", "seq_length", "model_max_length"),
    "num_experts": ("num_local_experts", "n_routed_experts", "moe_num_experts"),
    "num_experts_per_tok": (
        "experts_per_token",
        "num_experts_per_token",
        "top_k_experts",
        "moe_k",
        "moe_topk",
    ),
    "n_shared_experts": ("num_shared_experts",),
    "shared_expert_intermediate_size": ("moe_shared_expert_intermediate_size", "shared_intermediate_size"),
    "moe_latent_size": ("routed_expert_hidden_size",),
    "first_k_dense_replace": ("num_dense_layers",),
    "decoder_sparse_step": ("interleave_moe_layer_step",),
    "layer_types": ("layers_block_type",),
    "sliding_window": ("attention_chunk_size",),
    "sliding_window_pattern": ("_sliding_window_pattern",),
    "rope_scaling": ("rope_parameters",),
    "index_topk": ("indexer_budget",),
    "index_kpool": ("indexer_compress_ratio",),
    "state_size": ("ssm_state_size", "mamba_d_state", "linear_key_head_dim"),
    "mamba_n_heads": ("mamba_num_heads",),
    "mamba_d_head": ("mamba_head_dim",),
    "mamba_n_groups": ("n_groups",),
    "mamba_d_conv": ("conv_kernel",),
    "mamba_conv_bias": ("use_conv_bias",),
    "mamba_ssm_dtype": ("mamba_ssm_cache_dtype",),
}
_TEXT_KEYS = ("text_config", "llm_config", "language_config")
_TOWER_KEYS = ("vision_config", "audio_config", "img_processor", "visual")
#: The text model of a config that does not name it.
_TEXT_TYPES = {"llava": "llama", "llava_next": "llama", "gemma3": "gemma3_text"}


class Keys:
    """``place`` starts each message."""

    def __init__(self, values: Mapping[str, Any], place: str) -> None:
        self.values = values
        self.place = place

    def get(self, key: str) -> Any:
        found = (self.values.get(name) for name in (key, *_OTHER_SPELLINGS.get(key, ())))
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

    def factor(self, key: str, default: float = 1.0) -> float:
        value = self.get(key)
        if value is not None and (type(value) not in (int, float) or not 0 < value <= MAX_DIMENSION):
            raise self.error(f'"{key}" must be a positive number, not {quoted(value)}.')
        return default if value is None else float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key)
        if value not in (None, True, False):
            raise self.error(f'"{key}" must be true or false, not {quoted(value)}.')
        return default if value is None else bool(value)

    def items(self, key: str) -> list[Any]:
        value = self.get(key) or []
        if not isinstance(value, list | tuple):
            raise self.error(f'"{key}" must be a list, not {quoted(value)}.')
        return list(value)

    def section(self, key: str) -> "Keys":
        """The keys under ``key``, or none if it holds no mapping."""
        value = self.get(key)
        return Keys(value if isinstance(value, Mapping) else {}, self.place)

    def overridden(self, values: Mapping[str, Any]) -> "Keys":
        return Keys({**self.values, **values}, self.place)

    def of_block(self, index: int, *lists: str) -> "Keys":
        """With each of the keys ``lists``, where it has a value for each block, cut down to this block's."""
        listed = {key: value for key in lists if isinstance(value := self.get(key), list)}
        for key, value in listed.items():
            if index >= len(value):
                raise self.error(f'"{key}" has {len(value)} entries, and so none for block {index}.')
        return self.overridden({key: value[index] for key, value in listed.items()})

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    @property
    def model_type(self) -> str:
        if (name := self.get("model_type")) is None:
            raise self.error('the key "model_type" is missing. Is this a Hugging Face config.json?')
        return str(name)


def has_towers(config: Mapping[str, Any]) -> bool:
    return any(isinstance(config.get(key), Mapping) for key in _TOWER_KEYS)


def text_keys(config: Mapping[str, Any], place: str) -> Keys:
    """The keys of the text model, which must be a decoder, over the defaults of its architecture."""
    outer = Keys(config, place)
    nested = next((config[key] for key in _TEXT_KEYS if isinstance(config.get(key), Mapping)), None)
    values = dict(config)
    if nested is not None:
        values = {key: config[key] for key in ("model_type", "tie_word_embeddings") if key in config}
        values |= nested
    name = Keys(values, place).model_type
    name = _TEXT_TYPES.get(name, f"{name}_text" if f"{name}_text" in architectures() else name)
    if listed := architectures().get(name):
        # Inside another config, transformers saves only what differs from its defaults, sizes included.
        values = {**listed.defaults, **(listed.nested_defaults if nested is not None else {}), **values}
    keys = Keys(values | {"model_type": name}, place)
    if outer.flag("is_encoder_decoder") or keys.flag("is_encoder_decoder"):
        raise keys.error(f"{quoted(name)} has an encoder. Only decoders are modelled.")
    is_masked = any(str(task).endswith("ForMaskedLM") for task in outer.items("architectures"))
    if (
        is_masked
        or keys.get("use_bidirectional_attention") in (True, "all")
        or keys.get("is_causal") is False
    ):
        raise encoder_error(place, name)
    return keys


def encoder_error(place: str, architecture: str) -> InputError:
    return InputError(
        f"{place}: {quoted(architecture)} is an encoder here: it has no KV cache and generates no tokens. "
        'Give its ONNX export, with "problem: htp" or "problem: placement".'
    )
