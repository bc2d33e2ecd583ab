"""The prefix caches of one design: how much they hold, and how much of a prompt that they hold is of use."""

import math
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Mask
from moosearch.design.repeats import Repeats

#: llama-server makes no checkpoint before this many tokens.
_FIRST_CHECKPOINT_TOKENS = 64
#: It goes on from a saved request only if the new prompt has this share of it.
_LEAST_SHARE_TO_RESTORE = 0.25
#: It writes over a slot without saving it first if the new prompt has this share of it.
SHARE_TO_OVERWRITE = 0.5


@dataclass(frozen=True, eq=False)
class History:
    """What each request has in common with an earlier one. The arrays are [request]."""

    repeats: Repeats
    #: The tokens with which all prompts start.
    shared_tokens: int
    #: The prompt of the request that each goes on from, and that with its reply, if it is known.
    earlier_prompt_tokens: Floats
    earlier_tokens: Floats | None
    #: What every prompt has in common with others before its repeats, and whatever those say.
    tokens_before_repeats: int = 0
    least_common_tokens: int = 0

    @classmethod
    def recorded(
        cls, repeats: Repeats, prompts: Floats, outputs: Floats, shared_tokens: int, *, is_prefix_given: bool
    ) -> "History":
        """That of a trace's hashes. They have the shared prefix too, unless the user gave a longer one."""
        earlier = repeats.continued_requests(len(prompts))
        least_tokens = shared_tokens if is_prefix_given else 0
        return cls(repeats, shared_tokens, prompts[earlier], (prompts + outputs)[earlier], 0, least_tokens)

    @classmethod
    def described(cls, repeats: Repeats, shared_tokens: int, *, fits_any_cache: bool) -> "History":
        """That of `described_repeats`. Each request goes on from the very end of an earlier one."""
        tokens = shared_tokens + repeats.tokens
        return cls(repeats, shared_tokens, tokens, None if fits_any_cache else tokens, shared_tokens)

    def common_tokens(self, cache_tokens: float) -> Floats:
        """The first tokens of each prompt that a cache of this size holds."""
        found = self.repeats.found_tokens(cache_tokens, len(self.earlier_prompt_tokens))
        return np.maximum(self.tokens_before_repeats + found, self.least_common_tokens)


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
    #: Whether a request can be sent to the cache that holds its history. If not, it finds the shared prefix
    #: alone, which is cautious: of ``n`` caches, it would meet the right one once in ``n`` times.
    is_routed: bool = True

    def hits(self, history: History, cached_prefix_tokens: int) -> tuple[Floats, Floats]:
        """[request]: the tokens that the devices alone save it from computing, and those with the hosts.

        ``cached_prefix_tokens`` is the part of the shared prefix that the engine reuses.
        """

        def hits_in(cache_tokens: float) -> Floats:
            common = history.common_tokens(cache_tokens)
            continued = np.where(self._goes_back(history, common), common, 0.0)
            reused = self.reusable_tokens(continued, history.earlier_prompt_tokens)
            return np.asarray(np.maximum(np.minimum(common, cached_prefix_tokens), reused))

        in_all = hits_in(self.total_tokens)
        return (hits_in(self.device_tokens) if self.device_tokens < self.total_tokens else in_all), in_all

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

    def _goes_back(self, history: History, common_tokens: Floats) -> Mask:
        """Whether the server takes more than the shared prefix from the earlier request.

        One that keeps requests whole passes over a request of which little is wanted, and loses one that is
        mostly the prefix which every newcomer has too.
        """
        has_more = (common_tokens > history.shared_tokens) & self.is_routed
        if not self.keeps_whole_requests or history.earlier_tokens is None:
            return has_more
        is_wanted = common_tokens >= _LEAST_SHARE_TO_RESTORE * history.earlier_tokens
        was_saved = history.shared_tokens < SHARE_TO_OVERWRITE * history.earlier_tokens
        return np.asarray(has_more & is_wanted & was_saved)
