"""The weights of a listed architecture, from its config."""

import itertools
import math

from moosearch.inputs.names import quoted
from moosearch.models.architectures.block_weights import BlockWeights
from moosearch.models.architectures.keys import Keys
from moosearch.models.architectures.layout import Kind, Layout, block_keys, rope_type
from moosearch.models.architectures.mixer_weights import add_attention, add_recurrent
from moosearch.models.architectures.stored import Stored
from moosearch.models.architectures.table import Architecture

# Each of these changes the tensors unless it has the value given here.
_MODELLED_ONLY_AS = {
    "add_cross_attention": False,
    "do_layer_norm_before": True,
    "layer_norm_elementwise_affine": True,
    "_remove_final_layer_norm": False,
    "qk_layernorm": False,
    "moe_layer_freq": 1,
}
_MOST_NGRAM_TABLES = 256


def listed_weights(keys: Keys, architecture: Architecture, layout: Layout) -> list[Stored]:
    name, hidden = keys.model_type, keys.count("hidden_size")
    for key, modelled in (_MODELLED_ONLY_AS | {"word_embed_proj_dim": hidden}).items():
        if keys.get(key) not in (None, modelled):
            raise keys.error(f'{quoted(name)} with "{key}" set to {quoted(keys.get(key))} is not modelled.')
    if layout.has_experts and not architecture.experts:
        raise keys.error(f"{quoted(name)} with experts is not modelled.")
    stored = _ends(keys, architecture, layout)
    for index, own in enumerate(layout.blocks):
        weights = BlockWeights(block_keys(keys, index, own.kind), architecture, own, index)
        weights.vectors(2 if _shares_one_norm(keys) else architecture.norms)
        if own.kind is Kind.RECURRENT or architecture.parallel_mixers:
            add_recurrent(weights)
        if own.kind in (Kind.FULL, Kind.SLIDING):
            add_attention(weights)
        # Each of Nemotron-H's blocks is a mixer or a feed-forward part, and so has one norm.
        if architecture.norms != 1 or own.kind in (Kind.MLP, Kind.EXPERTS):
            _add_feed_forward(weights, layout)
        _add_streams(weights)
        stored += weights.stored
    return stored + rotary_factors(keys)


