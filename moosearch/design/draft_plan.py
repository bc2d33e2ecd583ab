"""The weights that draft tokens, as a small model of their own with a format for each matrix.

A head is one block behind a projection of the model's hidden states. It looks tokens up in the model's own
embedding, so it has none.

- An MTP head (DeepSeek-V3's report, section 2.2) has a block like the model's last. It also shares the
  model's output head, whose passes are therefore charged to that tensor, in whatever format a plan gives it.
- An EAGLE-3 head (Li et al., 2025) has a block like Llama's, and an output head of its own for the commonest
  tokens. Its repository is not read, so it is given the proportions of the head of Llama 3.1 8B.
"""

from dataclasses import replace

from moosearch.design.engines import Engine
from moosearch.design.plan import Plan
from moosearch.design.published import default_formats
from moosearch.design.speculation import Speculation
from moosearch.models.blocks import Attention, Block
from moosearch.models.language import LanguageModel
from moosearch.models.readers.config import language_model_from_config
from moosearch.models.tensors import Tensor, TensorShape

_EAGLE3_VOCABULARY = 32_000
_EAGLE3_MLP_RATIO = 3.5
_EAGLE3_HEAD_WIDTH, _EAGLE3_KV_HEADS = 128, 8
#: An EAGLE-3 head fuses the hidden states of an early, a middle and a late block.
_EAGLE3_FUSED_STATES = 3


def draft_plan(model: LanguageModel, engine: Engine, speculation: Speculation) -> Plan | None:
    """What drafts for ``model``, or None for n-grams, which need no weights."""
    if speculation.method == "mtp":
        draft = _mtp_head(model)
    elif speculation.method == "eagle3":
        draft = _eagle3_head(model)
    elif speculation.draft_model is not None:
        draft = speculation.draft_model
    else:
        return None
    if speculation.draft_format:
        formats = [engine.format(speculation.draft_format)] * len(draft.tensors)
    else:
        formats = default_formats(draft, engine)
    return Plan.unpruned(draft, formats)


def _mtp_head(model: LanguageModel) -> LanguageModel:
    """A hybrid's head attends, and in some the attention and the MLP are blocks of their own.

    Its tensors keep their names, and so the formats in which the model's maker released them.
    """
    numbers = range(len(model.blocks))
    attending = max((at for at in numbers if isinstance(model.blocks[at].mixer, Attention)), default=0)
    feeding = max((at for at in numbers if model.blocks[at].feed_forward.tensors), default=0)
    tensors = [
        replace(tensor, block=0)
        for tensor in model.tensors
        if tensor.block == (feeding if tensor.shape.is_mlp else attending)
    ]
    last = model.blocks[feeding]
    block = Block(model.blocks[attending].mixer, last.feed_forward, last.unquantized_parameters)
    # It joins the next token's embedding to the model's last hidden state.
    joining = _projection(model, joined_states=2)
    return replace(model, tensors=(joining, *tensors), blocks=(block,), has_towers=False)


def _eagle3_head(model: LanguageModel) -> LanguageModel:
    heads = max(model.hidden_size // (_EAGLE3_HEAD_WIDTH * _EAGLE3_KV_HEADS), 1) * _EAGLE3_KV_HEADS
    config = {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": model.hidden_size,
        "num_attention_heads": heads,
        "num_key_value_heads": _EAGLE3_KV_HEADS,
        "head_dim": _EAGLE3_HEAD_WIDTH,
        "intermediate_size": round(_EAGLE3_MLP_RATIO * model.hidden_size),
        "vocab_size": min(_EAGLE3_VOCABULARY, model.vocabulary),
        "max_position_embeddings": model.max_context,
    }
    head = language_model_from_config(config, name="EAGLE-3 head", source="", place="an EAGLE-3 head")
    # Its attention also takes the next token's embedding, which costs about as much as one more state here.
    fusing = _projection(model, joined_states=_EAGLE3_FUSED_STATES + 1)
    return replace(head, tensors=(fusing, *(tensor for tensor in head.tensors if not tensor.shape.looked_up)))


def _projection(model: LanguageModel, joined_states: int) -> Tensor:
    """The matrix that turns several hidden states, side by side, into one."""
    shape = TensorShape("draft_input", model.hidden_size, joined_states * model.hidden_size)
    return Tensor("blk.0.draft_input", "draft_input", 0, shape)
