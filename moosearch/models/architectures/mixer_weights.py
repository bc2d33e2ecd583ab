"""The weights of each kind of mixer, from a config."""

from moosearch.inputs.names import quoted
from moosearch.models.architectures.block_weights import BlockWeights
from moosearch.models.architectures.layout import Kind

#: DeepSeek V4 has an indexer in the blocks that pool this many tokens. Their pools overlap by half.
_INDEXED_POOL = 4


def add_attention(weights: BlockWeights) -> None:
    roles, heads = weights.architecture.attention, weights.keys.count("num_attention_heads")
    if "attn_kv" in roles:
        _add_pooled(weights, heads)
    elif "attn_kv_b" in roles:
        _add_latent(weights, heads)
    else:
        _add_grouped(weights, heads)
    weights.small("attn_sinks", heads * weights.architecture.attention_sinks)


def add_recurrent(weights: BlockWeights) -> None:
    roles = weights.architecture.recurrent
    if "ssm_f_a" in roles:
        _add_kda(weights)
    elif "ssm_in" in roles:
        _add_mamba2(weights)
    elif "shortconv.in_proj" in roles:
        _add_convolution(weights)
    elif roles:
        _add_delta_net(weights)
    else:
        kind = weights.keys.of_block(weights.index, "layer_types").get("layer_types") or "linear_attention"
        raise weights.keys.error(
            f"the layer type {quoted(kind)} of {quoted(weights.keys.model_type)} is not modelled."
        )


def _kv_heads(weights: BlockWeights, heads: int) -> int:
    keys, kv_heads = weights.keys, weights.layout.kv_heads
    if keys.model_type == "falcon":
        grouped = keys.flag("new_decoder_architecture")
        kv_heads = keys.count("num_kv_heads", heads) if grouped else 1 if keys.flag("multi_query") else heads
    if heads % kv_heads:
        raise keys.error(
            f'"num_attention_heads" ({heads}) is not a multiple of "num_key_value_heads" ({kv_heads}).'
        )
    return kv_heads


