"""The memory that serving takes, summed over devices, and how much of theirs can be used."""

from collections.abc import Sequence

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.pruning import kept_small_parameters
from moosearch.hardware.device import GIB
from moosearch.simulators.serving.work import Parts, ServingWork, stage_evenness

MEMORY_PARTS = ("weights", "kv_cache", "activations", "runtime")

#: While an MLP runs, the residual, its norm and the output are alive too.
_LIVE_HIDDEN_STATES = 3
_LOGIT_BYTES = 4


class ServingMemory:
    """Counts the bytes of one model on one engine, for any deployment."""

    def __init__(self, work: ServingWork, levels: Sequence[str]) -> None:
        self._work, self._model, self._traits = work, work.model, work.traits
        blocks = work.model.distinct_blocks
        small = [[kept_small_parameters(block, level) for level in levels] for block in blocks]
        self._small_bytes = np.array(small, dtype=float) * work.engine.unquantized_bytes
        self._widest_mlp = max(block.feed_forward.live_values_per_token for block in blocks)
        shapes = work.model.tensor_shapes
        self._is_tied = work.by_shape([shape.looked_up and shape.multiplied for shape in shapes])
        self._is_only_looked_up = work.by_shape([not shape.multiplied for shape in shapes])

    def cap_bytes(self, deployment: Deployment, workload: Workload) -> float:
        """What the total ``resident`` may reach. With several stages, the fullest one sets it."""
        each = max(self._usable_bytes(deployment) - workload.reserve_gib * GIB, 0.0)
        return deployment.ranks * each * stage_evenness(self._model, deployment.stages)

    def parts(self, deployment: Deployment, workload: Workload) -> dict[str, Parts]:
        """The four `MEMORY_PARTS`, and ``resident``: how much of their sum must fit on the devices."""
        work, parts = self._work, deployment.tensor_parallel
        no_tensors, no_blocks = np.zeros(work.tensor_axes), np.zeros(work.kept.shape)
        # The first stage looks a tied embedding up and the last one multiplies by it, so both hold it.
        held_twice = deployment.stages > 1 and not self._traits.embedding_on_host
        weights = work.stored_bytes * work.copies(parts) * (1 + self._is_tied * held_twice)
        small = self._small_bytes * parts
        kv_cache = work.kept * self._kv_bytes(deployment, workload)[:, None]
        fixed = {
            "weights": float(work.engine.fixed_bytes(self._model) * parts),
            "activations": self.activation_bytes(deployment, self._pass_tokens(deployment, workload)),
            "runtime": deployment.ranks * self._traits.runtime_mib * 2.0**20,
        }
        return {
            "weights": Parts(weights, small, fixed["weights"]),
            "kv_cache": Parts(no_tensors, kv_cache, 0.0),
            "activations": Parts(no_tensors, no_blocks, fixed["activations"]),
            "runtime": Parts(no_tensors, no_blocks, fixed["runtime"]),
            "resident": Parts(
                weights - self._left_on_host(deployment), small + kv_cache, sum(fixed.values())
            ),
        }

    def activation_bytes(self, deployment: Deployment, tokens: float) -> float:
        """The peak of a pass of ``tokens`` tokens. The logits come last, and reuse the blocks' buffers."""
        hidden_size, traits = self._model.hidden_size, self._traits
        width = self._widest_mlp / deployment.tensor_parallel + _LIVE_HIDDEN_STATES * hidden_size
        in_blocks = tokens * width * traits.activation_bytes
        rows = max(tokens, deployment.batch) if traits.reserves_all_logits else deployment.batch
        at_head = (
            rows * self._model.vocabulary * _LOGIT_BYTES + tokens * hidden_size * traits.activation_bytes
        )
        return deployment.ranks * in_blocks + deployment.tensor_parallel * max(at_head - in_blocks, 0.0)

    def _pass_tokens(self, deployment: Deployment, workload: Workload) -> int:
        most = self._traits.pass_tokens
        return most if self._traits.fixed_shapes else min(most, deployment.batch * workload.reserved_tokens)

    def _kv_bytes(self, deployment: Deployment, workload: Workload) -> Floats:
        parts, reserved = deployment.tensor_parallel, workload.reserved_tokens
        values = [
            block.mixer.kv_values_per_device(parts)
            * (reserved if self._traits.fixed_shapes else block.mixer.cached_tokens(reserved))
            for block in self._model.distinct_blocks
        ]
        value_bytes = self._work.engine.kv_bits[deployment.kv_cache] / 8
        return np.asarray(np.array(values) * parts * deployment.batch * value_bytes)

    def _usable_bytes(self, deployment: Deployment) -> float:
        die = deployment.device.die
        return min(die.usable_bytes, self._traits.memory_share * die.visible_bytes)

    def _left_on_host(self, deployment: Deployment) -> Floats:
        """The part of an untied embedding that need not fit.

        ``memory`` counts all weights, so the allowance stops where that figure would pass the cards' size.
        """
        die = deployment.device.die
        if die.shared_memory or not self._traits.embedding_on_host:
            return np.zeros(self._work.tensor_axes)
        unusable_bytes = deployment.ranks * (die.memory_gib * GIB - self._usable_bytes(deployment))
        return np.minimum(self._work.stored_bytes * self._is_only_looked_up, unusable_bytes)
