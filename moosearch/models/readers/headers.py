"""A language model from the header of its weights, so that an unlisted architecture gets exact sizes."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.names import quoted
from moosearch.models.language import LanguageModel
from moosearch.models.readers.architectures import architectures
from moosearch.models.readers.gguf_file import GgufHeader, read_gguf
from moosearch.models.readers.header_blocks import Heads, Stored, assemble_model
from moosearch.models.readers.safetensors_file import read_safetensors

_NOT_TEXT = re.compile(r"(^|\.)(vision|visual|audio|multi_modal|mtp)[\w]*\.")
_BUFFERS = re.compile(r"\.(attn|attention)\.(bias|masked_bias|causal_mask)$|inv_freq$")
_EMBEDDINGS = ("embed_tokens", "wte", "word_embeddings", "embed_in", "tok_embeddings", "embeddings")
_HEADS = ("lm_head", "embed_out", "output")
# Matrices that every engine leaves as they are: routers, position embeddings and small state-space tensors.
_UNQUANTISED_MODULES = re.compile(
    r"(^|\.)(gate|router|shared_expert_gate|wpe|embed_positions|conv1d|conv)$|norm"
)
_UNQUANTISED_ROLES = re.compile(r"ffn_gate_inp|position_embd|token_types|conv|norm|ssm_[ad]$")
# These store their matrices with the input first.
_INPUT_FIRST = ("gpt2",)
# Files of these architectures leave the pattern out: every nth block attends to the whole context.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gpt-oss": 2, "cohere2": 4}
_MODEL_TYPES = {"gemma3": "gemma3_text", "gpt-oss": "gpt_oss", "gptneox": "gpt_neox", "qwen3moe": "qwen3_moe"}


@dataclass(frozen=True)
class _Settings:
    """The few whole numbers that shapes do not give."""

    values: Mapping[str, Any]
    place: str

    def count(self, *keys: str, default: int | None = None, block: int = 0) -> int:
        key = next((key for key in keys if self.values.get(key) is not None), None)
        if key is None:
            if default is None:
                raise InputError(f'{self.place}: the key "{keys[0]}" is missing.')
            return default
        value = self.values[key]
        value = value[block] if isinstance(value, list) and block < len(value) else value
        if type(value) is not int or value < 0:
            raise InputError(f'{self.place}: "{key}" must be a whole number, not {quoted(value)}.')
        return value


def language_model_from_gguf(path: Path, header: GgufHeader | None = None) -> LanguageModel:
    """The model in a GGUF file, whatever formats its tensors are in."""
    header = header or read_gguf(path)
    architecture = str(header.metadata.get("general.architecture"))
    values = {key.removeprefix(f"{architecture}."): value for key, value in header.metadata.items()}
    settings = _Settings(values, str(path))
    stored, buffer_values = [], 0
    for key, tensor in header.tensors.items():
        name = key.removesuffix(".weight")
        found = re.fullmatch(r"blk\.(\d+)\.(.+)", name)
        block, role = (int(found[1]), found[2]) if found else (None, name)
        if role.startswith(("rope_", "exp_probs_b")):
            buffer_values += math.prod(tensor.shape)
            continue
        is_matrix = name != key and len(tensor.shape) in (2, 3) and not _UNQUANTISED_ROLES.search(role)
        stored.append(Stored(role, name, block, tensor.shape, is_matrix))

    def attention(block: int) -> Heads:
        heads = settings.count("attention.head_count", block=block)
        pattern = values.get("attention.sliding_window_pattern", _WINDOW_PERIODS.get(architecture))
        if isinstance(pattern, list):
            slides = any(pattern[block : block + 1])
        else:
            slides = type(pattern) is int and pattern > 0 and (block + 1) % pattern > 0
        window = settings.count("attention.sliding_window", default=0) if slides else 0
        return Heads(heads, settings.count("attention.head_count_kv", default=heads, block=block), window)

    model = assemble_model(
        stored,
        attention,
        path=path,
        architecture=_MODEL_TYPES.get(architecture, architecture),
        max_context=settings.count("context_length"),
        active_experts=settings.count("expert_used_count", default=0),
    )
    return replace(model, buffer_values=buffer_values)


def language_model_from_safetensors(path: Path) -> LanguageModel:
    """The text model of a checkpoint. Its ``config.json`` need only give the heads and the context."""
    tensors = read_safetensors(path)
    config_path = (path if path.is_dir() else path.parent) / "config.json"
    if not config_path.is_file():
        raise InputError(f"{path}: its config.json must lie beside it, for the heads and the context length.")
    if not path.is_dir() and re.search(r"-\d+-of-\d+$", path.stem):
        tensors = read_safetensors(path.parent)
    config = read_document(config_path).mapping()
    architecture = str(config.get("model_type", "unknown"))
    if "quantization_config" in config:
        raise InputError(f"{path}: its weights are already quantised. Use the 16-bit checkpoint.")
    if config.get("is_encoder_decoder"):
        raise InputError(f"{path}: {quoted(architecture)} has an encoder. Only decoders are modelled.")
    values = config | (config["text_config"] if isinstance(config.get("text_config"), dict) else {})
    settings = _Settings(values, str(config_path))
    stored = [
        entry
        for key, tensor in tensors.items()
        if not _NOT_TEXT.search(key) and not _BUFFERS.search(key)
        for entry in _stored(key, tensor.shape, architecture in _INPUT_FIRST)
        if not (entry.role == "output" and values.get("tie_word_embeddings"))
    ]

    def attention(block: int) -> Heads:
        heads = settings.count("num_attention_heads", "n_head", "n_heads", "num_heads")
        kinds = values.get("layer_types")
        slides = isinstance(kinds, list) and kinds[block : block + 1] == ["sliding_attention"]
        shared = 1 if values.get("multi_query") else heads
        kv_heads = settings.count("num_key_value_heads", default=shared)
        return Heads(heads, kv_heads, settings.count("sliding_window", default=0) if slides else 0)

    return assemble_model(
        _stack_experts(stored),
        attention,
        path=path,
        architecture=architecture,
        max_context=settings.count("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
        active_experts=settings.count("num_experts_per_tok", "experts_per_token", default=0),
    )


def _stored(key: str, shape: tuple[int, ...], is_input_first: bool) -> list[Stored]:
    module = key.removesuffix(".weight")
    found = re.fullmatch(r"(?:.*?\.)??(\d+)\.(.+)", module)
    is_matrix = module != key and len(shape) == 2 and not _UNQUANTISED_MODULES.search(module)
    if not found:
        last = module.rpartition(".")[2]
        role = "token_embd" if last in _EMBEDDINGS else "output" if last in _HEADS else last
        return [Stored(role, module, None, shape, is_matrix)]
    block, inner = int(found[1]), re.sub(r"\.\d+\.", ".*.", found[2])
    if len(shape) == 3 and inner.endswith("experts.gate_up_proj"):
        half = (shape[0], shape[1] // 2, shape[2])
        return [Stored(role, module, block, half, True) for role in ("ffn_gate_exps", "ffn_up_exps")]
    if len(shape) == 3 and inner.endswith("experts.down_proj"):
        return [Stored("ffn_down_exps", module, block, shape, True)]
    module = module.removesuffix(found[2]) + inner
    return [Stored(_role(inner), module, block, shape[::-1] if is_input_first else shape, is_matrix)]


def _role(inner: str) -> str:
    """The GGUF name of a block's module where it is known, and else one made from the module's own."""
    if inner.endswith(".bias"):
        return f"{_role(inner.removesuffix('.bias'))}.bias"
    known = _known_roles()
    parent, _, last = inner.rpartition(".")
    group = "ffn" if re.search(r"mlp|ffn|feed_forward|moe", parent) else "attn" if "att" in parent else None
    by_last_name = known.get(f"{group}:{last}") if "." not in parent else None
    return known.get(inner) or by_last_name or "_".join(filter(None, [group, *re.findall(r"\w+", inner)]))


@cache
def _known_roles() -> dict[str, str]:
    roles = {"attn:o_proj": "attn_output", "ffn:fc_in": "ffn_up", "ffn:fc_out": "ffn_down"}
    for architecture in architectures().values():
        for role, module in {**architecture.attention, **architecture.mlp, **architecture.experts}.items():
            roles.setdefault(module, role)
            if module.count(".") < 2:
                roles.setdefault(f"{role.partition('_')[0]}:{module.rpartition('.')[2]}", role)
    return roles


def _stack_experts(stored: list[Stored]) -> list[Stored]:
    groups = defaultdict(list)
    for entry in stored:
        groups[entry.module, entry.role].append(entry)
    return [
        replace(first, shape=(1 + len(rest), *first.shape)) if rest else first
        for first, *rest in groups.values()
    ]
