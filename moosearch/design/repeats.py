"""The parts of prompts that earlier requests already sent, and how large a cache must be to still hold them.

Engines evict the blocks that were least recently used (LRU). A larger LRU cache always holds all that a
smaller one does, so each block has a *distance*: the tokens of the different blocks that were used since it
last was. A cache of any size holds exactly the blocks whose distance is within that size (Mattson et al.,
"Evaluation techniques for storage hierarchies", 1970). One pass over a trace thus serves every design.

A prompt's blocks are freed from its end to its start, as vLLM and SGLang free them, so what is left of a
prompt is always a prefix. The blocks of a prompt that one earlier request was the last to use therefore lie
side by side in the cache's order. Such a run of blocks is one *repeat*, and a request has only a few.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats, Indices

#: The bytes that stand for one block, where a prompt's hashes are packed into `bytes`.
HASH_BYTES = 4


@dataclass(frozen=True, eq=False)
class Repeats:
    """An entry in each array for each repeat, by request, and within a prompt from its start."""

    #: The numbers of the request that it is part of, and of the last one to have sent it, if that is known.
    request: Indices
    earlier_request: Indices
    tokens: Floats
    #: The tokens that are ahead of its first block in the cache's order.
    distance_tokens: Floats
    #: A repeat that a cache holds only in part is found in whole blocks of this size.
    block_tokens: int = 1

    def found_tokens(self, cache_tokens: float, request_count: int) -> Floats:
        """[request]: the first tokens of each prompt that a cache of this size holds when it arrives."""
        found = self.tokens
        if cache_tokens < np.inf:
            room_tokens = np.maximum(cache_tokens - self.distance_tokens, 0.0)
            whole_blocks = np.floor(room_tokens / self.block_tokens) * self.block_tokens
            found = np.where(room_tokens >= self.tokens, self.tokens, whole_blocks)
        return np.bincount(self.request, weights=found, minlength=request_count).astype(float)

    def continued_requests(self, request_count: int) -> Indices:
        """[request]: the earlier request with which each has the most in common, or else its own number."""
        continued = np.arange(request_count)
        is_last = np.diff(self.request, append=request_count) > 0
        continued[self.request[is_last]] = self.earlier_request[is_last]
        return continued

    def hit_curve(self) -> tuple[Floats, Floats]:
        """Rising sizes of a cache, and the tokens that it finds in all. Between them the curve is linear."""
        sizes = np.concatenate([self.distance_tokens, self.distance_tokens + self.tokens])
        order = np.argsort(sizes)
        # Between two sizes, each repeat that has begun and not ended gains a token with every token.
        growing = np.cumsum(np.where(order < len(self.tokens), 1, -1))
        sizes = sizes[order]
        return sizes, np.append(0.0, np.cumsum(growing[:-1] * np.diff(sizes)))


def shared_runs(prompts: Sequence[bytes]) -> Indices:
    """[run, 4]: the request, the earlier request, and the first block and the end of each repeat.

    ``prompts`` holds each request's packed hashes, in order of arrival. Two prompts share a block only if
    they share all before it, so it does not matter whether a hash covers its block or the whole prefix.

    >>> shared_runs([b"sys.ask1", b"sys.ask2", b"sys.ask1more"]).tolist()
    [[1, 0, 0, 1], [2, 1, 0, 1], [2, 0, 1, 2]]
    """
    # A request is the last user of its blocks from some place to its end. This finds it by the prefix that
    # ends with the block at that place.
    last_user_from: dict[int, int] = {}
    runs = array("q")
    for request, prompt in enumerate(prompts):
        start = 0
        while start < len(prompt):
            earlier = last_user_from.pop(hash(prompt[: start + HASH_BYTES]), None)
            if earlier is None:
                break
            earlier_prompt = prompts[earlier]
            end = _end_of_common_blocks(prompt, earlier_prompt, start)
            runs.extend((request, earlier, start // HASH_BYTES, end // HASH_BYTES))
            if end < len(earlier_prompt):
                last_user_from[hash(earlier_prompt[: end + HASH_BYTES])] = earlier
            start = end
        if prompt:
            last_user_from[hash(prompt[:HASH_BYTES])] = request
    return np.array(runs, dtype=np.intp).reshape(-1, 4)


def repeats_of_runs(runs: Indices, prompt_tokens: Floats, block_tokens: int) -> Repeats:
    """The `shared_runs` in tokens, with their distances. ``prompt_tokens`` is [request]."""
    request, earlier, first_block, end_block = runs.T
    # A prompt's last block is partial.
    shorter_tokens = np.minimum(prompt_tokens[request], prompt_tokens[earlier])
    start_tokens = np.minimum(first_block * block_tokens, shorter_tokens)
    tokens = np.minimum(end_block * block_tokens, shorter_tokens) - start_tokens

    # Ahead of a repeat are the prompts since its earlier request, up to its own start. A block that several
    # of those have is there only once, so the repeats among them are taken off.
    sent_before = np.append(0.0, np.cumsum(prompt_tokens))
    sent_since = sent_before[request] - sent_before[earlier + 1] + start_tokens
    twice_sent = _sums_before_with_greater_key(earlier, tokens)
    distance_tokens = np.maximum(sent_since - twice_sent, 0.0)
    return Repeats(request.copy(), earlier.copy(), tokens, distance_tokens, block_tokens)


def described_repeats(
    prompt_tokens: Floats, *, shared_tokens: int, history_share: float, requests_between: float, seed: int = 0
) -> Repeats:
    """One repeat for each request, where there are no hashes: a share of its prompt past the shared prefix.

    The pauses after which tokens are sent again are exponential, with a mean of ``requests_between``
    arrivals. Each request within a pause adds its new tokens to the distance. It adds its history too if that
    was last sent before the pause began. In a pause of ``p`` times the mean, that holds for
    ``(1 - exp(-p)) * requests_between`` requests.
    """
    unshared_tokens = np.maximum(prompt_tokens - shared_tokens, 0.0)
    history_tokens = np.round(history_share * unshared_tokens)
    count = len(prompt_tokens)
    # The seed alone would give the order that the gaps between arrivals have.
    shares = np.random.default_rng([seed, 1]).permutation((np.arange(count) + 0.5) / count)
    pauses = -np.log1p(-shares)
    new_tokens = (unshared_tokens - history_tokens).mean()
    distance_tokens = requests_between * (pauses * new_tokens + shares * history_tokens.mean())
    numbers = np.arange(count)
    return Repeats(numbers, numbers, history_tokens, shared_tokens + distance_tokens)


def _end_of_common_blocks(first: bytes, second: bytes, start: int) -> int:
    """Where two packed prompts part, in bytes. They are known to agree on the block at ``start``."""
    end = min(len(first), len(second))
    difference = int.from_bytes(first[start:end], "big") ^ int.from_bytes(second[start:end], "big")
    differing_blocks = -(-difference.bit_length() // (8 * HASH_BYTES))
    return end - differing_blocks * HASH_BYTES


def _sums_before_with_greater_key(keys: Indices, weights: Floats) -> Floats:
    """For each entry, the sum of the weights of those before it that have a greater key.

    Of two keys, the greater has a 1 at the highest bit in which they differ. So the bits are taken from the
    top, with the entries kept in groups that agree on the bits so far, as in a wavelet matrix.

    >>> _sums_before_with_greater_key(np.array([2, 0, 1, 0]), np.array([1.0, 10, 100, 1000])).tolist()
    [0.0, 1.0, 1.0, 101.0]
    """
    places, sums = np.arange(len(keys)), np.zeros(len(keys))
    for bit in reversed(range(int(keys.max(initial=0)).bit_length())):
        has_bit = (keys >> bit) & 1 == 1
        weights_with_bit = weights * has_bit
        before = np.cumsum(weights_with_bit) - weights_with_bit
        starts_group = np.diff(keys >> (bit + 1), prepend=-1) != 0
        before_group = np.maximum.accumulate(before * starts_group)
        sums += (before - before_group) * ~has_bit
        order = np.concatenate([np.flatnonzero(~has_bit), np.flatnonzero(has_bit)])
        keys, weights, sums, places = keys[order], weights[order], sums[order], places[order]
    in_given_order = np.empty(len(keys))
    in_given_order[places] = sums
    return in_given_order
