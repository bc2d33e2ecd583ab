"""Speculative decoding: a cheap draft proposes several tokens, and the model checks them in one pass.

The model keeps the drafted tokens up to the first that it rejects, and adds one of its own. If each is kept
with the probability ``rate``, a draft of ``k`` tokens yields ``1 + rate + ... + rate ** k`` tokens on average
(Leviathan et al., "Fast inference from transformers via speculative decoding", ICML 2023). That is the
*accepted length*. The replies are the model's own, so the accuracy does not change.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from moosearch.arrays import Floats
from moosearch.models.language import LanguageModel

#: The model's own multi-token head, an EAGLE-3 head, a smaller model, or repeats looked up in the context.
Method = Literal["mtp", "eagle3", "draft", "ngram"]
#: These draft from the model's hidden states, with one block that was trained on them.
HEAD_METHODS = ("mtp", "eagle3")
#: Enough to halve the range of a rate down to the precision of a float.
_BISECTIONS = 52


@dataclass(frozen=True)
class Speculation:
    """How one deployment drafts tokens. The draft is a chain, and its KV format is the model's."""

    method: Method
    #: How many tokens are proposed in each step.
    draft_tokens: int
    #: The mean number of tokens that a step yields, the model's own included.
    accepted_length: float
    #: Where the draft's weights are, as a Hub id or a path. None where the method needs no file of its own,
    #: and for an EAGLE-3 head that the user did not name and that is not listed.
    draft_source: str | None = None
    #: For the method ``draft``, the smaller model. Its source identifies it, and is far quicker to compare.
    draft_model: LanguageModel | None = field(default=None, compare=False)
    #: The engine's format for the draft's matrices. None where they are served as they come.
    draft_format: str | None = None
    #: The 10th and the 90th percentile of published accepted lengths. None if the user gave the length.
    accepted_range: tuple[float, float] | None = None
    #: The share of the steps that have a draft to check. N-grams have one only where they find a match.
    drafting_share: float = 1.0
    #: The share of the steps that are run twice, since a recurrent state had to be restored after them.
    replayed_share: float = 0.0
    #: The share of a step's decoding that cannot go on beside a prompt, and so takes a step of its own later.
    unmixed_share: float = 0.0

    @property
    def verified_tokens(self) -> int:
        """The tokens that a request puts into each step: its last one, and the draft."""
        return self.draft_tokens + 1

    @property
    def mean_verified_tokens(self) -> float:
        """The same on average, where some steps have no draft."""
        return 1 + self.drafting_share * self.draft_tokens

    @property
    def spare_states(self) -> int:
        """The recurrent states that a request holds beside its own, to go back to after a rejection."""
        return 0 if self.replayed_share else self.draft_tokens

    @property
    def decodes_beside_prompts(self) -> bool:
        """Whether requests gain any token in a step that computes a prompt."""
        return self.unmixed_share < 1

    @property
    def for_prompts(self) -> "Speculation":
        """The same weights with the shortest draft. A prompt costs the same whatever is drafted after it."""
        return Speculation(
            self.method,
            draft_tokens=1,
            accepted_length=1.0,
            draft_source=self.draft_source,
            draft_model=self.draft_model,
            draft_format=self.draft_format,
        )

    @property
    def label(self) -> str:
        """Its word in a design's name, such as ``mtp3`` or ``eagle3x2``."""
        separator = "x" if self.method[-1].isdigit() else ""
        return f"{self.method}{separator}{self.draft_tokens}"


def accepted_length_at(rate: float, draft_tokens: int) -> float:
    """The tokens that a step yields, if each drafted token is kept with the probability ``rate``.

    >>> accepted_length_at(0.5, draft_tokens=2)
    1.75
    """
    return sum(rate**kept for kept in range(draft_tokens + 1))


def acceptance_rate(accepted_length: float, draft_tokens: int) -> float:
    """The inverse of `accepted_length_at`.

    >>> round(acceptance_rate(1.75, draft_tokens=2), 9)
    0.5
    """
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if accepted_length_at(middle, draft_tokens) < accepted_length:
            low = middle
        else:
            high = middle
    return low


def decoding_steps(tokens: Floats | float, accepted_length: Floats | float) -> Floats:
    """The mean number of steps that give ``tokens`` tokens after a reply's first.

    The first of them takes a whole step, since what the last step yields beyond the reply is thrown away.

    >>> decoding_steps(np.array([0, 1, 101]), accepted_length=2.5).tolist()
    [0.0, 1.0, 41.0]
    """
    return np.asarray(np.minimum(tokens, 1 + (tokens - 1) / accepted_length))
