"""The working memory of one pass through the model, which llama.cpp calls its compute buffer.

An engine reuses that memory as a pass goes on, so it needs the largest of three moments: attention, the
widest part of a block, and the head. Where the engine keeps an attention mask, or widens a quantised cache
before it attends, the first of these grows with the context.
"""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.cache import RequestCache

#: While a part of a block runs, the residual, its norm and the output are alive too.
_LIVE_HIDDEN_STATES = 3
#: A tensor that is streamed from the host needs room on the GPU. This is for one in Q5_K.
_STREAMED_BYTES_PER_WEIGHT = 0.69
#: Attention's kernels take the mask, and a widened cache, at 16 bits.
_HALF_BYTES = 2


class Peak(NamedTuple):
    """The bytes on one device, for each case."""

    in_every_stage: Floats
    #: What one stage needs more: for the head, or for a tensor that is streamed from the host.
    in_one_stage: Floats

    def on_all_devices(self, deployment: Deployment) -> Floats:
        return np.asarray(deployment.ranks * (self.in_every_stage + self.in_one_stage / deployment.stages))


class Activations:
    """Counts the working memory of one model on one engine.

    ``tokens`` and ``batches`` have an entry for each case: the tokens of its largest pass, and its requests.
    """

    def __init__(self, model: LanguageModel, engine: Engine) -> None:
        self._model, self._engine, self._traits = model, engine, engine.traits
        blocks, with_experts = model.distinct_blocks, not engine.traits.keeps_expert_buffers
        self._widest_block = max(block.live_values_per_token(with_experts=with_experts) for block in blocks)
        shapes = model.tensor_shapes
        self._largest_in_a_block = max(shape.parameters for shape in shapes if shape.purpose.part != "ends")
        self._has_per_layer_table = sum(shape.looked_up for shape in shapes) > 1

    def peak(self, cache: RequestCache, tokens: Floats, batches: Floats) -> Peak:
        """On the deployment of ``cache``, where each request has such a cache."""
        deployment = cache.deployment
        traits, parts = self._traits, deployment.tensor_parallel
        given_mask_bytes = traits.back_end(deployment.device).mask_bytes
        mask_entries = tokens * self._mask_cells(cache, batches)
        # The kernels' own mask is kept for all blocks. One that is given wider is cast to it, and then freed.
        kept_masks = mask_entries * min(given_mask_bytes, _HALF_BYTES)
        cast_masks = mask_entries * given_mask_bytes if given_mask_bytes > _HALF_BYTES else 0.0

        in_attention = self._attention_bytes(cache, tokens, batches) + cast_masks
        in_blocks = kept_masks + np.maximum(
            self._live_bytes(tokens, self._widest_block / parts), in_attention
        )

        at_head = self._head_bytes(tokens, batches)
        if self._has_per_layer_table:
            # Its rows lie behind the mask until the end, so the logits cannot take the mask's place.
            at_head = at_head + mask_entries * given_mask_bytes
        streamed = self.streamed_bytes(deployment)
        return Peak(
            in_blocks + self._expert_buffer_bytes(tokens, parts), np.maximum(at_head - in_blocks, streamed)
        )

    def streamed_bytes(self, deployment: Deployment) -> float:
        """The room for a tensor that is streamed from the host. The head's logits reuse it."""
        is_streamed = deployment.offload is not None and self._traits.least_streamed_tokens is not None
        return self._largest_in_a_block * _STREAMED_BYTES_PER_WEIGHT if is_streamed else 0.0

    def _live_bytes(self, tokens: Floats, values_per_token: float) -> Floats:
        width = values_per_token + _LIVE_HIDDEN_STATES * self._model.hidden_size
        return tokens * width * self._traits.activation_bytes

    def _attention_bytes(self, cache: RequestCache, tokens: Floats, batches: Floats) -> Floats:
        """The most that a block's attention holds beside the masks: activations, and any widened cache."""
        deployment = cache.deployment
        parts, is_quantised = deployment.tensor_parallel, self._engine.kv_bits[deployment.kv_cache] < 16
        is_widened = is_quantised and self._traits.back_end(deployment.device).widens_cache
        most = np.zeros_like(tokens, dtype=float)
        for attention in self._model.attentions:
            held = self._live_bytes(tokens, attention.live_values_per_token / parts)
            if is_widened:
                cells = batches * cache.held_tokens(attention)
                held = held + cells * attention.read_values_per_device(parts) * _HALF_BYTES
            most = np.maximum(most, held)
        return most

    def _mask_cells(self, cache: RequestCache, batches: Floats) -> Floats:
        """The cells that the masks cover for each token of a pass. Blocks with equal windows share a mask."""
        by_window = {attention.window: cache.held_tokens(attention) for attention in self._model.attentions}
        cells = by_window.values()
        of_a_request = sum(cells) if self._traits.trims_windows(self._model) else max(cells, default=0)
        return np.asarray(of_a_request * (batches if cache.deployment.unified_cache else 1.0))

    def _head_bytes(self, tokens: Floats, batches: Floats) -> Floats:
        traits, model = self._traits, self._model
        sampled = batches * model.vocabulary * traits.logit_bytes
        values_per_token = model.hidden_size
        if traits.reserves_pass_logits:
            # Every token's hidden state then has a norm and logits, from which the sampled ones are copied.
            values_per_token += model.hidden_size + model.vocabulary
        return sampled + tokens * values_per_token * traits.activation_bytes

    def _expert_buffer_bytes(self, tokens: Floats, tensor_parallel: int) -> Floats:
        if not self._traits.keeps_expert_buffers:
            return np.zeros_like(tokens, dtype=float)
        feed_forwards = (block.feed_forward for block in self._model.distinct_blocks)
        values = max(part.buffered_values_per_token(tensor_parallel) for part in feed_forwards)
        return tokens * values * self._traits.activation_bytes
