"""The operations that serve a request: the matrices, attention, and what joins them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.models.blocks import Attention, LatentAttention, Mixer
from moosearch.models.language import LanguageModel
from moosearch.simulators.serving.cells import Cells, stage_evenness
from moosearch.simulators.serving.matrices import Matrices, MatrixKind, peak_ops_per_s
from moosearch.simulators.serving.passes import Passes, by_pass, plan_passes
from moosearch.simulators.serving.roofline import Kernel, Operations

#: Beside its matrices a block has two norms, rotation, attention and an activation, and they pass over
#: the hidden state about ten times.
_OTHER_LAUNCHES, _HIDDEN_STATE_PASSES = 5, 10
#: A 16-bit copy of a cached value is written, and then read.
_WIDENING_BYTES = 2 + 2


class ServingWork(Cells):
    """Counts the work of one model on one engine, for any deployment.

    Each operation counts towards one cell. Operations come in groups, as arrays [batch, pass, cell].
    """

    def __init__(
        self, model: LanguageModel, engine: Engine, formats: Sequence[Format], levels: Sequence[str]
    ) -> None:
        super().__init__(model, engine, formats, levels)
        kinds = (Matrices(self, kind) for kind in get_args(MatrixKind))
        self.matrices = [matrices for matrices in kinds if len(matrices.cell)]
        #: The cells of the blocks that are there, and which distinct block each is.
        self._block_cell = self.first_block + np.flatnonzero(self.kept)
        self._block = np.nonzero(self.kept)[0]
        blocks = [model.distinct_blocks[at] for at in self._block]
        #: How many of a mixer and a feed-forward part each has. Each of them ends in an all-reduce.
        self._halves = np.array([bool(b.mixer.tensors) + bool(b.feed_forward.tensors) for b in blocks], float)
        width = self.traits.activation_bytes
        self._state_bytes = np.array([block.mixer.state.stored_bytes(width) for block in blocks], float)
        self._state_flops = np.array([block.mixer.state.flops_per_token for block in blocks], float)
        self._is_latent = np.array([isinstance(block.mixer, LatentAttention) for block in blocks], float)
        trims = self.traits.trims_windows(model)
        self._attending = [b.mixer if trims else replace(b.mixer, window=None) for b in model.distinct_blocks]
        self._active_experts = [
            max(
                (shape.active_experts for shape in block.feed_forward.tensors if shape.experts > 1), default=0
            )
            for block in model.distinct_blocks
        ]

    def operations(self, deployment: Deployment, batches: Floats, workload: Workload) -> list[Operations]:
        """All that the devices do, with each of ``batches`` in place of the deployment's own batch."""
        passes = plan_passes(deployment, batches, workload, self.engine)
        groups = [
            *(matrices.operations(deployment, passes) for matrices in self.matrices),
            *self.block_operations(deployment, workload, passes),
            self._whole_passes(deployment, passes),
        ]
        working_w = deployment.ranks / deployment.stages * deployment.device.die.tdp_w
        return [self.paced(group, deployment, workload, passes, working_w) for group in groups]

    def paced(
        self, group: Operations, deployment: Deployment, workload: Workload, passes: Passes, working_w: float
    ) -> Operations:
        """``group`` at the pace of the whole deployment, with the watts that work on it and that wait."""
        steps = workload.output_tokens - 1
        # A full pipeline moves at the pace of its slowest stage.
        pace = np.where(passes.groups > 1, 1 / stage_evenness(self.model, deployment.stages), 1.0)
        in_ttft, in_tpot = group.runs_in_ttft * (passes.overlap * pace), group.runs_in_tpot * pace
        waiting_w = deployment.ranks * deployment.device.die.tdp_w
        waiting_w += deployment.offload.host.tdp_w if deployment.offload else 0.0
        return replace(
            group,
            runs_in_ttft=in_ttft,
            runs_in_tpot=in_tpot,
            # A request's share of the work is that of one trip of its group through the model.
            working_w=(group.runs_in_ttft + steps * group.runs_in_tpot) * (working_w / passes.batch),
            waiting_w=(in_ttft + steps * in_tpot) * (waiting_w / passes.requests),
        )

    def block_operations(
        self, deployment: Deployment, workload: Workload, passes: Passes
    ) -> list[Operations]:
        """What blocks do beside multiplying by their weights."""
        return [self._attention(deployment, workload, passes), self._rest_of_blocks(deployment, passes)]

    def _attention(self, deployment: Deployment, workload: Workload, passes: Passes) -> Operations:
        """A whole prompt's attention, and that of one decode step. The mixed step is made of those two."""
        device, parts = deployment.device.die, deployment.tensor_parallel
        kv_bits, steps = self.engine.kv_bits[deployment.kv_cache], workload.output_tokens - 1
        start, end = workload.cached_tokens, workload.cached_tokens + workload.prompt_tokens
        prompt_tokens = float(passes.own_tokens[0, 0, 0]) * passes.prompt_passes
        flops, values_read, kernel, unpack_bytes = np.zeros((4, 3, len(self.model.distinct_blocks)))
        for at, mixer in enumerate(self._attending):
            if self.traits.fixed_shapes:
                prompt_context = decode_context = float(workload.reserved_tokens)
            else:
                prompt_context = mixer.attended_pairs(start, end) / max(prompt_tokens, 1)
                decode_context = mixer.attended_pairs(end, end + steps + 1) / (steps + 1)
            flops[0, at] = prompt_tokens * prompt_context * mixer.flops_per_pair(decoding=False) / parts
            flops[1, at] = decode_context * mixer.flops_per_pair(decoding=True) / parts
            values_read[:2, at] = passes.prompt_passes * prompt_context, decode_context
            values_read[:, at] *= mixer.read_values_per_device(parts)
            # A sparse attention's index scans the whole context, on every device.
            scanned = np.array([(start + end) / 2, end + (steps + 1) / 2])
            flops[:2, at] += scanned * [prompt_tokens, 1] * mixer.index.flops_per_pair
            values_read[:2, at] += scanned * [passes.prompt_passes, 1] * mixer.index.scanned_values_per_token
            # A draft's tokens share one reading of the cache, unless each picks tokens of its own from it.
            flops[1, at] *= passes.verified_tokens
            if mixer.index.picked_tokens:
                picked_values = decode_context * mixer.read_values_per_device(parts)
                values_read[1, at] += (passes.verified_tokens - 1) * picked_values
            decoding = (
                Kernel.LATENT_ATTENTION if isinstance(mixer, LatentAttention) else Kernel.DECODE_ATTENTION
            )
            kernel[:, at] = Kernel.ATTENTION, decoding, decoding
            unpack_bytes[:2, at] = self._cache_unpack_bytes(deployment, mixer)
        peak = peak_ops_per_s(self.engine, device, "fp16")
        requests = by_pass(1.0, passes.own_batch, 0.0, passes.batch)
        values_read = requests * values_read[:, self._block]
        # Where the back end has no figures for it, a cache with scales for each group of values is unpacked
        # as weights are. A bare 8-bit one needs no unpacking.
        has_scales = kv_bits < 16 and self.engine.kv_group > 1
        is_unpacked = has_scales and not self.traits.back_end(device).widens_cache
        return Operations(
            cell=self._block_cell,
            runs_in_ttft=passes.once_in_ttft,
            runs_in_tpot=by_pass(passes.waiting_prompts, passes.steps_per_token, 0.0, passes.batch),
            kv_s=values_read * (kv_bits / 8 / (device.bandwidth_gb_s * 1e9)),
            kv_unpack_s=values_read * (unpack_bytes[:, self._block] / (device.bandwidth_gb_s * 1e9)),
            arithmetic_s=requests * (flops[:, self._block] / peak),
            unpack_s=values_read * (is_unpacked * 2 / peak),
            kernel=kernel[:, self._block],
        )

    def _cache_unpack_bytes(self, deployment: Deployment, mixer: Mixer) -> tuple[float, float]:
        """What unpacking adds to the reading of each cached value, as bytes: for a prompt, and when decoding.

        Either the cache is copied to 16 bits first, or each of the query heads that share a value unpacks it.
        """
        back_end, kv_bits = self.traits.back_end(deployment.device), self.engine.kv_bits[deployment.kv_cache]
        if kv_bits >= 16 or not back_end.widens_cache or not isinstance(mixer, Attention):
            return 0.0, 0.0
        head_bytes = dict(back_end.head_unpack_bytes).get(deployment.kv_cache)
        is_wide = isinstance(mixer, LatentAttention) or mixer.key_dim > back_end.widest_unpacked_head
        if head_bytes is None or is_wide or deployment.unified_cache or deployment.speculation:
            return _WIDENING_BYTES, _WIDENING_BYTES
        sharing_heads = mixer.heads / max(mixer.kv_heads, deployment.tensor_parallel)
        # The unpacking goes on while the value is read.
        return _WIDENING_BYTES, max(sharing_heads * head_bytes - kv_bits / 8, 0.0)

    def _rest_of_blocks(self, deployment: Deployment, passes: Passes) -> Operations:
        """Norms and residuals, which a tensor group repeats; any recurrent update; and the transfers."""
        device, parts = deployment.device.die, deployment.tensor_parallel
        token_bytes = self.model.hidden_size * self.traits.activation_bytes
        hidden_bytes = passes.own_tokens * token_bytes
        transfer_s = self._halves * deployment.allreduce_seconds(hidden_bytes)
        if deployment.data_parallel > 1:
            sent_bytes = np.maximum(passes.tokens / deployment.data_parallel, 1.0) * token_bytes
            exchange_s = {
                active: deployment.all_to_all_seconds(sent_bytes, active)
                for active in set(self._active_experts)
            }
            transfer_s = np.concatenate([exchange_s[self._active_experts[at]] for at in self._block], axis=2)
        # Each request in a pass reads its state and writes it back.
        state_bytes = 2 * np.maximum(passes.own_sampled_tokens, 1) * (self._state_bytes / parts)
        return Operations(
            cell=self._block_cell,
            runs_in_ttft=passes.in_ttft,
            runs_in_tpot=passes.in_tpot,
            memory_s=hidden_bytes * (_HIDDEN_STATE_PASSES / (device.bandwidth_gb_s * 1e9)) * self._halves / 2,
            kv_s=state_bytes / (device.bandwidth_gb_s * 1e9),
            arithmetic_s=passes.own_tokens * (self._state_flops / parts / device.peak_ops_per_s("fp16")),
            kernel=Kernel.SCAN,
            scans=np.sign(self._state_flops),
            latent_blocks=self._is_latent,
            routers=np.sign(self._active_experts)[self._block].astype(float),
            launches=_OTHER_LAUNCHES * self._halves / 2,
            transfer_s=transfer_s,
        )

    def _whole_passes(self, deployment: Deployment, passes: Passes) -> Operations:
        """Scheduling and sampling, the handover between stages, and gathering the logits."""
        width, verified = self.traits.activation_bytes, passes.verified_tokens
        handover_s = deployment.handover_seconds(passes.tokens * (self.model.hidden_size * width))
        # An all-gather is the second half of an all-reduce.
        gather_s = deployment.allreduce_seconds(passes.sampled_tokens * (self.model.vocabulary * width)) / 2
        return Operations(
            cell=np.array([self.fixed]),
            runs_in_ttft=passes.in_ttft,
            runs_in_tpot=passes.in_tpot,
            passes=1.0,
            # The engine's work on a request is the same however many of its tokens a step checks.
            sampled_tokens=passes.own_sampled_tokens / by_pass(1.0, verified, verified, passes.batch),
            transfer_s=handover_s + gather_s,
        )
