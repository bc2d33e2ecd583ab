"""Speculative decoding: a cheap draft proposes several tokens, and the model checks them in one pass."""

from dataclasses import dataclass
from typing import Literal

from moosearch.models.language import LanguageModel

#: The model's own multi-token head, an EAGLE-3 head, a smaller model, or repeats looked up in the context.
Method = Literal["mtp", "eagle3", "draft", "ngram"]


@dataclass(frozen=True)
class Speculation:
    """How one deployment drafts tokens."""

    method: Method
    #: How many tokens are proposed in each step.
    draft_tokens: int
    #: The mean number of tokens that a step yields, the model's own included.
    accepted_length: float
    #: Where the draft's weights are, as a Hub id or a path. None where the method needs no file of its own.
    draft_source: str | None = None
    #: For the method ``draft``, the smaller model.
    draft_model: LanguageModel | None = None
