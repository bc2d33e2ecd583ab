"""The blocks of a language model, worked out from the shapes of its stored tensors."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.models.blocks import Attention, Block, FeedForward, LatentAttention, Mixer, by_part
from moosearch.models.language import MAX_BLOCKS, LanguageModel
from moosearch.models.tensors import Tensor, TensorShape

_RECURRENT = re.compile(r"ssm|mixer|mamba|linear_attn|shortconv|conv_|time_mix")
_ROLE_ORDER = ("attn_qkv", "attn_q", "attn_k", "attn_v", "attn", "ffn_gate", "ffn_up", "ffn")


@dataclass(frozen=True)
class Stored:
    """One tensor of a checkpoint."""

    role: str
    module: str
    block: int | None
    shape: tuple[int, ...]
    is_quantisable: bool


@dataclass(frozen=True)
class Heads:
    heads: int
    kv_heads: int
    #: 0 for the whole context.
    window: int


def assemble_model(
    stored: list[Stored],
    attention: Callable[[int], Heads],
    *,
    path: Path,
    architecture: str,
    max_context: int,
    active_experts: int,
) -> LanguageModel:
    by_block: dict[int | None, list[Stored]] = defaultdict(list)
    for entry in stored:
        by_block[entry.block].append(entry)
    outer = by_block.pop(None, [])
    embedding = next((e for e in outer if e.role == "token_embd" and e.is_quantisable), None)
    if embedding is None or not by_block or set(by_block) != set(range(len(by_block))):
        raise InputError(
            f"{path}: {quoted(architecture)} is not modelled: it is not a token embedding followed by blocks "
            "numbered from 0."
        )
    if len(by_block) > MAX_BLOCKS:
        raise InputError(f"{path}: more than the limit of {MAX_BLOCKS:,} blocks.")
    is_tied = all(entry.role != "output" for entry in outer)

    def tensor(entry: Stored) -> Tensor:
        *stack, rows, columns = entry.shape
        experts = math.prod(stack)
        # Latent attention stacks one matrix for each head, and a token goes through them all.
        active = min(active_experts or experts, experts) if entry.role.startswith("ffn") else experts
        looked_up = entry.block is None and "emb" in entry.role
        multiplied = is_tied if entry is embedding else not looked_up
        name = entry.role if entry.block is None else f"blk.{entry.block}.{entry.role}"
        shape = TensorShape(entry.role, rows, columns, experts, active, looked_up, multiplied)
        return Tensor(name, entry.module, entry.block, shape)

    ordered, blocks = [embedding], []
    for index in range(len(by_block)):
        ordered += (own := sorted(by_block[index], key=_running_order))
        matrices = [tensor(entry).shape for entry in own if entry.is_quantisable]
        blocks.append(_block(own, matrices, attention, index, f"{path}: {quoted(architecture)}"))
    ordered += [entry for entry in outer if entry is not embedding]
    tensors = tuple(tensor(entry) for entry in ordered if entry.is_quantisable)
    for name, count in Counter(tensor.name for tensor in tensors).items():
        if count > 1:
            raise InputError(
                f"{path}: {quoted(architecture)} is not modelled: it has {count} tensors for {name}."
            )
    if any(tensor.shape.parameters == 0 for tensor in tensors):
        raise InputError(f"{path}: damaged: one of its matrices is empty.")
    is_standard = path.is_dir() or re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", path.name)
    name = (path if path.is_dir() else path.parent).resolve().name if is_standard else path.stem
    return LanguageModel(
        name=name,
        display_name=name,
        architecture=architecture,
        source=str(path.absolute()),
        hidden_size=embedding.shape[-1],
        vocabulary=embedding.shape[-2],
        max_context=max_context,
        tensors=tensors,
        blocks=tuple(blocks),
        unquantized_parameters=_unquantised(outer),
    )


def _running_order(entry: Stored) -> tuple[int, str]:
    places = (place for place, start in enumerate(_ROLE_ORDER) if entry.role.startswith(start))
    return next(places, 0), entry.role


def _unquantised(stored: list[Stored]) -> int:
    return sum(math.prod(entry.shape) for entry in stored if not entry.is_quantisable)


def _block(
    stored: list[Stored],
    matrices: list[TensorShape],
    attention: Callable[[int], Heads],
    index: int,
    place: str,
) -> Block:
    shapes = {entry.role: entry.shape for entry in stored if entry.is_quantisable}
    small, (mixing, feeding) = _unquantised(stored), by_part(matrices)
    has_keys = {"attn_k", "attn_v", "attn_output"} <= shapes.keys()
    is_recurrent = any(_RECURRENT.search(entry.role) for entry in stored)
    if not has_keys and (is_recurrent or not mixing):
        return Block(Mixer(tensors=mixing), FeedForward(feeding), small)

    settings = attention(index)
    heads, kv_heads = max(settings.heads, 1), max(settings.kv_heads, 1)
    mixed = shapes.get("attn_output", (0,))[-1]
    if is_latent := "attn_kv_a_mqa" in shapes:
        cached = shapes["attn_kv_a_mqa"][-2]
        key_dim, kv_heads = shapes.get("attn_q_b", shapes.get("attn_q", (0, 0)))[-2] // heads, heads
    elif has_keys:
        cached, key_dim = shapes["attn_k"][-2] + shapes["attn_v"][-2], shapes["attn_k"][-2] // kv_heads
    elif "attn_qkv" in shapes and mixed:
        cached, key_dim = shapes["attn_qkv"][-2] - mixed, mixed // heads
    else:
        raise InputError(f"{place} is not modelled: the keys and values of block {index} cannot be told.")
    biases = [e for e in stored if re.fullmatch(r"ffn_(gate|up)(_exps|_shexp)?\.bias", e.role)]
    mixer = (LatentAttention if is_latent else Attention)(
        tensors=mixing,
        heads=heads,
        kv_heads=kv_heads,
        key_dim=key_dim,
        value_dim=mixed // heads,
        kv_values_per_token=cached,
        window=settings.window or None,
    )
    return Block(mixer, FeedForward(feeding, _unquantised(biases)), small)
