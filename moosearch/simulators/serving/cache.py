"""The KV cache and the recurrent state of one request, as an engine allocates them."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.models.blocks import Mixer
from moosearch.models.language import LanguageModel

_NEARLY_AS_MANY = 1.5


@dataclass(frozen=True)
class RequestCache:
    """Bytes are summed over a tensor group."""

    model: LanguageModel
    engine: Engine
    deployment: Deployment
    reserved_tokens: int

    def block_bytes(self, mixer: Mixer) -> float:
        traits = self.engine.traits
        index_bytes = mixer.index.kept_values_per_token * (traits.index_bits or self._kv_bits) / 8
        return (
            self.token_bytes(mixer) * self.held_tokens(mixer)
            + index_bytes * self.deployment.tensor_parallel * self._context_tokens
            + self.state_bytes(mixer)
        )

    def token_bytes(self, mixer: Mixer) -> float:
        parts = self.deployment.tensor_parallel
        return mixer.kv_values_per_device(parts) * parts * self._kv_bits / 8

    def state_bytes(self, mixer: Mixer) -> float:
        state = replace(mixer.state, is_float32=True) if self.engine.pools.float32_states else mixer.state
        return state.stored_bytes(self.engine.traits.activation_bytes)

    def held_tokens(self, mixer: Mixer) -> float:
        """The tokens whose keys and values one request holds in a block."""
        if not mixer.window or not self.engine.traits.trims_windows(self.model):
            return self._context_tokens
        return min(self._context_tokens, self.window_tokens(mixer))

    def window_tokens(self, mixer: Mixer) -> int:
        """The most tokens that one request holds in a block that is trimmed to its window."""
        tokens = (mixer.window or 0) + self.engine.pools.window_slack_tokens
        if self.engine.traits.window_holds_pass == "each":
            tokens += self.engine.pass_tokens(self.deployment)
        return self._padded(tokens)

    def lent_tokens(self, mixer: Mixer, pass_tokens: Floats, batches: Floats) -> Floats:
        """The tokens beyond its window that a block holds for passes in flight, at each of ``batches``."""
        if not mixer.window or self.engine.traits.window_holds_pass != "once":
            return np.zeros(len(batches))
        beyond = max(self.reserved_tokens - self.held_tokens(mixer), 0.0)
        return np.minimum(self.engine.pools.passes_in_flight * pass_tokens, batches * beyond)

    def lent_bytes(self, pass_tokens: Floats, batches: Floats) -> Floats:
        """What the pools hold beside the requests' own caches, at each of ``batches``.

        That is the keys and values of a pass beyond the windows, and one spare state.
        """
        has_spare_state = self.engine.traits.pages_match_state or self.engine.pools.states_per_request > 0
        # A pool of windows must hold one whole window, and the other pool at least as many tokens.
        unfilled_tokens = np.maximum(self._least_pool_tokens - batches * self.reserved_tokens, 0.0)
        total = np.zeros(len(batches))
        for mixer, count in self.model.mixer_counts.items():
            if has_spare_state:
                total += count * self.state_bytes(mixer)
            tokens = self.lent_tokens(mixer, pass_tokens, batches) + unfilled_tokens
            total += count * self.token_bytes(mixer) * tokens
        return total

    @cached_property
    def state_page_tokens(self) -> int | None:
        """The fewest tokens, in whole steps, whose keys and values take as much as a recurrent state.

        None for a model that caches no keys and values.
        """
        mixers = [block.mixer for block in self.model.distinct_blocks]
        step_tokens, token_bytes = self.engine.pools.page_step_tokens, max(map(self.token_bytes, mixers))
        if not token_bytes:
            return None
        return step_tokens * math.ceil(max(map(self.state_bytes, mixers)) / (step_tokens * token_bytes))

    def pool_block_bytes(self, mixer: Mixer) -> float:
        """What a layer adds to one block of a cache whose pages hold states as well as keys and values.

        The layers form groups of one kind, each as large as the rarest kind, or as the commonest if that is
        less than half as many again. A block is one page in each layer of a group.
        """
        mixers = [block.mixer for block in self.model.blocks]
        page_bytes = max(map(self.state_bytes, mixers))
        if not page_bytes:
            return 0.0
        if self.state_page_tokens:
            page_bytes = self.state_page_tokens * max(map(self.token_bytes, mixers))
        layers = Counter(kind for other in mixers for kind in _cache_kinds(other))
        rarest, commonest = min(layers, key=layers.__getitem__), max(layers, key=layers.__getitem__)
        sizing = commonest if layers[commonest] < _NEARLY_AS_MANY * layers[rarest] else rarest
        return page_bytes if sizing in _cache_kinds(mixer) else 0.0

    @property
    def _least_pool_tokens(self) -> int:
        if not self.engine.pools.windows_apart or not self.engine.traits.trims_windows(self.model):
            return 0
        windowed = [block.mixer for block in self.model.distinct_blocks if block.mixer.window]
        return max(map(self.window_tokens, windowed), default=0)

    @property
    def _kv_bits(self) -> float:
        return self.engine.kv_bits[self.deployment.kv_cache]

    def _padded(self, tokens: int) -> int:
        step = self.engine.traits.cache_step_tokens
        return step * math.ceil(tokens / step)

    @cached_property
    def _context_tokens(self) -> float:
        traits, mixers = self.engine.traits, [block.mixer for block in self.model.distinct_blocks]
        token_bytes = max(map(self.token_bytes, mixers))
        if not traits.pages_match_state or not token_bytes:
            return self._padded(self.reserved_tokens)
        # A request's last page is half empty on average.
        page_bytes = max(map(self.state_bytes, mixers))
        return self._padded(self.reserved_tokens) + page_bytes / token_bytes / 2


def _cache_kinds(mixer: Mixer) -> list[str]:
    """The kinds of cache that a layer has. It has two where attention and a recurrence run side by side."""
    kinds = ["state"] if mixer.state.values else []
    if mixer.kv_values_per_token:
        kinds.append(f"window of {mixer.window}" if mixer.window else "whole context")
    return kinds
