"""Joining the errors of two pools. Both share the sources of error, so they turn out worse together."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.uncertainty import Uncertainty

from .metrics import MEMORY_SHARE

_PERCENTILES = ("low", "middle", "high")


def with_rows(of_all: Uncertainty, rows: Indices, of_some: Uncertainty) -> Uncertainty:
    """``of_all``, in which the designs at ``rows`` have the ratios of ``of_some`` instead."""
    changed: dict[str, Any] = {}
    for name in (*_PERCENTILES, "erring"):
        if getattr(of_all, name) is not None:
            changed[name] = np.array(getattr(of_all, name))
            changed[name][rows] = getattr(of_some, name)
    return replace(of_all, **changed)


def of_a_sum(first: Uncertainty, second: Uncertainty, share_of_second: Floats) -> Uncertainty:
    """The distribution of a sum of two times, of which the second makes up this share on paper."""
    return replace(
        first,
        **{
            name: (1 - share_of_second) * getattr(first, name) + share_of_second * getattr(second, name)
            for name in _PERCENTILES
        },
    )


def of_the_larger(
    first: Uncertainty, second: Uncertainty, of_first: Floats, of_second: Floats
) -> Uncertainty:
    """The distribution of the larger of two numbers, whose predictions are ``of_first`` and ``of_second``."""
    predicted = np.maximum(of_first, of_second)
    return replace(
        first,
        **{
            name: np.maximum(of_first * getattr(first, name), of_second * getattr(second, name)) / predicted
            for name in _PERCENTILES
        },
    )


def fuller_memory(
    decoding: Mapping[str, Uncertainty],
    prefilling: Mapping[str, Uncertainty],
    decode_share: Floats,
    prefill_share: Floats,
) -> Uncertainty:
    """The distribution of the `MEMORY_SHARE` of whichever pool fills more of its memory."""
    of_decode, of_prefill = decoding[MEMORY_SHARE], prefilling[MEMORY_SHARE]
    assert of_decode.erring is not None and of_prefill.erring is not None
    return replace(
        of_decode, erring=np.where(prefill_share > decode_share, of_prefill.erring, of_decode.erring)
    )
