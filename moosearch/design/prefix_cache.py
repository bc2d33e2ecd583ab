"""The prefix caches of one design: how much they hold, and how much of a prompt that they hold is of use."""

import math
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats

#: llama-server makes no checkpoint before this many tokens.
_FIRST_CHECKPOINT_TOKENS = 64
#: It goes on from a saved request only if the new prompt has this share of it.
_LEAST_SHARE_TO_RESTORE = 0.25
#: It writes over a slot without saving it first if the new prompt has this share of it.
SHARE_TO_OVERWRITE = 0.5


@dataclass(frozen=True)
class PrefixCache:
    """By default it is unlimited, and a prompt can go on from any token."""

    #: The tokens of prompts that all replicas hold together on their devices, and with their hosts.
    device_tokens: float = math.inf
    total_tokens: float = math.inf
    #: A prefix is reused in whole multiples of this, or with None not at all.
    page_tokens: int | None = 1
    #: If there are any, a prompt can go on only from these distances before the end of an earlier prompt.
    checkpoint_offsets: tuple[int, ...] = ()
    #: Whether it keeps each request whole and apart, as llama-server does, and not in shared pages.
    keeps_whole_requests: bool = False
    #: The recurrent states that it has for each request of the cap, if those have a pool of their own.
    states_per_request: int = 0

    def reusable_tokens(self, common_tokens: Floats, earlier_prompt_tokens: Floats) -> Floats:
        """How much of what each prompt has in common with an earlier one is not computed again.

        >>> PrefixCache(page_tokens=64).reusable_tokens(np.array([700.0]), np.array([1000.0])).tolist()
        [640.0]
        >>> with_checkpoints = PrefixCache(checkpoint_offsets=(4, 516))
        >>> with_checkpoints.reusable_tokens(np.array([400.0, 700.0, 1000.0]), np.full(3, 1000.0)).tolist()
        [0.0, 484.0, 996.0]
        """
        reusable = np.zeros_like(common_tokens)
        for offset in self.checkpoint_offsets:
            checkpoint = earlier_prompt_tokens - offset
            is_usable = (checkpoint >= _FIRST_CHECKPOINT_TOKENS) & (checkpoint <= common_tokens)
            reusable = np.maximum(reusable, np.where(is_usable, checkpoint, 0.0))
        if self.checkpoint_offsets or self.page_tokens is None:
            return reusable
        return np.floor(common_tokens / self.page_tokens) * self.page_tokens

    def offered_tokens(self, common_tokens: Floats, earlier_tokens: Floats, shared_tokens: int) -> Floats:
        """``common_tokens``, or 0 where the server would not go back to the earlier request.

        ``earlier_tokens`` is that request with its reply. A server that keeps requests whole passes over one
        of which little is wanted, and loses one that is mostly the prefix which every newcomer has too.
        """
        if not self.keeps_whole_requests:
            return common_tokens
        is_wanted = common_tokens >= _LEAST_SHARE_TO_RESTORE * earlier_tokens
        was_saved = shared_tokens < SHARE_TO_OVERWRITE * earlier_tokens
        return np.where(is_wanted & was_saved, common_tokens, 0.0)