def rotary_factors(keys: Keys) -> list[Stored]:
    """The frequency factors that a GGUF file stores: one set for Llama 3, and two for LongRoPE."""
    sets = {"llama3": 1, "longrope": 2, "su": 2}.get(str(rope_type(keys)))
    if not sets:
        return []
    head_dim = keys.count("head_dim", keys.count("hidden_size") // keys.count("num_attention_heads"))
    pairs = int(head_dim * keys.factor("partial_rotary_factor")) // 2
    return [Stored("rope_freqs", "", None, (sets, pairs), False)]


def _ends(keys: Keys, architecture: Architecture, layout: Layout) -> list[Stored]:
    hidden, vocabulary = keys.count("hidden_size"), keys.count("vocab_size")
    stored = [Stored("token_embd", architecture.embedding, None, (vocabulary, hidden), True)]
    if not keys.flag("tie_word_embeddings"):
        stored.append(Stored("output", architecture.head, None, (vocabulary, hidden), True))
    small = (architecture.final_norms + 2 * (keys.get("attn_res_block_size") is not None)) * hidden
    if architecture.extra_positions is not None:
        small += (keys.count("max_position_embeddings") + architecture.extra_positions) * hidden
    if "inp_gate" in architecture.others and (width := _per_layer_width(keys)):
        shape = (keys.count("vocab_size_per_layer_input"), len(layout.blocks) * width)
        stored.append(Stored("per_layer_token_embd", "model.embed_tokens_per_layer", None, shape, True))
        small += shape[1] * hidden + width
    if "hc_attn_down" in architecture.others:
        small += keys.count("hc_count") * hidden * (1 + 2 * keys.count("hc_lowrank"))
    if "attn_kv" in architecture.attention:
        # DeepSeek V4 weighs its residual streams before the head.
        streams = keys.count("hc_mult")
        small += streams * (streams * hidden + 1) + 1
    return [*stored, Stored("output_norm", "", None, (small,), False)]


def _shares_one_norm(keys: Keys) -> bool:
    """Whether attention and the MLP run side by side from one layer norm."""
    if keys.model_type == "falcon":
        usual = 2 if keys.flag("new_decoder_architecture") else 1
        return keys.flag("parallel_attn") and keys.count("num_ln_in_parallel_attn", usual) == 1
    return keys.model_type == "stablelm" and keys.flag("use_parallel_residual")


def _is_routed(weights: BlockWeights, layout: Layout) -> bool:
    keys, index, architecture = weights.keys, weights.index, weights.architecture
    if weights.layout.kind in (Kind.MLP, Kind.EXPERTS):
        return weights.layout.kind is Kind.EXPERTS and bool(architecture.experts)
    if not architecture.experts or (architecture.optional_experts and not layout.has_experts):
        return False
    if keys.items("mlp_layer_types"):
        return bool(keys.of_block(index, "mlp_layer_types").get("mlp_layer_types") != "dense")
    if routed := keys.items("moe_layers"):
        return index in routed
    is_dense = index < keys.count("first_k_dense_replace", 0, least=0) or index in keys.items(
        "mlp_only_layers"
    )
    return not is_dense and (index + 1) % keys.count("decoder_sparse_step", 1) == 0


def _add_feed_forward(weights: BlockWeights, layout: Layout) -> None:
    keys, architecture, hidden = weights.keys, weights.architecture, weights.hidden
    is_routed = _is_routed(weights, layout)
    if not is_routed or architecture.mlp_beside_experts:
        _add_mlp(weights, "", _dense_width(weights), hidden)
    if not is_routed:
        return
    experts, width = keys.count("num_experts"), keys.count(architecture.expert_width_key)
    keys.count("num_experts_per_tok", most=experts)
    weights.small("ffn_gate_inp", experts, hidden + ("ffn_gate_inp" in weights.biased))
    weights.small("exp_probs_b", experts * architecture.router_correction)
    if architecture.mlp_beside_experts:
        # Three more norms, and the router's scales for its input and for each expert.
        weights.small("ffn_scales", 4 * hidden + experts)
    pairs = (("ffn_latent_down", "ffn_latent_up"), ("ffn_routed_down", "ffn_routed_up"))
    latent = hidden
    for into, out_of in pairs:
        if into in architecture.experts and keys.get("moe_latent_size") is not None:
            latent = keys.count("moe_latent_size")
            weights.matrix(into, latent, hidden)
            weights.matrix(out_of, hidden, latent)
            weights.small("ffn_routed_norm", latent * keys.flag("latent_moe_use_norm"))
    _add_mlp(weights, "_exps", width, latent, experts)
    if "ffn_down_shexp" in architecture.experts:
        usual = keys.count("n_shared_experts", 0, least=0) * width
        if shared := keys.count("shared_expert_intermediate_size", usual, least=0):
            _add_mlp(weights, "_shexp", shared, hidden)
            weights.small("ffn_gate_inp_shexp", hidden * architecture.gates_shared_experts)


def _dense_width(weights: BlockWeights) -> int:
    keys, ratio = weights.keys, weights.architecture.mlp_ratio
    width = keys.count("block_ff_dim", 0) or keys.count(
        weights.architecture.mlp_width_key, ratio and ratio * weights.hidden
    )
    if keys.flag("block_auto_adjust_ff_dim"):
        step = keys.count("block_multiple_of", 256)
        width = step * math.ceil(int(keys.factor("block_ffn_dim_multiplier") * (2 * width // 3)) / step)
    return 2 * width if weights.layout.shares_cache and keys.flag("use_double_wide_mlp") else width


def _add_mlp(weights: BlockWeights, suffix: str, width: int, inputs: int, experts: int = 1) -> None:
    modules = weights.architecture.modules
    if f"ffn_gate_up{suffix}" in modules:
        weights.matrix(f"ffn_gate_up{suffix}", 2 * width, inputs, experts)
    else:
        if f"ffn_gate{suffix}" in modules:
            weights.matrix(f"ffn_gate{suffix}", width, inputs, experts)
        weights.matrix(f"ffn_up{suffix}", width * (1 + weights.architecture.up_holds_gate), inputs, experts)
    weights.matrix(f"ffn_down{suffix}", inputs, width, experts)


def _per_layer_width(keys: Keys) -> int:
    return keys.count("hidden_size_per_layer_input", 0, least=0)


def _add_streams(weights: BlockWeights) -> None:
    """What joins a look-up table, or several residual streams, to the hidden state."""
    keys, others, hidden = weights.keys, weights.architecture.others, weights.hidden
    if "inp_gate" in others and (width := _per_layer_width(keys)):
        weights.matrix("inp_gate", width, hidden)
        weights.matrix("proj", hidden, width)
        weights.vectors(1)
    if keys.get("attn_res_block_size") is not None:
        # Each part weighs the earlier blocks' outputs, through a norm and a score.
        weights.vectors(4)
    if streams := keys.count("hc_mult", 0):
        # Before each of its two parts: a weight for each stream going in, coming out, and crossing over.
        weights.small("hc_fn", 2, (2 + streams) * streams * (streams * hidden + 1) + 3)
    if "hc_attn_down" in others:
        streams, rank = keys.count("hc_count"), keys.count("hc_lowrank")
        for part in ("attn", "ffn"):
            weights.matrix(f"hc_{part}_down", rank, streams * hidden)
            weights.matrix(f"hc_{part}_up", streams * hidden, rank)
            weights.vectors(streams * (1 + streams))
        if weights.index + 1 in keys.items("ple_layer_ids"):
            _add_ngrams(weights, streams * hidden)


def _add_ngrams(weights: BlockWeights, channels: int) -> None:
    keys, width = weights.keys, weights.keys.count("ple_embed_dim", weights.hidden)
    if len(keys.items("ple_layer_ids")) > 1:
        raise keys.error('"ple_layer_ids" with more than one block is not modelled.')
    tables = keys.count("heads_per_ngram", most=_MOST_NGRAM_TABLES) * (
        keys.count("ngram_size", least=2, most=8) - 1
    )
    # Each table's length is the next prime.
    numbers = itertools.count(keys.count("ngram_vocab_size_base", least=2))
    primes = (n for n in numbers if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    step = keys.count("make_ngram_vocab_size_divisible_by")
    rows = step * math.ceil(sum(itertools.islice(primes, tables)) / step)
    module = f"{weights.prefix}.ple.ple_embedding.ngram_embedding"
    weights.stored.append(Stored("per_layer_token_embd", module, None, (rows, width // tables), True))
    weights.matrix("ple_key", channels, width)
    weights.matrix("ple_value", weights.hidden, width)
    weights.small("ple_norm", 3 * channels)
    weights.small("ple_conv1d", channels, keys.count("ple_conv_kernel_size"))
