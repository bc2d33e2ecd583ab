"""The KV cache and the recurrent state of one request, as an engine allocates them."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.models.blocks import Mixer
from moosearch.models.language import LanguageModel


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
            self.token_bytes(mixer) * self._held_tokens(mixer)
            + index_bytes * self.deployment.tensor_parallel * self._context_tokens
            + mixer.state.stored_bytes(traits.activation_bytes)
        )

    def token_bytes(self, mixer: Mixer) -> float:
        parts = self.deployment.tensor_parallel
        return mixer.kv_values_per_device(parts) * parts * self._kv_bits / 8

    def lent_bytes(self, pass_tokens: Floats, batches: Floats) -> Floats:
        """What a pool lends for one pass: keys and values beyond the windows, and a state being copied."""
        traits, mixers = self.engine.traits, Counter(block.mixer for block in self.model.blocks)
        total = np.zeros(len(batches))
        for mixer, count in mixers.items():
            if traits.pages_match_state:
                total += count * mixer.state.stored_bytes(traits.activation_bytes)
            if mixer.window and traits.window_holds_pass == "once":
                beyond = self.reserved_tokens - mixer.cached_tokens(self.reserved_tokens)
                total += count * self.token_bytes(mixer) * np.minimum(pass_tokens, batches * beyond)
        return total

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
        page_bytes = max(mixer.state.stored_bytes(traits.activation_bytes) for mixer in mixers)
        return self._padded(self.reserved_tokens) + page_bytes / token_bytes / 2

    def _held_tokens(self, mixer: Mixer) -> float:
        traits = self.engine.traits
        if not mixer.window or not traits.trims_windows(self.model):
            return self._context_tokens
        beside = self.engine.pass_tokens(self.deployment) if traits.window_holds_pass == "each" else 0
        return min(self._context_tokens, self._padded(mixer.window + beside))
