"""The limit on how many of a model's blocks a search may drop."""

import math
from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from moosearch.design.pruning import DROP
from moosearch.inputs.schema import NonNegative
from moosearch.wording import notes as note_texts
from moosearch.wording import reasons as reason_texts

DEFAULT_DROPPED_SHARE = 0.25
DroppedShare = Annotated[
    NonNegative, Field(le=1, description="The largest share of the blocks that may be dropped.")
]


def most_dropped(share: float, blocks: int) -> int:
    """How many blocks may go. One always stays."""
    return max(min(math.floor(share * blocks + 1e-9), blocks - 1), 0)


def dropped_reasons(dropped: int, most: int, blocks: int) -> list[str]:
    if dropped <= most:
        return []
    return [reason_texts.too_many_dropped(dropped, most, blocks)]


def dropping_notes(share: float, levels: Collection[str]) -> list[str]:
    if DROP not in levels:
        return []
    return [note_texts.dropping_limit(share)]
