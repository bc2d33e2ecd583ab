"""The role of each weight of a checkpoint or a PyTorch module, from its name."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import quoted
from moosearch.models.architectures.keys import Keys, encoder_error
from moosearch.models.architectures.stored import Stored
from moosearch.models.tensors import is_listed_role

_NOT_TEXT = re.compile(
    r"(^|\.)(vision|visual|audio|multi_modal|mtp|embed_vision|embed_audio|mm_projector|connector)\w*\."
)
_BUFFERS = re.compile(r"\.(attn|attention)\.(bias|masked_bias|causal_mask)$|inv_freq$")
_ENCODER = re.compile(r"token_type_embeddings|(^|\.)encoder\.layers?\.")
_ENDS = {
    **dict.fromkeys(("embed_tokens", "wte", "word_embeddings", "embed_in", "embed"), "token_embd"),
    **dict.fromkeys(("tok_embeddings", "embeddings", "token_embeddings"), "token_embd"),
    **dict.fromkeys(("lm_head", "embed_out", "output", "head"), "output"),
    **dict.fromkeys(("embed_tokens_per_layer", "ngram_embedding"), "per_layer_token_embd"),
}
_IN_BLOCK = re.compile(r"(?:.*?\.)??(?:layers?|h|blocks?)\.(\d+)\.(.+)")
# Matrices that every engine leaves as they are.
_UNQUANTISED = re.compile(r"(^|\.)(gate|router|shared_expert_gate|block_inject_weight)(\.|$)|norm|conv|altup")


def named_weights(shapes: Mapping[str, tuple[int, ...]], keys: Keys) -> list[Stored]:
    """The text model's weights. Each linear layer's shape must be [outputs, inputs]."""
    text = {
        key: shape for key, shape in shapes.items() if not (_NOT_TEXT.search(key) or _BUFFERS.search(key))
    }
    if any(map(_ENCODER.search, text)):
        raise encoder_error(keys.place, keys.model_type)
    stored = _stack_experts([_stored(key, shape) for key, shape in text.items()])
    hidden = next((entry.shape[-1] for entry in stored if entry.role == "token_embd"), 0)
    routed = {entry.block for entry in stored if entry.role == "ffn_down_exps"}
    weights = []
    for entry in stored:
        is_unknown = (
            not entry.is_quantisable and entry.block is not None and "." in entry.role.removesuffix(".bias")
        )
        is_bulky = hidden and entry.values > hidden * max(hidden, 1024) and not entry.is_buffer
        if is_unknown and is_bulky:
            raise keys.error(
                f"{quoted(keys.model_type)} is not modelled: what {quoted(entry.module)} does cannot be told."
            )
        if entry.block not in routed:
            # With no routed experts beside it, a shared expert is just the MLP.
            weights.append(replace(entry, role=entry.role.replace("_shexp", "")))
        else:
            weights += _by_output(entry, hidden)
    is_tied = keys.flag("tie_word_embeddings")
    return [entry for entry in weights if not (is_tied and entry.role == "output")]


def place_in_blocks(key: str) -> tuple[int | None, str]:
    """The text model's block that a weight lies in, and its name within that. Outside them it has no block.

    >>> place_in_blocks("model.layers.3.mlp.up_proj.weight"), place_in_blocks("visual.blocks.3.norm.weight")
    ((3, 'mlp.up_proj.weight'), (None, 'visual.blocks.3.norm.weight'))
    """
    found = None if _NOT_TEXT.search(key) else _IN_BLOCK.fullmatch(key)
    return (int(found[1]), found[2]) if found else (None, key)


def _stored(key: str, shape: tuple[int, ...]) -> Stored:
    module = key.removesuffix(".weight")
    found, end = _IN_BLOCK.fullmatch(module), _ENDS.get(module.rpartition(".")[2])
    if not found or end == "per_layer_token_embd":
        is_end = end is not None and len(shape) == 2
        return Stored(end if end and is_end else module, module, None, shape, is_end)
    inner = re.sub(r"experts\.\d+\.", "experts.*.", found[2])
    role = _role(inner)
    is_linear = module != key and len(shape) == 2 and not _UNQUANTISED.search(inner)
    is_matrix = len(shape) in (2, 3) and is_listed_role(role) if role else is_linear
    if role is None:
        # It stays unknown, and only says which part of the block it lies in.
        part = "ffn" if re.search(r"mlp|ffn|feed_forward|moe|per_layer|laurel", inner) else "attn"
        role = "_".join([part, *re.findall(r"\w+", inner)]) if is_matrix else f"{part}.{inner}"
    return Stored(role, module.removesuffix(found[2]) + inner, int(found[1]), shape, is_matrix)


@cache
def _role(inner: str) -> str | None:
    if (biased := re.fullmatch(r"(.+)[._]bias", inner)) and (role := _role(biased[1])):
        return f"{role}.bias"
    parent, _, last = inner.rpartition(".")
    for group in read_package_data(__package__, "modules.yaml")["groups"]:
        if re.fullmatch(group["parent"], parent):
            if role := next((role for role, names in group["roles"].items() if last in names), None):
                return str(role)
            if group.get("is_closed"):
                break
    return None


def _stack_experts(stored: list[Stored]) -> list[Stored]:
    groups = defaultdict(list)
    for entry in stored:
        groups[entry.module, entry.role].append(entry)
    return [
        replace(first, shape=(1 + len(rest), *first.shape)) if rest else first
        for first, *rest in groups.values()
    ]


def _by_output(entry: Stored, hidden: int) -> Iterator[Stored]:
    """Stacked experts as [expert, output, input], with the gate apart, however they are stored."""
    shape = entry.shape
    if entry.is_quantisable and "_exps" in entry.role and len(shape) == 3:
        at_hidden, other = shape[1:] if entry.role == "ffn_down_exps" else shape[:0:-1]
        if at_hidden != hidden == other:
            shape = (shape[0], shape[2], shape[1])
    if not entry.role.startswith("ffn_gate_up_exps"):
        yield replace(entry, shape=shape)
        return
    half = (*shape[:-2], shape[-2] // 2, shape[-1]) if entry.is_quantisable else (math.prod(shape) // 2,)
    for part in ("gate", "up"):
        yield replace(entry, role=entry.role.replace("gate_up", part), shape=half)