def _add_grouped(weights: BlockWeights, heads: int) -> None:
    keys, architecture, hidden = weights.keys, weights.architecture, weights.hidden
    kv_heads = _kv_heads(weights, heads)
    if keys.get("head_dim") is None and hidden % heads:
        raise keys.error(f'"hidden_size" ({hidden}) is not a multiple of "num_attention_heads" ({heads}).')
    head_dim = keys.count("head_dim", hidden // heads)
    queries, cached = heads * head_dim, 0 if weights.layout.shares_cache else kv_heads * head_dim
    if "attn_qkv" in architecture.attention:
        weights.matrix("attn_qkv", queries + 2 * cached, hidden)
    else:
        weights.matrix("attn_q", queries * (1 + architecture.queries_hold_gate), hidden)
        if cached:
            weights.matrix("attn_k", cached, hidden)
        if cached and not (keys.flag("attention_k_eq_v") and weights.layout.kind is Kind.FULL):
            weights.matrix("attn_v", cached, hidden)
    weights.matrix("attn_output", hidden, queries)
    if architecture.qk_norm and keys.flag("use_qk_norm", default=True):
        normed = queries + cached if architecture.qk_norm == "all" else head_dim * (1 + bool(cached))
        weights.small("attn_qk_norm", normed)
    if "indexer.attn_qk" in architecture.attention:
        width = keys.count("indexer_head_dim")
        weights.matrix("indexer.attn_qk", (keys.count("indexer_n_heads") + 1) * width, hidden)
        weights.small("indexer.q_norm", width)
        weights.small("indexer.k_norm", width)


def _add_queries(weights: BlockWeights, queries: int) -> int:
    """Gives the width of what the queries are made from."""
    if not (rank := weights.keys.count("q_lora_rank", 0)):
        weights.matrix("attn_q", queries, weights.hidden)
        return weights.hidden
    weights.matrix("attn_q_a", rank, weights.hidden)
    weights.small("attn_q_a_norm", rank)
    weights.matrix("attn_q_b", queries, rank)
    return rank


def _add_latent(weights: BlockWeights, heads: int) -> None:
    keys, hidden = weights.keys, weights.hidden
    rotary, plain = keys.count("qk_rope_head_dim", least=0), keys.count("qk_nope_head_dim")
    rank, value_dim = keys.count("kv_lora_rank"), keys.count("v_head_dim")
    query_inputs = _add_queries(weights, heads * (plain + rotary))
    weights.matrix("attn_kv_a_mqa", rank + rotary, hidden)
    weights.small("attn_kv_a_norm", rank)
    weights.matrix("attn_kv_b", heads * (plain + value_dim), rank)
    if "attn_gate" in weights.architecture.attention and keys.flag("mla_use_output_gate"):
        weights.matrix("attn_gate", heads * value_dim, hidden)
    weights.matrix("attn_output", hidden, heads * value_dim)
    if "indexer.attn_k" in weights.architecture.attention and _has_own_indexer(weights):
        width = _add_indexer_queries(weights, query_inputs)
        weights.matrix("indexer.attn_k", width, hidden)
        weights.small("indexer.k_norm", width)
        weights.small("indexer.k_norm.bias", width)
        if (pool := weights.layout.pooled_tokens) > 1:
            weights.small("indexer_pooling", width, hidden + pool)


def _has_own_indexer(weights: BlockWeights) -> bool:
    keys, index = weights.keys, weights.index
    if keys.items("indexer_types"):
        return bool(keys.of_block(index, "indexer_types").get("indexer_types") == "full")
    since = index + 1 - keys.count("index_skip_topk_offset", 2, least=0)
    return max(since, 0) % keys.count("index_topk_freq", 1) == 0


def _add_indexer_queries(weights: BlockWeights, inputs: int) -> int:
    """Gives the width of the indexer's key."""
    heads, width = weights.keys.count("index_n_heads"), weights.keys.count("index_head_dim")
    weights.matrix("indexer.attn_q_b", heads * width, inputs)
    weights.matrix("indexer.proj", heads, weights.hidden)
    return width


def _add_pooled(weights: BlockWeights, heads: int) -> None:
    """DeepSeek V4: one vector is key and value, and older tokens are pooled."""
    keys, hidden, pool = weights.keys, weights.hidden, weights.layout.pooled_tokens
    head_dim, groups, rank = keys.count("head_dim"), keys.count("o_groups"), keys.count("o_lora_rank")
    query_inputs = _add_queries(weights, heads * head_dim)
    weights.matrix("attn_kv", head_dim, hidden)
    weights.small("attn_kv_a_norm", head_dim)
    weights.matrix("attn_output_a", groups * rank, heads * head_dim // groups)
    weights.matrix("attn_output_b", hidden, groups * rank)
    widths = {"attn": head_dim} if pool > 1 else {}
    if pool == _INDEXED_POOL:
        widths["indexer"] = _add_indexer_queries(weights, query_inputs)
    for owner, width in widths.items():
        rows = width * (2 if pool == _INDEXED_POOL else 1)
        weights.matrix(f"{owner}_compressor_kv", rows, hidden)
        weights.matrix(f"{owner}_compressor_gate", rows, hidden)
        weights.small(f"{owner}_compressor_ape", pool, rows)
        weights.small(f"{owner}_compressor_norm", width)


def _add_delta_net(weights: BlockWeights) -> None:
    keys, hidden = weights.keys, weights.hidden
    heads, head_dim = keys.count("linear_num_value_heads"), keys.count("linear_value_head_dim")
    values = heads * head_dim
    channels = 2 * keys.count("linear_num_key_heads") * keys.count("linear_key_head_dim") + values
    if "ssm_ba" in weights.architecture.recurrent:
        widths = {"attn_qkv_gate": channels + values, "ssm_ba": 2 * heads}
    else:
        widths = {"attn_qkv": channels, "attn_gate": values, "ssm_beta": heads, "ssm_alpha": heads}
    for role, rows in widths.items():
        weights.matrix(role, rows, hidden)
    weights.matrix("ssm_out", hidden, values)
    weights.small("ssm_conv1d", channels, keys.count("linear_conv_kernel_dim"))
    weights.small("ssm_a", heads)
    weights.small("ssm_dt.bias", heads)
    weights.small("ssm_norm", head_dim)


def _add_kda(weights: BlockWeights) -> None:
    keys, hidden, own = weights.keys, weights.hidden, weights.keys.section("linear_attn_config")
    heads = keys.count("linear_num_heads", 0) or own.count("num_heads")
    head_dim = keys.count("linear_head_dim", 0) or own.count("head_dim")
    kernel = keys.count("linear_conv_kernel_dim", 0) or own.count("short_conv_kernel_size")
    inner = heads * head_dim
    for role in ("attn_q", "attn_k", "attn_v"):
        weights.matrix(role, inner, hidden)
    for gate in ("f", "g"):
        if gate == "g" and own.flag("use_full_rank_gate"):
            weights.matrix("ssm_g", inner, hidden)
        else:
            weights.matrix(f"ssm_{gate}_a", head_dim, hidden)
            weights.matrix(f"ssm_{gate}_b", inner, head_dim)
    weights.matrix("ssm_beta", heads, hidden)
    weights.matrix("attn_output", hidden, inner)
    weights.small("ssm_conv1d", 3 * inner, kernel)
    weights.small("ssm_a", heads)
    weights.small("ssm_dt.bias", inner)
    weights.small("ssm_norm", head_dim)


def _add_mamba2(weights: BlockWeights) -> None:
    keys, hidden, heads = weights.keys, weights.hidden, weights.keys.count("mamba_n_heads")
    if keys.get("mamba_d_head") in (None, "auto"):
        inner = keys.count("mamba_d_ssm", int(keys.factor("mamba_expand", 2.0) * hidden))
    else:
        inner = heads * keys.count("mamba_d_head")
    channels = inner + 2 * keys.count("mamba_n_groups") * keys.count("state_size")
    weights.matrix("ssm_in", inner + channels + heads, hidden)
    weights.matrix("ssm_out", hidden, inner)
    weights.small("ssm_conv1d", channels, keys.count("mamba_d_conv"))
    weights.small("ssm_conv1d.bias", channels * keys.flag("mamba_conv_bias", default=True))
    for role in ("ssm_a", "ssm_d", "ssm_dt.bias"):
        weights.small(role, heads)
    weights.small("ssm_norm", inner * keys.flag("mamba_rms_norm", default=True))


def _add_convolution(weights: BlockWeights) -> None:
    hidden = weights.hidden
    weights.matrix("shortconv.in_proj", 3 * hidden, hidden)
    weights.matrix("shortconv.out_proj", hidden, hidden)
    weights.small("shortconv.conv", hidden, weights.keys.count("conv_L_cache"))
    weights.small("shortconv.conv.bias", hidden * weights.keys.flag("conv_bias"))
