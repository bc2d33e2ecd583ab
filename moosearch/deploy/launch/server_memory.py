"""What a design was priced to hold in a GPU server's memory, from which its shares and pools are set."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from moosearch.arrays import Floats
from moosearch.deploy.launch.pools import Role
from moosearch.design.deployment import Deployment
from moosearch.design.disaggregation import for_decode, for_prefill
from moosearch.design.pruning import DROP
from moosearch.hardware.device import GIB
from moosearch.models.blocks import Mixer
from moosearch.runs.specification import Specification
from moosearch.simulators.queueing.servers import one_server
from moosearch.simulators.queueing.two_pools import decode_traffic, prefill_traffic
from moosearch.simulators.serving.cache import RequestCache
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.simulator import ServingSimulator

#: What each of two pools does of a request, and of a traffic.
_PHASES = {"prefill": (for_prefill, prefill_traffic), "decode": (for_decode, decode_traffic)}


class ServerMemory:
    """The memory of one copy of ``spec`` on ``deployment``. Bytes are summed over its devices."""

    def __init__(self, spec: Specification, deployment: Deployment, role: Role = "server") -> None:
        traffic = spec.service.traffic if spec.service else None
        if role != "server":
            workload_of, traffic_of = _PHASES[role]
            spec = replace(spec, workload=workload_of(spec.workload))
            traffic = traffic_of(traffic) if traffic else None
        self._spec, self._deployment, engine = spec, deployment, spec.engine
        self._calibration = spec.calibration or Calibration.load()
        formats = list(engine.formats)
        self._simulator = ServingSimulator(spec.model, engine, formats, engine.pruning, self._calibration)
        self._uses = self._simulator.work.uses(spec.plan)
        self._cache = RequestCache(spec.model, engine, deployment, spec.workload.reserved_tokens)
        self._traffic = traffic
        #: The requests that one attention group runs.
        self.group_batch = math.ceil(deployment.batch / deployment.data_parallel)

    @property
    def missing_bytes(self) -> float:
        """Above 0 if the server would not start: it needs one whole context, and a state for each request."""
        deployment, workload = self._deployment, self._spec.workload
        if self._traffic is not None:
            server = one_server(
                self._simulator, self._uses, deployment, self._traffic, workload, self._calibration
            )
            return float(server.missing_bytes.item())
        others = (self.group_batch - 1) * deployment.data_parallel
        return -self._spare_bytes - others * self._context_bytes

    @property
    def waiting_requests(self) -> int:
        """How many of a fixed batch would wait for room in the cache, to the nearest request."""
        if self._traffic is not None or self._spare_bytes >= 0 or not self._context_bytes:
            return 0
        return round(-self._spare_bytes / self._context_bytes)

    @property
    def unused_share(self) -> float:
        """The share of the devices that the design leaves free. Under traffic all of that is cache."""
        if self._traffic is not None:
            return 0.0
        visible_bytes = self._deployment.ranks * self._deployment.device.die.visible_bytes
        return max(self._spare_bytes, 0.0) / visible_bytes

    @property
    def static_share(self) -> float:
        """The share for the weights and the pools by the engine's own rule, less the user's reserve.

        It is rounded up, so that the design fits. It is not lowered for a vision tower, as the price was:
        that difference holds the tower's weights.
        """
        spec, deployment = self._spec, self._deployment
        assert spec.engine.static_share is not None
        pass_tokens, batches = spec.engine.pass_tokens(deployment), self._batches
        share = spec.engine.static_share.share(spec.model, deployment, spec.workload, pass_tokens, batches)
        reserved_share = spec.workload.reserve_gib * GIB / spec.engine.usable_bytes(deployment)
        return math.ceil(round((share.item() - reserved_share) * 1000, 6)) / 1000

    @property
    def shares_prefix(self) -> bool:
        return self._traffic is not None and self._traffic.reuses_prompts

    @property
    def state_slots(self) -> int | None:
        """The size of the pool of recurrent states, over all attention groups. None for a model with none."""
        if not any(mixer.state.values for mixer in self._mixers):
            return None
        each = self._spec.engine.pools.reserved_states(shares_prefix=self.shares_prefix)
        return each * self.group_batch * self._deployment.data_parallel

    @property
    def window_ratio(self) -> float | None:
        """The tokens in the pool for sliding windows, for each token in the pool for the other attention.

        The two are sized to fill up together with the priced requests, and the second still holds the
        longest one. None for a model that has only one of the two.
        """
        windowed = [mixer for mixer in self._mixers if mixer.window and mixer.kv_values_per_token]
        whole = [mixer for mixer in self._mixers if not mixer.window and mixer.kv_values_per_token]
        if not windowed or not whole:
            return None
        if not self._spec.engine.traits.trims_windows(self._spec.model):
            return 1.0
        window_token_bytes = sum(map(self._cache.token_bytes, windowed))
        whole_token_bytes = sum(map(self._cache.token_bytes, whole))
        widest = max(windowed, key=lambda mixer: mixer.window or 0)
        longest_tokens = self._spec.workload.reserved_tokens
        context_tokens, prefix_tokens = float(longest_tokens), 0.0
        if self._traffic is not None:
            context_tokens = self._traffic.running_context_tokens
            prefix_tokens = self._traffic.mean_shared_tokens

        held_tokens = min(context_tokens, self._cache.held_tokens(widest))
        unshared_tokens = max(context_tokens - prefix_tokens, 1.0)
        lent_tokens = self._cache.lent_tokens(widest, self._pass_tokens, self._batches).item()
        room_bytes = self._token_pool_bytes - lent_tokens * window_token_bytes
        room_bytes -= prefix_tokens * whole_token_bytes
        request_bytes = held_tokens * window_token_bytes + unshared_tokens * whole_token_bytes
        requests = max(room_bytes / request_bytes, 1.0)
        window_tokens = max(requests * held_tokens + lent_tokens, self._cache.window_tokens(widest))

        whole_tokens = (self._token_pool_bytes - window_tokens * window_token_bytes) / whole_token_bytes
        whole_tokens = max(whole_tokens, longest_tokens)
        window_tokens = (self._token_pool_bytes - whole_tokens * whole_token_bytes) / window_token_bytes
        return min(round(window_tokens / whole_tokens, 6), 1.0)

    @cached_property
    def _mixers(self) -> list[Mixer]:
        """Those of the blocks that are not dropped."""
        blocks = zip(self._spec.model.blocks, self._spec.plan.levels, strict=True)
        return [block.mixer for block, level in blocks if level != DROP]

    @property
    def _batches(self) -> Floats:
        return np.array([float(self.group_batch)])

    @property
    def _pass_tokens(self) -> Floats:
        return np.array([float(self._spec.engine.pass_tokens(self._deployment))])

    @cached_property
    def _totals(self) -> dict[str, float]:
        parts = self._simulator.memory.parts(self._deployment, self._spec.workload)
        return {name: part.total(self._uses) for name, part in parts.items()}

    @property
    def _spare_bytes(self) -> float:
        """What is left while the whole batch runs with the whole context."""
        cap_bytes = self._simulator.memory.cap_bytes(self._deployment, self._spec.workload)
        return cap_bytes - self._totals["resident"]

    @property
    def _state_bytes(self) -> float:
        return sum(map(self._cache.state_bytes, self._mixers))

    @property
    def _context_bytes(self) -> float:
        """The keys and values of one request with the whole context."""
        return sum(map(self._cache.block_bytes, self._mixers)) - self._state_bytes

    @cached_property
    def _token_pool_bytes(self) -> float:
        """The room for keys and values in one attention group."""
        groups = self._deployment.data_parallel
        lent_bytes = self._cache.lent_bytes(self._pass_tokens, self._batches).item()
        pool_bytes = (self._spare_bytes + self._totals["kv_cache"]) / groups + lent_bytes
        # The pool of states has one more slot than it offers.
        slots = (self.state_slots or 0) / groups + 1
        return float(pool_bytes - slots * self._state_bytes)
