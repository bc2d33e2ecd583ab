"""The config key ``speculative``."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, model_validator

from moosearch.design.speculation import Method, acceptance_rate
from moosearch.errors import InputError
from moosearch.inputs.names import fold, lookup
from moosearch.inputs.schema import Count, Many, Positive, Schema, Text

#: The draft of an estimate that names none, and that for which an accepted length is then taken to hold.
USUAL_DRAFT_TOKENS = 3
#: The drafts that a search tries beside plain decoding. In published sweeps the best length lies among these,
#: or gains only a few per cent on the nearest of them.
SEARCHED_DRAFT_TOKENS = (1, 2, 3, 5)
MAX_DRAFT_TOKENS = 32

Choice = Literal["none", "auto"] | Method
_SPELLINGS: dict[str, str] = {name: name for name in ("none", "auto", *get_args(Method))}


def _as_a_choice(value: Any) -> str:
    # YAML reads "off" and "no" as false.
    if isinstance(value, bool):
        return "auto" if value else "none"
    return lookup(str(value), _SPELLINGS, "method of speculation")


def _none_for_auto(value: Any) -> Any:
    return None if isinstance(value, str) and fold(value) == "auto" else value


_DraftLengths = Annotated[Many[Annotated[Count, Field(le=MAX_DRAFT_TOKENS)]], Field(max_length=8)]


class SpeculativeKeys(Schema):
    """How to draft tokens. A bare word stands for ``{method: word}``."""

    method: Annotated[Choice, BeforeValidator(_as_a_choice)]
    #: The lengths to try. None stands for the `SEARCHED_DRAFT_TOKENS`, and for plain decoding too.
    draft_tokens: Annotated[_DraftLengths | None, BeforeValidator(_none_for_auto)] = None
    #: The tokens that a step yields at the first of those lengths, the model's own included.
    accepted_length: Annotated[Positive, Field(le=MAX_DRAFT_TOKENS + 1)] | None = None
    #: The smaller model, or the repository of an EAGLE-3 head.
    draft: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, data: Any) -> Any:
        if isinstance(data, list | tuple):
            raise InputError("give one method, or auto. Only its draft_tokens may be a list.")
        return data if isinstance(data, Mapping | SpeculativeKeys) else {"method": data}

    @model_validator(mode="after")
    def _keys_agree(self) -> "SpeculativeKeys":
        if self.method == "none":
            self.refuse_changed(
                ["draft_tokens", "accepted_length", "draft"], "needs a method other than none."
            )
        if self.method == "draft" and self.draft is None:
            raise InputError('the method draft needs "draft", a smaller model with the same vocabulary.')
        if self.method not in ("draft", "eagle3"):
            self.refuse_changed(["draft"], "is for the methods draft and eagle3.")
        most = self.measured_draft_tokens + 1
        if self.accepted_length is not None and not 1 <= self.accepted_length <= most:
            raise InputError(
                f"accepted_length counts the model's own token, so with {most - 1} draft_tokens it is "
                f"from 1 to {most}, not {self.accepted_length:g}."
            )
        return self

    @property
    def measured_draft_tokens(self) -> int:
        """The draft that `accepted_length` is for: the first given, or the usual one if it can yield that."""
        if self.draft_tokens:
            return self.draft_tokens[0]
        return max(USUAL_DRAFT_TOKENS, math.ceil(self.accepted_length or 1) - 1)

    @property
    def rate(self) -> float | None:
        """The probability that a drafted token is kept, if the user gave an accepted length."""
        if self.accepted_length is None:
            return None
        return acceptance_rate(self.accepted_length, self.measured_draft_tokens)
